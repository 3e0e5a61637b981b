package server

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
)

const metricPrefix = "stripe_provider_"

// metrics counts what this replica does. No label takes a value from outside.
type metrics struct {
	registry *prometheus.Registry

	requests, outcomes, refusals, stripeCalls, deliveries *prometheus.CounterVec
	requestSeconds, stripeSeconds                         *prometheus.HistogramVec
	reversals, contradictions                             prometheus.Counter
	keyRefusals, wrongAccount, ledgerLosses               prometheus.Counter
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	register := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return register.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, labels)
	}
	seconds := func(name, help, label string) *prometheus.HistogramVec {
		// Chargeless gives up on a read at 5 s and on a mutation at 20.
		buckets := []float64{.005, .025, .1, .25, .5, 1, 2, 3, 4, 5, 10, 20}
		return register.NewHistogramVec(prometheus.HistogramOpts{Name: metricPrefix + name, Help: help, Buckets: buckets}, []string{label})
	}
	return &metrics{
		registry:       registry,
		requests:       counter("requests_total", "Requests answered.", "operation", "status"),
		requestSeconds: seconds("request_duration_seconds", "Time to answer a request.", "operation"),
		outcomes:       counter("outcomes_total", "Keys that became pending, succeeded, refused or reversed. Replays do not count.", "operation", "state"),
		refusals:       counter("refusals_total", "Keys refused, by code. All x_stripe_ codes count as x_stripe.", "operation", "code"),
		reversals:      counter("reversals_total", "Refunds that failed after they had succeeded.").WithLabelValues(),
		contradictions: counter("contradictions_total", "Times that a stamp was read which the ledger does not account for.").WithLabelValues(),
		stripeCalls:    counter("stripe_calls_total", "Requests sent to Stripe. Status 0 is no answer.", "endpoint", "status"),
		keyRefusals:    counter("api_key_refusals_total", "Times that Stripe refused the API key. A missing optional permission does not count.").WithLabelValues(),
		wrongAccount:   counter("wrong_account_total", "Times that the API key was found to open another account than the ledger's.").WithLabelValues(),
		ledgerLosses:   counter("ledger_losses_total", "Signs that Redis has lost writes, or the whole ledger. One loss can give several.").WithLabelValues(),
		stripeSeconds:  seconds("stripe_call_duration_seconds", "Time until Stripe's answer began.", "endpoint"),
		deliveries:     counter("events_total", "Deliveries of Chargeless's events.", "type", "result"),
	}
}

func (m *metrics) handler(stored storedMetrics) http.Handler {
	m.registry.MustRegister(stored)
	mux := http.NewServeMux()
	// Compressing so small a page would cost more memory than serving does.
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true}))
	return mux
}

func (m *metrics) request(operation string, status int, took time.Duration) {
	m.requests.WithLabelValues(operation, strconv.Itoa(status)).Inc()
	m.requestSeconds.WithLabelValues(operation).Observe(took.Seconds())
}

func (m *metrics) stripeCall(endpoint string, status int, took time.Duration) {
	m.stripeCalls.WithLabelValues(endpoint, strconv.Itoa(status)).Inc()
	m.stripeSeconds.WithLabelValues(endpoint).Observe(took.Seconds())
}

func (m *metrics) delivery(eventType string, result inbox.Result) {
	m.deliveries.WithLabelValues(eventType, string(result)).Inc()
}

func (m *metrics) ledgerChange(change idem.Change, r idem.Record) {
	if change == idem.Contradicted {
		m.contradictions.Inc()
	}
	if change != idem.Moved || r.State == idem.Claimed || r.State == idem.Sent {
		return
	}
	operation := string(r.Request.Kind)
	m.outcomes.WithLabelValues(operation, string(r.State)).Inc()
	if r.State == idem.Reversed {
		m.reversals.Inc()
	}
	if r.Refusal != nil {
		code := string(r.Refusal.Code)
		if _, ofStripe := r.Refusal.Code.StripeCode(); ofStripe {
			code = "x_stripe"
		}
		m.refusals.WithLabelValues(operation, code).Inc()
	}
}
