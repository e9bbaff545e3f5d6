package graphql_test

import (
	"strings"
	"testing"
)

func TestErrorsHaveACodeAndRetryAdvice(t *testing.T) {
	f := setUp(t)
	f.append("ended", "a")
	f.end("ended")
	f.want(`mutation { append(stream: "s", chunks: "a", producer: {id: "p", epoch: 1, seq: 0}) { seq } }`, "", `{"append":{"seq":1}}`)
	for field, code := range map[string]string{
		`append(stream: "s"`:                    "invalid",
		`nope`:                                  "invalid",
		`create(stream: "*")`:                   "invalid",
		`create(stream: "new", ttlSeconds: -1)`: "invalid",
		`create(stream: "new", ttlSeconds: 0)`:  "invalid",
		`close(stream: "s", status: OPEN)`:      "invalid",
		`append(stream: "s", chunks: "b", producer: {id: "", epoch: 0, seq: 0})`: "invalid",
		`close(stream: "missing")`:                                        "not_found",
		`append(stream: "ended", chunks: "b")`:                            "closed",
		`create(stream: "s", contentType: "application/json")`:            "conflict",
		`close(stream: "s", producer: {id: "p", epoch: 0, seq: 1})`:       "fenced",
		`append(stream: "s", chunks: "b", streamId: 99)`:                  "gone",
		`close(stream: "s", reason: "` + strings.Repeat("x", 4097) + `")`: "too_large",
	} {
		r := decode[response](t, f.post(payload("mutation { "+field+" { seq } }", "")).Body)
		if !r.Errors.are(code, "") || r.Errors[0].Extensions.Retry != "never" {
			t.Errorf("%.80s: got %s %+v, want %s", field, r.Data, r.Errors, code)
		}
	}

	f.host.Stop()
	r := decode[response](t, f.post(payload(`mutation { create(stream: "new") { id } }`, "")).Body)
	if !r.Errors.are("unavailable", "safe to retry") || r.Errors[0].Extensions.Retry != "safe" {
		t.Errorf("got %+v from a stopped host", r.Errors)
	}
}

func TestErrorsPointIntoTheDocumentAsSent(t *testing.T) {
	f := setUp(t)
	const query = "query A {\n  __typename\n}\nquery B($n: String! = \"s\") { stream(name: $n) { nope } }"
	if got := f.post(named("B", payload(query, ""))).Body; !strings.Contains(got, `"locations":[{"line":4,"column":49}]`) {
		t.Errorf("got %s", got)
	}
}

func TestAFailedWriteStopsThoseAfterIt(t *testing.T) {
	f := setUp(t)
	r := decode[response](t, f.post(payload(`mutation {
		a: append(stream: "s", chunks: "a") { seq }
		b: append(stream: "s", chunks: "b", streamId: 99) { seq }
		close(stream: "s") { seq }
	}`, "")).Body)
	if !r.Errors.are("gone", "") || string(r.Data) != "null" {
		t.Errorf("got %s %+v", r.Data, r.Errors)
	}
	f.want(`{ stream(name: "s") { seq status } }`, "", `{"stream":{"seq":1,"status":"OPEN"}}`)
}
