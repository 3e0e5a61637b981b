package tasks

import (
	"cmp"
	"context"
	"errors"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/parallel"
)

// Told is an operation as it stands now.
type Told struct {
	// Record may be newer than the one that was asked about.
	Record idem.Record
	explain.Explanation
	Party
	// Checked means that Stripe was read. StripeErr is why it could not be.
	Checked   bool
	StripeErr error
	// StoreErr is why Redis could not say what has been done about it. Stripe is then
	// not read, since its word alone could have someone pay a second time.
	StoreErr error
}

// Check explains each record from the present facts, and opens or closes its task.
// It waits for Stripe for at most a budget in all.
func (b *Book) Check(ctx context.Context, records []idem.Record, budget time.Duration) []Told {
	calls, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	told := make([]Told, len(records))
	subjects, places := bySubject(records)
	bug := parallel.ForEach(ctx, subjects, func(ctx context.Context, _ int, s subject) error {
		v, stripeErr, err := b.check(ctx, calls, s, keysAt(records, places[s])...)
		if err == nil {
			v.leaveAlerts()
			_ = v.saveOrMarkDue(ctx) // a Redis that takes no writes can still be read
		}
		for _, i := range places[s] {
			key := records[i].Key
			if told[i].StoreErr = err; err == nil && v.records[key].State != "" {
				told[i] = Told{Record: v.records[key], Explanation: v.told[key], Party: v.party, Checked: v.target != nil, StripeErr: stripeErr}
			}
		}
		return nil
	})
	for i, r := range records {
		if told[i].Record.State == "" {
			told[i] = Told{Record: r, Explanation: explain.Operation(explain.Facts{Record: r, Now: b.now()}), StoreErr: told[i].StoreErr, StripeErr: bug}
		}
		told[i].Customer = cmp.Or(told[i].Customer, r.Customer)
	}
	return told
}

// Recall explains a record by what Redis alone knows, and changes nothing.
func (b *Book) Recall(ctx context.Context, r idem.Record) (explain.Explanation, error) {
	v, err := b.open(ctx, subjectOf(r))
	if err == nil {
		v.records[r.Key] = r
		err = v.tell(ctx)
	}
	if err != nil {
		return explain.Operation(explain.Facts{Record: r, Now: b.now()}), err
	}
	return v.told[r.Key], nil
}

// check visits a subject with a read of Stripe, or without if that fails. It stores nothing.
func (b *Book) check(ctx, calls context.Context, s subject, keys ...string) (v *visit, stripeErr, err error) {
	_, target := s.split()
	inDoubt, err := b.ledger.InDoubtOn(ctx, target)
	if err != nil {
		return nil, nil, err
	}
	for _, r := range inDoubt {
		keys = append(keys, r.Key)
	}
	if v, err = b.open(ctx, s, keys...); err != nil {
		return nil, nil, err
	}
	stripeErr = v.readStripe(calls)
	if err := v.readRecords(ctx, v.stampedKeys()); err != nil {
		return nil, stripeErr, err
	}
	return v, stripeErr, v.tell(ctx)
}

// saveOrMarkDue is save for a visit that read Stripe. The visit that was quicker
// may have read it earlier, so the subject is checked once more.
func (v *visit) saveOrMarkDue(ctx context.Context) error {
	err := v.save(ctx)
	if errors.Is(err, errStale) {
		return v.markDue(ctx, v.redis, v.now(), v.subject)
	}
	return err
}

// bySubject returns the subjects of records, and the places in records of each.
func bySubject(records []idem.Record) (subjects []subject, places map[subject][]int) {
	places = map[subject][]int{}
	for i, r := range records {
		s := subjectOf(r)
		if places[s] == nil {
			subjects = append(subjects, s)
		}
		places[s] = append(places[s], i)
	}
	return subjects, places
}

func keysAt(records []idem.Record, places []int) []string {
	keys := make([]string, len(places))
	for i, place := range places {
		keys[i] = records[place].Key
	}
	return keys
}
