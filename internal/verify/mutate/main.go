// Command mutate plants one small fault at a time in the code that moves money,
// and lists those that no test notices. `make mutate` runs it from the root.
//
// A survivor needs a test, or a line in harmless.txt under the reason why it
// needs none.
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

var (
	mutated = []string{
		"idem/*.go", "idem/*.lua", "internal/stripeapi/stamps/*.go", "internal/watcher/watcher.go", "internal/watcher/scan.go",
		"mapping/precheck*.go", "mapping/credit.go", "mapping/invoice.go", "mapping/keys.go",
		"mapping/payment.go", "mapping/stamp.go", "mapping/followup.go",
		"stripeadapter/processor.go", "stripeadapter/check_*.go", "stripeadapter/send.go", "stripeadapter/followup.go",
	}
	// The fault simulation is left out: it is slow, and a fault should have a test that names it.
	tested = []string{"idem", "mapping", "internal/stripeapi/stamps", "internal/watcher", "stripeadapter"}
)

type options struct {
	only    string
	kinds   []kind
	list    bool
	workers int
}

func main() {
	var o options
	flag.StringVar(&o.only, "only", "", "a file that names the mutants to try, one a line, as survivors are printed")
	flag.Func("kinds", fmt.Sprintf("the kinds of mutant to try, with commas between, among %v", kinds), func(names string) error {
		for name := range strings.SplitSeq(names, ",") {
			if !slices.Contains(kinds, kind(name)) {
				return fmt.Errorf("no kind is called %q", name)
			}
			o.kinds = append(o.kinds, kind(name))
		}
		return nil
	})
	flag.BoolVar(&o.list, "list", false, "print the mutants that would be tried, and try none")
	// Tests spend much of their time waiting.
	flag.IntVar(&o.workers, "workers", 3*runtime.NumCPU(), "how many mutants to try at once")
	flag.Parse()
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func run(o options) error {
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
	chosen, excused, err := choose(mutants, o)
	if err != nil {
		return err
	}
	if o.list {
		for _, id := range chosen {
			fmt.Println(mutants[id-1].name)
		}
		return nil
	}
	tests, err := buildTests(work, o.workers)
	if err != nil {
		return err
	}

	var (
		mu              sync.Mutex
		caught, unknown int
		g               errgroup.Group
	)
	g.SetLimit(max(o.workers, 1))
	for _, id := range chosen {
		g.Go(func() error {
			noticed := isCaught(id, mutants[id-1], tests)
			mu.Lock()
			defer mu.Unlock()
			if noticed {
				caught++
			} else {
				unknown++
				fmt.Println(mutants[id-1].name)
			}
			if (caught+unknown)%50 == 0 {
				log.Printf("%d of %d tried", caught+unknown, len(chosen))
			}
			return nil
		})
	}
	_ = g.Wait() // none fails
	log.Printf("%d mutants: %d caught, %d harmless, %d survived", len(chosen)+excused, caught, excused, unknown)
	if unknown > 0 {
		return fmt.Errorf("%d survivors need a test or a reason", unknown)
	}
	return nil
}

// choose returns the numbers of the mutants to try, and how many more are harmless.
func choose(mutants []mutant, o options) (chosen []int, excused int, _ error) {
	harmless, err := named("internal/verify/mutate/harmless.txt", mutants)
	if err != nil {
		return nil, 0, err
	}
	var only []string
	if o.only != "" {
		only, err = named(o.only, mutants)
	}
	for i, m := range mutants {
		switch {
		case o.kinds != nil && !slices.Contains(o.kinds, m.kind), o.only != "" && !slices.Contains(only, m.name):
		case slices.Contains(harmless, m.name):
			excused++
		default:
			chosen = append(chosen, i+1)
		}
	}
	return chosen, excused, err
}

// named reads a list of mutants. It fails on one whose source has been reworded.
func named(path string, mutants []mutant) ([]string, error) {
	names, err := lines(path)
	names = slices.DeleteFunc(names, func(line string) bool { return line == "" || strings.HasPrefix(line, "#") })
	for _, name := range names {
		if !slices.ContainsFunc(mutants, func(m mutant) bool { return m.name == name }) {
			err = errors.Join(err, fmt.Errorf("%s names no mutant: %s", path, name))
		}
	}
	return names, err
}

func lines(path string) ([]string, error) {
	text, err := os.ReadFile(path)
	return strings.Split(string(text), "\n"), err
}

// sources lists the files that match a pattern, less the tests.
func sources(pattern string) []string {
	paths, _ := filepath.Glob(pattern) // the patterns are well formed
	return slices.DeleteFunc(paths, func(p string) bool { return strings.HasSuffix(p, "_test.go") })
}

// writeOverlay writes the mutated sources, and the file by which go builds them
// in place of the real ones.
func writeOverlay(work string) (mutants []mutant, _ error) {
	files, err := loadGo(tested)
	if err != nil {
		return nil, err
	}
	replace := map[string]string{}
	for _, pattern := range mutated {
		paths := sources(pattern)
		if len(paths) == 0 {
			return nil, fmt.Errorf("no file to mutate matches %s", pattern)
		}
		for _, path := range paths {
			source, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			addLua(path, string(source), &mutants)
			if filepath.Ext(path) == ".lua" {
				continue
			}
			replace[path] = filepath.Join(work, strings.ReplaceAll(path, "/", "_"))
			if err := os.WriteFile(replace[path], []byte(rewriteGo(files[path], &mutants)), 0o600); err != nil {
				return nil, err
			}
		}
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	return mutants, cmp.Or(err, os.WriteFile(filepath.Join(work, "overlay.json"), overlay, 0o600))
}
