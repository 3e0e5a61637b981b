package explain

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/mapping"
)

// Target is what matters of a charge or a subscription. Both are nil if Stripe has none such.
type Target struct {
	Charge       *Charge
	Subscription *Subscription
	// Held means that the customer is on hold or restricted now.
	Held bool
}

// Charge is where a charge stands.
type Charge struct {
	mapping.Standing
	// Refunds are oldest first.
	Refunds     []Refund
	Disputes    []*stripe.Dispute
	CreditNotes []*stripe.CreditNote
	// CreditUnknown means that the API key may not read changes of plan.
	CreditUnknown bool
}

// Refund is one refund of a charge, whoever made it.
type Refund struct {
	contract.Effect
	// BankReference lets the customer's bank trace it.
	BankReference string
}

func (r Refund) byHand() bool { return r.Key == "" }
func (r Refund) failed() bool { return r.Status == contract.StatusFailed }

func (r Refund) madeSince(t time.Time) bool { return r.CreatedAt >= contract.TimeOf(t) }

// Subscription is where a subscription stands.
type Subscription struct {
	Status string
	// EndsAt is when it ended or will end. It is zero if it has no end date.
	EndsAt time.Time
	// EndGivenAt is when it was given that date, if Stripe says.
	EndGivenAt time.Time
	PeriodEnd  time.Time
	Ended      bool
	// Invoices are its open invoices, and any that a follow-up was to void.
	Invoices []*stripe.Invoice
}

// ChargeTarget is the Target of a charge.
func ChargeTarget(f mapping.RefundFacts) *Target {
	c := &Charge{Standing: f.Standing(), Disputes: f.Disputes, CreditNotes: f.CreditNotes, CreditUnknown: f.ItemsDenied}
	for _, r := range slices.Backward(c.Standing.Refunds) {
		e, ok := mapping.RefundEffect(r)
		if !ok {
			continue
		}
		refund := Refund{Effect: e}
		if d := r.DestinationDetails; d != nil && d.Card != nil {
			refund.BankReference = d.Card.Reference
		}
		c.Refunds = append(c.Refunds, refund)
	}
	return &Target{Charge: c, Held: mapping.Held(f.Charge.Customer)}
}

// SubscriptionTarget is the Target of a subscription.
func SubscriptionTarget(s *stripe.Subscription, invoices ...*stripe.Invoice) *Target {
	sub := &Subscription{
		Status: string(s.Status), Ended: mapping.Ended(s), Invoices: invoices,
		EndsAt: unix(s.CancelAt), EndGivenAt: unix(s.CanceledAt), PeriodEnd: unix(s.CurrentPeriodEnd),
	}
	if mapping.Canceled(s) {
		sub.EndsAt = unix(cmp.Or(s.EndedAt, s.CancelAt, s.CurrentPeriodEnd))
	}
	return &Target{Subscription: sub, Held: mapping.Held(s.Customer)}
}

func unix(seconds int64) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0).UTC()
}

// An inquiry takes no money, unless it becomes a dispute.
func isInquiry(d *stripe.Dispute) bool { return strings.HasPrefix(string(d.Status), "warning_") }

func isOpen(d *stripe.Dispute) bool {
	return strings.HasSuffix(string(d.Status), "needs_response") || strings.HasSuffix(string(d.Status), "under_review")
}

// holdsMoney reports whether d has taken the charge's money, for now or for good.
func holdsMoney(d *stripe.Dispute) bool {
	return !isInquiry(d) && (isOpen(d) || d.Status == stripe.DisputeStatusLost)
}
