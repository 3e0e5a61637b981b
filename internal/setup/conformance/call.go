package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/setup/caller"
)

// Chargeless's own timeouts and retries.
const (
	readTimeout     = 5 * time.Second
	mutationTimeout = 20 * time.Second
	attemptsPerCall = 3
	firstBackoff    = 200 * time.Millisecond
	maxBackoff      = 2 * time.Second
)

// attemptsWhenBusy is three calls' worth. Chargeless comes back later to a
// server that says 429 or 503, and a run is a burst that can cause both.
const attemptsWhenBusy = 3 * attemptsPerCall

// answer is what one operation said.
type answer struct {
	caller.Answer
	operation operation
}

// ok is true of 201 and 202 as well, which Chargeless reads as 200.
func (a answer) ok() bool { return a.Status >= http.StatusOK && a.Status <= http.StatusAccepted }

// kind names the shape that a's body must have.
func (a answer) kind() operation {
	if a.ok() {
		return a.operation
	}
	return opError
}

// envelope is empty when the body holds none, which checkEnvelopes reports.
func (a answer) envelope() envelope {
	var e envelope
	_ = json.Unmarshal(a.Body, &e)
	return e
}

func (a answer) code() contract.Code { return a.envelope().Error.Code }

func (a answer) String() string {
	s := fmt.Sprintf("%s answered %d", a.operation, a.Status)
	if e := a.envelope().Error; e.Code != "" {
		s += fmt.Sprintf(" %.64s (%.500q)", e.Code, e.Message)
	}
	return s
}

// call sends p, and sends it again when Chargeless would.
func (r *run) call(ctx context.Context, p probe) (answer, error) {
	backoff := firstBackoff
	for attempt := 1; ; attempt++ {
		a, err := r.sendOnce(ctx, p)
		if attempt >= attemptsAllowed(p, a, err) {
			return a, err
		}
		wait := backoff
		if seconds, err := strconv.ParseUint(a.Header.Get("Retry-After"), 10, 31); err == nil {
			wait = max(wait, time.Duration(seconds)*time.Second)
		}
		if err := r.Sleep(ctx, min(wait, maxBackoff)); err != nil {
			return answer{}, err
		}
		backoff *= 2
	}
}

func attemptsAllowed(p probe, a answer, err error) int {
	switch {
	case p.mutates() && errors.Is(err, context.DeadlineExceeded):
		return 1
	case a.Status == http.StatusTooManyRequests, a.Status == http.StatusServiceUnavailable:
		return attemptsWhenBusy
	case err != nil, a.Status >= http.StatusInternalServerError,
		a.Status == http.StatusConflict && a.code() == contract.InProgress:
		return attemptsPerCall
	}
	return 1
}

func (p probe) mutates() bool { return p.operation == opRefund || p.operation == opCancel }

func (r *run) sendOnce(ctx context.Context, p probe) (answer, error) {
	timeout := readTimeout
	if p.mutates() {
		timeout = mutationTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	client := r.Client
	if p.signAs != nil {
		p.signAs(&client)
	}
	req, err := client.Sign(ctx, p.Request)
	if err != nil {
		return answer{}, err
	}
	if p.tamper != nil {
		p.tamper(req)
	}
	got, err := client.Send(req)
	if err != nil {
		return answer{}, fmt.Errorf("%s gave no answer, expected one within %s: %w", p.operation, timeout, err)
	}
	a := answer{got, p.operation}
	r.answers = append(r.answers, a)
	return a, nil
}
