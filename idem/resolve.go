package idem

import (
	"context"
	"errors"
	"fmt"
	"time"

	"stripe-provider/contract"
)

// resolveAfter is how long the processor may still finish a send, and how long
// Chargeless goes on asking.
const resolveAfter = contract.PollingPeriod

// ErrAwaitsApproval means that the processor holds a request until a person
// approves or rejects it there.
var ErrAwaitsApproval = errors.New("the request waits for approval at the processor, or may")

// ResolvableAt is from when Resolve can close r without a fence.
func (r Record) ResolvableAt() time.Time { return r.sentAt.Add(resolveAfter) }

// Resolve closes a key in doubt as not executed, on an operator's word. It reads
// the target afresh, and follows the key's stamp if there is one. Otherwise it
// closes the key once a fence has held, or a day after its last send. It never
// sends the stored request.
//
// A key that may wait for approval fails with ErrAwaitsApproval, unless
// approvalClosed gives the operator's word that it was rejected or has expired.
func (m *Machine) Resolve(ctx context.Context, key string, approvalClosed bool) (Record, error) {
	r, err := m.get(ctx, key)
	switch {
	case err != nil:
		return r, err
	case r.State == "":
		return r, errors.New("the ledger has no such key")
	case r.State != Sent:
		return r, fmt.Errorf("the key is %s, and only a key in doubt (sent) can be resolved", r.State)
	}
	a := &attempt{Machine: m, calls: ctx, writes: context.WithoutCancel(ctx), record: r, retry: true}
	found, err := a.check()
	if err != nil {
		return r, err
	}
	if settled, err := a.settleOn(found); settled {
		return a.record, err
	}
	if err := a.tryFence(found); err != nil || a.record.State != Sent {
		return a.record, err
	}
	switch from := r.ResolvableAt(); {
	case a.record.awaitsApproval && !approvalClosed:
		return a.record, ErrAwaitsApproval
	case r.readAt.Before(from):
		return r, fmt.Errorf("its last send may still run: try again after %s", from.Format(time.RFC3339))
	case found.targetMissing():
		return r, errors.New("its target cannot be found, so the lack of a stamp proves nothing: check which account the API key opens")
	}
	err = a.put(a.record.refused(refusalClosed, m.ledger.Now(), ""), write{unlessApprovals: !approvalClosed})
	if errors.Is(err, errApprovals) {
		err = a.awaitApproval(ErrAwaitsApproval, "")
	}
	return a.record, err
}
