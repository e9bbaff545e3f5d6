package graphql

import (
	"context"
	"log/slog"
	"net/http"
	"strings"

	"github.com/pgfan/pgfan/fanout"
	"github.com/pgfan/pgfan/internal/wsconn"
	"github.com/pgfan/pgfan/jobs"
	"github.com/pgfan/pgfan/streams"
)

type handler struct {
	*executor
	sockets *wsconn.Group
}

// NewHandler is pgfan's own wiring, and leaves origins to its caller. Programs
// mount the Handler of a pgfan.Host instead.
func NewHandler(store *streams.Store, hub *fanout.Hub, queue *jobs.Queue, sockets *wsconn.Group, logger *slog.Logger) http.Handler {
	return &handler{executor: newExecutor(store, hub, queue, logger), sockets: sockets}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		h.serveRequest(w, r)
		return
	}
	h.sockets.Serve(w, r, subprotocol, func(ctx context.Context, socket *wsconn.Socket) {
		newSession(h, socket).run(ctx)
	})
}
