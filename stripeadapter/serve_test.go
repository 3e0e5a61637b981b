package stripeadapter

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stripe-provider/internal/setup/caller"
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
	for _, call := range w.Sim.Requests() {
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
	customer := w.Sim.AddCustomer(stripesim.Customer{Email: email, Phone: "+1" + phone})
	w.client.Bearer, w.client.Header = "edge-token", http.Header{"X-Sr-External-Ticket": {email}}

	quoting := stripesim.Fault{Reject: &stripesim.Error{Status: 500, Message: email + " sk_test_simulated"}}
	for _, fault := range []stripesim.Fault{{}, quoting, {Drop: stripesim.DropBefore}, {Reject: &stripesim.Error{Status: 502, Body: email}}} {
		w.Sim.Intercept(func(stripesim.Request) stripesim.Fault { return fault })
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

func TestServe_ABugInASideCallFailsOnlyItsRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	customer := w.Sim.AddCustomer(stripesim.Customer{})
	w.Sim.FailNext(1, "GET", "/v1/subscriptions", stripesim.Fault{Reject: &stripesim.Error{
		Status: http.StatusOK, Body: `{"data":[{"id":"sub_1","items":{"data":[null]}}]}`,
	}})
	w.listTransactions(customer).want("internal_error")
	if got := w.listTransactions(customer); got.Status != http.StatusOK || !strings.Contains(w.logged(), "panic: ") {
		t.Errorf("got %d, and logged:\n%s", got.Status, w.logged())
	}
}

// On synctest's clock, Stripe takes a minute over every call.
func TestServe_AReadAnswersInTimeWhenStripeHangs(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		hanging := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			select {
			case <-r.Context().Done():
			case <-time.After(time.Minute):
			}
		})
		adapter := New(Config{
			Account: accountInBubble(hanging, 0), Ledger: ledgerInBubble,
			Log: slog.New(slog.DiscardHandler), SigningSecrets: []string{testSecret},
		})
		client := caller.Client{BaseURL: "http://127.0.0.1", Secret: testSecret, HTTP: &http.Client{Transport: stripesim.InMemory{Handler: adapter}}}
		for _, request := range []caller.Request{
			{Method: "GET", Path: "/v1/customers/cus_1"},
			{Method: "GET", Path: "/v1/customers/cus_1/transactions"},
			{Method: "GET", Path: "/v1/transactions/ch_1"},
			{Method: "GET", Path: "/v1/subscriptions/sub_1"},
			{Method: "POST", Path: "/v1/customers/search", Body: []byte(`{"email":"ann@example.com"}`)},
		} {
			began := time.Now()
			if got, err := client.Do(t.Context(), request); got.Status != http.StatusServiceUnavailable || time.Since(began) != readBudget {
				t.Errorf("%s: %d after %s, %v", request.Path, got.Status, time.Since(began), err)
			}
		}
	})
}
