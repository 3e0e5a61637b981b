package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
)

// The benchmarks named Slow run one replica at the live rate limit, on the
// simulator's slow profile. Each fails if an answer is wrong or incomplete.

const liveRateLimit = 20

// slowAccount is a simulated account, and a Redis for its replica.
type slowAccount struct {
	*fleet
	b     *testing.B
	redis *redistest.Server

	mu    sync.Mutex
	calls []time.Time // when each reached Stripe
	fault func(stripesim.Request) stripesim.Fault
}

// newSlowAccount starts no replica yet, so that the account can be filled first.
func newSlowAccount(b *testing.B, options stripesim.Options) *slowAccount {
	b.Helper()
	options.Slow, options.NoRequestLog = true, true
	a := &slowAccount{b: b, redis: redistest.StartReal(b, "appendonly yes", "appendfsync always")}
	a.fleet = startFleetOn(b, stripesim.New(options), 0, "REDIS_URL="+a.redis.URL(), fmt.Sprint("STRIPE_RATE_LIMIT=", liveRateLimit))
	a.replicas = make([]atomic.Pointer[process], 1)
	a.sim.Intercept(func(r stripesim.Request) stripesim.Fault {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.calls = append(a.calls, time.Now())
		if a.fault == nil {
			return stripesim.Fault{}
		}
		return a.fault(r)
	})
	return a
}

func (a *slowAccount) setFault(fault func(stripesim.Request) stripesim.Fault) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.fault = fault
}

// serve starts the replica, and waits until it is idle with its whole burst.
func (a *slowAccount) serve() {
	a.sim.SetSlow(false)
	a.start(0)
	a.awaitRebuild()
	a.sim.SetSlow(true)
	time.Sleep(time.Second)
}

func (a *slowAccount) awaitRebuild() {
	for deadline := time.Now().Add(10 * time.Minute); a.replicas[0].Load().gauge(a.b, "stripe_provider_ledger_complete") == 0; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			a.b.Fatal("the rebuild did not end")
		}
	}
}

// ask decodes the answer to a request into body, if it is a 200.
func (a *slowAccount) ask(request caller.Request, body any) (took time.Duration, err error) {
	began := time.Now()
	answer, err := a.replicas[0].Load().Do(a.b.Context(), request)
	took = time.Since(began)
	if err != nil {
		return took, err
	}
	if answer.Status != http.StatusOK {
		return took, fmt.Errorf("%s: %d %s", request.Path, answer.Status, answer.Body)
	}
	return took, json.Unmarshal(answer.Body, body)
}

// callsSince counts the calls that have reached Stripe since a time.
func (a *slowAccount) callsSince(t time.Time) (n float64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, at := range a.calls {
		if !at.Before(t) {
			n++
		}
	}
	return n
}

// report adds the replica's peak memory, and fails if Stripe saw more calls in
// any ten seconds than the rate and one burst allow.
func (a *slowAccount) report(figures map[string]float64) {
	a.b.Helper()
	// Only Linux has this file.
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", a.replicas[0].Load().Process.Pid))
	if peak := regexp.MustCompile(`VmHWM:\s+(\d+) kB`).FindSubmatch(status); peak != nil {
		kibibytes, _ := strconv.ParseFloat(string(peak[1]), 64)
		figures["peak-MB"] = kibibytes * 1024 / 1e6
	}
	report(a.b, figures)

	a.mu.Lock()
	defer a.mu.Unlock()
	// A call can reach the simulator this much later than it left the limiter.
	const jitter = 250 * time.Millisecond
	allowed := 11 * liveRateLimit * len(a.replicas)
	for i := allowed; i < len(a.calls); i++ {
		if span := a.calls[i].Sub(a.calls[i-allowed]); span < 10*time.Second-jitter {
			a.b.Fatalf("%d calls reached Stripe in %s", allowed+1, span)
		}
	}
}

// addRegular adds a customer with 3 subscriptions and 21 charges, and returns
// one of each. With no price, each subscription has a product of its own.
func addRegular(sim *stripesim.Sim, email, price string) (customer, subscription, charge string) {
	customer = sim.AddCustomer(stripesim.Customer{Email: email, Phone: "+12025550142", Created: time.Now().Add(-400 * day)})
	for range 3 {
		subscription = sim.AddSubscription(stripesim.Subscription{Customer: customer, Price: price})
		charge = sim.AddRenewals(subscription, 7)[0]
	}
	return customer, subscription, charge
}

func findCustomers(query string, args ...any) caller.Request {
	return caller.Request{Method: "POST", Path: "/v1/customers/search", Body: fmt.Appendf(nil, query, args...)}
}

// readEverySecond asks for a regular customer's history and transactions by
// turns. stop fails the benchmark unless all were answered within 5 s.
func (a *slowAccount) readEverySecond(customer string) (stop func() (reads int, slowest time.Duration)) {
	var (
		wg     sync.WaitGroup
		mu     sync.Mutex
		times  []time.Duration
		ticker = time.NewTicker(time.Second)
		done   = make(chan struct{})
	)
	wg.Go(func() {
		for n := 0; ; n++ {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			wg.Go(func() {
				took, err := a.ask(get("/v1/customers/"+customer+[]string{"/transactions", ""}[n%2]), new(struct{}))
				if err != nil || took > 5*time.Second {
					a.b.Errorf("read %d, after %s: %v", n, took, err)
				}
				mu.Lock()
				defer mu.Unlock()
				times = append(times, took)
			})
		}
	})
	return func() (int, time.Duration) {
		close(done)
		wg.Wait()
		return len(times), slices.Max(append(times, 0))
	}
}
