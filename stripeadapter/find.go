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
	sessions mapping.Sessions // some of those charges'
	stale    bool             // it came from Search's index, and may have been deleted
	// ungrouped is a guest known by one charge, whose real name guestOf must give.
	ungrouped bool
}

// findCustomers starts from the most selective identifier, and checks every
// other one on fresh objects.
func (a *Adapter) findCustomers(ctx context.Context, q contract.CustomerQuery) (contract.Candidates, error) {
	out := contract.Candidates{Candidates: []contract.Candidate{}}
	s, possible := a.account.newSearch(q, a.cfg.Now())
	if !possible {
		return out, nil
	}
	sources, _ := s.sources()
	ctx, end, err := a.beginRead(ctx, ratelimit.Work{Calls: len(sources), Opens: true})
	if err != nil {
		return out, err
	}
	defer end()

	refs, err := s.run(ctx)
	for _, ref := range refs {
		out.Candidates = append(out.Candidates, contract.Candidate{CustomerRef: ref})
	}
	return out, err
}

// newSearch is false for an order_ref that no transaction reports.
func (a *Account) newSearch(q contract.CustomerQuery, now time.Time) (_ customerSearch, possible bool) {
	possible = q.OrderRef == ""
	q.OrderRef = strings.TrimSpace(strings.TrimPrefix(q.OrderRef, "#"))
	return customerSearch{Account: a, query: q, now: now}, possible || contract.ValidRef(q.OrderRef)
}

// FindCustomers returns what find_customers would. It is for this module's internal packages.
func (a *Account) FindCustomers(ctx context.Context, q contract.CustomerQuery, now time.Time) ([]string, error) {
	if s, possible := a.newSearch(q, now); possible {
		return s.run(ctx)
	}
	return nil, nil
}

func (s customerSearch) run(ctx context.Context) ([]string, error) {
	sources, lastResort := s.sources()
	refs, err := s.find(ctx, sources)
	if err == nil && len(refs) == 0 {
		return s.find(ctx, lastResort)
	}
	return refs, err
}

// ChargesOfOrder returns the ids of the charges with an order reference, in any capitals.
// It is for this module's internal packages.
func (a *Account) ChargesOfOrder(ctx context.Context, order string, now time.Time) (ids []string, _ error) {
	s := customerSearch{Account: a, query: contract.CustomerQuery{OrderRef: order}, now: now, anyCapitals: true}
	first, lastResort := s.byOrder()
	// Staff want every charge of the order, and not only one for each of its owners.
	owners, err := readSources(ctx, append(first, lastResort...))
	var all candidate
	for _, owner := range owners {
		all.charges, all.sessions = append(all.charges, owner.charges...), append(all.sessions, owner.sessions...)
	}
	if err == nil {
		all.sessions, err = a.api.SessionsFor(ctx, a.opts, all.sessions, all.charges...)
	}
	for _, c := range mergeCharges(all.charges) {
		if err == nil && s.hasOrder(c, all.sessions) {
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
		kept[i].charges, kept[i].sessions = append(kept[i].charges, c.charges...), append(kept[i].sessions, c.sessions...)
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
		c.customer, c.charges, c.sessions = g.customer, g.charges, append(c.sessions, g.sessions...)
	}
	if err != nil || !s.opts.Fits(c.customer, s.query) {
		return "", stripeapi.IgnoreNotFound(err)
	}
	err = s.addCharges(ctx, &c)
	// A guest has no charges but those in hand.
	if err == nil && !s.chargesFit(c) && stripeapi.Customer.MatchesID(c.customer.ID) {
		err = s.readChargesToCheck(ctx, &c)
	}
	if err != nil || !s.chargesFit(c) {
		return "", err
	}
	return c.customer.ID, nil
}

// addCharges gives c more of its charges, and the sessions that the query needs of them all.
func (s customerSearch) addCharges(ctx context.Context, c *candidate, charges ...*stripe.Charge) (err error) {
	c.charges = slices.Concat(c.charges, charges)
	if s.query.OrderRef != "" {
		c.sessions, err = s.api.SessionsFor(ctx, s.opts, c.sessions, c.charges...)
	}
	return err
}

// readChargesToCheck gives c enough of its charges to tell whether the order and the
// card are theirs: the newest page, and what Search finds beyond it.
func (s customerSearch) readChargesToCheck(ctx context.Context, c *candidate) error {
	customer := c.customer.ID
	list := s.api.Charges(customer, s.orderExpansions("data.")...)
	first, err := list.Page(ctx, stripeapi.Span{})
	if err == nil {
		err = s.addCharges(ctx, c, first.Data...)
	}
	if err != nil || !first.HasMore {
		return err
	}

	var searches []chargeRead
	if !s.orderFits(*c) {
		searches = slices.Concat(s.orderSearches(), s.invoiceSearches(), s.subscriptionSearches())
	}
	if !s.cardFits(*c) {
		for _, card := range mapping.CardClauses(s.query.CardLast4) {
			searches = append(searches, func(ctx context.Context) ([]*stripe.Charge, error) {
				const few = 10 // one would do, but a hit may be Link's 0000
				hits, _, err := stripeapi.ChargeIndex.UpTo(ctx, s.api, mapping.CustomerClause(customer)+" AND "+card, few, s.orderExpansions("data.")...)
				return hits, err
			})
		}
	}
	hits, err := parallel.Concat(ctx, searches, func(ctx context.Context, read chargeRead) ([]*stripe.Charge, error) { return read(ctx) })
	c.charges = append(c.charges, ownedBy(customer, hits)...)
	// Search knows neither sessions nor receipt numbers.
	if errors.Is(err, stripeapi.ErrNoSearch) || err == nil && len(s.opts.OrderRefSources) > 0 && !s.orderFits(*c) {
		c.charges, err = list.Rest(ctx, first, 0)
	}
	if err != nil {
		return err
	}
	return s.addCharges(ctx, c)
}

// chargesFit lets the order and the card be those of different charges.
func (s customerSearch) chargesFit(c candidate) bool { return s.orderFits(c) && s.cardFits(c) }

func (s customerSearch) orderFits(c candidate) bool {
	return s.query.OrderRef == "" || slices.ContainsFunc(c.charges, func(charge *stripe.Charge) bool { return s.hasOrder(charge, c.sessions) })
}

func (s customerSearch) cardFits(c candidate) bool {
	return s.query.CardLast4 == "" || slices.ContainsFunc(c.charges, s.hasCard)
}

func (s customerSearch) hasOrder(c *stripe.Charge, sessions mapping.Sessions) bool {
	order := s.opts.OrderRef(c, sessions)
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
