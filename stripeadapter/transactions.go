package stripeadapter

import (
	"context"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/mapping"
)

const (
	// A refund has no time of failure but this transaction's.
	expandFailure     = "data.failure_balance_transaction"
	expandListRefunds = "data.refunds.data.failure_balance_transaction"

	// witnessBudget is all that a read loses to a Redis that does not answer.
	witnessBudget = 250 * time.Millisecond
)

func (a *Adapter) getTransaction(ctx context.Context, r *request) (contract.Transaction, error) {
	if !chargeKind.names(r.ref) {
		return contract.Transaction{}, chargeKind.missing
	}
	ctx, end, err := a.beginRead(ctx, 2)
	if err != nil {
		return contract.Transaction{}, err
	}
	defer end()

	p, err := a.account.wholePayment(ctx, r.ref)
	if err != nil {
		return contract.Transaction{}, err
	}
	if a.account.opts.Owner(p.Charge) == "" {
		return contract.Transaction{}, chargeKind.missing
	}
	return a.account.opts.Transaction(p, a.witness(ctx, p))
}

func (a *Adapter) listTransactions(ctx context.Context, r *request) (contract.Transactions, error) {
	out := contract.Transactions{Transactions: []contract.Transaction{}, Subscriptions: []contract.Subscription{}}
	if !a.account.namesCustomer(r.ref) {
		return out, customerKind.missing
	}
	ctx, end, err := a.beginRead(ctx, 4)
	if err != nil {
		return out, err
	}
	defer end()

	var payments []mapping.Payment
	if id, guest := a.account.opts.GuestCharge(r.ref); guest {
		payments, err = a.account.guestPayments(ctx, id)
	} else {
		err = together(
			func() error { _, err := a.account.customer(ctx, r.ref); return err },
			func() (err error) { payments, err = a.account.recentPayments(ctx, r.ref); return },
			func() (err error) { out.Subscriptions, err = a.recentSubscriptions(ctx, r.ref); return },
		)
	}
	if err != nil {
		return out, err
	}
	witnessed := a.witness(ctx, payments...)
	for _, p := range payments {
		t, err := a.account.opts.Transaction(p, witnessed)
		if err != nil {
			return out, err
		}
		if t.CustomerRef != r.ref {
			return out, errGarbled
		}
		out.Transactions = append(out.Transactions, t)
	}
	return out, nil
}

// payment reads a charge and all of its refunds side by side.
func (a *Account) payment(ctx context.Context, id string, expandCharge, expandRefunds []string) (p mapping.Payment, err error) {
	if !chargeKind.names(id) {
		return p, chargeKind.missing
	}
	err = together(
		func() (err error) { p.Charge, err = retrieve(ctx, a, chargeKind, id, expandCharge...); return },
		func() (err error) { p.Refunds, err = a.refunds(id, expandRefunds...).all(ctx, span{}); return },
	)
	return p, err
}

// wholePayment is payment with all that a transaction shows.
func (a *Account) wholePayment(ctx context.Context, id string) (mapping.Payment, error) {
	return a.payment(ctx, id, []string{"invoice", "payment_intent", "balance_transaction"}, []string{expandFailure})
}

func (a *Account) recentPayments(ctx context.Context, customer string) ([]mapping.Payment, error) {
	charges, err := a.charges(customer, expandListRefunds, "data.invoice", "data.payment_intent", "data.balance_transaction").
		page(ctx, span{limit: contract.MaxListed})
	if err != nil {
		return nil, err
	}
	return a.complete(ctx, charges.Data, false)
}

// complete makes payments of listed charges. A charge shows only its newest ten
// refunds, and none of its disputes.
func (a *Account) complete(ctx context.Context, charges []*stripe.Charge, withDisputes bool) ([]mapping.Payment, error) {
	payments := make([]mapping.Payment, len(charges))
	var calls []func(context.Context) error
	for i, c := range charges {
		p := &payments[i]
		if p.Charge = c; c.Refunds != nil && !c.Refunds.HasMore {
			p.Refunds = c.Refunds.Data
		} else {
			calls = append(calls, func(ctx context.Context) (err error) {
				p.Refunds, err = a.refunds(c.ID, expandFailure).all(ctx, span{})
				return err
			})
		}
		if withDisputes && c.Disputed {
			calls = append(calls, func(ctx context.Context) (err error) {
				p.Disputes, err = a.disputes(c.ID).all(ctx, span{})
				return err
			})
		}
	}
	return payments, forEach(ctx, calls, func(ctx context.Context, _ int, call func(context.Context) error) error { return call(ctx) })
}

// witness tells the ledger what a read saw of our refunds, and asks what it saw
// of them before. No read fails for want of Redis: the mapping then guesses.
func (a *Adapter) witness(ctx context.Context, payments ...mapping.Payment) mapping.Witnessed {
	var effects []contract.Effect
	for _, p := range payments {
		effects = append(effects, mapping.RefundEffects(p.Refunds)...)
	}
	if len(effects) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), witnessBudget)
	defer cancel()
	records, _ := a.cfg.Ledger.Observe(ctx, effects...)
	witnessed := mapping.Witnessed{}
	for _, r := range records {
		if r.ProcessorRef != "" && !r.Unwitnessed {
			witnessed[r.ProcessorRef] = mapping.Witness{TookEffect: r.EffectiveAt != 0, ReversedAt: r.ReversedAt}
		}
	}
	return witnessed
}
