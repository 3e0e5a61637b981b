package stripesim_test

import (
	"crypto/rand"
	"slices"
	"testing"

	"github.com/stripe/stripe-go/v79"
)

// checkKeys is the part of [TestAssumptions] that is about what binds an idempotency key.
func (a account) checkKeys(t *testing.T) {
	t.Helper()
	t.Run("NoSuchChargeLeavesTheKeyFree", a.missingChargeKey)
	t.Run("OnlyAnExecutedRequestSaysNotToRetry", a.shouldRetry)
	t.Run("EmptyUpdateOfAChargeHoldsTheKey", a.emptyChargeUpdate)
	t.Run("EmptyUpdateOfASubscriptionHoldsTheKey", a.emptySubscriptionUpdate)
	t.Run("KeyOfAnotherEndpointIsAnIdempotencyError", a.keyOfAnotherEndpoint)
}

const noSuchCharge = "ch_000000000000000000000000"

// If this fails, the simulator's default for SetStoresMissingCharge is wrong.
func (a account) missingChargeKey(t *testing.T) {
	charge, key := a.pay(t, payment("pm_card_visa")), rand.Text()
	for range 2 {
		equal(t, "replayed", replayed(try(refund(a.api, noSuchCharge, 100, key)).fails(t, 404, "resource_missing").LastResponse), false)
	}
	try(refund(a.api, charge, 100, key)).must(t)
}

func (a account) shouldRetry(t *testing.T) {
	charge := a.pay(t, payment("pm_card_visa"))
	equal(t, "after a success, a refusal, a validation error and a missing charge", each([]*stripe.APIResponse{
		try(refund(a.api, charge, 0, "")).must(t).LastResponse,
		try(refund(a.api, charge, 100, "")).fails(t, 400, "charge_already_refunded").LastResponse,
		try(refund(a.api, charge, -1, "")).fails(t, 400, "parameter_invalid_integer").LastResponse,
		try(refund(a.api, noSuchCharge, 100, "")).fails(t, 404, "resource_missing").LastResponse,
	}, func(r *stripe.APIResponse) string { return r.Header.Get("Stripe-Should-Retry") }), []string{"false", "false", "", ""})
}

// If this or the next one fails, a fence proves nothing, and the simulator's default
// for SetStoresEmptyUpdates is wrong.
func (a account) emptyChargeUpdate(t *testing.T) {
	id, key := a.pay(t, payment("pm_card_visa")), rand.Text()
	a.pause() // Stripe goes on filling in a new charge for a moment.
	before := try(a.api.Charges.Get(id, nil)).must(t)
	for _, want := range []bool{false, true} {
		equal(t, "replayed", replayed(try(touchCharge(a.api, id, key)).must(t).LastResponse), want)
	}
	equal(t, "a refund under that key", try(refund(a.api, id, 100, key)).fails(t, 400, "").Type, stripe.ErrorTypeIdempotency)

	after := try(a.api.Charges.Get(id, nil)).must(t)
	// Each read gives the receipt a new address.
	after.ReceiptURL = before.ReceiptURL
	equal(t, "charge", asJSON(t, after), asJSON(t, before))
	a.noEventOf(t, key, before.Created)
}

func (a account) emptySubscriptionUpdate(t *testing.T) {
	id, key := a.subscribe(t, "error_if_incomplete").ID, rand.Text()
	before := try(a.api.Subscriptions.Get(id, nil)).must(t)
	for _, want := range []bool{false, true} {
		equal(t, "replayed", replayed(try(touchSubscription(a.api, id, key)).must(t).LastResponse), want)
	}
	cancel := atPeriodEnd()
	cancel.SetIdempotencyKey(key)
	equal(t, "a cancellation under that key", try(a.api.Subscriptions.Update(id, cancel)).fails(t, 400, "").Type, stripe.ErrorTypeIdempotency)
	equal(t, "subscription", asJSON(t, try(a.api.Subscriptions.Get(id, nil)).must(t)), asJSON(t, before))
	a.noEventOf(t, key, before.Created)
}

func (a account) noEventOf(t *testing.T, key string, since int64) {
	t.Helper()
	a.pause()
	events := drain[stripe.Event](a.api.Events.List(&stripe.EventListParams{CreatedRange: &stripe.RangeQueryParams{GreaterThanOrEqual: since}})).must(t)
	equal(t, "an event has the key", slices.ContainsFunc(events, func(e *stripe.Event) bool { return e.Request.IdempotencyKey == key }), false)
}

func (a account) keyOfAnotherEndpoint(t *testing.T) {
	charge, key := a.pay(t, payment("pm_card_visa")), rand.Text()
	try(refund(a.api, charge, 100, key)).must(t)
	equal(t, "type", try(touchCharge(a.api, charge, key)).fails(t, 400, "").Type, stripe.ErrorTypeIdempotency)
}
