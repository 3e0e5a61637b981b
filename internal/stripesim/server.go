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
	latency, perItem := s.delays(req)
	fault := s.faultFor(req)
	if !wait(r, latency) || fault.Drop == DropBefore {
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
	if fault.Drop == DropAfter || !wait(r, time.Duration(answer.items)*perItem) {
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

// dispatch takes a request through Stripe's layers in order: authentication,
// permissions and validation, approval, the idempotency key, the endpoint.
func (s *Sim) dispatch(req *Request, fault Fault) response {
	acct, err := s.authenticate(req)
	if err != nil {
		return err.response()
	}
	act, err := s.prepare(acct, req)
	if err != nil {
		return err.response()
	}
	if fault.AwaitApproval != nil {
		s.awaitApproval(acct, req, act)
		return fault.AwaitApproval.response()
	}
	if req.Method != http.MethodPost || req.IdempotencyKey == "" {
		answer, _ := s.execute(acct, req, act, fault)
		return answer
	}

	s.mu.Lock()
	use, earlier := acct.keys.claim(req, acct.now())
	s.mu.Unlock()
	if use == nil {
		return earlier
	}
	answer, failure := s.execute(acct, req, act, fault)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stores(req, failure) {
		use.answer = &answer
	} else {
		acct.keys.release(use)
	}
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
	if err := c.validate(); err != nil {
		return nil, err
	}
	return act, nil
}

// execute returns the answer, and the failure that it reports, if any.
func (s *Sim) execute(acct *account, req *Request, act action, fault Fault) (response, *Error) {
	if fault.Before != nil {
		fault.Before()
	}
	result, err := s.perform(acct, req, act, fault)
	switch {
	case err == nil:
		return response{status: http.StatusOK, body: encode(result), items: listedItems(result)}.executed(), nil
	case err.early:
		return err.response(), err
	default:
		return err.response().executed(), err
	}
}

func (s *Sim) perform(acct *account, req *Request, act action, fault Fault) (object, *Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fault.Fail == nil {
		return s.run(acct, req, act)
	}
	// The injected failure is the answer, whatever the work comes to.
	switch fault.Work {
	case WorkNone:
	case WorkDone:
		_, _ = s.run(acct, req, act)
	case WorkLate:
		acct.late = append(acct.late, func() { _, _ = s.run(acct, req, act) })
	}
	return nil, fault.Fail
}

// run does a request's work, and names the request in the events that it emits.
// The caller holds the lock.
func (s *Sim) run(acct *account, req *Request, act action) (object, *Error) {
	acct.cause = eventRequest{ID: &req.ID}
	if req.Method != http.MethodDelete || !s.noKeyOnDeleteEvents {
		acct.cause.IdempotencyKey = orNull(req.IdempotencyKey)
	}
	defer func() { acct.cause = eventRequest{} }()
	req.Executed = true
	return act()
}
