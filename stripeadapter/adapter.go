// Package stripeadapter serves merchant-provider/v1 on a Stripe account.
package stripeadapter

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/mux"

	"stripe-provider/cache"
	"stripe-provider/idem"
	"stripe-provider/internal/watcher"
	"stripe-provider/mapping"
)

// Config sets up an Adapter. Account, Ledger and SigningSecrets are required. An
// empty string among the secrets or tokens matches nothing.
type Config struct {
	Account *Account
	Ledger  *idem.Ledger
	Log     *slog.Logger // slog.Default() if nil

	SigningSecrets []string
	BearerTokens   []string // one is required on /v1/ if there are any
	PublicURL      *url.URL // the base URL that Chargeless signs for, if a proxy changes it

	Currencies      []string // what describe declares; all that Stripe takes if empty
	PaymentAttempts bool
	CustomerFacts   FactsEndpoint

	StripeWebhookSecrets []string     // any turns on /webhooks/stripe
	Events               http.Handler // if set, serves /webhooks/chargeless

	// OnRequest, if set, is called for every answer.
	OnRequest func(operation string, status int, took time.Duration)
	// OnWrongSignature, if set, is called for a request to a real route that is answered 401 though
	// its timestamp is fresh, with the settings that it was checked against.
	OnWrongSignature func(settings string)
	// Now, if set, replaces the clock.
	Now func() time.Time
}

// Adapter is the http.Handler for every public route.
type Adapter struct {
	cfg      Config
	account  *Account
	machine  *idem.Machine
	watcher  *watcher.Watcher
	index    *watcher.CheckoutIndex
	auth     authenticator
	router   *mux.Router
	draining atomic.Bool

	productNames *cache.Cache[string]
	// tooLong is the customers known to have more charges than can be listed.
	// Charges are never deleted, so it only spares finding that out again.
	tooLong *cache.Cache[struct{}]
	// longHistories is the customers known to need Search for their history.
	longHistories *cache.Cache[struct{}]
	// chargeOwners is the customer of a charge whose record does not name one.
	chargeOwners *cache.Cache[string]
}

// New returns an Adapter. Call Watch too, or its ledger is never rebuilt.
func New(cfg Config) *Adapter {
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	if cfg.Log == nil {
		cfg.Log = slog.Default()
	}
	if len(cfg.Currencies) == 0 {
		cfg.Currencies = mapping.Currencies()
	}
	index := watcher.NewCheckoutIndex(cfg.Ledger, cfg.Account.api, cfg.Account.opts)
	a := &Adapter{
		cfg:           cfg,
		account:       cfg.Account.WithHints(index.Sessions),
		index:         index,
		machine:       idem.NewMachine(cfg.Ledger, cfg.Account),
		auth:          newAuthenticator(cfg),
		productNames:  cache.New[string](1000, time.Hour, cfg.Now),
		longHistories: cache.New[struct{}](1000, time.Hour, cfg.Now),
		chargeOwners:  cache.New[string](1000, 24*time.Hour, cfg.Now),
		tooLong:       cache.New[struct{}](1000, time.Hour, cfg.Now),
	}
	a.watcher = watcher.New(watcher.Config{Machine: a.machine, Stripe: cfg.Account.api, Log: cfg.Log, Now: cfg.Now})
	a.route()
	return a
}

// ServeHTTP routes on the path as it was sent, still escaped, less any base path.
func (a *Adapter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	routed := *r
	routed.URL = &url.URL{Path: a.auth.route(r)}
	a.router.ServeHTTP(w, &routed)
}

// Route returns r's path, still escaped and less any base path, and whether it is among the
// adapter's own. It is for this module's internal packages.
func (a *Adapter) Route(r *http.Request) (path string, ours bool) {
	path = a.auth.route(r)
	return path, isOurRoute(path)
}

// Watch does the background work until ctx ends: it rebuilds a ledger that is
// not complete, follows open keys, makes follow-ups, sweeps Stripe for reversals, and keeps the
// Checkout index. It never sends a refund or a cancellation that could execute. Every replica
// calls it, and one works at a time.
func (a *Adapter) Watch(ctx context.Context) {
	var indexing sync.WaitGroup
	defer indexing.Wait()
	indexing.Go(func() { a.index.Run(ctx, a.cfg.Log) })
	a.watcher.Run(ctx)
}

// Machine lets this module's internal packages act on the ledger as the adapter
// does. It is not for outside use.
func (a *Adapter) Machine() *idem.Machine { return a.machine }

// Account is the one that the adapter reads, which follows the Checkout index. It is not for outside use.
func (a *Adapter) Account() *Account { return a.account }

// CheckoutIndex is the one that Watch keeps. It is not for outside use.
func (a *Adapter) CheckoutIndex() *watcher.CheckoutIndex { return a.index }

// Drain makes /readyz fail. Requests are still served.
func (a *Adapter) Drain() { a.draining.Store(true) }

// Wait returns once the attempts that outlived their requests have ended. Call
// it after the HTTP server has shut down.
func (a *Adapter) Wait() { a.machine.Wait() }
