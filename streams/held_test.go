package streams_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pgfan/pgfan/errcode"
	"github.com/pgfan/pgfan/internal/hosttest"
	"github.com/pgfan/pgfan/streams"
)

func TestAnOpenTransactionDelaysOnlyItsOwnStreams(t *testing.T) {
	t.Parallel()
	db := hosttest.NewDB(t)
	f := startStore(t, db, db.URL, streams.Config{Lanes: 1, WaitTimeout: time.Hour})
	// Five times as many as the pool has connections. The transaction locks the
	// even ones, and is the creator of the odd ones.
	const held = 40
	for i := 0; i < held; i += 2 {
		f.append(fmt.Sprint("held/", i), "before")
	}
	tx := db.Begin(`select pgfan.append('held/' || i, 'sql') from generate_series(0, 39) i`)
	var waiting []<-chan outcome
	for i := range 2 * held {
		waiting = append(waiting, f.submit(f.Pipeline(), streams.Write{Stream: fmt.Sprint("held/", i%held), Chunks: chunks(fmt.Sprint(i / held))}))
	}

	for i := range 50 {
		f.append("free", "x")
		f.append(fmt.Sprint("new/", i), "x")
	}
	page, err := f.Read(f.ctx, streams.Cursor{Stream: "held/0"}, 0)
	if must(t, err); page.Seq != 1 {
		t.Errorf("a read beside the transaction reached %d", page.Seq)
	}
	for _, result := range waiting {
		if len(result) > 0 {
			t.Fatalf("a held stream was answered: %+v", <-result)
		}
	}

	must(t, tx.Commit(f.ctx))
	for _, result := range waiting {
		must(t, (<-result).err)
	}
	for i := 0; i < held; i += 2 {
		f.wantStored(fmt.Sprint("held/", i), "before", "sql", "0", "1")
		f.wantStored(fmt.Sprint("held/", i+1), "sql", "0", "1")
	}
}

func TestTheWaitForAHeldStreamIsLimited(t *testing.T) {
	t.Parallel()
	db := hosttest.NewDB(t)
	f := startStore(t, db, db.URL, streams.Config{WaitTimeout: 200 * time.Millisecond})
	release := f.hold("s")
	_, err := f.Append(f.ctx, "s", []byte("refused"))
	if wantCode(t, err, errcode.Unavailable); errcode.From(err).Retry != errcode.RetrySafe || !strings.Contains(err.Error(), "another transaction") {
		t.Errorf("got %v", err)
	}
	release()
	f.append("s", "later")
	f.wantStored("s", "later")
}

func TestAStreamThatIsNeverFreeStillTakesWrites(t *testing.T) {
	f := setUp(t)
	stop := make(chan struct{})
	var writers sync.WaitGroup
	defer writers.Wait()
	defer close(stop)
	for range 3 {
		writers.Go(func() {
			for {
				select {
				case <-stop:
					return
				default:
					_, _ = f.db.Pool.Exec(f.ctx, f.db.SQL(`select pgfan.append('busy', 'sql'), pg_sleep(0.005)`))
				}
			}
		})
	}
	for range 10 {
		f.append("busy", "go")
	}
	if n := f.db.Int(`select count(*) from pgfan.read('busy') where text = 'go'`); n != 10 {
		t.Errorf("%d of 10 are stored", n)
	}
}

func TestAHeldStreamCannotFillTheQueue(t *testing.T) {
	t.Parallel()
	db := hosttest.NewDB(t)
	f := startStore(t, db, db.URL, streams.Config{QueueBytes: 16 << 20, WaitTimeout: time.Hour})
	release := f.hold("s")
	p := f.Pipeline()
	large := streams.Write{Stream: "s", Chunks: [][]byte{make([]byte, 1<<20)}}
	last := f.submit(p, large)
	f.append("other", "x") // by now the lane has found the stream held
	accepted := int64(1)
	for ; ; accepted++ {
		result := make(chan outcome, 1)
		if err := p.Submit(f.ctx, large, func(ack streams.Ack, err error) { result <- outcome{ack, err} }); err != nil {
			wantCode(t, err, errcode.Overloaded)
			break
		}
		last = result
	}
	_, err := f.Append(f.ctx, "other", make([]byte, 1<<20))
	must(t, err)

	release()
	if got := <-last; got.err != nil || got.Seq != accepted || accepted > 8 {
		t.Errorf("%d were accepted, and the last got %+v", accepted, got)
	}
	hosttest.Eventually(t, "the queue is empty", func() bool { return hosttest.Metric(t, f.metrics, "pgfan_append_queue_bytes") == 0 })
}
