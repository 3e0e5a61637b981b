package idem

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"stripe-provider/contract"
)

// SetPaused pauses or resumes every replica. While paused nothing is sent: a
// new key is refused for good, and an open one is only checked for its stamp.
func (l *Ledger) SetPaused(ctx context.Context, paused bool) error {
	_, err := l.run(ctx, setPaused, []string{l.controlKey()}, "pause", paused)
	return err
}

// ErrPauseChanged means that someone else has paused or resumed meanwhile.
var ErrPauseChanged = errors.New("someone else has paused or resumed meanwhile")

// SetPausedIfUnchanged is SetPaused, unless Status.PausedAt is no longer seen.
func (l *Ledger) SetPausedIfUnchanged(ctx context.Context, paused bool, seen time.Time) error {
	reply, err := l.run(ctx, setPaused, []string{l.controlKey()}, "pause", paused, "seen", digitsIf(!seen.IsZero(), seen.UnixMilli()))
	if err == nil && reply[0] != "ok" {
		return ErrPauseChanged
	}
	return err
}

// A pause is dated after every earlier one, by which prelude.lua tells them apart.
var setPaused = ledgerScript(`
if arg.seen and arg.seen ~= (paused_at or '') then return {'stale'} end
local at = digits(math.max(now, pause_seen + 1, tonumber(paused_at) or 0))
redis.call('HSET', control, 'pause_seen', at)
paused_at = arg.pause == '1' and at
if paused_at then redis.call('HSET', control, 'paused', at) else redis.call('HDEL', control, 'paused') end
return {'ok'}`)

// wouldSend tells a dry run what put.lua would say to a send, without
// taking a share of the limit.
func (m *Machine) wouldSend(ctx context.Context, c control, request contract.Mutation) error {
	amount := request.Amount
	room := m.ledger.cfg.DailyLimits[amount.Currency] - amount.AmountMinor
	switch {
	case m.ledger.paused(c):
		return refusalError(refusalPaused)
	case m.ledger.cfg.DailyLimits == nil || request.Kind != contract.KindRefund:
		return nil
	case room < 0:
		return refusalError(refusalLimit)
	case !c.totalKnown && !m.awaitTotal(ctx):
		return ErrRebuilding
	}
	refunded, err := m.ledger.RefundedToday(ctx)
	if err == nil && refunded[amount.Currency] > room {
		return refusalError(refusalLimit)
	}
	return err
}

// RefundedToday returns what counts against the daily limit on this UTC day, in
// minor units by currency.
func (l *Ledger) RefundedToday(ctx context.Context) (map[string]int64, error) {
	ctx, cancel := withStoreTimeout(ctx)
	defer cancel()
	totals, err := l.cfg.Redis.HGetAll(ctx, l.totalsKey()).Result()
	const secondsPerDay = 24 * 60 * 60
	today, refunded := fmt.Sprintf("%d:", l.Now().Unix()/secondsPerDay), map[string]int64{}
	for name, total := range totals {
		if currency, found := strings.CutPrefix(name, today); found {
			refunded[currency], _ = strconv.ParseInt(total, 10, 64) // HINCRBY wrote it
		}
	}
	return refunded, storeError(ctx, err)
}
