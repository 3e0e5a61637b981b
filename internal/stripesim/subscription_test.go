package stripesim_test

import (
	"testing"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/internal/stripesim"
)

func (s *shop) subscribe(sub stripesim.Subscription) string {
	sub.Customer = s.AddCustomer(stripesim.Customer{})
	return s.AddSubscription(sub)
}

func atPeriodEnd() *stripe.SubscriptionParams {
	return &stripe.SubscriptionParams{
		CancelAtPeriodEnd:   new(true),
		CancellationDetails: &stripe.SubscriptionCancellationDetailsParams{Comment: new("stamp")},
		Metadata:            map[string]string{"key": "k"},
	}
}

func TestSubscription_Cancelling(t *testing.T) {
	t.Parallel()
	periodEnd := epoch.AddDate(0, 1, 0)

	t.Run("AtPeriodEndThenResumed", func(t *testing.T) {
		t.Parallel()
		s := newShop(t, stripesim.Options{})
		id := s.subscribe(stripesim.Subscription{})
		sub := try(s.api.Subscriptions.Update(id, atPeriodEnd())).must(t)
		equal(t, "cancel_at, canceled_at, ended_at", []int64{sub.CancelAt, sub.CanceledAt, sub.EndedAt}, []int64{periodEnd.Unix(), epoch.Unix(), 0})

		s.ResumeSubscription(id)
		resumed := s.Subscription(id)
		equal(t, "still ending", resumed.CancelAtPeriodEnd || !resumed.CancelAt.IsZero(), false)
		equal(t, "comment", resumed.Comment, "")
		equal(t, "metadata", resumed.Metadata["key"], "k")
	})
	t.Run("Ended", func(t *testing.T) {
		t.Parallel()
		s := newShop(t, stripesim.Options{})
		id := s.subscribe(stripesim.Subscription{})
		s.CancelSubscription(id, true)
		s.EndSubscription(id)
		equal(t, "ended_at", s.Subscription(id).EndedAt, periodEnd)
		try(s.api.Subscriptions.Update(id, atPeriodEnd())).fails(t, 400, "invalid_canceled_subscription_fields")
		equal(t, "listed by default", len(drain[stripe.Subscription](s.api.Subscriptions.List(nil)).must(t)), 0)
		all := &stripe.SubscriptionListParams{Status: new("all")}
		equal(t, "listed with status=all", len(drain[stripe.Subscription](s.api.Subscriptions.List(all)).must(t)), 1)
	})
	t.Run("IncompleteAtPeriodEnd", func(t *testing.T) {
		t.Parallel()
		s := newShop(t, stripesim.Options{})
		try(s.api.Subscriptions.Update(s.subscribe(stripesim.Subscription{Status: "incomplete"}), atPeriodEnd())).fails(t, 400, "")
	})
	t.Run("StoppingOtherInvoices", func(t *testing.T) {
		t.Parallel()
		s := newShop(t, stripesim.Options{})
		s.SetCancelStopsOtherInvoices(true)
		id := s.subscribe(stripesim.Subscription{})
		oneOff := s.AddInvoice(stripesim.Invoice{Customer: s.Subscription(id).Customer, Status: "open"})
		equal(t, "before", collection(s.invoice(t, oneOff)), "open attempts=1 auto_advance=true retry=true")
		try(s.api.Subscriptions.Cancel(id, nil)).must(t)
		equal(t, "after", collection(s.invoice(t, oneOff)), "open attempts=1 auto_advance=false retry=false")
	})
	t.Run("PausedOnlyAtOnce", func(t *testing.T) {
		t.Parallel()
		s := newShop(t, stripesim.Options{})
		id := s.subscribe(stripesim.Subscription{Status: "paused"})
		contains(t, try(s.api.Subscriptions.Update(id, atPeriodEnd())).fails(t, 400, "").Msg, "paused")
		equal(t, "status", try(s.api.Subscriptions.Cancel(id, nil)).must(t).Status, "canceled")
	})
	t.Run("UnpaidAtPeriodEndThenVoided", func(t *testing.T) {
		t.Parallel()
		s := newShop(t, stripesim.Options{})
		id := s.subscribe(stripesim.Subscription{})
		overdue := s.AddUnpaidRenewal(id, stripesim.GivenUp)
		equal(t, "status", try(s.api.Subscriptions.Update(id, atPeriodEnd())).must(t).Status, "unpaid")
		s.VoidInvoice(overdue)
		equal(t, "status once voided", s.Subscription(id).Status, "active")
	})
	t.Run("UnderASchedule", func(t *testing.T) {
		t.Parallel()
		s := newShop(t, stripesim.Options{})
		id := s.subscribe(stripesim.Subscription{Scheduled: true})
		schedule := s.Subscription(id).Schedule
		contains(t, try(s.api.Subscriptions.Update(id, atPeriodEnd())).fails(t, 400, "").Msg, schedule)
		try(s.api.SubscriptionSchedules.Release(schedule, nil)).must(t)
		try(s.api.SubscriptionSchedules.Release(schedule, nil)).fails(t, 400, "")
		equal(t, "flag", try(s.api.Subscriptions.Update(id, atPeriodEnd())).must(t).CancelAtPeriodEnd, true)
	})
	t.Run("ReleaseAndTheCancelDate", func(t *testing.T) {
		t.Parallel()
		s := newShop(t, stripesim.Options{})
		for preserve, want := range map[bool]time.Time{true: periodEnd, false: {}} {
			id := s.subscribe(stripesim.Subscription{Scheduled: true, CancelAt: periodEnd})
			params := &stripe.SubscriptionScheduleReleaseParams{PreserveCancelDate: &preserve}
			try(s.api.SubscriptionSchedules.Release(s.Subscription(id).Schedule, params)).must(t)
			equal(t, "cancel_at", s.Subscription(id).CancelAt, want)
		}
	})
	t.Run("ByDeletingTheCustomer", func(t *testing.T) {
		t.Parallel()
		s := newShop(t, stripesim.Options{})
		id := s.subscribe(stripesim.Subscription{})
		s.DeleteCustomer(s.Subscription(id).Customer)
		equal(t, "status", s.Subscription(id).Status, "canceled")
	})
}

func TestSubscription_Prices(t *testing.T) {
	t.Parallel()
	for want, price := range map[string]stripesim.Price{
		`"unit_amount":1999,`:                             {},
		`"unit_amount":0,`:                                {Free: true},
		`"unit_amount":null,"unit_amount_decimal":null`:   {Tiered: true},
		`"unit_amount":null,"unit_amount_decimal":"0.25"`: {Decimal: "0.25"},
		`"usage_type":"metered"`:                          {Metered: true},
		`"transform_quantity":{"divide_by":5,`:            {DivideBy: 5},
	} {
		s := newShop(t, stripesim.Options{})
		id := s.subscribe(stripesim.Subscription{Price: s.AddPrice(price)})
		sub := try(s.api.Subscriptions.Get(id, &stripe.SubscriptionParams{Expand: []*string{new("items.data.price.product")}})).must(t)
		contains(t, string(sub.LastResponse.RawJSON), want)
		equal(t, "product", sub.Items.Data[0].Price.Product.Name, "Pro")
	}
}

func TestSubscription_PeriodHoldsThePresent(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	sub := s.Subscription(s.subscribe(stripesim.Subscription{Created: time.Date(2025, time.October, 31, 0, 0, 0, 0, time.UTC)}))
	equal(t, "period", sub.PeriodStart.Format(time.DateOnly)+" "+sub.PeriodEnd.Format(time.DateOnly), "2026-02-28 2026-03-31")
}

func TestSim_AddRenewals(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	id := s.subscribe(stripesim.Subscription{Items: []stripesim.Item{{Quantity: 2}}})
	charges := s.AddRenewals(id, 130)
	s.AddInvoice(stripesim.Invoice{Subscription: id, Status: "open"})
	equal(t, "start", s.Subscription(id).Created, epoch.AddDate(0, -130, 0))

	paid := drain[stripe.Invoice](s.api.Invoices.List(&stripe.InvoiceListParams{
		Subscription: &id, Status: new("paid"), Expand: []*string{new("data.charge")},
	})).must(t)
	equal(t, "paid invoices", len(paid), 130)
	equal(t, "newest charge", paid[0].Charge.ID, charges[129])
	equal(t, "its amount", paid[0].Charge.Amount, 3998)
	equal(t, "its invoice", paid[0].Charge.Invoice.ID, paid[0].ID)
	equal(t, "billing reason", paid[0].BillingReason, "subscription_cycle")

	trial := s.subscribe(stripesim.Subscription{TrialEnd: epoch})
	conversion := s.AddRenewals(trial, 3)[0]
	equal(t, "trial end", s.Subscription(trial).TrialEnd, s.Charge(conversion).Created)
}
