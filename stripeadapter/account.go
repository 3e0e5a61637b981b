package stripeadapter

import (
	"context"
	"time"

	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/stamps"
	"stripe-provider/mapping"
)

// AccountConfig says how to reach a Stripe account and how to read it. Only
// APIKey is required.
type AccountConfig struct {
	APIKey    string
	BaseURL   string // empty for Stripe's own
	Connected string // a connected account, named on every call
	RateLimit int    // calls a second, with a burst of as many; 0 is no cap
	Mapping   mapping.Options

	// OnCall, if set, is called for every request to Stripe. The endpoint holds no
	// id, and the status is 0 if no answer came.
	OnCall func(endpoint string, status int, took time.Duration)
	// OnDenied, if set, is called when Stripe refuses the API key. It must not block.
	OnDenied func(endpoint, cause string)
}

// Account is the merchant's Stripe account. It is the ledger's idem.Processor.
// Every error from Stripe comes out of it as a *mapping.Failure.
type Account struct {
	api     *stripeapi.Client
	opts    mapping.Options
	changes *stamps.Changes
	hinted  HintedSessions
}

// HintedSessions returns the ids of the Checkout Sessions that may have a hint.
type HintedSessions func(context.Context, mapping.Hint) ([]string, error)

// NewAccount returns an Account. It does not connect.
func NewAccount(cfg AccountConfig) *Account {
	api := stripeapi.New(stripeapi.Config{
		APIKey: cfg.APIKey, BaseURL: cfg.BaseURL, Connected: cfg.Connected, RateLimit: cfg.RateLimit,
		OnCall: cfg.OnCall, OnDenied: cfg.OnDenied,
	})
	none := func(context.Context, mapping.Hint) ([]string, error) { return nil, nil }
	return &Account{api: api, opts: cfg.Mapping, changes: stamps.NewChanges(api), hinted: none}
}

// WithMapping returns the same account under other options. The two share one rate limit.
func (a *Account) WithMapping(options mapping.Options) *Account {
	other := *a
	other.opts = options
	return &other
}

// WithHints returns the same account, whose searches also follow hints.
func (a *Account) WithHints(hinted HintedSessions) *Account {
	other := *a
	other.hinted = hinted
	return &other
}

// Client lets this module's internal packages share the account's connections
// and rate limit. It is not for outside use, and its methods may change.
func (a *Account) Client() *stripeapi.Client { return a.api }
