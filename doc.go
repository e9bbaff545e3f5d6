// Package pgfan embeds real-time streams and ordered jobs on PostgreSQL in a Go program.
//
// A Host uses the program's own pool and mounts on its own mux:
//
//	host, err := pgfan.New(pool, pgfan.Config{})
//	mux.Handle("/v1/", host.Handler())
//	go host.Run(ctx)
//
// Write through [Host.Streams] or [Host.Produce], subscribe through [Host.Hub], and
// enqueue and handle jobs through [Host.Jobs]. Any number of hosts can
// share a database, and each sees the others' writes.
//
// Tables are the truth. A notification only says "look now", so losing one
// costs a delay and never data. An acknowledged write is never lost, repeated
// or reordered.
//
// This package only wires together [streams], [notifier], [fanout] and [jobs]. A
// Host is safe for concurrent use.
package pgfan
