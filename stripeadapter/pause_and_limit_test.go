package stripeadapter

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
)

func (w *world) setLedgerPaused(paused bool) {
	w.t.Helper()
	if err := w.newReplica(w.t).ledger.SetPaused(w.t.Context(), paused); err != nil {
		w.t.Fatal(err)
	}
}

func withDailyUSD(limit int64) func(*settings) {
	return func(s *settings) { s.ledger.DailyLimits = map[string]int64{"USD": limit} }
}

// wantDailyRoom checks to the cent what is left of the day's limit, by dry runs.
func (w *world) wantDailyRoom(room int64) {
	w.t.Helper()
	charge := w.charge(1_000_000)
	if room > 0 {
		w.refund("", charge, room).want("would_succeed")
	}
	w.refund("", charge, room+1).want("x_daily_limit")
}

func TestPause_RefusesNewKeysForGoodAndReplaysDecidedOnes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, subscription := w.charge(10000), w.subscription()
	done := w.refund("done", charge, 3000).want("succeeded")
	refused := w.refund("refused", charge, 9000).want("amount_exceeds_refundable")

	w.setLedgerPaused(true)
	w.refund("new", charge, 1000).want("merchant_hold")
	w.cancel("cancel", subscription, false).want("merchant_hold")
	w.refund("", charge, 1000).want("merchant_hold")
	w.refund("done", charge, 3000).wantReplayOf(done)
	w.refund("refused", charge, 9000).wantReplayOf(refused)
	w.wantStripeWrites(1)

	w.setLedgerPaused(false)
	w.refund("new", charge, 1000).want("merchant_hold")
	w.refund("newer", charge, 2000).want("succeeded")
	w.wantRefunds(charge, 3000, 2000)
	w.wantCancellation(subscription, "active", false)
}

func TestPause_OpenKeysAreOnlyLookedUp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(30000)
	w.leaveClaimed("claimed", charge)
	w.leaveInDoubt("in doubt", charge)
	w.leaveUnstored("unstored", charge)
	w.Sim.ResetRequests()

	w.setLedgerPaused(true)
	w.pollToTheEnd("unstored").want("succeeded")
	for _, key := range []string{"claimed", "in doubt"} {
		w.refund(key, charge, 3000).want("unavailable")
		w.pollToTheEnd(key).want("pending")
	}
	w.wantStripeWrites(0)

	w.setLedgerPaused(false)
	w.pollToTheEnd("claimed").want("succeeded")
	w.pollToTheEnd("in doubt").want("succeeded")
	w.wantRefunds(charge, 3000, 3000, 3000)
}

func TestPause_StopsAnAttemptThatHasPassedItsPreCheck(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, f := w.charge(10000), w.newFragileReplica()

	f.freezeBefore(sentWrite).duringCall(
		func() reply { return f.refund("K", charge, 3000) },
		func() { w.setLedgerPaused(true) },
	).want("unavailable")
	w.wantStripeWrites(0)
}

func TestPause_KeyThatArrivedDuringItNeverRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.setLedgerPaused(true)
	w.leaveClaimed("K", charge)
	w.setLedgerPaused(false)

	w.pollToTheEnd("K").wantFailedWith("merchant_hold")
	w.wantStripeWrites(0)
}

func TestPause_BySettingOutlastsAWipeAndAResume(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	done := w.refund("done", charge, 3000).want("succeeded")
	paused := w.newReplica(t, func(s *settings) { s.ledger.Paused = true })
	w.WipeRedis()
	w.setLedgerPaused(false)

	paused.refund("new", charge, 1000).want("merchant_hold")
	paused.refund("", charge, 1000).want("merchant_hold")
	paused.refund("done", charge, 3000).wantReplayOf(done)
	w.wantRefunds(charge, 3000)
}

func TestDailyLimit_IsExactAcrossReplicas(t *testing.T) {
	t.Parallel()
	w := newWorld(t, withDailyUSD(1050))
	charge, replicas := w.charge(10000), []*replica{w.replica, w.newReplica(t), w.newReplica(t)}
	var wg sync.WaitGroup
	for i := range 24 {
		wg.Go(func() {
			if says := replicas[i%3].refund(fmt.Sprint("K", i), charge, 100).says(); says != "succeeded" && says != "x_daily_limit" {
				t.Errorf("got %s", says)
			}
		})
	}
	wg.Wait()
	w.wantRefunds(charge, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100)
	w.wantDailyRoom(50)
}

func TestDailyLimit_KeyCountsOnceAndADoubtKeepsItsShare(t *testing.T) {
	t.Parallel()
	w := newWorld(t, withDailyUSD(4000))
	charge := w.charge(10000)
	w.failRefundSends(stripesim.Fault{Drop: stripesim.DropBefore})
	w.newFragileReplica().loseReplyTo(sentWrite).refund("K", charge, 3000).want("unavailable")
	w.leaveInDoubt("K", charge)
	w.wantDailyRoom(1000)
	w.refund("the rest", charge, 1000).want("succeeded")

	first := w.refund("K", charge, 3000).want("succeeded")
	lowered := w.newReplica(t, withDailyUSD(1))
	lowered.refund("K", charge, 3000).wantReplayOf(first)
	w.wantDailyRoom(0)
	w.wantRefunds(charge, 1000, 3000)
}

func TestDailyLimit_KeyThatDidNotRunGivesItsShareBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t, withDailyUSD(3000))
	charge := w.charge(10000)

	w.failRefundSends(stripesim.Refused("charge_disputed"), stripesim.Rejected(403, ""))
	w.refund("refused", charge, 3000).want("x_stripe_charge_disputed")
	w.wantDailyRoom(3000)
	w.refund("unsent", charge, 3000).want("unavailable")
	w.wantDailyRoom(3000)

	refund := w.leavePending("failed", w.charge(30000))
	w.refund("unsent", charge, 3000).want("x_daily_limit")
	w.Sim.SetRefundStatus(refund, "failed")
	w.getOperation("failed").wantFailedWith("x_refund_failed")
	w.wantDailyRoom(3000)
	w.refund("unsent", charge, 3000).want("x_daily_limit")
}

func TestDailyLimit_IsPerCurrencyAndOnlyForRefunds(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) { s.ledger.DailyLimits = map[string]int64{"USD": 3000, "ISK": 10} })
	chargeIn := func(currency string) string {
		return w.Sim.AddCharge(stripesim.Charge{Customer: w.Sim.AddCustomer(stripesim.Customer{}), Amount: 10000, Currency: currency})
	}
	w.leaveSucceeded("dollars", chargeIn("usd"))

	// The limit is in ISO units, which for krónur are not Stripe's.
	w.refundIn("kronur", chargeIn("isk"), 10, "ISK").want("succeeded")
	w.refundIn("one more", chargeIn("isk"), 1, "ISK").want("x_daily_limit")
	w.refundIn("", chargeIn("eur"), 1, "EUR").want("x_daily_limit")
	w.refundIn("unlisted", chargeIn("eur"), 1, "EUR").want("x_daily_limit")
	w.cancel("cancel", w.subscription(), false).want("succeeded")
	w.wantStripeWrites(3)
}

func TestDailyLimit_BeginsAgainAtMidnightUTC(t *testing.T) {
	t.Parallel()
	w := newWorld(t, withDailyUSD(5000))
	charge := w.charge(10000)
	w.Advance(15*time.Hour - time.Millisecond)
	yesterdays := w.leavePending("yesterday", charge)
	w.wantDailyRoom(2000)

	w.Advance(time.Millisecond)
	w.wantDailyRoom(5000)
	w.leaveSucceeded("today", charge)

	// Yesterday's share does not come back to today.
	w.Sim.SetRefundStatus(yesterdays, "failed")
	w.getOperation("yesterday").want("failed")
	w.wantDailyRoom(2000)
	if totals := w.Redis().Client().HGetAll(t.Context(), testNamespace+":totals").Val(); len(totals) != 1 {
		t.Errorf("the totals are %v, want today's alone", totals)
	}
}

func TestDailyLimit_AfterAWipeNewRefundsWaitForTheDaysTotal(t *testing.T) {
	t.Parallel()
	w := newWorld(t, withDailyUSD(10000))
	charge := w.charge(30000)
	w.leaveSucceeded("yesterday", charge)
	w.Advance(day)
	done := w.refund("resent", charge, 3000).want("succeeded")
	w.leavePending("pending", charge)
	w.Sim.SetRefundStatus(w.leavePending("failed", w.charge(30000)), "failed")
	w.WipeRedis()

	w.refund("resent", charge, 3000).wantReplayOf(done)
	w.cancel("cancel", w.subscription(), false).want("succeeded")
	w.refund("new", charge, 3000).want("unavailable")
	w.wantLedgerState("new", idem.Claimed)

	w.watch()
	w.wantDailyRoom(4000)
	w.pollToTheEnd("new").want("succeeded")
	w.wantDailyRoom(1000)
}

func TestDailyLimit_ShareStaysWithTheDayOfItsSend(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) { s.ledger.DailyLimits = map[string]int64{"USD": 3000} })
	charge := w.charge(10000)
	w.Advance(14*time.Hour + 55*time.Minute)
	w.leaveInDoubt("before midnight", charge)
	w.Advance(10 * time.Minute)

	w.refund("before midnight", charge, 3000).want("succeeded")
	w.refund("after midnight", charge, 3000).want("succeeded")
	w.refund("one too many", charge, 1).want("x_daily_limit")
}
