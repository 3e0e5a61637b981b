package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit"
	"stripe-provider/internal/testkit/redistest"
	"stripe-provider/internal/watcher"
	"stripe-provider/mapping"
)

// BenchmarkCheckoutIndex has a shop with 100,000 sessions a year. Each has an order number
// or, one in four, a receipt number that comes ten minutes late; one in five has an email
// with capitals. The clock moves as the slow profile would make each call take.
func BenchmarkCheckoutIndex(b *testing.B) {
	const sessions, apart = 100_000, 364 * day / 100_000
	clock, redis := &testkit.Clock{}, redistest.StartReal(b).Client()
	sim := stripesim.New(stripesim.Options{Now: clock.Now, NoRequestLog: true})
	sell := func(i int, at time.Time) (charge string) {
		charge = sim.AddCharge(stripesim.Charge{Created: at, NoBalanceTransaction: true})
		// Stripe's ids of sessions have 66 characters.
		session := stripesim.CheckoutSession{ID: fmt.Sprintf("cs_live_%sx%07d", strings.Repeat("a", 50), i), Charge: charge, Email: fmt.Sprint("buyer", i, "@example.com")}
		if i%4 != 0 {
			session.Metadata = map[string]string{"order_id": fmt.Sprint(i)}
		}
		if i%5 == 0 {
			session.Email = "The." + session.Email
		}
		sim.AddCheckoutSession(session)
		return charge
	}
	for i := range sessions {
		sim.SendReceipt(sell(i, clock.Ago(time.Duration(sessions-i)*apart)), fmt.Sprint("1000-", i))
	}
	stripe := httptest.NewServer(sim)
	defer stripe.Close()
	calls := make(chan struct{}, 1<<20)
	api := stripeapi.New(stripeapi.Config{APIKey: "sk_test_1", BaseURL: stripe.URL, OnCall: func(_ string, status int, _ time.Duration) {
		if calls <- struct{}{}; status != http.StatusOK {
			b.Errorf("Stripe answered %d", status)
		}
	}})
	index := watcher.NewCheckoutIndex(idem.NewLedger(idem.Config{Redis: redis, Namespace: "{bench}", Now: clock.Now}), api, mapping.Options{
		GuestCharges: true, OrderRefKeys: []string{"order_id"}, OrderRefSources: []mapping.OrderSource{mapping.FromCheckout, mapping.FromReceiptNumber},
	})
	step := func() bool {
		more, err := index.Step(b.Context())
		if err != nil {
			b.Fatal(err)
		}
		return more
	}
	used := func() float64 {
		n, _ := strconv.ParseFloat(redis.InfoMap(b.Context()).Item("Memory", "used_memory"), 64)
		return n
	}

	empty, began, realBegan := used(), clock.Now(), time.Now()
	for more := true; more; clock.Advance(250*time.Millisecond + 100*12*time.Millisecond) {
		more = step()
	}
	figures := map[string]float64{
		"first-pass-calls": float64(len(calls)), "first-pass-modelled-min": clock.Now().Sub(began).Minutes(), "first-pass-own-s": time.Since(realBegan).Seconds(),
		"hints": float64(redis.ZCard(b.Context(), "{bench}:checkout:ages").Val()), "redis-MB": (used() - empty) / 1e6,
	}

	var unsent []string
	before := len(calls)
	for i, end := sessions, clock.Now().Add(30*day); clock.Now().Before(end); i++ {
		clock.Advance(apart)
		if unsent = append(unsent, sell(i, clock.Now())); len(unsent) > 2 {
			sim.SendReceipt(unsent[0], fmt.Sprint("1000-", i-2))
			unsent = unsent[1:]
		}
		step()
	}
	figures["calls/30d"] = float64(len(calls) - before)
	for _, order := range []string{"50001", "1000-50004", fmt.Sprint("1000-", sessions+4)} {
		if ids, err := index.Sessions(b.Context(), mapping.OrderHint(order)); err != nil || len(ids) != 1 {
			b.Errorf("%s leads to %v (%v)", order, ids, err)
		}
	}
	report(b, figures)
}
