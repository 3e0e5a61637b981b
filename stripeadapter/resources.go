package stripeadapter

import (
	"context"
	"encoding/json"

	"github.com/stripe/stripe-go/v79"
)

// stripe-go's types scan their JSON twice more, in case it is only an id. The
// items of a list never are, and decoding these two is most of a read's cost.
type (
	listedCharge  stripe.Charge
	listedInvoice stripe.Invoice
)

func convert[From, To any](p page[From], item func(*From) *To) page[To] {
	out := page[To]{HasMore: p.HasMore, Data: make([]*To, len(p.Data))}
	for i, from := range p.Data {
		out.Data[i] = item(from)
	}
	return out
}

// The lists that are read. An empty filter lists the whole account.

func (a *Account) customers(email string) list[stripe.Customer] {
	return list[stripe.Customer]{
		func(ctx context.Context, s span) (page[stripe.Customer], error) {
			p := &stripe.CustomerListParams{Email: given(email)}
			p.ListParams, p.CreatedRange = s.params(ctx, nil)
			return fetchPage[stripe.Customer](a, "/v1/customers", p)
		},
		func(c *stripe.Customer) (string, int64) { return c.ID, c.Created },
	}
}

func (a *Account) charges(customer string, expand ...string) list[stripe.Charge] {
	return list[stripe.Charge]{
		func(ctx context.Context, s span) (page[stripe.Charge], error) {
			p := &stripe.ChargeListParams{Customer: given(customer)}
			p.ListParams, p.CreatedRange = s.params(ctx, expand)
			listed, err := fetchPage[listedCharge](a, "/v1/charges", p)
			return convert(listed, func(c *listedCharge) *stripe.Charge { return (*stripe.Charge)(c) }), err
		},
		func(c *stripe.Charge) (string, int64) { return c.ID, c.Created },
	}
}

func (a *Account) refunds(charge string, expand ...string) list[stripe.Refund] {
	return list[stripe.Refund]{
		func(ctx context.Context, s span) (page[stripe.Refund], error) {
			p := &stripe.RefundListParams{Charge: given(charge)}
			p.ListParams, p.CreatedRange = s.params(ctx, expand)
			return fetchPage[stripe.Refund](a, "/v1/refunds", p)
		},
		func(r *stripe.Refund) (string, int64) { return r.ID, r.Created },
	}
}

func (a *Account) disputes(charge string) list[stripe.Dispute] {
	return list[stripe.Dispute]{
		func(ctx context.Context, s span) (page[stripe.Dispute], error) {
			p := &stripe.DisputeListParams{Charge: given(charge)}
			p.ListParams, p.CreatedRange = s.params(ctx, nil)
			return fetchPage[stripe.Dispute](a, "/v1/disputes", p)
		},
		func(d *stripe.Dispute) (string, int64) { return d.ID, d.Created },
	}
}

func (a *Account) subscriptions(customer string, expand ...string) list[stripe.Subscription] {
	return list[stripe.Subscription]{
		func(ctx context.Context, s span) (page[stripe.Subscription], error) {
			p := &stripe.SubscriptionListParams{Customer: given(customer), Status: new("all")}
			p.ListParams, p.CreatedRange = s.params(ctx, expand)
			return fetchPage[stripe.Subscription](a, "/v1/subscriptions", p)
		},
		func(s *stripe.Subscription) (string, int64) { return s.ID, s.Created },
	}
}

func (a *Account) paidInvoices(customer, subscription string) list[stripe.Invoice] {
	return list[stripe.Invoice]{
		func(ctx context.Context, s span) (page[stripe.Invoice], error) {
			p := &stripe.InvoiceListParams{Customer: given(customer), Subscription: given(subscription), Status: new("paid")}
			p.ListParams, p.CreatedRange = s.params(ctx, []string{"data.charge"})
			listed, err := fetchPage[listedInvoice](a, "/v1/invoices", p)
			return convert(listed, func(i *listedInvoice) *stripe.Invoice { return (*stripe.Invoice)(i) }), err
		},
		func(i *stripe.Invoice) (string, int64) { return i.ID, i.Created },
	}
}

func (a *Account) products(ids []string) list[stripe.Product] {
	return list[stripe.Product]{
		func(ctx context.Context, s span) (page[stripe.Product], error) {
			p := &stripe.ProductListParams{IDs: givenAll(ids)}
			p.ListParams, p.CreatedRange = s.params(ctx, nil)
			return fetchPage[stripe.Product](a, "/v1/products", p)
		},
		func(p *stripe.Product) (string, int64) { return p.ID, p.Created },
	}
}

func (a *Account) checkoutSessions(email string) list[stripe.CheckoutSession] {
	return list[stripe.CheckoutSession]{
		func(ctx context.Context, s span) (page[stripe.CheckoutSession], error) {
			p := &stripe.CheckoutSessionListParams{CustomerDetails: &stripe.CheckoutSessionListCustomerDetailsParams{Email: &email}}
			p.ListParams, _ = s.params(ctx, []string{"data.payment_intent.latest_charge"})
			return fetchPage[stripe.CheckoutSession](a, "/v1/checkout/sessions", p)
		},
		func(s *stripe.CheckoutSession) (string, int64) { return s.ID, s.Created },
	}
}

// event is the part of a Stripe event that every API version has. Its object
// is in the version of the day it happened, whatever version is asked for.
type event struct {
	ID      string `json:"id"`
	Type    string `json:"type"`
	Created int64  `json:"created"`
	Account string `json:"account"`
	Data    struct {
		Object json.RawMessage `json:"object"`
	} `json:"data"`
}

func (a *Account) events(types ...string) list[event] {
	return list[event]{
		func(ctx context.Context, s span) (page[event], error) {
			p := &stripe.EventListParams{Types: givenAll(types)}
			p.ListParams, p.CreatedRange = s.params(ctx, nil)
			return fetchPage[event](a, "/v1/events", p)
		},
		func(e *event) (string, int64) { return e.ID, e.Created },
	}
}
