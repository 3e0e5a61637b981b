// Command mutate plants one small fault at a time in the code that moves money,
// and lists those that no test notices. `make mutate` runs it from the root.
//
// A survivor needs a test, or a line in harmless.txt under the reason why it
// needs none.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

var (
	mutated = []string{
		"idem/*.go", "idem/*.lua", "internal/stripeapi/stamps/*.go", "internal/watcher/*.go",
		"mapping/precheck*.go", "mapping/stamp.go", "mapping/followup.go",
		"stripeadapter/processor.go", "stripeadapter/check_*.go", "stripeadapter/send.go", "stripeadapter/followup.go",
	}
	// The fault simulation is left out: it is slow, and a fault should have a test that names it.
	tested = []string{"idem", "mapping", "internal/stripeapi/stamps", "internal/watcher", "stripeadapter"}
)

// test is a top-level test in a built binary.
type test struct {
	dir, binary, name string
	took              time.Duration
	reaches           map[int]bool
}

func main() {
	only := flag.String("only", "", "a file that names the mutants to try, one a line, as survivors are printed")
	flag.Parse()
	if err := run(*only); err != nil {
		log.Fatal(err)
	}
}

func run(only string) error {
	work, err := os.MkdirTemp("", "mutate")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if err := os.Setenv("TMPDIR", work); err != nil { // for what a test that crashes leaves behind
		return err
	}
	mutants, err := writeOverlay(work)
	if err != nil {
		return err
	}
	harmless, err := lines("internal/verify/mutate/harmless.txt")
	if err != nil {
		return err
	}
	var chosen []string
	if only != "" {
		if chosen, err = lines(only); err != nil {
			return err
		}
	}
	tests, err := buildTests(work)
	if err != nil {
		return err
	}

	var (
		mu                       sync.Mutex
		caught, excused, unknown int
		g                        errgroup.Group
	)
	g.SetLimit(3 * runtime.NumCPU()) // tests spend much of their time waiting
	for i, m := range mutants {
		switch {
		case slices.Contains(harmless, m.name):
			excused++
		case only == "" || slices.Contains(chosen, m.name):
			g.Go(func() error {
				noticed := isCaught(i+1, m, tests)
				mu.Lock()
				defer mu.Unlock()
				if noticed {
					caught++
				} else {
					unknown++
					fmt.Println(m.name)
				}
				if (caught+unknown)%50 == 0 {
					log.Printf("%d of %d tried", caught+unknown, len(mutants))
				}
				return nil
			})
		}
	}
	_ = g.Wait() // none fails
	log.Printf("%d mutants: %d caught, %d harmless, %d survived", len(mutants), caught, excused, unknown)
	if unknown > 0 {
		return fmt.Errorf("%d survivors need a test or a reason", unknown)
	}
	return nil
}

func lines(path string) ([]string, error) {
	text, err := os.ReadFile(path)
	return strings.Split(string(text), "\n"), err
}

// writeOverlay writes the mutated sources, and the file by which go builds them
// in place of the real ones.
func writeOverlay(work string) (mutants []mutant, _ error) {
	replace := map[string]string{}
	for _, pattern := range mutated {
		paths, _ := filepath.Glob(pattern) // the patterns are well formed
		for _, path := range slices.DeleteFunc(paths, func(p string) bool { return strings.HasSuffix(p, "_test.go") }) {
			source, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			addLua(path, string(source), &mutants)
			if filepath.Ext(path) == ".lua" {
				continue
			}
			rewritten, err := rewriteGo(path, string(source), &mutants)
			replace[path] = filepath.Join(work, strings.ReplaceAll(path, "/", "_"))
			if err := cmp.Or(err, os.WriteFile(replace[path], []byte(rewritten), 0o600)); err != nil {
				return nil, err
			}
		}
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	return mutants, cmp.Or(err, os.WriteFile(filepath.Join(work, "overlay.json"), overlay, 0o600))
}

// buildTests runs each test alone with no mutant on, to learn which it reaches.
// The quickest come first.
func buildTests(work string) ([]*test, error) {
	var tests []*test
	for _, dir := range tested {
		binary := filepath.Join(work, filepath.Base(dir)+".test")
		if _, err := command(".", 20*time.Minute, nil, "go", "test", "-c", "-vet=off", "-overlay", filepath.Join(work, "overlay.json"), "-o", binary, "./"+dir); err != nil {
			return nil, err
		}
		names, err := command(dir, time.Minute, nil, binary, "-test.list", "^Test")
		if err != nil {
			return nil, err
		}
		for name := range strings.FieldsSeq(names) {
			tests = append(tests, &test{dir: dir, binary: binary, name: name, reaches: map[int]bool{}})
		}
	}
	var g errgroup.Group
	g.SetLimit(runtime.NumCPU() + 1)
	for i, t := range tests {
		g.Go(func() error {
			logPath, began := filepath.Join(work, strconv.Itoa(i)+".log"), time.Now()
			if err := os.WriteFile(logPath, nil, 0o600); err != nil {
				return err
			}
			_, runErr := command(t.dir, 5*time.Minute, []string{"MUTANT_LOG=" + logPath}, t.binary, "-test.run", "^"+t.name+"$")
			t.took = time.Since(began)
			ids, err := lines(logPath)
			for _, id := range ids {
				if n, err := strconv.Atoi(id); err == nil {
					t.reaches[n] = true
				}
			}
			return cmp.Or(runErr, err)
		})
	}
	err := g.Wait()
	slices.SortFunc(tests, func(a, b *test) int { return cmp.Compare(a.took, b.took) })
	return tests, err
}

var (
	// readTests are stripeadapter's tests of reads, which reach the ledger only to set it up.
	readTests  = regexp.MustCompile(`^Test(Find|Customer|Transaction|Subscription|List|Guest|Attempts|History|Slow|Signature|Log|Read|Long|EveryRe|Conform)`)
	failedTest = regexp.MustCompile(`(?m)^--- FAIL: (\w+)`)
)

// isCaught runs the tests that reach the mutant, in batches that double.
func isCaught(id int, m mutant, tests []*test) bool {
	tests = slices.DeleteFunc(slices.Clone(tests), func(t *test) bool {
		// The watcher's tests restore many records each, and so are slow.
		aside := t.dir == "internal/watcher" && !strings.HasPrefix(m.name, "internal/") && !strings.HasPrefix(m.name, "idem/watch")
		return aside || !t.reaches[id] && (m.line == "" || t.dir == "mapping" || t.dir == "internal/stripeapi/stamps")
	})
	if len(tests) > 60 {
		tests = slices.DeleteFunc(tests, func(t *test) bool { return t.dir == "stripeadapter" && readTests.MatchString(t.name) })
	}
	env := []string{"MUTANT=" + strconv.Itoa(id), "MUTANT_LINE=" + m.line, "MUTANT_LINE_AFTER=" + m.lineAfter}
	for size := 3; len(tests) > 0; size *= 2 {
		batch := tests[:min(size, len(tests))]
		tests = tests[len(batch):]
		for _, dir := range tested {
			if fails(slices.DeleteFunc(slices.Clone(batch), func(t *test) bool { return t.dir != dir }), env) {
				return true
			}
		}
	}
	return false
}

// fails reports whether tests of one package fail twice: on a busy machine, once
// could be chance.
func fails(tests []*test, env []string) bool {
	if len(tests) == 0 {
		return false
	}
	var names []string
	limit := 20 * time.Second // a mutant can hang a test
	for _, t := range tests {
		names, limit = append(names, t.name), limit+t.took
	}
	run := func() error {
		_, err := command(tests[0].dir, limit, env, tests[0].binary, "-test.failfast", "-test.parallel=4", "-test.run", "^("+strings.Join(names, "|")+")$")
		return err
	}
	err := run()
	if err == nil {
		return false
	}
	if failed := failedTest.FindStringSubmatch(err.Error()); failed != nil {
		names = failed[1:]
	}
	return run() != nil
}

// command runs a program in a process group of its own, and then ends the group:
// a test that crashes leaves its Redis running.
func command(dir string, limit time.Duration, env []string, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, append(os.Environ(), env...), &syscall.SysProcAttr{Setpgid: true}
	out, err := cmd.CombinedOutput()
	if cmd.Process != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	}
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, out)
	}
	return string(out), nil
}
