package idem

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
)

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
	for i, state := range slices.Repeat([]State{Sent}, 6) {
		s.add(fmt.Sprint("key ", i), state)
		s.advance(time.Duration(i%2) * time.Second) // some share a time
	}
	s.advance(keyLifetime)
	review, turns := &Review{Last: epoch, Now: s.Now()}, 0
	s.findings = []Finding{{}}
	for ; !review.Done && turns < 10; turns++ {
		turn, outOfTime := context.WithCancel(t.Context())
		began := len(s.calls)
		s.during = func(string) {
			if len(s.calls) == began+2 {
				outOfTime() // during its second key, which is left for the next turn
			}
		}
		_ = s.machine.ContinueReview(turn, Sent, review)
		outOfTime()
	}
	if turns != 6 || len(s.calls) != 11 || len(s.changes) != 6 {
		t.Errorf("six keys took %d turns and the calls %v, with the alerts %v", turns, s.calls, s.changes)
	}
}

func TestResolve_NeedsTheTarget(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	s.advance(resolveAfter)
	s.findings = []Finding{missing}
	if _, err := s.machine.Resolve(t.Context(), "K", false); err == nil || !strings.Contains(err.Error(), "cannot be found") {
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
		_, _ = s.machine.Execute(t.Context(), "K", request, "")
		before := s.want(Sent, "check send check")
		s.advance(keyLifetime)
		s.findings = []Finding{onHold}
		s.must(s.machine.review(t.Context(), "K"))
		if after := s.want(Sent, "check", Stuck); after.version != before.version {
			t.Errorf("the record became %+v", after)
		}
	}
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
		"refund refund refund": {Last: epoch, Now: s.Now()},
		"refund refund":        {Last: epoch, Now: s.Now(), ReceivedAt: epoch.Add(3 * time.Second), Key: "a, the newest"},
		"refund":               {Last: epoch, Now: s.Now(), ReceivedAt: epoch.Add(2 * time.Second), Key: "m"},
	} {
		err := s.machine.ContinueReview(t.Context(), Pending, review)
		wantError(t, err, ErrUnreadable)
		s.want("", calls)
	}
}

func TestContinueReview_LeavesAKeyThatWasNeverSentUntilItsWindowCloses(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	for _, state := range []State{Claimed, Sent, Pending} {
		s.add(string(state), state)
	}
	s.advance(time.Minute)
	s.refundErr = errOutage
	for state, calls := range map[State]string{Claimed: "", Sent: "check", Pending: "refund"} {
		err := s.machine.ContinueReview(t.Context(), state, &Review{Last: epoch, Now: s.Now()})
		if errors.Is(err, errOutage) != (state == Pending) {
			t.Errorf("%s: %v", state, err)
		}
		s.want("", calls)
	}
}
