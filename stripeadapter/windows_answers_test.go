package stripeadapter

import (
	"net/http"
	"reflect"
	"strings"
	"testing"

	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// The windows that Stripe's answers, or a change of ours, open.

func TestWindow11_FreshErrorInDoubtProvesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.failRefundSends(stripesim.ServerError(stripesim.WorkLate))
	w.refund("K", charge, 3000).want("unavailable")

	unstored := stripesim.Rejected(http.StatusBadRequest, "charge_disputed")
	w.failRefundSends(unstored, unstored)
	w.refund("K", charge, 3000).want("unavailable")
	w.wantStripeWrites(3)
	w.wantLedgerState("K", idem.Sent)

	w.Sim.RunLate()
	w.pollToTheEnd("K").want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestWindow11_ReplayedErrorEndsTheDoubt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.leaveInDoubt("K", charge)
	w.refund("another", charge, 9000).want("succeeded")

	w.refund("K", charge, 3000).want("amount_exceeds_refundable")
	if writes := w.wantStripeWrites(4); writes[2].Replayed || !writes[3].Replayed {
		t.Errorf("want a fresh error and then its replay, got %+v", writes[2:])
	}
	w.wantRefunds(charge, 9000)
}

func TestWindow12_NoLibraryResendsUnseen(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	// The pre-check leaves connections to reuse, which is when net/http would resend
	// and show only the 429.
	w.failRefundSends(stripesim.Fault{Fail: &stripesim.Error{Status: 500}, Work: stripesim.WorkLate, Drop: stripesim.DropAfter}, stripesim.RateLimited())

	w.refund("K", charge, 3000).want("unavailable")
	w.wantStripeWrites(1)
	w.wantLedgerState("K", idem.Sent)

	w.Sim.RunLate()
	w.pollToTheEnd("K").want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestWindow13_Stored500StaysPendingUntilItRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.failRefundSends(stripesim.ServerError(stripesim.WorkLate))
	w.refund("K", charge, 3000).want("unavailable")
	w.pollToTheEnd("K").want("pending")

	w.Advance(7 * day)
	w.watch()
	w.pollToTheEnd("K").want("pending")
	w.wantNotified(idem.Stuck, "K")
	for _, write := range w.wantStripeWrites(2) {
		if write.IdempotencyKey != "K" {
			t.Errorf("Stripe was sent the key %q", write.IdempotencyKey)
		}
	}

	w.Sim.RunLate()
	w.pollToTheEnd("K").want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestWindow14_ReplayedBodyGivesOnlyItsID(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// While the list is behind, a refund is found only by sending its key again.
	failedSince := func(key string) (charge string) {
		charge = w.charge(10000)
		refund := w.leaveUnstored(key, charge)
		w.Sim.SetRefundStatus(refund, "failed")
		w.Sim.FailNext(1, http.MethodGet, "/v1/refunds", stripesim.Fault{Reject: &stripesim.Error{Status: http.StatusOK, Body: `{"data":[]}`}})
		return charge
	}

	charge := failedSince("fetched")
	w.refund("fetched", charge, 3000).want("x_refund_failed")
	w.wantRefunds(charge, 3000)

	charge = failedSince("unfetched")
	w.failStripeReads("/v1/refunds/re_")
	w.refund("unfetched", charge, 3000).want("pending")
	w.Sim.Heal()
	w.getOperation("unfetched").wantFailedWith("x_refund_failed")
	w.wantRefunds(charge, 3000)
}

func TestWindow15_ResendAfterStripeForgotTheKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.failRefundSends(stripesim.Fault{Drop: stripesim.DropAfter})
	first := w.refund("K", charge, 3000).want("succeeded")

	w.Advance(pastPruning)
	w.refund("K", charge, 3000).wantReplayOf(first)
	w.WipeRedis()
	w.refund("K", charge, 3000).wantReplayOf(first)
	w.wantStripeWrites(1)

	w.refund("another", charge, 3000).want("succeeded")
	w.wantRefunds(charge, 3000, 3000)
}

func TestWindow16_NotFoundIsStored(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := w.refund("K", "ch_late", 3000).want("not_found")
	w.getOperation("K").wantFailedWith("x_not_found")

	charge := w.Sim.AddCharge(stripesim.Charge{ID: "ch_late", Customer: w.Sim.AddCustomer(stripesim.Customer{})})
	w.refund("K", charge, 3000).wantReplayOf(first)
	w.wantRefunds(charge)

	w.cancel("C", "sub_none", false).want("not_found")
	w.getOperation("C").wantFailedWith("x_not_found")
}

func TestWindow17_UnreadableBodyIsStoredWhereItNamesATarget(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	fractional := refundBodyOf(charge, "49.99", "duplicate")

	first := w.postRefundBody("bad", fractional).want("invalid_request")
	w.getOperation("bad").wantFailedWith("x_invalid_request")
	w.postRefundBody("bad", "{").wantReplayOf(first)
	w.refund("bad", charge, 4999).want("idempotency_conflict")

	good := w.refund("good", charge, 3000).want("succeeded")
	w.postRefundBody("good", fractional).want("idempotency_conflict")
	w.postRefundBody("good", "{").want("idempotency_conflict")
	w.refund("good", charge, 3000).wantReplayOf(good)

	for key, body := range map[string]string{
		"no target":          `{"reason":"duplicate"}`,
		"dry run":            strings.Replace(refundBodyOf(charge, "100", "duplicate"), "false", "true", 1),
		"unreadable dry run": strings.Replace(fractional, "false", "true", 1),
	} {
		w.postRefundBody(key, body).want("invalid_request")
		w.getOperation(key).want("unknown")
	}
	w.wantRefunds(charge, 3000)
}

func TestWindow18_Our401StoresNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) { s.adapter.SigningSecrets = []string{"srmps_next", testSecret} })
	charge := w.charge(10000)

	w.client.Secret = "srmps_wrong"
	w.refund("K", charge, 3000).want("credentials_rejected")
	w.wantLedgerState("K", "")

	w.client.Secret = testSecret
	first := w.refund("K", charge, 3000).want("succeeded")
	w.client.Secret = "srmps_next"
	w.refund("K", charge, 3000).wantReplayOf(first)
	w.wantRefunds(charge, 3000)
}

func TestWindow18_Stripes401And403Are503(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)

	w.Sim.RevokeKey()
	w.refund("K", charge, 3000).want("unavailable")
	w.Sim.RestoreKey()
	w.Sim.Deny("charge_write")
	w.refund("K", charge, 3000).want("unavailable")
	w.wantLedgerState("K", idem.Claimed)
	w.locked(func() {
		if len(w.denials) < 2 {
			t.Errorf("the denials reported are %q, want both", w.denials)
		}
	})

	w.Sim.Allow("charge_write")
	w.pollToTheEnd("K").want("succeeded")
	w.wantRefunds(charge, 3000)
}

func TestWindow19_NewSettingsResendTheStoredParameters(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) { s.account.Mapping.ConnectRefunds = mapping.ReverseTransfer })
	charge := w.Sim.AddCharge(stripesim.Charge{Customer: w.Sim.AddCustomer(stripesim.Customer{}), Transfer: true})
	w.leaveInDoubt("K", charge)

	deployed := w.newReplica(t, func(s *settings) { s.account.Mapping.ConnectRefunds = mapping.PlatformPays })
	deployed.refund("K", charge, 3000).want("succeeded")
	if writes := w.wantStripeWrites(2); !reflect.DeepEqual(writes[0].Form, writes[1].Form) || !w.refundMadeBy("K").ReverseTransfer {
		t.Errorf("sent %v and then %v", writes[0].Form, writes[1].Form)
	}
}

func TestWindow19_AnotherAccounts404SettlesNoDoubt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.leaveUnstored("K", charge)

	astray := w.newReplica(t, func(s *settings) { s.account.APIKey = "sk_live_simulated" })
	astray.refund("K", charge, 3000).want("unavailable")
	astray.wantNotified(idem.Stuck, "K")

	w.refund("K", charge, 3000).want("succeeded")
	w.wantStripeWrites(1)
	w.wantRefunds(charge, 3000)
}

func TestWindow19_UnreadableRecordIsNeverNone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	if err := w.Redis().Client().HSet(t.Context(), testNamespace+":op:K", "format", "2").Err(); err != nil {
		t.Fatal(err)
	}

	w.refund("K", charge, 3000).want("internal_error")
	w.postRefundBody("K", refundBodyOf(charge, "49.99", "duplicate")).want("internal_error")
	w.getOperation("K").want("internal_error")
	w.wantRefunds(charge)
}

func TestWindow20_NoLateSendDoublesAHandRefund(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(10000)
	w.leaveInDoubt("K", charge)
	w.Advance(day)
	w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 3000})

	w.pollToTheEnd("K").want("pending")
	w.refund("K", charge, 3000).want("unavailable")
	w.watch()
	w.wantStripeWrites(1)
	w.wantRefunds(charge, 3000)
}
