package streams

import (
	"context"
	"time"

	"github.com/pgfan/pgfan/internal/wake"
)

const (
	sweepInterval = 5 * time.Second
	sweepPause    = 10 * time.Millisecond
	sweepRows     = 5000
)

// sweep removes the runs of deleted streams, in transactions of bounded size.
// Hosts share the work, and a failed round is simply done again later.
func (s *Store) sweep(ctx context.Context) {
	for pause := sweepInterval; wake.Sleep(ctx, pause); {
		var more bool
		err := s.reading(ctx, func(ctx context.Context) error {
			return s.pool.QueryRow(ctx, s.sql.sweep, sweepRows).Scan(&more)
		})
		if err != nil && ctx.Err() == nil {
			s.config.Logger.Debug("could not sweep deleted streams", "error", err)
		}
		if pause = sweepInterval; more {
			pause = sweepPause
		}
	}
}
