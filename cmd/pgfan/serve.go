package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sync/errgroup"

	"github.com/pgfan/pgfan"
	"github.com/pgfan/pgfan/internal/config"
	"github.com/pgfan/pgfan/internal/origin"
	"github.com/pgfan/pgfan/streams"
)

const httpShutdownGrace = 5 * time.Second

type serveCommand struct {
	DatabaseFlags
	Config            string          `type:"path" placeholder:"FILE" help:"TOML file with webhook handlers, routes and the job queue's timings."`
	ReadWAL           bool            `name:"read-wal" help:"Read the WAL even without routes, so that SQL callers need no NOTIFY."`
	ListenDatabaseURL string          `placeholder:"URL" help:"Direct connection for LISTEN and replication, when the main URL is a pooler."`
	Addr              string          `default:"127.0.0.1:7480" help:"Address to listen on."`
	NotifyInterval    time.Duration   `default:"10ms" help:"Least time between two NOTIFY transactions."`
	PollInterval      time.Duration   `default:"1s" help:"How often to look for chunks and jobs whose notification was lost."`
	LongPollTimeout   time.Duration   `default:"20s" help:"How long an HTTP long poll waits for a chunk."`
	RetainEnded       config.Duration `placeholder:"AGE" help:"Delete a stream this long after its end, such as 36h or 30d."`
	RetainIdle        config.Duration `placeholder:"AGE" help:"Delete an open stream this long after its last append."`
	TrimAfter         config.Duration `placeholder:"AGE" help:"Remove an open stream's chunks once they are this old."`
	AllowOrigin       []string        `placeholder:"ORIGIN" help:"Web origin that may connect, besides the server's own and loopback. Repeatable."`
	Insecure          bool            `help:"Listen beyond loopback, although anyone who connects can read and write every stream."`
}

// Validate is called by kong.
func (c *serveCommand) Validate() error {
	host, _, err := net.SplitHostPort(c.Addr)
	switch {
	case err != nil:
		return fmt.Errorf("--addr %q must be a host and a port, like 127.0.0.1:7480", c.Addr)
	case !origin.IsLoopback(host) && !c.Insecure:
		return fmt.Errorf("--addr %s is not a loopback address, and there is no access control; pass --insecure if the network is trusted", c.Addr)
	case c.NotifyInterval <= 0 || c.PollInterval <= 0 || c.LongPollTimeout <= 0:
		return errors.New("--notify-interval, --poll-interval and --long-poll-timeout must be more than 0")
	}
	_, err = origin.NewPolicy(c.AllowOrigin)
	return errors.Join(err, c.SchemaFlag.Validate())
}

func (c *serveCommand) Run(ctx context.Context) (err error) {
	keepGCHeadroom()
	file, err := c.loadFile()
	if err != nil {
		return err
	}
	settings, err := c.hostConfig(file)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Addr)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --addr", err)
	}
	defer listener.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	url := c.DatabaseURL
	if url == "" {
		private, startErr := c.startPrivate(ctx)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, private.Err(), private.Stop()) }()
		go func() {
			defer cancel()
			select {
			case <-private.Done():
			case <-ctx.Done():
			}
		}()
		url = private.URL()
	} else if c.DataDir != "" {
		slog.Warn("--data-dir is unused, because --database-url, PGFAN_DATABASE_URL or DATABASE_URL names a database")
	}

	pool, err := connect(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	host, err := pgfan.New(pool, settings)
	if err != nil {
		return err
	}
	for _, handler := range file.Handlers {
		if err := host.Jobs().Handle(handler); err != nil {
			return err
		}
	}
	return c.serve(ctx, host, listener)
}

func (c *serveCommand) loadFile() (*config.File, error) {
	if c.Config == "" {
		return new(config.File), nil
	}
	file, err := config.Load(c.Config)
	if err != nil {
		return nil, err
	}
	if kinds := file.Unhandled(); len(kinds) > 0 {
		slog.Warn("the config enqueues kinds that it has no [[handler]] for; their jobs stay pending unless another host handles them", "kinds", kinds)
	}
	return file, nil
}

func (c *serveCommand) hostConfig(file *config.File) (pgfan.Config, error) {
	settings := pgfan.Config{
		Schema:          c.Schema,
		NotifyInterval:  c.NotifyInterval,
		PollInterval:    c.PollInterval,
		LongPollTimeout: c.LongPollTimeout,
		Retention:       streams.Retention{Ended: time.Duration(c.RetainEnded), Idle: time.Duration(c.RetainIdle), TrimAfter: time.Duration(c.TrimAfter)},
		Jobs:            file.Jobs,
		Routes:          file.Routes,
		ReadWAL:         c.ReadWAL,
		AllowOrigins:    c.AllowOrigin,
		Metrics:         prometheus.NewRegistry(),
	}
	settings.Metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if c.ListenDatabaseURL != "" {
		direct, err := parseDatabaseURL(c.ListenDatabaseURL)
		if err != nil {
			return settings, fmt.Errorf("--listen-database-url: %w", err)
		}
		settings.ListenConfig = direct.ConnConfig
	}
	return settings, nil
}

// serve answers requests from when the schema is ready until the host has stopped.
func (c *serveCommand) serve(ctx context.Context, host *pgfan.Host, listener net.Listener) error {
	routes := host.Handler()
	// A ServeMux here would redirect a request for the stream a//b to a/b.
	mux := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			serveIndex(w, r)
			return
		}
		routes.ServeHTTP(w, r)
	})
	server := &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	if !c.Insecure {
		server.Handler = origin.LoopbackOnly(mux)
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		err := host.Run(ctx)
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), httpShutdownGrace)
		defer cancel()
		if server.Shutdown(grace) != nil {
			return errors.Join(err, server.Close())
		}
		return err
	})
	group.Go(func() error {
		if err := host.WaitReady(ctx); err != nil {
			return nil //nolint:nilerr // Run reports it
		}
		slog.Info("listening", "url", "http://"+listener.Addr().String())
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return group.Wait()
}

func serveIndex(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, "pgfan is running.\n\n/v1/ws?stream=NAME  WebSocket\n/v1/stream/NAME     HTTP\n/graphql\n/healthz\n/readyz\n/metrics\n")
}
