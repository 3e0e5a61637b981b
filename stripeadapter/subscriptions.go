package stripeadapter

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/mapping"
)

const expandProduct = "items.data.price.product"

func (a *Adapter) getSubscription(ctx context.Context, ref string) (contract.Subscription, error) {
	if !stripeapi.Subscription.MatchesID(ref) {
		return contract.Subscription{}, stripeapi.Subscription.NotFound
	}
	ctx, end, err := a.beginRead(ctx, ratelimit.Work{Calls: 2})
	if err != nil {
		return contract.Subscription{}, err
	}
	defer end()

	var (
		api   = a.account.api
		s     *stripe.Subscription
		first stripeapi.Page[stripe.Invoice]
		name  string
	)
	if err := parallel.All(
		func() (err error) {
			s, err = stripeapi.Retrieve(ctx, api, stripeapi.Subscription, ref, expandProduct)
			return
		},
		func() (err error) {
			first, err = api.PaidInvoices("", ref, "data.charge").Page(ctx, stripeapi.Span{})
			return
		},
	); err != nil {
		return contract.Subscription{}, err
	}
	paid, err := api.PaidInvoices("", ref).Rest(ctx, first, s.Created)
	if err == nil {
		err = a.account.expandLastCharge(ctx, paid, nil)
	}
	if err != nil {
		return contract.Subscription{}, err
	}
	if product := mapping.Product(s); product != nil {
		name = product.Name
		a.productNames.Put(product.ID, name)
	}
	return a.account.opts.Subscription(s, paid, name)
}

// recentSubscriptions lists the customer's invoices and shares them out, so that
// its calls grow with the pages of invoices, and not with the subscriptions.
func (a *Adapter) recentSubscriptions(ctx context.Context, customer string, recentCharges func() ([]*stripe.Charge, error)) ([]contract.Subscription, error) {
	var (
		invoices = a.account.api.PaidInvoices(customer, "")
		listed   []*stripe.Subscription
		names    map[string]string
		first    stripeapi.Page[stripe.Invoice]
	)
	if err := parallel.All(
		func() (err error) {
			listed, err = a.account.subscriptionsToList(ctx, customer)
			if err == nil {
				names, err = a.namesOfProducts(ctx, listed)
			}
			return err
		},
		func() (err error) { first, err = invoices.Page(ctx, stripeapi.Span{}); return },
	); err != nil || len(listed) == 0 {
		return []contract.Subscription{}, err
	}
	paid, err := invoices.Rest(ctx, first, slices.MinFunc(listed, func(a, b *stripe.Subscription) int { return cmp.Compare(a.Created, b.Created) }).Created)
	if err != nil {
		return nil, err
	}
	charges, err := recentCharges()
	if err == nil {
		charges, err = a.account.withLastCharges(ctx, customer, listed, paid, charges)
	}
	if err != nil {
		return nil, err
	}

	paidFor := map[string][]*stripe.Invoice{}
	for _, invoice := range paid {
		if s := invoice.Subscription; s != nil {
			paidFor[s.ID] = append(paidFor[s.ID], invoice)
		}
	}
	out := make([]contract.Subscription, len(listed))
	return out, parallel.ForEach(ctx, listed, func(ctx context.Context, i int, s *stripe.Subscription) (err error) {
		if err := a.account.expandLastCharge(ctx, paidFor[s.ID], charges); err != nil {
			return err
		}
		var name string
		if product := mapping.Product(s); product != nil {
			name = names[product.ID]
		}
		out[i], err = a.account.opts.Subscription(s, paidFor[s.ID], name)
		if err == nil && out[i].CustomerRef != customer {
			return stripeapi.ErrUnexpectedAnswer
		}
		return err
	})
}

// subscriptionsToList returns a customer's newest. An ended one gets only a place that no live one needs.
func (a *Account) subscriptionsToList(ctx context.Context, customer string) ([]*stripe.Subscription, error) {
	list := a.api.Subscriptions(customer)
	first, err := list.Page(ctx, stripeapi.Span{Limit: contract.MaxListed})
	if err != nil || !first.HasMore || !slices.ContainsFunc(first.Data, mapping.Ended) {
		return first.Data, err
	}
	all, err := list.Rest(ctx, first, 0)
	all = moveToFront(all, func(i int) bool { return !mapping.Ended(all[i]) })
	return all[:min(len(all), contract.MaxListed)], err
}

// withLastCharges adds the subscriptions' last charges to those in hand. If more
// than a few are missing, it reads the pages of paid that hold several again, with
// their charges, and leaves the rest to expandLastCharge.
func (a *Account) withLastCharges(ctx context.Context, customer string, subscriptions []*stripe.Subscription, paid []*stripe.Invoice, inHand []*stripe.Charge) ([]*stripe.Charge, error) {
	// A page with its charges takes as long as this many reads at 10 a second.
	const few = 15
	var spans []stripeapi.Span
	missing, onPage := 0, map[int]int{}
	for _, s := range subscriptions {
		i := slices.IndexFunc(paid, func(in *stripe.Invoice) bool {
			return in.Charge != nil && in.Subscription != nil && in.Subscription.ID == s.ID
		})
		if i < 0 || slices.ContainsFunc(inHand, func(c *stripe.Charge) bool { return c.ID == paid[i].Charge.ID }) {
			continue
		}
		missing++
		start := i - i%stripeapi.PageSize
		onPage[start]++
		if onPage[start] == 2 {
			var span stripeapi.Span
			if start > 0 {
				span.After = paid[start-1].ID
			}
			spans = append(spans, span)
		}
	}
	if missing <= few {
		return inHand, nil
	}
	found := make([][]*stripe.Charge, len(spans))
	err := parallel.ForEach(ctx, spans, func(ctx context.Context, i int, span stripeapi.Span) error {
		page, err := a.api.PaidInvoices(customer, "", "data.charge").Page(ctx, span)
		for _, invoice := range page.Data {
			if invoice.Charge != nil {
				found[i] = append(found[i], invoice.Charge)
			}
		}
		return err
	})
	return slices.Concat(append(found, inHand)...), err
}

// expandLastCharge fills in the charges of a subscription's invoices as far as the
// newest that was paid, from those in hand if it can. To expand them in every
// list would double its time.
func (a *Account) expandLastCharge(ctx context.Context, paid []*stripe.Invoice, inHand []*stripe.Charge) (err error) {
	for _, invoice := range paid {
		c := invoice.Charge
		if c == nil {
			continue
		}
		if i := slices.IndexFunc(inHand, func(known *stripe.Charge) bool { return known.ID == c.ID }); i >= 0 {
			c = inHand[i]
		}
		// One in hand may have been read just before it was paid.
		if c.Status == "" || c.Status == stripe.ChargeStatusPending {
			c, err = stripeapi.Retrieve(ctx, a.api, stripeapi.Charge, c.ID)
			if errors.Is(err, stripeapi.Charge.NotFound) {
				return stripeapi.ErrUnexpectedAnswer
			} else if err != nil {
				return err
			}
		}
		invoice.Charge = c
		if mapping.Paid(c) {
			break
		}
	}
	return nil
}

// namesOfProducts costs a second round, since a list cannot expand that deep.
// The names are only displayed, so they are cached.
func (a *Adapter) namesOfProducts(ctx context.Context, subscriptions []*stripe.Subscription) (map[string]string, error) {
	names := map[string]string{}
	var unknown []string
	for _, s := range subscriptions {
		if product := mapping.Product(s); product != nil {
			var cached bool
			names[product.ID], cached = a.productNames.Get(product.ID)
			if !cached && !slices.Contains(unknown, product.ID) {
				unknown = append(unknown, product.ID)
			}
		}
	}
	if len(unknown) == 0 {
		return names, nil
	}
	products, err := a.account.api.Products(unknown).Page(ctx, stripeapi.Span{})
	if err != nil {
		return nil, err
	}
	for _, product := range products.Data {
		names[product.ID] = product.Name
	}
	for _, id := range unknown {
		a.productNames.Put(id, names[id]) // a deleted product has none
	}
	return names, nil
}
