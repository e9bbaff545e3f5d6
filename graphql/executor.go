package graphql

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"runtime/debug"

	gql "github.com/graph-gophers/graphql-go"
	gqlerrors "github.com/graph-gophers/graphql-go/errors"

	"github.com/pgfan/pgfan/fanout"
	"github.com/pgfan/pgfan/streams"
)

// parallelReads is how many database reads one operation may have under way.
const parallelReads = 4

// executor runs operations for every transport.
type executor struct {
	schema *gql.Schema
	store  *streams.Store
	hub    *fanout.Hub
}

func newExecutor(store *streams.Store, hub *fanout.Hub, logger *slog.Logger) *executor {
	schema := gql.MustParseSchema(Schema, &roots{},
		gql.UseStringDescriptions(),
		gql.UseFieldResolvers(),
		gql.DisableFieldSelections(),
		gql.MaxParallelism(parallelReads),
		gql.SubscribeResolverTimeout(math.MaxInt64), // when it passes, an event is silently dropped
		gql.Logger(panics{logger}),
		gql.PanicHandler(panics{logger}),
	)
	return &executor{schema: schema, store: store, hub: hub}
}

// roots gives each kind of operation its own resolver.
type roots struct{}

func (*roots) Query() *queryRoot               { return &queryRoot{} }
func (*roots) Mutation() *mutationRoot         { return &mutationRoot{} }
func (*roots) Subscription() *subscriptionRoot { return &subscriptionRoot{} }

// scope is what the resolvers of one query or mutation share.
type scope struct {
	store  *streams.Store
	budget budget
	writer *writer // nil in a query
}

type scopeKey struct{}

func scopeOf(ctx context.Context) *scope { return ctx.Value(scopeKey{}).(*scope) }

// execute runs a query, or a mutation with its writer.
func (e *executor) execute(ctx context.Context, op *operation, w *writer) result {
	if w != nil {
		defer w.finish()
	}
	ctx = context.WithValue(ctx, scopeKey{}, &scope{store: e.store, budget: budget{copies: op.copies}, writer: w})
	return resultOf(e.schema.Exec(ctx, op.document, "", op.variables))
}

// panics logs a resolver's panic, and keeps its text from the client.
type panics struct{ logger *slog.Logger }

func (p panics) LogPanic(ctx context.Context, value any) {
	p.logger.ErrorContext(ctx, "a GraphQL resolver panicked", "panic", value, "stack", string(debug.Stack()))
}

func (panics) MakePanicError(_ context.Context, value any) *gqlerrors.QueryError {
	return &gqlerrors.QueryError{ResolverError: fmt.Errorf("panic: %v", value)}
}
