package stripeadapter

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
)

// wantWholeBody checks a 200 against JSON, member for member.
func (a reply) wantWholeBody(format string, args ...any) {
	a.t.Helper()
	var want any
	text := fmt.Sprintf(format, args...)
	if err := json.Unmarshal([]byte(text), &want); err != nil {
		a.t.Fatal(err)
	}
	if !reflect.DeepEqual(as[any](a), want) {
		a.t.Fatalf("got  %s\nwant %s", a.Body, text)
	}
}

func wantStripeWrite(t *testing.T, got stripesim.Request, method, path, key string, form url.Values) {
	t.Helper()
	if got.Method != method || got.Path != path || got.IdempotencyKey != key || !reflect.DeepEqual(got.Form, form) {
		t.Errorf("got  %s %s %q %v\nwant %s %s %q %v", got.Method, got.Path, got.IdempotencyKey, got.Form, method, path, key, form)
	}
}

func TestMutation_RefundFromDryRunToReversal(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	asked := fmt.Sprintf(`"transaction_ref":%q,"amount":{"amount_minor":3000,"currency":"USD"}`, charge)
	operation := fmt.Sprintf(`"idempotency_key":"K","operation":"refund","target_ref":%q`, charge)

	w.refund("", charge, 3000).wantWholeBody(`{"idempotency_key":null,"status":"would_succeed",%s,"refund_ref":null}`, asked)
	w.getOperation("K").wantWholeBody(`{"idempotency_key":"K","status":"unknown"}`)

	refund := w.leavePending("K", charge)
	pending := fmt.Sprintf(`{"idempotency_key":"K","status":"pending",%s,"refund_ref":%q}`, asked, refund)
	w.Advance(time.Hour)
	w.refund("K", charge, 3000).wantWholeBody("%s", pending)
	w.getOperation("K").wantWholeBody(`{%s,"status":"pending","result":%s,"updated_at":"2026-10-15T09:00:00Z"}`, operation, pending)

	w.Sim.SetRefundStatus(refund, "succeeded")
	succeeded := fmt.Sprintf(`{"idempotency_key":"K","status":"succeeded",%s,"refund_ref":%q,"processed_at":"2026-10-15T10:00:00Z"}`, asked, refund)
	w.refund("K", charge, 3000).wantWholeBody("%s", succeeded)
	w.getOperation("K").wantWholeBody(`{%s,"status":"succeeded","result":%s,"updated_at":"2026-10-15T10:00:00Z"}`, operation, succeeded)

	w.Advance(time.Hour)
	w.Sim.SetRefundStatus(refund, "failed")
	w.Advance(time.Hour)
	w.getOperation("K").wantWholeBody(`{%s,"status":"failed","result":%s,"reversed_at":"2026-10-15T11:00:00Z","updated_at":"2026-10-15T12:00:00Z"}`, operation, succeeded)
	w.refund("K", charge, 3000).wantWholeBody("%s", succeeded)
	w.wantRefunds(charge, 3000)
}

func TestMutation_StripeIsSentTheKeyTheStampAndASafeReason(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	for reason, stripes := range map[string]string{
		"duplicate": "duplicate", "service_issue": "requested_by_customer", "fraudulent": "requested_by_customer",
	} {
		w.Sim.ResetRequests()
		key := "key:" + reason
		w.postRefundBody(key, refundBodyOf(charge, "100", reason)).want("succeeded")
		write := w.wantStripeWrites(1)[0]
		wantStripeWrite(t, write, http.MethodPost, "/v1/refunds", key, url.Values{
			"charge": {charge}, "amount": {"100"}, "reason": {stripes},
			"metadata[chargeless_key]": {key}, "metadata[chargeless_reason]": {reason},
		})
		if steps := w.wantLedgerState(key, idem.Succeeded).Steps; steps[len(steps)-1].RequestID != write.ID {
			t.Errorf("the steps %+v do not end with request %s", steps, write.ID)
		}
	}
}

func TestMutation_CancelAtOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()
	w.Sim.UpdateSubscription(subscription, func(s *stripesim.Subscription) { s.Comment = "Too dear." })

	w.cancel("", subscription, false).wantWholeBody(
		`{"idempotency_key":null,"status":"would_succeed","subscription_ref":%q,"at_period_end":false,"effective_at":null}`, subscription)
	result := fmt.Sprintf(`{"idempotency_key":"K","status":"succeeded","subscription_ref":%q,"at_period_end":false,"effective_at":"2026-10-15T09:00:00Z"}`, subscription)
	w.cancel("K", subscription, false).wantWholeBody("%s", result)
	w.getOperation("K").wantWholeBody(
		`{"idempotency_key":"K","status":"succeeded","operation":"cancel_subscription","target_ref":%q,"result":%s,"updated_at":"2026-10-15T09:00:00Z"}`, subscription, result)
	w.cancel("K", subscription, false).wantWholeBody("%s", result)
	w.cancel("K", subscription, true).want("idempotency_conflict")
	w.cancel("another", subscription, false).want("already_canceled")

	wantStripeWrite(t, w.wantStripeWrites(1)[0], http.MethodDelete, "/v1/subscriptions/"+subscription, "K", url.Values{
		"prorate": {"false"}, "invoice_now": {"false"}, "cancellation_details[comment]": {"chargeless:K forgot_to_cancel\nToo dear."},
	})
	w.wantCancellation(subscription, "canceled", false)
}

func TestMutation_CancelAtPeriodEnd(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()

	w.cancel("K", subscription, true).wantWholeBody(
		`{"idempotency_key":"K","status":"succeeded","subscription_ref":%q,"at_period_end":true,"effective_at":"2026-11-15T09:00:00Z"}`, subscription)
	w.cancel("another", subscription, true).want("already_canceled")
	wantStripeWrite(t, w.wantStripeWrites(1)[0], http.MethodPost, "/v1/subscriptions/"+subscription, "K", url.Values{
		"cancel_at_period_end": {"true"}, "proration_behavior": {"none"},
		"metadata[chargeless_key]": {"K"}, "metadata[chargeless_reason]": {"forgot_to_cancel"},
		"cancellation_details[comment]": {"chargeless:K forgot_to_cancel"},
	})
	w.wantCancellation(subscription, "active", true)

	w.cancel("sooner", subscription, false).want("succeeded")
	w.wantCancellation(subscription, "canceled", false)
}

func TestMutation_EveryStateAnswersAlikeAfterARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge, other, subscription := w.charge(30000), w.charge(30000), w.subscription()
	w.leaveSucceeded("succeeded", charge)
	w.leavePending("pending", charge)
	reversed := w.leaveSucceeded("reversed", charge)
	w.failRefundSends(stripesim.Refused("balance_insufficient"))
	w.refund("refused", charge, 3000).want("x_stripe_balance_insufficient")
	w.newFragileReplica().killAfter(claimWrite).refund("claimed", charge, 3000).want("unavailable")
	w.newFragileReplica().killAfter(sentWrite).refund("sent", charge, 3000).want("unavailable")

	w.Sim.SetRefundStatus(reversed, "failed")
	w.getOperation("reversed").want("failed")
	restarted := w.newReplica(t)
	for state, want := range map[idem.State]struct{ again, polled string }{
		idem.Claimed:   {"in_progress", "pending"},
		idem.Sent:      {"in_progress", "pending"},
		idem.Pending:   {"pending", "pending"},
		idem.Succeeded: {"succeeded", "succeeded"},
		idem.Refused:   {"x_stripe_balance_insufficient", "failed"},
		idem.Reversed:  {"succeeded", "failed"},
	} {
		key := string(state)
		stored := func() map[string]string {
			return w.Redis().Client().HGetAll(t.Context(), testNamespace+":op:"+key).Val()
		}
		w.wantLedgerState(key, state)
		before := stored()

		restarted.refund(key, charge, 2999).want("idempotency_conflict")
		restarted.refund(key, other, 3000).want("idempotency_conflict")
		restarted.refundIn(key, charge, 3000, "EUR").want("idempotency_conflict")
		restarted.postRefundBody(key, refundBodyOf(charge, "3000", "duplicate")).want("idempotency_conflict")
		restarted.cancel(key, subscription, false).want("idempotency_conflict")
		restarted.refund(key, charge, 3000).want(want.again)
		restarted.getOperation(key).want(want.polled)

		if after := stored(); !reflect.DeepEqual(after, before) {
			t.Errorf("the %s record went from %v to %v", state, before, after)
		}
	}
	w.wantStripeWrites(4)
	w.wantRefunds(charge, 3000, 3000, 3000)
}

func TestMutation_RefusalStandsWhenItsCauseHasGone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(5000)
	byHand := w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 3000})
	first := w.refund("K", charge, 3000).want("amount_exceeds_refundable")
	w.Sim.SetRefundStatus(byHand, "failed")

	w.refund("K", charge, 3000).wantReplayOf(first)
	w.getOperation("K").wantWholeBody(`{"idempotency_key":"K","status":"failed","operation":"refund","target_ref":%q,"updated_at":"2026-10-15T09:00:00Z",
		"refusal":{"code":"amount_exceeds_refundable","message":"Only 20.00 USD is left to refund on this charge."}}`, charge)
	w.wantStripeWrites(0)
}

func TestMutation_ParametersAreComparedAsParsed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	first := w.refund("K", charge, 3000).want("succeeded")

	w.postRefundBody("K", fmt.Sprintf(
		`{ "dry_run": false, "reason": "service_issue", "amount": {"currency": "USD", "amount_minor": 3000}, "transaction_ref": %q }`, charge),
	).wantReplayOf(first)
	w.wantRefunds(charge, 3000)
}

func TestMutation_PendingRefundIsHiddenAndCountsAsSpent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ours, staffs := w.charge(5000), w.charge(5000)
	w.leavePending("first", ours)
	w.Sim.AddRefund(stripesim.Refund{Charge: staffs, Amount: 3000, Status: "pending"})

	w.refund("second", ours, 3000).want("x_refund_pending")
	w.refund("third", staffs, 1).want("x_refund_pending")
	for _, charge := range []string{ours, staffs} {
		if listed := as[contract.Transaction](w.getTransaction(charge)).Refunds; len(listed) != 0 {
			t.Errorf("the read lists %+v", listed)
		}
		w.wantRefunds(charge, 3000)
	}
}

func TestMutation_MissingOrUnusableKeyReachesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	body := refundBodyOf(w.charge(10000), "3000", "duplicate")
	for _, key := range []string{"", strings.Repeat("k", 256), "clé"} {
		w.postRefundBody(key, body).want("invalid_request")
		w.getOperation(key).want("invalid_request")
	}
	if sent := w.Sim.Requests(); len(sent) != 0 {
		t.Errorf("Stripe was sent %+v", sent)
	}
}

func TestMutation_OddKeysSurviveThePathAndTheStamps(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var asks []func() reply
	var keys []string
	for _, odd := range []string{"two  words", "100%", "%20%25%2F", "a/b//../c", "?q=1&r#f+", `{tag}"\`, "chargeless:x y", strings.Repeat("% ", 127)} {
		charge, atOnce, atEnd := w.charge(10000), w.subscription(), w.subscription()
		keys = append(keys, odd+"r", odd+"n", odd+"e")
		asks = append(asks,
			func() reply { return w.refund(odd+"r", charge, 3000) },
			func() reply { return w.cancel(odd+"n", atOnce, false) },
			func() reply { return w.cancel(odd+"e", atEnd, true) })
	}
	var first []reply
	for _, ask := range asks {
		first = append(first, ask().want("succeeded"))
	}

	w.Advance(pastPruning)
	w.WipeRedis()
	w.watch()
	for _, key := range keys {
		if got := as[struct {
			Key string `json:"idempotency_key"`
		}](w.getOperation(key).want("succeeded")).Key; got != key {
			t.Errorf("got the key %q, want %q", got, key)
		}
	}
	w.WipeRedis()
	for i, ask := range asks {
		ask().wantReplayOf(first[i])
	}
	w.wantStripeWrites(len(asks))
}

func TestGetOperation_ADemotedRedisNeverSaysUnknown(t *testing.T) {
	t.Parallel()
	demoted := redistest.StartReal(t).Client()
	w := newWorld(t)
	stale := w.newReplica(t, func(s *settings) { s.ledger.Redis = demoted })
	stale.watch()
	if err := demoted.Do(t.Context(), "replicaof", "127.0.0.1", "1").Err(); err != nil {
		t.Fatal(err)
	}
	w.refund("k", w.charge(10000), 100).want("succeeded")
	stale.getOperation("k").want("unavailable")
	if _, err := stale.ledger.Get(t.Context(), "k"); !errors.Is(err, idem.ErrStore) {
		t.Errorf("staff are told %v", err)
	}
}
