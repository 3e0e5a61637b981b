package stripeadapter

import (
	"net/http"
	"testing"
	"time"

	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// The guards on what a subscription has billed, and will.

func (w *world) subscriptionOf(price stripesim.Price) string {
	return w.customersSubscription(stripesim.Subscription{Price: w.Sim.AddPrice(price)})
}

func TestAlreadyCredited_ByAChangeOfPlan(t *testing.T) {
	t.Parallel()
	type bill struct{ charge, subscription string }
	prorate := func(w *world, b bill, invoice string, amounts ...int64) {
		for _, amount := range amounts {
			w.Sim.AddInvoiceItem(stripesim.InvoiceItem{Subscription: b.subscription, Amount: amount, Proration: true, Invoice: invoice})
		}
	}
	laterInvoice := func(w *world, b bill) string {
		return w.Sim.AddInvoice(stripesim.Invoice{Subscription: b.subscription, BillingReason: "subscription_update"})
	}
	for name, tc := range map[string]struct {
		change func(*world, bill)
		left   int64
	}{
		"a downgrade":           {func(w *world, b bill) { prorate(w, b, "", -4000, 1000) }, 1999},
		"an upgrade":            {func(w *world, b bill) { prorate(w, b, "", -4000, 9000) }, 4999},
		"a downgrade, invoiced": {func(w *world, b bill) { prorate(w, b, laterInvoice(w, b), -4000, 1000) }, 1999},
		"an upgrade that was paid, and a downgrade": {func(w *world, b bill) {
			prorate(w, b, laterInvoice(w, b), -4000, 9000)
			prorate(w, b, "", -3000, 1000)
		}, 2999},
		"two downgrades and a credit note": {func(w *world, b bill) {
			prorate(w, b, laterInvoice(w, b), -500)
			prorate(w, b, "", -700)
			w.Sim.AddCreditNote(stripesim.CreditNote{Invoice: w.Sim.Charge(b.charge).Invoice, CreditAmount: 799})
		}, 3000},
		"a downgrade, on an invoice with many lines": {func(w *world, b bill) {
			for range 12 {
				w.Sim.AddInvoiceItem(stripesim.InvoiceItem{Subscription: b.subscription, Amount: 1, Invoice: w.Sim.Charge(b.charge).Invoice})
			}
			prorate(w, b, "", -3000)
		}, 1999},
		"a credit on the charge's own invoice": {func(w *world, b bill) { prorate(w, b, w.Sim.Charge(b.charge).Invoice, -1000) }, 4999},
		"a credit that is no proration": {func(w *world, b bill) {
			w.Sim.AddInvoiceItem(stripesim.InvoiceItem{Subscription: b.subscription, Amount: -1000})
		}, 4999},
		"a downgrade of another subscription": {func(w *world, b bill) {
			b.subscription = w.Sim.Resubscribe(b.subscription)
			prorate(w, b, "", -1000)
		}, 4999},
		"a downgrade in the period before": {func(w *world, b bill) {
			before := w.Sim.Subscription(b.subscription).PeriodStart.Add(-time.Second)
			w.Sim.AddInvoiceItem(stripesim.InvoiceItem{Subscription: b.subscription, Amount: -1000, Proration: true, Created: before})
		}, 4999},
		"a downgrade as the next period begins": {func(w *world, b bill) {
			w.Set(w.Sim.Subscription(b.subscription).PeriodEnd)
			prorate(w, b, "", -1000)
		}, 4999},
		"a downgrade in the period's last second": {func(w *world, b bill) {
			w.Set(w.Sim.Subscription(b.subscription).PeriodEnd.Add(-time.Second))
			prorate(w, b, "", -1000)
		}, 3999},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			charge, invoice := w.invoicedCharge()
			tc.change(w, bill{charge, w.Sim.Invoice(invoice).Subscription})
			if tc.left < 4999 {
				w.refundAndDryRun("too much", charge, tc.left+1, "x_already_credited")
			}
			w.refundAndDryRun("over the charge", charge, 5000, "amount_exceeds_refundable")
			w.refundAndDryRun("what is left", charge, tc.left, "succeeded")
		})
	}
}

func TestAlreadyCredited_OfEachChargeOfAChangingPlan(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscriptionOf(stripesim.Price{Amount: 1000})
	first := w.Sim.AddRenewals(subscription, 1)[0]
	w.Advance(time.Hour)
	upgrade := w.Sim.Invoice(w.Sim.ChangePlanAndInvoice(subscription, w.Sim.AddPrice(stripesim.Price{Amount: 9000}))).Charge
	w.refund("", first, 1000).want("would_succeed")
	w.refund("", upgrade, w.Sim.Charge(upgrade).Amount).want("would_succeed")

	w.Advance(time.Hour)
	w.Sim.ChangePlan(subscription, w.Sim.AddPrice(stripesim.Price{Amount: 8000}))
	w.refund("", upgrade, w.Sim.Charge(upgrade).Amount).want("x_already_credited")

	// The renewal is already less by that credit.
	w.Set(w.Sim.Subscription(subscription).PeriodEnd.Add(2 * time.Hour))
	w.Sim.RunBilling(w.Now())
	charges := w.Sim.Charges(w.Sim.Subscription(subscription).Customer)
	renewal := charges[len(charges)-1]
	wantField(t, "the renewal is less", renewal.Amount < 8000, true)
	w.refund("", renewal.ID, renewal.Amount).want("would_succeed")
	w.refund("", upgrade, w.Sim.Charge(upgrade).Amount).want("x_already_credited")
}

func TestAlreadyCredited_WithoutPermissionToReadInvoiceItems(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, _ := w.invoicedCharge()
	w.Sim.Deny("invoice_item_read")
	w.refundAndDryRun("a renewal", charge, 1, "x_already_credited").wantNaming("Invoice items")
	w.refundAndDryRun("too much", charge, 5000, "amount_exceeds_refundable")
	w.refundAndDryRun("a one-off charge", w.charge(100), 100, "succeeded")

	billing := w.newReplica(t, merchantChooses(func(o *mapping.Options) { o.MeteredCancel = mapping.InvoiceUsage }))
	billing.cancel("at once", w.subscription(), false).want("succeeded")
	wantField(t, "invoice_now", w.Sim.RequestsTo(http.MethodDelete, "/")[0].Form.Get("invoice_now"), "true")
}

func TestAlreadyCredited_ByAMixedCreditNoteCountsOnlyItsPartAfterPayment(t *testing.T) {
	t.Parallel()
	for left, note := range map[int64]stripesim.CreditNote{4000: {RefundAmount: 1000}, 3000: {CreditAmount: 2000}} {
		w := newWorld(t)
		invoice := w.Sim.AddInvoice(stripesim.Invoice{Customer: w.Sim.AddCustomer(stripesim.Customer{}), Status: "open", Amount: 10000})
		charge := w.Sim.PayInvoicePart(invoice, 5000)
		note.Invoice, note.Amount = invoice, 5000+note.RefundAmount+note.CreditAmount
		w.Sim.AddCreditNote(note)
		w.Advance(time.Hour)
		wantField(t, "one more is refused", w.refund("", charge, left+1).Status, http.StatusUnprocessableEntity)
		w.refundAndDryRun("K", charge, left, "succeeded")
	}
}

func TestOpenInvoice_OfTheCustomerStopsACancellationAtOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	another := func(why stripesim.Unpaid) func(string) {
		return func(id string) { w.Sim.AddUnpaidRenewal(w.Sim.Resubscribe(id), why) }
	}
	for name, tc := range map[string]struct {
		add  func(subscription string)
		want string
	}{
		"another subscription is overdue":   {another(stripesim.Declined), "x_open_invoice"},
		"another one's invoice is untried":  {another(stripesim.Finalized), "x_open_invoice"},
		"another one's invoice was sent":    {another(stripesim.SentAndDue), "succeeded"},
		"Stripe has given up on another":    {another(stripesim.GivenUp), "succeeded"},
		"its own invoice is overdue":        {func(id string) { w.Sim.AddUnpaidRenewal(id, stripesim.Declined) }, "succeeded"},
		"another customer's one is overdue": {func(string) { w.overdueSubscription() }, "succeeded"},
		"a one-off invoice is open": {func(id string) {
			w.Sim.AddInvoice(stripesim.Invoice{Customer: w.Sim.Subscription(id).Customer, Status: "open", Amount: 100})
		}, "x_open_invoice"},
	} {
		for choice, want := range map[mapping.OpenInvoices]string{"refuse": tc.want, mapping.VoidOpenInvoices: tc.want, mapping.KeepOpenInvoices: "succeeded"} {
			subscription := w.subscription()
			tc.add(subscription)
			r := w.newReplica(t, merchantChooses(func(o *mapping.Options) { o.OpenInvoices = choice }))
			r.cancelAndDryRun(name+string(choice), subscription, false, want)
		}
	}
}

func TestOpenInvoice_IsVoidedOnlyIfThatGivesAwayAtMost31Days(t *testing.T) {
	t.Parallel()
	for left, want := range map[time.Duration]string{362 * day: "x_open_invoice", 31*day + time.Second: "x_open_invoice", 31 * day: "succeeded"} {
		for _, lines := range []int{0, 12} {
			w := newWorld(t, merchantChooses(func(o *mapping.Options) { o.OpenInvoices = mapping.VoidOpenInvoices }))
			subscription := w.subscriptionOf(stripesim.Price{Interval: "year"})
			invoice := w.Sim.AddUnpaidRenewal(subscription, stripesim.Declined)
			for range lines {
				w.Sim.AddInvoiceItem(stripesim.InvoiceItem{Subscription: subscription, Amount: 1, Invoice: invoice})
			}
			w.Set(w.Sim.Subscription(subscription).PeriodEnd.Add(-left))
			w.cancelAndDryRun("K", subscription, true, want)
			wantField(t, "voided", w.Sim.Invoice(invoice).Status == "void", want == "succeeded")
		}
	}
}

func TestPrepaid(t *testing.T) {
	t.Parallel()
	for _, hidden := range []bool{false, true} {
		w := newWorld(t)
		subscription := w.customersSubscription(stripesim.Subscription{HideBilledUntil: hidden})
		until := w.Now().AddDate(1, 0, 0)
		w.Sim.Prebill(subscription, until)
		w.cancelAndDryRun("with a year to come", subscription, true, "x_prepaid")
		w.cancel("", subscription, false).want("would_succeed")

		w.Set(until.Add(-day))
		w.Sim.RunBilling(w.Now())
		w.cancelAndDryRun("in the last period", subscription, true, "succeeded")
	}
}

func TestSubscriptionPaused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	paused := w.subscription()
	w.Sim.PauseSubscription(paused)
	w.cancelAndDryRun("at the period's end", paused, true, "x_subscription_paused")
	w.wantStripeWrites(0)
	w.cancelAndDryRun("at once", paused, false, "succeeded")
	w.cancelAndDryRun("paused collection", w.customersSubscription(stripesim.Subscription{PauseCollection: "void"}), true, "succeeded")
}
