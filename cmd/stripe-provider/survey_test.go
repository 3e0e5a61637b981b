package main

import (
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"stripe-provider/internal/setup/survey"
	"stripe-provider/internal/stripesim"
)

func TestSurvey_ItsLinesServeWhatItSays(t *testing.T) {
	sim := stripesim.New(stripesim.Options{})
	stripe := httptest.NewServer(sim)
	defer stripe.Close()
	env := []string{"STRIPE_API_KEY=rkcs_test_1", "STRIPE_API_BASE=" + stripe.URL, "STRIPE_RATE_LIMIT=0"}
	setEnv(t, env...)
	cli(t, words("survey"), 0, "Reading the account in test mode", "no paid charge")

	payer := sim.AddCustomer(stripesim.Customer{})
	sim.AddGuestOrder("ann@example.com", stripesim.Charge{Transfer: true, Metadata: map[string]string{"Order #": "1001"}})
	sim.AddRenewals(sim.AddSubscription(stripesim.Subscription{Customer: payer, Scheduled: true}), 1)
	sim.AddUnpaidRenewal(sim.AddSubscription(stripesim.Subscription{Customer: sim.AddCustomer(stripesim.Customer{})}), stripesim.Declined)
	sim.AddSubscription(stripesim.Subscription{Customer: payer, Price: sim.AddPrice(stripesim.Price{Metered: true})})
	report := func() (r survey.Report) {
		if err := json.Unmarshal([]byte(cli(t, words("survey --json"), 0)), &r); err != nil {
			t.Fatal(err)
		}
		return r
	}
	before := report()
	text := strings.TrimSpace(cli(t, words("survey"), 0))
	setEnv(t, append(env, strings.Split(text[strings.LastIndex(text, "\n\n")+2:], "\n")...)...)
	after := report()
	if diff := cmp.Diff(before.WithLines, after.Tallies); diff != "" || len(after.Causes)+len(after.Lines) > 0 || after.OrderRefs.Shown.Percent != 100 {
		t.Errorf("after pasting %v: %+v\n%s", before.Lines, after, diff)
	}

	sim.RevokeKey()
	cli(t, words("survey"), 1, "401", "doctor")
}
