package stripeapi

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/mapping"
)

// SearchLag is how far Stripe says that its Search can fall behind.
const SearchLag = time.Hour

// CustomerRead is one of the reads that together find customers. It can return
// others too. Those that are indexed come from Search, and may be out of date.
type CustomerRead func(context.Context) (customers []*stripe.Customer, indexed bool, err error)

// Spellings returns the ways in which an email is likely to be saved.
func Spellings(email string) []string { return slices.Compact([]string{email, strings.ToLower(email)}) }

// CustomersByEmail needs both lists and Search: a list's filter is exact, and Search is late.
func (c *Client) CustomersByEmail(email string, now time.Time) []CustomerRead {
	var reads []CustomerRead
	for _, spelling := range Spellings(email) {
		reads = append(reads, func(ctx context.Context) ([]*stripe.Customer, bool, error) {
			customers, _, err := c.Customers(spelling).UpTo(ctx, Span{}, MaxHits)
			return customers, false, IgnoreInvalidEmail(err)
		})
	}
	return append(reads, c.CustomersBySearch(mapping.EmailSearch(email), now)...)
}

// CustomersBySearch adds the newest customers, whom Search may not show yet. On an
// account without Search it reads the newest MaxHits.
func (c *Client) CustomersBySearch(query string, now time.Time) []CustomerRead {
	return []CustomerRead{
		func(ctx context.Context) ([]*stripe.Customer, bool, error) {
			hits, available, err := CustomerIndex.Search(ctx, c, query, nil)
			if !available {
				hits, _, err = c.Customers("").UpTo(ctx, Span{}, MaxHits)
			}
			slices.SortStableFunc(hits, func(a, b *stripe.Customer) int { return cmp.Compare(b.Created, a.Created) })
			return hits, available, err
		},
		func(ctx context.Context) ([]*stripe.Customer, bool, error) {
			unindexed, err := c.Customers("").Page(ctx, Span{From: now.Add(-SearchLag).Unix()})
			return unindexed.Data, false, err
		},
	}
}

// IgnoreInvalidEmail drops Stripe's objection to text that is no email address,
// which nobody can have. Any other 400 leaves the question open.
func IgnoreInvalidEmail(err error) error {
	if err != nil && mapping.Classify(err).Code == stripe.ErrorCodeEmailInvalid {
		return nil
	}
	return err
}
