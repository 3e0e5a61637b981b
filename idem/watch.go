package idem

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"time"
)

// ErrNotWatcher means that another replica has the watch, or that this one has
// lost it: to a successor, or to a wipe that also took what it had restored.
var ErrNotWatcher = errors.New("this replica does not hold the watch")

// evictionRebuilds is the least time between two rebuilds that evictions cause. A
// Redis that evicts all the time would otherwise use up Stripe's rate limit.
const evictionRebuilds = time.Hour

var (
	// A turn taken before Redis restarted is not waited for, since requests are.
	takeWatch = ledgerScript(`
local turn = redis.call('HMGET', control, 'watcher', 'watcher_until', 'watcher_on', 'progress')
if turn[1] ~= arg.token and (tonumber(turn[2]) or 0) > now and (turn[3] or redis_id()) == redis_id() then return {'stale'} end
redis.call('HSET', control, 'watcher', arg.token, 'watcher_until', digits(now + tonumber(arg.term)), 'watcher_on', redis_id())
local evicted = trust() == 'evicted'
if evicted and now >= (tonumber(redis.call('HGET', control, 'evicted_at')) or 0) + tonumber(arg.rebuild_every) then
  redis.call('HDEL', control, 'complete', 'evictions')
  redis.call('HSET', control, 'evicted_at', digits(now), 'total_on', redis_id())
end
if trust() == '' then
  redis.call('HSETNX', control, 'ledger_id', arg.token)
  redis.call('HSETNX', control, 'evictions', evictions())
end
local number = digits(redis.call('HINCRBY', control, 'turns', 1))
return {'ok', turn[4] or '', trust(), redis_id(), number, redis.call('HGET', control, 'ledger_id') or '', evicted and '1' or ''}`)

	setIfWatcher = ledgerScript(`
if redis.call('HGET', control, 'watcher') ~= arg.token then return {'stale'} end
redis.call('HSET', control, unpack(ARGV, 8))
return {'ok'}`)
)

// Watch is one replica's turn at the background work.
type Watch struct {
	// Progress is what the last watcher saved. The ledger does not look inside.
	Progress []byte
	// Complete is false while the ledger needs rebuilding.
	Complete bool
	// CatchingUp means that a complete ledger may lack its last writes, because
	// Redis has restarted, failed over or been restored. Saving it as complete
	// ends that.
	CatchingUp bool
	// RedisID changes when Redis restarts or fails over.
	RedisID string
	// Number counts the turns taken on this ledger, so it goes back only if Redis does.
	Number int64
	// LedgerID is chosen when a ledger is first built, so it changes after a wipe.
	// It is empty in one that version 0.1.0 built.
	LedgerID string

	machine *Machine
	token   string
}

// TakeWatch starts a turn of at most term, or fails with ErrNotWatcher.
func (m *Machine) TakeWatch(ctx context.Context, term time.Duration) (*Watch, error) {
	token := rand.Text()
	reply, err := m.runVerified(ctx, takeWatch, []string{m.ledger.controlKey()}, "token", token, "term", term.Milliseconds(), "rebuild_every", evictionRebuilds.Milliseconds())
	if err != nil {
		return nil, err
	}
	if reply[0] != "ok" {
		return nil, ErrNotWatcher
	}
	if reply[6] != "" {
		m.ledger.cfg.OnIncident(Evicted)
	}
	number, _ := strconv.ParseInt(reply[4], 10, 64) // HINCRBY wrote it
	return &Watch{
		Progress: []byte(reply[1]), Complete: reply[2] != "", CatchingUp: reply[2] == trustCatchingUp,
		RedisID: reply[3], Number: number, LedgerID: reply[5], machine: m, token: token,
	}, nil
}

// Save stores progress for the next turn, and marks the ledger complete if
// asked to. It does so only if this turn's token is still in Redis, which
// proves that nothing restored under it has been wiped since.
func (w *Watch) Save(ctx context.Context, progress []byte, complete bool) error {
	fields := []any{"progress", progress}
	if complete {
		fields = append(fields, "complete", "1", "complete_on", w.RedisID)
		if !w.Complete {
			fields = append(fields, "rebuilt_at", w.machine.ledger.Now().UnixMilli())
		} else {
			fields = append(fields, "caught_up_at", w.machine.ledger.Now().UnixMilli())
		}
	}
	return w.set(ctx, fields...)
}

// TrustTotal records that today's refunds have been restored, so that the daily
// limit can be applied before the rest are.
func (w *Watch) TrustTotal(ctx context.Context) error { return w.set(ctx, "total_on", w.RedisID) }

// CatchUp stores progress, and sets CatchingUp for a cause that RedisID does not
// show, such as a backup loaded into a running Redis. A precaution is for when
// nothing shows a loss, and nothing rules one out.
func (w *Watch) CatchUp(ctx context.Context, progress []byte, precaution bool) error {
	fields := []any{"progress", progress, "total_on", ""}
	switch {
	case !precaution:
		fields = append(fields, "complete_on", "")
	case !w.CatchingUp:
		fields = append(fields, "complete_on", "perhaps "+w.RedisID)
	}
	w.CatchingUp = true
	return w.set(ctx, fields...)
}

// End lets any replica take the next turn. Failing that, the term runs out.
func (w *Watch) End(ctx context.Context) {
	_ = w.set(context.WithoutCancel(ctx), "watcher_until", "0")
}

func (w *Watch) set(ctx context.Context, fields ...any) error {
	reply, err := w.machine.runVerified(ctx, setIfWatcher, []string{w.machine.ledger.controlKey()}, append([]any{"token", w.token}, fields...)...)
	if err == nil && reply[0] != "ok" {
		return ErrNotWatcher
	}
	return err
}

// Report is for a loss that only the watcher's own memory shows.
func (w *Watch) Report(loss Incident) { w.machine.ledger.cfg.OnIncident(loss) }

// RebuildWanted receives when a request is waiting for the rebuild.
func (l *Ledger) RebuildWanted() <-chan struct{} { return l.incomplete }

// A request waits a little for the rebuild, which is often quicker than a retry.
// Chargeless gives get_operation 5 s, and a refund 20.
const waitForComplete, waitForTotal = 1500 * time.Millisecond, 4500 * time.Millisecond

// await wakes the watcher, and reports whether ready came to hold in time.
func (m *Machine) await(ctx context.Context, patience time.Duration, ready func(control) bool) bool {
	select {
	case m.ledger.incomplete <- struct{}{}:
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(50 * time.Millisecond):
		}
		if c, err := m.readControl(ctx); err == nil && ready(c) {
			return true
		}
	}
}

func (m *Machine) awaitTotal(ctx context.Context) bool {
	return m.await(ctx, waitForTotal, func(c control) bool { return c.totalKnown })
}

// getComplete is Get with a short wait for the rebuild.
func (m *Machine) getComplete(ctx context.Context, key string, args ...any) (Record, error) {
	r, err := m.get(ctx, key, args...)
	if errors.Is(err, ErrRebuilding) && m.await(ctx, waitForComplete, func(c control) bool { return c.trust == trustComplete }) {
		return m.get(ctx, key, args...)
	}
	return r, err
}
