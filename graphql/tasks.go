package graphql

import (
	"context"
	"sync"
)

// taskList is the operations that one socket has under way. The zero value is ready to use.
type taskList struct {
	running sync.WaitGroup

	mu       sync.Mutex
	byID     map[string]*task
	slots    int
	draining bool
}

// task is one operation on a socket.
type task struct {
	list   *taskList
	id     string
	slots  int             // how many subscriptions it counts as; 0 for a query or a mutation
	ctx    context.Context // ends once nothing more may be sent under the id
	cancel context.CancelFunc
}

// add returns nil once the list is draining. Otherwise the task's done must be called.
func (l *taskList) add(ctx context.Context, id string, slots int) *task {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.draining {
		return nil
	}
	if l.byID == nil {
		l.byID = map[string]*task{}
	}
	t := &task{list: l, id: id, slots: slots}
	t.ctx, t.cancel = context.WithCancel(ctx)
	l.byID[id] = t
	l.slots += slots
	l.running.Add(1)
	return t
}

func (l *taskList) has(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byID[id] != nil
}

func (l *taskList) slotsInUse() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.slots
}

// abandon silences the task with that id, if there is one, and frees the id.
func (l *taskList) abandon(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.byID[id]; t != nil {
		l.remove(t)
	}
}

// drain admits no more tasks, silences the subscriptions, and waits for the rest to answer.
func (l *taskList) drain() {
	l.mu.Lock()
	l.draining = true
	for _, t := range l.byID {
		if t.slots > 0 {
			l.remove(t)
		}
	}
	l.mu.Unlock()
	l.running.Wait()
}

// remove needs the lock.
func (l *taskList) remove(t *task) {
	t.cancel()
	delete(l.byID, t.id)
	l.slots -= t.slots
}

// end frees the task's id before the client can learn that it is free. It returns
// the last messages, or none if the id may already stand for another operation.
func (t *task) end(last ...outgoing) []outgoing {
	t.list.mu.Lock()
	defer t.list.mu.Unlock()
	if t.list.byID[t.id] != t {
		return nil
	}
	t.list.remove(t)
	return last
}

func (t *task) done() {
	t.end()
	t.list.running.Done()
}
