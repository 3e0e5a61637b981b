package conformance_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"stripe-provider/internal/setup/conformance"
)

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	tree := fstest.MapFS{}
	for name, content := range files {
		tree[name] = &fstest.MapFile{Data: []byte(content)}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, tree); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestRun_Schemas(t *testing.T) {
	t.Parallel()
	const (
		euros = `"$defs":{"money":{"properties":{"currency":{"const":"EUR"}}}}`
		never = `{"not":{}}`
	)
	amountIs := func(id, ref string) string {
		return `{` + id + `"properties":{"amount":{"$ref":"` + ref + `#/$defs/money"}}}`
	}
	for _, tt := range []struct {
		name    string
		files   map[string]string
		rule    string
		verdict conformance.Verdict
		detail  string
	}{
		{"reference by relative name", map[string]string{
			"v1/Transaction.schema.json": amountIs("", "../common.json"), "common.json": `{` + euros + `}`, "v1/common.json": `{}`,
		}, "schemas", conformance.Fail, "v1/Transaction.schema.json: at '/amount/currency'"},
		{"reference by $id", map[string]string{
			"refund_result.json": amountIs("", "urn:example:shared"), "a.json": `{"$id":"urn:example:shared",` + euros + `}`,
		}, "schemas", conformance.Fail, "refund answered 200, which breaks refund_result.json"},
		{"relative name under an $id", map[string]string{
			"transaction.json": amountIs(`"$id":"https://schemas.invalid/v1/transaction.json",`, "common.json"), "common.json": `{` + euros + `}`,
		}, "schemas", conformance.Fail, "'/amount/currency'"},
		{"formats are asserted", map[string]string{
			"customer.json": `{"properties":{"customer_ref":{"format":"date-time"}}}`,
		}, "schemas", conformance.Fail, "'/customer_ref'"},
		{"errors", map[string]string{"error.json": never}, "schemas", conformance.Fail, "answered 401"},
		{"other files are left alone", map[string]string{
			"merchant-provider/error.json": `{"required":["error"]}`, "events/error.json": never,
			"examples/customer.json": never, "refund-request.json": never, "README.md": "#",
		}, "schemas", conformance.Pass, ""},
		{"answers without a schema", map[string]string{"describe.json": `{}`},
			"schemas-coverage", conformance.Warn, "cancel_subscription (cancel-subscription-response.json), error ("},
		{"a schema for every answer", map[string]string{
			"describe.json": `{}`, "candidates.json": `{}`, "customer.json": `{}`, "transactions.json": `{}`,
			"transaction.json": `{}`, "subscription.json": `{}`, "refund-response.json": `{}`, "cancel-result.json": `{}`,
			"operation.json": `{}`, "list-payment-attempts-response.json": `{}`, "error.json": `{}`,
		}, "schemas-coverage", conformance.Pass, ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			cfg := setup(t, newProvider())
			cfg.SchemaDir = folder(t, tt.files)
			wantLine(t, mustRun(t, cfg), tt.rule, tt.verdict, tt.detail)
		})
	}
}

func TestRun_UnusableSchemas(t *testing.T) {
	t.Parallel()
	remote := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a $ref was fetched") }))
	t.Cleanup(remote.Close)
	outside := filepath.Join(folder(t, map[string]string{"outside.json": `{}`}), "outside.json")
	for _, tt := range []struct{ dir, want string }{
		{filepath.Join(t.TempDir(), "absent"), "no such file"},
		{t.TempDir(), "no .json file"},
		{folder(t, map[string]string{"refund-request.json": `{}`}), "no file is named after an answer"},
		{folder(t, map[string]string{"error.json": `{`}), "error.json is not JSON"},
		{folder(t, map[string]string{"error.json": `{"type":7}`}), "error.json: "},
		{folder(t, map[string]string{"v1/error.json": `{}`, "v2/error.json": `{}`}), "keep one"},
		{folder(t, map[string]string{"error.json": `{"$ref":"` + remote.URL + `/a.json"}`}), "no file in the folder"},
		{folder(t, map[string]string{"error.json": `{"$ref":"file://` + outside + `"}`}), "no file in the folder"},
	} {
		cfg := setup(t, newProvider())
		cfg.SchemaDir = tt.dir
		if _, err := conformance.Run(t.Context(), cfg, nil); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("got %v, want an error with %q", err, tt.want)
		}
	}
}
