// Package release_test checks that what was released keeps working. It uses the
// program only as a merchant does: as a binary with a real Redis, or through the
// Go names of the released Example.
package release_test

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// releases is every release, oldest first. The data that each one stored must
// open for good. The last is the one that testdata describes.
var releases = []release{
	newRelease("0.1.0", "69a5373cbb288def90c00bbe545ff3ad418378b5"),
	newRelease("0.2.0", "53c653b800212fbc9562bcf8af53f400cdb31cc5"),
}

const repository = "../../.."

// build is one version of the program.
type build struct {
	name   string
	source string // the root of its module
	binary string
}

var buildDir string

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		fmt.Println("NOT RUN: -short skips the tests that build each release")
		return
	}
	var err error
	if buildDir, err = os.MkdirTemp("", "stripe-provider-release"); err != nil {
		panic(err)
	}
	status := m.Run()
	_ = os.RemoveAll(buildDir)
	os.Exit(status)
}

func current(t *testing.T) build {
	t.Helper()
	b, err := buildCurrent()
	must(t, err)
	return b
}

var buildCurrent = sync.OnceValues(func() (build, error) {
	if err := readTree(); err != nil {
		return build{}, err
	}
	return compile("current", repository)
})

// readTree is needed because go test reuses a result until something that the
// test has read changes, and it does not see what the compiler reads.
func readTree() error {
	return filepath.WalkDir(repository, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != repository && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
}

type release struct {
	version, commit string
	compile         func() (build, error)
}

func newRelease(version, commit string) release {
	return release{version, commit, sync.OnceValues(func() (build, error) {
		archive, source := filepath.Join(buildDir, version+".tar"), "source-"+version
		if err := run(repository, "git", "archive", "--prefix="+source+"/", "--output", archive, commit); err != nil {
			return build{}, err
		}
		if err := run(buildDir, "tar", "-xf", archive); err != nil {
			return build{}, err
		}
		return compile(version, filepath.Join(buildDir, source))
	})}
}

// build skips the test in a shallow clone or an unpacked archive.
func (r release) build(t *testing.T) build {
	t.Helper()
	if err := run(repository, "git", "cat-file", "-e", r.commit); err != nil {
		t.Skipf("NOT RUN: this checkout's git history lacks %s, commit %.7s; run git fetch --unshallow", r.version, r.commit)
	}
	b, err := r.compile()
	must(t, err)
	return b
}

// released builds the newest release.
func released(t *testing.T) build {
	t.Helper()
	return releases[len(releases)-1].build(t)
}

func compile(name, source string) (build, error) {
	b := build{name: name, source: source, binary: filepath.Join(buildDir, name, "stripe-provider")}
	return b, run(source, "go", "build", "-buildvcs=false", "-o", b.binary, "./cmd/stripe-provider")
}

func run(dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
