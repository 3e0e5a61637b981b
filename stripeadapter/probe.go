package stripeadapter

import (
	"context"
	"net/http"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/mapping"
)

// Probe is the result of trying one kind of read that serving needs.
type Probe struct {
	Permission string // as the Dashboard names it
	For        string
	Failure    *mapping.Failure // nil if it worked
}

// Survey is what a round of probes learned of the account.
type Survey struct {
	Probes []Probe
	Search bool          // whether the account has Search
	Skew   time.Duration // how far our clock is ahead of Stripe's, to the second
}

// Survey makes each read that serving would, with its expansions, since each
// expansion needs the right to read what it expands. It changes nothing.
func (a *Account) Survey(ctx context.Context) Survey {
	var s Survey
	probe := func(permission, purpose string, err error) bool {
		p := Probe{Permission: permission, For: purpose}
		if err != nil {
			p.Failure = mapping.Classify(err)
		}
		s.Probes = append(s.Probes, p)
		return err == nil
	}
	one := span{limit: 1}

	customers, err := a.customers("").page(ctx, one)
	if !probe("Customers", "finding and reading customers", err) && s.Probes[0].Failure.Right == "" {
		return s // the key itself is refused, or Stripe is out of reach
	}
	if customers.LastResponse != nil {
		if theirs, err := http.ParseTime(customers.LastResponse.Header.Get("Date")); err == nil {
			s.Skew = time.Since(theirs).Truncate(time.Second)
		}
	}
	probe("Charges and Refunds", "charges", errorOf(a.charges("").page(ctx, one)))
	probe("Charges and Refunds", "refunds", errorOf(a.refunds("").page(ctx, one)))
	probe("Balance", "settlement and reversed_at", errorOf(a.charges("", "data.balance_transaction", expandListRefunds).page(ctx, one)))
	probe("PaymentIntents", "order references", errorOf(a.charges("", "data.payment_intent").page(ctx, one)))
	probe("Disputes", "chargebacks", errorOf(a.disputes("").page(ctx, one)))
	probe("Invoices", "renewals", errorOf(a.paidInvoices("", "").page(ctx, one)))
	subscriptions, err := a.subscriptions("", "data.customer").page(ctx, one)
	probe("Subscriptions", "subscriptions", err)
	probe("Products", "plan names", errorOf(a.products(nil).page(ctx, one)))
	prices := &stripe.PriceListParams{}
	prices.ListParams, _ = one.params(ctx, nil)
	probe("Prices", "plans", errorOf(fetchPage[stripe.Price](a, "/v1/prices", prices)))
	for _, first := range subscriptions.Data {
		probe("Products", "a subscription's plan", errorOf(retrieve(ctx, a, subscriptionKind, first.ID, expandProduct)))
	}
	probe("Events", "rebuilding the ledger and noticing reversals", errorOf(a.events("customer.subscription.deleted").page(ctx, one)))

	const nobody = "nobody@example.invalid"
	if a.opts.GuestCharges {
		probe("Checkout Sessions", "finding guests by email", errorOf(a.checkoutSessions(nobody).page(ctx, one)))
	}
	_, s.Search, err = search[stripe.Customer](ctx, a, "/v1/customers/search", mapping.EmailSearch(nobody), nil)
	if s.Search {
		probe("Customers", "searching customers", err)
		order := a.opts.OrderSearch("no-such-order")
		probe("Customers", "searching by phone", trySearch(ctx, a, "/v1/customers/search", mapping.PhoneSearch("+12025550100")))
		probe("Charges and Refunds", "searching by order", trySearch(ctx, a, "/v1/charges/search", order, "data.customer", "data.payment_intent"))
		probe("Charges and Refunds", "searching by card", trySearch(ctx, a, "/v1/charges/search", mapping.CardSearch("0000")))
		probe("PaymentIntents", "searching by order", trySearch(ctx, a, "/v1/payment_intents/search", order, "data.latest_charge.customer"))
	}
	return s
}

// trySearch takes a 400 for a failure. Serving would take it for an account
// without Search, and quietly find less.
func trySearch(ctx context.Context, a *Account, path, query string, expand ...string) error {
	params := &stripe.SearchParams{Context: ctx, Query: query, Limit: new(int64(1)), Expand: givenAll(expand)}
	return errorOf(fetchPage[struct{}](a, path, params))
}

func errorOf[T any](_ T, err error) error { return err }
