package stripeadapter

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/stamps"
	"stripe-provider/internal/stripesim"
)

func answering(body string, args ...any) stripesim.Fault {
	return stripesim.Fault{Reject: &stripesim.Error{Status: http.StatusOK, Body: fmt.Sprintf(body, args...)}}
}

func TestSend_A200AboutSomethingElseProvesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, subscription := w.charge(10000), w.subscription()
	const refund = `{"id":%q,"charge":%q,"amount":%s,"currency":%q,"status":"succeeded"}`
	for key, fault := range map[string]stripesim.Fault{
		"no refund's id":    answering(refund, "ch_1", charge, "3000", "usd"),
		"another charge":    answering(refund, "re_1", "ch_other", "3000", "usd"),
		"another amount":    answering(refund, "re_1", charge, "2999", "usd"),
		"a damaged refund":  answering(refund+"x", "re_1", charge, "3000", "usd"),
		"a mistyped refund": answering(`{"id":"re_1","charge":%q,"amount":3000,"currency":"usd","status":"succeeded","created":"now"}`, charge),
	} {
		w.failRefundSends(fault)
		w.refund(key, charge, 3000).want("unavailable")
		w.wantLedgerState(key, idem.Sent)
	}
	for key, fault := range map[string]stripesim.Fault{
		"another subscription": answering(`{"id":"sub_other","status":"canceled"}`),
		"one still running":    answering(`{"id":%q,"status":"active"}`, subscription),
	} {
		w.Sim.FailNext(1, http.MethodDelete, "/v1/subscriptions", fault)
		w.cancel(key, subscription, false).want("unavailable")
		w.wantLedgerState(key, idem.Sent)
	}

	replayed := answering(`{}`)
	replayed.Reject.Header = http.Header{"Idempotent-Replayed": {"true"}}
	w.Sim.FailNext(1, http.MethodPost, "/v1/charges/", replayed)
	request := contract.Mutation{Kind: contract.KindRefund, TargetRef: w.charge(100)}
	if got := w.adapter.account.Fence(t.Context(), "K", request, func() bool { return true }); got.Replayed || got.Err.Error() != stripeapi.ErrUnexpectedAnswer.Error() {
		t.Errorf("a fence that was answered with another object gave %+v", got)
	}
}

// sendOnce plans and sends K with no ledger, and counts the send's calls to Stripe.
func (w *world) sendOnce(request contract.Mutation) (_ idem.Reply, calls int) {
	w.t.Helper()
	found, err := w.adapter.account.Check(w.t.Context(), idem.Check{Key: "K", Request: request, Now: w.Now(), Sending: true})
	if err != nil {
		w.t.Fatal(err)
	}
	w.Sim.ResetRequests()
	return w.adapter.account.Send(w.t.Context(), "K", request, found.Plan, 0, func() bool { return true }), len(w.Sim.Requests())
}

func TestSend_RefundIsTheKeysEvenIfItsAnswerShowsNoStamp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	request := contract.Mutation{Kind: contract.KindRefund, TargetRef: w.charge(100), Amount: contract.Money{AmountMinor: 1, Currency: "USD"}, Reason: "other"}
	w.failRefundSends(answering(`{"id":"re_1","charge":%q,"amount":1,"currency":"usd","status":"succeeded"}`, request.TargetRef))
	got, _ := w.sendOnce(request)
	wantField(t, "key", got.Effect.Key, "K")
	wantField(t, "request", got.Effect.Request, request)
}

func TestSend_WhatTheReleaseOfAScheduleIsTold(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		fault stripesim.Fault
		want  idem.Outcome
		calls int
	}{
		"200":                       {stripesim.Fault{}, idem.Executed, 2},
		"403":                       {stripesim.Rejected(http.StatusForbidden, ""), idem.NotRun, 1},
		"approval_required, in 200": {stripesim.ApprovalRequired(http.StatusOK), idem.ApprovalRequired, 1},
		"a first rejection":         {stripesim.Refused("nope"), idem.Rejected, 2},
	} {
		w, subscription := newScheduledWorld(t)
		w.Sim.FailNext(1, http.MethodPost, "/v1/subscription_schedules/", tc.fault)
		got, calls := w.sendOnce(contract.Mutation{Kind: contract.KindCancel, TargetRef: subscription, AtPeriodEnd: true, Reason: "other"})
		if got.Outcome != tc.want || got.Replayed || got.RequestID == "" || calls != tc.calls {
			t.Errorf("%s gave %+v after %d calls", name, got, calls)
		}
	}
}

func TestProcessor_DoesNothingThatItDoesNotUnderstand(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	account, always := w.adapter.account, func() bool { return true }
	const plan = `[{"method":"POST","path":"/v1/refunds","idempotency_key":"K"}`
	for _, tc := range []struct {
		kind contract.Kind
		plan string
	}{{"payout", plan + "]"}, {contract.KindRefund, "[]"}, {contract.KindRefund, plan + ",1]"}} {
		wantField(t, tc.plan, account.Send(t.Context(), "K", contract.Mutation{Kind: tc.kind}, json.RawMessage(tc.plan), 0, always).Outcome, idem.NotRun)
	}
	wantField(t, "keys to fence", account.KeysToFence(json.RawMessage(`[{"method":"POST","idempotency_key":1}]`)), nil)
	_, checking := account.Check(t.Context(), idem.Check{Key: "K", Request: contract.Mutation{Kind: "payout", TargetRef: w.charge(100)}, Now: w.Now(), Sending: true})
	_, following := account.FollowUp(t.Context(), idem.Record{}, idem.FollowUp{Kind: "from a later release"}, always)
	if checking == nil || following == nil {
		t.Errorf("checking gave %v, and following up %v", checking, following)
	}
	w.cancel("K", "ch_not_a_subscription", true).want("not_found")
	wantField(t, "calls", len(w.Sim.Requests()), 0)
}

func TestFollowUp_IsNeitherSentWithoutItsReadNorDoneOnAnEmptyAnswer(t *testing.T) {
	t.Parallel()
	forEachFollowUp(t, func(_ *testing.T, c followUpCase) {
		c.Sim.FailNext(1, http.MethodGet, c.path, stripesim.BadGateway())
		c.Sim.FailNext(1, http.MethodPost, c.path, stripesim.EmptyOK())
		c.ask(c.replica).want("succeeded")
		for sent := range 2 {
			wantField(c.t, "requests", len(c.Sim.RequestsTo(http.MethodPost, c.path)), sent)
			if f := c.wantFollowUp(idem.Succeeded, idem.FollowUpWaiting); strings.Contains(f.Note, "panic") {
				c.t.Error(f.Note)
			}
			c.Advance(time.Hour)
			c.watch()
		}
		wantField(c.t, "its note", c.wantFollowUp(idem.Succeeded, idem.FollowUpDone).Note, "")
	})
}

func TestCreditNote_IsMadeBesideOneOfTheMerchants(t *testing.T) {
	t.Parallel()
	w := newWorld(t, makingFollowUps)
	charge, invoice := w.invoicedCharge()
	w.Sim.AddCreditNote(stripesim.CreditNote{Invoice: invoice, CreditAmount: 1})
	w.leaveSucceeded("K", charge)
	wantField(t, "credit notes", len(w.Sim.CreditNotes(invoice)), 2)
}

func TestVoid_LeavesAnUncollectibleInvoice(t *testing.T) {
	t.Parallel()
	w := newWorld(t, makingFollowUps)
	subscription, invoice := w.overdueSubscription()
	w.Sim.FailNext(1, http.MethodGet, "/v1/invoices/", answering(`{"id":%q,"status":"uncollectible"}`, invoice))
	w.cancel("K", subscription, true).want("succeeded")
	w.wantFollowUp(idem.Succeeded, idem.FollowUpSkipped)
	w.wantStripeWrites(1)
}

func TestCancelAtOnce_EndedWithNoEventIsRefusedOnceEventsHaveHadTime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()
	w.leaveCancellationInDoubt(subscription, false)
	w.Sim.CancelSubscription(subscription, false)
	// An event of the time that leaves it running is not the event of its end.
	w.Sim.FailNext(3, http.MethodGet, "/v1/events", answering(`{"data":[{"id":"evt_1","data":{"object":{"id":%q,"status":"active"}}}]}`, subscription))
	w.pollToTheEnd("K").want("pending")
	w.cancel("not in doubt", subscription, false).want("already_canceled")
	w.Advance(stamps.EventLag)
	w.pollToTheEnd("K").wantFailedWith("already_canceled")

	w.Sim.ResetRequests()
	w.cancel("", subscription, false).want("already_canceled")
	w.Advance(stripeapi.EventsKept)
	w.cancel("a month later", subscription, false).want("already_canceled")
	wantField(t, "reads of events", len(w.Sim.RequestsTo(http.MethodGet, "/v1/events")), 0)
}
