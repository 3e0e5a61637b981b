package lookup

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// Stripe is read at background priority, which is a context's default, so a
// person's question never delays one of Chargeless's.
const (
	// stripeBudget is how long a person waits for Stripe before they are told
	// what the ledger alone knows.
	stripeBudget = 8 * time.Second
	maxCustomers = 10
	maxCharges   = 500
)

func (s *search) lacksStripe(what string, err error) {
	s.lacks("Stripe could not be asked for " + what + " (" + mapping.Classify(err).Cause + ").")
}

// target is a charge's refunds, or a subscription, as Stripe holds it now.
type target struct {
	*explain.Target // nil if it could not be read
	customer        string
}

// stories tells each record's story, with one call to Stripe for each target.
func (s *search) stories(ctx context.Context, records []idem.Record) []Story {
	var requests []contract.Mutation
	place := map[string]int{}
	for _, r := range records {
		if _, known := place[r.Request.TargetRef]; !known {
			place[r.Request.TargetRef], requests = len(requests), append(requests, r.Request)
		}
	}
	calls, cancel := context.WithTimeout(ctx, stripeBudget)
	defer cancel()
	targets, failures := make([]target, len(requests)), make([]error, len(requests))
	bug := parallel.ForEach(calls, requests, func(ctx context.Context, i int, request contract.Mutation) error {
		targets[i], failures[i] = s.readTarget(ctx, request)
		return nil // one failure is no reason to give up the others
	})
	if err := cmp.Or(append(failures, bug)...); err != nil {
		s.lacksStripe("the present state of a charge or subscription", err)
	}

	stories := make([]Story, len(records))
	for i, r := range records {
		actions, err := s.actions.Of(ctx, r.Key)
		if err != nil {
			s.lacks("Notes could not be read.")
		}
		stories[i] = s.tell(r, targets[place[r.Request.TargetRef]], actions)
	}
	return stories
}

func (f *Finder) readTarget(ctx context.Context, request contract.Mutation) (target, error) {
	if request.Kind == contract.KindCancel {
		s, err := stripeapi.Retrieve(ctx, f.cfg.Stripe, stripeapi.Subscription, request.TargetRef)
		if stripeapi.IgnoreNotFound(err) != nil {
			return target{}, err
		}
		t := target{Target: explain.SubscriptionTarget(s)}
		if s != nil && s.Customer != nil {
			t.customer = s.Customer.ID
		}
		return t, nil
	}
	if !stripeapi.Charge.MatchesID(request.TargetRef) {
		return target{Target: explain.Charge(nil)}, nil
	}
	refunds, err := f.cfg.Stripe.Refunds(request.TargetRef, "data.charge").All(ctx, stripeapi.Span{})
	if ignoreMissing(err) != nil {
		return target{}, err
	}
	if len(refunds) > 0 && refunds[0].Charge != nil {
		refunds = mapping.RealRefunds(refunds[0].Charge, refunds)
	}
	return target{Target: explain.Charge(refunds)}, nil
}

// ignoreMissing drops Stripe's objection to a list's filter that names nothing.
func ignoreMissing(err error) error {
	if stripeapi.HasVerdict(err, mapping.Missing) {
		return nil
	}
	return stripeapi.IgnoreInvalidEmail(err)
}

// askStripe returns the charges and subscriptions of a text that only Stripe
// knows, and the customers behind an email. Other text costs no call.
func (s *search) askStripe(ctx context.Context, text string) (customers, targets []string) {
	ctx, cancel := context.WithTimeout(ctx, stripeBudget)
	defer cancel()
	switch charge, guest := s.cfg.Mapping.GuestCharge(text); {
	case strings.Contains(text, "@"):
		customers = s.customersByEmail(ctx, text)
		return customers[:min(len(customers), maxCustomers)], append(s.guestCharges(ctx, text), s.targetsOf(ctx, customers)...)
	case stripeapi.Customer.MatchesID(text):
		return nil, s.targetsOf(ctx, []string{text})
	case guest:
		return nil, append(s.guestCharges(ctx, s.guestEmail(ctx, charge)), charge)
	case stripeapi.PaymentIntent.MatchesID(text): // which is what the Dashboard shows of a payment
		intent, err := stripeapi.Retrieve(ctx, s.cfg.Stripe, stripeapi.PaymentIntent, text)
		if stripeapi.IgnoreNotFound(err) != nil {
			s.lacksStripe("the payment", err)
		}
		if err == nil && intent.LatestCharge != nil {
			return nil, []string{intent.LatestCharge.ID}
		}
	}
	return nil, nil
}

// targetsOf returns the ids of customers' charges and subscriptions.
func (s *search) targetsOf(ctx context.Context, customers []string) (targets []string) {
	if len(customers) > maxCustomers {
		customers, s.more = customers[:maxCustomers], true
	}
	for _, id := range customers {
		charges, more, err := s.cfg.Stripe.Charges(id).UpTo(ctx, stripeapi.Span{}, maxCharges)
		s.more = s.more || more
		if ignoreMissing(err) != nil {
			s.lacksStripe("the customer's charges", err)
		}
		for _, c := range charges {
			targets = append(targets, c.ID)
		}
		subscriptions, more, err := s.cfg.Stripe.Subscriptions(id).UpTo(ctx, stripeapi.Span{}, stripeapi.PageSize)
		s.more = s.more || more
		if ignoreMissing(err) != nil {
			s.lacksStripe("the customer's subscriptions", err)
		}
		for _, sub := range subscriptions {
			targets = append(targets, sub.ID)
		}
	}
	return targets
}

func (s *search) customersByEmail(ctx context.Context, email string) (ids []string) {
	for _, read := range s.cfg.Stripe.CustomersByEmail(email, s.Now()) {
		customers, _, err := read(ctx)
		if err != nil {
			s.lacksStripe("the customers with this email", err)
		}
		for _, c := range customers {
			if s.cfg.Mapping.Fits(c, contract.CustomerQuery{Email: email}) && !slices.Contains(ids, c.ID) {
				ids = append(ids, c.ID)
			}
		}
	}
	if s.cfg.Stripe.SearchRefused() {
		s.lacks("This Stripe account has no Search, so an email saved in other capitals may be missed.")
	}
	return ids
}

// guestCharges returns those paid through Checkout with this email.
func (s *search) guestCharges(ctx context.Context, email string) (ids []string) {
	if email == "" || !s.cfg.Mapping.GuestCharges { // without guests the API key need not read Checkout Sessions
		return nil
	}
	for _, spelling := range stripeapi.Spellings(email) {
		sessions, more, err := s.cfg.Stripe.CheckoutSessions(spelling).UpTo(ctx, stripeapi.Span{}, maxCharges)
		s.more = s.more || more
		if ignoreMissing(err) != nil {
			s.lacksStripe("guests' payments", err)
		}
		for _, session := range sessions {
			if intent := session.PaymentIntent; intent != nil && intent.LatestCharge != nil {
				ids = append(ids, intent.LatestCharge.ID)
			}
		}
	}
	return ids
}

// guestEmail returns the email that joins a guest's charge to others, if any does.
func (s *search) guestEmail(ctx context.Context, id string) string {
	if !s.cfg.Mapping.GuestsByEmail {
		return ""
	}
	var sessions []*stripe.CheckoutSession
	charge, err := stripeapi.Retrieve(ctx, s.cfg.Stripe, stripeapi.Charge, id)
	if err == nil && charge.PaymentIntent != nil {
		sessions, err = s.cfg.Stripe.SessionsOfPayment(charge.PaymentIntent.ID).All(ctx, stripeapi.Span{})
	}
	if stripeapi.IgnoreNotFound(err) != nil {
		s.lacksStripe("the guest's other payments", err)
	}
	for _, session := range sessions {
		if email := mapping.CheckoutEmail(session); email != "" {
			return email
		}
	}
	return ""
}
