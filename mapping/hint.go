package mapping

import (
	"slices"
	"strings"

	"github.com/stripe/stripe-go/v79"
)

// A Hint is what the Checkout index knows a session by. Stripe cannot search sessions,
// and lists them only by an exact email.
type Hint string

// OrderHint ignores capitals, for staff. Whoever follows it compares the order again.
func OrderHint(orderRef string) Hint { return Hint("order " + strings.ToLower(orderRef)) }

// EmailHint leads to the sessions of guests who typed an email with capitals.
func EmailHint(email string) Hint { return Hint("email " + strings.ToLower(email)) }

// UsesCheckoutIndex reports whether any session could have a hint.
func (o Options) UsesCheckoutIndex() bool { return o.GuestCharges || len(o.OrderRefSources) > 0 }

// Hints returns those of a completed session, each with a variant. Of the sessions that
// have the same hint and variant, one is enough. The session's charge need not be expanded.
func (o Options) Hints(s *stripe.CheckoutSession) map[Hint]string {
	hints := map[Hint]string{}
	if order := o.sourcedOrderRef(o.OrderRefSources, s, ChargeOfSession(s)); order != "" {
		hints[OrderHint(order)] = s.ID
	}
	if email := CheckoutEmail(s); o.GuestCharges && s.Customer == nil && email != strings.ToLower(email) {
		hints[EmailHint(email)] = email
	}
	return hints
}

// Hinted returns the ids of the first ten sessions that have a hint, each in another variant.
func (o Options) Hinted(sessions Sessions, hint Hint) (ids []string) {
	const most = 10
	var variants []string
	for _, s := range sessions {
		if variant, has := o.Hints(s)[hint]; has && len(ids) < most && !slices.Contains(variants, variant) {
			ids, variants = append(ids, s.ID), append(variants, variant)
		}
	}
	return ids
}

// AwaitsReceipt reports whether a session's order reference would be a receipt number that
// it does not show. Stripe gives a charge one only when it sends the receipt.
func (o Options) AwaitsReceipt(s *stripe.CheckoutSession) bool {
	i := slices.Index(o.OrderRefSources, FromReceiptNumber)
	return i >= 0 && (s.PaymentIntent != nil || s.Invoice != nil) && o.sourcedOrderRef(o.OrderRefSources[:i+1], s, ChargeOfSession(s)) == ""
}
