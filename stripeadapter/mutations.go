package stripeadapter

import (
	"context"

	"stripe-provider/contract"
)

var errBadKey = contract.Errorf(contract.InvalidRequest, "Idempotency-Key must be 1 to 255 printable ASCII characters.")

// mutate answers refund and cancel_subscription.
func (a *Adapter) mutate(ctx context.Context, key, externalTicket string, asked contract.MutationRequest) (contract.Result, error) {
	switch {
	case asked.DryRun && key != "":
		return nil, contract.Errorf(contract.InvalidRequest, "Idempotency-Key must not come with a dry run.")
	case asked.DryRun:
		return a.machine.DryRun(ctx, asked.Mutation)
	case key == "":
		return nil, contract.Errorf(contract.InvalidRequest, "Idempotency-Key is missing, and only a dry run goes without one.")
	case !contract.ValidKey(key):
		return nil, errBadKey
	default:
		return a.machine.Execute(ctx, key, asked.Mutation, externalTicket)
	}
}

// rejectMutation answers a mutation of which only a part could be read.
func (a *Adapter) rejectMutation(ctx context.Context, key, externalTicket string, asked contract.MutationRequest, invalid *contract.Error) error {
	if asked.DryRun || !contract.ValidKey(key) {
		return invalid
	}
	return a.machine.Reject(ctx, key, asked.Mutation, externalTicket, invalid)
}

func (a *Adapter) getOperation(ctx context.Context, key string) (contract.Operation, error) {
	if !contract.ValidKey(key) {
		return contract.Operation{}, errBadKey
	}
	ctx, cancel := context.WithTimeout(ctx, readBudget+ledgerSyncBudget)
	defer cancel()
	return a.machine.Operation(ctx, key)
}
