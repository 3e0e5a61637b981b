package idem

import (
	"slices"
	"testing"
	"time"

	"stripe-provider/contract"
)

func TestStates_OnlyASucceededKeyIsFollowedUp(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.followUp = func(f FollowUp) (FollowUp, error) { return f, nil }
	for _, state := range States() {
		r := s.move(Record{Key: string(state), FollowUps: []FollowUp{{Invoice: string(state), State: FollowUpWaiting}}}, state, write{})
		s.must(s.machine.followUp(t.Context(), r))
	}
	s.want("", "succeeded")
}

func TestStates_OnlyASentKeyIsInDoubtOrCanBeResolved(t *testing.T) {
	t.Parallel()
	for _, state := range slices.DeleteFunc(States(), func(s State) bool { return s == Sent }) {
		s := newScript(t)
		s.add("K", state)
		s.advance(2 * resolveAfter)
		if r, err := s.machine.Resolve(t.Context(), "K", true); err == nil || r.Situation() != NotInDoubt {
			t.Errorf("a %s key is in the situation %q, and resolving it gave %v", state, r.Situation(), err)
		}
		s.want(state, "")
	}
}

func TestStates_ResolveKeepsAStampThatShowsOnlyAfterItsFence(t *testing.T) {
	t.Parallel()
	for status, want := range map[contract.Status]State{contract.StatusSucceeded: Succeeded, contract.StatusPending: Pending, contract.StatusFailed: Refused} {
		s := newScript(t)
		s.add("K", Sent)
		s.findings, s.replies = []Finding{passes, {Effect: new(effectOf("K", status))}}, []Reply{{Outcome: KeyMismatch}}
		r, err := s.machine.Resolve(t.Context(), "K", false)
		if err != nil || r.State != want || want == Refused && r.Refusal.Code != refusalFailed.Code {
			t.Errorf("a %s refund left %+v, %v", status, r, err)
		}
	}
}

func TestStates_APollAnswersWithEachThatItsAttemptReaches(t *testing.T) {
	t.Parallel()
	for _, status := range []contract.Status{contract.StatusSucceeded, contract.StatusPending, contract.StatusFailed} {
		s := newScript(t)
		s.add("K", Claimed)
		s.replies = []Reply{{Outcome: Executed, Effect: effectOf("K", status)}}
		op, err := s.machine.Operation(t.Context(), "K")
		s.machine.Wait()
		if err != nil || op.Status != status {
			t.Errorf("of a %s refund it said %+v, %v", status, op, err)
		}
	}
}

func TestStatuses_ARefundUnderARefusedKeyAlertsUnlessItFailed(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Refused)
	for status, want := range map[contract.Status][]Change{
		contract.StatusSucceeded: {Contradicted}, contract.StatusPending: {Contradicted}, contract.StatusFailed: nil,
	} {
		_, err := s.machine.Observe(t.Context(), effectOf("K", status))
		s.must(err)
		s.want(Refused, "", want...)
	}
}

func TestFollowUp_WaitDoublesUpToSixHours(t *testing.T) {
	t.Parallel()
	for tries, want := range map[int]time.Duration{1: 30 * time.Second, 5: 8 * time.Minute, 13: 6 * time.Hour, 100: 6 * time.Hour} {
		r := Record{State: Succeeded, FollowUps: []FollowUp{{State: FollowUpWaiting, Tries: tries}}}
		if got, due := r.followUpDelay(); got != want || !due {
			t.Errorf("after %d tries it waits %v, want %v", tries, got, want)
		}
	}
}

func TestContinueReview_AfterAnOutageLeavesAKeyThatHasJustArrived(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Claimed)
	err := s.machine.ContinueReview(t.Context(), Sent, &Review{Last: epoch.Add(-24 * time.Hour), Now: epoch.Add(time.Second)})
	s.must(err)
	s.want(Claimed, "")
}
