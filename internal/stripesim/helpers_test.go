package stripesim_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stripe/stripe-go/v79"
	"github.com/stripe/stripe-go/v79/client"

	"stripe-provider/internal/stripesim"
)

const (
	testKey = "rk_test_simulator9876"
	day     = 24 * time.Hour
)

var epoch = time.Date(2026, time.March, 15, 12, 0, 0, 0, time.UTC)

// shop is a simulator on a stopped clock, and a real client that reaches it over loopback.
type shop struct {
	*stripesim.Sim
	api     *client.API
	url     string
	elapsed atomic.Int64
}

func newShop(t *testing.T, opts stripesim.Options) *shop {
	t.Helper()
	s := new(shop)
	opts.Now = func() time.Time { return epoch.Add(time.Duration(s.elapsed.Load())) }
	s.Sim = stripesim.New(opts)
	server := httptest.NewServer(s.Sim)
	t.Cleanup(server.Close)
	s.url, s.api = server.URL, newClient(server.URL, testKey)
	return s
}

func (s *shop) advance(d time.Duration) { s.elapsed.Add(int64(d)) }

// newClient sends each call once: net/http resends on a reused connection that dies.
func newClient(url, key string) *client.API {
	return client.New(key, stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL:               new(url),
		HTTPClient:        &http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}},
		MaxNetworkRetries: new(int64(0)),
		EnableTelemetry:   new(false),
		LeveledLogger:     &stripe.LeveledLogger{Level: stripe.LevelNull},
	}))
}

// refund asks for a refund; an amount of 0 and an empty key are left out.
func refund(api *client.API, charge string, amount int64, key string) (*stripe.Refund, error) {
	params := &stripe.RefundParams{Charge: &charge}
	if amount != 0 {
		params.Amount = &amount
	}
	if key != "" {
		params.SetIdempotencyKey(key)
	}
	return api.Refunds.New(params)
}

func keyed(key string) stripe.Params { return stripe.Params{IdempotencyKey: &key} }

// touchCharge and touchSubscription send an update with no parameters.
func touchCharge(api *client.API, id, key string) (*stripe.Charge, error) {
	return api.Charges.Update(id, &stripe.ChargeParams{Params: keyed(key)})
}

func touchSubscription(api *client.API, id, key string) (*stripe.Subscription, error) {
	return api.Subscriptions.Update(id, &stripe.SubscriptionParams{Params: keyed(key)})
}

// serve calls the handler directly, for requests and answers that stripe-go cannot express.
func serve(sim http.Handler, method, target, body string) *httptest.ResponseRecorder {
	req := httptest.NewRequest(method, target, strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+testKey)
	rec := httptest.NewRecorder()
	sim.ServeHTTP(rec, req)
	return rec
}

// rawField returns the JSON text at a dotted path, or "" if a key is absent.
func rawField(t *testing.T, body []byte, path string) string {
	t.Helper()
	for key := range strings.SplitSeq(path, ".") {
		var fields map[string]json.RawMessage
		noError(t, json.Unmarshal(body, &fields))
		body = fields[key]
	}
	return string(body)
}

func asJSON[T any](t *testing.T, value T) string {
	t.Helper()
	return string(try(json.Marshal(value)).must(t))
}

// result carries a call's two values, so that try(call()).must(t) fits on a line.
type result[T any] struct {
	value T
	err   error
}

func try[T any](value T, err error) result[T] { return result[T]{value, err} }

func (r result[T]) must(t *testing.T) T {
	t.Helper()
	noError(t, r.err)
	return r.value
}

func (r result[T]) fails(t *testing.T, status int, code string) stripe.Error {
	t.Helper()
	stripeErr, ok := errors.AsType[*stripe.Error](r.err)
	if !ok {
		t.Fatalf("got %v, want a %d from Stripe", r.err, status)
	}
	if stripeErr.HTTPStatusCode != status || string(stripeErr.Code) != code {
		t.Fatalf("got %v, want status %d and code %q", stripeErr, status, code)
	}
	return *stripeErr
}

type iterator interface {
	Next() bool
	Current() any
	Err() error
}

// drain reads every page.
func drain[T any](it iterator) result[[]*T] {
	var items []*T
	for it.Next() {
		if item, ok := it.Current().(*T); ok {
			items = append(items, item)
		}
	}
	return try(items, it.Err())
}

func each[T, V any](items []T, field func(T) V) []V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = field(item)
	}
	return values
}

func chargeID(c *stripe.Charge) string     { return c.ID }
func customerID(c *stripe.Customer) string { return c.ID }
func refundID(r *stripe.Refund) string     { return r.ID }
func eventType(e *stripe.Event) string     { return string(e.Type) }

func replayed(r *stripe.APIResponse) bool { return r.Header.Get("Idempotent-Replayed") == "true" }

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q does not contain %q", text, part)
	}
}
