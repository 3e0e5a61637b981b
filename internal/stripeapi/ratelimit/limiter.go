// Package ratelimit decides when each call to Stripe may leave. Stripe's rate
// limit is shared with the merchant's checkout, so we stay well under it.
package ratelimit

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Priority is a call's place in the queue.
type Priority int

// Mutations and reads take turns while both wait, a mutation first, so that a
// burst of either leaves the other half of the rate. Background work comes last.
const (
	Mutation Priority = iota
	Read
	Background
)

// Caller is one request or background job, which may make many calls.
type Caller struct {
	Priority Priority
	// promised is the calls admitted and not yet made, until lapse. The limiter's lock guards both.
	promised int
	lapse    *time.Timer
}

// BusyError means that a call would have had to wait too long.
type BusyError struct{ RetryAfter time.Duration }

func (*BusyError) Error() string { return "our own cap on calls to Stripe was reached" }

// ErrNoTime means that a call's deadline passed though it had no need to wait.
var ErrNoTime = errors.New("no time was left for a call to Stripe")

const (
	// callMargin is the least time in which a call can be expected to finish.
	callMargin = 250 * time.Millisecond
	// maxPassedOver gives waiting background work one call in ten, or steady
	// requests would keep it from ever ending.
	maxPassedOver = 9
	// After a 429 from Stripe, that endpoint's calls wait: twice as long if it recurs.
	minHold, maxHold = 250 * time.Millisecond, 2 * time.Second
)

// Limiter is a token bucket with a queue in front. The queue is ours because
// x/time/rate serves its waiters only in order of arrival.
type Limiter struct {
	bucket *rate.Limiter

	mu         sync.Mutex
	queue      []*waiter           // by deadline, so that work already begun finishes first
	holds      map[string]hold     // by endpoint, of which there are a few dozen
	promised   [Background + 1]int // calls of admitted work that have not come yet
	awaiting   int                 // callers in AwaitAdmission
	last       Priority            // of the last mutation or read let through
	passedOver int                 // calls let through since background work last was
	timer      *time.Timer
}

type waiter struct {
	priority Priority
	endpoint string
	deadline time.Time
	ready    chan struct{}
}

// hold is an endpoint's wait after its latest 429.
type hold struct {
	length time.Duration
	until  time.Time
}

// New returns a Limiter of so many calls a second, with a burst of as many.
// Zero is no cap.
func New(perSecond int) *Limiter {
	limit := rate.Limit(perSecond)
	if perSecond <= 0 {
		limit = rate.Inf
	}
	return &Limiter{bucket: rate.NewLimiter(limit, perSecond), holds: map[string]hold{}, last: Read}
}

// Wait returns when one call to endpoint may leave. It fails at once if that
// would be too late for ctx.
func (l *Limiter) Wait(ctx context.Context, c *Caller, endpoint string) error {
	w := &waiter{priority: c.Priority, endpoint: endpoint, ready: make(chan struct{})}
	var bounded bool
	w.deadline, bounded = ctx.Deadline()
	if !bounded {
		w.deadline = time.Now().Add(time.Hour)
	}
	delay, err := l.enqueue(c, w)
	if err != nil {
		return err
	}
	select {
	case <-w.ready:
		return nil
	case <-ctx.Done():
		l.mu.Lock()
		defer l.mu.Unlock()
		l.remove(w)
		if delay == 0 {
			return ErrNoTime
		}
		return &BusyError{RetryAfter: time.Second}
	}
}

// BackOff holds the calls to an endpoint that answered 429. Stripe limits each
// endpoint apart; under its limit for the whole account, each meets its own 429.
func (l *Limiter) BackOff(endpoint string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, h := time.Now(), l.holds[endpoint]
	switch {
	case now.Before(h.until):
		return // a call that left before the hold began
	case now.Before(h.until.Add(maxHold)):
		h.length = min(2*h.length, maxHold)
	default:
		h.length = minHold
	}
	l.holds[endpoint] = hold{h.length, now.Add(h.length)}
}

// enqueue returns how long w can expect to wait.
func (l *Limiter) enqueue(c *Caller, w *waiter) (time.Duration, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.promised > 0 {
		c.promised--
		l.promised[c.Priority]--
	}
	place := len(l.queue)
	for place > 0 && w.deadline.Before(l.queue[place-1].deadline) {
		place--
	}
	now := time.Now()
	calls := l.callsUpTo(w.priority, countOf(w.priority, l.queue[:place])+1)
	delay := max(l.untilTokens(now, calls), l.holds[w.endpoint].until.Sub(now))
	if delay > 0 && now.Add(delay+callMargin).After(w.deadline) {
		return 0, &BusyError{RetryAfter: delay}
	}
	l.queue = slices.Insert(l.queue, place, w)
	l.dispatch()
	return delay, nil
}

func (l *Limiter) remove(w *waiter) {
	l.queue = slices.DeleteFunc(l.queue, func(other *waiter) bool { return other == w })
}

func countOf(p Priority, waiters []*waiter) (n int) {
	for _, w := range waiters {
		if w.priority == p {
			n++
		}
	}
	return n
}

// callsUpTo is how many tokens it takes until the nth waiter of a priority has one.
func (l *Limiter) callsUpTo(p Priority, n int) int {
	mutations, reads := countOf(Mutation, l.queue), countOf(Read, l.queue)
	switch p {
	case Mutation:
		return n + min(n, reads)
	case Read:
		return n + min(n, mutations)
	default:
		return n + mutations + reads + l.reserve()
	}
}

// reserve is the tokens that background work leaves to Chargeless's calls:
// about half of the burst.
func (l *Limiter) reserve() int { return max(0, l.bucket.Burst()/2-1) }

// untilTokens is how long until the bucket will have given that many tokens.
func (l *Limiter) untilTokens(now time.Time, tokens int) time.Duration {
	if l.bucket.Limit() == rate.Inf {
		return 0
	}
	missing := max(0, float64(tokens)-l.bucket.TokensAt(now))
	return time.Duration(missing / float64(l.bucket.Limit()) * float64(time.Second))
}

// dispatch lets through the waiters whose time has come, and sets the timer
// for the next.
func (l *Limiter) dispatch() {
	if l.timer != nil {
		l.timer.Stop()
	}
	for len(l.queue) > 0 {
		now := time.Now()
		w, delay := l.next(now)
		if delay > 0 {
			l.timer = time.AfterFunc(delay, func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				l.dispatch()
			})
			return
		}
		l.bucket.ReserveN(now, 1)
		l.remove(w)
		close(w.ready)
		if w.priority == Background {
			l.passedOver = 0
			continue
		}
		l.last = w.priority
		if countOf(Background, l.queue) > 0 {
			l.passedOver++
		}
	}
}

// next returns the waiter that may go now, or how long until one might.
func (l *Limiter) next(now time.Time) (*waiter, time.Duration) {
	var first [Background + 1]*waiter
	holdEnds := time.Hour
	for _, w := range slices.Backward(l.queue) {
		if held := l.holds[w.endpoint].until.Sub(now); held > 0 {
			holdEnds = min(holdEnds, held)
		} else {
			first[w.priority] = w
		}
	}
	mutation, read, background := first[Mutation], first[Read], first[Background]
	w, tokens := background, 1
	switch {
	case background != nil && l.passedOver >= maxPassedOver:
	case mutation != nil && (read == nil || l.last != Mutation):
		w = mutation
	case read != nil:
		w = read
	case background == nil:
		return nil, holdEnds
	default:
		tokens += l.reserve()
	}
	return w, min(l.untilTokens(now, tokens), holdEnds)
}
