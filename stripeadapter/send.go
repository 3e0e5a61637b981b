package stripeadapter

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// Send implements idem.Processor.
func (a *Account) Send(ctx context.Context, key string, request contract.Mutation, plan json.RawMessage, keyNumber int, inTime func() bool) idem.Reply {
	var writes []mapping.Write
	if json.Unmarshal(plan, &writes) != nil || len(writes) == 0 {
		return idem.Reply{Outcome: idem.NotRun, Err: idem.ErrUnreadable}
	}
	for i, w := range writes {
		writes[i].IdempotencyKey = mapping.ResendKey(w.IdempotencyKey, keyNumber)
	}
	switch request.Kind {
	case contract.KindRefund:
		return a.sendRefund(ctx, key, request, writes[0], inTime)
	case contract.KindCancel:
		if len(writes) == 1 {
			return a.sendCancel(ctx, key, request, writes[0], inTime)
		}
		return a.releaseScheduleAndCancel(ctx, key, request, writes, inTime)
	default:
		return idem.Reply{Outcome: idem.NotRun, Err: errUnknownKind}
	}
}

func (a *Account) releaseScheduleAndCancel(ctx context.Context, key string, request contract.Mutation, writes []mapping.Write, inTime func() bool) idem.Reply {
	// The schedule goes first. Cancelling while it stands would store a 400
	// under Chargeless's key for good, so after an error it must be seen gone.
	if err := a.write(ctx, writes[0], inTime, &stripe.SubscriptionSchedule{}); err != nil {
		reply := failedSend(err)
		if reply.Outcome == idem.NotRun || reply.Outcome == idem.ApprovalRequired {
			return reply
		}
		if s, err := stripeapi.Retrieve(ctx, a.api, stripeapi.Subscription, request.TargetRef); err != nil || s.Schedule != nil {
			// The cancellation is sent only once this schedule is gone. So while it
			// stands, a release that is rejected for good ends the doubt about both.
			reply.Replayed = reply.Replayed && err == nil && strings.Contains(writes[0].Path, "/"+s.Schedule.ID+"/")
			return reply
		}
	}
	reply := a.sendCancel(ctx, key, request, writes[1], inTime)
	if reply.Outcome != idem.Executed && reply.Outcome != idem.ApprovalRequired {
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
	if !ok || !stripeapi.Refund.MatchesID(e.Ref) || e.Request.TargetRef != request.TargetRef || e.Request.Amount != request.Amount {
		return failedSend(stripeapi.ErrUnexpectedAnswer)
	}
	if mapping.Replayed(refund.LastResponse.Header) {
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
		return failedSend(stripeapi.ErrUnexpectedAnswer)
	}
	return idem.Reply{Outcome: idem.Executed, Effect: mapping.CancelEffect(&s, key, request), RequestID: s.LastResponse.RequestID}
}

// KeysToFence implements idem.Processor.
func (a *Account) KeysToFence(plan json.RawMessage) (keys []string) {
	var writes []mapping.Write
	if json.Unmarshal(plan, &writes) != nil {
		return nil
	}
	for _, w := range writes {
		if w.Method != http.MethodPost {
			return nil // Stripe ignores the key of a DELETE
		}
		keys = append(keys, w.IdempotencyKey)
	}
	return keys
}

// Fence implements idem.Processor.
func (a *Account) Fence(ctx context.Context, key string, request contract.Mutation, inTime func() bool) idem.Reply {
	var answer struct {
		stripe.APIResource
		ID string `json:"id"`
	}
	if err := a.write(ctx, mapping.FenceWrite(key, request), inTime, &answer); err != nil {
		return failedSend(err)
	}
	if answer.ID != request.TargetRef {
		return failedSend(stripeapi.ErrUnexpectedAnswer)
	}
	return idem.Reply{Replayed: mapping.Replayed(answer.LastResponse.Header), RequestID: answer.LastResponse.RequestID}
}

// write is the only call that changes anything at Stripe.
func (a *Account) write(ctx context.Context, w mapping.Write, inTime func() bool, answer stripe.LastResponseSetter) error {
	var raw stripe.APIResource
	if err := a.api.Write(ctx, w, inTime, &raw); err != nil {
		return err
	}
	// Stripe does not say which status approval_required has, and stripe-go looks
	// for an error only from 400 on.
	var body struct{ Error *stripe.Error }
	if json.Unmarshal(raw.LastResponse.RawJSON, &body) == nil && body.Error != nil {
		body.Error.HTTPStatusCode, body.Error.RequestID = raw.LastResponse.StatusCode, raw.LastResponse.RequestID
		return mapping.Classify(body.Error)
	}
	if json.Unmarshal(raw.LastResponse.RawJSON, answer) != nil {
		return stripeapi.ErrUnexpectedAnswer
	}
	answer.SetLastResponse(raw.LastResponse)
	return nil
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
	case mapping.ApprovalRequired:
		reply.Outcome = idem.ApprovalRequired
	case mapping.Indeterminate:
		reply.Outcome = idem.Indeterminate
	}
	return reply
}
