package ratelimit

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// These run on synctest's clock, so every duration is exact.

// passes records when the limiter let calls through.
type passes struct {
	*Limiter
	began time.Time
	wg    sync.WaitGroup

	mu    sync.Mutex
	at    []time.Duration
	order []Priority
}

func newPasses(rate int) *passes { return &passes{Limiter: New(rate), began: time.Now()} }

const anyEndpoint = "GET /v1/charges"

func (p *passes) ask(pr Priority, budget time.Duration) { p.askFor(anyEndpoint, pr, budget) }

func (p *passes) askFor(endpoint string, pr Priority, budget time.Duration) {
	p.wg.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), budget)
		defer cancel()
		if p.Wait(ctx, &Caller{Priority: pr}, endpoint) == nil {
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
				endpoint := []string{anyEndpoint, "search"}[random.IntN(2)]
				if random.IntN(100) == 0 {
					p.BackOff(endpoint)
				}
				p.askFor(endpoint, Priority(random.IntN(3)), time.Duration(random.IntN(6000))*time.Millisecond)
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
		for _, pr := range []Priority{Read, Background, Read, Read, Mutation} {
			p.ask(pr, time.Minute)
		}
		p.wg.Wait()
		if want := []Priority{Read, Mutation, Read, Read, Background}; !slices.Equal(p.order, want) {
			t.Errorf("order %v, want %v", p.order, want)
		}
	})
}

func TestLimiter_MutationsAndReadsTakeTurns(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := newPasses(1)
		for _, pr := range []Priority{Read, Read, Read, Mutation, Mutation, Mutation, Mutation} {
			p.ask(pr, time.Minute)
		}
		p.wg.Wait()
		if want := []Priority{Read, Mutation, Read, Mutation, Read, Mutation, Mutation}; !slices.Equal(p.order, want) {
			t.Errorf("order %v, want %v", p.order, want)
		}
	})
}

func TestLimiter_AnswersAReadASecondDuringABurstOfRefunds(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const seconds, callsPerRead = 10, 6
		p := newPasses(20)
		for range 250 {
			p.ask(Mutation, time.Minute)
		}
		for range seconds {
			if c := (&Caller{Priority: Read}); p.Admit(c, Work{Calls: callsPerRead}) == nil {
				p.Leave(c)
				for range callsPerRead {
					p.ask(Read, time.Second)
				}
			}
			time.Sleep(time.Second)
		}
		p.wg.Wait()
		if len(p.order) != 250+seconds*callsPerRead || p.order[len(p.order)-1] != Mutation {
			t.Errorf("%d calls passed: %v", len(p.order), p.order)
		}
	})
}

func TestLimiter_A429HoldsOnlyItsEndpoint(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := newPasses(20)
		p.BackOff("search")
		p.askFor("search", Mutation, time.Second)
		p.ask(Background, time.Minute)
		p.ask(Read, time.Minute)
		p.wg.Wait()
		if !slices.Equal(p.order, []Priority{Background, Read, Mutation}) || !slices.Equal(p.at, []time.Duration{0, 0, minHold}) {
			t.Errorf("order %v, at %v", p.order, p.at)
		}
	})
}

func TestLimiter_BackgroundWorkLeavesHalfTheBurst(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := newPasses(20)
		for range 40 {
			p.ask(Background, time.Minute)
		}
		for range 9 {
			p.ask(Read, time.Minute)
		}
		p.wg.Wait()
		if !slices.Equal(p.order[11:20], slices.Repeat([]Priority{Read}, 9)) || p.at[19] != 0 {
			t.Errorf("order %v, at %v", p.order, p.at)
		}
	})
}

func TestLimiter_SteadyReadsLeaveBackgroundWorkOneCallInTen(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := newPasses(10)
		for _, pr := range slices.Concat(slices.Repeat([]Priority{Read}, 40), []Priority{Background, Background}) {
			p.ask(pr, time.Minute)
		}
		p.wg.Wait()
		if p.order[19] != Background || p.order[29] != Background {
			t.Errorf("order %v", p.order)
		}
	})
}

func TestLimiter_ShedsAtOnceWhatCannotFinish(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l, began := New(10), time.Now()
		var admitted []*Caller
		for range 100 {
			if s := (&Caller{Priority: Read}); l.Admit(s, Work{Calls: 2}) == nil {
				admitted = append(admitted, s)
			}
		}
		// The burst, and two seconds of the rate.
		if len(admitted) != 15 {
			t.Errorf("admitted %d reads of two calls, want 15", len(admitted))
		}
		for _, s := range admitted {
			l.Leave(s)
		}
		if err := l.Admit(&Caller{Priority: Read}, Work{Calls: 2}); err != nil {
			t.Errorf("reads that have ended still count: %v", err)
		}

		l.BackOff(anyEndpoint)
		ctx, cancel := context.WithTimeout(t.Context(), minHold)
		defer cancel()
		err := l.Wait(ctx, new(Caller), anyEndpoint)
		if _, busy := errors.AsType[*BusyError](err); !busy || time.Since(began) != 0 {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	})
}

func TestLimiter_AdmitsAMutationThatWaitsBeforeOneThatArrives(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l, refund := New(10), Work{Calls: 3}
		var admitted []*Caller
		for c := new(Caller); l.Admit(c, refund) == nil; c = new(Caller) {
			admitted = append(admitted, c)
		}
		if len(admitted) != 13 { // the burst, and three seconds of the rate
			t.Fatalf("admitted %d refunds", len(admitted))
		}
		if err := l.Admit(&Caller{Priority: Read}, Work{Calls: 3, Opens: true}); err != nil {
			t.Errorf("a search beside them: %v", err)
		}
		turn := make(chan error)
		go func() { turn <- l.AwaitAdmission(t.Context(), new(Caller), refund) }()
		synctest.Wait()
		l.Leave(admitted[0])
		if l.Admit(new(Caller), refund) == nil {
			t.Error("a new mutation went before the one that waits")
		}
		if err := <-turn; err != nil {
			t.Error(err)
		}
		short, cancel := context.WithTimeout(t.Context(), promiseTerm/2)
		defer cancel()
		if l.AwaitAdmission(short, new(Caller), refund) == nil {
			t.Error("one was admitted with no room")
		}
		time.Sleep(promiseTerm / 2)
		synctest.Wait()
		if err := l.Admit(new(Caller), refund); err != nil {
			t.Errorf("work that hangs has kept its room: %v", err)
		}
	})
}

func TestLimiter_ClosesToNewConversationsBeforeThoseUnderWay(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := New(10)
		admits := func(work Work) bool { return l.Admit(&Caller{Priority: Read}, work) == nil }
		if !admits(Work{Calls: 20}) || admits(Work{Calls: 3, Opens: true}) || !admits(Work{Calls: 4}) {
			t.Error("with a second of reads ahead, a search is to be refused and another read admitted")
		}
	})
}
