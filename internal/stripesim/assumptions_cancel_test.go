package stripesim_test

import (
	"crypto/rand"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v79"
)

// checkCancelling is the part of [TestAssumptions] that is about what a cancellation does.
func (a account) checkCancelling(t *testing.T) {
	t.Helper()
	t.Run("DeleteKeepsAnEarlierCanceledAt", a.earlierCanceledAt)
	t.Run("CommentHolds5000Characters", a.longComment)
	t.Run("DeleteLeavesTheCustomersOtherInvoicesCollected", a.otherInvoices)
	t.Run("PausedSubscriptionCannotEndWithItsPeriod", a.pausedPeriodEnd)
	t.Run("PrebilledSubscriptionSaysSoAndEndsWithItsPeriod", a.prebilledPeriodEnd)
	t.Run("DeleteWithInvoiceNowBillsUsage", a.billedUsage)
}

// newerVersion makes a call as a merchant's own, newer code would.
func newerVersion() stripe.Params {
	return stripe.Params{Headers: http.Header{"Stripe-Version": {"2026-05-27.dahlia"}}}
}

func (a account) pausedPeriodEnd(t *testing.T) {
	id := try(a.api.Subscriptions.New(&stripe.SubscriptionParams{
		Customer:        new(a.customer(t, &stripe.CustomerParams{})),
		Items:           []*stripe.SubscriptionItemsParams{{Price: a.monthlyPrice(t, 1000)}},
		TrialPeriodDays: new(int64(7)),
		TrialSettings: &stripe.SubscriptionTrialSettingsParams{
			EndBehavior: &stripe.SubscriptionTrialSettingsEndBehaviorParams{MissingPaymentMethod: new("pause")},
		},
	})).must(t).ID
	try(a.api.Subscriptions.Update(id, &stripe.SubscriptionParams{TrialEndNow: new(true)})).must(t)
	a.eventually(t, "the pause", func() bool { return try(a.api.Subscriptions.Get(id, nil)).must(t).Status == "paused" })
	try(a.api.Subscriptions.Update(id, atPeriodEnd())).fails(t, 400, "")
}

// If billed_until is missing, Stripe behaves as the simulator does with HideBilledUntil.
func (a account) prebilledPeriodEnd(t *testing.T) {
	created := try(a.api.Subscriptions.New(&stripe.SubscriptionParams{
		Params:   newerVersion(), // Its default billing mode is the one that can prebill.
		Customer: new(a.payer(t, "pm_card_visa")),
		Items:    []*stripe.SubscriptionItemsParams{{Price: a.monthlyPrice(t, 1000)}},
	})).must(t)
	prebill := &stripe.SubscriptionParams{Params: newerVersion(), ProrationBehavior: new("always_invoice")}
	prebill.AddExtra("billing_schedules[0][bill_until][type]", "timestamp")
	prebill.AddExtra("billing_schedules[0][bill_until][timestamp]", strconv.FormatInt(time.Unix(created.Created, 0).Add(100*day).Unix(), 10))
	try(a.api.Subscriptions.Update(created.ID, prebill)).must(t)

	raw := try(a.api.Subscriptions.Get(created.ID, nil)).must(t).LastResponse.RawJSON
	contains(t, rawField(t, raw, "billing_schedules"), `"computed_timestamp"`)
	contains(t, rawField(t, raw, "items"), `"billed_until"`)
	sub := try(a.api.Subscriptions.Update(created.ID, atPeriodEnd())).must(t)
	equal(t, "cancel_at", sub.CancelAt, sub.CurrentPeriodEnd)
	equal(t, "it ends within a month", time.Unix(sub.CancelAt, 0).Sub(time.Unix(sub.Created, 0)) <= 31*day, true)
}

// Stripe's reference says that invoice_now is enough, and its guide that prorate is needed too.
func (a account) billedUsage(t *testing.T) {
	price := try(a.api.Prices.New(&stripe.PriceParams{
		Currency:    new("usd"),
		UnitAmount:  new(int64(100)),
		Recurring:   &stripe.PriceRecurringParams{Interval: new("month"), UsageType: new("metered")},
		ProductData: &stripe.PriceProductDataParams{Name: new("stripe-provider assumptions")},
	})).must(t)
	sub := try(a.api.Subscriptions.New(&stripe.SubscriptionParams{
		Customer: new(a.payer(t, "pm_card_visa")),
		Items:    []*stripe.SubscriptionItemsParams{{Price: &price.ID}},
	})).must(t)
	try(a.api.UsageRecords.New(&stripe.UsageRecordParams{SubscriptionItem: &sub.Items.Data[0].ID, Quantity: new(int64(7))})).must(t)
	a.pause()
	try(a.api.Subscriptions.Cancel(sub.ID, &stripe.SubscriptionCancelParams{InvoiceNow: new(true), Prorate: new(false)})).must(t)
	invoices := drain[stripe.Invoice](a.api.Invoices.List(&stripe.InvoiceListParams{Subscription: &sub.ID})).must(t)
	equal(t, "the last invoice", invoices[0].Total, 700)
}

func (a account) earlierCanceledAt(t *testing.T) {
	asked := try(a.api.Subscriptions.Update(a.subscribe(t, "error_if_incomplete").ID, atPeriodEnd())).must(t)
	a.pause()
	ended := a.stampedDelete(t, asked.ID)
	equal(t, "canceled_at", ended.CanceledAt, asked.CanceledAt)
	equal(t, "ended_at is later", ended.EndedAt > asked.CanceledAt, true)
	equal(t, "the event is as late", a.event(t, "customer.subscription.deleted", ended).Created >= ended.EndedAt, true)
}

// Stripe's specification says 5,000, and one report says 500.
func (a account) longComment(t *testing.T) {
	id, params := a.subscribe(t, "error_if_incomplete").ID, atPeriodEnd()
	params.CancellationDetails.Comment = new(strings.Repeat("c", 5001))
	try(a.api.Subscriptions.Update(id, params)).fails(t, 400, "")
	params = atPeriodEnd()
	params.CancellationDetails.Comment = new(strings.Repeat("c", 5000))
	equal(t, "length", len(try(a.api.Subscriptions.Update(id, params)).must(t).CancellationDetails.Comment), 5000)
}

// If this fails, the simulator's default for SetCancelStopsOtherInvoices is wrong.
func (a account) otherInvoices(t *testing.T) {
	overdue := a.pastDue(t)
	addOn := try(a.api.Subscriptions.New(&stripe.SubscriptionParams{
		Customer:        &overdue.Customer.ID,
		Items:           []*stripe.SubscriptionItemsParams{{Price: a.monthlyPrice(t, 500)}},
		TrialPeriodDays: new(int64(7)),
	})).must(t)
	a.stampedDelete(t, addOn.ID)
	a.pause()
	equal(t, "the other invoice", collection(a.invoice(t, overdue.LatestInvoice.ID)), "open attempts=1 auto_advance=true retry=true")
}

// stampedDelete also shows that a key does not make a DELETE replay.
func (a account) stampedDelete(t *testing.T, id string) *stripe.Subscription {
	t.Helper()
	params := &stripe.SubscriptionCancelParams{
		CancellationDetails: &stripe.SubscriptionCancelCancellationDetailsParams{Comment: new("stamp")},
		InvoiceNow:          new(false),
		Prorate:             new(false),
	}
	params.SetIdempotencyKey(rand.Text())
	try(a.api.Subscriptions.Cancel(id, params)).must(t)
	try(a.api.Subscriptions.Cancel(id, params)).fails(t, 404, "resource_missing")
	sub := try(a.api.Subscriptions.Get(id, nil)).must(t)
	equal(t, "comment", sub.CancellationDetails.Comment, "stamp")
	return sub
}

func (a account) deleteStamp(t *testing.T) {
	id := a.subscribe(t, "error_if_incomplete").ID
	sub := a.stampedDelete(t, id)
	equal(t, "status", sub.Status, "canceled")

	event := a.event(t, "customer.subscription.deleted", sub)
	equal(t, "comment in the event", event.GetObjectValue("cancellation_details", "comment"), "stamp")
}

// event waits for an event about a subscription, and returns the newest.
func (a account) event(t *testing.T, name string, sub *stripe.Subscription) (found *stripe.Event) {
	t.Helper()
	params := &stripe.EventListParams{Type: &name, CreatedRange: &stripe.RangeQueryParams{GreaterThanOrEqual: sub.Created}}
	a.eventually(t, name, func() bool {
		events := drain[stripe.Event](a.api.Events.List(params)).must(t)
		if i := slices.IndexFunc(events, func(e *stripe.Event) bool { return e.GetObjectValue("id") == sub.ID }); i >= 0 {
			found = events[i]
		}
		return found != nil
	})
	return found
}

// Stripe's docs leave this open. If it fails, the simulator's default for
// SetKeyOnDeleteEvents is wrong.
func (a account) deleteEventKey(t *testing.T) {
	sub, key := a.subscribe(t, "error_if_incomplete"), rand.Text()
	try(a.api.Subscriptions.Cancel(sub.ID, &stripe.SubscriptionCancelParams{Params: stripe.Params{IdempotencyKey: &key}})).must(t)
	equal(t, "key", a.event(t, "customer.subscription.deleted", sub).Request.IdempotencyKey, key)
}

func (a account) updateEventKey(t *testing.T) {
	sub, params := a.subscribe(t, "error_if_incomplete"), atPeriodEnd()
	params.SetIdempotencyKey(rand.Text())
	try(a.api.Subscriptions.Update(sub.ID, params)).must(t)
	event := a.event(t, "customer.subscription.updated", sub)
	equal(t, "key", event.Request.IdempotencyKey, *params.IdempotencyKey)
	equal(t, "previous flag", event.GetPreviousValue("cancel_at_period_end"), "false")
}

func (a account) incompleteDeleteStamp(t *testing.T) {
	sub := a.subscribe(t, "default_incomplete")
	equal(t, "status before", sub.Status, "incomplete")
	equal(t, "status after", a.stampedDelete(t, sub.ID).Status, "incomplete_expired")
}

func (a account) periodEndStamp(t *testing.T) {
	id := a.subscribe(t, "error_if_incomplete").ID
	for range 2 { // Setting the flag again is no error.
		try(a.api.Subscriptions.Update(id, atPeriodEnd())).must(t)
	}
	sub := try(a.api.Subscriptions.Get(id, nil)).must(t)
	equal(t, "comment and metadata", []string{sub.CancellationDetails.Comment, sub.Metadata["key"]}, []string{"stamp", "k"})
	equal(t, "cancel_at", sub.CancelAt, sub.CurrentPeriodEnd)

	sub = try(a.api.Subscriptions.Update(id, &stripe.SubscriptionParams{CancelAtPeriodEnd: new(false)})).must(t)
	equal(t, "comment and metadata once resumed", []string{sub.CancellationDetails.Comment, sub.Metadata["key"]}, []string{"", "k"})
}
