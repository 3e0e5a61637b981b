package stripeadapter

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// customersCharge adds c as a new customer's.
func (w *world) customersCharge(c stripesim.Charge) string {
	c.Customer = w.Sim.AddCustomer(stripesim.Customer{})
	return w.Sim.AddCharge(c)
}

// soleTransaction reads a customer's only charge in all three ways, which must agree.
func (r *replica) soleTransaction(charge string) contract.Transaction {
	r.t.Helper()
	got := as[contract.Transaction](r.getTransaction(charge))
	listed := as[contract.Transactions](r.listTransactions(got.CustomerRef))
	wantField(r.t, "list_transactions", listed.Transactions, []contract.Transaction{got})
	prior := as[contract.Customer](r.getCustomer(got.CustomerRef)).PriorRefunds
	wantField(r.t, "number of prior refunds", len(prior), min(len(got.Refunds), contract.MaxListed))
	return got
}

func TestTransactionStateAndAmount(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for name, tc := range map[string]struct {
		charge stripesim.Charge
		state  contract.State
		amount int64
	}{
		"captured":                              {stripesim.Charge{}, "succeeded", 10000},
		"partly captured, the rest as a Refund": {stripesim.Charge{AmountCaptured: 6000}, "succeeded", 6000},
		"partly captured, with no Refund":       {stripesim.Charge{AmountCaptured: 6000, NoReleaseRefund: true}, "succeeded", 6000},
		"only authorised":                       {stripesim.Charge{Capture: stripesim.Uncaptured}, "pending", 10000},
		"a hold released as a Refund":           {stripesim.Charge{Capture: stripesim.Released}, "failed", 10000},
		"a hold released with no Refund":        {stripesim.Charge{Capture: stripesim.Released, NoReleaseRefund: true}, "failed", 10000},
		"a hold that ran out":                   {stripesim.Charge{Capture: stripesim.Expired}, "failed", 10000},
		"a hold released with no PaymentIntent": {stripesim.Charge{Capture: stripesim.Released, Legacy: true}, "failed", 10000},
		"declined":                              {stripesim.Charge{Status: "failed"}, "failed", 10000},
		"a debit in progress":                   {stripesim.Charge{Status: "pending", Method: "sepa_debit"}, "pending", 10000},
		"captured, and not yet in the balance":  {stripesim.Charge{NoBalanceTransaction: true}, "succeeded", 10000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tc.charge.Amount = 10000
			r, charge := w.newReplica(t), w.customersCharge(tc.charge)
			got := r.soleTransaction(charge)
			wantField(t, "state", got.State, tc.state)
			wantField(t, "amount", got.Amount, usdMinor(tc.amount))
			wantField(t, "refunds", got.Refunds, []contract.Refund{})
			wantField(t, "settlement", got.Settlement, nil)

			if tc.state != contract.StateSucceeded {
				r.refund(charge, charge, 100).want(map[contract.State]string{"pending": "x_payment_pending", "failed": "not_refundable"}[tc.state])
				wantField(t, "refunds sent", len(w.refundsSentFor(charge)), 0)
				return
			}
			r.refund(charge+":over", charge, tc.amount+1).want("amount_exceeds_refundable")
			r.refund(charge, charge, tc.amount).want("succeeded")
			wantField(t, "refunds sent", len(w.refundsSentFor(charge)), 1)
			got = r.soleTransaction(charge)
			wantField(t, "state once refunded", got.State, contract.StateSucceeded)
			wantField(t, "refunds once refunded", got.Refunds, []contract.Refund{
				{At: contract.TimeOf(w.Now()), Amount: usdMinor(tc.amount), IdempotencyKey: &charge},
			})
		})
	}
}

func TestTransactionInEachKindOfCurrency(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, tc := range []struct {
		stripeCode, code    string
		held, reads, refund int64
		sent                string // empty if Stripe cannot express the refund
	}{
		{"jpy", "JPY", 9899, 9899, 50, "50"},
		{"ugx", "UGX", 500000, 5000, 1000, "100000"},
		{"isk", "ISK", 129900, 1299, 1, "100"},
		{"mga", "MGA", 5000, 500000, 1200, "12"},
		{"mga", "MGA", 5000, 500000, 1250, ""},
		{"kwd", "KWD", 12500, 12500, 1250, "1250"},
		{"kwd", "KWD", 12500, 12500, 1255, ""},
		{"huf", "HUF", 150050, 150050, 1, "1"},
		{"hrk", "HRK", 7534, 7534, 34, "34"},
	} {
		t.Run(fmt.Sprint(tc.refund, " ", tc.code), func(t *testing.T) {
			t.Parallel()
			r, charge := w.newReplica(t), w.customersCharge(stripesim.Charge{Amount: tc.held, Currency: tc.stripeCode})
			wantField(t, "amount", r.soleTransaction(charge).Amount, contract.Money{AmountMinor: tc.reads, Currency: tc.code})
			r.refundIn("", charge, tc.reads, tc.code).want("would_succeed")
			r.refundIn("", charge, tc.reads+1, tc.code).want("amount_exceeds_refundable")

			answer := r.refundIn(charge, charge, tc.refund, tc.code)
			if tc.sent == "" {
				answer.want("x_amount_not_representable")
				wantField(t, "refunds sent", len(w.refundsSentFor(charge)), 0)
				return
			}
			asked := contract.Money{AmountMinor: tc.refund, Currency: tc.code}
			wantField(t, "the result", as[contract.RefundResult](answer.want("succeeded")).Amount, asked)
			wantField(t, "amount sent", w.refundsSentFor(charge)[0].Get("amount"), tc.sent)
			wantField(t, "the listed refund", r.soleTransaction(charge).Refunds[0].Amount, asked)
		})
	}
}

func TestFractionOfAKronaFailsTheRead(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.getTransaction(w.customersCharge(stripesim.Charge{Amount: 129950, Currency: "isk"})).want("internal_error")
}

func TestTransactionByPaymentMethod(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, tc := range []struct {
		method, wallet string
		card           bool
		route          contract.RefundRoute
		refund         string
	}{
		{"card", "", true, "provider", "succeeded"},
		{"card", "apple_pay", true, "provider", "succeeded"},
		{"card_present", "", true, "provider", "succeeded"},
		{"interac_present", "", true, "unsupported", "not_refundable"},
		{"link", "", false, "provider", "pending"},
		{"us_bank_account", "", false, "provider", "pending"},
		{"sepa_debit", "", false, "provider", "pending"},
		{"konbini", "", false, "provider", "pending"},
		{"oxxo", "", false, "unsupported", "not_refundable"},
		{"boleto", "", false, "unsupported", "not_refundable"},
	} {
		t.Run(tc.method+" "+tc.wallet, func(t *testing.T) {
			t.Parallel()
			r := w.newReplica(t)
			charge := w.customersCharge(stripesim.Charge{Method: tc.method, Wallet: tc.wallet, Brand: "amex", Last4: "6789"})
			var last4, brand *string
			if tc.card {
				last4, brand = new("6789"), new("amex")
			}
			attributes := contract.Attributes{
				"guest": contract.Flag(false), "payment_method": contract.Text(tc.method), "connect": contract.Flag(false), "pending_refund_minor": contract.Number(0),
			}
			if tc.wallet != "" {
				attributes["wallet"] = contract.Text(tc.wallet)
			}
			got := r.soleTransaction(charge)
			wantField(t, "card_last4", got.CardLast4, last4)
			wantField(t, "card_brand", got.CardBrand, brand)
			wantField(t, "refund_route", got.RefundRoute, tc.route)
			wantField(t, "attributes", got.Attributes, attributes)

			answer := r.refund(charge, charge, 100).want(tc.refund)
			if tc.route == contract.RouteUnsupported {
				wantField(t, "refunds sent", len(w.refundsSentFor(charge)), 0)
				return
			}
			wantField(t, "refund_ref", as[contract.RefundResult](answer).RefundRef, &w.Sim.Refunds(charge)[0].ID)
		})
	}
}

func TestTransactionListsTheRefundsThatTookEffect(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	made, failed := w.Ago(5*day), w.Ago(2*day)
	for _, tc := range []struct {
		method, status string
		listed         bool
		reversedAt     contract.Time
		left           int64
	}{
		{"card", "succeeded", true, 0, 2000},
		{"card", "pending", false, 0, 0},
		{"konbini", "requires_action", false, 0, 0},
		{"card", "failed", true, contract.TimeOf(failed), 5000},
		{"card", "canceled", true, contract.TimeOf(failed), 5000},
		{"sepa_debit", "failed", false, 0, 5000},
	} {
		t.Run(tc.method+" "+tc.status, func(t *testing.T) {
			t.Parallel()
			r, charge := w.newReplica(t), w.customersCharge(stripesim.Charge{Amount: 5000, Method: tc.method, Created: w.Ago(9 * day)})
			w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 3000, Status: tc.status, Created: made, FailedAt: failed})
			want := []contract.Refund{}
			if tc.listed {
				want = append(want, contract.Refund{At: contract.TimeOf(made), Amount: usdMinor(3000), ReversedAt: tc.reversedAt})
			}
			wantField(t, "refunds", r.soleTransaction(charge).Refunds, want)
			if tc.left == 0 {
				r.refund("", charge, 1).want("x_refund_pending")
				return
			}
			r.refund("", charge, tc.left).want(map[bool]string{true: "would_succeed", false: "x_earlier_refund_failed"}[tc.status == "succeeded"])
			r.refund("", charge, tc.left+1).want("amount_exceeds_refundable")
		})
	}
}

func TestLedgerSaysWhetherOurFailedRefundTookEffect(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	card := w.customersCharge(stripesim.Charge{RefundStatus: "pending"})
	debit := w.customersCharge(stripesim.Charge{Method: "sepa_debit"})
	w.refund("card", card, 100).want("pending")
	w.refund("debit", debit, 100).want("pending")
	w.Sim.SetRefundStatus(w.Sim.Refunds(debit)[0].ID, "succeeded")
	wantField(t, "refunds once settled", len(w.soleTransaction(debit).Refunds), 1)

	w.Advance(day)
	w.Sim.SetRefundStatus(w.Sim.Refunds(card)[0].ID, "failed")
	w.Sim.SetRefundStatus(w.Sim.Refunds(debit)[0].ID, "failed")
	wantField(t, "a card refund that never succeeded", w.soleTransaction(card).Refunds, []contract.Refund{})
	wantField(t, "a debit refund that did", w.soleTransaction(debit).Refunds, []contract.Refund{
		{At: contract.TimeOf(w.Ago(day)), Amount: usdMinor(100), IdempotencyKey: new("debit"), ReversedAt: contract.TimeOf(w.Now())},
	})

	blind := w.newReplica(t, func(s *settings) { _ = s.ledger.Redis.Close() })
	wantField(t, "card refunds without Redis", len(blind.soleTransaction(card).Refunds), 1)
	wantField(t, "debit refunds without Redis", len(blind.soleTransaction(debit).Refunds), 0)
}

func TestEveryRefundOfAChargeCounts(t *testing.T) {
	t.Parallel()
	for _, n := range []int64{12, 320} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			charge := w.charge(n*100 + 800)
			ours := as[contract.RefundResult](w.refund("ours", charge, 100))
			for range n - 1 {
				w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 100})
			}
			w.Advance(time.Hour)
			refunds := w.soleTransaction(charge).Refunds
			wantField(t, "refunds", len(refunds), int(n))
			wantField(t, "key of the oldest", refunds[0].IdempotencyKey, new("ours"))
			w.refund("", charge, 800).want("would_succeed")
			w.refund("", charge, 801).want("amount_exceeds_refundable")

			w.WipeRedis()
			wantField(t, "ours, by its stamp alone", as[contract.RefundResult](w.refund("ours", charge, 100)), ours)
			wantField(t, "refunds sent", len(w.Sim.RequestsTo(http.MethodPost, "/v1/refunds")), 1)
		})
	}
}

func TestTransactionOfARenewalSettledInAnotherCurrency(t *testing.T) {
	t.Parallel()
	w := newWorld(t, merchantChooses(func(o *mapping.Options) { o.AttributeKeys = []string{"seats", "tier", "contact", "guest"} }))
	subscription := w.subscription()
	customer := w.Sim.Subscription(subscription).Customer
	charge := w.Sim.AddCharge(stripesim.Charge{
		Customer: customer, Amount: 1200, Currency: "jpy", Created: w.Ago(day), Settlement: stripesim.Money{Amount: 739, Currency: "eur"},
		Description:    "Pro plan\npaid with 4242 4242 4242 4242",
		Metadata:       map[string]string{"seats": "3", "contact": "ann@example.com", "guest": "yes", "private": "x"},
		IntentMetadata: map[string]string{"order_id": "ord_5521", "seats": "9", "tier": "gold"},
	})
	w.Sim.AddInvoice(stripesim.Invoice{Subscription: subscription, Charge: charge})
	w.Sim.AddDispute(stripesim.Dispute{Charge: charge, Status: "won"})

	wantField(t, "transaction", w.soleTransaction(charge), contract.Transaction{
		TransactionRef: charge, CustomerRef: customer, OrderRef: new("ord_5521"), SubscriptionRef: &subscription,
		State: "succeeded", Amount: contract.Money{AmountMinor: 1200, Currency: "JPY"}, CreatedAt: contract.TimeOf(w.Ago(day)),
		Description: new("Pro plan paid with ****"), ChargeType: new("renewal"), Processor: "stripe", RefundRoute: "provider",
		CardLast4: new("4242"), CardBrand: new("visa"), Disputed: true, Refunds: []contract.Refund{},
		Settlement: &contract.Settlement{Amount: contract.Money{AmountMinor: 739, Currency: "EUR"}},
		Attributes: contract.Attributes{
			"guest": contract.Flag(false), "payment_method": contract.Text("card"), "billing_reason": contract.Text("subscription_cycle"),
			"seats": contract.Text("3"), "tier": contract.Text("gold"), "dispute_status": contract.Text("won"),
			"connect": contract.Flag(false), "pending_refund_minor": contract.Number(0),
		},
	})
}

func TestListTransactionsGivesTheCustomersNewestFifty(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	customer := w.Sim.AddCustomer(stripesim.Customer{})
	wantField(t, "a new customer's", string(w.listTransactions(customer).Body), `{"transactions":[],"subscriptions":[]}`)

	var want, got [2][]string
	for i := range 55 {
		at := w.Ago(time.Duration(i) * day)
		want[0] = append(want[0], w.Sim.AddCharge(stripesim.Charge{Customer: customer, Created: at}))
		want[1] = append(want[1], w.Sim.AddSubscription(stripesim.Subscription{Customer: customer, Created: at, Status: "canceled"}))
	}
	w.charge(100)
	w.subscription()
	listed := as[contract.Transactions](w.listTransactions(customer))
	for _, transaction := range listed.Transactions {
		got[0] = append(got[0], transaction.TransactionRef)
	}
	for _, subscription := range listed.Subscriptions {
		got[1] = append(got[1], subscription.SubscriptionRef)
	}
	wantField(t, "charges and subscriptions", got, [2][]string{want[0][:50], want[1][:50]})
}
