package stripesim

import (
	"cmp"
	"time"
)

const (
	// draftLifetime is how long Stripe waits before it finalizes a subscription's invoice.
	draftLifetime = time.Hour
	// incompleteLifetime is how long a customer has to make the first payment.
	incompleteLifetime = 23 * time.Hour

	// The merchant chooses these in the Dashboard, and that a subscription
	// becomes unpaid after its last attempt.
	retryInterval = 3 * day
	maxAttempts   = 4
	paymentTerms  = 30 * day
)

// RunBilling does what Stripe Billing would do by the given time, which the clock
// need not have reached. It renews and ends subscriptions, finalizes drafts, and
// collects open invoices. Each object that it makes is dated when it was due.
func (s *Sim) RunBilling(until time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.main.customers.all() {
		for {
			next := s.main.nextBillingStep(c)
			if next.run == nil || next.at.After(until) {
				break
			}
			next.run(next.at)
		}
	}
}

// SetPaymentStatus sets how Stripe's attempts to collect a customer's invoices end
// from now on: succeeded (the default), failed, or pending until [Sim.SettleCharge].
func (s *Sim) SetPaymentStatus(customerID, status string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.customers.must(customerID).paymentStatus = status
}

// Unpaid says why a renewal has not been paid.
type Unpaid int

// Stripe goes on to collect the first three, and the last, by itself.
const (
	Drafted    Unpaid = iota // a draft, finalized and charged in an hour
	Declined                 // open and retried in three days; the subscription is past_due
	Processing               // open, with a pending bank debit; the subscription stays active
	GivenUp                  // open with no retry left; the subscription is unpaid
	Sent                     // open, sent to the customer and not yet due
	SentAndDue               // the same, past its due date; the subscription is past_due
	Finalized                // open and not yet tried; charged in an hour
)

// AddUnpaidRenewal adds the invoice of a subscription's current period, changes the
// subscription's status to match, and returns the invoice's id.
func (s *Sim) AddUnpaidRenewal(subscriptionID string, why Unpaid) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.main
	sub := a.mustBeLive(subscriptionID)
	spec := Invoice{Subscription: sub.id, Created: sub.PeriodStart, Status: statusOpen}
	status, attempt := sub.Status, ""
	switch why {
	case Drafted, Finalized:
		spec.Status, spec.Created = statusDraft, a.clock()
	case Declined:
		status, attempt = statusPastDue, statusFailed
	case Processing:
		attempt = statusPending
	case GivenUp:
		status, attempt, spec.AttemptCount = statusUnpaid, statusFailed, maxAttempts
	case Sent:
		sub.SendInvoice, spec.DueDate = true, a.clock().Add(paymentTerms)
	case SentAndDue:
		status, sub.SendInvoice, spec.DueDate = statusPastDue, true, a.clock().Add(-time.Minute)
	}
	a.setStatus(sub, status, a.clock())
	in := a.addInvoice(spec)
	if why == Finalized {
		a.finalizeEarly(in)
	}
	if attempt != "" {
		a.chargeInvoice(in, attempt, in.Created)
	}
	return in.id
}

// billingStep is something that Stripe does at a set time. The zero value is nothing.
type billingStep struct {
	at  time.Time
	run func(at time.Time)
}

// nextBillingStep works by customer, since their invoices share a balance.
func (a *account) nextBillingStep(c *customer) (next billingStep) {
	consider := func(step billingStep) {
		if step.run != nil && (next.run == nil || step.at.Before(next.at)) {
			next = step
		}
	}
	for _, in := range c.invoices.all() {
		consider(a.invoiceStep(in))
	}
	for _, sub := range c.subscriptions.all() {
		consider(a.subscriptionStep(sub))
	}
	return next
}

func (a *account) invoiceStep(in *invoice) billingStep {
	switch sub := in.subscription; {
	case in.Status == statusDraft && !in.NoAutoAdvance:
		return billingStep{in.Created.Add(draftLifetime), func(at time.Time) { a.finalize(in, at, at) }}
	case !in.nextAttempt().IsZero():
		return billingStep{in.NextAttempt, func(at time.Time) { a.collect(in, at) }}
	case in.Status == statusOpen && !in.DueDate.IsZero() && sub != nil && sub.Status == statusActive && sub.latestFinalized() == in:
		return billingStep{in.DueDate, func(at time.Time) { a.setStatus(sub, statusPastDue, at) }}
	default:
		return billingStep{}
	}
}

func (a *account) subscriptionStep(sub *subscription) billingStep {
	switch {
	case sub.ended():
		return billingStep{}
	case sub.Status == statusIncomplete:
		return billingStep{sub.Created.Add(incompleteLifetime), func(at time.Time) { a.end(sub, statusIncompleteExpired, at) }}
	case !sub.CancelAt.IsZero() && (!sub.CancelAt.After(sub.PeriodEnd) || sub.Status == statusPaused):
		return billingStep{sub.CancelAt, func(at time.Time) { a.endAsPlanned(sub, at) }}
	case sub.Status == statusPaused:
		return billingStep{}
	default:
		return billingStep{sub.PeriodEnd, func(at time.Time) { a.renew(sub, reasonCycle, at) }}
	}
}

// renew begins the next period, and returns its draft invoice.
func (a *account) renew(sub *subscription, reason string, at time.Time) (in *invoice) {
	a.update(sub, at, func() {
		usage, previousStart := sub.takeUsage(at), sub.PeriodStart
		start, end := sub.plan().periodAt(sub.anchor(), at)
		if !start.Equal(at) {
			end = sub.plan().shift(at, 1)
		}
		sub.PeriodStart, sub.PeriodEnd = at, end
		if sub.Status == statusTrialing {
			sub.Status = statusActive
		}
		in = a.draftInvoice(sub, reason, append(sub.aheadLines(previousStart), usage...), at)
	})
	return in
}

// endAsPlanned ends a subscription at its cancel_at. Usage and pending items are still billed.
func (a *account) endAsPlanned(sub *subscription, at time.Time) {
	sub.CanceledAt = cmp.Or(sub.CanceledAt, at)
	a.end(sub, statusCanceled, at)
	if sub.usage != 0 || len(sub.pendingItems()) > 0 {
		a.draftInvoice(sub, reasonCycle, sub.takeUsage(at), at)
	}
}

// draftInvoice bills the lines, with the subscription's pending items.
func (a *account) draftInvoice(sub *subscription, reason string, lines []periodLine, at time.Time) *invoice {
	pending := sub.pendingItems()
	var amount int64
	for _, line := range lines {
		amount += line.amount
	}
	for _, item := range pending {
		amount += item.Amount
	}
	in := a.addInvoice(Invoice{Subscription: sub.id, BillingReason: reason, Created: at, Status: statusDraft, Amount: amount, Free: amount == 0})
	in.lines = lines
	in.NoAutoAdvance = sub.Status == statusUnpaid || sub.PauseCollection == "keep_as_draft"
	for _, item := range pending {
		item.invoice, item.Invoice = in, in.id
		in.items.add(item)
	}
	emit(a, "invoice.created", in, at, nil)
	return in
}

// finalize settles what it can against the customer's balance, to which a negative
// total is added. It collects the rest at firstAttempt.
func (a *account) finalize(in *invoice, at, firstAttempt time.Time) {
	sub := in.subscription
	a.updateInvoice(in, at, func() {
		in.Status, in.finalized, in.NextAttempt = statusOpen, at, firstAttempt
		in.assignNumber()
		in.startingBalance = in.customer.Balance
		in.CreditApplied = in.Amount - max(in.Amount+in.startingBalance, 0)
		if sub != nil {
			in.subscriptionMetadata = sub.Metadata
		}
	}, "invoice.finalized")
	a.addToBalance(in.customer, in.CreditApplied, at)

	switch {
	case sub != nil && sub.PauseCollection == statusVoid:
		a.void(in, at)
	case in.amountDue() == 0:
		a.markPaid(in, at)
	case sub != nil && sub.PauseCollection == "mark_uncollectible":
		a.updateInvoice(in, at, func() { in.Status = statusUncollectible }, "invoice.marked_uncollectible")
	case sub != nil && sub.SendInvoice:
		a.updateInvoice(in, at, func() { in.DueDate = at.Add(paymentTerms) }, "invoice.sent")
	case !firstAttempt.After(at):
		a.collect(in, at)
	}
}

// collect makes one attempt to have an open invoice paid.
func (a *account) collect(in *invoice, at time.Time) {
	in.AttemptCount++
	a.chargeInvoice(in, in.customer.paymentStatus, at)
	a.applyPayment(in, at)
}

// chargeInvoice charges the customer's default payment method. An empty status
// leaves the outcome to that method.
func (a *account) chargeInvoice(in *invoice, status string, at time.Time) {
	payment := testCards[in.customer.defaultMethod]
	payment.Invoice, payment.Created, payment.Description = in.id, at, in.chargeDescription()
	payment.Status = cmp.Or(status, payment.Status)
	if status == statusPending {
		payment.Method = "sepa_debit"
	}
	if in.charge != nil && in.charge.Status != statusSucceeded {
		payment.PaymentIntent = in.charge.PaymentIntent
	}
	a.addCharge(payment)
}

// applyPayment brings an open invoice and its subscription in line with its latest charge.
func (a *account) applyPayment(in *invoice, at time.Time) {
	switch in.charge.Status {
	case statusSucceeded:
		a.markPaid(in, at)
	case statusFailed:
		status := statusPastDue
		next := at.Add(retryInterval)
		if in.AttemptCount >= maxAttempts {
			status, next = statusUnpaid, time.Time{}
		}
		a.updateInvoice(in, at, func() { in.NextAttempt = next }, "invoice.payment_failed")
		if sub := in.subscription; sub != nil && sub.Status != statusIncomplete && (sub.latestFinalized() == in || status == statusUnpaid) {
			a.setStatus(sub, status, at)
		}
	}
}

func (a *account) markPaid(in *invoice, at time.Time) {
	a.updateInvoice(in, at, func() { in.Status, in.paid = statusPaid, at }, "invoice.paid", "invoice.payment_succeeded")
	if sub := in.subscription; sub != nil && sub.latestFinalized() == in && (sub.overdue() || sub.Status == statusIncomplete) {
		a.setStatus(sub, statusActive, at)
	}
}

// void gives back the credit that the invoice used. A subscription whose latest
// invoice it was is no longer overdue, even with an older one still being retried.
func (a *account) void(in *invoice, at time.Time) {
	sub := in.subscription
	latest := sub != nil && sub.latestFinalized() == in
	a.markVoid(in, at)
	a.addToBalance(in.customer, -in.CreditApplied, at)
	switch {
	case latest && sub.Status == statusIncomplete:
		a.end(sub, statusIncompleteExpired, at)
	case latest && sub.overdue():
		if earlier := sub.latestFinalized(); earlier == nil || earlier.Status != statusOpen || earlier.AttemptCount < maxAttempts {
			a.setStatus(sub, statusActive, at)
		}
	}
}

func (a *account) markVoid(in *invoice, at time.Time) {
	a.updateInvoice(in, at, func() { in.Status, in.voided = statusVoid, at }, "invoice.voided")
}

func (a *account) setStatus(sub *subscription, status string, at time.Time) {
	if !sub.ended() {
		a.update(sub, at, func() { sub.Status = status })
	}
}

func (s *subscription) overdue() bool { return s.Status == statusPastDue || s.Status == statusUnpaid }
