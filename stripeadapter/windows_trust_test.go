package stripeadapter

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
	"stripe-provider/internal/watcher"
)

// The windows in which the ledger, or a stamp, is not to be believed.

func newLimitedWorldOnRealRedis(t *testing.T) *world {
	t.Helper()
	server := redistest.StartReal(t)
	return newWorld(t, func(s *settings) { s.redis, s.ledger.DailyLimits = server, map[string]int64{"USD": 7000} })
}

func (w *world) mustRedis(args ...any) {
	w.t.Helper()
	if err := w.Redis().Client().Do(w.t.Context(), args...).Err(); err != nil {
		w.t.Fatal(err)
	}
}

// restartEverything restarts Redis from its last SAVE, and the replica too.
func (w *world) restartEverything() {
	w.Redis().Kill()
	w.Redis().Restart()
	w.replica = w.newReplica(w.t)
}

func TestWindow36_RedisGoesBackAndEveryReplicaRestarts(t *testing.T) {
	t.Parallel()
	w := newLimitedWorldOnRealRedis(t)
	charge, subscription := w.charge(20000), w.subscription()
	w.leaveSucceeded("kept", charge)
	w.mustRedis("SAVE")
	w.Advance(time.Second)
	w.leaveSucceeded("lost", charge)
	w.cancel("lost too", subscription, false).want("succeeded")
	w.restartEverything()

	w.getOperation("kept").want("succeeded")
	w.getOperation("lost").want("unavailable")
	w.failStripeReads("/v1/events")
	w.freezeStripeBefore(http.MethodGet, "/v1/refunds").during(
		func() { _, _ = w.adapter.watcher.RunOnce(t.Context()) },
		func() { w.refund("over the limit", w.charge(5000), 3000).want("unavailable") },
	)
	// Today's total is known before the rest is.
	w.pollToTheEnd("over the limit").wantFailedWith("x_daily_limit")
	w.refund("within it", charge, 1000).want("succeeded")
	w.getOperation("lost too").want("unavailable")

	w.Sim.Heal()
	w.watch()
	w.getOperation("lost").want("succeeded")
	w.getOperation("lost too").want("succeeded")
	w.getOperation("never received").want("unknown")
	w.wantIncidents(idem.WritesLost)
}

func TestWindow36_ResendThatFindsALostKeyFirstStillAlerts(t *testing.T) {
	t.Parallel()
	w := newLimitedWorldOnRealRedis(t)
	charge := w.charge(10000)
	w.mustRedis("SAVE")
	w.leaveSucceeded("K", charge)
	w.restartEverything()

	w.refund("K", charge, 3000).want("succeeded")
	w.wantIncidents(idem.WritesLost)
	w.wantRefunds(charge, 3000)
}

func TestWindow36_BackupLoadedIntoARunningRedis(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]bool{"the replica sees its turns go back": false, "a new replica sees an old ledger": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			store, control := w.Redis().Client(), testNamespace+":control"
			w.Advance(watcher.LateSends)
			w.watch()
			backup := store.HGetAll(t.Context(), control).Val()
			w.Advance(2 * time.Minute)
			w.leaveSucceeded("K", w.charge(10000))
			w.watch()
			w.WipeRedis()
			store.HSet(t.Context(), control, backup)
			if restart {
				w.replica = w.newReplica(t)
			}

			w.watch()
			w.getOperation("K").want("succeeded")
			w.wantIncidents(idem.WritesLost)
		})
	}
}

func TestWindow36_RoutineRestartCostsOneSweepAndNoAlert(t *testing.T) {
	t.Parallel()
	w := newLimitedWorldOnRealRedis(t)
	charge := w.charge(20000)
	w.leaveSucceeded("K", charge)
	w.leaveUnstored("in flight", charge)
	if _, err := w.adapter.machine.TakeWatch(t.Context(), time.Hour); err != nil { // by a replica that dies with Redis
		t.Fatal(err)
	}
	w.mustRedis("SAVE")
	w.restartEverything()
	if status, err := w.ledger.Status(t.Context()); err != nil || !status.Complete || !status.CatchingUp {
		t.Errorf("the status is %+v, %v", status, err)
	}

	w.Sim.ResetRequests()
	w.watch()
	wantField(t, "calls", len(w.Sim.Requests()), 2)
	w.getOperation("never received").want("unknown")
	w.wantIncidents()
}

func otherAccount(s *settings) { s.account.APIKey = "sk_live_simulated" }

func TestWindow37_AnotherAccountsAPIKeyIsNeverUsed(t *testing.T) {
	t.Parallel()
	for name, execute := range map[string]func(*world){
		"after a refund":       func(w *world) { w.leaveSucceeded("K", w.charge(10000)) },
		"after a pending one":  func(w *world) { w.leavePending("K", w.charge(10000)) },
		"after a cancellation": func(w *world) { w.cancel("K", w.subscription(), true).want("succeeded") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			execute(w)
			wrong := w.newReplica(t, otherAccount)
			w.Sim.ResetRequests()

			wrong.refund("new", w.charge(100), 100).want("unavailable").wantNaming("doctor")
			wrong.refund("", w.charge(100), 100).want("unavailable")
			wrong.getOperation("K").want("unavailable")
			wrong.getOperation("new").want("unavailable")
			_, watching := wrong.adapter.watcher.RunOnce(t.Context())
			if checking := wrong.adapter.machine.CheckAccount(t.Context()); !errors.Is(watching, idem.ErrWrongAccount) || !errors.Is(checking, idem.ErrWrongAccount) {
				t.Errorf("watching gave %v, and checking %v", watching, checking)
			}
			wrong.wantIncidents(idem.WrongAccount)
			w.wantStripeWrites(0)
			w.getOperation("new").want("unknown")
		})
	}
}

func TestWindow37_RebuildUnderTheWrongAPIKeyIsMadeAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.leaveSucceeded("K", w.charge(10000))
	w.WipeRedis()
	wrong := w.newReplica(t, otherAccount)
	wrong.watch()
	w.wantLedgerComplete(true)

	w.getOperation("K").want("unavailable")
	w.watch()
	w.getOperation("K").want("succeeded")
	wrong.getOperation("K").want("unavailable")
}

func TestWindow37_RotationWithBothAPIKeysInUseCostsOneRead(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.cancel("older", w.subscription(), false).want("succeeded")
	w.Advance(time.Second)
	refund := w.leaveSucceeded("K", w.charge(10000))
	rotated := w.newReplica(t, func(s *settings) { s.account.APIKey = "sk_test_rotated" })

	// An outage proves nothing, and one object that has gone does not either.
	w.Sim.FailNext(1, http.MethodGet, "/v1/refunds/"+refund, stripesim.BadGateway())
	w.Sim.FailNext(1, http.MethodGet, "/v1/refunds/"+refund, stripesim.Rejected(http.StatusNotFound, "resource_missing"))
	rotated.getOperation("new").want("unavailable")
	rotated.getOperation("new").want("unknown")
	w.Sim.ResetRequests()
	for range 3 {
		rotated.getOperation("new").want("unknown")
		w.getOperation("new").want("unknown")
	}
	wantField(t, "calls", len(w.Sim.Requests()), 0)
	rotated.wantIncidents()
}

func TestWindow38_TypedAndCopiedStampsChangeNothing(t *testing.T) {
	t.Parallel()
	for name, keyOnDelete := range map[string]bool{"a DELETE's event has its key": true, "it has none": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.Sim.SetKeyOnDeleteEvents(keyOnDelete)
			ours, charge := w.subscription(), w.charge(10000)
			w.cancel("at period end", ours, true).want("succeeded")
			w.cancel("at once", w.subscription(), false).want("succeeded")
			w.leaveInDoubt("in doubt", charge)
			w.Advance(time.Minute)

			for _, atPeriodEnd := range []bool{true, false} {
				for _, key := range []string{"typed", "at%20once", "in%20doubt"} {
					w.Sim.CancelWithComment(w.subscription(), atPeriodEnd, "chargeless:"+key+" too_dear")
				}
			}
			w.Sim.EndSubscription(ours)
			w.Sim.CancelSubscription(w.Sim.Resubscribe(ours), true)
			w.Sim.AddRefund(stripesim.Refund{Charge: w.charge(3000), Metadata: map[string]string{"chargeless_key": "in doubt"}})
			w.watch()

			w.wantLedgerState("typed", "")
			wantField(t, "target", w.wantLedgerState("in doubt", idem.Sent).Request.TargetRef, charge)
			wantField(t, "contradicted", w.notified(idem.Contradicted, "at period end") || w.notified(idem.Contradicted, "at once"), false)

			w.WipeRedis()
			w.watch()
			w.wantLedgerState("typed", "")
			w.wantLedgerState("at once", idem.Succeeded)
			wantField(t, "target after a rebuild", w.wantLedgerState("at period end", idem.Succeeded).Request.TargetRef, ours)
		})
	}
}

func TestWindow39_RaisedSendWindowLeavesAClosedOneClosed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, other := w.charge(10000), w.charge(10000)
	w.leaveClaimed("claimed", charge)
	w.leaveInDoubt("in doubt", other)
	w.Advance(pastWindow)
	w.Sim.ResetRequests()

	raised := w.newReplica(t, func(s *settings) { s.ledger.SendWindow = 12 * time.Hour })
	raised.refund("claimed", charge, 3000).want("x_not_executed")
	raised.refund("in doubt", other, 3000).want("x_not_executed")
	w.wantOnlyFences(2)
}

func TestWindow40_RedisThatTakesNoWritesIsDown(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]any{
		"full":      {"CONFIG", "SET", "maxmemory", "1"},
		"a replica": {"REPLICAOF", "127.0.0.1", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newLimitedWorldOnRealRedis(t)
			charge := w.charge(10000)
			w.mustRedis(command...)

			if _, err := w.ledger.Status(t.Context()); !errors.Is(err, idem.ErrStore) {
				t.Errorf("the status gave %v", err)
			}
			w.refund("", charge, 3000).want("unavailable")
			w.refund("K", charge, 3000).want("unavailable")
			w.wantStripeWrites(0)
		})
	}
}

func TestRefundThatComesBackForBankDetailsAlerts(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.Sim.SetNextRefundStatus(charge, "pending")
	w.refund("K", charge, 3000).want("pending")
	refund := w.refundMadeBy("K").ID
	w.getOperation("K").want("pending")
	w.Sim.SetRefundStatus(refund, "succeeded")
	w.getOperation("K").want("succeeded")
	wantField(t, "alerted", w.notified(idem.ActionRequired, "K"), false)

	waits := w.charge(10000)
	w.Sim.SetNextRefundStatus(waits, "requires_action")
	w.refund("never succeeded", waits, 3000).want("pending")
	w.getOperation("never succeeded").want("pending")
	wantField(t, "alerted of one that never succeeded", w.notified(idem.ActionRequired, "never succeeded"), true)

	w.Advance(3 * day)
	w.watch()
	w.Sim.SetRefundStatus(refund, "requires_action")
	w.Advance(watcher.SweepEvery)
	w.watch()
	w.wantNotified(idem.ActionRequired, "K")
	w.wantLedgerState("K", idem.Succeeded)
}
