package contract

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// The contract page's two worked signatures, and its published secret.
const pageSecret = "srmp_test_4f7c1e9a2b6d"

var (
	workedRefund = Message{
		Timestamp: "1760520000", Method: "POST", Host: "billing.example.com", Path: "/v1/refunds",
		IdempotencyKey: "0199a3c1-0a0b-7c0d-8e0f-101112131415:ticket:0199e2c4-5b6a-7c8d-9e0f-a1b2c3d4e5f6:refund:0199e2c4-7777-7c8d-9e0f-a1b2c3d4e5f6",
		Body:           []byte(`{"transaction_ref":"ch_1001","amount":{"amount_minor":2000,"currency":"USD"},"reason":"service_issue","dry_run":false}`),
	}
	workedRead = Message{Timestamp: "1760520005", Method: "GET", Host: "billing.example.com", Path: "/supportroute/v1/transactions/gp.4031-2290"}
	workedAt   = time.Unix(1760520000, 0)
)

const (
	workedRefundSignature = "v1=1b03ea29388ff9f1dd2bbf894f1e6e359f0fa1003ca246c678ad485249503070"
	workedReadSignature   = "v1=d243cf01428686ccff9f852f3f3af7af4fd7b608aa72c8d23bf9dc1ca8c2f70e"
)

func TestMessage_WorkedSignatures(t *testing.T) {
	t.Parallel()
	for want, m := range map[string]Message{workedRefundSignature: workedRefund, workedReadSignature: workedRead} {
		if got := m.Sign(pageSecret); got != want {
			t.Errorf("%s %s is signed %s, want %s", m.Method, m.Path, got, want)
		}
		m.Host = "Billing.Example.COM"
		if err := m.Verify(want, []string{"srmp_newer", pageSecret}, workedAt); err != nil {
			t.Errorf("%s %s: %v", m.Method, m.Path, err)
		}
	}
}

func TestMessage_VerifyNamesWhatFailed(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		timestamp string
		signature func(right string) string
		want      error
	}{
		"five minutes old":       {timestamp: "1760519700"},
		"five minutes ahead":     {timestamp: "1760520300"},
		"a second too old":       {timestamp: "1760519699", want: errClock},
		"a second too far ahead": {timestamp: "1760520301", want: errClock},
		"a signed number":        {timestamp: "+1760520000", want: errClock},
		"a fraction":             {timestamp: "1760520000.0", want: errClock},
		"the largest number":     {timestamp: "4611686018427387903", want: errClock},
		"a number that wraps":    {timestamp: "18446744075470071616", want: errClock},
		"no timestamp":           {want: errNoHeader},
		"no signature":           {"1760520000", func(string) string { return "" }, errNoHeader},
		"no version":             {"1760520000", func(s string) string { return s[3:] }, errDigest},
		"cut short":              {"1760520000", func(s string) string { return s[:len(s)-1] }, errDigest},
	} {
		m := workedRefund
		m.Timestamp = tc.timestamp
		signature := m.Sign(pageSecret)
		if tc.signature != nil {
			signature = tc.signature(signature)
		}
		if err := m.Verify(signature, []string{pageSecret}, workedAt); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}
}

func TestMessage_AnyChangeBreaksTheSignature(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		at := workedAt.Unix() + rapid.Int64Range(-299, 299).Draw(t, "skew")
		m := Message{
			Timestamp:      strconv.FormatInt(at, 10),
			Method:         rapid.SampledFrom([]string{"GET", "POST"}).Draw(t, "method"),
			Host:           rapid.StringMatching(`[a-z0-9.:-]{1,30}`).Draw(t, "host"),
			Path:           rapid.StringMatching(`/[!-~]{0,60}`).Draw(t, "path"),
			IdempotencyKey: rapid.StringMatching(`[ -~]{0,60}`).Draw(t, "key"),
			Body:           rapid.SliceOfN(rapid.Byte(), 1, 200).Draw(t, "body"),
		}
		secret := rapid.StringMatching(`srmp_[a-z0-9]{1,80}`).Draw(t, "secret")
		signature := m.Sign(secret)
		if err := m.Verify(signature, []string{secret}, workedAt); err != nil {
			t.Fatal(err)
		}
		flipped := slices.Clone(m.Body)
		flipped[rapid.IntRange(0, len(flipped)-1).Draw(t, "byte")] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
		for field, change := range map[string]func(*Message){
			"timestamp": func(m *Message) { m.Timestamp = strconv.FormatInt(at+1, 10) },
			"method":    func(m *Message) { m.Method = "DELETE" },
			"host":      func(m *Message) { m.Host += "x" },
			"path":      func(m *Message) { m.Path += "/" },
			"key":       func(m *Message) { m.IdempotencyKey += "x" },
			"body":      func(m *Message) { m.Body = flipped },
			"boundary":  func(m *Message) { m.Host, m.Path = m.Host+"/", m.Path[1:] },
		} {
			changed := m
			change(&changed)
			if changed.Verify(signature, []string{secret}, workedAt) == nil {
				t.Fatalf("the signature survives a change of %s", field)
			}
		}
		if m.Verify(signature, []string{secret + "x"}, workedAt) == nil {
			t.Fatal("another secret verifies")
		}
	})
}

// FuzzVerify lets the fuzzer choose the whole request. Without the secret, the
// only one that may pass is the one whose signature it was given.
func FuzzVerify(f *testing.F) {
	m := workedRefund
	f.Add(m.Timestamp, m.Path, m.IdempotencyKey, m.Body, workedRefundSignature)
	f.Add(m.Timestamp, m.Path, "", m.Body, workedRefundSignature)
	f.Add("0"+m.Timestamp, m.Path, m.IdempotencyKey, m.Body, workedRefundSignature)
	f.Add("-1", "", "\n", []byte{0xff}, "v1=")
	f.Add("99999999999999999999", "/", "", []byte{}, "")
	f.Fuzz(func(t *testing.T, timestamp, path, key string, body []byte, signature string) {
		got := Message{Timestamp: timestamp, Method: m.Method, Host: m.Host, Path: path, IdempotencyKey: key, Body: body}
		genuine := timestamp == m.Timestamp && path == m.Path && key == m.IdempotencyKey &&
			string(body) == string(m.Body) && signature == workedRefundSignature
		if err := got.Verify(signature, []string{pageSecret}, workedAt); (err == nil) != genuine {
			t.Fatalf("Verify = %v for a request whose being genuine is %t", err, genuine)
		}
	})
}
