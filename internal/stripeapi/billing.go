package stripeapi

import (
	"context"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

// What the pre-checks and the follow-ups read, beyond a charge or a subscription.

// Invoice is the resource of invoices.
var Invoice = Resource[stripe.Invoice]{
	"/v1/invoices/", prefixed("in_"), contract.Errorf(contract.NotFound, "No such invoice."),
	func(i *stripe.Invoice) string { return i.ID },
}

// OpenInvoices lists a subscription's, with their PaymentIntents.
func (c *Client) OpenInvoices(subscription string) List[stripe.Invoice] {
	return c.invoices("", subscription, "open", "data.payment_intent")
}

// CustomersOpenInvoices lists all of a customer's.
func (c *Client) CustomersOpenInvoices(customer string) List[stripe.Invoice] {
	return c.invoices(customer, "", "open")
}

// DraftInvoices lists a subscription's.
func (c *Client) DraftInvoices(subscription string) List[stripe.Invoice] {
	return c.invoices("", subscription, "draft")
}

func (c *Client) invoices(customer, subscription, status string, expand ...string) List[stripe.Invoice] {
	return List[stripe.Invoice]{
		func(ctx context.Context, s Span) (Page[stripe.Invoice], error) {
			p := &stripe.InvoiceListParams{Customer: given(customer), Subscription: given(subscription), Status: given(status)}
			p.ListParams, p.CreatedRange = s.params(ctx, expand)
			return fetchPage[stripe.Invoice](c, "/v1/invoices", p)
		},
		func(i *stripe.Invoice) (string, int64) { return i.ID, i.Created },
	}
}

// InvoiceLines lists an invoice's, which itself shows only the first ten.
func (c *Client) InvoiceLines(invoice string) List[stripe.InvoiceLineItem] {
	return List[stripe.InvoiceLineItem]{
		func(ctx context.Context, s Span) (Page[stripe.InvoiceLineItem], error) {
			p := &stripe.InvoiceListLinesParams{}
			p.ListParams, _ = s.params(ctx, nil)
			return fetchPage[stripe.InvoiceLineItem](c, Invoice.path+invoice+"/lines", p)
		},
		func(l *stripe.InvoiceLineItem) (string, int64) { return l.ID, 0 },
	}
}

// InvoiceItems lists all of a customer's.
func (c *Client) InvoiceItems(customer string) List[stripe.InvoiceItem] {
	return c.invoiceItems(customer, nil)
}

// PendingInvoiceItems lists a customer's that are on no invoice yet.
func (c *Client) PendingInvoiceItems(customer string) List[stripe.InvoiceItem] {
	return c.invoiceItems(customer, new(true))
}

func (c *Client) invoiceItems(customer string, pending *bool) List[stripe.InvoiceItem] {
	return List[stripe.InvoiceItem]{
		func(ctx context.Context, s Span) (Page[stripe.InvoiceItem], error) {
			p := &stripe.InvoiceItemListParams{Customer: given(customer), Pending: pending}
			p.ListParams, p.CreatedRange = s.params(ctx, nil)
			return fetchPage[stripe.InvoiceItem](c, "/v1/invoiceitems", p)
		},
		func(i *stripe.InvoiceItem) (string, int64) { return i.ID, i.Date },
	}
}

// CreditNotes lists an invoice's.
func (c *Client) CreditNotes(invoice string) List[stripe.CreditNote] {
	return List[stripe.CreditNote]{
		func(ctx context.Context, s Span) (Page[stripe.CreditNote], error) {
			p := &stripe.CreditNoteListParams{Invoice: given(invoice)}
			p.ListParams, _ = s.params(ctx, nil)
			return fetchPage[stripe.CreditNote](c, "/v1/credit_notes", p)
		},
		func(n *stripe.CreditNote) (string, int64) { return n.ID, n.Created },
	}
}

// Transfers lists those of a transfer group.
func (c *Client) Transfers(group string) List[stripe.Transfer] {
	return List[stripe.Transfer]{
		func(ctx context.Context, s Span) (Page[stripe.Transfer], error) {
			p := &stripe.TransferListParams{TransferGroup: given(group)}
			p.ListParams, p.CreatedRange = s.params(ctx, nil)
			return fetchPage[stripe.Transfer](c, "/v1/transfers", p)
		},
		func(t *stripe.Transfer) (string, int64) { return t.ID, t.Created },
	}
}
