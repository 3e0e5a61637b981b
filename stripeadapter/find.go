package stripeadapter

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/mapping"
)

// customerSearch is one run of find_customers.
type customerSearch struct {
	*Account
	query contract.CustomerQuery
	now   time.Time
	// anyCapitals is for an order reference that staff have typed.
	anyCapitals bool
}

// candidate is a customer who may fit a query.
type candidate struct {
	customer *stripe.Customer
	charges  []*stripe.Charge // some of its own, just read
	stale    bool             // it came from Search's index, and may have been deleted
	// ungrouped is a guest known by one charge, whose real name guestOf must give.
	ungrouped bool
}

// findCustomers starts from the most selective identifier, and checks every
// other one on fresh objects.
func (a *Adapter) findCustomers(ctx context.Context, q contract.CustomerQuery) (contract.Candidates, error) {
	out := contract.Candidates{Candidates: []contract.Candidate{}}
	if q.OrderRef != "" {
		q.OrderRef = strings.TrimSpace(strings.TrimPrefix(q.OrderRef, "#"))
		if !contract.ValidRef(q.OrderRef) {
			return out, nil // no transaction reports such an order_ref
		}
	}
	s := customerSearch{Account: a.account, query: q, now: a.cfg.Now()}
	sources, lastResort := s.sources()
	ctx, end, err := a.beginRead(ctx, ratelimit.Work{Calls: len(sources), Opens: true})
	if err != nil {
		return out, err
	}
	defer end()

	refs, err := s.find(ctx, sources)
	if err == nil && len(refs) == 0 {
		refs, err = s.find(ctx, lastResort)
	}
	for _, ref := range refs {
		out.Candidates = append(out.Candidates, contract.Candidate{CustomerRef: ref})
	}
	return out, err
}

// ChargesOfOrder returns the ids of the charges with an order reference, in any capitals.
// It is for this module's internal packages.
func (a *Account) ChargesOfOrder(ctx context.Context, order string, now time.Time) (ids []string, _ error) {
	s := customerSearch{Account: a, query: contract.CustomerQuery{OrderRef: order}, now: now, anyCapitals: true}
	first, lastResort := s.byOrder()
	owners, err := readSources(ctx, first)
	if err == nil && len(owners) == 0 {
		owners, err = readSources(ctx, lastResort)
	}
	for _, owner := range owners {
		for _, c := range owner.charges {
			ids = append(ids, c.ID)
		}
	}
	return ids, err
}

func readSources(ctx context.Context, sources []source) ([]candidate, error) {
	return parallel.Concat(ctx, sources, func(ctx context.Context, read source) ([]candidate, error) { return read(ctx) })
}

func (s customerSearch) find(ctx context.Context, sources []source) (refs []string, err error) {
	candidates, err := s.gather(ctx, sources)
	if err == nil {
		candidates, err = s.payersFirst(ctx, candidates)
	}
	for err == nil && len(candidates) > 0 && len(refs) < contract.MaxCandidates {
		batch := candidates[:min(len(candidates), contract.MaxCandidates-len(refs))]
		candidates = candidates[len(batch):]
		confirmed := make([]string, len(batch))
		err = parallel.ForEach(ctx, batch, func(ctx context.Context, i int, c candidate) (err error) {
			confirmed[i], err = s.confirm(ctx, c)
			return err
		})
		for _, ref := range confirmed {
			if ref != "" && !slices.Contains(refs, ref) {
				refs = append(refs, ref)
			}
		}
	}
	return refs, err
}

// gather reads the sources side by side, and keeps one candidate for each
// customer whose own fields may fit.
func (s customerSearch) gather(ctx context.Context, sources []source) ([]candidate, error) {
	found, err := readSources(ctx, sources)
	var kept []candidate
	for _, c := range found {
		if !s.isCustomerRef(c.customer.ID) || !c.ungrouped && !s.opts.Fits(c.customer, s.query) {
			continue
		}
		i := slices.IndexFunc(kept, func(seen candidate) bool { return seen.customer.ID == c.customer.ID })
		if i < 0 {
			kept = append(kept, c)
			continue
		}
		kept[i].stale = kept[i].stale && c.stale
		kept[i].charges = append(kept[i].charges, c.charges...)
	}
	return kept, err
}

// confirm returns c's customer_ref if it fits the whole query, and otherwise "".
func (s customerSearch) confirm(ctx context.Context, c candidate) (string, error) {
	var err error
	switch {
	case c.stale:
		c.customer, err = s.customer(ctx, c.customer.ID)
	case c.ungrouped:
		var g guest
		g, err = s.guestOf(ctx, c.charges[0], s.groupExpansions()...)
		c.customer, c.charges = g.customer, g.charges
	}
	if err != nil || !s.opts.Fits(c.customer, s.query) {
		return "", stripeapi.IgnoreNotFound(err)
	}
	// A guest has no charges but those in hand.
	if !s.chargesFit(c.charges) && stripeapi.Customer.MatchesID(c.customer.ID) {
		c.charges, err = s.chargesToCheck(ctx, c)
	}
	if err != nil || !s.chargesFit(c.charges) {
		return "", err
	}
	return c.customer.ID, nil
}

// chargesToCheck returns enough of a customer's charges to tell whether the
// order and the card are theirs: the newest page, and what Search finds beyond it.
func (s customerSearch) chargesToCheck(ctx context.Context, c candidate) ([]*stripe.Charge, error) {
	customer := c.customer.ID
	list := s.api.Charges(customer, s.orderExpansions("data.")...)
	first, err := list.Page(ctx, stripeapi.Span{})
	charges := slices.Concat(c.charges, first.Data)
	if err != nil || !first.HasMore {
		return charges, err
	}

	var searches []chargeRead
	if s.query.OrderRef != "" && !slices.ContainsFunc(charges, s.hasOrder) {
		searches = slices.Concat(s.orderSearches(), s.invoiceSearches())
	}
	if s.query.CardLast4 != "" && !slices.ContainsFunc(charges, s.hasCard) {
		for _, card := range mapping.CardClauses(s.query.CardLast4) {
			searches = append(searches, func(ctx context.Context) ([]*stripe.Charge, error) {
				const few = 10 // one would do, but a hit may be Link's 0000
				hits, _, err := stripeapi.ChargeIndex.UpTo(ctx, s.api, mapping.CustomerClause(customer)+" AND "+card, few)
				return hits, err
			})
		}
	}
	hits, err := parallel.Concat(ctx, searches, func(ctx context.Context, read chargeRead) ([]*stripe.Charge, error) { return read(ctx) })
	if errors.Is(err, stripeapi.ErrNoSearch) {
		return list.Rest(ctx, first, 0)
	}
	return append(charges, slices.DeleteFunc(hits, func(hit *stripe.Charge) bool { return s.opts.Owner(hit) != customer })...), err
}

// chargesFit lets the order and the card be those of different charges.
func (s customerSearch) chargesFit(charges []*stripe.Charge) bool {
	return (s.query.OrderRef == "" || slices.ContainsFunc(charges, s.hasOrder)) &&
		(s.query.CardLast4 == "" || slices.ContainsFunc(charges, s.hasCard))
}

func (s customerSearch) hasOrder(c *stripe.Charge) bool {
	order := s.opts.OrderRef(c)
	return order == s.query.OrderRef || s.anyCapitals && strings.EqualFold(order, s.query.OrderRef)
}

func (s customerSearch) hasCard(c *stripe.Charge) bool {
	return mapping.CardLast4(c) == s.query.CardLast4
}

// orderExpansions are what a charge at this path needs to show its order, if the query has one.
func (s customerSearch) orderExpansions(path string) []string {
	if s.query.OrderRef == "" {
		return nil
	}
	return []string{path + "payment_intent", path + "invoice"}
}

// groupExpansions is orderExpansions for a guest's charges, which come with their PaymentIntents.
func (s customerSearch) groupExpansions() []string {
	if s.query.OrderRef == "" {
		return nil
	}
	return []string{"invoice"}
}
