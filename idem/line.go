package idem

import (
	"context"
	"slices"
	"sync"
	"time"

	"stripe-provider/contract"
)

// Chargeless polls only three times inside the send window. So a key that a poll finds
// no room for waits in line, without a lease, until its window ends.

// maxLine bounds the line's memory. A key that finds it full tries again at its next poll.
const maxLine = 2000

// line is the keys that wait for their turn on this replica, first come first served.
type line struct {
	mu      sync.Mutex
	waiters []waiter
	// stop ends the goroutine that serves the line. It is nil while none does.
	stop context.CancelFunc
}

type waiter struct {
	ctx   context.Context // the poll's, for its values
	key   string
	kind  contract.Kind
	until time.Time // by the ledger's Now
}

// awaitTurn puts r in line, unless it is there already or the line is full.
func (m *Machine) awaitTurn(ctx context.Context, r Record) {
	l := &m.line
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiters) >= maxLine || slices.ContainsFunc(l.waiters, func(w waiter) bool { return w.key == r.Key }) {
		return
	}
	until := m.ledger.Now().Add(r.windowEnd.Sub(r.readAt))
	l.waiters = append(l.waiters, waiter{context.WithoutCancel(ctx), r.Key, r.Request.Kind, until})
	if l.stop == nil {
		serving, stop := context.WithCancel(context.Background())
		first := l.waiters[0]
		l.stop = stop
		m.detached.Go(func() {
			for w, found := first, true; found; w, found = l.next(serving) {
				m.giveTurn(serving, w)
			}
		})
	}
}

// next follows the first waiter's turn, and returns the second. With none, the line is no longer served.
func (l *line) next(serving context.Context) (w waiter, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case serving.Err() != nil:
	case len(l.waiters) == 1:
		l.stop()
		l.waiters, l.stop = nil, nil
	default:
		l.waiters = slices.Delete(l.waiters, 0, 1)
		w, found = l.waiters[0], true
	}
	return w, found
}

// giveTurn waits for room, and then starts w's attempt if the key still needs one.
func (m *Machine) giveTurn(serving context.Context, w waiter) {
	waiting, cancel := context.WithTimeout(w.ctx, w.until.Sub(m.ledger.Now()))
	defer cancel()
	defer context.AfterFunc(serving, cancel)()
	release, err := m.processor.Admit(waiting, w.kind, true)
	if err != nil {
		return
	}
	r, err := m.get(w.ctx, w.key)
	if err != nil || serving.Err() != nil {
		release()
		return
	}
	m.takeUp(w.ctx, r, release)
}

func (l *line) drop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stop != nil {
		l.stop()
	}
	l.waiters, l.stop = nil, nil
}
