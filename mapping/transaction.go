package mapping

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

// Owner returns the customer_ref of c, which is empty for a guest's charge
// unless guests are served. With GuestsByEmail, such a charge may instead belong
// to a CheckoutGuest.
func (o Options) Owner(c *stripe.Charge) string {
	switch {
	case c.Customer != nil && ValidCustomerID(c.Customer.ID):
		return c.Customer.ID
	case c.Customer != nil:
		return "" // an imported customer can have any id
	case o.GuestCharges:
		return guestPrefix + c.ID
	default:
		return ""
	}
}

// Transaction maps a charge that has an Owner, read with its invoice, the
// invoice's subscription, its PaymentIntent and its balance transaction expanded.
func (o Options) Transaction(p Payment, ledger Witnessed) (contract.Transaction, error) {
	c := p.Charge
	amount, err := money(charged(c), c.Currency)
	if err != nil {
		return contract.Transaction{}, err
	}
	refunds, err := p.effectiveRefunds(0, ledger)
	if err != nil {
		return contract.Transaction{}, err
	}
	slices.Reverse(refunds) // oldest first, as on the contract page

	m := methodOf(c)
	t := contract.Transaction{
		TransactionRef: c.ID,
		CustomerRef:    cmp.Or(p.GuestRef, o.Owner(c)),
		OrderRef:       optional(o.OrderRef(c, p.Sessions)),
		State:          state(c),
		Amount:         amount,
		CreatedAt:      contract.Time(c.Created),
		Description:    displayText(c.Description),
		ProductType:    o.productType(c),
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
	if p.isRenewal() {
		t.ChargeType = new("renewal")
	}
	var billingReason stripe.InvoiceBillingReason
	if invoice := c.Invoice; invoice != nil {
		billingReason = invoice.BillingReason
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
	o.addIfFree(t.Attributes, "connect", contract.Flag(c.Transfer != nil || c.TransferData != nil || c.ApplicationFee != nil || c.ApplicationFeeAmount > 0))
	if len(p.Disputes) > 0 {
		o.addIfFree(t.Attributes, "dispute_status", contract.Text(p.Disputes[0].Status))
	}
	var pending int64
	for _, r := range p.realRefunds() {
		if refundStatus(r) == contract.StatusPending {
			pending += r.Amount
		}
	}
	o.addIfFree(t.Attributes, "pending_refund_minor", amountAttribute(pending, c.Currency))
	if seen := presentmentOf(c); seen.Currency != "" {
		o.addIfFree(t.Attributes, "presentment_amount_minor", amountAttribute(seen.Amount, seen.Currency))
		o.addIfFree(t.Attributes, "presentment_currency", contract.Text(isoCode(seen.Currency)))
	}
	return t, nil
}

// presentment is what the buyer saw under Adaptive Pricing.
type presentment struct {
	Amount   int64           `json:"presentment_amount"`
	Currency stripe.Currency `json:"presentment_currency"`
}

// presentmentOf reads a field that stripe-go does not know.
func presentmentOf(c *stripe.Charge) presentment {
	var raw struct {
		Details presentment `json:"presentment_details"`
	}
	if c.LastResponse == nil || json.Unmarshal(c.LastResponse.RawJSON, &raw) != nil {
		return presentment{}
	}
	return raw.Details
}

// Paid reports whether c took the customer's money.
func Paid(c *stripe.Charge) bool { return state(c) == contract.StateSucceeded }

// CardLast4 returns the last digits of the card that paid c, or "".
func CardLast4(c *stripe.Charge) string { return methodOf(c).last4 }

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
	if o.GuestsByEmail && c.Customer == nil {
		a.CustomerRef = nil // naming the guest would take two calls for each attempt
	}
	if c.Outcome != nil && c.Status == stripe.ChargeStatusFailed {
		a.DeclineCode = optionalRef(c.Outcome.Reason)
	}
	return a
}
