// Package audit carries out what an operator can do to the ledger, and records
// who did it, when and why. The commands and the console both act through it.
package audit

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/idem"
	"stripe-provider/internal/explain"
)

// Action is what an operator did.
type Action string

// The actions.
const (
	Paused   Action = "pause"
	Resumed  Action = "resume"
	Noted    Action = "note"
	Resolved Action = "resolve"
	// Closed and Lapsed end a task.
	Closed Action = "close"
	Lapsed Action = "lapse"
)

// Product is the Actor of what happens by itself.
var Product = Actor{Name: "stripe-provider", Via: "server"}

// Actor is who acts.
type Actor struct {
	Name string `json:"by"`
	Via  string `json:"via"` // "console" or "command"
}

// Entry is one action. It is stored as its JSON, so only add optional fields.
type Entry struct {
	ID     string    `json:"id"` // keeps two equal actions apart
	At     time.Time `json:"at"`
	Action Action    `json:"action"`
	Actor
	Key  string `json:"idempotency_key,omitempty"` // empty for a pause or a resume
	Text string `json:"text,omitempty"`            // the note, or the reason
	// ApprovalClosed is as in Resolution.
	ApprovalClosed bool `json:"approval_closed,omitempty"`
	// Cause and Outcome are those of a task that was closed. This entry is what keeps it closed.
	Cause   explain.Cause   `json:"cause,omitempty"`
	Outcome explain.Outcome `json:"outcome,omitempty"`
	// ClosesNothing marks a note. One without it is from version 0.2.0, where a note
	// took a refund off the overview.
	ClosesNothing bool `json:"closes_nothing,omitempty"`
}

// Verb is what the Actor did, as in "ann paused".
func (e Entry) Verb() string {
	switch e.Action {
	case Paused:
		return "paused"
	case Resumed:
		return "resumed"
	case Noted:
		return "added a note"
	case Resolved:
		if e.ApprovalClosed {
			return "resolved it, with its approval request closed"
		}
		return "resolved it"
	case Closed:
		return "closed the task as " + strings.ReplaceAll(string(e.Outcome), "-", " ")
	case Lapsed:
		return "let the task lapse"
	default:
		return string(e.Action)
	}
}

func (e Entry) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s %s at %s. %s", e.Name, e.Verb(), e.At.Format(time.RFC3339), e.Text))
}

// Log is the record of actions. It keeps one sorted set of all entries by time,
// and one for each idempotency key.
type Log struct {
	cfg    idem.Config
	ledger *idem.Ledger
}

// New returns the Log of a ledger. It does not connect.
func New(ledger *idem.Ledger) *Log { return &Log{cfg: ledger.Config(), ledger: ledger} }

// LastSeenTo is the time of the newest note among entries that took a refund off
// the overview, or the zero time.
func LastSeenTo(entries []Entry) (at time.Time) {
	for _, e := range entries {
		if e.Action == Noted && !e.ClosesNothing && e.At.After(at) {
			at = e.At
		}
	}
	return at
}

// Closures returns the closes of tasks among entries.
func Closures(entries []Entry) (closures []explain.Closure) {
	for _, e := range entries {
		if e.Action == Closed {
			closures = append(closures, explain.Closure{Cause: e.Cause, Outcome: e.Outcome, By: e.Name, At: e.At})
		}
	}
	return closures
}

func (l *Log) allKey() string           { return l.cfg.Namespace + ":actions" }
func (l *Log) keyFor(key string) string { return l.cfg.Namespace + ":actions:" + key }

// now uses the ledger's clock, so that a note can be compared with a record.
func (l *Log) now(ctx context.Context) (time.Time, error) {
	if l.cfg.Now != nil {
		return l.cfg.Now(), nil
	}
	now, err := l.cfg.Redis.Time(ctx).Result()
	return now, storeError(err)
}

// add stores e, dated now unless it has a time.
func (l *Log) add(ctx context.Context, e Entry) (err error) {
	if e.At.IsZero() {
		if e.At, err = l.now(ctx); err != nil {
			return err
		}
	}
	_, err = l.cfg.Redis.TxPipelined(ctx, func(p redis.Pipeliner) error {
		l.Queue(ctx, p, e)
		return nil
	})
	return storeError(err)
}

// Queue adds e, which has its time, to a transaction that carries the action out.
func (l *Log) Queue(ctx context.Context, p redis.Pipeliner, e Entry) {
	e.ID, e.At = rand.Text()[:10], e.At.UTC()
	encoded, _ := json.Marshal(e) // its time came from a clock
	member := redis.Z{Score: float64(e.At.UnixMicro()), Member: encoded}
	p.ZAdd(ctx, l.allKey(), member)
	p.ZAdd(ctx, l.keyFor(e.Key), member)
}

// Of returns the actions on an idempotency key, oldest first.
func (l *Log) Of(ctx context.Context, key string) ([]Entry, error) {
	return decode(l.cfg.Redis.ZRange(ctx, l.keyFor(key), 0, -1))
}

// Recent returns the newest n actions, newest first.
func (l *Log) Recent(ctx context.Context, n int64) ([]Entry, error) {
	return decode(l.cfg.Redis.ZRevRange(ctx, l.allKey(), 0, n-1))
}

// AcknowledgedSince reports whether key got a note, or had a task closed, at or after t.
func (l *Log) AcknowledgedSince(ctx context.Context, key string, t time.Time) (bool, error) {
	entries, err := l.Of(ctx, key)
	return slices.ContainsFunc(entries, func(e Entry) bool { return (e.Action == Noted || e.Action == Closed) && !e.At.Before(t) }), err
}

// Prune drops the entries that are older than the ledger's retention, except
// those of a key that still has a record, and those of a pause still in force.
func (l *Log) Prune(ctx context.Context) error {
	now, err := l.now(ctx)
	if err != nil {
		return err
	}
	before := strconv.FormatInt(now.Add(-l.cfg.Retention).UnixMicro(), 10)
	stored := l.cfg.Redis.ZRangeByScore(ctx, l.allKey(), &redis.ZRangeBy{Min: "-inf", Max: before})
	old, err := decode(stored)
	if err != nil || len(old) == 0 {
		return err
	}
	keys := make([]string, len(old))
	for i, e := range old {
		keys[i] = e.Key
	}
	records, err := l.ledger.Lookup(ctx, keys)
	if err != nil {
		return err
	}
	status, err := l.ledger.Status(ctx)
	if err != nil {
		return err
	}
	_, err = l.cfg.Redis.TxPipelined(ctx, func(p redis.Pipeliner) error {
		for i, e := range old {
			if records[i].State == "" && (e.Key != "" || !status.Paused) {
				p.ZRem(ctx, l.allKey(), stored.Val()[i])
				p.ZRem(ctx, l.keyFor(e.Key), stored.Val()[i])
			}
		}
		return nil
	})
	return storeError(err)
}

func decode(reply *redis.StringSliceCmd) ([]Entry, error) {
	if err := reply.Err(); err != nil {
		return nil, storeError(err)
	}
	entries := make([]Entry, len(reply.Val()))
	for i, encoded := range reply.Val() {
		if err := json.Unmarshal([]byte(encoded), &entries[i]); err != nil {
			return nil, fmt.Errorf("a recorded action cannot be read: %w", err)
		}
	}
	return entries, nil
}

func storeError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", idem.ErrStore, err)
}
