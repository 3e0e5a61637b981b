package stripeadapter

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/stripe/stripe-go/v79"
	"github.com/stripe/stripe-go/v79/form"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/mapping"
)

// Look implements idem.Processor.
func (a *Account) Look(ctx context.Context, key string, request contract.Mutation) (idem.Finding, error) {
	look := a.lookAtCharge
	if request.Kind == contract.KindCancel {
		look = a.lookAtSubscription
	}
	found, err := look(ctx, key, request)
	if e, ok := errors.AsType[*contract.Error](err); ok && e.Code == contract.NotFound {
		return idem.Finding{Refusal: &contract.Refusal{Code: idem.CodeNotFound, Message: e.Message}}, nil
	}
	return found, err
}

func (a *Account) lookAtCharge(ctx context.Context, key string, request contract.Mutation) (idem.Finding, error) {
	p, err := a.payment(ctx, request.TargetRef, []string{"customer"}, nil)
	if err != nil {
		return idem.Finding{}, err
	}
	if e := stampOf(key, mapping.RefundEffects(p.Refunds)); e != nil {
		return idem.Finding{Effect: e}, nil
	}
	if a.opts.Owner(p.Charge) == "" {
		return idem.Finding{}, chargeKind.missing
	}
	if p.Charge.Disputed {
		if p.Disputes, err = a.disputes(p.Charge.ID).all(ctx, span{}); err != nil {
			return idem.Finding{}, err
		}
	}
	return finding(a.opts.PlanRefund(p, key, request))
}

func (a *Account) lookAtSubscription(ctx context.Context, key string, request contract.Mutation) (idem.Finding, error) {
	s, err := retrieve(ctx, a, subscriptionKind, request.TargetRef, "customer")
	if err != nil {
		return idem.Finding{}, err
	}
	if e := stampOf(key, mapping.CancelEffects(s)); e != nil {
		return idem.Finding{Effect: e}, nil
	}
	found, err := finding(a.opts.PlanCancel(s, key, request))
	// An ended subscription stays ended, so a DELETE that has not run cannot.
	found.Final = found.Refusal != nil && found.Refusal.Code == contract.AlreadyCanceled && !request.AtPeriodEnd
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

func finding(writes []mapping.Write, refusal *contract.Refusal) (idem.Finding, error) {
	if refusal != nil {
		return idem.Finding{Refusal: refusal}, nil
	}
	plan, err := json.Marshal(writes)
	return idem.Finding{Plan: plan}, err
}

// Send implements idem.Processor.
func (a *Account) Send(ctx context.Context, key string, request contract.Mutation, plan json.RawMessage, inTime func() bool) idem.Reply {
	var writes []mapping.Write
	if json.Unmarshal(plan, &writes) != nil || len(writes) == 0 {
		return idem.Reply{Outcome: idem.NotRun, Err: idem.ErrUnreadable}
	}
	switch {
	case request.Kind == contract.KindRefund:
		return a.sendRefund(ctx, key, request, writes[0], inTime)
	case len(writes) == 1:
		return a.sendCancel(ctx, key, request, writes[0], inTime)
	}

	// The schedule goes first. Cancelling while it stands would store a 400
	// under Chargeless's key for good, so after an error it must be seen gone.
	if err := a.write(ctx, writes[0], inTime, &stripe.SubscriptionSchedule{}); err != nil {
		reply := failedSend(err)
		if reply.Outcome == idem.NotRun {
			return reply
		}
		if s, err := retrieve(ctx, a, subscriptionKind, request.TargetRef); err != nil || s.Schedule != nil {
			reply.Replayed = false // it is the other key's answer, and ends no doubt about this one
			return reply
		}
	}
	reply := a.sendCancel(ctx, key, request, writes[1], inTime)
	if reply.Outcome != idem.Executed {
		// Half is done, so this key can never be refused or counted unsent.
		reply.Outcome = idem.Indeterminate
	}
	return reply
}

func (a *Account) sendRefund(ctx context.Context, key string, request contract.Mutation, w mapping.Write, inTime func() bool) idem.Reply {
	var refund stripe.Refund
	if err := a.write(ctx, w, inTime, &refund); err != nil {
		return failedSend(err)
	}
	e, ok := mapping.RefundEffect(&refund)
	if !ok || !refundKind.names(e.Ref) || e.Request.TargetRef != request.TargetRef || e.Request.Amount != request.Amount {
		return failedSend(errGarbled)
	}
	if refund.LastResponse.Header.Get("Idempotent-Replayed") == "true" {
		// The body is as old as the first send: trust only its id.
		e.Status = contract.StatusPending
		if fresh, err := a.Refund(ctx, e.Ref); err == nil {
			e = fresh
		}
	}
	e.Key, e.Request = key, request
	return idem.Reply{Outcome: idem.Executed, Effect: e, RequestID: refund.LastResponse.RequestID}
}

func (a *Account) sendCancel(ctx context.Context, key string, request contract.Mutation, w mapping.Write, inTime func() bool) idem.Reply {
	var s stripe.Subscription
	if err := a.write(ctx, w, inTime, &s); err != nil {
		return failedSend(err)
	}
	if s.ID != request.TargetRef || !mapping.Canceled(&s) {
		return failedSend(errGarbled)
	}
	return idem.Reply{Outcome: idem.Executed, Effect: mapping.CancelEffect(&s, key, request), RequestID: s.LastResponse.RequestID}
}

// write is the only call that changes anything at Stripe.
func (a *Account) write(ctx context.Context, w mapping.Write, inTime func() bool, answer stripe.LastResponseSetter) error {
	values := &form.Values{}
	for _, name := range slices.Sorted(maps.Keys(w.Form)) {
		values.Add(name, w.Form.Get(name))
	}
	params := &stripe.Params{Context: context.WithValue(ctx, inTimeKey{}, inTime), IdempotencyKey: &w.IdempotencyKey}
	return a.failure(a.backend.CallRaw(w.Method, w.Path, a.key, values, params, answer))
}

func failedSend(err error) idem.Reply {
	f := mapping.Classify(err)
	reply := idem.Reply{Refusal: f.Refusal, Replayed: f.Replayed, RequestID: f.RequestID, Err: f}
	switch f.Verdict {
	case mapping.NotSent, mapping.Throttled, mapping.Denied:
		reply.Outcome = idem.NotRun
	case mapping.Rejected, mapping.Missing:
		reply.Outcome = idem.Rejected
	case mapping.KeyMismatch:
		reply.Outcome = idem.KeyMismatch
	case mapping.Indeterminate:
		reply.Outcome = idem.Indeterminate
	}
	return reply
}

// Refund implements idem.Processor. The effect's Key is empty if the refund
// has no stamp, and the error is a not_found *contract.Error if there is no
// such refund.
func (a *Account) Refund(ctx context.Context, ref string) (contract.Effect, error) {
	refund, err := retrieve(ctx, a, refundKind, ref, "failure_balance_transaction")
	if err != nil {
		return contract.Effect{}, err
	}
	e, ok := mapping.RefundEffect(refund)
	if !ok {
		return contract.Effect{}, refundKind.missing // not a refund of a charge
	}
	return e, nil
}
