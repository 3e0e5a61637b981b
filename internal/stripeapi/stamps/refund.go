package stamps

import (
	"context"

	"stripe-provider/contract"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// Refund reads the present state of a refund. The effect's Key is empty if it
// has no stamp.
func Refund(ctx context.Context, api *stripeapi.Client, id string) (contract.Effect, error) {
	refund, err := stripeapi.Retrieve(ctx, api, stripeapi.Refund, id, "failure_balance_transaction")
	if err != nil {
		return contract.Effect{}, err
	}
	e, ok := mapping.RefundEffect(refund)
	if !ok {
		return contract.Effect{}, stripeapi.Refund.NotFound // not a refund of a charge
	}
	return e, nil
}

// RefundOfEvent is the effect of a refund that an event spoke of, if it is ours.
// Events come late and out of order, so only their ids are believed.
func RefundOfEvent(ctx context.Context, api *stripeapi.Client, o Object) ([]contract.Effect, error) {
	if o.Metadata != nil && mapping.StampedKey(o.Metadata) == "" {
		return nil, nil // made by hand, and not worth a read
	}
	e, err := Refund(ctx, api, o.ID)
	if err != nil || e.Key == "" {
		return nil, stripeapi.IgnoreNotFound(err)
	}
	return []contract.Effect{e}, nil
}
