package moneycheck

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit"
)

const day = 24 * time.Hour

// opening is early in its month, so that adding months to it never overflows one.
var opening = time.Date(2026, time.January, 5, 9, 0, 0, 0, time.UTC)

// account is a Stripe account with one customer, built from a seed.
type account struct {
	random   *rand.Rand
	clock    testkit.Clock
	sim      *stripesim.Sim
	settings settings
	history  []string

	currency     string
	customer     string
	subscription string
	prices       map[string]stripesim.Price     // by id
	usage        map[time.Time]int64            // by the start of its period
	disputes     map[string][]stripesim.Dispute // by charge
	// paysFor is the invoice that paid for the time that a proration is of, by the proration's id.
	paysFor map[string]string
}

func newAccount(seed uint64) *account {
	a := &account{
		random:   rand.New(rand.NewPCG(seed, 0)),
		prices:   map[string]stripesim.Price{},
		usage:    map[time.Time]int64{},
		disputes: map[string][]stripesim.Dispute{},
		paysFor:  map[string]string{},
	}
	a.clock.Set(opening)
	a.sim = stripesim.New(stripesim.Options{Now: a.clock.Now})
	a.settings = a.chooseSettings()
	a.currency = pick(a, "usd", "usd", "jpy")
	a.note("seed %d, in %s, settings %+v", seed, a.currency, a.settings)
	a.customer = a.sim.AddCustomer(stripesim.Customer{Currency: a.currency})
	a.sim.SetCancelStopsOtherInvoices(a.oneIn(2))
	a.subscribe()
	return a
}

func (a *account) note(format string, args ...any) {
	a.history = append(a.history, a.clock.Now().Format("  2006-01-02 15:04  ")+fmt.Sprintf(format, args...))
}

func (a *account) oneIn(n int) bool { return a.random.IntN(n) == 0 }

func pick[T any](a *account, choices ...T) T { return choices[a.random.IntN(len(choices))] }

// partOf returns an amount from 1 to whole, and often the whole or half of it.
func (a *account) partOf(whole int64) int64 {
	return pick(a, whole, (whole+1)/2, 1+a.random.Int64N(whole))
}

func (a *account) addPrice(p stripesim.Price) string {
	p.Currency = a.currency
	id := a.sim.AddPrice(p)
	a.prices[id] = p
	return id
}

func (a *account) subscribe() {
	plan := stripesim.Price{Amount: pick[int64](a, 1000, 4999, 24000), Interval: pick(a, "month", "month", "month", "year"), IntervalCount: 1}
	prices := []stripesim.Price{plan}
	switch a.random.IntN(8) {
	case 0:
		prices = append(prices, stripesim.Price{Amount: 500, Interval: "month", IntervalCount: pick(a, 1, 3, 12)})
	case 1:
		prices = append(prices, stripesim.Price{Amount: 500, Interval: pick(a, "month", "year"), IntervalCount: 1})
	case 2:
		prices = append(prices, stripesim.Price{Amount: 1, Interval: plan.Interval, IntervalCount: 1, Metered: true})
	}
	sub := stripesim.Subscription{Customer: a.customer, Scheduled: a.oneIn(8), SendInvoice: a.oneIn(10)}
	var described []string
	for _, p := range prices {
		sub.Items = append(sub.Items, stripesim.Item{Price: a.addPrice(p)})
		described = append(described, fmt.Sprintf("%d each %d %s metered=%t", p.Amount, p.IntervalCount, p.Interval, p.Metered))
	}
	first := stripesim.Invoice{BillingReason: "subscription_create"}
	switch a.random.IntN(20) {
	case 0, 1, 2:
		sub.TrialEnd, first.Free = opening.Add(14*day), true
	case 3:
		sub.Status, first.Status = "incomplete", "open"
	case 4:
		sub.Status, first.Free = "paused", true
	}
	a.subscription = a.sim.AddSubscription(sub)
	first.Subscription = a.subscription
	a.sim.AddInvoice(first)
	a.note("subscribe to %q: %s, scheduled=%t, send_invoice=%t", described, a.sub().Status, sub.Scheduled, sub.SendInvoice)
}

func (a *account) sub() stripesim.Subscription { return a.sim.Subscription(a.subscription) }

func (a *account) ended() bool { return !a.sub().EndedAt.IsZero() }

func (a *account) metered() bool {
	return slices.ContainsFunc(a.sub().Items, func(i stripesim.Item) bool { return a.prices[i.Price].Metered })
}

func (a *account) wait(d time.Duration) {
	a.clock.Advance(d)
	a.sim.RunBilling(a.clock.Now())
}

// letTimePass often stops just after a renewal, while its invoice is a draft or being retried.
func (a *account) letTimePass() {
	toRenewal := max(a.sub().PeriodEnd.Sub(a.clock.Now()), 0)
	a.wait(pick(a, time.Minute, time.Minute, 2*day, 9*day, toRenewal+20*time.Minute, toRenewal+day, toRenewal+day, toRenewal+12*day))
}

// addHistory adds up to n billing events to the account's history, with time between them.
func (a *account) addHistory(n int) {
	for range a.random.IntN(n + 1) {
		a.letTimePass()
		pick(a, billingEvents...)(a)
	}
}

func where[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(items, func(item T) bool { return !keep(item) })
}

func (a *account) charges(status string) []stripesim.Charge {
	return where(a.sim.Charges(a.customer), func(c stripesim.Charge) bool { return c.Status == status })
}

func (a *account) invoices(status string) []stripesim.Invoice {
	return where(a.sim.Invoices(a.customer), func(in stripesim.Invoice) bool { return in.Status == status })
}

func (a *account) processing(in stripesim.Invoice) bool {
	return in.Charge != "" && a.sim.Charge(in.Charge).Status == "pending"
}
