package stripeadapter

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// A read that decides nothing costs time, and may need a permission that the API key lacks.
func TestCheck_ReadsOnlyWhatDecides(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var (
		atOnce  = contract.Mutation{Kind: contract.KindCancel, TargetRef: w.subscription()}
		later   = contract.Mutation{Kind: contract.KindCancel, TargetRef: w.subscription(), AtPeriodEnd: true}
		grouped = contract.Mutation{Kind: contract.KindRefund, TargetRef: w.customersCharge(stripesim.Charge{TransferGroup: "order_1"})}
		legacy  = contract.Mutation{Kind: contract.KindRefund, TargetRef: w.customersCharge(stripesim.Charge{Legacy: true, Capture: stripesim.Uncaptured})}
	)
	for name, tc := range map[string]struct {
		check   idem.Check
		options mapping.Options
		want    string
	}{
		"open invoices are kept":   {idem.Check{Request: later}, mapping.Options{OpenInvoices: mapping.KeepOpenInvoices}, "subscriptions"},
		"usage is forgiven":        {idem.Check{Request: atOnce, Sending: true}, mapping.Options{MeteredCancel: mapping.ForgiveUsage}, "invoices subscriptions"},
		"other invoices are kept":  {idem.Check{Request: atOnce, Sending: true}, mapping.Options{OpenInvoices: mapping.KeepOpenInvoices}, "invoiceitems subscriptions"},
		"no resend follows":        {idem.Check{Request: atOnce, Retry: true}, mapping.Options{}, "subscriptions"},
		"the platform pays":        {idem.Check{Request: grouped}, mapping.Options{ConnectRefunds: mapping.PlatformPays}, "charges refunds"},
		"it has no payment intent": {idem.Check{Request: legacy}, mapping.Options{}, "charges refunds"},
	} {
		r := w.newReplica(t, merchantChooses(func(o *mapping.Options) { *o = tc.options }))
		w.Sim.ResetRequests()
		if _, err := r.adapter.account.Check(t.Context(), tc.check); err != nil {
			t.Fatal(err)
		}
		var read []string
		for _, call := range w.Sim.Requests() {
			read = append(read, strings.Split(call.Path, "/")[2])
		}
		slices.Sort(read)
		wantField(t, name, strings.Join(read, " "), tc.want)
	}
}

func TestCheck_FindsNothingWhenOneOfItsReadsFails(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ended := w.subscription()
	w.Sim.CancelSubscription(ended, false)
	for fails, request := range map[string]contract.Mutation{
		"/v1/invoiceitems": {Kind: contract.KindCancel, TargetRef: w.subscription()},
		"/v1/events":       {Kind: contract.KindCancel, TargetRef: ended},
		"/v1/invoices":     {Kind: contract.KindCancel, TargetRef: w.subscription()},
		"payment_intent":   {Kind: contract.KindRefund, TargetRef: w.customersCharge(stripesim.Charge{Capture: stripesim.Uncaptured})},
	} {
		w.Sim.Intercept(func(r stripesim.Request) stripesim.Fault {
			if r.Method == http.MethodGet && (r.Path == fails || r.Form.Get("expand[0]") == fails) {
				return stripesim.BadGateway()
			}
			return stripesim.Fault{}
		})
		found, err := w.adapter.account.Check(t.Context(), idem.Check{Key: "K", Request: request, Now: w.Now(), Retry: true, Sending: true})
		if err == nil || errors.Is(err, parallel.ErrPanic) {
			t.Errorf("without %s it found %+v, %v", fails, found, err)
		}
	}
}
