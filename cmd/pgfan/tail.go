package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/pgfan/pgfan/client"
	"github.com/pgfan/pgfan/internal/chunk"
	"github.com/pgfan/pgfan/streams"
)

type tailCommand struct {
	Stream string `arg:"" help:"The stream, which may not exist yet."`
	ServerFlags
	After uint64 `placeholder:"N" help:"Start after the chunk with this seq."`
}

func (c *tailCommand) Run(ctx context.Context) error {
	server, err := c.dial(ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	cursor := client.Cursor{Stream: c.Stream, After: int64(min(c.After, streams.MaxSeq))}
	var subscription *client.Subscription
	err = c.within(ctx, func(ctx context.Context) (err error) {
		subscription, err = server.Subscribe(ctx, cursor)
		return err
	})
	if err != nil {
		return err
	}
	defer subscription.Close()

	out := bufio.NewWriter(os.Stdout)
	for first := true; ; first = false {
		batch, err := subscription.Next(ctx)
		if errors.Is(err, context.Canceled) {
			return fmt.Errorf("interrupted; resume with --after %d", cursor.After)
		} else if err != nil {
			return err
		}
		if batch.Status != "" {
			return c.ending(batch)
		}
		if err := printBatch(out, batch, first); err != nil {
			return err
		}
		cursor = batch.Next
	}
}

// printBatch writes the bytes as they were appended, with a JSON value on each line.
func printBatch(out *bufio.Writer, batch *client.Batch, first bool) error {
	// A bufio.Writer keeps its first error for Flush.
	if first {
		_, _ = out.Write(batch.Lead) // so that --after never starts inside a character
	}
	separate := chunk.KindOf(batch.ContentType) == chunk.JSON
	for _, c := range batch.Chunks {
		if _, _ = out.Write(c); separate && c[len(c)-1] != '\n' {
			_ = out.WriteByte('\n')
		}
	}
	return out.Flush()
}

func (c *tailCommand) ending(last *client.Batch) error {
	switch {
	case last.Status == string(streams.Completed):
		return nil
	case last.Reason != "":
		return fmt.Errorf("stream %q ended as %s: %q", c.Stream, last.Status, last.Reason)
	}
	return fmt.Errorf("stream %q ended as %s", c.Stream, last.Status)
}
