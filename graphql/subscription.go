package graphql

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unique"

	gql "github.com/graph-gophers/graphql-go"

	"github.com/pgfan/pgfan/fanout"
	"github.com/pgfan/pgfan/internal/wake"
	"github.com/pgfan/pgfan/streams"
)

// subscription turns a stream's batches into events. It belongs to one
// goroutine, which must close it.
type subscription struct {
	batches  *fanout.Subscription
	news     wake.Signal
	renderer *renderer
	format   unique.Handle[format]
}

// format is all that decides how a batch is rendered. Subscribers who have the
// same one share each event's bytes.
type format struct {
	document string
	switches string // the Boolean variables, which @skip and @include may read
}

func formatOf(op *operation) unique.Handle[format] {
	var switches strings.Builder
	for _, name := range slices.Sorted(maps.Keys(op.variables)) {
		if on, isBoolean := op.variables[name].(bool); isBoolean {
			switches.WriteString(name + "=" + strconv.FormatBool(on) + " ")
		}
	}
	return unique.Make(format{op.document, switches.String()})
}

// subscribe returns at once. If the hub refuses the cursor, take says so.
func (e *executor) subscribe(op *operation) (*subscription, error) {
	r, err := startRenderer(e.schema, op)
	if err != nil {
		return nil, err
	}
	s := &subscription{news: wake.NewSignal(), renderer: r, format: formatOf(op)}
	if s.batches, err = e.hub.Watch(r.cursor, s.news.Raise); err != nil {
		r.stop()
		return nil, err
	}
	s.news.Raise()
	return s, nil
}

// wait reports true once take may have news, or false when ctx ends.
func (s *subscription) wait(ctx context.Context) bool { return s.news.Wait(ctx) }

// take returns the next event, or nil if there is none yet. Its bytes are shared.
func (s *subscription) take(ctx context.Context) (event []byte, final bool, err error) {
	batch, err := s.batches.Take(ctx)
	if batch == nil {
		return nil, false, err
	}
	return batch.Encoded(s.format, s.renderer.render), batch.Final(), nil
}

func (s *subscription) close() {
	s.batches.Close()
	s.renderer.stop()
}

// renderer uses graphql-go's subscription as a function: a batch goes in, and its
// response comes straight out. So the library never holds an event for a slow client.
type renderer struct {
	cursor streams.Cursor
	in     chan *chunkBatch // nil until the resolver has run
	out    <-chan any
}

type rendererKey struct{}

func startRenderer(schema *gql.Schema, op *operation) (r *renderer, err error) {
	r = &renderer{}
	// The context never ends: a response that it cut short would reach every
	// subscriber who shares the event.
	ctx := context.WithValue(context.Background(), rendererKey{}, r)
	if r.out, err = schema.Subscribe(ctx, op.document, "", op.variables); err != nil {
		return nil, err
	}
	if r.in == nil {
		return nil, queryErrors((<-r.out).(*gql.Response).Errors)
	}
	return r, nil
}

func (r *renderer) render(batch *fanout.Batch) []byte {
	r.in <- &chunkBatch{&batch.Page}
	return resultOf((<-r.out).(*gql.Response)).encode()
}

// stop waits for the library's goroutines.
func (r *renderer) stop() {
	close(r.in)
	<-r.out
}

type subscriptionRoot struct{}

// Chunks only tells the renderer what was asked for.
func (*subscriptionRoot) Chunks(ctx context.Context, args struct {
	Stream          string
	After, StreamID *seq
}) <-chan *chunkBatch {
	r := ctx.Value(rendererKey{}).(*renderer)
	r.cursor = streams.Cursor{Stream: args.Stream, StreamID: int64(orZero(args.StreamID)), After: int64(orZero(args.After))}
	r.in = make(chan *chunkBatch)
	return r.in
}
