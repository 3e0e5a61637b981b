package stripeapi

import (
	"bytes"
	"io"
	"net/http"
	"sync/atomic"

	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi/ratelimit"
)

// sharedAnswer is an answer that several requests can each read.
type sharedAnswer struct {
	head http.Response
	body []byte
}

// share lets identical reads that wait for the rate limit together make one
// call. Nobody joins a call that has left, so an answer is never older than the
// request that gets it.
func (t *transport) share(r *http.Request) (*http.Response, error) {
	key := r.URL.String()
	var own atomic.Bool
	results := t.waiting.DoChan(key, func() (any, error) {
		own.Store(true)
		var shared sharedAnswer
		err := parallel.RecoverPanic(func() error {
			answer, err := t.send(r, func() { t.waiting.Forget(key) })
			if err != nil {
				return err
			}
			defer func() { _ = answer.Body.Close() }()
			shared.head = *answer
			shared.body, err = io.ReadAll(answer.Body)
			return err
		})
		return shared, err
	})

	for done := r.Context().Done(); ; done = nil {
		select {
		case <-done:
			if !own.Load() { // our own call ends by itself, with a better error
				return nil, limiterFailure(ratelimit.ErrNoTime)
			}
		case result := <-results:
			switch {
			case result.Err != nil && own.Load():
				return nil, result.Err
			case result.Err != nil: // the other request may have been cancelled, or had less time
				return t.share(r)
			}
			shared := result.Val.(sharedAnswer)
			shared.head.Body = io.NopCloser(bytes.NewReader(shared.body))
			return &shared.head, nil
		}
	}
}
