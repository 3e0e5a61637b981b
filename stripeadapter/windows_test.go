package stripeadapter

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripesim"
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
	w.Redis().Kill()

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

	w.Advance(pastLease)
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
	w.Sim.Heal()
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
	w.Advance(pastWindow)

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

	w.Advance(pastLease)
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

	w.Advance(pastLease)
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
	customer := w.Sim.Charge(charge).Customer

	f.freezeBefore(sentWrite).duringCall(
		func() reply { return f.refund("K", charge, 3000) },
		func() {
			w.Advance(pastLease)
			w.Sim.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": "true"})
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
			w.Advance(pastLease)
			w.refund("K", charge, 3000).want("succeeded")
			w.Advance(pastPruning) // only the deadline now stands in the way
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
			w.Advance(pastLease)
			w.failRefundSends(stripesim.ServerError(stripesim.WorkLate))
			w.refund("K", charge, 3000).want("unavailable")
		}).want("unavailable")
	w.wantLedgerState("K", idem.Sent)

	w.Sim.RunLate()
	w.pollToTheEnd("K").want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestWindow09_SendOvertakenOnItsWayIsDeduplicated(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, other, delayed := w.charge(10000), w.newReplica(t), newStandstill(t)
	w.Sim.Intercept(func(r stripesim.Request) stripesim.Fault {
		if r.Is(http.MethodPost, "/v1/refunds") {
			w.Sim.Heal()
			delayed.stand()
		}
		return stripesim.Fault{}
	})

	var successor reply
	delayed.duringCall(
		func() reply { return w.refund("K", charge, 3000) },
		func() {
			w.Advance(pastLease)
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
	charge := w.charge(3000 + stripeapi.PageSize)
	w.leaveUnstored("K", charge)
	for range stripeapi.PageSize {
		w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 1})
	}

	w.Sim.FailNext(1, http.MethodGet, "/v1/refunds", stripesim.Fault{})
	w.Sim.FailNext(1, http.MethodGet, "/v1/refunds", stripesim.BadGateway())
	w.refund("K", charge, 3000).want("unavailable")
	w.refund("K", charge, 3000).want("succeeded")
	w.wantStripeWrites(1)
	w.refundMadeBy("K")
}
