// Package release_test checks that what was released keeps working. It uses the
// program only as a merchant does: as a binary, with a real Redis.
package release_test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// releasedCommit is the release that testdata describes.
const releasedCommit = "69a5373cbb288def90c00bbe545ff3ad418378b5"

const repository = "../../.."

// build is one version of the program.
type build struct {
	name   string
	source string // the root of its module
	binary string
}

var buildDir string

func TestMain(m *testing.M) {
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

// released skips the test in a shallow clone or an unpacked archive.
func released(t *testing.T) build {
	t.Helper()
	if run(repository, "git", "cat-file", "-e", releasedCommit) != nil {
		t.Skipf("NOT RUN: this checkout's git history lacks the released commit %.7s; run git fetch --unshallow", releasedCommit)
	}
	b, err := buildReleased()
	must(t, err)
	return b
}

var buildCurrent = sync.OnceValues(func() (build, error) {
	// go test reuses a result until something that the test has read changes,
	// and it does not see what the compiler reads.
	err := filepath.WalkDir(repository, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != repository && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		return build{}, err
	}
	return compile("current", repository)
})

var buildReleased = sync.OnceValues(func() (build, error) {
	archive := filepath.Join(buildDir, "source.tar")
	if err := run(repository, "git", "archive", "--prefix=source/", "--output", archive, releasedCommit); err != nil {
		return build{}, err
	}
	if err := run(buildDir, "tar", "-xf", archive); err != nil {
		return build{}, err
	}
	return compile("released", filepath.Join(buildDir, "source"))
})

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
