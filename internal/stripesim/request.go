package stripesim

import (
	"net/http"
	"net/url"
	"strings"
)

// Request is one HTTP request that the simulator received. Its Form and Header
// are shared, and must not be changed.
type Request struct {
	ID             string // sent back as Request-Id
	Method         string
	Path           string     // as sent, still escaped
	Form           url.Values // query and body together
	IdempotencyKey string
	Header         http.Header

	// Status is that of the answer, even one then dropped. It is 0 while there is none.
	Status int
	// Executed says that the endpoint ran, whether it succeeded or refused.
	Executed bool
	// Replayed says that the answer was the one stored under the idempotency key.
	Replayed bool
}

// Is reports whether the request has this method and a path with this prefix.
// An empty method matches any.
func (r *Request) Is(method, pathPrefix string) bool {
	return (method == "" || r.Method == method) && strings.HasPrefix(r.Path, pathPrefix)
}

// Requests returns the requests received, in order of arrival, unfinished ones included.
func (s *Sim) Requests() []Request { return s.RequestsTo("", "") }

// RequestsTo returns those of [Sim.Requests] that match, as by [Request.Is].
func (s *Sim) RequestsTo(method, pathPrefix string) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	var requests []Request
	for _, req := range s.log {
		if req.Is(method, pathPrefix) {
			requests = append(requests, *req)
		}
	}
	return requests
}

// ResetRequests empties the request log.
func (s *Sim) ResetRequests() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log = nil
}

func (s *Sim) receive(r *http.Request, form url.Values) *Request {
	req := &Request{
		Method:         r.Method,
		Path:           r.URL.EscapedPath(),
		Form:           form,
		IdempotencyKey: r.Header.Get("Idempotency-Key"),
		Header:         r.Header.Clone(),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	req.ID = s.requestID.next("req")
	if !s.opts.NoRequestLog {
		s.log = append(s.log, req)
	}
	return req
}
