package stripeadapter

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/internal/stripeapi/stamps"
	"stripe-provider/mapping"
)

var errUnknownKind = contract.Errorf(contract.InternalError, "This is neither a refund nor a cancellation.")

var _ idem.Processor = (*Account)(nil)

// APIKeyDigest implements idem.Processor.
func (a *Account) APIKeyDigest() string { return a.api.KeyDigest() }

// Admit implements idem.Processor.
func (a *Account) Admit(ctx context.Context, kind contract.Kind, wait bool) (release func(), _ error) {
	// The pre-check and the send. Admission leaves time for the calls that only some need.
	work := ratelimit.Work{Calls: 3}
	if kind == contract.KindCancel {
		work.Calls = 4
	}
	if wait {
		return a.api.AwaitAdmission(ctx, work)
	}
	return a.api.Admit(ctx, work)
}

// Check implements idem.Processor. It reads the facts, and
// mapping.Options.CheckRefund or CheckCancel decides on them.
func (a *Account) Check(ctx context.Context, c idem.Check) (found idem.Finding, err error) {
	switch c.Request.Kind {
	case contract.KindRefund:
		found, err = a.checkRefund(ctx, c)
	case contract.KindCancel:
		found, err = a.checkCancel(ctx, c)
	default:
		err = errUnknownKind
	}
	if e, ok := errors.AsType[*contract.Error](err); ok && e.Code == contract.NotFound {
		return idem.Finding{Refusal: &contract.Refusal{Code: contract.TargetNotFound, Message: e.Message}}, nil
	}
	return found, err
}

func stampOf(key string, effects []contract.Effect) *contract.Effect {
	for _, e := range effects {
		if e.Key == key {
			return &e
		}
	}
	return nil
}

func retryOf(c idem.Check) *mapping.Retry {
	if !c.Retry {
		return nil
	}
	return &mapping.Retry{ReceivedAt: c.ReceivedAt, Snapshot: c.Snapshot}
}

func findingOf(p mapping.Precheck, c idem.Check, customer *stripe.Customer, followUp idem.FollowUpKind) (found idem.Finding, err error) {
	if customer != nil {
		found.Customer = customer.ID
	}
	if len(p.Refusals) > 0 {
		// In doubt a state refusal is left to Stripe, so it must not hide a guard.
		guard := slices.IndexFunc(p.Refusals, func(r contract.Refusal) bool { return c.InDoubt && !r.Code.IsStateRefusal() })
		found.Refusal = &p.Refusals[max(guard, 0)]
		return found, nil
	}
	found.Plan, err = json.Marshal(p.Writes)
	found.Snapshot = p.Snapshot
	for _, invoice := range p.FollowUps {
		found.FollowUps = append(found.FollowUps, idem.FollowUp{Kind: followUp, Invoice: invoice, State: idem.FollowUpWaiting})
	}
	return found, err
}

// unlessNoPermission is for a read that the API key need not be allowed.
func unlessNoPermission(err error) error {
	if stripeapi.LacksPermission(err) {
		return nil
	}
	return err
}

// readItems reads invoice items for a guard, which itself names the permission if it is denied.
func readItems(ctx context.Context, list stripeapi.List[stripe.InvoiceItem], span stripeapi.Span) (items []*stripe.InvoiceItem, denied bool, err error) {
	items, err = list.All(stripeapi.Optional(ctx), span)
	return items, stripeapi.LacksPermission(err), unlessNoPermission(err)
}

// Refund implements idem.Processor. The effect's Key is empty if the refund
// has no stamp, and the error is a not_found *contract.Error if there is no
// such refund.
func (a *Account) Refund(ctx context.Context, ref string) (contract.Effect, error) {
	return stamps.Refund(ctx, a.api, ref)
}
