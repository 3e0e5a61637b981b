package stripeadapter

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

func TestCheck_NamesTheCustomerAndWhatWasToBeCancelled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.Sim.Subscription(w.subscription())
	found, err := w.adapter.account.Check(t.Context(), idem.Check{Request: contract.Mutation{Kind: contract.KindCancel, TargetRef: s.ID, AtPeriodEnd: true}})
	if err != nil || found.Customer != s.Customer || found.Snapshot == "" {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestRefundFacts_AreWhole(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(100)
	w.Sim.AddDispute(stripesim.Dispute{Charge: charge})
	if facts, err := w.adapter.account.RefundFacts(t.Context(), charge); err != nil || len(facts.Disputes) != 1 {
		t.Errorf("got %+v, %v", facts, err)
	}
	if _, err := w.adapter.account.RefundFacts(t.Context(), "ch_none"); err == nil {
		t.Error("a missing charge has facts")
	}
}

func TestProrations_AreReadFromTheEarlierOfAnInvoiceAndItsPeriod(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const margin = 24 * 60 * 60
	customer := &stripe.Customer{ID: w.Sim.AddCustomer(stripesim.Customer{})}
	read := func(created int64, moreLines bool) error {
		w.Sim.ResetRequests()
		lines := &stripe.InvoiceLineItemList{Data: []*stripe.InvoiceLineItem{{Type: "subscription", Period: &stripe.Period{Start: margin + 20, End: 9 * margin}}}}
		lines.HasMore = moreLines
		facts := mapping.RefundFacts{}
		facts.Charge = &stripe.Charge{Customer: customer, Invoice: &stripe.Invoice{ID: "in_none", Created: created, Subscription: &stripe.Subscription{}, Lines: lines}}
		return w.adapter.account.readProrations(t.Context(), &facts)
	}
	for created, from := range map[int64]int64{margin + 10: 10, margin + 30: 20} {
		w.Must(read(created, false))
		wantField(t, "from", w.Sim.RequestsTo(http.MethodGet, "/v1/invoiceitems")[0].Form.Get("created[gte]"), fmt.Sprint(from))
	}
	if read(margin, true) == nil {
		t.Error("lines that could not be read were no error")
	}
	customer.Deleted = true
	if err := read(margin, false); err != nil || len(w.Sim.Requests()) > 0 {
		t.Errorf("a deleted customer's items were asked for: %v", err)
	}
}
