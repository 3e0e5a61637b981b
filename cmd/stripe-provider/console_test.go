package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stripe-provider/idem"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/console"
	"stripe-provider/internal/server"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
)

func TestConsoleSettings(t *testing.T) {
	cfg, s := serverSettings(t, "CONSOLE_OPERATORS= olga : sixteen:characters ,", "CONSOLE_VIEWERS=vic:a phrase with spaces\nzoë:0123456789abcdef")
	want := console.Config{Addr: "127.0.0.1:8090", Users: []console.User{
		{Name: "olga", Password: "sixteen:characters", Operator: true}, {Name: "vic", Password: "a phrase with spaces"}, {Name: "zoë", Password: "0123456789abcdef"},
	}}
	if diff := cmp.Diff(want, cfg.Console); diff != "" || s.check() != nil {
		t.Error(diff, s.check())
	}
	for given, says := range map[string]string{
		"CONSOLE_VIEWERS=hunter2hunter2hunter2":                                                "not name:password (entry 1)",
		"CONSOLE_VIEWERS=:hunter2hunter2hunter2":                                               "not name:password",
		"CONSOLE_OPERATORS=a:hunter2hunter2hunter2,b:hunter2hunter2x":                          "fewer than 16 characters (entry 2)",
		"CONSOLE_OPERATORS=a:hunter2hunter2hunter2;CONSOLE_VIEWERS=a:hunter2hunter2hunter2two": "CONSOLE_VIEWERS repeats a name",
		"CONSOLE_URL=https://a:hunter2@example.com":                                            "more than a host and a path",
		"CONSOLE_URL=example.com":                                                              "not an http or https URL",
		"CONSOLE_ADDR=localhost":                                                               "not an address",
	} {
		_, s := serverSettings(t, strings.Split(given, ";")...)
		if err := s.check(); err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", given, err, says)
		}
	}
}

func TestConsole_HasItsOwnListenerOnlyWithUsers(t *testing.T) {
	stripe := httptest.NewServer(stripesim.New(stripesim.Options{}))
	t.Cleanup(stripe.Close)
	start := func(pairs ...string) (*server.Server, error) {
		cfg, _ := serverSettings(t, append([]string{
			"REDIS_URL=" + redistest.Start(t).URL(), "STRIPE_API_BASE=" + stripe.URL, "LISTEN_ADDR=127.0.0.1:0", "ADMIN_ADDR=127.0.0.1:0", "CONSOLE_ADDR=127.0.0.1:0",
		}, pairs...)...)
		running, err := server.Start(t.Context(), cfg)
		if err == nil {
			t.Cleanup(func() { _ = running.Wait(t.Context()) })
		}
		return running, err
	}
	if running, err := start(); err != nil || running.ConsoleAddr != nil {
		t.Fatalf("without users: %v, %v", running, err)
	}
	const viewer = "vic:0123456789abcdef"
	running, err := start("CONSOLE_VIEWERS=" + viewer)
	if err != nil {
		t.Fatal(err)
	}
	for addr, want := range map[string]int{
		running.ConsoleAddr.String(): http.StatusOK, running.AdminAddr.String(): http.StatusNotFound, running.Addr.String(): http.StatusUnauthorized,
	} {
		answer, err := http.Get("http://" + viewer + "@" + addr + "/operations")
		if err != nil {
			t.Fatal(err)
		}
		_ = answer.Body.Close()
		if answer.StatusCode != want {
			t.Errorf("%s answered %d, want %d", addr, answer.StatusCode, want)
		}
	}
	if _, err := start("CONSOLE_VIEWERS="+viewer, "CONSOLE_ADDR="+running.Addr.String()); err == nil || !strings.Contains(err.Error(), "CONSOLE_ADDR") {
		t.Errorf("on an address in use: %v", err)
	}
}

func TestFindAndReport(t *testing.T) {
	s := openShop(t, 0)
	charge := s.Sim.AddCharge(stripesim.Charge{Customer: s.Sim.AddCustomer(stripesim.Customer{Email: "Ann@example.com"})})
	cli(t, words("call POST /v1/refunds --key paid --header X-SR-External-Ticket:9001", refundOf(charge, 1550)), 0)

	cli(t, words("find ANN@example.com"), 0, "The customer was refunded", "refund 15.50 USD", "/test/payments/"+charge)
	cli(t, words("find ticket #9001 --json"), 0, `"verdict": "yes"`, `"idempotency_key": "paid"`)
	cli(t, words("find 9002"), 1, "Nothing found")
	cli(t, words("find 9002 --json"), 1, `"operations": []`, `"gaps": []`)
	cli(t, []string{"find", " "}, 2, "give an email")

	cli(t, words("report --since 1d"), 0, charge, "15.50 (1)", "reaches back to")
	cli(t, words("report --since 1d --json --timezone Asia/Tokyo"), 0, `"amount": "15.50"`, "+09:00")
	if file := cli(t, words("report --since 1d --csv"), 0, "15.50 (1)"); strings.Count(file, "\n") != 2 {
		t.Errorf("standard output is not the file alone:\n%s", file)
	}
	cli(t, words("report --month 11"), 2, "2026-11")
	s.Sim.RevokeKey()
	if file := cli(t, words("report --since 1d --csv"), 1, "no file was made"); file != "" {
		t.Errorf("without Stripe it wrote:\n%s", file)
	}
}

func TestCommands_RecordWhoAndWhy(t *testing.T) {
	s := openShop(t, 25*time.Hour)
	for _, key := range []string{"one", "two"} {
		s.Sim.FailNext(1, "POST", "/v1/refunds", stripesim.ServerError(stripesim.WorkNone))
		cli(t, words("call POST /v1/refunds --key", key, refundOf(s.charge(), 200)), 1)
	}
	cli(t, words("pause --reason audit --by olga"), 0)
	cli(t, words("resume"), 0)
	cli(t, words("operations note one asked Stripe --by vic"), 0)
	cli(t, words("operations note none x"), 1, "no such key")
	cli(t, []string{"operations", "note", "one", " "}, 2, "empty")
	out := cli(t, words("operations resolve one none two --reason checked --by olga --json"), 1, "none: not resolved")
	for objects, n := json.NewDecoder(strings.NewReader(out)), 0; n < 2; n++ {
		var op struct{ State string }
		if err := objects.Decode(&op); err != nil || op.State != "refused" {
			t.Errorf("object %d: %+v, %v", n, op, err)
		}
	}
	cli(t, words("operations show one"), 0, "vic added a note", "asked Stripe")

	settings := readSettings()
	defer settings.close()
	entries, err := audit.New(idem.NewLedger(settings.ledger())).Recent(t.Context(), 10)
	var got []string
	for _, e := range entries {
		got = append(got, strings.Join([]string{string(e.Action), e.Key, e.Name, e.Via, e.Text}, "|"))
	}
	want := []string{
		"resolve|two|olga|command|checked", "resolve|one|olga|command|checked", "note|one|vic|command|asked Stripe",
		"resume||" + userAtHost() + "|command|", "pause||olga|command|audit",
	}
	if host, _ := os.Hostname(); err != nil || !cmp.Equal(want, got) || !strings.HasSuffix(userAtHost(), "@"+host) {
		t.Error(cmp.Diff(want, got), err)
	}

	s.Sim.FailNext(1, "POST", "/v1/refunds", stripesim.ApprovalRequired(http.StatusBadRequest))
	cli(t, words("call POST /v1/refunds --key held", refundOf(s.charge(), 200)), 0, "pending")
	cli(t, words("operations resolve held"), 1, "add --approval-closed")
	cli(t, words("operations resolve held --approval-closed"), 0, "x_not_executed")
}
