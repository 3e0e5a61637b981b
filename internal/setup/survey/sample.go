package survey

import (
	"context"
	"fmt"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// maxPages ends the search on an account that is full of declined cards.
const maxPages = 20

// sample is the newest paid charges and live subscriptions, newest first.
type sample struct {
	payments      []mapping.Payment
	subscriptions []*stripe.Subscription
}

func readSample(ctx context.Context, cfg Config) (sample, error) {
	var s sample
	api := cfg.Account.Client()
	// Without this permission the guards would refuse, and the survey would blame the account.
	if _, err := api.InvoiceItems("").Page(ctx, stripeapi.Span{Limit: 1}); err != nil {
		return s, fmt.Errorf("list the invoice items: %w", err)
	}
	charges, err := newest(ctx, cfg, api.Charges("", "data.refunds", "data.invoice", "data.payment_intent"), cfg.Charges, "paid charges",
		func(c *stripe.Charge) bool {
			return c.Status == stripe.ChargeStatusSucceeded && c.Captured
		})
	if err != nil {
		return s, err
	}
	for _, c := range charges {
		p := mapping.Payment{Charge: c}
		if c.Refunds != nil && !c.Refunds.HasMore {
			p.Refunds = c.Refunds.Data
		} else if p.Refunds, err = api.Refunds(c.ID).All(ctx, stripeapi.Span{}); err != nil {
			return s, fmt.Errorf("list the refunds of %s: %w", c.ID, err)
		}
		s.payments = append(s.payments, p)
	}
	s.subscriptions, err = newest(ctx, cfg, api.UncanceledSubscriptions(), cfg.Subscriptions, "live subscriptions",
		func(s *stripe.Subscription) bool {
			return s.Status != stripe.SubscriptionStatusIncomplete && s.Status != stripe.SubscriptionStatusIncompleteExpired
		})
	return s, err
}

// newest returns the first n items of list that are wanted.
func newest[T any](ctx context.Context, cfg Config, list stripeapi.List[T], n int, what string, wanted func(*T) bool) ([]*T, error) {
	var found []*T
	pages := 0
	for page, err := range list.Pages(ctx, stripeapi.Span{Limit: int64(min(2*n, stripeapi.PageSize))}) {
		if err != nil {
			return nil, fmt.Errorf("list the %s: %w", what, err)
		}
		for _, item := range page.Data {
			if wanted(item) && len(found) < n {
				found = append(found, item)
			}
		}
		cfg.progress(what+" read", len(found))
		pages++
		if len(found) == n || pages == maxPages {
			break
		}
	}
	return found, nil
}

func (cfg Config) progress(what string, count int) {
	if cfg.Progress != nil {
		cfg.Progress(what, count)
	}
}
