package stripeadapter

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
)

const stripeWebhookSecret = "whsec_current"

func withStripeWebhook(s *settings) {
	s.adapter.StripeWebhookSecrets = []string{"whsec_previous", stripeWebhookSecret}
}

// stripeEventAbout signs by the real clock, which is the one stripe-go checks.
func (w *world) stripeEventAbout(name, object string) stripesim.Delivery {
	return w.Sim.Webhook(stripesim.Webhook{Secret: stripeWebhookSecret, Type: name, Object: object, SignedAt: time.Now()})
}

func signedByStripe(body []byte) stripesim.Delivery {
	return stripesim.Delivery{Body: body, Signature: stripesim.Sign(stripeWebhookSecret, body, time.Now())}
}

func (r *replica) deliverFromStripe(d stripesim.Delivery, wantStatus int) {
	r.t.Helper()
	request, answer := httptest.NewRequest(http.MethodPost, "/webhooks/stripe", bytes.NewReader(d.Body)), httptest.NewRecorder()
	request.Header.Set("Stripe-Signature", d.Signature)
	r.adapter.ServeHTTP(answer, request)
	if answer.Code != wantStatus {
		r.t.Fatalf("the webhook was answered %d %s, want %d", answer.Code, answer.Body, wantStatus)
	}
}

func TestStripeWebhook_AnyOneKindOfEventMovesTheLedger(t *testing.T) {
	t.Parallel()
	w := newWorld(t, withStripeWebhook)
	for _, name := range []string{"charge.refund.updated", "refund.updated", "refund.failed", "charge.refunded"} {
		charge := w.charge(10000)
		become := func(key, status string, want idem.State) {
			t.Helper()
			object := w.refundMadeBy(key).ID
			w.Sim.SetRefundStatus(object, status)
			if name == "charge.refunded" {
				object = charge
			}
			w.deliverFromStripe(w.stripeEventAbout(name, object), http.StatusOK)
			w.wantLedgerState(key, want)
		}
		settles, fails := name+" settles", name+" fails"
		w.leavePending(settles, charge)
		w.leavePending(fails, charge)

		become(settles, "succeeded", idem.Succeeded)
		become(settles, "failed", idem.Reversed)
		become(fails, "failed", idem.Refused)
	}
	w.wantStripeWrites(8)
}

func TestStripeWebhook_EndsADoubt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, withStripeWebhook)
	charge := w.charge(10000)
	w.leaveUnstored("K", charge)

	w.deliverFromStripe(w.stripeEventAbout("charge.refunded", charge), http.StatusOK)
	w.wantLedgerState("K", idem.Succeeded)
}

func TestStripeWebhook_BelievesAFreshReadAndNotTheEvent(t *testing.T) {
	t.Parallel()
	w := newWorld(t, withStripeWebhook)
	refund := w.leavePending("K", w.charge(10000))
	w.Sim.SetRefundStatus(refund, "succeeded")
	stale := w.Sim.Webhook(stripesim.Webhook{
		Secret: stripeWebhookSecret, Type: "refund.updated", Object: refund, APIVersion: "2026-09-30.endive", SignedAt: time.Now(),
	})
	w.Sim.SetRefundStatus(refund, "failed")

	for range 2 {
		w.Sim.ResetRequests()
		w.deliverFromStripe(stale, http.StatusOK)
		w.wantLedgerState("K", idem.Refused)
		if reads := w.Sim.RequestsTo(http.MethodGet, "/v1/refunds/"+refund); len(reads) != 1 {
			t.Errorf("the refund was read %d times, want 1", len(reads))
		}
	}
}

func TestStripeWebhook_OnlyAFreshSignatureGetsIn(t *testing.T) {
	t.Parallel()
	w := newWorld(t, withStripeWebhook)
	refund := w.leavePending("K", w.charge(10000))
	w.Sim.SetRefundStatus(refund, "succeeded")
	good := w.stripeEventAbout("refund.updated", refund)

	for _, signature := range []string{
		"", "t=1,v1=zz",
		stripesim.Sign("whsec_other", good.Body, time.Now()),
		stripesim.Sign(stripeWebhookSecret, []byte("{}"), time.Now()),
		stripesim.Sign(stripeWebhookSecret, good.Body, time.Now().Add(-6*time.Minute)),
	} {
		w.deliverFromStripe(stripesim.Delivery{Body: good.Body, Signature: signature}, http.StatusUnauthorized)
	}
	unconfigured := w.newReplica(t, func(s *settings) { s.adapter.StripeWebhookSecrets = nil })
	unconfigured.deliverFromStripe(good, http.StatusUnauthorized)
	w.wantLedgerState("K", idem.Pending)

	good.Signature = stripesim.Sign("whsec_previous", good.Body, time.Now())
	w.deliverFromStripe(good, http.StatusOK)
	w.wantLedgerState("K", idem.Succeeded)
}

func TestStripeWebhook_SizeLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, withStripeWebhook)
	w.deliverFromStripe(signedByStripe(bytes.Repeat([]byte(" "), maxWebhookBytes)), http.StatusOK)
	w.deliverFromStripe(signedByStripe(bytes.Repeat([]byte(" "), maxWebhookBytes+1)), http.StatusRequestEntityTooLarge)
}

func TestStripeWebhook_AcknowledgesWhatIsNotOurs(t *testing.T) {
	t.Parallel()
	w := newWorld(t, withStripeWebhook)
	byHand, store := w.Sim.AddRefund(stripesim.Refund{Charge: w.charge(10000)}), w.Redis().Client()
	before := store.DBSize(t.Context()).Val()

	for _, d := range []stripesim.Delivery{
		signedByStripe([]byte("not JSON")),
		signedByStripe([]byte(`{"type":"refund.updated","account":"acct_other","data":{"object":{"id":"re_1"}}}`)),
		w.stripeEventAbout("customer.subscription.updated", w.subscription()),
		w.stripeEventAbout("refund.updated", byHand),
	} {
		w.deliverFromStripe(d, http.StatusOK)
	}
	if sent := w.Sim.Requests(); len(sent) != 0 {
		t.Errorf("Stripe was sent %+v", sent)
	}

	w.deliverFromStripe(signedByStripe([]byte(`{"type":"refund.updated","data":{"object":{"id":"re_none"}}}`)), http.StatusOK)
	w.deliverFromStripe(signedByStripe([]byte(`{"type":"charge.refunded","data":{"object":{"id":"ch_none"}}}`)), http.StatusOK)
	if after := store.DBSize(t.Context()).Val(); after != before {
		t.Errorf("Redis went from %d keys to %d", before, after)
	}
}

func TestStripeWebhook_AsksForRedeliveryWhenItCannotLookOrStore(t *testing.T) {
	t.Parallel()
	w := newWorld(t, withStripeWebhook)
	charge := w.charge(10000)
	deliveries := []stripesim.Delivery{
		w.stripeEventAbout("refund.updated", w.leavePending("K", charge)),
		w.stripeEventAbout("charge.refunded", charge),
	}
	for _, breakDown := range []func(){
		func() { w.failStripeReads("/v1/refunds") },
		func() { w.Sim.Heal(); w.Redis().Kill() },
	} {
		breakDown()
		for _, d := range deliveries {
			w.deliverFromStripe(d, http.StatusServiceUnavailable)
		}
	}
}
