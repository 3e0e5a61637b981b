package stripeadapter

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/mapping"
)

// ledgerSyncBudget is all that a read loses to a Redis that does not answer.
const ledgerSyncBudget = 250 * time.Millisecond

// transactionExpansions are all that a transaction shows of a charge at this path.
func transactionExpansions(path string) []string {
	return append(stripeapi.ExpandRefunds(path), path+"invoice.subscription", path+"payment_intent")
}

func (a *Adapter) getTransaction(ctx context.Context, ref string) (contract.Transaction, error) {
	if !stripeapi.Charge.MatchesID(ref) {
		return contract.Transaction{}, stripeapi.Charge.NotFound
	}
	ctx, end, err := a.beginRead(ctx, ratelimit.Work{Calls: 1})
	if err != nil {
		return contract.Transaction{}, err
	}
	defer end()

	p, err := a.account.wholePayment(ctx, ref)
	if err != nil {
		return contract.Transaction{}, err
	}
	return a.account.opts.Transaction(p, a.syncRefundsWithLedger(ctx, p))
}

func (a *Adapter) listTransactions(ctx context.Context, ref string) (contract.Transactions, error) {
	out := contract.Transactions{Transactions: []contract.Transaction{}, Subscriptions: []contract.Subscription{}}
	if !a.account.isCustomerRef(ref) {
		return out, stripeapi.Customer.NotFound
	}
	ctx, end, err := a.beginRead(ctx, ratelimit.Work{Calls: 4})
	if err != nil {
		return out, err
	}
	defer end()

	var payments []mapping.Payment
	if id, guest := a.account.opts.GuestCharge(ref); guest {
		payments, err = a.account.guestPayments(ctx, id)
	} else {
		// The subscriptions' last charges are as a rule among these.
		charges := sync.OnceValues(func() ([]*stripe.Charge, error) { return a.recentCharges(ctx, ref) })
		err = parallel.All(
			func() error { _, err := a.account.customer(ctx, ref); return err },
			func() error {
				recent, err := charges()
				if err == nil {
					payments, err = a.account.completeWithOrders(ctx, chargesToList(recent), nil)
				}
				return err
			},
			func() (err error) { out.Subscriptions, err = a.recentSubscriptions(ctx, ref, charges); return },
		)
	}
	if err != nil {
		return out, err
	}
	ledger := a.syncRefundsWithLedger(ctx, payments...)
	for _, p := range payments {
		t, err := a.account.opts.Transaction(p, ledger)
		if err != nil {
			return out, err
		}
		if t.CustomerRef != ref {
			return out, stripeapi.ErrUnexpectedAnswer
		}
		out.Transactions = append(out.Transactions, t)
	}
	return out, nil
}

// payment reads a charge and all of its refunds side by side.
func (a *Account) payment(ctx context.Context, id string, chargeExpansions, refundExpansions []string) (p mapping.Payment, err error) {
	if !stripeapi.Charge.MatchesID(id) {
		return p, stripeapi.Charge.NotFound
	}
	err = parallel.All(
		func() (err error) {
			p.Charge, err = stripeapi.Retrieve(ctx, a.api, stripeapi.Charge, id, chargeExpansions...)
			return
		},
		func() (err error) {
			p.Refunds, err = a.api.Refunds(id, refundExpansions...).All(ctx, stripeapi.Span{})
			return
		},
	)
	return p, err
}

// wholePayment reads a charge that has an owner, with all that a transaction shows.
func (a *Account) wholePayment(ctx context.Context, id string) (mapping.Payment, error) {
	c, err := stripeapi.Retrieve(ctx, a.api, stripeapi.Charge, id, transactionExpansions("")...)
	if err != nil {
		return mapping.Payment{}, err
	}
	if a.opts.Owner(c) == "" {
		return mapping.Payment{}, stripeapi.Charge.NotFound
	}
	var g guest
	if c.Customer == nil {
		if g, err = a.guestOf(ctx, c); err != nil {
			return mapping.Payment{}, err
		}
	}
	payments, err := a.completeWithOrders(ctx, []*stripe.Charge{c}, g.sessions)
	if g.customer != nil {
		payments[0].GuestRef = g.customer.ID
	}
	return payments[0], err
}

// recentCharges reads a customer's charges, newest first, until it has all that
// chargesToList would choose. Search steps over a long run of declines.
func (a *Adapter) recentCharges(ctx context.Context, customer string) (charges []*stripe.Charge, err error) {
	api, expand := a.account.api, transactionExpansions("data.")
	indexed, searchable := a.cfg.Now().Add(-stripeapi.SearchLag).Unix(), true
	for page, err := range api.Charges(customer, expand...).Pages(ctx, stripeapi.Span{}) {
		if err != nil {
			return nil, err
		}
		charges = append(charges, page.Data...)
		if !page.HasMore || countNotDeclined(charges) >= contract.MaxListed {
			break
		}
		if searchable && page.Oldest().Created < indexed {
			hits, err := api.NewestCharges(ctx, mapping.CustomerClause(customer)+` AND -status:"failed"`, contract.MaxListed, expand...)
			own := ownedBy(customer, slices.Clone(hits))
			searchable = !errors.Is(err, stripeapi.ErrNoSearch) && len(own) == len(hits) // a namesake's take up the places
			if searchable {
				return mergeCharges(charges, own), err
			}
		}
	}
	return charges, nil
}

// chargesToList keeps the newest charges that fit in a list. A decline gets only
// a place that no payment needs.
func chargesToList(charges []*stripe.Charge) (listed []*stripe.Charge) {
	spare := contract.MaxListed - countNotDeclined(charges)
	for _, c := range charges {
		if !notDeclined(c) {
			spare--
			if spare < 0 {
				continue
			}
		}
		listed = append(listed, c)
	}
	return listed[:min(len(listed), contract.MaxListed)]
}

func notDeclined(c *stripe.Charge) bool { return c.Status != stripe.ChargeStatusFailed }

func countNotDeclined(charges []*stripe.Charge) (n int) {
	for _, c := range charges {
		if notDeclined(c) {
			n++
		}
	}
	return n
}

// completeWithOrders is complete, with the Checkout Sessions that give the charges their orders.
func (a *Account) completeWithOrders(ctx context.Context, charges []*stripe.Charge, inHand mapping.Sessions) (payments []mapping.Payment, err error) {
	var sessions mapping.Sessions
	err = parallel.All(
		func() (err error) { payments, err = a.complete(ctx, charges); return },
		func() (err error) { sessions, err = a.api.SessionsFor(ctx, a.opts, inHand, charges...); return },
	)
	for i := range payments {
		payments[i].Sessions = sessions
	}
	return payments, err
}

// complete makes a payment of each charge, reading what the charge does not show:
// more than ten refunds, when one failed, its disputes, and how its subscription began.
func (a *Account) complete(ctx context.Context, charges []*stripe.Charge) ([]mapping.Payment, error) {
	undatedFailure := func(r *stripe.Refund) bool {
		return r.FailureBalanceTransaction != nil && r.FailureBalanceTransaction.Created == 0
	}
	payments := make([]mapping.Payment, len(charges))
	var calls []func(context.Context) error
	for i, c := range charges {
		p := &payments[i]
		p.Charge = c
		if c.Refunds != nil && !c.Refunds.HasMore && !slices.ContainsFunc(c.Refunds.Data, undatedFailure) {
			p.Refunds = c.Refunds.Data
		} else {
			calls = append(calls, func(ctx context.Context) (err error) {
				p.Refunds, err = a.api.Refunds(c.ID, stripeapi.ExpandFailure).All(ctx, stripeapi.Span{})
				return err
			})
		}
		if c.Disputed {
			calls = append(calls, func(ctx context.Context) (err error) {
				p.Disputes, err = a.api.Disputes(c.ID).All(ctx, stripeapi.Span{})
				return err
			})
		}
		if mapping.NeedsEarlierInvoices(c.Invoice) {
			calls = append(calls, func(ctx context.Context) (err error) {
				p.EarlierInvoices, err = a.api.PaidInvoices("", c.Invoice.Subscription.ID).All(ctx, stripeapi.Span{To: c.Invoice.Created})
				return err
			})
		}
	}
	return payments, parallel.ForEach(ctx, calls, func(ctx context.Context, _ int, call func(context.Context) error) error { return call(ctx) })
}

// syncRefundsWithLedger tells the ledger what a read saw of our refunds, and asks what it saw
// of them before. No read fails for want of Redis: the mapping then guesses.
func (a *Adapter) syncRefundsWithLedger(ctx context.Context, payments ...mapping.Payment) mapping.Witnessed {
	var effects []contract.Effect
	for _, p := range payments {
		effects = append(effects, mapping.RefundEffects(p.Refunds)...)
	}
	if len(effects) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ledgerSyncBudget)
	defer cancel()
	records, _ := a.machine.Observe(ctx, effects...)
	seen := mapping.Witnessed{}
	for _, r := range records {
		if r.ProcessorRef != "" && !r.Unwitnessed {
			seen[r.ProcessorRef] = mapping.Witness{TookEffect: r.EffectiveAt != 0, ReversedAt: r.ReversedAt}
		}
	}
	return seen
}
