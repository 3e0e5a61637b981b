package faultsim

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/setup/caller"
)

var (
	inboundFault = eventGroup("Faults in calls from Chargeless")

	callLost    = inboundFault("request lost")
	callDelayed = inboundFault("request arrives after Chargeless hung up")
	callCut     = inboundFault("connection cut while the request runs")

	inboundFaults = []event{callLost, callDelayed, callCut}

	chargelessAct = eventGroup("Chargeless")

	hungUp            = chargelessAct("hung up at its timeout")
	resentUnknown     = chargelessAct("resent after unknown")
	duplicated        = chargelessAct("sent a key again unasked")
	conflicted        = chargelessAct("sent a key with other parameters")
	secondKey         = chargelessAct("sent another key for the same target")
	lateSecondKey     = chargelessAct("sent another key for the same target, after the first one's window")
	polledAtWindowEnd = chargelessAct("polled as the send window closed")
	polledAfterLoss   = chargelessAct("polled just after a loss in Redis")
	sentExpired       = chargelessAct("sent a key again after Stripe had forgotten it")

	errTimeout = errors.New("no answer in time")
)

// pollTimes is when Chargeless asks get_operation, counted from its call. It
// really asks every hour. Most of those polls would repeat the one before.
var pollTimes = []time.Duration{
	30 * time.Second, 2 * time.Minute, 10 * time.Minute, 30 * time.Minute,
	time.Hour, 2 * time.Hour, 6 * time.Hour, 22 * time.Hour, day,
}

// addKey has Chargeless ask for something at an age, and at times misbehave.
func (w *world) addKey(d random, age time.Duration, on *target, ask contract.Mutation) {
	k := &key{name: keyName(len(w.keys)), kind: ask.Kind, target: on, alerts: map[idem.Change]bool{}}
	w.locked(func() {
		w.keys, on.keys = append(w.keys, k), append(on.keys, k)
		w.byName[k.name], w.byName[releaseKey(k.name)] = k, k
	})
	w.at(age, func() { w.askUntilFinal(k, "call", ask) })

	sometimes := func(p float64, act event, after time.Duration, do func()) {
		if d.chance(p) {
			w.at(age+after, func() { w.count(k.name, act); do() })
		}
	}
	other := ask
	if ask.Kind == contract.KindRefund {
		other.Amount.AmountMinor--
	} else {
		other.AtPeriodEnd = !ask.AtPeriodEnd
	}
	for range 2 {
		sometimes(0.2, duplicated, d.between(time.Millisecond, 20*time.Minute), func() { w.mutate(k, "duplicate", ask) })
	}
	if !w.incident.losesWrites() { // a key whose record is lost is bound afresh
		sometimes(0.1, conflicted, d.between(time.Millisecond, 20*time.Minute), func() { w.askUntilFinal(k, "conflict", other) })
	} else if after := w.incident.justAfter(d) - age; after > 0 {
		sometimes(0.4, polledAfterLoss, after, func() { w.poll(k, "poll after the loss") })
	}
	sometimes(0.15, polledAtWindowEnd, sendWindow-d.between(10*time.Millisecond, 10*time.Second), func() { w.poll(k, "edge poll") })
	sometimes(0.15, sentExpired, d.between(day+time.Hour, day+2*time.Hour), func() { w.mutate(k, "day-old", ask) })
}

func keyName(n int) string { return fmt.Sprintf("key-%02d", n) }

// askUntilFinal is what the contract says that Chargeless does with one key.
func (w *world) askUntilFinal(k *key, why string, ask contract.Mutation) {
	called := w.age()
	said := w.mutate(k, why, ask)
	for _, after := range pollTimes {
		if said.stage.final() {
			return
		}
		time.Sleep(called + after - w.age())
		said = w.poll(k, "poll")
		if said.stage == stageUnknown {
			w.count(k.name, resentUnknown)
			said = w.mutate(k, "resend", ask)
		}
	}
}

func (w *world) mutate(k *key, why string, ask contract.Mutation) answer {
	r := caller.Request{Method: http.MethodPost, Key: k.name}
	if ask.Kind == contract.KindRefund {
		r.Path = "/v1/refunds"
		r.Body = fmt.Appendf(nil, `{"transaction_ref":%q,"amount":{"amount_minor":%d,"currency":%q},"reason":"service_issue","dry_run":false}`,
			ask.TargetRef, ask.Amount.AmountMinor, ask.Amount.Currency)
	} else {
		r.Path = "/v1/subscriptions/" + ask.TargetRef + "/cancel"
		r.Body = fmt.Appendf(nil, `{"at_period_end":%t,"reason":"forgot_to_cancel","dry_run":false}`, ask.AtPeriodEnd)
	}
	return w.call(k, why, r, ask, 20*time.Second)
}

func (w *world) poll(k *key, why string) answer {
	return w.call(k, why, caller.Request{Method: http.MethodGet, Path: "/v1/operations/" + k.name}, contract.Mutation{}, 5*time.Second)
}

// call makes up to three attempts, and none after a timeout.
func (w *world) call(k *key, why string, r caller.Request, ask contract.Mutation, timeout time.Duration) (said answer) {
	for attempt := 1; attempt <= 3; attempt++ {
		c := w.newCall(fmt.Sprintf("%s %s %d", k.name, why, attempt))
		c.key, c.poll = k, r.Method == http.MethodGet
		var err error
		said, err = w.attempt(c, r, ask, timeout)
		if errors.Is(err, errTimeout) || said.stage != stageSilent && said.code != contract.InProgress {
			break
		}
		time.Sleep(w.random(c.name, "backoff").between(200*time.Millisecond, 2*time.Second))
	}
	return said
}

// attempt is one request. The answer joins the key's history even if Chargeless
// has gone by then, since the adapter cannot know that nobody will read it.
func (w *world) attempt(c *call, r caller.Request, ask contract.Mutation, timeout time.Duration) (answer, error) {
	ctx, hangUp := context.WithCancel(c.context())
	defer hangUp()
	signed := w.sign(ctx, r)

	d := w.random(c.name, "inbound")
	delay := d.between(time.Millisecond, 50*time.Millisecond)
	var cut <-chan time.Time
	switch w.chooseFault(c, d, w.mixes.inbound) {
	case callLost:
		return answer{}, errReset
	case callDelayed:
		delay = d.between(timeout, 3*time.Minute)
		signed = signed.WithContext(c.context()) // held by a proxy, which does not hang up
	case callCut:
		cut = time.After(d.between(50*time.Millisecond, time.Second))
	}

	answered := make(chan answer, 1)
	w.at(w.age()+delay, func() {
		if c.replica.dead() {
			return
		}
		w.locked(func() { c.began, c.lastActed, c.key.calls = time.Now(), time.Now(), append(c.key.calls, c) })
		response := httptest.NewRecorder()
		c.replica.adapter.ServeHTTP(response, signed)
		if !c.replica.dead() {
			answered <- w.recordAnswer(c, ask, response)
		}
	})
	select {
	case said := <-answered:
		return said, nil
	case <-cut:
		return answer{}, errReset
	case <-c.replica.life.Done():
		return answer{}, errReset
	case <-time.After(timeout):
		w.count(c.name, hungUp)
		return answer{}, errTimeout
	}
}

func (w *world) sign(ctx context.Context, r caller.Request) *http.Request {
	signed, err := caller.Client{BaseURL: "http://provider.invalid", Secret: testSecret}.Sign(ctx, r)
	if err != nil {
		panic(err) // the simulation made r
	}
	return signed
}
