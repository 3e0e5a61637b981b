// Package stripeadapter serves merchant-provider/v1 on a Stripe account.
package stripeadapter

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/gorilla/mux"

	"stripe-provider/cache"
	"stripe-provider/contract"
	"stripe-provider/idem"
)

// Config sets up an Adapter.
type Config struct {
	Account *Account
	Ledger  *idem.Ledger
	Log     *slog.Logger

	SigningSecrets []string
	BearerTokens   []string // one is required on /v1/ if there are any
	PublicURL      *url.URL // the base URL that Chargeless signs for, if a proxy changes it

	Currencies      []string // what describe declares
	PaymentAttempts bool

	StripeWebhookSecrets []string     // any turns on /webhooks/stripe
	Events               http.Handler // if set, serves /webhooks/chargeless

	// OnRequest, if set, hears of every answer.
	OnRequest func(operation string, status int, took time.Duration)
	// OnLedgerLost, if set, hears that a ledger which was complete is so no more.
	OnLedgerLost func()
	// Now, if set, replaces the clock.
	Now func() time.Time
}

// Adapter is the http.Handler for every public route.
type Adapter struct {
	cfg      Config
	account  *Account
	machine  *idem.Machine
	door     door
	router   *mux.Router
	draining atomic.Bool
	// wasComplete is how this replica last saw the ledger.
	wasComplete atomic.Bool

	productNames *cache.Cache[string]
	// tooLong is the customers known to have more charges than can be read.
	// Charges are never deleted, so it only spares finding that out again.
	tooLong *cache.Cache[struct{}]
}

// New returns an Adapter. Call Watch too, or its ledger is never rebuilt.
func New(cfg Config) *Adapter {
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	a := &Adapter{
		cfg:          cfg,
		account:      cfg.Account,
		machine:      idem.NewMachine(cfg.Ledger, cfg.Account),
		door:         newDoor(cfg),
		productNames: cache.New[string](1000, time.Hour, cfg.Now),
		tooLong:      cache.New[struct{}](1000, time.Hour, cfg.Now),
	}
	a.route()
	return a
}

func (a *Adapter) route() {
	// Cleaning a path would redirect, and Chargeless follows no redirect.
	a.router = mux.NewRouter().SkipClean(true)
	get := func(path string, h http.Handler) { a.router.Handle(path, h).Methods(http.MethodGet) }
	post := func(path string, h http.Handler) { a.router.Handle(path, h).Methods(http.MethodPost) }

	get("/v1/describe", signed(a, "describe", reading, a.describe()))
	post("/v1/customers/search", signed(a, "find_customers", reading, a.findCustomers))
	get("/v1/customers/{ref}", signed(a, "get_customer", reading, a.getCustomer))
	get("/v1/customers/{ref}/transactions", signed(a, "list_transactions", reading, a.listTransactions))
	get("/v1/transactions/{ref}", signed(a, "get_transaction", reading, a.getTransaction))
	get("/v1/subscriptions/{ref}", signed(a, "get_subscription", reading, a.getSubscription))
	post("/v1/refunds", signed(a, "refund", mutating, a.refund))
	post("/v1/subscriptions/{ref}/cancel", signed(a, "cancel_subscription", mutating, a.cancelSubscription))
	get("/v1/operations/{ref:.*}", signed(a, "get_operation", mutating, a.getOperation))
	if a.cfg.PaymentAttempts {
		post("/v1/payment-attempts/list", signed(a, "list_payment_attempts", reading, a.listPaymentAttempts))
	}

	if len(a.cfg.StripeWebhookSecrets) > 0 {
		post("/webhooks/stripe", serve(a, "stripe_webhook", background, a.admitStripe, a.stripeWebhook))
	}
	if a.cfg.Events != nil {
		post("/webhooks/chargeless", a.cfg.Events)
	}
	get("/healthz", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	get("/readyz", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if a.draining.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))

	unmatched := signed(a, "unmatched", reading, func(context.Context, *request) (struct{}, error) {
		return struct{}{}, contract.Errorf(contract.NotFound, "No such route. If the base URL has a path, set PUBLIC_URL.")
	})
	a.router.NotFoundHandler, a.router.MethodNotAllowedHandler = unmatched, unmatched
}

// ServeHTTP routes on the path as it was sent, still escaped, less any base path.
func (a *Adapter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	routed := *r
	routed.URL = &url.URL{Path: a.door.route(r)}
	a.router.ServeHTTP(w, &routed)
}

// Drain makes /readyz fail. Requests are still served.
func (a *Adapter) Drain() { a.draining.Store(true) }

// Wait returns once the attempts that outlived their requests have ended. Call
// it after the HTTP server has shut down.
func (a *Adapter) Wait() { a.machine.Wait() }

func (a *Adapter) describe() handler[encoded] {
	body, err := json.Marshal(contract.Description{
		ContractVersion: "1.2",
		Capabilities: contract.Capabilities{
			PartialRefunds: true, CancelSubscription: true, CancelAtPeriodEnd: true,
			PaymentAttempts: a.cfg.PaymentAttempts,
		},
		Currencies:                     a.cfg.Currencies,
		RefundsToOriginalPaymentMethod: true,
	})
	return func(context.Context, *request) (encoded, error) { return body, err }
}
