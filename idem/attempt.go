package idem

import (
	"context"
	"errors"
	"time"

	"stripe-provider/contract"
)

// Each is longer than the one before, and Chargeless's own limits fall between:
// it waits 20 s for an answer, and first polls 30 s after its call.
const (
	// attemptBudget bounds the calls to the processor.
	attemptBudget = 15 * time.Second
	// outcomeBudget leaves time to store what the last of them said.
	outcomeBudget = attemptBudget + storeTimeout
	// leaseTerm keeps other workers off. It only saves work: safety comes from
	// putIfUnchanged and from the processor's own idempotency.
	leaseTerm = 25 * time.Second

	// sendMargin is the least time worth sending with. A send that is cut short
	// leaves doubt, and one that is not made leaves none.
	sendMargin = 2 * time.Second
)

var (
	errTargetGone = errors.New("a send is in doubt, and its target cannot be found")
	errNoTime     = errors.New("too little of the attempt's time was left to send")
	errHalted     = errors.New("the processor knows this key with other parameters")
)

// attempt is one worker's turn at a runnable key, under its lease.
type attempt struct {
	*Machine
	// calls bounds the processor, and writes the ledger. Neither ends when the
	// caller hangs up.
	calls, writes context.Context
	record        Record
	// doubt means that a send from before this attempt may have run, or may
	// yet. Nothing that this attempt's own sends hear can rule that out, but
	// for a replayed rejection.
	doubt bool
}

// newAttempt starts the clock. The record is set once the lease is taken.
func (m *Machine) newAttempt(ctx context.Context) (*attempt, context.CancelFunc) {
	writes, cancelWrites := context.WithTimeout(context.WithoutCancel(ctx), outcomeBudget)
	calls, cancelCalls := context.WithTimeout(writes, attemptBudget)
	return &attempt{Machine: m, calls: calls, writes: writes}, func() { cancelCalls(); cancelWrites() }
}

// run is the protocol. It leaves a.record as it is stored, and returns why if
// that is still runnable.
func (a *attempt) run() error {
	a.doubt = a.record.State == Sent

	found, err := a.look()
	if err != nil {
		return a.stay(a.record.State, err, "")
	}
	if settled, err := a.settleOn(found); settled {
		return err
	}
	switch {
	case a.doubt && found.Refusal != nil && found.Refusal.Code == CodeNotFound:
		return a.stuck(errTargetGone, "") // as when the API key now opens another account
	case a.doubt && a.record.halted:
		return a.stuck(errHalted, "")
	case a.doubt:
		// Whatever the pre-check says, the earlier send may have passed it.
	case found.Refusal != nil:
		return a.refuse(*found.Refusal, "")
	case a.record.held:
		return a.refuse(refusalPaused, "")
	case a.record.plan == nil:
		a.record.plan = found.Plan
	}
	return a.send(true)
}

func (a *attempt) look() (Finding, error) {
	return a.processor.Look(a.calls, a.record.Key, a.record.Request)
}

// settleOn acts on the two findings that hold even in doubt.
func (a *attempt) settleOn(found Finding) (settled bool, err error) {
	switch {
	case found.Effect != nil:
		return true, a.adopt(*found.Effect, "")
	case found.Final:
		return true, a.refuse(*found.Refusal, "")
	default:
		return false, nil
	}
}

// send stores Sent, and only then lets one request leave.
func (a *attempt) send(first bool) error {
	if deadline, _ := a.calls.Deadline(); time.Until(deadline) < sendMargin {
		return a.stay(a.record.State, errNoTime, "")
	}
	began := a.ledger.now()
	err := a.markSent()
	if errors.Is(err, ErrRebuilding) && a.ledger.awaitRebuild(a.calls) {
		began, err = a.ledger.now(), a.markSent()
	}
	switch {
	case errors.Is(err, errLate) && a.doubt:
		return a.stuck(err, "")
	case errors.Is(err, errLate):
		return a.refuse(refusalLate, "")
	case errors.Is(err, errLimit): // never in doubt: such a key has its share
		return a.refuse(refusalLimit, "")
	case errors.Is(err, errPaused), errors.Is(err, ErrRebuilding):
		return a.stay(a.record.State, err, "")
	case err != nil:
		return err
	}

	// Redis's deadlines, carried over to this process's clock.
	r := a.record
	left := min(r.leaseUntil.Sub(r.readAt), r.ReceivedAt.Add(a.ledger.cfg.SendWindow).Sub(r.readAt))
	inTime := func() bool { return a.ledger.now().Sub(began) < left }
	return a.hear(a.processor.Send(a.calls, r.Key, r.Request, r.plan, inTime), first)
}

func (a *attempt) markSent() error {
	next := a.record.moved(Sent, a.ledger.now(), "sending", "")
	next.sentAt = a.record.readAt
	return a.put(next, write{lease: keepLease, send: true})
}

// hear acts on the reply to a send.
func (a *attempt) hear(reply Reply, first bool) error {
	// unsent is the state when this send is known to have done nothing.
	unsent := Claimed
	if a.doubt {
		unsent = Sent
	}
	switch reply.Outcome {
	case Executed:
		return a.adopt(reply.Effect, reply.RequestID)
	case NotRun:
		return a.stay(unsent, reply.Err, reply.RequestID)
	case KeyMismatch:
		a.record.halted = true
		if a.doubt {
			return a.stuck(errHalted, reply.RequestID)
		}
		return a.stuck(errConflict, reply.RequestID)
	}

	// An error is no reason to stop looking for the stamp, and a fresh read
	// says better than an error why the request was turned down.
	if reply.Outcome == Indeterminate || a.doubt {
		a.record = a.record.moved(Sent, a.ledger.now(), reply.Err.Error(), reply.RequestID)
	}
	found, err := a.look()
	if err == nil {
		if settled, err := a.settleOn(found); settled {
			return err
		}
	}
	switch {
	case reply.Outcome == Indeterminate:
		return a.release(a.record, reply.Err)
	case err != nil:
		return a.stay(unsent, err, "")
	case !a.doubt || reply.Replayed:
		if found.Refusal != nil && found.Refusal.Code != CodeNotFound {
			reply.Refusal = *found.Refusal
		}
		return a.refuse(reply.Refusal, reply.RequestID)
	case first:
		// If that rejection was stored under the key, it will be replayed now.
		return a.send(false)
	default:
		return a.release(a.record, reply.Err)
	}
}

func (a *attempt) adopt(e contract.Effect, requestID string) error {
	stored, err := a.ledger.observe(a.writes, a.record, e, requestID)
	if err == nil {
		a.record = stored
	}
	return err
}

func (a *attempt) refuse(refusal contract.Refusal, requestID string) error {
	return a.put(a.record.refused(refusal, a.ledger.now(), requestID), write{})
}

// stay ends the attempt in a runnable state, and returns cause.
func (a *attempt) stay(state State, cause error, requestID string) error {
	return a.release(a.record.moved(state, a.ledger.now(), cause.Error(), requestID), cause)
}

// stuck is stay for a doubt that trying again will not end.
func (a *attempt) stuck(cause error, requestID string) error {
	err := a.stay(Sent, cause, requestID)
	if a.record.State == Sent {
		a.ledger.cfg.Notify(Stuck, a.record)
	}
	return err
}

func (a *attempt) release(next Record, cause error) error {
	if err := a.put(next, write{}); err != nil {
		return err
	}
	return cause
}

// put keeps a.record's state and outcome to what Redis is known to hold, so that
// nothing unstored is ever reported. After errStale that is another worker's record, and every
// caller stops.
func (a *attempt) put(next Record, w write) error {
	stored, err := a.ledger.putIfUnchanged(a.writes, a.record, next, w)
	if err == nil || errors.Is(err, errStale) {
		a.record = stored
	}
	return err
}
