package pgfan

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pgfan/pgfan/graphql"
	"github.com/pgfan/pgfan/internal/httpapi"
	"github.com/pgfan/pgfan/internal/httpio"
	"github.com/pgfan/pgfan/internal/wsapi"
)

const readinessTimeout = 2 * time.Second

// Handler serves /v1/ws, /v1/stream/, /graphql, /healthz, /readyz and /metrics.
// Mount all of it or some of its paths; under a prefix, wrap it in http.StripPrefix.
// Its server must have no WriteTimeout, which would cut live reads short.
//
// It has no access control: whoever can reach it can read and write any stream.
func (h *Host) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /v1/ws", h.origins.Guard(&wsapi.Server{Store: h.store, Hub: h.hub, Sockets: h.sockets}))
	mux.Handle("/graphql", h.origins.Guard(graphql.NewHandler(h.store, h.hub, h.queue, h.sockets, h.config.Logger)))
	mux.Handle("GET /metrics", promhttp.HandlerFor(h.config.Metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeOK(w) })
	mux.HandleFunc("GET /readyz", h.serveReadiness)
	mux.Handle(httpapi.Prefix, h.origins.Guard(&httpapi.Server{
		Store: h.store, Hub: h.hub, LongPollTimeout: h.config.LongPollTimeout, HeartbeatInterval: httpio.HeartbeatInterval,
	}))
	return httpapi.RefuseUncleanNames(mux)
}

// serveReadiness ignores the LISTEN connection: without it the poll still delivers.
func (h *Host) serveReadiness(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readinessTimeout)
	defer cancel()
	switch {
	case !h.serving.Load():
		http.Error(w, "unavailable: this host is starting or shutting down", http.StatusServiceUnavailable)
	case h.pool.Ping(ctx) != nil:
		http.Error(w, "unavailable: the database can't be reached", http.StatusServiceUnavailable)
	default:
		writeOK(w)
	}
}

func writeOK(w http.ResponseWriter) {
	_, _ = io.WriteString(w, "ok\n") // a prober that has left needs no answer
}
