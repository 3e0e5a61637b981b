package stripeadapter

import (
	"context"
	"errors"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/mapping"
)

func (a *Adapter) getCustomer(ctx context.Context, r *request) (contract.Customer, error) {
	if !a.account.namesCustomer(r.ref) {
		return contract.Customer{}, customerKind.missing
	}
	if _, known := a.tooLong.Get(r.ref); known {
		return contract.Customer{}, errTooLong
	}
	ctx, end, err := a.beginRead(ctx, 2)
	if err != nil {
		return contract.Customer{}, err
	}
	defer end()

	customer, payments, err := a.account.customerHistory(ctx, r.ref)
	if errors.Is(err, errTooLong) {
		a.tooLong.Put(r.ref, struct{}{})
	}
	if err != nil {
		return contract.Customer{}, err
	}
	return a.account.opts.Customer(customer, payments, a.witness(ctx, payments...), a.cfg.Now())
}

// customerHistory reads a customer with every payment, or fails: a short
// history would make the merchant's policy more generous.
func (a *Account) customerHistory(ctx context.Context, ref string) (customer *stripe.Customer, payments []mapping.Payment, err error) {
	if id, guest := a.opts.GuestCharge(ref); guest {
		if payments, err = a.guestPayments(ctx, id); err != nil {
			return nil, nil, err
		}
		if payments[0].Charge.Disputed {
			payments[0].Disputes, err = a.disputes(id).all(ctx, span{})
		}
		return mapping.Guest(payments[0].Charge), payments, err
	}
	err = together(
		func() (err error) { customer, err = a.customer(ctx, ref); return },
		func() error {
			charges, err := a.charges(ref, expandListRefunds).history(ctx)
			if err == nil {
				payments, err = a.complete(ctx, charges, true)
			}
			return err
		},
	)
	return customer, payments, err
}

func (a *Account) namesCustomer(ref string) bool {
	id, guest := a.opts.GuestCharge(ref)
	return customerKind.names(ref) || guest && chargeKind.names(id)
}

// customer treats a deleted customer, which Stripe answers with 200, as missing.
func (a *Account) customer(ctx context.Context, id string) (*stripe.Customer, error) {
	c, err := retrieve(ctx, a, customerKind, id)
	if err == nil && c.Deleted {
		return nil, customerKind.missing
	}
	return c, err
}

// guestPayments is the one payment of the guest named after a charge.
func (a *Account) guestPayments(ctx context.Context, id string) ([]mapping.Payment, error) {
	p, err := a.wholePayment(ctx, id)
	if errors.Is(err, chargeKind.missing) || err == nil && p.Charge.Customer != nil {
		return nil, customerKind.missing
	}
	return []mapping.Payment{p}, err
}
