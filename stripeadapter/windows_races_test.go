package stripeadapter

import (
	"net/http"
	"strings"
	"testing"

	"stripe-provider/contract"
	"stripe-provider/idem"
)

// The windows that other keys, later events and a loss of Redis open.

func TestWindow21_TwoKeysRaceForOneCharge(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		charged int64
		winner  string
		loser   string
		refunds []int64
	}{
		"both fit":              {6000, "succeeded", "succeeded", []int64{3000, 3000}},
		"too little is left":    {5000, "succeeded", "amount_exceeds_refundable", []int64{3000}},
		"nothing is left":       {3000, "succeeded", "already_refunded", []int64{3000}},
		"the winner is pending": {5000, "pending", "x_refund_pending", []int64{3000}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			charge := w.charge(tc.charged)
			w.Sim.SetNextRefundStatus(charge, tc.winner)

			lost := w.freezeStripeBefore(http.MethodPost, "/v1/refunds").duringCall(
				func() reply { return w.refund("slow", charge, 3000) },
				func() { w.refund("quick", charge, 3000).want(tc.winner) },
			).want(tc.loser)
			if tc.loser == "amount_exceeds_refundable" && !strings.Contains(string(lost.Body), "20.00 USD") {
				t.Errorf("%s does not come from a fresh read", lost.Body)
			}
			w.wantRefunds(charge, tc.refunds...)
		})
	}
}

func TestWindow22_TwoKeysCancelAtOnceAndTheStampNamesTheWinner(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()

	w.freezeStripeBefore(http.MethodDelete, "/v1/subscriptions").duringCall(
		func() reply { return w.cancel("slow", subscription, false) },
		func() { w.cancel("quick", subscription, false).want("succeeded") },
	).want("already_canceled")
	if got := w.wantCancellation(subscription, "canceled", false).Comment; got != "chargeless:quick forgot_to_cancel" {
		t.Errorf("the comment is %q", got)
	}
}

func TestWindow22_TwoKeysCancelAtPeriodEndAndBothSucceed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()

	w.freezeStripeBefore(http.MethodPost, "/v1/subscriptions").duringCall(
		func() reply { return w.cancel("slow", subscription, true) },
		func() { w.cancel("quick", subscription, true).want("succeeded") },
	).want("succeeded")
	w.getOperation("quick").want("succeeded")
	w.wantCancellation(subscription, "active", true)
}

func TestWindow23_CustomerResumesAndIsNotCanceledAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()
	w.newFragileReplica().killBefore(outcomeWrite).cancel("K", subscription, true).want("unavailable")
	w.Sim.ResumeSubscription(subscription)
	w.Advance(pastLease)

	w.pollToTheEnd("K").want("succeeded")
	w.wantStripeWrites(1)
	w.wantCancellation(subscription, "active", false)
}

func TestWindow24_SuccessThatNobodySawIsRefusedNotReversed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	for key, refund := range map[string]string{"pending": w.leavePending("pending", charge), "unstored": w.leaveUnstored("unstored", charge)} {
		w.Sim.SetRefundStatus(refund, "succeeded")
		w.Sim.SetRefundStatus(refund, "failed")

		w.pollToTheEnd(key).wantFailedWith("x_refund_failed")
		w.refund(key, charge, 3000).want("x_refund_failed")
	}
	if listed := as[contract.Transaction](w.getTransaction(charge)).Refunds; len(listed) != 0 {
		t.Errorf("the read lists %+v, which never took effect", listed)
	}
	w.wantRefunds(charge, 3000, 3000)
}

func TestWindow25_LosingRefreshReportsWhatIsStored(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, f := w.charge(10000), w.newFragileReplica()
	refund := w.leavePending("K", charge)
	w.Sim.SetRefundStatus(refund, "succeeded")

	f.freezeBefore(outcomeWrite).duringCall(
		func() reply { return f.getOperation("K") },
		func() {
			w.Sim.SetRefundStatus(refund, "failed")
			w.getOperation("K").wantFailedWith("x_refund_failed")
		}).wantFailedWith("x_refund_failed")
	w.wantRefunds(charge, 3000)
}

func TestWindow26_ReversalAWeekLaterShowsInReads(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(3000)
	first := w.refund("K", charge, 3000).want("succeeded")
	w.Advance(7 * day)
	failedAt := w.Now()
	w.Sim.SetRefundStatus(w.refundMadeBy("K").ID, "failed")
	w.Advance(day)

	for _, listed := range [][]contract.Refund{
		as[contract.Transaction](w.getTransaction(charge)).Refunds,
		as[contract.Customer](w.getCustomer(w.Sim.Charge(charge).Customer)).PriorRefunds,
	} {
		if len(listed) != 1 || listed[0].ReversedAt != contract.TimeOf(failedAt) || *listed[0].IdempotencyKey != "K" {
			t.Errorf("listed %+v, want K reversed at %v", listed, failedAt)
		}
	}
	w.getOperation("K").wantReversedAt(failedAt)

	w.refund("K", charge, 3000).wantReplayOf(first)
	w.wantRefunds(charge, 3000)
	w.refund("another", charge, 3000).want("x_earlier_refund_failed")
}

func TestWindow27_RolledBackRecordRecoversFromTheStamp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, store, record := w.charge(10000), w.Redis().Client(), testNamespace+":op:K"
	w.leaveClaimed("K", charge)
	claimed := store.HGetAll(t.Context(), record).Val()
	first := w.refund("K", charge, 3000).want("succeeded")
	w.Advance(pastPruning)

	if err := store.HSet(t.Context(), record, claimed).Err(); err != nil {
		t.Fatal(err)
	}
	w.wantLedgerState("K", idem.Claimed)
	w.pollToTheEnd("K").want("succeeded")

	if err := store.Del(t.Context(), record).Err(); err != nil {
		t.Fatal(err)
	}
	w.refund("K", charge, 3000).wantReplayOf(first)
	w.wantStripeWrites(1)
	w.wantRefunds(charge, 3000)
}

func TestWindow28_WipedLedgerNeverSaysUnknownOfAnExecutedKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	first := w.refund("K", charge, 3000).want("succeeded")
	w.Advance(30 * day)
	w.WipeRedis()

	w.getOperation("K").want("unavailable")
	w.watch()
	w.getOperation("K").want("succeeded")
	w.getOperation("never received").want("unknown")
	w.refund("K", charge, 3000).wantReplayOf(first)
	w.wantRefunds(charge, 3000)
}

func TestWindow28_ResendNeedsNoRebuild(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	first := w.refund("K", charge, 3000).want("succeeded")
	w.Advance(pastPruning)

	w.WipeRedis()
	w.refund("K", charge, 2000).want("idempotency_conflict")
	w.refund("K", charge, 3000).wantReplayOf(first)

	// A reason that the stamp no longer gives back cannot conflict.
	w.Sim.SetRefundMetadata(w.refundMadeBy("K").ID, map[string]string{"chargeless_reason": ""})
	w.WipeRedis()
	w.postRefundBody("K", refundBodyOf(charge, "3000", "duplicate")).wantReplayOf(first)
	w.wantRefunds(charge, 3000)
}

func TestWindow28_WipeInTheMiddleOfAnAttempt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, f := w.charge(10000), w.newFragileReplica()
	refund := func() reply { return f.refund("K", charge, 3000) }

	f.freezeBefore(sentWrite).duringCall(refund, w.WipeRedis).want("unavailable")
	w.wantRefunds(charge)
	f.freezeBefore(outcomeWrite).duringCall(refund, w.WipeRedis).want("succeeded")
	w.wantLedgerState("K", idem.Succeeded)

	// Even a stamp older than any record is stored before it is reported.
	w.Advance(100 * day)
	w.WipeRedis()
	f.freezeBefore(outcomeWrite).duringCall(refund, w.WipeRedis).want("succeeded")
	w.wantLedgerState("K", idem.Succeeded)
	w.wantRefunds(charge, 3000)
}

func TestWindow29_DryRunChecksAllAndChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, subscription, store := w.charge(10000), w.subscription(), w.Redis().Client()
	before := store.DBSize(t.Context()).Val()

	w.refund("", charge, 10000).want("would_succeed")
	w.refund("", charge, 10001).want("amount_exceeds_refundable")
	w.refundIn("", charge, 100, "EUR").want("currency_mismatch")
	w.refund("", "ch_none", 100).want("not_found")
	w.cancel("", subscription, false).want("would_succeed")
	w.cancel("", subscription, true).want("would_succeed")

	if after := store.DBSize(t.Context()).Val(); after != before {
		t.Errorf("Redis went from %d keys to %d", before, after)
	}
	w.wantStripeWrites(0)
	w.wantRefunds(charge)
	w.wantCancellation(subscription, "active", false)
}
