package idem

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// What prelude.lua's trust returns of a ledger that has been rebuilt.
const trustComplete, trustCatchingUp = "complete", "catching_up"

// control is what the ledger keeps beside its records.
type control struct {
	trust                           string
	totalKnown                      bool
	pausedAt, rebuiltAt, caughtUpAt time.Time
}

// The SET changes nothing, and fails on a Redis that is full or is a replica.
var readControl = redis.NewScript(preludeLua + `
redis.call('SET', KEYS[2], '', 'XX')
local times = redis.call('HMGET', control, 'paused', 'rebuilt_at', 'caught_up_at')
return {'ok', trust(), total_known() and '1' or '', times[1] or '', times[2] or '', times[3] or ''}`)

func (l *Ledger) readControl(ctx context.Context) (control, error) {
	reply, err := l.run(ctx, readControl, []string{l.controlKey(), l.cfg.Namespace + ":never-set"})
	if err != nil {
		return control{}, err
	}
	return control{
		trust: reply[1], totalKnown: reply[2] != "",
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
	// CatchingUp means that a complete ledger is being checked for lost writes.
	// Until then, too, a key with no record may have executed.
	CatchingUp bool
	// PausedAt is zero unless the pause is stored in Redis.
	PausedAt time.Time
	// RebuiltAt is when the ledger was last built from nothing, if that is known.
	RebuiltAt time.Time
}

// Status reads the ledger's Status. It fails if Redis takes no writes.
func (l *Ledger) Status(ctx context.Context) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	c, err := l.readControl(ctx)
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
		return Status{}, storeError(err)
	}
	for i := range open {
		open[i].Count = counts[i].Val()
		for _, first := range firsts[i].Val() {
			open[i].Oldest = time.UnixMilli(int64(first.Score)).UTC()
		}
	}
	return Status{
		Complete: c.trust != "", CatchingUp: c.trust == trustCatchingUp, Paused: l.paused(c), Open: open,
		PausedAt: c.pausedAt, RebuiltAt: c.rebuiltAt,
	}, nil
}

// resendGrace lets two of Chargeless's polls try a cancellation again before it
// counts as stuck, or is fenced.
const resendGrace = time.Hour

// Stuck reports whether r is in doubt, and no automatic step has settled it in time.
func (l *Ledger) Stuck(r Record) bool {
	closed := l.windowEnd(r)
	awaitsResend := r.resendable() && r.sentAt.Before(closed) && r.readAt.Before(closed.Add(resendGrace))
	return r.State == Sent && (r.halted || l.windowClosed(r) && !awaitsResend)
}

// WhyOpen says in a sentence what an open key is waiting for.
func (l *Ledger) WhyOpen(r Record) string {
	late, young := l.windowClosed(r), r.readAt.Before(r.ReceivedAt.Add(keyLifetime))
	switch {
	case r.State == Pending:
		return "The refund exists and has not settled. It is checked again until it does."
	case !r.State.Open():
		return ""
	case r.leased():
		return "An attempt is running."
	case r.State == Claimed && late:
		return "Nothing was sent, and the send window has closed. It will be refused when it is next checked."
	case r.State == Claimed:
		return "Nothing was sent yet. Chargeless's next retry or poll runs it, unless there is a pause."
	case r.AwaitsApproval:
		return "It waits for approval at the processor, or may. It is not sent again, and an approved request runs by itself."
	case r.sendBeatFence:
		return "A send reached the processor, and no stamp shows. A person must read its result in the processor's request log."
	case r.halted:
		return "The processor knows this key with other parameters, so it is not sent again. A person must find out what ran."
	case late && young && r.resendable():
		return "A send may have run, and no stamp was found. Chargeless's next poll sends the cancellation again, unless a guard stops it."
	case late && young && r.fences < maxFences:
		return "A send may have run, no stamp was found, and the send window has closed. It is refused once a fence proves that it cannot run."
	case late:
		return "A send may have run, no stamp was found, and the send window has closed. It stays in doubt until a stamp appears or a person resolves it."
	default:
		return "A send may have run. Chargeless's next retry or poll looks for its stamp, then sends the same key again."
	}
}
