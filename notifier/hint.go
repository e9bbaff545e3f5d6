package notifier

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"
	"strings"
)

// Topic stands for something that can change, without giving away its name.
type Topic uint64

// TopicOf returns the topic of a named thing of some kind, such as "stream".
func TopicOf(kind, name string) Topic {
	sum := sha256.Sum256([]byte(kind + " " + name))
	return Topic(binary.BigEndian.Uint64(sum[:]))
}

// Hint says that a topic is worth a look.
type Hint struct {
	Topic   Topic
	Seq     int64 // how far it is said to have got
	Changed bool  // something other than Seq has changed
}

// A payload is a version, its sender and any number of hints, all in hex:
//
//	1 9f3a 5d41402abc4b2a76:1f 7d793037a0760186:2!
//
// The ! is Changed. SQL callers send as 0.
const (
	payloadVersion = "1"
	maxPayload     = 7999 // one byte more aborts the transaction
	maxHintSize    = len(" 0123456789abcdef:0123456789abcdef!")
)

func encode(sender string, hints map[Topic]Hint) []string {
	var payloads []string
	header := payloadVersion + " " + sender
	payload := append(make([]byte, 0, min(maxPayload, len(header)+len(hints)*maxHintSize)), header...)
	for _, hint := range hints {
		if len(payload)+maxHintSize > maxPayload {
			payloads = append(payloads, string(payload))
			payload = payload[:len(header)]
		}
		payload = strconv.AppendUint(append(payload, ' '), uint64(hint.Topic), 16)
		payload = strconv.AppendInt(append(payload, ':'), max(hint.Seq, 0), 16)
		if hint.Changed {
			payload = append(payload, '!')
		}
	}
	return append(payloads, string(payload))
}

// Parse returns what it understands of a payload.
func Parse(payload string) []Hint { return decode(nil, payload, "") }

// decode appends to hints what it understands of a payload from anyone but self.
func decode(hints []Hint, payload, self string) []Hint {
	version, rest, _ := strings.Cut(payload, " ")
	sender, rest, _ := strings.Cut(rest, " ")
	if version != payloadVersion || sender == self {
		return hints
	}
	for field := range strings.SplitSeq(rest, " ") {
		field, changed := strings.CutSuffix(field, "!")
		topicText, seqText, _ := strings.Cut(field, ":")
		topic, topicErr := strconv.ParseUint(topicText, 16, 64)
		seq, seqErr := strconv.ParseUint(seqText, 16, 63)
		if topicErr == nil && seqErr == nil {
			hints = append(hints, Hint{Topic: Topic(topic), Seq: int64(seq), Changed: changed})
		}
	}
	return hints
}
