package idem

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"stripe-provider/contract"
)

func newBusyScript(t *testing.T) *script {
	t.Helper()
	s := newScript(t)
	s.room, s.replies = make(chan struct{}), []Reply{{Outcome: Executed, Effect: effectOf("K", contract.StatusSucceeded)}}
	t.Cleanup(func() {
		if s.machine.Wait(); s.admitted.Load() != 0 {
			t.Errorf("%d admissions were not released", s.admitted.Load())
		}
	})
	return s
}

func (s *script) pollPending() {
	s.t.Helper()
	if op, err := s.machine.Operation(s.t.Context(), "K"); err != nil || op.Status != contract.StatusPending {
		s.t.Fatalf("the poll gave %+v, %v", op, err)
	}
}

func TestLoad_AKeyThatIsTurnedAwayIsClaimedAndThenWaitsItsTurn(t *testing.T) {
	t.Parallel()
	s := newBusyScript(t)
	for range 2 {
		wantError(t, s.execute(), errBusy)
		if s.want(Claimed, "").Leased() {
			t.Error("it holds a lease")
		}
	}
	if _, err := s.machine.DryRun(t.Context(), refund); !errors.Is(err, errBusy) {
		t.Errorf("a dry run gave %v", err)
	}
	for range 2 { // the second time, the line has been empty
		s.pollPending()
		s.pollPending()
		s.replies = append([]Reply{{Outcome: NotRun, Err: errOutage}}, s.replies[len(s.replies)-1])
		s.room <- struct{}{}
		s.machine.detached.Wait()
		s.want(Claimed, "check send")
	}
	s.pollPending()
	s.room <- struct{}{}
	s.machine.detached.Wait()
	s.want(Succeeded, "check send")
	s.must(s.execute()) // a replay needs no room

	for _, calls := range []string{"", "refund"} { // a success is read again only if there is room
		if op, err := s.machine.Operation(t.Context(), "K"); err != nil || op.Status != contract.StatusSucceeded {
			t.Errorf("the poll gave %+v, %v", op, err)
		}
		s.want(Succeeded, calls)
		s.room = nil
	}
}

func TestLoad_AKeyInAnotherAttemptIsInProgress(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.during = func(string) {
		s.during, s.room = func(string) {}, make(chan struct{})
		wantError(t, s.execute(), errInProgress)
	}
	_ = s.execute()
	_, _ = s.machine.DryRun(t.Context(), refund)
	s.room = nil
	_, _ = s.machine.DryRun(t.Context(), refund)
	if s.admitted.Load() != 0 {
		t.Error("an admission was not released")
	}
}

func TestLine_DropsAKeyWhenItsWindowEndsOrAtShutdown(t *testing.T) {
	t.Parallel()
	s := newBusyScript(t)
	_ = s.execute()
	s.pollPending()
	s.machine.Wait()
	s.want(Claimed, "")
	s.advance(window - time.Millisecond)
	s.pollPending()
	s.machine.detached.Wait()
	s.want(Claimed, "")
}

func TestLine_PassesOverAKeyThatCannotBeRead(t *testing.T) {
	t.Parallel()
	s := newBusyScript(t)
	_ = s.execute()
	s.pollPending()
	s.redis.HSet(t.Context(), s.recordKey("K"), "format", "2")
	s.room <- struct{}{}
	s.machine.detached.Wait()
	if len(s.calls) > 0 {
		t.Errorf("it made the calls %v", s.calls)
	}
}

func TestLine_IsBoundedAndInOrder(t *testing.T) {
	t.Parallel()
	s := newBusyScript(t)
	l := &s.machine.line
	l.stop = func() {} // as if it were being served
	for i := range maxLine + 10 {
		s.machine.awaitTurn(t.Context(), Record{Key: fmt.Sprint(max(0, i-1))})
	}
	first, _ := l.next(t.Context())
	second, _ := l.next(t.Context())
	if first.key != "1" || second.key != "2" || len(l.waiters) != maxLine-2 {
		t.Errorf("%s and %s came first, of %d", first.key, second.key, len(l.waiters)+2)
	}
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if _, found := l.next(stopped); found {
		t.Error("a goroutine that was stopped took a key of its successor's")
	}
	if l.drop(); len(l.waiters) > 0 || l.stop != nil {
		t.Errorf("%d keys are left", len(l.waiters))
	}
}

func TestStoreError_NamesOurOwnDeadline(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	over, end := context.WithCancel(t.Context())
	end()
	if _, err := s.Get(over, "K"); !errors.Is(err, ErrOutOfTime) || !errors.Is(err, ErrStore) {
		t.Errorf("got %v", err)
	}
	slow, cancel := context.WithTimeoutCause(t.Context(), 0, errSlowStore)
	defer cancel()
	for _, ctx := range []context.Context{t.Context(), slow} {
		if err := storeError(ctx, errOutage); errors.Is(err, ErrOutOfTime) || !errors.Is(err, ErrStore) {
			t.Errorf("got %v", err)
		}
	}
}
