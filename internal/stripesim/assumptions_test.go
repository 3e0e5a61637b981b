package stripesim_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v79"
	"github.com/stripe/stripe-go/v79/client"

	"stripe-provider/internal/stripesim"
)

// TestAssumptions states what the simulator takes for granted about Stripe, using
// nothing but Stripe's API. It always runs against the simulator, and against a
// real sandbox too when STRIPE_SANDBOX_KEY holds a secret test key. A failure
// there means that the simulator, and whatever was built on it, is wrong.
//
// It leaves payments, products and prices behind in the sandbox.
func TestAssumptions(t *testing.T) {
	t.Parallel()
	t.Run("Simulator", func(t *testing.T) {
		t.Parallel()
		s := newShop(t, stripesim.Options{SearchLag: time.Minute})
		account{api: s.api, pause: func() { s.advance(pollInterval); s.RunLate() }}.check(t)
	})
	t.Run("Stripe", func(t *testing.T) {
		t.Parallel()
		key := os.Getenv("STRIPE_SANDBOX_KEY")
		if key == "" {
			t.Skip("STRIPE_SANDBOX_KEY is not set")
		}
		if !strings.HasPrefix(key, "sk_test_") && !strings.HasPrefix(key, "rk_test_") && !strings.HasPrefix(key, "rkcs_test_") {
			t.Fatal("STRIPE_SANDBOX_KEY must be a test key: this suite makes payments and refunds")
		}
		account{api: newClient(stripe.APIURL, key), pause: func() { <-time.After(pollInterval) }}.check(t)
	})
}

// Search and asynchronous refunds normally take under a minute; these allow three.
const (
	pollInterval = 5 * time.Second
	maxPolls     = 36
)

// account is Stripe or the simulator.
type account struct {
	api *client.API
	// pause lets pollInterval go by.
	pause func()
}

// check runs one subtest at a time, to stay under a sandbox's rate limit.
func (a account) check(t *testing.T) {
	t.Helper()
	t.Run("OverRefundNamesTheAmountAndHasNoCode", a.overRefund)
	t.Run("PartialCaptureLeavesARefund", a.partialCapture)
	t.Run("CancelledHoldLeavesARefund", a.cancelledHold)
	t.Run("PendingRefundCountsAsRefunded", a.pendingRefund)
	t.Run("FailedRefundIsDatedAndNoLongerCounts", a.failedRefund)
	t.Run("ThreeDecimalRefundEndsInZero", a.threeDecimals)
	t.Run("RefundListIsReadAfterWrite", a.readAfterWrite)
	t.Run("EndingBeforePagesTowardsTheNewest", a.endingBefore)
	t.Run("KeyReplaysARefund", a.keyReplay)
	t.Run("KeyReplaysARefusalWithTheHeader", a.refusalReplay)
	t.Run("CommentSurvivesDelete", a.deleteStamp)
	t.Run("CommentSurvivesDeleteWhenIncomplete", a.incompleteDeleteStamp)
	t.Run("PeriodEndStampsReadBackAndMetadataSurvivesResuming", a.periodEndStamp)
	t.Run("SearchFindsAPhoneAsSaved", a.phoneSearch)
	t.Run("EventOfADeleteCarriesItsKey", a.deleteEventKey)
	t.Run("EventOfAnUpdateCarriesItsKeyAndThePreviousValues", a.updateEventKey)
	t.Run("SearchFindsChargesByRefundAndCard", a.chargeSearch)
	t.Run("SearchListsTheNewestFirst", a.searchOrder)
	t.Run("TransferGroupAloneHoldsNoTransfer", a.emptyTransferGroup)
	a.checkKeys(t)
	a.checkCancelling(t)
	a.checkBilling(t)

	for name, why := range map[string]string{
		"PartialCaptureOnANewerVersion":   "stripe-go pins the version of the capturing call; the simulator offers both shapes",
		"MinimumKeyPermissions":           "restricted keys are made in the Dashboard; run the doctor command with one",
		"AccountWithoutSearch":            "it takes an account in India; the simulator answers 400 without a code",
		"ApprovalRequired":                "approval rules are made in the Dashboard; the simulator stores nothing under the key",
		"PeriodEndOfAnUnpaidSubscription": "it takes a Dashboard setting and weeks of retries; the simulator accepts it",
		"MixedIntervals":                  "creating them takes a newer API version; the simulator shows and ends at the shortest period",
		"PermissionForInvoiceItems":       "restricted keys are made in the Dashboard; the simulator can deny them apart from invoices",
		"CreditNoteWithAutomaticTax":      "it takes a tax registration; the simulator has no tax",
		"VoidWhileAPaymentIsProcessing":   "it takes a bank debit mandate; the simulator answers 400 without a code",
		"ConnectedAccountsCopyOfACharge":  "it takes a connected account; the simulator lets it be refunded",
		"ApplicationFeeRefundWithNoFee":   "it takes a connected account; the simulator accepts it on a destination charge",
		"CompletedCheckoutSessions":       "only a browser completes one; the simulator lists them by the exact email",
		"LinkShownAsACard":                "only a browser pays with Link; the simulator shows last4 0000",
	} {
		t.Run(name, func(t *testing.T) { t.Skip("cannot be provoked through the API: " + why) })
	}
}

func (a account) eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for range maxPolls {
		if holds() {
			return
		}
		a.pause()
	}
	t.Fatalf("gave up waiting for %s", what)
}

func (a account) customer(t *testing.T, params *stripe.CustomerParams) string {
	t.Helper()
	id := try(a.api.Customers.New(params)).must(t).ID
	t.Cleanup(func() { try(a.api.Customers.Del(id, nil)).must(t) })
	return id
}

// payment is 100.00 USD by the given test card.
func payment(card string) *stripe.PaymentIntentParams {
	return &stripe.PaymentIntentParams{
		Amount:             new(int64(10000)),
		Currency:           new("usd"),
		CaptureMethod:      new("automatic"),
		Confirm:            new(true),
		PaymentMethod:      &card,
		PaymentMethodTypes: []*string{new("card")},
	}
}

func (a account) pay(t *testing.T, params *stripe.PaymentIntentParams) string {
	t.Helper()
	return try(a.api.PaymentIntents.New(params)).must(t).LatestCharge.ID
}

func (a account) hold(t *testing.T) *stripe.PaymentIntent {
	t.Helper()
	params := payment("pm_card_visa")
	params.CaptureMethod = new("manual")
	return try(a.api.PaymentIntents.New(params)).must(t)
}

func (a account) refunds(t *testing.T, charge string) []*stripe.Refund {
	t.Helper()
	return drain[stripe.Refund](a.api.Refunds.List(&stripe.RefundListParams{Charge: &charge})).must(t)
}

func refundAmount(r *stripe.Refund) int64 { return r.Amount }

func (a account) payer(t *testing.T, card string) string {
	t.Helper()
	return a.customer(t, &stripe.CustomerParams{
		PaymentMethod:   &card,
		InvoiceSettings: &stripe.CustomerInvoiceSettingsParams{DefaultPaymentMethod: &card},
	})
}

func (a account) monthlyPrice(t *testing.T, amount int64) *string {
	t.Helper()
	return &try(a.api.Prices.New(&stripe.PriceParams{
		Currency:    new("usd"),
		UnitAmount:  &amount,
		Recurring:   &stripe.PriceRecurringParams{Interval: new("month")},
		ProductData: &stripe.PriceProductDataParams{Name: new("stripe-provider assumptions")},
	})).must(t).ID
}

// subscribe begins a subscription of 10.00 USD a month.
func (a account) subscribe(t *testing.T, paymentBehavior string) *stripe.Subscription {
	t.Helper()
	return try(a.api.Subscriptions.New(&stripe.SubscriptionParams{
		Customer:        new(a.payer(t, "pm_card_visa")),
		Items:           []*stripe.SubscriptionItemsParams{{Price: a.monthlyPrice(t, 1000)}},
		Metadata:        map[string]string{"order_id": "1001"},
		PaymentBehavior: &paymentBehavior,
	})).must(t)
}

func (a account) overRefund(t *testing.T) {
	charge := a.pay(t, payment("pm_card_visa"))
	try(refund(a.api, charge, 6000, "")).must(t)
	err := try(refund(a.api, charge, 6000, "")).fails(t, 400, "")
	equal(t, "type", err.Type, stripe.ErrorTypeInvalidRequest)
	equal(t, "param", err.Param, "amount")
	try(refund(a.api, charge, 4000, "")).must(t)
	try(refund(a.api, charge, 1, "")).fails(t, 400, "charge_already_refunded")
}

func (a account) partialCapture(t *testing.T) {
	held := a.hold(t)
	try(a.api.PaymentIntents.Capture(held.ID, &stripe.PaymentIntentCaptureParams{AmountToCapture: new(int64(6000))})).must(t)
	charge := try(a.api.Charges.Get(held.LatestCharge.ID, nil)).must(t)
	equal(t, "amount, captured, refunded", []int64{charge.Amount, charge.AmountCaptured, charge.AmountRefunded}, []int64{10000, 6000, 4000})
	equal(t, "refunds", each(a.refunds(t, charge.ID), refundAmount), []int64{4000})
	equal(t, "remainder", try(refund(a.api, charge.ID, 0, "")).must(t).Amount, 6000)
}

func (a account) cancelledHold(t *testing.T) {
	held := a.hold(t)
	try(refund(a.api, held.LatestCharge.ID, 100, "")).fails(t, 400, "")
	try(a.api.PaymentIntents.Cancel(held.ID, nil)).must(t)
	charge := try(a.api.Charges.Get(held.LatestCharge.ID, nil)).must(t)
	equal(t, "captured, refunded", []bool{charge.Captured, charge.Refunded}, []bool{false, true})
	equal(t, "refunds", each(a.refunds(t, charge.ID), refundAmount), []int64{10000})
}

func (a account) pendingRefund(t *testing.T) {
	charge := a.pay(t, payment("pm_card_pendingRefund"))
	equal(t, "status", try(refund(a.api, charge, 6000, "")).must(t).Status, "pending")
	equal(t, "amount_refunded", try(a.api.Charges.Get(charge, nil)).must(t).AmountRefunded, 6000)
	try(refund(a.api, charge, 6000, "")).fails(t, 400, "")
}

func (a account) failedRefund(t *testing.T) {
	params := payment("pm_card_refundFail")
	params.Customer = new(a.customer(t, &stripe.CustomerParams{}))
	charge := a.pay(t, params)
	made := try(refund(a.api, charge, 6000, "")).must(t)
	equal(t, "first status", made.Status, "succeeded")
	a.eventually(t, "the refund to fail", func() bool { return a.refunds(t, charge)[0].Status == "failed" })

	listed := drain[stripe.Charge](a.api.Charges.List(&stripe.ChargeListParams{
		Customer: params.Customer,
		Expand:   []*string{new("data.refunds.data.failure_balance_transaction")},
	})).must(t)[0]
	equal(t, "amount_refunded", listed.AmountRefunded, 0)
	if failure := listed.Refunds.Data[0].FailureBalanceTransaction; failure == nil || failure.Created < made.Created {
		t.Errorf("failure_balance_transaction is %+v, want one dated from %d on", failure, made.Created)
	}
}

func (a account) threeDecimals(t *testing.T) {
	params := payment("pm_card_visa")
	params.Currency = new("kwd")
	intent, err := a.api.PaymentIntents.New(params)
	if err != nil && strings.Contains(err.Error(), "Invalid currency") {
		t.Skip("this account cannot charge in KWD")
	}
	noError(t, err)
	try(refund(a.api, intent.LatestCharge.ID, 1001, "")).fails(t, 400, "")
	try(refund(a.api, intent.LatestCharge.ID, 1010, "")).must(t)
}

// A pass is evidence, not proof: no test can rule out a rare stale read.
func (a account) readAfterWrite(t *testing.T) {
	charge := a.pay(t, payment("pm_card_visa"))
	for range 5 {
		stamp := rand.Text()
		try(a.api.Refunds.New(&stripe.RefundParams{Charge: &charge, Amount: new(int64(100)), Metadata: map[string]string{"stamp": stamp}})).must(t)
		if !slices.ContainsFunc(a.refunds(t, charge), func(r *stripe.Refund) bool { return r.Metadata["stamp"] == stamp }) {
			t.Fatal("a refund just made is not listed with its metadata")
		}
	}
}

func (a account) endingBefore(t *testing.T) {
	charge := a.pay(t, payment("pm_card_visa"))
	var ids []string
	for range 4 {
		ids = append(ids, try(refund(a.api, charge, 100, "")).must(t).ID)
	}
	it := a.api.Refunds.List(&stripe.RefundListParams{
		ListParams: stripe.ListParams{EndingBefore: &ids[0], Limit: new(int64(2)), Single: true},
		Charge:     &charge,
	})
	noError(t, it.Err())
	// The iterator reverses such a page, so read it as it was sent.
	var page stripe.RefundList
	noError(t, json.Unmarshal(it.RefundList().LastResponse.RawJSON, &page))
	equal(t, "page", each(page.Data, refundID), []string{ids[2], ids[1]})
	equal(t, "has_more", page.HasMore, true)
}

func (a account) keyReplay(t *testing.T) {
	charge, key := a.pay(t, payment("pm_card_visa")), rand.Text()
	first, second := try(refund(a.api, charge, 100, key)).must(t), try(refund(a.api, charge, 100, key)).must(t)
	equal(t, "replayed", []bool{replayed(first.LastResponse), replayed(second.LastResponse)}, []bool{false, true})
	equal(t, "other parameters", try(refund(a.api, charge, 200, key)).fails(t, 400, "").Type, stripe.ErrorTypeIdempotency)
	equal(t, "refunds", each(a.refunds(t, charge), refundID), []string{second.ID})
}

func (a account) refusalReplay(t *testing.T) {
	charge := a.pay(t, payment("pm_card_visa"))
	try(refund(a.api, charge, 6000, "")).must(t)
	refusedTwice := func(code string) {
		key := rand.Text()
		for _, want := range []bool{false, true} {
			equal(t, "replayed", replayed(try(refund(a.api, charge, 6000, key)).fails(t, 400, code).LastResponse), want)
		}
	}
	refusedTwice("")
	try(refund(a.api, charge, 0, "")).must(t)
	refusedTwice("charge_already_refunded")
}

func (a account) phoneSearch(t *testing.T) {
	const saved = "+1 (415) 555-0134"
	id := a.customer(t, &stripe.CustomerParams{Phone: new(saved)})
	finds := func(phone string) bool {
		return slices.Contains(searchCustomers(a.api, fmt.Sprintf("phone:%q", phone)).must(t), id)
	}
	a.eventually(t, "Search to find the customer", func() bool { return finds(saved) })
	equal(t, "found with other punctuation", finds("415-555-0134"), true)
	equal(t, "found as E.164", finds("+14155550134"), false)
}

func (a account) chargeSearch(t *testing.T) {
	customer := a.customer(t, &stripe.CustomerParams{})
	pay := func(card string) string {
		params := payment(card)
		params.Customer = &customer
		return a.pay(t, params)
	}
	whole, part, kept := pay("pm_card_visa"), pay("pm_card_mastercard"), pay("pm_card_visa")
	try(refund(a.api, whole, 0, "")).must(t)
	try(refund(a.api, part, 100, "")).must(t)
	fingerprint := try(a.api.Charges.Get(kept, nil)).must(t).PaymentMethodDetails.Card.Fingerprint
	for clause, want := range map[string][]string{
		`-refunded:null`:                           {whole, part},
		`disputed:"false"`:                         {whole, part, kept},
		`payment_method_details.card.last4:"4444"`: {part},
		fmt.Sprintf("payment_method_details.card.fingerprint:%q", fingerprint): {whole, kept},
	} {
		a.eventually(t, "Search to find "+clause, func() bool {
			found := searchCharges(a.api, fmt.Sprintf("customer:%q AND %s", customer, clause)).must(t)
			return slices.Equal(slices.Sorted(slices.Values(found)), slices.Sorted(slices.Values(want)))
		})
	}
}

// Stripe's docs promise no order.
func (a account) searchOrder(t *testing.T) {
	params := payment("pm_card_visa")
	params.Customer = new(a.customer(t, &stripe.CustomerParams{}))
	var newestFirst, found []string
	for range 3 {
		params.IdempotencyKey = new(rand.Text())
		newestFirst = slices.Insert(newestFirst, 0, a.pay(t, params))
		a.pause()
	}
	a.eventually(t, "Search to find the charges", func() bool {
		found = searchCharges(a.api, fmt.Sprintf("customer:%q", *params.Customer)).must(t)
		return len(found) == len(newestFirst)
	})
	equal(t, "order", found, newestFirst)
}

func (a account) emptyTransferGroup(t *testing.T) {
	params := payment("pm_card_visa")
	params.TransferGroup = new(rand.Text())
	equal(t, "group", try(a.api.Charges.Get(a.pay(t, params), nil)).must(t).TransferGroup, *params.TransferGroup)
	transfers := drain[stripe.Transfer](a.api.Transfers.List(&stripe.TransferListParams{TransferGroup: params.TransferGroup})).must(t)
	equal(t, "transfers", len(transfers), 0)
}
