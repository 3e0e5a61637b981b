package stripeapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/mapping"
)

// MaxHits bounds the hits that one search for a customer reads.
const MaxHits = 300

// ErrNoSearch means that Stripe says that the account has no Search. An outage, or a
// query that Stripe rejects, is another error, and never "no hits".
var ErrNoSearch = errors.New("this Stripe account has no Search")

// Index is the path of one of Stripe's searches.
type Index[T any] string

// The searches.
const (
	CustomerIndex      Index[stripe.Customer]      = "/v1/customers/search"
	ChargeIndex        Index[stripe.Charge]        = "/v1/charges/search"
	PaymentIntentIndex Index[stripe.PaymentIntent] = "/v1/payment_intents/search"
	InvoiceIndex       Index[stripe.Invoice]       = "/v1/invoices/search"
	SubscriptionIndex  Index[stripe.Subscription]  = "/v1/subscriptions/search"
)

// Search reads hits until there are enough, or MaxHits.
func (i Index[T]) Search(ctx context.Context, c *Client, query string, enough func([]*T) bool, expand ...string) (hits []*T, available bool, err error) {
	hits, _, err = i.read(ctx, c, query, MaxHits, enough, expand)
	if errors.Is(err, ErrNoSearch) {
		return nil, false, nil
	}
	return hits, true, err
}

// UpTo reads n hits, in no promised order, and reports whether more remain, or fails with ErrNoSearch.
func (i Index[T]) UpTo(ctx context.Context, c *Client, query string, n int, expand ...string) (hits []*T, more bool, err error) {
	return i.read(ctx, c, query, n, nil, expand)
}

// All reads every hit, or fails with ErrNoSearch or ErrTooLong.
func (i Index[T]) All(ctx context.Context, c *Client, query string, expand ...string) ([]*T, error) {
	hits, more, err := i.UpTo(ctx, c, query, MaxHistory, expand...)
	if more {
		return nil, ErrTooLong
	}
	return hits, err
}

func (i Index[T]) read(ctx context.Context, c *Client, query string, n int, enough func([]*T) bool, expand []string) (hits []*T, more bool, err error) {
	params := searchParams(ctx, query, n, expand)
	for {
		p, err := fetchPage[T](c, string(i), params)
		if err = c.searched(err); err != nil {
			return nil, false, err
		}
		hits = append(hits, p.Data...)
		if !p.HasMore || len(hits) >= n || enough != nil && enough(hits) {
			return hits, p.HasMore, nil
		}
		params.Page = &p.NextPage
	}
}

// NewestCharges returns at least the newest n hits, for an n of up to a page. Search promises
// no order, so while hits remain it asks again for those newer than the oldest that it was given.
func (c *Client) NewestCharges(ctx context.Context, query string, n int, expand ...string) (hits []*stripe.Charge, _ error) {
	for newer := query; ; {
		p, err := fetchCharges(c, string(ChargeIndex), searchParams(ctx, newer, n, expand))
		if err = c.searched(err); err != nil {
			return nil, err
		}
		if hits = append(hits, p.Data...); !p.HasMore {
			return hits, nil
		}
		if len(p.Data) < n || len(hits) > MaxHistory { // a page was cut short for its size
			return nil, ErrTooLong
		}
		oldest := slices.MinFunc(p.Data, func(a, b *stripe.Charge) int { return cmp.Compare(a.Created, b.Created) })
		newer = fmt.Sprint(query, " AND created>", oldest.Created)
	}
}

func searchParams(ctx context.Context, query string, n int, expand []string) *stripe.SearchParams {
	return &stripe.SearchParams{Context: ctx, Query: query, Limit: new(int64(min(n, PageSize))), Expand: givenAll(expand)}
}

// searched is given the outcome of each search.
func (c *Client) searched(err error) error {
	switch {
	case err == nil:
		c.searchRefused.Store(false)
	case mapping.Classify(err).NoSearch:
		c.searchRefused.Store(true)
		return ErrNoSearch
	}
	return err
}

// SearchRefused reports whether the latest search found that the account has no
// Search. Use it only to choose between two ways to the same answer.
func (c *Client) SearchRefused() bool { return c.searchRefused.Load() }

// Try makes one search, to see that Stripe takes it.
func (i Index[T]) Try(ctx context.Context, c *Client, query string, expand ...string) error {
	_, _, err := i.UpTo(ctx, c, query, 1, expand...)
	return err
}
