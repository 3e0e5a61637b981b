// Package deploy_test holds the dashboard, the alert rules and the manual to
// what a running server exports. .ci/deploy checks each file's own syntax.
package deploy_test

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestMetrics(t *testing.T) {
	t.Parallel()
	exported := scrapeBusyServer(t)

	t.Run("AlertRules", func(t *testing.T) {
		for _, rule := range alertRules(t) {
			if err := exported.check(rule.query); err != nil {
				t.Errorf("%s: %v", rule.name, err)
			}
		}
	})

	t.Run("Dashboard", func(t *testing.T) {
		for _, q := range dashboardQueries(t) {
			if err := exported.check(q); err != nil {
				t.Errorf("%s: %v", q.expr, err)
			}
		}
	})

	t.Run("Manual", func(t *testing.T) {
		_, section, _ := strings.Cut(read(t, "../docs/deploy.md"), "\n## Metrics\n")
		section, _, _ = strings.Cut(section, "\n## ")
		documented := map[string]bool{}
		for _, name := range captures("`(\\w+)", strings.Join(captures(`(?m)^- ([^:\n]+)`, section), " ")) {
			documented["stripe_provider_"+name] = true
		}
		if got := slices.Sorted(maps.Keys(documented)); !slices.Equal(got, exported.ours) {
			t.Errorf("docs/deploy.md lists\n%v\nand the server exports\n%v", got, exported.ours)
		}
	})

	t.Run("MistakesAreCaught", func(t *testing.T) {
		for _, q := range []query{
			{expr: `stripe_provider_refunds_total`},
			{expr: `rate(stripe_provider_request_duration_seconds[5m])`},
			{expr: `stripe_provider_paused + stripe_provider_pausd`},
			{expr: `stripe_provider_requests_total{code="401"}`},
			{expr: `stripe_provider_requests_total{code!="401"}`},
			{expr: `stripe_provider_open_keys{state="doubt"}`},
			{expr: `sum by (endpoint) (stripe_provider_requests_total)`},
			{expr: `sum by (status) (stripe_provider_requests_total)`, shown: []string{"operation"}},
			{expr: ``},
		} {
			if exported.check(q) == nil {
				t.Errorf("%+v passed", q)
			}
		}
	})
}

func TestEachAlertHasARunbookEntryAndATest(t *testing.T) {
	t.Parallel()
	entries := captures(`(?m)^### (StripeProvider\w+)$`, read(t, "../docs/runbook.md"))
	seenToFire := captures(`alertname: (\w+)\s+exp_alerts:.*\s+- exp_labels`, read(t, "prometheus/alerts_test.yaml"))

	var names []string
	for _, rule := range alertRules(t) {
		names = append(names, rule.name)
		if want := "docs/runbook.md#" + strings.ToLower(rule.name); rule.runbook != want {
			t.Errorf("%s links to %q, not %q", rule.name, rule.runbook, want)
		}
		if !slices.Contains(seenToFire, rule.name) {
			t.Errorf("alerts_test.yaml never sees %s fire", rule.name)
		}
	}
	slices.Sort(names)
	slices.Sort(entries)
	if !slices.Equal(entries, names) {
		t.Errorf("the runbook has entries for\n%v\nand the alerts are\n%v", entries, names)
	}
}

type alertRule struct {
	name, runbook string
	query
}

func alertRules(t *testing.T) []alertRule {
	t.Helper()
	var rules []alertRule
	for _, text := range strings.Split(read(t, "prometheus/alerts.yaml"), "- alert: ")[1:] {
		rules = append(rules, alertRule{
			name:    strings.Fields(text)[0],
			runbook: strings.Join(captures(`runbook: (\S+)`, text), " "),
			query: query{
				expr:  strings.Join(captures(`(?s)expr: \|?(.*?)\n\s+(?:for|labels):`, text), " "),
				shown: captures(`\$labels\.(\w+)`, text),
			},
		})
	}
	if len(rules) == 0 {
		t.Fatal("alerts.yaml has no rules")
	}
	return rules
}

func dashboardQueries(t *testing.T) []query {
	t.Helper()
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	if err := json.Unmarshal([]byte(read(t, "grafana/dashboard.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("dashboard.json has no panels: %v", err)
	}
	var queries []query
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			metric, label, _ := strings.Cut(strings.TrimPrefix(variable.Query, "label_values("), ", ")
			queries = append(queries, query{expr: metric, shown: []string{strings.TrimSuffix(label, ")")}})
		}
	}
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query of its own; a row's panels are not checked", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, query{expr: target.Expr, shown: captures(`{{\s*(\w+)\s*}}`, target.LegendFormat)})
		}
	}
	return queries
}

// captures returns the first group of each match.
func captures(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
