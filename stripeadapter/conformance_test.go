package stripeadapter

import (
	"testing"
	"time"

	"stripe-provider/internal/setup/conformance"
	"stripe-provider/internal/stripesim"
)

func TestPassesTheConformanceRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) {
		s.adapter.PaymentAttempts, s.adapter.BearerTokens = true, []string{"edge-token"}
	})
	customer := w.Sim.AddCustomer(stripesim.Customer{Email: "Ann@Example.com"})
	for i := range 5 {
		w.Sim.AddCharge(stripesim.Charge{Customer: customer, Created: w.Ago(time.Duration(i+1) * day)})
	}
	w.client.Bearer = "edge-token"

	report, err := conformance.Run(t.Context(), conformance.Config{
		Client: w.client, Sandbox: true, Customer: customer,
		Transaction:  w.Sim.AddCharge(stripesim.Charge{Customer: customer}),
		Subscription: w.Sim.AddSubscription(stripesim.Subscription{Customer: customer}),
	}, nil)
	// Only the two rules that need Chargeless's own schemas are skipped.
	if err != nil || report.Failed+report.Warned > 0 || report.Skipped != 2 {
		t.Fatalf("%v\n%s", err, report)
	}
}
