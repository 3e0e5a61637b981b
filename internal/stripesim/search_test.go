package stripesim_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v79"
	"github.com/stripe/stripe-go/v79/client"

	"stripe-provider/internal/stripesim"
)

func searchCustomers(api *client.API, query string) result[[]string] {
	params := &stripe.CustomerSearchParams{SearchParams: stripe.SearchParams{Query: query, Limit: new(int64(2))}}
	found := drain[stripe.Customer](api.Customers.Search(params))
	return try(each(found.value, customerID), found.err)
}

func TestSearch_Language(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	s.AddCustomer(stripesim.Customer{ID: "ann", Email: "Ann@Example.com", Phone: "+14155550100", Metadata: map[string]string{"tier": "gold plus"}})
	s.AddCustomer(stripesim.Customer{ID: "jo", Email: "jo.ann@example.com.au", Metadata: map[string]string{"note": `a" OR b\`}})
	s.AddCustomer(stripesim.Customer{ID: "pat", Email: "o'neil@example.org", Created: epoch.Add(-day)})

	for query, want := range map[string]string{
		`email:"ann@example.com"`:                   "jo ann",
		`email:"example ann"`:                       "",
		`email:'o\'neil@example.org'`:               "pat",
		`email~"XAMP"`:                              "jo ann pat",
		`email:"ann" AND -phone:null`:               "ann",
		`email:"ann" phone:null`:                    "jo",
		`email:"neil" OR phone:"+14155550100"`:      "ann pat",
		`metadata["tier"]:"Gold Plus"`:              "ann",
		`metadata["tier"]:"gold"`:                   "",
		`metadata["note"]:"a\" OR b\\"`:             "jo",
		`created<1773576000`:                        "pat",
		`created>=1773576000 metadata['tier']:null`: "jo",
	} {
		equal(t, query, strings.Join(searchCustomers(s.api, query).must(t), " "), want)
	}
	for _, query := range []string{
		`email:ann`, `email:"ann`, `email:"a"b"`, `email`, `email:`, `email~"an"`, `email>"ann"`, `created:"x"`, `colour:"red"`,
		`metadata:"x"`, `(email:"a")`, `email:"a" OR`, `email:"a" AND name:"b" OR phone:"c"`, `email:"a" name:"b" OR phone:"c"`,
		strings.Repeat(`email:"a" OR `, 10) + `email:"a"`,
	} {
		equal(t, query, searchCustomers(s.api, query).fails(t, 400, "").Param, "query")
	}
}

func TestSearch_Lag(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{SearchLag: time.Minute})
	id := s.AddCustomer(stripesim.Customer{Name: "Ann"})
	equal(t, "when new", searchCustomers(s.api, `name:"ann"`).must(t), nil)
	s.advance(time.Minute)
	s.DeleteCustomer(id)
	equal(t, "just deleted", searchCustomers(s.api, `name:"ann"`).must(t), []string{id})
	s.advance(time.Minute)
	equal(t, "once the index caught up", searchCustomers(s.api, `name:"ann"`).must(t), nil)
}

func TestSearch_Payments(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	ann := s.AddCustomer(stripesim.Customer{Email: "ann@example.com"})
	s.AddCharge(stripesim.Charge{ID: "online", Customer: ann, IntentMetadata: map[string]string{"order": "17"}})
	s.AddCharge(stripesim.Charge{ID: "till", Method: "card_present"})
	s.AddRefund(stripesim.Refund{Charge: "till", Amount: 1})

	for query, want := range map[string][]string{
		`payment_method_details.card.last4:4242`:           {"online"},
		`payment_method_details.card_present.last4:"4242"`: {"till"},
		`refunded:"false"`:                                 {"till"},
		`metadata["order"]:"17"`:                           nil,
	} {
		params := &stripe.ChargeSearchParams{SearchParams: stripe.SearchParams{Query: query}}
		equal(t, query, each(drain[stripe.Charge](s.api.Charges.Search(params)).must(t), chargeID), want)
	}
	intents := drain[stripe.PaymentIntent](s.api.PaymentIntents.Search(&stripe.PaymentIntentSearchParams{
		SearchParams: stripe.SearchParams{Query: `metadata["order"]:"17"`},
		Expand:       []*string{new("data.latest_charge.customer")},
	})).must(t)
	equal(t, "payers", each(intents, func(p *stripe.PaymentIntent) string { return p.LatestCharge.Customer.Email }), []string{"ann@example.com"})
}

func TestSearch_Unavailable(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{NoSearch: true})
	contains(t, searchCustomers(s.api, `name:"ann"`).fails(t, 400, "").Msg, "search feature is temporarily unavailable")
}

func searchCharges(api *client.API, query string) result[[]string] {
	found := drain[stripe.Charge](api.Charges.Search(&stripe.ChargeSearchParams{SearchParams: stripe.SearchParams{Query: query}}))
	return try(each(found.value, chargeID), found.err)
}

func TestSearch_LagsBehindRefundsAndDisputes(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{SearchLag: time.Hour})
	id := s.AddCharge(stripesim.Charge{Created: epoch.Add(-day)})
	s.AddRefund(stripesim.Refund{Charge: id, Amount: 100})
	s.AddDispute(stripesim.Dispute{Charge: id})
	for _, want := range [][]string{nil, {id}} {
		for _, query := range []string{`-refunded:null`, `disputed:"true"`} {
			equal(t, query, searchCharges(s.api, query).must(t), want)
		}
		s.advance(time.Hour)
	}
}

func TestSearch_InvoiceMetadata(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	customer := s.AddCustomer(stripesim.Customer{})
	s.AddInvoice(stripesim.Invoice{Customer: customer})
	id := s.AddInvoice(stripesim.Invoice{Customer: customer, Metadata: map[string]string{"order_id": "#1001"}})
	equal(t, "found", searchInvoices(s.api, `metadata["order_id"]:"#1001"`).must(t), []string{id})
}

func searchInvoices(api *client.API, query string) result[[]string] {
	found := drain[stripe.Invoice](api.Invoices.Search(&stripe.InvoiceSearchParams{SearchParams: stripe.SearchParams{Query: query}}))
	return try(each(found.value, func(in *stripe.Invoice) string { return in.ID }), found.err)
}
