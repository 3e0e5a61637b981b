package stripeapi

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/internal/parallel"
	"stripe-provider/mapping"
)

// SessionLife is how long after it was made a Checkout Session can be completed, and an hour to spare.
const SessionLife = 25 * time.Hour

// CheckoutSession is the resource of Checkout Sessions.
var CheckoutSession = Resource[stripe.CheckoutSession]{
	"/v1/checkout/sessions/", prefixed("cs_"), contract.Errorf(contract.NotFound, "No such Checkout Session."),
	func(s *stripe.CheckoutSession) string { return s.ID },
}

// CheckoutSessions lists those with exactly this email, with their charges, on
// which the named fields are expanded. Stripe expands no deeper than those.
func (c *Client) CheckoutSessions(email string, chargeFields ...string) List[stripe.CheckoutSession] {
	expand := []string{"data.payment_intent.latest_charge"}
	for _, field := range chargeFields {
		expand = append(expand, expand[0]+"."+field)
	}
	list := c.sessions(stripe.CheckoutSessionListParams{CustomerDetails: &stripe.CheckoutSessionListCustomerDetailsParams{Email: &email}}, expand...)
	return List[stripe.CheckoutSession]{
		func(ctx context.Context, s Span) (Page[stripe.CheckoutSession], error) {
			p, err := list.Page(ctx, s)
			if err == nil {
				attachUnknownFields(p)
			}
			return p, err
		},
		list.identify,
	}
}

func attachUnknownFields(p Page[stripe.CheckoutSession]) {
	var raw struct {
		Data []struct {
			Intent struct {
				Charge unknownFields `json:"latest_charge"`
			} `json:"payment_intent"`
		}
	}
	_ = json.Unmarshal(p.LastResponse.RawJSON, &raw) // stripe-go has read the same bytes
	for i, s := range raw.Data {
		if charge := mapping.ChargeOfIntent(p.Data[i].PaymentIntent); charge != nil {
			s.Intent.Charge.attach(charge)
		}
	}
}

// SessionsOfPayment lists the Checkout Sessions of a PaymentIntent.
func (c *Client) SessionsOfPayment(intent string) List[stripe.CheckoutSession] {
	return c.sessions(stripe.CheckoutSessionListParams{PaymentIntent: &intent})
}

// CompletedSessions lists a customer's.
func (c *Client) CompletedSessions(customer string, expand ...string) List[stripe.CheckoutSession] {
	return c.sessions(stripe.CheckoutSessionListParams{Customer: given(customer), Status: new("complete")}, expand...)
}

func (c *Client) sessions(filter stripe.CheckoutSessionListParams, expand ...string) List[stripe.CheckoutSession] {
	return List[stripe.CheckoutSession]{
		func(ctx context.Context, s Span) (Page[stripe.CheckoutSession], error) {
			p := new(filter)
			p.ListParams, p.CreatedRange = s.params(ctx, expand)
			return fetchPage[stripe.CheckoutSession](c, "/v1/checkout/sessions", p)
		},
		func(s *stripe.CheckoutSession) (string, int64) { return s.ID, s.Created },
	}
}

// SessionsFor adds to the sessions in hand those that the order references of charges need. It
// takes one round of calls: one for each customer, and one for each charge of a guest.
func (c *Client) SessionsFor(ctx context.Context, o mapping.Options, inHand mapping.Sessions, charges ...*stripe.Charge) (mapping.Sessions, error) {
	byPayer := map[string][]*stripe.Charge{}
	for _, charge := range charges {
		if o.NeedsSession(charge) && inHand.Of(charge) == nil {
			payer := mapping.Guest(charge)
			id := cmp.Or(charge.Customer, payer).ID
			byPayer[id] = append(byPayer[id], charge)
		}
	}
	read, err := parallel.Concat(ctx, slices.Collect(maps.Values(byPayer)), c.sessionsOfPayer)
	return slices.Concat(inHand, read), err
}

func (c *Client) sessionsOfPayer(ctx context.Context, charges []*stripe.Charge) (sessions []*stripe.CheckoutSession, err error) {
	if first := charges[0]; len(charges) > 1 && first.Customer != nil {
		began := first.Created
		for _, charge := range charges {
			began = min(began, charge.Created)
			if charge.Invoice != nil { // which can be paid days after its session
				began = min(began, charge.Invoice.Created)
			}
		}
		sessions, err = c.CompletedSessions(first.Customer.ID).All(ctx, Span{From: began - int64(SessionLife.Seconds())})
		if !HasVerdict(err, mapping.Missing) { // as for a deleted customer, whose charges remain
			return sessions, err
		}
	}
	return parallel.Concat(ctx, charges, func(ctx context.Context, charge *stripe.Charge) ([]*stripe.CheckoutSession, error) {
		if invoice := charge.Invoice; invoice != nil && invoice.Subscription != nil {
			return c.sessions(stripe.CheckoutSessionListParams{Subscription: &invoice.Subscription.ID}).All(ctx, Span{})
		}
		return c.SessionsOfPayment(charge.PaymentIntent.ID).All(ctx, Span{})
	})
}
