package stripeadapter

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/setup/conformance"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit"
	"stripe-provider/internal/testkit/redistest"
	"stripe-provider/mapping"
)

const (
	testSecret    = "srmps_test"
	testNamespace = "{test}"
	day           = 24 * time.Hour
)

// settings are what a test may change before its replica starts. The
// simulator's and Redis are read only by newWorld.
type settings struct {
	sim     stripesim.Options
	redis   *redistest.Server
	account AccountConfig
	ledger  idem.Config
	adapter Config
	network http.RoundTripper // replaces the way to Stripe
}

// world is a simulated Stripe, a Redis and one replica whose ledger is
// complete. No watcher runs unless the test calls watch.
type world struct {
	*replica
	*testkit.Rig
	t       *testing.T
	options []func(*settings)
}

func newWorld(t *testing.T, options ...func(*settings)) *world {
	t.Helper()
	var s settings
	for _, option := range options {
		option(&s)
	}
	w := &world{Rig: testkit.NewRig(t, testkit.Options{Sim: s.sim, Redis: s.redis}), t: t, options: options}
	w.replica = w.newReplica(t)
	w.watch()
	w.Sim.ResetRequests()
	return w
}

// charge adds a card payment in USD by a new customer.
func (w *world) charge(amount int64) string {
	return w.Sim.AddCharge(stripesim.Charge{Customer: w.Sim.AddCustomer(stripesim.Customer{}), Amount: amount})
}

// subscription adds an active subscription of a new customer.
func (w *world) subscription() string {
	return w.Sim.AddSubscription(stripesim.Subscription{Customer: w.Sim.AddCustomer(stripesim.Customer{})})
}

// wantRefunds checks the amounts of the refunds that exist at Stripe, oldest first.
func (w *world) wantRefunds(charge string, want ...int64) {
	w.t.Helper()
	var got []int64
	for _, r := range w.Sim.Refunds(charge) {
		got = append(got, r.Amount)
	}
	if !slices.Equal(got, want) {
		w.t.Fatalf("Stripe holds refunds of %v, want %v", got, want)
	}
}

// replica is one running adapter.
type replica struct {
	t       *testing.T
	adapter *Adapter
	ledger  *idem.Ledger
	client  caller.Client

	mu        sync.Mutex
	log       bytes.Buffer
	changes   []change
	denials   []string
	incidents []idem.Incident
}

type change struct {
	what   idem.Change
	record idem.Record
}

// newReplica starts another adapter on the same Stripe and Redis, which is also
// what a restart is.
func (w *world) newReplica(t *testing.T, options ...func(*settings)) *replica {
	t.Helper()
	r := &replica{t: t}
	s := settings{
		account: AccountConfig{
			APIKey: "sk_test_simulated", BaseURL: w.StripeURL,
			Mapping:  mapping.Options{OrderRefKeys: []string{"order_id"}},
			OnDenied: func(_, cause string) { r.locked(func() { r.denials = append(r.denials, cause) }) },
		},
		ledger: idem.Config{
			Redis: w.Redis().Client(), Namespace: testNamespace, SendWindow: 15 * time.Minute, Retention: 90 * day, Now: w.Now,
			OnIncident: func(i idem.Incident) { r.locked(func() { r.incidents = append(r.incidents, i) }) },
			Notify: func(what idem.Change, record idem.Record) {
				r.locked(func() { r.changes = append(r.changes, change{what, record}) })
			},
		},
		adapter: Config{
			Log:            slog.New(slog.NewJSONHandler(r, &slog.HandlerOptions{Level: slog.LevelDebug})),
			SigningSecrets: []string{testSecret}, Currencies: mapping.Currencies(), Now: w.Now,
		},
	}
	for _, option := range slices.Concat(w.options, options) {
		option(&s)
	}
	r.ledger = idem.NewLedger(s.ledger)
	s.adapter.Account, s.adapter.Ledger = NewAccount(s.account), r.ledger
	if s.network != nil {
		s.adapter.Account.api.SetNetwork(s.network)
	}
	r.adapter = New(s.adapter)
	server := httptest.NewServer(r.adapter)
	t.Cleanup(func() { server.Close(); r.adapter.Wait() })
	r.client = caller.Client{BaseURL: server.URL, Secret: testSecret, Now: w.Now}
	return r
}

func (r *replica) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

func (r *replica) Write(line []byte) (n int, err error) {
	r.locked(func() { n, err = r.log.Write(line) })
	return n, err
}

// logged is the log so far. A request's line is written before its answer is flushed.
func (r *replica) logged() (text string) {
	r.locked(func() { text = r.log.String() })
	return text
}

// notified reports whether the ledger told this replica what about key.
func (r *replica) notified(what idem.Change, key string) (found bool) {
	r.locked(func() {
		found = slices.ContainsFunc(r.changes, func(c change) bool { return c.what == what && c.record.Key == key })
	})
	return found
}

// watch takes one turn of the watcher, which must succeed.
func (r *replica) watch() {
	r.t.Helper()
	if _, err := r.adapter.watcher.RunOnce(r.t.Context()); err != nil {
		r.t.Fatalf("watcher: %v", err)
	}
}

// reply is an answer that has been checked against the contract's shapes.
type reply struct {
	caller.Answer
	t *testing.T
}

// call may be used from any goroutine.
func (r *replica) call(operation, method, path, key, body string) reply {
	r.t.Helper()
	answer, err := r.client.Do(r.t.Context(), caller.Request{Method: method, Path: path, Key: key, Body: []byte(body)})
	if err != nil {
		r.t.Errorf("%s %s: %v", method, path, err)
		return reply{t: r.t}
	}
	if answer.Status != http.StatusOK {
		operation = "error"
	}
	if err := conformance.Validate(operation, answer.Body); err != nil {
		r.t.Errorf("%s %s breaks the contract: %v\n%s", method, path, err, answer.Body)
	}
	return reply{answer, r.t}
}

func (r *replica) find(query string) reply {
	r.t.Helper()
	return r.call("find_customers", http.MethodPost, "/v1/customers/search", "", query)
}

func (r *replica) getCustomer(ref string) reply {
	r.t.Helper()
	return r.call("get_customer", http.MethodGet, "/v1/customers/"+ref, "", "")
}

func (r *replica) listTransactions(ref string) reply {
	r.t.Helper()
	return r.call("list_transactions", http.MethodGet, "/v1/customers/"+ref+"/transactions", "", "")
}

func (r *replica) getTransaction(ref string) reply {
	r.t.Helper()
	return r.call("get_transaction", http.MethodGet, "/v1/transactions/"+ref, "", "")
}

func (r *replica) getSubscription(ref string) reply {
	r.t.Helper()
	return r.call("get_subscription", http.MethodGet, "/v1/subscriptions/"+ref, "", "")
}

func (r *replica) getOperation(key string) reply {
	r.t.Helper()
	return r.call("get_operation", http.MethodGet, "/v1/operations/"+url.PathEscape(key), "", "")
}

// refund asks for an amount in USD. Without a key it is a dry run, as are
// refundIn and cancel.
func (r *replica) refund(key, charge string, amount int64) reply {
	r.t.Helper()
	return r.refundIn(key, charge, amount, "USD")
}

func (r *replica) refundIn(key, charge string, amount int64, currency string) reply {
	r.t.Helper()
	return r.call("refund", http.MethodPost, "/v1/refunds", key, fmt.Sprintf(
		`{"transaction_ref":%q,"amount":{"amount_minor":%d,"currency":%q},"reason":"service_issue","dry_run":%t}`,
		charge, amount, currency, key == ""))
}

func (r *replica) cancel(key, subscription string, atPeriodEnd bool) reply {
	r.t.Helper()
	return r.call("cancel_subscription", http.MethodPost, "/v1/subscriptions/"+subscription+"/cancel", key,
		fmt.Sprintf(`{"at_period_end":%t,"reason":"forgot_to_cancel","dry_run":%t}`, atPeriodEnd, key == ""))
}

// says is the error's code, or the status of a result or an operation.
func (a reply) says() string {
	var body struct {
		Status string
		Error  struct{ Code string }
	}
	_ = json.Unmarshal(a.Body, &body) // call has reported a body that is not JSON
	return body.Error.Code + body.Status
}

// want checks what says returns, and the HTTP status that goes with it.
func (a reply) want(says string) reply {
	a.t.Helper()
	status := contract.Code(says).Status()
	if slices.Contains([]string{"succeeded", "pending", "would_succeed", "failed", "unknown"}, says) {
		status = http.StatusOK
	}
	if a.says() != says || a.Status != status {
		a.t.Fatalf("got %d %s, want %d %s", a.Status, a.Body, status, says)
	}
	return a
}

// as decodes a 200.
func as[T any](a reply) T {
	a.t.Helper()
	var value T
	if err := json.Unmarshal(a.Body, &value); err != nil || a.Status != http.StatusOK {
		a.t.Fatalf("got %d %s (%v), want a %T", a.Status, a.Body, err, value)
	}
	return value
}
