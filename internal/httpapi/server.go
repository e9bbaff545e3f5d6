// Package httpapi serves /v1/stream/{name} in the Durable Streams protocol, as
// docs/http.md describes it.
package httpapi

import (
	"errors"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/pgfan/pgfan/errcode"
	"github.com/pgfan/pgfan/fanout"
	"github.com/pgfan/pgfan/internal/httpio"
	"github.com/pgfan/pgfan/streams"
)

// Prefix is what comes before a stream's name in its path.
const Prefix = "/v1/stream/"

// Server is the handler for every path under Prefix. The caller checks origins.
type Server struct {
	Store             *streams.Store
	Hub               *fanout.Hub
	LongPollTimeout   time.Duration
	HeartbeatInterval time.Duration
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A stream may be text/html, and must not run as a page on this origin.
	w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
	w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")

	var handle func(http.ResponseWriter, *http.Request, string) error
	switch r.Method {
	case http.MethodGet:
		handle = s.read
	case http.MethodHead:
		handle = s.head
	case http.MethodPut:
		handle = s.create
	case http.MethodPost:
		handle = s.append
	case http.MethodDelete:
		handle = s.delete
	default:
		w.Header().Set("Allow", "GET, HEAD, POST, PUT, DELETE, OPTIONS")
		http.Error(w, "invalid: a stream takes GET, HEAD, POST, PUT and DELETE", http.StatusMethodNotAllowed)
		return
	}
	if err := handle(w, r, strings.TrimPrefix(r.URL.Path, Prefix)); err != nil {
		fail(w, err)
	}
}

// RefuseUncleanNames goes in front of a ServeMux, which would redirect a request
// for a//b or a/../b to another stream.
func RefuseUncleanNames(mux http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, ours := strings.CutPrefix(r.URL.Path, Prefix); ours && path.Clean(r.URL.Path) != r.URL.Path {
			fail(w, streams.ValidateName(name))
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// statusError is an error for which the protocol has another status than its code's.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

// withStatus gives err a status, if it has the code.
func withStatus(err error, code errcode.Code, status int) error {
	if errors.Is(err, code) {
		return statusError{err, status}
	}
	return err
}

func fail(w http.ResponseWriter, err error) {
	failure, status := errcode.From(err), httpio.Status(err)
	if special, ok := errors.AsType[statusError](err); ok {
		status = special.status
	}
	w.Header().Set("Pgfan-Error", string(failure.Code)) // a reply to HEAD has no body
	if failure.Retry == errcode.RetrySafe {
		w.Header().Set("Retry-After", "1")
	}
	http.Error(w, failure.Error(), status)
}

func (s *Server) head(w http.ResponseWriter, r *http.Request, name string) error {
	info, err := s.Store.Stat(r.Context(), name)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", info.ContentType)
	describeTail(w.Header(), info)
	describeRetention(w.Header(), info)
	return nil
}

func (s *Server) delete(w http.ResponseWriter, r *http.Request, name string) error {
	if err := s.Store.Delete(r.Context(), name); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
