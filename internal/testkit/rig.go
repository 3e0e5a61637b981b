// Package testkit is what every test of the product stands on: a clock that the
// test moves, a simulated Stripe and a real Redis.
package testkit

import (
	"cmp"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
)

// Epoch is when a Clock starts, unless it runs.
var Epoch = time.Date(2026, 10, 15, 9, 0, 0, 0, time.UTC)

// Clock is a time that a test moves. The zero Clock stands still at Epoch.
type Clock struct {
	// Runs makes it start at the real time and move with it.
	Runs  bool
	ahead atomic.Int64
}

// Now is the clock's time.
func (c *Clock) Now() time.Time {
	start := Epoch
	if c.Runs {
		start = time.Now()
	}
	return start.Add(time.Duration(c.ahead.Load()))
}

// Advance moves the clock on, or back.
func (c *Clock) Advance(by time.Duration) { c.ahead.Add(int64(by)) }

// Set moves the clock to a time.
func (c *Clock) Set(to time.Time) { c.Advance(to.Sub(c.Now())) }

// Ago is a time before the clock's present.
func (c *Clock) Ago(d time.Duration) time.Time { return c.Now().Add(-d) }

// Running returns a Clock that starts at the real time and moves with it.
func Running() *Clock { return &Clock{Runs: true} }

// Rig is a simulated Stripe over HTTP, on a clock that the test moves, and a Redis.
type Rig struct {
	*Clock
	Sim       *stripesim.Sim
	StripeURL string

	t     testing.TB
	redis func() *redistest.Server
}

// Options are the parts of a Rig that a test may choose.
type Options struct {
	Clock *Clock            // nil stands still at Epoch
	Sim   stripesim.Options // its Now is the clock's
	Redis *redistest.Server // nil starts one when it is first asked for
}

// NewRig returns a Rig that ends with the test.
func NewRig(t testing.TB, o Options) *Rig {
	t.Helper()
	r := &Rig{Clock: cmp.Or(o.Clock, &Clock{}), t: t}
	r.redis = sync.OnceValue(func() *redistest.Server {
		if o.Redis != nil {
			return o.Redis
		}
		return redistest.Start(t)
	})
	o.Sim.Now = r.Now
	r.Sim = stripesim.New(o.Sim)
	stripe := httptest.NewServer(r.Sim)
	t.Cleanup(stripe.Close)
	r.StripeURL = stripe.URL
	return r
}

// Redis is the rig's Redis.
func (r *Rig) Redis() *redistest.Server { return r.redis() }

// WipeRedis empties Redis.
func (r *Rig) WipeRedis() {
	r.t.Helper()
	r.Must(r.Redis().Client().FlushAll(r.t.Context()).Err())
}

// Must ends the test on an error.
func (r *Rig) Must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}
