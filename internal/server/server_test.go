package server

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit"
	"stripe-provider/stripeadapter"
)

// pair is two replicas, and the room that their alerts go to.
type pair struct {
	*testkit.Rig
	t        *testing.T
	replicas [2]*Server
	room     chan string
}

func startPair(t *testing.T) *pair {
	t.Helper()
	p := &pair{t: t, Rig: testkit.NewRig(t, testkit.Options{Clock: testkit.Running()}), room: make(chan string, 100)}
	room := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p.room <- string(body)
	}))
	t.Cleanup(room.Close)
	for i := range p.replicas {
		s, err := Start(t.Context(), Config{
			ListenAddr: "127.0.0.1:0", AdminAddr: "127.0.0.1:0",
			Log: slog.New(slog.DiscardHandler), AlertURL: room.URL,
			Account: stripeadapter.AccountConfig{APIKey: "rk_test_hunter2", BaseURL: p.StripeURL},
			Ledger:  idem.Config{Redis: p.Redis().Client(), Namespace: "{test}", SendWindow: time.Minute, Retention: 720 * time.Hour},
			Adapter: stripeadapter.Config{SigningSecrets: []string{"srmps_1"}},
			Inbox:   inbox.Config{Secrets: []string{"srwh_1"}, MaxBytes: 64 << 20},
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = s.Wait(t.Context()) })
		p.replicas[i] = s
		// So that the first replica is the one that sees the ledger become complete.
		for p.call(i, caller.Request{Method: "GET", Path: "/v1/operations/none"}).Status != http.StatusOK {
			time.Sleep(10 * time.Millisecond)
		}
	}
	return p
}

func (p *pair) call(replica int, request caller.Request) caller.Answer {
	p.t.Helper()
	answer, err := caller.Client{BaseURL: "http://" + p.replicas[replica].Addr.String(), Secret: "srmps_1"}.Do(p.t.Context(), request)
	if err != nil {
		p.t.Fatal(err)
	}
	return answer
}

func (p *pair) refund(key string, fault stripesim.Fault) (charge string) {
	p.t.Helper()
	charge = p.Sim.AddCharge(stripesim.Charge{Customer: p.Sim.AddCustomer(stripesim.Customer{})})
	p.Sim.FailNext(1, "POST", "/v1/refunds", fault)
	p.call(0, caller.Request{Method: "POST", Path: "/v1/refunds", Key: key, Body: fmt.Appendf(nil,
		`{"transaction_ref":%q,"amount":{"amount_minor":1250,"currency":"USD"},"reason":"other","dry_run":false}`, charge)})
	return charge
}

func (p *pair) metrics() string {
	p.t.Helper()
	answer, err := caller.Client{BaseURL: "http://" + p.replicas[0].AdminAddr.String()}.Do(p.t.Context(), caller.Request{Method: "GET", Path: "/metrics"})
	if err != nil || answer.Status != http.StatusOK {
		p.t.Fatalf("%d %s, %v", answer.Status, answer.Body, err)
	}
	return string(answer.Body)
}

// wantAlert checks the next alert, so one that came twice fails the one after it.
func (p *pair) wantAlert(want string) {
	p.t.Helper()
	select {
	case got := <-p.room:
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			p.t.Fatalf("got %s, want %s", got, want)
		}
	case <-time.After(time.Minute):
		p.t.Fatalf("no alert of %s", want)
	}
}

func TestAlerts_AreSentOnceAcrossReplicas(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	onBoth := func(path string) {
		for replica := range p.replicas {
			p.call(replica, caller.Request{Method: "GET", Path: path})
		}
	}

	charge := p.refund("returned", stripesim.Fault{})
	p.Sim.SetRefundStatus(p.Sim.Refunds(charge)[0].ID, "failed")
	onBoth("/v1/transactions/" + charge)
	p.wantAlert("The refund of 12.50 USD on " + charge + " was reversed")

	p.refund("clashing", stripesim.Fault{Reject: &stripesim.Error{Type: "idempotency_error"}})
	onBoth("/v1/operations/clashing")
	p.wantAlert("A key is stuck")

	p.Sim.AddRefund(stripesim.Refund{Charge: charge, Metadata: map[string]string{"chargeless_key": "returned"}})
	onBoth("/v1/transactions/" + charge)
	p.wantAlert("does not account for")

	for _, replica := range p.replicas { // or a task's check could be refused after the wipe
		p.Must(replica.Tasks.CatchUp(t.Context(), replica.Alerts))
	}
	p.Sim.Deny("invoice_read")
	onBoth("/v1/transactions/" + charge)
	p.wantAlert("rak_invoice_read")
	p.Sim.Allow("invoice_read")

	p.Redis().Client().FlushAll(t.Context())
	onBoth("/v1/operations/returned")
	p.wantAlert("Redis has lost the ledger")
}

func TestServer_FollowsTasksAndShowsARefusedAPIKey(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	await := func(what string, holds func() bool) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("no sign of", what)
			}
		}
	}
	p.Must(p.replicas[0].Ledger.SetPaused(t.Context(), true))
	p.refund("k", stripesim.BadGateway())
	await("the task", func() bool { return strings.Contains(p.metrics(), metricPrefix+`open_tasks{kind="refused"} 1`) })
	if page := p.metrics(); !strings.Contains(page, `open_tasks{kind="unpaid"} 0`) || !strings.Contains(page, "\n"+metricPrefix+"oldest_open_task_age_seconds ") {
		t.Errorf("the metrics are:\n%s", page)
	}

	p.Sim.RevokeKey()
	p.call(0, caller.Request{Method: "GET", Path: "/v1/customers/cus_1"})
	await("the refused API key on the other replica", func() bool {
		o, err := p.replicas[1].Finder.Overview(t.Context())
		return err == nil && strings.Contains(o.Blockers.KeyRefused, "401")
	})
}

func TestServer_ExpiresEventsAfterTheyAreTurnedOff(t *testing.T) {
	t.Parallel()
	p, body := buildPair(t), []byte(`{"id":"e1","type":"ping"}`)
	p.post("/webhooks/chargeless", body, func(h http.Header) { contract.SignEvent(h, body, "srwh_1", p.Now()) })
	cfg := p.monitors[0].cfg
	held := func() int64 { return cfg.Ledger.Redis.XLen(t.Context(), "{test}:events:stream").Val() }
	if held() != 1 {
		t.Fatal("the event was not stored")
	}
	cfg.ListenAddr, cfg.AdminAddr, cfg.Inbox.Secrets = "127.0.0.1:0", "127.0.0.1:0", nil
	cfg.Inbox.Now = func() time.Time { return time.Now().AddDate(0, 0, 31) }
	s, err := Start(t.Context(), cfg)
	p.Must(err)
	t.Cleanup(func() { _ = s.Wait(t.Context()) })
	for deadline := time.Now().Add(time.Minute); held() > 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the event is still held")
		}
	}
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	charge := p.refund("returned", stripesim.Fault{})
	p.Sim.SetRefundStatus(p.Sim.Refunds(charge)[0].ID, "failed")
	p.call(0, caller.Request{Method: "GET", Path: "/v1/operations/returned"})
	p.refund("declined", stripesim.Refused("some_new_code"))
	p.refund("doubtful", stripesim.ServerError(stripesim.WorkNone))
	p.call(0, caller.Request{Method: "GET", Path: "/anything/at/all"})

	got := p.metrics()
	for _, want := range []string{
		`requests_total{operation="refund",status="422"} 1`, `requests_total{operation="unmatched",status="404"} 1`,
		`request_duration_seconds_count{operation="refund"} 3`, `outcomes_total{operation="refund",state="succeeded"} 1`,
		`refusals_total{code="x_stripe",operation="refund"} 1`, `reversals_total 1`,
		`stripe_calls_total{endpoint="POST /v1/refunds",status="500"} 1`, `stripe_calls_total{endpoint="GET /v1/refunds/{id}",status="200"}`,
		`open_keys{state="sent"} 1`, `oldest_open_key_age_seconds{state="pending"} 0`, `ledger_up 1`, `events_backlog 0`,
	} {
		if !strings.Contains(got, "\n"+metricPrefix+want) {
			t.Errorf("no %s in:\n%s", want, got)
		}
	}
	for _, unbounded := range []string{charge, "some_new_code", "anything"} {
		if strings.Contains(got, unbounded) {
			t.Errorf("a label holds %s", unbounded)
		}
	}

	p.Redis().Kill()
	if got := p.metrics(); !strings.Contains(got, metricPrefix+"ledger_up 0") || strings.Contains(got, "open_keys") {
		t.Errorf("with Redis down:\n%s", got)
	}
}

// A client that stalls or overflows is cut off by the server: each read below
// would otherwise wait for ever.
func TestServer_CutsOffSlowAndOversizedRequests(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it waits for the server's timeouts")
	}
	p := startPair(t)
	fresh := fmt.Sprintf("Host: x\r\n%s: %d\r\n%s: v1=0\r\n", contract.HeaderTimestamp, time.Now().Unix(), contract.HeaderSignature)
	cases := map[string]string{
		"GET /v1/describe HTTP/1.1\r\nHost:":                                                   "",
		"POST /v1/refunds HTTP/1.1\r\n" + fresh + "Content-Length: 100\r\n\r\n{":               "HTTP/1.1 503",
		"POST /v1/refunds HTTP/1.1\r\n" + fresh + "Content-Length: 999999999\r\n\r\n":          "HTTP/1.1 400",
		"POST /webhooks/chargeless HTTP/1.1\r\n" + fresh + "Content-Length: 999999999\r\n\r\n": "HTTP/1.1 413",
		"GET /v1/describe HTTP/1.1\r\nX: " + strings.Repeat("x", 24<<10):                       "HTTP/1.1 431",
		"OPTIONS * HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n":                           "HTTP/1.1 401",
	}
	connections := map[string]net.Conn{}
	for request := range cases {
		conn, err := net.Dial("tcp", p.replicas[0].Addr.String())
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = conn.Close() }()
		_, _ = io.WriteString(conn, request)
		connections[request] = conn
	}
	for request, want := range cases {
		if got, _ := io.ReadAll(connections[request]); !bytes.HasPrefix(got, []byte(want)) {
			t.Errorf("%.60q: got %q, want %s", request, got, want)
		}
	}
}

func TestInflightLimiter_KeepsNoMoreConnectionsOnceHalfFull(t *testing.T) {
	t.Parallel()
	g := newInflightLimiter(http.NotFoundHandler())
	closes := func() bool {
		got := httptest.NewRecorder()
		g.ServeHTTP(got, httptest.NewRequest(http.MethodGet, "/healthz", nil))
		return got.Header().Get("Connection") == "close"
	}
	for range maxConnections/2 + 1 {
		g.countConnection(nil, http.StateNew)
		g.countConnection(nil, http.StateIdle)
	}
	crowded := closes()
	g.countConnection(nil, http.StateClosed)
	if !crowded || closes() {
		t.Errorf("closes when crowded: %t; afterwards: %t", crowded, closes())
	}
}

func TestInflightLimiter_LimitsOnlyLargeWebhookBodies(t *testing.T) {
	t.Parallel()
	g := newInflightLimiter(http.NotFoundHandler())
	for range maxLargeBodies {
		g.large <- struct{}{}
	}
	for size, want := range map[int]int{100: http.StatusNotFound, 1 << 20: http.StatusServiceUnavailable} {
		got := httptest.NewRecorder()
		g.ServeHTTP(got, httptest.NewRequest(http.MethodPost, "/webhooks/chargeless", bytes.NewReader(make([]byte, size))))
		if got.Code != want {
			t.Errorf("%d bytes: got %d, want %d", size, got.Code, want)
		}
	}
}
