// Package browsertest gives a test Chromium, with JavaScript turned off and only loopback in reach.
package browsertest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

// Open returns the context of a tab. Outside CI it skips the test if there is no Chromium.
func Open(t testing.TB) context.Context {
	t.Helper()
	if testing.Short() {
		t.Skip("it runs a browser")
	}
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal("chromium is not on PATH, and CI must test the console in a real browser")
	}
	if err != nil {
		const notice = "chromium is not on PATH: skipping the console's test in a browser"
		// `go test ./...` hides the output of a package that passes.
		if tty, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
			fmt.Fprintln(tty, notice)
			_ = tty.Close()
		}
		t.Skip(notice)
	}
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"))...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if _, err := chromedp.Call(ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true}); err != nil {
		t.Fatal(err)
	}
	return ctx
}
