// Package wsapi serves /v1/ws, as docs/websocket.md describes it.
//
// A socket has two goroutines, however many streams it carries: one reads and
// submits requests, and the other writes replies and chunks.
package wsapi

import (
	"context"
	"net/http"

	"github.com/pgfan/pgfan/internal/sockets"
)

const maxSubscriptions = 10_000

// Server is the handler. The caller checks origins.
type Server struct{ Sockets *sockets.Group }

func (s Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Sockets.Serve(w, r, "", func(ctx context.Context, socket *sockets.Conn) {
		newSession(socket).run(ctx, r.URL.Query())
	})
}
