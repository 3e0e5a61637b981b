package release_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Requests are signed here, and not by the product's code, so that a change to
// its signatures cannot hide itself.

// request is one of Chargeless's calls.
type request struct {
	method, path, key, body string
}

type answer struct {
	status int
	body   string
}

func refund(key, charge string, amount int) request {
	return request{http.MethodPost, "/v1/refunds", key, fmt.Sprintf(
		`{"transaction_ref":%q,"amount":{"amount_minor":%d,"currency":"USD"},"reason":"other","dry_run":false}`, charge, amount)}
}

func cancel(key, subscription string, atPeriodEnd bool) request {
	return request{http.MethodPost, "/v1/subscriptions/" + subscription + "/cancel", key,
		fmt.Sprintf(`{"at_period_end":%t,"reason":"other","dry_run":false}`, atPeriodEnd)}
}

func get(path string) request { return request{method: http.MethodGet, path: path} }

func poll(key string) request { return get("/v1/operations/" + key) }

// signature returns the headers that sign a timestamp and the text after it.
func signature(secret, text string) http.Header {
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(timestamp + text))
	return http.Header{"X-Supportroute-Timestamp": {timestamp}, "X-Supportroute-Signature": {fmt.Sprintf("v1=%x", mac.Sum(nil))}}
}

// try is call for a goroutine that may not end the test.
func (r *replica) try(req request) (answer, error) {
	header := signature(signingSecret, strings.Join([]string{"", req.method, r.addr, req.path, req.key, req.body}, "\n"))
	header.Set("Content-Type", "application/json")
	header.Set("X-SR-Request-Id", "request-1")
	header.Set("X-SR-Correlation-Id", "correlation-1")
	header.Set("X-SR-Channel", "ticket")
	header.Set("X-SR-External-Ticket", externalTicket)
	if req.key != "" {
		header.Set("Idempotency-Key", req.key)
	}
	return exchange(req.method, "http://"+r.addr+req.path, header, req.body)
}

func (r *replica) call(req request) answer {
	r.t.Helper()
	got, err := r.try(req)
	must(r.t, err)
	return got
}

// expect returns the body of an answer that has this status and holds this text.
func (r *replica) expect(req request, status int, text string) string {
	r.t.Helper()
	got := r.call(req)
	if got.status != status || !strings.Contains(got.body, text) {
		r.t.Fatalf("the %s build answered %s %s with %d %s; want %d and %s", r.name, req.path, req.key, got.status, got.body, status, text)
	}
	return got.body
}

// awaitOperation polls a key until its answer holds this text.
func (r *replica) awaitOperation(key, text string) {
	r.t.Helper()
	eventually(r.t, fmt.Sprintf("the %s build reports %s of %s", r.name, text, key), func() bool {
		return strings.Contains(r.call(poll(key)).body, text)
	})
}

// deliver sends one of Chargeless's events.
func (r *replica) deliver(id, eventType, data string) answer {
	r.t.Helper()
	body := fmt.Sprintf(`{"id":%q,"type":%q,"created_at":%q,"data":%s}`, id, eventType, time.Now().Format(time.RFC3339), data)
	return r.send(http.MethodPost, "http://"+r.addr+"/webhooks/chargeless", signature(eventsSecret, "."+body), body)
}

// send makes a request without the contract's signature.
func (r *replica) send(method, url string, header http.Header, body string) answer {
	r.t.Helper()
	got, err := exchange(method, url, header, body)
	must(r.t, err)
	return got
}

// With no connection reused, net/http never resends a request by itself.
var client = &http.Client{
	Timeout:       time.Minute,
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func exchange(method, url string, header http.Header, body string) (answer, error) {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	maps.Copy(req.Header, header)
	response, err := client.Do(req)
	if err != nil {
		return answer{}, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, string(text)}, err
}
