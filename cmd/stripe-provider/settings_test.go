package main

import (
	"io"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stripe-provider/internal/server"
	"stripe-provider/mapping"
)

// setEnv makes the given NAME=value pairs the only settings.
func setEnv(t *testing.T, pairs ...string) {
	t.Helper()
	for field := range reflect.TypeFor[environment]().Fields() {
		t.Setenv(field.Tag.Get("envconfig"), "")
		t.Setenv(field.Tag.Get("envconfig")+fileSuffix, "")
	}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

func serverSettings(t *testing.T, pairs ...string) (server.Config, *settings) {
	t.Helper()
	setEnv(t, append([]string{"STRIPE_API_KEY=rk_test_hunter2", "SIGNING_SECRET=srmps_hunter2", "REDIS_URL=redis://127.0.0.1:1"}, pairs...)...)
	s := readSettings()
	t.Cleanup(s.close)
	return s.server(io.Discard), s
}

func TestSettings_ThreeVariablesAreEnough(t *testing.T) {
	cfg, s := serverSettings(t)
	got := []any{
		s.check(), len(s.warnings), cfg.ListenAddr, cfg.AdminAddr, cfg.Ledger.Namespace, cfg.Account.RateLimit, cfg.Account.BaseURL,
		cfg.Ledger.SendWindow, cfg.Ledger.Retention, cfg.Ledger.DailyLimits == nil, cfg.Inbox.MaxBytes, cfg.Adapter.Currencies,
	}
	want := []any{
		nil, 0, ":8080", "127.0.0.1:9090", "{stripe-provider:test}", 10, "",
		15 * time.Minute, 90 * day, true, int64(128 << 20), mapping.Currencies(),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSettings_AsPeoplePasteThem(t *testing.T) {
	cfg, s := serverSettings(t,
		"STRIPE_API_KEY= rk_live_abc\r\n", `SIGNING_SECRET="srmp_new, srmp_old,"`, "REDIS_URL='REDIS://127.0.0.1:1/0' ",
		"REDIS_MODE=Standalone", "STRIPE_ACCOUNT=acct_1\n", "PORT= 3000", "PUBLIC_URL=HTTPS://Pay.example.com/sr/\n",
		"STRIPE_API_BASE=https://127.0.0.1:12112/v1/", "CURRENCIES=usd, Eur jpy,USD",
		"REFUND_DAILY_LIMIT=usd: 500000 , EUR:0\n", "SEND_WINDOW=10 M", "RETENTION=45d",
		"EVENTS_MAX_BYTES=64 mib", "PAUSED=TRUE", "LOG_LEVEL=Warning", "LOG_FORMAT=Text",
	)
	got := []any{
		s.check(), cfg.Account.APIKey, cfg.Account.RateLimit, cfg.Adapter.SigningSecrets, cfg.Ledger.Namespace, cfg.ListenAddr,
		cfg.Adapter.PublicURL.String(), cfg.Account.BaseURL, cfg.Adapter.Currencies,
		cfg.Ledger.DailyLimits, cfg.Ledger.SendWindow, cfg.Ledger.Retention, cfg.Inbox.MaxBytes, cfg.Ledger.Paused,
	}
	want := []any{
		nil, "rk_live_abc", 20, []string{"srmp_new", "srmp_old"}, "{stripe-provider:live:acct_1}", ":3000",
		"https://Pay.example.com/sr/", "https://127.0.0.1:12112", []string{"USD"},
		map[string]int64{"USD": 500000, "EUR": 0}, 10 * time.Minute, 45 * day, int64(64 << 20), true,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSettings_AnErrorNamesTheVariableAndNeverItsValue(t *testing.T) {
	const live = "STRIPE_API_KEY=sk_live_hunter2;"
	for pairs, want := range map[string]string{
		"STRIPE_API_KEY=":                                                       "STRIPE_API_KEY is not set",
		"STRIPE_API_KEY=pk_live_hunter2":                                        "STRIPE_API_KEY is a publishable key",
		"STRIPE_API_KEY=whsec_hunter2":                                          "STRIPE_API_KEY does not look like",
		"STRIPE_API_KEY=sk_org_live_hunter2":                                    "STRIPE_API_KEY is an organisation's key",
		"STRIPE_API_KEY=sk_org_hunter2":                                         "STRIPE_API_KEY is an organisation's key",
		"SIGNING_SECRET=":                                                       "SIGNING_SECRET is not set",
		"SIGNING_SECRET=,":                                                      "SIGNING_SECRET holds only commas",
		"SIGNING_SECRET=srwh_hunter2":                                           "SIGNING_SECRET is not a provider's",
		"SIGNING_SECRET=srmps_hunter2 srmps_b":                                  "SIGNING_SECRET has a space",
		"SIGNING_SECRET=srmp_hunter2,srmps_b":                                   "SIGNING_SECRET mixes",
		live + "SIGNING_SECRET=hunter2":                                         "SIGNING_SECRET is not a provider's",
		live + "SIGNING_SECRET=srmps_hunter2":                                   "SIGNING_SECRET is a sandbox secret",
		live + "SIGNING_SECRET=" + publishedSecret:                              "SIGNING_SECRET is the secret published",
		live + "SIGNING_SECRET=srmp_hunter2;STRIPE_API_BASE=http://127.0.0.1:1": "STRIPE_API_BASE is plain http",

		"REDIS_URL=":                                           "REDIS_URL is not set",
		"REDIS_URL=127.0.0.1:6379":                             "REDIS_URL cannot be used",
		"REDIS_URL=redis://:hunter2%@127.0.0.1":                "REDIS_URL cannot be used",
		"REDIS_URL=redis://:12/hunter2@127.0.0.1":              "REDIS_URL cannot be used",
		"REDIS_URL=redis://:12?hunter2@127.0.0.1":              "REDIS_URL cannot be used",
		"REDIS_MODE=sentinel":                                  "REDIS_URL cannot be used: a Sentinel URL needs",
		"REDIS_CA_FILE=ca.pem":                                 "REDIS_CA_FILE is set, but REDIS_URL does not use TLS",
		"REDIS_URL=rediss://127.0.0.1:1;REDIS_CA_FILE=ca.pem":  "REDIS_CA_FILE cannot be read: no such file",
		"REDIS_URL=rediss://127.0.0.1:1;REDIS_CA_FILE=main.go": "REDIS_CA_FILE holds no certificate",
		"REDIS_MODE=ring":                                      "REDIS_MODE is not a known choice",
		"REDIS_PREFIX={a}":                                     "REDIS_PREFIX has a character",
		"LISTEN_ADDR=localhost":                                "LISTEN_ADDR is not an address",
		"PUBLIC_URL=pay.example.com":                           "PUBLIC_URL is not an http",
		"PUBLIC_URL=https://u:hunter2@example.com":             "PUBLIC_URL has more than",
		"BEARER_TOKEN=Bearer hunter2":                          "BEARER_TOKEN has a space",
		"BEARER_TOKEN=,":                                       "BEARER_TOKEN holds only commas",
		"STRIPE_ACCOUNT=hunter2":                               "STRIPE_ACCOUNT is not an account's id",
		"STRIPE_RATE_LIMIT=-1":                                 "STRIPE_RATE_LIMIT is not a whole number",
		"CURRENCIES=USD,BTC":                                   "CURRENCIES names a currency",
		"PAUSED=maybe":                                         "PAUSED is neither",
		"REFUND_DAILY_LIMIT=USD:5000.00":                       "REFUND_DAILY_LIMIT cannot be read",
		"REFUND_DAILY_LIMIT=USD:500,000":                       "REFUND_DAILY_LIMIT cannot be read",
		"REFUND_DAILY_LIMIT=USD:1,usd:2":                       "REFUND_DAILY_LIMIT cannot be read",
		"REFUND_DAILY_LIMIT=USX:1":                             "REFUND_DAILY_LIMIT names a currency",
		"SEND_WINDOW=15":                                       "SEND_WINDOW is not a duration",
		"SEND_WINDOW=13h":                                      "SEND_WINDOW is out of range",
		"RETENTION=29d":                                        "RETENTION is out of range",
		"EVENTS_RETENTION=6d":                                  "EVENTS_RETENTION is out of range",
		"EVENTS_MAX_BYTES=lots":                                "EVENTS_MAX_BYTES is not a size",
		"ALERT_WEBHOOK_URL=hooks.example/hunter2":              "ALERT_WEBHOOK_URL is not an http",
		"EVENTS_SECRET=whsec_hunter2":                          "EVENTS_SECRET holds another kind",
		"STRIPE_WEBHOOK_SECRET=srwh_hunter2":                   "STRIPE_WEBHOOK_SECRET holds another kind",
		"LOG_LEVEL=loud":                                       "LOG_LEVEL is not a known choice",
	} {
		wantInvalid(t, pairs, want)
	}
}

// wantInvalid checks the error of NAME=value pairs that are separated by semicolons.
func wantInvalid(t *testing.T, pairs, want string) {
	t.Helper()
	_, s := serverSettings(t, strings.Split(pairs, ";")...)
	if err := s.check(); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("%s: got %v, want %s", pairs, err, want)
	}
}

func TestSettings_WarnOfWhatIsProbablyAMistake(t *testing.T) {
	for pairs, want := range map[string]string{
		"SIGNING_SECRET=srmp_a":                       "is a production secret",
		"SIGNING_SECRET=made-up":                      "is not a provider's",
		"EVENTS_MAX_BYTES=128":                        "is under 1 MiB",
		"PUBLIC_URL=https://pay.example.com/v1/":      "ends in /v1",
		"CURRENCIES=USD,EUR;REFUND_DAILY_LIMIT=USD:1": "lacks a currency",
	} {
		_, s := serverSettings(t, strings.Split(pairs, ";")...)
		if s.check() != nil || len(s.warnings) != 1 || !strings.Contains(s.warnings[0].problem, want) {
			t.Errorf("errors %v, warnings %v", s.invalid, s.warnings)
		}
	}
}

func TestSettings_TheKeyDecidesTheMode(t *testing.T) {
	for key, want := range map[string]string{
		"rk_live_1": "live", "sk_live_1": "live", "rk_test_1": "test", "sk_test_k_live_1": "test", "rkcs_test_1": "test",
	} {
		_, s := serverSettings(t, "STRIPE_API_KEY="+key, "SIGNING_SECRET=srmp_1")
		if err := s.check(); err != nil || s.mode() != want {
			t.Errorf("%s: %s mode, %v", key, s.mode(), err)
		}
	}
}

func TestSettings_DescribeDeclaresOnlyWhatTheDailyLimitAllows(t *testing.T) {
	for pairs, want := range map[string]string{
		"CURRENCIES=usd, Eur jpy,USD":                       "USD EUR JPY",
		"REFUND_DAILY_LIMIT=USD:500000":                     "USD",
		"REFUND_DAILY_LIMIT=usd:5,GBP:0,eur:4":              "EUR USD",
		"CURRENCIES=USD,JPY;REFUND_DAILY_LIMIT=USD:5,EUR:4": "USD",
		"REFUND_DAILY_LIMIT=USD:0":                          "USD",
	} {
		cfg, _ := serverSettings(t, strings.Split(pairs, ";")...)
		if got := strings.Join(cfg.Adapter.Currencies, " "); got != want {
			t.Errorf("%s: declares %s, want %s", pairs, got, want)
		}
	}
}

func TestSettings_TheReferenceListsEachWithItsDefault(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	documented, read := map[string]string{}, map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z_]+)` \\| (?:`(.+?)` )?\\|").FindAllStringSubmatch(string(page), -1) {
		documented[row[1]] = row[2]
	}
	for field := range reflect.TypeFor[environment]().Fields() {
		read[field.Tag.Get("envconfig")] = field.Tag.Get("default")
	}
	if diff := cmp.Diff(read, documented); diff != "" {
		t.Errorf("the code (-) and docs/settings.md (+) differ among %v:\n%s", slices.Sorted(maps.Keys(read)), diff)
	}
}
