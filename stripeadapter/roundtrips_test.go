package stripeadapter

import (
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/idem"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/internal/stripesim"
)

func accountInBubble(stripe http.Handler, rateLimit int) *Account {
	account := NewAccount(AccountConfig{APIKey: "sk_test_simulated", BaseURL: "http://127.0.0.1", RateLimit: rateLimit})
	account.api.SetNetwork(stripesim.InMemory{Handler: stripe})
	return account
}

// ledgerInBubble is on a Redis that is always down, since a bubble can use no socket.
var ledgerInBubble = func() *idem.Ledger {
	client := redis.NewClient(&redis.Options{})
	_ = client.Close()
	return idem.NewLedger(idem.Config{Redis: client})
}()

// wantRounds checks that do makes exactly these numbers of calls side by side.
// Stripe answers none of a round until all of it has arrived.
func (w *world) wantRounds(name string, do func() reply, rounds ...int) {
	w.t.Helper()
	var barriers []*sync.WaitGroup
	for _, size := range rounds {
		barrier := new(sync.WaitGroup)
		barrier.Add(size)
		for range size {
			barriers = append(barriers, barrier)
		}
	}
	var arrived atomic.Int64
	w.Sim.Intercept(func(stripesim.Request) stripesim.Fault {
		if n := int(arrived.Add(1)); n <= len(barriers) {
			barriers[n-1].Done()
			barriers[n-1].Wait()
		}
		return stripesim.Fault{}
	})
	got := do()
	made := int(arrived.Load())
	for _, barrier := range barriers[min(made, len(barriers)):] {
		barrier.Done() // frees the calls that were left waiting
	}
	w.Sim.Heal()
	if got.Status != http.StatusOK || made != len(barriers) {
		w.t.Errorf("%s: %d after %d calls, want 200 after rounds of %v", name, got.Status, made, rounds)
	}
}

func TestRoundTrips_OfAnOrdinaryCustomer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	customer := w.Sim.AddCustomer(stripesim.Customer{Email: "ann@example.com", Created: w.Ago(400 * day)})
	var subscriptions, charges []string
	price := w.Sim.AddPrice(stripesim.Price{})
	subscribe := func(renewals int) {
		id := w.Sim.AddSubscription(stripesim.Subscription{Customer: customer, Price: price})
		subscriptions, charges = append(subscriptions, id), append(charges, w.Sim.AddRenewals(id, renewals)...)
	}
	for range 3 {
		subscribe(7)
	}
	w.Advance(time.Hour) // past the look-back of those renewals
	oneOff := w.Sim.AddCharge(stripesim.Charge{Customer: customer, Metadata: map[string]string{"order_id": "#1001"}})
	list := func() reply { return w.listTransactions(customer) }
	refund := func() reply { return w.refund("r", oneOff, 100) }
	cancel := func() reply { return w.cancel("c", subscriptions[0], true) }

	w.wantRounds("describe", func() reply { return w.call("describe", http.MethodGet, "/v1/describe", "", "") })
	w.wantRounds("find_customers", func() reply { return w.find(`{"email":"ann@example.com"}`) }, 3)
	w.wantRounds("find_customers, in capitals", func() reply { return w.find(`{"email":"ANN@example.com"}`) }, 4)
	w.wantRounds("find_customers by order", func() reply { return w.find(`{"order_ref":"1001"}`) }, 3)
	w.wantRounds("get_customer", func() reply { return w.getCustomer(customer) }, 2)
	w.wantRounds("list_transactions, with plan names to fetch", list, 4, 1)
	w.wantRounds("list_transactions", list, 4)
	w.wantRounds("get_transaction", func() reply { return w.getTransaction(charges[0]) }, 1)
	w.wantRounds("get_subscription", func() reply { return w.getSubscription(subscriptions[0]) }, 2)
	w.wantRounds("refund", refund, 2, 1)
	w.wantRounds("refund of a renewal", func() reply { return w.refund("s", charges[0], 100) }, 2, 1, 1)
	w.wantRounds("cancel_subscription", cancel, 3, 1)
	w.wantRounds("cancel_subscription at once", func() reply { return w.cancel("d", subscriptions[1], false) }, 1, 2, 1)
	w.wantRounds("replay of a refund", refund)
	w.wantRounds("replay of a cancellation", cancel)

	for range 45 {
		subscribe(1)
	}
	w.wantRounds("list_transactions, with 48 subscriptions", list, 4)
}

func TestRoundTrips_Of3000ChargesWithoutSearch(t *testing.T) {
	t.Parallel()
	const charges, trip, years = 3000, 200 * time.Millisecond, 3 * 365 * day
	random := rand.New(rand.NewPCG(1, 2))
	for name, age := range map[string]func(i int) time.Duration{
		"at random over three years": func(int) time.Duration { return time.Duration(random.Int64N(int64(years))) },
		"a minute apart, long ago":   func(i int) time.Duration { return years + time.Duration(i)*time.Minute },
		"in monthly bursts":          func(i int) time.Duration { return time.Duration(i/100)*30*day + time.Duration(i%100)*time.Second },
	} {
		synctest.Test(t, func(t *testing.T) {
			sim := stripesim.New(stripesim.Options{NoSearch: true})
			customer := sim.AddCustomer(stripesim.Customer{})
			for i := range charges {
				sim.AddCharge(stripesim.Charge{Customer: customer, Created: time.Now().Add(-age(i))})
			}
			// On the bubble's clock only Stripe and the live rate limit take time.
			sim.SetLatency(trip)
			ctx, _ := stripeapi.WithPriority(t.Context(), ratelimit.Read)
			began := time.Now()
			_, payments, err := New(Config{Account: accountInBubble(sim, 20), Ledger: ledgerInBubble}).customerHistory(ctx, customer)
			trips := float64(time.Since(began)) / float64(trip)
			t.Logf("%s: %.1f round trips, %d calls", name, trips, len(sim.Requests()))
			if err != nil || len(payments) != charges || trips >= 10 {
				t.Errorf("%s: %d charges, %v", name, len(payments), err)
			}
		})
	}
}

func TestTransport_KeepsConnectionsAndTellsStripeNothingMore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var connections atomic.Int64
	stripe := httptest.NewUnstartedServer(w.Sim)
	stripe.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	stripe.Start()
	defer stripe.Close()
	r := w.newReplica(t, func(s *settings) { s.account.BaseURL = stripe.URL })

	customer := w.Sim.AddCustomer(stripesim.Customer{})
	for range 20 {
		w.wantRounds("list_transactions", func() reply { return r.listTransactions(customer) }, 4)
	}
	// Four would do, but on a busy machine net/http can drop one.
	if got := connections.Load(); got > 8 {
		t.Errorf("80 calls in rounds of 4 took %d connections", got)
	}
	for _, call := range w.Sim.Requests() {
		if call.Header.Get("X-Stripe-Client-Telemetry")+call.Header.Get("X-Stripe-Client-User-Agent") != "" {
			t.Fatalf("sent %v", call.Header)
		}
	}
}

func TestTransport_NeitherRetriesNorFollowsARedirect(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for status, header := range map[int]http.Header{
		http.StatusInternalServerError: {"Stripe-Should-Retry": {"true"}},
		http.StatusTemporaryRedirect:   {"Location": {"/v1/refunds"}},
	} {
		charge := w.charge(5000)
		w.Sim.ResetRequests()
		w.Sim.FailNext(1, "POST", "/v1/refunds", stripesim.Fault{Reject: &stripesim.Error{Status: status, Header: header}})
		w.refund(charge, charge, 100).want("unavailable")
		if got := w.Sim.RequestsTo("POST", "/"); len(got) != 1 {
			t.Errorf("a %d led to %d sends", status, len(got))
		}
	}
}
