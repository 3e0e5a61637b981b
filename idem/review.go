package idem

import (
	"cmp"
	"context"
	"errors"
	"time"

	"stripe-provider/contract"
)

// keyBudget is enough to read a target and fence its key.
const keyBudget = 5 * time.Second

// Review is the work of checking each key in one open state whose turn came between Last
// and Now. It can be stored: after an outage, more keys can be due than one turn has
// time for. A key whose check fails waits for its next turn.
type Review struct {
	Last time.Time `json:"last"`
	Now  time.Time `json:"now"`
	// The last key that is done was received at ReceivedAt.
	ReceivedAt time.Time `json:"received_at,omitzero"`
	Key        string    `json:"key,omitempty"`
	Done       bool      `json:"done,omitempty"`
}

// ContinueReview moves the review of a state on until it is done, or ctx ends.
func (m *Machine) ContinueReview(ctx context.Context, state State, v *Review) (first error) {
	to := v.Now
	if v.Key != "" {
		to = v.ReceivedAt
	}
	for r, err := range m.ledger.Records(ctx, state, time.UnixMilli(0), to) {
		if err == nil && v.Key != "" && r.ReceivedAt.Equal(v.ReceivedAt) && r.Key >= v.Key {
			continue
		}
		// Until its window closes, a key that was never sent needs an attempt and not a look.
		if err == nil && r.checksDue(v.Last) != r.checksDue(v.Now) && (state != Claimed || r.WindowClosed()) {
			err = m.review(ctx, r.Key)
		}
		first = cmp.Or(first, err)
		if ctx.Err() != nil {
			return first
		}
		if r.Key != "" {
			v.ReceivedAt, v.Key = r.ReceivedAt, r.Key
		}
	}
	v.Done = true
	return first
}

// checksDue counts the checks due to r by a time: at the age of 30 s, 1 min, 2 min
// and so on, then four a day, and one when its window has closed. Stripe
// allots reads by the month, and a refund can stay pending for weeks.
func (r Record) checksDue(by time.Time) int {
	const slowest, skew = 6 * time.Hour, 5 * time.Second
	age := max(by.Sub(r.ReceivedAt), 0)
	n := int(age / slowest)
	for due := 30 * time.Second; due <= min(age, slowest); due *= 2 {
		n++
	}
	if !by.Before(r.windowEnd.Add(skew)) {
		n++
	}
	return n
}

// review never sends what could execute. It takes a lease only to fence, so it
// cannot use up one of Chargeless's few polls.
func (m *Machine) review(turn context.Context, key string) error {
	ctx, cancel := context.WithTimeout(turn, keyBudget) // so that one key cannot use up the others' time
	defer cancel()
	r, err := m.get(ctx, key)
	if err != nil || !r.State.Open() || r.Leased() {
		return err
	}
	if r.State == Pending {
		e, err := m.processor.Refund(ctx, r.ProcessorRef)
		if err == nil {
			_, err = m.observe(ctx, r, e, "")
		}
		return err
	}

	a := &attempt{Machine: m, calls: ctx, writes: context.WithoutCancel(ctx), record: r, retry: true}
	err = a.review()
	if errors.Is(err, errStale) {
		return nil // someone else is at work on it
	}
	if turn.Err() != nil {
		return err // the next turn checks it again
	}
	return a.alertIfStuck(err)
}

func (a *attempt) review() error {
	r := a.record
	// A cancellation is left to the polls, unless a guard has outlasted their chance to resend it.
	overdue := r.isCancellation() && r.pastGrace() && r.rule().fence
	found, err := a.precheck(a.calls, r, true, overdue)
	if err != nil {
		return err
	}
	if settled, err := a.settleOn(found); settled || !r.WindowClosed() {
		return err
	}
	switch {
	case r.State == Claimed:
		return a.refuse(refusalLate, "")
	case !r.isCancellation(), overdue && found.guarded():
		return a.tryFence(found)
	default:
		return nil
	}
}

// tryFence fences a key that no attempt is working on, if that is possible. It
// is no error that the key stays in doubt.
func (a *attempt) tryFence(found Finding) error {
	r := a.record
	if found.guarded() || r.stoppedBy == contract.TargetNotFound { // this read does not look for every guard
		r.stoppedBy = found.guard()
	}
	if !a.mayFence(r) || r.Leased() {
		return nil
	}
	a.record = r
	if err := a.endDoubt(found, errLate); errors.Is(err, ErrStore) || errors.Is(err, errStale) {
		return err
	}
	return nil
}
