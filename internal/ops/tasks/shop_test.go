package tasks_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/tasks"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/shoptest"
	"stripe-provider/mapping"
)

const day = 24 * time.Hour

var ann = audit.Actor{Name: "ann", Via: "command"}

type shop struct {
	*shoptest.Shop
	t *testing.T
}

func openShop(t *testing.T, settings ...func(*mapping.Options)) shop {
	t.Helper()
	t.Parallel()
	s := shop{shoptest.OpenOn(t, nil, settings...), t}
	s.Follow()
	return s
}

// refuse has a pause refuse a refund, some minutes after whatever came before.
func (s shop) refuse(key, charge string, amount int64) {
	s.t.Helper()
	s.Advance(5 * time.Minute)
	s.Must(s.Ledger.SetPaused(s.t.Context(), true))
	s.Refund(key, charge, amount)
	s.Must(s.Ledger.SetPaused(s.t.Context(), false))
}

// hold has a customer's hold refuse a refund.
func (s shop) hold(key, charge string, amount int64) {
	s.t.Helper()
	customer := s.Sim.Charge(charge).Customer
	s.Sim.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": "true"})
	s.Refund(key, charge, amount)
	s.Sim.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": ""})
}

// reverse makes a refund that then comes back.
func (s shop) reverse(key, charge, reason string) {
	s.t.Helper()
	s.Sim.FailRefund(s.Refund(key, charge, 100).ProcessorRef, reason)
	s.Poll(key)
}

func (s shop) card() string { return s.Charge(stripesim.Charge{}) }

func (s shop) subscription(sub stripesim.Subscription) string {
	sub.Customer = s.Sim.AddCustomer(stripesim.Customer{})
	return s.Sim.AddSubscription(sub)
}

func (s shop) renewal() stripesim.Charge {
	return s.Sim.Charge(s.Sim.AddRenewals(s.subscription(stripesim.Subscription{Created: s.Ago(40 * day)}), 1)[0])
}

func (s shop) byHand(charge string, amount int64) string {
	s.Advance(time.Minute)
	return s.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: amount})
}

func (s shop) setTicket(id, status, actor string) {
	s.Advance(time.Minute)
	s.Deliver("ticket.status_changed", `{"ticket":{"id":%q},"to":%q,"actor":{"kind":%q}}`, id, status, actor)
}

func (s shop) open() []tasks.Task {
	s.t.Helper()
	open, err := s.Tasks.Open(s.t.Context())
	s.Must(err)
	return open
}

// want sweeps, and checks the open tasks, each as "key kind". It returns the new alerts.
func (s shop) want(want ...string) string {
	s.t.Helper()
	alerts := strings.Join(s.Sweep(), "\n")
	var got []string
	for _, task := range s.open() {
		got = append(got, task.Key+" "+string(task.Kind()))
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("the open tasks are %q, want %q", got, want)
	}
	return alerts
}

// page is what an operation's page would say.
func (s shop) page(key string) tasks.Told {
	s.t.Helper()
	r, err := s.Ledger.Get(s.t.Context(), key)
	s.Must(err)
	return s.Tasks.Check(s.t.Context(), []idem.Record{r}, time.Minute)[0]
}

// says checks a page's verdict and texts. One that starts with "not " must be absent.
func (s shop) says(key string, verdict explain.Verdict, texts ...string) {
	s.t.Helper()
	told := s.page(key)
	if told.Verdict != verdict {
		s.t.Errorf("%s: the verdict is %s: %+v", key, told.Verdict, told.Explanation)
	}
	s.has(strings.Join([]string{told.Headline, told.Happened, told.Now, "Next step:", told.NextStep}, " "), texts...)
}

func (s shop) has(all string, texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		if absent, not := strings.CutPrefix(text, "not "); strings.Contains(all, absent) == not {
			s.t.Errorf("want %q in: %s", text, all)
		}
	}
}

func (s shop) close(key string, outcome explain.Outcome) error {
	_, err := s.Tasks.Close(s.t.Context(), ann, tasks.Closing{Key: key, Outcome: outcome, Reason: "seen to"})
	return err
}
