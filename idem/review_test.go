package idem

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
)

func TestStuckAndWhyOpen(t *testing.T) {
	t.Parallel()
	f, cancel := setup(t), contract.Mutation{Kind: contract.KindCancel}
	for name, tc := range map[string]struct {
		record Record
		age    time.Duration
		stuck  bool
		why    string
	}{
		"in its window":           {Record{}, window - 1, false, "same key again"},
		"halted in its window":    {Record{halted: true}, 0, true, "other parameters"},
		"awaiting approval":       {Record{halted: true, AwaitsApproval: true}, 0, true, "approval"},
		"past its window":         {Record{}, window, true, "once a fence"},
		"out of fences":           {Record{fences: maxFences}, window, true, "stays in doubt"},
		"a cancellation, early":   {Record{Request: cancel}, 0, false, "same key again"},
		"a cancellation":          {Record{Request: cancel}, window, false, "cancellation again"},
		"one that was resent":     {Record{Request: cancel, sentAt: epoch.Add(window)}, window, true, "cancellation again"},
		"one that was not polled": {Record{Request: cancel}, window + resendGrace, true, "cancellation again"},
		"one of yesterday":        {Record{Request: cancel}, keyLifetime, true, "stays in doubt"},
	} {
		r := tc.record
		r.State, r.ReceivedAt, r.readAt = Sent, epoch, epoch.Add(tc.age)
		if f.Stuck(r) != tc.stuck || !strings.Contains(f.WhyOpen(r), tc.why) {
			t.Errorf("%s: stuck %t, %s", name, f.Stuck(r), f.WhyOpen(r))
		}
		if r.State = Claimed; f.Stuck(r) {
			t.Errorf("%s: it is stuck though nothing was sent", name)
		}
	}
}

func TestReview_SettlesNothingWithoutARead(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Claimed)
	s.advance(window)
	s.findings = []Finding{{}, {Effect: new(effectOf("K", contract.StatusPending))}}
	wantError(t, s.machine.review(t.Context(), "K"), errOutage)
	s.want(Claimed, "check")
	s.must(s.machine.review(t.Context(), "K"))
	s.want(Pending, "check")

	s.refundErr = errOutage
	wantError(t, s.machine.review(t.Context(), "K"), errOutage)
	s.want(Pending, "refund")
	s.refundErr = nil
	heal := s.failing("state succeeded")
	if op, err := s.machine.Operation(t.Context(), "K"); err != nil || op.Status != contract.StatusPending {
		t.Errorf("with the news unstored, got %+v, %v", op, err)
	}
	heal()
	s.must(s.machine.review(t.Context(), "K"))
	s.must(s.machine.review(t.Context(), "K"))
	s.want(Succeeded, "refund refund")
}

func TestContinueReview_GoesOnWhereItsTimeRanOut(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	for i, state := range []State{Claimed, Sent, Sent, Sent, Sent, Pending} {
		s.add(fmt.Sprint("key ", i), state)
		s.advance(time.Duration(i%2) * time.Second) // some share a time
	}
	s.advance(keyLifetime)
	review, turns := &Review{Last: epoch, Now: s.now()}, 0
	s.findings = []Finding{{}}
	for done := false; !done && turns < 10; turns++ {
		turn, outOfTime := context.WithCancel(t.Context())
		began := len(s.calls)
		s.during = func(string) {
			if len(s.calls) == began+2 {
				outOfTime() // during its second key, which is left for the next turn
			}
		}
		done, _ = s.machine.ContinueReview(turn, review)
		outOfTime()
	}
	if turns != 6 || len(s.calls) != 11 || len(s.changes) != 4 {
		t.Errorf("six keys took %d turns and the calls %v, with the alerts %v", turns, s.calls, s.changes)
	}
}

func TestResolve_NeedsTheTarget(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	s.advance(resolveAfter)
	s.findings = []Finding{missing}
	if _, err := s.machine.Resolve(t.Context(), "K"); err == nil || !strings.Contains(err.Error(), "cannot be found") {
		t.Errorf("got %v", err)
	}
	s.want(Sent, "check")
}

func TestReview_StampSettlesAKeyThatWasNeverSent(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Claimed)
	s.advance(window)
	s.findings = []Finding{{Effect: new(effectOf("K", contract.StatusSucceeded))}}
	s.must(s.machine.review(t.Context(), "K"))
	s.want(Succeeded, "check")
}

func TestReview_OnlyReadsAKeyThatIsTooOldToFence(t *testing.T) {
	t.Parallel()
	for _, request := range []contract.Mutation{refund, cancellation} {
		s := newScript(t)
		s.replies = []Reply{{Err: errOutage}}
		_, _ = s.machine.Execute(t.Context(), "K", request)
		before := s.want(Sent, "check send check")
		s.advance(keyLifetime)
		s.findings = []Finding{onHold}
		s.must(s.machine.review(t.Context(), "K"))
		if after := s.want(Sent, "check", Stuck); after.version != before.version {
			t.Errorf("the record became %+v", after)
		}
	}
}

func TestReview_WithAPlainProcessorAlertsOnDoubtPastTheWindow(t *testing.T) {
	t.Parallel()
	s := newScript(t).plain()
	s.replies = []Reply{{Err: errOutage}}
	_, _ = s.machine.Execute(t.Context(), "K", cancellation)
	s.must(s.machine.review(t.Context(), "K"))
	s.want(Sent, "check send check check")
	s.advance(window)
	s.must(s.machine.review(t.Context(), "K"))
	s.want(Sent, "check", Stuck)
	s.findings = []Finding{{Refusal: onHold.Refusal, Final: true}}
	s.must(s.machine.review(t.Context(), "K"))
	s.want(Refused, "check")
}

func TestContinueReview_ChecksEachKeyOnceBesideOneThatCannotBeRead(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	for _, key := range []string{"z, the oldest", "damaged", "m", "a, the newest"} {
		s.add(key, Pending)
		s.advance(time.Second)
	}
	s.redis.HSet(t.Context(), s.recordKey("damaged"), "format", "2")
	s.advance(time.Minute)
	s.refundErr = errOutage
	for calls, review := range map[string]*Review{
		"refund refund refund": {Last: epoch, Now: s.now()},
		"refund refund":        {Last: epoch, Now: s.now(), States: 2, ReceivedAt: epoch.Add(3 * time.Second), Key: "a, the newest"},
		"refund":               {Last: epoch, Now: s.now(), States: 2, ReceivedAt: epoch.Add(2 * time.Second), Key: "m"},
	} {
		_, err := s.machine.ContinueReview(t.Context(), review)
		wantError(t, err, ErrUnreadable)
		s.want("", calls)
	}
}

func TestReviewOpen_ChecksKeysOfOneInstantInEveryState(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	for _, state := range []State{Claimed, Sent, Pending} {
		s.add(string(state), state)
	}
	s.advance(time.Minute)
	s.refundErr = errOutage
	wantError(t, s.machine.ReviewOpen(t.Context(), epoch, s.now()), errOutage)
	s.want("", "check check refund")
}
