package stamps

import (
	"context"
	"encoding/json"

	"github.com/stripe/stripe-go/v79"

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

// hadSucceeded reports whether an event is of a refund that left the status succeeded.
func hadSucceeded(e *stripeapi.Event) bool {
	var was struct{ Status stripe.RefundStatus }
	return json.Unmarshal(e.Data.Previous, &was) == nil && was.Status == stripe.RefundStatusSucceeded
}

// RefundOfEvent is the effect of the refund o that an event spoke of, if it is ours.
// Events come late and out of order, so its present state is read afresh.
func RefundOfEvent(ctx context.Context, api *stripeapi.Client, event *stripeapi.Event, o Object) ([]contract.Effect, error) {
	if o.Metadata != nil && mapping.StampedKey(o.Metadata) == "" {
		return nil, nil // made by hand, and not worth a read
	}
	e, err := Refund(ctx, api, o.ID)
	if err != nil || e.Key == "" {
		return nil, stripeapi.IgnoreNotFound(err)
	}
	e.HadSucceeded = hadSucceeded(event)
	return []contract.Effect{e}, nil
}
