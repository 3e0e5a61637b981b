package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"stripe-provider/internal/stripesim"
)

// addBusyMonth adds 30 days of an account's life: so many subscription events,
// and a tenth as many refunds of 1.00 USD with our stamp. It returns the oldest
// refund's key, and how many were made today.
func (a *slowAccount) addBusyMonth(events int) (oldestKey string, today int) {
	now := time.Now()
	for i := range events {
		at := now.Add(-time.Minute - 29*day/time.Duration(events)*time.Duration(events-1-i))
		customer := a.sim.AddCustomer(stripesim.Customer{Created: at.Add(-day)})
		a.sim.AddSubscription(stripesim.Subscription{Customer: customer, Created: at.Add(-day), CancelAtPeriodEnd: true, CanceledAt: at})
		if i%10 != 0 {
			continue
		}
		key := realKey()
		charge := a.sim.AddCharge(stripesim.Charge{Customer: customer, Created: at.Add(-day)})
		a.sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 100, Created: at, Metadata: map[string]string{"chargeless_key": key, "chargeless_reason": "other"}})
		if oldestKey == "" {
			oldestKey = key
		}
		if !at.Before(now.Truncate(day)) {
			today++
		}
	}
	return oldestKey, today
}

// BenchmarkSlowFirstRefund times the first refund under a daily limit, on an
// account with 20,000 subscription events. The limit has room for only the two that are timed.
func BenchmarkSlowFirstRefund(b *testing.B) {
	a := newSlowAccount(b, stripesim.Options{})
	_, today := a.addBusyMonth(20_000)
	firstRefund := func() float64 {
		took, err := a.ask(refundRequest(realKey(), a.charge()), new(struct{}))
		if err != nil {
			b.Fatal(err)
		}
		return took.Seconds()
	}
	a.env = append(a.env, fmt.Sprintf("REFUND_DAILY_LIMIT=USD:%d", 100*(today+2)))
	a.start(0)
	afterStart := firstRefund()
	a.awaitRebuild()
	a.redis.Client().FlushAll(b.Context())
	afterWipe := firstRefund()
	if _, err := a.ask(refundRequest(realKey(), a.charge()), new(struct{})); err == nil || !strings.Contains(err.Error(), "x_daily_limit") {
		b.Fatalf("a refund over the limit: %v", err)
	}
	a.report(map[string]float64{"seconds-after-start": afterStart, "seconds-after-wipe": afterWipe})
}

// BenchmarkSlowRebuild times a first start, with a read a second going on. It
// has two sizes, to show that memory does not grow with the account.
func BenchmarkSlowRebuild(b *testing.B) {
	for _, events := range []int{5000, 20_000} {
		b.Run(fmt.Sprint(events), func(b *testing.B) {
			a := newSlowAccount(b, stripesim.Options{})
			key, _ := a.addBusyMonth(events)
			customer, _, _ := addRegular(a.sim, "ann@example.com", "")
			a.start(0)
			began, stop := time.Now(), a.readEverySecond(customer)
			a.awaitRebuild()
			took := time.Since(began)
			calls := a.callsSince(began)
			_, slowest := stop()

			var operation struct{ Status string }
			if _, err := a.ask(get("/v1/operations/"+key), &operation); err != nil || operation.Status != "succeeded" {
				b.Fatalf("the oldest refund is %q: %v", operation.Status, err)
			}
			a.report(map[string]float64{"seconds": took.Seconds(), "stripe-calls": calls, "slowest-read-seconds": slowest.Seconds()})
		})
	}
}

// BenchmarkSlowBurst sends 150 refunds at once, and a read a second until
// Chargeless's retries and polls have settled them all.
func BenchmarkSlowBurst(b *testing.B) {
	a := newSlowAccount(b, stripesim.Options{})
	customer, _, _ := addRegular(a.sim, "ann@example.com", "")
	a.serve()
	began, stop := time.Now(), a.readEverySecond(customer)
	var refunds sync.WaitGroup
	for range 150 {
		charge := a.charge()
		refunds.Go(func() {
			if id, made := a.settle(0, charge), a.sim.Refunds(charge); len(made) != 1 || made[0].ID != id {
				b.Errorf("told of %q, and Stripe made %v", id, made)
			}
		})
	}
	refunds.Wait()
	took := time.Since(began)
	reads, slowest := stop()
	a.report(map[string]float64{"seconds": took.Seconds(), "reads": float64(reads), "slowest-read-seconds": slowest.Seconds()})
}

// BenchmarkSlowReconcile runs reconcile over 5,000 subscription events and 500
// refunds. Stripe answers every tenth call 500, and a pending refund settles
// after the run has listed it.
func BenchmarkSlowReconcile(b *testing.B) {
	a := newSlowAccount(b, stripesim.Options{})
	a.addBusyMonth(5000)
	a.serve()
	charge := a.sim.AddCharge(stripesim.Charge{Customer: a.sim.AddCustomer(stripesim.Customer{}), Method: "sepa_debit"})
	pending := refundRequest(realKey(), charge)
	a.do(pending)

	var (
		calls, failed int
		settling      sync.WaitGroup
	)
	a.setFault(func(stripesim.Request) stripesim.Fault {
		calls++
		if calls%10 != 0 {
			return stripesim.Fault{}
		}
		failed++
		if failed == 2 {
			settling.Go(func() {
				a.sim.SetRefundStatus(a.sim.Refunds(charge)[0].ID, "succeeded")
				a.askThreeTimes(get("/v1/operations/" + pending.Key))
			})
		}
		return stripesim.ServerError(stripesim.WorkNone)
	})
	began := time.Now()
	out, err := a.command("reconcile", "--json").Output()
	took := time.Since(began)
	settling.Wait()
	a.setFault(nil)
	var got struct {
		Totals []struct {
			Ledger int `json:"ledger_minor"`
			Stripe int `json:"stripe_minor"`
		}
	}
	if err != nil || json.Unmarshal(out, &got) != nil || len(got.Totals) != 1 || got.Totals[0].Ledger != 501*100 || got.Totals[0].Stripe != 501*100 {
		b.Fatalf("%v: totals %+v", err, got.Totals)
	}
	report(b, map[string]float64{"seconds": took.Seconds(), "failed-calls": float64(failed)})
}
