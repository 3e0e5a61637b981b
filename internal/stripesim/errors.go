package stripesim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
)

// Error is a failure as Stripe would answer it.
type Error struct {
	Status int // default 400
	// Type defaults to api_error for a 5xx and to invalid_request_error otherwise.
	Type    string
	Code    string
	Param   string
	Message string
	Header  http.Header
	// Body, when set, is sent in place of Stripe's error envelope.
	Body string

	// early marks a failure that an action finds, but Stripe finds before it executes.
	early bool
}

func invalid(code, param, format string, args ...any) *Error {
	return &Error{Status: http.StatusBadRequest, Code: code, Param: param, Message: fmt.Sprintf(format, args...)}
}

func missing(status int, k kind, id, param string) *Error {
	return &Error{Status: status, Code: "resource_missing", Param: param, Message: fmt.Sprintf("No such %s: '%s'", k, id), early: true}
}

// mustSucceed is for a Go method that was asked for something Stripe would refuse.
func mustSucceed(err *Error) {
	if err != nil {
		panic("stripesim: " + err.Message)
	}
}

type wireError struct {
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
	Param   string `json:"param,omitempty"`
	Type    string `json:"type"`
}

// response is an answer, complete and never changed once made.
type response struct {
	status int
	header http.Header
	body   []byte
	items  int // how many objects it lists
}

// executed marks an answer as that of an endpoint that ran. An injected failure keeps its own headers.
func (r response) executed() response {
	header := http.Header{"Stripe-Should-Retry": {"false"}}
	maps.Copy(header, r.header)
	r.header = header
	return r
}

func (e *Error) response() response {
	status := cmp.Or(e.Status, http.StatusBadRequest)
	if e.Body != "" {
		return response{status: status, header: e.Header, body: []byte(e.Body)}
	}
	errorType := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		errorType = "api_error"
	}
	return response{status: status, header: e.Header, body: encode(struct {
		Error wireError `json:"error"`
	}{wireError{
		Code:    e.Code,
		Message: cmp.Or(e.Message, http.StatusText(status)),
		Param:   e.Param,
		Type:    cmp.Or(e.Type, errorType),
	}})}
}

func encode(v object) []byte {
	body, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("stripesim: encoding %T: %v", v, err))
	}
	return body
}
