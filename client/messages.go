package client

import (
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/pgfan/pgfan/errcode"
)

// outgoing is any request.
type outgoing struct {
	Op          string   `json:"op"`
	ID          int64    `json:"id"`
	Stream      string   `json:"stream,omitzero"`
	StreamID    int64    `json:"streamId,omitzero"`
	After       int64    `json:"after,omitzero"`
	ContentType string   `json:"contentType,omitzero"`
	Producer    producer `json:"producer,omitzero"`
	Status      string   `json:"status,omitzero"`
	Reason      string   `json:"reason,omitzero"`
	Prefix      string   `json:"prefix,omitzero"`
	AfterStream string   `json:"afterStream,omitzero"`
	Encoding    string   `json:"encoding,omitzero"`
	Chunks      [][]byte `json:"chunks,omitzero"`
}

type producer struct {
	ID    string `json:"id"`
	Epoch int64  `json:"epoch"`
	Seq   int64  `json:"seq"`
}

// validate refuses text that JSON could only carry by changing it.
func (r *outgoing) validate() error {
	for _, text := range []string{r.Stream, r.ContentType, r.Producer.ID, r.Status, r.Reason, r.Prefix, r.AfterStream} {
		if !utf8.ValidString(text) {
			return errcode.New(errcode.Invalid, "%.64q is not valid UTF-8", text)
		}
	}
	return nil
}

func (r *outgoing) encode() []byte {
	data, _ := json.Marshal(r, jsontext.AllowInvalidUTF8(true)) // nothing else in it can fail
	return data
}

// incoming is any message from the server.
type incoming struct {
	Type        string        `json:"type"`
	ID          int64         `json:"id"`
	Stream      string        `json:"stream"`
	StreamID    int64         `json:"streamId"`
	Seq         int64         `json:"seq"`
	ContentType string        `json:"contentType"`
	Lead        []byte        `json:"lead"`
	Chunks      [][]byte      `json:"chunks"`
	Status      string        `json:"status"`
	Reason      string        `json:"reason"`
	Code        errcode.Code  `json:"code"`
	Message     string        `json:"message"`
	Retry       errcode.Retry `json:"retry"`
	Info        *StreamInfo   `json:"info"`
	Streams     []StreamInfo  `json:"streams"`
}

func (m *incoming) err() error {
	if m.Type != "error" {
		return nil
	}
	return &errcode.Error{Code: m.Code, Cause: strings.TrimSuffix(m.Message, m.Retry.Advice()), Retry: m.Retry}
}

// transient reports whether the server may accept the same request later.
func (m *incoming) transient() bool {
	return m.Retry == errcode.RetrySafe || m.Retry == errcode.RetryIdempotent
}
