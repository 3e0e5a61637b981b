package idem

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"stripe-provider/contract"
)

// stubProcessor passes every pre-check, and makes refunds that stay pending.
type stubProcessor struct {
	onCall func(context.Context)
}

func (p stubProcessor) Check(ctx context.Context, _ Check) (Finding, error) {
	p.onCall(ctx)
	return Finding{Plan: json.RawMessage(`[]`)}, nil
}

func (p stubProcessor) Send(ctx context.Context, key string, request contract.Mutation, _ json.RawMessage, _ int, _ func() bool) Reply {
	p.onCall(ctx)
	return Reply{Outcome: Executed, Effect: contract.Effect{Key: key, Request: request, Ref: "re_1", Status: contract.StatusPending}}
}

func (p stubProcessor) Refund(ctx context.Context, ref string) (contract.Effect, error) {
	p.onCall(ctx)
	return contract.Effect{Ref: ref, Status: contract.StatusPending}, nil
}

func (stubProcessor) Admit(context.Context, contract.Kind, bool) (func(), error) {
	return func() {}, nil
}

func (stubProcessor) APIKeyDigest() string { return "" }

func (stubProcessor) KeysToFence(json.RawMessage) []string { return nil }

func (stubProcessor) Fence(context.Context, string, contract.Mutation, func() bool) Reply {
	return Reply{}
}

func (stubProcessor) FollowUp(_ context.Context, _ Record, f FollowUp, _ func() bool) (FollowUp, error) {
	return f, nil
}

func TestBudgets_FitBetweenChargelessLimits(t *testing.T) {
	t.Parallel()
	const promised, callerWaits, firstPoll = 18 * time.Second, 20 * time.Second, 30 * time.Second
	ascending := []time.Duration{pollBudget, attemptBudget, outcomeBudget, promised, callerWaits, leaseTerm, firstPoll}
	for i := 1; i < len(ascending); i++ {
		if ascending[i-1] >= ascending[i] {
			t.Errorf("%v are not in ascending order", ascending)
		}
	}
}

func TestMachine_EveryCallToTheProcessorHasADeadline(t *testing.T) {
	t.Parallel()
	f, calls := setup(t), 0
	m := NewMachine(f.Ledger, stubProcessor{func(ctx context.Context) {
		calls++
		if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > attemptBudget {
			t.Errorf("call %d has the deadline %v", calls, deadline)
		}
	}})
	f.add("interrupted", Claimed)

	_, dryRun := m.DryRun(t.Context(), refund)
	_, first := m.Execute(t.Context(), "K", refund, "")
	_, again := m.Execute(t.Context(), "K", refund, "")
	_, refreshed := m.Operation(t.Context(), "K")
	_, resumed := m.Operation(t.Context(), "interrupted")
	m.Wait()
	if err := errors.Join(dryRun, first, again, refreshed, resumed); err != nil || calls != 7 {
		t.Errorf("got %v after %d calls, want 7", err, calls)
	}
}

func TestAttempt_SendsNothingWithNoTimeLeftForTheAnswer(t *testing.T) {
	t.Parallel()
	f, calls := setup(t), 0
	nearlySpent, cancel := context.WithTimeout(t.Context(), sendMargin/2)
	defer cancel()
	a := &attempt{
		Machine: NewMachine(f.Ledger, stubProcessor{func(context.Context) { calls++ }}),
		calls:   nearlySpent, writes: t.Context(), record: f.add("K", Claimed),
	}
	if err := a.run(); !errors.Is(err, errNoTime) || a.record.State != Claimed || calls != 1 {
		t.Errorf("got %v in %s after %d calls, want only the read", err, a.record.State, calls)
	}
}

func TestOperation_ABugInAResumedAttemptLeavesTheKeyOpen(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.add("K", Claimed)
	m := NewMachine(f.Ledger, stubProcessor{func(context.Context) { panic("a bug") }})
	op, err := m.Operation(t.Context(), "K")
	m.Wait()
	if r, _ := f.Get(t.Context(), "K"); err != nil || op.Status != contract.StatusPending || r.Leased() || r.Steps[len(r.Steps)-1].Note != errBug.Error() {
		t.Errorf("got %+v, %v; the record is %+v", op, err, r)
	}
}

func TestContinueReview_ChecksOftenAtFirstAndThenFourTimesADay(t *testing.T) {
	t.Parallel()
	f, checks := setup(t), 0
	m := NewMachine(f.Ledger, stubProcessor{func(context.Context) { checks++ }})
	f.add("K", Pending)

	for _, tc := range []struct {
		span, every time.Duration
		want        int
	}{
		{20 * time.Minute, 10 * time.Second, 7}, // at ½, 1, 2, 4, 8 and 16 minutes, and when the window has closed
		{24*time.Hour - 20*time.Minute, 20 * time.Minute, 8},
		{48 * time.Hour, time.Hour, 8},
	} {
		checks = 0
		for range tc.span / tc.every {
			last := f.Now()
			f.advance(tc.every)
			err := m.ContinueReview(t.Context(), Pending, &Review{Last: last, Now: f.Now()})
			f.must(err)
		}
		if checks != tc.want {
			t.Errorf("in the %v up to %v it checked %d times, want %d", tc.span, f.Now(), checks, tc.want)
		}
	}
}
