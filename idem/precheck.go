package idem

import (
	"context"
	"errors"
	"time"

	"stripe-provider/contract"
)

// precheck reads r's target, and adds the one guard that needs the ledger. A dry
// run's r has only a Request.
func (m *Machine) precheck(ctx context.Context, r Record, retry, sending bool) (Finding, error) {
	doubt := r.State == Sent
	found, err := m.processor.Check(ctx, Check{
		Key: r.Key, Request: r.Request, ReceivedAt: r.ReceivedAt, Now: m.ledger.Now(),
		Retry: retry, InDoubt: doubt, Sending: sending, Snapshot: r.snapshot,
	})
	wouldSend := found.Plan != nil || doubt && found.Refusal != nil && !found.guarded()
	if err != nil || !sending || !wouldSend || r.Request.Kind != contract.KindRefund {
		return found, err
	}
	if other, err := m.ledger.otherKeyInDoubt(ctx, r); other || err != nil {
		return Finding{Refusal: &refusalOtherKey}, err
	}
	return found, nil
}

// otherKeyInDoubt reports whether r's charge has another key in doubt past its
// window. Chargeless has lost sight of that one, and may be asking for the same
// money again. Keys in doubt are few, so all are read.
func (l *Ledger) otherKeyInDoubt(ctx context.Context, r Record) (bool, error) {
	for other, err := range l.Records(ctx, Sent, time.UnixMilli(0), l.farFuture()) {
		switch {
		case errors.Is(err, ErrUnreadable):
		case err != nil:
			return false, err
		case other.Key != r.Key && other.Request.TargetRef == r.Request.TargetRef && other.WindowClosed():
			return true, nil
		}
	}
	return false, nil
}
