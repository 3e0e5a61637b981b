package stripesim

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// CancelSubscription cancels as the customer portal does, at once or at the
// period's end. Like the other changes, it panics if the subscription has ended.
func (s *Sim) CancelSubscription(id string, atPeriodEnd bool) {
	s.CancelWithComment(id, atPeriodEnd, "")
}

// CancelWithComment is [Sim.CancelSubscription] by a customer who types a comment.
// Its event names no request.
func (s *Sim) CancelWithComment(id string, atPeriodEnd bool, comment string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sub := s.main.mustBeLive(id)
	if atPeriodEnd {
		s.main.update(sub, s.main.clock(), func() {
			sub.endWithPeriod(s.main.clock())
			sub.Comment = cmp.Or(comment, sub.Comment)
		})
	} else {
		sub.Comment = cmp.Or(comment, sub.Comment)
		s.main.cancelNow(sub, finalBill{})
	}
}

// SetCancelStopsOtherInvoices says whether an immediate cancellation stops the
// collection of all the customer's open invoices, as Stripe's API reference says.
// At first it stops only the subscription's own, as Stripe's guide says.
func (s *Sim) SetCancelStopsOtherInvoices(stops bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.cancelStopsAll = stops
}

// ResumeSubscription takes back a pending cancellation as the customer portal
// does. That clears the cancellation_details, and keeps the metadata.
func (s *Sim) ResumeSubscription(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sub := s.main.mustBeLive(id)
	s.main.update(sub, s.main.clock(), sub.resume)
}

// EndSubscription ends a subscription as the arrival of its cancel_at, or else of
// its period's end, would. The clock need not have got there.
func (s *Sim) EndSubscription(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sub := s.main.mustBeLive(id)
	s.main.endAsPlanned(sub, cmp.Or(sub.CancelAt, sub.PeriodEnd))
}

// UpdateSubscription applies change to a subscription's status, dates,
// cancellation details or metadata, and emits customer.subscription.updated.
// change runs under the lock, so it must not call the Sim.
func (s *Sim) UpdateSubscription(id string, change func(*Subscription)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sub := s.main.subscriptions.must(id)
	s.main.update(sub, s.main.clock(), func() {
		sub.Metadata = maps.Clone(sub.Metadata)
		change(&sub.Subscription)
		sub.Metadata = merged(nil, sub.Metadata)
	})
}

// ReplaceComment overwrites the cancellation comment as the merchant's own code
// might, even on a subscription that has ended. Earlier events keep the old one.
func (s *Sim) ReplaceComment(id, comment string) {
	s.UpdateSubscription(id, func(sub *Subscription) { sub.Comment = comment })
}

// Resubscribe adds a new subscription with the customer, prices and metadata of an
// earlier one, as the merchant's own code might, and returns its id.
func (s *Sim) Resubscribe(id string) string {
	old := s.Subscription(id)
	return s.AddSubscription(Subscription{Customer: old.Customer, Items: old.Items, Currency: old.Currency, Metadata: old.Metadata})
}

// ChangePlan moves a subscription's first item to another price of the same
// interval. That leaves two pending prorations: a credit for the rest of the period
// at the old price, and a charge for it at the new one.
func (s *Sim) ChangePlan(id, priceID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.main
	sub, to := a.mustBeLive(id), a.prices.must(priceID)
	mustSucceed(sub.checkNewPrice(to))
	a.update(sub, a.clock(), func() { a.changePrice(sub, to, true) })
}

// GiveFreeDays sets trial_end on a running subscription, with no proration. Stripe
// calls that a trial: it begins now, with an invoice of 0, and billing starts again
// at until.
func (s *Sim) GiveFreeDays(id string, until time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.main
	sub := a.mustBeLive(id)
	a.update(sub, a.clock(), func() { a.startTrial(sub, a.orNow(until)) })
}

func (s *subscription) checkNewPrice(to *price) *Error {
	if !to.sameInterval(s.items[0].price) {
		return invalid("", "items[0][price]", "The simulator does not model a change of interval.")
	}
	return nil
}

func (a *account) changePrice(sub *subscription, to *price, prorate bool) {
	first := sub.items[0]
	before := first.amount()
	first.price, sub.Price = to, to.id
	sub.Items = slices.Clone(sub.Items)
	sub.Items[0].Price = to.id
	if prorate {
		a.prorate(sub, -before)
		a.prorate(sub, first.amount())
	}
}

func (a *account) startTrial(sub *subscription, until time.Time) {
	if sub.Status != statusTrialing && (!sub.ClassicBilling || sub.TrialEnd.IsZero()) {
		sub.TrialStart = a.clock()
	}
	sub.Status = statusTrialing
	sub.TrialEnd, sub.PeriodStart, sub.PeriodEnd = until, a.clock(), until
	if sub.CancelAtPeriodEnd {
		sub.CancelAt = until
	}
	a.addInvoice(Invoice{Subscription: sub.id, BillingReason: reasonUpdate, Free: true})
}

// endTrial begins the first paid period now, and collects it at once.
func (a *account) endTrial(sub *subscription) {
	sub.TrialEnd = a.clock()
	in := a.renew(sub, sub.TrialEnd)
	in.BillingReason = reasonUpdate
	a.finalize(in, sub.TrialEnd)
}
