package stripeadapter

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/alert"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
)

// What the ledger puts back after Redis has lost it.

func TestLoss_OfACancellationAtOnceThatWasFirstAskedForLongAgo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscriptionOf(stripesim.Price{Interval: "year"})
	w.Sim.CancelSubscription(subscription, true)
	w.Advance(120 * day)
	answer := w.cancel("K", subscription, false).want("succeeded")

	for _, restore := range []func(){w.watch, func() { w.cancel("K", subscription, false) }} {
		w.WipeRedis()
		restore()
		w.getOperation("K").want("succeeded")
		w.cancel("K", subscription, false).wantReplayOf(answer)
		wantField(t, "its date", w.wantLedgerState("K", idem.Succeeded).ReceivedAt, w.Now())
	}
}

func TestLoss_OfACancellationWhoseStampWasReplacedRefusesNothingThatRan(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription, untouched := w.subscription(), w.subscription()
	answer := w.cancel("K", subscription, true).want("succeeded")
	w.Sim.UpdateSubscription(subscription, func(s *stripesim.Subscription) { s.Metadata, s.Comment = nil, "" })
	w.Sim.CancelSubscription(untouched, true)

	w.WipeRedis()
	w.cancel("K", subscription, true).want("unavailable")
	w.cancel("never ran", untouched, true).want("unavailable")
	w.watch()
	w.cancel("K", subscription, true).wantReplayOf(answer)
	w.cancel("never ran", untouched, true).want("already_canceled")
}

func TestLoss_HoldsBackNoRejectionThatStripeGaveUnderTheKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()
	w.WipeRedis()
	w.Sim.FailNext(1, http.MethodPost, "/v1/subscriptions/", stripesim.Fault{Fail: &stripesim.Error{Status: http.StatusBadRequest}})
	w.cancel("K", subscription, true).want("x_stripe_error")
}

// backUp returns what puts Redis back to this moment, while it runs.
func (w *world) backUp() (restore func()) {
	admin := w.Redis().Client()
	w.Must(admin.Save(w.t.Context()).Err())
	return func() { w.Must(admin.Do(w.t.Context(), "DEBUG", "RELOAD", "NOSAVE").Err()) }
}

func newWorldOnRealRedis(t *testing.T, config ...string) *world {
	t.Helper()
	server := redistest.StartReal(t, append(config, "enable-debug-command local")...)
	return newWorld(t, func(s *settings) { s.redis = server })
}

func TestLoss_OfAPauseIsPutBackByAReplicaThatSawIt(t *testing.T) {
	t.Parallel()
	for name, backUp := range map[string]func(*world) func(){
		"a wipe":     func(w *world) func() { return w.WipeRedis },
		"a rollback": (*world).backUp,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorldOnRealRedis(t)
			operator, lose := idem.NewLedger(w.ledger.Config()), backUp(w)
			w.Must(operator.SetPaused(t.Context(), true))
			w.watch()

			lose()
			w.refund("K", w.charge(100), 100).want("merchant_hold")
			w.watch()
			w.newReplica(t).refund("on a new replica", w.charge(100), 100).want("merchant_hold")

			w.Must(operator.SetPaused(t.Context(), false))
			w.refund("resumed", w.charge(100), 100).want("succeeded")
			lose()
			w.refund("lost again", w.charge(100), 100).want("succeeded")
		})
	}
}

func TestLoss_IsToldFromAResumeThatOnlyRemovesThePause(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	store, control := w.Redis().Client(), testNamespace+":control"
	w.Must(store.HSet(t.Context(), control, "paused", w.Now().UnixMilli()).Err()) // as version 0.2.0 pauses
	w.watch()
	w.Must(store.HDel(t.Context(), control, "paused").Err())
	w.refund("K", w.charge(100), 100).want("succeeded")
}

func TestLoss_OfARefundThatHadSucceededAndFailed(t *testing.T) {
	t.Parallel()
	for name, statuses := range map[string][]string{
		"failed": {"failed"}, "canceled": {"canceled"}, "by way of requires_action": {"requires_action", "failed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			charge := w.charge(10000)
			refund, neverPaid := w.leaveSucceeded("K", charge), w.leavePending("never paid", w.charge(10000))
			w.Advance(day)
			for _, status := range statuses {
				w.Sim.SetRefundStatus(refund, status)
			}
			w.Sim.SetRefundStatus(neverPaid, "failed")
			failedAt := w.Now()
			w.Advance(day)

			w.WipeRedis()
			w.getTransaction(charge) // which restores it before its events are read
			w.watch()
			w.getOperation("K").wantReversedAt(failedAt)
			w.refund("K", charge, 3000).want("succeeded")
			w.getOperation("never paid").wantFailedWith("x_refund_failed")
			a, _ := alert.OfChange(idem.Moved, w.wantLedgerState("K", idem.Reversed), w.Now())
			if !strings.Contains(a.Text, "may have been paid outside Stripe") {
				t.Errorf("the alert says %q", a.Text)
			}
		})
	}
}

func TestLoss_OfTheSuccessOfARefundThatThenFailed(t *testing.T) {
	t.Parallel()
	w := newWorldOnRealRedis(t)
	refund := w.leavePending("K", w.charge(10000))
	lose := w.backUp()
	w.Sim.SetRefundStatus(refund, "succeeded")
	w.getOperation("K").want("succeeded")
	w.watch()
	w.Sim.SetRefundStatus(refund, "failed")

	lose()
	w.watch()
	w.getOperation("K").wantReversedAt(w.Now())
}

func TestLoss_ARefusalThatWeGaveStaysOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	refund := w.leavePending("K", w.charge(10000))
	w.Sim.SetRefundStatus(refund, "succeeded")
	w.Sim.SetRefundStatus(refund, "failed")
	w.Advance(time.Hour)
	w.watch()
	w.getOperation("K").wantFailedWith("x_refund_failed")
}

func TestLoss_ByEviction(t *testing.T) {
	t.Parallel()
	w := newWorldOnRealRedis(t, "maxmemory-policy volatile-lru")
	limited := w.newReplica(t, func(s *settings) { s.ledger.DailyLimits = map[string]int64{"USD": 100000} })
	admin := w.Redis().Client()
	evict := func() {
		w.Must(admin.ConfigSet(t.Context(), "maxmemory", "1").Err())
		w.Must(admin.Ping(t.Context()).Err())
		w.Must(admin.ConfigSet(t.Context(), "maxmemory", "0").Err())
		wantField(t, "records left", admin.Exists(t.Context(), testNamespace+":op:K").Val(), 0)
	}
	w.leaveSucceeded("K", w.charge(10000))
	w.Advance(day)
	w.watch()

	evict()
	w.getOperation("K").want("unavailable")
	w.watch()
	w.wantIncidents(idem.Evicted)
	w.getOperation("K").want("succeeded")
	w.getOperation("never used").want("unknown")

	evict()
	w.Advance(time.Hour - time.Second)
	w.watch()
	if status, err := w.ledger.Status(t.Context()); err != nil || !status.CatchingUp {
		t.Errorf("within an hour of the last rebuild, the status is %+v, %v", status, err)
	}
	limited.refund("meanwhile", w.charge(100), 100).want("succeeded")
	w.Advance(time.Second)
	w.watch()
	w.getOperation("K").want("succeeded")

	w.WipeRedis()
	w.watch()
	w.getOperation("never used").want("unknown") // evictions from before a rebuild do not count
}

func TestLongHistory_ShowsOurReversedRefund(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	customer := w.Sim.AddCustomer(stripesim.Customer{})
	var charge string
	for i := range 900 {
		charge = w.Sim.AddCharge(stripesim.Charge{Customer: customer, Created: w.Ago(time.Duration(i) * time.Hour)})
	}
	for key, charge := range map[string]string{"K": charge, "a stranger's": w.charge(10000)} {
		w.Sim.SetRefundStatus(w.leaveSucceeded(key, charge), "failed")
	}
	reversedAt := contract.TimeOf(w.Now())
	w.Advance(day)

	for _, learn := range []func(){w.watch, func() { w.WipeRedis(); w.watch() }, func() {}} {
		learn()
		refunds := as[contract.Customer](w.getCustomer(customer)).PriorRefunds
		if len(refunds) != 1 || *refunds[0].IdempotencyKey != "K" || refunds[0].ReversedAt != reversedAt {
			t.Fatalf("got %+v", refunds)
		}
	}
	w.Sim.ResetRequests()
	w.getCustomer(customer)
	wantField(t, "charges read singly", len(w.Sim.RequestsTo(http.MethodGet, "/v1/charges/ch_")), 1)
}
