package stripeadapter

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

func TestConfig_RequiredFieldsAreEnough(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) {
		s.account = AccountConfig{APIKey: s.account.APIKey, BaseURL: s.account.BaseURL}
		s.ledger = idem.Config{Redis: s.ledger.Redis, Namespace: testNamespace, Now: s.ledger.Now}
		s.adapter = Config{SigningSecrets: s.adapter.SigningSecrets, Now: s.adapter.Now}
	})
	charge := w.charge(10000)
	first := w.refund("K", charge, 3000).want("succeeded")
	w.refund("K", charge, 3000).wantReplayOf(first)
	if kept := w.Redis().Client().TTL(t.Context(), testNamespace+":op:K").Val(); kept < 89*day {
		t.Errorf("the record is kept for %s", kept)
	}

	w.leaveClaimed("in time", charge)
	w.leaveClaimed("late", charge)
	w.Advance(13 * time.Minute)
	w.refund("in time", charge, 3000).want("succeeded")
	w.Advance(2 * time.Minute)
	w.refund("late", charge, 3000).want("x_not_executed")
	wantField(t, "currencies", as[contract.Description](w.call("describe", http.MethodGet, "/v1/describe", "", "")).Currencies, mapping.Currencies())
}

func TestConfig_AnEmptySecretMatchesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	describe := func(r *replica) reply { return r.call("describe", http.MethodGet, "/v1/describe", "", "") }

	r := w.newReplica(t, func(s *settings) { s.adapter.SigningSecrets = []string{"", testSecret} })
	as[contract.Description](describe(r))
	r.client.Secret = ""
	describe(r).want("credentials_rejected")

	r = w.newReplica(t, func(s *settings) { s.adapter.BearerTokens = []string{""} })
	describe(r).want("credentials_rejected")
	r.client.Header = http.Header{"Authorization": {"Bearer "}}
	describe(r).want("credentials_rejected")

	r = w.newReplica(t, func(s *settings) { s.adapter.StripeWebhookSecrets = []string{""} })
	refund := w.Sim.AddRefund(stripesim.Refund{Charge: w.charge(100)})
	r.deliverFromStripe(w.Sim.Webhook(stripesim.Webhook{Secret: "", Type: "charge.refund.updated", Object: refund}), http.StatusUnauthorized)
}

func TestStripeWebhook_ThinEventIsToldWhatToChange(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) { s.adapter.StripeWebhookSecrets = []string{stripeWebhookSecret} })
	w.deliverFromStripe(signedByStripe([]byte(`{"id":"evt_1","object":"v2.core.event","related_object":{"id":"re_1","type":"refund"}}`)), http.StatusBadRequest)
	if !strings.Contains(w.logged(), "snapshot payload") {
		t.Errorf("the log says:\n%s", w.logged())
	}
}

func TestExternalTicket_IsKeptIfItLooksLikeAnID(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for given, want := range map[string]string{"zd-77": "zd-77", "#4821": "#4821", "ann@example.com": ""} {
		charge := w.charge(100)
		w.client.Header = http.Header{"X-Sr-External-Ticket": {given}}
		w.refund(charge, charge, 100).want("succeeded")
		wantField(t, given, w.wantLedgerState(charge, idem.Succeeded).ExternalTicket, want)
	}
}
