package stripeadapter

import (
	"context"
	"slices"
	"time"

	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// Probe is the result of trying one kind of read that serving needs.
type Probe struct {
	Permission string // as the Dashboard names it
	For        string
	Failure    *mapping.Failure // nil if it worked
}

// Survey is what a round of probes learned of the account.
type Survey struct {
	// Probes has only one if the key itself is refused, or Stripe cannot be reached.
	Probes []Probe
	// Optional are the reads that serving can do without.
	Optional []Probe
	// Writes are the permissions that the settings need at Write, which no read can test.
	Writes []string
	Search bool          // whether the account has Search
	Skew   time.Duration // how far our clock is ahead of Stripe's, to the second
}

const probeEmail = "nobody@example.invalid"

var oneItem = stripeapi.Span{Limit: 1}

// Survey makes each read that serving would, with its expansions, since each
// expansion needs permission to read what it expands. It changes nothing.
func (a *Account) Survey(ctx context.Context) Survey {
	var s Survey
	err := tryPage(ctx, a.api.Customers(""))
	s.require("Customers", "finding and reading customers", err)
	if err != nil && !permissionDenied(s.Probes[0]) {
		return s
	}
	s.Skew = a.api.Skew()
	a.probeReads(ctx, &s)
	a.probeSearches(ctx, &s)
	if slices.ContainsFunc(s.Probes, permissionDenied) {
		a.probeExpandedTypes(ctx, &s)
	}
	a.probeBySettings(ctx, &s)
	return s
}

func (a *Account) probeReads(ctx context.Context, s *Survey) {
	s.require("Charges and Refunds", "charges", tryPage(ctx, a.api.Charges("")))
	s.require("Charges and Refunds", "refunds", tryPage(ctx, a.api.Refunds("")))
	s.require("Balance", "settlement and reversed_at", tryPage(ctx, a.api.Charges("", stripeapi.ExpandRefunds("data.")...)))
	s.require("PaymentIntents", "order references", tryPage(ctx, a.api.Charges("", "data.payment_intent")))
	s.require("Disputes", "chargebacks", tryPage(ctx, a.api.Disputes("")))
	s.require("Invoices", "renewals", tryPage(ctx, a.api.PaidInvoices("", "", "data.charge")))
	s.require("Invoices", "overdue invoices", tryPage(ctx, a.api.OpenInvoices("")))
	s.require("Invoice items", "credit from a change of plan, and what is not billed yet", tryPage(ctx, a.api.InvoiceItems("")))
	subscriptions, err := a.api.Subscriptions("", "data.customer").Page(ctx, oneItem)
	s.require("Subscriptions", "subscriptions", err)
	s.require("Products", "plan names", tryPage(ctx, a.api.Products(nil)))
	s.require("Prices", "plans", tryPage(ctx, a.api.Prices()))
	for _, first := range subscriptions.Data {
		_, err := stripeapi.Retrieve(ctx, a.api, stripeapi.Subscription, first.ID, expandProduct)
		s.require("Products", "a subscription's plan", err)
	}
	s.require("Events", "rebuilding the ledger and noticing reversals", tryPage(ctx, a.api.Events("customer.subscription.deleted")))
}

func (a *Account) probeSearches(ctx context.Context, s *Survey) {
	var err error
	_, s.Search, err = stripeapi.CustomerIndex.Search(ctx, a.api, mapping.EmailSearch(probeEmail), nil)
	if !s.Search {
		return
	}
	s.require("Customers", "searching customers", err)
	s.require("Customers", "searching by phone", stripeapi.CustomerIndex.Try(ctx, a.api, mapping.PhoneSearch("+12025550100")))
	for _, query := range a.opts.OrderSearches("no-such-order") {
		s.require("Charges and Refunds", "searching by order", stripeapi.ChargeIndex.Try(ctx, a.api, query, "data.customer", "data.payment_intent"))
		s.require("PaymentIntents", "searching by order", stripeapi.PaymentIntentIndex.Try(ctx, a.api, query, "data.latest_charge.customer"))
		s.require("Subscriptions", "searching by order", stripeapi.SubscriptionIndex.Try(ctx, a.api, query))
	}
	for _, query := range a.opts.InvoiceSearches("no-such-order") {
		s.require("Invoices", "searching by order", stripeapi.InvoiceIndex.Try(ctx, a.api, query, "data.charge.customer"))
	}
	s.require("Charges and Refunds", "searching by card", stripeapi.ChargeIndex.Try(ctx, a.api, mapping.CardSearch("0000")))
	s.require("Charges and Refunds", "searching a long history", stripeapi.ChargeIndex.Try(ctx, a.api, mapping.CustomerClause("cus_none")+" AND "+refundedClause))
}

// probeExpandedTypes finds a missing permission behind another: a 403 names only
// one, and these types are read only with expansions or as expansions.
func (a *Account) probeExpandedTypes(ctx context.Context, s *Survey) {
	for _, list := range []struct{ permission, path string }{
		{"Balance", "/v1/balance_transactions"}, {"PaymentIntents", "/v1/payment_intents"},
		{"Invoices", "/v1/invoices"}, {"Subscriptions", "/v1/subscriptions"},
	} {
		if p := newProbe(list.permission, list.path, a.api.TryList(ctx, list.path)); permissionDenied(p) {
			s.Probes = append(s.Probes, p)
		}
	}
}

// probeBySettings tries the permissions that are optional, or required only by a setting.
func (a *Account) probeBySettings(ctx context.Context, s *Survey) {
	optional := func(permission, purpose, path string) {
		s.Optional = append(s.Optional, newProbe(permission, purpose, a.api.TryList(stripeapi.Optional(ctx), path)))
	}
	s.Writes = []string{"Charges and Refunds", "Subscriptions"}
	if a.opts.OpenInvoices == mapping.VoidOpenInvoices {
		s.Writes = append(s.Writes, "Invoices")
	}
	if a.opts.GuestCharges {
		s.require("Checkout Sessions", "finding guests by email", tryPage(ctx, a.api.CheckoutSessions(probeEmail)))
	}
	if len(a.opts.OrderRefSources) > 0 {
		s.require("Checkout Sessions", "ORDER_REF_SOURCES", tryPage(ctx, a.api.CompletedSessions("")))
	}
	if a.opts.CreditNotes {
		s.Writes = append(s.Writes, "Credit notes")
		s.require("Credit notes", "CREDIT_NOTES", tryPage(ctx, a.api.CreditNotes("")))
	} else {
		optional("Credit notes", "the exact credit on an invoice", "/v1/credit_notes")
	}
	if a.opts.ConnectRefunds != mapping.PlatformPays {
		optional("Transfers", "whether a transfer group holds a transfer", "/v1/transfers")
	}
}

func (s *Survey) require(permission, purpose string, err error) {
	s.Probes = append(s.Probes, newProbe(permission, purpose, err))
}

func newProbe(permission, purpose string, err error) Probe {
	p := Probe{Permission: permission, For: purpose}
	if err != nil {
		p.Failure = mapping.Classify(err)
	}
	return p
}

// permissionDenied holds for Stripe's code alone too, in case its wording changes again.
func permissionDenied(p Probe) bool {
	return p.Failure != nil && (p.Failure.Right != "" || p.Failure.Code == "more_permissions_required")
}

func tryPage[T any](ctx context.Context, list stripeapi.List[T]) error {
	_, err := list.Page(ctx, oneItem)
	return err
}
