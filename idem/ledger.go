package idem

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	// ErrStore wraps a failure of Redis. A write that fails so may have applied.
	ErrStore = errors.New("the ledger is unreachable")
	// ErrOutOfTime goes with ErrStore when the caller's own deadline ended the call.
	ErrOutOfTime = errors.New("our own time for this ran out before the ledger could be asked")
	// ErrRebuilding means that the answer depends on records that may have
	// been lost and are not yet restored.
	ErrRebuilding = errors.New("the ledger is being rebuilt")
)

// Change is why Config.Notify was called.
type Change int

// The changes.
const (
	// Moved means that the record entered its State.
	Moved Change = iota + 1
	// Stuck means that the key is in doubt and only a person can help.
	Stuck
	// Contradicted means that the processor holds a stamp of this key that its
	// record does not account for.
	Contradicted
	// FollowUpFailing means that one of the record's follow-ups has failed, or
	// has been tried several times and is still waiting.
	FollowUpFailing
	// ActionRequired means that a refund waits for the customer's bank details. A
	// record that had Succeeded stays so.
	ActionRequired
)

// Incident is why Config.OnIncident was called.
type Incident int

// The incidents.
const (
	// WritesLost means that Redis has gone back to an earlier moment.
	WritesLost Incident = iota + 1
	// WrongAccount goes with ErrWrongAccount.
	WrongAccount
	// LedgerLost means that Redis has lost a ledger that was complete.
	LedgerLost
	// Evicted means that Redis has evicted keys, which may have been records.
	Evicted
)

// Config sets up a Ledger. Redis and Namespace are required.
type Config struct {
	Redis redis.UniversalClient
	// Namespace starts every Redis key. On a Cluster it must hold a hash tag.
	Namespace string
	// SendWindow is how long after its first receipt a key may be sent. Later,
	// staff may have done the work by hand. The default is 15 minutes.
	SendWindow time.Duration
	// Retention is how long a settled record is kept after its last change. The
	// default is 90 days.
	Retention time.Duration
	// Paused pauses this replica whatever Redis says.
	Paused bool
	// DailyLimits, unless nil, caps the refunds of a UTC day in minor units
	// by currency. A currency that it does not list has no allowance.
	DailyLimits map[string]int64
	// Notify, if set, is called for changes that this replica makes or notices. It
	// must not block.
	Notify func(Change, Record)
	// OnIncident is Notify for what befalls the whole ledger.
	OnIncident func(Incident)
	// Now, if set, replaces both Redis's clock and the process's.
	Now func() time.Time
}

// Ledger stores one record per key. Anyone may read it, and pause it. Only a
// Machine changes a record, since only a Machine knows whose account it reads.
type Ledger struct {
	cfg Config
	// incomplete wakes the watcher when a request needs the rebuild.
	incomplete chan struct{}
	// sawPause is when the pause that this replica last saw began, in Unix milliseconds.
	sawPause atomic.Int64
}

// NewLedger returns a Ledger. It does not connect.
func NewLedger(cfg Config) *Ledger {
	if cfg.Notify == nil {
		cfg.Notify = func(Change, Record) {}
	}
	if cfg.OnIncident == nil {
		cfg.OnIncident = func(Incident) {}
	}
	if cfg.SendWindow <= 0 {
		cfg.SendWindow = 15 * time.Minute
	}
	if cfg.Retention <= 0 {
		cfg.Retention = 90 * 24 * time.Hour
	}
	return &Ledger{cfg: cfg, incomplete: make(chan struct{}, 1)}
}

func (l *Ledger) recordKey(key string) string  { return l.cfg.Namespace + ":op:" + key }
func (l *Ledger) indexKey(s State) string      { return l.cfg.Namespace + ":state:" + string(s) }
func (l *Ledger) unknownKey(key string) string { return l.cfg.Namespace + ":unknown:" + key }
func (l *Ledger) controlKey() string           { return l.cfg.Namespace + ":control" }
func (l *Ledger) totalsKey() string            { return l.cfg.Namespace + ":totals" }
func (l *Ledger) followUpsKey() string         { return l.cfg.Namespace + ":follow-ups" }

// Now is the time by Config.Now, or else by the process's clock.
func (l *Ledger) Now() time.Time {
	if l.cfg.Now != nil {
		return l.cfg.Now()
	}
	return time.Now()
}

// farFuture is after every time in the ledger, though Redis's clock be ahead of ours.
func (l *Ledger) farFuture() time.Time { return l.Now().AddDate(1, 0, 0) }

// Config returns l's settings, with the defaults filled in.
func (l *Ledger) Config() Config { return l.cfg }

// read decodes a record's hash as of a time. A claim that stored no window has today's.
func (l *Ledger) read(key string, fields map[string]string, at time.Time) (Record, error) {
	r, err := decode(key, fields)
	r.readAt, r.windowEnd = at, r.ReceivedAt.Add(cmp.Or(r.sendWindow, l.cfg.SendWindow))
	return r, err
}

// Get returns key's record, whose State is empty if there is none. It fails
// with ErrRebuilding rather than say so of a key that may have been lost.
func (l *Ledger) Get(ctx context.Context, key string) (Record, error) { return l.get(ctx, l.run, key) }

func (m *Machine) get(ctx context.Context, key string, args ...any) (Record, error) {
	return m.ledger.get(ctx, m.runVerified, key, args...)
}

func (l *Ledger) get(ctx context.Context, run runner, key string, args ...any) (Record, error) {
	r, complete, err := l.runPut(ctx, run, key, args...)
	if err == nil && r.State == "" && !complete {
		err = ErrRebuilding
	}
	return r, err
}
