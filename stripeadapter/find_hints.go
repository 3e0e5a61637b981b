package stripeadapter

import (
	"context"
	"slices"
	"strings"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// The sources that follow the Checkout index. A hint only says which session to read: whom
// that session and its charge belong to is then decided as for any other.

func (a *Account) hintedSessions(ctx context.Context, hint mapping.Hint, expand ...string) ([]*stripe.CheckoutSession, error) {
	ids, err := a.hinted(ctx, hint)
	if err != nil {
		return nil, err
	}
	return parallel.Concat(ctx, ids, func(ctx context.Context, id string) ([]*stripe.CheckoutSession, error) {
		session, err := stripeapi.Retrieve(ctx, a.api, stripeapi.CheckoutSession, id, expand...)
		if err != nil {
			return nil, stripeapi.IgnoreNotFound(err)
		}
		return []*stripe.CheckoutSession{session}, nil
	})
}

// OtherSpellings returns the ways, beyond stripeapi.Spellings, in which guests have typed an
// email in Checkout. It is for this module's internal packages.
func (a *Account) OtherSpellings(ctx context.Context, email string) (spellings []string, _ error) {
	sessions, err := a.hintedSessions(ctx, mapping.EmailHint(email))
	for _, session := range sessions {
		typed := mapping.CheckoutEmail(session)
		if strings.EqualFold(typed, email) && !slices.Contains(append(stripeapi.Spellings(email), spellings...), typed) {
			spellings = append(spellings, typed)
		}
	}
	return spellings, err
}

func (s customerSearch) guestsInOtherCapitals(ctx context.Context) ([]candidate, error) {
	spellings, err := s.OtherSpellings(ctx, s.query.Email)
	if err != nil {
		return nil, err
	}
	return parallel.Concat(ctx, spellings, func(ctx context.Context, typed string) ([]candidate, error) { return s.checkoutGuests(typed)(ctx) })
}

func (s customerSearch) byHintedOrder(ctx context.Context) (owners []candidate, _ error) {
	sessions, err := s.hintedSessions(ctx, mapping.OrderHint(s.query.OrderRef),
		"payment_intent.latest_charge.customer", "payment_intent.latest_charge.invoice", "invoice.charge.customer", "invoice.charge.payment_intent")
	for _, session := range sessions {
		if c := mapping.ChargeOfSession(session); c != nil && s.hasOrder(c, sessions) {
			owners = append(owners, s.owner(c, session))
		}
	}
	return owners, err
}
