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

var update = flag.Bool("update", false, "write testdata from the newest release")

// goldenLists holds, for each list in testdata, what was seen of one build.
type goldenLists map[string]map[string]bool

func (g goldenLists) add(list, format string, args ...any) {
	if g[list] == nil {
		g[list] = map[string]bool{}
	}
	g[list][fmt.Sprintf(format, args...)] = true
}

// addJSON adds the path and type of each value in a JSON document.
func (g goldenLists) addJSON(list, prefix, document string) {
	walkJSON(prefix, []byte(document), func(path, kind, _ string) { g.add(list, "%s %s", path, kind) })
}

// walkJSON visits every value but the objects.
func walkJSON(path string, raw json.RawMessage, visit func(path, kind, text string)) {
	var (
		object map[string]json.RawMessage
		array  []json.RawMessage
	)
	switch text := strings.TrimSpace(string(raw)); {
	case text == "null":
		visit(path, "null", text)
	case json.Unmarshal(raw, &object) == nil:
		for name, value := range object {
			walkJSON(path+"."+name, value, visit)
		}
	case json.Unmarshal(raw, &array) == nil:
		visit(path, "array", text)
		for _, value := range array {
			walkJSON(path+"[]", value, visit)
		}
	case !json.Valid(raw):
		visit(path, "is not JSON", text)
	case text[0] == '"':
		visit(path, "string", text)
	case text == "true" || text == "false":
		visit(path, "boolean", text)
	default:
		visit(path, "number", text)
	}
}

// addColumns adds a CSV file's columns with their places, so a new one goes last.
func (g goldenLists) addColumns(name, file string) {
	header, _, _ := strings.Cut(file, "\n")
	header, marked := strings.CutPrefix(strings.TrimSpace(header), "\ufeff")
	g.add("csv", "%s: byte order mark is %t", name, marked)
	for i, column := range strings.Split(header, ",") {
		g.add("csv", "%s: column %02d is %s", name, i+1, column)
	}
}

var listNames = []string{"commands", "settings", "routes", "json", "csv", "metrics", "logs"}

func observe(t *testing.T, b build) goldenLists {
	t.Helper()
	m := newMerchant(t, "PAYMENT_ATTEMPTS=true", "CREDIT_NOTES=true", "CONSOLE_OPERATORS="+consoleOperator, "CONSOLE_VIEWERS="+consoleViewer)
	g := goldenLists{}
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
