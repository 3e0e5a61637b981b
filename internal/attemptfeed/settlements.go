package attemptfeed

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
)

// From API version 2025-03-31, a released hold has only its PaymentIntent's event.
const intentCanceled = "payment_intent.canceled"

// settlingEvents are those by which a pending attempt can settle.
var settlingEvents = []string{"charge.succeeded", "charge.failed", "charge.captured", "charge.expired", "charge.refunded", intentCanceled}

// maxReleases bounds the charges that one page reads one by one.
const maxReleases = 10

// settlement is an event, and the charge as it left it.
type settlement struct {
	*stripeapi.Event
	charge *stripe.Charge
}

// settlements returns the attempts whose wait the events ended, and the last
// second of which it has them all.
func (f Feed) settlements(ctx context.Context, events stripeapi.AscendingPage[stripeapi.Event]) (settled []contract.PaymentAttempt, through int64, err error) {
	var inEvents, unread []settlement
	for _, e := range slices.Backward(events.Items) {
		var (
			c      stripe.Charge
			intent struct {
				LatestCharge     string    `json:"latest_charge"`
				LastPaymentError *struct{} `json:"last_payment_error"`
			}
		)
		switch {
		case e.Type != intentCanceled && json.Unmarshal(e.Data.Object, &c) == nil && stripeapi.Charge.MatchesID(c.ID):
			inEvents = append(inEvents, settlement{e, &c})
		case e.Type != intentCanceled || json.Unmarshal(e.Data.Object, &intent) != nil:
			return nil, 0, stripeapi.ErrUnexpectedAnswer
		case intent.LatestCharge != "" && intent.LastPaymentError == nil: // not a checkout that was given up
			unread = append(unread, settlement{e, &stripe.Charge{ID: intent.LatestCharge}})
		}
	}
	unread = slices.DeleteFunc(unread, func(u settlement) bool {
		return slices.ContainsFunc(inEvents, func(t settlement) bool { return t.charge.ID == u.charge.ID && t.releases() })
	})
	through = events.Through
	if len(unread) > maxReleases {
		through = min(through, unread[maxReleases-1].Created)
	}
	unread = slices.DeleteFunc(unread, func(u settlement) bool { return u.Created > through })
	if err := parallel.ForEach(ctx, unread, func(ctx context.Context, i int, u settlement) (err error) {
		unread[i].charge, err = stripeapi.Retrieve(ctx, f.Stripe, stripeapi.Charge, u.charge.ID)
		return err
	}); err != nil {
		return nil, 0, err
	}

	for _, s := range slices.Concat(inEvents, unread) {
		attempt := f.Mapping.PaymentAttempt(s.charge, s.Created)
		if s.releases() {
			attempt.State = contract.StateFailed
		} else if s.Type == "charge.refunded" || s.Type == intentCanceled {
			continue // no news of the attempt itself
		}
		// After a shorter wait, the attempt's first report was already its last.
		if attempt.State != contract.StatePending && time.Duration(s.Created-s.charge.Created)*time.Second >= attemptLag {
			settled = append(settled, attempt)
		}
	}
	return settled, through, nil
}

// releases reports whether the event let go of a hold.
func (s settlement) releases() bool {
	held := s.charge.Status == stripe.ChargeStatusSucceeded && !s.charge.Captured
	return held && (s.Type == "charge.expired" || s.Type == "charge.refunded" || s.Type == intentCanceled)
}
