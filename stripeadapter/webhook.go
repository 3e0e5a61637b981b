package stripeadapter

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/stripe/stripe-go/v79/webhook"

	"stripe-provider/contract"
	"stripe-provider/mapping"
)

const maxWebhookBytes = 2 << 20

// admitStripe checks only the signature. stripe-go's ConstructEvent would also
// refuse an event of any API version but its own.
func (a *Adapter) admitStripe(r *http.Request) ([]byte, error) {
	signature := r.Header.Get("Stripe-Signature")
	if signature == "" {
		return nil, because(errSignature, webhook.ErrNotSigned)
	}
	body, err := webhookBody.read(r)
	if err != nil {
		return nil, err
	}
	for _, secret := range a.cfg.StripeWebhookSecrets {
		if err = webhook.ValidatePayload(body, signature, secret); err == nil {
			return body, nil
		}
	}
	return nil, because(errSignature, err)
}

// stripeWebhook takes an event as a hint to look. It fails only when it could
// not look or store, so that Stripe delivers the event again.
func (a *Adapter) stripeWebhook(ctx context.Context, r *request) (struct{}, error) {
	var (
		e event
		o subject
	)
	if json.Unmarshal(r.body, &e) != nil || json.Unmarshal(e.Data.Object, &o) != nil || e.Account != "" && e.Account != a.account.connected {
		return struct{}{}, nil // not about this account's refunds, and no better a second time
	}
	ctx, cancel := context.WithTimeout(ctx, readBudget)
	defer cancel()

	var (
		effects []contract.Effect
		err     error
	)
	switch {
	case refundKind.names(o.ID):
		effects, err = a.account.freshRefund(ctx, o)
	case e.Type == "charge.refunded" && chargeKind.names(o.ID):
		refunds, listErr := a.account.refunds(o.ID, expandFailure).all(ctx, span{})
		if effects = mapping.RefundEffects(refunds); !verdictIs(listErr, mapping.Missing) {
			err = listErr
		}
	}
	if err == nil {
		_, err = a.cfg.Ledger.Observe(ctx, effects...)
	}
	return struct{}{}, err
}
