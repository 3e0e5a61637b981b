package stripeadapter

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
)

// A cancellation whose idempotency key holds a stored 500.

// keysSent lists the idempotency keys of the writes to a path, each run of one key once.
func (w *world) keysSent(path string) (keys []string) {
	for _, r := range w.Sim.RequestsTo(http.MethodPost, path) {
		keys = append(keys, r.IdempotencyKey)
	}
	return slices.Compact(keys)
}

func resendKey(number int) string {
	return fmt.Sprintf("chargeless-resend-%d:%x", number, sha256.Sum256([]byte("K")))
}

func TestStored500_OfACancellationIsSentUnderAnotherKeyOnceReplayed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()
	w.Sim.FailNext(1, http.MethodPost, "/v1/subscriptions/", stripesim.ServerError(stripesim.WorkNone))
	w.cancel("K", subscription, true).want("unavailable")
	w.wantStripeWrites(1)
	w.cancel("K", subscription, true).want("succeeded")
	wantField(t, "the keys", w.keysSent("/v1/subscriptions/"), []string{"K", resendKey(1)})
	wantField(t, "its stamp", w.wantCancellation(subscription, "active", true).Metadata["chargeless_key"], "K")
	wantField(t, "alerted", w.notified(idem.Stuck, "K"), false)

	w.WipeRedis()
	w.watch()
	w.getOperation("K").want("succeeded")
}

func TestStored500_OfASchedulesRelease(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"/v1/subscription_schedules/", "/v1/subscriptions/"} {
		w, subscription := newScheduledWorld(t)
		w.Sim.FailNext(1, http.MethodPost, path, stripesim.ServerError(stripesim.WorkNone))
		w.cancel("K", subscription, true).want("unavailable")
		w.Advance(pastWindow)
		w.pollToTheEnd("K").want("succeeded")
		w.wantCancellation(subscription, "active", true)
	}
}

// failEveryCancellation stores an error under each key that a cancellation is sent under.
func (w *world) failEveryCancellation(first, later stripesim.Fault) {
	w.Sim.Intercept(func(r stripesim.Request) stripesim.Fault {
		switch {
		case r.Method == http.MethodGet:
			return stripesim.Fault{}
		case r.IdempotencyKey == "K":
			return first
		default:
			return later
		}
	})
}

func TestStored500_TriesThreeOtherKeysAndIsRefusedOnlyByAnOperator(t *testing.T) {
	t.Parallel()
	for _, later := range []stripesim.Fault{stripesim.ServerError(stripesim.WorkNone), stripesim.Refused("nope")} {
		w := newWorld(t)
		subscription := w.subscription()
		w.failEveryCancellation(stripesim.ServerError(stripesim.WorkNone), later)
		w.cancel("K", subscription, true).want("unavailable")
		for range 8 {
			w.pollToTheEnd("K").want("pending")
		}
		wantField(t, "the keys", w.keysSent("/v1/"), []string{"K", resendKey(1), resendKey(2), resendKey(3)})
		wantField(t, "its situation", w.wantLedgerState("K", idem.Sent).Situation(), idem.OutOfTries)
		w.wantNotified(idem.Stuck, "K")

		w.Advance(day)
		if r, err := w.adapter.machine.Resolve(t.Context(), "K", false); err != nil || r.State != idem.Refused {
			t.Errorf("resolving gave %s, %v", r.State, err)
		}
	}
}

func TestStored500_IsNeitherFencedNorSentPastAGuard(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()
	hold := func(value string) {
		w.Sim.SetCustomerMetadata(w.Sim.Subscription(subscription).Customer, map[string]string{"chargeless_hold": value})
	}
	w.Sim.FailNext(1, http.MethodPost, "/v1/subscriptions/", stripesim.ServerError(stripesim.WorkNone))
	w.cancel("K", subscription, true).want("unavailable")
	w.Sim.FailNext(1, http.MethodPost, "/v1/subscriptions/", stripesim.Fault{After: func() { hold("true") }})
	w.cancel("K", subscription, true).want("unavailable")

	w.Advance(3 * time.Hour)
	w.watch()
	w.pollToTheEnd("K").want("pending")
	w.wantStripeWrites(2)
	hold("")
	w.pollToTheEnd("K").want("succeeded")
}

// After a loss in Redis, a first attempt can be the one that meets the replay.
func TestStored500_ThatANewClaimMeetsLeavesItInDoubt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()
	w.failEveryCancellation(stripesim.ServerError(stripesim.WorkLate), stripesim.LockTimeout())
	w.cancel("K", subscription, true).want("unavailable")
	w.WipeRedis()
	w.cancel("K", subscription, true).want("rate_limited")
	w.wantLedgerState("K", idem.Sent)
}
