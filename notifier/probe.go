package notifier

import (
	"context"
	"time"

	"github.com/pgfan/pgfan/internal/wake"
)

const (
	probeSuffix   = "_probe"
	probeInterval = time.Minute
)

// probe checks that LISTEN hears another connection. Through a pooler in transaction
// mode it succeeds and hears nothing, though it would hear a probe of its own.
func (n *Notifier) probe(ctx context.Context, heard wake.Signal) {
	deaf := false
	for pause := time.Duration(0); wake.Sleep(ctx, pause); {
		pause = n.config.PingInterval
		sending, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		_, err := n.pool.Exec(sending, flushSQL, n.channel+probeSuffix, []string{n.sender})
		cancel()
		if err != nil {
			continue
		}
		waiting, cancel := context.WithTimeout(ctx, n.config.PingInterval)
		ok := heard.Wait(waiting)
		cancel()
		switch {
		case ctx.Err() != nil:
		case ok:
			n.metrics.listening.Set(1)
			deaf, pause = false, probeInterval
		case !deaf:
			n.metrics.listening.Set(0)
			deaf, pause = true, probeInterval
			n.config.Logger.Warn("LISTEN is deaf, as it is through a pooler in transaction mode, so other hosts' writes arrive " +
				"only with the poll; pass a direct connection as --listen-database-url")
		}
	}
}
