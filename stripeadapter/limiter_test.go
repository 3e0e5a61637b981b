package stripeadapter

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// These run on synctest's clock, so every duration is exact.

// passes records when the limiter let calls through.
type passes struct {
	*limiter
	began time.Time
	wg    sync.WaitGroup

	mu    sync.Mutex
	at    []time.Duration
	order []priority
}

func newPasses(rate int) *passes { return &passes{limiter: newLimiter(rate), began: time.Now()} }

func (p *passes) ask(pr priority, budget time.Duration) {
	p.wg.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), budget)
		defer cancel()
		if p.wait(ctx, &scope{priority: pr}) == nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.at, p.order = append(p.at, time.Since(p.began)), append(p.order, pr)
		}
	})
	synctest.Wait()
}

func TestLimiter_HoldsUnderAnyLoad(t *testing.T) {
	t.Parallel()
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			rate := 1 + random.IntN(25)
			p := newPasses(rate)
			for range 400 {
				p.ask(priority(random.IntN(3)), time.Duration(random.IntN(6000))*time.Millisecond)
				time.Sleep(time.Duration(random.ExpFloat64() * float64(15*time.Millisecond)))
			}
			p.wg.Wait()
			if len(p.at) < 5*rate {
				t.Errorf("seed %d: only %d calls passed at %d a second", seed, len(p.at), rate)
			}
			for i := range p.at {
				for j := i; j < len(p.at); j++ {
					if allowed := float64(rate) * (1 + (p.at[j] - p.at[i]).Seconds()); float64(j-i+1) > allowed+1e-3 {
						t.Fatalf("seed %d: %d calls in %s at %d a second", seed, j-i+1, p.at[j]-p.at[i], rate)
					}
				}
			}
		})
	}
}

func TestLimiter_LetsMutationsGoFirstAndBackgroundWorkLast(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := newPasses(1)
		for _, pr := range []priority{reading, background, reading, reading, mutating} {
			p.ask(pr, time.Minute)
		}
		p.wg.Wait()
		if want := []priority{reading, mutating, reading, reading, background}; !slices.Equal(p.order, want) {
			t.Errorf("order %v, want %v", p.order, want)
		}
	})
}

func TestLimiter_BackgroundWorkLeavesHalfTheBurst(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := newPasses(20)
		for range 40 {
			p.ask(background, time.Minute)
		}
		for range 9 {
			p.ask(reading, time.Minute)
		}
		p.wg.Wait()
		if !slices.Equal(p.order[11:20], slices.Repeat([]priority{reading}, 9)) || p.at[19] != 0 {
			t.Errorf("order %v, at %v", p.order, p.at)
		}
	})
}

func TestLimiter_SteadyReadsLeaveBackgroundWorkOneCallInTen(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := newPasses(10)
		for _, pr := range slices.Concat(slices.Repeat([]priority{reading}, 40), []priority{background, background}) {
			p.ask(pr, time.Minute)
		}
		p.wg.Wait()
		if p.order[19] != background || p.order[29] != background {
			t.Errorf("order %v", p.order)
		}
	})
}

func TestLimiter_ShedsAtOnceWhatCannotFinish(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l, began := newLimiter(10), time.Now()
		var admitted []*scope
		for range 100 {
			if s := new(scope); l.admit(s, 2) == nil {
				admitted = append(admitted, s)
			}
		}
		// The burst, and two seconds of the rate.
		if len(admitted) != 15 {
			t.Errorf("admitted %d reads of two calls, want 15", len(admitted))
		}
		for _, s := range admitted {
			l.leave(s)
		}
		if err := l.admit(new(scope), 2); err != nil {
			t.Errorf("reads that have ended still count: %v", err)
		}

		l.backOff()
		ctx, cancel := context.WithTimeout(t.Context(), minHold)
		defer cancel()
		if err := l.wait(ctx, new(scope)); !verdictIs(err, mapping.Throttled) || time.Since(began) != 0 {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	})
}

func TestLimiter_StripesOwn429SlowsEvenAnUncappedReplica(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		sim := stripesim.New(stripesim.Options{})
		id, account := sim.AddCustomer(stripesim.Customer{}), accountInBubble(sim, 0)
		var waits []time.Duration
		call := func() {
			began := time.Now()
			ctx, _ := withScope(t.Context(), reading)
			_, _ = account.customer(ctx, id)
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

func TestShedding_Answers429ToReadsAndNeverToAReplay(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(5000)
	w.refund("k", charge, 100).want("succeeded")
	w.sim.ResetRequests()

	busy := w.newReplica(t, func(s *settings) { s.account.RateLimit = 1 })
	if err := busy.adapter.account.limiter.admit(new(scope), 10); err != nil {
		t.Fatal(err)
	}
	if got := busy.getTransaction(charge).want("rate_limited"); got.Header.Get("Retry-After") != "9" {
		t.Errorf("Retry-After: %q", got.Header.Get("Retry-After"))
	}
	busy.refund("k", charge, 100).want("succeeded")
	if got := busy.call("describe", http.MethodGet, "/v1/describe", "", ""); got.Status != http.StatusOK || len(w.sim.Requests()) > 0 {
		t.Errorf("describe answered %d; Stripe saw %v", got.Status, w.sim.Requests())
	}
}
