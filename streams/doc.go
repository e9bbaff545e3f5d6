// Package streams stores named, append-only sequences of chunks in PostgreSQL.
//
// A chunk's seq is its number in its stream: 1, 2, 3, without gaps and in commit
// order, for any mix of hosts and SQL writers. A write is acknowledged only after
// a synchronous commit.
//
// # Group commit
//
// Each stream belongs to one of a few lanes, and each lane keeps one transaction
// in flight. Whatever queues during that commit forms the next batch, so a lone
// write goes at once and a burst shares one disk flush. The chunks that a stream
// gets in one batch are one row, a run. Steady appends only insert.
//
// Every writer holds the stream's row lock. A lane never waits for one: a stream
// that is held elsewhere leaves the batch, and waits apart for a limited time.
//
// # Concurrency
//
// A Store is safe for concurrent use. The writes to one stream that pass through
// one Store take effect in the order of the calls. Failures are *errcode.Error.
package streams
