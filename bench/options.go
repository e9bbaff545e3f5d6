package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// hostPoolSize is what pgfan serve uses.
const hostPoolSize = 16

// Options configures a benchmark. The zero value is the published workload.
type Options struct {
	// Duration is how long each row is measured, unless it has a set amount of work.
	// The default is 10 s.
	Duration time.Duration
	// Streams is how many streams there are, or keys. Other amounts scale with it.
	// The default is 1,000.
	Streams int
	// Rows picks rows by name. The default is all.
	Rows []string
	// Command is the pgfan binary, for the benchmarks that run servers as processes.
	Command string
	// Progress, if set, is told what is running and how much is done, from 0 to 1.
	Progress func(step string, done float64)
}

func (o *Options) fill() {
	o.Duration, o.Streams = cmp.Or(o.Duration, 10*time.Second), cmp.Or(o.Streams, 1000)
	if o.Progress == nil {
		o.Progress = func(string, float64) {}
	}
}

// runs reports whether a row is wanted and possible, and notes one that is only wanted.
func (o *Options) runs(row string, room capacity, report *Report) bool {
	wanted := len(o.Rows) == 0 || slices.Contains(o.Rows, row)
	if wanted && strings.HasSuffix(row, "wal") && !room.logical {
		report.Notes = append(report.Notes, row+" was left out: it needs wal_level = logical and a role with REPLICATION.")
		return false
	}
	return wanted
}

// fill describes the server, and measures each row that is wanted in a scratch schema of its own.
func (r *Report) fill(ctx context.Context, database *pgxpool.Config, options Options, rows []string, measure func(*scratch, string) error) (*Report, error) {
	room, err := survey(ctx, database, r)
	if err != nil {
		return nil, err
	}
	rows = slices.DeleteFunc(rows, func(row string) bool { return !options.runs(row, room, r) })
	for i, row := range rows {
		options.Progress(row, float64(i)/float64(len(rows)))
		if err := inScratch(ctx, database, func(s *scratch) error { return measure(s, row) }); err != nil {
			return nil, fmt.Errorf("%s: %w", row, err)
		}
	}
	return r, nil
}
