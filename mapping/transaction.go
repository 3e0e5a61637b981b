package mapping

import (
	"slices"
	"strings"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

const guestPrefix = "guest."

// GuestCharge returns the charge that a guest's customer_ref stands for, and
// whether ref is one.
func (o Options) GuestCharge(ref string) (string, bool) {
	id, guest := strings.CutPrefix(ref, guestPrefix)
	return id, guest && o.GuestCharges
}

// Owner returns the customer_ref of c, which is empty for a guest's charge
// unless guests are served.
func (o Options) Owner(c *stripe.Charge) string {
	switch {
	case c.Customer != nil && contract.ValidRef(c.Customer.ID):
		return c.Customer.ID
	case c.Customer != nil:
		return "" // an imported customer can have any id
	case o.GuestCharges:
		return guestPrefix + c.ID
	default:
		return ""
	}
}

// Transaction maps a charge that has an Owner, read with its invoice, its
// PaymentIntent and its balance transaction expanded.
func (o Options) Transaction(p Payment, witnessed Witnessed) (contract.Transaction, error) {
	c := p.Charge
	amount, err := money(charged(c), c.Currency)
	if err != nil {
		return contract.Transaction{}, err
	}
	refunds, err := p.effectiveRefunds(0, witnessed)
	if err != nil {
		return contract.Transaction{}, err
	}
	slices.Reverse(refunds) // oldest first, as on the contract page

	m := methodOf(c)
	t := contract.Transaction{
		TransactionRef: c.ID,
		CustomerRef:    o.Owner(c),
		OrderRef:       optional(o.OrderRef(c)),
		State:          state(c),
		Amount:         amount,
		CreatedAt:      contract.Time(c.Created),
		Description:    displayText(c.Description),
		Processor:      "stripe",
		RefundRoute:    contract.RouteProvider,
		CardLast4:      optional(m.last4),
		CardBrand:      optional(m.brand),
		Disputed:       c.Disputed,
		Refunds:        refunds,
	}
	if !m.refundable() {
		t.RefundRoute = contract.RouteUnsupported
	}
	var billingReason stripe.InvoiceBillingReason
	if invoice := c.Invoice; invoice != nil {
		if billingReason = invoice.BillingReason; billingReason == stripe.InvoiceBillingReasonSubscriptionCycle {
			t.ChargeType = new("renewal")
		}
		if invoice.Subscription != nil {
			t.SubscriptionRef = optionalRef(invoice.Subscription.ID)
		}
	}
	if settled := c.BalanceTransaction; settled != nil && settled.Currency != c.Currency {
		if amount := optionalMoney(settled.Amount, settled.Currency); amount != nil {
			t.Settlement = &contract.Settlement{Amount: *amount}
		}
	}
	t.Attributes = o.attributes(contract.Attributes{
		"guest":          contract.Flag(c.Customer == nil),
		"payment_method": contract.Text(m.kind),
		"wallet":         contract.Text(m.wallet),
		"billing_reason": contract.Text(billingReason),
	}, chargeMetadata(c)...)
	return t, nil
}

// OrderRef returns c's order reference, or "" if it has none that the contract allows.
func (o Options) OrderRef(c *stripe.Charge) string {
	for _, key := range o.OrderRefKeys {
		if ref := firstValue(key, chargeMetadata(c)); contract.ValidRef(ref) {
			return ref
		}
	}
	return ""
}

// CardLast4 returns the last digits of the card that paid c, or "".
func CardLast4(c *stripe.Charge) string { return methodOf(c).last4 }

// A charge copies its PaymentIntent's metadata once, and misses later edits.
func chargeMetadata(c *stripe.Charge) []map[string]string {
	if c.PaymentIntent == nil {
		return []map[string]string{c.Metadata}
	}
	return []map[string]string{c.Metadata, c.PaymentIntent.Metadata}
}

// PaymentAttempt maps a charge as it was at updatedAt. Of the card it gives
// only the brand and the country.
func (o Options) PaymentAttempt(c *stripe.Charge, updatedAt int64) contract.PaymentAttempt {
	m := methodOf(c)
	a := contract.PaymentAttempt{
		AttemptRef:    c.ID,
		UpdatedAt:     contract.Time(updatedAt),
		CreatedAt:     contract.Time(c.Created),
		State:         state(c),
		Amount:        optionalMoney(charged(c), c.Currency),
		CustomerRef:   optional(o.Owner(c)),
		PaymentMethod: optional(m.kind),
		CardBrand:     optional(m.brand),
		CardCountry:   optional(m.country),
		FailureCode:   optionalRef(c.FailureCode),
	}
	if c.Outcome != nil && c.Status == stripe.ChargeStatusFailed {
		a.DeclineCode = optionalRef(c.Outcome.Reason)
	}
	return a
}
