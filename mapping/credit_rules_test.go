package mapping

import (
	"slices"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

func TestNoteCredit_CountsOnlyWhatNoRefundGaveBack(t *testing.T) {
	t.Parallel()
	refund := &stripe.Refund{ID: "re_1", Amount: 500}
	for name, tc := range map[string]struct {
		onInvoice int64
		note      stripe.CreditNote
		want      int64
	}{
		"a void note":                         {0, stripe.CreditNote{Status: "void", Type: "post_payment", Amount: 300}, 0},
		"a note smaller than its refund":      {500, stripe.CreditNote{Type: "post_payment", Amount: 300, Refund: refund}, 200},
		"a mixed note that the invoice lacks": {0, stripe.CreditNote{Type: "mixed", Amount: 300, Refund: refund}, 0},
	} {
		f := RefundFacts{CreditNotes: []*stripe.CreditNote{&tc.note}}
		f.Charge, f.Refunds = &stripe.Charge{Invoice: &stripe.Invoice{PostPaymentCreditNotesAmount: tc.onInvoice}}, []*stripe.Refund{refund}
		wantEqual(t, name, f.noteCredit(), tc.want)
	}
}

func invoiceWith(lines ...*stripe.InvoiceLineItem) *stripe.Invoice {
	return &stripe.Invoice{ID: "in_1", Subscription: &stripe.Subscription{ID: "sub_1"}, Lines: &stripe.InvoiceLineItemList{Data: lines}}
}

func lineOf(start, end int64) *stripe.InvoiceLineItem {
	return &stripe.InvoiceLineItem{Type: "subscription", Period: &stripe.Period{Start: start, End: end}}
}

func TestPaidPeriod_SpansTheLinesThatPayInAdvance(t *testing.T) {
	t.Parallel()
	metered, oneOff, carried := lineOf(1, 10), lineOf(2, 99), lineOf(3, 10)
	metered.Price = &stripe.Price{Recurring: &stripe.PriceRecurring{UsageType: "metered"}}
	oneOff.Type, carried.Proration = "invoiceitem", true
	period, known := PaidPeriod(invoiceWith(metered, oneOff, carried, &stripe.InvoiceLineItem{Type: "subscription"}, lineOf(12, 20), lineOf(10, 40), lineOf(11, 30)))
	if !known || period.Start != 10 || period.End != 40 {
		t.Errorf("got %+v", period)
	}
	standalone := invoiceWith(lineOf(10, 40))
	standalone.Subscription = nil
	if _, known := PaidPeriod(standalone); known {
		t.Error("an invoice of no subscription has a period")
	}

	f := RefundFacts{InvoiceItems: []*stripe.InvoiceItem{{Proration: true, Amount: -5, Subscription: &stripe.Subscription{ID: "sub_1"}}}}
	f.Charge = &stripe.Charge{Invoice: invoiceWith(lineOf(10, 40))}
	wantEqual(t, "a proration with no period", f.prorationCredit(), 0)
}

func TestUnpaidTime_IsWhatIsStillToCome(t *testing.T) {
	t.Parallel()
	s := &stripe.Subscription{CurrentPeriodEnd: 100}
	wantEqual(t, "with no lines", UnpaidTime(&stripe.Invoice{}, s, time.Unix(40, 0)), time.Minute)
	wantEqual(t, "once it is over", UnpaidTime(invoiceWith(lineOf(10, 30)), s, time.Unix(40, 0)), 0)
}

func TestInvoices_CountOnlyWhileStripeCollectsThem(t *testing.T) {
	t.Parallel()
	for _, status := range []stripe.InvoiceStatus{"draft", "open", "paid", "uncollectible", "void"} {
		invoice := &stripe.Invoice{Status: status, Attempted: true, NextPaymentAttempt: 1, AmountDue: 1, CollectionMethod: "charge_automatically"}
		wantEqual(t, "overdue when "+string(status), overdue(invoice, &stripe.Subscription{}, time.Unix(checkedAt, 0)), status == "open")
		wantEqual(t, "charged when "+string(status), chargedAutomatically(invoice), status == "open")
	}
}

func TestPrepaid_ByEitherField(t *testing.T) {
	t.Parallel()
	for raw, want := range map[string]bool{
		`{"items":{"data":[{"billed_until":100}]},"billing_schedules":[{"bill_until":{"computed_timestamp":100}}]}`:    false,
		`{"items":{"data":[{"billed_until":101},{}]},"billing_schedules":[{"bill_until":{"computed_timestamp":100}}]}`: true,
		`{"billing_schedules":[{"bill_until":{}}]}`: true,
	} {
		s := &stripe.Subscription{CurrentPeriodEnd: 100}
		s.LastResponse = &stripe.APIResponse{RawJSON: []byte(raw)}
		wantEqual(t, raw, prepaid(s), want)
	}
}

func TestLookBack_OfEachKindOfChange(t *testing.T) {
	t.Parallel()
	from := time.Unix(checkedAt-60, 0)
	f := RefundFacts{}
	f.Charge, f.Refunds = &stripe.Charge{Amount: 100, Captured: true}, []*stripe.Refund{{Amount: 10, Status: "pending", Created: checkedAt}}
	wantEqual(t, "a pending refund by hand", f.refundedByHandSince(from), true)
	wantEqual(t, "an invoice with no transitions", paidLateSince(&stripe.Invoice{}, from), false)

	s := activeSubscription()
	s.LatestInvoice = &stripe.Invoice{Created: 1, StatusTransitions: &stripe.InvoiceStatusTransitions{PaidAt: checkedAt}}
	for _, atPeriodEnd := range []bool{false, true} {
		p := Options{}.CheckCancel(CancelFacts{Subscription: s, LookBackFrom: from}, "K", contract.Mutation{AtPeriodEnd: atPeriodEnd})
		wantEqual(t, "a late payment", slices.Contains(codesOf(p), contract.SubscriptionChanged), !atPeriodEnd)
	}
}

func TestCancelAtOnce_KeepAllowsAnotherOpenInvoice(t *testing.T) {
	t.Parallel()
	f := CancelFacts{Subscription: activeSubscription(), OpenInvoices: []*stripe.Invoice{{Status: "open", AutoAdvance: true, AmountDue: 1, CollectionMethod: "charge_automatically"}}}
	wantEqual(t, "the refusals", codesOf(Options{OpenInvoices: KeepOpenInvoices}.CheckCancel(f, "K", contract.Mutation{})), nil)
}

func TestStamps_OfUnusualCancellations(t *testing.T) {
	t.Parallel()
	wantEqual(t, "a key that looks derived", SentFor("chargeless-resend-1:x", "chargeless-resend-1:x"), true)
	wantEqual(t, "made at its end", CancelEffect(&stripe.Subscription{CanceledAt: 10, EndedAt: 20}, "K", contract.Mutation{}).CreatedAt, 20)
}
