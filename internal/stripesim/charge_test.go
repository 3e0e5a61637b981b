package stripesim_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/internal/stripesim"
)

// The raw JSON is compared, since stripe-go reads null, absent and zero alike.
func TestCharge_Shapes(t *testing.T) {
	t.Parallel()
	type fields = map[string]string
	for name, tc := range map[string]struct {
		charge stripesim.Charge
		want   fields
	}{
		"Default": {stripesim.Charge{}, fields{
			"amount": "4999", "amount_captured": "4999", "captured": "true", "paid": "true", "refunded": "false",
			"customer": "null", "description": "null", "metadata": "{}", "transfer": "",
			"payment_method_details.card.last4": `"4242"`, "balance_transaction.exchange_rate": "null",
		}},
		"Uncaptured": {stripesim.Charge{Capture: stripesim.Uncaptured}, fields{
			"status": `"succeeded"`, "paid": "true", "captured": "false", "amount_captured": "0", "balance_transaction": "null",
		}},
		"Released": {stripesim.Charge{Capture: stripesim.Released}, fields{
			"captured": "false", "refunded": "true", "amount_captured": "null", "amount_refunded": "4999", "refunds.total_count": "1",
		}},
		"ReleasedWithoutRefund": {stripesim.Charge{Capture: stripesim.Released, NoReleaseRefund: true}, fields{
			"refunded": "false", "amount_refunded": "0", "refunds.total_count": "0", "payment_intent.status": `"canceled"`,
		}},
		"PartlyCaptured": {stripesim.Charge{Amount: 100, AmountCaptured: 60}, fields{
			"captured": "true", "refunded": "false", "amount_refunded": "40", "refunds.total_count": "1", "balance_transaction.amount": "60",
		}},
		"PartlyCapturedWithoutRefund": {stripesim.Charge{Amount: 100, AmountCaptured: 60, NoReleaseRefund: true}, fields{
			"amount_captured": "60", "amount_refunded": "0", "refunds.data": "[]",
		}},
		"Failed": {stripesim.Charge{Status: "failed"}, fields{"paid": "false", "captured": "false", "failure_code": `"card_declined"`}},
		"PendingDebit": {stripesim.Charge{Status: "pending", Method: "sepa_debit", Last4: "3000"}, fields{
			"paid": "false", "payment_method_details": `{"sepa_debit":{"last4":"3000"},"type":"sepa_debit"}`,
		}},
		"Wallet": {stripesim.Charge{Wallet: "apple_pay"}, fields{"payment_method_details.card.wallet.dynamic_last4": `"9999"`}},
		"Legacy": {stripesim.Charge{Legacy: true}, fields{"payment_intent": "null"}},
		"Settled": {stripesim.Charge{Amount: 1000, Currency: "eur", Settlement: stripesim.Money{Amount: 1100, Currency: "usd"}}, fields{
			"balance_transaction.amount": "1100", "balance_transaction.currency": `"usd"`, "balance_transaction.exchange_rate": "1.1",
		}},
		"IntentMetadata": {stripesim.Charge{IntentMetadata: fields{"a": "b"}}, fields{"metadata": "{}", "payment_intent.metadata": `{"a":"b"}`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim := stripesim.New(stripesim.Options{})
			target := "/v1/charges/" + sim.AddCharge(tc.charge) + "?expand[]=refunds&expand[]=balance_transaction&expand[]=payment_intent"
			body := serve(sim, "GET", target, "").Body.Bytes()
			for path, want := range tc.want {
				equal(t, path, rawField(t, body, path), want)
			}
		})
	}
}

func TestCharge_Expansions(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	customer := s.AddCustomer(stripesim.Customer{Email: "ann@example.com"})
	id := s.AddCharge(stripesim.Charge{Customer: customer})
	var newest string
	for range 12 {
		newest = s.AddRefund(stripesim.Refund{Charge: id, Amount: 100})
	}
	s.DeleteCustomer(customer)

	plain := try(s.api.Charges.Get(id, nil)).must(t).LastResponse.RawJSON
	equal(t, "unexpanded refunds", rawField(t, plain, "refunds"), "")
	equal(t, "unexpanded customer", rawField(t, plain, "customer"), `"`+customer+`"`)

	c := try(s.api.Charges.Get(id, &stripe.ChargeParams{Expand: []*string{new("refunds"), new("customer")}})).must(t)
	equal(t, "embedded refunds", len(c.Refunds.Data), 10)
	equal(t, "first embedded refund", c.Refunds.Data[0].ID, newest)
	equal(t, "has_more", c.Refunds.HasMore, true)
	equal(t, "deleted", c.Customer.Deleted && c.Customer.Email == "", true)
	equal(t, "deleted when retrieved", try(s.api.Customers.Get(customer, nil)).must(t).Deleted, true)
}

func TestCharge_LaterChangesEmitEvents(t *testing.T) {
	t.Parallel()
	held, pending := stripesim.Charge{Capture: stripesim.Uncaptured}, stripesim.Charge{Status: "pending", Method: "us_bank_account"}
	for want, tc := range map[string]struct {
		charge stripesim.Charge
		change func(s *shop, id string)
	}{
		"charge.succeeded":                        {pending, func(s *shop, id string) { s.SettleCharge(id, "succeeded") }},
		"charge.failed":                           {pending, func(s *shop, id string) { s.SettleCharge(id, "failed") }},
		"charge.captured":                         {held, func(s *shop, id string) { s.CaptureCharge(id, 0) }},
		"payment_intent.canceled charge.refunded": {held, (*shop).ReleaseCharge},
		"payment_intent.canceled charge.expired":  {held, (*shop).ExpireCharge},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, stripesim.Options{})
			id := s.AddCharge(tc.charge)
			s.advance(day)
			tc.change(s, id)
			later := &stripe.EventListParams{CreatedRange: &stripe.RangeQueryParams{GreaterThan: epoch.Unix()}}
			equal(t, "events", each(drain[stripe.Event](s.api.Events.List(later)).must(t), eventType), strings.Fields(want))
		})
	}
}

func TestCharge_Methods(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	get := func(c stripesim.Charge) *stripe.Charge { return try(s.api.Charges.Get(s.AddCharge(c), nil)).must(t) }

	card := get(stripesim.Charge{Brand: "link"}).PaymentMethodDetails.Card
	equal(t, "Link", []string{card.Last4, string(card.Wallet.Type), card.Wallet.DynamicLast4}, []string{"0000", "link", ""})

	copied := get(stripesim.Charge{Method: "stripe_account"})
	equal(t, "a connected account's copy", []string{copied.ID[:3], copied.SourceTransfer.ID[:3]}, []string{"py_", "tr_"})
	equal(t, "its refund", try(refund(s.api, copied.ID, 0, "")).must(t).Status, "succeeded")
}

func TestCharge_Transfers(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	s.AddTransfer(stripesim.Transfer{Group: "other"})
	id := s.AddTransfer(stripesim.Transfer{Group: "order-1"})
	listed := drain[stripe.Transfer](s.api.Transfers.List(&stripe.TransferListParams{TransferGroup: new("order-1")})).must(t)
	equal(t, "transfers", each(listed, func(tr *stripe.Transfer) string { return tr.ID }), []string{id})

	withoutFee := s.AddCharge(stripesim.Charge{Transfer: true})
	try(s.api.Refunds.New(&stripe.RefundParams{Charge: &withoutFee, RefundApplicationFee: new(true)})).must(t)
}

func TestSim_AddGuestOrder(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	const email = "ann@example.com"
	declined := s.Charge(s.AddCharge(stripesim.Charge{Status: "failed"}))
	first, second := s.AddGuestOrder(email, stripesim.Charge{PaymentIntent: declined.PaymentIntent}), s.AddGuestOrder(email, stripesim.Charge{})
	s.AddGuestOrder("Ann@example.com", stripesim.Charge{})
	s.AddCheckoutSession(stripesim.CheckoutSession{Email: email, Expired: true})

	charges := func(params *stripe.CheckoutSessionListParams) []string {
		params.AddExpand("data.payment_intent")
		sessions := drain[stripe.CheckoutSession](s.api.CheckoutSessions.List(params)).must(t)
		return each(sessions, func(cs *stripe.CheckoutSession) string { return cs.PaymentIntent.LatestCharge.ID })
	}
	equal(t, "by email", charges(&stripe.CheckoutSessionListParams{
		CustomerDetails: &stripe.CheckoutSessionListCustomerDetailsParams{Email: new(email)}, Status: new("complete"),
	}), []string{second, first})
	equal(t, "by the intent of a declined attempt", charges(&stripe.CheckoutSessionListParams{PaymentIntent: &declined.PaymentIntent}), []string{first})
	equal(t, "same card", s.Charge(first).Fingerprint == s.Charge(second).Fingerprint, false)
}

func TestCharge_Presentment(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	for want, seen := range map[string]stripesim.Money{"": {}, `{"presentment_amount":7400,"presentment_currency":"jpy"}`: {Amount: 7400, Currency: "jpy"}} {
		charge := try(s.api.Charges.Get(s.AddCharge(stripesim.Charge{Presentment: seen}), nil)).must(t)
		equal(t, "presentment_details", rawField(t, charge.LastResponse.RawJSON, "presentment_details"), want)
		equal(t, "currency", charge.Currency, "usd")
	}
}

func TestCharge_UpdateOfMetadata(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	id := s.AddCharge(stripesim.Charge{Metadata: map[string]string{"order": "1"}})
	try(s.api.Charges.Update(id, &stripe.ChargeParams{Metadata: map[string]string{"order": "2"}})).must(t)
	equal(t, "order", s.Charge(id).Metadata["order"], "2")
	equal(t, "previous order", s.events(t, "charge.updated")[0].GetPreviousValue("metadata", "order"), "1")
}

func TestCheckoutSession_InSubscriptionModeHasNoPaymentIntent(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	sub := s.subscribe(stripesim.Subscription{})
	first := s.Invoice(s.AddInvoice(stripesim.Invoice{Subscription: sub, BillingReason: "subscription_create"}))
	s.AddCheckoutSession(stripesim.CheckoutSession{Charge: first.Charge})
	s.AddGuestOrder("ann@example.com", stripesim.Charge{})
	list := func(params *stripe.CheckoutSessionListParams) []string {
		return each(drain[stripe.CheckoutSession](s.api.CheckoutSessions.List(params)).must(t), func(cs *stripe.CheckoutSession) string {
			return fmt.Sprintf("%s %s intent=%t", cs.Mode, cs.Invoice.ID, cs.PaymentIntent != nil)
		})
	}
	equal(t, "by subscription", list(&stripe.CheckoutSessionListParams{Subscription: &sub}), []string{"subscription " + first.ID + " intent=false"})
	equal(t, "by PaymentIntent", list(&stripe.CheckoutSessionListParams{PaymentIntent: new(s.Charge(first.Charge).PaymentIntent)}), nil)
}
