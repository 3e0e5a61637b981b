package audit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"stripe-provider/idem"
)

// MaxText is the most characters in a note or a reason.
const MaxText = 2000

// Why an action was not carried out.
var (
	ErrNoText   = errors.New("the text is empty")
	ErrLongText = fmt.Errorf("the text is longer than %d characters", MaxText)
	ErrNoKey    = errors.New("the ledger has no such key")
)

// ErrNotRecorded means that the action was carried out, and its entry is missing.
var ErrNotRecorded = errors.New("it was done, but who did it and why could not be recorded")

func notRecorded(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrNotRecorded, err)
}

// clean returns text as it is stored. A browser sends a line break as CR LF.
func clean(text string) (string, error) {
	text = strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n"))
	if utf8.RuneCountInString(text) > MaxText {
		return "", ErrLongText
	}
	return text, nil
}

// Required returns a text that may not be empty, as it is stored.
func Required(text string) (string, error) {
	text, err := clean(text)
	if err == nil && text == "" {
		return "", ErrNoText
	}
	return text, err
}

// Note adds a note to a key that the ledger holds.
func (l *Log) Note(ctx context.Context, by Actor, key, text string) error {
	text, err := Required(text)
	if err != nil {
		return err
	}
	r, err := l.ledger.Get(ctx, key)
	if err != nil {
		return err
	}
	if r.State == "" {
		return ErrNoKey
	}
	return l.add(ctx, Entry{Action: Noted, Actor: by, Key: key, Text: text, ClosesNothing: true})
}

// SetPaused pauses or resumes every replica, and returns the ledger's status afterwards.
func (l *Log) SetPaused(ctx context.Context, by Actor, paused bool, reason string) (idem.Status, error) {
	return l.setPaused(ctx, by, paused, reason, func() error { return l.ledger.SetPaused(ctx, paused) })
}

// SetPausedIfUnchanged is SetPaused, but fails with idem.ErrPauseChanged unless the
// pause in force is the one that was seen. The zero time is no pause.
func (l *Log) SetPausedIfUnchanged(ctx context.Context, by Actor, paused bool, reason string, seen time.Time) (idem.Status, error) {
	return l.setPaused(ctx, by, paused, reason, func() error { return l.ledger.SetPausedIfUnchanged(ctx, paused, seen) })
}

func (l *Log) setPaused(ctx context.Context, by Actor, paused bool, reason string, set func() error) (idem.Status, error) {
	reason, err := clean(reason)
	if err != nil {
		return idem.Status{}, err
	}
	if err := set(); err != nil {
		return idem.Status{}, err
	}
	status, err := l.ledger.Status(ctx)
	if err != nil {
		return status, notRecorded(err)
	}
	e := Entry{Action: Resumed, Actor: by, Text: reason}
	if paused {
		e.Action, e.At = Paused, status.PausedAt // which ties the entry to this pause
	}
	return status, notRecorded(l.add(ctx, e))
}

// PauseOf returns the entry of the pause that status shows. It is nil if there
// is no pause, or if the pause comes from a setting or was not recorded.
func (l *Log) PauseOf(ctx context.Context, status idem.Status) (*Entry, error) {
	entries, err := decode(l.cfg.Redis.ZRevRange(ctx, l.keyFor(""), 0, 9))
	for _, e := range entries {
		if e.Action == Paused && e.At.Equal(status.PausedAt) {
			return &e, nil
		}
	}
	return nil, err
}

// Resolution is an operator's word that a key in doubt never ran.
type Resolution struct {
	Key, Reason string
	// ApprovalClosed adds that its approval request at Stripe was rejected or has expired.
	ApprovalClosed bool
}

// Resolve closes a key in doubt, as idem.Machine.Resolve does. The record is
// refused, unless Stripe shows that the key did execute.
func (l *Log) Resolve(ctx context.Context, by Actor, machine *idem.Machine, word Resolution) (idem.Record, error) {
	reason, err := clean(word.Reason)
	if err != nil {
		return idem.Record{}, err
	}
	r, err := machine.Resolve(ctx, word.Key, word.ApprovalClosed)
	if err != nil {
		return r, err
	}
	return r, notRecorded(l.add(ctx, Entry{Action: Resolved, Actor: by, Key: word.Key, Text: reason, ApprovalClosed: word.ApprovalClosed}))
}
