package main

import (
	"fmt"
	"os"
	"testing"
)

func TestTailAfter(t *testing.T) {
	t.Parallel()
	sh, db := withHost(t)
	for _, c := range []string{"a", "b\xe2", "\x82", "\xacc"} {
		db.Exec(`select pgfan.append('s', $1::bytea, content_type => 'text/plain')`, []byte(c))
	}
	db.Exec(`select pgfan.close('s')`)
	for after, want := range []string{"ab€c", "b€c", "€c", "€c", ""} {
		sh.run(0, "", "tail", "s", "--after", fmt.Sprint(after)).prints(want)
	}
	sh.run(exitFailure, "", "tail", "s", "--after", "5").logs("invalid")
	sh.run(exitFailure, "", "tail", "missing", "--after", "1").logs("gone")
}

func TestInterruptedTailResumesWithoutARepeat(t *testing.T) {
	t.Parallel()
	sh, _ := withHost(t)
	sh.run(0, "a\xe2\x82", "append", "s")
	tail := sh.start("tail", "s")
	tail.waitForOutput("a")
	tail.signal(os.Interrupt).wait(exitFailure).prints("a").logs("resume with --after 1")
	sh.run(0, "\xacb", "append", "s", "--close")
	sh.run(0, "", "tail", "s", "--after", "1").prints("€b")
}

func TestTailOfAFailedStream(t *testing.T) {
	t.Parallel()
	sh, db := withHost(t)
	db.Exec(`select pgfan.append('s', 'so far'); select pgfan.close('s', 'failed', 'out of tokens')`)
	sh.run(exitFailure, "", "tail", "s").prints("so far").logs(`ended as failed: "out of tokens"`)
}

func TestTailOfADeletedStream(t *testing.T) {
	t.Parallel()
	sh, _ := withHost(t)
	sh.run(0, "a", "append", "s")
	tail := sh.start("tail", "s")
	tail.waitForOutput("a")
	sh.run(0, "", "streams", "delete", "s")
	tail.wait(exitFailure).logs("gone")
}
