package stripeadapter

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/watcher"
)

func TestWatcher_FollowsOpenKeysAndNeverSends(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) { s.sim.RefundEvents = []string{} })
	charge := w.charge(30000)
	w.leaveClaimed("claimed", charge)
	w.leaveInDoubt("in doubt", charge)
	w.leaveUnstored("unstored", charge)
	w.failRefundSends(stripesim.ServerError(stripesim.WorkNone))
	w.refund("stored 500", charge, 3000).want("unavailable")
	settles, fails := w.leavePending("settles", charge), w.leavePending("fails", charge)
	w.Sim.ResetRequests()

	w.Advance(time.Minute)
	w.watch()
	w.wantLedgerState("unstored", idem.Succeeded)
	w.wantLedgerState("claimed", idem.Claimed)
	if w.notified(idem.Stuck, "in doubt") {
		t.Error("a key was called stuck while a poll could still send it")
	}

	w.Sim.SetRefundStatus(settles, "succeeded")
	w.Sim.SetRefundStatus(fails, "failed")
	w.Advance(pastWindow)
	w.watch()
	for key, state := range map[string]idem.State{"claimed": idem.Refused, "in doubt": idem.Refused, "stored 500": idem.Sent, "settles": idem.Succeeded, "fails": idem.Refused} {
		w.wantLedgerState(key, state)
	}
	w.wantNotified(idem.Stuck, "stored 500")
	w.wantOnlyFences(3)
}

func TestWatcher_CannotRefuseAKeyThatWasSentWhileItChecked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, f := w.charge(10000), w.newFragileReplica()
	w.leaveClaimed("K", charge)
	w.Advance(pastWindow)

	// Version 0.1.0 stored no window, so replicas can disagree about its keys.
	w.Redis().Client().HDel(t.Context(), testNamespace+":op:K", "send_window")
	patient := w.newReplica(t, func(s *settings) { s.ledger.SendWindow = time.Hour })
	f.freezeBefore(outcomeWrite).during(f.watch, func() { patient.refund("K", charge, 3000).want("succeeded") })
	w.wantLedgerState("K", idem.Succeeded)
}

func TestWatcher_NoticesAReversalFromAnyOneKindOfEvent(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"charge.refund.updated", "refund.updated", "refund.failed"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, func(s *settings) { s.sim.RefundEvents = []string{name} })
			refund := w.leaveSucceeded("K", w.charge(10000))
			w.Advance(7 * day)
			w.watch()

			w.Sim.SetRefundStatus(refund, "failed")
			failedAt := contract.TimeOf(w.Now())
			w.Advance(watcher.SweepEvery)
			w.watch()
			if got := w.wantLedgerState("K", idem.Reversed).ReversedAt; got != failedAt {
				t.Errorf("reversed at %v, want %v", got.UTC(), failedAt.UTC())
			}
			w.wantStripeWrites(1)
		})
	}
}

func TestWatcher_ReadsSettleAndReverseWithoutIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	refund := w.leavePending("K", charge)

	w.Sim.SetRefundStatus(refund, "succeeded")
	as[contract.Transaction](w.getTransaction(charge))
	w.wantLedgerState("K", idem.Succeeded)

	w.Sim.SetRefundStatus(refund, "failed")
	as[contract.Transactions](w.listTransactions(w.Sim.Charge(charge).Customer))
	w.wantLedgerState("K", idem.Reversed)
}

func TestWatcher_OneReplicaAtATime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	other := w.newReplica(t)
	w.Advance(watcher.SweepEvery)

	w.freezeStripeAfter(http.MethodGet, "/v1/refunds").during(w.watch, func() {
		other.watch()
		if calls := w.Sim.Requests(); len(calls) != 1 {
			t.Errorf("during another replica's turn Stripe was sent %+v", calls[1:])
		}
	})
	w.Sim.ResetRequests()
	other.watch()
	if calls := w.Sim.Requests(); len(calls) != 0 {
		t.Errorf("the sweep was made again: %+v", calls)
	}

	w.Advance(watcher.SweepEvery)
	other.watch()
	if calls := w.Sim.Requests(); len(calls) != 2 {
		t.Errorf("the next sweep made %d calls, want 2", len(calls))
	}
}

func TestWatcher_IdleMonthStaysUnder5000Reads(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it takes a month of the watcher's turns")
	}
	w := newWorld(t)
	replicas := []*replica{w.replica, w.newReplica(t)}
	end := w.Now().Add(30 * day)
	// The first hour, at the real pace, shows that the turns between sweeps are
	// free. The rest of the month skips them.
	for turn := 0; w.Now().Before(end); turn++ {
		pace := watcher.Every
		if turn >= int(time.Hour/watcher.Every) {
			pace = watcher.SweepEvery
		} else if reads := len(w.Sim.Requests()); reads > 8 {
			t.Fatalf("%d reads within the first hour", reads)
		}
		w.Advance(pace)
		replicas[turn%2].watch()
	}
	reads := len(w.Sim.Requests())
	t.Logf("%d reads in 30 days", reads)
	if reads == 0 || reads >= 5000 {
		t.Errorf("an idle month cost %d reads", reads)
	}
}

func TestWatcher_FailingSweepBacksOffAndLosesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	refund := w.leaveSucceeded("K", w.charge(10000))
	w.Advance(time.Hour)
	w.watch()
	w.Sim.SetRefundStatus(refund, "failed")
	w.Advance(watcher.SweepEvery)
	w.failStripeReads("/v1/events")

	failures := 0
	for range time.Hour / watcher.Every {
		if _, err := w.adapter.watcher.RunOnce(t.Context()); err != nil {
			failures++
		}
		w.Advance(watcher.Every)
	}
	if failures < 2 || failures > 12 {
		t.Errorf("the sweep was tried %d times in an hour", failures)
	}

	w.Sim.Heal()
	w.Advance(watcher.SweepEvery)
	w.watch()
	w.wantLedgerState("K", idem.Reversed)
}

func TestWatcher_SweepKeepsWhatItReadBeforeAFailure(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	older, newer := w.leaveSucceeded("older", charge), w.leaveSucceeded("newer", charge)
	w.Advance(time.Hour)
	w.watch()
	w.Sim.SetRefundStatus(older, "failed")
	w.Sim.SetRefundStatus(newer, "failed")
	w.Advance(watcher.SweepEvery)

	w.failStripeReads("/v1/refunds/" + older)
	if _, err := w.adapter.watcher.RunOnce(t.Context()); err == nil {
		t.Fatal("the failed read was not reported")
	}
	w.wantLedgerState("newer", idem.Reversed)
	w.wantLedgerState("older", idem.Succeeded)

	w.Sim.Heal()
	w.watch()
	w.wantLedgerState("older", idem.Reversed)
}

func TestWatcher_OneUnreadableRecordStopsNothingElse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.leavePending("newer format", charge)
	w.Sim.SetRefundStatus(w.leavePending("K", charge), "succeeded")
	if err := w.Redis().Client().HSet(t.Context(), testNamespace+":op:newer format", "format", "2").Err(); err != nil {
		t.Fatal(err)
	}

	w.Advance(time.Hour)
	if _, err := w.adapter.watcher.RunOnce(t.Context()); err == nil {
		t.Error("the unreadable record was not reported")
	}
	w.wantLedgerState("K", idem.Succeeded)
}

func TestResolve_ClosesADoubtOnlyAfterADayAndAFreshRead(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	wantDeclined := func(r *replica, key, reason string) {
		t.Helper()
		if _, err := r.adapter.machine.Resolve(t.Context(), key, false); err == nil || !strings.Contains(err.Error(), reason) {
			t.Fatalf("resolving %q gave %v, want an error with %q", key, err, reason)
		}
	}
	w.leavePending("pending", charge)
	w.leaveInDoubt("K", charge)
	w.Advance(10 * time.Minute)
	w.leaveInDoubt("K", charge)

	// The day counts from the last send.
	w.Advance(day - time.Second)
	wantDeclined(w.replica, "K", "after 2026-10-16T09:10:00Z")
	w.Advance(time.Second)
	wantDeclined(w.replica, "none", "no such key")
	wantDeclined(w.replica, "pending", "only a key in doubt")
	wantDeclined(w.newReplica(t, func(s *settings) { s.account.APIKey = "sk_live_simulated" }), "K", "cannot be found")
	w.failStripeReads("/v1/refunds")
	wantDeclined(w.replica, "K", "Stripe")
	w.Sim.Heal()
	w.wantLedgerState("K", idem.Sent)

	if r, err := w.adapter.machine.Resolve(t.Context(), "K", false); err != nil || r.State != idem.Refused {
		t.Fatalf("got %s, %v", r.State, err)
	}
	w.getOperation("K").wantFailedWith("x_not_executed")
	w.refund("K", charge, 3000).want("x_not_executed")
	w.wantStripeWrites(3)
}

func TestResolve_FollowsAStampThatItFinds(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	refund := w.leaveUnstored("K", w.charge(10000))
	w.Advance(2 * day)

	if r, err := w.adapter.machine.Resolve(t.Context(), "K", false); err != nil || r.State != idem.Succeeded || r.ProcessorRef != refund {
		t.Fatalf("got %+v, %v", r, err)
	}
}

func TestResolve_RefundThatRunsAfterAllIsReportedAndTheAnswerStands(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.failRefundSends(stripesim.ServerError(stripesim.WorkLate))
	w.refund("K", charge, 3000).want("unavailable")
	w.Advance(2 * day)
	if _, err := w.adapter.machine.Resolve(t.Context(), "K", false); err != nil {
		t.Fatal(err)
	}

	w.Sim.RunLate()
	w.watch()
	w.wantNotified(idem.Contradicted, "K")
	w.getOperation("K").wantFailedWith("x_not_executed")
}
