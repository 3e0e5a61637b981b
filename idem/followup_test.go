package idem

import (
	"context"
	"testing"
	"time"
)

func TestFollowUps_OfOneKeyEndApart(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	var followUps []FollowUp
	for _, invoice := range []string{"approval", "outage", "fine"} {
		followUps = append(followUps, FollowUp{Invoice: invoice, State: FollowUpWaiting})
	}
	r := s.move(Record{Key: "K", FollowUps: followUps}, Succeeded, write{lease: leaseTerm})
	s.followUp = func(f FollowUp) (FollowUp, error) {
		f.State = FollowUpDone
		return f, map[string]error{"approval": ErrAwaitsApproval, "outage": errOutage}[f.Invoice]
	}
	s.must(s.machine.RunFollowUps(t.Context()))
	r.leaseUntil = epoch
	nearlySpent, cancel := context.WithTimeout(t.Context(), sendMargin/2)
	defer cancel()
	s.must(s.machine.followUp(nearlySpent, r))
	s.want(Succeeded, "")

	s.advance(leaseTerm)
	s.must(s.machine.RunFollowUps(t.Context()))
	s.want(Succeeded, "approval outage fine", FollowUpFailing)
	if !s.redis.HExists(t.Context(), s.controlKey(), "approval:first").Val() {
		t.Error("the approval rule was forgotten")
	}
	s.advance(firstRetry)
	s.must(s.machine.RunFollowUps(t.Context()))
	r = s.want(Succeeded, "outage")

	s.advance(2 * firstRetry)
	s.during = func(string) { s.touch() }
	s.must(s.machine.RunFollowUps(t.Context()))
	s.advance(time.Hour)
	heal := s.failing(s.recordKey("K"))
	wantError(t, s.machine.RunFollowUps(t.Context()), ErrStore)
	heal()
	wantDue := func(want int64) {
		t.Helper()
		if due := s.redis.ZCard(t.Context(), s.followUpsKey()).Val(); due != want {
			t.Fatalf("%d keys have a follow-up due", due)
		}
	}
	wantDue(1)

	// Version 0.1.0 can reverse the refund, and leaves the index alone.
	s.redis.HSet(t.Context(), s.recordKey(r.Key), "state", string(Reversed))
	s.must(s.machine.RunFollowUps(t.Context()))
	s.want(Reversed, "outage")
	wantDue(0)
}

func TestFollowUps_OfAnOpenKeyWait(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.move(Record{Key: "K", FollowUps: []FollowUp{{State: FollowUpWaiting}}}, Pending, write{})
	for range 2 {
		if due := s.redis.ZScore(t.Context(), s.followUpsKey(), "K").Val(); int64(due) != s.Now().Add(recheckOpen).UnixMilli() {
			t.Errorf("at %v it is due at %v", s.Now(), time.UnixMilli(int64(due)))
		}
		s.advance(recheckOpen)
		s.must(s.machine.RunFollowUps(t.Context()))
	}
	s.want(Pending, "")
}

func TestFollowUp_ThatIsDoneAtLastRaisesNoAlertAndIsNotStoredAgain(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	r := s.move(Record{Key: "K", FollowUps: []FollowUp{{Invoice: "in_1", State: FollowUpWaiting, Tries: worryingTries}}}, Succeeded, write{})
	s.followUp = func(f FollowUp) (FollowUp, error) { f.State = FollowUpDone; return f, nil }
	s.must(s.machine.followUp(t.Context(), r))
	if r.FollowUps[0].Tries != worryingTries {
		t.Errorf("the caller's copy became %+v", r.FollowUps)
	}
	done := s.want(Succeeded, "in_1")
	s.must(s.machine.followUp(t.Context(), done))
	if s.want(Succeeded, "").version != done.version {
		t.Error("it was stored again")
	}
}

func TestRunFollowUps_StopsWhenItsTimeIsUpOrTheProcessorIsPlain(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	for _, key := range []string{"K", "L"} {
		s.move(Record{Key: key, FollowUps: []FollowUp{{Invoice: "of " + key, State: FollowUpWaiting}}}, Succeeded, write{})
	}
	turn, outOfTime := context.WithCancel(t.Context())
	defer outOfTime()
	s.followUp = func(f FollowUp) (FollowUp, error) { outOfTime(); return f, errOutage }
	s.must(s.machine.RunFollowUps(turn))
	s.want(Succeeded, "of K")
}
