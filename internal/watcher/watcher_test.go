package watcher

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/idem"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit"
)

const (
	day       = 24 * time.Hour
	namespace = "{test}"
)

// fixture is a watcher with no open keys, so it asks its processor nothing.
type fixture struct {
	*Watcher
	*testkit.Rig
	t         *testing.T
	ledger    *idem.Ledger
	failing   failingOnce
	lost      atomic.Int64 // incidents of LedgerLost
	incidents atomic.Int64 // all others
}

type noProcessor struct{ idem.Processor }

func (noProcessor) APIKeyDigest() string { return "" }

func setup(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, Rig: testkit.NewRig(t, testkit.Options{})}
	store := f.Redis().Client()
	store.AddHook(&f.failing)
	f.ledger = idem.NewLedger(idem.Config{Redis: store, Namespace: namespace, Now: f.Now, OnIncident: func(i idem.Incident) {
		if i == idem.LedgerLost {
			f.lost.Add(1)
		} else {
			f.incidents.Add(1)
		}
	}})
	f.Watcher = New(Config{
		Machine: idem.NewMachine(f.ledger, noProcessor{}),
		Stripe:  stripeapi.New(stripeapi.Config{APIKey: "sk_test_simulated", BaseURL: f.StripeURL}),
		Log:     slog.New(slog.DiscardHandler), Now: f.Now,
	})
	return f
}

// run works until no scan is unfinished, or one fails.
func (f *fixture) run() (err error) {
	for unfinished := true; unfinished && err == nil; {
		unfinished, err = f.RunOnce(f.t.Context())
	}
	return err
}

func (f *fixture) mustRun() {
	f.t.Helper()
	if err := f.run(); err != nil {
		f.t.Fatal(err)
	}
}

// addRefund adds a refund of 1 under key, made that long ago.
func (f *fixture) addRefund(key string, ago time.Duration) {
	charge := f.Sim.AddCharge(stripesim.Charge{Created: f.Now().Add(-40 * day), Legacy: true})
	f.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 1, Created: f.Now().Add(-ago), Metadata: map[string]string{"chargeless_key": key}})
}

func (f *fixture) wantRestored(keys ...string) {
	f.t.Helper()
	for _, key := range keys {
		if r, err := f.ledger.Get(f.t.Context(), key); err != nil || r.State != idem.Succeeded {
			f.t.Fatalf("%s is %q (%v)", key, r.State, err)
		}
	}
}

func (f *fixture) progress() progress {
	return readProgress([]byte(f.Redis().Client().HGet(f.t.Context(), namespace+":control", "progress").Val()))
}

func (f *fixture) editProgress(edit func(*progress)) {
	p := f.progress()
	edit(&p)
	f.Redis().Client().HSet(f.t.Context(), namespace+":control", "progress", p.encode())
}

// failOnce takes a turn whose read of the events fails, which leaves its scan unfinished.
func (f *fixture) failOnce() {
	f.t.Helper()
	f.Sim.FailNext(1, http.MethodGet, "/v1/events", stripesim.BadGateway())
	if f.run() == nil {
		f.t.Fatal("the failure was not reported")
	}
}

// leaveSlowScan leaves a rebuild with that many pages to read, each of which uses
// up a turn's time.
func (f *fixture) leaveSlowScan(pages int) {
	f.t.Helper()
	f.failOnce()
	f.editProgress(func(p *progress) { p.Scan.Parts = slices.Repeat(p.Scan.Parts, pages) })
	f.Sim.ResetRequests()
	f.Sim.Intercept(func(stripesim.Request) stripesim.Fault { f.Advance(scanBudget + 1); return stripesim.Fault{} })
}

func TestRun_WaitsBetweenTurnsOnlyOnceNothingIsLeft(t *testing.T) {
	t.Parallel()
	const rounds = 12 // with a wait after each, these would outlast the deadline
	f := setup(t)
	f.leaveSlowScan(rounds * maxParts)
	ctx, stop := context.WithTimeout(t.Context(), rounds*Every/2)
	defer stop()
	go func() {
		for ctx.Err() == nil && !f.wasComplete.Load() {
			time.Sleep(time.Millisecond)
		}
		time.Sleep(100 * time.Millisecond) // for any turn too many
		stop()
	}()
	f.Run(ctx)
	if turns := f.lastTurn.Load() - 1; !f.wasComplete.Load() || turns > rounds+1 {
		t.Errorf("it took %d turns, and is complete: %t", turns, f.wasComplete.Load())
	}
}

func TestRunOnce_ReportsProgressThatWasNotStored(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.mustRun()
	f.failing.arg.Store(new("progress"))
	if err := f.run(); !errors.Is(err, idem.ErrStore) {
		t.Errorf("got %v", err)
	}
}

func TestReview_ThatRunsOutOfTimeIsKeptForTheNextTurn(t *testing.T) {
	t.Parallel()
	f := setup(t)
	over, end := context.WithCancel(t.Context())
	end()
	first, p := f.Now(), progress{}
	for range 2 {
		next := &turn{Watcher: f.Watcher, progress: p, now: f.Now()}
		_ = next.review(over)
		p = next.progress
		f.Advance(Every)
	}
	if v := p.Reviews[idem.Pending]; v.Done || !v.Now.Equal(first) {
		t.Errorf("the progress is %+v", p)
	}
}

func TestRollback_IsReportedAsLostWritesOnlyOfACompleteLedger(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.failOnce()
	for want := range int64(2) { // during the rebuild, and then after it
		f.Redis().Client().HSet(t.Context(), namespace+":control", "turns", 0)
		f.mustRun()
		if f.incidents.Load() != want || f.lost.Load() != 0 {
			t.Errorf("got %d incidents and %d wipes, want %d and 0", f.incidents.Load(), f.lost.Load(), want)
		}
	}
}

func TestWipe_IsReportedOnce(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.mustRun()
	f.Redis().Client().FlushAll(t.Context())
	f.failOnce()
	f.mustRun()
	// As when another API key starts an empty ledger afresh.
	f.Redis().Client().HDel(t.Context(), namespace+":control", "complete", "progress")
	f.mustRun()
	if lost := f.lost.Load(); lost != 1 {
		t.Errorf("it was reported %d times", lost)
	}
}

func TestWipe_IsReportedByAReplicaThatMissedTheRebuild(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.mustRun()
	frozen := f.Watcher
	f.Redis().Client().FlushAll(t.Context())
	f.Watcher = New(f.cfg)
	for range 3 {
		f.mustRun()
	}
	if lost := f.lost.Load(); lost != 0 {
		t.Fatalf("a replica that never knew the ledger reported it %d times", lost)
	}

	f.Watcher = frozen
	f.mustRun()
	f.mustRun()
	if lost := f.lost.Load(); lost != 1 {
		t.Errorf("it was reported %d times", lost)
	}
}

func TestWipe_IsNotReportedOfALedgerThatTheFirstReleaseBuilt(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.mustRun()
	asReleased := func() { f.Redis().Client().HDel(t.Context(), namespace+":control", "ledger_id") }
	asReleased()
	f.Watcher = New(f.cfg)
	f.mustRun()
	asReleased() // as a backup from before the upgrade would be
	f.mustRun()
	if lost := f.lost.Load(); lost != 0 {
		t.Errorf("it was reported %d times", lost)
	}
}

// failingOnce makes the next Redis command fail that has an argument equal to arg.
type failingOnce struct{ arg atomic.Pointer[string] }

func (h *failingOnce) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h *failingOnce) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h *failingOnce) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		arg := h.arg.Load()
		if arg != nil && slices.ContainsFunc(cmd.Args(), func(a any) bool { s, _ := a.(string); return s == *arg }) && h.arg.CompareAndSwap(arg, nil) {
			return errors.New("an outage")
		}
		return next(ctx, cmd)
	}
}

func TestCatchUp_IsOwedUntilRedisHasStoredIt(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.mustRun()
	f.addRefund("lost", 0)
	f.Redis().Client().HSet(t.Context(), namespace+":control", "turns", 0)
	f.failing.arg.Store(new("total_on"))
	if f.run() == nil {
		t.Fatal("the failure was not reported")
	}
	f.mustRun()
	f.wantRestored("lost")

	f.Sim.ResetRequests()
	f.mustRun()
	if calls := f.Sim.Requests(); len(calls) != 0 {
		t.Errorf("it caught up again: %+v", calls)
	}
}

func TestCatchUp_ThatWasNotStoredKeepsItsCause(t *testing.T) {
	t.Parallel()
	for _, loss := range []bool{true, false} {
		f := setup(t)
		f.mustRun()
		f.mustRun()
		control := f.Redis().Client()
		if loss {
			control.HSet(t.Context(), namespace+":control", "turns", 0)
		} else { // a new replica, after a long absence
			f.lastTurn.Store(0)
			f.Advance(longAbsence)
		}
		f.failing.arg.Store(new("total_on"))
		if f.run() == nil {
			t.Fatal("the catch-up was stored")
		}
		f.Sim.Intercept(func(stripesim.Request) stripesim.Fault { return stripesim.BadGateway() }) // so that it does not end
		_ = f.run()
		if got := control.HGet(t.Context(), namespace+":control", "complete_on").Val(); (got == "") != loss {
			t.Errorf("after a loss (%t), complete_on is %q", loss, got)
		}
	}
}

// Only background work waits out a 429, which shows a scan's priority.
func TestScan_IsBackgroundWorkUnlessRequestsWaitForIt(t *testing.T) {
	t.Parallel()
	f := setup(t)
	throttle := func() { f.Sim.FailNext(1, http.MethodGet, "/v1/events", stripesim.RateLimitedBy("endpoint-rate")) }
	throttle()
	if f.run() == nil {
		t.Error("the rebuild was background work")
	}
	f.mustRun()
	f.Advance(SweepEvery)
	throttle()
	before := len(f.Sim.Requests())
	if err := f.run(); err != nil || len(f.Sim.Requests()) < before+2 {
		t.Errorf("the sweep ended with %v, after %d calls", err, len(f.Sim.Requests())-before)
	}
}
