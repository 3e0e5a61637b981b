package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
)

// deliver sends an event as Chargeless does. The account needs EVENTS_SECRET=srwh_1.
func (a *slowAccount) deliver(n int, kind, data string) {
	body := fmt.Sprintf(`{"id":"e%d","type":%q,"created_at":%q,"data":{"ticket_id":"t%[1]d",%[4]s}}`, n, kind, time.Now().Format(time.RFC3339), data)
	request, _ := http.NewRequestWithContext(a.b.Context(), http.MethodPost, a.replicas[0].Load().BaseURL+"/webhooks/chargeless", strings.NewReader(body))
	contract.SignEvent(request.Header, []byte(body), "srwh_1", time.Now())
	if answer, err := (caller.Client{}).Send(request); err != nil || answer.Status != http.StatusOK {
		a.b.Fatalf("event %d: %d, %v", n, answer.Status, err)
	}
}

// BenchmarkWorstDayAlertFlood times a reversal's alert behind 1,200 about failed actions,
// on a webhook that takes a message a second.
func BenchmarkWorstDayAlertFlood(b *testing.B) {
	var posts atomic.Int64
	reversed := make(chan int64, 1)
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct{ Text string }
		_ = json.NewDecoder(r.Body).Decode(&message)
		if n := posts.Add(1); strings.Contains(message.Text, "was reversed") {
			reversed <- n
		}
		time.Sleep(time.Second)
	}))
	b.Cleanup(webhook.Close)
	a := newSlowAccount(b, stripesim.Options{})
	a.env = append(a.env, "EVENTS_SECRET=srwh_1", "ALERT_WEBHOOK_URL="+webhook.URL)
	a.serve()
	charge := a.charge()
	if _, err := a.ask(refundRequest(realKey(), charge), new(struct{})); err != nil {
		b.Fatal(err)
	}
	for i := range 1200 {
		a.deliver(i, "action.failed", fmt.Sprintf(`"action":{"id":"a%d","type":"refund","failure":"Finance hold"}`, i))
	}
	for posts.Load() == 0 {
		time.Sleep(50 * time.Millisecond)
	}
	a.sim.SetRefundStatus(a.sim.Refunds(charge)[0].ID, "failed")
	began, before := time.Now(), posts.Load()
	if _, err := a.ask(get("/v1/transactions/"+charge), new(struct{})); err != nil {
		b.Fatal(err)
	}
	select {
	case n := <-reversed:
		a.report(map[string]float64{"seconds": time.Since(began).Seconds(), "posts-ahead": float64(n - before - 1)})
	case <-time.After(time.Minute):
		b.Fatal("no alert came")
	}
}

// visit gets a page of the console, and returns 0 if there was no answer.
func visit(b *testing.B, url, name, password string) (status int) {
	request, _ := http.NewRequestWithContext(b.Context(), http.MethodGet, url, nil)
	request.SetBasicAuth(name, password)
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0
	}
	_, _ = io.Copy(io.Discard, answer.Body)
	_ = answer.Body.Close()
	return answer.StatusCode
}

// BenchmarkWorstDayLargeItems weighs the server while it holds the most that it can be sent.
func BenchmarkWorstDayLargeItems(b *testing.B) {
	b.Run("a-search-over-25-events-of-2-MB", func(b *testing.B) {
		a := newSlowAccount(b, stripesim.Options{})
		a.env = append(a.env, "EVENTS_SECRET=srwh_1", "CONSOLE_PATH=/console", "CONSOLE_OPERATORS=olga:the-operator-password")
		a.serve()
		for i := range 25 {
			a.deliver(i, "escalation.created", `"ticket":{"number":7},"thread_excerpt":[{"text":"`+strings.Repeat("x", 2_000_000)+`"}]`)
		}
		time.Sleep(10 * time.Second) // for the index
		if status := visit(b, a.replicas[0].Load().BaseURL+"/console/search?q=7", "olga", "the-operator-password"); status != http.StatusOK {
			b.Fatalf("the search got %d", status)
		}
		a.report(map[string]float64{})
	})
	b.Run("a-rebuild-of-500-refunds-with-full-metadata", func(b *testing.B) {
		a := newSlowAccount(b, stripesim.Options{})
		metadata := map[string]string{}
		for i := range 50 {
			metadata[fmt.Sprint("key", i)] = strings.Repeat("x", 500)
		}
		for range 500 {
			a.sim.AddRefund(stripesim.Refund{Charge: a.sim.AddCharge(stripesim.Charge{Metadata: metadata}), Metadata: metadata})
		}
		a.serve()
		time.Sleep(10 * time.Second) // for the sweep of tasks
		a.report(map[string]float64{})
	})
}

// BenchmarkWorstDayConsole times an operator beside 300 connections that come back as soon as they are closed.
func BenchmarkWorstDayConsole(b *testing.B) {
	for name, guessed := range map[string]string{"idle": "", "guessing": "stranger", "guessing-their-name": "olga"} {
		b.Run(name, func(b *testing.B) {
			addr := fmt.Sprint("127.0.0.1:", redistest.FreePort(b))
			startFleet(b, 1, "REDIS_URL="+redistest.StartReal(b).URL(), "CONSOLE_ADDR="+addr, "CONSOLE_OPERATORS=olga:the-operator-password")
			for range 300 {
				go func() {
					for b.Context().Err() == nil {
						if guessed != "" {
							visit(b, "http://"+addr, guessed, "wrong")
						} else if conn, err := net.Dial("tcp", addr); err == nil {
							_, _ = conn.Read(make([]byte, 1))
							_ = conn.Close()
						}
					}
				}()
			}
			var slowest time.Duration
			for range 5 {
				time.Sleep(1300 * time.Millisecond)
				began := time.Now()
				if status := visit(b, "http://"+addr, "olga", "the-operator-password"); status != http.StatusOK {
					b.Fatalf("the operator got %d", status)
				}
				slowest = max(slowest, time.Since(began))
			}
			report(b, map[string]float64{"slowest-seconds": slowest.Seconds()})
		})
	}
}
