package deploy_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Enough of PromQL for our queries. A keyword that is not known here is taken
// for a metric, and so fails the test.
var (
	grouping = regexp.MustCompile(`\bby \(([^)]*)\)`)
	noise    = regexp.MustCompile(`\w+\(|\[[^\]]*\]|\b(sum|min|max|or|unless|offset \w+)\b`)
	selector = regexp.MustCompile(`\b([a-z_]\w*)(?:\{([^}]*)\})?`)
	matcher  = regexp.MustCompile(`(\w+)(=~|!~|!=|=)"([^"]*)"`)
	sample   = regexp.MustCompile(`(?m)^(\w+)(?:\{(.*)\})? \S+$`)
)

// query is PromQL, and the labels that its legend or its summary shows.
type query struct {
	expr  string
	shown []string
}

type labels map[string]string

// scrape is a page of /metrics, as Prometheus would store it.
type scrape struct {
	series map[string][]labels
	ours   []string // the families, sorted
}

func parseScrape(page string) scrape {
	s := scrape{series: map[string][]labels{}, ours: captures(`(?m)^# TYPE (stripe_provider_\w+)`, page)}
	slices.Sort(s.ours)
	for _, line := range sample.FindAllStringSubmatch(page+"up 1\n", -1) {
		l := labels{"job": "stripe-provider", "instance": "a"}
		for _, pair := range matcher.FindAllStringSubmatch(line[2], -1) {
			l[pair[1]] = pair[3]
		}
		s.series[line[1]] = append(s.series[line[1]], l)
	}
	return s
}

// check fails unless each selector in q picks a real series, which has every
// label that q groups by or shows.
func (s scrape) check(q query) error {
	for _, group := range grouping.FindAllStringSubmatch(q.expr, -1) {
		kept := strings.Split(group[1], ", ")
		for _, label := range q.shown {
			if !slices.Contains(kept, label) {
				return fmt.Errorf("%s is shown, but %q drops it", label, group[0])
			}
		}
	}
	needed := append(captures(`(\w+)`, strings.Join(captures(grouping.String(), q.expr), " ")), q.shown...)

	bare := noise.ReplaceAllString(grouping.ReplaceAllString(q.expr, " "), " ")
	selectors := selector.FindAllStringSubmatch(strings.ReplaceAll(bare, "$job", "stripe-provider"), -1)
	if len(selectors) == 0 {
		return errors.New("it names no metric")
	}
	for _, found := range selectors {
		if !slices.ContainsFunc(s.series[found[1]], func(l labels) bool { return l.has(needed) && l.match(found[2]) }) {
			return fmt.Errorf("the server exports no %s with the labels %v", found[0], needed)
		}
	}
	return nil
}

func (l labels) has(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return l[name] == "" })
}

// match is stricter than Prometheus, where != holds for a label that is absent.
func (l labels) match(matchers string) bool {
	for _, m := range matcher.FindAllStringSubmatch(matchers, -1) {
		value, operator, pattern := l[m[1]], m[2], m[3]
		if !strings.HasSuffix(operator, "~") {
			pattern = regexp.QuoteMeta(pattern)
		}
		if value == "" || regexp.MustCompile("^(?:"+pattern+")$").MatchString(value) == strings.HasPrefix(operator, "!") {
			return false
		}
	}
	return true
}
