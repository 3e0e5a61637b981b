package stripeadapter

import (
	"context"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"testing"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/caller"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// A window is a moment at which a crash, a lost message or a race could refund
// twice or take an answer back. Most refunds here are partial, so that Stripe's
// own cap on a charge cannot hide a second one.

func TestWindow01_KilledBeforeTheClaimLeavesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)

	w.newFragileReplica().killBefore(claimWrite).refund("K", charge, 3000).want("unavailable")
	w.wantStripeWrites(0)
	w.getOperation("K").want("unknown")

	w.refund("K", charge, 3000).want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestWindow01_RedisDownStopsMutationsAndNotReads(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, subscription := w.charge(10000), w.subscription()
	w.leaveSucceeded("done", charge)
	w.redis.Kill()

	w.refund("new", charge, 1000).want("unavailable")
	w.refund("done", charge, 3000).want("unavailable")
	w.cancel("cancel", subscription, false).want("unavailable")
	w.getOperation("done").want("unavailable")
	w.getOperation("never received").want("unavailable")
	w.wantStripeWrites(1)

	if got := as[contract.Transaction](w.getTransaction(charge)).Refunds; len(got) != 1 {
		t.Errorf("the read lists %+v, want the one refund", got)
	}
	w.wantRefunds(charge, 3000)
}

func TestWindow02_LostRedisReplyIsRepeatedSafely(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, at := range []ledgerWrite{claimWrite, sentWrite, outcomeWrite} {
		charge, f := w.charge(10000), w.newFragileReplica().loseReplyTo(at)
		f.refund(charge, charge, 3000).want("succeeded")
		if f.trap.Load() != nil || f.loseReply.Load() {
			t.Fatalf("the reply to write %d was not lost", at)
		}
		w.wantRefunds(charge, 3000)
	}
	w.wantStripeWrites(3)
}

func TestWindow03_KilledAfterTheClaimIsFinishedByAPoll(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.newFragileReplica().killAfter(claimWrite).refund("K", charge, 3000).want("unavailable")

	w.refund("K", charge, 3000).want("in_progress")
	w.getOperation("K").want("pending")
	w.wantStripeWrites(0)

	w.clock.advance(pastLease)
	w.pollToTheEnd("K").want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestWindow03_ThreeFailedAttemptsAreFinishedByAPoll(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.failStripeReads("/v1/refunds")
	w.refund("K", charge, 3000).want("unavailable")
	w.refund("K", charge, 3000).want("unavailable")
	w.sim.Heal()
	w.failRefundSends(stripesim.RateLimited())
	if limited := w.refund("K", charge, 3000).want("rate_limited"); limited.Header.Get("Retry-After") == "" {
		t.Error("the 429 has no Retry-After")
	}
	w.wantRefunds(charge)

	w.pollToTheEnd("K").want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestWindow03_UnsentWhenTheWindowClosesIsNotExecuted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.leaveClaimed("K", charge)
	w.clock.advance(pastWindow)

	w.pollToTheEnd("K").wantFailedWith("x_not_executed")
	w.refund("K", charge, 3000).want("x_not_executed")
	w.wantStripeWrites(0)
	w.wantRefunds(charge)
}

func TestWindow04_KilledAfterSentResendsTheSameKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.newFragileReplica().killAfter(sentWrite).refund("K", charge, 3000).want("unavailable")
	w.wantLedgerState("K", idem.Sent)
	w.wantStripeWrites(0)

	w.clock.advance(pastLease)
	w.pollToTheEnd("K").want("succeeded")
	w.wantRefunds(charge, 3000)
	w.refundMadeBy("K")
}

func TestWindow04_KilledAfterStripeRanFindsTheStamp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	refund := w.leaveUnstored("K", charge)

	if op := as[polledRefund](w.pollToTheEnd("K").want("succeeded")); *op.Result.RefundRef != refund {
		t.Errorf("refund_ref is %s, want %s", *op.Result.RefundRef, refund)
	}
	w.wantStripeWrites(1)
	w.wantRefunds(charge, 3000)
}

func TestWindow05_UnstoredSuccessIsNotReported(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	f := w.newFragileReplica()
	f.trap.Store(&ledgerTrap{outcomeWrite, func(func() error) error { return context.DeadlineExceeded }})

	f.refund("K", charge, 3000).want("unavailable")
	w.wantRefunds(charge, 3000)

	w.clock.advance(pastLease)
	f.refund("K", charge, 3000).want("succeeded")
	w.wantStripeWrites(1)
}

func TestWindow06_CallerHangsUpAndTheWorkGoesOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	f := w.newFragileReplica()
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	r, err := f.client.Sign(ctx, caller.Request{Method: http.MethodPost, Path: "/v1/refunds", Key: "K", Body: []byte(refundBodyOf(charge, "3000", "duplicate"))})
	if err != nil {
		t.Fatal(err)
	}

	f.freezeAfter(claimWrite).during(func() { f.adapter.ServeHTTP(httptest.NewRecorder(), r) }, hangUp)
	w.wantLedgerState("K", idem.Succeeded)
	w.wantRefunds(charge, 3000)
}

func TestWindow06_AttemptOutlivesItsPollAndShutdownWaits(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.leaveClaimed("K", charge)

	slow := w.freezeStripeBefore(http.MethodPost, "/v1/refunds")
	w.getOperation("K").want("pending")
	slow.during(w.adapter.Wait, func() { w.wantRefunds(charge) })
	w.wantLedgerState("K", idem.Succeeded)
	w.wantRefunds(charge, 3000)
}

func TestWindow07_SecondReplicaAnswersInProgress(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, other := w.charge(10000), w.newReplica(t)

	first := w.freezeStripeBefore(http.MethodPost, "/v1/refunds").duringCall(
		func() reply { return w.refund("K", charge, 3000) },
		func() {
			other.refund("K", charge, 3000).want("in_progress")
			other.refund("K", charge, 2999).want("idempotency_conflict")
			other.getOperation("K").want("pending")
		}).want("succeeded")
	other.refund("K", charge, 3000).wantReplayOf(first)
	w.wantStripeWrites(1)
	w.wantRefunds(charge, 3000)
}

func TestWindow07_SameKeyAtOnceOnThreeReplicasSendsOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	replicas := []*replica{w.replica, w.newReplica(t), w.newReplica(t)}
	var wg sync.WaitGroup
	for i := range 12 {
		wg.Go(func() {
			if says := replicas[i%3].refund("K", charge, 100).says(); says != "succeeded" && says != "in_progress" {
				t.Errorf("got %s", says)
			}
		})
	}
	wg.Wait()
	w.wantStripeWrites(1)
	w.wantRefunds(charge, 100)
}

func TestWindow08_FrozenBeforeSentNeverSends(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, f := w.charge(10000), w.newFragileReplica()
	customer := w.sim.Charge(charge).Customer

	f.freezeBefore(sentWrite).duringCall(
		func() reply { return f.refund("K", charge, 3000) },
		func() {
			w.clock.advance(pastLease)
			w.sim.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": "true"})
			w.refund("K", charge, 3000).want("merchant_hold")
		}).want("merchant_hold")
	w.wantStripeWrites(0)
	w.wantRefunds(charge)
}

func TestWindow09_FrozenAfterSentChecksItsDeadline(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, f := w.charge(10000), w.newFragileReplica()

	f.freezeAfter(sentWrite).duringCall(
		func() reply { return f.refund("K", charge, 3000) },
		func() {
			w.clock.advance(pastLease)
			w.refund("K", charge, 3000).want("succeeded")
			w.clock.advance(pastPruning) // only the deadline now stands in the way
		}).want("succeeded")
	w.wantStripeWrites(1)
	w.wantRefunds(charge, 3000)
}

func TestWindow09_StaleHolderCannotClearTheSuccessorsDoubt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, f := w.charge(10000), w.newFragileReplica()

	f.freezeAfter(sentWrite).duringCall(
		func() reply { return f.refund("K", charge, 3000) },
		func() {
			w.clock.advance(pastLease)
			w.failRefundSends(stripesim.ServerError(stripesim.WorkLate))
			w.refund("K", charge, 3000).want("unavailable")
		}).want("unavailable")
	w.wantLedgerState("K", idem.Sent)

	w.sim.RunLate()
	w.pollToTheEnd("K").want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestWindow09_SendOvertakenOnItsWayIsDeduplicated(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, other, delayed := w.charge(10000), w.newReplica(t), newStandstill(t)
	w.sim.Intercept(func(r stripesim.Request) stripesim.Fault {
		if r.Is(http.MethodPost, "/v1/refunds") {
			w.sim.Heal()
			delayed.stand()
		}
		return stripesim.Fault{}
	})

	var successor reply
	delayed.duringCall(
		func() reply { return w.refund("K", charge, 3000) },
		func() {
			w.clock.advance(pastLease)
			successor = other.refund("K", charge, 3000).want("succeeded")
		}).wantReplayOf(successor)
	w.wantStripeWrites(2)
	w.wantRefunds(charge, 3000)
}

func TestWindow10_OwnRefundIsNotAlreadyRefunded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(3000)
	w.leaveUnstored("K", charge)

	w.refund("K", charge, 3000).want("succeeded")
	w.refund("another", charge, 3000).want("already_refunded")
	w.wantRefunds(charge, 3000)
}

func TestWindow10_StampIsFoundOnALaterPage(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(3000 + pageSize)
	w.leaveUnstored("K", charge)
	for range pageSize {
		w.sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 1})
	}

	w.sim.FailNext(1, http.MethodGet, "/v1/refunds", stripesim.Fault{})
	w.sim.FailNext(1, http.MethodGet, "/v1/refunds", stripesim.BadGateway())
	w.refund("K", charge, 3000).want("unavailable")
	w.refund("K", charge, 3000).want("succeeded")
	w.wantStripeWrites(1)
	w.refundMadeBy("K")
}

func TestWindow11_FreshErrorInDoubtProvesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.failRefundSends(stripesim.ServerError(stripesim.WorkLate))
	w.refund("K", charge, 3000).want("unavailable")

	unstored := stripesim.Rejected(http.StatusBadRequest, "charge_disputed")
	w.failRefundSends(unstored, unstored)
	w.refund("K", charge, 3000).want("unavailable")
	w.wantStripeWrites(3)
	w.wantLedgerState("K", idem.Sent)

	w.sim.RunLate()
	w.pollToTheEnd("K").want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestWindow11_ReplayedErrorEndsTheDoubt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.leaveInDoubt("K", charge)
	w.sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 9000})

	w.refund("K", charge, 3000).want("amount_exceeds_refundable")
	if writes := w.wantStripeWrites(3); writes[1].Replayed || !writes[2].Replayed {
		t.Errorf("want a fresh error and then its replay, got %+v", writes[1:])
	}
	w.wantRefunds(charge, 9000)
}

func TestWindow12_NoLibraryResendsUnseen(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	// The look leaves connections to reuse, which is when net/http would resend
	// and show only the 429.
	w.failRefundSends(stripesim.Fault{Fail: &stripesim.Error{Status: 500}, Work: stripesim.WorkLate, Drop: stripesim.DropAfter}, stripesim.RateLimited())

	w.refund("K", charge, 3000).want("unavailable")
	w.wantStripeWrites(1)
	w.wantLedgerState("K", idem.Sent)

	w.sim.RunLate()
	w.pollToTheEnd("K").want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestWindow13_Stored500StaysPendingUntilItRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.failRefundSends(stripesim.ServerError(stripesim.WorkLate))
	w.refund("K", charge, 3000).want("unavailable")
	w.pollToTheEnd("K").want("pending")

	w.clock.advance(7 * day)
	w.watch()
	w.pollToTheEnd("K").want("pending")
	w.wantNotified(idem.Stuck, "K")
	for _, write := range w.wantStripeWrites(2) {
		if write.IdempotencyKey != "K" {
			t.Errorf("Stripe was sent the key %q", write.IdempotencyKey)
		}
	}

	w.sim.RunLate()
	w.pollToTheEnd("K").want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestWindow14_ReplayedBodyGivesOnlyItsID(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// With its stamp gone, a refund is found only by sending its key again.
	failedSince := func(key string) (charge string) {
		charge = w.charge(10000)
		refund := w.leaveUnstored(key, charge)
		w.sim.SetRefundMetadata(refund, map[string]string{"chargeless_key": ""})
		w.sim.SetRefundStatus(refund, "failed")
		return charge
	}

	charge := failedSince("fetched")
	w.refund("fetched", charge, 3000).want("x_refund_failed")
	w.wantRefunds(charge, 3000)

	charge = failedSince("unfetched")
	w.failStripeReads("/v1/refunds/re_")
	w.refund("unfetched", charge, 3000).want("pending")
	w.sim.Heal()
	w.getOperation("unfetched").wantFailedWith("x_refund_failed")
	w.wantRefunds(charge, 3000)
}

func TestWindow15_ResendAfterStripeForgotTheKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.failRefundSends(stripesim.Fault{Drop: stripesim.DropAfter})
	first := w.refund("K", charge, 3000).want("succeeded")

	w.clock.advance(pastPruning)
	w.refund("K", charge, 3000).wantReplayOf(first)
	w.wipe()
	w.refund("K", charge, 3000).wantReplayOf(first)
	w.wantStripeWrites(1)

	w.refund("another", charge, 3000).want("succeeded")
	w.wantRefunds(charge, 3000, 3000)
}

func TestWindow16_NotFoundIsStored(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := w.refund("K", "ch_late", 3000).want("not_found")
	w.getOperation("K").wantFailedWith("x_not_found")

	charge := w.sim.AddCharge(stripesim.Charge{ID: "ch_late", Customer: w.sim.AddCustomer(stripesim.Customer{})})
	w.refund("K", charge, 3000).wantReplayOf(first)
	w.wantRefunds(charge)

	w.cancel("C", "sub_none", false).want("not_found")
	w.getOperation("C").wantFailedWith("x_not_found")
}

func TestWindow17_UnreadableBodyIsStoredWhereItNamesATarget(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	fractional := refundBodyOf(charge, "49.99", "duplicate")

	first := w.postRefundBody("bad", fractional).want("invalid_request")
	w.getOperation("bad").wantFailedWith("x_invalid_request")
	w.postRefundBody("bad", "{").wantReplayOf(first)
	w.refund("bad", charge, 4999).want("idempotency_conflict")

	good := w.refund("good", charge, 3000).want("succeeded")
	w.postRefundBody("good", fractional).want("idempotency_conflict")
	w.postRefundBody("good", "{").want("idempotency_conflict")
	w.refund("good", charge, 3000).wantReplayOf(good)

	for key, body := range map[string]string{
		"no target":          `{"reason":"duplicate"}`,
		"dry run":            strings.Replace(refundBodyOf(charge, "100", "duplicate"), "false", "true", 1),
		"unreadable dry run": strings.Replace(fractional, "false", "true", 1),
	} {
		w.postRefundBody(key, body).want("invalid_request")
		w.getOperation(key).want("unknown")
	}
	w.wantRefunds(charge, 3000)
}

func TestWindow18_Our401StoresNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) { s.adapter.SigningSecrets = []string{"srmps_next", testSecret} })
	charge := w.charge(10000)

	w.client.Secret = "srmps_wrong"
	w.refund("K", charge, 3000).want("credentials_rejected")
	w.wantLedgerState("K", "")

	w.client.Secret = testSecret
	first := w.refund("K", charge, 3000).want("succeeded")
	w.client.Secret = "srmps_next"
	w.refund("K", charge, 3000).wantReplayOf(first)
	w.wantRefunds(charge, 3000)
}

func TestWindow18_Stripes401And403Are503(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)

	w.sim.RevokeKey()
	w.refund("K", charge, 3000).want("unavailable")
	w.sim.RestoreKey()
	w.sim.Deny("charge_write")
	w.refund("K", charge, 3000).want("unavailable")
	w.wantLedgerState("K", idem.Claimed)
	w.locked(func() {
		if len(w.denials) < 2 {
			t.Errorf("the denials reported are %q, want both", w.denials)
		}
	})

	w.sim.Allow("charge_write")
	w.pollToTheEnd("K").want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestWindow19_NewSettingsResendTheStoredParameters(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) { s.account.Mapping.ConnectRefunds = mapping.ReverseTransfer })
	charge := w.sim.AddCharge(stripesim.Charge{Customer: w.sim.AddCustomer(stripesim.Customer{}), Transfer: true})
	w.leaveInDoubt("K", charge)

	deployed := w.newReplica(t, func(s *settings) { s.account.Mapping.ConnectRefunds = mapping.PlatformPays })
	deployed.refund("K", charge, 3000).want("succeeded")
	if writes := w.wantStripeWrites(2); !reflect.DeepEqual(writes[0].Form, writes[1].Form) || !w.refundMadeBy("K").ReverseTransfer {
		t.Errorf("sent %v and then %v", writes[0].Form, writes[1].Form)
	}
}

func TestWindow19_AnotherAccounts404SettlesNoDoubt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.leaveUnstored("K", charge)

	astray := w.newReplica(t, func(s *settings) { s.account.APIKey = "sk_live_simulated" })
	astray.refund("K", charge, 3000).want("unavailable")
	astray.wantNotified(idem.Stuck, "K")

	w.refund("K", charge, 3000).want("succeeded")
	w.wantStripeWrites(1)
	w.wantRefunds(charge, 3000)
}

func TestWindow19_UnreadableRecordIsNeverNone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	if err := w.redis.Client().HSet(t.Context(), testNamespace+":op:K", "format", "2").Err(); err != nil {
		t.Fatal(err)
	}

	w.refund("K", charge, 3000).want("internal_error")
	w.postRefundBody("K", refundBodyOf(charge, "49.99", "duplicate")).want("internal_error")
	w.getOperation("K").want("internal_error")
	w.wantRefunds(charge)
}

func TestWindow20_NoLateSendDoublesAHandRefund(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.leaveInDoubt("K", charge)
	w.clock.advance(day)
	w.sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 3000})

	w.pollToTheEnd("K").want("pending")
	w.refund("K", charge, 3000).want("unavailable")
	w.watch()
	w.wantStripeWrites(1)
	w.wantRefunds(charge, 3000)
}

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
		"the winner is pending": {5000, "pending", "amount_exceeds_refundable", []int64{3000}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			charge := w.charge(tc.charged)
			w.sim.SetNextRefundStatus(charge, tc.winner)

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
	w.sim.ResumeSubscription(subscription)
	w.clock.advance(pastLease)

	w.pollToTheEnd("K").want("succeeded")
	w.wantStripeWrites(1)
	w.wantCancellation(subscription, "active", false)
}

func TestWindow24_SuccessThatNobodySawIsRefusedNotReversed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	for key, refund := range map[string]string{"pending": w.leavePending("pending", charge), "unstored": w.leaveUnstored("unstored", charge)} {
		w.sim.SetRefundStatus(refund, "succeeded")
		w.sim.SetRefundStatus(refund, "failed")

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
	w.sim.SetRefundStatus(refund, "succeeded")

	f.freezeBefore(outcomeWrite).duringCall(
		func() reply { return f.getOperation("K") },
		func() {
			w.sim.SetRefundStatus(refund, "failed")
			w.getOperation("K").wantFailedWith("x_refund_failed")
		}).wantFailedWith("x_refund_failed")
	w.wantRefunds(charge, 3000)
}

func TestWindow26_ReversalAWeekLaterShowsInReads(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(3000)
	first := w.refund("K", charge, 3000).want("succeeded")
	w.clock.advance(7 * day)
	failedAt := w.clock.now()
	w.sim.SetRefundStatus(w.refundMadeBy("K").ID, "failed")
	w.clock.advance(day)

	for _, listed := range [][]contract.Refund{
		as[contract.Transaction](w.getTransaction(charge)).Refunds,
		as[contract.Customer](w.getCustomer(w.sim.Charge(charge).Customer)).PriorRefunds,
	} {
		if len(listed) != 1 || listed[0].ReversedAt != contract.TimeOf(failedAt) || *listed[0].IdempotencyKey != "K" {
			t.Errorf("listed %+v, want K reversed at %v", listed, failedAt)
		}
	}
	w.getOperation("K").wantReversedAt(failedAt)

	w.refund("K", charge, 3000).wantReplayOf(first)
	w.wantRefunds(charge, 3000)
	w.refund("another", charge, 3000).want("succeeded")
	w.wantRefunds(charge, 3000, 3000)
}

func TestWindow27_RolledBackRecordRecoversFromTheStamp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, store, record := w.charge(10000), w.redis.Client(), testNamespace+":op:K"
	w.leaveClaimed("K", charge)
	claimed := store.HGetAll(t.Context(), record).Val()
	first := w.refund("K", charge, 3000).want("succeeded")
	w.clock.advance(pastPruning)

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
	w.clock.advance(30 * day)
	w.wipe()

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
	w.clock.advance(pastPruning)

	w.wipe()
	w.refund("K", charge, 2000).want("idempotency_conflict")
	w.refund("K", charge, 3000).wantReplayOf(first)

	// A reason that the stamp no longer gives back cannot conflict.
	w.sim.SetRefundMetadata(w.refundMadeBy("K").ID, map[string]string{"chargeless_reason": ""})
	w.wipe()
	w.postRefundBody("K", refundBodyOf(charge, "3000", "duplicate")).wantReplayOf(first)
	w.wantRefunds(charge, 3000)
}

func TestWindow28_WipeInTheMiddleOfAnAttempt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, f := w.charge(10000), w.newFragileReplica()
	refund := func() reply { return f.refund("K", charge, 3000) }

	f.freezeBefore(sentWrite).duringCall(refund, w.wipe).want("unavailable")
	w.wantRefunds(charge)
	f.freezeBefore(outcomeWrite).duringCall(refund, w.wipe).want("succeeded")
	w.wantLedgerState("K", idem.Succeeded)

	// Even a stamp older than any record is stored before it is reported.
	w.clock.advance(100 * day)
	w.wipe()
	f.freezeBefore(outcomeWrite).duringCall(refund, w.wipe).want("succeeded")
	w.wantLedgerState("K", idem.Succeeded)
	w.wantRefunds(charge, 3000)
}

func TestWindow29_DryRunChecksAllAndChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, subscription, store := w.charge(10000), w.subscription(), w.redis.Client()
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
