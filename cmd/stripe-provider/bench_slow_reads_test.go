package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
)

const refundedCharges = 30

// addLarge adds a customer with charges spread unevenly over three years. Thirty
// were refunded last week, and only the oldest is on the card that ends in 1881.
func addLarge(sim *stripesim.Sim, email string, charges int) string {
	const years = 3 * 365 * day
	now := time.Now()
	customer := sim.AddCustomer(stripesim.Customer{Email: email, Created: now.Add(-years - 201*day)})
	step := years / time.Duration(charges)
	for i := range charges {
		charge := stripesim.Charge{Customer: customer, Created: now.Add(-10*day - step*time.Duration(i) - step*time.Duration(i*i%97)/8)}
		if i == charges-1 {
			charge.Last4, charge.Created = "1881", now.Add(-years-200*day)
		}
		if id := sim.AddCharge(charge); i*refundedCharges%charges < refundedCharges {
			sim.AddRefund(stripesim.Refund{Charge: id, Created: now.Add(-7 * day)})
		}
	}
	return customer
}

func (a *slowAccount) readHistory(customer string) (time.Duration, error) {
	var got struct {
		Refunds []json.RawMessage `json:"prior_refunds"`
	}
	took, err := a.ask(get("/v1/customers/"+customer), &got)
	if err == nil && len(got.Refunds) != refundedCharges {
		a.b.Fatalf("the history has %d refunds, not %d", len(got.Refunds), refundedCharges)
	}
	return took, err
}

// measure reports the slowest of five reads and the most calls that one made.
// The first read is among them, so no cache is warm.
func (a *slowAccount) measure(read func() (time.Duration, error)) {
	var seconds, calls float64
	for range 5 {
		began := time.Now()
		took, err := read()
		if err != nil {
			a.b.Fatal(err)
		}
		seconds, calls = max(seconds, took.Seconds()), max(calls, a.callsSince(began))
		time.Sleep(time.Second) // for the burst to come back
	}
	a.report(map[string]float64{"seconds": seconds, "stripe-calls": calls})
}

// BenchmarkSlowGetCustomer has two sizes, to show that neither calls nor memory
// grow with the number of charges.
func BenchmarkSlowGetCustomer(b *testing.B) {
	for _, charges := range []int{2000, 20_000} {
		b.Run(fmt.Sprint(charges), func(b *testing.B) {
			a := newSlowAccount(b, stripesim.Options{})
			customer := addLarge(a.sim, "ann@example.com", charges)
			a.serve()
			a.measure(func() (time.Duration, error) { return a.readHistory(customer) })
		})
	}
}

// BenchmarkSlowWithoutSearch gives the longest history, in steps of 100 charges,
// that an account without Search can be read for.
func BenchmarkSlowWithoutSearch(b *testing.B) {
	a := newSlowAccount(b, stripesim.Options{NoSearch: true})
	a.serve()
	reach := 0
	for charges := 100; ; charges += 100 {
		if _, err := a.readHistory(addLarge(a.sim, "ann@example.com", charges)); err != nil {
			break
		}
		reach = charges
		time.Sleep(time.Second)
	}
	a.report(map[string]float64{"charges": float64(reach)})
}

func BenchmarkSlowFindCustomers(b *testing.B) {
	a := newSlowAccount(b, stripesim.Options{})
	customer := addLarge(a.sim, "ann@example.com", 20_000)
	a.serve()
	a.measure(func() (time.Duration, error) {
		var got json.RawMessage
		took, err := a.ask(findCustomers(`{"email":"ann@example.com","card_last4":"1881"}`), &got)
		if err == nil && !strings.Contains(string(got), customer) {
			b.Fatalf("found %s", got)
		}
		return took, err
	})
}

func BenchmarkSlowListTransactions(b *testing.B) {
	const subscriptions, months = 20, 48
	a := newSlowAccount(b, stripesim.Options{})
	customer := a.sim.AddCustomer(stripesim.Customer{Created: time.Now().Add(-1600 * day)})
	for range subscriptions {
		a.sim.AddRenewals(a.sim.AddSubscription(stripesim.Subscription{Customer: customer}), months)
	}
	a.serve()
	a.measure(func() (time.Duration, error) {
		var got json.RawMessage
		took, err := a.ask(get("/v1/customers/"+customer+"/transactions"), &got)
		if right := strings.Count(string(got), fmt.Sprintf(`"renewal_count":%d,`, months)); err == nil && right != subscriptions {
			b.Fatalf("%d subscriptions have the right renewal_count, not %d", right, subscriptions)
		}
		return took, err
	})
}

// BenchmarkSlowSearchLimited gives the slowest of 20 get_transaction, before and
// while every Search is answered 429 and one is asked for every 200 ms.
func BenchmarkSlowSearchLimited(b *testing.B) {
	a := newSlowAccount(b, stripesim.Options{})
	_, _, charge := addRegular(a.sim, "ann@example.com", "")
	a.serve()
	slowest := func() (most time.Duration) {
		for range 20 {
			most = max(most, a.do(get("/v1/transactions/"+charge)))
		}
		return most
	}
	before := slowest()

	limited := 0
	a.setFault(func(r stripesim.Request) stripesim.Fault {
		if !strings.HasSuffix(r.Path, "/search") {
			return stripesim.Fault{}
		}
		limited++
		return stripesim.RateLimitedBy("endpoint-rate")
	})
	var searches sync.WaitGroup
	for i := range 25 {
		searches.Go(func() {
			time.Sleep(time.Duration(i) * 200 * time.Millisecond)
			_, _ = a.ask(findCustomers(`{"phone":"+120255501%02d"}`, i), new(struct{}))
		})
	}
	during := slowest()
	searches.Wait()
	a.setFault(nil)
	if limited == 0 {
		b.Fatal("no Search was answered 429")
	}
	a.report(map[string]float64{"seconds-before": before.Seconds(), "seconds-during": during.Seconds()})
}

// askThreeTimes retries as Chargeless does.
func (a *slowAccount) askThreeTimes(request caller.Request) {
	var err error
	for range 3 {
		_, err = a.ask(request, new(struct{}))
		if err == nil {
			return
		}
		time.Sleep(time.Second)
	}
	a.b.Error(err)
}
