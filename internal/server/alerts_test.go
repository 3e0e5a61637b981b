package server

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"stripe-provider/idem"
	"stripe-provider/internal/alert"
	"stripe-provider/internal/testkit/redistest"
)

func TestRedisMonitor_AlertsWithoutRedis(t *testing.T) {
	t.Parallel()
	var status atomic.Int32
	posts := make(chan string, 10)
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- string(body)
		w.WriteHeader(int(status.Load()))
	}))
	defer webhook.Close()
	store := redistest.Start(t)
	client := store.Client()
	m := redisMonitor{
		ledger: idem.NewLedger(idem.Config{Redis: client, Namespace: "{test}"}),
		alerts: alert.New(alert.Config{Redis: client, Namespace: "{test}", URL: webhook.URL}),
	}
	now := time.Now()
	check := func(after time.Duration, want int) {
		t.Helper()
		now = now.Add(after)
		m.check(t.Context(), now)
		if len(posts) != want {
			t.Fatalf("%d posts, want %d", len(posts), want)
		}
		if want > 0 {
			if got := <-posts; !strings.Contains(got, "Redis takes no writes: it does not answer") {
				t.Errorf("posted %s", got)
			}
		}
	}

	m.failures = redisFailures - 1 // a restart that has just ended
	check(0, 0)
	store.Kill()
	status.Store(http.StatusBadGateway)
	check(redisCheckInterval, 0)
	check(redisCheckInterval, 0)
	check(redisCheckInterval, 1)
	status.Store(http.StatusOK)
	check(time.Minute, 1)
	check(59*time.Minute, 0)
	check(time.Minute, 1)
}

func TestRedisMonitor_SaysWhyRedisTakesNoWrites(t *testing.T) {
	t.Parallel()
	// The replica's primary is a port of this machine on which nothing listens.
	for cause, command := range map[string][]any{
		"it is full":                {"CONFIG", "SET", "maxmemory", "1"},
		"it is a read-only replica": {"REPLICAOF", "127.0.0.1", redistest.FreePort(t)},
		"it has too few replicas":   {"CONFIG", "SET", "min-replicas-to-write", "1"},
	} {
		client := redistest.StartReal(t).Client()
		if err := client.Do(t.Context(), command...).Err(); err != nil {
			t.Fatal(err)
		}
		var log bytes.Buffer
		ledger := idem.NewLedger(idem.Config{Redis: client, Namespace: "{test}"})
		m := redisMonitor{ledger: ledger, alerts: alert.New(alert.Config{Log: slog.New(slog.NewTextHandler(&log, nil))})}
		for range redisFailures {
			m.check(t.Context(), time.Now())
		}
		page := httptest.NewRecorder()
		newMetrics().handler(storedMetrics{Build(Config{Ledger: ledger.Config()})}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		if !strings.Contains(log.String(), cause) || !strings.Contains(page.Body.String(), "\n"+metricPrefix+"ledger_up 0") {
			t.Errorf("want ledger_up 0 and %q, got %s", cause, &log)
		}
	}
}

func TestBuild_AlertsAndCountsEachIncident(t *testing.T) {
	t.Parallel()
	for incident, want := range map[idem.Incident]struct{ text, metric string }{
		idem.WritesLost:   {"a pause may have been lost", "ledger_losses_total 1"},
		idem.LedgerLost:   {"has lost the ledger", "ledger_losses_total 1"},
		idem.WrongAccount: {"opens another account", "wrong_account_total 1"},
	} {
		var log bytes.Buffer
		p := Build(Config{Log: slog.New(slog.NewTextHandler(&log, nil))})
		p.Ledger.Config().OnIncident(incident)
		page := httptest.NewRecorder()
		promhttp.HandlerFor(p.metrics.registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		if err := p.Alerts.Flush(t.Context()); err != nil || !strings.Contains(log.String(), want.text) || !strings.Contains(page.Body.String(), want.metric) {
			t.Errorf("want %+v, got %s, %v", want, &log, err)
		}
	}
}
