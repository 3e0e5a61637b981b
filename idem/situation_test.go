package idem

import (
	"testing"
	"time"

	"stripe-provider/contract"
)

func TestSituation(t *testing.T) {
	t.Parallel()
	cancel, met := contract.Mutation{Kind: contract.KindCancel}, map[Situation]bool{}
	for name, tc := range map[string]struct {
		record Record
		age    time.Duration
		want   Situation
		stuck  bool
	}{
		"in its window":                    {Record{}, window - 1, Unanswered, false},
		"guarded in its window":            {Record{stoppedBy: contract.MerchantHold}, 0, RefundGuarded, false},
		"guarded past its window":          {Record{stoppedBy: contract.MerchantHold}, window, AwaitingFence, true},
		"halted in its window":             {Record{halted: true}, 0, OtherParameters, true},
		"halted long ago":                  {Record{halted: true}, keyLifetime, OtherParameters, true},
		"halted after a fence":             {Record{halted: true, fences: 1}, 0, FenceMayHold, false},
		"halted after a fence, and late":   {Record{halted: true, fences: 1}, window, AwaitingFence, true},
		"halted after the last fence":      {Record{halted: true, fences: maxFences}, 0, OutOfTries, true},
		"sent before its fence":            {Record{halted: true, fences: 1, sendBeatFence: true}, 0, SendCameFirst, true},
		"awaiting approval":                {Record{halted: true, awaitsApproval: true}, 0, AwaitingApproval, true},
		"without its target":               {Record{stoppedBy: contract.TargetNotFound}, 0, TargetMissing, true},
		"past its window":                  {Record{}, window, AwaitingFence, true},
		"before its last fence":            {Record{fences: maxFences - 1}, keyLifetime - 1, AwaitingFence, true},
		"out of fences":                    {Record{fences: maxFences}, window, OutOfTries, true},
		"a cancellation, early":            {Record{Request: cancel}, 0, Unanswered, false},
		"a cancellation":                   {Record{Request: cancel}, window, AwaitingResend, false},
		"one that is still being polled":   {Record{Request: cancel}, window + resendGrace - 1, AwaitingResend, false},
		"one that was resent":              {Record{Request: cancel, sentAt: epoch.Add(window)}, window, ResendUnanswered, true},
		"one that was not polled":          {Record{Request: cancel}, window + resendGrace, ResendUnanswered, true},
		"one that is out of fences":        {Record{Request: cancel, fences: maxFences}, window + resendGrace, ResendUnanswered, true},
		"one that a guard has stopped":     {Record{Request: cancel, stoppedBy: contract.MerchantHold}, 0, CancellationGuarded, true},
		"one that came before its fence":   {Record{Request: cancel, fences: 1, sendBeatFence: true}, 0, CancellationCameFirst, true},
		"one that is halted after a fence": {Record{Request: cancel, halted: true, fences: 1}, 0, FenceMayHold, false},
		"one of yesterday":                 {Record{Request: cancel}, keyLifetime, OutOfTries, true},
	} {
		r := tc.record
		r.State, r.ReceivedAt, r.windowEnd, r.readAt = Sent, epoch, epoch.Add(window), epoch.Add(tc.age)
		met[r.Situation()] = true
		if r.Situation() != tc.want || r.Stuck() != tc.stuck {
			t.Errorf("%s: it is %s, and stuck is %t", name, r.Situation(), r.Stuck())
		}
		r.State = Claimed
		if r.Stuck() || r.Situation() != NotInDoubt {
			t.Errorf("%s: it is %q though nothing was sent", name, r.Situation())
		}
	}
	for _, s := range Situations() {
		if !met[s] || rules[s].resend == (rules[s].cause != nil) {
			t.Errorf("%s has no case, or does not say why it may not be sent", s)
		}
	}
}

func TestSituation_FollowsTheGuardThatEachAttemptMeets(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.replies = []Reply{{Err: errOutage}}
	attempt := func(found Finding, calls string, want Situation, changes ...Change) {
		t.Helper()
		s.findings = []Finding{found}
		_, _ = s.machine.Execute(t.Context(), "K", cancellation, "")
		if r := s.want(Sent, calls, changes...); r.Situation() != want {
			t.Errorf("it is %s, want %s", r.Situation(), want)
		}
	}
	attempt(passes, "check send check", Unanswered)
	attempt(onHold, "check", CancellationGuarded, Stuck)
	attempt(missing, "check", TargetMissing, Stuck)
	attempt(passes, "check send check", Unanswered)
}

func TestReview_FencesARefundWhoseTargetHasComeBack(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	s.findings, s.replies = []Finding{missing, missing, passes}, []Reply{replayed}
	_ = s.execute()
	s.advance(window)
	s.must(s.machine.review(t.Context(), "K"))
	s.want(Sent, "check check", Stuck)
	s.must(s.machine.review(t.Context(), "K"))
	s.want(Refused, "check fence")
}

func TestInDoubt(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("late", Sent)
	s.add("damaged", Sent)
	s.add("unsent", Claimed)
	s.redis.HSet(t.Context(), s.recordKey("damaged"), "format", "2")
	s.advance(window)
	s.add("just sent", Sent)
	if got, err := s.InDoubt(t.Context()); err != nil || len(got) != 2 || got[0].Stuck() || !got[1].Stuck() || got[1].Key != "late" {
		t.Errorf("got %+v, %v", got, err)
	}
	s.failing("zrevrangebyscore")
	_, err := s.InDoubt(t.Context())
	wantError(t, err, ErrStore)
}

func TestResolve_NeedsTheOperatorsWordUnderAnApprovalRule(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	s.advance(resolveAfter)
	s.redis.HSet(t.Context(), s.controlKey(), "approval:first", "1")
	_, err := s.machine.Resolve(t.Context(), "K", false)
	wantError(t, err, ErrAwaitsApproval)
	if r := s.want(Sent, "check"); r.Situation() != AwaitingApproval {
		t.Errorf("it is %s", r.Situation())
	}
	_, err = s.machine.Resolve(t.Context(), "K", true)
	s.must(err)
	s.want(Refused, "check")
}
