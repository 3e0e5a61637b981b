package faultsim

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"stripe-provider/internal/stripesim"
)

const (
	testSecret    = "srmps_test"
	testNamespace = "{test}"
	day           = 24 * time.Hour

	keysPerSeed  = 25
	replicaCount = 3
	sendWindow   = 15 * time.Minute
	// keyLifetime is how long after its receipt a key may be fenced, or a cancellation resent.
	keyLifetime   = 23 * time.Hour
	lookBack      = 2 * time.Minute
	leaseTerm     = 25 * time.Second
	webhookSecret = "whsec_simulated"

	// Faults begin once the empty ledger is complete, and each replica has seen that.
	faultsBegin = 2 * time.Second
	// By lastChange Stripe has forgotten every key, and nothing more happens there.
	lastChange = 27 * time.Hour
	// slowestReview is the longest that the watcher leaves an open key alone.
	slowestReview = 6 * time.Hour
)

// world is one seed: a Stripe account, a ledger, the replicas, and the
// history of all that passed between them.
type world struct {
	t      *testing.T
	store  *store
	stripe *stripesim.Sim
	traced bool

	began     time.Time
	faultsEnd time.Duration
	mixes     struct{ inbound, reads, writes, redis faultMix }

	dailyLimit  int64 // zero for none
	rateLimit   int   // zero for none
	storesFence bool
	incident    incident

	targets          []*target
	keys             []*key
	replicas         [replicaCount]atomic.Pointer[replica]
	actors, watchers sync.WaitGroup

	mu                sync.Mutex // guards what follows, and the histories in targets, keys and calls
	report            report
	started           []*replica
	byName            map[string]*key
	senders           map[string]*key      // by Stripe's request id
	succeeded         map[string]time.Time // when each refund that began pending did
	lostAt, downUntil time.Time            // of Redis
	lossAlerted       bool
}

var (
	setting = eventGroup("Seeds")

	withDailyLimit = setting("a daily limit")
	overMidnight   = setting("a daily limit, and midnight passes")
	fenceNotStored = setting("Stripe does not store a fence")
	overloaded     = setting("a rate limit of one call a second, which turns requests away")
	keylessDeletes = setting("the event of a DELETE has no idempotency key")
)

func newWorld(t *testing.T, store *store, seed uint64, traced bool) *world {
	w := &world{
		t: t, store: store, traced: traced, began: time.Now(),
		stripe: stripesim.New(stripesim.Options{NoRequestLog: true}),
		report: report{seed: seed, tally: tally{}},
		byName: map[string]*key{}, senders: map[string]*key{}, succeeded: map[string]time.Time{},
	}
	w.stripe.Intercept(w.faultAtStripe)

	d := w.random("settings")
	sometimes := func(p float64, e event) bool {
		chosen := d.chance(p)
		if chosen {
			w.count("seed", e)
		}
		return chosen
	}
	w.storesFence = !sometimes(0.1, fenceNotStored)
	w.stripe.SetStoresEmptyUpdates(w.storesFence)
	w.stripe.SetKeyOnDeleteEvents(!sometimes(0.3, keylessDeletes))
	if sometimes(0.35, withDailyLimit) {
		w.dailyLimit = oneOf[int64](d, 12_000, 24_000)
		if sometimes(0.3, overMidnight) {
			time.Sleep(day - d.between(time.Minute, 5*time.Minute)) // a bubble begins at midnight
			w.began = time.Now()
		}
	}
	if sometimes(0.15, overloaded) {
		w.rateLimit = 1
	}
	w.incident = chooseIncident(d, seed)
	w.faultsEnd = oneOf(d, 5*time.Minute, 20*time.Minute, 45*time.Minute)
	w.mixes.inbound = newFaultMix(d, oneOf(d, 0.02, 0.15), inboundFaults...)
	w.mixes.reads = newFaultMix(d, oneOf(d, 0.02, 0.02, 0.1, 0.6), readFaults...)
	w.mixes.writes = newFaultMix(d, oneOf(d, 0.4, 0.7, 0.9), writeFaults...)
	w.mixes.redis = newFaultMix(d, oneOf(d, 0.01, 0.05, 0.25), redisFaults...)
	for slot := range replicaCount {
		w.start(slot)
	}
	return w
}

// run lets faults happen, then lets them stop, and checks what is left.
func (w *world) run() {
	for range 3 { // replicas that have been up for a while
		for slot := range replicaCount {
			w.takeTurn(w.replicas[slot].Load())
		}
	}
	w.populate()
	w.scheduleIncident()
	w.scheduleTurns()
	w.scheduleLateWork()
	w.actors.Wait()

	time.Sleep(slowestReview)
	w.takeTurn(w.replicas[0].Load())
	w.check()
	for _, r := range w.started {
		r.end()
		r.adapter.Wait()
	}
	w.watchers.Wait()
}

func (w *world) age() time.Duration { return time.Since(w.began) }

func (w *world) faulty() bool { return w.age() >= faultsBegin && w.age() < w.faultsEnd }

// at runs do, beside everything else, when the world has reached an age.
func (w *world) at(age time.Duration, do func()) {
	w.actors.Go(func() {
		time.Sleep(age - w.age())
		do()
	})
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) count(who string, e event) {
	w.locked(func() { w.report.tally[e]++ })
	w.tracef(who, "%s", e)
}

func (w *world) tracef(who, format string, args ...any) {
	if w.traced {
		line := fmt.Sprintf("%016.9f  %-22s %s", w.age().Seconds(), who, fmt.Sprintf(format, args...))
		w.locked(func() { w.report.trace = append(w.report.trace, line) })
	}
}

func (w *world) violate(who string, rule event, format string, args ...any) {
	w.count(who, rule)
	line := fmt.Sprintf("%s: %s: %s", who, rule.name, fmt.Sprintf(format, args...))
	w.locked(func() { w.report.violations = append(w.report.violations, line) })
}
