// Package fanout delivers streams to any number of subscribers on one host. It
// knows no transport.
//
// A subscriber is only a cursor. For each watched stream the Hub keeps one
// window of the recent runs that somebody is still owed, under a memory budget
// for the whole host. A subscriber behind the window pages from PostgreSQL and
// rejoins it, so a slow reader loses nothing and slows nobody.
//
// The window is fed in three ways. This host's commits arrive directly. Other
// hosts' arrive as hints, upon which one query fetches the new runs of all
// hinted streams. A slow poll, also one query, finds whatever no hint announced.
//
// A Hub is safe for concurrent use. A Subscription belongs to one goroutine,
// though any may Close it.
package fanout
