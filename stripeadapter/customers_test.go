package stripeadapter

import (
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

func TestCustomerHasAYearOfHistoryOnChargesOfAnyAge(t *testing.T) {
	t.Parallel()
	w := newWorld(t, merchantChooses(func(o *mapping.Options) { o.AttributeKeys = []string{"segment", "mobile"} }))
	at := func(ago time.Duration) contract.Time { return contract.TimeOf(w.Ago(ago)) }
	customer := w.Sim.AddCustomer(stripesim.Customer{
		Created: w.Ago(2000 * day), Email: " Ann@Example.com ", Phone: "020 7946 0958", Country: "GB", Delinquent: true,
		Metadata: map[string]string{"segment": "self_serve", "mobile": "07700 900123"},
	})
	old := w.Sim.AddCharge(stripesim.Charge{Customer: customer, Created: w.Ago(1500 * day), BillingEmail: "typed@example.com", BillingPhone: "+14155550123"})
	for i := range 450 {
		w.Sim.AddCharge(stripesim.Charge{Customer: customer, Created: w.Ago(time.Duration(i) * 3 * day)})
	}
	for amount, ago := range map[int64]time.Duration{1: day, 2: 365 * day, 3: 365*day + time.Second} {
		w.Sim.AddRefund(stripesim.Refund{Charge: old, Amount: amount, Created: w.Ago(ago)})
	}
	for i, status := range []string{"needs_response", "under_review", "won", "lost", "warning_needs_response", "warning_under_review", "warning_closed"} {
		w.Sim.AddDispute(stripesim.Dispute{Charge: old, Amount: 700, Status: status, Created: w.Ago(time.Duration(i+1) * day)})
	}
	w.Sim.AddDispute(stripesim.Dispute{Charge: old, Status: "lost", Created: w.Ago(366 * day)})
	w.Sim.AddRefund(stripesim.Refund{Charge: w.charge(100)})

	wantField(t, "customer", as[contract.Customer](w.getCustomer(customer)), contract.Customer{
		CustomerRef: customer, Emails: []string{"Ann@Example.com"}, Phones: []string{"+442079460958"},
		AccountStatus: "active", AccountCreatedAt: at(2000 * day),
		PriorRefunds: []contract.Refund{{At: at(day), Amount: usdMinor(1)}, {At: at(365 * day), Amount: usdMinor(2)}},
		PriorChargebacks: []contract.Chargeback{
			{At: at(day), Amount: usdMinor(700), Status: "open"}, {At: at(2 * day), Amount: usdMinor(700), Status: "open"},
			{At: at(3 * day), Amount: usdMinor(700), Status: "won"}, {At: at(4 * day), Amount: usdMinor(700), Status: "lost"},
		},
		Attributes: contract.Attributes{
			"guest": contract.Flag(false), "delinquent": contract.Flag(true), "segment": contract.Text("self_serve"),
			"on_hold": contract.Flag(false), "restricted": contract.Flag(false), "credit_balance_minor": contract.Number(0),
		},
	})
}

func TestCustomerHistoryKeepsTheNewestFiftyByTheirOwnDates(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	customer := w.Sim.AddCustomer(stripesim.Customer{})
	var want contract.Customer
	for i := range 55 {
		// The older the charge, the newer its refund and its chargeback.
		charge := w.Sim.AddCharge(stripesim.Charge{Customer: customer, Created: w.Ago(time.Duration(200-i) * day)})
		at := w.Ago(time.Duration(i) * day)
		w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 5, Created: at})
		w.Sim.AddDispute(stripesim.Dispute{Charge: charge, Amount: 7, Created: at})
		want.PriorRefunds = append(want.PriorRefunds, contract.Refund{At: contract.TimeOf(at), Amount: usdMinor(5)})
		want.PriorChargebacks = append(want.PriorChargebacks, contract.Chargeback{At: contract.TimeOf(at), Amount: usdMinor(7), Status: "open"})
	}
	got := as[contract.Customer](w.getCustomer(customer))
	wantField(t, "prior_refunds", got.PriorRefunds, want.PriorRefunds[:50])
	wantField(t, "prior_chargebacks", got.PriorChargebacks, want.PriorChargebacks[:50])
}

func TestDeletedCustomerIsNotFound(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	customer := w.Sim.Charge(w.charge(100)).Customer
	w.Sim.DeleteCustomer(customer)
	w.getCustomer(customer).want("not_found")
	w.listTransactions(customer).want("not_found")
}

func TestCustomerWhoseIDIsNoReferenceOwnsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, servingGuests)
	customer := w.Sim.AddCustomer(stripesim.Customer{ID: "ann@example.com", Email: "ann@example.com"})
	w.getTransaction(w.Sim.AddCharge(stripesim.Charge{Customer: customer})).want("not_found")
	w.getSubscription(w.Sim.AddSubscription(stripesim.Subscription{Customer: customer})).want("not_found")
	w.wantFound(`{"email":"ann@example.com"}`)
}

func TestGuestCharges(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.Sim.AddCharge(stripesim.Charge{
		Created: w.Ago(9 * day), BillingEmail: "gus@example.com", ReceiptEmail: "receipts@example.com", BillingPhone: "+14155550123",
		Metadata: map[string]string{"order_id": "ord_1"},
	})
	w.Sim.AddCheckoutSession(stripesim.CheckoutSession{Charge: charge})
	w.Sim.AddDispute(stripesim.Dispute{Charge: charge, Amount: 700, Status: "won"})
	other := w.Sim.AddCharge(stripesim.Charge{ReceiptEmail: "gus@example.com"})
	w.Sim.AddRefund(stripesim.Refund{Charge: other})
	guest := "guest." + charge
	queries := []string{
		`{"transaction_ref":"` + charge + `"}`, `{"customer_ref":"` + guest + `"}`, `{"order_ref":"ord_1"}`,
		`{"email":"Gus@Example.com"}`, `{"email":"gus@example.com","order_ref":"ord_1","card_last4":"4242"}`,
	}

	t.Run("are not found by default", func(t *testing.T) {
		r := w.newReplica(t)
		r.getTransaction(charge).want("not_found")
		r.getCustomer(guest).want("not_found")
		r.listTransactions(guest).want("not_found")
		r.refund("off", charge, 100).want("not_found")
		wantField(t, "refunds sent", len(w.refundsSentFor(charge)), 0)
		for _, query := range queries {
			r.wantFound(query)
		}
	})
	t.Run("are each their own customer when served", func(t *testing.T) {
		r := w.newReplica(t, servingGuests)
		r.refund("on", charge, 100).want("succeeded")
		now := contract.TimeOf(w.Now())
		wantField(t, "guest", as[contract.Customer](r.getCustomer(guest)), contract.Customer{
			CustomerRef: guest, Emails: []string{"gus@example.com"}, Phones: []string{},
			AccountStatus: "active", AccountCreatedAt: contract.TimeOf(w.Ago(9 * day)),
			PriorRefunds:     []contract.Refund{{At: now, Amount: usdMinor(100), IdempotencyKey: new("on")}},
			PriorChargebacks: []contract.Chargeback{{At: now, Amount: usdMinor(700), Status: "won"}},
			Attributes: contract.Attributes{
				"guest": contract.Flag(true), "delinquent": contract.Flag(false),
				"on_hold": contract.Flag(false), "restricted": contract.Flag(false), "credit_balance_minor": contract.Number(0),
			},
		})
		wantField(t, "owner", r.soleTransaction(charge).CustomerRef, guest)
		wantField(t, "emails of a guest with only a receipt", as[contract.Customer](r.getCustomer("guest."+other)).Emails, []string{"gus@example.com"})
		for _, query := range queries {
			r.wantFound(query, guest)
		}
		r.wantFound(`{"card_last4":"4242"}`)
		r.wantFound(`{"order_ref":"ord_1","email":"receipts@example.com"}`)
		r.wantFound(`{"order_ref":"ord_1","card_last4":"1111"}`)

		owned := "guest." + w.charge(100)
		r.getCustomer(owned).want("not_found")
		r.listTransactions(owned).want("not_found")
		r.wantFound(`{"customer_ref":"` + owned + `"}`)
	})
}
