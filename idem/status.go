package idem

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// What prelude.lua's trust returns of a ledger that has been rebuilt.
const trustComplete, trustCatchingUp, trustEvicted = "complete", "catching_up", "evicted"

// control is what the ledger keeps beside its records.
type control struct {
	trust                           string
	totalKnown                      bool
	precaution                      bool // it is catching up with no sign of a loss
	pausedAt, rebuiltAt, caughtUpAt time.Time
}

// The SET changes nothing, and fails on a Redis that is full or is a replica.
var readControl = ledgerScript(`
redis.call('SET', KEYS[2], '', 'XX')
local times = redis.call('HMGET', control, 'paused', 'rebuilt_at', 'caught_up_at', 'complete_on')
return {'ok', trust(), total_known() and '1' or '', times[1] or '', times[2] or '', times[3] or '',
  times[4] == 'perhaps ' .. redis_id() and '1' or ''}`)

func (m *Machine) readControl(ctx context.Context) (control, error) {
	return m.ledger.readControl(ctx, m.runVerified)
}

func (l *Ledger) readControl(ctx context.Context, run runner) (control, error) {
	reply, err := run(ctx, readControl, []string{l.controlKey(), l.cfg.Namespace + ":never-set"})
	if err != nil {
		return control{}, err
	}
	return control{
		trust: reply[1], totalKnown: reply[2] != "", precaution: reply[6] != "",
		pausedAt: millis(reply[3]), rebuiltAt: millis(reply[4]), caughtUpAt: millis(reply[5]),
	}, nil
}

func (l *Ledger) paused(c control) bool { return !c.pausedAt.IsZero() || l.cfg.Paused }

// Backlog is the keys in one open state.
type Backlog struct {
	State  State
	Count  int64
	Oldest time.Time // zero when there are none
}

// Status is the ledger as a whole.
type Status struct {
	// Complete is false in a new or wiped ledger until the rebuild ends.
	Complete bool
	Paused   bool
	Open     []Backlog
	// CatchingUp means that a complete ledger may have lost writes or evicted records.
	// Until it has been checked, too, a key with no record may have executed.
	CatchingUp bool
	// PausedAt is zero unless the pause is stored in Redis.
	PausedAt time.Time
	// RebuiltAt is when the ledger was last built from nothing, if that is known.
	RebuiltAt time.Time
}

// Status reads the ledger's Status. It fails if Redis takes no writes.
func (l *Ledger) Status(ctx context.Context) (Status, error) {
	ctx, cancel := withStoreTimeout(ctx)
	defer cancel()
	c, err := l.readControl(ctx, l.run)
	if err != nil {
		return Status{}, err
	}
	pipe := l.cfg.Redis.Pipeline()
	open := []Backlog{{State: Claimed}, {State: Sent}, {State: Pending}}
	var counts []*redis.IntCmd
	var firsts []*redis.ZSliceCmd
	for _, b := range open {
		counts = append(counts, pipe.ZCard(ctx, l.indexKey(b.State)))
		firsts = append(firsts, pipe.ZRangeWithScores(ctx, l.indexKey(b.State), 0, 0))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return Status{}, storeError(ctx, err)
	}
	for i := range open {
		open[i].Count = counts[i].Val()
		for _, first := range firsts[i].Val() {
			open[i].Oldest = time.UnixMilli(int64(first.Score)).UTC()
		}
	}
	return Status{
		Complete: c.trust != "", CatchingUp: c.trust == trustCatchingUp || c.trust == trustEvicted, Paused: l.paused(c), Open: open,
		PausedAt: c.pausedAt, RebuiltAt: c.rebuiltAt,
	}, nil
}
