package inbox

import (
	"context"
	"errors"
	"time"

	"stripe-provider/internal/parallel"
)

const (
	// pollInterval is how soon an event left by another replica is noticed. A
	// blocking read would be quicker, but would hold one of the ledger's connections.
	pollInterval   = time.Second
	expireInterval = time.Minute
	// processBatch bounds the work between two chances to expire.
	processBatch = 1000
)

// Run processes and expires events until ctx ends. Every replica may run it:
// each works on the first waiting event, and the first to finish moves the
// queue on. None holds anything, so a crash leaves nothing to recover.
func (in *Inbox) Run(ctx context.Context) {
	var expired time.Time
	step := func(ctx context.Context) (more bool, err error) {
		if more, err = in.process(ctx); err == nil {
			_, err = in.store.erase(ctx)
		}
		if time.Since(expired) >= expireInterval {
			expired = time.Now()
			err = errors.Join(err, in.expire(ctx))
		}
		return more, err
	}
	parallel.Loop{Name: "events cannot be processed for now", Log: in.config.Log, Every: pollInterval, Wake: in.wake, Step: step}.Run(ctx)
}

func (in *Inbox) expire(ctx context.Context) error {
	return in.store.expire(ctx, in.config.Now().Add(-in.config.Retention))
}

// process handles a batch of waiting events, and reports whether there may be more.
func (in *Inbox) process(ctx context.Context) (more bool, err error) {
	for range processBatch {
		first, _, err := in.store.backlog(ctx, 1)
		if err != nil || len(first) == 0 {
			return false, err
		}
		if err := in.handle(ctx, first[0]); err != nil {
			return false, err
		}
	}
	return true, nil
}

// handle fails only if Redis does. An unprocessable event is marked and skipped.
func (in *Inbox) handle(ctx context.Context, r receipt) error {
	stored, err := in.store.entry(ctx, r.entryID())
	if err != nil {
		return err
	}
	e := stored.read()
	states, err := in.store.apply(ctx, e.facts)
	if errors.Is(err, errUnreadableState) {
		e.problem = err
	} else if err != nil {
		return err
	}
	// The alert goes first. After a crash it is enqueued again, which is harmless.
	if a, needed := e.alert(states); needed {
		if err := in.config.Alerts.Enqueue(ctx, a); err != nil {
			return err
		}
	}
	advanced, err := in.store.advanceIfFirst(ctx, r, e.problem == nil, states)
	if advanced && e.problem != nil {
		in.config.Log.ErrorContext(ctx, "event cannot be processed", "event_id", r.eventID(), "cause", e.problem)
		in.config.Alerts.Raise(unprocessableAlert(r.eventID(), e.problem))
	}
	return err
}
