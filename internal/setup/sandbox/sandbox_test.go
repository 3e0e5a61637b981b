package sandbox_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/internal/setup/sandbox"
	"stripe-provider/internal/stripesim"
)

const testKey = "rk_test_sandboxWXYZ"

func setup(t *testing.T, account string) (*stripesim.Sim, stripe.Backend) {
	t.Helper()
	sim := stripesim.New(stripesim.Options{Account: account})
	server := httptest.NewServer(sim)
	t.Cleanup(server.Close)
	return sim, stripe.GetBackendWithConfig(stripe.APIBackend, &stripe.BackendConfig{
		URL:               &server.URL,
		HTTPClient:        server.Client(),
		MaxNetworkRetries: new(int64(0)),
		LeveledLogger:     &stripe.LeveledLogger{Level: stripe.LevelNull},
	})
}

func TestSeed(t *testing.T) {
	t.Parallel()
	for name, account := range map[string]string{"OwnAccount": "", "ConnectedAccount": "acct_seller"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim, backend := setup(t, account)
			made, err := sandbox.Seed(t.Context(), backend, testKey, account)
			if err != nil {
				t.Fatal(err)
			}
			if c := sim.Charge(made.TransactionRef); c.Customer != made.CustomerRef || c.AmountCaptured != 4999 || c.Currency != "usd" {
				t.Errorf("charge is %+v, want 4999 usd captured from %s", c, made.CustomerRef)
			}
			if sub := sim.Subscription(made.SubscriptionRef); sub.Customer != made.CustomerRef || sub.Status != "active" {
				t.Errorf("subscription is %+v, want an active one of %s", sub, made.CustomerRef)
			}
			if email := sim.RequestsTo("POST", "/v1/customers")[0].Form.Get("email"); email != made.Email {
				t.Errorf("the customer's email is %q, but the fixtures say %q", email, made.Email)
			}
			if again, err := sandbox.Seed(t.Context(), backend, testKey, account); err != nil || again.Email == made.Email {
				t.Errorf("a second run gave %+v, %v; want another email", again, err)
			}
		})
	}
}

func TestSeed_SendsNothingWithoutATestKey(t *testing.T) {
	t.Parallel()
	sim, backend := setup(t, "")
	for _, key := range []string{"sk_live_x", "rk_live_x", "pk_test_x", ""} {
		if _, err := sandbox.Seed(t.Context(), backend, key, ""); !errors.Is(err, sandbox.ErrNotTestKey) {
			t.Errorf("key %q: got %v, want ErrNotTestKey", key, err)
		}
	}
	if sent := sim.Requests(); len(sent) > 0 {
		t.Errorf("sent %d requests", len(sent))
	}
}

func TestSeed_Errors(t *testing.T) {
	t.Parallel()
	failing := func(path string, fault stripesim.Fault) func(*stripesim.Sim) {
		return func(sim *stripesim.Sim) { sim.FailNext(1, "POST", path, fault) }
	}
	for name, tc := range map[string]struct {
		breakIt func(*stripesim.Sim)
		want    string
	}{
		"NoPermission": {func(sim *stripesim.Sim) { sim.Deny("plan_write") }, "create the price: the API key lacks the permission plan_write"},
		"RevokedKey":   {(*stripesim.Sim).RevokeKey, "create the customer: the API key is not valid"},
		"WrongAccount": {failing("/v1/customers", stripesim.Rejected(403, "account_invalid")), "create the customer: the API key has no access"},
		"Refused":      {failing("/v1/subscriptions", stripesim.Refused("x")), `create the subscription: status 400 from Stripe, code "x", request req_`},
		"NotJSON":      {failing("/v1/products", stripesim.BadGateway()), "create the product: no readable answer"},
		"EmptyAnswer":  {failing("/v1/payment_intents", stripesim.EmptyOK()), "create the charge: the answer from Stripe was not"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim, backend := setup(t, "")
			tc.breakIt(sim)
			_, err := sandbox.Seed(t.Context(), backend, testKey, "")
			if err == nil || !strings.HasPrefix(err.Error(), tc.want) || strings.Contains(err.Error(), "WXYZ") {
				t.Errorf("got %v, want %q and no part of the key", err, tc.want)
			}
		})
	}
}

func TestSeed_Canceled(t *testing.T) {
	t.Parallel()
	_, backend := setup(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := sandbox.Seed(ctx, backend, testKey, ""); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
}
