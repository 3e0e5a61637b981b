package mapping

import (
	"slices"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

// refusalRow is a row of docs/refusals.md, and a change to the facts that makes it apply.
type refusalRow[F any] struct {
	code  contract.Code
	apply func(*F)
	// yieldsTo is a later row that cannot apply together with this one.
	yieldsTo contract.Code
}

// wantFirstRowGiven checks each row alone, and with each row after it.
func wantFirstRowGiven[F any](t *testing.T, rows []refusalRow[F], fresh func() F, check func(F) Precheck) {
	t.Helper()
	wantEqual(t, "with no row", codesOf(check(fresh())), nil)
	for i, first := range rows {
		for j, later := range rows[i:] {
			facts := fresh()
			if j > 0 {
				later.apply(&facts)
			}
			first.apply(&facts)
			want := first.code
			if first.yieldsTo == later.code {
				want = later.code
			}
			if got := codesOf(check(facts)); slices.Index(got, want) != 0 {
				t.Errorf("row %d (%s) with row %d (%s) gave %v", i, first.code, i+j, later.code, got)
			}
		}
	}
}

func TestRefusalOrder_OfARefund(t *testing.T) {
	t.Parallel()
	type facts struct {
		RefundFacts
		asked contract.Money
	}
	disputed := func(status stripe.DisputeStatus) func(*facts) {
		return func(f *facts) {
			f.Charge.Disputed, f.Disputes = true, append(f.Disputes, &stripe.Dispute{Status: status})
		}
	}
	refunded := func(amount int64, status stripe.RefundStatus, key string) func(*facts) {
		return func(f *facts) {
			f.Refunds = append(f.Refunds, &stripe.Refund{Amount: amount, Status: status, Created: checkedAt - 7200, Metadata: map[string]string{keyField: key}})
		}
	}
	flagged := func(name string) func(*facts) { return func(f *facts) { f.Charge.Customer.Metadata[name] = "true" } }
	wantFirstRowGiven(t, []refusalRow[facts]{
		{code: "currency_mismatch", apply: func(f *facts) { f.Charge.Currency = "bhd" }},
		{code: "not_refundable", apply: func(f *facts) { f.Charge.Status, f.Charge.Captured = "failed", false }},
		{code: "not_refundable", apply: func(f *facts) { f.Charge.PaymentMethodDetails = &stripe.ChargePaymentMethodDetails{Type: "oxxo"} }},
		{code: "not_refundable", apply: disputed("lost")},
		{code: "x_payment_pending", apply: func(f *facts) { f.Charge.Status = "pending" }},
		{code: "x_payment_pending", apply: func(f *facts) { f.Charge.Captured = false }},
		// A dispute blocks nothing on a charge with nothing left.
		{code: "x_dispute_open", apply: disputed("needs_response"), yieldsTo: "already_refunded"},
		{code: "x_refund_pending", apply: refunded(10, "pending", "")},
		{code: "x_refund_pending", apply: refunded(10, "requires_action", "")},
		{code: "already_refunded", apply: refunded(5000, "succeeded", "ours")},
		{code: "amount_exceeds_refundable", apply: refunded(4500, "succeeded", "ours")},
		{code: "merchant_hold", apply: flagged("chargeless_hold")},
		{code: "account_restricted", apply: flagged("chargeless_restricted")},
		{code: "x_amount_not_representable", apply: func(f *facts) { f.asked.AmountMinor++ }},
		{code: "x_connect_transfer", apply: func(f *facts) { f.Charge.Transfer = &stripe.Transfer{} }},
		{code: "x_connect_transfer", apply: func(f *facts) { f.Charge.TransferGroup = "order_1" }},
		{code: "x_refunded_meanwhile", apply: func(f *facts) {
			f.LookBackFrom, f.Refunds = f.Now.Add(-time.Minute), append(f.Refunds, &stripe.Refund{Amount: 10, Status: "succeeded", Created: checkedAt})
		}},
		{code: "x_earlier_refund_failed", apply: refunded(10, "failed", "ours")},
		{code: "x_earlier_refund_failed", apply: refunded(10, "canceled", "")},
		{code: "x_already_credited", apply: func(f *facts) { f.ItemsDenied = true }},
	}, func() (f facts) {
		f.Now, f.asked = time.Unix(checkedAt, 0), contract.Money{AmountMinor: 1000, Currency: "KWD"}
		f.Charge = &stripe.Charge{Amount: 5000, Currency: "kwd", Status: "succeeded", Captured: true, Customer: &stripe.Customer{Metadata: map[string]string{}}}
		return f
	}, func(f facts) Precheck {
		return Options{}.CheckRefund(f.RefundFacts, "K", contract.Mutation{Amount: f.asked})
	})
}

func TestRefusalOrder_OfACancellation(t *testing.T) {
	t.Parallel()
	type (
		facts = CancelFacts
		rows  = []refusalRow[facts]
	)
	in := func(status stripe.SubscriptionStatus) func(*facts) {
		return func(f *facts) { f.Subscription.Status = status }
	}
	flagged := func(name string) func(*facts) {
		return func(f *facts) { f.Subscription.Customer.Metadata[name] = "true" }
	}
	item := func(r stripe.PriceRecurring) *stripe.SubscriptionItem {
		return &stripe.SubscriptionItem{Price: &stripe.Price{Recurring: &r}}
	}
	with := func(r stripe.PriceRecurring) func(*facts) {
		return func(f *facts) { f.Subscription.Items.Data = append(f.Subscription.Items.Data, item(r)) }
	}
	ended := rows{{code: "already_canceled", apply: in("canceled")}, {code: "already_canceled", apply: in("incomplete_expired")}}
	held := rows{{code: "merchant_hold", apply: flagged("chargeless_hold")}, {code: "account_restricted", apply: flagged("chargeless_restricted")}}
	justRenewed := refusalRow[facts]{code: "x_subscription_changed", apply: func(f *facts) {
		f.LookBackFrom, f.Subscription.CurrentPeriodStart = time.Unix(checkedAt-60, 0), checkedAt
	}}
	for atPeriodEnd, order := range map[bool]rows{
		false: slices.Concat(ended, held, rows{
			{code: "x_unbilled_usage", apply: with(stripe.PriceRecurring{Interval: "month", IntervalCount: 1, UsageType: "metered"})},
			{code: "x_unbilled_usage", apply: func(f *facts) { f.ItemsDenied = true }},
			{code: "x_open_invoice", apply: func(f *facts) {
				f.OpenInvoices = []*stripe.Invoice{{Status: "open", AutoAdvance: true, AmountDue: 1, CollectionMethod: "charge_automatically"}}
			}},
			justRenewed,
		}),
		true: slices.Concat(ended, rows{
			{code: "already_canceled", apply: func(f *facts) { f.Subscription.CancelAtPeriodEnd = true }},
			{code: "already_canceled", apply: func(f *facts) { f.Subscription.CancelAt = f.Subscription.CurrentPeriodEnd }},
			{code: "x_payment_pending", apply: in("incomplete")},
		}, held, rows{
			{code: "x_mixed_intervals", apply: with(stripe.PriceRecurring{Interval: "year", IntervalCount: 1})},
			{code: "x_managed_by_schedule", apply: func(f *facts) { f.Subscription.Schedule = &stripe.SubscriptionSchedule{} }},
			{code: "x_open_invoice", apply: func(f *facts) {
				f.Drafts = []*stripe.Invoice{{Status: "draft", AutoAdvance: true, AmountDue: 1, CollectionMethod: "charge_automatically"}}
			}},
			{code: "x_subscription_paused", apply: in("paused")},
			justRenewed,
		}),
	} {
		wantFirstRowGiven(t, order, func() facts {
			s := activeSubscription(item(stripe.PriceRecurring{Interval: "month", IntervalCount: 1}))
			s.Customer = &stripe.Customer{Metadata: map[string]string{}}
			return facts{Subscription: s, Now: time.Unix(checkedAt, 0)}
		}, func(f facts) Precheck {
			return Options{}.CheckCancel(f, "K", contract.Mutation{AtPeriodEnd: atPeriodEnd})
		})
	}
}
