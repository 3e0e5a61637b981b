package stripeadapter

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/stripe/stripe-go/v79/webhook"

	"stripe-provider/contract"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/stamps"
	"stripe-provider/mapping"
)

const (
	stripeWebhookPath = "/webhooks/stripe"
	maxWebhookBytes   = 2 << 20
)

// verifyStripeSignature checks only the signature. stripe-go's ConstructEvent would also
// refuse an event of any API version but its own.
func (a *Adapter) verifyStripeSignature(r *http.Request) ([]byte, error) {
	signature := r.Header.Get("Stripe-Signature")
	if signature == "" {
		return nil, withCause(errSignature, webhook.ErrNotSigned)
	}
	body, err := webhookBody.read(r)
	if err != nil {
		return nil, err
	}
	err = webhook.ErrNoValidSignature
	for _, secret := range a.cfg.StripeWebhookSecrets {
		if secret == "" {
			continue // anyone could sign with it
		}
		err = webhook.ValidatePayload(body, signature, secret)
		if err == nil {
			return body, nil
		}
	}
	return nil, withCause(errSignature, err)
}

var errThinEvent = contract.Errorf(contract.InvalidRequest,
	"This is a thin event, which has no data.object. In Stripe, give this endpoint the snapshot payload style.")

// stripeEvent is a webhook's event and its object. It is zero for a body that
// cannot be read, which would be no better a second time.
type stripeEvent struct {
	stripeapi.Event
	object stamps.Object
}

func parseStripeEvent(body []byte) (stripeEvent, error) {
	var thin struct {
		RelatedObject *struct{} `json:"related_object"`
	}
	var e stripeEvent
	if json.Unmarshal(body, &e.Event) == nil && json.Unmarshal(e.Data.Object, &e.object) == nil {
		return e, nil
	}
	if json.Unmarshal(body, &thin) == nil && thin.RelatedObject != nil {
		return stripeEvent{}, errThinEvent
	}
	return stripeEvent{}, nil
}

// handleStripeEvent takes an event as a hint to read its refunds afresh. It fails
// only when it could not read or store, so that Stripe delivers the event again.
func (a *Adapter) handleStripeEvent(ctx context.Context, e stripeEvent) (struct{}, error) {
	o := e.object
	if o.ID == "" || e.Account != "" && e.Account != a.account.api.Connected() {
		return struct{}{}, nil // not about this account's refunds
	}
	ctx, cancel := context.WithTimeout(ctx, readBudget)
	defer cancel()

	var (
		effects []contract.Effect
		err     error
	)
	switch {
	case stripeapi.Refund.MatchesID(o.ID):
		effects, err = stamps.RefundOfEvent(ctx, a.account.api, &e.Event, o)
	case e.Type == "charge.refunded" && stripeapi.Charge.MatchesID(o.ID):
		refunds, listErr := a.account.api.Refunds(o.ID, stripeapi.ExpandFailure).All(ctx, stripeapi.Span{})
		effects = mapping.RefundEffects(refunds)
		if !stripeapi.HasVerdict(listErr, mapping.Missing) {
			err = listErr
		}
	}
	if err == nil {
		_, err = a.machine.Observe(ctx, effects...)
	}
	return struct{}{}, err
}
