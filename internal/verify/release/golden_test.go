package release_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "write testdata/*.txt from the released commit")

// goldenLists holds, for each list in testdata, what was seen of one build.
type goldenLists map[string]map[string]bool

func (g goldenLists) add(list, format string, args ...any) {
	if g[list] == nil {
		g[list] = map[string]bool{}
	}
	g[list][fmt.Sprintf(format, args...)] = true
}

// addJSON adds the path and type of each value in a JSON document.
func (g goldenLists) addJSON(list, path string, raw json.RawMessage) {
	var (
		object map[string]json.RawMessage
		array  []json.RawMessage
	)
	switch text := strings.TrimSpace(string(raw)); {
	case text == "null":
		g.add(list, "%s null", path)
	case json.Unmarshal(raw, &object) == nil:
		for name, value := range object {
			g.addJSON(list, path+"."+name, value)
		}
	case json.Unmarshal(raw, &array) == nil:
		g.add(list, "%s array", path)
		for _, value := range array {
			g.addJSON(list, path+"[]", value)
		}
	case !json.Valid(raw):
		g.add(list, "%s is not JSON", path)
	case text[0] == '"':
		g.add(list, "%s string", path)
	case text == "true" || text == "false":
		g.add(list, "%s boolean", path)
	default:
		g.add(list, "%s number", path)
	}
}

var listNames = []string{"commands", "settings", "routes", "json", "metrics", "logs"}

func observe(t *testing.T, b build) goldenLists {
	t.Helper()
	m, g := newMerchant(t, "PAYMENT_ATTEMPTS=true"), goldenLists{}
	g.addCommands(m, b, "")
	g.addSettings(m, b)
	g.addOutputs(m, b)
	return g
}

func readList(t *testing.T, name string) []string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name + ".txt")
	must(t, err)
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

// An addition passes. A removal or a change leaves a released line unmatched.
func TestGoldenLists_HoldForTheCurrentBuild(t *testing.T) {
	t.Parallel()
	seen := observe(t, current(t))
	for _, name := range listNames {
		for _, line := range readList(t, name) {
			if !seen[name][line] {
				t.Errorf("%s: released, and now removed or changed: %s", name, line)
			}
		}
	}
}

// Deleting a line from a list is no way to pass.
func TestGoldenLists_DescribeTheRelease(t *testing.T) {
	t.Parallel()
	seen := observe(t, released(t))
	for _, name := range listNames {
		lines := slices.Sorted(maps.Keys(seen[name]))
		if *update {
			must(t, os.WriteFile("testdata/"+name+".txt", []byte(strings.Join(lines, "\n")+"\n"), 0o600))
		}
		if diff := cmp.Diff(readList(t, name), lines); diff != "" {
			t.Errorf("testdata/%s.txt (-) is not what the release does (+):\n%s", name, diff)
		}
	}
}
