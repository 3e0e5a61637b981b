package stripeadapter

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
)

// The windows in which doubt is ended without a person.

// leaveDelayed leaves K in doubt, and returns what delivers its send to Stripe.
func (w *world) leaveDelayed(charge string) (arrive func() (status int)) {
	w.t.Helper()
	w.leaveInDoubt("K", charge)
	return w.delayed("/v1/refunds")
}

// delayed returns a way to let the first POST to path, which was lost, arrive after all.
func (w *world) delayed(path string) (arrive func() (status int)) {
	lost := w.Sim.RequestsTo(http.MethodPost, path)[0]
	w.Sim.ResetRequests()
	return func() int {
		r := httptest.NewRequest(http.MethodPost, lost.Path, strings.NewReader(lost.Form.Encode()))
		r.Header = lost.Header
		answer := httptest.NewRecorder()
		w.Sim.ServeHTTP(answer, r)
		return answer.Code
	}
}

func TestWindow30_LostSendIsFencedAndThenDoesNothing(t *testing.T) {
	t.Parallel()
	for name, endDoubt := range map[string]func(*world){
		"by a poll":      func(w *world) { w.pollToTheEnd("K") },
		"by the watcher": func(w *world) { w.watch() },
		"by an operator": func(w *world) { _, _ = w.adapter.machine.Resolve(w.t.Context(), "K", false) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, func(s *settings) { s.ledger.DailyLimits = map[string]int64{"USD": 3000} })
			charge := w.charge(10000)
			arrive := w.leaveDelayed(charge)
			w.Advance(pastWindow)

			endDoubt(w)
			w.wantLedgerState("K", idem.Refused)
			w.getOperation("K").wantFailedWith("x_not_executed")
			w.wantOnlyFences(2)
			wantField(t, "alerted", w.notified(idem.Stuck, "K"), false)
			wantField(t, "the late send's status", arrive(), http.StatusBadRequest)
			w.wantRefunds(charge)
			w.refund("in its share of the limit", charge, 3000).want("succeeded")
		})
	}
}

func TestWindow30_NoFenceWithoutAReadInAPauseOrAfter23Hours(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.leaveDelayed(w.charge(10000))
	try := func() {
		t.Helper()
		_, _ = w.adapter.watcher.RunOnce(t.Context())
		w.pollToTheEnd("K").want("pending")
		w.wantStripeWrites(0)
	}
	w.Advance(pastWindow)
	w.failStripeReads("/v1/refunds")
	try()
	w.Sim.Heal()

	w.Sim.FailNext(2, http.MethodGet, "/v1/charges", stripesim.Rejected(http.StatusNotFound, "resource_missing"))
	w.Advance(time.Hour)
	try()

	paused := w.newReplica(t, func(s *settings) { s.ledger.Paused = true })
	paused.getOperation("K").want("pending")
	paused.adapter.Wait()
	w.wantStripeWrites(0)

	w.Advance(22*time.Hour - pastWindow)
	try()
	w.wantNotified(idem.Stuck, "K")
}

func TestWindow31_SendThatBeatsTheFenceDecides(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	arrive := w.leaveDelayed(charge)
	w.Advance(pastWindow)
	w.Sim.Intercept(func(r stripesim.Request) stripesim.Fault {
		if isFence(r) {
			arrive()
		}
		return stripesim.Fault{}
	})

	w.pollToTheEnd("K").want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestWindow31_StoredResultThatWasNeverReadStopsEverything(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.failRefundSends(stripesim.ServerError(stripesim.WorkLate))
	w.refund("K", charge, 3000).want("unavailable")
	w.Sim.ResetRequests()

	customer := w.Sim.Charge(charge).Customer
	w.Sim.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": "true"})
	w.pollToTheEnd("K").want("pending")
	w.wantNotified(idem.Stuck, "K")
	w.Sim.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": ""})
	for range 2 { // inside the window, and after it
		w.pollToTheEnd("K").want("pending")
		w.Advance(pastWindow)
		w.watch()
	}
	w.wantOnlyFences(1)

	w.Sim.RunLate()
	w.pollToTheEnd("K").want("succeeded")
}

func TestWindow31_KilledBetweenTheFencesTwoRequests(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		holdLifted bool
		want       contract.Code
	}{"the hold stands": {false, "merchant_hold"}, "the hold is lifted, and the resend meets the fence": {true, "x_not_executed"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			charge, f := w.charge(10000), w.newFragileReplica()
			arrive, customer := w.leaveDelayed(charge), w.Sim.Charge(charge).Customer
			w.Sim.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": "true"})
			w.Sim.FailNext(1, http.MethodPost, "/v1/charges/", stripesim.Fault{After: func() { f.killed.Store(true) }})
			f.refund("K", charge, 3000).want("unavailable")
			w.wantOnlyFences(1)
			w.Advance(pastLease)

			if tc.holdLifted {
				w.Sim.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": ""})
				w.refund("K", charge, 3000).want("unavailable")
				wantField(t, "alerted", w.notified(idem.Stuck, "K"), false)
			}
			w.pollToTheEnd("K").wantFailedWith(tc.want)
			arrive()
			w.wantRefunds(charge)
		})
	}
}

func TestWindow32_FenceThatStripeDoesNotStoreProvesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Sim.SetStoresEmptyUpdates(false)
	charge := w.charge(10000)
	arrive := w.leaveDelayed(charge)
	w.Advance(pastWindow)

	for range 30 {
		w.pollToTheEnd("K").want("pending")
	}
	w.wantNotified(idem.Stuck, "K")
	w.wantOnlyFences(2 * 24)

	arrive()
	w.pollToTheEnd("K").want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestWindow33_GuardThatAppearsInDoubtStopsTheResend(t *testing.T) {
	t.Parallel()
	hold := func(w *world, charge string) {
		w.Sim.SetCustomerMetadata(w.Sim.Charge(charge).Customer, map[string]string{"chargeless_hold": "true"})
	}
	byHand := func(amount int64) func(*world, string) {
		return func(w *world, charge string) { w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: amount}) }
	}
	for name, tc := range map[string]struct {
		meanwhile func(w *world, charge string)
		want      contract.Code
	}{
		"a hold":                 {hold, "merchant_hold"},
		"a refund by hand":       {byHand(3000), "x_refunded_meanwhile"},
		"a whole refund by hand": {byHand(10000), "x_refunded_meanwhile"},
		"a hold behind a state refusal": {func(w *world, charge string) {
			hold(w, charge)
			w.Sim.AddDispute(stripesim.Dispute{Charge: charge, Status: "lost"})
		}, "merchant_hold"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			charge := w.charge(10000)
			arrive := w.leaveDelayed(charge)
			w.Advance(time.Minute)
			tc.meanwhile(w, charge)

			w.pollToTheEnd("K").wantFailedWith(tc.want)
			w.wantOnlyFences(2)
			wantField(t, "the late send's status", arrive(), http.StatusBadRequest)
		})
	}
}

func (w *world) leaveCancellationInDoubt(subscription string, atPeriodEnd bool) {
	w.t.Helper()
	w.Sim.FailNext(1, map[bool]string{true: http.MethodPost, false: http.MethodDelete}[atPeriodEnd], "/v1/subscriptions/", stripesim.Fault{Drop: stripesim.DropBefore})
	w.cancel("K", subscription, atPeriodEnd).want("unavailable")
	w.Sim.ResetRequests()
}

func TestWindow34_CancellationInDoubtIsResentOnAPoll(t *testing.T) {
	t.Parallel()
	for status, atPeriodEnd := range map[string]bool{"active": true, "canceled": false} {
		w := newWorld(t)
		subscription := w.subscription()
		w.leaveCancellationInDoubt(subscription, atPeriodEnd)
		w.Advance(pastWindow)
		w.watch()
		w.wantStripeWrites(0)
		wantField(t, "alerted before a poll had its chance", w.notified(idem.Stuck, "K"), false)
		w.Advance(22 * time.Hour)
		w.watch()
		w.wantNotified(idem.Stuck, "K")

		w.pollToTheEnd("K").want("succeeded")
		wantField(t, "its key", w.wantStripeWrites(1)[0].IdempotencyKey, "K")
		w.wantCancellation(subscription, status, atPeriodEnd)
	}
}

func TestWindow34_NotOnceItIsNoLongerWhatTheCustomerAskedToCancel(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(w *world, id string){
		"a renewal":        func(w *world, id string) { w.Sim.RunBilling(w.Sim.Subscription(id).PeriodEnd.Add(2 * time.Hour)) },
		"a change of plan": func(w *world, id string) { w.Sim.ChangePlan(id, w.Sim.AddPrice(stripesim.Price{Amount: 100})) },
		"a resumption":     func(w *world, id string) { w.Sim.CancelSubscription(id, true); w.Sim.ResumeSubscription(id) },
		"a hold": func(w *world, id string) {
			w.Sim.SetCustomerMetadata(w.Sim.Subscription(id).Customer, map[string]string{"chargeless_hold": "true"})
		},
		"23 hours": func(w *world, _ string) { w.Advance(23*time.Hour - pastWindow) },
	} {
		for _, stored := range []string{"this release", "version 0.1.0"} {
			t.Run(name+", stored by "+stored, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				subscription := w.subscription()
				w.leaveCancellationInDoubt(subscription, true)
				if stored != "this release" {
					w.Redis().Client().HDel(t.Context(), testNamespace+":op:K", "snapshot", "send_window", "sent_with")
				}
				w.Advance(pastWindow)
				meanwhile(w, subscription)

				w.pollToTheEnd("K").want("pending")
				w.wantStripeWrites(0)
				w.wantNotified(idem.Stuck, "K")
			})
		}
	}
}

func TestWindow34_CancellationThatAGuardKeepsFromBeingResentIsFenced(t *testing.T) {
	t.Parallel()
	resume := func(w *world, id string) { w.Sim.CancelSubscription(id, true); w.Sim.ResumeSubscription(id) }
	hold := func(w *world, id string) {
		w.Sim.SetCustomerMetadata(w.Sim.Subscription(id).Customer, map[string]string{"chargeless_hold": "true"})
	}
	for want, meanwhile := range map[contract.Code]func(*world, string){"x_subscription_changed": resume, "merchant_hold": hold} {
		w := newWorld(t)
		subscription := w.subscription()
		w.Sim.FailNext(1, http.MethodPost, "/v1/subscriptions/", stripesim.Fault{Drop: stripesim.DropBefore})
		w.cancel("K", subscription, true).want("unavailable")
		arrive := w.delayed("/v1/subscriptions/")
		w.Advance(pastWindow)
		meanwhile(w, subscription)
		w.watch()
		w.wantStripeWrites(0)

		w.Advance(2 * time.Hour)
		w.watch()
		w.wantOnlyFences(2)
		w.getOperation("K").wantFailedWith(want)
		wantField(t, "the late send's status", arrive(), http.StatusBadRequest)
		w.wantCancellation(subscription, "active", false)
	}
}

func TestWindow34_CancellationAtOnceIsNeverFenced(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()
	w.leaveCancellationInDoubt(subscription, false)
	w.Advance(3 * time.Hour)
	w.Sim.ChangePlan(subscription, w.Sim.AddPrice(stripesim.Price{Amount: 100}))

	w.watch()
	_, err := w.adapter.machine.Resolve(t.Context(), "K", false)
	wantField(t, "resolved", err == nil, false)
	w.wantStripeWrites(0)
	w.wantLedgerState("K", idem.Sent)
}

func TestWindow34_FenceMustHoldTheReleaseOfASchedule(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		released bool
		fences   int
		want     idem.State
	}{"the release is still on its way": {false, 4, idem.Refused}, "the release ran": {true, 1, idem.Sent}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, subscription := newScheduledWorld(t)
			customer := w.Sim.Subscription(subscription).Customer
			w.Sim.FailNext(1, http.MethodPost, "/v1/subscription_schedules/", stripesim.Fault{Drop: stripesim.DropBefore})
			w.cancel("K", subscription, true).want("unavailable")
			arrive := w.delayed("/v1/subscription_schedules/")
			if tc.released {
				arrive()
				w.Sim.ResetRequests()
			}
			w.Sim.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": "true"})

			for range 2 {
				w.Advance(3 * time.Hour)
				w.watch()
			}
			w.wantOnlyFences(tc.fences)
			w.wantLedgerState("K", tc.want)
			if !tc.released {
				wantField(t, "the late release's status", arrive(), http.StatusBadRequest)
				return
			}
			w.Sim.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": ""})
			w.pollToTheEnd("K").want("succeeded")
		})
	}
}

func TestWindow34_NotDuringAPause(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.leaveCancellationInDoubt(w.subscription(), false)
	w.Advance(pastWindow)
	paused := w.newReplica(t, func(s *settings) { s.ledger.Paused = true })
	paused.getOperation("K").want("pending")
	paused.adapter.Wait()
	w.wantStripeWrites(0)
}

func TestWindow35_ReplacedCommentIsFoundInTheEvent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()
	w.newFragileReplica().killBefore(outcomeWrite).cancel("K", subscription, false).want("unavailable")
	w.Sim.ReplaceComment(subscription, "churned")
	w.Advance(pastLease)

	// Neither a failed list nor one that is behind shows that someone else did it.
	w.Sim.FailNext(1, http.MethodGet, "/v1/events", stripesim.BadGateway())
	w.Sim.FailNext(1, http.MethodGet, "/v1/events", stripesim.Fault{Reject: &stripesim.Error{Status: http.StatusOK, Body: `{"data":[]}`}})
	w.pollToTheEnd("K").want("pending")
	w.pollToTheEnd("K").want("pending")
	w.pollToTheEnd("K").want("succeeded")
	w.cancel("another", subscription, false).want("already_canceled")

	w.WipeRedis()
	w.cancel("K", subscription, false).want("succeeded")
	w.wantStripeWrites(1)
}
