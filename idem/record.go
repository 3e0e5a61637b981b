// Package idem makes an idempotency key execute at most once. The Ledger is
// the record, in Redis, of what was asked and what was answered; the Machine
// moves a key through its states against a Processor, which is the record of
// what happened. docs/guarantees.md has the rules and the state table.
package idem

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"stripe-provider/contract"
)

// State is where a key stands. The zero State is a key with no record.
type State string

// The states. Each moves only to those below it, but for Sent back to Claimed.
const (
	// Claimed means that the key was received and no send can have run.
	Claimed State = "claimed"
	// Sent means that a send may have run, or may yet: the key is in doubt. It
	// returns to Claimed only when the one send made is known not to have run.
	Sent State = "sent"
	// Pending means that the processor holds a refund and has not settled it.
	Pending State = "pending"
	// Succeeded means that the key took effect. Only a reversal moves it on.
	Succeeded State = "succeeded"
	// Refused means that the key has not executed and never will. It is final,
	// unless the record is Unwitnessed.
	Refused State = "refused"
	// Reversed means that a refund took effect and came back. It is final.
	Reversed State = "reversed"
)

// States lists every state, in the order above.
func States() []State { return []State{Claimed, Sent, Pending, Succeeded, Refused, Reversed} }

// Open reports whether Chargeless is still waiting for an outcome.
func (s State) Open() bool { return s.runnable() || s == Pending }

// runnable reports whether an attempt has work to do.
func (s State) runnable() bool { return s == Claimed || s == Sent }

// The refusals that the ledger makes itself.
var (
	refusalLateSuccess = contract.Refusal{Code: contract.RefundedMeanwhile, Message: "An earlier refund of this charge is pending or has only just succeeded, and Chargeless may have stopped following it. Check whether the customer is still owed anything."}
	refusalPaused      = contract.Refusal{Code: contract.MerchantHold, Message: "Refunds and cancellations are paused by the merchant. Do this by hand if it is due."}
	refusalLate        = contract.Refusal{Code: contract.NotExecuted, Message: "This could not be carried out in time, and now never will be. Nothing was changed: do it by hand if it is still due."}
	refusalClosed      = contract.Refusal{Code: contract.NotExecuted, Message: "An operator closed this after finding that it had not been carried out."}
	refusalFailed      = contract.Refusal{Code: contract.RefundFailed, Message: "The refund failed or was canceled at the processor. The customer was not paid."}
	refusalOtherKey    = contract.Refusal{Code: contract.RefundPending, Message: "An earlier refund of this charge may or may not have run. Settle that one first: `stripe-provider find` with the charge's id shows it."}
	refusalLimit       = contract.Refusal{Code: contract.DailyLimit, Message: "The merchant's daily refund limit does not allow this amount in this currency. Refund it by hand, or raise REFUND_DAILY_LIMIT."}
)

// Record is all that is known of one key.
type Record struct {
	Key        string
	State      State
	Request    contract.Mutation
	ReceivedAt time.Time
	UpdatedAt  time.Time // when State last changed

	ProcessorRef string // the refund or subscription that carries the key's stamp
	EffectiveAt  contract.Time
	ReversedAt   contract.Time
	Refusal      *contract.Refusal
	// Unwitnessed means that the refund had already failed when its record was
	// restored. It becomes Reversed if an event shows that it had succeeded first.
	Unwitnessed bool
	Steps       []Step
	// ExternalTicket is the helpdesk's id of the ticket, if the request gave one.
	ExternalTicket string
	// Customer is the processor's id of the target's customer, if a pre-check has shown one.
	Customer string
	// FailureReason is the processor's code for why the refund failed.
	FailureReason string
	FollowUps     []FollowUp

	plan          json.RawMessage // the processor's parameters, the same for every send
	sentAt        time.Time       // the latest send
	halted        bool            // it must not be sent again
	lookBackFrom  time.Time       // put.lua stores it with the claim
	arrivedPaused bool            // it arrived during a pause

	// These are kept only while the key is runnable.
	sendWindow     time.Duration
	awaitsApproval bool          // the processor holds the request for a person to approve, or may
	snapshot       string        // Finding.Snapshot, from when the plan was made
	sentWith       string        // the digest of the API key of the latest send
	fences         int           // how many times a fence was begun
	sendBeatFence  bool          // a fence showed that a send had reached the processor
	keyNumber      int           // how many of a cancellation's keys at the processor hold a stored error
	stoppedBy      contract.Code // the guard that the latest attempt met while in doubt

	version    string // changes with every write; empty when there is no record
	leaseUntil time.Time
	readAt     time.Time // by Redis's clock, as leaseUntil and ReceivedAt are
	windowEnd  time.Time
}

// Step is one entry in a key's history, for the operator.
type Step struct {
	At        time.Time `json:"at"`
	State     State     `json:"state"`
	Note      string    `json:"note"`
	RequestID string    `json:"request_id,omitempty"` // the processor's
}

// The notes of the steps that every key takes. Any other note is a refusal's code,
// or the cause of a failure. They are stored, so their words never change.
const (
	NoteReceived   = "received"
	NoteSending    = "sending"
	NoteExecuted   = "executed"
	NoteFencing    = "fencing"
	NoteFenced     = "the fence holds the key"
	NoteSettled    = "settled"
	NoteFoundStamp = "found its stamp"
	NoteReversed   = "failed after it had succeeded"
)

// maxSteps bounds a record. The first steps say how it began, so a long
// history loses its middle.
const maxSteps = 24

// moved returns r in state, with a step that says why.
func (r Record) moved(state State, now time.Time, note, requestID string) Record {
	r.State = state
	r.Steps = append(slices.Clone(r.Steps), Step{now.UTC().Truncate(time.Millisecond), state, note, requestID})
	if len(r.Steps) > maxSteps {
		r.Steps = slices.Delete(r.Steps, maxSteps/2, maxSteps/2+1)
	}
	if !state.runnable() {
		r.plan = nil // never needed again, and it can quote a customer
		r.sendWindow, r.snapshot, r.sentWith, r.fences, r.sendBeatFence, r.awaitsApproval = 0, "", "", 0, false, false
		r.stoppedBy, r.keyNumber = "", 0
	}
	return r
}

func (r Record) refused(refusal contract.Refusal, now time.Time, requestID string) Record {
	r.Refusal = &refusal
	return r.moved(Refused, now, string(refusal.Code), requestID)
}

// Leased reports whether an attempt was running when r was read.
func (r Record) Leased() bool { return r.readAt.Before(r.leaseUntil) }

// WindowClosed reports whether r's send window had closed when r was read.
func (r Record) WindowClosed() bool { return !r.readAt.Before(r.windowEnd) }

// lookBack is how long before a new key's receipt a change counts as one that
// Chargeless did not see: its facts can be a minute old, and clocks a minute apart.
const lookBack = 2 * time.Minute

// LookBackFrom is the time since which Chargeless may not have seen a change to the target.
func (r Record) LookBackFrom() time.Time { return cmp.Or(r.lookBackFrom, r.ReceivedAt.Add(-lookBack)) }

// FollowedUntil is the earliest that Chargeless may stop asking about r. It counts its
// day of polling from its own first call, which for a key that was answered unknown
// can be a day before the receipt.
func (r Record) FollowedUntil() time.Time {
	return r.LookBackFrom().Add(lookBack + contract.PollingPeriod)
}

// RefusedForPause reports whether r was refused because it arrived during a pause.
// A customer's hold has the same code.
func (r Record) RefusedForPause() bool {
	return r.arrivedPaused && r.Refusal != nil && r.Refusal.Code == contract.MerchantHold
}

// SucceededLate reports whether r succeeded after Chargeless had stopped asking.
func (r Record) SucceededLate() bool {
	return r.SucceededAt().Sub(r.ReceivedAt) > contract.PollingPeriod
}

// SucceededAt is when Chargeless could first have been told of r's success. A
// record that was restored as succeeded does not know, and assumes at once.
func (r Record) SucceededAt() time.Time {
	if i := slices.IndexFunc(r.Steps, func(s Step) bool { return s.State == Succeeded }); i > 0 {
		return r.Steps[i].At
	}
	return r.ReceivedAt
}

// Restored reports whether r was made from a stamp, and not from a request.
func (r Record) Restored() bool {
	return r.ProcessorRef != "" && len(r.Steps) > 0 && r.Steps[0].State != Claimed
}

func (r Record) isCancellation() bool { return r.Request.Kind == contract.KindCancel }

func (r Record) unreadableRequest() bool {
	return r.Refusal != nil && r.Refusal.Code == contract.UnreadableRequest
}

// binds reports whether request has the parameters that the key is bound to. A
// record restored from a stamp that has lost its reason matches any reason.
func (r Record) binds(request contract.Mutation) bool {
	if r.Request.Reason == "" {
		request.Reason = ""
	}
	return r.Request == request && !r.unreadableRequest()
}

// answer is the reply to a mutation under a key that is no longer runnable.
func (r Record) answer() (contract.Result, error) {
	if r.State == Refused {
		return nil, refusalError(*r.Refusal)
	}
	return r.result(), nil
}

// refusalError is a refusal as the answer to a mutation.
func refusalError(refusal contract.Refusal) error {
	switch refusal.Code {
	case contract.TargetNotFound:
		refusal.Code = contract.NotFound
	case contract.UnreadableRequest:
		refusal.Code = contract.InvalidRequest
	}
	return &contract.Error{Code: refusal.Code, Message: refusal.Message}
}

// result is the original one for a reversed key too.
func (r Record) result() contract.Result {
	if r.State.Open() {
		return resultOf(r.Request, &r.Key, contract.StatusPending, r.ProcessorRef, 0)
	}
	return resultOf(r.Request, &r.Key, contract.StatusSucceeded, r.ProcessorRef, r.EffectiveAt)
}

func resultOf(request contract.Mutation, key *string, status contract.Status, ref string, at contract.Time) contract.Result {
	switch request.Kind {
	case contract.KindCancel:
		return contract.CancelResult{
			IdempotencyKey: key, Status: status, SubscriptionRef: request.TargetRef,
			AtPeriodEnd: request.AtPeriodEnd, EffectiveAt: at,
		}
	case contract.KindRefund:
		result := contract.RefundResult{
			IdempotencyKey: key, Status: status, TransactionRef: request.TargetRef,
			Amount: request.Amount, ProcessedAt: at,
		}
		if ref != "" {
			result.RefundRef = &ref
		}
		return result
	default:
		return nil // no such record is stored or read
	}
}

// operation is the answer to get_operation.
func (r Record) operation() contract.Operation {
	op := contract.Operation{
		IdempotencyKey: r.Key, Operation: r.Request.Kind, TargetRef: r.Request.TargetRef,
		UpdatedAt: contract.TimeOf(r.UpdatedAt),
	}
	switch r.State {
	case Refused:
		op.Status, op.Refusal = contract.StatusFailed, r.Refusal
	case Reversed:
		op.Status, op.Result, op.ReversedAt = contract.StatusFailed, r.result(), r.ReversedAt
	case Succeeded:
		op.Status, op.Result = contract.StatusSucceeded, r.result()
	default:
		op.Status, op.Result = contract.StatusPending, r.result()
	}
	return op
}
