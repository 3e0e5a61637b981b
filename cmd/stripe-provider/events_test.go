package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
)

func TestEventsAndAlerts_FollowEventsRedactAndConsoleURL(t *testing.T) {
	posts := make(chan string, 10)
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct{ Text string }
		_ = json.NewDecoder(r.Body).Decode(&message)
		posts <- message.Text
	}))
	t.Cleanup(webhook.Close)
	wantAlert := func(text, page string) {
		t.Helper()
		eventually(t, "an alert is posted", func() bool { return len(posts) > 0 })
		if got := <-posts; !strings.Contains(got, text) || !strings.HasSuffix(got, "\nhttps://ops.example.com/refunds"+page) {
			t.Errorf("got %q, want %q and a link to %s", got, text, page)
		}
	}
	s := openShop(t, 0, "EVENTS_SECRET=srwh_1", "EVENTS_REDACT=true", "ALERT_WEBHOOK_URL="+webhook.URL, "CONSOLE_URL=https://ops.example.com/refunds/")

	const body = `{"id":"e1","type":"action.failed","created_at":"2026-10-01T09:00:00Z","data":{"ticket_id":"t1",` +
		`"action":{"id":"a1","type":"refund","amount":{"amount_minor":1250,"currency":"EUR"},"failure":"Finance hold"},` +
		`"ticket":{"number":7,"requester_name":"private"},"thread_excerpt":[{"text":"private"}]}}`
	request, err := http.NewRequest(http.MethodPost, "http://"+os.Getenv("LISTEN_ADDR")+"/webhooks/chargeless", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	contract.SignEvent(request.Header, []byte(body), "srwh_1", time.Now())
	if answer, err := (caller.Client{}).Send(request); err != nil || answer.Status != http.StatusOK {
		t.Fatalf("%d, %v", answer.Status, err)
	}
	wantAlert("ticket 7 (refund of 12.50 EUR): Finance hold.", "/search?q=t1")
	if shown := cli(t, words("events show e1"), 0, "Finance hold"); strings.Contains(shown, "private") {
		t.Errorf("stored: %s", shown)
	}

	charge := s.charge()
	cli(t, []string{"call", "POST", "/v1/refunds", refundOf(charge, 100), "--live", "--key", "a:b/c"}, 0, "succeeded")
	s.Sim.SetRefundStatus(s.Sim.Refunds(charge)[0].ID, "failed")
	cli(t, words("call GET /v1/transactions/"+charge), 0)
	wantAlert("refund of 1.00 USD on "+charge+" was reversed", "/operations/a:b%2Fc")

	s.Sim.AddRefund(stripesim.Refund{Charge: charge, Metadata: map[string]string{"chargeless_key": "forgotten"}})
	cli(t, words("reconcile"), 1, "missing_record")
	wantAlert("missing_record, on 49.99 USD of "+charge, "/search?q="+charge)
}
