package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/server"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit"
	"stripe-provider/internal/watcher"
	"stripe-provider/mapping"
)

func TestErase(t *testing.T) {
	var alerts atomic.Int64
	room := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { alerts.Add(1) }))
	t.Cleanup(room.Close)
	rig, ctx := testkit.NewRig(t, testkit.Options{Clock: testkit.Running()}), t.Context()
	cfg, _ := serverSettings(t, "REDIS_URL="+rig.Redis().URL(), "STRIPE_API_BASE="+rig.StripeURL, "EVENTS_SECRET=srwh_1", "GUEST_CHARGES=true", "ALERT_WEBHOOK_URL="+room.URL)
	p := server.Build(cfg)
	deliver := func(id, kind, data string) {
		body := fmt.Sprintf(`{"id":%q,"type":%q,"created_at":%q,"data":%s}`, id, kind, time.Now().UTC().Format(time.RFC3339), data)
		request, answer := httptest.NewRequest(http.MethodPost, "/webhooks/chargeless", strings.NewReader(body)), httptest.NewRecorder()
		contract.SignEvent(request.Header, []byte(body), "srwh_1", time.Now())
		if p.Adapter.ServeHTTP(answer, request); answer.Code != http.StatusOK {
			t.Fatalf("%s was answered %d", id, answer.Code)
		}
	}
	handoff := func(id, email, text string) {
		deliver(id, "ticket.handed_to_team", fmt.Sprintf(
			`{"ticket_id":"t-%s","ticket":{"number":7,"requester_email":%q},"thread_excerpt":[{"text":%q}]}`, id, email, text))
	}
	process := func(entries int64) {
		running, stop := context.WithCancel(ctx)
		stopped := make(chan struct{})
		go func() { p.Inbox.Run(running); close(stopped) }()
		eventually(t, "the events are processed", func() bool {
			stats, _ := p.Inbox.Stats(ctx)
			return stats.Backlog == 0 && stats.Entries == entries
		})
		stop()
		<-stopped
		rig.Must(p.Alerts.Flush(ctx))
	}
	anns := func() {
		handoff("e1", "ANN@example.com", "my private words")
		deliver("e2", "action.executed", `{"ticket":{"requester_email":"ann\u0040example.com"},"action_id":"a1","action_type":"refund",`+
			`"amount":{"amount_minor":100,"currency":"USD"},"provider_operation_id":"re_none","target":{"provider_id":"ch_none"},"executed_at":"`+
			time.Now().Add(-time.Hour).UTC().Format(time.RFC3339)+`"}`)
	}
	anns()
	handoff("e3", "jo.ann@example.com", "hello")
	handoff("e4", "bob@example.com", "I write for ann@example.com")
	process(4)
	handoff("e5", "ann@example.com", "more private words")

	_, err := p.Actions.SetPaused(ctx, audit.Actor{Name: "olga"}, true, "Asked by Ann@example.com, not by jo.ann@example.com")
	rig.Must(err)
	rig.Sim.AddGuestOrder("Ann@example.com", stripesim.Charge{Created: rig.Ago(time.Hour)})
	index := watcher.NewCheckoutIndex(p.Ledger, p.Account.Client(), cfg.Account.Mapping)
	_, err = index.Step(ctx)
	rig.Must(err)
	drift := func() (findings int) {
		var report struct{ Findings []json.RawMessage }
		rig.Must(json.Unmarshal([]byte(cli(t, words("reconcile --json"), 1, "not_at_stripe")), &report))
		return len(report.Findings)
	}
	before := drift()

	cli(t, words("erase ann"), 2, "one email address")
	cli(t, []string{"erase", " Ann Lee <Ann@Example.com> "}, 1,
		"Events deleted: 2", "masked: 1", "was dropped", "not processed yet: 1", "until they expire: e4", "EVENTS_RETENTION (30 days)")
	process(2)
	alerted := alerts.Load()
	anns()
	process(2)
	cli(t, words("erase ann@example.com --json"), 0, `"events_deleted": 0`, `"events_waiting": 0`, `"texts_masked": 0`, `"hint_dropped": false`)

	cli(t, words("events show e1"), 1, "was erased")
	cli(t, words("events list --open"), 0, "e1", "e5")
	stream := fmt.Sprint(rig.Redis().Client().XRange(ctx, cfg.Ledger.Namespace+":events:stream", "-", "+").Val())
	hinted, _ := index.Sessions(ctx, mapping.EmailHint("ann@example.com"))
	if strings.Contains(stream, "private") || len(hinted) > 0 || alerts.Load() != alerted || drift() != before {
		t.Errorf("%d more alerts, the hints %v, and the stream %s", alerts.Load()-alerted, hinted, stream)
	}
	status, _ := p.Ledger.Status(ctx)
	pause, _ := p.Actions.PauseOf(ctx, status)
	recent, _ := p.Actions.Recent(ctx, 9)
	if pause == nil || pause.Text != "Asked by [erased], not by jo.ann@example.com" || len(recent) != 1 || recent[0] != *pause {
		t.Errorf("the pause is %+v, and the actions are %+v", pause, recent)
	}
}
