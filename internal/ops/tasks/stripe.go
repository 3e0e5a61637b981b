package tasks

import (
	"cmp"
	"context"
	"slices"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
)

// Party is whom and what an operation is about, as Stripe shows it. It is never stored.
type Party struct {
	Customer string `json:"customer,omitempty"`
	Email    string `json:"customer_email,omitempty"`
	Order    string `json:"order_ref,omitempty"`
}

// readStripe reads the subject at background priority, so that it never delays one
// of Chargeless's calls. It comes after the records, so that it is no older than they are.
func (v *visit) readStripe(ctx context.Context) (err error) {
	_, id := v.subject.split()
	if v.isRefund() {
		err = v.readCharge(ctx, id)
	} else {
		err = v.readSubscription(ctx, id)
	}
	if err != nil && stripeapi.IgnoreNotFound(err) == nil {
		v.target, err = &explain.Target{}, nil
	}
	return err
}

func (v *visit) readCharge(ctx context.Context, id string) error {
	facts, err := v.cfg.Account.RefundFacts(ctx, id)
	if err != nil {
		return err
	}
	c := facts.Charge
	v.target, v.party = explain.ChargeTarget(facts), partyOf(c.Customer)
	// A task does not depend on its order, so a failure here only leaves that out.
	if sessions, err := v.cfg.Account.Client().SessionsFor(ctx, v.cfg.Mapping, nil, c); err == nil {
		v.party.Order = v.cfg.Mapping.OrderRef(c, sessions)
	}
	if c.Customer == nil && c.BillingDetails != nil {
		v.party.Email = cmp.Or(c.BillingDetails.Email, c.ReceiptEmail)
	}
	if c.Invoice != nil {
		v.file.addAbout(c.Invoice.ID) // a credit note changes what is owed
	}
	return nil
}

func (v *visit) readSubscription(ctx context.Context, id string) error {
	if !stripeapi.Subscription.MatchesID(id) {
		return stripeapi.Subscription.NotFound
	}
	var (
		api      = v.cfg.Account.Client()
		s        *stripe.Subscription
		invoices []*stripe.Invoice
	)
	err := parallel.All(
		func() (err error) {
			s, err = stripeapi.Retrieve(ctx, api, stripeapi.Subscription, id, "customer")
			return err
		},
		func() (err error) {
			invoices, err = api.OpenInvoices(id).All(ctx, stripeapi.Span{})
			return err
		},
	)
	if err != nil {
		return err
	}
	for _, r := range v.records {
		for _, f := range explain.FollowUpsDue(r) {
			if f.State != idem.FollowUpFailed || slices.ContainsFunc(invoices, func(open *stripe.Invoice) bool { return open.ID == f.Invoice }) {
				continue
			}
			invoice, err := stripeapi.Retrieve(ctx, api, stripeapi.Invoice, f.Invoice)
			if stripeapi.IgnoreNotFound(err) != nil {
				return err
			}
			if err == nil {
				invoices = append(invoices, invoice)
			}
		}
	}
	v.target, v.party = explain.SubscriptionTarget(s, invoices...), partyOf(s.Customer)
	return nil
}

func partyOf(c *stripe.Customer) Party {
	if c == nil {
		return Party{}
	}
	return Party{Customer: c.ID, Email: c.Email}
}

// stampedKeys are the keys of the charge's refunds that are ours.
func (v *visit) stampedKeys() (keys []string) {
	if v.checked() && v.target.Charge != nil {
		for _, e := range v.target.Charge.Refunds {
			if e.Key != "" {
				keys = append(keys, e.Key)
			}
		}
	}
	return keys
}
