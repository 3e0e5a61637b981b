package stripeadapter

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/idem"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// Search's clauses for a charge with a refund, whole or partial, and for one with a dispute.
const refundedClause, disputedClause = `-refunded:null`, `disputed:"true"`

// chargesOfHistory returns at least those of a customer's charges that have a
// refund or a dispute. It lists them all if two rounds can, and otherwise uses Search.
func (a *Adapter) chargesOfHistory(ctx context.Context, customer string) ([]*stripe.Charge, error) {
	api := a.account.api
	list := api.Charges(customer, stripeapi.ExpandRefunds("data.")...)
	search := sync.OnceValues(func() ([]*stripe.Charge, error) { return a.searchHistory(ctx, customer) })
	_, long := a.longHistories.Get(customer)
	searchable := !api.SearchRefused()

	var first stripeapi.Page[stripe.Charge]
	if err := parallel.All(
		func() (err error) { first, err = list.Page(ctx, stripeapi.Span{}); return },
		func() error {
			if long && searchable {
				_, _ = search() // a head start; the result is taken below
			}
			return nil
		},
	); err != nil || !first.HasMore {
		return first.Data, err
	}
	if searchable && !long {
		if all, whole, err := list.OneMoreRound(ctx, first); whole || err != nil {
			return all, err
		}
		a.longHistories.Put(customer, struct{}{})
	}
	if searchable {
		if found, err := search(); !errors.Is(err, stripeapi.ErrNoSearch) {
			return mergeCharges(first.Data, found), err
		}
	}
	return list.Rest(ctx, first, 0)
}

// searchHistory finds a customer's refunded and disputed charges through Search,
// and in the account's own lists those that Search may not show yet.
func (a *Adapter) searchHistory(ctx context.Context, customer string) ([]*stripe.Charge, error) {
	var (
		api      = a.account.api
		since    = a.cfg.Now().Add(-2 * stripeapi.SearchLag).Unix()
		charges  []*stripe.Charge
		refunds  []*stripe.Refund
		disputes []*stripe.Dispute
		reversed []*stripe.Charge
	)
	if err := parallel.All(
		func() (err error) {
			charges, err = a.account.refundedOrDisputed(ctx, mapping.CustomerClause(customer))
			return
		},
		func() (err error) { refunds, err = api.RefundsSince(ctx, customer, since); return },
		func() (err error) { disputes, err = api.DisputesSince(ctx, customer, since); return },
		func() (err error) { reversed, err = a.reversedCharges(ctx, customer); return },
	); err != nil {
		return nil, err
	}
	charges = slices.Concat(reversed, ownedBy(customer, charges))

	// A charge that Search does not show has no refunds but those just listed.
	unindexed := map[string]*stripe.Charge{}
	add := func(c *stripe.Charge) *stripe.Charge {
		if unindexed[c.ID] == nil {
			c.Refunds, unindexed[c.ID] = &stripe.RefundList{}, c
			charges = append(charges, c)
		}
		return unindexed[c.ID]
	}
	for _, r := range refunds {
		list := add(r.Charge).Refunds
		list.Data = append(list.Data, r)
	}
	for _, d := range disputes {
		add(d.Charge)
	}
	for _, c := range charges { // a hit may be as old as the index
		c.Disputed = c.Disputed || slices.ContainsFunc(disputes, func(d *stripe.Dispute) bool { return d.Charge.ID == c.ID })
	}
	return mergeCharges(charges), nil
}

// reversedCharges reads the customer's charges on which the ledger knows of a reversed
// refund. To Search, a charge whose only refund has failed was never refunded.
func (a *Adapter) reversedCharges(ctx context.Context, customer string) ([]*stripe.Charge, error) {
	listing, cancel := context.WithTimeout(ctx, ledgerSyncBudget)
	defer cancel()
	var ids []string
	// No read fails for want of Redis, and a record that cannot be read has no State.
	for r := range a.cfg.Ledger.Records(listing, idem.Reversed, time.UnixMilli(0), a.cfg.Now().Add(time.Hour)) {
		owner, _ := a.chargeOwners.Get(r.Request.TargetRef)
		if r.State != "" && cmp.Or(r.Customer, owner, customer) == customer {
			ids = append(ids, r.Request.TargetRef)
		}
	}
	return parallel.Concat(ctx, ids, func(ctx context.Context, id string) ([]*stripe.Charge, error) {
		c, err := stripeapi.Retrieve(ctx, a.account.api, stripeapi.Charge, id, stripeapi.ExpandRefunds("")...)
		if err != nil {
			return nil, stripeapi.IgnoreNotFound(err)
		}
		if c.Customer == nil || c.Customer.ID != customer {
			a.chargeOwners.Put(id, cmp.Or(c.Customer, &stripe.Customer{ID: "a guest"}).ID)
			return nil, nil
		}
		return []*stripe.Charge{c}, nil
	})
}

// refundedOrDisputed searches for such charges among those that fit a clause.
func (a *Account) refundedOrDisputed(ctx context.Context, clause string) ([]*stripe.Charge, error) {
	return parallel.Concat(ctx, []string{refundedClause, disputedClause}, func(ctx context.Context, other string) ([]*stripe.Charge, error) {
		return stripeapi.ChargeIndex.All(ctx, a.api, clause+" AND "+other, stripeapi.ExpandRefunds("data.")...)
	})
}

// ownedBy is for Search's hits. It ignores capitals, which can tell two of the merchant's own ids apart.
func ownedBy(customer string, hits []*stripe.Charge) []*stripe.Charge {
	return slices.DeleteFunc(hits, func(c *stripe.Charge) bool { return c.Customer == nil || c.Customer.ID != customer })
}

// mergeCharges returns each charge once, as it was first given, newest first.
func mergeCharges(lists ...[]*stripe.Charge) []*stripe.Charge {
	seen := map[string]bool{}
	merged := slices.DeleteFunc(slices.Concat(lists...), func(c *stripe.Charge) bool {
		repeat := seen[c.ID]
		seen[c.ID] = true
		return repeat
	})
	slices.SortStableFunc(merged, func(a, b *stripe.Charge) int { return cmp.Compare(b.Created, a.Created) })
	return merged
}
