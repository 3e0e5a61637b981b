package idem

import (
	"errors"
	"time"
)

const (
	// keyLifetime is how long after a key's receipt the processor is sure to
	// remember a request made under it. Stripe promises 24 hours.
	keyLifetime = 23 * time.Hour
	// maxFences ends the tries at a processor that does not store a fence.
	maxFences = 24
)

var errNotFenced = errors.New("the processor did not confirm that the request can no longer run")

// mayFence reports whether a fence could end r's doubt. It never can once the
// processor is known to hold a result under the key.
func (m *Machine) mayFence(r Record) bool {
	return r.rule().fence && r.fences < maxFences && !r.sendBeatFence && r.keyNumber == 0 && len(m.processor.KeysToFence(r.plan)) > 0
}

// endDoubt is for a key in doubt that must not be sent again, because of cause.
// It refuses the key if a fence proves that no send ran or can run. Call it only
// once found has shown the target and no stamp.
func (a *attempt) endDoubt(found Finding, cause error) error {
	if !a.mayFence(a.record) {
		return a.releaseInState(Sent, cause, "")
	}
	next, lease := a.record.moved(Sent, a.ledger.Now(), NoteFencing, ""), keepLease
	next.fences++
	if !a.record.Leased() {
		lease = leaseTerm
	}
	began := a.ledger.Now()
	switch err := a.put(next, write{lease: lease, sendWithin: keyLifetime, unlessPaused: true, unlessApprovals: true}); {
	case errors.Is(err, errLate):
		return a.releaseInState(Sent, cause, "")
	case errors.Is(err, errApprovals):
		return a.awaitApproval(err, "")
	case errors.Is(err, errPaused):
		return a.releaseInState(Sent, err, "")
	case err != nil:
		return err
	}

	inTime := a.deadline(began, keyLifetime)
	var reply Reply
	for _, key := range a.processor.KeysToFence(a.record.plan) {
		reply = a.fence(key, inTime)
		if !reply.Replayed {
			break
		}
	}
	switch {
	case reply.Outcome == KeyMismatch:
		return a.handleSendBeforeFence(reply.RequestID)
	case reply.Outcome == ApprovalRequired:
		a.metApproval = true
		return a.awaitApproval(errApprovals, reply.RequestID)
	case reply.Replayed:
		a.record = a.record.moved(Sent, a.ledger.Now(), NoteFenced, reply.RequestID)
		if found.guarded() {
			return a.refuse(*found.Refusal, "")
		}
		return a.refuse(refusalLate, "")
	default:
		return a.releaseInState(Sent, errNotFenced, reply.RequestID)
	}
}

// fence makes up to two requests: the first binds key to the fence, and the
// second shows that it did. The reply is Replayed only if the fence holds key.
func (a *attempt) fence(key string, inTime func() bool) (reply Reply) {
	for range 2 {
		reply = a.processor.Fence(a.calls, key, a.record.Request, inTime)
		switch {
		case reply.Outcome == KeyMismatch, reply.Outcome == ApprovalRequired:
			return Reply{Outcome: reply.Outcome, RequestID: reply.RequestID}
		case reply.Replayed:
			return reply
		}
	}
	return reply
}

// handleSendBeforeFence follows a fence that a send had come before. A refund is
// never sent to read that send's result: the key might be forgotten by then.
func (a *attempt) handleSendBeforeFence(requestID string) error {
	a.record.halted, a.record.sendBeatFence = a.record.halted || !a.record.isCancellation(), true
	if found, err := a.check(); err == nil {
		if settled, err := a.settleOn(found); settled {
			return err
		}
	}
	return a.releaseInState(Sent, errSendBeatFence, requestID)
}
