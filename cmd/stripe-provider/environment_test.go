package main

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func fileWith(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEnvironment_WarnsOfAMisspeltName(t *testing.T) {
	for name, meant := range map[string]string{
		"REFUND_DAILY_LIMITS": "REFUND_DAILY_LIMIT?", "refund_daily_limit": "REFUND_DAILY_LIMIT?", "DAILY_REFUND_LIMIT": "REFUND_DAILY_LIMIT?",
		"REFUND-DAILY-LIMIT": "REFUND_DAILY_LIMIT?", "REFUND DAILY LIMIT": "REFUND_DAILY_LIMIT?", "REFUNDDAILYLIMIT": "REFUND_DAILY_LIMIT?",
		"PAUSE": "PAUSED?", "Port": "PORT?", "LOG_LEVLE": "LOG_LEVEL?", "REDIS_URI": "REDIS_URL?", "CURRENCY": "CURRENCIES?",
		"BEARER_TOKENS_FILE": "BEARER_TOKEN_FILE?", "CONSOLE_OPERATOR": "CONSOLE_OPERATORS?", "REFUND_DAILY_LIMIT_FILE": "Set REFUND_DAILY_LIMIT.",
		// Other programs' variables, and those that Kubernetes adds for a service.
		"HOST": "", "SORT": "", "REDIS_HOME": "", "REDIS_PORT": "", "REDIS_SERVICE_HOST": "", "STRIPE_PROVIDER_PORT": "", "STRIPE_SANDBOX_KEY": "", "LOGNAME": "",
	} {
		t.Run(name, func(t *testing.T) {
			_, s := serverSettings(t, name+"=hunter2")
			got := fmt.Sprint(s.warnings)
			if named := strings.Contains(got, name); named != (meant != "") || !strings.Contains(got, meant) || strings.Contains(got, "hunter2") {
				t.Errorf("got %s, want %q", got, meant)
			}
		})
	}
}

func TestEnvironment_WarnsOfAComment(t *testing.T) {
	for value, comment := range map[string]bool{
		"order_id # hunter2": true, "order_id\t#hunter2": true, "order_id# hunter2": true, `"order_id" ## hunter2`: true, "# hunter2": true,
		"Order #": false, "Order #, order_id": false, "Order #,order_id": false, "#order": false, "order#no": false,
	} {
		_, s := serverSettings(t, "ORDER_REF_KEYS="+value)
		got := fmt.Sprint(s.warnings)
		if strings.Contains(got, "ORDER_REF_KEYS holds a # comment") != comment || strings.Contains(got, "hunter2") || !comment && s.check() != nil {
			t.Errorf("%q: warnings %s, error %v", value, got, s.check())
		}
	}
}

func TestEnvironment_EveryCommandShowsTheWarnings(t *testing.T) {
	openShop(t, 0, "REFUND_DAILY_LIMITS=USD:5000")
	if out := cli(t, words("doctor"), 0); strings.Count(out, "REFUND_DAILY_LIMITS") != 1 {
		t.Errorf("doctor did not warn once:\n%s", out)
	}
	cli(t, words("operations list"), 0, "warning:", "Did you mean REFUND_DAILY_LIMIT?")
	t.Setenv("PAUSED", "true # for the audit")
	cli(t, words("serve"), 2, "PAUSED holds a # comment", "PAUSED is neither true nor false")
}

func TestEnvironment_ReadsASecretFromItsFile(t *testing.T) {
	for name, content := range map[string]string{
		"a line each": "srmps_a\nsrmps_b\n", "commas": "srmps_a,srmps_b", "quoted": "\"srmps_a, srmps_b\"\n",
		"Notepad":    "\ufeffsrmps_a\r\nsrmps_b\r\n\r\n",
		"PowerShell": "\xff\xfe" + strings.Join(strings.Split("srmps_a,srmps_b\r\n", ""), "\x00") + "\x00",
	} {
		cfg, s := serverSettings(t, "SIGNING_SECRET=", "SIGNING_SECRET_FILE="+fileWith(t, content))
		if diff := cmp.Diff([]string{"srmps_a", "srmps_b"}, cfg.Adapter.SigningSecrets); diff != "" || s.check() != nil || len(s.warnings) > 0 {
			t.Errorf("%s: %v %v\n%s", name, s.check(), s.warnings, diff)
		}
	}
}

func TestEnvironment_EverySecretReportsItsFile(t *testing.T) {
	for field := range reflect.TypeFor[environment]().Fields() {
		if field.Tag.Get("secret") == "" {
			continue
		}
		name := field.Tag.Get("envconfig")
		from, file := name+" (from "+name+"_FILE) ", ";"+name+"_FILE="
		wantInvalid(t, name+"=hunter2"+file+fileWith(t, "hunter2"), name+" and "+name+"_FILE are both set")
		wantInvalid(t, name+"="+file+"hunter2", from+"cannot be read: no such file")
		wantInvalid(t, name+"="+file+fileWith(t, "\n"), from+"is empty")
	}
}

func TestEnvironment_AFileMattersOnlyToTheCommandsThatUseIt(t *testing.T) {
	s := openShop(t, 0)
	setEnv(t, "STRIPE_API_KEY_FILE="+fileWith(t, "rk_test_1\n"), "REDIS_URL_FILE="+fileWith(t, s.Redis().URL()+"\n"), "SIGNING_SECRET_FILE=missing")
	cli(t, words("pause"), 0, "Paused {stripe-provider:test}")
}
