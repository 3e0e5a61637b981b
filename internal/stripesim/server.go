package stripesim

import (
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"
)

const maxBodyBytes = 1 << 20

// ServeHTTP answers one call to Stripe's API.
func (s *Sim) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	form, formErr := readForm(r)
	req := s.receive(r, form)
	fault, latency := s.faultFor(req)
	if !travel(r, latency) || fault.Drop == DropBefore {
		panic(http.ErrAbortHandler)
	}

	var answer response
	switch {
	case fault.Reject != nil:
		answer = fault.Reject.response()
	case formErr != nil:
		answer = invalid("", "", "Invalid request: its parameters cannot be decoded.").response()
	default:
		answer = s.dispatch(req, fault)
	}
	s.mu.Lock()
	req.Status = answer.status
	s.mu.Unlock()

	if fault.After != nil {
		fault.After()
	}
	if fault.Drop == DropAfter {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Request-Id", req.ID)
	w.Header().Set("Stripe-Version", APIVersion)
	maps.Copy(w.Header(), answer.header.Clone())
	w.WriteHeader(answer.status)
	_, _ = w.Write(answer.body) // A client that has left changes nothing.
}

// readForm joins the query and the body. Request.ParseForm would skip the body
// of a DELETE, which is where stripe-go puts its parameters.
func readForm(r *http.Request) (url.Values, error) {
	var body []byte
	if r.Body != nil {
		var err error
		if body, err = io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBodyBytes)); err != nil {
			return nil, err
		}
	}
	return url.ParseQuery(r.URL.RawQuery + "&" + string(body))
}

// travel waits out the latency and reports whether to go on. A write always does:
// its sender giving up does not call it back.
func travel(r *http.Request, latency time.Duration) bool {
	if latency <= 0 {
		return true
	}
	var abandoned <-chan struct{}
	if r.Method == http.MethodGet {
		abandoned = r.Context().Done()
	}
	select {
	case <-time.After(latency):
		return true
	case <-abandoned:
		return false
	}
}

// dispatch takes a request through Stripe's layers in order: authentication,
// permissions and validation, the idempotency key, the endpoint.
func (s *Sim) dispatch(req *Request, fault Fault) response {
	acct, err := s.authenticate(req)
	if err != nil {
		return err.response()
	}
	act, err := s.prepare(acct, req)
	if err != nil {
		return err.response()
	}
	if req.Method != http.MethodPost || req.IdempotencyKey == "" {
		return s.execute(acct, req, act, fault)
	}

	s.mu.Lock()
	use, earlier := acct.keys.claim(req, acct.now())
	s.mu.Unlock()
	if use == nil {
		return earlier
	}
	answer := s.execute(acct, req, act, fault)
	s.mu.Lock()
	use.answer = &answer
	s.mu.Unlock()
	return answer
}

func (s *Sim) prepare(acct *account, req *Request) (action, *Error) {
	route, id, ok := findRoute(req.Method, req.Path)
	if !ok {
		return nil, &Error{Status: http.StatusNotFound, Message: "Unrecognized request URL (" + req.Method + ": " + req.Path + ")."}
	}
	c := &call{path: req.Path, id: id, unread: maps.Clone(req.Form)}
	expand, reached, expandErr := parseExpansion(route.answers, c.array("expand"))
	if err := s.authorize(req, route.answers.kind, reached); err != nil {
		return nil, err
	}
	if expandErr != nil {
		return nil, expandErr
	}
	c.expand = expand
	act := route.endpoint(acct, c)
	return act, c.validate()
}

func (s *Sim) execute(acct *account, req *Request, act action, fault Fault) response {
	if fault.Before != nil {
		fault.Before()
	}
	result, err := s.perform(acct, req, act, fault)
	if err != nil {
		return err.response()
	}
	return response{status: http.StatusOK, body: encode(result)}
}

func (s *Sim) perform(acct *account, req *Request, act action, fault Fault) (object, *Error) {
	run := func() (object, *Error) {
		acct.cause = eventRequest{ID: &req.ID}
		if req.Method == http.MethodPost {
			acct.cause.IdempotencyKey = orNull(req.IdempotencyKey)
		}
		defer func() { acct.cause = eventRequest{} }()
		req.Executed = true
		return act()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if fault.Fail == nil {
		return run()
	}
	// The injected failure is the answer, whatever the work comes to.
	switch fault.Work {
	case WorkNone:
	case WorkDone:
		_, _ = run()
	case WorkLate:
		acct.late = append(acct.late, func() { _, _ = run() })
	}
	return nil, fault.Fail
}
