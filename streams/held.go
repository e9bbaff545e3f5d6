package streams

import (
	"context"
	"time"

	"github.com/pgfan/pgfan/errcode"
	"github.com/pgfan/pgfan/internal/wake"
)

var heldBackoff = wake.Backoff{Min: time.Millisecond, Max: 100 * time.Millisecond}

// waitApart gives a held stream its next try without delaying the lane.
//
// A few streams at a time queue for their lock in PostgreSQL, the only way to
// get a turn at one that is never free. The others rejoin the lane after a
// pause, which takes no connection.
func (l *lane) waitApart(ctx context.Context, q *queue) {
	if l.store.waiters.TryAcquire(1) {
		defer l.store.waiters.Release(1)
		l.mu.Lock()
		q.takeRequests()
		l.mu.Unlock()
		l.commit(ctx, []*queue{q}, waitForHeld)
		return
	}
	time.Sleep(q.backoff.Next())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.makeReady(q)
}

// expire fails the requests at the front of q that have waited long enough, and
// returns how many. Stopping cuts the wait short.
func (l *lane) expire(q *queue, now time.Time) int {
	limit := l.store.config.WaitTimeout
	if l.stopping {
		limit = min(limit, time.Second)
	}
	n := 0
	for ; n < len(q.pending) && now.Sub(q.pending[n].queuedAt) >= limit; n++ {
		q.pending[n].err = errcode.New(errcode.Unavailable, "stream %q was held by another transaction for more than %v", q.name, limit)
	}
	return n
}
