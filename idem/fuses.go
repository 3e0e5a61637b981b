package idem

import (
	"context"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
)

// SetPaused pauses or resumes every replica. While paused nothing is sent: a
// new key is refused for good, and an open one is only looked up.
func (l *Ledger) SetPaused(ctx context.Context, paused bool) error {
	if paused {
		return storeError(l.cfg.Redis.HSet(ctx, l.controlKey(), "paused", l.now().UnixMilli()).Err())
	}
	return storeError(l.cfg.Redis.HDel(ctx, l.controlKey(), "paused").Err())
}

// wouldAdmit tells a dry run what put.lua would say to a send, without
// taking a share of the limit.
func (l *Ledger) wouldAdmit(ctx context.Context, request contract.Mutation) error {
	status, err := l.Status(ctx)
	if err != nil {
		return err
	}
	amount := request.Amount
	room := l.cfg.DailyLimits[amount.Currency] - amount.AmountMinor
	switch {
	case status.Paused:
		return refusalError(refusalPaused)
	case l.cfg.DailyLimits == nil || request.Kind != contract.KindRefund:
		return nil
	case room < 0:
		return refusalError(refusalLimit)
	case !status.Complete && !l.awaitRebuild(ctx):
		return ErrRebuilding
	}
	const secondsPerDay = 24 * 60 * 60
	total := fmt.Sprintf("%d:%s", l.now().Unix()/secondsPerDay, amount.Currency)
	spent, err := l.cfg.Redis.HGet(ctx, l.totalsKey(), total).Int64()
	if err != nil && !errors.Is(err, redis.Nil) {
		return storeError(err)
	}
	if spent > room {
		return refusalError(refusalLimit)
	}
	return nil
}
