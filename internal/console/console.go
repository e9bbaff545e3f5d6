// Package console serves the web console.
package console

import (
	"context"
	"io"
	"net/http"

	"github.com/pgfan/pgfan/internal/gate"
)

// NewHandler serves / and all under /console/. What it starts ends with stopping.
func NewHandler(_ context.Context, _ *gate.Gate) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "pgfan is running.\n") })
}
