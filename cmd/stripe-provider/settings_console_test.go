package main

import (
	"strings"
	"testing"
	"time"

	"stripe-provider/internal/ops/console"
)

const (
	liveOn       = "STRIPE_API_KEY=rk_live_1 SIGNING_SECRET=srmp_1 "
	singleSignOn = "CONSOLE_OIDC_ISSUER=https://id.example.com CONSOLE_OIDC_CLIENT_ID=c CONSOLE_OIDC_CLIENT_SECRET=hunter2 CONSOLE_OIDC_VIEWERS=@example.com "
)

func TestSettings_OfOnePort(t *testing.T) {
	cfg, s := serverSettings(t, strings.Fields(liveOn+singleSignOn+"PUBLIC_URL=https://shop.example.com/billing/ CONSOLE_PATH=staff/console/ CONSOLE_ADDR=ignored")...)
	if err := s.check(); err != nil || len(s.warnings) > 0 {
		t.Fatal(err, s.warnings)
	}
	if got := console.CallbackURL(cfg.Console.URL); got != "https://shop.example.com/billing/staff/console/auth/callback" || cfg.Console.Path != "/staff/console" || !cfg.Console.On() {
		t.Errorf("got %s of %+v", got, cfg.Console)
	}
	for value, want := range map[string]time.Duration{"": day, "0": 0, "0s": 0, "1m": time.Minute, "7d": 7 * day} {
		if cfg, s := serverSettings(t, "RECONCILE_EVERY="+value); cfg.ReconcileEvery != want || s.check() != nil {
			t.Errorf("RECONCILE_EVERY=%s is %s (%v)", value, cfg.ReconcileEvery, s.check())
		}
	}
}

func TestSettings_OfOnePortAndSingleSignOnThatAreWrong(t *testing.T) {
	const address = "CONSOLE_URL=https://ops.example.com "
	for pairs, want := range map[string]string{
		"CONSOLE_PATH=/":                 "CONSOLE_PATH would hide",
		"CONSOLE_PATH=/v1/console":       "CONSOLE_PATH would hide",
		"CONSOLE_PATH=webhooks":          "CONSOLE_PATH would hide",
		"CONSOLE_PATH=/healthz":          "CONSOLE_PATH would hide",
		"CONSOLE_PATH=/a/../v1":          "CONSOLE_PATH is not a plain path",
		"CONSOLE_PATH=https://a.example": "CONSOLE_PATH is not a plain path",
		liveOn + "CONSOLE_PATH=/console": "CONSOLE_PATH needs an https PUBLIC_URL",
		liveOn + "CONSOLE_PATH=/console PUBLIC_URL=http://shop.example.com": "CONSOLE_PATH needs an https PUBLIC_URL",
		"RECONCILE_EVERY=59s": "RECONCILE_EVERY is out of range",
		"RECONCILE_EVERY=24":  "RECONCILE_EVERY is not a duration",
		singleSignOn:          "CONSOLE_URL is not set",
		singleSignOn + address + "CONSOLE_OIDC_CLIENT_SECRET=":                        "CONSOLE_OIDC_CLIENT_SECRET is not set",
		singleSignOn + address + "CONSOLE_OIDC_VIEWERS=":                              "CONSOLE_OIDC_OPERATORS and CONSOLE_OIDC_VIEWERS name nobody",
		singleSignOn + address + "CONSOLE_OIDC_OPERATORS=a@example.com,example.com":   "CONSOLE_OIDC_OPERATORS has an entry that cannot be read (entry 2)",
		singleSignOn + address + liveOn + "CONSOLE_OIDC_ISSUER=http://id.example.com": "CONSOLE_OIDC_ISSUER is plain http",
	} {
		wantInvalid(t, strings.Join(strings.Fields(pairs), ";"), want)
	}
}
