package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"stripe-provider/internal/server"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit"
)

// cli runs a command line, checks its exit status and what it prints, and
// returns its standard output.
func cli(t *testing.T, line []string, status int, prints ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	got := run(t.Context(), line, strings.NewReader(""), &stdout, &stderr)
	printed := stdout.String() + stderr.String()
	if got != status {
		t.Fatalf("%v exited with %d, want %d:\n%s", line, got, status, printed)
	}
	for _, want := range prints {
		if !strings.Contains(printed, want) {
			t.Fatalf("%v did not print %q:\n%s", line, want, printed)
		}
	}
	return stdout.String()
}

// words splits a command line that has no quoted spaces.
func words(parts ...string) []string { return strings.Fields(strings.Join(parts, " ")) }

func refundOf(charge string, amount int) string {
	return fmt.Sprintf(`{"transaction_ref":%q,"amount":{"amount_minor":%d,"currency":"USD"},"reason":"other","dry_run":false}`, charge, amount)
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// shop is a server in this process, and an environment that points at it.
type shop struct{ *testkit.Rig }

// openShop starts a server whose ledger's clock is behind by lag.
func openShop(t *testing.T, lag time.Duration, pairs ...string) shop {
	t.Helper()
	s := shop{testkit.NewRig(t, testkit.Options{Clock: testkit.Running()})}
	cfg, settings := serverSettings(t, append([]string{
		"REDIS_URL=" + s.Redis().URL(), "STRIPE_API_BASE=" + s.StripeURL, "STRIPE_RATE_LIMIT=0",
		"LISTEN_ADDR=127.0.0.1:0", "ADMIN_ADDR=127.0.0.1:0",
	}, pairs...)...)
	if err := settings.check(); err != nil {
		t.Fatal(err)
	}
	cfg.Ledger.Now = func() time.Time { return time.Now().Add(-lag) }
	running, err := server.Start(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = running.Wait(t.Context()) })
	t.Setenv("LISTEN_ADDR", running.Addr.String())
	eventually(t, "the ledger is complete", func() bool {
		status, _ := running.Ledger.Status(t.Context())
		return status.Complete
	})
	return s
}

func (s shop) charge() string {
	return s.Sim.AddCharge(stripesim.Charge{Customer: s.Sim.AddCustomer(stripesim.Customer{})})
}

func TestHelp_HasAnExampleForEveryCommand(t *testing.T) {
	t.Parallel()
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if help := cli(t, words(cmd.CommandPath(), "--help")[1:], 0); !regexp.MustCompile(`Examples:\n.*` + cmd.CommandPath()).MatchString(help) {
			t.Errorf("%s has no example:\n%s", cmd.CommandPath(), help)
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(rootCommand())
}

func TestUsage_ExitsWith2(t *testing.T) {
	setEnv(t)
	for line, says := range map[string]string{
		"":                             "REDIS_URL is not set",
		"docter":                       "doctor",
		"serve --port 1":               "unknown flag",
		"operations":                   "needs a subcommand",
		"operations lsit":              "unknown command",
		"operations show":              "1 arg",
		"operations list --state done": "--state",
		"reconcile --since yesterday":  "--since",
		"reconcile --json --csv":       "csv",
		"events list --open --limit 1": "open",
		"call GET /v1/describe":        "SIGNING_SECRET is not set",
	} {
		cli(t, words(line), 2, says)
	}
	cli(t, words("version"), 0, "Stripe API 2024-06-20")
}

func TestCall(t *testing.T) {
	s := openShop(t, 0, "SIGNING_SECRET=srmp_new,srmp_old", "BEARER_TOKEN=edge")
	charge := s.charge()
	t.Setenv("STRIPE_API_KEY", "") // call uses neither
	t.Setenv("REDIS_URL", "")

	if out := cli(t, []string{"call", "get", "v1/describe", "--header", "CF-Access-Client-Id: x"}, 0, "200 OK"); !json.Valid([]byte(out)) {
		t.Errorf("standard output is not the answer alone: %s", out)
	}
	cli(t, words("call GET /v1/transactions/ch_none"), 1, "404 Not Found", "not_found")
	cli(t, words("call GET /v1/describe --header nocolon"), 2, "--header")
	cli(t, words("call GET http://127.0.0.1:1/v1/describe"), 2, "--url")
	cli(t, words("call POST /v1/refunds", strings.Replace(refundOf(charge, 100), "false", "true", 1)), 0, "would_succeed")
	cli(t, words("call POST /v1/refunds", refundOf(charge, 100)), 2, "--live")
	cli(t, words("call POST /v1/subscriptions/sub_1/cancel {}"), 2, "--live")
	if n := len(s.Sim.Refunds(charge)); n != 0 {
		t.Fatalf("%d refunds without --live", n)
	}

	for range 2 {
		cli(t, words("call POST /v1/refunds --live", refundOf(charge, 100)), 0, "succeeded")
	}
	cli(t, words("call POST /v1/refunds --live --header Idempotency-Key:mine", refundOf(charge, 100)), 0, `"mine"`)
	if n := len(s.Sim.Refunds(charge)); n != 2 {
		t.Errorf("%d refunds, want one for the repeated command and one for the new key", n)
	}
}

func TestPauseAndResume(t *testing.T) {
	s := openShop(t, 0)
	charge := s.charge()
	cli(t, words("pause"), 0, "Paused {stripe-provider:test}")
	cli(t, words("call POST /v1/refunds --key during", refundOf(charge, 100)), 1, "merchant_hold")
	cli(t, words("resume"), 0)
	cli(t, words("call POST /v1/refunds --key during", refundOf(charge, 100)), 1, "merchant_hold")
	cli(t, words("call POST /v1/refunds --key after", refundOf(charge, 100)), 0, "succeeded")

	t.Setenv("REDIS_PREFIX", "mistyped")
	cli(t, words("pause"), 0, "No server has finished setting this ledger up")
}

func TestOperations(t *testing.T) {
	s := openShop(t, 25*time.Hour)
	paid, lost, late := s.charge(), s.charge(), s.charge()
	cli(t, words("call POST /v1/refunds --key paid", refundOf(paid, 100)), 0)
	cli(t, words("call POST /v1/refunds --key much", refundOf(paid, 9999)), 1)
	s.Sim.FailNext(1, "POST", "/v1/refunds", stripesim.ServerError(stripesim.WorkNone))
	cli(t, words("call POST /v1/refunds --key lost", refundOf(lost, 200)), 1, "unavailable")
	s.Sim.FailNext(1, "POST", "/v1/refunds", stripesim.ServerError(stripesim.WorkLate))
	cli(t, words("call POST /v1/refunds --key late", refundOf(late, 300)), 1, "unavailable")

	for flags, want := range map[string]string{
		"":                              "late lost much paid ",
		"--state Open --older-than 24h": "late lost ",
		"--state refused,succeeded":     "much paid ",
		"--limit 1":                     "late more",
		"--since 1h":                    "",
		"--state sent --older-than 2d":  "",
	} {
		var listed struct {
			Operations []struct {
				Key string `json:"idempotency_key"`
			}
			More bool
		}
		if err := json.Unmarshal([]byte(cli(t, words("operations list --json", flags), 0)), &listed); err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, op := range listed.Operations {
			got += op.Key + " "
		}
		if listed.More {
			got += "more"
		}
		if got != want {
			t.Errorf("list %s: got %q, want %q", flags, got, want)
		}
	}
	cli(t, words("operations list"), 0, "refused (amount_exceeds_refundable)", "refund 99.99 USD")
	cli(t, words("operations show lost"), 0, "refund 2.00 USD", "the send window has closed", "Stripe answered 500",
		s.Sim.RequestsTo("POST", "/v1/refunds")[1].ID, "https://dashboard.stripe.com/test/payments/"+lost)
	cli(t, words("operations show never"), 1, "no such key")
	cli(t, words("reconcile"), 1, "open_too_long")

	s.Sim.RunLate()
	cli(t, words("operations resolve paid"), 1, "only a key in doubt")
	cli(t, words("operations resolve late"), 1, "did execute")
	cli(t, words("operations resolve lost"), 0, "x_not_executed")
	cli(t, words("call GET /v1/operations/late"), 0, "succeeded")
	cli(t, words("call POST /v1/refunds --key lost", refundOf(lost, 200)), 1, "x_not_executed")
	if n := len(s.Sim.Refunds(lost)); n != 0 {
		t.Errorf("a resolved key made %d refunds", n)
	}
}

func TestSandboxSeedThenCheck(t *testing.T) {
	s := openShop(t, 0)
	_, next, _ := strings.Cut(cli(t, words("sandbox seed"), 0), "stripe-provider ")
	cli(t, words(next), 0, " 0 failed")
	if got := s.Sim.AllRefunds(); len(got) != 1 {
		t.Errorf("the run made %d refunds", len(got))
	}

	t.Setenv("SIGNING_SECRET", "srmps_wrong")
	cli(t, words(next), 1, "FAIL  describe")
	t.Setenv("SIGNING_SECRET", "srmp_production")
	cli(t, words(next), 2, "srmps_")
	t.Setenv("STRIPE_API_KEY", "sk_live_1")
	cli(t, words("sandbox seed"), 2, "is a live key")
}

func TestCheck_SeedsItsOwnFixtures(t *testing.T) {
	s := openShop(t, 0)
	cli(t, words("check --seed"), 2, "--sandbox")
	cli(t, words("check --sandbox --seed --customer cus_1"), 2, "customer")
	if got := s.Sim.RequestsTo("POST", "/v1/customers"); len(got) != 0 {
		t.Fatalf("wrong usage seeded: %v", got)
	}
	cli(t, words("check --sandbox --seed"), 0, " 0 failed")
	if got := s.Sim.AllRefunds(); len(got) != 1 {
		t.Errorf("the run made %d refunds", len(got))
	}
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		cli(t, words("completion", shell), 0, shell+" completion", "__complete")
	}
	cli(t, words("completion csh"), 2, "use bash")
	cli(t, words("__complete operations res"), 0, "resolve")
}

func TestEventsAndReconcile_OnAQuietShop(t *testing.T) {
	s := openShop(t, 0)
	cli(t, words("events list --type Ping --since 1d --json"), 0, `"events": []`)
	cli(t, words("events list --open --json"), 0, `"open": []`)
	cli(t, words("events show none"), 1, "no such event")
	cli(t, words("reconcile --since 2026-01-01"), 0, "No drift")

	s.Sim.AddRefund(stripesim.Refund{Charge: s.charge(), Metadata: map[string]string{"chargeless_key": "forgotten"}})
	cli(t, words("reconcile --csv"), 1, "drift,missing_record,4999,USD")
	cli(t, words("reconcile --repair --json"), 0, `"severity": "repaired"`)
	cli(t, words("operations show forgotten"), 0, "succeeded")
}

func TestProgress_SpeaksOnlyInALongRun(t *testing.T) {
	t.Parallel()
	var (
		out strings.Builder
		now time.Time
	)
	tell := progress(&out, func() time.Time { now = now.Add(700 * time.Millisecond); return now })
	for n := 1; n <= 4; n++ {
		tell("stamps", n)
	}
	if out.String() != "3 stamps so far\n" {
		t.Errorf("got %q", out.String())
	}
}

func TestDoctor(t *testing.T) {
	s := openShop(t, 0)
	s.Sim.Deny("dispute_read")
	cli(t, words("doctor"), 1, "in test mode", "set Disputes to Read", "cannot be probed", "The ledger is complete")
	if got := s.Sim.RequestsTo("POST", "/"); len(got) > 0 {
		t.Errorf("doctor wrote to Stripe: %v", got)
	}
	t.Setenv("SEND_WINDOW", "1")
	cli(t, words("doctor --json"), 1, `"ok": false`, "SEND_WINDOW is not a duration")
}

func TestDoctor_NamesALedgerOfAnotherAccount(t *testing.T) {
	s := openShop(t, 0)
	cli(t, words("call POST /v1/refunds", refundOf(s.charge(), 100)), 0)
	other := httptest.NewServer(stripesim.New(stripesim.Options{}))
	defer other.Close()
	doctor := func() string {
		var out strings.Builder
		run(t.Context(), words("doctor"), nil, &out, &out)
		return out.String()
	}

	t.Setenv("STRIPE_API_KEY", "rk_test_rotated")
	if out := doctor(); !strings.Contains(out, "The API key may use this ledger") {
		t.Errorf("a second key of the same account:\n%s", out)
	}
	t.Setenv("STRIPE_API_BASE", other.URL)
	if out := doctor(); !regexp.MustCompile(`fail +ledger +The ledger belongs to another Stripe account.*\n.*REDIS_PREFIX`).MatchString(out) {
		t.Errorf("a key of another account:\n%s", out)
	}
}

func TestServe_NamesAnAddressInUse(t *testing.T) {
	openShop(t, 0)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var stderr strings.Builder
	if got := run(ctx, nil, nil, io.Discard, &stderr); got != 1 || !strings.Contains(stderr.String(), "LISTEN_ADDR") {
		t.Errorf("exit %d: %s", got, stderr.String())
	}
}
