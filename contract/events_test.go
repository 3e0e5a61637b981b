package contract_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stripe-provider/contract"
)

func TestSignEvent_AgreesWithOpenSSL(t *testing.T) {
	t.Parallel()
	// printf '1800000000.{"id":"e1"}' | openssl dgst -sha256 -hmac srwh_new
	const want = "v1=bbe77cc7709aa93a0d3ae2ed31aa5f3b13ba44b9f557ddeb8ba12d6542d7c3c7"
	h := http.Header{}
	contract.SignEvent(h, []byte(`{"id":"e1"}`), "srwh_new", time.Unix(1_800_000_000, 0))
	if got := h.Get(contract.HeaderSignature); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestVerifyEvent(t *testing.T) {
	t.Parallel()
	body, signedAt := []byte(`{"id":"e1"}`), time.Unix(1_800_000_000, 0)
	sign := func(secret string, body []byte) string {
		h := http.Header{}
		contract.SignEvent(h, body, secret, signedAt)
		return h.Get(contract.HeaderSignature)
	}
	ours, other := sign("srwh_b", body), sign("srwh_c", body)
	for name, c := range map[string]struct {
		current, previous string
		age               time.Duration
		fault             string
	}{
		"current":           {current: ours},
		"previous":          {current: other, previous: ours},
		"previous alone":    {previous: ours},
		"five minutes old":  {current: ours, age: 300 * time.Second},
		"older":             {current: ours, age: 301 * time.Second, fault: "clock"},
		"from the future":   {current: ours, age: -301 * time.Second, fault: "clock"},
		"unsigned":          {fault: "missing header"},
		"another secret":    {current: other, previous: other, fault: "digest"},
		"another body":      {current: sign("srwh_b", []byte(`{"id": "e1"}`)), fault: "digest"},
		"the empty secret":  {current: sign("", body), fault: "digest"},
		"without a version": {current: strings.TrimPrefix(ours, "v1="), fault: "digest"},
	} {
		h := http.Header{}
		h.Set(contract.HeaderTimestamp, "1800000000")
		h.Set(contract.HeaderSignature, c.current)
		h.Set(contract.HeaderSignaturePrevious, c.previous)
		var fault string
		if err := contract.VerifyEvent(h, body, []string{"srwh_a", "", "srwh_b"}, signedAt.Add(c.age)); err != nil {
			fault, _, _ = strings.Cut(err.Error(), ":")
		}
		if fault != c.fault {
			t.Errorf("%s: fault %q, want %q", name, fault, c.fault)
		}
	}
}

func TestParseEvent(t *testing.T) {
	t.Parallel()
	for body, want := range map[string]contract.Event{
		`{"id":"e1","type":"ping","tenant_id":"t1","created_at":"2027-01-15T08:00:00Z","data":{},"new":1}`: {
			ID: "e1", Type: "ping", TenantID: "t1", CreatedAt: time.Unix(1_800_000_000, 0), Data: json.RawMessage(`{}`),
		},
		`{"created_at":"today","tenant_id":7,"type":["ping"],"id":"e1","ID":"e2"}`: {ID: "e1"},
	} {
		got, err := contract.ParseEvent([]byte(body))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", body, err, diff)
		}
	}
	for _, body := range []string{``, `null`, `[]`, `{"id":`} {
		if _, err := contract.ParseEvent([]byte(body)); err == nil {
			t.Errorf("%q was read as an event", body)
		}
	}
}
