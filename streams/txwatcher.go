package streams

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgfan/pgfan/internal/feed"
	"github.com/pgfan/pgfan/internal/wake"
)

// maxWatchedWrites bounds the watcher. Beyond it, writes notify for themselves.
const maxWatchedWrites = 100_000

const finishedSQL = `select xid, coalesce(pg_xact_status(xid::xid8) = 'committed', true)
from unnest($1::text[]) xid where pg_visible_in_snapshot(xid::xid8, pg_current_snapshot())`

// txWatcher announces what was written in callers' transactions once they have
// committed. pgx has no hook for that, so it asks PostgreSQL, about all at once.
type txWatcher struct {
	store *Store
	added wake.Signal

	mu      sync.Mutex
	running bool
	open    map[string][]feed.Commit // by transaction id
	writes  int
}

func newTxWatcher(s *Store) *txWatcher {
	return &txWatcher{store: s, added: wake.NewSignal(), open: map[string][]feed.Commit{}}
}

func (w *txWatcher) accepting() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.running && w.writes < maxWatchedWrites
}

func (w *txWatcher) setRunning(running bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = running
}

func (w *txWatcher) watch(xid string, commit feed.Commit) {
	w.mu.Lock()
	w.open[xid] = append(w.open[xid], commit)
	w.writes++
	w.mu.Unlock()
	w.added.Raise()
}

// run asks soon after a write, and less often while nothing new is written.
func (w *txWatcher) run(ctx context.Context) {
	w.setRunning(w.store.config.Notifier != nil)
	pause := wake.Backoff{Min: 4 * time.Millisecond, Max: 100 * time.Millisecond}
	for w.added.Wait(ctx) {
		pause.Reset()
		for wake.Sleep(ctx, pause.Next()) && w.announceFinished(ctx) > 0 {
			select {
			case <-w.added:
				pause.Reset()
			default:
			}
		}
	}
	w.setRunning(false)
	w.announceFinished(context.WithoutCancel(ctx))
}

// announceFinished returns how many transactions are still open.
func (w *txWatcher) announceFinished(ctx context.Context) int {
	w.mu.Lock()
	xids := slices.Collect(maps.Keys(w.open))
	w.mu.Unlock()
	if len(xids) == 0 {
		return 0
	}
	finished, err := w.finished(ctx, xids)
	if err != nil && ctx.Err() != nil {
		return len(xids)
	}

	var commits []feed.Commit
	w.mu.Lock()
	for _, xid := range xids {
		committed, over := finished[xid]
		// After an error the ids may belong to a server that is gone, and a
		// hint too many is harmless.
		if committed || err != nil {
			commits = append(commits, w.open[xid]...)
		}
		if over || err != nil {
			w.writes -= len(w.open[xid])
			delete(w.open, xid)
		}
	}
	remaining := len(w.open)
	w.mu.Unlock()
	w.store.publish(commits)
	return remaining
}

// finished says, for each transaction that is over, whether it committed.
func (w *txWatcher) finished(ctx context.Context, xids []string) (map[string]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	finished := map[string]bool{}
	var xid string
	var committed bool
	rows, _ := w.store.pool.Query(ctx, finishedSQL, xids)
	_, err := pgx.ForEachRow(rows, []any{&xid, &committed}, func() error {
		finished[xid] = committed
		return nil
	})
	return finished, err
}
