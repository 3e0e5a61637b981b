package mapping

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

// OrderSource is a place that holds an order reference, beyond a payment's own metadata.
type OrderSource string

// The sources.
const (
	FromCheckout          OrderSource = "checkout" // OrderRefKeys in the session's metadata
	FromClientReferenceID OrderSource = "client_reference_id"
	FromReceiptNumber     OrderSource = "receipt_number"
)

// Sessions are Checkout Sessions, which may be those of any charges.
type Sessions []*stripe.CheckoutSession

// Of returns the completed session of c's PaymentIntent or invoice, or nil. It must have c's
// customer too, since a list can ask for the sessions of many charges only by that.
func (all Sessions) Of(c *stripe.Charge) *stripe.CheckoutSession {
	for _, s := range all {
		byIntent := s.PaymentIntent != nil && c.PaymentIntent != nil && s.PaymentIntent.ID == c.PaymentIntent.ID
		byInvoice := s.Invoice != nil && c.Invoice != nil && s.Invoice.ID == c.Invoice.ID
		if (byIntent || byInvoice) && s.Status == stripe.CheckoutSessionStatusComplete && (c.Customer == nil || s.Customer != nil && s.Customer.ID == c.Customer.ID) {
			return s
		}
	}
	return nil
}

// OrderRef returns c's one order reference, or "" if it has none that the contract allows.
// It needs c's PaymentIntent and invoice expanded, and its session if NeedsSession.
func (o Options) OrderRef(c *stripe.Charge, sessions Sessions) string {
	return cmp.Or(o.ownOrderRef(c), o.sourcedOrderRef(o.OrderRefSources, sessions.Of(c), c))
}

// NeedsSession reports whether a Checkout Session could give c its order reference.
func (o Options) NeedsSession(c *stripe.Charge) bool {
	i := slices.IndexFunc(o.OrderRefSources, func(source OrderSource) bool { return source != FromReceiptNumber })
	if i < 0 || o.ownOrderRef(c) != "" || o.sourcedOrderRef(o.OrderRefSources[:i], nil, c) != "" {
		return false
	}
	if invoice := c.Invoice; invoice != nil && invoice.Subscription != nil {
		return invoice.BillingReason == stripe.InvoiceBillingReasonSubscriptionCreate // a session names no later invoice
	}
	return c.PaymentIntent != nil
}

func (o Options) ownOrderRef(c *stripe.Charge) string {
	values := slices.Concat(o.orderValues(chargeMetadata(c)...), o.orderValues(invoiceMetadata(c)))
	if o.OrderRefInvoiceNumber && c.Invoice != nil {
		values = append(values, c.Invoice.Number)
	}
	return firstRef(append(values, o.orderValues(subscriptionMetadata(c))...))
}

// sourcedOrderRef passes over the sources of a session or a charge that is nil.
func (o Options) sourcedOrderRef(sources []OrderSource, s *stripe.CheckoutSession, c *stripe.Charge) string {
	var values []string
	for _, source := range sources {
		switch {
		case source == FromCheckout && s != nil:
			values = append(values, o.orderValues(s.Metadata)...)
		case source == FromClientReferenceID && s != nil:
			values = append(values, strings.TrimSpace(s.ClientReferenceID))
		case source == FromReceiptNumber && c != nil:
			values = append(values, c.ReceiptNumber)
		}
	}
	return firstRef(values)
}

func (o Options) orderValues(metadata ...map[string]string) (values []string) {
	for _, key := range o.OrderRefKeys {
		values = append(values, firstValue(key, metadata))
	}
	return values
}

func firstRef(values []string) string {
	for _, value := range values {
		if ref := strings.TrimPrefix(value, "#"); contract.ValidRef(ref) {
			return ref
		}
	}
	return ""
}

func (o Options) productType(c *stripe.Charge) *string {
	return displayText(firstValue(o.ProductTypeKey, append(chargeMetadata(c), invoiceMetadata(c), subscriptionMetadata(c))))
}

// OrderMetadata is all the metadata in which c's order reference may be. The session may be nil.
func OrderMetadata(c *stripe.Charge, session *stripe.CheckoutSession) []map[string]string {
	all := append(chargeMetadata(c), invoiceMetadata(c), subscriptionMetadata(c))
	if session != nil {
		all = append(all, session.Metadata)
	}
	return all
}

// A charge copies its PaymentIntent's metadata once, and misses later edits.
func chargeMetadata(c *stripe.Charge) []map[string]string {
	if c.PaymentIntent == nil {
		return []map[string]string{c.Metadata}
	}
	return []map[string]string{c.Metadata, c.PaymentIntent.Metadata}
}

func invoiceMetadata(c *stripe.Charge) map[string]string {
	if c.Invoice == nil {
		return nil
	}
	return c.Invoice.Metadata
}

// subscriptionMetadata is the invoice's copy, from when it was finalised.
func subscriptionMetadata(c *stripe.Charge) map[string]string {
	if c.Invoice == nil || c.Invoice.SubscriptionDetails == nil {
		return nil
	}
	return c.Invoice.SubscriptionDetails.Metadata
}

// ChargeOfIntent returns a PaymentIntent's expanded charge, linked back to it, or nil.
func ChargeOfIntent(intent *stripe.PaymentIntent) *stripe.Charge {
	if intent == nil || intent.LatestCharge == nil {
		return nil
	}
	if intent.LatestCharge.PaymentIntent != intent { // one that is linked can be shared by searches side by side
		intent.LatestCharge.PaymentIntent = intent
	}
	return intent.LatestCharge
}

// ChargeOfInvoice returns an invoice's expanded charge, linked back to it, or nil.
func ChargeOfInvoice(invoice *stripe.Invoice) *stripe.Charge {
	if invoice == nil || invoice.Charge == nil {
		return nil
	}
	invoice.Charge.Invoice = invoice
	return invoice.Charge
}

// ChargeOfSession returns the expanded charge that completed a session in either mode, or nil.
func ChargeOfSession(s *stripe.CheckoutSession) *stripe.Charge {
	return cmp.Or(ChargeOfIntent(s.PaymentIntent), ChargeOfInvoice(s.Invoice))
}
