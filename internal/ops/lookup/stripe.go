package lookup

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// Stripe is read at background priority, which is a context's default, so a
// person's question never delays one of Chargeless's.
const (
	// stripeBudget is how long a person waits for Stripe before they are told
	// what the ledger alone knows.
	stripeBudget = 8 * time.Second
	maxCustomers = 10
	maxCharges   = 500
)

func (s *search) lacksStripe(what string, err error) {
	s.lacks("Stripe could not be asked for " + what + " (" + mapping.Classify(err).Cause + ").")
}

// ignoreMissing drops Stripe's objection to a list's filter that names nothing.
func ignoreMissing(err error) error {
	if stripeapi.HasVerdict(err, mapping.Missing) {
		return nil
	}
	return stripeapi.IgnoreInvalidEmail(err)
}

// askStripe returns the charges and subscriptions of an email, a customer or a
// PaymentIntent, and the customers whom Stripe has by that text. Other text costs no call.
func (s *search) askStripe(ctx context.Context, text string) (customers, targets []string) {
	switch charge, guest := s.cfg.Mapping.GuestCharge(text); {
	case strings.Contains(text, "@"):
		customers = s.customersByEmail(ctx, text)
		return customers[:min(len(customers), maxCustomers)], append(s.guestCharges(ctx, text), s.targetsOf(ctx, customers)...)
	case strings.HasPrefix(text, "cus_") && stripeapi.Customer.MatchesID(text):
		if targets = s.targetsOf(ctx, []string{text}); len(targets) > 0 {
			return []string{text}, targets
		}
	case guest:
		return nil, append(s.guestCharges(ctx, s.guestEmail(ctx, charge)), charge)
	case stripeapi.PaymentIntent.MatchesID(text): // which is what the Dashboard shows of a payment
		intent, err := stripeapi.Retrieve(ctx, s.stripe, stripeapi.PaymentIntent, text)
		if stripeapi.IgnoreNotFound(err) != nil {
			s.lacksStripe("the payment", err)
		}
		if err == nil && intent.LatestCharge != nil {
			return nil, []string{intent.LatestCharge.ID}
		}
	}
	return nil, nil
}

// isCustomer is for a text that may be a customer's id of the merchant's own.
func (s *search) isCustomer(ctx context.Context, text string) bool {
	_, err := stripeapi.Retrieve(ctx, s.stripe, stripeapi.Customer, text)
	if stripeapi.IgnoreNotFound(err) != nil {
		s.lacksStripe("a customer with this id", err)
	}
	return err == nil
}

func (s *search) chargesOfOrder(ctx context.Context, order string) []string {
	charges, err := s.cfg.Account.ChargesOfOrder(ctx, order, s.Now())
	if err != nil {
		s.lacksStripe("the payments with this order number", err)
	}
	return charges
}

// emailBudget is short, since a list is of use without the addresses.
const emailBudget = 2 * time.Second

// Emails returns the addresses of the customers of records, as far as Stripe gives
// them in time.
func (f *Finder) Emails(ctx context.Context, records []idem.Record) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, emailBudget)
	defer cancel()
	var ids []string
	for _, r := range records {
		if r.Customer != "" && !slices.Contains(ids, r.Customer) {
			ids = append(ids, r.Customer)
		}
	}
	found := make([]string, len(ids))
	_ = parallel.ForEach(ctx, ids, func(ctx context.Context, i int, id string) error {
		c, err := stripeapi.Retrieve(ctx, f.stripe, stripeapi.Customer, id)
		if err == nil {
			found[i] = c.Email
		}
		return stripeapi.IgnoreNotFound(err)
	})
	emails := map[string]string{}
	for i, id := range ids {
		emails[id] = found[i]
	}
	return emails
}

// targetsOf returns the ids of customers' charges and subscriptions.
func (s *search) targetsOf(ctx context.Context, customers []string) (targets []string) {
	if len(customers) > maxCustomers {
		customers, s.more = customers[:maxCustomers], true
	}
	for _, id := range customers {
		charges, more, err := s.stripe.Charges(id).UpTo(ctx, stripeapi.Span{}, maxCharges)
		s.more = s.more || more
		if ignoreMissing(err) != nil {
			s.lacksStripe("the customer's charges", err)
		}
		for _, c := range charges {
			targets = append(targets, c.ID)
		}
		subscriptions, more, err := s.stripe.Subscriptions(id).UpTo(ctx, stripeapi.Span{}, stripeapi.PageSize)
		s.more = s.more || more
		if ignoreMissing(err) != nil {
			s.lacksStripe("the customer's subscriptions", err)
		}
		for _, sub := range subscriptions {
			targets = append(targets, sub.ID)
		}
	}
	return targets
}

func (s *search) customersByEmail(ctx context.Context, email string) (ids []string) {
	for _, read := range s.stripe.CustomersByEmail(email, s.Now()) {
		customers, _, err := read(ctx)
		if err != nil {
			s.lacksStripe("the customers with this email", err)
		}
		for _, c := range customers {
			if s.cfg.Mapping.Fits(c, contract.CustomerQuery{Email: email}) && !slices.Contains(ids, c.ID) {
				ids = append(ids, c.ID)
			}
		}
	}
	if s.stripe.SearchRefused() {
		s.lacks("This Stripe account has no Search, so an email saved in other capitals may be missed.")
	}
	return ids
}

// guestCharges returns those paid through Checkout with this email.
func (s *search) guestCharges(ctx context.Context, email string) (ids []string) {
	if email == "" || !s.cfg.Mapping.GuestCharges { // without guests the API key need not read Checkout Sessions
		return nil
	}
	others, err := s.cfg.Account.OtherSpellings(ctx, email)
	if err != nil {
		s.lacksStripe("guests' payments", err)
	}
	for _, spelling := range append(stripeapi.Spellings(email), others...) {
		sessions, more, err := s.stripe.CheckoutSessions(spelling).UpTo(ctx, stripeapi.Span{}, maxCharges)
		s.more = s.more || more
		if ignoreMissing(err) != nil {
			s.lacksStripe("guests' payments", err)
		}
		for _, session := range sessions {
			if intent := session.PaymentIntent; intent != nil && intent.LatestCharge != nil {
				ids = append(ids, intent.LatestCharge.ID)
			}
		}
	}
	return ids
}

// guestEmail returns the email that joins a guest's charge to others, if any does.
func (s *search) guestEmail(ctx context.Context, id string) string {
	if !s.cfg.Mapping.GuestsByEmail {
		return ""
	}
	var sessions []*stripe.CheckoutSession
	charge, err := stripeapi.Retrieve(ctx, s.stripe, stripeapi.Charge, id)
	if err == nil && charge.PaymentIntent != nil {
		sessions, err = s.stripe.SessionsOfPayment(charge.PaymentIntent.ID).All(ctx, stripeapi.Span{})
	}
	if stripeapi.IgnoreNotFound(err) != nil {
		s.lacksStripe("the guest's other payments", err)
	}
	for _, session := range sessions {
		if email := mapping.CheckoutEmail(session); email != "" {
			return email
		}
	}
	return ""
}
