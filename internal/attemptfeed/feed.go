// Package attemptfeed answers list_payment_attempts.
package attemptfeed

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/mapping"
)

const (
	defaultAttempts, maxAttempts = 100, 500
	// attemptLag keeps the feed behind the present. A charge is dated from the
	// start of its authorisation, so it can appear in a second already given.
	attemptLag = time.Minute
	// beforeStripe bounds the search for an account's first charge.
	beforeStripe = 1262304000 // 2010-01-01
)

// position is a place in the feed of payment attempts. It is all that a cursor
// holds, so any replica can go on from it.
type position struct {
	At  int64  `json:"at"`
	Ref string `json:"ref,omitempty"` // the last attempt given in that second
	// Until carries on a search for the oldest charge that ran out of time.
	Until int64 `json:"until,omitempty"`
}

func (p position) cursor() *string {
	body, _ := json.Marshal(p) // of numbers and a string, so it cannot fail
	return new(base64.RawURLEncoding.EncodeToString(fmt.Appendf(body, "%08x", crc32.ChecksumIEEE(body))))
}

func startOf(q contract.AttemptsQuery) (position, error) {
	if q.Cursor == "" {
		return position{At: max(q.UpdatedSince.Add(time.Second-1).Unix(), beforeStripe)}, nil
	}
	var p position
	raw, err := base64.RawURLEncoding.DecodeString(q.Cursor)
	if err != nil || json.Unmarshal(raw[:max(0, len(raw)-8)], &p) != nil || *p.cursor() != q.Cursor || p.At < beforeStripe {
		return p, contract.Errorf(contract.InvalidRequest, "cursor is not one that this provider gave.")
	}
	return p, nil
}

// Feed is an account's payment attempts. Every field is required.
type Feed struct {
	Stripe  *stripeapi.Client
	Mapping mapping.Options
	Now     func() time.Time
	// Budget is the time that one page may take.
	Budget time.Duration
}

// Page merges two of Stripe's lists by time: charges, each dated by its
// creation, and the events by which a pending one settled.
func (f Feed) Page(ctx context.Context, q contract.AttemptsQuery) (contract.PaymentAttempts, error) {
	out := contract.PaymentAttempts{Attempts: []contract.PaymentAttempt{}}
	start, err := startOf(q)
	horizon := f.Now().Add(-attemptLag).Unix()
	if err != nil || start.At > horizon {
		return out, err
	}
	release, err := f.Stripe.Admit(ctx, ratelimit.Work{Calls: 2})
	if err != nil {
		return out, err
	}
	defer release()
	ctx, cancel := context.WithTimeout(ctx, f.Budget)
	defer cancel()

	limit := int(min(cmp.Or(q.Limit, defaultAttempts), maxAttempts))
	attempts, next, err := f.attemptsFrom(ctx, start, min(cmp.Or(start.Until, horizon), horizon), limit)
	if err != nil {
		return out, err
	}
	if len(attempts) > limit {
		attempts = attempts[:limit]
		next = position{At: int64(attempts[limit-1].UpdatedAt), Ref: attempts[limit-1].AttemptRef}
	}
	if next.At <= horizon {
		out.HasMore, out.NextCursor = true, next.cursor()
	}
	// An attempt that settled within the page is given once, as settled.
	for i, attempt := range attempts {
		if !slices.ContainsFunc(attempts[i+1:], func(later contract.PaymentAttempt) bool { return later.AttemptRef == attempt.AttemptRef }) {
			out.Attempts = append(out.Attempts, attempt)
		}
	}
	return out, nil
}

// attemptsFrom returns, in order, every attempt between start and next.
func (f Feed) attemptsFrom(ctx context.Context, start position, to int64, want int) (attempts []contract.PaymentAttempt, next position, err error) {
	began := f.Now()
	after := func(d time.Duration) func() bool { return func() bool { return f.Now().Sub(began) > d } }

	charges, err := f.Stripe.Charges("", "data.payment_intent").Ascending(ctx, start.At, to, want, after(f.Budget/3))
	if err != nil {
		return nil, next, err
	}
	for _, c := range charges.Items {
		attempts = append(attempts, f.Mapping.PaymentAttempt(c, c.Created))
	}
	next = position{At: charges.Through + 1, Until: charges.OldestBy}

	if from := max(start.At, began.Add(-stripeapi.EventsKept).Unix()); from <= charges.Through {
		// Most of these events only announce a charge, so more are wanted.
		events, err := f.Stripe.Events(settlingEvents...).Ascending(ctx, from, charges.Through, 2*want, after(f.Budget*2/3))
		if err != nil {
			return nil, next, err
		}
		settled, through, err := f.settlements(ctx, events)
		if err != nil {
			return nil, next, err
		}
		attempts = append(attempts, settled...)
		if through < charges.Through {
			next = position{At: through + 1, Until: events.OldestBy}
		}
	}
	if next.At == start.At {
		next.Ref = start.Ref
	}

	attempts = slices.DeleteFunc(attempts, func(p contract.PaymentAttempt) bool {
		at := int64(p.UpdatedAt)
		return at >= next.At || at == start.At && p.AttemptRef <= start.Ref
	})
	order := func(a, b contract.PaymentAttempt) int {
		return cmp.Or(cmp.Compare(a.UpdatedAt, b.UpdatedAt), cmp.Compare(a.AttemptRef, b.AttemptRef))
	}
	slices.SortStableFunc(attempts, order)
	return slices.CompactFunc(attempts, func(a, b contract.PaymentAttempt) bool { return order(a, b) == 0 }), next, nil
}
