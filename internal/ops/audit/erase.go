package audit

import (
	"context"
	"encoding/json"

	"github.com/redis/go-redis/v9"

	"stripe-provider/internal/printable"
)

// MaskEmail masks an email in every note and reason, and returns how many held it.
func (l *Log) MaskEmail(ctx context.Context, email string) (masked int, _ error) {
	stored := l.cfg.Redis.ZRange(ctx, l.allKey(), 0, -1)
	entries, err := decode(stored)
	if err != nil {
		return 0, err
	}
	for i, e := range entries {
		text := printable.MaskEmail(e.Text, email)
		if text == e.Text {
			continue
		}
		e.Text = text
		encoded, _ := json.Marshal(e) // it was just decoded
		if _, err := l.cfg.Redis.TxPipelined(ctx, func(p redis.Pipeliner) error {
			for _, key := range []string{l.allKey(), l.keyFor(e.Key)} {
				p.ZRem(ctx, key, stored.Val()[i])
				p.ZAdd(ctx, key, redis.Z{Score: float64(e.At.UnixMicro()), Member: encoded})
			}
			return nil
		}); err != nil {
			return masked, storeError(err)
		}
		masked++
	}
	return masked, nil
}
