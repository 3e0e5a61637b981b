package idem

import (
	"cmp"
	"context"
	"errors"
	"time"

	"stripe-provider/contract"
)

// Observe brings records into line with effects just read from the processor,
// and returns them in the same order. It is the one way in for such news,
// whether from a send, a read, a webhook, the watcher or a rebuild.
//
// Beside ErrUnreadable it still returns every record that it could read.
func (m *Machine) Observe(ctx context.Context, effects ...contract.Effect) ([]Record, error) {
	keys := make([]string, len(effects))
	for i, e := range effects {
		keys[i] = e.Key
	}
	records, unreadable := m.ledger.Lookup(ctx, keys)
	if records == nil {
		return nil, unreadable
	}
	for i, e := range effects {
		if records[i].State == "" && m.ledger.Now().Sub(e.CreatedAt.UTC()) > m.ledger.cfg.Retention {
			continue // its record has expired, and is not wanted back
		}
		var err error
		records[i], err = m.observe(ctx, records[i], e, "")
		if err != nil && !errors.Is(err, ErrUnreadable) {
			return nil, err
		}
	}
	return records, unreadable
}

// observe needs no lease: an effect is a fact, whoever is working on the key.
// Unless it fails, the record that it returns is stored.
func (m *Machine) observe(ctx context.Context, r Record, e contract.Effect, requestID string) (Record, error) {
	now := m.ledger.Now()
	// A race is lost only to a write that moved the record on, so few are.
	for range 8 {
		if !r.accepts(e) {
			if e.Status != contract.StatusFailed {
				m.ledger.cfg.Notify(Contradicted, r)
			}
			return r, nil
		}
		next := r.after(e, now, requestID)
		if next.State == r.State {
			if e.ActionRequired {
				m.ledger.cfg.Notify(ActionRequired, r)
			}
			return r, nil
		}
		if next.State == Refused && !next.Unwitnessed {
			// After a loss of writes, the record may have forgotten a success that was reported.
			c, err := m.readControl(ctx)
			if err != nil {
				return r, err
			}
			next.Unwitnessed = c.trust == trustCatchingUp && !c.precaution
		}
		if next.Unwitnessed && e.HadSucceeded {
			next = next.after(e, now, requestID)
		}
		if r.State == "" || r.State == Claimed {
			if err := m.noticeLostSend(ctx, e); err != nil {
				return r, err // once the record is stored, the loss no longer shows
			}
		}
		var err error
		r, err = m.putIfUnchanged(ctx, r, next, write{happened: e.CreatedAt})
		if !errors.Is(err, errStale) {
			return r, err
		}
	}
	return r, errStale
}

// accepts reports whether e can be what r's key did. Metadata can be copied, so
// a stamp counts only on the record's own target, unless the processor has said
// that the key ran with other parameters.
func (r Record) accepts(e contract.Effect) bool {
	switch {
	case r.State == "":
		return true
	case !r.State.runnable():
		return r.ProcessorRef == e.Ref
	case r.rule().otherTarget:
		return true
	default:
		return r.Request.Kind == e.Request.Kind && r.Request.TargetRef == e.Request.TargetRef
	}
}

// noticeLostSend is given an effect whose send the ledger has no record of. One
// made between the rebuild and a restart of Redis shows that writes were lost,
// even if the processor lists it only after the ledger has caught up.
func (m *Machine) noticeLostSend(ctx context.Context, e contract.Effect) error {
	const restored = 30 * 24 * time.Hour // no rebuild is sure to have found an older one
	c, err := m.readControl(ctx)
	made := e.CreatedAt
	beforeRestart := c.trust == trustCatchingUp || c.trust == trustComplete && made <= contract.TimeOf(c.caughtUpAt)
	if beforeRestart && made >= contract.TimeOf(c.rebuiltAt) && m.ledger.Now().Sub(made.UTC()) < restored {
		m.ledger.cfg.OnIncident(WritesLost)
	}
	return err
}

// after returns r once e is known. A stale e never moves it back.
func (r Record) after(e contract.Effect, now time.Time, requestID string) Record {
	r.FailureReason = e.FailureReason
	switch {
	case r.State == "" || r.State.runnable():
		return r.adopt(e, now, requestID)
	case r.State == Pending && e.Status == contract.StatusSucceeded:
		r.EffectiveAt = contract.TimeOf(now) // a refund does not say when it settled
		return r.moved(Succeeded, now, NoteSettled, requestID)
	case r.State == Pending && e.Status == contract.StatusFailed:
		return r.refused(refusalFailed, now, requestID)
	case e.Status == contract.StatusFailed && (r.State == Succeeded || r.Unwitnessed && e.HadSucceeded):
		r.Refusal, r.Unwitnessed, r.EffectiveAt = nil, false, cmp.Or(r.EffectiveAt, e.EffectiveAt)
		r.ReversedAt = e.FailedAt
		if r.ReversedAt == 0 {
			r.ReversedAt = contract.TimeOf(now)
		}
		return r.moved(Reversed, now, NoteReversed, requestID)
	default:
		return r
	}
}

func (r Record) adopt(e contract.Effect, now time.Time, requestID string) Record {
	// A key is bound to what it executed, whatever was asked under it since.
	// Only the reason can be edited at the processor, so where we sent it, or
	// the stamp has lost it, ours stands.
	stamped := e.Request
	if r.State == Sent || stamped.Reason == "" {
		stamped.Reason = r.Request.Reason
	}
	if stamped != r.Request {
		r.Request, r.FollowUps = e.Request, nil
	}
	r.ProcessorRef = e.Ref
	note := NoteFoundStamp
	if requestID != "" {
		note = NoteExecuted
	}
	switch e.Status {
	case contract.StatusSucceeded:
		r.EffectiveAt = e.EffectiveAt
		return r.moved(Succeeded, now, note, requestID)
	case contract.StatusFailed:
		// No success is on record, so this is a refusal and not a reversal.
		r.Unwitnessed = r.State != Sent
		return r.refused(refusalFailed, now, requestID)
	default:
		return r.moved(Pending, now, note, requestID)
	}
}
