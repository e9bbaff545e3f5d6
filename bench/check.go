package bench

import (
	"encoding/binary"
	"encoding/hex"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// A chunk is text: in hex, a mark of its stream and place, then when it was sent.
const (
	chunkSize = 20
	markSize  = 8
)

func mark(streamID, seq int64) (text [markSize]byte) {
	var raw [markSize / 2]byte
	binary.BigEndian.PutUint32(raw[:], uint32(streamID<<20+seq))
	hex.Encode(text[:], raw[:])
	return text
}

// checker verifies what one reader receives.
type checker struct {
	received, wrong atomic.Int64
}

func (c *checker) receive(streamID int64, chunks [][]byte) {
	seq := c.received.Load()
	for _, data := range chunks {
		if seq++; len(data) != chunkSize || [markSize]byte(data) != mark(streamID, seq) {
			c.wrong.Add(1)
		}
	}
	c.received.Store(seq)
}

// lost counts the chunks that are missing, extra or out of place.
func (c *checker) lost(acked int64) int64 {
	return max(c.wrong.Load(), c.received.Load()-acked) + max(acked-c.received.Load(), 0)
}

// clock stamps chunks as they are sent, and records how long they took.
type clock struct {
	start  time.Time
	shards [16]struct {
		sync.Mutex
		micros *hdrhistogram.Histogram
	}
}

const longestLatency = 10 * time.Minute

func newHistogram() *hdrhistogram.Histogram {
	return hdrhistogram.New(1, longestLatency.Microseconds(), 3)
}

func newClock() *clock {
	c := &clock{start: time.Now()}
	for i := range c.shards {
		c.shards[i].micros = newHistogram()
	}
	return c
}

func (c *clock) stamp(data *[chunkSize]byte, streamID, seq int64) {
	*(*[markSize]byte)(data[:]) = mark(streamID, seq)
	var raw [8]byte
	binary.BigEndian.PutUint64(raw[:], uint64(time.Since(c.start).Microseconds()))
	hex.Encode(data[markSize:], raw[2:])
}

func (c *clock) record(streamID int64, chunks [][]byte) {
	now := time.Since(c.start).Microseconds()
	shard := &c.shards[streamID%int64(len(c.shards))]
	shard.Lock()
	defer shard.Unlock()
	for _, data := range chunks {
		var raw [8]byte
		if len(data) != chunkSize {
			continue // the checker counts it
		}
		if _, err := hex.Decode(raw[2:], data[markSize:]); err == nil {
			took := now - int64(binary.BigEndian.Uint64(raw[:]))
			_ = shard.micros.RecordValue(min(max(took, 1), longestLatency.Microseconds())) // it is in range
		}
	}
}

// observe records one latency.
func (c *clock) observe(shardKey int64, took time.Duration) {
	shard := &c.shards[shardKey%int64(len(c.shards))]
	shard.Lock()
	defer shard.Unlock()
	_ = shard.micros.RecordValue(min(max(took.Microseconds(), 1), longestLatency.Microseconds())) // it is in range
}

func (c *clock) percentiles() (p50Ms, p99Ms float64) {
	all := newHistogram()
	for i := range c.shards {
		c.shards[i].Lock()
		all.Merge(c.shards[i].micros)
		c.shards[i].Unlock()
	}
	return float64(all.ValueAtQuantile(50)) / 1000, float64(all.ValueAtQuantile(99)) / 1000
}
