package stamps

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

const (
	// readingLasts bounds for how long an event that Stripe lists late stays unseen.
	readingLasts = time.Minute
	// freshOverlap is the seconds before the newest event that are read again each time.
	freshOverlap = 5
)

// Changes is one reading of the account's events, which Stripe cannot filter by
// subscription. Cancellations that are taken up together share it.
type Changes struct {
	api  *stripeapi.Client
	turn chan struct{} // held while the reading is used or extended
	// begun counts the reads of the newest part, and done is the last that ended well.
	begun atomic.Int64
	done  int64

	madeAt       time.Time
	from, newest int64
	changedAt    map[string]int64 // by subscription; nil if nothing is read
}

// NewChanges returns Changes of which nothing is read yet.
func NewChanges(api *stripeapi.Client) *Changes {
	return &Changes{api: api, turn: make(chan struct{}, 1)}
}

// ResumedOrChanged reports whether, since a time, a subscription was resumed after a
// cancellation or a pause, or had its items changed. The newest events are from a
// read that began after this call did.
func (c *Changes) ResumedOrChanged(ctx context.Context, id string, since, now time.Time) (bool, error) {
	asked := c.begun.Load()
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return false, errNoTime
	}
	if c.changedAt == nil || now.Sub(c.madeAt).Abs() > readingLasts {
		c.changedAt, c.madeAt, c.from, c.newest, c.done = map[string]int64{}, now, since.Unix(), since.Unix()+freshOverlap, 0
	}
	if c.done <= asked {
		number := c.begun.Add(1)
		if err := c.read(ctx, stripeapi.Span{From: c.newest - freshOverlap}); err != nil {
			return false, err
		}
		c.done = number
	}
	if since.Unix() < c.from {
		if err := c.read(ctx, stripeapi.Span{From: since.Unix(), To: c.from}); err != nil {
			return false, err
		}
		c.from = since.Unix()
	}
	at, changed := c.changedAt[id]
	return changed && at >= since.Unix(), nil
}

// errNoTime means that another cancellation was still reading the events.
var errNoTime = &mapping.Failure{Verdict: mapping.NotSent, Cause: "our own time for this ran out while the account's events were being read"}

func (c *Changes) read(ctx context.Context, span stripeapi.Span) error {
	var mu sync.Mutex
	newest := c.newest
	err := c.api.Events(updated).Scan(ctx, span, func(events []*stripeapi.Event) error {
		mu.Lock()
		defer mu.Unlock()
		for _, e := range events {
			var o Object
			if json.Unmarshal(e.Data.Object, &o) != nil {
				return stripeapi.ErrUnexpectedAnswer
			}
			if newest = max(newest, e.Created); resumesOrChanges(e, o) {
				c.changedAt[o.ID] = max(c.changedAt[o.ID], e.Created)
			}
		}
		return nil
	})
	if err == nil {
		c.newest = newest
	}
	return err
}

func resumesOrChanges(e *stripeapi.Event, o Object) bool {
	var was struct {
		Object
		Items *struct{} `json:"items"`
	}
	_ = json.Unmarshal(e.Data.Previous, &was) // an event need not have any
	resumed := (was.CancelAtPeriodEnd || was.CancelAt != 0) && !o.CancelAtPeriodEnd && o.CancelAt == 0
	unpaused := was.Status == stripe.SubscriptionStatusPaused || was.PauseCollection != nil && o.PauseCollection == nil
	return resumed || unpaused || was.Items != nil
}
