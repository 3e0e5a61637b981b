package idem

import (
	"context"
	"errors"
	"slices"

	"stripe-provider/contract"
)

// precheck reads r's target, and adds the guards that need the ledger. A dry run's
// r has only a Request and a receipt.
func (m *Machine) precheck(ctx context.Context, r Record, retry, sending bool) (Finding, error) {
	doubt := r.State == Sent
	c := Check{
		Key: r.Key, Request: r.Request, ReceivedAt: r.ReceivedAt, Now: m.ledger.Now(),
		Retry: retry, InDoubt: doubt, Sending: sending, Snapshot: r.snapshot,
	}
	if sending { // the look-back only stops a send, and never explains a rejection
		c.LookBackFrom = r.LookBackFrom()
	}
	found, err := m.processor.Check(ctx, c)
	wouldSend := found.Plan != nil || doubt && found.Refusal != nil && !found.guarded()
	if err != nil || !sending || !wouldSend || r.Request.Kind != contract.KindRefund {
		return found, err
	}
	if other, err := m.ledger.otherKeyInDoubt(ctx, r); other || err != nil {
		return Finding{Refusal: &refusalOtherKey, Customer: found.Customer}, err
	}
	if late, err := m.ledger.otherKeySucceededLate(ctx, r, found.OtherKeys); late || err != nil {
		return Finding{Refusal: &refusalLateSuccess, Customer: found.Customer}, err
	}
	return found, nil
}

// otherKeyInDoubt reports whether r's charge has another key that is stuck.
// Chargeless has lost sight of that one, and may be asking for the same money
// again.
func (l *Ledger) otherKeyInDoubt(ctx context.Context, r Record) (bool, error) {
	doubts, err := l.InDoubtOn(ctx, r.Request.TargetRef)
	return slices.ContainsFunc(doubts, func(other Record) bool { return other.Key != r.Key && other.Stuck() }), err
}

// otherKeySucceededLate reports whether a refund that Chargeless may have given up on
// is pending, or succeeded in r's look-back, and so after Chargeless read the charge.
func (l *Ledger) otherKeySucceededLate(ctx context.Context, r Record, keys []string) (bool, error) {
	if len(keys) == 0 {
		return false, nil
	}
	others, err := l.Lookup(ctx, keys)
	if errors.Is(err, ErrUnreadable) {
		err = nil
	}
	return slices.ContainsFunc(others, func(other Record) bool {
		learned := other.UpdatedAt
		if other.State == Pending {
			learned = r.ReceivedAt // the ledger has not heard yet
		}
		return other.State != "" && !other.Restored() && !learned.Before(r.LookBackFrom()) && learned.After(other.FollowedUntil())
	}), err
}
