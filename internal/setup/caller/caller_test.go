package caller_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/setup/caller"
)

const secret = "srmp_test_4f7c1e9a2b6d"

func serve(t *testing.T, h http.HandlerFunc) caller.Client {
	t.Helper()
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return caller.Client{BaseURL: server.URL, Secret: secret, HTTP: server.Client()}
}

func mustDo(t *testing.T, c caller.Client, r caller.Request) caller.Answer {
	t.Helper()
	answer, err := c.Do(t.Context(), r)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

func TestClient_Sign_MatchesTheContractsExample(t *testing.T) {
	t.Parallel()
	c := caller.Client{
		BaseURL: "https://billing.example.com/supportroute/", Secret: secret,
		Now: func() time.Time { return time.Unix(1760520005, 0) },
	}
	req, err := c.Sign(t.Context(), caller.Request{Method: "get", Path: "/v1/transactions/gp.4031-2290"})
	if err != nil {
		t.Fatal(err)
	}
	const want = "v1=d243cf01428686ccff9f852f3f3af7af4fd7b608aa72c8d23bf9dc1ca8c2f70e"
	if got := req.Header.Get(contract.HeaderSignature); got != want {
		t.Errorf("signature = %s, want %s", got, want)
	}
}

func TestClient_Sign_RefusesBadAddresses(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct{ base, path string }{
		{"", "/v1/describe"},
		{"localhost:8080", "/v1/describe"},
		{"https://user:hunter2@billing.example.com", "/v1/describe"},
		{"https://billing.example.com?a=b", "/v1/describe"},
		{"https://billing.example.com", ".example.org/v1/describe"},
		{"https://billing.example.com", "/v1/operations/a#b"},
		{"https://billing.example.com", "/v1/%zz"},
	} {
		_, err := caller.Client{BaseURL: tt.base}.Sign(t.Context(), caller.Request{Method: http.MethodGet, Path: tt.path})
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Sign(%q, %q) = %v, want an error without the password", tt.base, tt.path, err)
		}
	}
}

func TestClient_Do_SendsWhatItSigned(t *testing.T) {
	t.Parallel()
	const path = "/v1//operations/../a%2Fb:c"
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m := contract.Message{
			Timestamp: r.Header.Get(contract.HeaderTimestamp), Method: r.Method,
			Host: "billing.example.com", Path: "/base" + path, IdempotencyKey: "k1", Body: body,
		}
		if err := m.Verify(r.Header.Get(contract.HeaderSignature), []string{secret}, time.Now()); err != nil {
			t.Error(err)
		}
		if r.Host != m.Host || r.RequestURI != m.Path || r.ContentLength != 2 {
			t.Errorf("got %s%s with length %d", r.Host, r.RequestURI, r.ContentLength)
		}
		for name, want := range map[string]string{
			"Authorization": "Bearer token", "Content-Type": "application/json", "Idempotency-Key": "k1",
			"User-Agent": "Chargeless (merchant-provider/v1)", "X-Edge": "yes", "X-SR-Channel": "chat",
		} {
			if got := strings.Join(r.Header.Values(name), ","); got != want {
				t.Errorf("%s = %q, want %q", name, got, want)
			}
		}
		w.WriteHeader(http.StatusConflict)
		_, _ = io.WriteString(w, r.Header.Get("X-SR-Request-Id"))
	})
	c.BaseURL += "/base"
	c.Bearer = "token"
	c.Header = http.Header{"x-edge": {"yes"}, "x-sr-channel": {"chat"}, "Host": {"billing.example.com"}}

	r := caller.Request{Method: http.MethodPost, Path: path, Key: "k1", Body: []byte("{}")}
	first, second := mustDo(t, c, r), mustDo(t, c, r)
	if first.Status != http.StatusConflict || len(first.Body) != 36 || string(first.Body) == string(second.Body) {
		t.Errorf("status %d, request ids %q and %q; want 409 and two UUIDs", first.Status, first.Body, second.Body)
	}
}

func TestClient_Do_FollowsNoRedirect(t *testing.T) {
	t.Parallel()
	c := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) })
	if got := mustDo(t, c, caller.Request{Method: http.MethodGet, Path: "/v1/describe"}); got.Status != http.StatusFound {
		t.Errorf("status = %d, want 302", got.Status)
	}
}

func TestClient_Do_BoundsTheAnswer(t *testing.T) {
	t.Parallel()
	c := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 5<<20)) })
	if _, err := c.Do(t.Context(), caller.Request{Method: http.MethodGet, Path: "/v1/describe"}); err == nil {
		t.Error("a 5 MiB answer was accepted")
	}
}

func TestClient_Do_NeverResendsAKey(t *testing.T) {
	t.Parallel()
	for _, body := range []string{"{}", ""} {
		var received atomic.Int32
		c := serve(t, func(_ http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				received.Add(1)
				panic(http.ErrAbortHandler)
			}
		})
		// Only the death of a kept connection makes net/http resend.
		mustDo(t, c, caller.Request{Method: http.MethodGet, Path: "/v1/describe"})
		_, err := c.Do(t.Context(), caller.Request{Method: http.MethodPost, Path: "/v1/refunds", Key: "k1", Body: []byte(body)})
		if err == nil || received.Load() != 1 {
			t.Errorf("body %q: received %d times with error %v, want once with an error", body, received.Load(), err)
		}
	}
}
