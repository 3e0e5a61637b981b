package watcher

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi/stamps"
	"stripe-provider/internal/stripesim"
)

func TestRebuild_ReadsRangesSideBySideAndResumesAfterFailures(t *testing.T) {
	t.Parallel()
	f := setup(t)
	var keys []string
	for i := range 1200 {
		keys = append(keys, fmt.Sprint("key ", i))
		f.addRefund(keys[i], time.Duration(i)*30*time.Minute)
	}
	var calls atomic.Int64
	f.Sim.Intercept(func(stripesim.Request) stripesim.Fault {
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
	for _, r := range f.Sim.RequestsTo(http.MethodGet, "/v1/refunds") {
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
	store := f.Redis().Client()
	f.Sim.Intercept(func(r stripesim.Request) stripesim.Fault {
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
	f.Sim.FailNext(1<<20, http.MethodGet, "/v1/events", stripesim.BadGateway())
	failures := 0
	for range time.Hour / Every {
		if f.run() != nil {
			failures++
		}
		f.Advance(Every)
	}
	if failures < 15 || failures > 20 {
		t.Errorf("it was tried %d times in an hour", failures)
	}
	if _, err := f.ledger.Get(t.Context(), "none"); !errors.Is(err, idem.ErrRebuilding) {
		t.Errorf("a missing key gave %v", err)
	}

	f.Sim.Heal()
	f.Advance(slowestRetry)
	f.mustRun()
	if _, err := f.ledger.Get(t.Context(), "none"); err != nil {
		t.Error(err)
	}
}

func TestRebuild_BeginsAgainWhenRedisRestartsUnderIt(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.failOnce()
	f.editProgress(func(p *progress) { p.ScanRedisID = "before the restart" })

	f.addRefund("lost with the restart", 0)
	f.mustRun()
	f.wantRestored("lost with the restart")
}

func TestSweep_OverlapsTheLastForWhatIsListedLate(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.mustRun()
	f.Advance(SweepEvery)
	f.mustRun()
	f.addRefund("late", stamps.EventLag)
	f.Advance(SweepEvery)
	f.mustRun()
	f.wantRestored("late")
}

func TestSweep_ThatTheFirstReleaseLeftUnfinishedStartsFromItsBeginning(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.mustRun()
	f.addRefund("K", 2*time.Hour)
	at := f.Now().Format(time.RFC3339)
	f.Redis().Client().HSet(t.Context(), namespace+":control", "progress", fmt.Sprintf(
		`{"reviewed":%q,"scan":{"since":%d,"updates":true,"events":true},"scan_began":%q,"next_sweep":%q}`,
		at, f.Now().Add(-3*time.Hour).Unix(), at, f.Now().Add(time.Minute).Format(time.RFC3339)))
	f.mustRun()
	f.wantRestored("K")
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

func TestRebuild_IsNotTakenFromAnUnfinishedSweep(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.mustRun()
	f.Advance(SweepEvery)
	f.failOnce()
	f.addRefund("before the sweep's reach", day)
	f.Redis().Client().HDel(t.Context(), namespace+":control", "complete")
	f.mustRun()
	f.wantRestored("before the sweep's reach")
}

func TestRebuild_GoesOnPastARecordThatCannotBeRead(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.addRefund("damaged", time.Hour)
	f.mustRun()
	store := f.Redis().Client()
	store.HSet(t.Context(), store.Keys(t.Context(), "*damaged").Val()[0], "format", "2")
	store.HDel(t.Context(), namespace+":control", "complete")
	f.addRefund("sound", time.Hour)
	f.mustRun()
	f.wantRestored("sound")
}

func TestRebuild_LosesNoRangeToAPanic(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.addRefund("K", time.Hour)
	broken := f.cfg
	broken.Stripe = nil
	if _, err := New(broken).RunOnce(t.Context()); !errors.Is(err, parallel.ErrPanic) {
		t.Errorf("got %v", err)
	}
	f.mustRun()
	f.wantRestored("K")
}

func TestScan_EndsItsTurnWhenItsTimeIsUp(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.leaveSlowScan(maxParts + 1)
	if unfinished, err := f.RunOnce(t.Context()); !unfinished || err != nil || len(f.Sim.Requests()) != maxParts {
		t.Errorf("it made %d calls, and gave %t, %v", len(f.Sim.Requests()), unfinished, err)
	}
	if since := f.progress().FailingSince; !since.IsZero() {
		t.Errorf("after a good round it has been failing since %v", since)
	}
}

func TestReadProgress_BelievesNoPartOfWhatIsDamaged(t *testing.T) {
	t.Parallel()
	if p := readProgress([]byte(`{"scan":{"since":"then"},"next_sweep":"2030-01-01T00:00:00Z"}`)); !reflect.DeepEqual(p, progress{}) {
		t.Errorf("got %+v", p)
	}
}
