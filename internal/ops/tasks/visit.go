package tasks

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/audit"
)

// visit is one look at a subject: its file and records are read, perhaps Stripe
// too, each operation is explained, and the file is stored.
type visit struct {
	*Book
	subject subject
	stored  string
	file    file
	began   time.Time // when this ledger first had tasks
	records map[string]idem.Record

	target *explain.Target // nil unless Stripe was read
	party  Party

	told map[string]explain.Explanation
	// due is when the subject should next be checked at Stripe, or zero.
	due    time.Time
	lapsed []string
	// closing is an operator's close that is not stored yet.
	closing *audit.Entry
}

// open reads a subject's file, and the records of its operations and of keys.
func (b *Book) open(ctx context.Context, s subject, keys ...string) (*visit, error) {
	pipe := b.redis.Pipeline()
	stored, storedProgress := pipe.Get(ctx, b.fileKey(s)), pipe.Get(ctx, b.progressKey())
	_, _ = pipe.Exec(ctx) // each reply has its error
	if err := cmp.Or(ignoreNil(stored.Err()), ignoreNil(storedProgress.Err())); err != nil {
		return nil, storeError(err)
	}
	f, err := decodeFile(stored.Val())
	if err != nil {
		return nil, err
	}
	v := &visit{
		Book: b, subject: s, stored: stored.Val(), file: f, began: cmp.Or(decodeProgress(storedProgress.Val()).Began, b.now()),
		records: map[string]idem.Record{}, told: map[string]explain.Explanation{},
	}
	return v, v.readRecords(ctx, slices.AppendSeq(slices.Clone(keys), maps.Keys(f.Entries)))
}

func ignoreNil(err error) error {
	if errors.Is(err, redis.Nil) {
		return nil
	}
	return err
}

// readRecords leaves out a key with no record that can be read. Its task stays as it is.
func (v *visit) readRecords(ctx context.Context, keys []string) error {
	keys = slices.DeleteFunc(keys, func(key string) bool { return v.records[key].State != "" })
	if len(keys) == 0 {
		return nil
	}
	records, err := v.ledger.Lookup(ctx, keys)
	for _, r := range records {
		if r.State != "" && subjectOf(r) == v.subject { // a stamp can be copied to another charge
			v.records[r.Key] = r
		}
	}
	if errors.Is(err, idem.ErrUnreadable) {
		return nil
	}
	return err
}

// checked reports whether Stripe showed the subject. One that is missing may only
// be in another account, which closes nothing.
func (v *visit) checked() bool {
	return v.target != nil && (v.target.Charge != nil || v.target.Subscription != nil)
}

// tell explains each operation, and brings its entry up to date.
func (v *visit) tell(ctx context.Context) error {
	var claims []explain.Claim
	for _, key := range slices.Sorted(maps.Keys(v.records)) {
		past, err := v.pastOf(ctx, v.records[key])
		if err != nil {
			return err
		}
		claims = append(claims, explain.Claim{Record: v.records[key], Past: past})
	}
	for i, c := range claims {
		facts := explain.Facts{Record: c.Record, Past: c.Past, TasksBegan: v.began, Now: v.now()}
		byLedger := explain.Operation(facts)
		e := byLedger
		if v.target != nil {
			facts.Target, facts.Others = v.target, slices.Concat(claims[:i], claims[i+1:])
			e = explain.Operation(facts)
		}
		if e.Followed || v.file.Entries[c.Record.Key] != nil {
			v.update(c, byLedger, e)
		}
		if kept := v.file.Entries[c.Record.Key]; kept != nil && v.target == nil {
			e = e.AsLastChecked(c.Record.Request.Kind, kept.Task.explained())
		}
		v.told[c.Record.Key] = e
	}
	if v.checked() {
		v.file.CheckedAt = v.now()
	}
	return nil
}

// pastOf adds to r's stored past what Stripe has just shown, and what is kept elsewhere.
func (v *visit) pastOf(ctx context.Context, r idem.Record) (past explain.Past, err error) {
	if e := v.file.Entries[r.Key]; e != nil {
		past = e.Past
		past.Adopted = true
	}
	if v.checked() && v.target.Charge != nil {
		past.AwaitsCustomer = slices.ContainsFunc(v.target.Charge.Refunds, func(e explain.Refund) bool { return e.Ref == r.ProcessorRef && e.ActionRequired })
	}
	if v.checked() && v.target.Subscription != nil && past.FirstEnd == nil {
		past.FirstEnd = &v.target.Subscription.EndsAt
	}
	past.Awaited = past.Awaited || past.AwaitsCustomer
	if r.Refusal != nil && explain.AdviceOf(r).Judgement {
		if past.SolvedAt, past.ReopenedAt, err = v.ticketTimes(ctx, r.Key); err != nil {
			return past, err
		}
	}
	actions, err := v.cfg.Actions.Of(ctx, r.Key)
	if v.closing != nil && v.closing.Key == r.Key {
		actions = append(actions, *v.closing)
	}
	past.Closures, past.SeenToAt = audit.Closures(actions), audit.LastSeenTo(actions)
	return past, err
}

func (v *visit) update(c explain.Claim, byLedger, told explain.Explanation) {
	r := c.Record
	e := v.file.entry(r.Key)
	was, news := e.Task, byLedger.Cause != e.Ledger
	switch {
	case v.checked():
		e.Task = v.taskOf(r, told, was)
		v.remember(e, was, told)
	case news && byLedger.NeedsPerson():
		e.Task = v.taskOf(r, byLedger, was)
	case news && was != nil && (was.Cause == explain.InDoubt || was.Cause == explain.Guarded):
		e.Task = nil // the ledger has settled it, or it was a judgement that has ended
	}
	if was != nil && was.Cause == explain.Guarded && e.Task == nil && told.Lapsed {
		v.lapsed = append(v.lapsed, r.Key)
	}
	if v.target == nil && (news || v.file.CheckedAt.IsZero() && told.RecheckAt.IsZero()) {
		v.dueBy(v.now())
	}
	v.dueBy(told.RecheckAt)
	e.Past, e.Ledger = c.Past, byLedger.Cause
	v.file.addAbout(r.Request.TargetRef)
	for _, f := range explain.FollowUpsDue(r) {
		v.file.addAbout(f.Invoice)
	}
}

// remember notes what a check at Stripe has changed, for the alerts and the report.
func (v *visit) remember(e *entry, was *Task, told explain.Explanation) {
	switch {
	case was != nil && e.Task == nil && told.Verdict == explain.Yes:
		e.Closed = was.Cause
	case e.Task != nil && e.Task.Cause == e.Closed:
		e.Closed = ""
		e.Reopened++
	}
	e.Waited, e.PaidByHand = e.Waited || told.Waiting, nil
	if told.Verdict == explain.Yes {
		for _, refund := range told.PaidByHand {
			e.PaidByHand = append(e.PaidByHand, refund.Ref)
		}
	}
}

func (v *visit) taskOf(r idem.Record, e explain.Explanation, was *Task) *Task {
	if !e.NeedsPerson() {
		return nil
	}
	t := &Task{
		Key: r.Key, Subject: v.subject, Request: explain.Request(r.Request), Customer: cmp.Or(v.party.Customer, r.Customer),
		Cause: e.Cause, Problem: e.Problem, Since: cmp.Or(e.Since, v.now()),
		Paused: r.RefusedForPause(), Owed: e.Owed, Repeat: e.Repeat, Waiting: e.Waiting,
	}
	if r.Refusal != nil {
		t.Code = r.Refusal.Code
	}
	if was != nil && was.Cause == t.Cause && was.Since.Before(t.Since) {
		t.Since = was.Since
	}
	return t
}

func (v *visit) dueBy(at time.Time) {
	if !at.IsZero() && (v.due.IsZero() || at.Before(v.due)) {
		v.due = at
	}
}

// save stores what tell found, and whatever also adds. It fails with errStale if
// someone else was quicker.
func (v *visit) save(ctx context.Context, also ...func(redis.Pipeliner)) error {
	if len(v.file.Entries) == 0 {
		return nil
	}
	if v.file.hasOpenTask() {
		// A closed task's record too, since it holds on to the refund that finished it.
		if err := v.ledger.Keep(ctx, slices.Collect(maps.Keys(v.file.Entries))); err != nil {
			return err
		}
	}
	return v.putIfUnchanged(ctx, func(p redis.Pipeliner) {
		for _, queue := range also {
			queue(p)
		}
		for _, key := range v.lapsed {
			v.cfg.Actions.Queue(ctx, p, audit.Entry{Action: audit.Lapsed, Actor: audit.Product, Key: key, At: v.now()})
		}
		if !v.due.IsZero() {
			_ = v.markDue(ctx, p, v.due, v.subject) // the transaction has the error
		}
	})
}

// byLedger brings a subject up to date without Stripe. edit may change its file first.
func (b *Book) byLedger(ctx context.Context, s subject, keys []string, edit func(*visit)) error {
	for range 5 { // a race is lost only to another visit, so few are
		v, err := b.open(ctx, s, keys...)
		if err == nil && edit != nil {
			edit(v)
		}
		if err == nil {
			err = v.tell(ctx)
		}
		if err == nil {
			err = v.save(ctx)
		}
		if !errors.Is(err, errStale) {
			return err
		}
	}
	return errStale
}

func (v *visit) isRefund() bool {
	kind, _ := v.subject.split()
	return kind == contract.KindRefund
}
