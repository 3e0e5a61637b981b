package conformance_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stripe-provider/contract"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/setup/conformance"
)

// setup serves h, and returns the fullest run that needs no schemas.
func setup(t *testing.T, h http.Handler) conformance.Config {
	t.Helper()
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return conformance.Config{
		Client: caller.Client{
			BaseURL: server.URL, Secret: secret, Bearer: token, HTTP: server.Client(), Now: func() time.Time { return now },
		},
		Customer: "cus_1", Transaction: "ch_1", Subscription: "sub_1", Sandbox: true,
		Sleep: func(context.Context, time.Duration) error { return nil },
	}
}

func mustRun(t *testing.T, cfg conformance.Config) conformance.Report {
	t.Helper()
	var streamed []conformance.Line
	report, err := conformance.Run(t.Context(), cfg, func(l conformance.Line) { streamed = append(streamed, l) })
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(report.Lines, streamed); diff != "" {
		t.Errorf("streamed lines differ from the report's:\n%s", diff)
	}
	return report
}

func wantLine(t *testing.T, report conformance.Report, rule string, verdict conformance.Verdict, detail string) {
	t.Helper()
	if !slices.ContainsFunc(report.Lines, func(l conformance.Line) bool {
		return l.Rule == rule && l.Verdict == verdict && strings.Contains(l.Detail, detail)
	}) {
		t.Errorf("want %s to %s with %q, got:\n%s", rule, verdict, detail, report)
	}
}

// wantClean expects every rule to pass, but for that many skipped.
func wantClean(t *testing.T, report conformance.Report, skipped int) {
	t.Helper()
	if !report.OK() || report.Warned != 0 || report.Skipped != skipped || report.Passed != len(report.Lines)-skipped {
		t.Errorf("want no failure, no warning and %d skipped, got:\n%s", skipped, report)
	}
}

const schemaRules = 2

func TestRun_CorrectServers(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name     string
		adjust   func(*provider)
		skipped  int
		executed int
		never    string // a request that must not be sent
	}{
		{"every capability", func(*provider) {}, 0, 2, ""},
		{"soon settled", func(p *provider) { p.pendingPolls = 2 }, 0, 2, ""},
		{"settled after the last poll", func(p *provider) { p.pendingPolls = 5 }, 2, 2, ""},
		{"long pending", func(p *provider) { p.pendingPolls = 100 }, 3, 2, ""},
		{"cancels only at once", func(p *provider) { p.capabilities.CancelAtPeriodEnd = false }, 0, 2, `"at_period_end":true`},
		{"no capability", func(p *provider) { p.capabilities = contract.Capabilities{} }, 10, 1, `subscriptions|payment-attempts|key=\S.*"amount_minor":100,.*false`},
		{"numeric attribute", func(p *provider) { p.edit = edit{"", `"disputed":false`, `$0,"attributes":{"seats":3}`} }, 0, 2, ""},
		{"disputed fixture", func(p *provider) { p.charge.Disputed = true }, 10, 1, `/refunds key=\S.*false`},
		{"canceled fixture", func(p *provider) { p.subscription.Phase = contract.PhaseCanceled }, 7, 1, `/cancel key=\S.*"dry_run":false`},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			p := newProvider()
			tt.adjust(p)
			wantClean(t, mustRun(t, setup(t, p)), tt.skipped+schemaRules)
			if p.executed != tt.executed {
				t.Errorf("executed %d mutations, want %d", p.executed, tt.executed)
			}
			if i := slices.IndexFunc(p.requests, regexp.MustCompile(tt.never).MatchString); tt.never != "" && i >= 0 {
				t.Errorf("sent %s", p.requests[i])
			}
		})
	}
}

func TestRun_SkipsSayWhatToGive(t *testing.T) {
	t.Parallel()
	p := newProvider()
	p.fault = "no bearer"
	cfg := setup(t, p)
	cfg.Customer, cfg.Transaction, cfg.Subscription, cfg.Sandbox, cfg.Client.Bearer = "", "", "", false, ""
	report := mustRun(t, cfg)
	for rule, flag := range map[string]string{
		"search-email": "--customer", "dry-refund": "--transaction", "dry-cancel": "--subscription",
		"refund": "--sandbox", "schemas": "--schemas", "bearer": "BEARER_TOKEN",
	} {
		wantLine(t, report, rule, conformance.Skip, flag)
	}
	if !report.OK() || report.Warned != 0 {
		t.Errorf("want no failure or warning, got:\n%s", report)
	}
}

// The reckless server verifies nothing, and executes whatever has a key, is
// malformed, or is not a dry run.
func TestRun_MovesNoMoneyOutsideAProvenSandbox(t *testing.T) {
	t.Parallel()
	for _, sandbox := range []bool{false, true} {
		p := newProvider()
		p.fault = "reckless"
		cfg := setup(t, p)
		cfg.Sandbox = sandbox
		report := mustRun(t, cfg)
		wantLine(t, report, "dry-refund", conformance.Pass, "")
		wantLine(t, report, "refund", conformance.Skip, "")
		if p.executed != 0 || len(p.keys) != 0 {
			t.Errorf("sandbox %t: executed %d mutations and stored %d keys", sandbox, p.executed, len(p.keys))
		}
	}
}

func TestRun_StopsDryRunsOnceOneActs(t *testing.T) {
	t.Parallel()
	p := newProvider()
	p.fault = "wet refund"
	cfg := setup(t, p)
	cfg.Sandbox = false
	report := mustRun(t, cfg)
	for _, rule := range []string{"dry-over-refund", "dry-currency", "dry-cancel"} {
		wantLine(t, report, rule, conformance.Skip, "dry-refund")
	}
}

func TestRun_NotFoundBeforeInvalid(t *testing.T) {
	t.Parallel()
	p := newProvider()
	p.fault = "lookup first"
	cfg := setup(t, p)
	cfg.Sandbox = false
	wantLine(t, mustRun(t, cfg), "key-required", conformance.Warn, "--sandbox")
	cfg.Sandbox = true
	wantLine(t, mustRun(t, cfg), "key-required", conformance.Pass, "")
}

func TestRun_RefusesAnUnusableConfig(t *testing.T) {
	t.Parallel()
	for want, adjust := range map[string]func(*conformance.Config){
		"srmps_":        func(c *conformance.Config) { c.Client.Secret = "srmp_live" },
		"is empty":      func(c *conformance.Config) { c.Client.Secret = "" },
		"--transaction": func(c *conformance.Config) { c.Transaction = "../refunds" },
		"base URL":      func(c *conformance.Config) { c.Client.BaseURL = "billing" },
	} {
		p := newProvider()
		cfg := setup(t, p)
		adjust(&cfg)
		if _, err := conformance.Run(t.Context(), cfg, nil); err == nil || !strings.Contains(err.Error(), want) || len(p.requests) > 0 {
			t.Errorf("got %v after %d requests, want an error with %q and no request", err, len(p.requests), want)
		}
	}
}

func TestRun_Retries(t *testing.T) {
	t.Parallel()
	const ms, s = time.Millisecond, time.Second
	for _, tt := range []struct {
		code       contract.Code
		retryAfter string
		times      int32
		waits      []time.Duration
		verdict    conformance.Verdict
	}{
		{contract.RateLimited, "1", 4, []time.Duration{s, s, s, 1600 * ms}, conformance.Pass},
		{contract.Unavailable, "3600", 100, slices.Repeat([]time.Duration{2 * s}, 8), conformance.Fail},
		{contract.InProgress, "", 2, []time.Duration{200 * ms, 400 * ms}, conformance.Pass},
		{contract.InternalError, "soon", 3, []time.Duration{200 * ms, 400 * ms}, conformance.Fail},
		{contract.CredentialsRejected, "1", 1, nil, conformance.Fail},
	} {
		t.Run(string(tt.code), func(t *testing.T) {
			t.Parallel()
			p := newProvider()
			var seen atomic.Int32
			cfg := setup(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if seen.Add(1) > tt.times {
					p.ServeHTTP(w, r)
					return
				}
				w.Header().Set("Retry-After", tt.retryAfter)
				w.WriteHeader(tt.code.Status())
				_ = json.NewEncoder(w).Encode(failure(tt.code))
			}))
			var waits []time.Duration
			cfg.Sleep = func(_ context.Context, d time.Duration) error {
				waits = append(waits, d)
				return nil
			}
			report := mustRun(t, cfg)
			wantLine(t, report, "describe", tt.verdict, "")
			if !slices.Equal(waits, tt.waits) {
				t.Errorf("waited %v, want %v", waits, tt.waits)
			}
			if tt.verdict == conformance.Fail && report.Skipped != len(report.Lines)-1 {
				t.Errorf("want nothing checked after describe, got:\n%s", report)
			}
		})
	}
}

func TestRun_RetriesALostAnswerUnderTheSameKey(t *testing.T) {
	t.Parallel()
	p := newProvider()
	var lost atomic.Bool
	cfg := setup(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		recorder := httptest.NewRecorder()
		p.ServeHTTP(recorder, r)
		if strings.Contains(recorder.Body.String(), "re_1") && !lost.Swap(true) {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(recorder.Code)
		_, _ = recorder.Body.WriteTo(w)
	}))
	wantClean(t, mustRun(t, cfg), schemaRules)
	if !lost.Load() || len(p.charge.Refunds) != 1 {
		t.Errorf("lost an answer: %t, with %d refunds; want true and 1", lost.Load(), len(p.charge.Refunds))
	}
}

func TestRun_StopsWithItsContext(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	report, err := conformance.Run(ctx, setup(t, newProvider()), func(conformance.Line) { cancel() })
	if !errors.Is(err, context.Canceled) || len(report.Lines) != 1 {
		t.Errorf("got %v after %d lines, want context.Canceled after 1", err, len(report.Lines))
	}
}

func TestRun_PrintsAServersTextAsText(t *testing.T) {
	t.Parallel()
	p := newProvider()
	p.edit = edit{"/transactions/", `"not_found","message":"No."`, `"\u001b[2J\nPASS\u202e","message":"` + token + `"`}
	report := mustRun(t, setup(t, p))
	wantLine(t, report, "not-found", conformance.Fail, `\x1b[2J\nPASS\u202e ("[secret]")`)
	if got := strings.Count(report.String(), "\n"); got != len(report.Lines)+1 {
		t.Errorf("%d line breaks for %d lines and a summary", got, len(report.Lines))
	}
}

func TestManualListsEveryRule(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../../docs/check.md")
	if err != nil {
		t.Fatal(err)
	}
	_, rules, _ := strings.Cut(string(manual), "\n## Rules\n\n")
	rules, _, _ = strings.Cut(rules, "\n\n")
	for _, line := range mustRun(t, setup(t, newProvider())).Lines {
		if !strings.Contains(rules, "`"+line.Rule+"`") {
			t.Errorf("docs/check.md does not list the rule %s", line.Rule)
		}
	}
}
