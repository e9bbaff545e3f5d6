// Package graphql serves streams over GraphQL.
package graphql

import (
	_ "embed" // for the schema
	"log/slog"
	"net/http"

	"github.com/pgfan/pgfan/fanout"
	"github.com/pgfan/pgfan/internal/wsconn"
	"github.com/pgfan/pgfan/streams"
)

// Schema is the text of schema.graphql.
//
//go:embed schema.graphql
var Schema string

// NewHandler is pgfan's own wiring. Programs mount pgfan.Host's Handler instead.
func NewHandler(store *streams.Store, hub *fanout.Hub, sockets *wsconn.Group, logger *slog.Logger) http.Handler {
	return http.NotFoundHandler()
}
