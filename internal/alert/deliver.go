package alert

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

const (
	postTimeout = 10 * time.Second
	// leaseTime outlasts a post by more than replicas' clocks should differ.
	leaseTime = time.Minute

	minWait = 5 * time.Second
	maxWait = 15 * time.Minute
	// giveUpAfter leaves a weekend to fix a webhook that was revoked.
	giveUpAfter = 72 * time.Hour
)

// deliverDue stops at the first failure: the webhook is likely to fail the next
// alert too, and the one that failed has gone to the back of the queue.
func (s *Sender) deliverDue(ctx context.Context) error {
	if s.webhook.url == "" {
		return nil
	}
	for range maxQueued {
		l, found, err := s.queue.claim(ctx, s.now())
		if !found {
			return err
		}
		if err := s.deliver(ctx, l); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sender) deliver(ctx context.Context, l lease) error {
	var m message
	if json.Unmarshal([]byte(l.stored), &m) != nil || m.Text == "" {
		m.Text = "An alert was raised but cannot be read. Look in the log for " + l.id
	}
	answer, failure := s.webhook.post(ctx, m)

	// A delivery that went unrecorded would be made again.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalWriteTimeout)
	defer cancel()
	now := s.now()
	age := now.Sub(m.RaisedAt)
	switch {
	case failure == nil:
		s.log.InfoContext(ctx, "alert delivered", "alert_id", l.id)
		return s.queue.removeIfSame(ctx, l)
	case age >= giveUpAfter:
		s.log.ErrorContext(ctx, "alert given up", "alert_id", l.id, "cause", failure)
		return errors.Join(failure, s.queue.removeIfSame(ctx, l))
	default:
		// Waiting as long again as it has waited so far doubles the delay, with no count to keep.
		wait := min(max(age, answer.retryAfter, minWait), maxWait)
		return errors.Join(failure, s.queue.postponeIfHeld(ctx, l, now.Add(wait)))
	}
}
