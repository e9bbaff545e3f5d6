package graphql

import (
	"context"
	"errors"

	"github.com/pgfan/pgfan/errcode"
	"github.com/pgfan/pgfan/streams"
)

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
	info, err := s.pass.Stat(ctx, name)
	if err != nil {
		return nil, err
	}
	return &stream{info}, nil
}

func (*queryRoot) Streams(ctx context.Context, args struct {
	Prefix, Match, After *string
	First                *int32
}) (*connection[*stream], error) {
	limit, err := pageSize(args.First, defaultPageSize, streams.MaxListStreams)
	if err != nil {
		return nil, err
	}
	scope, options := scopeOf(ctx), streams.ListOptions{Prefix: orZero(args.Prefix), After: orZero(args.After), Limit: limit}
	if args.Match != nil {
		options.Globs = []string{*args.Match}
	}
	infos, err := scope.list(ctx, options)
	if err != nil {
		return nil, err
	}
	page := new(connection[*stream])
	for _, info := range infos {
		page.Nodes = append(page.Nodes, &stream{info})
	}
	// It asks again, since a page of the largest size leaves no room to ask for one more.
	page.more = func(ctx context.Context) (bool, error) {
		if len(infos) < limit {
			return false, nil
		}
		next, err := scope.list(ctx, streams.ListOptions{Prefix: options.Prefix, Globs: options.Globs, After: *page.EndCursor(), Limit: 1})
		return len(next) > 0, err
	}
	return page, nil
}

func (s *scope) list(ctx context.Context, options streams.ListOptions) ([]streams.Info, error) {
	if err := s.budget.begin(); err != nil {
		return nil, err
	}
	infos, err := s.pass.List(ctx, options)
	for _, info := range infos {
		s.budget.spend(streamOverhead + len(info.Name) + len(info.Reason))
	}
	return infos, err
}
