package inbox

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"stripe-provider/contract"
)

func TestServeHTTP_StoresTheDocumentedEntryOnce(t *testing.T) {
	f := setup(t)
	body := " " + handed("e1", "t1", 1) + "\n"
	r := f.request(body)
	r.Header.Set("X-SupportRoute-Event", "ping")
	r.Header.Set(contract.HeaderSignaturePrevious, r.Header.Get(contract.HeaderSignature))
	r.Header.Del(contract.HeaderSignature)
	equal(t, "status", f.serve(r).Code, http.StatusOK)
	f.deliver(body)

	entries := f.store.redis.XRange(t.Context(), "{shop:test}:events:stream", "-", "+").Val()
	if len(entries) != 1 {
		t.Fatalf("%d entries, want 1", len(entries))
	}
	equal(t, "entry", entries[0].Values, map[string]any{"v": "1", "id": "e1", "type": "ticket.handed_to_team", "body": body})
	equal(t, "labels", f.labels, []string{"ticket.handed_to_team stored", "ticket.handed_to_team duplicate"})
	equal(t, "log lines", strings.Count(f.log.String(), "\n"), 2)
}

func TestServeHTTP_AcceptsWhateverIsWellSigned(t *testing.T) {
	f := setup(t)
	odd := []string{
		``, `not JSON`, `[]`, `{}`, "\xff\x00", strings.Repeat(" ", maxBodyBytes),
		`{"id":7,"type":{},"data":[]}`,
		`{"id":"two words","type":"A\nB"}`,
		`{"id":"` + strings.Repeat("x", 5000) + `"}`,
		envelope("e1", "invoice.shredded", 1, `"new":true`),
		`{"id":"e2","type":"action.executed","created_at":5,"data":"soon"}`,
		`{"id":"e3","type":"action.executed","data":{"action_id":"a1","executed_at":"9999-12-31T23:59:59-10:00"}}`,
	}
	f.deliver(odd...)
	f.deliver(odd...)
	f.drain()
	stats := f.stats()
	equal(t, "stats", stats, Stats{Bytes: stats.Bytes, Entries: int64(len(odd)), Unprocessable: 7})
	equal(t, "an unknown type's label", f.labels[9], "other stored")
}

func TestServeHTTP_Refusals(t *testing.T) {
	f := setup(t)
	body := handed("e1", "t1", 1)
	sign := func(secret string, age time.Duration) func(*http.Request) {
		return func(r *http.Request) { contract.SignEvent(r.Header, []byte(body), secret, time.Now().Add(-age)) }
	}
	send := func(body io.Reader) func(*http.Request) {
		return func(r *http.Request) { r.Body = io.NopCloser(body) }
	}
	for name, c := range map[string]struct {
		spoil  func(*http.Request)
		status int
		code   contract.Code
	}{
		"unsigned":     {func(r *http.Request) { clear(r.Header) }, 401, contract.CredentialsRejected},
		"wrong secret": {sign("srwh_other", 0), 401, contract.CredentialsRejected},
		"stale":        {sign(secret, 6*time.Minute), 401, contract.CredentialsRejected},
		"altered":      {send(strings.NewReader(body + " ")), 401, contract.CredentialsRejected},
		"too large":    {send(strings.NewReader(strings.Repeat(" ", maxBodyBytes+1))), 413, contract.InvalidRequest},
		"cut off":      {send(iotest.ErrReader(io.ErrUnexpectedEOF)), 503, contract.Unavailable},
	} {
		r := f.request(body)
		c.spoil(r)
		if w := f.serve(r); w.Code != c.status || !strings.Contains(w.Body.String(), `{"error":{"code":"`+string(c.code)) {
			t.Errorf("%s: %d %s", name, w.Code, w.Body)
		}
	}
	equal(t, "entries", f.stats().Entries, 0)
}

func TestServeHTTP_AsksForARetryWhileRedisIsDown(t *testing.T) {
	f := setup(t)
	f.server.Kill()
	equal(t, "status", f.serve(f.request(handed("e1", "t1", 1))).Code, http.StatusServiceUnavailable)
	equal(t, "labels", f.labels, []string{"ticket.handed_to_team failed"})
}

func TestServeHTTP_WhenFull(t *testing.T) {
	f := setup(t)
	first, second := executed("e1", "a1", 1, false), executed("e2", "a2", 2, false)
	f.deliver(first)
	f.config.MaxBytes = f.stats().Bytes
	equal(t, "status", f.serve(f.request(second)).Code, http.StatusServiceUnavailable)
	f.deliver(first)
	equal(t, "labels", f.labels, []string{"action.executed stored", "action.executed full", "action.executed duplicate"})
	equal(t, "alerts", len(f.alerts.texts), 1)

	f.drain()
	f.clock.Set(time.Now().Add(defaultRetention + time.Minute))
	f.check(f.expire(t.Context()))
	f.deliver(second)
}
