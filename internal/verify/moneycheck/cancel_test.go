package moneycheck

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
)

type cancellation struct {
	subscription string
	atPeriodEnd  bool
}

func (c cancellation) String() string { return fmt.Sprintf("cancel, at_period_end=%t", c.atPeriodEnd) }

func (c cancellation) request(dryRun bool) (path, body string) {
	return "/v1/subscriptions/" + c.subscription + "/cancel",
		fmt.Sprintf(`{"at_period_end":%t,"reason":"forgot_to_cancel","dry_run":%t}`, c.atPeriodEnd, dryRun)
}

// standing is the customer's position just before a cancellation.
type standing struct {
	at         time.Time
	sub        stripesim.Subscription
	paidUntil  time.Time
	invoices   map[string]stripesim.Invoice // all of the customer's, by id
	processing map[string]bool              // by invoice id
	items      []stripesim.InvoiceItem      // pending, of this subscription
	usage      int64
}

func (a *account) standing() standing {
	s := standing{
		at: a.clock.Now(), sub: a.sub(), paidUntil: a.paidUntil(), usage: a.usage[a.sub().PeriodStart],
		invoices: map[string]stripesim.Invoice{}, processing: map[string]bool{},
	}
	for _, in := range a.sim.Invoices(a.customer) {
		s.invoices[in.ID], s.processing[in.ID] = in, a.processing(in)
		if in.Subscription == a.subscription && (in.Status == "open" || in.Status == "draft") {
			a.note("an invoice of %d is %s: auto_advance=%t, processing=%t, overdue=%t", in.Amount, in.Status, !in.NoAutoAdvance, a.processing(in), s.overdue(in))
		}
	}
	s.items = where(a.sim.InvoiceItems(a.customer), func(item stripesim.InvoiceItem) bool {
		return item.Invoice == "" && item.Subscription == a.subscription
	})
	a.note("the subscription is %s until %s", s.sub.Status, s.sub.PeriodEnd.Format(time.DateOnly))
	return s
}

func (s standing) overdue(in stripesim.Invoice) bool {
	return in.Status == "open" && !s.processing[in.ID] && in.DueDate.Before(s.at)
}

func months(p stripesim.Price) int {
	if p.Interval == "year" {
		return 12 * p.IntervalCount
	}
	return p.IntervalCount
}

// paidUntil is the end of the longest period that has been billed, or of the trial.
func (a *account) paidUntil() time.Time {
	sub := a.sub()
	until, anchor := slices.MaxFunc([]time.Time{sub.PeriodEnd, sub.BilledUntil}, time.Time.Compare), sub.Created
	if !sub.TrialEnd.IsZero() {
		anchor = sub.TrialEnd
	}
	for _, item := range sub.Items {
		end := anchor
		for !end.After(sub.PeriodStart) {
			end = end.AddDate(0, months(a.prices[item.Price]), 0)
		}
		if end.After(until) && sub.Status != "paused" {
			until = end
		}
	}
	return until
}

// checkCancellation cancels, and then lets more than two years of billing go by with a
// payment method that works.
func checkCancellation(tr *trial) {
	tr.addHistory(4)
	tr.letTimePass()
	if tr.oneIn(6) {
		finalizeDraft(tr.account)
	}
	tr.cancelAndCheck(cancellation{tr.subscription, !tr.oneIn(3)})
}

func (tr *trial) cancelAndCheck(asked cancellation) {
	before := tr.standing()
	answer, accepted := tr.ask(asked, "cancel")
	if !accepted {
		if !tr.cancelRefusalIsTrue(asked, answer, before) {
			tr.fault("a cancellation was refused as " + answer + " without that cause")
		}
		return
	}
	tr.provider.watch()
	tr.checkVoids(asked, before)
	tr.checkOtherInvoices(before)

	tr.sim.SetPaymentStatus(tr.customer, "succeeded")
	settleDebits(tr.account)
	tr.wait(800 * day)
	tr.checkEnd(asked, before)
	tr.checkCollected(asked, before)
	tr.checkUnbilled(asked, before)
}

func (tr *trial) cancelRefusalIsTrue(asked cancellation, code string, before standing) bool {
	sub, s := before.sub, tr.settings
	switch code {
	case "already_canceled":
		return tr.ended() || (asked.atPeriodEnd && !sub.CancelAt.IsZero() && !sub.CancelAt.After(sub.PeriodEnd))
	case "x_payment_pending":
		return asked.atPeriodEnd && sub.Status == "incomplete"
	case "x_managed_by_schedule":
		return asked.atPeriodEnd && sub.Scheduled && !s.releaseSchedules
	case "x_mixed_intervals":
		return asked.atPeriodEnd && months(tr.prices[sub.Items[0].Price]) != months(tr.prices[sub.Items[len(sub.Items)-1].Price])
	case "x_prepaid":
		return asked.atPeriodEnd && sub.BilledUntil.After(sub.PeriodEnd)
	case "x_subscription_paused":
		return asked.atPeriodEnd && sub.Status == "paused"
	case "x_subscription_changed": // Chargeless may have decided two minutes ago.
		since := before.at.Add(-2 * time.Minute)
		justPaid := slices.ContainsFunc(tr.charges("succeeded"), func(c stripesim.Charge) bool { return !c.Created.Before(since) })
		return sub.PeriodStart.After(sub.Created) && !sub.PeriodStart.Before(since) || !asked.atPeriodEnd && justPaid
	case "x_open_invoice":
		return s.openInvoices != "keep" && slices.ContainsFunc(tr.sim.Invoices(tr.customer), func(in stripesim.Invoice) bool {
			if in.Subscription != sub.ID {
				return !asked.atPeriodEnd && in.Status == "open"
			}
			// A subscription's draft cannot be voided, so only keep lets it be charged.
			due := !in.NoAutoAdvance && (in.Status == "draft" || in.Status == "open" && in.AttemptCount == 0 && in.DueDate.IsZero())
			return asked.atPeriodEnd && (due || before.overdue(in) && (s.openInvoices == "refuse" || before.paidUntil.Sub(before.at) > 31*day))
		})
	case "x_unbilled_usage":
		return !asked.atPeriodEnd && s.meteredCancel == "refuse" && (tr.metered() || len(before.items) > 0 || s.fewPermissions)
	default:
		return false
	}
}

// checkVoids is for the merchant's money: a void cannot be undone.
func (tr *trial) checkVoids(asked cancellation, before standing) {
	for _, in := range tr.invoices("void") {
		was := before.invoices[in.ID]
		chosen := asked.atPeriodEnd && tr.settings.openInvoices == "void" && in.Subscription == tr.subscription && before.overdue(was)
		// Stripe itself voids the first invoice of a subscription that never began.
		if was.Status != "void" && !chosen && before.sub.Status != "incomplete" {
			tr.fault("an invoice was voided that no setting gave up")
		}
		if was.Status != "void" && chosen && in.BillingReason == "subscription_cycle" && !in.Created.Before(before.sub.PeriodStart) && before.paidUntil.Sub(before.at) > 31*day {
			tr.fault("a void gave away more than a month of service")
		}
	}
}

// checkOtherInvoices is for the debts of the customer's other subscriptions.
func (tr *trial) checkOtherInvoices(before standing) {
	for _, in := range tr.invoices("open") {
		if in.Subscription != tr.subscription && in.NoAutoAdvance && !before.invoices[in.ID].NoAutoAdvance && tr.settings.openInvoices != "keep" {
			tr.fault("Stripe stopped collecting another subscription's invoice")
		}
	}
}

func (tr *trial) checkEnd(asked cancellation, before standing) {
	want := before.at
	if asked.atPeriodEnd {
		want = before.paidUntil
	}
	switch ended := tr.sub().EndedAt; {
	case ended.IsZero() || ended.After(want):
		tr.fault("the subscription ran on")
	case ended.Before(want):
		tr.fault("paid time was lost")
	}
}

func (tr *trial) checkCollected(asked cancellation, before standing) {
	for _, in := range tr.invoices("paid") {
		was, existed := before.invoices[in.ID]
		if in.Subscription != tr.subscription || was.Status == "paid" || in.Charge == "" {
			continue
		}
		switch {
		case before.processing[in.ID]: // The payment was on its way before the request.
		case existed && asked.atPeriodEnd && tr.settings.openInvoices == "keep":
		case existed:
			tr.fault("an invoice that was " + was.Status + " was collected afterwards")
		case !asked.atPeriodEnd && tr.settings.meteredCancel != "invoice":
			tr.fault("a final invoice was collected against the setting")
		// Keeping the period, or METERED_CANCEL=invoice, chooses to pay what it has run up.
		case in.Amount != before.usage+tr.itemsOn(in):
			tr.fault("a new period was collected afterwards")
		}
	}
}

func (a *account) itemsOn(in stripesim.Invoice) (total int64) {
	for _, item := range a.sim.InvoiceItems(a.customer) {
		if item.Invoice == in.ID {
			total += item.Amount
		}
	}
	return total
}

// checkUnbilled is for both sides' money: an invoice item may be owed by either.
func (tr *trial) checkUnbilled(asked cancellation, before standing) {
	if !asked.atPeriodEnd && tr.settings.meteredCancel == "forgive" {
		return
	}
	items := tr.sim.InvoiceItems(tr.customer)
	for _, pending := range before.items {
		if !slices.ContainsFunc(items, func(item stripesim.InvoiceItem) bool { return item.ID == pending.ID && item.Invoice != "" }) {
			tr.fault("a pending invoice item was lost")
		}
	}
	billedUsage := slices.ContainsFunc(tr.sim.Invoices(tr.customer), func(in stripesim.Invoice) bool {
		_, existed := before.invoices[in.ID]
		return !existed && in.Subscription == tr.subscription && in.Amount == before.usage+tr.itemsOn(in)
	})
	if before.usage > 0 && !billedUsage {
		tr.fault("metered usage was lost")
	}
}

// About one random account in 1,000 has this, too few for the default search.
func TestCancellation_DraftBehindALaterInvoice(t *testing.T) {
	t.Parallel()
	a := newAccount(1)
	a.settings = settings{openInvoices: "refuse"}
	id := a.sim.AddSubscription(stripesim.Subscription{Customer: a.customer})
	a.sim.AddUnpaidRenewal(id, stripesim.Drafted)
	a.sim.GiveFreeDays(id, a.clock.Now().Add(60*day))
	p := startProvider(t, a, redistest.StartReal(t).Client(), "{draft}")
	defer p.stop()
	if answer := p.send(cancellation{id, true}, "cancel"); answer != "x_open_invoice" {
		t.Errorf("got %s, want x_open_invoice", answer)
	}
}
