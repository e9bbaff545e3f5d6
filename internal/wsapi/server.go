// Package wsapi serves /v1/ws, as docs/websocket.md describes it.
//
// A socket has two goroutines, however many streams it carries: one reads and
// submits requests, and the other writes replies and chunks.
package wsapi

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pgfan/pgfan/fanout"
	"github.com/pgfan/pgfan/internal/metric"
	"github.com/pgfan/pgfan/internal/origin"
	"github.com/pgfan/pgfan/internal/wsconn"
	"github.com/pgfan/pgfan/streams"
)

const (
	// maxMessageBytes fits the largest write in base64.
	maxMessageBytes  = 12 << 20
	maxSubscriptions = 10_000
	// shutdownGrace is how long a socket has to take its last replies.
	shutdownGrace = 3 * time.Second
)

// Server upgrades requests and keeps track of their sockets.
type Server struct {
	store   *streams.Store
	hub     *fanout.Hub
	origins origin.Policy
	options wsconn.Options
	sockets prometheus.Gauge

	stopping context.Context
	stop     context.CancelFunc
	mu       sync.Mutex // orders new sessions with stop
	sessions sync.WaitGroup
}

// NewServer returns a Server that is ready to serve.
func NewServer(store *streams.Store, hub *fanout.Hub, origins origin.Policy, metrics prometheus.Registerer) *Server {
	s := &Server{
		store:   store,
		hub:     hub,
		origins: origins,
		options: wsconn.Options{MaxMessageBytes: maxMessageBytes, PingInterval: 20 * time.Second, SilenceTimeout: 2 * time.Minute},
		sockets: metric.In(metrics).Gauge("websockets", "Open /v1/ws sockets."),
	}
	s.stopping, s.stop = context.WithCancel(context.Background())
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !s.origins.Allows(r) {
		http.Error(w, fmt.Sprintf("forbidden: origin %q is not allowed; add it with --allow-origin", r.Header.Get("Origin")), http.StatusForbidden)
		return
	}
	if !s.admit() {
		http.Error(w, "unavailable: this host is shutting down; it is safe to retry", http.StatusServiceUnavailable)
		return
	}
	defer s.sessions.Done()
	socket, err := wsconn.Accept(w, r, s.options)
	if err != nil {
		return // Accept has answered
	}
	s.sockets.Inc()
	defer s.sockets.Dec()
	newSession(s, socket).run(r.URL.Query())
}

func (s *Server) admit() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil {
		return false
	}
	s.sessions.Add(1)
	return true
}

// Shutdown answers the writes in flight, closes every socket with 1012, and
// waits for them. http.Server's own Shutdown ignores WebSockets.
func (s *Server) Shutdown() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.sessions.Wait()
}
