package stripeadapter

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/setup/caller"
)

// knock signs a request, lets tamper change it, and sends it.
func (r *replica) knock(request caller.Request, tamper func(*http.Request)) reply {
	r.t.Helper()
	signed, err := r.client.Sign(r.t.Context(), request)
	if err != nil {
		r.t.Fatal(err)
	}
	tamper(signed)
	answer, err := r.client.Send(signed)
	if err != nil {
		r.t.Fatal(err)
	}
	return reply{answer, r.t}
}

func TestDoor_VerifiesEveryPathBeforeAnythingElse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(5000)
	for _, request := range []caller.Request{
		{Method: "GET", Path: "/v1/describe"},
		{Method: "GET", Path: "/v1/transactions/" + charge},
		{Method: "GET", Path: "/v1/operations/k"},
		{Method: "POST", Path: "/v1/refunds", Key: "k", Body: []byte("not JSON")},
		{Method: "DELETE", Path: "/v1/refunds"},
		{Method: "POST", Path: "/v1/payment-attempts/list"},
		{Method: "POST", Path: "/webhooks/stripe"},
		{Method: "POST", Path: "/webhooks/chargeless"},
		{Method: "POST", Path: "/healthz"},
		{Method: "GET", Path: "/metrics"},
		{Method: "GET", Path: "/v1/describe/"},
		{Method: "GET", Path: "/v1//describe"},
		{Method: "GET", Path: "/v1/x/../describe"},
		{Method: "GET", Path: "/"},
	} {
		w.knock(request, func(r *http.Request) { r.Header.Del(contract.HeaderSignature) }).want("credentials_rejected")
		w.knock(request, func(r *http.Request) { contract.SignRequest(r, request.Body, "srmps_other", w.Now()) }).want("credentials_rejected")
		w.knock(request, func(r *http.Request) { contract.SignRequest(r, request.Body, testSecret, w.Ago(301*time.Second)) }).want("credentials_rejected")
	}
	if got := w.Sim.Requests(); len(got) > 0 {
		t.Errorf("Stripe was called: %v", got)
	}
	w.getOperation("k").want("unknown")
}

func TestDoor_AnswersOddPathsWithTheEnvelopeAndNoRedirect(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, path := range []string{
		"/", "/metrics", "/v1/describe/", "/v1//describe", "/v1/x/../describe", "/v1/refunds",
		"/v1/customers/search", "/v1/customers/..", "/v1/transactions/search", "/v1/transactions/cus_1",
		"/v1/transactions/ch_1%2Frefunds", "/v1/subscriptions/ch_1", "/v1/customers/.../transactions",
	} {
		w.call("", http.MethodGet, path, "", "").want("not_found")
	}
	w.call("", http.MethodPost, "/v1/payment-attempts/list", "", "{}").want("not_found")
	if got := w.Sim.Requests(); len(got) > 0 {
		t.Errorf("Stripe was called: %v", got)
	}
}

func TestDoor_ProbesAreUnsignedAndSayNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	probe := func(path string, want int) {
		t.Helper()
		got := w.knock(caller.Request{Method: "GET", Path: path}, func(r *http.Request) { clear(r.Header) })
		if got.Status != want || len(got.Body) > 0 {
			t.Errorf("%s: %d %s, want %d", path, got.Status, got.Body, want)
		}
	}
	w.Redis().Kill() // reads work without it, so the replica stays in service
	probe("/healthz", 200)
	probe("/readyz", 200)
	w.adapter.Drain()
	probe("/healthz", 200)
	probe("/readyz", 503)
}

func TestDoor_RotatesSecretsAndBearerTokens(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) {
		s.adapter.SigningSecrets, s.adapter.BearerTokens = []string{"srmps_new", "srmps_old"}, []string{"new", "old"}
	})
	for _, tc := range []struct {
		secret, authorization string
		want                  int
	}{
		{"srmps_new", "Bearer old", 200}, {"srmps_old", "bearer new", 200},
		{"srmps_older", "Bearer new", 401}, {"srmps_new", "", 401}, {"srmps_new", "Bearer ", 401},
		{"srmps_new", "Bearer ne", 401}, {"srmps_new", "Basic new", 401}, {"srmps_new", "new", 401},
	} {
		w.client.Secret = tc.secret
		got := w.knock(caller.Request{Method: "GET", Path: "/v1/describe"}, func(r *http.Request) { r.Header.Set("Authorization", tc.authorization) })
		if got.Status != tc.want {
			t.Errorf("%+v: got %d", tc, got.Status)
		}
	}
}

func TestDoor_VerifiesAgainstThePublicURL(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for name, tc := range map[string]struct {
		public, signed, received string
		want                     int
	}{
		"host rewritten, prefix stripped": {"https://pay.example.com/sr", "https://pay.example.com/sr", "http://adapter:8080", 200},
		"host rewritten, prefix kept":     {"https://pay.example.com/sr/", "https://pay.example.com/sr", "http://adapter:8080/sr", 200},
		"no prefix":                       {"https://PAY.example.com/", "https://pay.example.com", "http://adapter:8080", 200},
		"a prefix of /v1, stripped":       {"https://pay.example.com/v1", "https://pay.example.com/v1", "http://adapter:8080", 200},
		"a prefix of /v1, kept":           {"https://pay.example.com/v1", "https://pay.example.com/v1", "http://adapter:8080/v1", 200},
		"an escaped prefix":               {"https://pay.example.com/a%20b", "https://pay.example.com/a%20b", "http://adapter/a%20b", 200},
		"the default port, dropped":       {"https://pay.example.com:443", "https://pay.example.com", "http://adapter:8080", 200},
		"signed for the inner host":       {"https://pay.example.com", "http://adapter:8080", "http://adapter:8080", 401},
		"signed without the prefix":       {"https://pay.example.com/sr", "https://pay.example.com", "http://adapter:8080", 401},
		"only a forwarded header":         {"", "https://pay.example.com", "http://adapter:8080", 401},
	} {
		r := w.newReplica(t, func(s *settings) {
			if tc.public != "" {
				s.adapter.PublicURL, _ = url.Parse(tc.public)
			}
		})
		signed := httptest.NewRequest(http.MethodGet, tc.signed+"/v1/describe", nil)
		contract.SignRequest(signed, nil, testSecret, w.Now())
		received := httptest.NewRequest(http.MethodGet, tc.received+"/v1/describe?trace=1", nil)
		received.Header = signed.Header
		received.Header.Set("X-Forwarded-Host", signed.Host)
		got := httptest.NewRecorder()
		r.adapter.ServeHTTP(got, received)
		if got.Code != tc.want {
			t.Errorf("%s: got %d, want %d\n%s", name, got.Code, tc.want, r.logged())
		}
	}
}

func TestDoor_LogsWhichPartFailed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	describe := caller.Request{Method: "GET", Path: "/v1/describe"}
	w.knock(describe, func(r *http.Request) { r.Header.Del(contract.HeaderTimestamp) })
	w.knock(describe, func(r *http.Request) { r.Header.Set(contract.HeaderTimestamp, "1") })
	w.knock(describe, func(r *http.Request) { r.Host = "adapter:8080" })
	for _, customer := range []string{"cus_1", "jane.doe"} {
		w.knock(caller.Request{Method: "GET", Path: "/v1/customers/" + customer + "/transactions"}, func(r *http.Request) { r.Host = "adapter:8080" })
	}
	for _, want := range []string{
		`"missing header:`, `"clock:`, `"digest:`, "host adapter:8080, path /v1/describe", "/v1/customers/cus_1/transactions", "/v1/customers/*/transactions",
	} {
		if !strings.Contains(w.logged(), want) {
			t.Errorf("the log lacks %s:\n%s", want, w.logged())
		}
	}
}

func TestDoor_AnUnreadableBodyNeverReachesStripe(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	good := `{"transaction_ref":"` + w.charge(5000) + `","amount":{"amount_minor":4999,"currency":"USD"},"reason":"other","dry_run":false}`
	padded := func(size int) string { return good + strings.Repeat(" ", size-len(good)) }
	for key, tc := range map[string]struct{ body, names string }{
		"decimal":  {strings.Replace(good, "4999", "49.99", 1), "amount.amount_minor"},
		"float":    {strings.Replace(good, "4999", "4999.0", 1), "amount.amount_minor"},
		"quoted":   {strings.Replace(good, "4999", `"4999"`, 1), "amount.amount_minor"},
		"missing":  {strings.Replace(good, `"reason":"other",`, "", 1), "reason"},
		"trailing": {good + "]", "nothing after it"},
		"large":    {padded(contract.MaxBodyBytes + 1), "size limit"},
		"":         {good, "Idempotency-Key"},

		strings.Repeat("k", 256): {good, "Idempotency-Key"},
	} {
		if got := w.call("refund", http.MethodPost, "/v1/refunds", key, tc.body).want("invalid_request"); !bytes.Contains(got.Body, []byte(tc.names)) {
			t.Errorf("%.20s: %s does not name %s", key, got.Body, tc.names)
		}
	}
	large := caller.Request{Method: "POST", Path: "/v1/refunds", Key: "chunked", Body: []byte(padded(contract.MaxBodyBytes + 1))}
	w.knock(large, func(r *http.Request) { r.ContentLength, r.Body = -1, io.NopCloser(r.Body) }).want("invalid_request")
	if got := w.Sim.Requests(); len(got) > 0 {
		t.Errorf("Stripe was called: %v", got)
	}
	w.call("refund", http.MethodPost, "/v1/refunds", "at the limit", padded(contract.MaxBodyBytes)).want("succeeded")
}
