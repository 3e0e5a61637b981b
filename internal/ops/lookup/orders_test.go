package lookup

import (
	"testing"
	"time"

	"stripe-provider/internal/ops/report"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/shoptest"
	"stripe-provider/internal/watcher"
	"stripe-provider/mapping"
)

func TestFindAndTheReportAgreeOnAnOrderInCheckout(t *testing.T) {
	t.Parallel()
	opened := shoptest.OpenOn(t, nil, func(o *mapping.Options) {
		o.OrderRefSources = []mapping.OrderSource{mapping.FromCheckout, mapping.FromReceiptNumber}
	})
	s, since := shopOf(t, opened), opened.Now().Add(-time.Minute)
	imported := s.Sim.AddCustomer(stripesim.Customer{ID: "Xq7TfLm2aBcD9"})
	orders := map[string]string{"guest": "A-1", "first": "A-2", "second": "1234-5678"}
	for key, order := range orders {
		c, session := stripesim.Charge{Customer: imported, ReceiptNumber: order}, stripesim.CheckoutSession{}
		if key == "guest" {
			c.Customer = ""
		}
		if key != "second" {
			c.ReceiptNumber, session.Metadata = "1234-5678", map[string]string{"order_id": order}
		}
		session.Charge = s.Sim.AddCharge(c)
		s.Sim.AddCheckoutSession(session)
		s.Refund(key, session.Charge, 100)
	}
	s.Advance(2 * time.Hour)
	for range 2 {
		_, err := watcher.NewCheckoutIndex(s.Ledger, s.Account.Client(), s.Mapping).Step(t.Context())
		s.Must(err)
	}

	built := report.Build(t.Context(), report.Config{Ledger: s.Ledger, Tasks: opened.Tasks, Stripe: s.Account.Client(), Mapping: s.Mapping},
		report.Period{Since: since, Until: opened.Now(), Zone: time.UTC}, opened.Now())
	if len(built.Rows) != len(orders) {
		t.Fatalf("got %+v", built)
	}
	for _, row := range built.Rows {
		if stories := s.wantKeys(orders[row.Key], row.Key).Operations; row.Order != orders[row.Key] || len(stories) == 0 || stories[0].Order != row.Order {
			t.Errorf("%s is reported with the order %q, and found as %+v", row.Key, row.Order, stories)
		}
	}
	s.wantKeys("a-1", "guest")
	s.wantKeys(imported, "first", "second")
}
