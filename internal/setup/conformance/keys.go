package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"stripe-provider/contract"
)

// A pending outcome may take a day, so a run waits only for one that is nearly done.
const (
	pendingPolls = 5
	pollInterval = 2 * time.Second
)

// sent is a real mutation and the latest that the server said of its key.
type sent struct {
	contract.Mutation
	key     string
	result  result
	refusal contract.Code
}

func (s sent) pending() bool { return s.result.Status == contract.StatusPending }

func (r result) echoes(m contract.Mutation, key string) error {
	if err := same("idempotency_key", r.IdempotencyKey, key); err != nil {
		return err
	}
	if m.Kind == contract.KindRefund {
		return first(same("transaction_ref", r.TransactionRef, m.TargetRef), same("amount", r.Amount, m.Amount))
	}
	return first(same("subscription_ref", r.SubscriptionRef, m.TargetRef), same("at_period_end", r.AtPeriodEnd, m.AtPeriodEnd))
}

// accept takes got as the key's result. The only change that it allows is
// from pending to succeeded.
func (s *sent) accept(got result) error {
	if err := got.echoes(s.Mutation, s.key); err != nil {
		return err
	}
	if was := s.result; was.Status == contract.StatusSucceeded {
		return first(
			same("status", got.Status, was.Status),
			same("refund_ref", got.RefundRef, was.RefundRef),
			same("processed_at", got.ProcessedAt.UTC(), was.ProcessedAt.UTC()),
			same("effective_at", got.EffectiveAt.UTC(), was.EffectiveAt.UTC()),
		)
	}
	s.result = got
	return nil
}

// submit sends s, for the first time or again.
func (r *run) submit(ctx context.Context, s *sent) error {
	got, err := fetch[result](ctx, r, execute(s.Mutation, s.key))
	if err != nil {
		return err
	}
	return s.accept(got)
}

func (r *run) expectConflict(ctx context.Context, key string, other contract.Mutation) error {
	return r.expectError(ctx, execute(other, key), contract.IdempotencyConflict)
}

// lookUp asks get_operation about s, and expects it to know the key.
func (r *run) lookUp(ctx context.Context, s sent) (operationState, error) {
	o, err := fetch[operationState](ctx, r, getOperation(s.key))
	if err != nil {
		return o, err
	}
	if o.Status == contract.StatusUnknown {
		return o, fmt.Errorf("%s: status is unknown, expected the state of a key that was answered", opGetOperation)
	}
	return o, during(string(opGetOperation), first(
		same("idempotency_key", o.IdempotencyKey, s.key),
		same("operation", o.Operation, s.Kind),
		same("target_ref", o.TargetRef, s.TargetRef),
	))
}

// refresh brings s up to date from get_operation.
func (r *run) refresh(ctx context.Context, s *sent) error {
	o, err := r.lookUp(ctx, *s)
	switch {
	case err != nil:
		return err
	case s.pending() && o.Status == contract.StatusPending && o.Result == nil:
		return nil
	case s.pending() && o.Status == contract.StatusFailed:
		return skipf("the pending outcome failed, which the contract allows; give a fixture on which it succeeds")
	case !s.pending() && o.Status != contract.StatusSucceeded:
		return same("status", o.Status, contract.StatusSucceeded)
	}
	var got result
	if err := json.Unmarshal(*o.Result, &got); err != nil {
		return err
	}
	return during("result", s.accept(got))
}

// confirm expects get_operation to agree with s, and polls while it is pending.
func (r *run) confirm(ctx context.Context, s *sent) error {
	for poll := 1; ; poll++ {
		if err := r.refresh(ctx, s); err != nil || !s.pending() || poll == pendingPolls {
			return err
		}
		if err := r.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}
