package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pgfan/pgfan/internal/schema"
	"github.com/pgfan/pgfan/migrations"
)

const cleanupTimeout = time.Minute

// scratch is a migrated schema, and all that must be undone with it.
type scratch struct {
	database *pgxpool.Config
	schema   schema.Name
	admin    *pgxpool.Pool
	cleanups []func() error
}

// inScratch runs work in a new schema, and removes it even after an interrupt.
func inScratch(ctx context.Context, database *pgxpool.Config, work func(*scratch) error) (err error) {
	s := &scratch{database: database, schema: schema.Name("pgfan_bench_" + strings.ToLower(rand.Text()[:10]))}
	defer func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			err = errors.Join(err, cleanup())
		}
	}()
	if s.admin, err = s.connect(ctx, 1); err != nil {
		return err
	}
	if err := s.admin.Ping(ctx); err != nil {
		return fmt.Errorf("the database can't be reached: %w", err)
	}
	s.cleanups = append(s.cleanups, func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		if _, err := s.admin.Exec(ctx, "drop schema if exists "+s.schema.Quoted()+" cascade"); err != nil {
			return fmt.Errorf("remove the scratch schema %s: %w", s.schema, err)
		}
		return nil
	})
	if _, err := migrations.Up(ctx, s.admin, string(s.schema)); err != nil {
		return err
	}
	return work(s)
}

func (s *scratch) connect(ctx context.Context, size int) (*pgxpool.Pool, error) {
	config := s.database.Copy()
	config.MaxConns = int32(size)
	config.ConnConfig.RuntimeParams["synchronous_commit"] = "on"
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, func() error {
		pool.Close()
		return nil
	})
	return pool, nil
}

// start runs a part of a host until the scratch schema is removed.
func (s *scratch) start(ctx context.Context, run func(context.Context) error) {
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() { result <- run(ctx) }()
	s.cleanups = append(s.cleanups, func() error {
		cancel()
		return <-result
	})
}

// survey describes the server, and returns how many more connections it would take.
func (s *scratch) survey(ctx context.Context, report *Report) (spare int, err error) {
	report.CPUs = runtime.NumCPU()
	err = s.admin.QueryRow(ctx, `select split_part(current_setting('server_version'), ' ', 1), current_setting('fsync')::boolean,
		current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
			- (select count(*)::int from pg_stat_activity where datid is not null)`).Scan(&report.Postgres, &report.Fsync, &spare)
	if err != nil {
		return 0, err
	}
	if _, err := s.admin.Exec(ctx, s.schema.SQL(`create table pgfan.commit_probe (n integer)`)); err != nil {
		return 0, err
	}
	insert := s.schema.SQL(`insert into pgfan.commit_probe values ($1)`)
	times := make([]time.Duration, 201)
	for i := range times {
		start := time.Now()
		if _, err := s.admin.Exec(ctx, insert, i); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	report.CommitMs = float64(times[len(times)/2].Microseconds()) / 1000
	return spare, nil
}
