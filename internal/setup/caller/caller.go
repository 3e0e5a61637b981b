// Package caller sends merchant-provider/v1 requests as Chargeless does.
package caller

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"stripe-provider/contract"
)

const (
	// maxAnswerBytes is many times the longest list that the contract allows.
	maxAnswerBytes = 4 << 20

	// defaultTimeout outlasts the 20 s that Chargeless gives a mutation, so
	// that a provider's own last-moment 503 is seen.
	defaultTimeout = 25 * time.Second
)

// Client calls one provider. It is safe for concurrent use.
type Client struct {
	BaseURL string      // as typed into Chargeless, with any base path
	Secret  string      // the signing secret
	Bearer  string      // sent as Authorization when set
	Header  http.Header // edge headers, which replace the usual ones; Host is signed as given

	HTTP *http.Client     // nil waits 25 s for an answer; redirects are never followed
	Now  func() time.Time // nil is time.Now
}

// Request is one call of an operation.
type Request struct {
	Method string
	Path   string // from "/v1/", already escaped; sent as it is, never cleaned
	Key    string // the idempotency key, if any
	Body   []byte
}

// Answer is what the provider said, whatever its status.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// Do signs r and sends it once. An error after sending leaves the outcome of a
// mutation unknown.
func (c Client) Do(ctx context.Context, r Request) (Answer, error) {
	signed, err := c.Sign(ctx, r)
	if err != nil {
		return Answer{}, err
	}
	return c.Send(signed)
}

// Sign is the first half of Do, for a caller that alters the request once it
// is signed.
func (c Client) Sign(ctx context.Context, r Request) (*http.Request, error) {
	target, err := c.url(r.Path)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, strings.ToUpper(r.Method), target, bytes.NewReader(r.Body))
	if err != nil {
		return nil, fmt.Errorf("building the request: %w", err)
	}
	c.setHeaders(req)
	if r.Key != "" {
		req.Header.Set(contract.HeaderKey, r.Key)
	}
	if req.Header.Get(contract.HeaderKey) != "" {
		// When a kept connection dies, net/http silently sends a keyed request
		// again, unless it has a body that cannot be rewound.
		req.Body, req.GetBody = io.NopCloser(bytes.NewReader(r.Body)), nil
	}
	now := time.Now
	if c.Now != nil {
		now = c.Now
	}
	contract.SignRequest(req, r.Body, c.Secret, now())
	return req, nil
}

// Send is the second half of Do.
func (c Client) Send(req *http.Request) (Answer, error) {
	client := http.Client{Timeout: defaultTimeout}
	if c.HTTP != nil {
		client = *c.HTTP
	}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

	resp, err := client.Do(req) //nolint:gosec // Calling the URL that the operator gave is the purpose.
	if err != nil {
		return Answer{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes+1))
	if err != nil {
		return Answer{}, fmt.Errorf("reading the answer: %w", err)
	}
	if len(body) > maxAnswerBytes {
		return Answer{}, fmt.Errorf("the answer is longer than %d bytes", maxAnswerBytes)
	}
	return Answer{Status: resp.StatusCode, Header: resp.Header, Body: body}, nil
}

// url joins by concatenation, since url.JoinPath would clean the path.
func (c Client) url(path string) (string, error) {
	base, err := url.Parse(c.BaseURL)
	if err != nil || (base.Scheme != "http" && base.Scheme != "https") || base.Host == "" ||
		base.User != nil || strings.ContainsAny(c.BaseURL, "?#") {
		// Not quoted: it may hold a password.
		return "", errors.New("the base URL must be http(s)://host[/prefix], without a user, a query or a fragment")
	}
	if !strings.HasPrefix(path, "/") || strings.Contains(path, "#") {
		return "", fmt.Errorf("the path %q must start with / and hold no #", path)
	}
	return strings.TrimRight(c.BaseURL, "/") + path, nil
}

func (c Client) setHeaders(req *http.Request) {
	h := req.Header
	h.Set("Accept", "application/json")
	h.Set("User-Agent", "Chargeless (merchant-provider/v1)")
	h.Set("X-SR-Request-Id", NewID())
	h.Set("X-SR-Correlation-Id", NewID())
	h.Set("X-SR-Channel", "ticket")
	if req.Method == http.MethodPost || req.ContentLength > 0 {
		h.Set("Content-Type", "application/json")
	}
	if c.Bearer != "" {
		h.Set("Authorization", "Bearer "+c.Bearer)
	}
	for name, values := range c.Header {
		h.Del(name)
		for _, value := range values {
			h.Add(name, value)
		}
	}
	if host := h.Get("Host"); host != "" {
		req.Host = host // net/http ignores the header
	}
}

// NewID returns a random UUID, the form of Chargeless's ids and of the parts
// of its keys.
func NewID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	b[6] = b[6]&0x0f | 0x40
	b[8] = b[8]&0x3f | 0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
