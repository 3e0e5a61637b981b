package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// test is a top-level test in a built binary.
type test struct {
	dir, binary, name string
	took              time.Duration
	reaches           map[int]bool
	// lastCaught is the number of the latest mutant that the test caught.
	lastCaught atomic.Int64
}

// buildTests runs each test alone with no mutant on, to learn which it reaches.
// The quickest come first.
func buildTests(work string, workers int) ([]*test, error) {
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
	g.SetLimit(min(max(workers, 1), runtime.NumCPU()+1))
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
	// Neighbours tend to fall to one test, so those that have just caught one go first.
	const nearby = 15
	var likely, rest []*test
	for _, t := range tests {
		if last := int(t.lastCaught.Load()); last > 0 && id-last < nearby {
			likely = append(likely, t)
		} else {
			rest = append(rest, t)
		}
	}
	tests = slices.Concat(likely, rest)
	for size := cmp.Or(len(likely), 3); len(tests) > 0; size = 2*size + 1 {
		batch := tests[:min(size, len(tests))]
		tests = tests[len(batch):]
		for _, dir := range tested {
			if fails(id, slices.DeleteFunc(slices.Clone(batch), func(t *test) bool { return t.dir != dir }), env) {
				return true
			}
		}
	}
	return false
}

// fails reports whether tests of one package fail twice: on a busy machine, once
// could be chance.
func fails(id int, tests []*test, env []string) bool {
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
		if i := slices.IndexFunc(tests, func(t *test) bool { return t.name == failed[1] }); i >= 0 {
			tests[i].lastCaught.Store(int64(id))
		}
	}
	if run() != nil {
		return true
	}
	// That test fails now and then by itself, and stopped the others.
	return fails(id, slices.DeleteFunc(tests, func(t *test) bool { return slices.Contains(names, t.name) }), env)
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
