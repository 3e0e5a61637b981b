package moneycheck

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/redis/go-redis/v9"

	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/tasks"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/watcher"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

const signingSecret = "srmps_moneycheck"

// settings are the merchant's choices, in the words of the manual.
type settings struct {
	openInvoices     string
	meteredCancel    string
	releaseSchedules bool
	creditNotes      bool
	// fewPermissions is an API key that cannot read credit notes or invoice items.
	fewPermissions bool
}

func (a *account) chooseSettings() settings {
	s := settings{
		openInvoices:     pick(a, "refuse", "void", "keep"),
		meteredCancel:    pick(a, "refuse", "invoice", "forgive"),
		releaseSchedules: a.oneIn(2),
		creditNotes:      a.oneIn(2),
	}
	s.fewPermissions = !s.creditNotes && a.oneIn(6)
	return s
}

// provider is the real adapter, reached as Chargeless reaches it.
type provider struct {
	t       *testing.T
	client  caller.Client
	watcher *watcher.Watcher
	machine *idem.Machine
	tasks   *tasks.Book
	stop    func()
}

func startProvider(t *testing.T, a *account, store redis.UniversalClient, namespace string) *provider {
	t.Helper()
	if a.settings.fewPermissions {
		a.sim.Deny("credit_note_read", "invoice_item_read")
	}
	stripe := httptest.NewServer(a.sim)
	account := stripeadapter.NewAccount(stripeadapter.AccountConfig{
		APIKey: "rk_test_moneycheck", BaseURL: stripe.URL,
		Mapping: mapping.Options{
			OpenInvoices:     mapping.OpenInvoices(a.settings.openInvoices),
			MeteredCancel:    mapping.MeteredCancel(a.settings.meteredCancel),
			ReleaseSchedules: a.settings.releaseSchedules,
			CreditNotes:      a.settings.creditNotes,
		},
	})
	ledger, log := idem.NewLedger(idem.Config{Redis: store, Namespace: namespace, Now: a.clock.Now}), slog.New(slog.DiscardHandler)
	adapter := stripeadapter.New(stripeadapter.Config{Account: account, Ledger: ledger, Log: log, SigningSecrets: []string{signingSecret}, Now: a.clock.Now})
	server := httptest.NewServer(adapter)
	p := &provider{
		t:       t,
		client:  caller.Client{BaseURL: server.URL, Secret: signingSecret, HTTP: server.Client(), Now: a.clock.Now},
		watcher: watcher.New(watcher.Config{Machine: adapter.Machine(), Stripe: account.Client(), Log: log, Now: a.clock.Now}),
		machine: adapter.Machine(),
		tasks: tasks.New(tasks.Config{
			Ledger: ledger, Account: account, Actions: audit.New(ledger), Inbox: inbox.New(inbox.Config{Redis: store, Namespace: namespace}),
		}),
		stop: func() { server.Close(); adapter.Wait(); stripe.Close() },
	}
	p.watch()
	return p
}

// watch does one round of the background work.
func (p *provider) watch() {
	if _, err := p.watcher.RunOnce(p.t.Context()); err != nil {
		p.t.Fatal(err)
	}
}

// mutation is a request to refund or to cancel.
type mutation interface {
	fmt.Stringer
	request(dryRun bool) (path, body string)
}

// send returns the status of the result, or the code of the error. Without a key it is a dry run.
func (p *provider) send(m mutation, key string) string {
	path, body := m.request(key == "")
	return p.call(caller.Request{Method: http.MethodPost, Path: path, Key: key, Body: []byte(body)})
}

func (p *provider) poll(key string) string {
	return p.call(caller.Request{Method: http.MethodGet, Path: "/v1/operations/" + key})
}

func (p *provider) call(r caller.Request) string {
	answer, err := p.client.Do(p.t.Context(), r)
	if err != nil {
		p.t.Fatal(err)
	}
	var body struct {
		Status string
		Error  struct{ Code string }
	}
	if err := json.Unmarshal(answer.Body, &body); err != nil {
		p.t.Fatalf("%s %s answered %s: %v", r.Method, r.Path, answer.Body, err)
	}
	return body.Error.Code + body.Status
}
