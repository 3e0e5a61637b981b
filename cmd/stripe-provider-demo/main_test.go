package main

import (
	"bufio"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"stripe-provider/internal/setup/caller"
)

// startDemo runs the demo until the test ends, and returns what it printed.
func startDemo(t *testing.T) (story string) {
	t.Helper()
	t.Setenv("LISTEN_ADDR", ":0")
	t.Setenv("ADMIN_ADDR", "0")
	t.Setenv("CONSOLE_ADDR", "")
	printed, out := io.Pipe()
	ended := make(chan error, 1)
	go func() { ended <- run(t.Context(), out); _ = out.Close() }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	for lines := bufio.NewScanner(printed); !strings.Contains(story, "Ctrl-C") && lines.Scan(); {
		story += lines.Text() + "\n"
	}
	return story
}

func TestDemo_TellsItsStoryAndKeepsServing(t *testing.T) {
	ctx, story := t.Context(), startDemo(t)
	for want, times := range map[string]int{
		"Stripe holds 1 refund": 3, "amount_exceeds_refundable": 1, "cancel_at_period_end=true": 1,
		"15.00 USD   15.00 USD  15.00 USD": 1, "No drift.": 1, "Serving on http://127.0.0.1:": 1,
		"The console is at http://127.0.0.1:": 1, "Task: refused.": 1, "refunded by hand. Task: closed.": 1,
	} {
		if got := strings.Count(story, want); got != times {
			t.Fatalf("%q appears %d times, want %d:\n%s", want, got, times, story)
		}
	}

	client := caller.Client{BaseURL: regexp.MustCompile(`PUBLIC_URL=(\S+)`).FindStringSubmatch(story)[1], Secret: signingSecret}
	calls := regexp.MustCompile(` call (\w+) (\S+)(?: --key (\S+))?(?: '(.+)')?`).FindAllStringSubmatch(story, -1)
	for i, want := range []int{http.StatusOK, http.StatusOK, http.StatusOK, http.StatusUnprocessableEntity} {
		c := calls[i]
		if got, err := client.Do(ctx, caller.Request{Method: c[1], Path: c[2], Key: c[3], Body: []byte(c[4])}); err != nil || got.Status != want {
			t.Errorf("%s: %d %s, %v", c[0], got.Status, got.Body, err)
		}
	}
}
