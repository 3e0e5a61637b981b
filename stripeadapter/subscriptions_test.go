package stripeadapter

import (
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// customersSubscription adds s as a new customer's.
func (w *world) customersSubscription(s stripesim.Subscription) string {
	s.Customer = w.Sim.AddCustomer(stripesim.Customer{})
	return w.Sim.AddSubscription(s)
}

// soleSubscription reads a customer's only subscription in both ways, which must agree.
func (r *replica) soleSubscription(id string, customer string) contract.Subscription {
	r.t.Helper()
	// The list goes first, so that it finds no product's name in the cache.
	listed := as[contract.Transactions](r.listTransactions(customer))
	got := as[contract.Subscription](r.getSubscription(id))
	wantField(r.t, "list_transactions", listed.Subscriptions, []contract.Subscription{got})
	return got
}

func (w *world) readSubscription(t *testing.T, id string) contract.Subscription {
	t.Helper()
	return w.newReplica(t).soleSubscription(id, w.Sim.Subscription(id).Customer)
}

func TestSubscriptionPhase(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	end := w.Ago(-10 * day)
	for name, tc := range map[string]struct {
		subscription stripesim.Subscription
		phase        contract.Phase
		ending       bool
	}{
		"trialing":                        {stripesim.Subscription{Status: "trialing"}, "trial", false},
		"active":                          {stripesim.Subscription{}, "active", false},
		"incomplete":                      {stripesim.Subscription{Status: "incomplete"}, "past_due", false},
		"incomplete_expired":              {stripesim.Subscription{Status: "incomplete_expired"}, "expired", false},
		"past_due":                        {stripesim.Subscription{Status: "past_due"}, "past_due", false},
		"unpaid":                          {stripesim.Subscription{Status: "unpaid"}, "past_due", false},
		"paused":                          {stripesim.Subscription{Status: "paused"}, "paused", false},
		"canceled":                        {stripesim.Subscription{Status: "canceled"}, "canceled", false},
		"collection paused":               {stripesim.Subscription{PauseCollection: "void"}, "paused", false},
		"canceled with collection paused": {stripesim.Subscription{Status: "canceled", PauseCollection: "void"}, "canceled", false},
		"flagged to end":                  {stripesim.Subscription{CancelAtPeriodEnd: true}, "active", true},
		"ended as flagged":                {stripesim.Subscription{Status: "canceled", CancelAtPeriodEnd: true}, "canceled", false},
		"dated by the portal to end":      {stripesim.Subscription{CancelAt: end}, "active", true},
		"dated to end in a later period":  {stripesim.Subscription{CancelAt: end.Add(day)}, "active", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tc.subscription.PeriodEnd = end
			got := w.readSubscription(t, w.customersSubscription(tc.subscription))
			wantField(t, "phase", got.Phase, tc.phase)
			wantField(t, "cancel_at_period_end", got.CancelAtPeriodEnd, tc.ending)
			periodEnd := contract.TimeOf(end)
			if tc.phase == contract.PhaseCanceled || tc.phase == contract.PhaseExpired {
				periodEnd = 0
			}
			wantField(t, "current_period_end", got.CurrentPeriodEnd, periodEnd)
		})
	}
}

func TestSubscriptionInAnUnknownStatusFailsTheRead(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.getSubscription(w.customersSubscription(stripesim.Subscription{Status: "dormant"})).want("internal_error")
}

func TestSubscriptionCancelledInThePortal(t *testing.T) {
	t.Parallel()
	w := newWorld(t, merchantChooses(func(o *mapping.Options) { o.AttributeKeys = []string{"seats"} }))
	price := w.Sim.AddPrice(stripesim.Price{
		ID: "pro_quarterly", Product: w.Sim.AddProduct(stripesim.Product{Name: "Pro (quarterly)"}), Amount: 4900, Currency: "eur", IntervalCount: 3,
	})
	created, end := w.Ago(day), w.Ago(-80*day)
	id := w.customersSubscription(stripesim.Subscription{Price: price, Created: created, PeriodEnd: end, Metadata: map[string]string{"seats": "3"}})
	charge := w.Sim.Invoice(w.Sim.AddInvoice(stripesim.Invoice{Subscription: id, BillingReason: "subscription_create", Created: created})).Charge
	w.Sim.CancelSubscription(id, true)

	amount := contract.Money{AmountMinor: 4900, Currency: "EUR"}
	want := contract.Subscription{
		SubscriptionRef: id, CustomerRef: w.Sim.Subscription(id).Customer, Phase: "active", CancelAtPeriodEnd: true,
		CurrentPeriodEnd: contract.TimeOf(end), BillingInterval: &contract.Interval{Unit: "month", Count: 3}, PlanRef: &price,
		CreatedAt: contract.TimeOf(created), LastCharge: &contract.LastCharge{TransactionRef: charge, At: contract.TimeOf(created), Amount: amount},
		CanceledAt: contract.TimeOf(w.Now()), Price: &amount, PlanName: new("Pro (quarterly)"),
		Attributes: contract.Attributes{
			"stripe_status": contract.Text("active"), "scheduled": contract.Flag(false), "metered": contract.Flag(false),
			"multi_item": contract.Flag(false), "seats": contract.Text("3"), "mixed_intervals": contract.Flag(false),
			"quantity": contract.Number(1), "ends_at": contract.Text("2027-01-03T09:00:00Z"),
		},
	}
	wantField(t, "while it runs out", w.readSubscription(t, id), want)
	wantField(t, "charge_type of a first payment", as[contract.Transaction](w.getTransaction(charge)).ChargeType, nil)

	w.Sim.EndSubscription(id)
	want.Phase, want.CancelAtPeriodEnd, want.CurrentPeriodEnd, want.EndedAt = "canceled", false, 0, contract.TimeOf(end)
	want.Attributes["stripe_status"] = contract.Text("canceled")
	wantField(t, "once it has", w.readSubscription(t, id), want)
}

func TestSubscriptionRenewals(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	weekly := w.Sim.AddPrice(stripesim.Price{Interval: "week"})
	for name, tc := range map[string]struct {
		trial  bool
		cycles int
		then   stripesim.Invoice // one more, after the last cycle
		want   int
	}{
		"five years of weeks":           {cycles: 260, then: stripesim.Invoice{Status: "draft"}, want: 260},
		"the end of a trial is none":    {trial: true, cycles: 1, then: stripesim.Invoice{Status: "open"}, want: 0},
		"those after a trial":           {trial: true, cycles: 4, then: stripesim.Invoice{Status: "void"}, want: 3},
		"a free cycle is one":           {cycles: 2, then: stripesim.Invoice{Free: true}, want: 3},
		"so is one paid outside Stripe": {cycles: 2, then: stripesim.Invoice{OutOfBand: true}, want: 3},
		"a change of plan is not":       {cycles: 2, then: stripesim.Invoice{Free: true, BillingReason: "subscription_update"}, want: 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := stripesim.Subscription{Price: weekly, PeriodStart: w.Ago(3 * day)}
			if tc.trial {
				s.TrialEnd = s.PeriodStart
			}
			id := w.customersSubscription(s)
			charges := w.Sim.AddRenewals(id, tc.cycles)
			tc.then.Subscription = id
			w.Sim.AddInvoice(tc.then)

			got := w.readSubscription(t, id)
			wantField(t, "renewal_count", got.RenewalCount, tc.want)
			wantField(t, "last_charge", got.LastCharge, &contract.LastCharge{
				TransactionRef: charges[len(charges)-1], At: contract.TimeOf(s.PeriodStart), Amount: usdMinor(1999),
			})
			wantField(t, "has trial_end", got.TrialEnd != 0, tc.trial)
		})
	}
}

func TestSubscriptionsOfOneCustomerKeepTheirOwnInvoices(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	customer := w.Sim.AddCustomer(stripesim.Customer{})
	want, got := map[string]int{}, map[string]int{}
	for _, renewals := range []int{0, 2, 120} {
		id := w.Sim.AddSubscription(stripesim.Subscription{Customer: customer})
		w.Sim.AddRenewals(id, renewals)
		want[id] = renewals
	}
	w.Sim.AddInvoice(stripesim.Invoice{Customer: customer})
	for _, s := range as[contract.Transactions](w.listTransactions(customer)).Subscriptions {
		got[s.SubscriptionRef] = s.RenewalCount
	}
	wantField(t, "renewals", got, want)
}

func TestManyOldSubscriptionsCostNoCallEach(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	customer := w.Sim.AddCustomer(stripesim.Customer{})
	want, got := map[string]string{}, map[string]string{}
	for i := range contract.MaxListed {
		created := w.Ago(time.Duration(100+i) * day)
		id := w.Sim.AddSubscription(stripesim.Subscription{Customer: customer, Created: created, Status: "canceled"})
		want[id] = w.Sim.Invoice(w.Sim.AddInvoice(stripesim.Invoice{Subscription: id, BillingReason: "subscription_create", Created: created})).Charge
	}
	for range 70 { // which put those invoices on two pages
		w.Sim.AddInvoice(stripesim.Invoice{Customer: customer})
	}
	for range 30 {
		w.Sim.AddCharge(stripesim.Charge{Customer: customer})
	}
	w.Sim.ResetRequests()
	for _, s := range as[contract.Transactions](w.listTransactions(customer)).Subscriptions {
		got[s.SubscriptionRef] = s.LastCharge.TransactionRef
	}
	wantField(t, "last charges", got, want)
	for _, call := range w.Sim.Requests() {
		if strings.HasPrefix(call.Path, "/v1/charges/") {
			t.Fatalf("the list read %s alone", call.Path)
		}
	}
}

func TestSubscriptionHasAPriceOnlyIfItIsPlain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	item := func(p stripesim.Price, quantity int64) stripesim.Item {
		return stripesim.Item{Price: w.Sim.AddPrice(p), Quantity: quantity}
	}
	plain := item(stripesim.Price{}, 1)
	for name, tc := range map[string]struct {
		items    []stripesim.Item
		currency string
		price    *contract.Money
		flag     string // the attribute that is true
	}{
		"plain":                    {items: []stripesim.Item{plain}, price: new(usdMinor(1999))},
		"plain, in ISK":            {items: []stripesim.Item{item(stripesim.Price{Amount: 99000, Currency: "isk"}, 1)}, price: &contract.Money{AmountMinor: 990, Currency: "ISK"}},
		"three seats":              {items: []stripesim.Item{item(stripesim.Price{}, 3)}},
		"tiered":                   {items: []stripesim.Item{item(stripesim.Price{Tiered: true}, 1)}},
		"under a cent":             {items: []stripesim.Item{item(stripesim.Price{Decimal: "0.25"}, 1)}},
		"by the package":           {items: []stripesim.Item{item(stripesim.Price{DivideBy: 10}, 1)}},
		"billed in other currency": {items: []stripesim.Item{plain}, currency: "eur"},
		"metered":                  {items: []stripesim.Item{item(stripesim.Price{Metered: true}, 1)}, flag: "metered"},
		"with an add-on":           {items: []stripesim.Item{plain, item(stripesim.Price{}, 1)}, flag: "multi_item"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := w.readSubscription(t, w.customersSubscription(stripesim.Subscription{Items: tc.items, Currency: tc.currency}))
			wantField(t, "price", got.Price, tc.price)
			wantField(t, "plan_ref", got.PlanRef, &tc.items[0].Price)
			for _, flag := range []string{"metered", "multi_item"} {
				wantField[contract.Attribute](t, flag, got.Attributes[flag], contract.Flag(flag == tc.flag))
			}
		})
	}
}
