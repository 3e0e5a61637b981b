package idem

import (
	"context"
	"testing"
	"time"

	"stripe-provider/contract"
)

func TestFence_IsStoredBeforeItLeavesAndHoldsTheLease(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	s.advance(window)
	heal := s.failing("field.fences 1")
	wantError(t, s.machine.review(t.Context(), "K"), ErrStore)
	_, err := s.machine.Resolve(t.Context(), "K", false)
	wantError(t, err, ErrStore)
	s.want(Sent, "check check", Stuck)
	heal()

	s.during = func(string) { s.touch() }
	s.must(s.machine.review(t.Context(), "K"))
	s.redis.HSet(t.Context(), s.recordKey("K"), "version", "first")
	_, err = s.machine.Resolve(t.Context(), "K", false)
	wantError(t, err, errStale)
	s.want(Sent, "check check")

	s.during = func(call string) {
		if r, _ := s.Get(t.Context(), "K"); call == "fence" && (!r.Leased() || r.fences != 1) {
			t.Errorf("while fencing the record is %+v", r)
		}
	}
	s.must(s.machine.review(t.Context(), "K"))
	if s.want(Sent, "check fence fence", Stuck).Leased() {
		t.Error("the lease was kept")
	}
}

func TestFence_LeavesALeasedKeyToItsWorker(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	r := s.add("K", Sent)
	s.advance(window)
	r.sentAt = s.Now()
	s.move(r, Sent, write{lease: leaseTerm})
	s.must(s.machine.review(t.Context(), "K"))
	if _, err := s.machine.Resolve(t.Context(), "K", false); err == nil {
		t.Error("it was resolved")
	}
	s.want(Sent, "check")
}

func TestFence_ThatMeetsAnApprovalRuleIsTheLast(t *testing.T) {
	t.Parallel()
	for _, replayed := range []bool{false, true} {
		s := newScript(t)
		s.add("K", Sent)
		s.advance(window)
		s.replies = []Reply{{Outcome: ApprovalRequired, Replayed: replayed}}
		_ = s.execute()
		s.want(Sent, "check fence", Stuck)
		_ = s.execute()
		s.want(Sent, "check", Stuck)
		if !s.redis.HExists(t.Context(), s.controlKey(), "approval:first").Val() {
			t.Error("the approval rule was forgotten")
		}
	}
}

func TestFence_AfterASendThatCameFirstSaysSo(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	s.findings, s.replies = []Finding{onHold, {}, passes}, []Reply{{Outcome: KeyMismatch}}
	wantError(t, s.execute(), errSendBeatFence)
	s.want(Sent, "check fence check", Stuck)
	wantError(t, s.execute(), errSendBeatFence)
	if r := s.want(Sent, "check", Stuck); r.Situation() != SendCameFirst {
		t.Error(r.Situation())
	}
}

func TestFence_KeepsItsAttemptsLeaseAndRecordsItsProof(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	s.findings, s.replies = []Finding{onHold}, []Reply{{Outcome: Rejected, Replayed: true, RequestID: "req_1"}}
	s.during = func(call string) {
		s.advance(time.Second)
		if r, _ := s.Get(t.Context(), "K"); !r.leaseUntil.Equal(epoch.Add(leaseTerm)) {
			t.Errorf("at the %s the lease ends at %v", call, r.leaseUntil)
		}
	}
	_ = s.execute()
	if steps := s.want(Refused, "check fence").Steps; steps[len(steps)-2].RequestID != "req_1" {
		t.Errorf("its steps are %+v", steps)
	}
}

func TestFence_ThatIsCutShortRaisesNoAlert(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	s.advance(window)
	turn, outOfTime := context.WithCancel(t.Context())
	defer outOfTime()
	s.during = func(call string) {
		if call == "fence" {
			outOfTime()
		}
	}
	s.must(s.machine.review(turn, "K"))
	s.want(Sent, "check fence fence")
}

func TestFence_StampThatCannotBeStoredStopsIt(t *testing.T) {
	t.Parallel()
	stamp := Finding{Effect: new(effectOf("K", contract.StatusSucceeded))}
	for calls, findings := range map[string][]Finding{"check": {stamp}, "check fence check": {passes, stamp}} {
		s := newScript(t)
		s.add("K", Sent)
		s.findings, s.replies = findings, []Reply{{Outcome: KeyMismatch}}
		s.failing("state succeeded")
		r, err := s.machine.Resolve(t.Context(), "K", false)
		wantError(t, err, ErrStore)
		if r.State != Sent {
			t.Errorf("it is reported as %q", r.State)
		}
		s.want(Sent, calls)
	}
}

// guardedCancellation leaves K a cancellation in doubt, which a hold has kept
// from being resent for so long that a review would fence it.
func guardedCancellation(t *testing.T) (*script, Record) {
	t.Helper()
	s := newScript(t)
	s.replies = []Reply{{Err: errOutage}}
	_, _ = s.machine.Execute(t.Context(), "K", cancellation, "")
	s.advance(window + resendGrace)
	s.findings = []Finding{onHold}
	return s, s.want(Sent, "check send check")
}

func TestFence_LeavesAloneAPlanThatCannotBeFenced(t *testing.T) {
	t.Parallel()
	s, before := guardedCancellation(t)
	s.toFence = nil
	s.must(s.machine.review(t.Context(), "K"))
	if after := s.want(Sent, "check", Stuck); after.version != before.version {
		t.Errorf("the record became %+v", after)
	}
}

func TestFence_DoesNotLiftTheHaltOfACancellation(t *testing.T) {
	t.Parallel()
	s, _ := guardedCancellation(t)
	s.must(s.machine.review(t.Context(), "K"))
	s.want(Sent, "check fence fence", Stuck)

	s.findings, s.replies = []Finding{passes}, []Reply{{Outcome: KeyMismatch}}
	for range 3 {
		_, _ = s.machine.Execute(t.Context(), "K", cancellation, "")
	}
	s.want(Sent, "check send check fence check check", Stuck)
}

func TestFence_ByAReviewDoesNotBlameAnotherKeyInDoubt(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	s.add("another", Sent)
	s.advance(window + resendGrace)
	s.replies = []Reply{replayed}
	s.must(s.machine.review(t.Context(), "K"))
	if r := s.want(Refused, "check fence"); *r.Refusal != refusalLate {
		t.Errorf("it was refused as %s", r.Refusal.Code)
	}
}
