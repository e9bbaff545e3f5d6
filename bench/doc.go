// Package bench holds the workloads behind pgfan bench.
//
// Each row of a benchmark runs in a scratch schema, which is then removed, with
// synchronous commit on. Readers check every chunk's content and place, so a
// fast result can't hide a loss.
package bench
