package streams_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfan/pgfan/errcode"
	"github.com/pgfan/pgfan/internal/hosttest"
	"github.com/pgfan/pgfan/internal/metric"
	"github.com/pgfan/pgfan/streams"
)

func TestStatsThatWaitTogetherShareAQuery(t *testing.T) {
	f := setUp(t)
	const crowd = 200
	f.db.Exec(`select pgfan.append('s/' || n, 'x') from generate_series(0, 9) n, generate_series(0, n)`)
	before := metric.Read(f.metrics, "pgfan_read_queries_total")

	// Those who give up while the table is locked have queued, and must fail nobody else.
	tx := f.db.Begin(`lock table pgfan.streams`)
	gone, cancel := context.WithCancel(f.ctx)
	cancel()
	for range crowd {
		_, err := f.Stat(gone, "s/0")
		wantCode(t, err, errcode.Unavailable)
	}
	var stats sync.WaitGroup
	for n := range 10 {
		stats.Go(func() {
			if info, err := f.Stat(f.ctx, fmt.Sprint("s/", n)); err != nil || info.Seq != int64(n+1) {
				t.Errorf("s/%d is at %d, %v", n, info.Seq, err)
			}
		})
	}
	must(t, tx.Rollback(f.ctx))
	_, err := f.Stat(f.ctx, "missing")
	wantCode(t, err, errcode.NotFound)
	stats.Wait()
	if queries := metric.Read(f.metrics, "pgfan_read_queries_total") - before; queries > crowd/2 {
		t.Errorf("%d Stats took %v queries", crowd+11, queries)
	}
}

func TestASharedStatSeesWhatWasAckedBeforeIt(t *testing.T) {
	f := setUp(t)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for range 50 {
				seq, appendErr := f.Append(f.ctx, "s", []byte("x"))
				if info, err := f.Stat(f.ctx, "s"); appendErr != nil || err != nil || info.Seq < seq {
					t.Errorf("after the ack of %d the stream is at %d (%v, %v)", seq, info.Seq, appendErr, err)
				}
			}
		})
	}
	writers.Wait()
}

// stallOnce holds up one query, as a dead connection would, until it is released or times out.
type stallOnce struct {
	armed             atomic.Bool
	stalled, released chan struct{}
}

func (s *stallOnce) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func (s *stallOnce) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	if s.armed.Swap(false) {
		close(s.stalled)
		select {
		case <-s.released:
		case <-ctx.Done():
		}
	}
	return ctx
}

func TestAStalledStatHoldsUpNoLaterOne(t *testing.T) {
	t.Parallel()
	db, ctx := hosttest.NewDB(t), hosttest.Context(t)
	db.Exec(`select pgfan.append('s', 'x')`)
	stall := &stallOnce{stalled: make(chan struct{}), released: make(chan struct{})}
	config := db.Pool.Config()
	config.ConnConfig.Tracer = stall
	pool, err := pgxpool.NewWithConfig(ctx, config)
	must(t, err)
	defer pool.Close()
	store, err := streams.New(pool, streams.Config{Schema: db.Schema})
	must(t, err)

	stall.armed.Store(true)
	first := make(chan error)
	go func() {
		_, err := store.Stat(ctx, "s")
		first <- err
	}()
	<-stall.stalled
	_, err = store.Stat(ctx, "s")
	close(stall.released)
	must(t, errors.Join(err, <-first))
}
