package mapping

import (
	"testing"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

const checkedAt = 1_800_000_000

func codesOf(p Precheck) (codes []contract.Code) {
	for _, r := range p.Refusals {
		codes = append(codes, r.Code)
	}
	return codes
}

func TestCheckRefund(t *testing.T) {
	t.Parallel()
	type facts = RefundFacts
	refund := func(id string, amount, created int64, status stripe.RefundStatus, key string) *stripe.Refund {
		return &stripe.Refund{ID: id, Amount: amount, Created: created, Status: status, Metadata: map[string]string{keyField: key}}
	}
	note := func(amount int64, refund string) *stripe.CreditNote {
		n := &stripe.CreditNote{Amount: amount, Type: "post_payment", Status: "issued"}
		if refund != "" {
			n.Refund = &stripe.Refund{ID: refund}
		}
		return n
	}
	credited := func(total int64, notes ...*stripe.CreditNote) func(*facts) {
		return func(f *facts) {
			f.Charge.Invoice, f.CreditNotes = &stripe.Invoice{PostPaymentCreditNotesAmount: total}, notes
			f.Refunds = []*stripe.Refund{refund("re_1", 2000, 1, "succeeded", "")}
		}
	}
	retried := func(refunds ...*stripe.Refund) func(*facts) {
		return func(f *facts) {
			f.Retry, f.Refunds = &Retry{ReceivedAt: time.Unix(checkedAt, 0)}, refunds
		}
	}
	disputed := func(disputes ...*stripe.Dispute) func(*facts) {
		return func(f *facts) { f.Charge.Disputed, f.Disputes = true, disputes }
	}
	for name, tc := range map[string]struct {
		change func(*facts)
		want   []contract.Code
	}{
		"a note that is a refund":           {credited(2000, note(2000, "re_1")), nil},
		"a note that is another's refund":   {credited(2001, note(2001, "re_9")), []contract.Code{"x_already_credited"}},
		"a note that leaves exactly enough": {credited(2000, note(2000, "")), nil},
		"a note newer than the invoice":     {credited(1, note(1, ""), note(2000, "")), []contract.Code{"x_already_credited"}},
		"a void note":                       {credited(1, note(1, ""), &stripe.CreditNote{Amount: 4000, Status: "void"}), nil},
		"a note from before payment":        {credited(1, note(1, ""), &stripe.CreditNote{Amount: 4000, Type: "pre_payment"}), nil},
		"too much, with no credit": {
			func(f *facts) { f.Refunds = []*stripe.Refund{refund("re_1", 4001, 1, "succeeded", "")} }, []contract.Code{"amount_exceeds_refundable"},
		},
		"a pending refund by hand, before one of ours": {func(f *facts) {
			f.Refunds = []*stripe.Refund{refund("re_2", 1, checkedAt, "pending", ""), refund("re_1", 1, checkedAt, "pending", "ours")}
		}, []contract.Code{"x_refund_pending"}},

		"a refund by hand at its receipt": {retried(refund("re_1", 1, checkedAt, "succeeded", "")), []contract.Code{"x_refunded_meanwhile"}},
		"an older refund by hand":         {retried(refund("re_1", 1, checkedAt-1, "succeeded", "")), nil},
		"a newer one of ours":             {retried(refund("re_1", 1, checkedAt+1, "succeeded", "ours")), nil},
		"a newer one that failed":         {retried(refund("re_1", 1, checkedAt+1, "failed", "")), []contract.Code{"x_earlier_refund_failed"}},
		"one of ours that was canceled":   {retried(refund("re_1", 1, 1, "canceled", "ours")), []contract.Code{"x_earlier_refund_failed"}},

		"disputed, with no dispute listed": {disputed(), []contract.Code{"x_dispute_open"}},
		"a dispute lost":                   {disputed(&stripe.Dispute{Status: "lost"}), []contract.Code{"not_refundable"}},
		"lost, and still refundable":       {disputed(&stripe.Dispute{Status: "lost", IsChargeRefundable: true}), nil},

		"a transfer that is not made yet": {
			func(f *facts) { f.Charge.TransferData, f.Charge.TransferGroup = &stripe.ChargeTransferData{}, "group" }, []contract.Code{"x_connect_transfer"},
		},
		"a transfer alone":           {func(f *facts) { f.Charge.Transfer, f.Charge.TransferGroup = &stripe.Transfer{}, "group" }, []contract.Code{"x_connect_transfer"}},
		"a fee that is not made yet": {func(f *facts) { f.Charge.ApplicationFeeAmount = 1 }, []contract.Code{"x_connect_transfer"}},
		"a fee alone":                {func(f *facts) { f.Charge.ApplicationFee = &stripe.ApplicationFee{} }, []contract.Code{"x_connect_transfer"}},
	} {
		f := facts{Now: time.Unix(checkedAt, 0)}
		f.Charge = &stripe.Charge{ID: "ch_1", Amount: 5000, Currency: "usd", Status: "succeeded", Captured: true}
		tc.change(&f)
		got := Options{}.CheckRefund(f, "K", contract.Mutation{Amount: contract.Money{AmountMinor: 1000, Currency: "USD"}})
		wantEqual(t, name, codesOf(got), tc.want)
		wantEqual(t, name+": follow-ups", got.FollowUps, nil)
	}
}

func activeSubscription(items ...*stripe.SubscriptionItem) *stripe.Subscription {
	return &stripe.Subscription{ID: "sub_1", Status: "active", CurrentPeriodEnd: checkedAt + 1000, Items: &stripe.SubscriptionItemList{Data: items}}
}

func TestCheckCancel_WhichInvoicesWouldBeCollected(t *testing.T) {
	t.Parallel()
	type invoice = stripe.Invoice
	const automatic, sent = stripe.InvoiceCollectionMethodChargeAutomatically, stripe.InvoiceCollectionMethodSendInvoice
	for name, tc := range map[string]struct {
		invoice invoice
		pastDue bool
		refused bool
	}{
		"advanced automatically":            {invoice{Status: "open", AutoAdvance: true, Attempted: true}, false, true},
		"with a retry to come":              {invoice{Status: "open", NextPaymentAttempt: 1, AttemptCount: 1}, false, true},
		"of a past_due one":                 {invoice{Status: "open", Attempted: true}, true, true},
		"given up on":                       {invoice{Status: "open", Attempted: true}, false, false},
		"never attempted":                   {invoice{Status: "open", AutoAdvance: true}, false, false},
		"finalised, and not yet tried":      {invoice{Status: "open", AutoAdvance: true, AmountDue: 1, CollectionMethod: automatic}, false, true},
		"finalised, with its first try set": {invoice{Status: "open", NextPaymentAttempt: 1, AmountDue: 1, CollectionMethod: automatic}, false, true},
		"finalised, and being paid": {
			invoice{Status: "open", AutoAdvance: true, AmountDue: 1, CollectionMethod: automatic, PaymentIntent: &stripe.PaymentIntent{Status: "processing"}}, false, false,
		},
		"paid meanwhile":            {invoice{Status: "paid", AutoAdvance: true, Attempted: true}, false, false},
		"sent, with no due date":    {invoice{Status: "open", CollectionMethod: sent}, false, false},
		"a draft":                   {invoice{Status: "draft", AutoAdvance: true, AmountDue: 1, CollectionMethod: automatic}, false, true},
		"a draft that is held":      {invoice{Status: "draft", AmountDue: 1, CollectionMethod: automatic}, false, false},
		"a draft of nothing":        {invoice{Status: "draft", AutoAdvance: true, CollectionMethod: automatic}, false, false},
		"a draft that will be sent": {invoice{Status: "draft", AutoAdvance: true, AmountDue: 1, CollectionMethod: sent}, false, false},
		"a draft paid meanwhile":    {invoice{Status: "paid", Attempted: true, AutoAdvance: true, AmountDue: 1, CollectionMethod: automatic}, false, false},
	} {
		both := []*invoice{&tc.invoice}
		f := CancelFacts{Subscription: activeSubscription(), OpenInvoices: both, Drafts: both, Now: time.Unix(checkedAt, 0)}
		if tc.pastDue {
			f.Subscription.Status = "past_due"
		}
		request := contract.Mutation{AtPeriodEnd: true}
		wantEqual(t, name, len(Options{}.CheckCancel(f, "K", request).Refusals) > 0, tc.refused)
		wantEqual(t, name+", with keep", codesOf(Options{OpenInvoices: KeepOpenInvoices}.CheckCancel(f, "K", request)), nil)
	}
}

func TestCheckCancel_OnlyThisSubscriptionsProrationsCount(t *testing.T) {
	t.Parallel()
	f := CancelFacts{Subscription: activeSubscription(), PendingItems: []*stripe.InvoiceItem{
		{Proration: true, Amount: 1},
		{Proration: true, Subscription: &stripe.Subscription{ID: "sub_1"}},
		{Proration: true, Amount: 1, Subscription: &stripe.Subscription{ID: "sub_2"}},
	}}
	wantEqual(t, "refusals", codesOf(Options{}.CheckCancel(f, "K", contract.Mutation{})), nil)

	f.PendingItems[1].Amount = 1
	forgiven := Options{MeteredCancel: ForgiveUsage}.CheckCancel(f, "K", contract.Mutation{})
	wantEqual(t, "forgiven", codesOf(forgiven), nil)
	wantEqual(t, "billed", forgiven.Writes[0].Form.Get("invoice_now"), "false")
}

func TestCheckCancel_SnapshotIsOfThePeriodAndTheItems(t *testing.T) {
	t.Parallel()
	item := func(price string, quantity int64) *stripe.SubscriptionItem {
		return &stripe.SubscriptionItem{Price: &stripe.Price{ID: price}, Quantity: quantity}
	}
	first := Options{}.CheckCancel(CancelFacts{Subscription: activeSubscription(item("a", 1), item("b", 1), &stripe.SubscriptionItem{})}, "K", contract.Mutation{})
	longer := activeSubscription(item("a", 1), item("b", 1))
	longer.CurrentPeriodEnd++
	for name, tc := range map[string]struct {
		now     *stripe.Subscription
		changed bool
	}{
		"in another order": {activeSubscription(item("b", 1), item("a", 1)), false},
		"another price":    {activeSubscription(item("a", 1), item("c", 1)), true},
		"another quantity": {activeSubscription(item("a", 2), item("b", 1)), true},
		"another period":   {longer, true},
	} {
		f := CancelFacts{Subscription: tc.now, Retry: &Retry{Snapshot: first.Snapshot}}
		wantEqual(t, name, len(Options{}.CheckCancel(f, "K", contract.Mutation{}).Refusals) == 1, tc.changed)
	}
}

func TestCheckCancel_WithNoSnapshotGoesByThePeriodsStart(t *testing.T) {
	t.Parallel()
	for start, want := range map[int64][]contract.Code{checkedAt: nil, checkedAt + 1: {"x_subscription_changed"}} {
		f := CancelFacts{Subscription: activeSubscription(), Retry: &Retry{ReceivedAt: time.Unix(checkedAt, 0)}}
		f.Subscription.CurrentPeriodStart = start
		wantEqual(t, "refusals", codesOf(Options{}.CheckCancel(f, "K", contract.Mutation{})), want)
	}
}

func TestCheckCancel_NoGuardAppliesToAnEndedSubscription(t *testing.T) {
	t.Parallel()
	f := CancelFacts{Subscription: &stripe.Subscription{Status: "canceled"}, Retry: &Retry{}, ChangedSinceReceipt: true}
	wantEqual(t, "refusals", codesOf(Options{}.CheckCancel(f, "K", contract.Mutation{})), []contract.Code{contract.AlreadyCanceled})
}
