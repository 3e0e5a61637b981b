package stripeadapter

import (
	"net/http"
	"testing"
	"time"

	"stripe-provider/internal/stripesim"
)

// The guards against what Chargeless did not know when it decided.

// lookBacks tries a change at the two sides of the start of each kind of look-back.
func lookBacks(t *testing.T, test func(w *world, waitAndPoll func(), seen bool)) {
	t.Helper()
	for name, tc := range map[string]struct {
		ago           time.Duration
		unknown, seen bool
	}{
		"a new key, at once":                  {0, false, false},
		"a new key, two minutes later":        {2 * time.Minute, false, false},
		"a new key, after that":               {2*time.Minute + time.Second, false, true},
		"a key that was unknown, a day later": {day, true, false},
		"a key that was unknown, after that":  {day + time.Second, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			test(w, func() {
				w.Advance(tc.ago)
				if tc.unknown {
					w.getOperation("K").want("unknown")
				}
			}, tc.seen)
		})
	}
}

func answerIf(seen bool, otherwise string) string {
	if seen {
		return "succeeded"
	}
	return otherwise
}

func TestLookBack_FindsARefundByHand(t *testing.T) {
	t.Parallel()
	lookBacks(t, func(w *world, waitAndPoll func(), seen bool) {
		charge := w.charge(10000)
		w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 3000})
		waitAndPoll()
		w.refund("K", charge, 3000).want(answerIf(seen, "x_refunded_meanwhile"))
	})
}

func TestLookBack_FindsARenewal(t *testing.T) {
	t.Parallel()
	for _, atPeriodEnd := range []bool{true, false} {
		lookBacks(t, func(w *world, waitAndPoll func(), seen bool) {
			subscription := w.subscriptionOf(stripesim.Price{Interval: "year"})
			w.Set(w.Sim.Subscription(subscription).PeriodEnd)
			w.Sim.RunBilling(w.Now().Add(2 * time.Hour))
			waitAndPoll()
			w.cancel("K", subscription, atPeriodEnd).want(answerIf(seen, "x_subscription_changed"))
		})
	}
}

func TestLookBack_FindsALatePaymentBeforeACancellationAtOnce(t *testing.T) {
	t.Parallel()
	lookBacks(t, func(w *world, waitAndPoll func(), seen bool) {
		subscription, invoice := w.overdueSubscription()
		w.Set(w.Sim.Invoice(invoice).Created.Add(day + time.Second))
		w.Sim.PayInvoice(invoice)
		waitAndPoll()
		w.cancel("", subscription, true).want("would_succeed")
		w.cancel("K", subscription, false).want(answerIf(seen, "x_subscription_changed"))
	})
}

func TestLookBack_FindsAPaymentMadeWhileTheKeyWaited(t *testing.T) {
	t.Parallel()
	for overdue, want := range map[time.Duration]string{day - time.Minute: "succeeded", 3 * day: "x_subscription_changed"} {
		w := newWorld(t)
		subscription, invoice := w.overdueSubscription()
		w.Set(w.Sim.Invoice(invoice).Created.Add(overdue))
		w.Sim.FailNext(1, http.MethodDelete, "/v1/subscriptions", stripesim.LockTimeout())
		w.cancel("K", subscription, false).want("rate_limited")
		w.Advance(time.Minute)
		w.Sim.PayInvoice(invoice)
		w.cancel("K", subscription, false).want(want)
	}
}

func TestLookBack_StopsNothingElse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, whole := w.charge(10000), w.charge(3000)
	for _, key := range []string{"first", "second", "new subscription", "whole"} {
		w.getOperation(key).want("unknown")
	}
	w.refundAndDryRun("first", charge, 3000, "succeeded")
	w.refundAndDryRun("second", charge, 3000, "succeeded")
	w.cancelAndDryRun("new subscription", w.subscription(), true, "succeeded")
	w.Sim.AddRefund(stripesim.Refund{Charge: whole})
	w.refundAndDryRun("whole", whole, 3000, "already_refunded")

	w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 1})
	w.refundAndDryRun("a dry run looks back too", charge, 1, "x_refunded_meanwhile")
}

func TestLookBack_IsStoredWithTheClaim(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.getOperation("long unknown").want("unknown")
	w.Advance(day + time.Second)
	w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 3000})
	w.Advance(time.Hour)
	w.refund("long unknown", charge, 1).want("succeeded")

	w.getOperation("K").want("unknown")
	store, marker := w.Redis().Client(), testNamespace+":unknown:K"
	wantField(t, "the answer is kept for", store.TTL(t.Context(), marker).Val().Round(time.Hour), day)
	w.leaveClaimed("K", charge)
	w.Must(store.Del(t.Context(), marker).Err())
	w.pollToTheEnd("K").wantFailedWith("x_refunded_meanwhile")
}

func TestLookBack_AllowsForRedissClockBeingAhead(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ahead := w.newReplica(t, func(s *settings) { s.ledger.Now = func() time.Time { return w.Now().Add(30 * time.Second) } })
	subscription := w.subscription()
	w.Sim.FailNext(1, http.MethodPost, "/v1/subscriptions/", stripesim.LockTimeout())
	ahead.cancel("K", subscription, true).want("rate_limited")
	w.Advance(5 * time.Second)
	w.Sim.CancelSubscription(subscription, true)
	w.Sim.ResumeSubscription(subscription)
	ahead.cancel("K", subscription, true).want("x_subscription_changed")
}

func TestLookBack_FindsARefundThatSucceededAfterChargelessGaveUpOnIt(t *testing.T) {
	t.Parallel()
	for pendingFor, want := range map[time.Duration]string{day: "succeeded", day + time.Second: "x_refunded_meanwhile"} {
		w := newWorld(t)
		charge := w.charge(10000)
		refund := w.leavePending("slow", charge)
		w.Sim.SetNextRefundStatus(charge, "succeeded")
		w.Advance(pendingFor)
		w.Sim.SetRefundStatus(refund, "succeeded")
		w.refundAndDryRun("before the ledger knows", charge, 1000, want)
		w.getOperation("slow").want("succeeded")
		w.Advance(2 * time.Minute)
		w.refundAndDryRun("just after", charge, 1000, want)
		w.Advance(time.Second)
		w.refundAndDryRun("once Chargeless can have seen it", charge, 1000, "succeeded")

		w.WipeRedis()
		w.watch()
		w.refundAndDryRun("after a rebuild", charge, 1000, "succeeded")
	}
}

func TestEarlierRefundFailed(t *testing.T) {
	t.Parallel()
	for _, status := range []string{"failed", "canceled"} {
		w := newWorld(t)
		charge := w.charge(10000)
		w.Sim.SetRefundStatus(w.leaveSucceeded("first", charge), status)
		w.Advance(10 * day)
		w.refundAndDryRun("again", charge, 3000, "x_earlier_refund_failed")
		w.refundAndDryRun("too much", charge, 10001, "amount_exceeds_refundable")
	}
}

func TestRefundPending_BesideAKeyThatIsStuckInsideItsWindow(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.failRefundSends(stripesim.ApprovalRequired(http.StatusForbidden))
	w.refund("first", charge, 3000).want("pending")
	w.refundAndDryRun("second", charge, 3000, "x_refund_pending")
}
