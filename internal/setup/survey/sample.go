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
	charges, err := newest(ctx, cfg, api.Charges("", "data.refunds", "data.invoice", "data.payment_intent"), cfg.Charges, "paid charges",
		func(c *stripe.Charge) (string, bool) {
			return c.ID, c.Status == stripe.ChargeStatusSucceeded && c.Captured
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
		func(s *stripe.Subscription) (string, bool) {
			return s.ID, s.Status != stripe.SubscriptionStatusIncomplete && s.Status != stripe.SubscriptionStatusIncompleteExpired
		})
	return s, err
}

// newest returns the first n items of list that are wanted.
func newest[T any](ctx context.Context, cfg Config, list stripeapi.List[T], n int, what string, wanted func(*T) (id string, ok bool)) ([]*T, error) {
	var found []*T
	span := stripeapi.Span{Limit: int64(min(2*n, stripeapi.PageSize))}
	for range maxPages {
		page, err := list.Page(ctx, span)
		if err != nil {
			return nil, fmt.Errorf("list the %s: %w", what, err)
		}
		for _, item := range page.Data {
			var ok bool
			if span.After, ok = wanted(item); ok && len(found) < n {
				found = append(found, item)
			}
		}
		if cfg.progress(what+" read", len(found)); len(found) == n || !page.HasMore {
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
