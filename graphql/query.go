package graphql

import (
	"context"
	"errors"

	"github.com/pgfan/pgfan/errcode"
	"github.com/pgfan/pgfan/streams"
)

const defaultStreamsPerPage = 100

type queryRoot struct{}

func (*queryRoot) Stream(ctx context.Context, args struct{ Name string }) (*stream, error) {
	found, err := scopeOf(ctx).stat(ctx, args.Name)
	if errors.Is(err, errcode.NotFound) {
		return nil, nil
	}
	return found, err
}

func (s *scope) stat(ctx context.Context, name string) (*stream, error) {
	if err := s.budget.begin(); err != nil {
		return nil, err
	}
	info, err := s.store.Stat(ctx, name)
	if err != nil {
		return nil, err
	}
	return &stream{info}, nil
}

func (*queryRoot) Streams(ctx context.Context, args struct {
	Prefix, After *string
	First         *int32
}) (*connection, error) {
	limit, err := pageSize(args.First, defaultStreamsPerPage, streams.MaxListStreams)
	if err != nil {
		return nil, err
	}
	page := &connection{prefix: orZero(args.Prefix)}
	infos, err := scopeOf(ctx).list(ctx, streams.ListOptions{Prefix: page.prefix, After: orZero(args.After), Limit: limit})
	if err != nil {
		return nil, err
	}
	for _, info := range infos {
		page.Nodes = append(page.Nodes, &stream{info})
	}
	page.full = len(infos) == limit
	return page, nil
}

func (s *scope) list(ctx context.Context, options streams.ListOptions) ([]streams.Info, error) {
	if err := s.budget.begin(); err != nil {
		return nil, err
	}
	infos, err := s.store.List(ctx, options)
	for _, info := range infos {
		s.budget.spend(streamOverhead + len(info.Name) + len(info.Reason))
	}
	return infos, err
}

// pageSize reads the argument first.
func pageSize(first *int32, byDefault, most int) (int, error) {
	if first == nil {
		return byDefault, nil
	}
	if *first < 1 || int(*first) > most {
		return 0, errcode.New(errcode.Invalid, "argument first must be from 1 to %d", most)
	}
	return int(*first), nil
}

// connection is both a StreamConnection and its PageInfo. A cursor is a stream's name.
type connection struct {
	Nodes  []*stream
	prefix string
	full   bool
}

type edge struct {
	Cursor string
	Node   *stream
}

func (c *connection) Edges() []edge {
	edges := make([]edge, len(c.Nodes))
	for i, node := range c.Nodes {
		edges[i] = edge{node.Name(), node}
	}
	return edges
}

func (c *connection) PageInfo() *connection { return c }
func (c *connection) HasPreviousPage() bool { return false }
func (c *connection) StartCursor() *string  { return c.cursor(0) }
func (c *connection) EndCursor() *string    { return c.cursor(len(c.Nodes) - 1) }

func (c *connection) cursor(i int) *string {
	if len(c.Nodes) == 0 {
		return nil
	}
	return new(c.Nodes[i].Name())
}

// HasNextPage asks again, since a page of the largest size leaves no room to ask for one more.
func (c *connection) HasNextPage(ctx context.Context) (bool, error) {
	if !c.full {
		return false, nil
	}
	next, err := scopeOf(ctx).list(ctx, streams.ListOptions{Prefix: c.prefix, After: *c.EndCursor(), Limit: 1})
	return len(next) > 0, err
}
