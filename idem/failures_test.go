package idem

import (
	"errors"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
)

// What a failed or lost write to Redis must not lead to.

func executed(status contract.Status) Reply {
	return Reply{Outcome: Executed, Effect: effectOf("K", status)}
}

func TestAttempt_SendsNothingUnlessSentIsStored(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	heal := s.failing("state sent")
	wantError(t, s.execute(), ErrStore)
	s.want(Claimed, "check")
	heal()

	s.advance(leaseTerm)
	s.during = func(string) { s.touch() }
	wantError(t, s.execute(), errInProgress)
	s.want(Claimed, "check")
}

func TestAttempt_SaysThatItsOutcomeWasNotStored(t *testing.T) {
	t.Parallel()
	for _, reply := range []Reply{executed(contract.StatusSucceeded), {Outcome: NotRun, Err: errors.New("a 429")}} {
		s := newScript(t)
		s.replies = []Reply{reply}
		s.during = func(call string) {
			if call == "send" {
				s.failing("expected_version")
			}
		}
		wantError(t, s.execute(), ErrStore)
		s.want(Sent, "check send")
	}
}

func TestAttempt_StampAfterAFailedSendSettlesIt(t *testing.T) {
	t.Parallel()
	for _, reply := range []Reply{rejected, replayed} {
		s := newScript(t)
		s.add("K", Sent)
		s.findings, s.replies = []Finding{passes, {Effect: new(effectOf("K", contract.StatusSucceeded))}}, []Reply{reply}
		s.must(s.execute())
		s.want(Succeeded, "check send check")
	}
}

func TestAttempt_RecordsWhyASendLeftDoubt(t *testing.T) {
	t.Parallel()
	for from, outcome := range map[State]Outcome{Claimed: Indeterminate, Sent: Rejected} {
		s := newScript(t)
		s.add("K", from)
		s.findings, s.replies = []Finding{passes, onHold}, []Reply{{Outcome: outcome, Err: errOutage, RequestID: "req_1"}}
		wantError(t, s.execute(), errOutage)
		if steps := s.want(Sent, "check send check").Steps; steps[len(steps)-1].RequestID != "req_1" {
			t.Errorf("its steps are %+v", steps)
		}
	}
}

func TestAttempt_HaltedKeySaysWhy(t *testing.T) {
	t.Parallel()
	for want, r := range map[error]Record{errKeyMismatch: {}, ErrAwaitsApproval: {awaitsApproval: true, fences: 1}} {
		s := newScript(t)
		r.Key, r.halted = "K", true
		s.move(r, Sent, write{})
		_ = s.execute()
		if steps := s.want(Sent, "check", Stuck).Steps; steps[len(steps)-1].Note != want.Error() {
			t.Errorf("its steps are %+v, want %v", steps, want)
		}
	}
}

func TestApprovalRule_StopsOnlyTheResendOfARefund(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.redis.HSet(t.Context(), s.controlKey(), "approval:first", "1")
	s.replies = []Reply{{Err: errOutage}}
	for range 2 {
		_, _ = s.machine.Execute(t.Context(), "a cancellation", contract.Mutation{Kind: contract.KindCancel, TargetRef: "sub_1"}, "")
		s.want("", "check send check")
	}
	_ = s.execute()
	s.want(Sent, "check send check")
	s.must(s.execute())
	if !s.want(Sent, "check", Stuck).awaitsApproval {
		t.Error("it is not marked")
	}
}

func TestFence_ThatProvesNothingAlertsOnlyPastTheWindow(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	s.findings = []Finding{onHold}
	_ = s.execute()
	s.want(Sent, "check fence fence")
	s.advance(window)
	_ = s.execute()
	s.want(Sent, "check fence fence", Stuck)

	s.must(s.SetPaused(t.Context(), true))
	wantError(t, s.execute(), errPaused)
	if s.want(Sent, "check", Stuck).Leased() {
		t.Error("the lease was kept")
	}
}

func TestResolve_StopsOnceTheKeyIsSettled(t *testing.T) {
	t.Parallel()
	stamp := Finding{Effect: new(effectOf("K", contract.StatusSucceeded))}
	for name, tc := range map[string]struct {
		findings []Finding
		reply    Reply
		want     State
		calls    string
	}{
		"by its stamp":                  {[]Finding{stamp}, rejected, Succeeded, "check"},
		"by a fence":                    {[]Finding{passes}, replayed, Refused, "check fence"},
		"by a send that beat the fence": {[]Finding{passes, stamp}, Reply{Outcome: KeyMismatch}, Succeeded, "check fence check"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScript(t)
			s.move(Record{Key: "K", sentAt: epoch}, Sent, write{})
			s.findings, s.replies = tc.findings, []Reply{tc.reply}
			_, err := s.machine.Resolve(t.Context(), "K", false)
			s.must(err)
			if r := s.want(tc.want, tc.calls); r.plan != nil {
				t.Error("the plan was kept")
			}
		})
	}
}

func TestOperation_ReadsTheProcessorOnlyForARefundThatCanChange(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	cancelled := effectOf("a cancellation", contract.StatusSucceeded)
	cancelled.Request = contract.Mutation{Kind: contract.KindCancel, TargetRef: "sub_1"}
	_, err := s.Observe(t.Context(), cancelled)
	s.must(err)
	s.add("refused", Refused)
	s.move(Record{Key: "leased"}, Sent, write{lease: leaseTerm})
	s.add("K", Pending)
	s.refundErr = errOutage
	for _, key := range []string{"a cancellation", "refused", "leased", "K"} {
		_, err := s.machine.Operation(t.Context(), key)
		s.must(err)
	}
	s.want(Pending, "refund")
}

func TestReject_FailsWhenRedisDoes(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	invalid := contract.Errorf(contract.InvalidRequest, "No.")
	s.failing(s.recordKey("K"))
	wantError(t, s.machine.Reject(t.Context(), "K", contract.Mutation{}, "", invalid), ErrStore)
}

func TestObserve_RestoresWhatAStampStillSays(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	noReason, failed := effectOf("K", contract.StatusSucceeded), effectOf("failed", contract.StatusFailed)
	noReason.Request.Reason = ""
	claimed, old := noReason, effectOf("old", contract.StatusSucceeded)
	claimed.Key, old.CreatedAt = "claimed", contract.TimeOf(epoch.Add(-2*retention))
	s.add("claimed", Claimed)
	s.add("old", Pending)
	records, err := s.Observe(t.Context(), noReason, failed, claimed, old)
	s.must(err)
	if !records[1].Unwitnessed || records[2].Request.Reason != refund.Reason || records[3].State != Succeeded {
		t.Errorf("got %+v", records)
	}

	s.must(s.execute()) // any reason matches one that was edited away
	_, err = s.Observe(t.Context(), effectOf("K", contract.StatusPending))
	s.must(err)
	s.want(Succeeded, "")
}

func TestDryRun_UnderADailyLimit(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.machine.ledger.cfg.DailyLimits = map[string]int64{"USD": 3000}
	s.redis.HSet(t.Context(), s.totalsKey(), "1:USD", 3000)
	if today, err := s.RefundedToday(t.Context()); err != nil || len(today) != 0 {
		t.Errorf("another day's total counts today: %v, %v", today, err)
	}

	// An amount over the whole limit needs no total.
	s.redis.HDel(t.Context(), s.controlKey(), "complete")
	tooMuch := refund
	tooMuch.Amount.AmountMinor++
	if _, err := s.machine.DryRun(t.Context(), tooMuch); err == nil || !strings.Contains(err.Error(), string(contract.DailyLimit)) {
		t.Errorf("got %v", err)
	}
}

func TestWatch_CatchingUpIsNoRebuild(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.advance(time.Hour)
	watch, err := s.TakeWatch(t.Context(), time.Minute)
	s.must(err)
	s.must(watch.CatchUp(t.Context(), nil, false))
	if !watch.CatchingUp {
		t.Error("the turn does not know")
	}
	s.must(watch.Save(t.Context(), nil, true))
	if status, err := s.Status(t.Context()); err != nil || status.CatchingUp || !status.RebuiltAt.Equal(epoch) {
		t.Errorf("got %+v, %v", status, err)
	}
	s.failing("progress")
	wantError(t, watch.Save(t.Context(), nil, true), ErrStore)
}

func TestNotify_IsCalledOnceForEachStateThatIsStored(t *testing.T) {
	t.Parallel()
	f := setup(t)
	var states []State
	f.cfg.Notify = func(_ Change, r Record) { states = append(states, r.State) }
	first := f.add("K", Claimed)
	f.move(first, Claimed, write{})
	_, err := f.putIfUnchanged(t.Context(), first, first.refused(refusalLate, epoch, ""), write{})
	wantError(t, err, errStale)
	if len(states) != 1 {
		t.Errorf("it was called for %v", states)
	}
	(&Watch{machine: f.Machine}).Report(WritesLost) // with no OnIncident
}

func TestObserve_ARefusalStaysOneUnlessSomethingShowsALoss(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		precautions []bool
		want        State
	}{
		"a precaution": {[]bool{true}, Refused}, "a loss": {[]bool{false}, Reversed}, "a loss, then a precaution": {[]bool{false, true}, Reversed},
		"two precautions": {[]bool{true, true}, Refused},
	} {
		s := newScript(t)
		s.add("K", Pending)
		watch, err := s.TakeWatch(t.Context(), time.Minute)
		s.must(err)
		for _, precaution := range c.precautions {
			s.must(watch.CatchUp(t.Context(), nil, precaution))
		}
		failed := effectOf("K", contract.StatusFailed)
		withItsEvent := failed
		withItsEvent.HadSucceeded = true
		for _, e := range []contract.Effect{failed, withItsEvent} {
			_, err = s.Observe(t.Context(), e)
			s.must(err)
		}
		if r, _ := s.ledger.Get(t.Context(), "K"); r.State != c.want {
			t.Errorf("after %s the record is %s, want %s", name, r.State, c.want)
		}
	}
}
