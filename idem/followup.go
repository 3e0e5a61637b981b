package idem

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// FollowUp is a bookkeeping write to an invoice, made after a key has succeeded.
// It never changes the key's answer. Every later release must read its JSON.
type FollowUp struct {
	Kind    FollowUpKind  `json:"kind"`
	Invoice string        `json:"invoice"`
	State   FollowUpState `json:"state"`
	// Ref is the credit note, once it is known.
	Ref string `json:"ref,omitempty"`
	// Note says why it is not done.
	Note  string `json:"note,omitempty"`
	Tries int    `json:"tries,omitempty"`
}

// FollowUpKind is what a follow-up does.
type FollowUpKind string

// The kinds of follow-up.
const (
	CreditNote  FollowUpKind = "credit_note"
	VoidInvoice FollowUpKind = "void_invoice"
)

// FollowUpState is where a follow-up stands. All but FollowUpWaiting are final.
type FollowUpState string

// The states of a follow-up.
const (
	FollowUpWaiting FollowUpState = "waiting"
	FollowUpDone    FollowUpState = "done"
	// FollowUpSkipped means that it is no longer wanted.
	FollowUpSkipped FollowUpState = "skipped"
	// FollowUpFailed means that a person must do it.
	FollowUpFailed FollowUpState = "failed"
)

const (
	// The wait between tries doubles, so the fifth is after about eight minutes.
	// The last is after 26 hours, when the processor has forgotten a stored 500.
	firstRetry, slowestRetry = 30 * time.Second, 6 * time.Hour
	worryingTries, maxTries  = 5, 14
	// followUpBudget bounds one key's follow-ups, so that they hold up neither
	// its answer nor the other keys' for long.
	followUpBudget = 5 * time.Second
	// recheckOpen is how soon an open key is looked at again in Redis. Version 0.1.0
	// can settle it without making them due.
	recheckOpen = time.Minute
)

func (f FollowUp) waiting() bool { return f.State == FollowUpWaiting }

// followUpDelay is how long until r's follow-ups are due, if any may yet be.
func (r Record) followUpDelay() (time.Duration, bool) {
	i := slices.IndexFunc(r.FollowUps, FollowUp.waiting)
	switch {
	case i < 0 || r.State == Refused || r.State == Reversed:
		return 0, false
	case r.State.Open():
		return recheckOpen, true
	case r.FollowUps[i].Tries == 0:
		return 0, true
	default:
		return min(firstRetry<<(min(r.FollowUps[i].Tries, maxTries)-1), slowestRetry), true
	}
}

// followUp tries r's waiting follow-ups, if it has succeeded and calls has time.
func (m *Machine) followUp(calls context.Context, r Record) error {
	calls, cancel := context.WithTimeout(calls, followUpBudget)
	defer cancel()
	deadline, _ := calls.Deadline()
	if r.State != Succeeded || r.Leased() || time.Until(deadline) < sendMargin ||
		!slices.ContainsFunc(r.FollowUps, FollowUp.waiting) {
		return nil
	}
	a := &attempt{Machine: m, calls: calls, writes: context.WithoutCancel(calls), record: r}
	began := m.ledger.Now()
	counted := r.withWaitingFollowUps(func(f FollowUp) FollowUp { f.Tries++; return f })
	if err := a.put(counted, write{lease: leaseTerm, unlessPaused: true}); err != nil {
		return err
	}

	inTime, worrying := func() bool { return m.ledger.Now().Sub(began) < leaseTerm }, false
	tried := a.record.withWaitingFollowUps(func(f FollowUp) FollowUp {
		f = a.tryFollowUp(f, inTime)
		worrying = worrying || f.State == FollowUpFailed || f.waiting() && f.Tries >= worryingTries
		return f
	})
	if worrying { // before it is stored, since a final one is not tried again
		m.ledger.cfg.Notify(FollowUpFailing, tried)
	}
	return a.put(tried, write{})
}

func (a *attempt) tryFollowUp(f FollowUp, inTime func() bool) FollowUp {
	after, err := a.processor.FollowUp(a.calls, a.record, f, inTime)
	if err == nil {
		return after
	}
	// A second request could be approved as well as the first.
	approval := errors.Is(err, ErrAwaitsApproval)
	f.Note, a.metApproval = err.Error(), a.metApproval || approval
	if approval || f.Tries >= maxTries {
		f.State = FollowUpFailed
	}
	return f
}

func (r Record) withWaitingFollowUps(change func(FollowUp) FollowUp) Record {
	r.FollowUps = slices.Clone(r.FollowUps)
	for i, f := range r.FollowUps {
		if f.waiting() {
			r.FollowUps[i] = change(f)
		}
	}
	return r
}

// RunFollowUps tries the follow-ups that are due, until ctx ends.
func (m *Machine) RunFollowUps(ctx context.Context) error {
	l := m.ledger
	listing, cancel := withStoreTimeout(ctx)
	defer cancel()
	keys, err := l.cfg.Redis.ZRangeByScore(listing, l.followUpsKey(), &redis.ZRangeBy{
		Min: "-inf", Max: strconv.FormatInt(l.Now().UnixMilli(), 10), Count: pageSize,
	}).Result()
	first := storeError(ctx, err)
	for _, key := range keys {
		switch err := m.runFollowUpsOf(ctx, key); {
		case ctx.Err() != nil, errors.Is(err, errPaused):
			return first
		case !errors.Is(err, errStale):
			first = cmp.Or(first, err)
		}
	}
	return first
}

func (m *Machine) runFollowUpsOf(ctx context.Context, key string) error {
	l := m.ledger
	r, _, err := l.runPut(ctx, m.runVerified, key)
	if err != nil {
		return err
	}
	switch _, waiting := r.followUpDelay(); {
	case !waiting:
		return storeError(ctx, l.cfg.Redis.ZRem(ctx, l.followUpsKey(), key).Err())
	case r.State.Open():
		due := redis.Z{Score: float64(l.Now().Add(recheckOpen).UnixMilli()), Member: key}
		return storeError(ctx, l.cfg.Redis.ZAddXX(ctx, l.followUpsKey(), due).Err())
	default:
		return m.followUp(ctx, r)
	}
}
