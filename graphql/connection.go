package graphql

import (
	"context"

	"github.com/pgfan/pgfan/errcode"
)

const defaultPageSize = 100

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

type node interface{ cursor() string }

// connection is both a page of a list and its PageInfo.
type connection[N node] struct {
	Nodes []N
	more  func(context.Context) (bool, error)
}

type edge[N node] struct {
	Cursor string
	Node   N
}

func (c *connection[N]) Edges() []edge[N] {
	edges := make([]edge[N], len(c.Nodes))
	for i, node := range c.Nodes {
		edges[i] = edge[N]{node.cursor(), node}
	}
	return edges
}

func (c *connection[N]) PageInfo() *connection[N]                      { return c }
func (c *connection[N]) HasNextPage(ctx context.Context) (bool, error) { return c.more(ctx) }
func (c *connection[N]) HasPreviousPage() bool                         { return false }
func (c *connection[N]) StartCursor() *string                          { return c.cursor(0) }
func (c *connection[N]) EndCursor() *string                            { return c.cursor(len(c.Nodes) - 1) }

func (c *connection[N]) cursor(i int) *string {
	if len(c.Nodes) == 0 {
		return nil
	}
	return new(c.Nodes[i].cursor())
}
