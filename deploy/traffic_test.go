package deploy_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/ops/reconcile"
	"stripe-provider/internal/server"
	"stripe-provider/internal/server/redisconn"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit"
	"stripe-provider/stripeadapter"
)

// scrapeBusyServer first makes each thing happen that a rule or a panel looks
// for, since a labelled series does not exist until then.
func scrapeBusyServer(t *testing.T) scrape {
	t.Helper()
	const apiKey, secret, eventsSecret = "sk_test_deploy", "srmps_deploy", "srwh_deploy"
	rig := testkit.NewRig(t, testkit.Options{Clock: testkit.Running(), Sim: stripesim.Options{Key: apiKey}})
	cfg := server.Config{
		ListenAddr: "127.0.0.1:0", AdminAddr: "127.0.0.1:0", Log: slog.New(slog.DiscardHandler),
		Account: stripeadapter.AccountConfig{APIKey: apiKey, BaseURL: rig.StripeURL},
		Ledger: idem.Config{
			Redis: rig.Redis().Client(), Namespace: redisconn.Namespace("deploy", false, ""),
			SendWindow: time.Minute, Retention: time.Hour, DailyLimits: map[string]int64{"USD": 1000},
		},
		Adapter: stripeadapter.Config{SigningSecrets: []string{secret}},
		Inbox:   inbox.Config{Secrets: []string{eventsSecret}, MaxBytes: 1 << 20},
	}
	running, err := server.Start(t.Context(), cfg)
	must(t, err)
	t.Cleanup(func() { must(t, running.Wait(t.Context())) }) // which has ended by then

	base := "http://" + running.Addr.String()
	call := func(secret string, r caller.Request, want int) {
		t.Helper()
		answer, err := caller.Client{BaseURL: base, Secret: secret}.Do(t.Context(), r)
		must(t, err)
		if answer.Status != want {
			t.Fatalf("%s answered %d, not %d: %s", r.Path, answer.Status, want, answer.Body)
		}
	}
	charge := rig.Sim.AddCharge(stripesim.Charge{Customer: rig.Sim.AddCustomer(stripesim.Customer{}), Amount: 5000})
	refund := func(amount int) caller.Request {
		return caller.Request{Method: http.MethodPost, Path: "/v1/refunds", Key: caller.NewID(), Body: fmt.Appendf(nil,
			`{"transaction_ref":%q,"amount":{"amount_minor":%d,"currency":"USD"},"reason":"duplicate","dry_run":false}`, charge, amount)}
	}
	get := caller.Request{Method: http.MethodGet, Path: "/v1/transactions/" + charge}

	call(secret, get, http.StatusOK)
	call(secret, refund(500), http.StatusOK)
	call(secret, refund(2000), http.StatusUnprocessableEntity) // over the daily limit
	call("srmps_wrong", get, http.StatusUnauthorized)
	rig.Sim.RevokeKey()
	call(secret, get, http.StatusServiceUnavailable)
	must(t, ping(t.Context(), base, eventsSecret))
	must(t, ping(t.Context(), base, "srwh_wrong"))
	must(t, reconcile.Report{At: time.Now()}.Publish(t.Context(), cfg.Ledger.Redis, cfg.Ledger.Namespace, nil))

	answer, err := http.Get("http://" + running.AdminAddr.String() + "/metrics")
	must(t, err)
	defer func() { _ = answer.Body.Close() }()
	page, err := io.ReadAll(answer.Body)
	must(t, err)
	return parseScrape(string(page))
}

func ping(ctx context.Context, base, secret string) error {
	const body = `{"id":"ping-1","type":"ping","data":{}}`
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+"/webhooks/chargeless", strings.NewReader(body))
	if err != nil {
		return err
	}
	contract.SignEvent(request.Header, []byte(body), secret, time.Now())
	_, err = caller.Client{}.Send(request)
	return err
}
