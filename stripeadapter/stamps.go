package stripeadapter

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/mapping"
)

// scan is a walk over the stamps made at Stripe since a time: the refunds, then
// the events of subscriptions. It is stored between pages, so that any replica
// can finish it.
type scan struct {
	Since int64 `json:"since"`
	// Updates adds news of refunds made before Since.
	Updates bool   `json:"updates,omitempty"`
	Events  bool   `json:"events,omitempty"` // the refunds are done
	After   string `json:"after,omitempty"`
	// Until is when After's event happened, to go on from if that expires.
	Until int64 `json:"until,omitempty"`
	Done  bool  `json:"done,omitempty"`
}

// step reads one page of s, and returns what is left of it.
func (a *Account) step(ctx context.Context, s scan) ([]contract.Effect, scan, error) {
	if s.Events {
		return a.stepEvents(ctx, s)
	}
	p, err := a.refunds("", expandFailure).page(ctx, span{from: s.Since, after: s.After})
	if err != nil {
		return nil, s, err
	}
	if s.After, s.Events = "", !p.HasMore; p.HasMore {
		s.After = p.oldest().ID
	}
	return mapping.RefundEffects(p.Data), s, nil
}

func (a *Account) stepEvents(ctx context.Context, s scan) ([]contract.Effect, scan, error) {
	types := []string{"customer.subscription.updated", "customer.subscription.deleted"}
	if s.Updates {
		// Which of these an account sends depends on its API version.
		types = append(types, "charge.refund.updated", "refund.updated", "refund.failed")
	}
	p, err := a.events(types...).page(ctx, span{from: s.Since, to: s.Until, after: s.After})
	if s.After != "" && (verdictIs(err, mapping.Missing) || verdictIs(err, mapping.Rejected)) {
		s.After = ""
		return nil, s, nil
	}
	if err != nil {
		return nil, s, err
	}
	var effects []contract.Effect
	for i, e := range p.Data {
		found, err := a.effectsOf(ctx, e, s.Since)
		if err != nil && i == 0 {
			return nil, s, err
		}
		if err != nil {
			return effects, s, nil //nolint:nilerr // What was read is kept, and the next step meets the error.
		}
		effects, s.After, s.Until = append(effects, found...), e.ID, e.Created
	}
	s.Done = !p.HasMore
	return effects, s, nil
}

// subject is what is read of an event's object, in any API version.
type subject struct {
	ID       string            `json:"id"`
	Object   string            `json:"object"`
	Created  int64             `json:"created"`
	Metadata map[string]string `json:"metadata"`

	Status              stripe.SubscriptionStatus               `json:"status"`
	CancelAtPeriodEnd   bool                                    `json:"cancel_at_period_end"`
	CancelAt            int64                                   `json:"cancel_at"`
	CanceledAt          int64                                   `json:"canceled_at"`
	EndedAt             int64                                   `json:"ended_at"`
	CurrentPeriodEnd    int64                                   `json:"current_period_end"`
	CancellationDetails *stripe.SubscriptionCancellationDetails `json:"cancellation_details"`
}

func (a *Account) effectsOf(ctx context.Context, e *event, since int64) ([]contract.Effect, error) {
	var o subject
	if json.Unmarshal(e.Data.Object, &o) != nil {
		return nil, errGarbled
	}
	if o.Object == "refund" {
		if o.Created >= since {
			return nil, nil // the list of refunds has just shown it
		}
		return a.freshRefund(ctx, o)
	}
	// A cancellation is taken from the event and not read afresh, since a later
	// one can overwrite its stamp.
	s := &stripe.Subscription{
		ID: o.ID, Status: o.Status, Metadata: o.Metadata, CancellationDetails: o.CancellationDetails,
		CancelAtPeriodEnd: o.CancelAtPeriodEnd, CanceledAt: cmp.Or(o.CanceledAt, e.Created), EndedAt: o.EndedAt,
		CurrentPeriodEnd: cmp.Or(o.CurrentPeriodEnd, o.CancelAt), // newer versions lack it
	}
	if !mapping.Canceled(s) {
		return nil, nil // resumed: the event of the cancellation has the right dates
	}
	return mapping.CancelEffects(s), nil
}

// freshRefund is the effect of a refund that an event spoke of, if it is ours.
// Events come late and out of order, so only their ids are believed.
func (a *Account) freshRefund(ctx context.Context, o subject) ([]contract.Effect, error) {
	if o.Metadata != nil && mapping.StampedKey(o.Metadata) == "" {
		return nil, nil // made by hand, and not worth a read
	}
	e, err := a.Refund(ctx, o.ID)
	if err != nil || e.Key == "" {
		return nil, unlessMissing(err)
	}
	return []contract.Effect{e}, nil
}

// Stamps yields, a page at a time, the refunds and cancellations that we made
// at Stripe since a time, and older refunds that have changed since. Each can
// come more than once. All but new refunds are found by Stripe's events, which
// it keeps for 30 days.
func (a *Account) Stamps(ctx context.Context, since time.Time) iter.Seq2[[]contract.Effect, error] {
	return func(yield func([]contract.Effect, error) bool) {
		for s := (scan{Since: since.Unix(), Updates: true}); !s.Done; {
			effects, rest, err := a.step(ctx, s)
			if !yield(effects, err) || err != nil {
				return
			}
			s = rest
		}
	}
}

// Cancellations returns the stamps on a subscription, and whether it has ended
// or is set to. The error is a not_found *contract.Error if there is none such.
func (a *Account) Cancellations(ctx context.Context, ref string) (stamps []contract.Effect, canceled bool, err error) {
	s, err := retrieve(ctx, a, subscriptionKind, ref)
	if err != nil {
		return nil, false, err
	}
	return mapping.CancelEffects(s), mapping.Canceled(s), nil
}
