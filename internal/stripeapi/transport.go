package stripeapi

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/mapping"
)

// maxAnswerBytes is about twice a page of 100 expanded refunds. A list with larger
// items is read in smaller pages.
const maxAnswerBytes = 4 << 20

var errLargeAnswer = &mapping.Failure{Cause: "Stripe's answer was larger than 4 MiB"}

// boundedBody fails once more than maxAnswerBytes were read.
type boundedBody struct {
	io.ReadCloser
	read int
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.read += n; b.read > maxAnswerBytes {
		return n, errLargeAnswer
	}
	return n, err
}

// Calls is the calls to Stripe made for one request or one background job.
type Calls struct {
	caller ratelimit.Caller

	mu         sync.Mutex
	requestIDs []string
}

type (
	callsKey struct{}
	// inTimeKey holds a func() bool, asked just before a write leaves.
	inTimeKey struct{}
)

// WithPriority gives a priority to the calls made under ctx. Without it they
// are background work.
func WithPriority(ctx context.Context, p ratelimit.Priority) (context.Context, *Calls) {
	calls := &Calls{caller: ratelimit.Caller{Priority: p}}
	return context.WithValue(ctx, callsKey{}, calls), calls
}

func callsOf(ctx context.Context) *Calls {
	if calls, ok := ctx.Value(callsKey{}).(*Calls); ok {
		return calls
	}
	return &Calls{caller: ratelimit.Caller{Priority: ratelimit.Background}}
}

func (c *Calls) record(requestID string) {
	const most = 20 // keeps a log line short when a long history is read
	c.mu.Lock()
	defer c.mu.Unlock()
	if requestID != "" && len(c.requestIDs) < most {
		c.requestIDs = append(c.requestIDs, requestID)
	}
}

// RequestIDs returns Stripe's ids of the first calls made so far.
func (c *Calls) RequestIDs() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.requestIDs)
}

func limiterFailure(err error) error {
	if busy, ok := errors.AsType[*ratelimit.BusyError](err); ok {
		return &mapping.Failure{Verdict: mapping.Throttled, Cause: err.Error(), RetryAfter: busy.RetryAfter}
	}
	return &mapping.Failure{Verdict: mapping.NotSent, Cause: err.Error()}
}

// transport is what every request from stripe-go passes through. It is
// where the rate limit is applied.
type transport struct {
	next      http.RoundTripper
	limiter   *ratelimit.Limiter
	connected string
	onCall    func(endpoint string, status int, took time.Duration)
	// waiting is the reads that have not left yet, by URL.
	waiting singleflight.Group
	skew    atomic.Int64
}

// Skew is how far our clock was ahead of Stripe's at its latest answer, to the second.
func (c *Client) Skew() time.Duration { return time.Duration(c.transport.skew.Load()) }

func (t *transport) RoundTrip(r *http.Request) (answer *http.Response, err error) {
	calls := callsOf(r.Context())
	// A mutation's checks and background work never share a call.
	if r.Method == http.MethodGet && calls.caller.Priority == ratelimit.Read {
		answer, err = t.share(r)
	} else {
		answer, err = t.send(r, func() {})
	}
	if err != nil {
		return nil, err
	}
	calls.record(answer.Header.Get("Request-Id"))
	if answer.StatusCode >= http.StatusMultipleChoices && answer.StatusCode < http.StatusBadRequest {
		// To follow it would be a second send, and stripe-go takes it for success.
		_ = answer.Body.Close()
		return nil, ErrUnexpectedAnswer
	}
	return answer, nil
}

// send waits for the rate limit, and calls leaving before any of r is sent.
func (t *transport) send(r *http.Request, leaving func()) (*http.Response, error) {
	ctx := r.Context()
	if err := t.limiter.Wait(ctx, &callsOf(ctx).caller, limitedAs(r.Method, r.URL.Path)); err != nil {
		return nil, limiterFailure(err)
	}
	leaving()
	if inTime, ok := ctx.Value(inTimeKey{}).(func() bool); ok && !inTime() {
		return nil, &mapping.Failure{Verdict: mapping.NotSent, Cause: "the time allowed for sending had passed"}
	}

	r = r.Clone(ctx)
	r.Header.Del("X-Stripe-Client-User-Agent") // the output of uname -a
	if t.connected != "" {
		r.Header.Set("Stripe-Account", t.connected)
	}
	// Given GetBody, net/http silently sends a keyed write again when a reused
	// connection dies, and shows only the second answer.
	r.GetBody = nil
	if r.Method == http.MethodGet {
		r.Body = nil // stripe-go's is empty; without it a read may be retried
	}

	began, status := time.Now(), 0
	answer, err := t.next.RoundTrip(r)
	if err == nil {
		status = answer.StatusCode
	}
	if t.onCall != nil {
		t.onCall(endpoint(r.Method, r.URL.Path), status, time.Since(began))
	}
	if err != nil {
		return nil, err
	}
	if theirs, err := http.ParseTime(answer.Header.Get("Date")); err == nil {
		t.skew.Store(int64(time.Since(theirs).Truncate(time.Second)))
	}
	answer.Body = &boundedBody{ReadCloser: answer.Body}
	return answer, nil
}

// limitedAs names the limit at Stripe that a call counts against. Each endpoint
// has its own, but all of Search shares one.
func limitedAs(method, path string) string {
	if strings.HasSuffix(path, "/search") {
		return "search"
	}
	return endpoint(method, path)
}

// endpoint is a call's method and path, with any id replaced.
func endpoint(method, path string) string {
	_, path, _ = strings.Cut(path, "/v1/")
	segments := strings.Split(path, "/")
	id := 1
	if segments[0] == "checkout" {
		id = 2
	}
	if len(segments) > id && segments[id] != "search" {
		segments[id] = "{id}"
	}
	return method + " /v1/" + strings.Join(segments, "/")
}

// Network tells a request that never had a connection, and so cannot have run,
// from one that failed later.
type Network struct{ *http.Transport }

// NewNetwork returns the network that a Client starts with.
func NewNetwork() Network {
	// HTTP/2 has resends of its own, and one stalled connection holds up every call.
	var http1 http.Protocols
	http1.SetHTTP1(true)
	return Network{&http.Transport{
		Protocols:           &http1,
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 3 * time.Second, KeepAlive: 15 * time.Second}).DialContext,
		TLSHandshakeTimeout: 3 * time.Second,
		// The default of 2 would cost most parallel calls a TLS handshake.
		MaxIdleConnsPerHost: 128,
		IdleConnTimeout:     55 * time.Second, // under the usual 60 s of a proxy or NAT
	}}
}

// RoundTrip implements http.RoundTripper.
func (n Network) RoundTrip(r *http.Request) (*http.Response, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	answer, err := n.Transport.RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
	if err != nil && !connected.Load() {
		return nil, &mapping.Failure{Verdict: mapping.NotSent, Cause: "no connection to Stripe could be made"}
	}
	return answer, err
}
