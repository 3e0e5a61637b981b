package stripeapi

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/internal/stripesim"
)

// readers reads one customer from many goroutines, at one call a second.
type readers struct {
	sync.WaitGroup
	t        *testing.T
	sim      *stripesim.Sim
	client   *Client
	customer string
}

func newReaders(t *testing.T) *readers {
	r := &readers{t: t, sim: stripesim.New(stripesim.Options{}), client: New(Config{APIKey: "sk_test_simulated", BaseURL: "http://127.0.0.1", RateLimit: 1})}
	r.customer = r.sim.AddCustomer(stripesim.Customer{})
	r.client.SetNetwork(stripesim.InMemory{Handler: r.sim})
	return r
}

// start changes the customer and begins a read, which must see that change or a later one.
func (r *readers) start(ctx context.Context, p ratelimit.Priority, version string) {
	r.sim.SetCustomerMetadata(r.customer, map[string]string{"version": version})
	r.Go(func() {
		ctx, calls := WithPriority(ctx, p)
		c, err := Retrieve(ctx, r.client, Customer, r.customer)
		if ctx.Err() == nil && (err != nil || c.Metadata["version"] < version || len(calls.RequestIDs()) != 1) {
			r.t.Errorf("the read of version %s got %+v, %v, with request ids %v", version, c, err, calls.RequestIDs())
		}
	})
	synctest.Wait()
}

func (r *readers) wantCalls(want int) {
	r.t.Helper()
	r.Wait()
	if len(r.sim.Requests()) != want {
		r.t.Errorf("%d calls, want %d", len(r.sim.Requests()), want)
	}
}

func TestShare_OnlyACallThatHasNotLeft(t *testing.T) {
	t.Parallel()
	for priority, calls := range map[ratelimit.Priority]int{ratelimit.Read: 2, ratelimit.Mutation: 4, ratelimit.Background: 4} {
		synctest.Test(t, func(t *testing.T) {
			r := newReaders(t)
			r.sim.Intercept(func(stripesim.Request) stripesim.Fault {
				return stripesim.Fault{After: func() { time.Sleep(time.Second) }} // the answer is on its way
			})
			for _, version := range []string{"1", "2", "3", "4"} {
				r.start(t.Context(), priority, version)
			}
			r.wantCalls(calls)
		})
	}
}

func TestShare_OneRequestsEndDoesNotFailAnother(t *testing.T) {
	t.Parallel()
	for cancelled := range 2 { // the one that began the call, then one that joined it
		synctest.Test(t, func(t *testing.T) {
			r := newReaders(t)
			r.start(t.Context(), ratelimit.Read, "1")
			ending, cancel := context.WithCancel(t.Context())
			contexts := []context.Context{t.Context(), t.Context(), t.Context()}
			contexts[cancelled] = ending
			for _, ctx := range contexts {
				r.start(ctx, ratelimit.Read, "2")
			}
			cancel()
			r.wantCalls(2)
		})
	}
}
