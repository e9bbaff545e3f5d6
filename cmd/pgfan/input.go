package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pgfan/pgfan/streams"
)

const (
	readSize = 64 << 10
	// Chunks that are waiting together go in one write, up to about this much.
	maxGroupChunks = 64
	maxGroupBytes  = 1 << 20
)

// A splitter cuts input into chunks as it arrives, and gives each to emit.
type splitter func(from io.Reader, emit func([]byte)) error

func splitReads(from io.Reader, emit func([]byte)) error {
	buffer := make([]byte, readSize)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			emit(bytes.Clone(buffer[:n]))
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read the input: %w", err)
		}
	}
}

// splitLines keeps line endings, so that the chunks add up to the input.
func splitLines(from io.Reader, emit func([]byte)) error {
	reader := bufio.NewReaderSize(from, streams.MaxChunkBytes+1)
	for number := 1; ; number++ {
		line, err := reader.ReadSlice('\n')
		if len(line) > streams.MaxChunkBytes {
			return fmt.Errorf("line %d is over the limit of %d bytes for a chunk; leave out --lines", number, streams.MaxChunkBytes)
		}
		if len(line) > 0 {
			emit(bytes.Clone(line))
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read line %d: %w", number, err)
		}
	}
}

// splitJSON takes values one after another: on a line each, or pretty-printed.
func splitJSON(from io.Reader, emit func([]byte)) error {
	limited := &io.LimitedReader{R: withoutByteOrderMark(from)}
	decoder := json.NewDecoder(limited)
	for number := 1; ; number++ {
		limited.N = streams.MaxChunkBytes + readSize
		var value json.RawMessage
		switch err := decoder.Decode(&value); {
		case len(value) > streams.MaxChunkBytes, err != nil && limited.N == 0:
			return fmt.Errorf("JSON value %d is over the limit of %d bytes for a chunk", number, streams.MaxChunkBytes)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("JSON value %d of the input: %w", number, err)
		case !utf8.Valid(value):
			return fmt.Errorf("JSON value %d of the input is not UTF-8", number)
		case runsOn(value, decoder.Buffered()):
			return fmt.Errorf("JSON value %d of the input is not valid: no space or line break follows %.32s", number, value)
		}
		emit(value)
	}
}

// withoutByteOrderMark also decodes UTF-16, which Windows PowerShell writes.
func withoutByteOrderMark(from io.Reader) io.Reader {
	reader := bufio.NewReader(from)
	// BOMOverride waits for three bytes, which would hold back a short first value.
	if first, err := reader.Peek(1); err != nil || first[0] < utf8.RuneSelf {
		return reader
	}
	return transform.NewReader(reader, unicode.BOMOverride(transform.Nop))
}

// runsOn reports whether a number or a word is only the start of something
// else. The decoder would read 007 as three values, and 12-25 as two.
func runsOn(value []byte, rest io.Reader) bool {
	var next [1]byte
	n, _ := rest.Read(next[:]) // rest is in memory
	return n > 0 && !bytes.ContainsAny(value[:1], `{["`) && !bytes.ContainsAny(next[:], " \t\r\n")
}

// input is chunks being read in the background, since a read can't be cancelled.
type input struct {
	chunks chan []byte
	err    error // set before chunks is closed
	// left counts down the chunks that had been read when an interrupt came.
	left        int
	interrupted bool
}

func readInput(split splitter, from io.Reader) *input {
	in := &input{chunks: make(chan []byte, maxGroupChunks)}
	go func() {
		defer close(in.chunks)
		in.err = cmp.Or(split(from, func(c []byte) { in.chunks <- c }), io.EOF)
	}()
	return in
}

// next returns the chunks that are waiting, or else why there are no more:
// io.EOF, errInterrupted once ctx has ended, or what was wrong with the input.
func (in *input) next(ctx context.Context) ([][]byte, error) {
	if !in.interrupted {
		select {
		case first, more := <-in.chunks:
			if !more {
				// Ctrl-C ends the whole pipeline, so it can look like the end of the input.
				if ctx.Err() != nil {
					return nil, errInterrupted
				}
				return nil, in.err
			}
			return in.group(first), nil
		case <-ctx.Done():
			in.interrupted, in.left = true, len(in.chunks)
		}
	}
	if in.left == 0 {
		return nil, errInterrupted
	}
	in.left--
	return [][]byte{<-in.chunks}, nil
}

func (in *input) group(first []byte) [][]byte {
	all, size := [][]byte{first}, len(first)
	for len(in.chunks) > 0 && len(all) < maxGroupChunks && size < maxGroupBytes {
		next := <-in.chunks
		all, size = append(all, next), size+len(next)
	}
	return all
}
