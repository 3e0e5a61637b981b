package stamps

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

const (
	// EventLag is the longest that Stripe is assumed to take to list an event.
	EventLag = 5 * time.Minute

	updated, deleted = "customer.subscription.updated", "customer.subscription.deleted"
)

// Object is what is read of an event's object, in any API version.
type Object struct {
	ID       string            `json:"id"`
	Object   string            `json:"object"`
	Created  int64             `json:"created"`
	Metadata map[string]string `json:"metadata"`

	Status              stripe.SubscriptionStatus               `json:"status"`
	CancelAtPeriodEnd   bool                                    `json:"cancel_at_period_end"`
	CancelAt            int64                                   `json:"cancel_at"`
	CanceledAt          int64                                   `json:"canceled_at"`
	EndedAt             int64                                   `json:"ended_at"`
	CurrentPeriodEnd    int64                                   `json:"current_period_end"`
	CancellationDetails *stripe.SubscriptionCancellationDetails `json:"cancellation_details"`
	PauseCollection     *struct{}                               `json:"pause_collection"`
}

// subscription is o as its event left it.
func (o Object) subscription(e *stripeapi.Event) *stripe.Subscription {
	return &stripe.Subscription{
		ID: o.ID, Status: o.Status, Metadata: o.Metadata, CancellationDetails: o.CancellationDetails,
		CancelAtPeriodEnd: o.CancelAtPeriodEnd, CancelAt: o.CancelAt, CanceledAt: cmp.Or(o.CanceledAt, e.Created), EndedAt: o.EndedAt,
		CurrentPeriodEnd: cmp.Or(o.CurrentPeriodEnd, o.CancelAt), // newer versions lack it
	}
}

// cancellationBy returns the cancellation that e's own request made, if it was
// ours. A customer can type a stamp into a comment, and metadata gets copied,
// but only our request has the stamp's key, or one derived from it, as its idempotency key.
// Stripe may not
// record the key of a DELETE, so an API request with no key that ends the
// subscription at once, with the stamp first in its comment, is believed too.
func cancellationBy(e *stripeapi.Event, o Object) []contract.Effect {
	var request struct {
		ID  string `json:"id"`
		Key string `json:"idempotency_key"`
	}
	if json.Unmarshal(e.Request, &request) != nil {
		_ = json.Unmarshal(e.Request, &request.ID) // before API version 2017-05-25; else there was no request
	}
	s := o.subscription(e)
	effects := slices.DeleteFunc(mapping.CancelEffects(s), func(stamp contract.Effect) bool {
		keylessDelete := request.Key == "" && request.ID != "" && !stamp.Request.AtPeriodEnd && stamp.Request.Reason != "" &&
			e.Created-s.EndedAt < int64(time.Minute.Seconds())
		return !mapping.Canceled(s) || !mapping.SentFor(stamp.Key, request.Key) && !keylessDelete
	})
	for i := range effects {
		effects[i].CreatedAt = contract.Time(e.Created) // canceled_at can be that of an earlier request
	}
	return effects
}

// eventsOf reads the events of one subscription. Stripe cannot filter by that.
func eventsOf(ctx context.Context, api *stripeapi.Client, id string, span stripeapi.Span, each func(*stripeapi.Event, Object), types ...string) error {
	for p, err := range api.Events(types...).Pages(ctx, span) {
		if err != nil {
			return err
		}
		for _, e := range p.Data {
			var o Object
			if json.Unmarshal(e.Data.Object, &o) != nil {
				return stripeapi.ErrUnexpectedAnswer
			}
			if o.ID == id {
				each(e, o)
			}
		}
	}
	return nil
}

// AtEnd returns the stamps that s bore when it ended, and whether Stripe lists
// the event of that.
func AtEnd(ctx context.Context, api *stripeapi.Client, s *stripe.Subscription) (effects []contract.Effect, listed bool, err error) {
	types := []string{deleted}
	if s.Status == stripe.SubscriptionStatusIncompleteExpired {
		types = append(types, updated) // Stripe does not say which of the two this sends
	}
	const minute = 60
	err = eventsOf(ctx, api, s.ID, stripeapi.Span{From: s.EndedAt - minute, To: s.EndedAt + minute}, func(e *stripeapi.Event, o Object) {
		if then := o.subscription(e); mapping.Ended(then) {
			effects, listed = append(effects, mapping.CancelEffects(then)...), true
		}
	}, types...)
	return effects, listed, err
}
