package graphql_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

// numbered repeats a format with a different number each time.
func numbered(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format+" ", i)
	}
	return text.String()
}

func padded(query string, size int) string { return query + strings.Repeat(" ", size-len(query)) }

func nested(field string, n int, leaf string) string {
	return strings.Repeat(field+" { ", n) + leaf + strings.Repeat(" }", n)
}

func TestDocumentLimits(t *testing.T) {
	f := setUp(t)
	for _, c := range []struct {
		limit int
		cause string
		query func(n int) string
	}{
		{64 << 10, "65536", func(n int) string { return padded(`{ __typename }`, n) }},
		{10_000, "10000 tokens", func(n int) string {
			return `mutation { append(stream: "s", chunks: [` + strings.Repeat(`"" `, n-16) + `]) { seq } }`
		}},
		{20, "20 fields", func(n int) string { return `{ __type(name: "Seq") { ` + nested("ofType", n-2, "name") + ` } }` }},
		{1000, "1000 selections", func(n int) string { return "{ " + numbered("a%d: __typename", n) + "}" }},
		{128, "128 bytes", func(n int) string { return "{ " + strings.Repeat("a", n) + ": __typename }" }},
		{8, "8 times", func(n int) string { return `{ stream(name: "s") { ` + numbered("a%d: name", n) + "} }" }},
		{8, "8 times", func(n int) string { return `{ stream(name: "s") { ` + numbered("a%d: __typename", n) + "} }" }},
		{2, "limit of 2", func(n int) string { return `{ __schema { types { ` + nested("interfaces", n, "name") + ` } } }` }},
	} {
		f.get(c.query(c.limit), "", new(any))
		f.wantError(c.query(c.limit+1), "", "too_large", c.cause)
	}
}

func TestFragmentsCountExpanded(t *testing.T) {
	f := setUp(t)
	doubling := "{ ...F0 } fragment F40 on Query { __typename }"
	for i := range 40 {
		doubling += fmt.Sprintf(" fragment F%d on Query { ...F%d ...F%[2]d }", i, i+1)
	}
	f.wantError(doubling, "", "too_large", "selections")
	f.wantError(`{ __type(name: "Seq") { `+nested("ofType", 10, "...F")+` } } fragment F on __Type { `+nested("ofType", 10, "name")+` }`, "", "too_large", "deeper")
	f.wantError(`{ ...A } fragment A on Query { ...B } fragment B on Query { ...A }`, "", "invalid", "spreads itself")
}

func TestUnknownFieldsAreNotCopies(t *testing.T) {
	f := setUp(t)
	r := decode[response](t, f.post(payload(`{ stream(name: "s") { `+numbered("nope%d", 30)+`} }`, "")).Body)
	if !r.Errors.are("invalid", "nope0") || len(r.Errors) != 20 {
		t.Errorf("got %+v, want the first 20 errors", r.Errors)
	}
}

func TestReadBudget(t *testing.T) {
	f := setUp(t)
	f.append("s", strings.Repeat("x", 1<<20))
	reads := func(n int) string { return "{ " + numbered(`a%d: stream(name: "s") { chunks { seq } }`, n) + "}" }
	f.get(reads(7), "", new(any))
	f.wantError(reads(20), "", "too_large", "reads more than")
}

func TestOversizeRequest(t *testing.T) {
	f := setUp(t)
	body := payload(`{ __typename }`, `"pad":"`+strings.Repeat("x", 12<<20)+`"`)
	if reply := f.post(body); reply.Status != http.StatusRequestEntityTooLarge || !decode[response](t, reply.Body).Errors.are("too_large", "12582912") {
		t.Errorf("got %d %s", reply.Status, reply.Body)
	}

	s := f.connect()
	s.send(subscribe("1", body))
	s.wantError("1", "too_large", "12582912")
	s.sync()
	s.send(`{"type":"ping","payload":` + body + `}`)
	s.wantClose(4400)
}

func TestSubscriptionsPerSocket(t *testing.T) {
	f := setUp(t)
	s := f.connect()
	s.start("long", padded(followAll, 40<<10), "") // counts as 10
	for i := range 990 {
		s.start(strconv.Itoa(i), followAll, "")
	}
	s.start("extra", followAll, "")
	if e := s.wantError("extra", "overloaded", "1000"); e[0].Extensions.Retry != "safe" {
		t.Errorf("got %+v, want a safe retry", e)
	}
	s.start("query", `{ __typename }`, "")
	s.wantData("query", `{"__typename":"Query"}`)
	s.want("query", "complete", "")

	s.send(`{"id":"0","type":"complete"}`)
	s.start("extra", followAll, "")
	s.sync()
	f.awaitSubscribers(991)
}

func TestUnansweredRequestsPushBack(t *testing.T) {
	f := setUp(t)
	f.append("s", "a")
	lock := f.db.Begin(`select pgfan.append('s', 'b')`)
	s := f.connect()
	const closing = `mutation { close(stream: "s") { chunks { text } } }` // which holds as much credit as a query
	for i := range 8 {
		s.start(strconv.Itoa(i), closing, "")
	}
	s.sync()
	s.start("8", closing, "")
	s.send(`{"type":"ping"}`)
	if err := lock.Commit(t.Context()); err != nil {
		t.Fatal(err)
	}
	answers := 0
	for range 2*9 + 1 {
		switch m := s.next(); {
		case m.Type == "pong" && answers == 0:
			t.Fatal("the socket was read past its ninth request")
		case string(m.Payload) == `{"data":{"close":{"chunks":{"text":"ab"}}}}`:
			answers++
		}
	}
	if answers != 9 {
		t.Errorf("got %d answers, want 9", answers)
	}
}
