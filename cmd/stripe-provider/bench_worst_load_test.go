package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
)

// The benchmarks named WorstDay are Slow ones that offer more than the rate limit allows.

// The calls to Stripe that each needs. Capacity is the rate limit over that.
const refundCalls, cancelCalls, conversationCalls = 3.0, 4.0, 15.5

// crowd plays Chargeless for many customers at once, on any number of replicas.
type crowd struct {
	*slowAccount
	wg   sync.WaitGroup
	over chan struct{}
	turn atomic.Int64

	mu         sync.Mutex
	slowest429 time.Duration
	refused    []string
	writes     []time.Time // when Stripe was asked to refund or cancel
}

func newCrowd(b *testing.B, replicas int, env ...string) *crowd {
	b.Helper()
	c := &crowd{slowAccount: newSlowAccount(b, stripesim.Options{}), over: make(chan struct{})}
	c.replicas, c.env = make([]atomic.Pointer[process], replicas), append(c.env, env...)
	c.setFault(func(r stripesim.Request) stripesim.Fault {
		if r.Method != http.MethodGet {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.writes = append(c.writes, time.Now())
		}
		return stripesim.Fault{}
	})
	c.serve()
	for i := 1; i < replicas; i++ {
		c.start(i)
	}
	return c
}

// try makes up to three attempts, as the contract says, and returns the last answer's status and its body's.
func (c *crowd) try(request caller.Request) (code int, status string) {
	for attempt := range 3 {
		began := time.Now()
		answer, err := c.replicas[int(c.turn.Add(1))%len(c.replicas)].Load().Do(c.b.Context(), request)
		var body struct{ Status string }
		_ = json.Unmarshal(answer.Body, &body)
		code, status = answer.Status, body.Status
		c.mu.Lock()
		if code == http.StatusTooManyRequests && request.Key != "" {
			c.slowest429 = max(c.slowest429, time.Since(began))
		}
		if code == http.StatusUnprocessableEntity || status == "failed" || status == "unknown" {
			c.refused = append(c.refused, string(answer.Body))
		}
		c.mu.Unlock()
		if attempt == 2 || err == nil && code < http.StatusInternalServerError && code != http.StatusTooManyRequests && code != http.StatusConflict {
			break
		}
		seconds, _ := strconv.Atoi(answer.Header.Get("Retry-After"))
		time.Sleep(min(max(time.Duration(seconds)*time.Second, 200*time.Millisecond<<attempt), 2*time.Second))
	}
	return code, status
}

// mutate follows one key with the polls that fall in its send window.
func (c *crowd) mutate(request caller.Request) {
	began := time.Now()
	_, status := c.try(request)
	for _, at := range []time.Duration{30 * time.Second, 2 * time.Minute, 10 * time.Minute} {
		if status == "succeeded" {
			return
		}
		select {
		case <-c.over:
			return
		case <-time.After(at - time.Since(began)):
			_, status = c.try(get("/v1/operations/" + request.Key))
		}
	}
}

// offer starts n pieces of work evenly over a time.
func (c *crowd) offer(n int, over time.Duration, work func(i int) func()) {
	began := time.Now()
	for i := range n {
		do := work(i)
		time.Sleep(over*time.Duration(i)/time.Duration(n) - time.Since(began))
		c.wg.Go(do)
	}
}

func (c *crowd) refund(int) func() {
	request := refundRequest(realKey(), c.charge())
	return func() { c.mutate(request) }
}

func (c *crowd) cancellation() caller.Request {
	id := c.sim.AddSubscription(stripesim.Subscription{Customer: c.sim.AddCustomer(stripesim.Customer{})})
	return caller.Request{Method: "POST", Path: "/v1/subscriptions/" + id + "/cancel", Key: realKey(), Body: []byte(`{"at_period_end":true,"reason":"other","dry_run":false}`)}
}

func (c *crowd) written() []time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writes
}

// end stops the polls, and fails if any key was refused, or was unknown.
func (c *crowd) end(figures map[string]float64) {
	close(c.over)
	c.wg.Wait()
	if len(c.refused) > 0 {
		c.b.Errorf("%d were refused, as in %s", len(c.refused), c.refused[0])
	}
	c.report(figures)
}

// BenchmarkWorstDayRefunds offers refunds at a multiple of capacity for three minutes,
// beside a read every five seconds.
func BenchmarkWorstDayRefunds(b *testing.B) {
	for _, times := range []float64{1.5, 2, 10} {
		b.Run(fmt.Sprint(times), func(b *testing.B) {
			const period = 3 * time.Minute
			c, capacity := newCrowd(b, 1), liveRateLimit/refundCalls*period.Seconds()
			read := get("/v1/transactions/" + c.charge())
			c.wg.Go(func() {
				for range period / (5 * time.Second) {
					if took, err := c.ask(read, new(struct{})); err != nil || took > 5*time.Second {
						b.Errorf("a read, after %s: %v", took, err)
					}
					time.Sleep(4500 * time.Millisecond)
				}
			})
			c.offer(int(times*capacity), period, c.refund)
			done := float64(len(c.written()))
			if alerts := strings.Count(c.replicas[0].Load().log(), `"alert_id":"overload"`); alerts != 1 {
				b.Errorf("the overload raised %d alerts", alerts)
			}
			c.mu.Lock()
			slowest := c.slowest429
			c.mu.Unlock()
			c.end(map[string]float64{"%-of-capacity": 100 * done / capacity, "slowest-429-seconds": slowest.Seconds()})
		})
	}
}

// BenchmarkWorstDayBacklog has 2,000 customers write in, on two replicas.
func BenchmarkWorstDayBacklog(b *testing.B) {
	const n = 2000
	for _, burst := range []struct {
		name  string
		over  time.Duration
		calls float64
	}{{"refunds-100s", 100 * time.Second, refundCalls}, {"refunds-30s", 30 * time.Second, refundCalls}, {"cancellations-100s", 100 * time.Second, cancelCalls}} {
		b.Run(burst.name, func(b *testing.B) {
			c := newCrowd(b, 2)
			work := c.refund
			if burst.calls == cancelCalls {
				work = func(int) func() {
					request := c.cancellation()
					return func() { c.mutate(request) }
				}
			}
			began := time.Now()
			c.offer(n, burst.over, work)
			succeeded := func() int64 {
				return c.redis.Client().ZCard(b.Context(), "{stripe-provider:test}:state:succeeded").Val()
			}
			for succeeded() < n && time.Since(began) < 10*time.Minute {
				time.Sleep(time.Second)
			}
			took := time.Since(began).Seconds()
			if done, sent := succeeded(), len(c.written()); done != n || sent != n {
				b.Errorf("%d have succeeded, after %d sends", done, sent)
			}
			c.end(map[string]float64{"seconds": took, "%-of-capacity": 100 * n * burst.calls / (2 * liveRateLimit * took)})
		})
	}
}

// BenchmarkWorstDayConversations offers them at twice capacity for three minutes.
func BenchmarkWorstDayConversations(b *testing.B) {
	const period = 3 * time.Minute
	c, capacity := newCrowd(b, 1), liveRateLimit/conversationCalls*period.Seconds()
	price := c.sim.AddPrice(stripesim.Price{})
	var finished, dropped atomic.Int64
	c.offer(int(2*capacity), period, func(i int) func() {
		email := fmt.Sprintf("customer%d@example.com", i)
		customer, _, charge := addRegular(c.sim, email, price)
		return func() {
			for step, request := range []caller.Request{
				findCustomers(`{"email":%q}`, email), get("/v1/customers/" + customer), get("/v1/customers/" + customer + "/transactions"),
				get("/v1/transactions/" + charge), get("/v1/customers/" + customer), refundRequest(realKey(), charge),
			} {
				if code, _ := c.try(request); code != http.StatusOK {
					dropped.Add(int64(min(step, 1)))
					return
				}
			}
			finished.Add(1)
		}
	})
	c.end(map[string]float64{"%-of-capacity": 100 * float64(finished.Load()) / capacity, "dropped-after-search": float64(dropped.Load()), "finished": float64(finished.Load())})
}

// BenchmarkWorstDayRedisRestart restarts Redis at 75% load, under a daily limit, after 2,000 refunds.
func BenchmarkWorstDayRedisRestart(b *testing.B) {
	c := newCrowd(b, 1, "REFUND_DAILY_LIMIT=USD:100000000")
	c.addRefunds(2000, 4*time.Minute, 0, true)
	const period = 80 * time.Second
	c.wg.Go(func() { c.offer(int(0.75*liveRateLimit/refundCalls*period.Seconds()), period, c.refund) })
	time.Sleep(15 * time.Second)
	c.redis.Kill()
	c.redis.Restart()
	time.Sleep(period - 15*time.Second)
	var longest time.Duration
	writes := append(c.written(), time.Now())
	for i := 1; i < len(writes); i++ {
		longest = max(longest, writes[i].Sub(writes[i-1]))
	}
	c.end(map[string]float64{"seconds-without-a-refund": longest.Seconds()})
}

// addRefunds adds refunds of other customers, evenly over a time that ended ago.
func (a *slowAccount) addRefunds(n int, over, ago time.Duration, stamped bool) {
	end, customer := time.Now().Add(-ago), a.sim.AddCustomer(stripesim.Customer{})
	for i := range n {
		r := stripesim.Refund{Amount: 100, Created: end.Add(-over / time.Duration(n) * time.Duration(n-i))}
		r.Charge = a.sim.AddCharge(stripesim.Charge{Customer: customer, Created: r.Created.Add(-day)})
		if stamped {
			r.Metadata = map[string]string{"chargeless_key": realKey(), "chargeless_reason": "other"}
		}
		a.sim.AddRefund(r)
	}
}
