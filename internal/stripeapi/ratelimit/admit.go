package ratelimit

import (
	"context"
	"time"
)

// Work is admitted only if it can be finished, since work that fails halfway wastes
// the calls that it made. So it is decided on as a whole, before its first call.

// Work is what a caller is about to do.
type Work struct {
	Calls int
	// Opens means that more requests will follow if this one is answered, as after
	// the search that opens a conversation. It leaves room for those under way.
	Opens bool
}

// The longest that admitted work may expect to wait for its calls.
const (
	// readQueueing leaves half of a read's time for the calls themselves.
	readQueueing = 2 * time.Second
	// mutationQueueing leaves an attempt time for twice the calls, at half the rate.
	mutationQueueing = 3 * time.Second
	// openingQueueing is of the calls before it.
	openingQueueing = 500 * time.Millisecond
)

// promiseTerm outlasts any admitted work. Work that hangs must not keep others out for good.
const promiseTerm = 20 * time.Second

// Admit admits work, or fails at once. The caller must call Leave.
func (l *Limiter) Admit(c *Caller, work Work) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.Priority == Mutation && l.awaiting > 0 {
		return &BusyError{RetryAfter: mutationQueueing}
	}
	if excess := l.admit(c, work); excess > 0 {
		return &BusyError{RetryAfter: excess}
	}
	return nil
}

// AwaitAdmission is Admit for a mutation that waits its turn, ahead of any that does not.
func (l *Limiter) AwaitAdmission(ctx context.Context, c *Caller, work Work) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaiting++
	defer func() { l.awaiting-- }()
	for ctx.Err() == nil {
		excess := l.admit(c, work)
		if excess <= 0 {
			return nil
		}
		l.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-time.After(min(max(excess, 10*time.Millisecond), callMargin)):
		}
		l.mu.Lock()
	}
	return ctx.Err()
}

// admit returns by how much work would wait too long, and admits it if by nothing.
func (l *Limiter) admit(c *Caller, work Work) (excess time.Duration) {
	ahead := l.promised[c.Priority] + countOf(c.Priority, l.queue)
	calls, limit := ahead+work.Calls, readQueueing
	switch {
	case c.Priority == Mutation:
		limit = mutationQueueing
	case work.Opens:
		calls, limit = ahead, openingQueueing
	}
	if excess = l.untilTokens(time.Now(), l.callsUpTo(c.Priority, calls)) - limit; ahead > 0 && excess > 0 {
		return excess
	}
	c.promised += work.Calls
	l.promised[c.Priority] += work.Calls
	c.lapse = time.AfterFunc(promiseTerm, func() { l.Leave(c) })
	return 0
}

// Leave gives back the calls that admitted work did not make.
func (l *Limiter) Leave(c *Caller) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.promised[c.Priority] -= c.promised
	c.promised = 0
	if c.lapse != nil {
		c.lapse.Stop()
	}
}
