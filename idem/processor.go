package idem

import (
	"context"
	"encoding/json"

	"stripe-provider/contract"
)

// Processor is the system that moves the money. The text of its errors is
// stored and logged, so it must hold nothing private.
type Processor interface {
	// Look reads the target afresh. The stamp and the pre-check must come from
	// one complete view, or a key's own refund could pass for someone else's.
	Look(ctx context.Context, key string, request contract.Mutation) (Finding, error)
	// Send makes each write of plan at most once, and only if inTime holds at
	// the last moment before it leaves.
	Send(ctx context.Context, key string, request contract.Mutation, plan json.RawMessage, inTime func() bool) Reply
	// Refund reads the present state of a refund.
	Refund(ctx context.Context, ref string) (contract.Effect, error)
}

// Finding is what a look saw. One of Effect, Refusal and Plan is set.
type Finding struct {
	// Effect is what the key has done already.
	Effect *contract.Effect
	// Refusal is why the request cannot run now. Final adds that no send,
	// however late it arrives, could run either.
	Refusal *contract.Refusal
	Final   bool
	// Plan is the parameters to send.
	Plan json.RawMessage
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
)

// Reply is the end of one send.
type Reply struct {
	Outcome Outcome
	Effect  contract.Effect
	Refusal contract.Refusal
	// Replayed marks a rejection as the stored result of the key's one
	// execution. Only then does it speak for earlier sends too.
	Replayed  bool
	RequestID string
	Err       error // unless Executed
}
