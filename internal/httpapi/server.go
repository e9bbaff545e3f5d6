// Package httpapi serves /v1/stream/{name} in the Durable Streams protocol, and the
// other routes of the form /v1/{route}/{name}, as docs/http.md describes them.
package httpapi

import (
	"errors"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/pgfan/pgfan/errcode"
	"github.com/pgfan/pgfan/fanout"
	"github.com/pgfan/pgfan/internal/httpio"
	"github.com/pgfan/pgfan/streams"
)

// Prefix is what comes before a stream's name in its path.
const Prefix = "/v1/stream/"

// Server is the handler for every path under /v1/ but the socket's. The caller checks origins.
type Server struct {
	Store             *streams.Store
	Hub               *fanout.Hub
	LongPollTimeout   time.Duration
	HeartbeatInterval time.Duration
}

type handler func(s *Server, w http.ResponseWriter, r *http.Request, name string) error

// routes has a handler for each route and method.
var routes = map[string]map[string]handler{
	"stream": {
		http.MethodGet: (*Server).read, http.MethodHead: (*Server).head, http.MethodPut: (*Server).create,
		http.MethodPost: (*Server).append, http.MethodDelete: (*Server).delete,
	},
	"cancel": {http.MethodPost: (*Server).cancel},
	"renew":  {http.MethodPost: (*Server).renew},
	"text":   {http.MethodGet: (*Server).sendText},
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A stream may be text/html, and must not run as a page on this origin.
	w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
	w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")

	methods, name := route(r)
	var err error
	switch handle := methods[r.Method]; {
	case methods == nil:
		err = errcode.New(errcode.NotFound, "there is no such route; a stream is at %sNAME", Prefix)
	case handle == nil:
		allowed := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
		w.Header().Set("Allow", allowed+", OPTIONS")
		err = statusError{errcode.New(errcode.Invalid, "this route takes %s", allowed), http.StatusMethodNotAllowed}
	default:
		err = handle(s, w, r, name)
	}
	if err != nil {
		fail(w, err)
	}
}

func route(r *http.Request) (methods map[string]handler, name string) {
	rest, ours := strings.CutPrefix(r.URL.Path, "/v1/")
	if first, name, _ := strings.Cut(rest, "/"); ours {
		return routes[first], name
	}
	return nil, ""
}

// RefuseUncleanNames goes in front of a ServeMux, which would redirect a request
// for a//b or a/../b to another stream.
func RefuseUncleanNames(mux http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if methods, name := route(r); methods != nil && path.Clean(r.URL.Path) != r.URL.Path {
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
