package tasks

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/stamps"
	"stripe-provider/internal/watcher"
	"stripe-provider/mapping"
)

// A sweep reads Stripe's events, and has the subjects that they name checked. So the
// calls to Stripe follow what happens there, and not how many tasks are open.

var (
	// openingEvents can open a task on a charge that has none. Which of a refund's
	// events an account sends depends on its API version.
	openingEvents = []string{"charge.dispute.created", "charge.dispute.updated", "charge.dispute.closed", "charge.refund.updated", "refund.updated", "refund.failed"}
	otherEvents   = []string{
		"charge.refunded", "charge.succeeded", "charge.failed", "charge.captured", "charge.expired", "payment_intent.canceled",
		"customer.subscription.updated", "customer.subscription.deleted", "credit_note.created", "credit_note.voided", "invoice.voided",
	}
)

// sweep is a range of events that is read newest first, over as many turns as it takes.
type sweep struct {
	Began time.Time `json:"began"`
	From  int64     `json:"from"`
	// To is when After was created, to go on from if Stripe rejects that cursor.
	To    int64  `json:"to,omitempty"`
	After string `json:"after,omitempty"`
	// First means that no task has been checked yet, so only openingEvents matter.
	First bool `json:"first,omitempty"`
}

// afterFailedSweep keeps a Stripe that refuses us from using up a month's reads.
const afterFailedSweep = 5 * time.Minute

// sweepStripe reads a page of the sweep that is due, if one is. A process that has
// just started does not wait, since nobody may have swept for a long time.
func (t *turn) sweepStripe(ctx context.Context) (more bool, err error) {
	now := t.now()
	if t.hasSwept.Swap(true) && now.Before(t.NextSweep) {
		return false, nil
	}
	if t.Sweep == nil {
		if err := t.followPending(ctx); err != nil {
			return false, err
		}
		t.beginSweep(now)
	}
	s, types := t.Sweep, openingEvents
	if !s.First {
		types = slices.Concat(openingEvents, otherEvents)
	}
	calls, cancel := context.WithTimeout(ctx, readBudget)
	defer cancel()
	page, err := t.cfg.Account.Client().Events(types...).Page(calls, stripeapi.Span{From: s.From, To: s.To, After: s.After})
	if err == nil {
		err = t.markEvents(ctx, page.Data)
	}
	switch {
	case err != nil:
		s.After, t.NextSweep = "", now.Add(afterFailedSweep)
		return false, err
	case page.HasMore:
		s.After, s.To, t.NextSweep = page.Oldest().ID, page.Oldest().Created, now
		return true, nil
	default:
		t.Sweep, t.SweptAt, t.NextSweep = nil, s.Began, s.Began.Add(watcher.SweepEvery)
		return false, nil
	}
}

func (t *turn) beginSweep(now time.Time) {
	from, oldest := t.SweptAt.Add(-stamps.EventLag), now.Add(-stripeapi.EventsKept)
	if from.Before(oldest) {
		from, t.BlindUntil, t.RenewedAt = oldest, now, time.Time{}
	}
	t.Sweep = &sweep{Began: now, From: from.Unix(), First: t.SweptAt.IsZero()}
}

// eventObject is the ids in an event's object, in any API version.
type eventObject struct {
	ID           string            `json:"id"`
	Status       string            `json:"status"`
	Metadata     map[string]string `json:"metadata"`
	Charge       *stripe.Charge    `json:"charge"`
	LatestCharge *stripe.Charge    `json:"latest_charge"`
	Invoice      *stripe.Invoice   `json:"invoice"`
}

func (t *turn) markEvents(ctx context.Context, events []*stripeapi.Event) error {
	var (
		ids     []string
		charges []subject
	)
	for _, e := range events {
		var o eventObject
		if json.Unmarshal(e.Data.Object, &o) != nil {
			return stripeapi.ErrUnexpectedAnswer
		}
		ids = append(ids, o.ID)
		if o.Invoice != nil {
			ids = append(ids, o.Invoice.ID)
		}
		if o.LatestCharge != nil {
			ids = append(ids, o.LatestCharge.ID)
		}
		if o.Charge == nil {
			continue
		}
		ids = append(ids, o.Charge.ID)
		returned := o.Status == string(stripe.RefundStatusRequiresAction) && mapping.StampedKey(o.Metadata) != ""
		if returned || strings.HasPrefix(e.Type, "charge.dispute.") {
			charges = append(charges, chargeSubject(o.Charge.ID))
		}
	}
	if err := t.markDue(ctx, t.redis, t.now(), charges...); err != nil {
		return err
	}
	return t.markAbout(ctx, ids)
}
