package graphql

import (
	"context"

	gql "github.com/graph-gophers/graphql-go"

	"github.com/pgfan/pgfan/fanout"
	"github.com/pgfan/pgfan/streams"
)

// subscription is a source of events. It belongs to one goroutine, which must close it.
type subscription interface {
	// wait reports true once take may have news, or false when ctx ends.
	wait(ctx context.Context) bool
	// take follows each wait. It returns the next event, or nil if there is none yet.
	take(ctx context.Context) (event []byte, final bool, err error)
	close()
}

// subscribe returns at once. If the cursor is refused or the job is missing, take says so.
func (e *executor) subscribe(op *operation) (subscription, error) {
	r, err := startRenderer(e.schema, op)
	switch {
	case err != nil:
		return nil, err
	case r.jobs != nil:
		return e.followJob(op, r)
	}
	return e.followChunks(op, r)
}

// renderer uses graphql-go's subscription as a function: a value goes in, and its
// response comes straight out. So the library never holds an event for a slow client.
type renderer struct {
	// The resolver sets one of these pairs.
	cursor  streams.Cursor
	batches chan *chunkBatch
	jobID   int64
	jobs    chan *job

	out <-chan any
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
	if r.batches == nil && r.jobs == nil {
		return nil, queryErrors((<-r.out).(*gql.Response).Errors)
	}
	return r, nil
}

func (r *renderer) renderBatch(batch *fanout.Batch) []byte {
	r.batches <- &chunkBatch{&batch.Page}
	return r.response()
}

func (r *renderer) renderJob(j *job) []byte {
	r.jobs <- j
	return r.response()
}

func (r *renderer) response() []byte { return resultOf((<-r.out).(*gql.Response)).encode() }

// stop waits for the library's goroutines.
func (r *renderer) stop() {
	if r.jobs != nil {
		close(r.jobs)
	} else {
		close(r.batches)
	}
	<-r.out
}

// subscriptionRoot's resolvers only tell the renderer what was asked for.
type subscriptionRoot struct{}

func (*subscriptionRoot) Chunks(ctx context.Context, args struct {
	Stream          string
	After, StreamID *seq
}) <-chan *chunkBatch {
	r := ctx.Value(rendererKey{}).(*renderer)
	r.cursor = streams.Cursor{Stream: args.Stream, StreamID: int64(orZero(args.StreamID)), After: int64(orZero(args.After))}
	r.batches = make(chan *chunkBatch)
	return r.batches
}

func (*subscriptionRoot) Job(ctx context.Context, args jobArgs) <-chan *job {
	r := ctx.Value(rendererKey{}).(*renderer)
	r.jobID, r.jobs = int64(args.ID), make(chan *job)
	return r.jobs
}
