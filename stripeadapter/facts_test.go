package stripeadapter

import (
	"fmt"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

func TestTransactionTellsWhatTheGuardsWillSee(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	attribute := func(charge, name string) contract.Attribute { return w.soleTransaction(charge).Attributes[name] }
	for want, charges := range map[contract.Flag][]stripesim.Charge{
		true: {{Transfer: true}, {ApplicationFee: 100}}, false: {{}, {TransferGroup: "order_1"}},
	} {
		for _, c := range charges {
			wantField[contract.Attribute](t, "connect", attribute(w.customersCharge(c), "connect"), want)
		}
	}

	charge := w.customersCharge(stripesim.Charge{Amount: 500000, Currency: "ugx", Created: w.Ago(9 * day)})
	wantField(t, "dispute_status with none", attribute(charge, "dispute_status"), nil)
	for i, status := range []string{"warning_closed", "won", "needs_response"} {
		w.Sim.AddDispute(stripesim.Dispute{Charge: charge, Status: status, Created: w.Ago(time.Duration(3-i) * day)})
		wantField[contract.Attribute](t, "dispute_status", attribute(charge, "dispute_status"), contract.Text(status))
	}
	for status, amount := range map[string]int64{"pending": 1000, "requires_action": 200, "succeeded": 4000, "failed": 8000} {
		w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: amount, Status: status})
	}
	wantField[contract.Attribute](t, "pending_refund_minor", attribute(charge, "pending_refund_minor"), contract.Number(12))
}

func TestCustomerTellsOfGuardsAndCredit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for want, c := range map[string]stripesim.Customer{
		"false false 21600": {Balance: -21600, Currency: "usd"},
		"true false 0":      {Balance: 500, Currency: "usd", Metadata: map[string]string{"Chargeless_Hold": "yes"}},
		"false true 500":    {Balance: -5, Currency: "mga", Metadata: map[string]string{"chargeless_hold": "no", "chargeless_restricted": "true"}},
	} {
		got := as[contract.Customer](w.getCustomer(w.Sim.AddCustomer(c))).Attributes
		wantField(t, "on_hold, restricted and credit_balance_minor", fmt.Sprint(got["on_hold"], got["restricted"], got["credit_balance_minor"]), want)
	}
}

func TestSubscriptionTellsOfMixedIntervals(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	items := []stripesim.Item{{Price: w.Sim.AddPrice(stripesim.Price{Interval: "year"})}, {Price: w.Sim.AddPrice(stripesim.Price{})}}
	got := w.readSubscription(t, w.customersSubscription(stripesim.Subscription{Items: items}))
	wantField[contract.Attribute](t, "mixed_intervals", got.Attributes["mixed_intervals"], contract.Flag(true))
}

func TestProductTypeIsLookedForWhereAnOrderIs(t *testing.T) {
	t.Parallel()
	w := newWorld(t, merchantChooses(func(o *mapping.Options) { o.ProductTypeKey = "kind" }))
	kind := func(value string) map[string]string { return map[string]string{"kind": value} }
	for want, c := range map[string]stripesim.Charge{
		"ebook": {Metadata: kind("ebook"), IntentMetadata: kind("course")}, "course": {IntentMetadata: kind("course")}, "plan": {},
	} {
		charge := w.customersCharge(c)
		w.Sim.AddInvoice(stripesim.Invoice{Charge: charge, Metadata: kind("plan")})
		wantField(t, "product_type", w.soleTransaction(charge).ProductType, &want)
	}
	wantField(t, "product_type with none", w.soleTransaction(w.charge(100)).ProductType, nil)
}

func TestLinkHasNoLastFourDigits(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	link, card := w.customersCharge(stripesim.Charge{Brand: "link"}), w.customersCharge(stripesim.Charge{Last4: "0000"})
	wantField(t, "card_last4", w.soleTransaction(link).CardLast4, nil)
	w.wantFound(`{"card_last4":"0000"}`, w.Sim.Charge(card).Customer)
}

func TestFreeDaysAreNotATrial(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ trial, classic bool }{
		"with no trial": {}, "after a real trial": {trial: true},
		"classic, with no trial": {classic: true}, "classic, after a real trial": {trial: true, classic: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, trial := newWorld(t), tc.trial
			s, cycles := stripesim.Subscription{PeriodStart: w.Ago(3 * day), ClassicBilling: tc.classic}, 5
			if trial {
				s.TrialEnd, cycles = s.PeriodStart, 6
			}
			id := w.customersSubscription(s)
			charges := w.Sim.AddRenewals(id, cycles)
			s = w.Sim.Subscription(id)
			w.Sim.AddInvoice(stripesim.Invoice{Subscription: id, BillingReason: "subscription_create", Created: s.Created, Free: trial})

			check := func(when string, renewals int) {
				got := w.readSubscription(t, id)
				wantField(t, "phase "+when, got.Phase, contract.PhaseActive)
				wantField(t, "renewal_count "+when, got.RenewalCount, renewals)
				wantField(t, "has trial_end "+when, got.TrialEnd != 0, trial)
				if trial {
					wantField(t, "trial_end "+when, got.TrialEnd, contract.TimeOf(s.TrialEnd))
				}
				wantField(t, "the first cycle is a renewal "+when, as[contract.Transaction](w.getTransaction(charges[0])).ChargeType != nil, !trial)
				listed := 0
				for _, transaction := range as[contract.Transactions](w.listTransactions(s.Customer)).Transactions {
					if transaction.ChargeType != nil {
						listed++
					}
					wantField(t, "charge_type read alone "+when, as[contract.Transaction](w.getTransaction(transaction.TransactionRef)).ChargeType, transaction.ChargeType)
				}
				wantField(t, "renewals listed "+when, listed, renewals)
			}
			check("before", 5)
			w.Sim.GiveFreeDays(id, w.Ago(-40*day))
			check("during the free days", 5)
			w.Advance(41 * day)
			w.Sim.RunBilling(w.Now())
			check("after the next payment", 6)
		})
	}
}

func TestAnExtendedTrialIsStillATrial(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	id := w.customersSubscription(stripesim.Subscription{Created: w.Ago(5 * day), TrialEnd: w.Ago(-9 * day), ClassicBilling: true})
	w.Sim.GiveFreeDays(id, w.Ago(-60*day))
	wantField(t, "phase", w.readSubscription(t, id).Phase, contract.PhaseTrial)
	w.Advance(61 * day)
	w.Sim.RunBilling(w.Now())
	got := w.readSubscription(t, id)
	wantField(t, "renewal_count", got.RenewalCount, 0)
	wantField(t, "charge_type", as[contract.Transaction](w.getTransaction(got.LastCharge.TransactionRef)).ChargeType, nil)
}

func TestDeclinesGiveWayToPayments(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		payments, declines int
		declinedAgo        time.Duration
		noSearch           bool
	}{
		"sixty since the one payment":   {1, 60, day, false},
		"more than a page":              {3, 130, day, false},
		"beside fifty payments":         {55, 70, day, false},
		"all too new for Search":        {3, 230, time.Minute, false},
		"on an account that lacks that": {3, 230, day, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, func(s *settings) { s.sim.NoSearch, s.sim.SearchLag = tc.noSearch, time.Hour })
			customer := w.Sim.AddCustomer(stripesim.Customer{})
			add := func(n int, status string, newest time.Duration) (ids []string) {
				for i := range n {
					ids = append(ids, w.Sim.AddCharge(stripesim.Charge{Customer: customer, Status: status, Created: w.Ago(newest + time.Duration(i)*time.Second)}))
				}
				return ids
			}
			declines := add(tc.declines, "failed", tc.declinedAgo)
			payments := add(tc.payments, "succeeded", tc.declinedAgo+5*time.Minute)[:min(tc.payments, 50)]
			wantField(t, "listed", refsOf(as[contract.Transactions](w.listTransactions(customer)).Transactions), append(declines[:50-len(payments)], payments...))
		})
	}
}
