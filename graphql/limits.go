package graphql

import (
	"sync/atomic"
	"time"

	"github.com/pgfan/pgfan/errcode"
	"github.com/pgfan/pgfan/internal/sockets"
)

// Limits on one request. docs/graphql.md has them in a table.
const (
	maxBodyBytes     = sockets.MaxMessageBytes
	maxDocumentBytes = 64 << 10
	maxTokens        = 10_000
	maxDepth         = 20 // the standard introspection query needs 15
	maxSelections    = 1000
	maxAliasBytes    = 128
	maxCopies        = 8 // of one field, under one root field
	maxTypeLists     = 2 // introspection's lists of fields and types, one inside another
	maxErrors        = 20

	maxReadBytes = 8 << 20
	// What a read, a listed stream and a job cost besides their bytes, which bounds their number.
	readOverhead   = 4 << 10
	streamOverhead = 256
	jobOverhead    = 256 // and each of its errors
)

// Limits on one socket.
const (
	initTimeout = 5 * time.Second
	maxIDBytes  = 255

	// A subscription keeps its document, so a long one counts as several.
	maxSubscriptions  = 1000
	subscriptionBytes = 4 << 10

	// A query or a mutation holds credit until it is answered. A socket that has
	// none left isn't read, which pushes back on the sender.
	socketCredit = 32 << 20
	writeCredit  = 32 << 10 // or the message's size, if that is more
	readCredit   = 4 << 20  // for an operation whose answer may be long
)

// budget bounds what one operation reads. A read's size is known only afterwards,
// so those that are under way when the budget runs out still succeed.
type budget struct {
	copies int // how many times the answer may repeat what is read
	spent  atomic.Int64
}

// begin asks for leave to read.
func (b *budget) begin() error {
	if b.spent.Add(readOverhead) > maxReadBytes {
		return errcode.New(errcode.TooLarge, "the operation reads more than the limit of %d bytes; ask for fewer streams, chunks or jobs", maxReadBytes)
	}
	return nil
}

func (b *budget) spend(bytes int) { b.spent.Add(int64(bytes) * int64(b.copies)) }
