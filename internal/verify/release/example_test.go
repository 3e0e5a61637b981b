package release_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// releasedExample is the whole of the Go API that is promised.
const releasedExample = "testdata/example/example_test.go"

// go test compiles the Example against this tree, and compares what it prints
// with its Output comment.
func TestExample_RunsAgainstThisTree(t *testing.T) {
	t.Parallel()
	must(t, readTree())
	out, err := exec.Command("go", "test", "-count=1", "-v", releasedExample).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: Example ") {
		t.Errorf("a program written as the released Example does not work: %v\n%s", err, out)
	}
}

// Editing the copy is no way to pass.
func TestExample_DescribeTheRelease(t *testing.T) {
	t.Parallel()
	want, err := os.ReadFile(released(t).source + "/stripeadapter/example_test.go")
	must(t, err)
	if *update {
		must(t, os.WriteFile(releasedExample, want, 0o600))
	}
	got, err := os.ReadFile(releasedExample)
	must(t, err)
	if diff := cmp.Diff(string(got), string(want)); diff != "" {
		t.Errorf("%s (-) is not the release's Example (+):\n%s", releasedExample, diff)
	}
}
