package mapping

import (
	"slices"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

// Payment is a charge, read with its balance transaction, with all of its refunds and,
// where they matter, all of its disputes, each newest first.
type Payment struct {
	Charge   *stripe.Charge
	Refunds  []*stripe.Refund
	Disputes []*stripe.Dispute
	// GuestRef is the customer_ref of the CheckoutGuest who owns the charge, if one does.
	GuestRef string
	// Sessions has the charge's Checkout Session, where Options.NeedsSession says so.
	Sessions Sessions
	// EarlierInvoices are the paid invoices of the charge's subscription up to its own,
	// newest first. They are read only where NeedsEarlierInvoices says so.
	EarlierInvoices []*stripe.Invoice
}

// Witnessed is what the ledger saw of our refunds, by Stripe's id. Stripe
// itself does not say whether a failed refund had succeeded first.
type Witnessed map[string]Witness

// Witness is the ledger's view of one refund.
type Witness struct {
	TookEffect bool
	ReversedAt contract.Time
}

func state(c *stripe.Charge) contract.State {
	// Newer API versions release a hold without marking the charge refunded.
	released := c.Refunded || c.PaymentIntent != nil && c.PaymentIntent.Status == stripe.PaymentIntentStatusCanceled
	switch {
	case c.Status == stripe.ChargeStatusFailed, !c.Captured && released:
		return contract.StateFailed
	case c.Status == stripe.ChargeStatusSucceeded && c.Captured:
		return contract.StateSucceeded
	default:
		return contract.StatePending
	}
}

// charged is what was captured, or what was asked if nothing was.
func charged(c *stripe.Charge) int64 {
	if c.Captured && c.AmountCaptured > 0 {
		return c.AmountCaptured
	}
	return c.Amount
}

// realRefunds leaves out the Refund objects by which Stripe, before API version 2025-03-31,
// records the release of a hold. No field marks one: it is the oldest, is for exactly the
// uncaptured part, nobody gave it a reason, and it was made with the capture.
func (p Payment) realRefunds() []*stripe.Refund {
	if !p.Charge.Captured || len(p.Refunds) == 0 {
		return nil
	}
	last := len(p.Refunds) - 1
	oldest := p.Refunds[last]
	unexplained := oldest.Reason == "" || oldest.Reason == stripe.RefundReasonExpiredUncapturedCharge
	if oldest.Amount == p.Charge.Amount-charged(p.Charge) && unexplained && refundKey(oldest) == "" && !afterCapture(p.Charge, oldest) {
		return p.Refunds[:last]
	}
	return p.Refunds
}

// afterCapture goes by the balance transaction, since nothing else dates a capture. A charge
// has none only while its capture is recent.
func afterCapture(c *stripe.Charge, r *stripe.Refund) bool {
	const minute = 60
	booked := c.BalanceTransaction
	return booked != nil && booked.Created != 0 && r.Created > booked.Created+minute
}

// remainder is what is left to refund, in Stripe's unit. It comes from the list
// and not from amount_refunded, so that it agrees with the search for a stamp.
func (p Payment) remainder() int64 {
	left := charged(p.Charge)
	for _, r := range p.realRefunds() {
		if refundStatus(r) != contract.StatusFailed {
			left -= r.Amount
		}
	}
	return left
}

// refundStatus takes a status that it does not know for pending, which neither
// reports the refund nor frees its amount.
func refundStatus(r *stripe.Refund) contract.Status {
	switch r.Status {
	case stripe.RefundStatusSucceeded:
		return contract.StatusSucceeded
	case stripe.RefundStatusFailed, stripe.RefundStatusCanceled:
		return contract.StatusFailed
	default:
		return contract.StatusPending
	}
}

func failedAt(r *stripe.Refund) contract.Time {
	if r.FailureBalanceTransaction == nil {
		return 0
	}
	return contract.Time(r.FailureBalanceTransaction.Created)
}

// effectiveRefunds lists the refunds made since a time that took effect, even
// if they came back later.
func (p Payment) effectiveRefunds(since int64, ledger Witnessed) ([]contract.Refund, error) {
	listed := []contract.Refund{}
	for _, r := range p.realRefunds() {
		status := refundStatus(r)
		w, ours := ledger[r.ID]
		if !ours && status == contract.StatusFailed {
			// A card refund succeeds at once as a rule; other methods wait.
			w.TookEffect = methodOf(p.Charge).card
		}
		if r.Created < since || status != contract.StatusSucceeded && !w.TookEffect {
			continue
		}
		amount, err := money(r.Amount, r.Currency)
		if err != nil {
			return nil, err
		}
		entry := contract.Refund{At: contract.Time(r.Created), Amount: amount, IdempotencyKey: optional(refundKey(r)), ReversedAt: w.ReversedAt}
		if status == contract.StatusFailed && entry.ReversedAt == 0 {
			entry.ReversedAt = max(failedAt(r), entry.At)
		}
		listed = append(listed, entry)
	}
	return listed, nil
}

// method is how a charge was paid. A bank account has a last4 too, which is
// not a card's, and a wallet's own number is not the one the customer knows.
type method struct {
	kind                          string
	card                          bool
	last4, brand, country, wallet string
	fingerprint                   string
}

func methodOf(c *stripe.Charge) method {
	d := c.PaymentMethodDetails
	if d == nil {
		return method{}
	}
	m := method{kind: string(d.Type), card: true}
	switch {
	case d.Card != nil:
		m.last4, m.brand, m.country = d.Card.Last4, string(d.Card.Brand), d.Card.Country
		m.fingerprint = d.Card.Fingerprint
		if d.Card.Wallet != nil {
			m.wallet = string(d.Card.Wallet.Type)
		}
		if m.brand == "link" || m.wallet == "link" && m.last4 == "0000" {
			m.last4 = "" // Link shown as a card, with digits that are nobody's
		}
	case d.CardPresent != nil:
		m.last4, m.brand, m.country = d.CardPresent.Last4, string(d.CardPresent.Brand), d.CardPresent.Country
		m.fingerprint = d.CardPresent.Fingerprint
	case d.InteracPresent != nil:
		m.last4, m.brand, m.country = d.InteracPresent.Last4, d.InteracPresent.Brand, d.InteracPresent.Country
		m.fingerprint = d.InteracPresent.Fingerprint
	default:
		m.card = false
	}
	return m
}

// refundable is false for cash vouchers; for Interac, which needs the card at the
// reader; and for a connected account's copy of a destination charge, whose
// refund would pay the platform and not the buyer.
func (m method) refundable() bool {
	return !slices.Contains([]string{"oxxo", "boleto", "interac_present", "stripe_account"}, m.kind)
}
