package stripeadapter

import (
	"context"
	"errors"
	"slices"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// maxMatches bounds what one source reads. Without Search it is also how many of
// the newest customers or charges are looked through.
const maxMatches = stripeapi.MaxHits

type (
	// source is one way to find candidates.
	source func(context.Context) ([]candidate, error)
	// chargeRead is one way to find charges. A search may fail with ErrNoSearch.
	chargeRead func(context.Context) ([]*stripe.Charge, error)
)

// sources returns those to read side by side, and those to read only if the
// first find nobody.
func (s customerSearch) sources() (first, lastResort []source) {
	switch q := s.query; {
	case q.TransactionRef != "":
		return []source{s.ownerOf(q.TransactionRef)}, nil
	case q.CustomerRef != "":
		return []source{s.byCustomerRef}, nil
	case q.Email != "" && q.OrderRef != "" && s.opts.GuestCharges:
		// A guest who did not pay through Checkout is found by the order alone.
		first, lastResort = s.byOrder()
		return append(s.byEmail(), first...), lastResort
	case q.Email != "":
		return s.byEmail(), nil
	case q.OrderRef != "":
		return s.byOrder()
	case q.Phone != "":
		return customerSources(s.api.CustomersBySearch(mapping.PhoneSearch(q.Phone), s.now)), nil
	default:
		return s.byCard(), nil
	}
}

func (s customerSearch) ownerOf(chargeID string) source {
	return func(ctx context.Context) ([]candidate, error) {
		c, err := stripeapi.Retrieve(ctx, s.api, stripeapi.Charge, chargeID, append(s.orderExpansions(""), "customer")...)
		if err != nil {
			return nil, stripeapi.IgnoreNotFound(err)
		}
		return []candidate{s.owner(c)}, nil
	}
}

func (s customerSearch) byCustomerRef(ctx context.Context) ([]candidate, error) {
	if id, guest := s.opts.GuestCharge(s.query.CustomerRef); guest {
		return s.ownerOf(id)(ctx)
	}
	c, err := s.customer(ctx, s.query.CustomerRef)
	if err != nil {
		return nil, stripeapi.IgnoreNotFound(err)
	}
	return []candidate{{customer: c}}, nil
}

func (s customerSearch) byEmail() []source {
	sources := customerSources(s.api.CustomersByEmail(s.query.Email, s.now))
	if s.opts.GuestCharges {
		for i, email := range stripeapi.Spellings(s.query.Email) {
			sources = slices.Insert(sources, 2*i+1, s.checkoutGuests(email)) // after the Customers of that spelling
		}
		sources = append(sources, s.guestsInOtherCapitals)
	}
	return sources
}

func (s customerSearch) checkoutGuests(email string) source {
	if s.opts.GuestsByEmail {
		return func(ctx context.Context) ([]candidate, error) {
			g, err := s.guestByEmail(ctx, email, s.groupExpansions()...)
			if err != nil || g.customer == nil {
				return nil, stripeapi.IgnoreInvalidEmail(err)
			}
			return []candidate{{customer: g.customer, charges: g.charges, sessions: g.sessions}}, nil
		}
	}
	return func(ctx context.Context) ([]candidate, error) {
		sessions, _, err := s.api.CheckoutSessions(email, s.groupExpansions()...).UpTo(ctx, stripeapi.Span{}, maxMatches)
		var found []candidate
		for _, session := range sessions {
			if c := mapping.ChargeOfIntent(session.PaymentIntent); c != nil && c.Customer == nil {
				found = append(found, s.owner(c, session))
			}
		}
		return found, stripeapi.IgnoreInvalidEmail(err)
	}
}

func customerSources(reads []stripeapi.CustomerRead) (sources []source) {
	for _, read := range reads {
		sources = append(sources, func(ctx context.Context) ([]candidate, error) {
			customers, indexed, err := read(ctx)
			return candidatesOf(customers, indexed), err
		})
	}
	return sources
}

// byOrder spares the search of invoices and subscriptions where an order is usually on the payment.
func (s customerSearch) byOrder() (first, lastResort []source) {
	// A session may give such a charge another order than its receipt number, which confirm finds out.
	mayFit := func(c *stripe.Charge) bool { return s.hasOrder(c, nil) }
	first = s.ownersFrom(mayFit, s.withNewestCharges(s.orderSearches()...)...)
	if len(s.opts.OrderRefSources) > 0 {
		first = append(first, s.byHintedOrder)
	}
	invoices, subscriptions := s.ownersFrom(mayFit, s.invoiceSearches()...), s.ownersFrom(mayFit, s.subscriptionSearches()...)
	if s.opts.OrderRefInvoiceNumber { // which comes before a subscription's order
		return append(first, invoices...), nil
	}
	return first, append(invoices, subscriptions...)
}

func (s customerSearch) orderSearches() (searches []chargeRead) {
	for _, query := range s.opts.OrderSearches(s.query.OrderRef) {
		searches = append(searches,
			searchVia(s.api, stripeapi.ChargeIndex, query, func(c *stripe.Charge) *stripe.Charge { return c }, "data.customer", "data.payment_intent"),
			searchVia(s.api, stripeapi.PaymentIntentIndex, query, mapping.ChargeOfIntent, "data.latest_charge.customer"))
	}
	return searches
}

func (s customerSearch) invoiceSearches() (searches []chargeRead) {
	for _, query := range s.opts.InvoiceSearches(s.query.OrderRef) {
		searches = append(searches, searchVia(s.api, stripeapi.InvoiceIndex, query, mapping.ChargeOfInvoice, invoiceExpansions...))
	}
	return searches
}

var invoiceExpansions = []string{"data.charge.customer", "data.charge.payment_intent"}

// subscriptionSearches find the newest charges of the subscriptions whose metadata holds the order.
func (s customerSearch) subscriptionSearches() (searches []chargeRead) {
	for _, query := range s.opts.OrderSearches(s.query.OrderRef) {
		searches = append(searches, func(ctx context.Context) ([]*stripe.Charge, error) {
			hits, _, err := stripeapi.SubscriptionIndex.UpTo(ctx, s.api, query, contract.MaxCandidates)
			if err != nil {
				return nil, err
			}
			return parallel.Concat(ctx, hits, func(ctx context.Context, hit *stripe.Subscription) ([]*stripe.Charge, error) {
				invoices, err := s.api.InvoicesOf(hit.ID, invoiceExpansions...).Page(ctx, stripeapi.Span{})
				return chargesOf(invoices.Data, mapping.ChargeOfInvoice), err
			})
		})
	}
	return searches
}

// searchVia finds the charges of the objects that fit a query.
func searchVia[T any](api *stripeapi.Client, index stripeapi.Index[T], query string, chargeOf func(*T) *stripe.Charge, expand ...string) chargeRead {
	return func(ctx context.Context) ([]*stripe.Charge, error) {
		hits, _, err := index.UpTo(ctx, api, query, maxMatches, expand...)
		return chargesOf(hits, chargeOf), err
	}
}

func chargesOf[T any](objects []*T, chargeOf func(*T) *stripe.Charge) (charges []*stripe.Charge) {
	for _, object := range objects {
		if c := chargeOf(object); c != nil {
			charges = append(charges, c)
		}
	}
	return charges
}

func (s customerSearch) byCard() []source {
	// Four digits alone match strangers, so they never name a guest.
	fits := func(c *stripe.Charge) bool { return c.Customer != nil && !c.Customer.Deleted && s.hasCard(c) }
	// With nothing else to check, ten owners are the whole answer.
	enough := func(hits []*stripe.Charge) bool {
		owners := map[string]bool{}
		for _, c := range hits {
			if fits(c) {
				owners[c.Customer.ID] = true
			}
		}
		return len(owners) >= contract.MaxCandidates
	}
	return s.ownersFrom(fits, s.withNewestCharges(func(ctx context.Context) ([]*stripe.Charge, error) {
		hits, available, err := stripeapi.ChargeIndex.Search(ctx, s.api, mapping.CardSearch(s.query.CardLast4), enough, "data.customer")
		if !available {
			return nil, stripeapi.ErrNoSearch
		}
		return hits, err
	})...)
}

// withNewestCharges adds the charges that are too new for Search. On an account
// without Search, the first search reads the newest charges instead.
func (s customerSearch) withNewestCharges(searches ...chargeRead) []chargeRead {
	list := s.api.Charges("", append(s.orderExpansions("data."), "data.customer")...)
	return append([]chargeRead{
		func(ctx context.Context) ([]*stripe.Charge, error) {
			hits, err := searches[0](ctx)
			if errors.Is(err, stripeapi.ErrNoSearch) {
				hits, _, err = list.UpTo(ctx, stripeapi.Span{}, maxMatches)
			}
			return hits, err
		},
		func(ctx context.Context) ([]*stripe.Charge, error) {
			unindexed, err := list.Page(ctx, stripeapi.Span{From: s.now.Add(-stripeapi.SearchLag).Unix()})
			return unindexed.Data, err
		},
	}, searches[1:]...)
}

// ownersFrom makes a source of each read: the owners of its charges that fit.
func (s customerSearch) ownersFrom(fits func(*stripe.Charge) bool, reads ...chargeRead) []source {
	sources := make([]source, len(reads))
	for i, read := range reads {
		sources[i] = func(ctx context.Context) (owners []candidate, err error) {
			charges, err := read(ctx)
			switch {
			case errors.Is(err, stripeapi.ErrNoSearch):
				return nil, nil
			case err != nil:
				return nil, err
			}
			for _, c := range mergeCharges(charges) { // newest first, which Search does not promise
				if fits(c) {
					owners = append(owners, s.owner(c))
				}
			}
			return owners, nil
		}
	}
	return sources
}

// owner takes a charge whose customer is expanded. An expansion is read when
// it is asked for, so it is fresh even in a hit from Search.
func (s customerSearch) owner(c *stripe.Charge, sessions ...*stripe.CheckoutSession) candidate {
	owner := candidate{customer: c.Customer, charges: []*stripe.Charge{c}, sessions: sessions}
	if c.Customer == nil {
		owner.customer, owner.ungrouped = mapping.Guest(c), s.opts.GuestsByEmail
	} else if !mapping.ValidCustomerID(c.Customer.ID) { // it could pass for a guest's name
		owner.customer = &stripe.Customer{}
	}
	return owner
}

func candidatesOf(customers []*stripe.Customer, stale bool) (candidates []candidate) {
	for _, c := range customers {
		if mapping.ValidCustomerID(c.ID) {
			candidates = append(candidates, candidate{customer: c, stale: stale})
		}
	}
	return candidates
}
