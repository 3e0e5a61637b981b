package stripeadapter

import (
	"context"
	"errors"
	"slices"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// guest is a payer with no Customer, and all of their charges, newest first.
type guest struct {
	customer *stripe.Customer
	charges  []*stripe.Charge
	sessions mapping.Sessions // those that were read on the way
}

// guestOf returns the owner of a charge that has no Customer. Every read asks
// here or of guestByEmail, so they agree. The fields in expand are expanded on
// the charges that it reads.
func (a *Account) guestOf(ctx context.Context, c *stripe.Charge, expand ...string) (guest, error) {
	alone := guest{customer: mapping.Guest(c), charges: []*stripe.Charge{c}}
	if !a.opts.GuestsByEmail || c.PaymentIntent == nil {
		return alone, nil
	}
	sessions, err := a.api.SessionsOfPayment(c.PaymentIntent.ID).Page(ctx, stripeapi.Span{})
	if err != nil {
		return guest{}, err
	}
	for _, s := range sessions.Data {
		if email := mapping.CheckoutEmail(s); email != "" {
			// A declined attempt shares its session with the payment, and is not in the group.
			if g, err := a.guestByEmail(ctx, email, expand...); err != nil || g.owns(c) {
				return g, err
			}
		}
	}
	return alone, nil
}

func (g guest) owns(c *stripe.Charge) bool {
	return slices.ContainsFunc(g.charges, func(own *stripe.Charge) bool { return own.ID == c.ID })
}

// guestByEmail returns a guest with no charges if there is none. It reads every
// session, since the oldest charge gives the name.
func (a *Account) guestByEmail(ctx context.Context, email string, expand ...string) (g guest, err error) {
	g.sessions, err = a.api.CheckoutSessions(email, expand...).All(ctx, stripeapi.Span{})
	g.customer, g.charges = mapping.CheckoutGuest(email, g.sessions)
	return g, err
}

// guestNamedAfter returns the guest whose name has this charge's id. The
// expansions are for that charge, and the shallower ones for a group's.
func (a *Account) guestNamedAfter(ctx context.Context, id string, expandOne []string, expandGroup ...string) (guest, error) {
	c, err := stripeapi.Retrieve(ctx, a.api, stripeapi.Charge, id, expandOne...)
	switch {
	case errors.Is(err, stripeapi.Charge.NotFound), err == nil && c.Customer != nil:
		return guest{}, stripeapi.Customer.NotFound
	case err != nil:
		return guest{}, err
	}
	g, err := a.guestOf(ctx, c, expandGroup...)
	if err == nil && g.customer.ID != mapping.Guest(c).ID {
		return guest{}, stripeapi.Customer.NotFound
	}
	return g, err
}

func (a *Account) guestPayments(ctx context.Context, id string) ([]mapping.Payment, error) {
	g, err := a.guestNamedAfter(ctx, id, transactionExpansions(""), "refunds", "invoice", "balance_transaction")
	if err != nil {
		return nil, err
	}
	payments, err := a.completeWithOrders(ctx, chargesToList(g.charges), g.sessions)
	for i := range payments {
		payments[i].GuestRef = g.customer.ID
	}
	return payments, err
}

// guestHistory returns a guest with their own payments and, with GuestsByEmail,
// other guests' on the same cards: a new email must not hide earlier refunds.
func (a *Account) guestHistory(ctx context.Context, id string) (*stripe.Customer, []mapping.Payment, error) {
	g, err := a.guestNamedAfter(ctx, id, stripeapi.ExpandRefunds(""), "refunds", "balance_transaction")
	if err != nil {
		return nil, nil, err
	}
	var own, others []mapping.Payment
	err = parallel.All(
		func() (err error) { own, err = a.complete(ctx, g.charges); return },
		func() error {
			if !a.opts.GuestsByEmail {
				return nil
			}
			charges, err := a.onSameCards(ctx, g)
			if err == nil {
				others, err = a.complete(ctx, charges)
			}
			return err
		},
	)
	return g.customer, append(own, others...), err
}

// onSameCards returns other guests' charges on g's cards, as far as Search shows them.
func (a *Account) onSameCards(ctx context.Context, g guest) ([]*stripe.Charge, error) {
	var cards []string
	for _, c := range g.charges {
		if card := mapping.SameCardClause(c); card != "" && !slices.Contains(cards, card) {
			cards = append(cards, card)
		}
	}
	batches := slices.Collect(slices.Chunk(cards, mapping.MaxClauses))
	hits, err := parallel.Concat(ctx, batches, func(ctx context.Context, cards []string) ([]*stripe.Charge, error) {
		hits, more, err := stripeapi.ChargeIndex.UpTo(ctx, a.api, mapping.AnyOf(cards)[0], stripeapi.PageSize, stripeapi.ExpandRefunds("data.")...)
		if !more {
			return hits, err
		}
		return parallel.Concat(ctx, cards, a.refundedOrDisputed) // a query for one card can be narrowed
	})
	if errors.Is(err, stripeapi.ErrNoSearch) {
		return nil, nil
	}
	return slices.DeleteFunc(mergeCharges(hits), func(c *stripe.Charge) bool { return c.Customer != nil || g.owns(c) }), err
}
