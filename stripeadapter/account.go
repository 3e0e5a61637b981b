package stripeadapter

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"
	"github.com/stripe/stripe-go/v79/form"

	"stripe-provider/contract"
	"stripe-provider/mapping"
)

// AccountConfig says how to reach a Stripe account and how to read it.
type AccountConfig struct {
	APIKey    string
	BaseURL   string // empty for Stripe's own
	Connected string // a connected account, named on every call
	RateLimit int    // calls a second, with a burst of as many; 0 is no cap
	Mapping   mapping.Options

	// OnCall, if set, hears of every request to Stripe. The endpoint holds no
	// id, and the status is 0 if no answer came.
	OnCall func(endpoint string, status int, took time.Duration)
	// OnDenied, if set, hears that Stripe refused the API key. It must not block.
	OnDenied func(cause string)

	transport http.RoundTripper // stands in for the network in the fault simulation
}

// Account is the merchant's Stripe account. It is the ledger's idem.Processor.
// Every error from Stripe comes out of it as a *mapping.Failure.
type Account struct {
	backend   stripe.Backend
	key       string
	connected string
	opts      mapping.Options
	limiter   *limiter
	onDenied  func(cause string)
}

// NewAccount returns an Account. It does not connect.
func NewAccount(cfg AccountConfig) *Account {
	a := &Account{key: cfg.APIKey, connected: cfg.Connected, opts: cfg.Mapping, limiter: newLimiter(cfg.RateLimit), onDenied: cfg.OnDenied}
	t := &transport{next: cfg.transport, limiter: a.limiter, connected: cfg.Connected, onCall: cfg.OnCall}
	if t.next == nil {
		t.next = newNetwork()
	}
	backend := &stripe.BackendConfig{
		// Every call has a deadline of its own; this is for one that forgets.
		HTTPClient: &http.Client{Transport: t, Timeout: 20 * time.Second},
		// One recorded send must be one request, and a retry ignores its deadline.
		MaxNetworkRetries: new(int64(0)),
		// The default logger prints addresses, and telemetry is on by default.
		LeveledLogger:   &stripe.LeveledLogger{Level: stripe.LevelNull},
		EnableTelemetry: new(false),
	}
	if cfg.BaseURL != "" {
		backend.URL = &cfg.BaseURL
	}
	a.backend = stripe.GetBackendWithConfig(stripe.APIBackend, backend)
	return a
}

// errGarbled is a 200 that does not hold what was asked for. stripe-go decodes
// "{}" as an empty object or list, with no error.
var errGarbled = &mapping.Failure{Cause: "Stripe's answer was not the one asked for"}

func (a *Account) get(path string, params stripe.ParamsContainer, answer stripe.LastResponseSetter) error {
	query := &form.Values{}
	form.AppendTo(query, params)
	for tries := 1; ; tries++ {
		err := a.failure(a.backend.CallRaw(http.MethodGet, path, a.key, query, params.GetParams(), answer))
		// Chargeless retries its own reads. Long work with nobody waiting sits
		// out the limiter's hold and goes on.
		if !verdictIs(err, mapping.Throttled) || scopeOf(params.GetParams().Context).priority != background || tries == 5 {
			return err
		}
	}
}

func (a *Account) failure(err error) error {
	if err == nil {
		return nil
	}
	// A lock on one object is also a 429, and no reason to hold other calls.
	if e, ok := errors.AsType[*stripe.Error](err); ok && e.HTTPStatusCode == http.StatusTooManyRequests && e.Code != stripe.ErrorCodeLockTimeout {
		a.limiter.backOff()
	}
	f := mapping.Classify(err)
	if f.Verdict == mapping.Denied && a.onDenied != nil {
		a.onDenied(f.Cause)
	}
	return f
}

func verdictIs(err error, verdict mapping.Verdict) bool {
	return err != nil && mapping.Classify(err).Verdict == verdict
}

// kind is a kind of Stripe object that can be read by its id.
type kind[T any] struct {
	path     string
	prefixes []string
	missing  *contract.Error
	id       func(*T) string
}

var (
	customerKind = kind[stripe.Customer]{
		"/v1/customers/", []string{"cus_"}, contract.Errorf(contract.NotFound, "No such customer."),
		func(c *stripe.Customer) string { return c.ID },
	}
	chargeKind = kind[stripe.Charge]{
		"/v1/charges/", []string{"ch_", "py_"}, contract.Errorf(contract.NotFound, "No such transaction."),
		func(c *stripe.Charge) string { return c.ID },
	}
	refundKind = kind[stripe.Refund]{
		"/v1/refunds/", []string{"re_", "pyr_"}, contract.Errorf(contract.NotFound, "No such refund."),
		func(r *stripe.Refund) string { return r.ID },
	}
	subscriptionKind = kind[stripe.Subscription]{
		"/v1/subscriptions/", []string{"sub_"}, contract.Errorf(contract.NotFound, "No such subscription."),
		func(s *stripe.Subscription) string { return s.ID },
	}
)

// names reports whether id can be one of k's. It keeps references such as ".."
// and "search", which stripe-go would not escape, out of a path.
func (k kind[T]) names(id string) bool {
	for _, prefix := range k.prefixes {
		if strings.HasPrefix(id, prefix) {
			return contract.ValidRef(id)
		}
	}
	return false
}

// retrieve reads one object, or fails with k.missing if there is none.
func retrieve[T any, P interface {
	*T
	stripe.LastResponseSetter
}](ctx context.Context, a *Account, k kind[T], id string, expand ...string) (*T, error) {
	if !k.names(id) {
		return nil, k.missing
	}
	object := new(T)
	params := &stripe.Params{Context: ctx, Expand: givenAll(expand)}
	err := a.get(k.path+id, params, P(object))
	switch {
	case verdictIs(err, mapping.Missing):
		return nil, k.missing
	case err != nil:
		return nil, err
	case k.id(object) != id:
		return nil, errGarbled
	default:
		return object, nil
	}
}
