package faultsim

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

var (
	readFault = eventGroup("Faults in reads of Stripe")

	readLost      = readFault("request or answer lost")
	readStale     = readFault("answer slow, and stale when it comes")
	readFailed    = readFault("500")
	readThrottled = readFault("429")
	readEmpty     = readFault("200 with an empty object")
	pausedAtRead  = readFault("worker paused past its lease, holding the answer")

	readFaults = []event{readLost, readStale, readFailed, readThrottled, readEmpty, pausedAtRead}

	writeFault = eventGroup("Faults in writes to Stripe")

	noConnection     = writeFault("no connection")
	writeLost        = writeFault("request lost")
	writeDelayed     = writeFault("request arrives after its sender gave up")
	answerLost       = writeFault("answer lost")
	writeSlow        = writeFault("runs slowly, with its key in use")
	failedUndone     = writeFault("stored 500, nothing done")
	failedDone       = writeFault("stored 500, done all the same")
	failedLate       = writeFault("stored 500, done later")
	badGateway       = writeFault("502 from a proxy")
	writeThrottled   = writeFault("429")
	writeDenied      = writeFault("401")
	rejectedStored   = writeFault("400, stored under the key")
	rejectedUnstored = writeFault("400, not stored")
	pausedAtWrite    = writeFault("worker paused past its lease, holding the answer")
	killedAtWrite    = writeFault("replica killed with the request on its way")

	// The first four are drawn most: two leave a send that may yet run, and two
	// are answers that tempt a retry to forget it.
	writeFaults = append(slices.Repeat([]event{writeDelayed, failedLate, writeThrottled, rejectedUnstored}, 3),
		noConnection, writeLost, answerLost, writeSlow, failedUndone, failedDone,
		badGateway, writeDenied, rejectedStored, pausedAtWrite, killedAtWrite)

	// stripeFaults is the faults that are Stripe's own doing.
	stripeFaults = map[string]stripesim.Fault{
		readFailed.String():       stripesim.ServerError(stripesim.WorkNone),
		readThrottled.String():    stripesim.RateLimited(),
		readEmpty.String():        stripesim.EmptyOK(),
		failedUndone.String():     stripesim.ServerError(stripesim.WorkNone),
		failedDone.String():       stripesim.ServerError(stripesim.WorkDone),
		failedLate.String():       stripesim.ServerError(stripesim.WorkLate),
		badGateway.String():       stripesim.BadGateway(),
		writeThrottled.String():   stripesim.RateLimited(),
		writeDenied.String():      stripesim.Rejected(http.StatusUnauthorized, "api_key_expired"),
		rejectedStored.String():   stripesim.Refused("balance_insufficient"),
		rejectedUnstored.String(): stripesim.Rejected(http.StatusBadRequest, "parameter_invalid_integer"),
	}

	errReset   = errors.New("connection reset")
	errNotSent = &mapping.Failure{Verdict: mapping.NotSent, Cause: "no connection to Stripe could be made"}
)

// faultHeader carries a request's fault from the network to the simulator.
const faultHeader = "Simulated-Fault"

func (w *world) faultAtStripe(r stripesim.Request) stripesim.Fault {
	fault := r.Header.Get(faultHeader)
	if fault == writeSlow.String() {
		return stripesim.Fault{Before: func() { time.Sleep(w.random(r.ID).between(15*time.Second, 3*time.Minute)) }}
	}
	return stripeFaults[fault]
}

// scheduleLateWork is Stripe finishing, in its own time, what it answered with a 500.
func (w *world) scheduleLateWork() {
	d := w.random("late work")
	w.at(d.between(time.Minute, 2*time.Hour), w.stripe.RunLate)
	w.at(d.between(day+time.Hour, lastChange-time.Hour), w.stripe.RunLate)
}

// network stands in for net/http and all that lies between it and Stripe.
type network struct{ world *world }

func (n network) RoundTrip(r *http.Request) (*http.Response, error) {
	w, c := n.world, r.Context().Value(callContextKey{}).(*call)
	if c.replica.dead() || r.Context().Err() != nil {
		return nil, errNotSent
	}
	if r.Method == http.MethodGet {
		return w.read(c, r)
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	sent := w.classify(c, r, body)
	answer, err := w.write(sent, r, body)
	// net/http sends a keyed request that it can rewind again when a reused
	// connection dies, and shows its caller only the second outcome.
	if errors.Is(err, errReset) && !c.replica.dead() && r.GetBody != nil && r.Header.Get("Idempotency-Key") != "" {
		w.tracef(c.name, "net/http sends it again unseen")
		answer, err = w.write(sent, r, body)
	}
	unanswered := err == nil && answer.StatusCode >= http.StatusInternalServerError || err != nil && !errors.Is(err, errNotSent)
	w.locked(func() {
		if k := sent.key; sent.executes() && unanswered && k.doubtSince.IsZero() {
			k.doubtSince = sent.at
		}
	})
	return answer, err
}

func (w *world) read(c *call, r *http.Request) (*http.Response, error) {
	d := w.random(c.name, r.URL.Path, r.URL.RawQuery)
	fault := w.chooseFault(c, d, w.mixes.reads)
	if fault == readLost {
		return nil, noAnswer(r.Context(), d)
	}
	answer := w.deliver(c, d, r, nil, fault, func(answer *httptest.ResponseRecorder) { w.noteRead(c, r, answer) })
	switch fault {
	case readStale:
		select {
		case <-r.Context().Done():
			return nil, r.Context().Err()
		case <-time.After(d.between(time.Second, 14*time.Second)):
		}
	case pausedAtRead:
		w.pause(d)
	}
	return receive(c, answer)
}

func (w *world) write(sent write, r *http.Request, body []byte) (*http.Response, error) {
	c := sent.call
	d := w.random(c.name, r.URL.Path)
	fault := w.chooseFault(c, d, w.mixes.writes)
	if fault == noConnection {
		time.Sleep(d.between(time.Millisecond, 3*time.Second))
		return nil, errNotSent
	}
	w.noteLeaving(sent)
	note := func(answer *httptest.ResponseRecorder) { w.noteArrival(sent, r, fault, answer) }
	// A request that has left arrives whatever becomes of its sender.
	deliverAfter := func(delay time.Duration) {
		d := w.random(c.name, "unawaited")
		w.at(w.age()+delay, func() { w.deliver(c, d, r, body, fault, note) })
	}

	switch fault {
	case writeLost:
		return nil, noAnswer(r.Context(), d)
	case writeDelayed:
		// Never by a day: nothing can fence a send that outlives Stripe's key.
		deliverAfter(d.between(5*time.Second, 2*time.Hour))
		return nil, noAnswer(r.Context(), d)
	case answerLost, writeSlow:
		deliverAfter(0)
		return nil, noAnswer(r.Context(), d)
	case killedAtWrite:
		deliverAfter(0)
		w.kill(c.replica, d)
		return nil, errReset
	}
	answer := w.deliver(c, d, r, body, fault, note)
	if fault == pausedAtWrite {
		w.pause(d)
	}
	return receive(c, answer)
}

// deliver has Stripe handle r, and shows note the answer before it starts back.
func (w *world) deliver(c *call, d random, r *http.Request, body []byte, fault event, note func(*httptest.ResponseRecorder)) *httptest.ResponseRecorder {
	arrived := r.Clone(context.Background())
	arrived.Body = io.NopCloser(bytes.NewReader(body))
	arrived.Header.Set(faultHeader, fault.String())
	answer := httptest.NewRecorder()

	time.Sleep(d.between(5*time.Millisecond, 100*time.Millisecond))
	w.stripe.ServeHTTP(answer, arrived)
	c.acted()
	w.tracef(c.name, "Stripe answers %d to %s %s %.60s (replayed: %t)", answer.Code, r.Method, r.URL.Path, body, answer.Header().Get("Idempotent-Replayed") != "")
	note(answer)
	time.Sleep(d.between(5*time.Millisecond, 100*time.Millisecond))
	return answer
}

func receive(c *call, answer *httptest.ResponseRecorder) (*http.Response, error) {
	if c.replica.dead() {
		return nil, errReset
	}
	return answer.Result(), nil
}

// noAnswer is a connection that dies, or one that stays silent.
func noAnswer(ctx context.Context, d random) error {
	var reset <-chan time.Time
	if d.chance(0.7) {
		reset = time.After(d.between(10*time.Millisecond, 2*time.Second))
	}
	select {
	case <-reset:
		return errReset
	case <-ctx.Done():
		return ctx.Err()
	}
}
