package stripeapi

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/internal/stripesim"
)

func TestLimiter_StripesOwn429SlowsEvenAnUncappedReplica(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		sim := stripesim.New(stripesim.Options{})
		id, client := sim.AddCustomer(stripesim.Customer{}), New(Config{APIKey: "sk_test_simulated", BaseURL: "http://127.0.0.1"})
		client.SetNetwork(stripesim.InMemory{Handler: sim})
		const minHold, maxHold = 250 * time.Millisecond, 2 * time.Second
		var waits []time.Duration
		call := func() {
			began := time.Now()
			ctx, _ := WithPriority(t.Context(), ratelimit.Read)
			_, _ = Retrieve(ctx, client, Customer, id)
			waits = append(waits, time.Since(began))
		}
		sim.FailNext(5, "GET", "/", stripesim.RateLimited())
		for range 7 {
			call()
		}
		time.Sleep(time.Minute)
		sim.FailNext(1, "GET", "/", stripesim.LockTimeout())
		sim.FailNext(1, "GET", "/", stripesim.RateLimited())
		call()
		call()
		call()
		if want := []time.Duration{0, minHold, 2 * minHold, 4 * minHold, maxHold, maxHold, 0, 0, 0, minHold}; !slices.Equal(waits, want) {
			t.Errorf("waited %v, want %v", waits, want)
		}
	})
}

func TestLimiter_A429FromSearchHoldsAllOfSearchAndNothingElse(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		sim := stripesim.New(stripesim.Options{})
		client := New(Config{APIKey: "sk_test_simulated", BaseURL: "http://127.0.0.1", RateLimit: 20})
		client.SetNetwork(stripesim.InMemory{Handler: sim})
		sim.FailNext(1, "GET", "/v1/charges/search", stripesim.RateLimitedBy("endpoint-rate"))
		ctx, _ := WithPriority(t.Context(), ratelimit.Read)
		var waits []time.Duration
		for _, path := range []string{"/v1/charges/search", "/v1/charges", "/v1/customers/search"} {
			began := time.Now()
			_ = client.get(path, &stripe.Params{Context: ctx}, new(stripe.APIResource))
			waits = append(waits, time.Since(began))
		}
		if want := []time.Duration{0, 0, 250 * time.Millisecond}; !slices.Equal(waits, want) {
			t.Errorf("waited %v, want %v", waits, want)
		}
	})
}
