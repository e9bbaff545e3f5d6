package fanout

import (
	"sync"

	"github.com/pgfan/pgfan/streams"
)

// Batch is the chunks that a subscriber is owed. Subscribers at the same place
// get the same Batch, so it must not be changed.
type Batch struct {
	streams.Page
	bytes int

	mu        sync.Mutex
	encodings []encoding
}

type encoding struct {
	format any
	bytes  []byte
}

// Encoded returns encode's result, and calls it only once for each format. A
// format is any comparable value, used as a context key would be.
func (b *Batch) Encoded(format any, encode func(*Batch) []byte) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.encodings {
		if e.format == format {
			return e.bytes
		}
	}
	bytes := encode(b)
	b.encodings = append(b.encodings, encoding{format, bytes})
	return bytes
}

// A Throttle reports whether there is room now for a batch with this many bytes of chunks.
// It must not block, nor call the Hub or a Subscription.
type Throttle func(bytes int) bool

func newBatch(page streams.Page) *Batch { return &Batch{Page: page, bytes: page.Bytes()} }

// from is the seq that the batch follows.
func (b *Batch) from() int64 { return b.Seq - int64(len(b.Chunks)) }
