package server

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/internal/alert"
)

// Anyone can send a wrong signature, so it takes several to raise an alert, which quotes nothing of them.
const enoughRejections, rejectionsWithin = 5, 15 * time.Minute

// rejections holds the settings that this replica's newest wrong signatures were checked
// against. A stranger's request only adds to it, and so costs no call to Redis.
type rejections struct {
	mu       sync.Mutex
	settings []string
}

func (r *rejections) add(settings string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.settings = append(r.settings[max(0, len(r.settings)-enoughRejections+1):], settings)
}

func (r *rejections) take() (settings []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	settings, r.settings = r.settings, nil
	return settings
}

// checkRejections counts this replica's wrong signatures with those of the others.
func (p *Parts) checkRejections(ctx context.Context, now time.Time) error {
	taken, key := p.rejections.take(), p.cfg.Ledger.Namespace+":wrong-signatures"
	if len(taken) == 0 {
		return nil
	}
	var newest *redis.StringSliceCmd
	if _, err := p.cfg.Ledger.Redis.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, settings := range taken {
			pipe.LPush(ctx, key, fmt.Sprint(now.Unix(), " ", settings))
		}
		pipe.LTrim(ctx, key, 0, enoughRejections-1)
		pipe.Expire(ctx, key, rejectionsWithin)
		newest = pipe.LRange(ctx, key, 0, -1)
		return nil
	}); err != nil {
		return err
	}
	var toCheck []string
	for _, entry := range newest.Val() {
		seconds, settings, _ := strings.Cut(entry, " ")
		if at, _ := strconv.ParseInt(seconds, 10, 64); now.Sub(time.Unix(at, 0)) < rejectionsWithin {
			toCheck = append(toCheck, settings)
		}
	}
	if len(toCheck) == enoughRejections {
		slices.Sort(toCheck)
		p.Alerts.Raise(alert.Alert{
			ID: "wrong-signatures", Repeat: time.Hour,
			Text: "Five requests in 15 minutes were rejected, as for a wrong signature. Chargeless does not send a rejected request again. Check " +
				strings.Join(slices.Compact(toCheck), "; and ") + ". If those are right, it was a stranger or a run of the check command.",
		})
	}
	return nil
}
