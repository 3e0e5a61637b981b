package server

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/ops/reconcile"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit"
	"stripe-provider/internal/watcher"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

// idlePair is two replicas that do no background work but what a test asks for.
type idlePair struct {
	*testkit.Rig
	t        *testing.T
	monitors [2]*conditionMonitor
	posts    chan string
}

func buildPair(t *testing.T, changes ...func(*Config)) *idlePair {
	t.Helper()
	p := &idlePair{t: t, Rig: testkit.NewRig(t, testkit.Options{}), posts: make(chan string, 100)}
	room := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var post struct{ Text string }
		_ = json.NewDecoder(r.Body).Decode(&post)
		p.posts <- post.Text
	}))
	t.Cleanup(room.Close)
	for i := range p.monitors {
		cfg := Config{
			AlertURL: room.URL, Account: stripeadapter.AccountConfig{APIKey: "rk_test_1", BaseURL: p.StripeURL},
			Ledger:  idem.Config{Redis: p.Redis().Client(), Namespace: "{test}", Now: p.Now},
			Adapter: stripeadapter.Config{SigningSecrets: []string{"srmps_1"}, StripeWebhookSecrets: []string{"whsec_1"}, Now: p.Now},
			Inbox:   inbox.Config{Secrets: []string{"srwh_1"}, MaxBytes: 64 << 10, Now: p.Now},
		}
		for _, change := range changes {
			change(&cfg)
		}
		p.monitors[i] = &conditionMonitor{Parts: Build(cfg), since: map[string]time.Time{}}
	}
	return p
}

func (p *idlePair) rebuild() *idlePair {
	m := p.monitors[0]
	_, err := watcher.New(watcher.Config{Machine: m.Machine, Stripe: m.Account.Client(), Log: slog.New(slog.DiscardHandler), Now: p.Now}).RunOnce(p.t.Context())
	p.Must(err)
	return p
}

// after checks the conditions on both replicas once a time has passed, and what is then posted.
func (p *idlePair) after(wait time.Duration, want ...string) {
	p.t.Helper()
	p.Advance(wait)
	for _, m := range p.monitors {
		p.Must(m.check(p.t.Context(), p.Now()))
		p.Must(m.Alerts.Flush(p.t.Context()))
	}
	var got []string
	for len(p.posts) > 0 {
		got = append(got, <-p.posts)
	}
	if !slices.EqualFunc(got, want, strings.Contains) || strings.Contains(fmt.Sprint(got), "hunter2") {
		p.t.Fatalf("got %q, want %q", got, want)
	}
}

func (p *idlePair) call(replica int, secret string, request caller.Request) {
	p.t.Helper()
	network := &http.Client{Transport: stripesim.InMemory{Handler: p.monitors[replica].Adapter}}
	_, err := caller.Client{BaseURL: "http://127.0.0.1", Secret: secret, HTTP: network, Now: p.Now}.Do(p.t.Context(), request)
	p.Must(err)
}

func (p *idlePair) refund(amount int) {
	p.t.Helper()
	charge := p.Sim.AddCharge(stripesim.Charge{Customer: p.Sim.AddCustomer(stripesim.Customer{})})
	p.call(0, "srmps_1", caller.Request{Method: http.MethodPost, Path: "/v1/refunds", Key: caller.NewID(), Body: fmt.Appendf(nil,
		`{"transaction_ref":%q,"amount":{"amount_minor":%d,"currency":"USD"},"reason":"other","dry_run":false}`, charge, amount)})
}

func (p *idlePair) post(path string, body []byte, sign func(http.Header)) {
	request := httptest.NewRequest(http.MethodPost, path, bytes.NewReader(body))
	sign(request.Header)
	p.monitors[0].Adapter.ServeHTTP(httptest.NewRecorder(), request)
}

func TestConditions_DailyLimit(t *testing.T) {
	t.Parallel()
	p := buildPair(t, func(cfg *Config) { cfg.Ledger.DailyLimits = map[string]int64{"USD": 1000, "EUR": 0} }).rebuild()
	p.refund(799)
	p.after(0)
	p.refund(1)
	p.after(0, "80% of the daily limit: 8.00 USD of 10.00 USD")
	p.refund(200)
	p.after(time.Minute, "limit of 10.00 USD is spent")
	p.refund(1)
	p.after(0, "has refused a refund of 0.01")
	p.refund(1)
	p.after(time.Hour)

	p.after(24 * time.Hour)
	p.refund(1001)
	p.refund(1002)
	p.after(0, "has refused a refund of 10.0")
	p.refund(1000)
	p.after(0, "is spent")
}

func TestConditions_ALongPause(t *testing.T) {
	t.Parallel()
	p := buildPair(t).rebuild()
	for range 2 {
		p.Must(p.monitors[0].Ledger.SetPaused(t.Context(), true))
		p.after(29 * time.Minute)
		p.after(time.Minute, "paused for 30 minutes")
		p.after(48 * time.Hour)
		p.Must(p.monitors[0].Ledger.SetPaused(t.Context(), false))
		p.after(time.Hour)
	}
	bySetting := buildPair(t, func(cfg *Config) { cfg.Ledger.Paused = true }).rebuild()
	bySetting.after(0)
	bySetting.after(30*time.Minute, "PAUSED is on")
	bySetting.after(48 * time.Hour)
}

func TestConditions_SustainedErrorsAndSlowReads(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		operation  string
		status     int
		took       time.Duration
		overloaded bool
		alert      []string
	}{
		"503s":                         {operation: "refund", status: 503, alert: []string{"429 or 5xx"}},
		"429s":                         {operation: "refund", status: 429, alert: []string{"429 or 5xx"}},
		"429s after an overload alert": {operation: "refund", status: 429, overloaded: true},
		"refusals":                     {operation: "refund", status: 422},
		"slow reads":                   {operation: "get_customer", status: 200, took: 3100 * time.Millisecond, alert: []string{"more than 3 s"}},
		"slow polls":                   {operation: "get_operation", status: 200, took: 3100 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := buildPair(t).rebuild()
			if tc.overloaded {
				p.monitors[0].overload.sustained = p.Now()
			}
			minutes := func(n, bad int) {
				for range n {
					p.after(0)
					p.Advance(time.Minute)
					for i := range 100 {
						if traffic := &p.monitors[0].traffic; i < bad {
							traffic.add(p.Now(), tc.operation, tc.status, tc.took)
						} else {
							traffic.add(p.Now(), "list_transactions", http.StatusOK, time.Second)
						}
					}
				}
			}
			minutes(30, 5)
			minutes(16, 6)
			p.after(0, tc.alert...)
			minutes(30, 6)

			p.monitors[0].overload.sustained = map[bool]time.Time{true: p.Now()}[tc.overloaded]
			minutes(11, 0)
			p.Advance(trafficMinutes * time.Minute)
			minutes(16, 6)
			p.after(0, tc.alert...)
		})
	}
}

func TestConditions_WrongSignatures(t *testing.T) {
	t.Parallel()
	p := buildPair(t).rebuild()
	wrong := func(replica int, path string) {
		p.call(replica, "srmps_wrong", caller.Request{Method: http.MethodGet, Path: path})
	}
	event := func(at time.Time) {
		p.post("/webhooks/chargeless", nil, func(h http.Header) { contract.SignEvent(h, nil, "srwh_wrong", at) })
	}
	fromStripe := func(at time.Time) {
		p.post("/webhooks/stripe", nil, func(h http.Header) { h.Set("Stripe-Signature", fmt.Sprint("t=", at.Unix(), ",v1=00")) })
	}
	for range 20 { // scanners
		wrong(0, "/wp-login.php")
		p.post("/v1/refunds", nil, func(http.Header) {})
		event(p.Ago(time.Hour))
		fromStripe(p.Ago(time.Hour))
	}
	wrong(0, "/v1/describe")
	p.after(0)
	p.Advance(15 * time.Minute)
	wrong(0, "/v1/customers/hunter2")
	wrong(1, "/v1/customers/hunter2")
	event(p.Now())
	fromStripe(p.Now())
	p.after(0)
	wrong(1, "/v1/describe")
	p.after(time.Minute, "Check EVENTS_SECRET; and SIGNING_SECRET, PUBLIC_URL and any BEARER_TOKEN; and STRIPE_WEBHOOK_SECRET.")
	for range 50 {
		wrong(0, "/v1/describe")
	}
	p.after(time.Minute)
}

func TestConditions_EventsThatAreTooLarge(t *testing.T) {
	t.Parallel()
	p, body := buildPair(t).rebuild(), make([]byte, 2<<20+1)
	for range enoughRejections {
		p.post("/webhooks/chargeless", body, func(h http.Header) { contract.SignEvent(h, body, "srwh_1", p.Now()) })
	}
	p.after(0, "Check whether an event was over 2 MiB.")
}

func TestConditions_AClockThatIsWrong(t *testing.T) {
	t.Parallel()
	for ahead, want := range map[time.Duration][]string{10 * time.Second: nil, 6 * time.Minute: {"clock"}, -6 * time.Minute: {"clock"}} {
		var p *idlePair
		stripe := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Date", time.Now().Add(ahead).UTC().Format(http.TimeFormat))
			p.Sim.ServeHTTP(w, r)
		}))
		t.Cleanup(stripe.Close)
		p = buildPair(t, func(cfg *Config) { cfg.Account.BaseURL = stripe.URL })
		p.rebuild().after(0, want...)
		p.after(time.Hour)
	}
}

func TestCheckoutIndex_DoesNotBringBackAnErasedHint(t *testing.T) {
	t.Parallel()
	p := buildPair(t, func(cfg *Config) {
		cfg.Account.Mapping = mapping.Options{GuestCharges: true, OrderRefSources: []mapping.OrderSource{mapping.FromReceiptNumber}}
	})
	p.Sim.AddGuestOrder("Ann@example.com", stripesim.Charge{Created: p.Ago(5 * time.Hour)})
	index := p.monitors[0].Adapter.CheckoutIndex()
	for _, want := range []bool{true, false} {
		_, err := index.Step(t.Context())
		p.Must(err)
		if had, err := index.Forget(t.Context(), "ann@example.com"); err != nil || had != want {
			t.Errorf("it had the hint: %t, %v", had, err)
		}
		p.Advance(watcher.SweepEvery)
	}
}

func TestConditions_OfTheLedgerAndTheInbox(t *testing.T) {
	t.Parallel()
	p := buildPair(t, func(cfg *Config) { cfg.ReconcileEvery = time.Hour })
	p.after(0)
	p.after(9 * time.Minute)
	p.after(time.Minute, "rebuild has not ended")
	p.rebuild().after(50*time.Minute, "reconciliation is overdue")

	p.Sim.FailNext(1, http.MethodPost, "/v1/refunds", stripesim.RateLimited())
	p.refund(100)
	p.after(20 * time.Minute)
	p.after(time.Minute, "never sent")

	body := []byte(`{"id":"e1","type":"ping","data":{"text":"` + strings.Repeat("x", 34<<10) + `"}}`)
	p.post("/webhooks/chargeless", body, func(h http.Header) { contract.SignEvent(h, body, "srwh_1", p.Now()) })
	p.after(0)
	p.after(15*time.Minute, "over 80% full", "waited to be processed")
	p.after(24 * time.Hour)
}

func TestReconcile_IsDoneByOneReplicaWhenItIsDue(t *testing.T) {
	t.Parallel()
	p := buildPair(t, func(cfg *Config) { cfg.ReconcileEvery = 6 * time.Hour })
	ledger := p.monitors[0].cfg.Ledger
	wantRuns := func(after time.Duration, want int) {
		t.Helper()
		p.Advance(after)
		p.Sim.ResetRequests()
		var both sync.WaitGroup
		for _, m := range p.monitors {
			both.Go(func() { _ = m.reconcileIfDue(t.Context()) })
		}
		both.Wait()
		if runs := len(p.Sim.RequestsTo(http.MethodGet, "/v1/refunds")); runs != want || len(p.Sim.RequestsTo(http.MethodPost, "")) > 0 {
			t.Fatalf("%d runs, want %d", runs, want)
		}
	}
	byCommand := func(span time.Duration) {
		p.Must(reconcile.Report{At: p.Now(), Since: p.Ago(span)}.Publish(t.Context(), ledger.Redis, ledger.Namespace, nil))
	}
	wantRuns(0, 0) // the ledger is not complete
	p.rebuild()
	byCommand(time.Hour)
	wantRuns(0, 1)
	wantRuns(5*time.Hour, 0)
	byCommand(reconcile.DefaultSpan)
	wantRuns(5*time.Hour, 0)

	p.Sim.AddRefund(stripesim.Refund{Charge: p.Sim.AddCharge(stripesim.Charge{}), Metadata: map[string]string{"chargeless_key": "forgotten"}})
	wantRuns(time.Hour, 1)
	p.after(0, "missing_record")
	if r, err := p.monitors[0].Ledger.Get(t.Context(), "forgotten"); err != nil || r.State != "" {
		t.Errorf("it was repaired: %+v, %v", r, err)
	}

	stopping, stop := context.WithCancel(t.Context())
	p.Advance(6 * time.Hour)
	p.Sim.FailNext(1, http.MethodGet, "/v1/refunds", stripesim.Fault{Before: stop})
	if p.monitors[0].reconcileIfDue(stopping) == nil {
		t.Error("a run outlived its replica")
	}
	wantRuns(0, 1)

	p.Sim.Deny("charge_read")
	wantRuns(6*time.Hour, 1)
	wantRuns(time.Minute, 0)
}
