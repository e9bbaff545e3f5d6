package streams

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgfan/pgfan/errcode"
)

// SQLSTATEs that the store acts on.
const (
	lockNotAvailable  = "55P03"
	undefinedSchema   = "3F000"
	undefinedFunction = "42883"
	raisedGone        = "PF006"
)

var errStopped = errcode.New(errcode.Unavailable, "this host is shutting down")

func errNotFound(stream string) error {
	return errcode.New(errcode.NotFound, "stream %q does not exist", stream)
}

// errGone is for a reference to a stream whose name now belongs to currentID, or to nothing.
func errGone(stream string, currentID int64) error {
	if currentID != 0 {
		return errcode.New(errcode.Gone, "stream %q was deleted, and a new stream (id %d) has its name", stream, currentID)
	}
	return errcode.New(errcode.Gone, "stream %q no longer exists", stream)
}

func errKeptForForks(stream string) error {
	return errcode.New(errcode.Gone, "stream %q was deleted, and its forks keep its name taken", stream)
}

func errChunkTooLarge(i int, c []byte) error {
	return errcode.New(errcode.TooLarge, "chunk %d has %d bytes, and the limit is %d", i+1, len(c), MaxChunkBytes)
}

func errWriteTooLarge(size, limit int) error {
	return errcode.New(errcode.TooLarge, "the write has %d bytes, and the limit is %d", size, limit)
}

// errDatabase describes a database failure without its text, which may name
// hosts and users. The original stays in the chain.
func errDatabase(err error, retry errcode.Retry) *errcode.Error {
	cause := "the database can't be reached"
	switch state := sqlState(err); {
	case state == undefinedSchema || state == undefinedFunction:
		cause = "pgfan's schema is missing from the database or out of date"
	case state != "":
		cause = "the database refused the request with SQLSTATE " + state
	case errors.Is(err, context.Canceled):
		cause = "the request was cancelled"
	case errors.Is(err, context.DeadlineExceeded):
		cause = "the database didn't answer in time"
	}
	return &errcode.Error{Code: errcode.Unavailable, Cause: cause, Retry: retry, Err: err}
}

func sqlState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

// rolledBack reports whether err proves that its transaction didn't commit. A
// lost connection or a FATAL doesn't: either can follow the commit.
func rolledBack(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.SeverityUnlocalized == "ERROR"
}

// causedByData reports whether one stream's data, rather than the database's
// condition, could have raised err: through a user's trigger or constraint, say.
func causedByData(err error) bool {
	state := sqlState(err)
	return strings.HasPrefix(state, "22") || strings.HasPrefix(state, "23") ||
		strings.HasPrefix(state, "54") || strings.HasPrefix(state, "P")
}
