package idem

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// resolveAfter is how long the processor may still finish a send, and how long
// Chargeless goes on asking.
const resolveAfter = 24 * time.Hour

// Review is the watcher's look at an open key. It never sends, and takes no
// lease, so it cannot use up one of Chargeless's few polls.
func (m *Machine) Review(ctx context.Context, key string) error {
	r, err := m.ledger.Get(ctx, key)
	if err != nil || !r.State.Open() || r.leased() {
		return err
	}
	if r.State == Pending {
		e, err := m.processor.Fetch(ctx, r)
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
