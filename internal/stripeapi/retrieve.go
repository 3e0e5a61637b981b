package stripeapi

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/mapping"
)

// Resource is a kind of Stripe object that can be read by its id.
type Resource[T any] struct {
	path string
	// MatchesID reports whether a text can be one of its ids. It keeps references such as ".."
	// and "search", which stripe-go would not escape, out of a path.
	MatchesID func(string) bool
	// NotFound is the error for an id that Stripe does not have.
	NotFound *contract.Error
	id       func(*T) string
}

// The resources.
var (
	Customer = Resource[stripe.Customer]{
		"/v1/customers/", mapping.ValidCustomerID, contract.Errorf(contract.NotFound, "No such customer."),
		func(c *stripe.Customer) string { return c.ID },
	}
	Charge = Resource[stripe.Charge]{
		"/v1/charges/", prefixed("ch_", "py_"), contract.Errorf(contract.NotFound, "No such transaction."),
		func(c *stripe.Charge) string { return c.ID },
	}
	PaymentIntent = Resource[stripe.PaymentIntent]{
		"/v1/payment_intents/", prefixed("pi_"), contract.Errorf(contract.NotFound, "No such payment."),
		func(p *stripe.PaymentIntent) string { return p.ID },
	}
	Refund = Resource[stripe.Refund]{
		"/v1/refunds/", prefixed("re_", "pyr_"), contract.Errorf(contract.NotFound, "No such refund."),
		func(r *stripe.Refund) string { return r.ID },
	}
	Subscription = Resource[stripe.Subscription]{
		"/v1/subscriptions/", prefixed("sub_"), contract.Errorf(contract.NotFound, "No such subscription."),
		func(s *stripe.Subscription) string { return s.ID },
	}
)

func prefixed(prefixes ...string) func(string) bool {
	return func(id string) bool {
		return contract.ValidRef(id) && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(id, prefix) })
	}
}

// Retrieve reads one object, or fails with r.NotFound if there is none.
func Retrieve[T any, P interface {
	*T
	stripe.LastResponseSetter
}](ctx context.Context, c *Client, r Resource[T], id string, expand ...string) (*T, error) {
	if !r.MatchesID(id) {
		return nil, r.NotFound
	}
	object := new(T)
	params := &stripe.Params{Context: ctx, Expand: givenAll(expand)}
	err := c.get(r.path+id, params, P(object))
	switch {
	case HasVerdict(err, mapping.Missing):
		return nil, r.NotFound
	case err != nil:
		return nil, err
	case r.id(object) != id:
		return nil, ErrUnexpectedAnswer
	default:
		return object, nil
	}
}

// IgnoreNotFound returns err, unless it is a Resource's NotFound.
func IgnoreNotFound(err error) error {
	if e, ok := errors.AsType[*contract.Error](err); ok && e.Code == contract.NotFound {
		return nil
	}
	return err
}
