package stripesim

import (
	"cmp"
	"maps"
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

// ResumeSubscription takes back a pending cancellation or an end date, through the
// schedule if there is one. That clears the cancellation_details, and keeps the metadata.
func (s *Sim) ResumeSubscription(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sub := s.main.mustBeLive(id)
	s.main.updateEnd(sub, sub.resume)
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

// SetEndDate sets cancel_at as staff do in the Dashboard, with no proration. If a
// schedule is in charge, its only phase ends then and its end_behavior becomes cancel.
func (s *Sim) SetEndDate(id string, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.main
	sub := a.mustBeLive(id)
	a.updateEnd(sub, func() {
		sub.CancelAtPeriodEnd, sub.CancelAt, sub.CanceledAt, sub.CancelReason = false, a.orNow(at), a.clock(), reasonRequested
	})
}

// PauseSubscription puts a subscription in the status paused, as when its trial ends
// with no payment method. A trial that is still running ends now.
func (s *Sim) PauseSubscription(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.pause(s.main.mustBeLive(id))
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

func (a *account) pause(sub *subscription) {
	a.update(sub, a.clock(), func() {
		if sub.Status == statusTrialing {
			sub.TrialEnd, sub.PeriodEnd = a.clock(), a.clock()
		}
		sub.Status = statusPaused
	})
	emit(a, "customer.subscription.paused", sub, a.clock(), nil)
}

func (a *account) startTrial(sub *subscription, until time.Time) {
	if sub.Status != statusTrialing && (!sub.ClassicBilling || sub.TrialEnd.IsZero()) {
		sub.TrialStart = a.clock()
	}
	sub.Status, sub.restarted = statusTrialing, time.Time{}
	sub.TrialEnd, sub.PeriodStart, sub.PeriodEnd = until, a.clock(), until
	if sub.CancelAtPeriodEnd {
		sub.CancelAt = until
	}
	a.addInvoice(Invoice{Subscription: sub.id, BillingReason: reasonUpdate, Free: true})
}

// endTrial begins the first paid period now, and collects it at once.
func (a *account) endTrial(sub *subscription) {
	if sub.pausesWithoutCard && sub.customer.defaultMethod == "" {
		a.pause(sub)
		return
	}
	sub.TrialEnd = a.clock()
	a.finalizeNow(a.renew(sub, reasonUpdate, sub.TrialEnd))
}
