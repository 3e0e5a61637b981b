package stripesim

import (
	"net/http"
	"slices"
)

// Fault says what goes wrong with one request. The zero value is nothing.
// The callbacks run outside the lock, so they may block or call the Sim.
type Fault struct {
	// Reject is answered ahead of the idempotency layer: nothing runs or is stored.
	Reject *Error
	// Fail is the endpoint's own answer, and so is stored under the idempotency
	// key. A request that replays never reaches the endpoint, nor this failure.
	Fail *Error
	// Work says what becomes of the request's work when Fail is answered.
	Work Work
	// AwaitApproval is answered to a valid request, which [Sim.Approve] then runs.
	AwaitApproval *Error
	// Drop cuts the connection by panicking with http.ErrAbortHandler, which a
	// caller of ServeHTTP other than net/http has to recover.
	Drop Drop
	// Before runs just ahead of the endpoint, while the idempotency key is in use.
	Before func()
	// After runs once the answer is decided and stored, before it is sent.
	After func()
}

// Work is what became of a request that failed inside Stripe.
type Work int

// The caller of Stripe cannot tell these apart.
const (
	WorkNone Work = iota // nothing was done
	WorkDone             // it was done all the same
	WorkLate             // it is rolled forward by [Sim.RunLate]
)

// Drop is the moment at which a connection is lost.
type Drop int

// The caller of Stripe cannot tell DropBefore from DropAfter.
const (
	DropNever  Drop = iota
	DropBefore      // the request is lost
	DropAfter       // the request is handled and its answer lost
)

// RateLimited is the 429 of the limit that all of an account's calls share.
func RateLimited() Fault { return RateLimitedBy("global-rate") }

// RateLimitedBy is a 429 with this Stripe-Rate-Limited-Reason: global-rate,
// global-concurrency, endpoint-rate, endpoint-concurrency or resource-specific.
func RateLimitedBy(reason string) Fault {
	return Fault{Reject: &Error{
		Status: http.StatusTooManyRequests,
		Code:   "rate_limit",
		Header: http.Header{"Stripe-Rate-Limited-Reason": {reason}},
	}}
}

// LockTimeout is the 429 for an object that another request holds.
func LockTimeout() Fault {
	return Fault{Reject: &Error{Status: http.StatusTooManyRequests, Code: "lock_timeout"}}
}

// Rejected is Stripe's error envelope with this status and code, not stored.
func Rejected(status int, code string) Fault {
	return Fault{Reject: &Error{Status: status, Code: code}}
}

// BadGateway is a proxy's 502, whose body is not JSON.
func BadGateway() Fault {
	return Fault{Reject: &Error{
		Status: http.StatusBadGateway,
		Header: http.Header{"Content-Type": {"text/html"}},
		Body:   "<html><body><h1>502 Bad Gateway</h1></body></html>",
	}}
}

// EmptyOK is a 200 with the body {}, which stripe-go takes for a success.
func EmptyOK() Fault {
	return Fault{Reject: &Error{Status: http.StatusOK, Body: "{}"}}
}

// Refused is a 400 with this code from the endpoint, stored under the key.
func Refused(code string) Fault {
	return Fault{Fail: &Error{Status: http.StatusBadRequest, Code: code}}
}

// ServerError is a 500 from the endpoint, stored under the key.
func ServerError(work Work) Fault {
	return Fault{Fail: &Error{Status: http.StatusInternalServerError}, Work: work}
}

// Intercept sets the hook that chooses each request's fault; nil removes it. The
// hook runs as the request arrives and outside the lock, so it may block or call the Sim.
func (s *Sim) Intercept(hook func(Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = hook
}

// FailNext gives fault to the next n requests that match, as by [Request.Is], in
// place of the hook's. Calls queue: a request takes the oldest that it matches.
func (s *Sim) FailNext(n int, method, pathPrefix string, fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n > 0 {
		s.planned = append(s.planned, &plannedFault{left: n, method: method, pathPrefix: pathPrefix, fault: fault})
	}
}

// Heal removes the hook, the latency and whatever is left of [Sim.FailNext].
func (s *Sim) Heal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept, s.latency, s.planned = nil, 0, nil
}

type plannedFault struct {
	left               int
	method, pathPrefix string
	fault              Fault
}

func (s *Sim) faultFor(req *Request) (fault Fault) {
	s.mu.Lock()
	hook, planned := s.intercept, s.takePlanned(req)
	s.mu.Unlock()
	if hook != nil {
		fault = hook(*req)
	}
	if planned != nil {
		fault = planned.fault
	}
	return fault
}

func (s *Sim) takePlanned(req *Request) *plannedFault {
	i := slices.IndexFunc(s.planned, func(p *plannedFault) bool { return req.Is(p.method, p.pathPrefix) })
	if i < 0 {
		return nil
	}
	planned := s.planned[i]
	planned.left--
	if planned.left == 0 {
		s.planned = slices.Delete(s.planned, i, i+1)
	}
	return planned
}
