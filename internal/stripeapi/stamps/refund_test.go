package stamps

import (
	"errors"
	"net/http"
	"testing"

	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripesim"
)

func TestRefund_OfNoChargeIsNotFound(t *testing.T) {
	t.Parallel()
	sim, api, _ := setup(t)
	sim.FailNext(1, http.MethodGet, "/v1/refunds", answering(`{"id":"re_1","amount":1,"currency":"usd"}`))
	if e, err := Refund(t.Context(), api, "re_1"); !errors.Is(err, stripeapi.Refund.NotFound) {
		t.Errorf("got %+v, %v", e, err)
	}
}

func TestRefundOfEvent_WithNoMetadataIsReadAfresh(t *testing.T) {
	t.Parallel()
	sim, api, _ := setup(t)
	for want, metadata := range []map[string]string{nil, {"chargeless_key": "K"}} {
		id := sim.AddRefund(stripesim.Refund{Charge: sim.AddCharge(stripesim.Charge{}), Metadata: metadata})
		if effects, err := RefundOfEvent(t.Context(), api, &stripeapi.Event{}, Object{ID: id}); len(effects) != want || err != nil {
			t.Errorf("a refund with the metadata %v gave %+v, %v", metadata, effects, err)
		}
	}
}
