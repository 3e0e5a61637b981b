package faultsim

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"time"
)

// random is one stream of random numbers.
type random struct{ *rand.Rand }

// random depends only on the seed, the time and who asks, so it does not matter
// in which order goroutines run. Every wait is drawn to the nanosecond, so no
// two of them act on the world in the same instant, and a seed replays exactly.
func (w *world) random(identity ...string) random {
	h := fnv.New64a()
	_, _ = h.Write(fmt.Append(nil, w.report.seed, identity))
	return random{rand.New(rand.NewPCG(h.Sum64(), uint64(w.age())))}
}

func (d random) chance(p float64) bool { return d.Float64() < p }

// between makes each order of magnitude as likely as any other.
func (d random) between(least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), d.Float64()))
}

func oneOf[T any](d random, choices ...T) T { return choices[d.IntN(len(choices))] }

// faultMix is how often the calls of one kind meet a fault, and which.
type faultMix struct {
	rate   float64
	faults []event // repeated by weight
}

// newFaultMix favours a few faults and leaves others out. The sequences that
// break a protocol need the same two or three faults on one key, which an even
// mix seldom does.
func newFaultMix(d random, rate float64, faults ...event) faultMix {
	mix := faultMix{rate: rate, faults: []event{oneOf(d, faults...)}}
	for _, fault := range faults {
		for range oneOf(d, 0, 1, 1, 4) {
			mix.faults = append(mix.faults, fault)
		}
	}
	return mix
}

// noFault is what a call that goes well meets.
var noFault event

// chooseFault chooses the fault, if any, of one step of c.
func (w *world) chooseFault(c *call, d random, mix faultMix) event {
	if !w.faulty() || !d.chance(mix.rate) {
		return noFault
	}
	fault := oneOf(d, mix.faults...)
	w.locked(func() { c.faulted = true })
	w.count(c.name, fault)
	return fault
}
