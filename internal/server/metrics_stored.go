package server

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/reconcile"
)

// storedMetrics reads its gauges from Redis at each scrape, so replicas that
// reach it agree. One that cannot be read is left out, not zero.
type storedMetrics struct{ *Parts }

// Describe describes nothing, which lets Collect leave gauges out.
func (storedMetrics) Describe(chan<- *prometheus.Desc) {}

func (s storedMetrics) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(metricPrefix+name, help, nil, labels), prometheus.GaugeValue, value)
	}

	status, err := s.Ledger.Status(ctx)
	gauge("ledger_up", "Whether Redis answers and takes writes.", one(err == nil), nil)
	if err != nil {
		return
	}
	gauge("ledger_complete", "0 while the ledger is being rebuilt, or is catching up after a restart of Redis.", one(status.Complete && !status.CatchingUp), nil)
	gauge("paused", "Whether refunds and cancellations are paused.", one(status.Paused), nil)
	for _, open := range status.Open {
		state, age := prometheus.Labels{"state": string(open.State)}, 0.0
		if open.Count > 0 {
			age = time.Since(open.Oldest).Seconds()
		}
		gauge("open_keys", "Keys without a final outcome.", float64(open.Count), state)
		gauge("oldest_open_key_age_seconds", "Time since the oldest open key was received; 0 if there is none.", age, state)
	}
	if open, err := s.Tasks.Summarize(ctx, 1); err == nil {
		for _, kind := range explain.Kinds() {
			gauge("open_tasks", "Operations that need a person.", float64(open.Counts[kind]), prometheus.Labels{"kind": string(kind)})
		}
		age := 0.0
		if !open.Oldest.IsZero() {
			age = max(0, time.Since(open.Oldest).Seconds())
		}
		gauge("oldest_open_task_age_seconds", "Time since the oldest open task arose; 0 if there is none.", age, nil)
	}
	if last, err := reconcile.LastRun(ctx, s.cfg.Ledger.Redis, s.cfg.Ledger.Namespace); err == nil && !last.At.IsZero() {
		gauge("drift_findings", "Drift found by the last reconciliation.", float64(last.Drift), nil)
		gauge("reconciled_timestamp_seconds", "When the last reconciliation ended.", float64(last.At.Unix()), nil)
	}
	if !s.cfg.receivesEvents() {
		return
	}
	if stats, err := s.Inbox.Stats(ctx); err == nil {
		gauge("events_bytes", "What the events inbox holds.", float64(stats.Bytes), nil)
		gauge("events_max_bytes", "EVENTS_MAX_BYTES.", float64(s.cfg.Inbox.MaxBytes), nil)
		gauge("events_backlog", "Events stored and not yet processed.", float64(stats.Backlog), nil)
		gauge("events_unprocessable", "Events held that cannot be processed.", float64(stats.Unprocessable), nil)
	}
}

func one(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
