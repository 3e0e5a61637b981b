package stripeadapter

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/mapping"
)

const (
	// searchLag is the longest that Stripe says its index can fall behind. What
	// is newer is looked for in the lists.
	searchLag = time.Hour
	// maxLeads bounds the hits that one source reads. Without Search it is also
	// how many of the newest customers or charges are looked through.
	maxLeads = 300
)

// finder is one run of find_customers.
type finder struct {
	*Account
	query contract.CustomerQuery
	now   time.Time
}

// source is one way to find leads.
type source func(context.Context) ([]lead, error)

func (f finder) sources() []source {
	switch q := f.query; {
	case q.TransactionRef != "":
		return []source{f.ownerOf(q.TransactionRef)}
	case q.CustomerRef != "":
		return []source{f.byCustomerRef}
	case q.Email != "" && q.OrderRef != "" && f.opts.GuestCharges:
		// A guest who did not pay through Checkout is found by the order alone.
		return append(f.byEmail(), f.byOrder()...)
	case q.Email != "":
		return f.byEmail()
	case q.OrderRef != "":
		return f.byOrder()
	case q.Phone != "":
		return f.searchCustomers(mapping.PhoneSearch(q.Phone))
	default:
		// Four digits alone match strangers, so they never name a guest.
		return f.searchCharges(mapping.CardSearch(q.CardLast4), func(c *stripe.Charge) bool { return c.Customer != nil && f.hasCard(c) })
	}
}

func (f finder) ownerOf(chargeID string) source {
	return func(ctx context.Context) ([]lead, error) {
		c, err := retrieve(ctx, f.Account, chargeKind, chargeID, "customer", "payment_intent")
		if err != nil {
			return nil, unlessMissing(err)
		}
		return []lead{owner(c)}, nil
	}
}

func (f finder) byCustomerRef(ctx context.Context) ([]lead, error) {
	if id, guest := f.opts.GuestCharge(f.query.CustomerRef); guest {
		return f.ownerOf(id)(ctx)
	}
	c, err := f.customer(ctx, f.query.CustomerRef)
	if err != nil {
		return nil, unlessMissing(err)
	}
	return []lead{{customer: c}}, nil
}

// byEmail needs both: the list's filter is exact, and Search is late.
func (f finder) byEmail() []source {
	var sources []source
	for _, email := range slices.Compact([]string{f.query.Email, strings.ToLower(f.query.Email)}) {
		sources = append(sources, func(ctx context.Context) ([]lead, error) {
			customers, _, err := f.customers(email).upTo(ctx, span{}, maxLeads)
			return leadsOf(customers, false), unlessNoAddress(err)
		})
		if f.opts.GuestCharges {
			sources = append(sources, f.checkoutGuests(email))
		}
	}
	return append(sources, f.searchCustomers(mapping.EmailSearch(f.query.Email))...)
}

func (f finder) checkoutGuests(email string) source {
	return func(ctx context.Context) ([]lead, error) {
		sessions, _, err := f.checkoutSessions(email).upTo(ctx, span{}, maxLeads)
		var intents []*stripe.PaymentIntent
		for _, s := range sessions {
			if s.PaymentIntent != nil {
				intents = append(intents, s.PaymentIntent)
			}
		}
		return owners(latestCharges(intents), func(c *stripe.Charge) bool { return c.Customer == nil }), unlessNoAddress(err)
	}
}

// unlessNoAddress drops Stripe's objection to text that is no email address,
// which nobody can have. Any other 400 leaves the question open.
func unlessNoAddress(err error) error {
	if err != nil && mapping.Classify(err).Refusal.Code == "x_stripe_email_invalid" {
		return nil
	}
	return err
}

func (f finder) byOrder() []source {
	query := f.opts.OrderSearch(f.query.OrderRef)
	return append(f.searchCharges(query, f.hasOrder), func(ctx context.Context) ([]lead, error) {
		intents, _, err := search[stripe.PaymentIntent](ctx, f.Account, "/v1/payment_intents/search", query, nil, "data.latest_charge.customer")
		return owners(latestCharges(intents), f.hasOrder), err
	})
}

func (f finder) searchCustomers(query string) []source {
	return []source{
		func(ctx context.Context) ([]lead, error) {
			hits, available, err := search[stripe.Customer](ctx, f.Account, "/v1/customers/search", query, nil)
			if !available {
				hits, _, err = f.customers("").upTo(ctx, span{}, maxLeads)
			}
			return leadsOf(hits, available), err
		},
		func(ctx context.Context) ([]lead, error) {
			unindexed, err := f.customers("").page(ctx, span{from: f.now.Add(-searchLag).Unix()})
			return leadsOf(unindexed.Data, false), err
		},
	}
}

func (f finder) searchCharges(query string, fits func(*stripe.Charge) bool) []source {
	expand := []string{"data.customer", "data.payment_intent"}
	// With nothing else to check, ten owners are the whole answer.
	enough := func(hits []*stripe.Charge) bool {
		seen := map[string]bool{}
		for _, l := range owners(hits, fits) {
			if !l.customer.Deleted {
				seen[l.customer.ID] = true
			}
		}
		return f.query.OrderRef == "" && len(seen) >= contract.MaxCandidates
	}
	return []source{
		func(ctx context.Context) ([]lead, error) {
			hits, available, err := search(ctx, f.Account, "/v1/charges/search", query, enough, expand...)
			if !available {
				hits, _, err = f.charges("", expand...).upTo(ctx, span{}, maxLeads)
			}
			return owners(hits, fits), err
		},
		func(ctx context.Context) ([]lead, error) {
			unindexed, err := f.charges("", expand...).page(ctx, span{from: f.now.Add(-searchLag).Unix()})
			return owners(unindexed.Data, fits), err
		},
	}
}

// search reads hits until there are enough. Our queries are well formed, so a
// 400 means an account without Search. An outage is an error, not "nobody".
func search[T any](ctx context.Context, a *Account, path, query string, enough func([]*T) bool, expand ...string) (hits []*T, available bool, err error) {
	params := &stripe.SearchParams{Context: ctx, Query: query, Limit: new(int64(pageSize)), Expand: givenAll(expand)}
	for {
		p, err := fetchPage[T](a, path, params)
		switch {
		case verdictIs(err, mapping.Rejected) && params.Page == nil:
			return nil, false, nil
		case err != nil:
			return nil, true, err
		}
		if hits = append(hits, p.Data...); !p.HasMore || len(hits) >= maxLeads || enough != nil && enough(hits) {
			return hits, true, nil
		}
		params.Page = &p.NextPage
	}
}

func leadsOf(customers []*stripe.Customer, stale bool) []lead {
	leads := make([]lead, len(customers))
	for i, c := range customers {
		leads[i] = lead{customer: c, stale: stale}
	}
	return leads
}

// owner takes a charge whose customer is expanded. An expansion is read when
// it is asked for, so it is fresh even in a hit from Search.
func owner(c *stripe.Charge) lead {
	if c.Customer == nil {
		return lead{customer: mapping.Guest(c), charges: []*stripe.Charge{c}}
	}
	return lead{customer: c.Customer, charges: []*stripe.Charge{c}}
}

func owners(charges []*stripe.Charge, fits func(*stripe.Charge) bool) []lead {
	var leads []lead
	for _, c := range charges {
		if fits(c) {
			leads = append(leads, owner(c))
		}
	}
	return leads
}

func latestCharges(intents []*stripe.PaymentIntent) []*stripe.Charge {
	var charges []*stripe.Charge
	for _, intent := range intents {
		if c := intent.LatestCharge; c != nil {
			c.PaymentIntent = intent
			charges = append(charges, c)
		}
	}
	return charges
}
