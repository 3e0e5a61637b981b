package stripeadapter

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"stripe-provider/contract"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// refundsSentFor is the parameters of each request to refund a charge.
func (w *world) refundsSentFor(charge string) []url.Values {
	var sent []url.Values
	for _, r := range w.Sim.RequestsTo(http.MethodPost, "/v1/refunds") {
		if r.Form.Get("charge") == charge {
			sent = append(sent, r.Form)
		}
	}
	return sent
}

// writesSentFor is each write to a subscription or its schedule, less the stamps.
func (w *world) writesSentFor(s stripesim.Subscription) []string {
	var sent []string
	for _, r := range w.Sim.Requests() {
		if r.Method == http.MethodGet || !strings.HasSuffix(r.Path, "/"+s.ID) && !strings.Contains(r.Path, "/"+s.Schedule+"/") {
			continue
		}
		flags := url.Values{}
		for name, values := range r.Form {
			if !strings.Contains(name, "[") {
				flags[name] = values
			}
		}
		sent = append(sent, r.Method+" "+flags.Encode())
	}
	return sent
}

func TestRefundPrecheckOrder(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	customer := w.Sim.AddCustomer(stripesim.Customer{Metadata: map[string]string{"chargeless_hold": "true", "chargeless_restricted": "true"}})
	charge := w.Sim.AddCharge(stripesim.Charge{Customer: customer, Amount: 5000, Currency: "kwd", Transfer: true})
	first := w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 3000})
	pending := w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 2000, Status: "pending"})
	dispute := w.Sim.AddDispute(stripesim.Dispute{Charge: charge, Status: "lost"})
	w.Sim.AddRefund(stripesim.Refund{
		Charge: charge, Amount: 10, Status: "pending", Metadata: map[string]string{"chargeless_key": "stamped", "chargeless_reason": "service_issue"},
	})
	w.refundIn("stamped", charge, 10, "KWD").want("pending")

	// Everything is wrong at first, and each step fixes what was just named.
	amount, currency := int64(3005), "USD"
	for _, step := range []struct {
		refusal string
		fix     func()
	}{
		{"currency_mismatch", func() { currency = "KWD" }},
		{"not_refundable", func() { w.Sim.SetDisputeStatus(dispute, "won"); w.Sim.SetRefundStatus(first, "failed") }},
		{"x_refund_pending", func() { w.Sim.SetRefundStatus(pending, "succeeded") }},
		{"amount_exceeds_refundable", func() { amount = 15 }},
		{"merchant_hold", func() { w.Sim.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": ""}) }},
		{"account_restricted", func() { w.Sim.SetCustomerMetadata(customer, map[string]string{"chargeless_restricted": "false"}) }},
		{"x_amount_not_representable", func() { amount = 10 }},
		{"x_connect_transfer", func() {}},
	} {
		w.refundIn("", charge, amount, currency).want(step.refusal)
		w.refundIn(step.refusal, charge, amount, currency).want(step.refusal)
		step.fix()
	}
	wantField(t, "refunds sent", len(w.refundsSentFor(charge)), 0)
}

func TestRefundOfAChargeWithNothingLeft(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(5000)
	w.Sim.SetCustomerMetadata(w.Sim.Charge(charge).Customer, map[string]string{"chargeless_hold": "true"})
	refund := w.Sim.AddRefund(stripesim.Refund{Charge: charge, Status: "pending"})
	w.refund("while pending", charge, 1).want("x_refund_pending")
	w.Sim.SetRefundStatus(refund, "succeeded")
	w.refund("once settled", charge, 9000).want("already_refunded")
	w.wantRefunds(charge, 5000)
}

func TestOurPendingRefundCountsAgainstTheRemainder(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.customersCharge(stripesim.Charge{Amount: 5000, RefundStatus: "pending"})
	w.refund("first", charge, 3000).want("pending")
	wantField(t, "refunds", w.soleTransaction(charge).Refunds, []contract.Refund{})
	w.refund("second", charge, 3000).want("x_refund_pending")
	w.refund("too much anyway", charge, 5001).want("amount_exceeds_refundable")
	w.refund("third", charge, 2000).want("pending")
	w.wantRefunds(charge, 3000, 2000)
}

func TestRefundOfADisputedCharge(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for statuses, want := range map[string]string{
		"needs_response": "x_dispute_open", "under_review": "x_dispute_open", "lost": "not_refundable",
		"won": "succeeded", "warning_needs_response": "succeeded", "warning_closed": "succeeded",
		"lost won": "not_refundable", "warning_closed won": "succeeded",
	} {
		t.Run(statuses, func(t *testing.T) {
			t.Parallel()
			r, charge := w.newReplica(t), w.charge(5000)
			for status := range strings.FieldsSeq(statuses) {
				w.Sim.AddDispute(stripesim.Dispute{Charge: charge, Status: status})
			}
			wantField(t, "disputed", r.soleTransaction(charge).Disputed, true)
			r.refund(charge, charge, 100).want(want)
			wantField(t, "sent", len(w.refundsSentFor(charge)) == 1, want == "succeeded")
		})
	}
}

func TestRefundReasonIsNeverFraudulent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for reason, want := range map[string]string{"duplicate": "duplicate", "fraudulent": "requested_by_customer", "a new one": "requested_by_customer"} {
		charge := w.charge(100)
		w.call("refund", http.MethodPost, "/v1/refunds", charge, fmt.Sprintf(
			`{"transaction_ref":%q,"amount":{"amount_minor":100,"currency":"USD"},"reason":%q,"dry_run":false}`, charge, reason)).want("succeeded")
		made := w.Sim.Refunds(charge)[0]
		wantField(t, "reason", made.Reason, want)
		wantField(t, "stamp", made.Metadata, map[string]string{"chargeless_key": charge, "chargeless_reason": reason})
	}
}

func TestConnectRefundsChoices(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Sim.AddTransfer(stripesim.Transfer{Group: "order_1"})
	const refused, transfer, fee = "refused", "reverse_transfer", "refund_application_fee"
	choices := [4]mapping.ConnectRefunds{"refuse", mapping.ReverseTransfer, mapping.ReverseTransferAndFee, mapping.PlatformPays}
	for name, tc := range map[string]struct {
		charge stripesim.Charge
		flags  [4]string // under each choice
	}{
		"an ordinary charge":           {stripesim.Charge{}, [4]string{}},
		"a transfer":                   {stripesim.Charge{Transfer: true, TransferGroup: "group_pi"}, [4]string{refused, transfer, transfer, ""}},
		"a transfer and a fee":         {stripesim.Charge{Transfer: true, ApplicationFee: 300}, [4]string{refused, transfer, transfer + " " + fee, ""}},
		"a fee":                        {stripesim.Charge{ApplicationFee: 300}, [4]string{refused, "", fee, ""}},
		"a transfer group":             {stripesim.Charge{TransferGroup: "order_1"}, [4]string{refused, refused, refused, ""}},
		"a group that is only a label": {stripesim.Charge{TransferGroup: "order_2"}, [4]string{}},
	} {
		for i, choice := range choices {
			t.Run(name+" with "+string(choice), func(t *testing.T) {
				t.Parallel()
				r := w.newReplica(t, merchantChooses(func(o *mapping.Options) { o.ConnectRefunds = choice }))
				charge := w.customersCharge(tc.charge)
				answer := r.refund(charge, charge, 100)
				if tc.flags[i] == refused {
					answer.want("x_connect_transfer")
					wantField(t, "refunds sent", len(w.refundsSentFor(charge)), 0)
					return
				}
				answer.want("succeeded")
				for _, flag := range []string{transfer, fee} {
					var want []string
					if strings.Contains(tc.flags[i], flag) {
						want = []string{"true"}
					}
					wantField(t, flag, w.refundsSentFor(charge)[0][flag], want)
				}
			})
		}
	}
}

func TestDashboardGuards(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, tc := range []struct{ key, value, want string }{
		{"chargeless_hold", "true", "merchant_hold"},
		{"Chargeless_Hold ", " Yes", "merchant_hold"},
		{"chargeless_hold", "until the audit", "merchant_hold"},
		{"chargeless_hold", "False", "succeeded"},
		{"chargeless_restricted", "true", "account_restricted"},
		{"chargeless_restricted", "0", "succeeded"},
	} {
		t.Run(tc.key+"="+tc.value, func(t *testing.T) {
			t.Parallel()
			r := w.newReplica(t)
			customer := w.Sim.AddCustomer(stripesim.Customer{})
			charge := w.Sim.AddCharge(stripesim.Charge{Customer: customer})
			s := w.Sim.Subscription(w.Sim.AddSubscription(stripesim.Subscription{Customer: customer}))
			r.refund(charge+":before", charge, 100).want("succeeded")

			w.Sim.SetCustomerMetadata(customer, map[string]string{tc.key: tc.value})
			r.refund(charge+":before", charge, 100).want("succeeded")
			r.refund(charge, charge, 100).want(tc.want)
			r.cancel(s.ID+":later", s.ID, true).want(tc.want)
			r.cancel(s.ID+":now", s.ID, false).want(tc.want)
			want := 1
			if tc.want == "succeeded" {
				want = 4
			}
			wantField(t, "writes", len(w.refundsSentFor(charge))+len(w.writesSentFor(s)), want)
		})
	}
}

func TestCancellationChoices(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const (
		now, later = false, true
		end        = "DELETE invoice_now=false&prorate=false"
		bill       = "DELETE invoice_now=true&prorate=false"
		flag       = "POST cancel_at_period_end=true&proration_behavior=none"
		release    = "POST preserve_cancel_date=true"
	)
	type sub = stripesim.Subscription
	periodEnd := w.Ago(-10 * day)
	metered := sub{Items: []stripesim.Item{{}, {Price: w.Sim.AddPrice(stripesim.Price{Metered: true})}}}
	var (
		defaults  mapping.Options
		invoicing = mapping.Options{MeteredCancel: mapping.InvoiceUsage}
		forgiving = mapping.Options{MeteredCancel: mapping.ForgiveUsage}
		releasing = mapping.Options{ReleaseSchedules: true}
	)
	for name, tc := range map[string]struct {
		subscription sub
		options      mapping.Options
		atPeriodEnd  bool
		want         string
		writes       []string
	}{
		"at once":                        {sub{}, defaults, now, "succeeded", []string{end}},
		"at the period's end":            {sub{}, defaults, later, "succeeded", []string{flag}},
		"a trial at its end":             {sub{Status: "trialing"}, defaults, later, "succeeded", []string{flag}},
		"past due at the period's end":   {sub{Status: "past_due"}, defaults, later, "succeeded", []string{flag}},
		"ended":                          {sub{Status: "canceled"}, defaults, now, "already_canceled", nil},
		"expired":                        {sub{Status: "incomplete_expired"}, defaults, later, "already_canceled", nil},
		"already flagged":                {sub{CancelAtPeriodEnd: true}, defaults, later, "already_canceled", nil},
		"already dated by the portal":    {sub{CancelAt: periodEnd}, defaults, later, "already_canceled", nil},
		"already flagged, at once":       {sub{CancelAtPeriodEnd: true}, defaults, now, "succeeded", []string{end}},
		"incomplete at the period's end": {sub{Status: "incomplete"}, defaults, later, "x_payment_pending", nil},
		"incomplete at once":             {sub{Status: "incomplete"}, defaults, now, "succeeded", []string{end}},
		"metered":                        {metered, defaults, now, "x_unbilled_usage", nil},
		"metered, invoicing":             {metered, invoicing, now, "succeeded", []string{bill}},
		"metered, forgiving":             {metered, forgiving, now, "succeeded", []string{end}},
		"metered at the period's end":    {metered, defaults, later, "succeeded", []string{flag}},
		"not metered, invoicing":         {sub{}, invoicing, now, "succeeded", []string{end}},
		"scheduled":                      {sub{Scheduled: true}, defaults, later, "x_managed_by_schedule", nil},
		"scheduled, releasing":           {sub{Scheduled: true}, releasing, later, "succeeded", []string{release, flag}},
		"scheduled, at once":             {sub{Scheduled: true}, defaults, now, "succeeded", []string{end}},
		"scheduled, releasing, at once":  {sub{Scheduled: true}, releasing, now, "succeeded", []string{end}},
		"not scheduled, releasing":       {sub{}, releasing, later, "succeeded", []string{flag}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := w.newReplica(t, merchantChooses(func(o *mapping.Options) { *o = tc.options }))
			tc.subscription.PeriodEnd, tc.subscription.Comment = periodEnd, "Too dear."
			before := w.Sim.Subscription(w.customersSubscription(tc.subscription))
			id := before.ID
			wantField[contract.Attribute](t, "scheduled", as[contract.Subscription](r.getSubscription(id)).Attributes["scheduled"], contract.Flag(before.Scheduled))

			r.cancel("", id, tc.atPeriodEnd).want(strings.Replace(tc.want, "succeeded", "would_succeed", 1))
			answer := r.cancel(id, id, tc.atPeriodEnd).want(tc.want)
			wantField(t, "writes", w.writesSentFor(before), tc.writes)
			if tc.writes == nil {
				return
			}
			after := w.Sim.Subscription(id)
			ends, want := after.EndedAt, w.Now()
			if tc.atPeriodEnd {
				ends, want = after.CancelAt, periodEnd
			}
			wantField(t, "its end at Stripe", ends, want)
			wantField(t, "effective_at", as[contract.CancelResult](answer).EffectiveAt, contract.TimeOf(want))
			wantField(t, "comment", after.Comment, "chargeless:"+id+" forgot_to_cancel\nToo dear.")
		})
	}
}
