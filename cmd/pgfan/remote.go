package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"syscall"
	"time"

	"github.com/pgfan/pgfan/client"
)

// ServerFlags name a running server.
type ServerFlags struct {
	URL     string        `default:"http://127.0.0.1:7480" help:"The server's address."`
	Timeout time.Duration `default:"1m" help:"How long to wait for the server to answer a request."`
}

// Validate is called by kong.
func (f *ServerFlags) Validate() error {
	if f.Timeout <= 0 {
		return errors.New("--timeout must be more than 0")
	}
	return nil
}

func (f *ServerFlags) dial(ctx context.Context) (*client.Client, error) {
	c, err := client.Dial(ctx, f.URL, client.Options{Logger: slog.Default()})
	return c, explainRefusal(err)
}

func explainRefusal(err error) error {
	if refused, ok := errors.AsType[*net.OpError](err); ok && errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("nothing is listening at %s: start pgfan serve, or pass --url", refused.Addr)
	}
	return err
}

// within bounds one request, which the client would otherwise retry for ever.
func (f *ServerFlags) within(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	err := request(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the server did not complete the request within %v (--timeout)", f.Timeout)
	}
	return err
}

// once connects for a single request.
func (f *ServerFlags) once(ctx context.Context, request func(context.Context, *client.Client) error) error {
	c, err := f.dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return f.within(ctx, func(ctx context.Context) error { return request(ctx, c) })
}
