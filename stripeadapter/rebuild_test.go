package stripeadapter

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/stamps"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/watcher"
)

// addStampedRefunds adds n refunds of 1 as an earlier life of the ledger made
// them, and returns their keys, oldest first.
func (w *world) addStampedRefunds(n int) (keys []string) {
	charge := w.charge(int64(n))
	for i := range n {
		keys = append(keys, fmt.Sprintf("%s:%03d", charge, i))
		w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 1, Metadata: map[string]string{"chargeless_key": keys[i]}})
	}
	return keys
}

func (w *world) wantLedgerComplete(want bool) {
	w.t.Helper()
	if status, err := w.ledger.Status(w.t.Context()); err != nil || status.Complete != want {
		w.t.Fatalf("the ledger's status is %+v, %v; want Complete to be %t", status, err, want)
	}
}

func (w *world) wantAllRestored(keys []string) {
	w.t.Helper()
	w.wantLedgerComplete(true)
	for _, key := range keys {
		w.wantLedgerState(key, idem.Succeeded)
	}
}

func TestRebuild_RestoresWhatExecuted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(30000)
	atOnce, atEnd, resumed, ranOut, twice := w.subscription(), w.subscription(), w.subscription(), w.subscription(), w.subscription()
	asks := []struct {
		key string
		ask func(key string) reply
	}{
		{"refund", func(key string) reply { return w.refund(key, charge, 3000) }},
		{"at once", func(key string) reply { return w.cancel(key, atOnce, false) }},
		{"at period end", func(key string) reply { return w.cancel(key, atEnd, true) }},
		{"resumed", func(key string) reply { return w.cancel(key, resumed, true) }},
		{"ran out", func(key string) reply { return w.cancel(key, ranOut, true) }},
		{"later", func(key string) reply { return w.cancel(key, twice, true) }},
		{"then sooner", func(key string) reply { return w.cancel(key, twice, false) }},
	}
	first := map[string]reply{}
	for _, a := range asks {
		first[a.key] = a.ask(a.key).want("succeeded")
		w.Advance(time.Hour)
	}
	w.Sim.ResumeSubscription(resumed)
	w.Sim.EndSubscription(ranOut)
	w.leavePending("pending", charge)
	w.Sim.SetRefundStatus(w.leaveSucceeded("failed", charge), "failed")
	w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 100})
	w.Sim.CancelSubscription(w.subscription(), false)

	w.Advance(29 * day)
	w.WipeRedis()
	w.Sim.ResetRequests()
	w.watch()

	for _, a := range asks {
		w.wantLedgerState(a.key, idem.Succeeded)
		a.ask(a.key).wantReplayOf(first[a.key])
	}
	w.getOperation("pending").want("pending")
	w.getOperation("failed").wantReversedAt(w.Ago(29 * day))
	if records := w.Redis().Client().Keys(t.Context(), testNamespace+":op:*").Val(); len(records) != len(asks)+2 {
		t.Errorf("the ledger holds %q", records)
	}
	w.wantStripeWrites(0)
}

func TestRebuild_AnotherReplicaResumesAtThePageThatFailed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	keys := w.addStampedRefunds(stripeapi.PageSize + 1)
	w.WipeRedis()

	w.Sim.FailNext(1, http.MethodGet, "/v1/refunds", stripesim.Fault{})
	w.Sim.FailNext(1, http.MethodGet, "/v1/refunds", stripesim.BadGateway())
	if _, err := w.adapter.watcher.RunOnce(t.Context()); err == nil {
		t.Fatal("the failed page was not reported")
	}
	w.wantLedgerComplete(false)
	w.getOperation(keys[stripeapi.PageSize]).want("succeeded")
	if _, err := w.ledger.Get(t.Context(), keys[0]); !errors.Is(err, idem.ErrRebuilding) {
		t.Fatalf("a key that is not restored yet gave %v", err)
	}

	w.Sim.ResetRequests()
	w.newReplica(t).watch()
	w.wantAllRestored(keys)
	if pages := w.Sim.RequestsTo(http.MethodGet, "/v1/refunds"); len(pages) != 1 || !pages[0].Form.Has("starting_after") {
		t.Errorf("it resumed with %+v", pages)
	}
}

func TestRebuild_WipedAgainMeanwhileBeginsAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	keys := w.addStampedRefunds(2)
	w.WipeRedis()

	w.freezeStripeAfter(http.MethodGet, "/v1/events").during(w.watch, w.WipeRedis)
	w.wantLedgerComplete(false)
	w.watch()
	w.wantAllRestored(keys)
}

func TestRebuild_OutlivesItsEventCursor(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for range stripeapi.PageSize + 1 {
		w.Sim.CancelSubscription(w.subscription(), false)
	}
	w.Advance(30*day - time.Minute)
	w.WipeRedis()

	w.Sim.FailNext(1, http.MethodGet, "/v1/events", stripesim.Fault{After: func() { w.Advance(time.Hour) }})
	w.watch() // the hour ends this turn
	w.watch()
	w.wantLedgerComplete(true)
	if pages := w.Sim.RequestsTo(http.MethodGet, "/v1/events"); len(pages) != 3 || pages[1].Status != http.StatusBadRequest {
		t.Errorf("the cursor did not expire: %+v", pages)
	}
}

func TestRebuild_ARejectedPageIsNotTheEnd(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.cancel("k", w.subscription(), false).want("succeeded")
	w.Advance(time.Hour)
	for range stripeapi.PageSize + 1 {
		w.Sim.CancelSubscription(w.subscription(), false)
	}
	w.WipeRedis()

	w.Sim.FailNext(1, http.MethodGet, "/v1/events", stripesim.Fault{})
	w.Sim.FailNext(1, http.MethodGet, "/v1/events", stripesim.Rejected(http.StatusBadRequest, ""))
	w.watch()
	w.getOperation("k").want("succeeded")
}

func TestRebuild_PicksUpASendThatLandedAfterIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, f := w.charge(10000), w.newFragileReplica().killBefore(outcomeWrite)

	w.freezeStripeBefore(http.MethodPost, "/v1/refunds").duringCall(
		func() reply { return f.refund("K", charge, 3000) },
		func() { w.WipeRedis(); w.watch() },
	).want("unavailable")
	w.Advance(watcher.LateSends)
	w.watch()
	w.wantAllRestored([]string{"K"})
}

func TestRebuild_CostsACallAPageAndWaitsForTheLimiter(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	keys := w.addStampedRefunds(2*stripeapi.PageSize + 1)
	w.WipeRedis()
	w.Sim.ResetRequests()

	// On synctest's clock, a limit of one call a second shows in the time taken.
	synctest.Test(t, func(t *testing.T) {
		began, account := time.Now(), accountInBubble(w.Sim, 1)
		if _, err := stamps.Since(t.Context(), account.api, w.Ago(day), func(int) {}); err != nil {
			t.Fatal(err)
		}
		if took, calls := time.Since(began), len(w.Sim.Requests()); took != time.Duration(calls-1)*time.Second || calls < 4 {
			t.Errorf("%d calls at one a second took %s", calls, took)
		}
	})
	w.Sim.ResetRequests()
	w.watch()

	w.wantAllRestored(keys)
	if calls := len(w.Sim.Requests()); calls != 4 {
		t.Errorf("three pages of refunds and one of events made %d calls", calls)
	}
}

func TestRebuild_IsWokenByARequestThatNeedsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	key := w.addStampedRefunds(1)[0]
	w.WipeRedis()
	// The loop's first turn fails, and its next is further off than a request waits.
	fault, failed := stripesim.BadGateway(), make(chan struct{})
	fault.After = func() { close(failed) }
	w.Sim.FailNext(1, http.MethodGet, "/v1/refunds", fault)
	var watching sync.WaitGroup
	watching.Go(func() { w.adapter.Watch(t.Context()) })
	t.Cleanup(watching.Wait)
	<-failed

	answer := w.getOperation(key)
	for range 2 { // Chargeless's retries, which only a slow machine needs
		if answer.says() == "unavailable" {
			answer = w.getOperation(key)
		}
	}
	answer.want("succeeded")
}

func TestRebuild_UnreadableBodyMeanwhileIsNotStoredOverAnExecutedKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.leaveSucceeded("K", charge)
	w.WipeRedis()

	w.postRefundBody("K", refundBodyOf(charge, "49.99", "duplicate")).want("invalid_request")
	w.watch()
	w.getOperation("K").want("succeeded")
}

func TestStamps_YieldsOursSinceATimeAndEndsOnAnError(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.addStampedRefunds(1)
	w.Advance(time.Hour)
	since, subscription := w.Now(), w.subscription()
	want := append(w.addStampedRefunds(stripeapi.PageSize+1), "the cancellation")
	w.cancel("the cancellation", subscription, false).want("succeeded")
	w.Sim.AddRefund(stripesim.Refund{Charge: w.charge(100)})

	walk := func() (keys []string, errs []error) {
		seen := map[string]bool{}
		effects, err := stamps.Since(t.Context(), w.adapter.account.api, since, func(int) {})
		for _, e := range effects {
			seen[e.Key] = true
		}
		if err != nil {
			errs = append(errs, err)
		}
		return slices.Sorted(maps.Keys(seen)), errs
	}
	if keys, errs := walk(); !slices.Equal(keys, want) || errs != nil {
		t.Errorf("got %q and %v, want %q", keys, errs, want)
	}
	w.failStripeReads("/v1/events")
	if keys, errs := walk(); len(keys) != stripeapi.PageSize+1 || len(errs) != 1 {
		t.Errorf("with the events failing, got %d keys and %v", len(keys), errs)
	}
}
