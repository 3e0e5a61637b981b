package idem

import (
	"errors"
	"maps"
	"slices"
	"time"

	"stripe-provider/contract"
)

// Situation is where a key in doubt stands. It is derived from the record's
// stored fields and its age, and is never stored itself.
type Situation string

// The situations. Any of them ends when the key's stamp is found.
const (
	// NotInDoubt is the situation of a key in any state but Sent.
	NotInDoubt Situation = ""
	// Unanswered means that a send got no clear answer, and the send window is still
	// open. Chargeless's next retry or poll sends it again.
	Unanswered Situation = "unanswered"
	// RefundGuarded means that a guard stops a refund from being sent again inside
	// its window. A fence ends it.
	RefundGuarded Situation = "refund_guarded"
	// AwaitingFence means that the window has closed on a key that may not be sent again. A
	// fence ends it.
	AwaitingFence Situation = "awaiting_fence"
	// AwaitingResend means that a cancellation's window has just closed. Chargeless's
	// next poll sends it again.
	AwaitingResend Situation = "awaiting_resend"
	// ResendUnanswered means that a cancellation was sent again after its window
	// with no clear answer, or that no poll came to send it. Each poll tries again.
	ResendUnanswered Situation = "resend_unanswered"
	// CancellationGuarded means that a guard stops a cancellation from being sent
	// again. A poll sends it if the guard lifts; otherwise the watcher fences it.
	CancellationGuarded Situation = "cancellation_guarded"
	// CancellationCameFirst means that a fence found a cancellation's result stored
	// under its key. A poll may still send it again, which reads that result.
	CancellationCameFirst Situation = "cancellation_came_first"
	// SendCameFirst means that a fence found a result stored under the key, and it is
	// not safe to send the request to read it. A person resolves it.
	SendCameFirst Situation = "send_came_first"
	// TargetMissing means that the target cannot be found, as when the API key opens
	// another account. It moves on when the target is found again.
	TargetMissing Situation = "target_missing"
	// OtherParameters means that the processor knows the key with other parameters.
	// It ends when the stamp of that other request is found.
	OtherParameters Situation = "other_parameters"
	// FenceMayHold means that a send met other parameters after a fence had left, so
	// those may be the fence's. Another fence finds out. The window is still open.
	FenceMayHold Situation = "fence_may_hold"
	// AwaitingApproval means that the processor holds the request, or may, and runs
	// it by itself if a person approves it there.
	AwaitingApproval Situation = "awaiting_approval"
	// OutOfTries means that the time or the tries for a fence or a resend are used
	// up. A person resolves it.
	OutOfTries Situation = "out_of_tries"
)

// rule is what a Situation allows. Its cause is why an attempt that may not send
// ends unsettled.
type rule struct {
	resend, fence bool
	// otherTarget means that a stamp on another target counts as the key's own.
	otherTarget bool
	needsPerson bool
	cause       error
}

var rules = map[Situation]rule{
	Unanswered:            {resend: true, fence: true},
	RefundGuarded:         {fence: true, cause: errGuarded},
	AwaitingFence:         {fence: true, needsPerson: true, cause: errLate},
	AwaitingResend:        {resend: true, fence: true},
	ResendUnanswered:      {resend: true, fence: true, needsPerson: true},
	CancellationGuarded:   {fence: true, needsPerson: true, cause: errGuarded},
	CancellationCameFirst: {resend: true, needsPerson: true},
	SendCameFirst:         {needsPerson: true, cause: errSendBeatFence},
	TargetMissing:         {needsPerson: true, cause: errTargetGone},
	OtherParameters:       {otherTarget: true, needsPerson: true, cause: errKeyMismatch},
	FenceMayHold:          {fence: true, cause: errKeyMismatch},
	AwaitingApproval:      {needsPerson: true, cause: ErrAwaitsApproval},
	OutOfTries:            {needsPerson: true, cause: errLate},
}

var (
	errGuarded       = errors.New("a send is in doubt, and a guard stops another")
	errTargetGone    = errors.New("a send is in doubt, and its target cannot be found")
	errKeyMismatch   = errors.New("the processor knows this key with other parameters")
	errSendBeatFence = errors.New("a send reached the processor and its result is stored there, but no stamp shows")
)

// MaxKeyNumber is how many other idempotency keys a cancellation may be sent under.
const MaxKeyNumber = 3

// resendGrace lets two of Chargeless's polls try a cancellation again before it
// counts as stuck, or is fenced.
const resendGrace = time.Hour

// Situations lists every situation of a key in doubt.
func Situations() []Situation { return slices.Sorted(maps.Keys(rules)) }

// Situation is where r stood when it was read.
func (r Record) Situation() Situation {
	switch {
	case r.State != Sent:
		return NotInDoubt
	case r.awaitsApproval:
		return AwaitingApproval
	case r.halted && r.fences == 0:
		return OtherParameters
	case r.halted && r.sendBeatFence:
		return SendCameFirst
	case r.stoppedBy == contract.TargetNotFound:
		return TargetMissing
	case !r.readAt.Before(r.ReceivedAt.Add(keyLifetime)), r.keyNumber > MaxKeyNumber:
		return OutOfTries
	case r.isCancellation() && !r.halted:
		return r.situationOfCancellation()
	case r.fences >= maxFences:
		return OutOfTries
	case r.WindowClosed():
		return AwaitingFence
	case r.halted:
		return FenceMayHold
	case r.stoppedBy != "":
		return RefundGuarded
	default:
		return Unanswered
	}
}

// A cancellation may be sent after its window: it cannot happen twice, and an
// earlier send may land at any time anyway.
func (r Record) situationOfCancellation() Situation {
	switch {
	case r.stoppedBy != "":
		return CancellationGuarded
	case r.sendBeatFence:
		return CancellationCameFirst
	case !r.WindowClosed():
		return Unanswered
	case r.sentAt.Before(r.windowEnd) && !r.pastGrace():
		return AwaitingResend
	default:
		return ResendUnanswered
	}
}

func (r Record) pastGrace() bool { return !r.readAt.Before(r.windowEnd.Add(resendGrace)) }

func (r Record) rule() rule { return rules[r.Situation()] }

// NeedsPerson reports whether no automatic step has settled a key in s in time.
func (s Situation) NeedsPerson() bool { return rules[s].needsPerson }

// Stuck reports whether r is in doubt and needs a person. Nothing else defines that.
func (r Record) Stuck() bool { return r.Situation().NeedsPerson() }

// Guard is the guard that stopped the latest attempt at a key in doubt, if one did.
func (r Record) Guard() contract.Code { return r.stoppedBy }
