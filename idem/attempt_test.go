package idem

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"stripe-provider/contract"
)

func TestAttempt_AfterARejection(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		from      State
		thenFinds Finding
		want      State
		calls     string
	}{
		"the target has gone":                 {Claimed, missing, Refused, "check send check"},
		"in doubt, the target has gone":       {Sent, missing, Sent, "check send check"},
		"in doubt, a guard has appeared":      {Sent, onHold, Sent, "check send check"},
		"in doubt, nothing stands in the way": {Sent, passes, Sent, "check send check send check"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScript(t)
			s.add("K", tc.from)
			s.findings = []Finding{passes, tc.thenFinds}
			_ = s.execute()
			if r := s.want(tc.want, tc.calls); r.State == Refused && r.Refusal.Code != "x_rejected" {
				t.Errorf("it was refused as %s", r.Refusal.Code)
			}
		})
	}
}

func TestAttempt_FollowUpsOutliveAStateRefusalInDoubt(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.move(Record{Key: "K", FollowUps: []FollowUp{{State: FollowUpWaiting}}}, Sent, write{})
	s.findings = []Finding{{Refusal: &contract.Refusal{Code: contract.AlreadyRefunded}}}
	s.replies = []Reply{{Outcome: Executed, Effect: effectOf("K", contract.StatusPending)}}
	s.must(s.execute())
	if r := s.want(Pending, "check send"); len(r.FollowUps) != 1 {
		t.Errorf("its follow-ups are %+v", r.FollowUps)
	}
}

func TestAttempt_WaitsForTodaysTotal(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.machine.ledger.cfg.DailyLimits = map[string]int64{"USD": 3000}
	restoreWhenAsked := func() {
		s.redis.HDel(t.Context(), s.controlKey(), "complete", "total_on", "watcher_until")
		watch, err := s.machine.TakeWatch(t.Context(), time.Minute)
		s.must(err)
		go func() { <-s.RebuildWanted(); _ = watch.TrustTotal(t.Context()) }()
	}
	restoreWhenAsked()
	_, err := s.machine.DryRun(t.Context(), refund)
	s.must(err)
	restoreWhenAsked()
	_ = s.execute()
	s.want(Refused, "check check send check")

	s.redis.HDel(t.Context(), s.controlKey(), "total_on")
	_, err = s.machine.DryRun(t.Context(), contract.Mutation{Kind: contract.KindCancel})
	s.must(err)
}

func TestAttempt_OverTheWholeLimitNeedsNoTotal(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.machine.ledger.cfg.DailyLimits = map[string]int64{"USD": refund.Amount.AmountMinor - 1}
	s.redis.HDel(t.Context(), s.controlKey(), "complete", "total_on")
	_ = s.execute()
	if r := s.want(Refused, "check"); r.Refusal.Code != contract.DailyLimit {
		t.Errorf("it was refused as %s", r.Refusal.Code)
	}
}

func TestOtherKeyInDoubt(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("damaged", Sent)
	s.redis.HSet(t.Context(), s.recordKey("damaged"), "format", "2")
	heal := s.failing("zrangebylex")
	wantError(t, s.execute(), ErrStore)
	s.want(Claimed, "check")

	// It is asked only before a send of a refund.
	_, err := s.machine.DryRun(t.Context(), contract.Mutation{Kind: contract.KindCancel})
	s.must(err)
	heal()
	s.during = func(call string) {
		if call == "send" {
			s.failing("zrevrangebyscore")
		}
	}
	_ = s.execute()
	s.want(Refused, "check check send check")
}

func TestOtherKeyInDoubt_StopsAResendThatAStateRefusalWouldNot(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("lost sight of", Sent)
	s.advance(window)
	s.add("K", Sent)
	s.findings, s.replies = []Finding{{Refusal: &contract.Refusal{Code: contract.AlreadyRefunded}}}, []Reply{replayed}
	_ = s.execute()
	if r := s.want(Refused, "check fence"); r.Refusal.Code != contract.RefundPending {
		t.Errorf("it was refused as %s", r.Refusal.Code)
	}
}

func TestResume_DoesNothingWithoutTheLease(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	r := s.add("K", Claimed)
	s.redis.Del(t.Context(), s.recordKey("K"))
	if after := s.machine.resume(t.Context(), r); after.State != Claimed {
		t.Errorf("a key that was lost meanwhile is reported as %q", after.State)
	}
	s.want("", "")
}

func TestSettledRecordKeepsNothingOfItsDoubt(t *testing.T) {
	t.Parallel()
	f := setup(t)
	r := f.move(Record{Key: "K", sendWindow: window, snapshot: "s", sentWith: "k", fences: 1, sendBeatFence: true, awaitsApproval: true}, Sent, write{})
	f.move(r, Succeeded, write{})
	if fields := f.redis.HKeys(t.Context(), f.recordKey("K")).Val(); len(fields) != 8 {
		t.Errorf("it has the fields %q", fields)
	}

	// Version 0.1.0 settles a record and leaves these.
	f.redis.HSet(t.Context(), f.recordKey("K"), "awaits_approval", "1")
	if r, err := f.Get(t.Context(), "K"); err != nil || r.awaitsApproval {
		t.Errorf("got %+v, %v", r, err)
	}
	f.redis.HSet(t.Context(), f.recordKey("K"), "follow_ups", "[")
	_, err := f.Get(t.Context(), "K")
	wantError(t, err, ErrUnreadable)
}

func TestCounts(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	for i := range 3 {
		s.add(fmt.Sprint(i), Succeeded)
		s.advance(time.Hour)
	}
	edges := []time.Time{epoch, epoch.Add(2 * time.Hour), epoch.Add(3 * time.Hour)}
	if got, err := s.Counts(t.Context(), Succeeded, edges...); err != nil || !slices.Equal(got, []int64{2, 1}) {
		t.Errorf("got %v, %v", got, err)
	}
	s.failing(":state:")
	_, err := s.Counts(t.Context(), Succeeded, edges...)
	wantError(t, err, ErrStore)
	_, err = s.Status(t.Context())
	wantError(t, err, ErrStore)
}

func TestOtherKeyInDoubt_HidesNeitherAStampNorAGuard(t *testing.T) {
	t.Parallel()
	stamp := Finding{Effect: new(effectOf("K", contract.StatusSucceeded))}
	for _, found := range []Finding{stamp, onHold} {
		s := newScript(t)
		s.add("lost sight of", Sent)
		s.advance(window)
		s.add("K", Sent)
		s.findings, s.replies = []Finding{found}, []Reply{replayed}
		_ = s.execute()
		if found.Effect != nil {
			s.want(Succeeded, "check")
		} else if r := s.want(Refused, "check fence"); r.Refusal.Code != contract.MerchantHold {
			t.Errorf("it was refused as %s", r.Refusal.Code)
		}
	}
}

func TestAttempt_CancellationIsNotFirstSentAfterItsWindow(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.findings = []Finding{{}, passes}
	for range 2 {
		_, _ = s.machine.Execute(t.Context(), "K", cancellation, "")
		s.advance(window)
	}
	s.want(Refused, "check check")
}

func TestOperation_AnswersWithWhatItsAttemptDid(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Claimed)
	s.replies = []Reply{{Outcome: Executed, Effect: effectOf("K", contract.StatusSucceeded), RequestID: "req_1"}}
	op, err := s.machine.Operation(t.Context(), "K")
	s.machine.Wait()
	if steps := s.want(Succeeded, "check send").Steps; err != nil || op.Status != contract.StatusSucceeded || steps[len(steps)-1].Note != "executed" {
		t.Errorf("got %+v, %v, after the steps %+v", op, err, steps)
	}
}

func TestRefresh_ThatCannotBeStoredLeavesTheRecord(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	r := s.add("K", Pending)
	s.failing("state succeeded")
	if after := s.machine.refresh(t.Context(), r); after.State != Pending {
		t.Errorf("it is reported as %q", after.State)
	}
}

func TestReject_BindsTheKeyOnlyIfNothingElseHas(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	invalid := contract.Errorf(contract.InvalidRequest, "No.")
	_ = s.machine.Reject(t.Context(), "unreadable", cancellation, "", invalid)
	_, err := s.machine.Execute(t.Context(), "unreadable", cancellation, "")
	wantError(t, err, errConflict)

	s.before("state refused", sync.OnceFunc(func() { s.add("K", Claimed) }))
	wantError(t, s.machine.Reject(t.Context(), "K", refund, "", invalid), errConflict)
	s.want(Claimed, "")
}

func TestDryRun_DoesNotWakeTheWatcherWhenTheTotalIsKnown(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.machine.ledger.cfg.DailyLimits = map[string]int64{"USD": 3000}
	if _, err := s.machine.DryRun(t.Context(), refund); err != nil || len(s.RebuildWanted()) > 0 {
		t.Errorf("got %v, and woke it %d times", err, len(s.RebuildWanted()))
	}
}
