package stripesim_test

import (
	"testing"
	"time"

	"github.com/stripe/stripe-go/v79"
	"golang.org/x/sync/errgroup"

	"stripe-provider/internal/stripesim"
)

func TestIdempotency(t *testing.T) {
	t.Parallel()
	setup := func(t *testing.T) (*shop, string) {
		t.Helper()
		s := newShop(t, stripesim.Options{})
		return s, s.AddCharge(stripesim.Charge{Amount: 1000})
	}

	t.Run("ReplayIsStale", func(t *testing.T) {
		t.Parallel()
		s, charge := setup(t)
		first := try(refund(s.api, charge, 100, "k")).must(t)
		s.SetRefundStatus(first.ID, "failed")
		equal(t, "status", try(refund(s.api, charge, 100, "k")).must(t).Status, "succeeded")
	})
	t.Run("PrunedAfterADay", func(t *testing.T) {
		t.Parallel()
		s, charge := setup(t)
		for _, step := range []struct {
			wait    time.Duration
			refunds int
		}{{0, 1}, {day - time.Second, 1}, {time.Second, 2}} {
			s.advance(step.wait)
			try(refund(s.api, charge, 100, "k")).must(t)
			equal(t, "refunds", len(s.Refunds(charge)), step.refunds)
		}
	})
	t.Run("ValidationErrorIsNotStored", func(t *testing.T) {
		t.Parallel()
		s, charge := setup(t)
		try(refund(s.api, charge, -1, "k")).fails(t, 400, "parameter_invalid_integer")
		try(refund(s.api, charge, 100, "k")).must(t)
	})
	t.Run("RefusalOutlastsItsCause", func(t *testing.T) {
		t.Parallel()
		s, charge := setup(t)
		byHand := s.AddRefund(stripesim.Refund{Charge: charge})
		try(refund(s.api, charge, 100, "k")).fails(t, 400, "charge_already_refunded")
		s.SetRefundStatus(byHand, "failed")
		try(refund(s.api, charge, 100, "k")).fails(t, 400, "charge_already_refunded")
		try(refund(s.api, charge, 100, "other")).must(t)
	})
	t.Run("InUseThenReplayed", func(t *testing.T) {
		t.Parallel()
		s, charge := setup(t)
		var during, after result[*stripe.Refund]
		done := make(chan struct{})
		s.FailNext(1, "POST", "/v1/refunds", stripesim.Fault{
			Before: func() { during = try(refund(s.api, charge, 100, "k")) },
			After:  func() { after = try(refund(s.api, charge, 100, "k")); close(done) },
		})
		first := try(refund(s.api, charge, 100, "k")).must(t)
		<-done
		during.fails(t, 409, "idempotency_key_in_use")
		equal(t, "replayed refund", after.must(t).ID, first.ID)
	})
	t.Run("ConcurrentKeysShareTheCap", func(t *testing.T) {
		t.Parallel()
		s, charge := setup(t)
		var group errgroup.Group
		for range 20 {
			group.Go(func() error { return try(refund(s.api, charge, 300, "")).err })
		}
		try(0, group.Wait()).fails(t, 400, "")
		equal(t, "refunded", s.Charge(charge).AmountRefunded, 900)
	})
}

func TestFault(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name  string
		fault stripesim.Fault
		// status is that of the faulty answer; 0 is an error that is not Stripe's.
		status int
		code   string
		// Refunds that exist after the fault, and after a resend and RunLate.
		before, after int
		stored        bool
	}{
		{name: "RateLimited", fault: stripesim.RateLimited(), status: 429, code: "rate_limit", after: 1},
		{name: "LockTimeout", fault: stripesim.LockTimeout(), status: 429, code: "lock_timeout", after: 1},
		{name: "ExpiredKey", fault: stripesim.Rejected(401, "api_key_expired"), status: 401, code: "api_key_expired", after: 1},
		{name: "BadGateway", fault: stripesim.BadGateway(), after: 1},
		{name: "EmptyOK", fault: stripesim.EmptyOK(), status: 200, after: 1},
		{name: "Refused", fault: stripesim.Refused("x"), status: 400, code: "x", stored: true},
		{name: "500NothingDone", fault: stripesim.ServerError(stripesim.WorkNone), status: 500, stored: true},
		{name: "500WorkDone", fault: stripesim.ServerError(stripesim.WorkDone), status: 500, before: 1, after: 1, stored: true},
		{name: "500WorkLate", fault: stripesim.ServerError(stripesim.WorkLate), status: 500, after: 1, stored: true},
		{name: "DropBefore", fault: stripesim.Fault{Drop: stripesim.DropBefore}, after: 1},
		{name: "DropAfter", fault: stripesim.Fault{Drop: stripesim.DropAfter}, before: 1, after: 1},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, stripesim.Options{})
			charge := s.AddCharge(stripesim.Charge{})
			s.FailNext(1, "POST", "/v1/refunds", tc.fault)
			try(s.api.Charges.Get(charge, nil)).must(t)

			switch first := try(refund(s.api, charge, 100, "k")); tc.status {
			case 0:
				equal(t, "failed", first.err != nil, true)
			case 200:
				equal(t, "id", first.must(t).ID, "")
			default:
				first.fails(t, tc.status, tc.code)
			}
			equal(t, "refunds after the fault", len(s.Refunds(charge)), tc.before)

			s.RunLate()
			if resend := try(refund(s.api, charge, 100, "k")); tc.stored {
				equal(t, "replayed", replayed(resend.fails(t, tc.status, tc.code).LastResponse), true)
			} else {
				resend.must(t)
			}
			equal(t, "refunds in the end", len(s.Refunds(charge)), tc.after)
		})
	}
}

func TestSim_Intercept(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	charge := s.AddCharge(stripesim.Charge{})
	s.Intercept(func(r stripesim.Request) stripesim.Fault {
		if r.Is("GET", "/v1/charges") {
			return stripesim.RateLimited()
		}
		s.AddRefund(stripesim.Refund{Charge: r.Form.Get("charge")})
		return stripesim.Fault{}
	})
	try(refund(s.api, charge, 100, "")).fails(t, 400, "charge_already_refunded")
	limited := try(s.api.Charges.Get(charge, nil)).fails(t, 429, "rate_limit")
	equal(t, "reason", limited.LastResponse.Header.Get("Stripe-Rate-Limited-Reason"), "global-rate")
	s.Heal()
	try(s.api.Charges.Get(charge, nil)).must(t)
}

func TestSim_SetStoresMissingCharge(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	s.SetStoresMissingCharge(true)
	for _, want := range []bool{false, true} {
		equal(t, "replayed", replayed(try(refund(s.api, "ch_none", 100, "k")).fails(t, 404, "resource_missing").LastResponse), want)
	}
	equal(t, "a real refund", try(refund(s.api, s.AddCharge(stripesim.Charge{}), 100, "k")).fails(t, 400, "").Type, stripe.ErrorTypeIdempotency)
}

func TestIdempotency_KeyFreedByAMissingObjectLastsADayFromItsNextUse(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	charge := s.AddCharge(stripesim.Charge{})
	try(s.api.Subscriptions.Update("sub_none", &stripe.SubscriptionParams{Params: keyed("k")})).fails(t, 404, "resource_missing")
	for range 2 {
		s.advance(day / 2)
		try(refund(s.api, charge, 100, "k")).must(t)
	}
	equal(t, "refunds", len(s.Refunds(charge)), 1)
}

func TestEmptyUpdate(t *testing.T) {
	t.Parallel()
	for name, stores := range map[string]bool{"Stored": true, "NotStored": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, stripesim.Options{})
			s.SetStoresEmptyUpdates(stores)
			charge, sub := s.AddCharge(stripesim.Charge{}), s.subscribe(stripesim.Subscription{})
			events := len(s.events(t))
			for _, want := range []bool{false, stores} {
				equal(t, "charge replayed", replayed(try(touchCharge(s.api, charge, "c")).must(t).LastResponse), want)
				equal(t, "subscription replayed", replayed(try(touchSubscription(s.api, sub, "s")).must(t).LastResponse), want)
			}
			equal(t, "events", len(s.events(t)), events)
			equal(t, "a refund under the key is refused", try(refund(s.api, charge, 100, "c")).err != nil, stores)

			cancel := atPeriodEnd()
			cancel.SetIdempotencyKey("used")
			try(s.api.Subscriptions.Update(sub, cancel)).must(t)
			equal(t, "under a used key", try(touchSubscription(s.api, sub, "used")).fails(t, 400, "").Type, stripe.ErrorTypeIdempotency)
		})
	}
}

func TestApprovalRequired(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	id := s.AddCharge(stripesim.Charge{})
	ask := func(status int) {
		s.FailNext(1, "POST", "/v1/refunds", stripesim.ApprovalRequired(status))
		try(refund(s.api, id, 100, "k")).fails(t, status, "approval_required")
	}
	ask(400)
	s.RejectApprovals()
	ask(403)
	ask(402)
	s.RunLate()
	equal(t, "refunds before approval", len(s.Refunds(id)), 0)
	equal(t, "approved", s.Approve(), 2)
	equal(t, "refunds", len(s.Refunds(id)), 2)
	equal(t, "approved again", s.Approve(), 0)
}
