package idem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// resolveAfter is how long the processor may still finish a send, and how long
// Chargeless goes on asking.
const resolveAfter = 24 * time.Hour

// keyBudget is enough to read a target and fence its key.
const keyBudget = 5 * time.Second

// ErrAwaitsApproval means that the processor holds a request until a person
// approves or rejects it there.
var ErrAwaitsApproval = errors.New("the request waits for approval at the processor, or may")

// ReviewOpen checks each open key whose turn has come since the last review.
// One that fails waits for its next turn.
func (m *Machine) ReviewOpen(ctx context.Context, last, now time.Time) error {
	_, err := m.ContinueReview(ctx, &Review{Last: last, Now: now})
	return err
}

// Review is the work of one ReviewOpen, in a form that can be stored. After an
// outage, more keys can be due than one turn has time for.
type Review struct {
	Last time.Time `json:"last"`
	Now  time.Time `json:"now"`
	// States is how many of the open states are done. In the next, the last key
	// that is done was received at ReceivedAt.
	States     int       `json:"states,omitempty"`
	ReceivedAt time.Time `json:"received_at,omitzero"`
	Key        string    `json:"key,omitempty"`
}

// ContinueReview moves v on until it is done, or ctx ends.
func (m *Machine) ContinueReview(ctx context.Context, v *Review) (done bool, first error) {
	for open := []State{Claimed, Sent, Pending}; v.States < len(open); v.States, v.Key = v.States+1, "" {
		to := v.Now
		if v.Key != "" {
			to = v.ReceivedAt
		}
		for r, err := range m.ledger.Records(ctx, open[v.States], time.UnixMilli(0), to) {
			if err == nil && v.Key != "" && r.ReceivedAt.Equal(v.ReceivedAt) && r.Key >= v.Key {
				continue
			}
			if err == nil && m.checksDue(r, v.Last) != m.checksDue(r, v.Now) {
				err = m.review(ctx, r.Key)
			}
			if first = cmp.Or(first, err); ctx.Err() != nil {
				return false, first
			}
			if r.Key != "" {
				v.ReceivedAt, v.Key = r.ReceivedAt, r.Key
			}
		}
	}
	return true, first
}

// checksDue counts the checks due to r by a time: at the age of 30 s and each
// doubling of it, then four a day, and one when its window has closed. Stripe
// allots reads by the month, and a refund can stay pending for weeks.
func (m *Machine) checksDue(r Record, by time.Time) int {
	const slowest, skew = 6 * time.Hour, 5 * time.Second
	age := max(by.Sub(r.ReceivedAt), 0)
	n := int(age / slowest)
	for due := 30 * time.Second; due <= min(age, slowest); due *= 2 {
		n++
	}
	if age >= m.ledger.sendWindow(r)+skew {
		n++
	}
	return n
}

// review never sends what could execute. It takes a lease only to fence, so it
// cannot use up one of Chargeless's few polls.
func (m *Machine) review(turn context.Context, key string) error {
	ctx, cancel := context.WithTimeout(turn, keyBudget) // so that one key cannot use up the others' time
	defer cancel()
	r, err := m.ledger.Get(ctx, key)
	if err != nil || !r.State.Open() || r.leased() {
		return err
	}
	if r.State == Pending {
		e, err := m.processor.Refund(ctx, r.ProcessorRef)
		if err == nil {
			_, err = m.ledger.observe(ctx, r, e, "")
		}
		return err
	}

	a := &attempt{Machine: m, calls: ctx, writes: context.WithoutCancel(ctx), record: r, retry: true}
	if err = a.review(); errors.Is(err, errStale) {
		return nil // someone else is at work on it
	}
	if turn.Err() != nil {
		return err // the next turn checks it again
	}
	if m.ledger.Stuck(a.record) || m.extended == nil && a.record.State == Sent && m.ledger.windowClosed(r) {
		m.ledger.cfg.Notify(Stuck, a.record)
	}
	return err
}

func (a *attempt) review() error {
	r := a.record
	young := r.readAt.Before(r.ReceivedAt.Add(keyLifetime))
	// A cancellation is left to the polls, unless a guard has outlasted their chance to resend it.
	overdue := young && r.resendable() && !r.readAt.Before(a.ledger.windowEnd(r).Add(resendGrace))
	found, err := a.precheck(a.calls, r, true, overdue)
	if err != nil {
		return err
	}
	if settled, err := a.settleOn(found); settled || !a.ledger.windowClosed(r) {
		return err
	}
	switch {
	case r.State == Claimed:
		return a.refuse(refusalLate, "")
	case young && !r.resendable(), overdue && found.guarded():
		return a.tryFence(found)
	default:
		return nil
	}
}

// tryFence fences a key that no attempt is working on, if that is possible. It
// is no error that the key stays in doubt.
func (a *attempt) tryFence(found Finding) error {
	if !a.mayFence(a.record) || a.record.leased() || found.targetMissing() {
		return nil
	}
	if err := a.endDoubt(found, errLate); errors.Is(err, ErrStore) || errors.Is(err, errStale) {
		return err
	}
	return nil
}

// Resolve closes a key in doubt as not executed, on an operator's word. It reads
// the target afresh, and follows the key's stamp if there is one. Otherwise it
// closes the key once a fence has held, or a day after its last send. It never
// sends the stored request.
//
// A key that waits for approval fails with ErrAwaitsApproval.
func (m *Machine) Resolve(ctx context.Context, key string) (Record, error) {
	return m.resolve(ctx, key, false)
}

// ResolveApprovalClosed is Resolve, with the operator's word that the key's
// approval request has been rejected or has expired.
func (m *Machine) ResolveApprovalClosed(ctx context.Context, key string) (Record, error) {
	return m.resolve(ctx, key, true)
}

func (m *Machine) resolve(ctx context.Context, key string, approvalClosed bool) (Record, error) {
	r, err := m.ledger.Get(ctx, key)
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
	switch from := r.sentAt.Add(resolveAfter); {
	case a.record.AwaitsApproval && !approvalClosed:
		return a.record, ErrAwaitsApproval
	case r.readAt.Before(from):
		return r, fmt.Errorf("its last send may still run: try again after %s", from.Format(time.RFC3339))
	case found.targetMissing():
		return r, errors.New("its target cannot be found, so the lack of a stamp proves nothing: check which account the API key opens")
	}
	err = a.refuse(refusalClosed, "")
	return a.record, err
}
