package audit

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// A token is held for longer than an action takes, and its result for as long as a page may stay open.
	heldFor, resultKept = 30 * time.Second, 7 * 24 * time.Hour
	running             = "running"
)

// Once calls do, unless it has succeeded under this token before: it then returns the
// same result. While another call is running it, on any replica, Once waits.
func (l *Log) Once(ctx context.Context, token string, do func() (result string, _ error)) (string, error) {
	name := fmt.Sprintf("%s:once:%x", l.cfg.Namespace, sha256.Sum256([]byte(token)))
	for {
		ours, err := l.cfg.Redis.SetNX(ctx, name, running, heldFor).Result()
		if err != nil {
			return "", storeError(err)
		}
		if ours {
			break
		}
		switch result, err := l.cfg.Redis.Get(ctx, name).Result(); {
		case errors.Is(err, redis.Nil): // the other call has just failed
		case err != nil || result != running:
			return result, storeError(err)
		default:
			time.Sleep(50 * time.Millisecond)
		}
	}
	result, err := do()
	if err != nil {
		l.cfg.Redis.Del(ctx, name)
		return "", err
	}
	l.cfg.Redis.Set(ctx, name, result, resultKept) // it is done, whether or not this is stored
	return result, nil
}
