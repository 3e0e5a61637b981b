package stripesim_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/stripe/stripe-go/v79"
)

// checkBilling is the part of [TestAssumptions] that is about invoices.
func (a account) checkBilling(t *testing.T) {
	t.Helper()
	t.Run("CreditNoteLinksARefundOnce", a.linkedRefund)
	t.Run("CreditNoteDoesNotStopARefund", a.refundAfterCredit)
	t.Run("CreditNoteOfAPaidInvoiceCannotBeVoided", a.voidPaidCredit)
	t.Run("FailedRefundCannotBeLinked", a.linkFailedRefund)
	t.Run("OpenInvoiceIsRetriedUntilTheSubscriptionEnds", a.retriesAfterCancelling)
	t.Run("VoidEndsRetriesAndPastDue", a.voidOverdue)
	t.Run("DeleteDropsPendingProrations", a.droppedProrations)
	t.Run("DeleteWithInvoiceNowBillsPendingProrations", a.billedProrations)
	t.Run("DeleteWithProrateAddsACredit", a.proratedDelete)
	t.Run("FreeDaysAreATrialThatStartsLater", a.freeDays)
	t.Run("InvoiceCopiesSubscriptionMetadataAndIsFoundByNumber", a.invoiceReferences)
	t.Run("InvoicedDowngradeGoesToTheBalance", a.invoicedDowngrade)
	t.Run("EachPartPaymentNamesItsInvoiceAndACreditNoteCanBeMixed", a.partPayments)
}

func (a account) invoice(t *testing.T, id string) *stripe.Invoice {
	t.Helper()
	return try(a.api.Invoices.Get(id, nil)).must(t)
}

// paidInvoice is for 10.00 USD.
func (a account) paidInvoice(t *testing.T) *stripe.Invoice {
	t.Helper()
	return a.invoice(t, a.subscribe(t, "error_if_incomplete").LatestInvoice.ID)
}

func (a account) link(invoice, refund string, amount int64) result[*stripe.CreditNote] {
	return try(a.api.CreditNotes.New(&stripe.CreditNoteParams{
		Invoice: &invoice, Refund: &refund, Amount: &amount, EmailType: new("none"), Metadata: map[string]string{"key": "k"},
	}))
}

func (a account) credit(invoice string, amount int64) result[*stripe.CreditNote] {
	return try(a.api.CreditNotes.New(&stripe.CreditNoteParams{Invoice: &invoice, Amount: &amount, CreditAmount: &amount}))
}

func (a account) linkedRefund(t *testing.T) {
	in := a.paidInvoice(t)
	made := try(refund(a.api, in.Charge.ID, 400, "")).must(t)
	equal(t, "credited by a bare refund", a.invoice(t, in.ID).PostPaymentCreditNotesAmount, 0)
	a.link(in.ID, made.ID, 500).fails(t, 400, "")
	a.link(in.ID, made.ID, 400).must(t)
	a.link(in.ID, made.ID, 400).fails(t, 400, "")

	equal(t, "credited", a.invoice(t, in.ID).PostPaymentCreditNotesAmount, 400)
	equal(t, "refunds", each(a.refunds(t, in.Charge.ID), refundID), []string{made.ID})
	notes := drain[stripe.CreditNote](a.api.CreditNotes.List(&stripe.CreditNoteListParams{Invoice: &in.ID, Expand: []*string{new("data.refund")}})).must(t)
	equal(t, "credit notes", each(notes, func(n *stripe.CreditNote) string {
		return fmt.Sprintf("%s %d %d %s", n.Type, n.Total, n.Refund.Amount, n.Metadata["key"])
	}), []string{"post_payment 400 400 k"})
}

// Stripe's docs leave open whether the refund is allowed. The simulator takes the worst case.
func (a account) refundAfterCredit(t *testing.T) {
	in := a.paidInvoice(t)
	a.credit(in.ID, 700).must(t)
	try(a.api.CreditNotes.New(&stripe.CreditNoteParams{Invoice: &in.ID, Amount: new(int64(300)), OutOfBandAmount: new(int64(300))})).must(t)
	equal(t, "credited", a.invoice(t, in.ID).PostPaymentCreditNotesAmount, 1000)
	equal(t, "balance", try(a.api.Customers.Get(in.Customer.ID, nil)).must(t).Balance, -700)
	made := try(refund(a.api, in.Charge.ID, 1000, "")).must(t)
	a.link(in.ID, made.ID, 1000).fails(t, 400, "")
}

func (a account) voidPaidCredit(t *testing.T) {
	note := a.credit(a.paidInvoice(t).ID, 100).must(t)
	try(a.api.CreditNotes.VoidCreditNote(note.ID, nil)).fails(t, 400, "")
}

func (a account) linkFailedRefund(t *testing.T) {
	in := a.invoice(t, try(a.api.Subscriptions.New(&stripe.SubscriptionParams{
		Customer: new(a.payer(t, "pm_card_refundFail")),
		Items:    []*stripe.SubscriptionItemsParams{{Price: a.monthlyPrice(t, 1000)}},
	})).must(t).LatestInvoice.ID)
	made := try(refund(a.api, in.Charge.ID, 400, "")).must(t)
	a.eventually(t, "the refund to fail", func() bool { return a.refunds(t, in.Charge.ID)[0].Status == "failed" })
	a.link(in.ID, made.ID, 400).fails(t, 400, "")
}

// pastDue ends a trial on a card that is declined. The sandbox must have retries turned on.
func (a account) pastDue(t *testing.T) *stripe.Subscription {
	t.Helper()
	sub := try(a.api.Subscriptions.New(&stripe.SubscriptionParams{
		Customer:        new(a.payer(t, "pm_card_chargeCustomerFail")),
		Items:           []*stripe.SubscriptionItemsParams{{Price: a.monthlyPrice(t, 1000)}},
		TrialPeriodDays: new(int64(7)),
	})).must(t)
	try(a.api.Subscriptions.Update(sub.ID, &stripe.SubscriptionParams{TrialEndNow: new(true)})).must(t)
	a.eventually(t, "the payment to fail", func() bool {
		sub = try(a.api.Subscriptions.Get(sub.ID, nil)).must(t)
		return sub.Status == "past_due"
	})
	return sub
}

func collection(in *stripe.Invoice) string {
	return fmt.Sprintf("%s attempts=%d auto_advance=%t retry=%t", in.Status, in.AttemptCount, in.AutoAdvance, in.NextPaymentAttempt > 0)
}

func (a account) retriesAfterCancelling(t *testing.T) {
	sub := a.pastDue(t)
	try(a.api.Subscriptions.Update(sub.ID, atPeriodEnd())).must(t)
	equal(t, "once set to cancel", collection(a.invoice(t, sub.LatestInvoice.ID)), "open attempts=1 auto_advance=true retry=true")
	a.stampedDelete(t, sub.ID)
	equal(t, "once ended", collection(a.invoice(t, sub.LatestInvoice.ID)), "open attempts=1 auto_advance=false retry=false")
}

func (a account) voidOverdue(t *testing.T) {
	sub := a.pastDue(t)
	try(a.api.Subscriptions.Update(sub.ID, atPeriodEnd())).must(t)
	voided := try(a.api.Invoices.VoidInvoice(sub.LatestInvoice.ID, nil)).must(t)
	equal(t, "invoice", collection(voided), "void attempts=1 auto_advance=false retry=false")
	try(a.api.Invoices.VoidInvoice(voided.ID, nil)).fails(t, 400, "")
	sub = try(a.api.Subscriptions.Get(sub.ID, nil)).must(t)
	equal(t, "status and flag", fmt.Sprintf("%s %t", sub.Status, sub.CancelAtPeriodEnd), "active true")
}

func (a account) invoiceItems(t *testing.T, sub *stripe.Subscription, pending bool) []*stripe.InvoiceItem {
	t.Helper()
	return drain[stripe.InvoiceItem](a.api.InvoiceItems.List(&stripe.InvoiceItemListParams{Customer: &sub.Customer.ID, Pending: &pending})).must(t)
}

// upgradeAndDelete returns how many prorations are then pending, and how many were billed.
func (a account) upgradeAndDelete(t *testing.T, invoiceNow, prorate bool) []int {
	t.Helper()
	sub := a.subscribe(t, "error_if_incomplete")
	try(a.api.Subscriptions.Update(sub.ID, &stripe.SubscriptionParams{
		Items: []*stripe.SubscriptionItemsParams{{ID: &sub.Items.Data[0].ID, Price: a.monthlyPrice(t, 3000)}},
	})).must(t)
	equal(t, "prorations of the subscription", each(a.invoiceItems(t, sub, true), func(item *stripe.InvoiceItem) bool {
		return item.Proration && item.Subscription.ID == sub.ID
	}), []bool{true, true})
	try(a.api.Subscriptions.Cancel(sub.ID, &stripe.SubscriptionCancelParams{InvoiceNow: &invoiceNow, Prorate: &prorate})).must(t)
	return []int{len(a.invoiceItems(t, sub, true)), len(a.invoiceItems(t, sub, false))}
}

func (a account) droppedProrations(t *testing.T) {
	equal(t, "pending, billed", a.upgradeAndDelete(t, false, false), []int{0, 0})
}

func (a account) billedProrations(t *testing.T) {
	equal(t, "pending, billed", a.upgradeAndDelete(t, true, false), []int{0, 2})
}

func (a account) proratedDelete(t *testing.T) {
	equal(t, "pending, billed", a.upgradeAndDelete(t, false, true), []int{3, 0})
	equal(t, "pending, billed with invoice_now", a.upgradeAndDelete(t, true, true), []int{0, 3})
}

func (a account) freeDays(t *testing.T) {
	sub := a.subscribe(t, "error_if_incomplete")
	a.pause()
	until := sub.CurrentPeriodEnd + 10*int64(day.Seconds())
	sub = try(a.api.Subscriptions.Update(sub.ID, &stripe.SubscriptionParams{TrialEnd: &until, ProrationBehavior: new("none")})).must(t)
	equal(t, "status", sub.Status, "trialing")
	equal(t, "trial began after the subscription", sub.TrialStart > sub.StartDate, true)
	equal(t, "period's end", sub.CurrentPeriodEnd, until)
	in := a.invoice(t, sub.LatestInvoice.ID)
	equal(t, "invoice", fmt.Sprintf("%s %s %d", in.BillingReason, in.Status, in.Total), "subscription_update paid 0")
}

func (a account) invoiceReferences(t *testing.T) {
	in := a.paidInvoice(t)
	equal(t, "the subscription's metadata", in.SubscriptionDetails.Metadata, map[string]string{"order_id": "1001"})
	equal(t, "its own", len(in.Metadata), 0)
	a.eventually(t, "Search to find the invoice", func() bool {
		return slices.Contains(searchInvoices(a.api, fmt.Sprintf("number:%q", in.Number)).must(t), in.ID)
	})
}

func (a account) invoicedDowngrade(t *testing.T) {
	sub := a.subscribe(t, "error_if_incomplete")
	sub = try(a.api.Subscriptions.Update(sub.ID, &stripe.SubscriptionParams{
		Items:             []*stripe.SubscriptionItemsParams{{ID: &sub.Items.Data[0].ID, Price: a.monthlyPrice(t, 400)}},
		ProrationBehavior: new("always_invoice"),
	})).must(t)
	in := a.invoice(t, sub.LatestInvoice.ID)
	equal(t, "invoice", fmt.Sprintf("%s %s credit=%t due=%d", in.BillingReason, in.Status, in.Total < 0, in.AmountDue), "subscription_update paid credit=true due=0")
	equal(t, "balance", try(a.api.Customers.Get(sub.Customer.ID, nil)).must(t).Balance, in.Total)
	equal(t, "prorations for the rest of the period", each(in.Lines.Data, func(line *stripe.InvoiceLineItem) bool {
		return line.Proration && line.Type == "invoiceitem" && line.Period.End == sub.CurrentPeriodEnd
	}), []bool{true, true})
	equal(t, "billed items", each(a.invoiceItems(t, sub, false), func(item *stripe.InvoiceItem) string { return item.Invoice.ID }), []string{in.ID, in.ID})
}

func (a account) partPayments(t *testing.T) {
	customer := a.customer(t, &stripe.CustomerParams{Email: new("assumptions@example.com")})
	id := try(a.api.Subscriptions.New(&stripe.SubscriptionParams{
		Customer:         &customer,
		Items:            []*stripe.SubscriptionItemsParams{{Price: a.monthlyPrice(t, 25000)}},
		CollectionMethod: new("send_invoice"),
		DaysUntilDue:     new(int64(30)),
	})).must(t).LatestInvoice.ID
	try(a.api.Invoices.FinalizeInvoice(id, nil)).must(t)
	var charges []string
	for range 2 {
		params := payment("pm_card_visa")
		params.Customer = &customer
		intent, attach := try(a.api.PaymentIntents.New(params)).must(t), newerVersion()
		attach.AddExtra("payment_intent", intent.ID)
		noError(t, a.api.Invoices.B.Call(http.MethodPost, "/v1/invoices/"+id+"/attach_payment", a.api.Invoices.Key, &attach, new(stripe.APIResource)))
		charges = append(charges, intent.LatestCharge.ID)
	}
	for _, charge := range charges {
		equal(t, "the charge's invoice", rawField(t, try(a.api.Charges.Get(charge, nil)).must(t).LastResponse.RawJSON, "invoice"), strconv.Quote(id))
	}

	made := try(a.api.CreditNotes.New(&stripe.CreditNoteParams{
		Params: newerVersion(), Invoice: &id, Amount: new(int64(6000)), CreditAmount: new(int64(1000)), EmailType: new("none"),
	})).must(t)
	raw := try(a.api.CreditNotes.Get(made.ID, nil)).must(t).LastResponse.RawJSON
	equal(t, "credit note", each([]string{"type", "pre_payment_amount", "post_payment_amount"}, func(field string) string {
		return rawField(t, raw, field)
	}), []string{`"mixed"`, "5000", "1000"})
}
