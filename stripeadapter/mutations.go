package stripeadapter

import (
	"context"
	"errors"

	"stripe-provider/contract"
)

var errBadKey = contract.Errorf(contract.InvalidRequest, "Idempotency-Key must be 1 to 255 printable ASCII characters.")

func (a *Adapter) refund(ctx context.Context, r *request) (contract.Result, error) {
	asked, err := contract.ParseRefund(r.body)
	return a.mutate(ctx, r, asked, err)
}

func (a *Adapter) cancelSubscription(ctx context.Context, r *request) (contract.Result, error) {
	asked, err := contract.ParseCancel(r.ref, r.body)
	return a.mutate(ctx, r, asked, err)
}

func (a *Adapter) mutate(ctx context.Context, r *request, asked contract.MutationRequest, parseErr error) (result contract.Result, err error) {
	r.target = asked.TargetRef
	invalid, unreadable := errors.AsType[*contract.Error](parseErr)
	switch {
	case unreadable && (asked.DryRun || !contract.ValidKey(r.key)):
		return nil, invalid
	case unreadable:
		return nil, a.machine.Reject(ctx, r.key, asked.Mutation, invalid)
	case asked.DryRun && r.key != "":
		return nil, contract.Errorf(contract.InvalidRequest, "Idempotency-Key must not come with a dry run.")
	case asked.DryRun:
		result, err = a.machine.DryRun(ctx, asked.Mutation)
	case r.key == "":
		return nil, contract.Errorf(contract.InvalidRequest, "Idempotency-Key is missing, and only a dry run goes without one.")
	case !contract.ValidKey(r.key):
		return nil, errBadKey
	default:
		result, err = a.machine.Execute(ctx, r.key, asked.Mutation)
	}
	switch result := result.(type) {
	case contract.RefundResult:
		r.outcome = result.Status
	case contract.CancelResult:
		r.outcome = result.Status
	}
	return result, err
}

func (a *Adapter) getOperation(ctx context.Context, r *request) (contract.Operation, error) {
	if r.key, r.target = r.ref, ""; !contract.ValidKey(r.key) {
		return contract.Operation{}, errBadKey
	}
	ctx, cancel := context.WithTimeout(ctx, readBudget+witnessBudget)
	defer cancel()
	op, err := a.machine.Operation(ctx, r.key)
	r.target, r.outcome = op.TargetRef, op.Status
	return op, err
}
