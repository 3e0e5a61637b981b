package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAlertsTest_SaysWhatTheWebhookAnswered(t *testing.T) {
	posts := make(chan string, 10)
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if posts <- string(body); r.URL.Path != "/hunter2" {
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprint(w, "\x1b[2Jno_service: ", r.URL)
			return
		}
		fmt.Fprint(w, "ok")
	}))
	setEnv(t)
	cli(t, words("alerts test"), 2, "ALERT_WEBHOOK_URL is not set")
	setEnv(t, "ALERT_WEBHOOK_URL="+webhook.URL+"/hunter2", "STRIPE_API_KEY=rk_live_1", "PUBLIC_URL=https://shop.example.com/billing/", "CONSOLE_PATH=console")
	cli(t, words("alerts test"), 0, "The webhook answered 200 ok")
	if got := <-posts; got != `{"text":"[stripe-provider:live] This is a test. Alerts that need a person will arrive here.\nhttps://shop.example.com/billing/console/"}` {
		t.Errorf("it posted %s", got)
	}
	setEnv(t, "ALERT_WEBHOOK_URL="+webhook.URL+"/gone/hunter2")
	if got := cli(t, words("alerts test"), 1, "answered 404", "no_service"); strings.Contains(got, "hunter2") || strings.Contains(got, "\x1b") {
		t.Errorf("it printed %q", got)
	}
	cli(t, words("alerts test --json"), 1, `"status": 404`)
	webhook.Close()
	cli(t, words("alerts test"), 1, "could not be reached")
}
