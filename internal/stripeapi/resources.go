package stripeapi

import (
	"context"
	"encoding/json"
	"time"

	"github.com/stripe/stripe-go/v79"
)

// stripe-go's types scan their JSON twice more, in case it is only an id. The
// items of a list never are, and decoding charges is most of a read's cost.
type (
	plainCharge  stripe.Charge
	listedCharge struct {
		plainCharge
		unknownFields
	}
)

// unknownFields are those of a charge that stripe-go drops. A charge that is read alone
// keeps them in its raw JSON, and attach gives a listed one the same.
type unknownFields struct {
	Presentment json.RawMessage `json:"presentment_details"`
}

func (u unknownFields) attach(c *stripe.Charge) *stripe.Charge {
	if u.Presentment != nil {
		raw, _ := json.Marshal(u) // it was just decoded
		c.LastResponse = &stripe.APIResponse{RawJSON: raw}
	}
	return c
}

func fetchCharges(c *Client, path string, params stripe.ParamsContainer) (Page[stripe.Charge], error) {
	listed, err := fetchPage[listedCharge](c, path, params)
	return convert(listed, func(c *listedCharge) *stripe.Charge { return c.attach((*stripe.Charge)(&c.plainCharge)) }), err
}

// paidInvoice is what a subscription's mapping reads of an invoice. One read may
// hold thousands, and their lines would be most of its memory.
type paidInvoice struct {
	ID            string                      `json:"id"`
	Created       int64                       `json:"created"`
	BillingReason stripe.InvoiceBillingReason `json:"billing_reason"`
	PeriodStart   int64                       `json:"period_start"`
	PeriodEnd     int64                       `json:"period_end"`
	Subtotal      int64                       `json:"subtotal"`
	Total         int64                       `json:"total"`
	Subscription  *stripe.Subscription        `json:"subscription"`
	Charge        *stripe.Charge              `json:"charge"`
}

func (i *paidInvoice) invoice() *stripe.Invoice {
	return &stripe.Invoice{
		ID: i.ID, Created: i.Created, BillingReason: i.BillingReason, PeriodStart: i.PeriodStart, PeriodEnd: i.PeriodEnd,
		Subtotal: i.Subtotal, Total: i.Total, Subscription: i.Subscription, Charge: i.Charge,
	}
}

func convert[From, To any](p Page[From], item func(*From) *To) Page[To] {
	out := Page[To]{HasMore: p.HasMore, Data: make([]*To, len(p.Data))}
	for i, from := range p.Data {
		if from != nil { // the page has failed
			out.Data[i] = item(from)
		}
	}
	return out
}

// ExpandFailure dates the failure of a listed refund, which has no other such time.
const ExpandFailure = "data.failure_balance_transaction"

// ExpandRefunds are what a charge at this path needs to show its refunds, when each
// failed, and which was made with its capture.
func ExpandRefunds(path string) []string {
	return []string{path + "refunds.data.failure_balance_transaction", path + "balance_transaction"}
}

// The lists that are read. An empty filter lists the whole account.

// Customers lists those with exactly this email.
func (c *Client) Customers(email string) List[stripe.Customer] {
	return List[stripe.Customer]{
		func(ctx context.Context, s Span) (Page[stripe.Customer], error) {
			p := &stripe.CustomerListParams{Email: given(email)}
			p.ListParams, p.CreatedRange = s.params(ctx, nil)
			return fetchPage[stripe.Customer](c, "/v1/customers", p)
		},
		func(c *stripe.Customer) (string, int64) { return c.ID, c.Created },
	}
}

// Charges lists a customer's.
func (c *Client) Charges(customer string, expand ...string) List[stripe.Charge] {
	return List[stripe.Charge]{
		func(ctx context.Context, s Span) (Page[stripe.Charge], error) {
			p := &stripe.ChargeListParams{Customer: given(customer)}
			p.ListParams, p.CreatedRange = s.params(ctx, expand)
			return fetchCharges(c, "/v1/charges", p)
		},
		func(c *stripe.Charge) (string, int64) { return c.ID, c.Created },
	}
}

// Refunds lists a charge's.
func (c *Client) Refunds(charge string, expand ...string) List[stripe.Refund] {
	return List[stripe.Refund]{
		func(ctx context.Context, s Span) (Page[stripe.Refund], error) {
			p := &stripe.RefundListParams{Charge: given(charge)}
			p.ListParams, p.CreatedRange = s.params(ctx, expand)
			return fetchPage[stripe.Refund](c, "/v1/refunds", p)
		},
		func(r *stripe.Refund) (string, int64) { return r.ID, r.Created },
	}
}

// Disputes lists a charge's.
func (c *Client) Disputes(charge string, expand ...string) List[stripe.Dispute] {
	return List[stripe.Dispute]{
		func(ctx context.Context, s Span) (Page[stripe.Dispute], error) {
			p := &stripe.DisputeListParams{Charge: given(charge)}
			p.ListParams, p.CreatedRange = s.params(ctx, expand)
			return fetchPage[stripe.Dispute](c, "/v1/disputes", p)
		},
		func(d *stripe.Dispute) (string, int64) { return d.ID, d.Created },
	}
}

// Subscriptions lists a customer's, canceled ones too.
func (c *Client) Subscriptions(customer string, expand ...string) List[stripe.Subscription] {
	return List[stripe.Subscription]{
		func(ctx context.Context, s Span) (Page[stripe.Subscription], error) {
			p := &stripe.SubscriptionListParams{Customer: given(customer), Status: new("all")}
			p.ListParams, p.CreatedRange = s.params(ctx, expand)
			return fetchPage[stripe.Subscription](c, "/v1/subscriptions", p)
		},
		func(s *stripe.Subscription) (string, int64) { return s.ID, s.Created },
	}
}

// PaidInvoices lists those of a customer or a subscription, with only the fields of paidInvoice.
func (c *Client) PaidInvoices(customer, subscription string, expand ...string) List[stripe.Invoice] {
	return List[stripe.Invoice]{
		func(ctx context.Context, s Span) (Page[stripe.Invoice], error) {
			p := &stripe.InvoiceListParams{Customer: given(customer), Subscription: given(subscription), Status: new("paid")}
			p.ListParams, p.CreatedRange = s.params(ctx, expand)
			listed, err := fetchPage[paidInvoice](c, "/v1/invoices", p)
			return convert(listed, (*paidInvoice).invoice), err
		},
		func(i *stripe.Invoice) (string, int64) { return i.ID, i.Created },
	}
}

// InvoicesOf lists a subscription's, whole.
func (c *Client) InvoicesOf(subscription string, expand ...string) List[stripe.Invoice] {
	return c.invoices("", subscription, "", expand...)
}

// Products lists those with these ids.
func (c *Client) Products(ids []string) List[stripe.Product] {
	return List[stripe.Product]{
		func(ctx context.Context, s Span) (Page[stripe.Product], error) {
			p := &stripe.ProductListParams{IDs: givenAll(ids)}
			p.ListParams, p.CreatedRange = s.params(ctx, nil)
			return fetchPage[stripe.Product](c, "/v1/products", p)
		},
		func(p *stripe.Product) (string, int64) { return p.ID, p.Created },
	}
}

// Event is the part of a Stripe event that every API version has. Its object
// is in the version of the day it happened, whatever version is asked for.
type Event struct {
	ID      string `json:"id"`
	Type    string `json:"type"`
	Created int64  `json:"created"`
	Account string `json:"account"`
	Data    struct {
		Object   json.RawMessage `json:"object"`
		Previous json.RawMessage `json:"previous_attributes"`
	} `json:"data"`
	// Request is an object, and before API version 2017-05-25 an id.
	Request json.RawMessage `json:"request"`
}

// EventsKept is how long Stripe lists an event, and so how far back a rebuild
// finds every stamp.
const EventsKept = 30 * 24 * time.Hour

// Events lists those of these types.
func (c *Client) Events(types ...string) List[Event] {
	return List[Event]{
		func(ctx context.Context, s Span) (Page[Event], error) {
			p := &stripe.EventListParams{Types: givenAll(types)}
			p.ListParams, p.CreatedRange = s.params(ctx, nil)
			return fetchPage[Event](c, "/v1/events", p)
		},
		func(e *Event) (string, int64) { return e.ID, e.Created },
	}
}

// Prices lists the account's.
func (c *Client) Prices() List[stripe.Price] {
	return List[stripe.Price]{
		func(ctx context.Context, s Span) (Page[stripe.Price], error) {
			p := &stripe.PriceListParams{}
			p.ListParams, p.CreatedRange = s.params(ctx, nil)
			return fetchPage[stripe.Price](c, "/v1/prices", p)
		},
		func(p *stripe.Price) (string, int64) { return p.ID, p.Created },
	}
}
