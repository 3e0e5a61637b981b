package idem

import (
	"cmp"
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
	errNoTime        = errors.New("too little of the attempt's time was left to send")
	errApprovalAsked = errors.New("the processor asked for approval")
)

// attempt is one worker's turn at a runnable key, under its lease.
type attempt struct {
	*Machine
	// calls bounds the processor, and writes the ledger. Neither ends when the
	// caller hangs up.
	calls, writes context.Context
	record        Record
	// doubt means that a send from before this attempt may have run, or may
	// yet. Nothing that this attempt's own sends are told can rule that out, but
	// for a replayed rejection.
	doubt bool
	// retry means that an earlier attempt left the key open.
	retry bool
	// metApproval means that the processor has asked for approval of a write.
	metApproval bool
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

	found, err := a.precheck(a.calls, a.record, a.retry, !a.record.halted)
	if err != nil {
		return a.releaseInState(a.record.State, err, "")
	}
	if settled, err := a.settleOn(found); settled {
		return err
	}
	a.record.Customer = cmp.Or(found.Customer, a.record.Customer)
	if a.doubt {
		a.record.stoppedBy = found.guard()
	}
	switch rule := a.record.rule(); {
	case a.record.Situation() == CancellationGuarded:
		return a.releaseInState(Sent, rule.cause, "") // the guard may lift; if not, a review fences it
	case a.doubt && !rule.resend:
		return a.endDoubt(found, rule.cause)
	case a.doubt:
		// A state refusal is left to the processor: the earlier send may have passed it.
	case found.Refusal != nil:
		return a.refuse(*found.Refusal, "")
	case a.record.arrivedPaused:
		return a.refuse(refusalPaused, "")
	case a.record.plan == nil:
		a.record.plan, a.record.snapshot = found.Plan, found.Snapshot
	}
	if found.Plan != nil {
		a.record.FollowUps = found.FollowUps
	}
	return a.send(found, true)
}

// alertIfStuck follows a turn at a key, and returns that turn's error.
func (a *attempt) alertIfStuck(err error) error {
	if a.record.Stuck() && !errors.Is(err, errStale) { // after errStale, another worker has the key
		a.ledger.cfg.Notify(Stuck, a.record)
	}
	return err
}

// check reads the target again, with no send to follow.
func (a *attempt) check() (Finding, error) { return a.precheck(a.calls, a.record, a.retry, false) }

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
func (a *attempt) send(found Finding, first bool) error {
	if deadline, _ := a.calls.Deadline(); time.Until(deadline) < sendMargin {
		return a.releaseInState(a.record.State, errNoTime, "")
	}
	within := a.record.windowEnd.Sub(a.record.ReceivedAt)
	if a.record.State == Sent && a.record.isCancellation() {
		within = max(within, keyLifetime)
	}
	began := a.ledger.Now()
	err := a.markSent(within)
	if errors.Is(err, ErrRebuilding) && a.awaitTotal(a.calls) {
		began, err = a.ledger.Now(), a.markSent(within)
	}
	switch {
	case errors.Is(err, errLate) && a.doubt:
		return a.endDoubt(found, err)
	case errors.Is(err, errLate):
		return a.refuse(refusalLate, "")
	case errors.Is(err, errLimit): // never in doubt: such a key has its share
		return a.refuse(refusalLimit, "")
	case errors.Is(err, errApprovals):
		return a.awaitApproval(err, "")
	case errors.Is(err, errPaused), errors.Is(err, ErrRebuilding):
		return a.releaseInState(a.record.State, err, "")
	case err != nil:
		return err
	}
	r := a.record
	return a.handleReply(a.processor.Send(a.calls, r.Key, r.Request, r.plan, r.keyNumber, a.deadline(began, within)), first)
}

func (a *attempt) markSent(within time.Duration) error {
	next := a.record.moved(Sent, a.ledger.Now(), NoteSending, "")
	next.sentAt, next.sentWith = a.record.readAt, a.apiKey
	// A refund that waits for approval may run beside a second one under its key.
	resentRefund := a.doubt && a.record.Request.Kind == contract.KindRefund
	return a.put(next, write{lease: keepLease, sendWithin: within, unlessPaused: true, unlessApprovals: resentRefund})
}

// deadline carries Redis's deadlines over to this process's clock: the lease's,
// and that of sending within so long of the key's receipt. began is from just
// before the record was last stored.
func (a *attempt) deadline(began time.Time, within time.Duration) (inTime func() bool) {
	r := a.record
	left := min(r.leaseUntil.Sub(r.readAt), r.ReceivedAt.Add(within).Sub(r.readAt))
	return func() bool { return a.ledger.Now().Sub(began) < left }
}

// handleReply acts on the reply to a send.
func (a *attempt) handleReply(reply Reply, first bool) error {
	// unsent is the state when this send is known to have done nothing.
	unsent := Claimed
	if a.doubt {
		unsent = Sent
	}
	switch reply.Outcome {
	case Executed:
		return a.adopt(reply.Effect, reply.RequestID)
	case NotRun:
		return a.releaseInState(unsent, reply.Err, reply.RequestID)
	case ApprovalRequired:
		a.metApproval = true
		return a.awaitApproval(errApprovalAsked, reply.RequestID)
	case KeyMismatch:
		a.record.halted = true
		if a.doubt {
			return a.releaseInState(Sent, errKeyMismatch, reply.RequestID)
		}
		return a.releaseInState(Sent, errConflict, reply.RequestID)
	}

	// An error is no reason to stop looking for the stamp, and a fresh read
	// says better than an error why the request was turned down.
	if reply.Outcome == Indeterminate || a.doubt {
		a.record = a.record.moved(Sent, a.ledger.Now(), reply.Err.Error(), reply.RequestID)
	}
	found, err := a.check()
	if err == nil {
		if settled, err := a.settleOn(found); settled {
			return err
		}
	}
	switch {
	case reply.Replayed && a.record.isCancellation() && (reply.Outcome == Indeterminate || a.record.keyNumber > 0):
		// The processor will only repeat this error, and may yet finish the work behind
		// it. So the key cannot be refused, but cancelling twice does no harm.
		a.record.keyNumber++
		a.doubt = true
		if first && err == nil && !found.guarded() && a.record.rule().resend {
			return a.send(found, false)
		}
		return a.release(a.record, reply.Err)
	case reply.Outcome == Indeterminate:
		return a.release(a.record, reply.Err)
	case err != nil:
		return a.releaseInState(unsent, err, "")
	case !a.doubt || reply.Replayed:
		if found.Refusal != nil && !found.targetMissing() {
			reply.Refusal = *found.Refusal
		}
		return a.refuse(reply.Refusal, reply.RequestID)
	case first && !found.guarded():
		// If that rejection was stored under the key, it will be replayed now.
		return a.send(found, false)
	default:
		return a.release(a.record, reply.Err)
	}
}

func (a *attempt) adopt(e contract.Effect, requestID string) error {
	stored, err := a.observe(a.writes, a.record, e, requestID)
	if err == nil {
		a.record = stored
	}
	return err
}

func (a *attempt) refuse(refusal contract.Refusal, requestID string) error {
	// A later cancellation replaces this one's stamp. So while the ledger may have lost
	// the key's send, only the events that the watcher is reading can rule that send out.
	if a.record.State == Claimed && a.record.Request.AtPeriodEnd {
		if c, err := a.readControl(a.writes); err != nil || c.trust != trustComplete {
			return a.releaseInState(Claimed, cmp.Or(err, ErrRebuilding), "")
		}
	}
	return a.put(a.record.refused(refusal, a.ledger.Now(), requestID), write{})
}

// releaseInState ends the attempt in a runnable state, and returns cause.
func (a *attempt) releaseInState(state State, cause error, requestID string) error {
	return a.release(a.record.moved(state, a.ledger.Now(), cause.Error(), requestID), cause)
}

// awaitApproval leaves a key to a person, since a send of it waits for approval
// or, under an API key that has met an approval rule, may.
func (a *attempt) awaitApproval(cause error, requestID string) error {
	a.record.halted, a.record.awaitsApproval = true, true
	return a.releaseInState(Sent, cause, requestID)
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
	w.metApproval = a.metApproval
	stored, err := a.putIfUnchanged(a.writes, a.record, next, w)
	if err == nil || errors.Is(err, errStale) {
		a.record = stored
	}
	return err
}
