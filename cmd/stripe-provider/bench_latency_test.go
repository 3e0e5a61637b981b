package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v79"
	"github.com/stripe/stripe-go/v79/client"
	"github.com/stripe/stripe-go/v79/form"

	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
)

// The benchmarks run the built binary, and choose their own counts: run them
// with -benchtime 1x, as `make bench` does.

const stripeLatency = 200 * time.Millisecond

// regular is a customer with 3 subscriptions and 21 charges, one refunded by us.
type regular struct {
	*fleet
	stripe                         *client.API
	customer, charge, subscription string
	settled                        caller.Request
}

func newRegular(b *testing.B, options stripesim.Options, env ...string) regular {
	b.Helper()
	r := regular{fleet: startFleetOn(b, stripesim.New(options), 1, env...)}
	r.stripe = client.New("sk_test_1", stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL: &r.stripeAPI.URL, EnableTelemetry: new(false), HTTPClient: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 128}},
	}))
	r.customer, r.subscription, r.charge = addRegular(r.sim, "ann@example.com", "")
	r.settled = refundRequest(realKey(), r.charge)
	r.do(r.settled)
	return r
}

// realKey is as long as Chargeless's keys.
func realKey() string {
	return fmt.Sprintf("%s:ticket:%s:refund:%s", caller.NewID(), caller.NewID(), caller.NewID())
}

func get(path string) caller.Request { return caller.Request{Method: "GET", Path: path} }

var findByEmail = findCustomers(`{"email":"ann@example.com"}`)

// do times a request that must succeed.
func (f *fleet) do(request caller.Request) time.Duration {
	began := time.Now()
	if answer, err := f.replicas[0].Load().Do(f.t.Context(), request); err != nil || answer.Status != http.StatusOK {
		f.t.Errorf("%s: %d %s, %v", request.Path, answer.Status, answer.Body, err)
	}
	return time.Since(began)
}

// direct times calls made side by side through stripe-go.
func (r regular) direct(calls ...func() error) time.Duration {
	began := time.Now()
	var wg sync.WaitGroup
	for _, call := range calls {
		wg.Go(func() {
			if err := call(); err != nil {
				r.t.Error(err)
			}
		})
	}
	wg.Wait()
	return time.Since(began)
}

func (r regular) bareCall() error { _, err := r.stripe.Customers.Get(r.customer, nil); return err }

func (r regular) cancellation(customer string) caller.Request {
	id := r.sim.AddSubscription(stripesim.Subscription{Customer: customer})
	return caller.Request{
		Method: "POST", Path: "/v1/subscriptions/" + id + "/cancel", Key: realKey(),
		Body: []byte(`{"at_period_end":true,"reason":"other","dry_run":false}`),
	}
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2])
}

// report prints pairs of a unit and its figure, and hides ns/op, which would be
// the whole run's time.
func report(b *testing.B, figures map[string]float64) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	for unit, figure := range figures {
		b.ReportMetric(figure, unit)
	}
}

// BenchmarkRoundTrips gives each operation's median time over that of one bare
// call to Stripe, taken in turn with it, under the live rate limit.
func BenchmarkRoundTrips(b *testing.B) {
	redis := redistest.StartReal(b, "appendonly yes", "appendfsync always")
	r := newRegular(b, stripesim.Options{}, "REDIS_URL="+redis.URL(), "STRIPE_RATE_LIMIT=20")
	r.sim.SetLatency(stripeLatency)
	always := func(request caller.Request) func() caller.Request { return func() caller.Request { return request } }

	for _, op := range []struct {
		name    string
		request func() caller.Request
	}{
		{"describe", always(get("/v1/describe"))},
		{"replay", always(r.settled)},
		{"find_customers", always(findByEmail)},
		{"get_customer", always(get("/v1/customers/" + r.customer))},
		{"list_transactions", always(get("/v1/customers/" + r.customer + "/transactions"))},
		{"get_transaction", always(get("/v1/transactions/" + r.charge))},
		{"get_subscription", always(get("/v1/subscriptions/" + r.subscription))},
		{"refund", func() caller.Request { return refundRequest(realKey(), r.fleet.charge()) }},
		{"cancel_subscription", func() caller.Request { return r.cancellation(r.sim.AddCustomer(stripesim.Customer{})) }},
	} {
		b.Run(op.name, func(b *testing.B) {
			var bare, ours []time.Duration
			var calls []int
			for range 11 {
				bare = append(bare, r.direct(r.bareCall))
				request := op.request()
				r.sim.ResetRequests()
				ours, calls = append(ours, r.do(request)), append(calls, len(r.sim.Requests()))
			}
			slices.Sort(calls)
			report(b, map[string]float64{"round-trips": median(ours) / median(bare), "stripe-calls": float64(calls[len(calls)/2])})
		})
	}
}

// BenchmarkOwnCost gives what a read adds, at the median, to the same calls made
// directly through stripe-go, with Stripe at no delay.
func BenchmarkOwnCost(b *testing.B) {
	r := newRegular(b, stripesim.Options{}, "REDIS_URL="+redistest.StartReal(b).URL())
	for _, read := range []struct {
		name    string
		request caller.Request
	}{
		{"find_customers", findByEmail},
		{"get_customer", get("/v1/customers/" + r.customer)},
		{"list_transactions", get("/v1/customers/" + r.customer + "/transactions")},
		{"get_transaction", get("/v1/transactions/" + r.charge)},
		{"get_subscription", get("/v1/subscriptions/" + r.subscription)},
	} {
		b.Run(read.name, func(b *testing.B) {
			r.do(read.request) // for the plans' names
			r.sim.ResetRequests()
			r.do(read.request)
			var calls []func() error
			for _, call := range r.sim.Requests() {
				calls = append(calls, r.repeat(call))
			}
			var direct, ours []time.Duration
			for range 501 {
				direct, ours = append(direct, r.direct(calls...)), append(ours, r.do(read.request))
				r.sim.ResetRequests()
			}
			const ms = float64(time.Millisecond)
			report(b, map[string]float64{"direct-ms": median(direct) / ms, "added-ms": (median(ours) - median(direct)) / ms})
		})
	}
}

// repeat returns a function that makes a call again, into stripe-go's own type.
func (r regular) repeat(call stripesim.Request) func() error {
	query := &form.Values{}
	for name := range call.Form {
		query.Add(name, call.Form.Get(name))
	}
	return func() error {
		var answer stripe.LastResponseSetter
		switch strings.TrimPrefix(call.Path, "/v1/") {
		case "customers":
			answer = &stripe.CustomerList{}
		case "customers/search":
			answer = &stripe.CustomerSearchResult{}
		case "customers/" + r.customer:
			answer = &stripe.Customer{}
		case "charges":
			answer = &stripe.ChargeList{}
		case "charges/" + r.charge:
			answer = &stripe.Charge{}
		case "subscriptions":
			answer = &stripe.SubscriptionList{}
		case "subscriptions/" + r.subscription:
			answer = &stripe.Subscription{}
		case "invoices":
			answer = &stripe.InvoiceList{}
		default:
			return fmt.Errorf("no type is listed for %s", call.Path)
		}
		return r.stripe.Customers.B.CallRaw(call.Method, call.Path, r.stripe.Customers.Key, query, &stripe.Params{}, answer)
	}
}
