package tasks

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/audit"
)

// Why a task was not closed.
var (
	ErrNoTask  = errors.New("it has no open task")
	ErrStuck   = errors.New("a stuck task is resolved, not closed")
	ErrChanged = errors.New("its task has changed since you looked at it")
	ErrOutcome = fmt.Errorf("the outcome must be %s or %s", explain.Done, explain.NotOwed)
)

// ParseOutcome reads an outcome as a person types it.
func ParseOutcome(text string) (explain.Outcome, error) {
	outcome := explain.Outcome(strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(strings.TrimSpace(text))))
	if outcome != explain.Done && outcome != explain.NotOwed {
		return "", ErrOutcome
	}
	return outcome, nil
}

// Closing is an operator's word on a task.
type Closing struct {
	Key     string
	Outcome explain.Outcome
	Reason  string
	// Saw is the cause that the operator was shown. Empty is whichever is listed.
	Saw explain.Cause
}

// Close closes a task, and records who did it and why in the same step. It returns
// the task as it stood. It needs only Redis.
func (b *Book) Close(ctx context.Context, by audit.Actor, c Closing) (Task, error) {
	reason, err := audit.Required(c.Reason)
	if err != nil {
		return Task{}, err
	}
	r, err := b.ledger.Get(ctx, c.Key)
	if err != nil {
		return Task{}, err
	}
	s := subjectOf(r)
	if r.State == "" { // Redis can lose a record, and keep its task
		rows, err := b.Of(ctx, c.Key)
		if len(rows) == 0 {
			return Task{}, errors.Join(err, audit.ErrNoKey)
		}
		s = rows[0].Subject
	}
	for range 5 {
		v, err := b.open(ctx, s, c.Key)
		if err != nil {
			return Task{}, err
		}
		if closed, err := v.close(ctx, by, c, reason); !errors.Is(err, errStale) {
			return closed, err
		}
	}
	return Task{}, ErrChanged
}

func (v *visit) close(ctx context.Context, by audit.Actor, c Closing, reason string) (Task, error) {
	if err := v.tell(ctx); err != nil { // no server may have opened the task yet
		return Task{}, err
	}
	e := v.file.Entries[c.Key]
	switch {
	case e == nil || e.Task == nil:
		return Task{}, ErrNoTask
	case e.Task.Kind() == explain.Stuck && v.records[c.Key].State != "":
		return *e.Task, ErrStuck
	case c.Saw != "" && c.Saw != e.Task.Cause:
		return *e.Task, ErrChanged
	}
	closed := *e.Task
	e.Task = nil
	v.closing = &audit.Entry{Action: audit.Closed, Actor: by, Key: c.Key, At: v.now(), Text: reason, Outcome: c.Outcome, Cause: closed.Cause}
	v.dueBy(v.now()) // it may have another cause, which only Stripe shows
	if err := v.tell(ctx); err != nil {
		return closed, err
	}
	return closed, v.save(ctx, func(p redis.Pipeliner) { v.cfg.Actions.Queue(ctx, p, *v.closing) })
}
