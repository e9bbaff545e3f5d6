package graphql_test

import (
	"fmt"
	"slices"
	"testing"
)

func TestSeqHoldsMoreThan32Bits(t *testing.T) {
	f := setUp(t)
	const withLiteral = `mutation { append(stream: "%s", chunks: "x", producer: {id: "p", epoch: %s, seq: 0}) { duplicate } }`
	const withVariable = `mutation($e: Seq! = %s) { append(stream: "%s", chunks: "x", producer: {id: "p", epoch: $e, seq: 0}) { duplicate } }`
	for _, n := range []string{"2147483648", "9007199254740991"} {
		// A duplicate shows that all three forms gave the same number.
		f.want(fmt.Sprintf(withLiteral, n, n), "", `{"append":{"duplicate":false}}`)
		f.want(fmt.Sprintf(withVariable, n, n), "", `{"append":{"duplicate":true}}`)
		f.want(fmt.Sprintf(withVariable, "0", n), `"e":`+n, `{"append":{"duplicate":true}}`)
	}
	for _, bad := range []string{"9007199254740992", "99999999999999999999", "-1", "1.5", `"1"`, "true"} {
		f.wantError(fmt.Sprintf(withLiteral, "bad", bad), "", "invalid", "argument producer")
		f.wantError(fmt.Sprintf(withVariable, bad, "bad"), "", "invalid", "variable $e")
		f.wantError(fmt.Sprintf(withVariable, "0", "bad"), `"e":`+bad, "invalid", "variable $e")
	}
}

func TestDefaultsOfEveryType(t *testing.T) {
	f := setUp(t)
	f.want(`mutation($c: [String!]! = ["a", "b", "c"], $p: Producer = {id: "p", epoch: 1, seq: 0}, $end: StreamStatus = FAILED, $first: Int = 2) {
			append(stream: "s", chunks: $c, producer: $p) { seq }
			close(stream: "s", status: $end) { status chunks(first: $first) { text } }
		}`, "", `{"append":{"seq":3},"close":{"status":"FAILED","chunks":{"text":"ab"}}}`)
}

func TestStringLiterals(t *testing.T) {
	f := setUp(t)
	for i, c := range []struct {
		literals string
		want     []string
	}{
		{`"😀", "\uD83D\uDE00", "\u{1F600}", "\u00e9"`, []string{"😀", "😀", "😀", "é"}},
		{`"é\/", "\\/", "\"\\\b\f\n\r\t\u0000"`, []string{"é/", `\/`, "\"\\\b\f\n\r\t\x00"}},
		{"\"\"\"\r\n  é\r\n    \\n \\\"\"\"\r\n\"\"\", \"\\/\"", []string{"é\n  \\n \"\"\"", "/"}},
		{`"""a""" "", "#", "! ="`, []string{"a", "", "#", "! ="}},
	} {
		f.want(fmt.Sprintf(`mutation { append(stream: "s%d", chunks: [%s]) { duplicate } }`, i, c.literals), "", `{"append":{"duplicate":false}}`)
		if got := f.db.Chunks(fmt.Sprint("s", i)); !slices.Equal(got, c.want) {
			t.Errorf("%s stored %q, want %q", c.literals, got, c.want)
		}
	}
}

// The limits are measured by one parser, so the other must not see a different document.
func TestStringsWithAnAmbiguousEndAreRefused(t *testing.T) {
	f := setUp(t)
	for _, literals := range []string{`"a""b""c"""`, `"""a"""" #"`, `"""a"""""`} {
		f.wantError(`mutation { append(stream: "s", chunks: [`+literals+"\n]) { seq } }", "", "invalid", "directly follows")
	}
	f.wantNoStreams()
}

func TestHalfASurrogatePairIsRefused(t *testing.T) {
	f := setUp(t)
	const query = `mutation($c: String!) { append(stream: "s", chunks: [$c]) { seq } }`
	s := f.connect()
	for _, half := range []string{`"\ud83d"`, `"\ude00"`, `"\ud83dx"`} {
		f.wantError(query, `"c":`+half, "invalid", "surrogate")
		f.wantError(`mutation { append(stream: "s", chunks: [`+half+`]) { seq } }`, "", "invalid", "syntax error")
		s.start("1", query, `"c":`+half)
		s.wantError("1", "invalid", "surrogate")
	}
	f.wantNoStreams()

	f.want(query, `"c":"\ud83d\ude00"`, `{"append":{"seq":1}}`)
	s.start("1", query, `"c":"\ud83d\ude00"`)
	s.wantData("1", `{"append":{"seq":2}}`)
	if got := f.db.Chunks("s"); !slices.Equal(got, []string{"😀", "😀"}) {
		t.Errorf("stored %q", got)
	}
}

func TestABadInputStopsTheWholeMutation(t *testing.T) {
	f := setUp(t)
	for _, c := range []struct{ declared, field, variables, cause string }{
		{`[String!]!`, `append(stream: "s", chunks: $v)`, `"v":["a",1]`, "item 2 must be a string"},
		{`[String!]!`, `append(stream: "s", chunks: $v)`, `"v":[null]`, "item 1 must be given"},
		{`String = "s"`, `create(stream: $v)`, `"v":null`, "argument stream must be given"},
		{`Int`, `create(stream: "s", ttlSeconds: $v)`, `"v":2147483648`, "whole number"},
		{`StreamStatus`, `close(stream: "s", status: $v)`, `"v":"failed"`, "a value of StreamStatus"},
		{`Producer`, `close(stream: "s", producer: $v)`, `"v":{"id":"p","epoch":0}`, "field seq"},
		{`Producer`, `close(stream: "s", producer: $v)`, `"v":{"id":"p","epoch":0,"seq":0,"extra":1}`, "extra"},
		{`Boolean = true`, `create(stream: "s") @skip(if: $v)`, `"v":null`, "argument if"},
	} {
		f.wantError(fmt.Sprintf(`mutation($v: %s) { first: create(stream: "first") { id } %s { seq } }`, c.declared, c.field), c.variables, "invalid", c.cause)
	}
	f.wantNoStreams()
}

func TestChoosingAnOperation(t *testing.T) {
	f := setUp(t)
	const two = `query A { a: __typename } query B { b: __typename }`
	f.wantError(two, "", "invalid", "operationName")
	if got := f.post(named("B", payload(two, ""))).Body; got != `{"data":{"b":"Query"}}` {
		t.Errorf("got %s", got)
	}
	if r := decode[response](t, f.post(named("C", payload(two, ""))).Body); !r.Errors.are("invalid", `named "C"`) {
		t.Errorf("got %+v", r)
	}
}
