package stripeapi

import (
	"context"
	"errors"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/mapping"
)

// MaxHits bounds the hits that one search for a customer reads.
const MaxHits = 300

// ErrNoSearch means that the account has no Search. Our queries are well formed,
// so that is what a 400 says. An outage is another error, and never "no hits".
var ErrNoSearch = errors.New("this Stripe account has no Search")

// Index is the path of one of Stripe's searches.
type Index[T any] string

// The searches.
const (
	CustomerIndex      Index[stripe.Customer]      = "/v1/customers/search"
	ChargeIndex        Index[stripe.Charge]        = "/v1/charges/search"
	PaymentIntentIndex Index[stripe.PaymentIntent] = "/v1/payment_intents/search"
	InvoiceIndex       Index[stripe.Invoice]       = "/v1/invoices/search"
)

// Search reads hits until there are enough, or MaxHits.
func (i Index[T]) Search(ctx context.Context, c *Client, query string, enough func([]*T) bool, expand ...string) (hits []*T, available bool, err error) {
	hits, _, err = i.read(ctx, c, query, MaxHits, enough, expand)
	if errors.Is(err, ErrNoSearch) {
		return nil, false, nil
	}
	return hits, true, err
}

// UpTo reads the newest n hits and reports whether more remain, or fails with ErrNoSearch.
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
	params := &stripe.SearchParams{Context: ctx, Query: query, Limit: new(int64(min(n, PageSize))), Expand: givenAll(expand)}
	for {
		p, err := fetchPage[T](c, string(i), params)
		switch {
		case HasVerdict(err, mapping.Rejected) && params.Page == nil:
			c.searchRefused.Store(true)
			return nil, false, ErrNoSearch
		case err != nil:
			return nil, false, err
		}
		c.searchRefused.Store(false)
		hits = append(hits, p.Data...)
		if !p.HasMore || len(hits) >= n || enough != nil && enough(hits) {
			return hits, p.HasMore, nil
		}
		params.Page = &p.NextPage
	}
}

// SearchRefused reports whether the latest search found that the account has no
// Search. Use it only to choose between two ways to the same answer.
func (c *Client) SearchRefused() bool { return c.searchRefused.Load() }

// Try makes one search, and takes a 400 for a failure. Search would take it for
// an account without Search, and quietly find less.
func (i Index[T]) Try(ctx context.Context, c *Client, query string, expand ...string) error {
	_, err := fetchPage[T](c, string(i), &stripe.SearchParams{Context: ctx, Query: query, Limit: new(int64(1)), Expand: givenAll(expand)})
	return err
}
