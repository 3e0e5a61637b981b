// Package stripeapi talks to Stripe: the transport, retrieval, lists, Search and
// writes. Every error from Stripe comes out of it as a *mapping.Failure.
package stripeapi

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stripe/stripe-go/v79"
	"github.com/stripe/stripe-go/v79/form"

	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/mapping"
)

// Config says how to reach a Stripe account. stripeadapter.AccountConfig
// describes the fields.
type Config struct {
	APIKey    string
	BaseURL   string
	Connected string
	RateLimit int
	OnCall    func(endpoint string, status int, took time.Duration)
	OnDenied  func(endpoint, cause string)
}

// Client makes calls to one Stripe account, within one rate limit.
type Client struct {
	cfg       Config
	backend   stripe.Backend
	limiter   *ratelimit.Limiter
	transport *transport

	searchRefused atomic.Bool
}

// New returns a Client. It does not connect.
func New(cfg Config) *Client {
	c := &Client{cfg: cfg, limiter: ratelimit.New(cfg.RateLimit)}
	c.transport = &transport{next: NewNetwork(), limiter: c.limiter, connected: cfg.Connected, onCall: cfg.OnCall}
	backend := &stripe.BackendConfig{
		// Every call has a deadline of its own; this is for one that forgets.
		HTTPClient: &http.Client{Transport: c.transport, Timeout: 20 * time.Second},
		// One recorded send must be one request, and a retry ignores its deadline.
		MaxNetworkRetries: new(int64(0)),
		// The default logger prints addresses, and telemetry is on by default.
		LeveledLogger:   &stripe.LeveledLogger{Level: stripe.LevelNull},
		EnableTelemetry: new(false),
	}
	if cfg.BaseURL != "" {
		backend.URL = &cfg.BaseURL
	}
	c.backend = stripe.GetBackendWithConfig(stripe.APIBackend, backend)
	return c
}

// SetNetwork replaces the network, for tests. Call it before the first call.
func (c *Client) SetNetwork(network http.RoundTripper) { c.transport.next = network }

// Backend is for calls through stripe-go's own typed clients. Their errors are
// stripe-go's: pass them to mapping.Classify before showing them.
func (c *Client) Backend() stripe.Backend { return c.backend }

// Connected is the connected account that every call names, or "".
func (c *Client) Connected() string { return c.cfg.Connected }

// KeyDigest names the API key, with its connected account, and does not reveal it.
func (c *Client) KeyDigest() string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(c.cfg.APIKey+" "+c.cfg.Connected)))
}

// ErrUnexpectedAnswer is a 200 that does not hold what was asked for. stripe-go
// decodes "{}" as an empty object or list, with no error.
var ErrUnexpectedAnswer = &mapping.Failure{Cause: "Stripe's answer was not the one asked for"}

// Admit reserves the calls of a request's work, or fails at once if they could not
// be made in time. Call release when the work ends.
func (c *Client) Admit(ctx context.Context, work ratelimit.Work) (release func(), err error) {
	caller := &callsOf(ctx).caller
	if err := c.limiter.Admit(caller, work); err != nil {
		return nil, limiterFailure(err)
	}
	return func() { c.limiter.Leave(caller) }, nil
}

// AwaitAdmission is Admit for work that can wait until ctx ends.
func (c *Client) AwaitAdmission(ctx context.Context, work ratelimit.Work) (release func(), err error) {
	caller := &callsOf(ctx).caller
	if err := c.limiter.AwaitAdmission(ctx, caller, work); err != nil {
		return nil, limiterFailure(err)
	}
	return func() { c.limiter.Leave(caller) }, nil
}

func (c *Client) get(path string, params stripe.ParamsContainer, answer stripe.LastResponseSetter) error {
	query := &form.Values{}
	form.AppendTo(query, params)
	ctx := params.GetParams().Context
	for tries := 1; ; tries++ {
		err := c.failure(ctx, limitedAs(http.MethodGet, path), c.backend.CallRaw(http.MethodGet, path, c.cfg.APIKey, query, params.GetParams(), answer))
		if !awaitRetry(ctx, err, tries) {
			return err
		}
	}
}

// Write sends w once, if inTime still holds when the rate limit lets it leave.
func (c *Client) Write(ctx context.Context, w mapping.Write, inTime func() bool, answer stripe.LastResponseSetter) error {
	values := &form.Values{}
	for _, name := range slices.Sorted(maps.Keys(w.Form)) {
		values.Add(name, w.Form.Get(name))
	}
	params := &stripe.Params{Context: context.WithValue(ctx, inTimeKey{}, inTime), IdempotencyKey: &w.IdempotencyKey}
	return c.failure(ctx, limitedAs(w.Method, w.Path), c.backend.CallRaw(w.Method, w.Path, c.cfg.APIKey, values, params, answer))
}

type optionalKey struct{}

// Optional marks reads whose permission the API key need not have. When one
// fails for want of it, Config.OnDenied is not called: ask LacksPermission.
func Optional(ctx context.Context) context.Context {
	return context.WithValue(ctx, optionalKey{}, true)
}

// LacksPermission reports whether Stripe refused the API key for an Optional
// read. It does not go by Stripe's wording, which changes: a key that is bad
// altogether also fails the required reads.
func LacksPermission(err error) bool { return HasVerdict(err, mapping.Denied) }

func (c *Client) failure(ctx context.Context, endpoint string, err error) error {
	if err == nil {
		return nil
	}
	// A lock on one object is also a 429, and no reason to hold other calls.
	if e, ok := errors.AsType[*stripe.Error](err); ok && e.HTTPStatusCode == http.StatusTooManyRequests && e.Code != stripe.ErrorCodeLockTimeout {
		c.limiter.BackOff(endpoint)
	}
	f := mapping.Classify(err)
	expected := ctx.Value(optionalKey{}) != nil && LacksPermission(f)
	if f.Verdict == mapping.Denied && !expected && c.cfg.OnDenied != nil {
		c.cfg.OnDenied(endpoint, f.Cause)
	}
	return f
}

// HasVerdict reports whether err is a failure with that verdict.
func HasVerdict(err error, verdict mapping.Verdict) bool {
	return err != nil && mapping.Classify(err).Verdict == verdict
}
