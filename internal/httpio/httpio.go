// Package httpio holds what the HTTP transports share: bodies and replies that
// can't wait for ever, server-sent events, and the status of each error code.
package httpio

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/pgfan/pgfan/errcode"
)

const (
	bodyTimeout = time.Minute
	// A reply fails once the peer has taken less than writeSize in stallTimeout.
	stallTimeout = 2 * time.Minute
	writeSize    = 64 << 10
)

var statuses = map[errcode.Code]int{
	errcode.Invalid:         http.StatusBadRequest,
	errcode.NotFound:        http.StatusNotFound,
	errcode.Closed:          http.StatusConflict,
	errcode.Conflict:        http.StatusConflict,
	errcode.Fenced:          http.StatusForbidden,
	errcode.Gone:            http.StatusGone,
	errcode.TooLarge:        http.StatusRequestEntityTooLarge,
	errcode.Unauthenticated: http.StatusUnauthorized,
	errcode.Forbidden:       http.StatusForbidden,
	errcode.Overloaded:      http.StatusTooManyRequests,
	errcode.Unavailable:     http.StatusServiceUnavailable,
}

// Status returns the HTTP status of an error.
func Status(err error) int { return statuses[errcode.From(err).Code] }

// ReadBody returns a request's whole body, of at most limit bytes.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return nil, errcode.New(errcode.Invalid, "Content-Encoding %.32q is not decoded; send the body uncompressed", encoding)
	}
	// Not every ResponseWriter has deadlines; then its server's own apply.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
	if err == nil && int64(len(body)) > limit {
		// A client that is still sending would see a reset instead of the reply.
		_, _ = io.CopyN(io.Discard, r.Body, 4*limit)
		return nil, errcode.New(errcode.TooLarge, "the body is over the limit of %d bytes", limit)
	}
	if err != nil {
		return nil, errcode.New(errcode.Invalid, "the body was cut short, or took more than %v", bodyTimeout)
	}
	_ = control.SetReadDeadline(time.Time{}) // if it passed, it would cancel the request's context
	return body, nil
}

// Write sends part of a reply, for as long as the peer keeps accepting it.
func Write(w http.ResponseWriter, data []byte) error {
	control := http.NewResponseController(w)
	for len(data) > 0 {
		if err := control.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil && !errors.Is(err, http.ErrNotSupported) {
			return err
		}
		n, err := w.Write(data[:min(len(data), writeSize)])
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}
