package server

import (
	"context"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/alert"
	"stripe-provider/internal/ops/lookup"
	"stripe-provider/internal/parallel"
	"stripe-provider/mapping"
)

func (p *Parts) onCall(endpoint string, status int, took time.Duration) {
	p.metrics.stripeCall(endpoint, status, took)
	p.refusals.answered(endpoint, status)
}

// publishBlockers keeps the overview told of what this replica sees.
func (p *Parts) publishBlockers(ctx context.Context) {
	step := func(ctx context.Context) error {
		return p.Finder.Publish(ctx, lookup.Blockers{KeyRefused: p.refusals.cause(), WrongAccount: p.Machine.OnWrongAccount()})
	}
	parallel.Loop{Name: "telling the overview what stops refunds", Log: p.cfg.Log, Every: time.Second, Step: parallel.Whole(step)}.Run(ctx)
}

func (p *Parts) onDenied(endpoint, cause string) {
	p.refusals.refused(endpoint, cause)
	p.metrics.keyRefusals.Inc()
	p.Alerts.Raise(deniedAlert(cause))
}

func (p *Parts) onChange(change idem.Change, r idem.Record) {
	p.metrics.ledgerChange(change, r)
	p.Tasks.Notify(change, r)
	if a, needed := alert.OfChange(change, r, p.Ledger.Now()); needed {
		p.Alerts.Raise(a)
	}
	if change == idem.Moved && r.Refusal != nil && r.Refusal.Code == contract.DailyLimit {
		p.Alerts.Raise(p.limitAlert("refused", r.Request.Amount.Currency, p.Ledger.Now(),
			"The daily refund limit has refused a refund of "+mapping.FormatMoney(r.Request.Amount)+". Each one that does not fit becomes a task for your team."))
	}
}

func (p *Parts) onIncident(incident idem.Incident) {
	switch incident {
	case idem.WritesLost:
		p.metrics.ledgerLosses.Inc()
		p.Alerts.Raise(writesLostAlert)
	case idem.LedgerLost:
		p.metrics.ledgerLosses.Inc()
		p.Alerts.Raise(ledgerLostAlert)
	case idem.Evicted:
		p.metrics.ledgerLosses.Inc()
		p.Alerts.Raise(evictedAlert)
	case idem.WrongAccount:
		p.metrics.wrongAccount.Inc()
		p.Alerts.Raise(wrongAccountAlert)
	}
}

const checkPause = "If every replica restarted, a pause may have been lost too: pause again if you had."

var (
	evictedAlert = alert.Alert{
		ID: "evicted",
		Text: "Redis has evicted keys, which may have been records of the ledger. What executed is restored from Stripe, at most once an hour, " +
			"and until then a key with no record is answered 503. Set maxmemory-policy to noeviction, and run: stripe-provider doctor",
		Repeat: time.Hour,
	}
	ledgerLostAlert = alert.Alert{
		ID:     "ledger-lost",
		Text:   "Redis has lost the ledger. What executed is being restored from Stripe; refusals and keys in doubt are gone. " + checkPause,
		Repeat: time.Hour,
	}
	writesLostAlert = alert.Alert{
		ID: "writes-lost",
		Text: "Redis has lost writes, as after a restore or a failover. What executed is being restored from Stripe. " +
			"Recent refusals and keys in doubt may be gone. " + checkPause,
		Repeat: 10 * time.Minute,
	}
	wrongAccountAlert = alert.Alert{
		ID: "wrong-account",
		Text: "STRIPE_API_KEY opens another account than the one that this ledger was built from. " +
			"Nothing is sent, and refunds, cancellations and polls are answered 503. Run: stripe-provider doctor",
		Repeat: time.Hour,
	}
)

func deniedAlert(cause string) alert.Alert {
	return alert.Alert{
		ID:     "stripe-denied:" + cause,
		Text:   "Stripe refuses our API key (" + cause + "). Calls that need it answer 503. Run: stripe-provider doctor",
		Repeat: time.Hour,
	}
}

func redisAlert(err error) alert.Alert {
	cause := "it does not answer"
	switch {
	case redis.IsOOMError(err):
		cause = "it is full"
	case redis.IsReadOnlyError(err):
		cause = "it is a read-only replica"
	case redis.HasErrorPrefix(err, "MISCONF"):
		cause = "it cannot write to its disk"
	case redis.IsNoReplicasError(err):
		cause = "it has too few replicas"
	case redis.IsAuthError(err), redis.IsPermissionError(err):
		cause = "it refuses our user or password"
	}
	return alert.Alert{
		ID:     "redis-down",
		Text:   "Redis takes no writes: " + cause + ". Refunds, cancellations and events are answered 503. Run: stripe-provider doctor",
		Repeat: time.Hour,
	}
}

const (
	redisCheckInterval = 5 * time.Second
	// redisFailures in a row outlast a routine restart or failover.
	redisFailures = 3
)

// redisMonitor alerts when Redis takes no writes. Every other alert is queued
// in Redis, so this one is posted directly, by each replica that is affected.
type redisMonitor struct {
	ledger *idem.Ledger
	alerts *alert.Sender
	log    *slog.Logger

	failures  int
	nextAlert time.Time
}

func (m *redisMonitor) run(ctx context.Context) {
	step := func(ctx context.Context) (bool, error) {
		m.check(ctx, time.Now())
		return false, nil
	}
	parallel.Loop{Name: "checking Redis", Log: m.log, Every: redisCheckInterval, Step: step}.Run(ctx)
}

func (m *redisMonitor) check(ctx context.Context, now time.Time) {
	_, err := m.ledger.Status(ctx)
	if err == nil || ctx.Err() != nil {
		m.failures = 0
		return
	}
	m.failures++
	if m.failures < redisFailures || now.Before(m.nextAlert) {
		return
	}
	a := redisAlert(err)
	m.nextAlert = now.Add(a.Repeat)
	if _, err := m.alerts.PostNow(ctx, a); err != nil {
		m.nextAlert = now.Add(time.Minute)
	}
}
