package pgfan

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgfan/pgfan/auth"
	"github.com/pgfan/pgfan/fanout"
	"github.com/pgfan/pgfan/internal/gate"
	"github.com/pgfan/pgfan/internal/origin"
	"github.com/pgfan/pgfan/internal/sockets"
	"github.com/pgfan/pgfan/jobs"
	"github.com/pgfan/pgfan/jobs/enqueuer"
	"github.com/pgfan/pgfan/migrations"
	"github.com/pgfan/pgfan/notifier"
	"github.com/pgfan/pgfan/streams"
)

// Config configures a Host. The zero value is ready to use.
type Config struct {
	// Schema holds all of pgfan's tables and functions. The default is "pgfan".
	Schema string
	// SkipMigrations makes Run check the schema instead of migrating it.
	SkipMigrations bool
	// ListenConfig is a direct connection for LISTEN and replication, for when the
	// pool goes through a pooler. By default one connection is opened beyond the pool's size.
	ListenConfig *pgx.ConnConfig
	// NotifyInterval is the least time between two NOTIFY transactions. The default is 10 ms.
	NotifyInterval time.Duration
	// PollInterval is how long a lost notification can delay a chunk or a job. The default is 1 s.
	PollInterval time.Duration
	// LongPollTimeout is how long an HTTP long poll waits for a chunk. The default is 20 s.
	LongPollTimeout time.Duration
	// Retention removes old data. By default streams are kept until they expire or are deleted.
	Retention streams.Retention
	// Jobs has the job queue's timings. Handlers are added through Host.Jobs.
	Jobs jobs.Options
	// Routes turn the rows inserted into your tables into jobs and chunks. They need
	// wal_level = logical, and a role with REPLICATION.
	Routes []enqueuer.Route
	// OnEnd enqueues jobs when streams end. Run stores the rules, which then hold for
	// every host and SQL caller. Nil leaves the stored ones, and an empty slice removes them.
	OnEnd []streams.EndRule
	// ReadWAL reads the WAL even without Routes, so that SQL callers need no NOTIFY.
	ReadWAL bool
	// Authorizer decides what each client of Handler may do: see auth.New. Without
	// one, everybody may do everything.
	Authorizer auth.Authorizer
	// MaxConnections bounds open sockets and HTTP requests together. The default is 50,000.
	MaxConnections int
	// MaxBytesInFlight bounds the large requests and messages that are held at once.
	// The default is 256 MiB, and the least is 16 MiB.
	MaxBytesInFlight int64
	// AllowOrigins lists the web origins that may connect, besides the server's
	// own and, without an Authorizer, loopback. "*" allows all.
	AllowOrigins []string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
	// Metrics gets the host's metrics, and is what /metrics serves. The default
	// is a new registry. Each Host needs its own.
	Metrics *prometheus.Registry
}

// Host is one running copy of pgfan.
type Host struct {
	pool     *pgxpool.Pool
	config   Config
	notifier *notifier.Notifier
	store    *streams.Store
	hub      *fanout.Hub
	queue    *jobs.Queue
	enqueuer *enqueuer.Enqueuer // nil unless it reads the WAL
	gate     *gate.Gate
	sockets  *sockets.Group
	origins  origin.Policy

	ran      atomic.Bool
	started  chan struct{} // closed once Run is serving, or has failed to
	startErr error
	serving  atomic.Bool
}

// New returns a Host, without touching the database. The pool stays the caller's
// to close, after Run has returned.
func New(pool *pgxpool.Pool, config Config) (*Host, error) {
	if pool == nil {
		return nil, errors.New("pgfan: the pool is nil")
	}
	if config.LongPollTimeout < 0 || config.MaxConnections < 0 || config.MaxBytesInFlight != 0 && config.MaxBytesInFlight < 16<<20 {
		return nil, errors.New("pgfan: LongPollTimeout and MaxConnections must not be negative, and MaxBytesInFlight must be 16 MiB or more")
	}
	config.Jobs.StopTimeout = cmp.Or(config.Jobs.StopTimeout, jobs.DefaultStopTimeout)
	config.LongPollTimeout = cmp.Or(config.LongPollTimeout, 20*time.Second)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Metrics = cmp.Or(config.Metrics, prometheus.NewRegistry())
	origins, err := origin.NewPolicy(config.AllowOrigins)
	if err != nil {
		return nil, err
	}
	origins.Loopback = config.Authorizer == nil

	h := &Host{pool: pool, config: config, origins: origins, started: make(chan struct{})}
	h.notifier, err = notifier.New(pool, notifier.Config{
		Schema: config.Schema, Interval: config.NotifyInterval, ListenConfig: config.ListenConfig,
		Logger: config.Logger, Metrics: config.Metrics,
	})
	if err != nil {
		return nil, err
	}
	h.store, err = streams.New(pool, streams.Config{
		Schema: config.Schema, Notifier: h.notifier, Retention: config.Retention, Logger: config.Logger, Metrics: config.Metrics,
	})
	if err != nil {
		return nil, err
	}
	h.hub, err = fanout.New(h.store, fanout.Config{
		Notifier: h.notifier, PollInterval: config.PollInterval, Logger: config.Logger, Metrics: config.Metrics,
	})
	if err != nil {
		return nil, err
	}
	h.queue, err = jobs.New(pool, jobs.Config{
		Options: config.Jobs, Schema: config.Schema, Notifier: h.notifier, PollInterval: config.PollInterval,
		Logger: config.Logger, Metrics: config.Metrics,
	})
	if err == nil && (config.ReadWAL || len(config.Routes) > 0) {
		h.enqueuer, err = enqueuer.New(pool, h.store, h.queue, enqueuer.Config{
			Routes: config.Routes, Schema: config.Schema, Notifier: h.notifier, ConnConfig: config.ListenConfig,
			Logger: config.Logger, Metrics: config.Metrics,
		})
	}
	if err != nil {
		return nil, err
	}
	h.gate = gate.New(h.store, h.hub, h.queue, gate.Config{
		Authorizer: config.Authorizer, MaxConnections: int64(config.MaxConnections), MaxBytesInFlight: config.MaxBytesInFlight, Metrics: config.Metrics,
	})
	h.sockets = sockets.NewGroup(h.gate, config.Metrics)
	return h, nil
}

// Streams writes and reads streams.
func (h *Host) Streams() *streams.Store { return h.store }

// Hub subscribes to streams.
func (h *Host) Hub() *fanout.Hub { return h.hub }

// Produce begins a stream whose lease is renewed, and whose cancel ends a context. See fanout.Producer.
func (h *Host) Produce(ctx context.Context, stream string, options fanout.ProduceOptions) (*fanout.Producer, error) {
	return h.hub.Produce(ctx, stream, options)
}

// Jobs enqueues jobs, and takes handlers until Run is called.
func (h *Host) Jobs() *jobs.Queue { return h.queue }

// Run migrates the schema, and then serves until ctx ends. It rides out database
// failures once it has started. A Host runs only once.
//
// To stop, it closes sockets with code 1012, lets running jobs and ingests finish, commits
// the writes that are queued, sends the last notifications, and returns nil.
func (h *Host) Run(ctx context.Context) error {
	if h.ran.Swap(true) {
		return errors.New("pgfan: Run was called twice")
	}
	if h.startErr = h.prepare(ctx); h.startErr != nil {
		close(h.started)
		h.sockets.Shutdown()
		return errors.Join(h.startErr, start(ctx, h.hub.Run)()) // which fails those who wait to subscribe
	}

	// Each part outlives those that feed it.
	stopNotifier := start(ctx, h.notifier.Run)
	stopHub := start(ctx, h.hub.Run)
	stopStore := start(ctx, h.store.Run)
	stopQueue := start(ctx, h.queue.Run)
	stopEnqueuer := func() error { return nil }
	if h.enqueuer != nil {
		stopEnqueuer = start(ctx, h.enqueuer.Run)
	}
	h.serving.Store(true)
	close(h.started)

	<-ctx.Done()
	h.serving.Store(false)
	// Sockets wait for their acks, and only a stopping store gives up on held streams.
	var closing, draining sync.WaitGroup
	closing.Go(h.sockets.Shutdown)
	draining.Go(func() { h.gate.Drain(h.config.Jobs.StopTimeout) })
	err := errors.Join(stopEnqueuer(), stopQueue())
	draining.Wait()
	err = errors.Join(err, stopStore())
	closing.Wait()
	return errors.Join(err, stopHub(), stopNotifier())
}

// WaitReady blocks until Run has the schema and any routes ready, or returns why it couldn't.
// Writes and subscriptions wait for that by themselves; reads and SQL don't.
func (h *Host) WaitReady(ctx context.Context) error {
	select {
	case <-h.started:
		return h.startErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (h *Host) prepare(ctx context.Context) error {
	err := h.prepareSchema(ctx)
	if err == nil {
		err = h.prepareEndRules(ctx)
	}
	if err == nil && h.enqueuer != nil {
		err = h.enqueuer.Prepare(ctx)
	}
	return err
}

func (h *Host) prepareEndRules(ctx context.Context) error {
	if h.config.OnEnd != nil {
		return h.store.SetEndRules(ctx, h.config.OnEnd)
	}
	rules, err := h.store.EndRules(ctx)
	if len(rules) > 0 {
		h.config.Logger.Info("on_end rules that were stored earlier still hold; on_end = [] removes them", "rules", rules)
	}
	return err
}

func (h *Host) prepareSchema(ctx context.Context) error {
	if h.config.SkipMigrations {
		status, err := migrations.Inspect(ctx, h.pool, h.config.Schema)
		if err != nil {
			return err
		}
		return status.Check()
	}
	applied, err := migrations.Up(ctx, h.pool, h.config.Schema)
	if applied > 0 {
		h.config.Logger.Info("migrated the schema", "migrations", applied)
	}
	return err
}

// start runs a part until stop is called, whatever becomes of ctx.
func start(ctx context.Context, run func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	result := make(chan error, 1)
	go func() { result <- run(ctx) }()
	return func() error {
		cancel()
		return <-result
	}
}
