package wsconn

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgfan/pgfan/internal/metric"
	"github.com/pgfan/pgfan/internal/wake"
)

const (
	// MaxMessageBytes is a server's limit. It fits the largest write in base64.
	MaxMessageBytes = 12 << 20
	// shutdownGrace is how long a socket has to take its last replies.
	shutdownGrace = 3 * time.Second
)

// Group is all of a host's sockets, which http.Server's Shutdown ignores.
type Group struct {
	open     prometheus.Gauge
	stopping context.Context
	stop     context.CancelFunc
	mu       sync.Mutex // orders new sockets with stop
	sockets  sync.WaitGroup
}

// NewGroup returns an empty Group.
func NewGroup(metrics prometheus.Registerer) *Group {
	g := &Group{open: metric.In(metrics).Gauge("websockets", "Open WebSockets.")}
	g.stopping, g.stop = context.WithCancel(context.Background())
	return g
}

// Stopping ends when the sockets should finish up and close with 1012.
func (g *Group) Stopping() context.Context { return g.stopping }

// Serve upgrades a request, or answers it with an error, and then runs session.
// If the session outstays a shutdown, its context ends and its socket is aborted.
func (g *Group) Serve(w http.ResponseWriter, r *http.Request, subprotocol string, session func(context.Context, *Socket)) {
	if !g.admit() {
		http.Error(w, "unavailable: this host is shutting down; it is safe to retry", http.StatusServiceUnavailable)
		return
	}
	defer g.sockets.Done()
	socket, err := Accept(w, r, Options{
		Subprotocol: subprotocol, MaxMessageBytes: MaxMessageBytes, PingInterval: 20 * time.Second, SilenceTimeout: 2 * time.Minute,
	})
	if err != nil {
		return // Accept has answered
	}
	defer socket.Abort()
	g.open.Inc()
	defer g.open.Dec()

	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	defer context.AfterFunc(g.stopping, func() {
		if wake.Sleep(ctx, shutdownGrace) {
			cancel()
			socket.Abort()
		}
	})()
	session(ctx, socket)
}

func (g *Group) admit() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopping.Err() != nil {
		return false
	}
	g.sockets.Add(1)
	return true
}

// Shutdown ends Stopping, and waits for every session.
func (g *Group) Shutdown() {
	g.mu.Lock()
	g.stop()
	g.mu.Unlock()
	g.sockets.Wait()
}
