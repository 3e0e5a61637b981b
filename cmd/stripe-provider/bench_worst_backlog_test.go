package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
)

// BenchmarkWorstDayLateCancellation has one poll take a cancellation up again after 2,000 subscription events.
func BenchmarkWorstDayLateCancellation(b *testing.B) {
	c := newCrowd(b, 1)
	request := c.cancellation()
	c.sim.FailNext(1, http.MethodPost, "/v1/subscriptions/", stripesim.RateLimited())
	if _, err := c.ask(request, new(struct{})); err == nil {
		b.Fatal("its first attempt was not turned away")
	}
	c.offer(2000, 30*time.Second, func(int) func() {
		c.sim.CancelSubscription(c.sim.AddSubscription(stripesim.Subscription{Customer: c.sim.AddCustomer(stripesim.Customer{})}), true)
		return func() {}
	})
	began, id := time.Now(), strings.Split(request.Path, "/")[3]
	c.try(get("/v1/operations/" + request.Key))
	for !c.sim.Subscription(id).CancelAtPeriodEnd {
		if time.Sleep(50 * time.Millisecond); time.Since(began) > 20*time.Second {
			b.Fatal("the poll's attempt did not cancel it")
		}
	}
	c.end(map[string]float64{"seconds": time.Since(began).Seconds()})
}

// fill makes n keys at full speed, on a replica with no rate limit that it then stops.
func (a *slowAccount) fill(n int, request func() caller.Request) {
	env := a.env
	a.env = slices.Concat(env, []string{"STRIPE_RATE_LIMIT=0"})
	a.sim.SetSlow(false)
	p := a.start(0)
	a.awaitRebuild()
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range n / 4 {
				_, _ = p.Do(a.b.Context(), request())
			}
		})
	}
	wg.Wait()
	p.kill()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.env, a.calls = env, nil
}

// BenchmarkWorstDayStuckKey times the alert of a key whose window closes beside 2,000 pending bank refunds.
func BenchmarkWorstDayStuckKey(b *testing.B) {
	a := newSlowAccount(b, stripesim.Options{})
	a.env = append(a.env, "SEND_WINDOW=1m")
	a.fill(2000, func() caller.Request {
		return refundRequest(realKey(), a.sim.AddCharge(stripesim.Charge{Customer: a.sim.AddCustomer(stripesim.Customer{}), Method: "sepa_debit", RefundStatus: "pending"}))
	})
	a.serve()
	a.sim.FailNext(1, http.MethodPost, "/v1/refunds", stripesim.ServerError(stripesim.WorkNone))
	stuckAt := time.Now().Add(time.Minute)
	_, _ = a.ask(refundRequest(realKey(), a.charge()), new(struct{}))
	for !strings.Contains(a.replicas[0].Load().log(), "A key is stuck") {
		if time.Sleep(250 * time.Millisecond); time.Since(stuckAt) > 3*time.Minute {
			b.Fatal("no alert came")
		}
	}
	a.report(map[string]float64{"seconds": time.Since(stuckAt).Seconds()})
}

// BenchmarkWorstDayDoubts weighs what Redis sends for one refund. The least of several is
// taken, since background work reads Redis too.
func BenchmarkWorstDayDoubts(b *testing.B) {
	a := newSlowAccount(b, stripesim.Options{})
	sent := func() float64 {
		bytes, _ := strconv.ParseFloat(a.redis.Client().InfoMap(b.Context(), "stats").Item("Stats", "total_net_output_bytes"), 64)
		return bytes
	}
	weigh := func() (least float64) {
		a.serve()
		defer a.replicas[0].Load().kill()
		for i := range 9 {
			before := sent()
			if _, err := a.ask(refundRequest(realKey(), a.charge()), new(struct{})); err != nil {
				b.Fatal(err)
			}
			if bytes := sent() - before; i == 0 || bytes < least {
				least = bytes
			}
		}
		return least
	}
	alone := weigh()
	a.setFault(func(r stripesim.Request) stripesim.Fault {
		return map[bool]stripesim.Fault{true: stripesim.BadGateway()}[r.Method == http.MethodPost]
	})
	a.fill(2000, func() caller.Request { return refundRequest(realKey(), a.charge()) })
	a.setFault(nil)
	report(b, map[string]float64{"bytes-beside-none": alone, "bytes-beside-2000": weigh()})
}

// BenchmarkWorstDayHistory reads a customer with 600 charges after the account has had many refunds.
func BenchmarkWorstDayHistory(b *testing.B) {
	for _, busy := range []struct {
		refunds   int
		over, ago time.Duration
	}{
		{1000, 2 * time.Hour, 0}, {1000, 150 * time.Second, 0}, {2000, 150 * time.Second, 0},
		{300, 150 * time.Second, time.Hour}, {500, 150 * time.Second, time.Hour}, {700, 150 * time.Second, time.Hour}, {1000, 150 * time.Second, time.Hour},
	} {
		b.Run(fmt.Sprint(busy.refunds, "-in-", busy.over, "-", busy.ago, "-ago"), func(b *testing.B) {
			a := newSlowAccount(b, stripesim.Options{})
			customer := a.sim.AddCustomer(stripesim.Customer{Created: time.Now().Add(-700 * day)})
			for i := range 600 {
				charge := a.sim.AddCharge(stripesim.Charge{Customer: customer, Created: time.Now().Add(time.Duration(i-600) * day)})
				if i%100 == 99 {
					a.sim.AddRefund(stripesim.Refund{Charge: charge, Created: time.Now().Add(time.Duration(i-599)*day - time.Minute)})
				}
			}
			a.serve()
			a.addRefunds(busy.refunds, busy.over, busy.ago, false)
			var (
				body struct {
					Refunds []struct{} `json:"prior_refunds"`
				}
				took time.Duration
				err  error
			)
			attempts := 0
			for ; attempts < 3 && (attempts == 0 || err != nil); attempts++ {
				time.Sleep(200 * time.Millisecond)
				took, err = a.ask(get("/v1/customers/"+customer), &body)
			}
			if err == nil && len(body.Refunds) != 4 || err != nil && busy.refunds == 1000 && busy.ago == 0 { // two are too old to list
				b.Errorf("got %+v, %v", body, err)
			}
			a.report(map[string]float64{"attempts": float64(attempts), "seconds": took.Seconds(), "answered": map[bool]float64{true: 1}[err == nil]})
		})
	}
}

// BenchmarkWorstDayReport runs report over a month.
func BenchmarkWorstDayReport(b *testing.B) {
	run := func(a *slowAccount, rows int) {
		began := time.Now()
		out, err := a.command("report", "--since", "31d", "--json").Output()
		took := time.Since(began)
		var got struct{ Rows []struct{ Customer string } }
		if err != nil || json.Unmarshal(out, &got) != nil || len(got.Rows) != rows || got.Rows[0].Customer == "" {
			a.b.Fatalf("%d rows, %v", len(got.Rows), err)
		}
		report(a.b, map[string]float64{"seconds": took.Seconds(), "stripe-calls": a.callsSince(began)})
	}
	for _, n := range []int{5000, 50_000} {
		b.Run(fmt.Sprint(n, "-refunds"), func(b *testing.B) {
			a := newSlowAccount(b, stripesim.Options{})
			a.addRefunds(n, 30*day, 0, true)
			run(a, n)
		})
	}
	b.Run("5000-cancellations", func(b *testing.B) {
		c := &crowd{slowAccount: newSlowAccount(b, stripesim.Options{})}
		c.fill(5000, c.cancellation)
		c.sim.SetSlow(true)
		run(c.slowAccount, 5000)
	})
}

// BenchmarkWorstDayReconcile runs reconcile over 20,000 subscription events and 2,000 refunds.
func BenchmarkWorstDayReconcile(b *testing.B) {
	a := newSlowAccount(b, stripesim.Options{})
	a.addBusyMonth(20_000)
	a.serve()
	a.replicas[0].Load().kill()
	began := time.Now()
	if out, err := a.command("reconcile").CombinedOutput(); err != nil {
		b.Fatalf("%v: %.500s", err, out)
	}
	report(b, map[string]float64{"seconds": time.Since(began).Seconds(), "stripe-calls": a.callsSince(began)})
}
