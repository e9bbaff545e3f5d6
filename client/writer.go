package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	"github.com/pgfan/pgfan/errcode"
	"github.com/pgfan/pgfan/internal/wake"
)

// Append blocks while this much is unacknowledged.
const (
	maxUnackedWrites = 256
	maxUnackedBytes  = 4 << 20
)

// maxWriteBytes is the server's limit. Far beyond it the server would hang up
// without a reply, and the write would be repeated for ever.
const maxWriteBytes = 8 << 20

// WriterOptions configures a Writer. The zero value is ready to use.
type WriterOptions struct {
	// ContentType is given to the stream if the Writer creates it, and must match
	// one that exists. By default a new stream is text/plain.
	ContentType string
	// ProducerID defaults to a random one. A writer that restarts can keep its id
	// and raise Epoch, which fences its former self.
	ProducerID string
	Epoch      int64
}

// Writer appends to one stream without waiting for each ack. After its first
// failure nothing later is stored, and every call returns that failure.
type Writer struct {
	client      *Client
	stream      string
	contentType string

	next         producer // for the next write
	unacked      []*write // oldest first
	unackedBytes int
	streamID     int64
	seq          int64
	ended        bool
	err          error
	backoff      wake.Backoff
	paused       bool // waiting to send everything again
	changed      broadcast
}

type write struct {
	request outgoing
	size    int
	callID  int64
}

// Writer returns a Writer, which holds no resources while all its writes are acked.
func (c *Client) Writer(stream string, options WriterOptions) *Writer {
	return &Writer{
		client:      c,
		stream:      stream,
		contentType: options.ContentType,
		next:        producer{ID: cmp.Or(options.ProducerID, rand.Text()[:16]), Epoch: options.Epoch},
		backoff:     retryBackoff,
	}
}

// Append sends chunks as one atomic write, and copies them first. It blocks only
// while too much is unacknowledged. Nothing is known to be stored until Flush
// or Close returns.
func (w *Writer) Append(ctx context.Context, chunks ...[]byte) error {
	if len(chunks) == 0 {
		return nil
	}
	next := &write{request: outgoing{Op: "append", ContentType: w.contentType, Encoding: "base64"}}
	for _, c := range chunks {
		next.request.Chunks = append(next.request.Chunks, bytes.Clone(c))
		next.size += len(c)
	}
	if next.size > maxWriteBytes {
		return errcode.New(errcode.TooLarge, "the write has %d bytes, and the limit is %d", next.size, maxWriteBytes)
	}
	w.client.mu.Lock()
	defer w.client.mu.Unlock()
	return w.enqueue(ctx, next)
}

// Flush waits until all that was appended is committed, and returns the stream's
// seq at that point. If ctx ends first, the writes go on.
func (w *Writer) Flush(ctx context.Context) (int64, error) {
	w.client.mu.Lock()
	defer w.client.mu.Unlock()
	err := w.flush(ctx)
	return w.seq, err
}

// Close ends the stream as completed, after all that was appended.
func (w *Writer) Close(ctx context.Context) error { return w.End(ctx, "completed", "") }

// End is Close with a status, such as "failed", and an optional reason. If
// nothing was appended, a missing stream is created so that its readers end too.
func (w *Writer) End(ctx context.Context, status, reason string) error {
	w.client.mu.Lock()
	defer w.client.mu.Unlock()
	if w.next.Seq == 0 && w.streamID == 0 {
		// Create has no producer, so it must not be repeated after the close.
		if err := w.enqueue(ctx, &write{request: outgoing{Op: "create", ContentType: w.contentType}}); err != nil {
			return err
		}
		if err := w.flush(ctx); err != nil {
			return err
		}
	}
	if !w.ended {
		if err := w.enqueue(ctx, &write{request: outgoing{Op: "close", Status: status, Reason: reason}}); err != nil {
			return err
		}
	}
	return w.flush(ctx)
}

func (w *Writer) flush(ctx context.Context) error {
	if err := w.client.await(ctx, &w.changed, func() bool { return len(w.unacked) == 0 }); err != nil {
		return err
	}
	return w.err
}

func (w *Writer) enqueue(ctx context.Context, next *write) error {
	err := w.client.await(ctx, &w.changed, func() bool {
		return w.err != nil || len(w.unacked) < maxUnackedWrites && w.unackedBytes < maxUnackedBytes
	})
	if next.request.Stream = w.stream; next.request.Op != "create" {
		next.request.Producer = w.next
	}
	if err = cmp.Or(err, w.err, next.request.validate()); err != nil {
		return err
	}
	if w.ended || w.client.life.Err() != nil {
		return ErrClosed
	}
	if next.request.Op != "create" {
		w.next.Seq++
	}
	w.ended = next.request.Op == "close"
	w.unacked, w.unackedBytes = append(w.unacked, next), w.unackedBytes+next.size
	w.client.active[w] = struct{}{}
	if !w.paused {
		w.send(next)
	}
	return nil
}

func (w *Writer) send(next *write) {
	if next.request.Op != "create" {
		next.request.StreamID = w.streamID
	}
	next.callID = w.client.send(next.request, func(reply *incoming) { w.answered(next, reply) })
}

func (w *Writer) answered(answered *write, reply *incoming) {
	i := slices.Index(w.unacked, answered)
	switch err := reply.err(); {
	case err == nil:
		// The producer's numbering means that all before it are stored too.
		w.streamID, w.seq = reply.StreamID, reply.Seq
		w.backoff.Reset()
		w.drop(0, i+1)
	case reply.transient():
		// Those behind it can only fail now, so their replies don't matter.
		w.ignoreReplies(w.unacked)
		w.paused = true
		w.client.retryLater(w, w.backoff.Next())
	default:
		w.err = err
		w.drop(i, len(w.unacked))
	}
}

func (w *Writer) drop(from, to int) {
	w.ignoreReplies(w.unacked[from:to])
	for _, dropped := range w.unacked[from:to] {
		w.unackedBytes -= dropped.size
	}
	if w.unacked = slices.Delete(w.unacked, from, to); len(w.unacked) == 0 {
		delete(w.client.active, w)
	}
	w.changed.raise()
}

func (w *Writer) ignoreReplies(writes []*write) {
	for _, ignored := range writes {
		delete(w.client.calls, ignored.callID)
	}
}

func (w *Writer) resume() {
	w.ignoreReplies(w.unacked)
	w.paused = false
	for _, next := range w.unacked {
		w.send(next)
	}
}
