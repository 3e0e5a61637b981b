package mapping

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stripe/stripe-go/v79"
)

const guestPrefix = "guest."

// GuestCharge returns the charge that a guest's customer_ref is named after, and
// whether ref is a guest's.
func (o Options) GuestCharge(ref string) (string, bool) {
	id, guest := strings.CutPrefix(ref, guestPrefix)
	return id, guest && o.GuestCharges
}

// Guest stands in for the customer that a guest's charge lacks.
func Guest(c *stripe.Charge) *stripe.Customer {
	guest := &stripe.Customer{ID: guestPrefix + c.ID, Created: c.Created, Email: c.ReceiptEmail}
	if c.BillingDetails != nil && strings.TrimSpace(c.BillingDetails.Email) != "" {
		guest.Email = c.BillingDetails.Email
	}
	return guest
}

// CheckoutEmail returns the email with which s was completed, or "" if it was not.
func CheckoutEmail(s *stripe.CheckoutSession) string {
	if s.Status != stripe.CheckoutSessionStatusComplete || s.CustomerDetails == nil {
		return ""
	}
	return s.CustomerDetails.Email
}

// CheckoutGuest returns the guest who completed sessions with exactly this email,
// and that guest's charges, newest first. It needs all of the email's sessions,
// newest first, with payment_intent.latest_charge expanded. The guest is nil if
// there is no such charge.
func CheckoutGuest(email string, sessions []*stripe.CheckoutSession) (*stripe.Customer, []*stripe.Charge) {
	var charges []*stripe.Charge
	for _, s := range sessions {
		if c := ChargeOfIntent(s.PaymentIntent); CheckoutEmail(s) == email && c != nil && c.Customer == nil {
			charges = append(charges, c)
		}
	}
	if len(charges) == 0 {
		return nil, nil
	}
	// By the charge's date, since an older session that is paid later must not rename the guest.
	slices.SortStableFunc(charges, func(a, b *stripe.Charge) int { return cmp.Compare(b.Created, a.Created) })
	guest := Guest(charges[len(charges)-1])
	guest.Email = email
	return guest, charges
}
