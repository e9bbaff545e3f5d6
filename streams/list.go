package streams

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/pgfan/pgfan/errcode"
	"github.com/pgfan/pgfan/internal/database"
)

// MaxListStreams is the most streams that one List returns.
const MaxListStreams = 1000

// Stat describes a stream, or fails with NotFound, or with Gone if only its forks
// are left. Unlike a read, it doesn't renew a TTL.
func (s *Store) Stat(ctx context.Context, stream string) (Info, error) {
	if err := ValidateName(stream); err != nil {
		return Info{}, err
	}
	var info Info
	err := s.reading(ctx, func(ctx context.Context) error {
		return s.inspect(ctx, []string{stream}, func(_ int, found Info) { info = found })
	})
	if err == nil && info.ID == 0 {
		return Info{}, cmp.Or(Cursor{Stream: stream}.Check(info), errNotFound(stream))
	}
	return info, err
}

// StatAll describes many streams in one query. A missing or deleted one has ID 0.
func (s *Store) StatAll(ctx context.Context, streams []string) ([]Info, error) {
	for _, name := range streams {
		if err := ValidateName(name); err != nil {
			return nil, err
		}
	}
	// The hub depends on this, so it doesn't queue behind pages.
	ctx, cancel := context.WithTimeout(ctx, database.Timeout)
	defer cancel()
	infos := make([]Info, len(streams))
	if err := s.inspect(ctx, streams, func(i int, found Info) { infos[i] = found }); err != nil {
		return nil, database.Unavailable(err, errcode.RetrySafe)
	}
	return infos, nil
}

func (s *Store) inspect(ctx context.Context, names []string, each func(int, Info)) error {
	var info Info
	var n int64
	rows, _ := s.pool.Query(ctx, s.sql.inspect, names)
	_, err := pgx.ForEachRow(rows, info.scanTargets(&n), func() error {
		each(int(n-1), info)
		return nil
	})
	return err
}

// ListOptions picks a page of streams.
type ListOptions struct {
	// Prefix is what their names start with.
	Prefix string
	// After is the last name of the previous page.
	After string
	// Limit is at most MaxListStreams, which is also what 0 means.
	Limit int
}

// List returns streams in the byte order of their names.
func (s *Store) List(ctx context.Context, options ListOptions) ([]Info, error) {
	if !database.Storable(options.Prefix) || !database.Storable(options.After) || options.Limit < 0 {
		return nil, errcode.New(errcode.Invalid, "prefix and after must be UTF-8 without NUL, and the limit must not be negative")
	}
	if options.Limit == 0 || options.Limit > MaxListStreams {
		options.Limit = MaxListStreams
	}
	var infos []Info
	err := s.reading(ctx, func(ctx context.Context) (err error) {
		rows, _ := s.pool.Query(ctx, s.sql.list, options.Prefix, options.After, options.Limit)
		infos, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (info Info, err error) {
			err = row.Scan(info.scanTargets()...)
			return info, err
		})
		return err
	})
	return infos, err
}
