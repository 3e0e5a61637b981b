package stripeadapter

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// sendOutcome is the answer to an attempt, and the state that it leaves.
type sendOutcome struct {
	says  string
	state idem.State
}

// TestTransitions_WhatEachReplyProves sends once from claimed and once in doubt.
// The two differ wherever a reply speaks only for its own send.
func TestTransitions_WhatEachReplyProves(t *testing.T) {
	t.Parallel()
	var (
		open      = sendOutcome{"unavailable", idem.Sent}
		unsent    = sendOutcome{"unavailable", idem.Claimed}
		succeeded = sendOutcome{"succeeded", idem.Succeeded}
		pending   = sendOutcome{"pending", idem.Pending}
		refused   = func(code string) sendOutcome { return sendOutcome{code, idem.Refused} }
		answered  = func(e stripesim.Error) stripesim.Fault { return stripesim.Fault{Reject: &e} }
	)
	w := newWorld(t)
	for _, tc := range []struct {
		name           string
		fault          stripesim.Fault
		status         string // of a refund, if one is made
		fresh, inDoubt sendOutcome
	}{
		{name: "200 succeeded", status: "succeeded", fresh: succeeded, inDoubt: succeeded},
		{name: "200 pending", status: "pending", fresh: pending, inDoubt: pending},
		{name: "200 requires_action", status: "requires_action", fresh: pending, inDoubt: pending},
		{name: "200 failed", status: "failed", fresh: refused("x_refund_failed"), inDoubt: refused("x_refund_failed")},
		{name: "200 canceled", status: "canceled", fresh: refused("x_refund_failed"), inDoubt: refused("x_refund_failed")},
		{name: "answer lost", fault: stripesim.Fault{Drop: stripesim.DropAfter}, status: "succeeded", fresh: succeeded, inDoubt: succeeded},
		{name: "500 that ran", fault: stripesim.ServerError(stripesim.WorkDone), status: "succeeded", fresh: succeeded, inDoubt: succeeded},

		{name: "400 stored", fault: stripesim.Refused("charge_disputed"), fresh: refused("x_stripe_charge_disputed"), inDoubt: refused("x_stripe_charge_disputed")},
		{name: "400 not stored", fault: stripesim.Rejected(400, "charge_disputed"), fresh: refused("x_stripe_charge_disputed"), inDoubt: open},
		{name: "400 of the amount", fault: answered(stripesim.Error{Param: "amount"}), fresh: refused("x_stripe_error"), inDoubt: open},
		{name: "402", fault: stripesim.Rejected(402, ""), fresh: refused("x_stripe_error"), inDoubt: open},
		{name: "404", fault: stripesim.Rejected(404, "resource_missing"), fresh: refused("x_stripe_resource_missing"), inDoubt: open},

		{name: "401", fault: stripesim.Rejected(401, ""), fresh: unsent, inDoubt: open},
		{name: "403", fault: stripesim.Rejected(403, ""), fresh: unsent, inDoubt: open},
		{name: "429", fault: stripesim.LockTimeout(), fresh: sendOutcome{"rate_limited", idem.Claimed}, inDoubt: sendOutcome{"rate_limited", idem.Sent}},

		{name: "request lost", fault: stripesim.Fault{Drop: stripesim.DropBefore}, fresh: open, inDoubt: open},
		{name: "500", fault: stripesim.ServerError(stripesim.WorkNone), fresh: open, inDoubt: open},
		{name: "502 in HTML", fault: stripesim.BadGateway(), fresh: open, inDoubt: open},
		{name: "424", fault: stripesim.Rejected(424, ""), fresh: open, inDoubt: open},
		{name: "409 key in use", fault: stripesim.Rejected(409, "idempotency_key_in_use"), fresh: open, inDoubt: open},
		{name: "empty 200", fault: stripesim.EmptyOK(), fresh: open, inDoubt: open},
		{name: "redirect", fault: answered(stripesim.Error{Status: 307, Header: http.Header{"Location": {"/v1/refunds"}}}), fresh: open, inDoubt: open},

		{name: "approval_required", fault: stripesim.ApprovalRequired(400), fresh: sendOutcome{"pending", idem.Sent}, inDoubt: sendOutcome{"pending", idem.Sent}},
		{name: "idempotency_error", fault: answered(stripesim.Error{Type: "idempotency_error"}), fresh: sendOutcome{"idempotency_conflict", idem.Sent}, inDoubt: open},
	} {
		for key, want := range map[string]sendOutcome{tc.name: tc.fresh, tc.name + " in doubt": tc.inDoubt} {
			t.Log(key)
			charge := w.charge(10000)
			w.Sim.Heal()
			w.Redis().Client().HDel(t.Context(), testNamespace+":control", "approval:"+w.adapter.account.APIKeyDigest())
			if key != tc.name {
				w.leaveInDoubt(key, charge)
			}
			w.Sim.SetNextRefundStatus(charge, tc.status)
			w.failRefundSends(tc.fault, tc.fault)

			w.refund(key, charge, 3000).want(want.says)
			w.wantLedgerState(key, want.state)
			if tc.status == "" {
				w.wantRefunds(charge)
			} else {
				w.wantRefunds(charge, 3000)
			}
		}
	}
}

func TestTransitions_FailedReadChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.leaveInDoubt("in doubt", charge)
	w.leavePending("pending", charge)
	w.leaveSucceeded("succeeded", charge)

	for _, path := range []string{"/v1/charges", "/v1/refunds"} {
		w.Sim.Heal()
		w.failStripeReads(path)
		w.refund("new", charge, 3000).want("unavailable")
		w.wantLedgerState("new", idem.Claimed)
		w.refund("in doubt", charge, 3000).want("unavailable")
		w.wantLedgerState("in doubt", idem.Sent)
	}
	w.refund("pending", charge, 3000).want("pending")
	w.getOperation("pending").want("pending")
	w.getOperation("succeeded").want("succeeded")

	// Not even a closed window refuses a key whose stamp could not be looked for.
	w.Advance(pastWindow)
	w.pollToTheEnd("new").want("pending")
	w.wantStripeWrites(3)
}

func TestTransitions_StateRefusalIsLeftToStripeInDoubt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.leaveClaimed("claimed", charge)
	w.leaveInDoubt("in doubt", charge)
	dispute := w.Sim.AddDispute(stripesim.Dispute{Charge: charge, Status: "lost"})

	w.refund("claimed", charge, 3000).want("not_refundable")
	w.failRefundSends(stripesim.Fault{Before: func() { w.Sim.SetDisputeStatus(dispute, "won") }})
	w.refund("in doubt", charge, 3000).want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestTransitions_FailedReadAfterARejectionLeavesTheStateAsItWas(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.leaveInDoubt("in doubt", charge)
	for key, state := range map[string]idem.State{"new": idem.Claimed, "in doubt": idem.Sent} {
		w.Sim.Heal()
		rejection := stripesim.Rejected(400, "nope")
		w.Sim.Intercept(func(r stripesim.Request) stripesim.Fault {
			if r.Method == http.MethodGet {
				return stripesim.Fault{}
			}
			w.failStripeReads("/v1/charges")
			return rejection
		})
		w.refund(key, charge, 3000).want("unavailable")
		w.wantLedgerState(key, state)
	}
}

func TestTransitions_PlanIsMadeOnceEvenIfNothingRan(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) { s.account.Mapping.ConnectRefunds = mapping.ReverseTransfer })
	charge := w.customersCharge(stripesim.Charge{Transfer: true})
	w.failRefundSends(stripesim.LockTimeout())
	w.refund("K", charge, 3000).want("rate_limited")

	w.newReplica(t, func(s *settings) { s.account.Mapping.ConnectRefunds = mapping.PlatformPays }).refund("K", charge, 3000).want("succeeded")
	wantField(t, "reverse_transfer", w.refundMadeBy("K").ReverseTransfer, true)
}

func TestCancelAtOnce_GuardInDoubtIsNotFinal(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()
	w.Sim.FailNext(1, http.MethodDelete, "/v1/subscriptions", stripesim.ServerError(stripesim.WorkLate))
	w.cancel("K", subscription, false).want("unavailable")
	w.Sim.SetCustomerMetadata(w.Sim.Subscription(subscription).Customer, map[string]string{"chargeless_hold": "true"})

	w.pollToTheEnd("K").want("pending")
	w.Sim.RunLate()
	w.pollToTheEnd("K").want("succeeded")
	w.wantStripeWrites(1)
}

// writesUndialled is a network on which only reads get a connection.
type writesUndialled struct{ reads, writes stripeapi.Network }

func (n writesUndialled) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		return n.reads.RoundTrip(r)
	}
	return n.writes.RoundTrip(r)
}

func TestTransitions_DialFailureSpeaksOnlyForItsOwnSend(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, n := w.charge(10000), writesUndialled{stripeapi.NewNetwork(), stripeapi.NewNetwork()}
	n.writes.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("refused") }
	cutOff := w.newReplica(t, func(s *settings) { s.network = n })
	w.leaveInDoubt("in doubt", charge)

	for key, state := range map[string]idem.State{"new": idem.Claimed, "in doubt": idem.Sent} {
		cutOff.refund(key, charge, 3000).want("unavailable")
		w.wantLedgerState(key, state)
	}
	w.wantRefunds(charge)
}

func TestTransitions_SendThatIsGivenUpOnMayStillRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, account := w.charge(10000), w.adapter.account
	request := contract.Mutation{Kind: contract.KindRefund, TargetRef: charge, Amount: contract.Money{AmountMinor: 3000, Currency: "USD"}, Reason: "other"}
	found, err := account.Check(t.Context(), idem.Check{Key: "K", Request: request, Now: w.Now(), Sending: true})
	if err != nil {
		t.Fatal(err)
	}

	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	abandoned, ran := make(chan struct{}), make(chan struct{})
	w.failRefundSends(stripesim.Fault{Before: func() { giveUp(); <-abandoned }, After: func() { close(ran) }})
	if got := account.Send(ctx, "K", request, found.Plan, 0, func() bool { return true }); got.Outcome != idem.Indeterminate {
		t.Errorf("got %+v, want Indeterminate", got)
	}
	close(abandoned)
	<-ran
	w.wantRefunds(charge, 3000)
}

func TestTransitions_KeyThatStripeKnowsOtherwiseIsNeverSentAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first, second := w.charge(10000), w.charge(10000)
	w.leaveSucceeded("K", first)
	w.WipeRedis()

	w.refund("K", second, 3000).want("idempotency_conflict")
	w.wantNotified(idem.Stuck, "K")
	w.refund("K", second, 3000).want("unavailable")
	w.wantStripeWrites(2)

	// The rebuild binds the key to what it did execute.
	w.watch()
	w.refund("K", second, 3000).want("idempotency_conflict")
	w.refund("K", first, 3000).want("succeeded")
	w.wantRefunds(first, 3000)
	w.wantRefunds(second)
}

func TestTransitions_RequiresActionNeverUndoesSucceeded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	refund := w.leaveSucceeded("K", charge)
	first := w.getOperation("K").want("succeeded")

	w.Sim.SetRefundStatus(refund, "requires_action")
	w.getOperation("K").wantReplayOf(first)
	w.Sim.SetRefundStatus(refund, "canceled")
	w.getOperation("K").wantReversedAt(w.Now())
}

func TestCancelAtOnce_LostAnswerIsFoundByItsStamp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()
	w.Sim.FailNext(1, http.MethodDelete, "/v1/subscriptions", stripesim.Fault{
		Drop: stripesim.DropAfter, After: func() { w.failStripeReads("/v1/subscriptions") },
	})
	w.cancel("K", subscription, false).want("unavailable")
	w.Sim.Heal()

	w.cancel("K", subscription, false).want("succeeded")
	w.cancel("another", subscription, false).want("already_canceled")
	w.wantStripeWrites(1)
	w.wantCancellation(subscription, "canceled", false)
}

func TestCancelAtOnce_404CausedByOurOwnEarlierSendIsSuccess(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()
	w.Sim.FailNext(1, http.MethodDelete, "/v1/subscriptions", stripesim.ServerError(stripesim.WorkLate))
	w.Sim.FailNext(1, http.MethodDelete, "/v1/subscriptions", stripesim.Fault{Before: w.Sim.RunLate})

	w.cancel("K", subscription, false).want("unavailable")
	w.cancel("K", subscription, false).want("succeeded")
	if status := w.wantStripeWrites(2)[1].Status; status != http.StatusNotFound {
		t.Errorf("the second DELETE was answered %d", status)
	}
	w.wantCancellation(subscription, "canceled", false)
}

func TestCancelAtOnce_InDoubtIsRefusedOnlyOnceSomeoneElseHasCanceled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()
	w.Sim.FailNext(1, http.MethodDelete, "/v1/subscriptions", stripesim.Fault{Drop: stripesim.DropBefore})
	w.Sim.FailNext(2, http.MethodDelete, "/v1/subscriptions", stripesim.Refused("resource_locked"))

	w.cancel("K", subscription, false).want("unavailable")
	w.cancel("K", subscription, false).want("unavailable")
	w.Advance(day)
	w.pollToTheEnd("K").want("pending")
	w.wantCancellation(subscription, "active", false)

	w.Sim.CancelSubscription(subscription, false)
	w.pollToTheEnd("K").wantFailedWith("already_canceled")
	w.wantStripeWrites(3)
}

func TestCancelAtPeriodEnd_InDoubtLetsStripeDecide(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()
	w.Sim.FailNext(1, http.MethodPost, "/v1/subscriptions", stripesim.Fault{Drop: stripesim.DropBefore})
	w.cancel("K", subscription, true).want("unavailable")
	w.Sim.CancelSubscription(subscription, false)

	w.cancel("K", subscription, true).want("already_canceled")
	if !w.wantStripeWrites(3)[2].Replayed {
		t.Error("the key was refused without a replayed error")
	}
}

func newScheduledWorld(t *testing.T) (w *world, subscription string) {
	t.Helper()
	w = newWorld(t, func(s *settings) { s.account.Mapping.ReleaseSchedules = true })
	return w, w.Sim.AddSubscription(stripesim.Subscription{Customer: w.Sim.AddCustomer(stripesim.Customer{}), Scheduled: true})
}

func TestRelease_CrashAfterItStillCancelsWithTheSameTwoKeys(t *testing.T) {
	t.Parallel()
	w, subscription := newScheduledWorld(t)
	key, f := strings.Repeat("k", 255), w.newFragileReplica()
	w.Sim.FailNext(1, http.MethodPost, "/v1/subscription_schedules", stripesim.Fault{After: func() { f.killed.Store(true) }})
	f.cancel(key, subscription, true).want("unavailable")
	if w.wantCancellation(subscription, "active", false).Schedule != "" {
		t.Fatal("the schedule was not released")
	}

	w.Advance(pastLease)
	w.Sim.FailNext(1, http.MethodPost, "/v1/subscriptions/", stripesim.Fault{Drop: stripesim.DropBefore})
	w.pollToTheEnd(key).want("pending")
	w.pollToTheEnd(key).want("succeeded")
	w.wantCancellation(subscription, "active", true)

	var keys []string
	for _, write := range w.wantStripeWrites(5) {
		keys = append(keys, write.IdempotencyKey)
	}
	if release := keys[0]; release == key || release == "" || len(release) > 255 || !slices.Equal(keys, []string{release, release, key, release, key}) {
		t.Errorf("Stripe was sent the keys %q", keys)
	}
}

func TestRelease_EachFailureOfTheTwoWrites(t *testing.T) {
	t.Parallel()
	const release, cancel = "/v1/subscription_schedules/", "/v1/subscriptions/"
	for name, tc := range map[string]struct {
		path  string
		fault stripesim.Fault
		first sendOutcome
		again string
	}{
		"release denied":      {release, stripesim.Rejected(403, ""), sendOutcome{"unavailable", idem.Claimed}, "succeeded"},
		"release refused":     {release, stripesim.Refused("nope"), sendOutcome{"x_stripe_nope", idem.Refused}, "x_stripe_nope"},
		"release lost":        {release, stripesim.Fault{Drop: stripesim.DropBefore}, sendOutcome{"unavailable", idem.Sent}, "succeeded"},
		"release 500 but ran": {release, stripesim.ServerError(stripesim.WorkDone), sendOutcome{"succeeded", idem.Succeeded}, "succeeded"},
		// Once the schedule is gone, the key is never unsent and never refused. A stored
		// rejection is left behind under another key.
		"cancel denied":  {cancel, stripesim.Rejected(403, ""), sendOutcome{"unavailable", idem.Sent}, "succeeded"},
		"cancel refused": {cancel, stripesim.Refused("nope"), sendOutcome{"unavailable", idem.Sent}, "succeeded"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, subscription := newScheduledWorld(t)
			w.Sim.FailNext(1, http.MethodPost, tc.path, tc.fault)

			w.cancel("K", subscription, true).want(tc.first.says)
			w.wantLedgerState("K", tc.first.state)
			w.cancel("K", subscription, true).want(tc.again)
			w.wantCancellation(subscription, "active", tc.again == "succeeded")
		})
	}
}

func TestRelease_ThatIsRejectedForGoodEndsTheDoubtOnlyWhileItsScheduleStands(t *testing.T) {
	t.Parallel()
	w, subscription := newScheduledWorld(t)
	const release = "/v1/subscription_schedules/"
	w.Sim.FailNext(1, http.MethodPost, release, stripesim.Fault{Fail: &stripesim.Error{Code: "nope"}, Drop: stripesim.DropAfter})
	w.cancel("K", subscription, true).want("unavailable")

	for _, read := range []stripesim.Fault{
		stripesim.BadGateway(),
		{Reject: &stripesim.Error{Status: http.StatusOK, Body: `{"id":"` + subscription + `","schedule":"sub_sched_another"}`}},
	} {
		w.Sim.Intercept(func(r stripesim.Request) stripesim.Fault {
			if r.Is(http.MethodGet, "/v1/subscriptions/") && len(r.Form) == 0 {
				return read
			}
			return stripesim.Fault{}
		})
		w.cancel("K", subscription, true).want("unavailable")
	}
	w.Sim.Heal()
	w.cancel("K", subscription, true).want("x_stripe_nope")
}
