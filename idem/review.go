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

// ReviewOpen looks at each open key whose turn has come since the last review.
// One that fails waits for its next turn.
func (m *Machine) ReviewOpen(ctx context.Context, last, now time.Time) error {
	var first error
	for _, state := range []State{Claimed, Sent, Pending} {
		for r, err := range m.ledger.Records(ctx, state, time.UnixMilli(0), now) {
			if err == nil && m.turns(last.Sub(r.ReceivedAt)) != m.turns(now.Sub(r.ReceivedAt)) {
				err = m.review(ctx, r.Key)
			}
			if first = cmp.Or(first, err); ctx.Err() != nil {
				return first
			}
		}
	}
	return first
}

// turns counts the looks due to a key by the given age: at 30 s and each
// doubling of it, then four a day, and one when its window has closed. Stripe
// allots reads by the month, and a refund can stay pending for weeks.
func (m *Machine) turns(age time.Duration) int {
	const slowest, skew = 6 * time.Hour, 5 * time.Second
	age = max(age, 0)
	n := int(age / slowest)
	for due := 30 * time.Second; due <= min(age, slowest); due *= 2 {
		n++
	}
	if age >= m.ledger.cfg.SendWindow+skew {
		n++
	}
	return n
}

// review never sends, and takes no lease, so it cannot use up one of
// Chargeless's few polls.
func (m *Machine) review(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, pollBudget) // so that one key cannot use up the others' time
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

	late := m.ledger.windowClosed(r)
	a := &attempt{Machine: m, calls: ctx, writes: ctx, record: r}
	found, err := a.look()
	if err == nil {
		var settled bool
		if settled, err = a.settleOn(found); !settled && late && r.State == Claimed {
			err = a.refuse(refusalLate, "")
		}
	}
	if errors.Is(err, errStale) {
		return nil // someone else is at work on it
	}
	if late && a.record.State == Sent {
		m.ledger.cfg.Notify(Stuck, r)
	}
	return err
}

// Resolve closes a key in doubt as not executed, on an operator's word. It does
// so only a day after the last send, and only if a fresh look finds no stamp;
// if it finds one, the record follows the stamp instead.
func (m *Machine) Resolve(ctx context.Context, key string) (Record, error) {
	r, err := m.ledger.Get(ctx, key)
	switch {
	case err != nil:
		return r, err
	case r.State == "":
		return r, errors.New("the ledger has no such key")
	case r.State != Sent:
		return r, fmt.Errorf("the key is %s, and only a key in doubt (sent) can be resolved", r.State)
	}
	a := &attempt{Machine: m, calls: ctx, writes: ctx, record: r}
	found, err := a.look()
	if err != nil {
		return r, err
	}
	if settled, err := a.settleOn(found); settled {
		return a.record, err
	}
	if from := r.sentAt.Add(resolveAfter); r.readAt.Before(from) {
		return r, fmt.Errorf("its last send may still run: try again after %s", from.Format(time.RFC3339))
	}
	if found.Refusal != nil && found.Refusal.Code == CodeNotFound {
		return r, errors.New("its target cannot be found, so the look proves nothing: check which account the API key opens")
	}
	err = a.refuse(refusalClosed, "")
	return a.record, err
}
