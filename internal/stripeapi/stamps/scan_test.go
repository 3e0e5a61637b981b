package stamps

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit"
	"stripe-provider/mapping"
)

func setup(t *testing.T) (*stripesim.Sim, *stripeapi.Client, time.Time) {
	t.Helper()
	rig := testkit.NewRig(t, testkit.Options{})
	return rig.Sim, stripeapi.New(stripeapi.Config{APIKey: "sk_test_simulated", BaseURL: rig.StripeURL}), rig.Now()
}

func addSubscription(sim *stripesim.Sim) string {
	return sim.AddSubscription(stripesim.Subscription{Customer: sim.AddCustomer(stripesim.Customer{})})
}

func answering(body string) stripesim.Fault {
	return stripesim.Fault{Reject: &stripesim.Error{Status: http.StatusOK, Body: body}}
}

func TestScan_ThatMakesNoProgressEndsWithAnError(t *testing.T) {
	t.Parallel()
	const samePage = `{"has_more":true,"data":[{"id":"evt_1","created":1792054800,"data":{"object":{}}}]}`
	for name, fault := range map[string]stripesim.Fault{
		"the cursor is rejected": stripesim.Rejected(http.StatusBadRequest, ""),
		"the cursor is ignored":  answering(samePage),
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
			if _, err := Since(t.Context(), api, now, func(int) {}); err == nil || len(sim.Requests()) > 10 {
				t.Errorf("it ended with %v, after %d calls", err, len(sim.Requests()))
			}
			var last error
			for s, reads := NewScan(now.Unix(), true), 0; last == nil && len(s.Parts) > 0 && reads < 10; reads++ {
				var rest []Part
				_, rest, last = s.Read(t.Context(), api, s.Parts[0], false)
				s.Parts = append(rest, s.Parts[1:]...)
			}
			if !errors.Is(last, stripeapi.ErrNoProgress) {
				t.Errorf("the sweep ended with %v", last)
			}
			if _, err := NewChanges(api).ResumedOrChanged(t.Context(), "sub_none", now, now); err == nil {
				t.Error("the search for a resumption did not fail")
			}
		})
	}
}

// twoEvents is a page that takes 100 s. Its older event is of a refund made at 50.
const twoEvents = `{"has_more":true,"data":[
	{"id":"evt_2","created":1100,"data":{"object":{}}},
	{"id":"evt_1","created":1000,"data":{"object":{"id":"re_1","object":"refund","created":50}}}]}`

func TestRead_SplitsOnlyALongRangeAndOnlyIfAsked(t *testing.T) {
	t.Parallel()
	rest := func(from int64) Part { return Part{Events: true, From: from, To: 1000, After: "evt_1"} }
	for _, tc := range []struct {
		from  int64
		split bool
		want  []Part
	}{
		{800, true, []Part{rest(900), {Events: true, From: 800, To: 899}}},
		{801, true, []Part{rest(801)}},
		{800, false, []Part{rest(800)}},
	} {
		sim, api, _ := setup(t)
		sim.FailNext(1, http.MethodGet, "/v1/events", answering(twoEvents))
		_, left, err := NewScan(50, true).Read(t.Context(), api, Part{Events: true, From: tc.from}, tc.split)
		if err != nil || !slices.Equal(left, tc.want) {
			t.Errorf("from %d it left %+v, %v", tc.from, left, err)
		}
		if calls := len(sim.Requests()); calls != 1 {
			t.Errorf("it made %d calls, though the list of refunds shows this one", calls)
		}
	}
}

func TestRead_ThatFailsGivesTheCauseAndKeepsItsPlace(t *testing.T) {
	t.Parallel()
	const refund = `{"id":"evt_1","created":900,"data":{"object":{"id":"re_1","object":"refund"}}}`
	pageOf := func(events ...string) stripesim.Fault {
		return answering(fmt.Sprintf(`{"has_more":true,"data":[%s]}`, strings.Join(events, ",")))
	}
	rejected := stripesim.Rejected(http.StatusBadRequest, "nope")
	for name, tc := range map[string]struct {
		page        stripesim.Fault
		after, want string
	}{
		"the first page":  {rejected, "", ""},
		"its first event": {pageOf(refund), "", ""},
		"a later event": {
			pageOf(`{"id":"evt_3","created":1001,"data":{"object":{}}}`, `{"id":"evt_2","created":1000,"data":{"object":{}}}`, refund), "evt_4", "evt_2",
		},
	} {
		sim, api, _ := setup(t)
		sim.FailNext(1, http.MethodGet, "/v1/events", tc.page)
		sim.FailNext(1, http.MethodGet, "/v1/refunds", rejected)
		_, left, err := NewScan(1, true).Read(t.Context(), api, Part{Events: true, After: tc.after}, true)
		if !stripeapi.HasVerdict(err, mapping.Rejected) || len(left) != 1 || left[0].After != tc.want {
			t.Errorf("a failure at %s left %+v, %v", name, left, err)
		}
	}
}

func TestRead_AsksForNewsOfRefundsOnlyInASweep(t *testing.T) {
	t.Parallel()
	for _, sweep := range []bool{false, true} {
		sim, api, now := setup(t)
		scan := NewScan(now.Unix(), sweep)
		old := sim.AddRefund(stripesim.Refund{
			Charge: sim.AddCharge(stripesim.Charge{}), Created: now.Add(-time.Hour), Status: "pending", Metadata: map[string]string{"chargeless_key": "K"},
		})
		sim.SetRefundStatus(old, "failed")
		_, _, err := scan.Read(t.Context(), api, scan.Parts[0], false)
		if asked := sim.Requests()[0].Form.Encode(); err != nil || strings.Contains(asked, stripeapi.ExpandFailure) != sweep {
			t.Errorf("with sweep %t it asked for %s (%v)", sweep, asked, err)
		}
		if effects, _, err := scan.Read(t.Context(), api, scan.Parts[1], false); err != nil || (len(effects) == 1) != sweep {
			t.Errorf("with sweep %t the events gave %+v (%v)", sweep, effects, err)
		}
	}
}
