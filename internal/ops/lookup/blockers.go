package lookup

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// Blockers are what stops refunds and only a replica can see. Any replica that sees
// one says so in Redis, again and again, so that every console shows it until it ends.
type Blockers struct {
	// KeyRefused is Stripe's cause for refusing the API key, if it does.
	KeyRefused   string
	WrongAccount bool
}

// blockersLast outlasts a few turns of the loop that publishes them.
const blockersLast = 5 * time.Second

func (f *Finder) keyRefusedKey() string   { return f.ledgerCfg.Namespace + ":blocker:api-key" }
func (f *Finder) wrongAccountKey() string { return f.ledgerCfg.Namespace + ":blocker:account" }

// Publish has the overview show this replica's blockers for some seconds.
func (f *Finder) Publish(ctx context.Context, b Blockers) error {
	_, err := f.redis.Pipelined(ctx, func(p redis.Pipeliner) error {
		if b.KeyRefused != "" {
			p.Set(ctx, f.keyRefusedKey(), b.KeyRefused, blockersLast)
		}
		if b.WrongAccount {
			p.Set(ctx, f.wrongAccountKey(), "1", blockersLast)
		}
		return nil
	})
	return err
}

func (f *Finder) blockers(ctx context.Context) (b Blockers, _ error) {
	values, err := f.redis.MGet(ctx, f.keyRefusedKey(), f.wrongAccountKey()).Result()
	if err != nil {
		return b, err
	}
	b.KeyRefused, _ = values[0].(string)
	b.WrongAccount = values[1] != nil
	return b, nil
}
