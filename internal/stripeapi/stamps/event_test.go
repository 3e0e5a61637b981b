package stamps

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripesim"
)

func TestCancellationBy_BelievesOnlyOurOwnRequest(t *testing.T) {
	t.Parallel()
	const (
		atOnce  = `"status":"canceled","ended_at":1000,"current_period_end":5000,"cancellation_details":{"comment":"chargeless:K other"}`
		atEnd   = `"status":"active","cancel_at_period_end":true,"current_period_end":5000,"metadata":{"chargeless_key":"K","chargeless_reason":"other"}`
		ours    = `{"id":"req_1","idempotency_key":"K"}`
		keyless = `{"id":"req_1","idempotency_key":null}`
	)
	for name, tc := range map[string]struct {
		object, request string
		at              int64
		want            bool
	}{
		"at once":                             {atOnce, ours, 1000, true},
		"at the period's end":                 {atEnd, ours, 1000, true},
		"a DELETE whose key is not recorded":  {atOnce, keyless, 1000, true},
		"the same, in an old API version":     {atOnce, `"req_1"`, 1000, true},
		"the portal":                          {atOnce, `{"id":null,"idempotency_key":null}`, 1000, false},
		"no request at all":                   {atOnce, `null`, 1000, false},
		"the merchant's own keyed request":    {atOnce, `{"id":"req_1","idempotency_key":"theirs"}`, 1000, false},
		"a keyless update":                    {atEnd, keyless, 1000, false},
		"a keyless end of a stamped one":      {`"status":"canceled","ended_at":1000,"metadata":{"chargeless_key":"K","chargeless_reason":"other"}`, keyless, 1000, false},
		"a comment edited in afterwards":      {atOnce, keyless, 1060, false},
		"a comment that is not a whole stamp": {`"status":"canceled","ended_at":1000,"cancellation_details":{"comment":"chargeless:K"}`, keyless, 1000, false},
		"not cancelled":                       {`"status":"active","metadata":{"chargeless_key":"K"}`, ours, 1000, false},
	} {
		var (
			e stripeapi.Event
			o Object
		)
		raw := fmt.Appendf(nil, `{"created":%d,"request":%s,"data":{"object":{"id":"sub_1",%s}}}`, tc.at, tc.request, tc.object)
		if err := errors.Join(json.Unmarshal(raw, &e), json.Unmarshal(e.Data.Object, &o)); err != nil {
			t.Fatal(err)
		}
		if got := cancellationBy(&e, o); (len(got) == 1) != tc.want {
			t.Errorf("%s gave %+v", name, got)
		}
	}
}

func TestResumedOrChanged(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		previous, object string
		want             bool
	}{
		"the flag cleared":     {`"cancel_at_period_end":true`, `"id":"sub_1"`, true},
		"the date cleared":     {`"cancel_at":5000`, `"id":"sub_1"`, true},
		"the date moved":       {`"cancel_at":5000`, `"id":"sub_1","cancel_at":6000`, false},
		"the date made a flag": {`"cancel_at":5000`, `"id":"sub_1","cancel_at_period_end":true`, false},
		"no longer paused":     {`"status":"paused"`, `"id":"sub_1"`, true},
		"collected again":      {`"pause_collection":{}`, `"id":"sub_1"`, true},
		"paused otherwise":     {`"pause_collection":{}`, `"id":"sub_1","pause_collection":{}`, false},
		"a new plan":           {`"items":{}`, `"id":"sub_1"`, true},
		"new metadata":         {`"metadata":{}`, `"id":"sub_1"`, false},
		"someone else's":       {`"items":{}`, `"id":"sub_2"`, false},
	} {
		sim, api, now := setup(t)
		// A harmless event follows, on a page of its own.
		for _, body := range []string{
			fmt.Sprintf(`{"has_more":true,"data":[{"id":"evt_2","created":%d,"data":{"object":{%s},"previous_attributes":{%s}}}]}`, now.Unix(), tc.object, tc.previous),
			`{"data":[{"id":"evt_1","data":{"object":{"id":"sub_1"}}}]}`,
		} {
			sim.FailNext(1, http.MethodGet, "/v1/events", answering(body))
		}
		if got, err := NewChanges(api).ResumedOrChanged(t.Context(), "sub_1", now, now); got != tc.want || err != nil || len(sim.Requests()) != 2 {
			t.Errorf("%s gave %t, %v after %d calls", name, got, err, len(sim.Requests()))
		}
	}
}

func TestResumedOrChanged_AnOlderChangeDoesNotHideANewerOne(t *testing.T) {
	t.Parallel()
	sim, api, now := setup(t)
	const change = `{"id":"evt_%d","created":%[1]d,"data":{"object":{"id":"sub_1"},"previous_attributes":{"items":{}}}}`
	page := `{"data":[` + fmt.Sprintf(change, now.Unix()) + "," + fmt.Sprintf(change, now.Unix()-2) + "]}"
	sim.FailNext(1, http.MethodGet, "/v1/events", answering(page))
	changes := NewChanges(api)
	for _, since := range []time.Time{now.Add(-3 * time.Second), now.Add(-time.Second)} {
		if got, err := changes.ResumedOrChanged(t.Context(), "sub_1", since, now); !got || err != nil {
			t.Errorf("since %s it gave %t, %v", since, got, err)
		}
	}
}

func TestSince_FailsIfAnEventCannotBeRead(t *testing.T) {
	t.Parallel()
	sim, api, now := setup(t)
	sim.FailNext(1, http.MethodGet, "/v1/events", answering(`{"data":[{"id":"evt_1","data":{"object":{"id":1}}}]}`))
	if _, err := Since(t.Context(), api, now, func(int) {}); !errors.Is(err, stripeapi.ErrUnexpectedAnswer) {
		t.Errorf("got %v", err)
	}
}

func TestEvents_ThatCannotBeReadAreAnError(t *testing.T) {
	t.Parallel()
	sim, api, now := setup(t)
	const page = `{"data":[{"id":"evt_1","data":{"object":{"id":1}}}]}`
	sim.FailNext(2, http.MethodGet, "/v1/events", answering(page))
	_, searchErr := NewChanges(api).ResumedOrChanged(t.Context(), "sub_1", now, now)
	_, _, scanErr := NewScan(0, true).Read(t.Context(), api, Part{Events: true}, false)
	if !errors.Is(searchErr, stripeapi.ErrUnexpectedAnswer) || !errors.Is(scanErr, stripeapi.ErrUnexpectedAnswer) {
		t.Errorf("the search gave %v, and the scan %v", searchErr, scanErr)
	}
}

func TestAtEnd_ReadsUpdatesOnlyOfASubscriptionThatExpired(t *testing.T) {
	t.Parallel()
	for status, want := range map[stripe.SubscriptionStatus]string{"canceled": "", "incomplete_expired": updated} {
		sim, api, now := setup(t)
		_, _, err := AtEnd(t.Context(), api, &stripe.Subscription{ID: "sub_1", Status: status, EndedAt: now.Unix()})
		if asked := sim.Requests()[0].Form; err != nil || asked.Get("types[0]") != deleted || asked.Get("types[1]") != want {
			t.Errorf("for one that is %s it asked for %v (%v)", status, asked, err)
		}
	}
}

func TestChanges_AreSharedButNeverOlderThanTheQuestion(t *testing.T) {
	t.Parallel()
	sim, api, now := setup(t)
	early, late := addSubscription(sim), addSubscription(sim)
	resume := func(id string) {
		sim.CancelSubscription(id, true)
		sim.ResumeSubscription(id)
	}
	resume(early)
	changes := NewChanges(api)
	want := func(id string, since time.Time, changed bool, calls int) {
		t.Helper()
		sim.ResetRequests()
		if got, err := changes.ResumedOrChanged(t.Context(), id, since, now); got != changed || err != nil || len(sim.Requests()) != calls {
			t.Errorf("got %t, %v after %d calls", got, err, len(sim.Requests()))
		}
	}
	want(early, now.Add(time.Hour), false, 1)
	want(early, now.Add(-time.Minute), true, 2) // and the older part
	want(early, now.Add(time.Hour), false, 1)
	changes = NewChanges(api)
	want(late, now.Add(-time.Minute), false, 1)
	resume(late)
	want(late, now.Add(-time.Minute), true, 1)
}

func TestCancellationBy_IsDatedByItsEvent(t *testing.T) {
	t.Parallel()
	e := &stripeapi.Event{Created: 2000, Request: []byte(`{"id":"req_1","idempotency_key":"K"}`)}
	o := Object{ID: "sub_1", Status: "active", CancelAtPeriodEnd: true, CanceledAt: 1000, Metadata: map[string]string{"chargeless_key": "K"}}
	if got := cancellationBy(e, o); len(got) != 1 || got[0].CreatedAt != 2000 {
		t.Errorf("got %+v", got)
	}
}

func TestChanges_AreReadAgainAfterAMinuteOrAFailure(t *testing.T) {
	t.Parallel()
	sim, api, now := setup(t)
	sim.CancelSubscription(addSubscription(sim), true)
	changes, since := NewChanges(api), now.Add(-time.Hour)
	wantFrom := func(at, from time.Time) {
		t.Helper()
		sim.ResetRequests()
		_, err := changes.ResumedOrChanged(t.Context(), "sub_1", since, at)
		if calls := sim.Requests(); err != nil || len(calls) != 1 || calls[0].Form.Get("created[gte]") != fmt.Sprint(from.Unix()) {
			t.Errorf("got %+v, %v", calls, err)
		}
	}
	fail := func(since time.Time, working int) {
		t.Helper()
		sim.FailNext(working, http.MethodGet, "/v1/events", stripesim.Fault{})
		sim.FailNext(1, http.MethodGet, "/v1/events", answering(fmt.Sprintf(`{"data":[{"id":"a","created":%d,"data":{"object":{}}},{"id":"b","data":{"object":{"id":1}}}]}`, now.Unix()+99)))
		if _, err := changes.ResumedOrChanged(t.Context(), "sub_1", since, now); err == nil {
			t.Error("a failed read was no error")
		}
	}
	fail(since, 0)
	wantFrom(now, since)
	wantFrom(now, now.Add(-freshOverlap*time.Second))
	fail(since.Add(-time.Hour), 1)
	since = since.Add(-time.Hour)
	_, _ = changes.ResumedOrChanged(t.Context(), "sub_1", since, now)
	wantFrom(now, now.Add(-freshOverlap*time.Second))
	wantFrom(now.Add(2*readingLasts), since)
}

func TestChanges_OfCallersThatWaitTogetherTakeOneRead(t *testing.T) {
	t.Parallel()
	sim, api, now := setup(t)
	changes := NewChanges(api)
	// This caller asks, and then another's read begins and ends before its turn comes.
	changes.changedAt, changes.madeAt, changes.done = map[string]int64{}, now, 1
	if _, err := changes.ResumedOrChanged(t.Context(), "sub_1", now, now); err != nil || len(sim.Requests()) > 0 {
		t.Errorf("it made %d calls, %v", len(sim.Requests()), err)
	}
}

func TestAtEnd_TakesOnlyTheSubscriptionsOwnEvent(t *testing.T) {
	t.Parallel()
	sim, api, now := setup(t)
	sim.CancelWithComment(addSubscription(sim), false, "chargeless:K other")
	ended := &stripe.Subscription{ID: "sub_1", Status: "canceled", EndedAt: now.Unix()}
	if effects, listed, err := AtEnd(t.Context(), api, ended); len(effects) > 0 || listed || err != nil {
		t.Errorf("another's event gave %v, %t, %v", effects, listed, err)
	}
	sim.FailNext(1, http.MethodGet, "/v1/events", answering(`{"data":[{"id":"evt_1","data":{"object":{"id":1}}}]}`))
	if _, _, err := AtEnd(t.Context(), api, ended); !errors.Is(err, stripeapi.ErrUnexpectedAnswer) {
		t.Errorf("one that cannot be read gave %v", err)
	}
}

func TestSince_FailsIfTheRefundsCannotBeListed(t *testing.T) {
	t.Parallel()
	sim, api, now := setup(t)
	sim.FailNext(1, http.MethodGet, "/v1/refunds", stripesim.BadGateway())
	if effects, err := Since(t.Context(), api, now, func(int) {}); err == nil {
		t.Errorf("got %v", effects)
	}
}
