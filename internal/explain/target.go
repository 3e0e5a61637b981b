package explain

import (
	"cmp"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/mapping"
)

// Target is what matters of a charge or a subscription.
type Target struct {
	// Refunds are the charge's, newest first.
	Refunds []Refund
	// Subscription is nil if Stripe has none such.
	Subscription *Subscription
}

// Refund is one refund of a charge, whoever made it.
type Refund struct {
	contract.Effect
	// BankReference lets the customer's bank trace it.
	BankReference string
}

// Subscription is where a subscription stands.
type Subscription struct {
	Status string
	// EndsAt is when it ended, or will end within its period. It is zero if it renews.
	EndsAt time.Time
	Ended  bool
}

// Charge is the Target of a charge with these refunds.
func Charge(refunds []*stripe.Refund) *Target {
	t := &Target{}
	for _, r := range refunds {
		e, ok := mapping.RefundEffect(r)
		if !ok {
			continue
		}
		refund := Refund{Effect: e}
		if d := r.DestinationDetails; d != nil && d.Card != nil {
			refund.BankReference = d.Card.Reference
		}
		t.Refunds = append(t.Refunds, refund)
	}
	return t
}

// SubscriptionTarget is the Target of s, which is nil if Stripe has none such.
func SubscriptionTarget(s *stripe.Subscription) *Target {
	if s == nil {
		return &Target{}
	}
	sub := &Subscription{Status: string(s.Status), Ended: mapping.Ended(s)}
	if mapping.Canceled(s) {
		sub.EndsAt = time.Unix(cmp.Or(s.EndedAt, s.CancelAt, s.CurrentPeriodEnd), 0).UTC()
	}
	return &Target{Subscription: sub}
}
