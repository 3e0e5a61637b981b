package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/alert"
	"stripe-provider/internal/ops/reconcile"
	"stripe-provider/internal/parallel"
	"stripe-provider/mapping"
)

// What deploy/prometheus/alerts.yaml finds in the metrics also reaches the webhook, at the same thresholds.

const (
	conditionsEvery = 10 * time.Second
	// replicasAgreeWithin makes one alert of several replicas'. Were it longer than a condition
	// must last, it would silence the next time that the condition holds.
	replicasAgreeWithin = 10 * time.Minute
)

// conditionMonitor alerts once for each time that a condition has lasted long enough.
type conditionMonitor struct {
	*Parts
	now time.Time
	// since is when each condition that holds began to, by its alert's ID. It is zero once that is raised.
	since map[string]time.Time
}

func (p *Parts) monitorConditions(ctx context.Context) {
	m := &conditionMonitor{Parts: p, since: map[string]time.Time{}}
	step := func(ctx context.Context) error { return m.check(ctx, p.Ledger.Now()) }
	parallel.Loop{Name: "checking what needs a person", Log: p.cfg.Log, Every: conditionsEvery, Step: parallel.Whole(step)}.Run(ctx)
}

func (m *conditionMonitor) check(ctx context.Context, now time.Time) error {
	m.now = now
	m.checkTraffic()
	// Requests that are rejected for their timestamp count as neither errors nor wrong signatures.
	m.when(m.Account.Client().Skew().Abs() > time.Minute, 0, "clock",
		"This server's clock is over a minute from Stripe's. At five minutes, all of Chargeless's requests are rejected for good. Turn on NTP, and run: stripe-provider doctor")
	status, err := m.Ledger.Status(ctx)
	if err != nil { // redisMonitor says so, and the other conditions stand as they were
		return nil //nolint:nilerr // As above.
	}
	m.checkLedger(status)
	return errors.Join(m.checkRejections(ctx, now), m.checkDailyLimit(ctx), m.checkReconciled(ctx), m.checkInbox(ctx))
}

// when raises an alert once its condition has held for a time. Each replica does, and the first is sent.
func (m *conditionMonitor) when(holds bool, lasting time.Duration, id, text string) {
	since, began := m.since[id]
	switch {
	case !holds:
		delete(m.since, id)
	case !began:
		m.since[id] = m.now
		m.when(holds, lasting, id, text)
	case !since.IsZero() && m.now.Sub(since) >= lasting:
		m.since[id] = time.Time{}
		m.Alerts.Raise(alert.Alert{ID: id, Text: text, Repeat: replicasAgreeWithin})
	}
}

func (m *conditionMonitor) checkTraffic() {
	recent := m.traffic.recent(m.now)
	if m.overload.alerted(m.now.Add(-overloadAlert.Repeat)) { // which has said what to do about those
		recent.throttled = 0
	}
	m.when(20*(recent.failed+recent.throttled) > recent.all, 15*time.Minute, "errors",
		"For 15 minutes, over 5% of requests have been answered 429 or 5xx, so customers' cases go to your team. The log gives the cause of each. Run: stripe-provider doctor")
	m.when(20*recent.slowReads > recent.reads, 15*time.Minute, "slow-reads",
		"For 15 minutes, over 5% of reads have taken more than 3 s, and Chargeless gives up at 5. Check Stripe's status, STRIPE_RATE_LIMIT, and the slow lines in the log.")
}

func (m *conditionMonitor) checkLedger(status idem.Status) {
	m.when(!status.Complete || status.CatchingUp, 10*time.Minute, "rebuilding",
		"The ledger's rebuild has not ended after ten minutes. Until it does, an idempotency key with no record is answered 503. Run: stripe-provider doctor")

	const paused = "Refunds and cancellations have been paused for 30 minutes, and each new one is refused for good. "
	m.when(m.cfg.Ledger.Paused, 30*time.Minute, "paused", paused+"The setting PAUSED is on, and only a restart without it ends that.")
	if at := status.PausedAt; !at.IsZero() && m.now.Sub(at) >= 30*time.Minute {
		m.Alerts.Raise(alert.Alert{ID: fmt.Sprint("paused:", at.UnixMilli()), Text: paused + "The console says who paused, and why. To end it, run: stripe-provider resume"})
	}

	for _, open := range status.Open {
		if open.State == idem.Claimed {
			m.when(open.Count > 0 && m.now.Sub(open.Oldest) > m.Ledger.Config().SendWindow+5*time.Minute, 0, "unsent",
				"A refund or a cancellation that was never sent is still open after its send window, so Stripe cannot be read in the background. Run: stripe-provider doctor")
		}
	}
}

func (m *conditionMonitor) checkDailyLimit(ctx context.Context) error {
	if m.cfg.Ledger.DailyLimits == nil {
		return nil
	}
	refunded, err := m.Ledger.RefundedToday(ctx)
	for currency, limit := range m.cfg.Ledger.DailyLimits {
		money := func(amount int64) string {
			return mapping.FormatMoney(contract.Money{AmountMinor: amount, Currency: currency})
		}
		switch used := refunded[currency]; {
		case used == 0:
		case used >= limit:
			m.Alerts.Raise(m.limitAlert("spent", currency, m.now, "The daily refund limit of "+money(limit)+" is spent. Until midnight UTC, refunds in "+currency+" go to your team."))
		case 5*used >= 4*limit:
			m.Alerts.Raise(m.limitAlert("near", currency, m.now, "Today's refunds have reached 80% of the daily limit: "+money(used)+" of "+money(limit)+"."))
		}
	}
	return err
}

// limitAlert is sent once a day for each currency, and again if its limit is changed.
func (p *Parts) limitAlert(level, currency string, now time.Time, news string) alert.Alert {
	return alert.Alert{
		ID:     fmt.Sprint("daily-limit:", level, ":", now.UTC().Format(time.DateOnly), ":", currency, ":", p.cfg.Ledger.DailyLimits[currency]),
		Text:   news + " If the day's refunds are sound, raise REFUND_DAILY_LIMIT. If not, pause. See: stripe-provider report --since 24h",
		Repeat: 25 * time.Hour,
	}
}

func (m *conditionMonitor) checkReconciled(ctx context.Context) error {
	if m.cfg.ReconcileEvery == 0 {
		return nil
	}
	last, err := reconcile.LastRun(ctx, m.cfg.Ledger.Redis, m.cfg.Ledger.Namespace)
	if err == nil {
		m.when(m.now.Sub(last.At) > max(m.cfg.ReconcileEvery, 24*time.Hour)+time.Hour, time.Hour, "not-reconciled",
			"A reconciliation is overdue, so drift between Chargeless, the ledger and Stripe would go unnoticed. To see why, run: stripe-provider reconcile")
	}
	return err
}

func (m *conditionMonitor) checkInbox(ctx context.Context) error {
	if !m.cfg.receivesEvents() {
		return nil
	}
	stats, err := m.Inbox.Stats(ctx)
	if err == nil {
		m.when(stats.Bytes > m.cfg.Inbox.MaxBytes/5*4, 15*time.Minute, "events:filling",
			"The events inbox is over 80% full. Once it is full, Chargeless's events are turned away. Raise EVENTS_MAX_BYTES or shorten EVENTS_RETENTION.")
		m.when(stats.Backlog > 0, 15*time.Minute, "events:stalled",
			"For 15 minutes, Chargeless's events have waited to be processed, so handoffs raise no alert. Watch Chargeless's own queue, and run: stripe-provider doctor")
	}
	return err
}
