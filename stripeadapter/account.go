package stripeadapter

import (
	"context"
	"iter"
	"time"

	"stripe-provider/contract"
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
	OnDenied func(cause string)
}

// Account is the merchant's Stripe account. It is the ledger's idem.Processor.
// Every error from Stripe comes out of it as a *mapping.Failure.
type Account struct {
	api  *stripeapi.Client
	opts mapping.Options
}

// NewAccount returns an Account. It does not connect.
func NewAccount(cfg AccountConfig) *Account {
	return &Account{opts: cfg.Mapping, api: stripeapi.New(stripeapi.Config{
		APIKey: cfg.APIKey, BaseURL: cfg.BaseURL, Connected: cfg.Connected, RateLimit: cfg.RateLimit,
		OnCall: cfg.OnCall, OnDenied: cfg.OnDenied,
	})}
}

// Client lets this module's internal packages share the account's connections
// and rate limit. It is not for outside use, and its methods may change.
func (a *Account) Client() *stripeapi.Client { return a.api }

// Stamps yields, a page at a time, the refunds and cancellations that we made
// at Stripe since a time, and older refunds that have changed since. Each can
// come more than once. All but new refunds are found by Stripe's events, which
// it keeps for 30 days.
func (a *Account) Stamps(ctx context.Context, since time.Time) iter.Seq2[[]contract.Effect, error] {
	return stamps.Since(ctx, a.api, since)
}

// Cancellations returns the stamps on a subscription, and whether it has ended
// or is set to. The error is a not_found *contract.Error if there is none such.
func (a *Account) Cancellations(ctx context.Context, ref string) (stamps []contract.Effect, canceled bool, err error) {
	s, err := stripeapi.Retrieve(ctx, a.api, stripeapi.Subscription, ref)
	if err != nil {
		return nil, false, err
	}
	return mapping.CancelEffects(s), mapping.Canceled(s), nil
}
