package stripeadapter

import (
	"fmt"
	"testing"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// The orders of checks that docs/guarantees.md and docs/refusals.md promise.
// Package mapping tests the order among the rows that Stripe's objects decide.

func pausedBySetting(s *settings) { s.ledger.Paused = true }

func TestOrder_ARefundsStampComesBeforeEveryRefusal(t *testing.T) {
	t.Parallel()
	flagged := func(name string) func(*world, string) {
		return func(w *world, charge string) {
			w.Sim.SetCustomerMetadata(w.Sim.Charge(charge).Customer, map[string]string{name: "true"})
		}
	}
	disputed := func(status string) func(*world, string) {
		return func(w *world, charge string) { w.Sim.AddDispute(stripesim.Dispute{Charge: charge, Status: status}) }
	}
	byHand := func(amount int64, status string) func(*world, string) {
		return func(w *world, charge string) {
			w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: amount, Status: status, Created: w.Ago(2 * time.Hour)})
		}
	}
	for name, tc := range map[string]struct {
		guest     bool
		meanwhile func(w *world, charge string)
		setting   func(*settings)
		newKey    string // what a key with no stamp is told
	}{
		"its owner is not served": {guest: true, setting: func(s *settings) { s.account.Mapping.GuestCharges = false }, newKey: "not_found"},
		"a dispute was lost":      {meanwhile: disputed("lost"), newKey: "not_refundable"},
		"a dispute is open":       {meanwhile: disputed("needs_response"), newKey: "x_dispute_open"},
		"a refund is pending":     {meanwhile: byHand(1, "pending"), newKey: "x_refund_pending"},
		"nothing is left":         {meanwhile: byHand(7000, "succeeded"), newKey: "already_refunded"},
		"too little is left":      {meanwhile: byHand(6000, "succeeded"), newKey: "amount_exceeds_refundable"},
		"a hold":                  {meanwhile: flagged("chargeless_hold"), newKey: "merchant_hold"},
		"a restriction":           {meanwhile: flagged("chargeless_restricted"), newKey: "account_restricted"},
		"a transfer":              {setting: func(s *settings) { s.account.Mapping.ConnectRefunds = "refuse" }, newKey: "x_connect_transfer"},
		"a pause":                 {setting: pausedBySetting, newKey: "merchant_hold"},
		"the daily limit":         {setting: withDailyUSD(1), newKey: "x_daily_limit"},
		"its window has closed":   {meanwhile: func(w *world, _ string) { w.Advance(pastWindow) }, newKey: "x_refund_pending"},
		"a later read fails": {meanwhile: func(w *world, charge string) {
			disputed("won")(w, charge)
			w.failStripeReads("/v1/disputes")
		}, newKey: "unavailable"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, servingGuests, merchantChooses(func(o *mapping.Options) { o.ConnectRefunds = mapping.PlatformPays }))
			spec := stripesim.Charge{Amount: 10000, Transfer: true, Created: w.Ago(day)}
			if !tc.guest {
				spec.Customer = w.Sim.AddCustomer(stripesim.Customer{})
			}
			charge, r := w.Sim.AddCharge(spec), w.replica
			w.leaveUnstored("K", charge)
			if tc.meanwhile != nil {
				tc.meanwhile(w, charge)
			} else {
				r = w.newReplica(t, tc.setting)
			}
			r.refund("", charge, 3000).want(tc.newKey)

			inDoubt := r.refund("K", charge, 3000).want("succeeded")
			w.WipeRedis()
			r.refund("K", charge, 3000).wantReplayOf(inDoubt)
			w.wantStripeWrites(1)
		})
	}
}

func TestOrder_ACancellationsStampComesBeforeEveryRefusal(t *testing.T) {
	t.Parallel()
	for _, atPeriodEnd := range []bool{false, true} {
		t.Run(fmt.Sprint("at the period's end: ", atPeriodEnd), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			subscription := w.subscription()
			w.newFragileReplica().killBefore(outcomeWrite).cancel("K", subscription, atPeriodEnd).want("unavailable")
			w.Advance(pastWindow)
			w.Sim.SetCustomerMetadata(w.Sim.Subscription(subscription).Customer, map[string]string{"chargeless_hold": "true", "chargeless_restricted": "true"})
			w.cancel("", subscription, atPeriodEnd).want("already_canceled")
			for _, path := range []string{"/v1/invoice", "/v1/events"} {
				w.failStripeReads(path)
			}

			paused := w.newReplica(t, pausedBySetting)
			inDoubt := paused.cancel("K", subscription, atPeriodEnd).want("succeeded")
			w.WipeRedis()
			paused.cancel("K", subscription, atPeriodEnd).wantReplayOf(inDoubt)
			w.wantStripeWrites(1)
		})
	}
}

func TestOrder_OfTheChecksThatNeedTheLedger(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	transferred := w.customersCharge(stripesim.Charge{Amount: 10000, Transfer: true})
	inDoubt, plain := w.charge(10000), w.charge(10000)
	platformPays := merchantChooses(func(o *mapping.Options) { o.ConnectRefunds = mapping.PlatformPays })
	w.failRefundSends(stripesim.Fault{Drop: stripesim.DropBefore})
	w.newReplica(t, platformPays).refund("lost sight of", transferred, 3000).want("unavailable")
	w.leaveInDoubt("lost sight of too", inDoubt)
	w.Advance(pastWindow)
	w.Sim.ResetRequests()

	// Each charge meets the row that it is given, and every row after it.
	limited, paused := w.newReplica(t, withDailyUSD(1)), w.newReplica(t, withDailyUSD(1), pausedBySetting)
	paused.refundAndDryRun("no such charge", "ch_missing", 3000, "not_found")
	paused.refundAndDryRun("a state refusal", transferred, 10001, "amount_exceeds_refundable")
	paused.refundAndDryRun("the last guard", transferred, 3000, "x_connect_transfer")
	paused.refundAndDryRun("another key in doubt", inDoubt, 3000, "x_refund_pending")
	paused.refundAndDryRun("a pause", plain, 3000, "merchant_hold")
	limited.refundAndDryRun("the limit", plain, 3000, "x_daily_limit")

	paused.cancelAndDryRun("ended", w.customersSubscription(stripesim.Subscription{Status: "canceled"}), true, "already_canceled")
	paused.cancelAndDryRun("scheduled", w.customersSubscription(stripesim.Subscription{Scheduled: true}), true, "x_managed_by_schedule")
	w.wantStripeWrites(0)
}

func TestOrder_AClosedWindowIsTheLastReasonGiven(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	disputed, plain := w.charge(10000), w.charge(10000)
	w.leaveClaimed("disputed", disputed)
	w.Sim.AddDispute(stripesim.Dispute{Charge: disputed})
	w.leaveClaimed("only late", plain)
	w.setLedgerPaused(true)
	w.leaveClaimed("arrived in a pause", plain)
	w.Advance(pastWindow)

	w.refund("disputed", disputed, 3000).want("x_dispute_open")
	w.refund("arrived in a pause", plain, 3000).want("merchant_hold")
	w.refund("only late", plain, 3000).want("x_not_executed")
	w.wantStripeWrites(0)
}

func TestOrder_OtherParametersAreAConflictInEveryState(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(30000)
	w.leaveClaimed("claimed", charge)
	w.leaveInDoubt("sent", charge)
	w.leavePending("pending", charge)
	w.leaveSucceeded("succeeded", charge)
	w.refund("refused", charge, 30001).want("amount_exceeds_refundable")
	w.Sim.SetRefundStatus(w.leaveSucceeded("reversed", charge), "failed")
	w.getOperation("reversed").wantReversedAt(w.Now())
	w.setLedgerPaused(true)
	w.Sim.ResetRequests()

	for _, state := range idem.States() {
		w.refund(string(state), "ch_missing", 3000).want("idempotency_conflict")
		w.wantLedgerState(string(state), state)
	}
	w.wantStripeWrites(0)
}
