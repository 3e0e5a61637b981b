package stamps

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripesim"
)

func setup(t *testing.T) (*stripesim.Sim, *stripeapi.Client, time.Time) {
	t.Helper()
	now := time.Date(2026, 10, 15, 9, 0, 0, 0, time.UTC)
	sim := stripesim.New(stripesim.Options{Now: func() time.Time { return now }})
	server := httptest.NewServer(sim)
	t.Cleanup(server.Close)
	return sim, stripeapi.New(stripeapi.Config{APIKey: "sk_test_simulated", BaseURL: server.URL}), now
}

func addSubscription(sim *stripesim.Sim) string {
	return sim.AddSubscription(stripesim.Subscription{Customer: sim.AddCustomer(stripesim.Customer{})})
}

func TestScan_ThatMakesNoProgressEndsWithAnError(t *testing.T) {
	t.Parallel()
	const samePage = `{"has_more":true,"data":[{"id":"evt_1","created":1792054800,"data":{"object":{}}}]}`
	for name, fault := range map[string]stripesim.Fault{
		"the cursor is rejected": stripesim.Rejected(http.StatusBadRequest, ""),
		"the cursor is ignored":  {Reject: &stripesim.Error{Status: http.StatusOK, Body: samePage}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sim, api, now := setup(t)
			for range stripeapi.PageSize + 1 { // in one second, so that only a cursor gets past them
				sim.CancelSubscription(addSubscription(sim), true)
			}
			sim.Intercept(func(r stripesim.Request) stripesim.Fault {
				if r.Form.Has("starting_after") {
					return fault
				}
				return stripesim.Fault{}
			})
			var last error
			for _, last = range Since(t.Context(), api, now) {
				if len(sim.Requests()) > 10 {
					t.Fatal("it does not end")
				}
			}
			if !errors.Is(last, errNoProgress) {
				t.Errorf("it ended with %v", last)
			}
			if _, err := ResumedOrChanged(t.Context(), api, "sub_none", now); err == nil {
				t.Error("the search for a resumption did not fail")
			}
		})
	}
}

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
			fmt.Sprintf(`{"has_more":true,"data":[{"id":"evt_2","data":{"object":{%s},"previous_attributes":{%s}}}]}`, tc.object, tc.previous),
			`{"data":[{"id":"evt_1","data":{"object":{"id":"sub_1"}}}]}`,
		} {
			sim.FailNext(1, http.MethodGet, "/v1/events", stripesim.Fault{Reject: &stripesim.Error{Status: http.StatusOK, Body: body}})
		}
		if got, err := ResumedOrChanged(t.Context(), api, "sub_1", now); got != tc.want || err != nil || len(sim.Requests()) != 2 {
			t.Errorf("%s gave %t, %v after %d calls", name, got, err, len(sim.Requests()))
		}
	}
}

func TestEvents_ThatCannotBeReadAreAnError(t *testing.T) {
	t.Parallel()
	sim, api, now := setup(t)
	const page = `{"data":[{"id":"evt_1","data":{"object":{"id":1}}}]}`
	sim.FailNext(2, http.MethodGet, "/v1/events", stripesim.Fault{Reject: &stripesim.Error{Status: http.StatusOK, Body: page}})
	_, searchErr := ResumedOrChanged(t.Context(), api, "sub_1", now)
	_, _, scanErr := NewScan(0, true).Read(t.Context(), api, Part{Events: true}, false)
	if !errors.Is(searchErr, stripeapi.ErrUnexpectedAnswer) || !errors.Is(scanErr, stripeapi.ErrUnexpectedAnswer) {
		t.Errorf("the search gave %v, and the scan %v", searchErr, scanErr)
	}
}
