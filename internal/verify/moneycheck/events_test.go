package moneycheck

import (
	"slices"
	"time"

	"stripe-provider/internal/stripesim"
)

// billingEvents are what a customer and the merchant's staff do to a subscription.
// One that does not apply does nothing, and one listed twice is twice as likely.
var billingEvents = []func(*account){
	changePaymentMethod, changePaymentMethod, changePaymentMethod, changePaymentMethod, settleDebits,
	changePlan, changePlan, addInvoiceItem, useMeteredService, giveFreeDays, pauseOrResume, setCancelDate,
	invoiceMidPeriod, closeOpenInvoice, subscribeAgain, prebill, finalizeDraft,
}

func changePaymentMethod(a *account) {
	status := pick(a, "failed", "failed", "failed", "pending", "succeeded")
	a.sim.SetPaymentStatus(a.customer, status)
	a.note("from now on payments are %s", status)
}

func settleDebits(a *account) {
	for _, c := range a.charges("pending") {
		status := pick(a, "succeeded", "succeeded", "failed")
		a.sim.SettleCharge(c.ID, status)
		a.note("a debit of %d has %s", c.Amount, status)
	}
}

func changePlan(a *account) {
	if a.ended() {
		return
	}
	price := a.prices[a.sub().Price]
	price.Amount = pick(a, price.Amount*3, price.Amount/4+1)
	paying, earlier, invoiced := a.periodsInvoice(), len(a.sim.InvoiceItems(a.customer)), a.oneIn(2)
	if invoiced {
		a.sim.ChangePlanAndInvoice(a.subscription, a.addPrice(price))
	} else {
		a.sim.ChangePlan(a.subscription, a.addPrice(price))
	}
	for _, proration := range a.sim.InvoiceItems(a.customer)[earlier:] {
		a.paysFor[proration.ID] = paying
	}
	a.note("change to a plan of %d, invoiced at once: %t", price.Amount, invoiced)
}

// periodsInvoice is the invoice that began the subscription's current period.
func (a *account) periodsInvoice() (id string) {
	for _, in := range a.sim.Invoices(a.customer) {
		if in.Subscription == a.subscription && in.BillingReason != "subscription_update" && !in.Created.Before(a.sub().PeriodStart) {
			id = in.ID
		}
	}
	return id
}

func prebill(a *account) {
	if sub := a.sub(); sub.Status == "active" && sub.CancelAt.IsZero() && !sub.BilledUntil.After(sub.PeriodEnd) && len(sub.Items) == 1 {
		until := sub.PeriodEnd.AddDate(0, 2*months(a.prices[sub.Price]), 0)
		a.sim.Prebill(a.subscription, until)
		a.note("staff bill ahead until %s", until.Format(time.DateOnly))
	}
}

func finalizeDraft(a *account) {
	for _, in := range a.invoices("draft") {
		if !in.NoAutoAdvance {
			a.sim.FinalizeInvoice(in.ID)
			a.note("a draft of %d is finalised", in.Amount)
		}
	}
}

func addInvoiceItem(a *account) {
	item := stripesim.InvoiceItem{Customer: a.customer, Subscription: pick(a, "", a.subscription), Amount: pick[int64](a, 700, -700)}
	a.sim.AddInvoiceItem(item)
	a.note("staff add an invoice item of %d, on the subscription: %t", item.Amount, item.Subscription != "")
}

func useMeteredService(a *account) {
	if a.ended() || !a.metered() {
		return
	}
	const amount = 333
	a.sim.AddUsage(a.subscription, amount)
	a.usage[a.sub().PeriodStart] += amount
	a.note("use %d of a metered service", amount)
}

func giveFreeDays(a *account) {
	if sub := a.sub(); (sub.Status == "active" || sub.Status == "past_due") && sub.BilledUntil.IsZero() {
		until := a.paidUntil().AddDate(0, 1, 0)
		a.sim.GiveFreeDays(a.subscription, until)
		a.usage[a.clock.Now()] = a.usage[sub.PeriodStart]
		a.note("staff give free days until %s", until.Format(time.DateOnly))
	}
}

func pauseOrResume(a *account) {
	behavior := ""
	if a.sub().PauseCollection == "" {
		behavior = pick(a, "keep_as_draft", "mark_uncollectible", "void")
	}
	a.sim.UpdateSubscription(a.subscription, func(sub *stripesim.Subscription) { sub.PauseCollection = behavior })
	a.note("pause_collection becomes %q", behavior)
}

func setCancelDate(a *account) {
	if a.ended() || a.sub().CancelAtPeriodEnd {
		return
	}
	at := pick(a, a.clock.Now().Add(day), a.sub().PeriodEnd.AddDate(0, 2, 0))
	if at.After(a.clock.Now()) {
		a.sim.UpdateSubscription(a.subscription, func(sub *stripesim.Subscription) { sub.CancelAt = at })
		a.note("staff set cancel_at to %s", at.Format(time.DateOnly))
	}
}

// invoiceMidPeriod adds a declined invoice, and perhaps a paid one after it, which
// leaves the subscription active while the first is still retried.
func invoiceMidPeriod(a *account) {
	if a.sub().Status != "active" {
		return
	}
	in := stripesim.Invoice{Subscription: a.subscription, BillingReason: "subscription_update", Amount: 1500, Status: "open"}
	a.sim.AddCharge(stripesim.Charge{Invoice: a.sim.AddInvoice(in), Status: "failed"})
	if a.oneIn(2) {
		in.Status = "paid"
		a.sim.AddInvoice(in)
	} else {
		a.sim.UpdateSubscription(a.subscription, func(sub *stripesim.Subscription) { sub.Status = "past_due" })
	}
	a.note("an invoice for extra seats is declined, and the subscription is %s", a.sub().Status)
}

func closeOpenInvoice(a *account) {
	open := slices.DeleteFunc(a.invoices("open"), a.processing)
	if len(open) == 0 {
		return
	}
	in := open[len(open)-1]
	if a.oneIn(2) {
		a.sim.PayInvoice(in.ID)
		a.note("the customer pays the latest open invoice")
	} else {
		a.sim.VoidInvoice(in.ID)
		a.note("staff void the latest open invoice")
	}
}

// subscribeAgain adds a second subscription, whose debts are no concern of the first.
func subscribeAgain(a *account) {
	other := a.sim.AddSubscription(stripesim.Subscription{Customer: a.customer, Price: a.addPrice(stripesim.Price{})})
	a.sim.AddUnpaidRenewal(other, stripesim.Declined)
	a.sim.AddInvoiceItem(stripesim.InvoiceItem{Subscription: other, Amount: 900, Proration: true})
	a.note("add a second subscription, past due and with a pending proration")
}

// chargeEvents are the ways in which a charge is paid back without the provider.
var chargeEvents = []func(*account, stripesim.Charge){
	refundByHand, refundByHand, issueCreditNote, issueCreditNote, issueCreditNote, linkCreditNote, settleRefund, dispute,
}

func refundByHand(a *account, c stripesim.Charge) {
	if left := c.Amount - c.AmountRefunded; left > 0 {
		r := stripesim.Refund{Charge: c.ID, Amount: a.partOf(left), Status: pick(a, "succeeded", "succeeded", "succeeded", "pending", "failed")}
		a.sim.AddRefund(r)
		a.note("staff refund %d: %s", r.Amount, r.Status)
	}
}

// creditLeft is what Stripe would still allow in credit notes for a charge's invoice.
func (a *account) creditLeft(c stripesim.Charge) int64 {
	if c.Invoice == "" {
		return 0
	}
	left := a.sim.Invoice(c.Invoice).Amount
	for _, note := range a.sim.CreditNotes(c.Invoice) {
		left -= note.Amount
	}
	return left
}

func issueCreditNote(a *account, c stripesim.Charge) {
	left := a.creditLeft(c)
	if left <= 0 {
		return
	}
	note := stripesim.CreditNote{Invoice: c.Invoice, Amount: a.partOf(left)}
	if a.oneIn(2) && len(a.disputes[c.ID]) == 0 && c.Method == "card" {
		note.RefundAmount = min(a.partOf(note.Amount), c.Amount-c.AmountRefunded)
	}
	*pick(a, &note.CreditAmount, &note.OutOfBandAmount) = note.Amount - note.RefundAmount
	a.sim.AddCreditNote(note)
	a.note("staff issue a credit note: refund %d, balance %d, outside Stripe %d", note.RefundAmount, note.CreditAmount, note.OutOfBandAmount)
}

func linkCreditNote(a *account, c stripesim.Charge) {
	for _, r := range a.sim.Refunds(c.ID) {
		if r.Status == "succeeded" && r.IdempotencyKey == "" && r.Amount <= a.creditLeft(c) && len(a.creditNotesOf(c, r)) == 0 {
			a.sim.AddCreditNote(stripesim.CreditNote{Invoice: c.Invoice, Refund: r.ID})
			a.note("staff link a credit note to their refund of %d", r.Amount)
		}
	}
}

func (a *account) creditNotesOf(c stripesim.Charge, r stripesim.Refund) []stripesim.CreditNote {
	if c.Invoice == "" {
		return nil
	}
	return where(a.sim.CreditNotes(c.Invoice), func(note stripesim.CreditNote) bool { return note.Refund == r.ID })
}

// settleRefund moves the newest refund on, even from succeeded to failed.
func settleRefund(a *account, c stripesim.Charge) {
	if refunds := a.sim.Refunds(c.ID); len(refunds) > 0 && refunds[len(refunds)-1].Status != "failed" {
		r, status := refunds[len(refunds)-1], pick(a, "succeeded", "failed")
		a.sim.SetRefundStatus(r.ID, status)
		a.note("the refund of %d has %s", r.Amount, status)
	}
}

func dispute(a *account, c stripesim.Charge) {
	d := stripesim.Dispute{
		Charge: c.ID, Amount: a.partOf(c.Amount),
		Status: pick(a, "warning_needs_response", "warning_closed", "needs_response", "under_review", "won", "lost"),
	}
	a.sim.AddDispute(d)
	a.disputes[c.ID] = append(a.disputes[c.ID], d)
	a.note("a dispute of %d is %s", d.Amount, d.Status)
}
