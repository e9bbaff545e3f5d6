package fanout

import (
	"math"
	"runtime"
	"time"

	"github.com/pgfan/pgfan/streams"
)

// A crowd gets a busy stream's chunks in rounds. Offered each commit as it came, its
// members would all stand at different seqs and share no batch, and waking them
// would take as long as writing to them.
const (
	// costPerSubscriber is about the CPU time of one write to a socket.
	costPerSubscriber = 20 * time.Microsecond
	minRound          = time.Millisecond // a crowd that needs less isn't one
	maxRound          = 50 * time.Millisecond
	// sharedBatches is for subscribers who are a few rounds behind.
	sharedBatches = 8
)

var cpus = time.Duration(runtime.GOMAXPROCS(0))

// offer lets subscribers have what the window holds: at once, unless a round has just begun.
func (w *watched) offer() {
	if w.offered == w.window.end || w.roundDue {
		return
	}
	round := min(time.Duration(len(w.subscribers))*costPerSubscriber/cpus, maxRound)
	if round >= minRound {
		if wait := round - time.Since(w.roundAt); wait > 0 {
			w.roundDue = true
			time.AfterFunc(wait, func() {
				w.mu.Lock()
				defer w.mu.Unlock()
				w.roundDue = false
				w.offer()
			})
			return
		}
		w.roundAt = time.Now()
	}
	w.wakeSubscribers()
}

func (w *watched) wakeSubscribers() {
	w.offered, w.shared = w.window.end, nil
	for _, s := range w.subscribers {
		s.wake()
	}
	w.forgetDelivered()
}

// forgetDelivered drops the runs that every subscriber has had.
func (w *watched) forgetDelivered() {
	slowest := int64(math.MaxInt64)
	for _, s := range w.subscribers {
		slowest = min(slowest, s.cursor.After)
	}
	w.trim(slowest, maxWindowBytes)
}

// batchAfter returns what has been offered beyond seq.
func (w *watched) batchAfter(seq int64) *Batch {
	for _, b := range w.shared {
		if b.from() == seq {
			return b
		}
	}
	chunks, lead := w.window.after(seq, int(min(w.offered-seq, streams.MaxPageChunks)), w.kind)
	b := newBatch(streams.Page{Stream: w.info, Seq: seq + int64(len(chunks)), Chunks: chunks, Lead: lead})
	if len(w.subscribers) > 1 {
		w.shared = append(w.shared[max(len(w.shared)+1-sharedBatches, 0):], b)
	}
	return b
}
