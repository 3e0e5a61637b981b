package idem

import (
	"context"
	"encoding/json"
	"time"

	"stripe-provider/contract"
)

// Processor is the system that moves the money. The text of its errors is
// stored and logged, so it must hold nothing private.
type Processor interface {
	// Admit makes room for one attempt under ctx, if that could be finished. Otherwise
	// it fails at once or, with wait, waits for room until ctx ends.
	Admit(ctx context.Context, kind contract.Kind, wait bool) (release func(), _ error)
	// Check reads the target afresh. The stamp and the pre-check must come from one
	// complete view, or a key's own refund could pass for someone else's. In doubt,
	// it gives a guard in preference to a state refusal.
	Check(ctx context.Context, c Check) (Finding, error)
	// Send makes each write of plan at most once, and only if inTime holds at
	// the last moment before it leaves. Each keyNumber above 0 stands for other
	// idempotency keys than those of the plan.
	Send(ctx context.Context, key string, request contract.Mutation, plan json.RawMessage, keyNumber int, inTime func() bool) Reply
	// Refund reads the present state of a refund.
	Refund(ctx context.Context, ref string) (contract.Effect, error)
	// KeysToFence returns the idempotency keys of plan's writes, in order, or none
	// if the processor would run one of them whatever holds its key.
	KeysToFence(plan json.RawMessage) []string
	// Fence sends, under key, a request that executes and changes nothing of
	// request's target. It is the same one each time, and its reply has no Effect.
	Fence(ctx context.Context, key string, request contract.Mutation, inTime func() bool) Reply
	// FollowUp looks for the result of f, a follow-up of r, makes it if there is
	// none, and returns f in a final state. After an error it is tried again,
	// unless that wraps ErrAwaitsApproval.
	FollowUp(ctx context.Context, r Record, f FollowUp, inTime func() bool) (FollowUp, error)
	// APIKeyDigest names the API key without revealing it.
	APIKeyDigest() string
}

// Check is a request to look at, with its key's past. A dry run has no Key.
type Check struct {
	Key             string
	Request         contract.Mutation
	ReceivedAt, Now time.Time
	// LookBackFrom is as in Record. If it is zero, no change counts as unseen.
	LookBackFrom time.Time
	// Retry means that an earlier attempt left the key open.
	Retry bool
	// InDoubt means that a send may have run.
	InDoubt bool
	// Sending means that a send follows unless a guard stops it.
	Sending bool
	// Snapshot is that of the Finding whose plan is stored, if one is.
	Snapshot string
}

// Finding is what was read of the target. One of Effect, Refusal and Plan is set.
type Finding struct {
	// Effect is what the key has done already.
	Effect *contract.Effect
	// Refusal is why the request cannot run now. Final adds that no send,
	// however late it arrives, could run either.
	Refusal *contract.Refusal
	Final   bool
	// Plan is the parameters to send.
	Plan json.RawMessage
	// FollowUps go with a Plan, and are made once it has succeeded.
	FollowUps []FollowUp
	// Snapshot goes with a Plan, and lets a later Check see what has changed.
	Snapshot string
	// Customer is the processor's id of the target's customer, if it has one.
	Customer string
	// OtherKeys have made refunds of the same charge.
	OtherKeys []string
}

func (f Finding) targetMissing() bool {
	return f.Refusal != nil && f.Refusal.Code == contract.TargetNotFound
}

// guarded reports whether one of our own guards stops the request. The
// processor knows nothing of those, so it cannot be left to decide.
func (f Finding) guarded() bool { return f.Refusal != nil && !f.Refusal.Code.IsStateRefusal() }

// guard is the code of the guard that stops the request, if one does.
func (f Finding) guard() contract.Code {
	if !f.guarded() {
		return ""
	}
	return f.Refusal.Code
}

// Outcome is what a reply proves about one send.
type Outcome int

// The outcomes.
const (
	// Indeterminate proves nothing: the send may have run, or may yet.
	Indeterminate Outcome = iota
	// Executed comes with an Effect.
	Executed
	// Rejected comes with a Refusal: this send was considered and turned down.
	Rejected
	// NotRun means that this send was never considered.
	NotRun
	// KeyMismatch means that the key was used before with other parameters.
	KeyMismatch
	// ApprovalRequired means that it runs by itself if a person approves it.
	ApprovalRequired
)

// Reply is the end of one send.
type Reply struct {
	Outcome Outcome
	Effect  contract.Effect
	Refusal contract.Refusal
	// Replayed marks the stored result of the key's one execution. Only then does
	// a rejection speak for earlier sends too.
	Replayed  bool
	RequestID string
	Err       error // unless Executed
}
