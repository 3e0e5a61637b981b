package stripeadapter

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// rankingReserve is the end of a read's time in which no more candidates are
// asked about. It lets the calls under way finish, and the answer be confirmed.
const rankingReserve = 2 * time.Second

// payersFirst puts those with a payment or a subscription first. A shop that
// makes a Customer at each visit has many empty ones, and an answer holds ten.
func (s customerSearch) payersFirst(ctx context.Context, candidates []candidate) ([]candidate, error) {
	if len(candidates) < 2 {
		return candidates, nil
	}
	// Stripe gives a Customer a currency when it first bills them, so ask about those first.
	candidates = moveToFront(candidates, func(i int) bool { return candidates[i].customer.Currency != "" })

	// Whoever fits an order or a card has a charge, which confirm will read.
	ask := s.query.OrderRef == "" && s.query.CardLast4 == ""
	deadline, timed := ctx.Deadline()
	pays := make([]bool, len(candidates))
	var payers atomic.Int64
	err := parallel.ForEach(ctx, candidates, func(ctx context.Context, i int, c candidate) (err error) {
		switch {
		case len(c.charges) > 0:
			pays[i] = slices.ContainsFunc(c.charges, notDeclined)
		case ask && payers.Load() < contract.MaxCandidates && (!timed || time.Until(deadline) > rankingReserve):
			pays[i], err = s.hasPaid(ctx, c.customer.ID)
		}
		if pays[i] {
			payers.Add(1)
		}
		return err
	})
	return moveToFront(candidates, func(i int) bool { return pays[i] }), err
}

// hasPaid reports whether a customer has a payment or a subscription. More
// declines than one short page holds count as a payment.
func (a *Account) hasPaid(ctx context.Context, customer string) (bool, error) {
	charges, err := a.api.Charges(customer).Page(ctx, stripeapi.Span{Limit: 10})
	paid := err == nil && (charges.HasMore || slices.ContainsFunc(charges.Data, notDeclined))
	if err == nil && !paid {
		subscriptions, listErr := a.api.Subscriptions(customer).Page(ctx, stripeapi.Span{Limit: 1})
		paid, err = len(subscriptions.Data) > 0, listErr
	}
	if stripeapi.HasVerdict(err, mapping.Missing) {
		return false, nil // deleted since Search indexed it
	}
	return paid, err
}

// moveToFront keeps the order within each of the two parts.
func moveToFront[T any](items []T, chosen func(i int) bool) []T {
	var front, back []T
	for i, item := range items {
		if chosen(i) {
			front = append(front, item)
		} else {
			back = append(back, item)
		}
	}
	return append(front, back...)
}
