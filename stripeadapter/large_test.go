package stripeadapter

import (
	"fmt"
	"strings"
	"testing"

	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripesim"
)

func TestLargeAnswers_AreReadInSmallerPages(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	metadata := map[string]string{}
	for i := range 50 { // as much as Stripe allows
		metadata[fmt.Sprint("key", i)] = strings.Repeat("x", 500)
	}
	for range stripeapi.PageSize {
		w.Sim.AddRefund(stripesim.Refund{Charge: w.Sim.AddCharge(stripesim.Charge{Metadata: metadata}), Metadata: metadata})
	}
	w.Sim.ResetRequests()
	refunds, err := w.adapter.account.api.Refunds("", "data.charge").All(t.Context(), stripeapi.Span{})
	if calls := w.Sim.Requests(); err != nil || len(refunds) != stripeapi.PageSize || calls[1].Form.Get("limit") != "25" {
		t.Errorf("got %d refunds in %d calls, %v", len(refunds), len(calls), err)
	}
}
