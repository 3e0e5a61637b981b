package server

import (
	"sync"
	"time"

	"stripe-provider/internal/alert"
)

// Overload is sustained once requests have been turned away for overloadLasts, with no gap of overloadGap.
const overloadLasts, overloadGap = time.Minute, 15 * time.Second

var overloadAlert = alert.Alert{
	ID: "overload",
	Text: "For a minute, requests have been answered 429: more are coming than the rate limit on calls to Stripe allows. Refunds and cancellations wait " +
		"for their turn until their send window ends, and new conversations go to your team. If your checkout leaves room at Stripe, " +
		"raise STRIPE_RATE_LIMIT or add a replica. If the log shows that Stripe itself answers 429, ask Stripe for a higher limit.",
	Repeat: 6 * time.Hour,
}

type overload struct {
	mu          sync.Mutex
	since, last time.Time
	sustained   time.Time
}

// turnedAway notes one request, and reports whether the overload is sustained.
func (o *overload) turnedAway(now time.Time) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if now.Sub(o.last) > overloadGap {
		o.since = now
	}
	o.last = now
	if now.Sub(o.since) < overloadLasts {
		return false
	}
	o.since, o.sustained = now, now
	return true
}

// alerted reports whether the overload has been sustained since a time.
func (o *overload) alerted(since time.Time) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sustained.After(since)
}
