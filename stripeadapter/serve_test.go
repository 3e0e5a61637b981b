package stripeadapter

import (
	"net/http"
	"strings"
	"testing"

	"stripe-provider/internal/stripesim"
)

func TestDescribe(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) { s.adapter.Currencies = []string{"USD", "JPY"} })
	got := w.call("describe", http.MethodGet, "/v1/describe", "", "")
	const want = `{"contract_version":"1.2","capabilities":{"partial_refunds":true,"cancel_subscription":true,"cancel_at_period_end":true,` +
		`"outcome_callbacks":false,"payment_attempts":false},"currencies":["USD","JPY"],"refunds_to_original_payment_method":true}`
	if string(got.Body) != want || got.Header.Get("Content-Type") != "application/json" {
		t.Errorf("got %s as %s", got.Body, got.Header.Get("Content-Type"))
	}
}

func TestLog_HasOneLineForEachRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(5000)
	w.client.Header = http.Header{"X-Sr-Request-Id": {"req-1"}, "X-Sr-Correlation-Id": {"case-1"}, "X-Sr-External-Ticket": {"zd-77"}}
	before := w.logged()
	w.refund("k", charge, 100).want("succeeded")

	line := strings.TrimPrefix(w.logged(), before)
	wanted := []string{
		`"operation":"refund"`, `"status":200`, `"outcome":"succeeded"`, `"idempotency_key":"k"`, `"target":"` + charge,
		`"sr_request_id":"req-1"`, `"sr_correlation_id":"case-1"`, `"sr_external_ticket":"zd-77"`,
	}
	for _, call := range w.sim.Requests() {
		wanted = append(wanted, call.ID)
	}
	for _, want := range wanted {
		if strings.Count(line, "\n") != 1 || !strings.Contains(line, want) {
			t.Errorf("want one line with %s, got:\n%s", want, line)
		}
	}
}

func TestLog_HoldsNoContactDataOrSecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) { s.adapter.BearerTokens = []string{"edge-token"} })
	const email, phone, card = "ann@example.com", "2025550142", "4242424242424242"
	customer := w.sim.AddCustomer(stripesim.Customer{Email: email, Phone: "+1" + phone})
	w.client.Bearer, w.client.Header = "edge-token", http.Header{"X-Sr-External-Ticket": {email}}

	quoting := stripesim.Fault{Reject: &stripesim.Error{Status: 500, Message: email + " sk_test_simulated"}}
	for _, fault := range []stripesim.Fault{{}, quoting, {Drop: stripesim.DropBefore}, {Reject: &stripesim.Error{Status: 502, Body: email}}} {
		w.sim.Intercept(func(stripesim.Request) stripesim.Fault { return fault })
		w.find(`{"email":"` + email + `"}`)
		w.find(`{"phone":"+1` + phone + `"}`)
		w.getCustomer(customer)
	}
	for _, secret := range []string{testSecret, "srmps_wrong"} {
		w.client.Secret = secret
		for _, ref := range []string{email, phone, "+1" + phone, card, "cus_" + card} {
			w.getCustomer(ref)
			w.find(`{"` + ref + `":"x"}`)
		}
	}
	for _, private := range []string{"example.com", phone, card, "sk_test", "srmps_", "edge-token"} {
		if strings.Contains(w.logged(), private) {
			t.Errorf("the log holds %s:\n%s", private, w.logged())
		}
	}
}
