package survey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/parallel"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

// trial is one operation on one object of the sample.
type trial struct {
	operation    Operation
	id           string
	payment      mapping.Payment
	subscription *stripe.Subscription
	results      []result // the first is under the present settings
}

// result has the code of a refusal, or one of the survey's own.
type result struct {
	outcome       Outcome
	code, message string
	voids         []string // the invoices that a served cancellation would void
}

func (t *trial) latest() result { return t.results[len(t.results)-1] }

func (s sample) trials() []*trial {
	var trials []*trial
	for _, p := range s.payments {
		trials = append(trials, &trial{operation: Refund, id: p.Charge.ID, payment: p})
	}
	for _, sub := range s.subscriptions {
		trials = append(trials,
			&trial{operation: CancelAtPeriodEnd, id: sub.ID, subscription: sub}, &trial{operation: CancelAtOnce, id: sub.ID, subscription: sub})
	}
	return trials
}

func tryAll(ctx context.Context, cfg Config, settings Settings, trials []*trial) error {
	var (
		account = cfg.Account.WithMapping(settings.Mapping)
		mu      sync.Mutex
		done    int
	)
	return parallel.ForEach(ctx, trials, func(ctx context.Context, _ int, t *trial) error {
		try := t.tryCancel
		if t.operation == Refund {
			try = t.tryRefund
		}
		r := try(ctx, account, settings)
		if r.outcome == Unchecked {
			r = try(ctx, account, settings)
		}
		t.results = append(t.results, r)

		mu.Lock()
		defer mu.Unlock()
		done++
		cfg.progress(fmt.Sprintf("of %d dry runs done", len(trials)), done)
		return ctx.Err()
	})
}

// tryRefund asks for all that is left of the charge.
func (t *trial) tryRefund(ctx context.Context, account *stripeadapter.Account, settings Settings) result {
	charge := t.payment.Charge
	switch {
	case settings.Mapping.Owner(charge) != "":
	case charge.Customer == nil:
		return result{outcome: Hidden, code: codeGuest}
	default:
		return result{outcome: Hidden, code: codeCustomerID}
	}
	shown, err := settings.Mapping.Transaction(t.payment, nil)
	if err != nil {
		return result{outcome: Hidden, code: codeUnreadable, message: messageOf(err)}
	}
	if shown.RefundRoute == contract.RouteUnsupported {
		return result{outcome: Refused, code: codeUnsupported}
	}
	amount := shown.Amount
	for _, refund := range shown.Refunds {
		if refund.ReversedAt == 0 {
			amount.AmountMinor -= refund.Amount.AmountMinor
		}
	}
	if amount.AmountMinor <= 0 {
		return result{outcome: NothingToDo, code: string(contract.AlreadyRefunded)}
	}

	request := contract.Mutation{Kind: contract.KindRefund, TargetRef: charge.ID, Amount: amount, Reason: "other"}
	r := dryRun(ctx, account, request)
	// This code has two remedies. A separate transfer group leaves only one of them.
	if r.code == codeConnect && refusedForItsGroup(ctx, account, settings, charge, request) {
		r.code = codeTransferGroup
	}
	switch limit, listed := settings.DailyLimits[amount.Currency]; {
	case r.outcome != Served:
		return r
	case len(settings.Currencies) > 0 && !slices.Contains(settings.Currencies, amount.Currency):
		return result{outcome: Refused, code: codeUndeclared}
	case settings.DailyLimits != nil && !listed:
		return result{outcome: Refused, code: codeNoLimit}
	case listed && amount.AmountMinor > limit:
		return result{outcome: Refused, code: codeOverLimit}
	default:
		return r
	}
}

// refusedForItsGroup reports whether reversing transfers would not be enough.
func refusedForItsGroup(ctx context.Context, account *stripeadapter.Account, settings Settings, charge *stripe.Charge, request contract.Mutation) bool {
	reversing := settings.Mapping
	reversing.ConnectRefunds = mapping.ReverseTransfer
	return mapping.InSeparateTransferGroup(charge) && dryRun(ctx, account.WithMapping(reversing), request).code == codeConnect
}

func (t *trial) tryCancel(ctx context.Context, account *stripeadapter.Account, settings Settings) result {
	if c := t.subscription.Customer; c == nil || !mapping.ValidCustomerID(c.ID) {
		return result{outcome: Hidden, code: codeCustomerID}
	}
	if _, err := settings.Mapping.Subscription(t.subscription, nil, ""); err != nil {
		return result{outcome: Hidden, code: codeUnreadable, message: messageOf(err)}
	}
	return dryRun(ctx, account, contract.Mutation{Kind: contract.KindCancel, TargetRef: t.id, AtPeriodEnd: t.operation == CancelAtPeriodEnd, Reason: "other"})
}

// dryRun makes the pre-check of a request that has no idempotency key.
func dryRun(ctx context.Context, account *stripeadapter.Account, request contract.Mutation) result {
	found, err := account.Check(ctx, idem.Check{Request: request, Now: time.Now(), Sending: true})
	if err != nil {
		return result{outcome: Unchecked, code: codeReadFailed, message: "A read failed (" + messageOf(err) + "). `stripe-provider doctor` checks the API key's permissions."}
	}
	if found.Refusal == nil {
		r := result{outcome: Served}
		for _, f := range found.FollowUps {
			if f.Kind == idem.VoidInvoice {
				r.voids = append(r.voids, f.Invoice)
			}
		}
		return r
	}
	r := result{outcome: Refused, code: string(found.Refusal.Code), message: found.Refusal.Message}
	switch code := found.Refusal.Code; {
	case code == contract.TargetNotFound:
		r.outcome = Hidden
	case code.IsStateRefusal():
		r.outcome = NothingToDo
	}
	return r
}

func messageOf(err error) string {
	if e, ok := errors.AsType[*contract.Error](err); ok {
		return e.Message
	}
	return err.Error()
}
