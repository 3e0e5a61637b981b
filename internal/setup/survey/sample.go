package survey

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// maxPages ends the search on an account that is full of declined cards.
const maxPages = 20

// sample is the newest paid charges and live subscriptions, newest first.
type sample struct {
	payments      []mapping.Payment
	subscriptions []*stripe.Subscription
	// The rest is read only to suggest settings.
	sessions       mapping.Sessions // of the charges' time
	sessionsDenied bool
	prices         []*stripe.Price
	refunded       map[refundDay]int64 // in minor units
}

type refundDay struct {
	currency string
	day      int64 // UTC, as for the daily limit
}

func readSample(ctx context.Context, cfg Config) (sample, error) {
	var s sample
	api := cfg.Account.Client()
	// Without this permission the guards would refuse, and the survey would blame the account.
	if _, err := api.InvoiceItems("").Page(ctx, stripeapi.Span{Limit: 1}); err != nil {
		return s, fmt.Errorf("list the invoice items: %w", err)
	}
	charges, err := newest(ctx, cfg, api.Charges("", "data.refunds", "data.balance_transaction", "data.invoice", "data.payment_intent", "data.customer"), cfg.Charges, "paid charges",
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

// readBackground reads what the suggestions rest on.
func (s *sample) readBackground(ctx context.Context, cfg Config, now time.Time) (err error) {
	api := cfg.Account.Client()
	if len(s.payments) > 0 {
		from := s.payments[len(s.payments)-1].Charge.Created - int64(stripeapi.SessionLife.Seconds())
		s.sessions, _, err = api.CompletedSessions("").UpTo(stripeapi.Optional(ctx), stripeapi.Span{From: from}, maxPages*stripeapi.PageSize)
		if s.sessionsDenied = stripeapi.LacksPermission(err); err != nil && !s.sessionsDenied {
			return fmt.Errorf("list the Checkout Sessions: %w", err)
		}
	}
	if s.prices, _, err = api.Prices().UpTo(ctx, stripeapi.Span{}, maxPages*stripeapi.PageSize); err != nil {
		return fmt.Errorf("list the prices: %w", err)
	}

	var (
		mu    sync.Mutex
		count int
	)
	s.refunded = map[refundDay]int64{}
	if err := api.Refunds("").Scan(ctx, stripeapi.Span{From: now.Add(-refundSpan).Unix()}, func(refunds []*stripe.Refund) error {
		mu.Lock()
		defer mu.Unlock()
		for _, r := range refunds {
			if e, ok := mapping.RefundEffect(r); ok && e.Status != contract.StatusFailed && r.Reason != stripe.RefundReasonExpiredUncapturedCharge {
				s.refunded[refundDay{e.Request.Amount.Currency, r.Created / int64(day.Seconds())}] += e.Request.Amount.AmountMinor
			}
		}
		count += len(refunds)
		cfg.progress("refunds read", count)
		return nil
	}); err != nil {
		return fmt.Errorf("list the refunds: %w", err)
	}
	return nil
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
