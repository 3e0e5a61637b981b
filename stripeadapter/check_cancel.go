package stripeadapter

import (
	"context"
	"errors"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/stamps"
	"stripe-provider/mapping"
)

var errEventNotListed = errors.New("the subscription has just ended, and Stripe does not list the event that says who ended it yet")

func (a *Account) checkCancel(ctx context.Context, c idem.Check) (idem.Finding, error) {
	id := c.Request.TargetRef
	if !stripeapi.Subscription.MatchesID(id) {
		return idem.Finding{}, stripeapi.Subscription.NotFound
	}
	var (
		facts     = mapping.CancelFacts{Now: c.Now, Retry: retryOf(c)}
		moreItems bool
		billErr   error // matters only if the subscription does not settle the key
	)
	err := parallel.All(
		func() (err error) {
			facts.Subscription, err = stripeapi.Retrieve(ctx, a.api, stripeapi.Subscription, id, "customer")
			return err
		},
		func() error { moreItems, billErr = a.readUnpaid(ctx, c.Request, &facts); return nil },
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

	if billErr == nil && moreItems && s.Customer != nil {
		facts.PendingItems, billErr = a.api.PendingInvoiceItems(s.Customer.ID).All(ctx, stripeapi.Span{})
	}
	if billErr == nil && c.Retry && c.Sending {
		facts.ChangedSinceReceipt, billErr = stamps.ResumedOrChanged(ctx, a.api, id, c.ReceivedAt)
	}
	if billErr != nil {
		return idem.Finding{}, billErr
	}
	return findingOf(a.opts.CheckCancel(facts, c.Key, c.Request), c, idem.VoidInvoice)
}

// readUnpaid reads what the customer may still be billed, where the settings
// leave a decision to make. Pending items can be listed only by customer, who is
// not known yet, so the account's are read; moreItems means that they overflow a page.
func (a *Account) readUnpaid(ctx context.Context, request contract.Mutation, facts *mapping.CancelFacts) (moreItems bool, err error) {
	switch {
	case request.AtPeriodEnd && a.opts.OpenInvoices != mapping.KeepOpenInvoices:
		return false, parallel.All(
			func() (err error) {
				facts.OpenInvoices, err = a.api.OpenInvoices(request.TargetRef).All(ctx, stripeapi.Span{})
				return err
			},
			func() (err error) {
				facts.Drafts, err = a.api.DraftInvoices(request.TargetRef).All(ctx, stripeapi.Span{})
				return err
			},
		)
	case !request.AtPeriodEnd && a.opts.MeteredCancel != mapping.ForgiveUsage:
		var items stripeapi.Page[stripe.InvoiceItem]
		items, err = a.api.PendingInvoiceItems("").Page(stripeapi.Optional(ctx), stripeapi.Span{})
		facts.PendingItems = items.Data
		return items.HasMore, unlessNoPermission(err)
	default:
		return false, nil
	}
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
	found, err := findingOf(a.opts.CheckCancel(facts, c.Key, c.Request), c, idem.VoidInvoice)
	// An ended subscription stays ended, so a DELETE that has not run cannot.
	found.Final = !c.Request.AtPeriodEnd
	return found, err
}
