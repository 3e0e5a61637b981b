package stripeapi

import (
	"context"
	"errors"
	"time"

	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/mapping"
)

const (
	maxTries = 5
	// firstRetry doubles with each try.
	firstRetry = 250 * time.Millisecond
)

type retriesKey struct{}

// WithRetries makes each read under ctx try again after a 5xx or a network
// failure. It is for long commands, which one failed page should not end.
func WithRetries(ctx context.Context) context.Context {
	return context.WithValue(ctx, retriesKey{}, true)
}

// awaitRetry reports whether a read that ended in err is to be made again, and
// returns when it may be. Chargeless retries its own reads.
func awaitRetry(ctx context.Context, err error, tries int) bool {
	switch {
	case tries == maxTries, errors.Is(err, errLargeAnswer):
		return false
	case HasVerdict(err, mapping.Throttled): // The limiter does the waiting.
		return callsOf(ctx).caller.Priority == ratelimit.Background
	case HasVerdict(err, mapping.Indeterminate), HasVerdict(err, mapping.NotSent):
		if ctx.Value(retriesKey{}) == nil {
			return false
		}
		select {
		case <-time.After(firstRetry << (tries - 1)):
			return true
		case <-ctx.Done():
		}
	}
	return false
}
