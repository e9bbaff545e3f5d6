package graphql

import (
	"context"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/pgfan/pgfan/errcode"
)

// start begins a socket's operation, or refuses it. Its error ends the session.
//
// Once the socket is closing, an operation is neither run nor answered: the client
// sends it again on the next one, as it does its subscriptions.
func (s *session) start(ctx context.Context, m *message) error {
	var op *operation
	err := m.refusal
	if err == nil {
		op, err = prepare(m.request)
	}
	if err == nil && op.kind != ast.Subscription {
		return s.startRequest(ctx, m.ID, op, creditFor(op, m.size))
	}
	if err == nil {
		err = s.startSubscription(ctx, m.ID, op)
	}
	if err != nil {
		s.send(ctx, func() []outgoing { return lastMessages(m.ID, failure(err)) })
	}
	return nil
}

func creditFor(op *operation, messageBytes int) int64 {
	if op.kind == ast.Query || op.long {
		return int64(max(messageBytes, readCredit))
	}
	return int64(max(messageBytes, writeCredit))
}

// startRequest begins a query or a mutation.
func (s *session) startRequest(ctx context.Context, id string, op *operation, credit int64) error {
	if err := s.credit.Acquire(ctx, credit); err != nil {
		return err
	}
	t := s.tasks.add(ctx, id, 0)
	if t == nil {
		s.credit.Release(credit)
		return nil
	}
	w := s.order.join(op)
	if w == nil {
		ctx = t.ctx // a mutation runs even if its client leaves, or later ones would follow a hole
	}
	hold := s.socket.KeepMessage()
	go func() {
		defer t.done()
		defer hold.Release()
		defer s.credit.Release(credit)
		s.execute(ctx, op, w, func(outcome result) {
			s.send(t.ctx, func() []outgoing { return t.end(lastMessages(id, outcome)...) })
		})
	}()
	return nil
}

func (s *session) startSubscription(ctx context.Context, id string, op *operation) error {
	slots := 1 + (len(op.document)-1)/subscriptionBytes
	if s.tasks.slotsInUse()+slots > maxSubscriptions {
		return errcode.New(errcode.Overloaded, "this socket has reached its limit of %d subscriptions", maxSubscriptions)
	}
	sub, err := s.subscribe(op)
	if err != nil {
		return err
	}
	t := s.tasks.add(ctx, id, slots)
	if t == nil {
		sub.close()
		return nil
	}
	go func() {
		defer t.done()
		defer sub.close()
		for sub.wait(t.ctx) {
			s.send(t.ctx, func() []outgoing { return nextMessages(t, sub) })
		}
	}()
	return nil
}

// nextMessages returns what a subscription is owed now.
func nextMessages(t *task, sub subscription) []outgoing {
	event, final, err := sub.take(t.ctx)
	switch {
	case t.ctx.Err() != nil:
		return nil
	case err != nil:
		return t.end(lastMessages(t.id, failure(err))...)
	case final:
		return t.end(outgoing{t.id, "next", event}, outgoing{t.id, "complete", nil})
	case event != nil:
		return []outgoing{{t.id, "next", event}}
	}
	return nil
}
