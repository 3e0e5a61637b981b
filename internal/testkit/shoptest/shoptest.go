// Package shoptest gives a test a shop whose past it can write: the real adapter
// and inbox on a Redis and a simulated Stripe, with a clock that the test moves.
package shoptest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/alert"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/tasks"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit"
	"stripe-provider/internal/testkit/redistest"
	"stripe-provider/internal/watcher"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

// The secrets hold "hunter2", which tests look for as a leak.
//
//nolint:gosec // Made up.
const (
	apiKey = "rk_test_hunter2"
	secret = "srmps_hunter2"
)

// Shop is a merchant on Stripe, with a ledger that is complete.
type Shop struct {
	*testkit.Rig
	Ledger  *idem.Ledger
	Machine *idem.Machine
	Account *stripeadapter.Account
	Inbox   *inbox.Inbox
	Actions *audit.Log
	Tasks   *tasks.Book
	Mapping mapping.Options
	// Notify, if set, is told of the ledger's changes.
	Notify func(idem.Change, idem.Record)

	t        testing.TB
	adapter  *stripeadapter.Adapter
	url      string
	alerts   *alert.Sender
	alertLog bytes.Buffer
}

// Open opens a shop whose clock starts at the real time.
func Open(t testing.TB) *Shop {
	t.Helper()
	return OpenOn(t, nil)
}

// OpenOn is Open on a given Redis, unless that is nil, and with other settings.
func OpenOn(t testing.TB, redis *redistest.Server, settings ...func(*mapping.Options)) *Shop {
	t.Helper()
	s := &Shop{
		t: t, Rig: testkit.NewRig(t, testkit.Options{Clock: testkit.Running(), Redis: redis}),
		Mapping: mapping.Options{OrderRefKeys: []string{"order_id"}, GuestCharges: true}, Notify: func(idem.Change, idem.Record) {},
	}
	for _, set := range settings {
		set(&s.Mapping)
	}
	client, namespace := s.Redis().Client(), "{shop}"
	s.Ledger = idem.NewLedger(idem.Config{Redis: client, Namespace: namespace, Now: s.Now, Notify: func(c idem.Change, r idem.Record) {
		s.Tasks.Notify(c, r)
		s.Notify(c, r)
	}})
	s.Account = stripeadapter.NewAccount(stripeadapter.AccountConfig{APIKey: apiKey, BaseURL: s.StripeURL, Mapping: s.Mapping})
	s.Inbox = inbox.New(inbox.Config{Redis: client, Namespace: namespace, Secrets: []string{secret}, Alerts: alert.New(alert.Config{}), Now: s.Now})
	s.Actions = audit.New(s.Ledger)
	s.alerts = alert.New(alert.Config{Log: slog.New(slog.NewJSONHandler(&s.alertLog, nil)), Now: s.Now})
	s.Restart()
	s.adapter = stripeadapter.New(stripeadapter.Config{
		Account: s.Account, Ledger: s.Ledger, Events: s.Inbox, SigningSecrets: []string{secret}, Now: s.Now, Log: slog.New(slog.DiscardHandler),
	})
	server := httptest.NewServer(s.adapter)
	t.Cleanup(server.Close)
	s.url, s.Account, s.Machine = server.URL, s.adapter.Account(), s.adapter.Machine()
	s.rebuild()
	return s
}

// Restart replaces Tasks with one that has nothing in memory.
func (s *Shop) Restart() {
	s.Tasks = tasks.New(tasks.Config{Ledger: s.Ledger, Account: s.Account, Mapping: s.Mapping, Inbox: s.Inbox, Actions: s.Actions})
}

// Follow does the tasks' background work, and returns the text of each new alert of theirs.
func (s *Shop) Follow() (alerts []string) {
	s.t.Helper()
	s.Must(s.Tasks.CatchUp(s.t.Context(), s.alerts))
	for lines := json.NewDecoder(&s.alertLog); lines.More(); {
		var line struct{ Text string }
		s.Must(lines.Decode(&line))
		alerts = append(alerts, line.Text)
	}
	return alerts
}

// Sweep is Follow once the next sweep of Stripe's events is due.
func (s *Shop) Sweep() (alerts []string) {
	s.t.Helper()
	s.Advance(watcher.SweepEvery + time.Minute)
	return s.Follow()
}

// Wipe empties Redis, and rebuilds the ledger from Stripe.
func (s *Shop) Wipe() {
	s.t.Helper()
	s.WipeRedis()
	s.rebuild()
}

// rebuild runs the background work only until the ledger is complete, so that
// nothing changes a record behind a test's back.
func (s *Shop) rebuild() {
	s.t.Helper()
	s.runUntil(s.adapter.Watch, func(ctx context.Context) bool {
		status, _ := s.Ledger.Status(ctx)
		return status.Complete
	})
}

// ProcessEvents has the inbox process the events that were delivered.
func (s *Shop) ProcessEvents() {
	s.t.Helper()
	s.runUntil(s.Inbox.Run, func(ctx context.Context) bool {
		stats, err := s.Inbox.Stats(ctx)
		return err == nil && stats.Backlog == 0
	})
}

func (s *Shop) runUntil(work func(context.Context), done func(context.Context) bool) {
	s.t.Helper()
	ctx, stop := context.WithTimeout(s.t.Context(), 2*time.Minute)
	stopped := make(chan struct{})
	go func() { work(ctx); close(stopped) }()
	defer func() { stop(); <-stopped }()
	for !done(ctx) {
		time.Sleep(5 * time.Millisecond)
		if ctx.Err() != nil {
			s.t.Fatal("the background work did not end")
		}
	}
}

// Charge adds a charge, of a new customer unless c names one.
func (s *Shop) Charge(c stripesim.Charge) string {
	if c.Customer == "" {
		c.Customer = s.Sim.AddCustomer(stripesim.Customer{})
	}
	return s.Sim.AddCharge(c)
}

// Refund asks for a refund in the charge's currency, and returns the key's record.
// A ticket, if one is given, is the helpdesk's id.
func (s *Shop) Refund(key, charge string, amount int64, ticket ...string) idem.Record {
	s.t.Helper()
	currency := bytes.ToUpper([]byte(s.Sim.Charge(charge).Currency))
	return s.call(caller.Request{Method: http.MethodPost, Path: "/v1/refunds", Key: key, Body: fmt.Appendf(nil,
		`{"transaction_ref":%q,"amount":{"amount_minor":%d,"currency":%q},"reason":"service_issue","dry_run":false}`, charge, amount, currency)}, key, ticket...)
}

// RefundInDoubt asks for a refund that Stripe answers with a stored 500.
func (s *Shop) RefundInDoubt(key, charge string, amount int64, work stripesim.Work) idem.Record {
	s.t.Helper()
	s.Sim.FailNext(1, http.MethodPost, "/v1/refunds", stripesim.ServerError(work))
	return s.Refund(key, charge, amount)
}

// Cancel asks for a cancellation at the period's end, and returns the key's record.
func (s *Shop) Cancel(key, subscription string) idem.Record {
	s.t.Helper()
	return s.call(caller.Request{
		Method: http.MethodPost, Path: "/v1/subscriptions/" + subscription + "/cancel", Key: key,
		Body: []byte(`{"at_period_end":true,"reason":"forgot_to_cancel","dry_run":false}`),
	}, key)
}

// Poll asks about a key as Chargeless does, which brings its record up to date.
func (s *Shop) Poll(key string) idem.Record {
	s.t.Helper()
	return s.call(caller.Request{Method: http.MethodGet, Path: "/v1/operations/" + url.PathEscape(key)}, key)
}

func (s *Shop) call(request caller.Request, key string, ticket ...string) idem.Record {
	s.t.Helper()
	client := caller.Client{BaseURL: s.url, Secret: secret, Now: s.Now, Header: http.Header{"X-Sr-External-Ticket": ticket}}
	answer, err := client.Do(s.t.Context(), request)
	if err != nil {
		s.t.Fatal(err)
	}
	r, err := s.Ledger.Get(s.t.Context(), key)
	if err != nil || r.State == "" {
		s.t.Fatalf("%s has no record (%v) after the answer %d %s", key, err, answer.Status, answer.Body)
	}
	return r
}

// Deliver sends one of Chargeless's events, whose data is JSON.
func (s *Shop) Deliver(eventType, data string, args ...any) {
	s.t.Helper()
	body, err := json.Marshal(contract.Event{ID: caller.NewID(), Type: eventType, CreatedAt: s.Now().UTC(), Data: fmt.Appendf(nil, data, args...)})
	if err != nil {
		s.t.Fatal(err)
	}
	request := httptest.NewRequestWithContext(s.t.Context(), http.MethodPost, "/webhooks/chargeless", bytes.NewReader(body))
	contract.SignEvent(request.Header, body, secret, s.Now())
	answer := httptest.NewRecorder()
	s.adapter.ServeHTTP(answer, request)
	if answer.Code != http.StatusOK {
		s.t.Fatalf("%s was answered %d %s", eventType, answer.Code, answer.Body)
	}
}
