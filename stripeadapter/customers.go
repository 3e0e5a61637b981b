package stripeadapter

import (
	"context"
	"errors"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/mapping"
)

func (a *Adapter) getCustomer(ctx context.Context, ref string) (contract.Customer, error) {
	if !a.account.isCustomerRef(ref) {
		return contract.Customer{}, stripeapi.Customer.NotFound
	}
	if _, known := a.tooLong.Get(ref); known && a.account.api.SearchRefused() {
		return contract.Customer{}, stripeapi.ErrTooLong
	}
	ctx, end, err := a.beginRead(ctx, ratelimit.Work{Calls: 2})
	if err != nil {
		return contract.Customer{}, err
	}
	defer end()

	var (
		customer contract.Customer
		facts    mapping.Facts
	)
	// Stripe's error comes first, so a customer whom neither side has is not_found.
	err = parallel.All(
		func() (err error) { customer, err = a.customerAtStripe(ctx, ref); return },
		func() (err error) { facts, err = a.cfg.CustomerFacts.Ask(ctx, ref); return },
	)
	if err == nil {
		_, err = a.account.opts.AddFacts(customer.Attributes, facts)
	}
	return customer, err
}

func (a *Adapter) customerAtStripe(ctx context.Context, ref string) (contract.Customer, error) {
	customer, payments, err := a.customerHistory(ctx, ref)
	if errors.Is(err, stripeapi.ErrTooLong) {
		a.tooLong.Put(ref, struct{}{})
	}
	if err != nil {
		return contract.Customer{}, err
	}
	return a.account.opts.Customer(customer, payments, a.syncRefundsWithLedger(ctx, payments...), a.cfg.Now())
}

// customerHistory reads a customer with every payment that has a refund or a
// dispute, or fails: a short history would make the merchant's policy more generous.
func (a *Adapter) customerHistory(ctx context.Context, ref string) (customer *stripe.Customer, payments []mapping.Payment, err error) {
	if id, guest := a.account.opts.GuestCharge(ref); guest {
		return a.account.guestHistory(ctx, id)
	}
	err = parallel.All(
		func() (err error) { customer, err = a.account.customer(ctx, ref); return },
		func() error {
			charges, err := a.chargesOfHistory(ctx, ref)
			if err == nil {
				payments, err = a.account.complete(ctx, charges)
			}
			return err
		},
	)
	return customer, payments, err
}

func (a *Account) isCustomerRef(ref string) bool {
	id, guest := a.opts.GuestCharge(ref)
	return stripeapi.Customer.MatchesID(ref) || guest && stripeapi.Charge.MatchesID(id)
}

// customer treats a deleted customer, which Stripe answers with 200, as missing.
func (a *Account) customer(ctx context.Context, id string) (*stripe.Customer, error) {
	c, err := stripeapi.Retrieve(ctx, a.api, stripeapi.Customer, id)
	if err == nil && c.Deleted {
		return nil, stripeapi.Customer.NotFound
	}
	return c, err
}
