// Package chatapi serves the AI SDK's resume route.
package chatapi

import (
	"net/http"

	"github.com/pgfan/pgfan/internal/gate"
)

// Server is the handler for every path under /v1/chat/. The caller checks origins.
type Server struct{ Gate *gate.Gate }

func (s Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) }
