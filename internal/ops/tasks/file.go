package tasks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/explain"
)

// A subject is a charge or a subscription, as "refund:ID" or "cancel_subscription:ID".
// Its tasks are judged together, since one refund by hand can finish only one of them.
type subject string

func subjectOf(r idem.Record) subject {
	if r.Request.TargetRef == "" { // its body could not be read
		return subject(string(r.Request.Kind) + "::" + r.Key)
	}
	return subject(string(r.Request.Kind) + ":" + r.Request.TargetRef)
}

func chargeSubject(id string) subject { return subject(string(contract.KindRefund) + ":" + id) }

func (s subject) split() (kind contract.Kind, ref string) {
	name, ref, _ := strings.Cut(string(s), ":")
	return contract.Kind(name), ref
}

// fileFormat is the version of a stored file. Later releases add only optional fields.
const fileFormat = 1

// file is all that is remembered of a subject's tasks, open or closed.
type file struct {
	Format  int               `json:"v"`
	Entries map[string]*entry `json:"entries"` // by idempotency key
	// CheckedAt is when Stripe was last read.
	CheckedAt time.Time `json:"checked_at,omitzero"`
	// About are the ids by which an event can name the subject.
	About []string `json:"about"`
}

// entry is one operation in a file.
type entry struct {
	explain.Past
	// Task is nil unless it is open.
	Task *Task `json:"task,omitempty"`
	// Ledger is the cause that the ledger alone last gave. While that stays the same,
	// the ledger has nothing to add to what Stripe showed.
	Ledger explain.Cause `json:"ledger,omitempty"`
	// Closed is the cause of a task that Stripe showed to be done.
	Closed explain.Cause `json:"closed,omitempty"`
	// Reopened counts the times that such a task came back.
	Reopened int `json:"reopened,omitempty"`
	// Waited means that its next step was once to wait.
	Waited bool `json:"waited,omitempty"`
	// PaidByHand are the refunds by hand that finished its task.
	PaidByHand []string `json:"paid_by_hand,omitempty"`
}

// Task is an open task as it stood when it was last checked. It has no next step:
// only a fresh read of Stripe can say that it is safe to pay.
type Task struct {
	Key      string        `json:"key"`
	Subject  subject       `json:"subject"`
	Request  string        `json:"request"` // in a few words
	Customer string        `json:"customer,omitempty"`
	Cause    explain.Cause `json:"cause"`
	Problem  string        `json:"problem"`
	Since    time.Time     `json:"since"`
	// Code is the refusal's, if there was one. Paused means that a pause caused it.
	Code   contract.Code `json:"code,omitempty"`
	Paused bool          `json:"paused,omitempty"`
	// These are as in explain.Task.
	Owed    contract.Money `json:"owed,omitzero"`
	Repeat  bool           `json:"repeat,omitempty"`
	Waiting bool           `json:"waiting,omitempty"`
}

// Kind is t's kind.
func (t Task) Kind() explain.Kind { return t.Cause.Kind() }

// explained is zero for a nil t.
func (t *Task) explained() explain.Task {
	if t == nil {
		return explain.Task{}
	}
	return explain.Task{Kind: t.Kind(), Cause: t.Cause, Problem: t.Problem, Since: t.Since, Owed: t.Owed, Repeat: t.Repeat, Waiting: t.Waiting}
}

// Target is the id of t's charge or subscription, if the request named one.
func (t Task) Target() string {
	if _, ref := t.Subject.split(); !strings.HasPrefix(ref, ":") {
		return ref
	}
	return ""
}

func decodeFile(stored string) (file, error) {
	f := file{Format: fileFormat, Entries: map[string]*entry{}}
	if stored != "" && (json.Unmarshal([]byte(stored), &f) != nil || f.Format != fileFormat) {
		return file{}, fmt.Errorf("a task: %w", idem.ErrUnreadable)
	}
	return f, nil
}

func (f *file) entry(key string) *entry {
	if f.Entries[key] == nil {
		f.Entries[key] = &entry{}
	}
	return f.Entries[key]
}

func (f *file) addAbout(ids ...string) {
	for _, id := range ids {
		if id != "" && !slices.Contains(f.About, id) {
			f.About = append(f.About, id)
		}
	}
}

func (f *file) hasOpenTask() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(f.Entries)), func(e *entry) bool { return e.Task != nil })
}

// errStale means that someone else wrote the file after it was read.
var errStale = errors.New("the task has just changed")

// putIfUnchanged stores v's file, its rows and whatever also adds, all or nothing.
func (v *visit) putIfUnchanged(ctx context.Context, also func(redis.Pipeliner)) error {
	encoded, err := json.Marshal(v.file)
	if err != nil {
		return err
	}
	name := v.fileKey(v.subject)
	err = v.redis.Watch(ctx, func(tx *redis.Tx) error {
		switch stored, err := tx.Get(ctx, name).Result(); {
		case err != nil && !errors.Is(err, redis.Nil):
			return err
		case stored != v.stored:
			return redis.TxFailedErr
		}
		_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error {
			p.Set(ctx, name, encoded, v.retention)
			for _, id := range v.file.About {
				p.SAdd(ctx, v.aboutKey(id), string(v.subject))
				p.Expire(ctx, v.aboutKey(id), v.retention)
			}
			for key, e := range v.file.Entries {
				v.queueRow(ctx, p, key, e.Task)
			}
			also(p)
			return nil
		})
		return err
	}, name)
	if errors.Is(err, redis.TxFailedErr) {
		return errStale
	}
	return storeError(err)
}

// queueRow lists t as key's open task, or with nil lists none.
func (b *Book) queueRow(ctx context.Context, p redis.Pipeliner, key string, t *Task) {
	for _, kind := range explain.Kinds() {
		p.ZRem(ctx, b.openKey(kind), key)
	}
	if t == nil {
		p.HDel(ctx, b.rowsKey(), key)
		return
	}
	encoded, _ := json.Marshal(t) // it has just been encoded with its file
	p.HSet(ctx, b.rowsKey(), key, encoded)
	p.ZAdd(ctx, b.openKey(t.Kind()), redis.Z{Score: score(t.Since), Member: key})
}

// markDue has subjects checked at Stripe by a time at the latest.
func (b *Book) markDue(ctx context.Context, to redis.Cmdable, at time.Time, subjects ...subject) error {
	members := make([]redis.Z, len(subjects))
	for i, s := range subjects {
		members[i] = redis.Z{Score: score(at), Member: string(s)}
	}
	if len(members) == 0 {
		return nil
	}
	return storeError(to.ZAddLT(ctx, b.dueKey(), members...).Err())
}

// markAbout has the subjects checked that any of ids names.
func (b *Book) markAbout(ctx context.Context, ids []string) error {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = b.aboutKey(id)
	}
	if len(names) == 0 {
		return nil
	}
	found, err := b.redis.SUnion(ctx, names...).Result()
	if err != nil {
		return storeError(err)
	}
	subjects := make([]subject, len(found))
	for i, s := range found {
		subjects[i] = subject(s)
	}
	return b.markDue(ctx, b.redis, b.now(), subjects...)
}
