package watcher

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/idem"
	"stripe-provider/internal/redistest"
	"stripe-provider/internal/stamps"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripesim"
)

const (
	day       = 24 * time.Hour
	namespace = "{test}"
)

// fixture is a watcher with no open keys, so it needs no processor. Its clock
// stands still until a test moves it.
type fixture struct {
	*Watcher
	t       *testing.T
	sim     *stripesim.Sim
	redis   *redistest.Server
	elapsed atomic.Int64
	failing failingOnce
	lost    atomic.Int64 // calls of OnLedgerLost
}

func setup(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, redis: redistest.Start(t)}
	f.sim = stripesim.New(stripesim.Options{Now: f.now})
	server := httptest.NewServer(f.sim)
	t.Cleanup(server.Close)
	store := f.redis.Client()
	store.AddHook(&f.failing)
	f.Watcher = New(Config{
		Machine: idem.NewMachine(idem.NewLedger(idem.Config{Redis: store, Namespace: namespace, Now: f.now}), nil),
		Stripe:  stripeapi.New(stripeapi.Config{APIKey: "sk_test_simulated", BaseURL: server.URL}),
		Log:     slog.New(slog.DiscardHandler), Now: f.now, OnLedgerLost: func() { f.lost.Add(1) },
	})
	return f
}

func (f *fixture) now() time.Time {
	return time.Date(2026, 10, 15, 9, 0, 0, 0, time.UTC).Add(time.Duration(f.elapsed.Load()))
}

func (f *fixture) advance(d time.Duration) { f.elapsed.Add(int64(d)) }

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
	charge := f.sim.AddCharge(stripesim.Charge{Created: f.now().Add(-40 * day), Legacy: true})
	f.sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 1, Created: f.now().Add(-ago), Metadata: map[string]string{"chargeless_key": key}})
}

func (f *fixture) wantRestored(keys ...string) {
	f.t.Helper()
	for _, key := range keys {
		if r, err := f.ledger.Get(f.t.Context(), key); err != nil || r.State != idem.Succeeded {
			f.t.Fatalf("%s is %q (%v)", key, r.State, err)
		}
	}
}

func TestRebuild_ReadsRangesSideBySideAndResumesAfterFailures(t *testing.T) {
	t.Parallel()
	f := setup(t)
	var keys []string
	for i := range 1200 {
		keys = append(keys, fmt.Sprint("key ", i))
		f.addRefund(keys[i], time.Duration(i)*30*time.Minute)
	}
	var calls atomic.Int64
	f.sim.Intercept(func(stripesim.Request) stripesim.Fault {
		if calls.Add(1)%5 == 0 {
			return stripesim.BadGateway()
		}
		return stripesim.Fault{}
	})
	failures := 0
	for ; f.run() != nil && failures < 20; failures++ {
		f.Watcher = New(f.cfg) // another replica
	}
	f.wantRestored(keys...)

	starts := map[string]bool{}
	for _, r := range f.sim.RequestsTo(http.MethodGet, "/v1/refunds") {
		starts[r.Form.Get("created[gte]")] = true
	}
	if failures == 0 || len(starts) < 4 || calls.Load() > 26 {
		t.Errorf("12 pages took %d calls over %d ranges, with %d failures", calls.Load(), len(starts), failures)
	}
}

func TestRebuild_KnowsTodaysTotalFirst(t *testing.T) {
	t.Parallel()
	f := setup(t)
	for i := range 350 { // 150 of them today
		f.addRefund(fmt.Sprint("key ", i), 9*time.Hour+time.Duration(i-149)*time.Minute)
	}
	store := f.redis.Client()
	f.sim.Intercept(func(r stripesim.Request) stripesim.Fault {
		trusted := store.HExists(t.Context(), namespace+":control", "total_on").Val()
		if today, _ := f.ledger.RefundedToday(t.Context()); trusted && today["USD"] != 150 || !trusted && r.Path == "/v1/events" {
			t.Errorf("at %s the total was %v, and trusted: %t", r.Path, today, trusted)
		}
		return stripesim.Fault{}
	})
	f.mustRun()
}

func TestRebuild_ThatFailsBacksOff(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.addRefund("K", time.Hour)
	f.sim.FailNext(1<<20, http.MethodGet, "/v1/events", stripesim.BadGateway())
	failures := 0
	for range time.Hour / Every {
		if f.run() != nil {
			failures++
		}
		f.advance(Every)
	}
	if failures < 10 || failures > 20 {
		t.Errorf("it was tried %d times in an hour", failures)
	}
	if _, err := f.ledger.Get(t.Context(), "none"); !errors.Is(err, idem.ErrRebuilding) {
		t.Errorf("a missing key gave %v", err)
	}

	f.sim.Heal()
	f.advance(slowestRetry)
	f.mustRun()
	if _, err := f.ledger.Get(t.Context(), "none"); err != nil {
		t.Error(err)
	}
}

func TestRebuild_BeginsAgainWhenRedisRestartsUnderIt(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.sim.FailNext(1, http.MethodGet, "/v1/events", stripesim.BadGateway())
	if f.run() == nil {
		t.Fatal("the failure was not reported")
	}
	store := f.redis.Client()
	p := readProgress([]byte(store.HGet(t.Context(), namespace+":control", "progress").Val()))
	p.ScanRedisID = "before the restart"
	store.HSet(t.Context(), namespace+":control", "progress", p.encode())

	f.addRefund("lost with the restart", 0)
	f.mustRun()
	f.wantRestored("lost with the restart")
}

func TestSweep_OverlapsTheLastForWhatIsListedLate(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.mustRun()
	f.advance(SweepEvery)
	f.mustRun()
	f.addRefund("late", stamps.EventLag)
	f.advance(SweepEvery)
	f.mustRun()
	f.wantRestored("late")
}

func TestSweep_ThatTheFirstReleaseLeftUnfinishedStartsFromItsBeginning(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.mustRun()
	f.addRefund("K", 2*time.Hour)
	at := f.now().Format(time.RFC3339)
	f.redis.Client().HSet(t.Context(), namespace+":control", "progress", fmt.Sprintf(
		`{"reviewed":%q,"scan":{"since":%d,"updates":true,"events":true},"scan_began":%q,"next_sweep":%q}`,
		at, f.now().Add(-3*time.Hour).Unix(), at, f.now().Add(time.Minute).Format(time.RFC3339)))
	f.mustRun()
	f.wantRestored("K")
}

func TestWipe_IsReportedOnce(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.mustRun()
	f.redis.Client().FlushAll(t.Context())
	f.sim.FailNext(1, http.MethodGet, "/v1/events", stripesim.BadGateway())
	_ = f.run()
	f.mustRun()
	// As when another API key starts an empty ledger afresh.
	f.redis.Client().HDel(t.Context(), namespace+":control", "complete", "progress")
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
	f.redis.Client().FlushAll(t.Context())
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
	asReleased := func() { f.redis.Client().HDel(t.Context(), namespace+":control", "ledger_id") }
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
	f.redis.Client().HSet(t.Context(), namespace+":control", "turns", 0)
	f.failing.arg.Store(new("total_on"))
	if f.run() == nil {
		t.Fatal("the failure was not reported")
	}
	f.mustRun()
	f.wantRestored("lost")

	f.sim.ResetRequests()
	f.mustRun()
	if calls := f.sim.Requests(); len(calls) != 0 {
		t.Errorf("it caught up again: %+v", calls)
	}
}

func TestRebuild_LosesNothingToAFailedWriteToRedis(t *testing.T) {
	t.Parallel()
	for _, arg := range []string{"expected_version", "progress", "total_on", "complete_on"} {
		f := setup(t)
		f.addRefund("K", time.Hour)
		f.failing.arg.Store(&arg)
		if f.run() == nil {
			t.Errorf("the failure at %s was not reported", arg)
		}
		f.mustRun()
		f.wantRestored("K")
		if status, err := f.ledger.Status(t.Context()); err != nil || !status.Complete {
			t.Errorf("after a failure at %s the status is %+v, %v", arg, status, err)
		}
	}
}
