package faultsim

// The fault simulation runs the real adapter, ledger and stripe-go, on several
// replicas, between a model of Chargeless and the simulated Stripe. One seed is
// one synctest bubble, in which a day and a half of timeouts take no time.
//
//	go test ./internal/verify/faultsim -run '^TestSimulation$' -timeout 0 -v -sim.keys=100000

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const (
	// quickKeys is the batch that every `go test` runs.
	quickKeys = 1000
	// shortSeeds has each kind of restart of Redis, and is too few to meet every fault.
	shortSeeds = 10
	// longKeys is enough to be sure of meeting the rare events too.
	longKeys = 10_000
	// fullKeys is enough to hold the share of stuck keys to 1 in 1,000.
	fullKeys = 100_000
)

var (
	keysFlag   = flag.Int("sim.keys", quickKeys, "simulate at least this many keys")
	firstFlag  = flag.Uint64("sim.first", 1, "the first seed of the batch")
	replayFlag = flag.Uint64("sim.replay", 0, "run only this seed, and print its trace")
)

func TestSimulation(t *testing.T) {
	if *replayFlag != 0 {
		report := runSeed(t, newStore(t), *replayFlag, true)
		fmt.Fprintln(t.Output(), strings.Join(report.trace, "\n"))
		report.fail(t)
		return
	}
	// The live heap is so small that the default would collect all the time.
	defer debug.SetGCPercent(debug.SetGCPercent(800))

	began := time.Now()
	seeds := (*keysFlag + keysPerSeed - 1) / keysPerSeed
	if testing.Short() {
		seeds = shortSeeds
	}
	reports := runBatch(t, *firstFlag, seeds)
	took := time.Since(began)
	if t.Failed() {
		return // some seeds were not run, so the counts would mislead
	}

	total, failing := tally{}, 0
	for _, report := range reports {
		total.add(report.tally)
		if len(report.violations) > 0 {
			failing++
			report.fail(t)
		}
	}
	keys := seeds * keysPerSeed
	fmt.Fprintf(t.Output(), "%d keys, %d seeds from %d, %d failing, in %s (%.0f keys a second)\n%s",
		keys, seeds, *firstFlag, failing, took.Round(time.Second/10), float64(keys)/took.Seconds(), total)
	if missed := total.missing(keys >= longKeys); len(missed) > 0 && keys >= quickKeys {
		t.Errorf("the batch never met these, so it says nothing about them: %q", missed)
	}
	if keys >= fullKeys && total.stuckKeys() > keys/1000 {
		t.Errorf("%d keys stay stuck, which is more than 1 in 1,000", total.stuckKeys())
	}
}

func TestSimulationReplaysASeedExactly(t *testing.T) {
	store := newStore(t)
	for seed := range uint64(2) {
		first, second := runSeed(t, store, seed+1, true).trace, runSeed(t, store, seed+1, true).trace
		for i := range min(len(first), len(second)) {
			if first[i] != second[i] {
				t.Fatalf("seed %d went two ways:\n%s\n%s", seed+1, first[i], second[i])
			}
		}
		if len(first) != len(second) || len(first) < keysPerSeed {
			t.Fatalf("seed %d left traces of %d and %d lines", seed+1, len(first), len(second))
		}
	}
}

// runBatch runs consecutive seeds on every core.
func runBatch(t *testing.T, first uint64, seeds int) []report {
	var (
		reports = make([]report, seeds)
		taken   atomic.Int64
		workers sync.WaitGroup
	)
	// One more than there are cores, since each spends time waiting for Redis.
	for range min(runtime.GOMAXPROCS(0)+1, seeds) {
		store := newStore(t)
		workers.Go(func() {
			t.Run("worker", func(t *testing.T) {
				for i := taken.Add(1) - 1; i < int64(seeds); i = taken.Add(1) - 1 {
					reports[i] = runSeed(t, store, first+uint64(i), false)
				}
			})
		})
	}
	workers.Wait()
	return reports
}

// report is what came of one seed.
type report struct {
	seed       uint64
	tally      tally
	violations []string
	trace      []string
}

func runSeed(t *testing.T, store *store, seed uint64, traced bool) (report report) {
	store.reset(t)
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, store, seed, traced)
		w.run()
		report = w.report
	})
	slices.Sort(report.trace) // the lines of one instant come in any order
	return report
}

func (r report) fail(t *testing.T) {
	t.Helper()
	if len(r.violations) > 0 {
		t.Errorf("seed %d:\n%s\nreplay: go test ./internal/verify/faultsim -run '^TestSimulation$' -v -sim.replay=%d",
			r.seed, strings.Join(r.violations, "\n"), r.seed)
	}
}
