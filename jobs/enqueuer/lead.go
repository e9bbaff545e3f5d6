package enqueuer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/pgfan/pgfan/internal/database"
	"github.com/pgfan/pgfan/internal/wake"
)

// checkpoint is how far the WAL has been taken, as pgfan.wal_checkpoint has it.
type checkpoint struct {
	lsn, partialLSN pglogrepl.LSN
	partialRows     int64
	readUpTo        time.Time
}

// term is one spell as the leader.
type term struct {
	*Enqueuer
	version     int64 // the checkpoint's; only the flusher uses it
	unroutedLog rate.Sometimes
	stored      atomic.Uint64 // the LSN that may be confirmed

	due, room wake.Signal // for the flusher, and for the reader
	mu        sync.Mutex
	pending   *batch
}

// lead returns nil at once if another host leads, and otherwise when it no longer does.
func (e *Enqueuer) lead(ctx context.Context) error {
	conn, err := e.dial(ctx)
	if err != nil {
		return err
	}
	defer database.HangUp(ctx, conn)
	t, err := e.takeOver(ctx, conn)
	if t == nil {
		return err
	}
	e.config.Logger.Info("this host is reading the WAL", "routes", len(e.routes))
	e.metrics.leader.Set(1)
	defer e.metrics.leader.Set(0)

	r := newReader(t, conn)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.run(ctx) })
	group.Go(func() error { return t.flushWhenDue(ctx) })
	group.Go(func() error { return e.watchOver(ctx) })
	err = group.Wait()
	_ = r.confirm() // if this is lost, the next leader confirms it
	return err
}

// takeOver returns a nil term if the lock is taken.
func (e *Enqueuer) takeOver(ctx context.Context, conn *pgconn.PgConn) (*term, error) {
	ctx, cancel := context.WithTimeout(ctx, setUpTimeout)
	defer cancel()
	if refused, err := e.advisory(ctx, conn, "pg_try_advisory_lock", "wal leader"); refused || err != nil {
		return nil, err
	}
	if err := e.setUp(ctx, conn); err != nil {
		return nil, err
	}
	status, err := e.observe(ctx)
	if err != nil {
		return nil, err
	} else if status.Problem != "" {
		return nil, errLost(status)
	}
	if err := e.publish(ctx, status, true); err != nil {
		e.config.Logger.Warn("could not bring the publication up to date", "error", err) // the routed tables are in it
	}

	t := &term{Enqueuer: e, due: wake.NewSignal(), room: wake.NewSignal(), pending: new(batch), unroutedLog: rate.Sometimes{Interval: 10 * time.Second}}
	at := &t.pending.upTo
	err = database.Transact(ctx, e.pool, func(b *pgx.Batch) {
		b.Queue(e.schema.SQL(`update pgfan.wal_checkpoint set version = version + 1
			returning version, lsn::text, partial_lsn::text, partial_rows, read_up_to`)).
			QueryRow(database.Scan(&t.version, &at.lsn, &at.partialLSN, &at.partialRows, &at.readUpTo))
	})
	if err != nil {
		return nil, err
	}
	t.stored.Store(uint64(at.lsn))
	// Version 2 could send rows that later roll back.
	err = pglogrepl.StartReplication(ctx, conn, status.Slot, at.lsn, pglogrepl.StartReplicationOptions{
		Mode:       pglogrepl.LogicalReplication,
		PluginArgs: []string{"proto_version '1'", "publication_names '" + e.schema.Channel() + "'", "messages 'true'"},
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// watchOver keeps the metrics current, and notices what the WAL itself would pass over in silence.
func (e *Enqueuer) watchOver(ctx context.Context) error {
	droppedLog := rate.Sometimes{Interval: time.Minute}
	for wake.Sleep(ctx, 2*time.Second) {
		status, err := e.observe(ctx)
		if err != nil {
			continue // the reader or the flusher will fail too, if it matters
		} else if status.Problem != "" {
			return errLost(status)
		}
		bounded, cancel := context.WithTimeout(ctx, database.Timeout)
		missing, _, dropped, err := e.comparePublication(bounded)
		if err == nil && len(missing) > 0 {
			e.config.Logger.Error("routed tables left the publication, as when they are dropped and made again; the rows since then were not routed",
				"tables", missing, "error", e.publish(bounded, status, false))
		} else if err == nil && dropped > 0 {
			droppedLog.Do(func() { e.config.Logger.Error("routed tables have been dropped", "count", dropped) })
		}
		cancel()
	}
	return nil
}
