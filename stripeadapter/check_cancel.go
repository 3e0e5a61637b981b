package stripeadapter

import (
	"context"
	"errors"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/stamps"
	"stripe-provider/mapping"
)

// clockSkew is how far Redis's clock, which dates a receipt, may be ahead of Stripe's.
const clockSkew = time.Minute

var errEventNotListed = errors.New("the subscription has just ended, and Stripe does not list the event that says who ended it yet")

func (a *Account) checkCancel(ctx context.Context, c idem.Check) (idem.Finding, error) {
	id := c.Request.TargetRef
	if !stripeapi.Subscription.MatchesID(id) {
		return idem.Finding{}, stripeapi.Subscription.NotFound
	}
	var (
		facts   = mapping.CancelFacts{LookBackFrom: c.LookBackFrom, Now: c.Now, Retry: retryOf(c)}
		expand  = []string{"customer"}
		billErr error // matters only if the subscription does not settle the key
	)
	if !c.Request.AtPeriodEnd {
		expand = append(expand, "latest_invoice")
	}
	err := parallel.All(
		func() (err error) {
			facts.Subscription, err = stripeapi.Retrieve(ctx, a.api, stripeapi.Subscription, id, expand...)
			return err
		},
		func() error { billErr = a.readOwnInvoices(ctx, c.Request, &facts); return nil },
	)
	if err != nil {
		return idem.Finding{}, err
	}
	s := facts.Subscription
	if e := stampOf(c.Key, mapping.CancelEffects(s)); e != nil {
		return idem.Finding{Effect: e}, nil
	}
	if mapping.Ended(s) {
		return a.checkEnded(ctx, c, facts)
	}
	if billErr != nil {
		return idem.Finding{}, billErr
	}

	atOnce := c.Sending && !c.Request.AtPeriodEnd && s.Customer != nil
	err = parallel.All(
		func() (err error) {
			if c.Retry && c.Sending {
				facts.ChangedSinceReceipt, err = a.changes.ResumedOrChanged(ctx, id, c.ReceivedAt.Add(-clockSkew), c.Now)
			}
			return err
		},
		func() (err error) {
			if atOnce && a.opts.MeteredCancel != mapping.ForgiveUsage {
				facts.PendingItems, facts.ItemsDenied, err = readItems(ctx, a.api.PendingInvoiceItems(s.Customer.ID), stripeapi.Span{})
			}
			return err
		},
		func() (err error) {
			if atOnce && a.opts.OpenInvoices != mapping.KeepOpenInvoices {
				facts.OpenInvoices, err = a.api.CustomersOpenInvoices(s.Customer.ID).All(ctx, stripeapi.Span{})
			}
			return err
		},
	)
	if err != nil {
		return idem.Finding{}, err
	}
	return findingOf(a.opts.CheckCancel(facts, c.Key, c.Request), c, s.Customer, idem.VoidInvoice)
}

// readOwnInvoices reads what Stripe would still collect after a cancellation at the
// period's end, where the settings leave a decision to make.
func (a *Account) readOwnInvoices(ctx context.Context, request contract.Mutation, facts *mapping.CancelFacts) error {
	if !request.AtPeriodEnd || a.opts.OpenInvoices == mapping.KeepOpenInvoices {
		return nil
	}
	return parallel.All(
		func() (err error) {
			facts.OpenInvoices, err = a.api.OpenInvoices(request.TargetRef).All(ctx, stripeapi.Span{})
			return err
		},
		func() (err error) {
			facts.Drafts, err = a.api.DraftInvoices(request.TargetRef).All(ctx, stripeapi.Span{})
			return err
		},
	)
}

// checkEnded is for a subscription that has ended and does not show the key's
// stamp. The merchant's code may have replaced it, and the event still has it.
func (a *Account) checkEnded(ctx context.Context, c idem.Check, facts mapping.CancelFacts) (idem.Finding, error) {
	s := facts.Subscription
	if age := c.Now.Sub(time.Unix(s.EndedAt, 0)); c.Key != "" && age < stripeapi.EventsKept {
		effects, listed, err := stamps.AtEnd(ctx, a.api, s)
		if e := stampOf(c.Key, effects); e != nil || err != nil {
			return idem.Finding{Effect: e}, err
		}
		if c.InDoubt && !listed && age.Abs() < stamps.EventLag {
			return idem.Finding{}, errEventNotListed
		}
	}
	found, err := findingOf(a.opts.CheckCancel(facts, c.Key, c.Request), c, s.Customer, idem.VoidInvoice)
	// An ended subscription stays ended, so a DELETE that has not run cannot.
	found.Final = !c.Request.AtPeriodEnd
	return found, err
}
