package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"stripe-provider/internal/testkit/browsertest"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

var screenshots = flag.String("screenshots", "", "a directory in which to save a picture of each page")

// browser is Chromium with JavaScript turned off, signed in to the demo's console.
type browser struct {
	t    *testing.T
	ctx  context.Context
	home string
}

func openBrowser(t *testing.T) *browser {
	t.Helper()
	ctx := browsertest.Open(t)
	address := regexp.MustCompile(`console is at http://(\S+)/`).FindStringSubmatch(startDemo(t))
	if address == nil {
		t.Fatal("the demo did not print its console's address")
	}
	b := &browser{t, ctx, "http://" + address[1]}
	b.load(chromedp.Navigate(fmt.Sprintf("http://%s:%s@%s/", consoleName, consolePassword, address[1])))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// load does steps that lead to another page, and waits for it.
func (b *browser) load(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if _, err := chromedp.RunResponse(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) open(path string) { b.t.Helper(); b.load(chromedp.Navigate(b.home + path)) }

func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	if err != nil {
		b.t.Fatal(err)
	}
	return value
}

// tabTo presses Tab until the focus is on an element with that text or label.
func (b *browser) tabTo(name string) {
	b.t.Helper()
	const focused = `(e => e == document.body ? "" : e.ariaLabel || e.labels?.[0]?.innerText || e.innerText)(document.activeElement)`
	for range 80 {
		b.do(chromedp.KeyEvent(kb.Tab))
		if strings.Contains(evaluate[string](b, focused), name) {
			return
		}
	}
	b.t.Fatalf("the keyboard does not reach %q on:\n%s", name, evaluate[string](b, `document.body.innerText`))
}

func (b *browser) press(name string) {
	b.t.Helper()
	b.tabTo(name)
	b.load(chromedp.KeyEvent(kb.Enter))
}

// tapCorner taps a row on a phone, as far from its link's text as can be.
func (b *browser) tapCorner(selector string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(360, 800))
	at := evaluate[[]float64](b, fmt.Sprintf(`(e => { e.scrollIntoView(); const r = e.getBoundingClientRect(); return [r.right - 4, r.bottom - 4] })(document.querySelector(%q))`, selector))
	b.load(chromedp.MouseClickXY(at[0], at[1]))
}

func (b *browser) write(label, text string) {
	b.t.Helper()
	b.tabTo(label)
	b.do(chromedp.KeyEvent(text))
}

// see checks the page's text, and its layout on a desktop and on a phone.
func (b *browser) see(name string, texts ...string) {
	b.t.Helper()
	shown := evaluate[string](b, `document.body.innerText`)
	for _, text := range texts {
		if !strings.Contains(shown, text) {
			b.t.Fatalf("%s does not show %q:\n%s", name, text, shown)
		}
	}
	if !evaluate[bool](b, `getComputedStyle(document.body).margin == "0px" && [...document.images].every(i => i.naturalWidth > 0)`) {
		b.t.Errorf("%s: its style sheet or an image did not load", name)
	}
	for _, width := range []int64{360, 1024, 1280} {
		b.do(chromedp.EmulateViewport(width, 800))
		const overflowing = `[document.documentElement, ...document.querySelectorAll(".card")].filter(e => e.scrollWidth > e.clientWidth).length`
		if n := evaluate[int](b, overflowing); n > 0 {
			b.t.Errorf("%s: at %d pixels, %d parts are wider than their space", name, width, n)
		}
		if *screenshots == "" {
			continue
		}
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		if err == nil {
			err = os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, width)), picture, 0o600)
		}
		if err != nil {
			b.t.Fatal(err)
		}
	}
}

func TestConsole_FitsAPhoneWithLargeText(t *testing.T) {
	b := openBrowser(t)
	b.do(chromedp.EmulateViewport(320, 800))
	for _, path := range []string{"/", "/tasks", "/operations"} {
		b.open(path)
		const cutOff = `(document.documentElement.style.fontSize = "200%",
			[...document.querySelectorAll(".side a, .side .who")].filter(e => e.scrollWidth > e.clientWidth || e.getBoundingClientRect().right > 320).map(e => e.innerText))`
		if parts := evaluate[[]string](b, cutOff); len(parts) > 0 {
			t.Errorf("%s: the menu cuts off %q", path, parts)
		}
	}
}

func TestConsole_WorksInChromiumByKeyboardWithoutJavaScript(t *testing.T) {
	b := openBrowser(t)
	b.open("/")
	b.see("overview", "Stripe has not said whether this ran", "The refund came back", "Running", "15.00 USD", "CONNECT_REFUNDS")

	// Support.
	b.write("Search", " ANN@example.com ")
	b.load(chromedp.KeyEvent(kb.Enter))
	b.see("search", "The customer was refunded", "The customer did not get this refund", "The subscription is cancelled")
	b.open("/search?q=case+482")
	b.press("Timeline and notes")
	b.see("operation", "Stripe carried it out", "Case 482")
	b.open("/search?q=nobody@example.com")
	b.see("search-empty", "Nothing found")
	b.press("Operations")
	b.see("operations", "Refund 40.00 USD")
	b.press("Refused")
	b.see("operations-refused", "Nothing was left to refund")
	b.open("/operations?from=2020-01-01&to=2020-01-02")
	b.see("operations-empty", "None matches this filter")
	b.open("/search?q=Order+%23ORD_1042")
	b.see("search-order", "Found by order ORD_1042", "Ann@Example.com")
	b.open("/operations/none")
	b.see("not-found", "No such operation")

	// Finance.
	b.press("Report")
	b.see("report", "Download CSV", "ord_1042", "Cancellations come from the ledger")
	b.write("Time zone", "europe/berlin")
	b.press(time.Now().UTC().Format("Jan 2006"))
	b.see("report-month", "(Europe/Berlin)")

	// Whoever works through the tasks.
	b.press("Tasks")
	b.see("tasks", "Owed:", "Connect transfer", "The refund came back")
	b.tapCorner(".task:has(.unpaid)")
	b.see("task", "Pay the customer 32.00 USD another way", "Back to the list")
	b.press("Close the task")
	b.write("Done: it was settled", " ")
	b.write("What was done", "Paid by bank transfer")
	b.see("close", "no money moves")
	b.press("Close")
	b.see("task-closed", "The customer was paid another way", "demo closed the task as done")
	b.open("/tasks?code=x_connect_transfer")
	b.write("Choose: refund", " ")
	b.write("Choose: refund", " ")
	b.press("Close the chosen")
	b.write("Done: it was settled", " ")
	b.write("What was done", "The seller refunded them")
	b.see("close-selection", "Close 2 tasks?")
	b.press("Close")
	b.see("tasks-closed", "Tasks closed: 2.")
	b.open("/")
	b.tapCorner(`li:has(a[href="/handoffs"])`)
	b.see("handoffs", "Ticket ")
	b.open("/drift")
	b.see("drift", "Drift")

	// On-call.
	b.open("/")
	b.press("Pause")
	b.see("pause", "refused for good")
	b.write("Why are you pausing?", "Policy v8 refunds too much")
	b.press("Pause")
	b.see("overview-paused", "By demo", "Policy v8 refunds too much")
	b.press("Resume")
	b.write("Why is it safe", "Rolled back")
	b.see("resume", "stay refused")
	b.press("Resume")
	b.press("Refund 74.00 USD")
	b.see("operation-in-doubt", "It is not known whether", "Asked Stripe's support")
	b.press("Add a note")
	b.write("What did you find", "<b>It never ran</b>")
	b.see("note", "cannot be changed")
	b.press("Add note")
	b.press("Resolve")
	b.write("What did Stripe's request log show?", "No refund")
	b.see("resolve", "cannot be undone")
	b.press("Resolve")
	b.see("operation-resolved", "Resolved as not executed", "<b>It never ran</b>", "demo resolved it")
}
