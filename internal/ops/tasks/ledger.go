package tasks

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/parallel"
)

// Tasks come from the ledger's lists, whichever release wrote them. A replica's own
// news only comes sooner, and adds what no record shows.

const (
	// maxNews bounds what is held in memory while Redis is down.
	maxNews = 1000
	// listOverlap is read again, in case Redis's clock steps back.
	listOverlap = 10 * time.Second
)

type news struct {
	record  idem.Record
	changes []idem.Change
}

// Notify is for idem.Config. It does not block.
func (b *Book) Notify(change idem.Change, r idem.Record) {
	if change == idem.Moved && !b.needsPerson(r) {
		return
	}
	b.hear(news{r, []idem.Change{change}})
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

func (b *Book) hear(n news) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if held, found := b.news[n.record.Key]; found || len(b.news) < maxNews {
		changes := slices.Concat(held.changes, n.changes)
		slices.Sort(changes)
		b.news[n.record.Key] = news{n.record, slices.Compact(changes)}
	}
}

func (b *Book) needsPerson(r idem.Record) bool {
	return r.State != idem.Claimed && explain.Operation(explain.Facts{Record: r, Now: b.now()}).NeedsPerson()
}

// Flush stores the news that Notify holds. What it cannot store is kept for the next call.
func (b *Book) Flush(ctx context.Context) error {
	b.mu.Lock()
	heard := slices.Collect(maps.Values(b.news))
	clear(b.news)
	b.mu.Unlock()
	var first error
	for _, n := range heard {
		key := n.record.Key
		if first == nil {
			first = ignoreUnreadable(b.byLedger(ctx, subjectOf(n.record), []string{key}, func(v *visit) {
				for _, change := range n.changes {
					if change == idem.Contradicted || change == idem.ActionRequired {
						v.file.entry(key).Past = v.file.entry(key).With(change)
					}
				}
			}))
		}
		if first != nil {
			b.hear(n)
		}
	}
	return first
}

// adopt brings the tasks of records up to date with the ledger.
func (b *Book) adopt(ctx context.Context, records []idem.Record) error {
	subjects, places := bySubject(records)
	return parallel.ForEach(ctx, subjects, func(ctx context.Context, _ int, s subject) error {
		return ignoreUnreadable(b.byLedger(ctx, s, keysAt(records, places[s]), nil))
	})
}

// followed keeps the records that may be tasks, or become one.
func (t *turn) followed(records []idem.Record) []idem.Record {
	return slices.DeleteFunc(records, func(r idem.Record) bool {
		return !explain.Operation(explain.Facts{Record: r, TasksBegan: t.Began, Now: t.now()}).Followed
	})
}

// followDoubts makes the stuck tasks those of the stuck keys. A key can become
// stuck by its age alone, and settle in any state.
func (t *turn) followDoubts(ctx context.Context) (more bool, err error) {
	listed, err := t.redis.ZRange(ctx, t.openKey(explain.Stuck), 0, -1).Result()
	if err != nil {
		return false, storeError(err)
	}
	inDoubt, err := t.ledger.InDoubt(ctx)
	if err != nil {
		return false, err
	}
	settled := map[string]bool{}
	for _, key := range listed {
		settled[key] = true
	}
	changed := slices.DeleteFunc(inDoubt, func(r idem.Record) bool {
		wasStuck := settled[r.Key]
		delete(settled, r.Key)
		return wasStuck == r.Stuck()
	})
	records, err := t.ledger.Lookup(ctx, slices.Collect(maps.Keys(settled)))
	if ignoreUnreadable(err) != nil {
		return false, err
	}
	records = slices.DeleteFunc(records, func(r idem.Record) bool { return r.State == "" })
	return false, t.adopt(ctx, append(changed, records...))
}

// followSettled reads a page of the records that have settled since the last turn.
func (t *turn) followSettled(ctx context.Context) (more bool, err error) {
	// The ledger's clock may be ahead of ours.
	end, safe := t.now().AddDate(1, 0, 0), t.now().Add(-listOverlap)
	for _, state := range []idem.State{idem.Reversed, idem.Refused, idem.Succeeded} {
		for from := t.Ledger[state]; ; {
			records, reached, err := t.ledger.RecordsAfter(ctx, state, from, end)
			if err == nil {
				err = t.adopt(ctx, t.followed(records))
			}
			if err != nil {
				return false, err
			}
			if reached.Equal(from) {
				break
			}
			if reached.Before(safe) {
				t.Ledger[state] = reached
				return true, nil
			}
			if from = reached; safe.After(t.Ledger[state]) {
				t.Ledger[state] = safe
			}
		}
	}
	t.LedgerAt = t.now()
	return false, nil
}

// followPending opens the tasks of refunds that have been pending for too long.
func (t *turn) followPending(ctx context.Context) error {
	var slow []idem.Record
	for r, err := range t.ledger.Records(ctx, idem.Pending, time.UnixMilli(0), t.now().Add(-contract.PollingPeriod)) {
		if err != nil && !errors.Is(err, idem.ErrUnreadable) {
			return err
		}
		if err == nil && t.needsPerson(r) {
			slow = append(slow, r)
		}
	}
	return t.adopt(ctx, slow)
}
