package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/pgfan/pgfan/client"
	"github.com/pgfan/pgfan/errcode"
	"github.com/pgfan/pgfan/internal/chunk"
	"github.com/pgfan/pgfan/streams"
)

type appendCommand struct {
	Stream string `arg:"" help:"The stream, which is created if it is missing."`
	ServerFlags
	Close       bool   `help:"End the stream when the input ends."`
	Lines       bool   `help:"Make each line a chunk, instead of each read."`
	ContentType string `placeholder:"TYPE" help:"Content type of a new stream (text/plain). In application/json each value is a chunk."`
}

func (c *appendCommand) Run(ctx context.Context) error {
	server, err := c.dial(ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	split, err := c.chooseSplitter(ctx, server)
	if err != nil {
		return err
	}

	// An interrupt stops the reading, and what has been read is still stored.
	finish := context.WithoutCancel(ctx)
	writer := server.Writer(c.Stream, client.WriterOptions{ContentType: c.ContentType})
	for in := readInput(split, os.Stdin); ; {
		chunks, inputErr := in.next(ctx)
		if inputErr != nil {
			return c.within(finish, func(ctx context.Context) error { return c.finish(ctx, writer, inputErr) })
		}
		if err := c.within(finish, func(ctx context.Context) error { return writer.Append(ctx, chunks...) }); err != nil {
			return err
		}
	}
}

// chooseSplitter also refuses a bad or ended stream before any input is taken.
func (c *appendCommand) chooseSplitter(ctx context.Context, server *client.Client) (splitter, error) {
	var info client.StreamInfo
	err := c.within(ctx, func(ctx context.Context) (err error) {
		info, err = server.Stat(ctx, c.Stream)
		return err
	})
	switch {
	case err != nil && !errors.Is(err, errcode.NotFound):
		return nil, err
	case err == nil && info.Status != string(streams.Open):
		return nil, errcode.New(errcode.Closed, "stream %q has ended as %s", c.Stream, info.Status)
	case chunk.KindOf(cmp.Or(c.ContentType, info.ContentType)) == chunk.JSON:
		return splitJSON, nil
	case c.Lines:
		return splitLines, nil
	}
	return splitReads, nil
}

// finish tells the readers of a closing stream whether they have all the input.
func (c *appendCommand) finish(ctx context.Context, writer *client.Writer, inputErr error) error {
	status, reason := streams.Failed, fmt.Sprintf("%.200s", chunk.Repair([]byte(inputErr.Error())))
	switch {
	case errors.Is(inputErr, io.EOF):
		status, reason, inputErr = streams.Completed, "", nil
	case errors.Is(inputErr, errInterrupted):
		status = streams.Cancelled
	}
	if c.Close {
		return errors.Join(inputErr, writer.End(ctx, string(status), reason))
	}
	_, err := writer.Flush(ctx)
	return errors.Join(inputErr, err)
}
