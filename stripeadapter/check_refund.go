package stripeadapter

import (
	"context"

	"stripe-provider/idem"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// checkRefund takes one round trip, and a second only where the charge is a
// subscription's, shows a dispute, a credit note or a transfer group, or is not captured.
func (a *Account) checkRefund(ctx context.Context, c idem.Check) (idem.Finding, error) {
	p, err := a.payment(ctx, c.Request.TargetRef, []string{"customer", "invoice", "balance_transaction"}, nil)
	if err != nil {
		return idem.Finding{}, err
	}
	ours := mapping.RefundEffects(p.Refunds)
	if e := stampOf(c.Key, ours); e != nil {
		return idem.Finding{Effect: e}, nil
	}
	charge := p.Charge
	if a.opts.Owner(charge) == "" {
		return idem.Finding{}, stripeapi.Charge.NotFound
	}

	facts := mapping.RefundFacts{Payment: p, LookBackFrom: c.LookBackFrom, Now: c.Now, Retry: retryOf(c)}
	if err := a.completeRefundFacts(ctx, &facts, c.Sending); err != nil {
		return idem.Finding{}, err
	}
	found, err := findingOf(a.opts.CheckRefund(facts, c.Key, c.Request), c, charge.Customer, idem.CreditNote)
	for _, e := range ours {
		found.OtherKeys = append(found.OtherKeys, e.Key)
	}
	return found, err
}

// RefundFacts reads all that a refund of a charge would be decided on, and the
// charge's PaymentIntent. It is for this module's internal packages.
func (a *Account) RefundFacts(ctx context.Context, id string) (facts mapping.RefundFacts, err error) {
	if facts.Payment, err = a.payment(ctx, id, []string{"customer", "invoice", "balance_transaction", "payment_intent"}, []string{stripeapi.ExpandFailure}); err != nil {
		return facts, err
	}
	err = a.completeRefundFacts(ctx, &facts, true)
	return facts, err
}

// completeRefundFacts reads what the charge shows to be needed.
func (a *Account) completeRefundFacts(ctx context.Context, facts *mapping.RefundFacts, prorations bool) error {
	charge, optional := facts.Charge, stripeapi.Optional(ctx)
	return parallel.All(
		func() error {
			if !prorations {
				return nil
			}
			return a.readProrations(ctx, facts)
		},
		func() (err error) {
			if charge.Disputed {
				facts.Disputes, err = a.api.Disputes(charge.ID).All(ctx, stripeapi.Span{})
			}
			return err
		},
		func() (err error) {
			if charge.Invoice != nil && charge.Invoice.PostPaymentCreditNotesAmount > 0 {
				facts.CreditNotes, err = a.api.CreditNotes(charge.Invoice.ID).All(optional, stripeapi.Span{})
			}
			return unlessNoPermission(err)
		},
		func() error {
			if charge.Captured || charge.PaymentIntent == nil {
				return nil
			}
			// Only its PaymentIntent may show that an authorisation was released.
			expanded, err := stripeapi.Retrieve(ctx, a.api, stripeapi.Charge, charge.ID, "payment_intent")
			if err == nil {
				charge.PaymentIntent = expanded.PaymentIntent
			}
			return err
		},
		func() error {
			if !mapping.InSeparateTransferGroup(charge) || a.opts.ConnectRefunds == mapping.PlatformPays {
				return nil
			}
			transfers, err := a.api.Transfers(charge.TransferGroup).Page(optional, stripeapi.Span{Limit: 1})
			facts.EmptyTransferGroup = err == nil && len(transfers.Data) == 0
			return unlessNoPermission(err)
		},
	)
}

// readProrations reads the invoice items that may credit the time that a charge paid for.
func (a *Account) readProrations(ctx context.Context, facts *mapping.RefundFacts) (err error) {
	invoice, customer := facts.Charge.Invoice, facts.Charge.Customer
	if invoice == nil || invoice.Subscription == nil || customer == nil || customer.Deleted {
		return nil
	}
	if invoice.Lines != nil && invoice.Lines.HasMore {
		if invoice.Lines.Data, err = a.api.InvoiceLines(invoice.ID).All(ctx, stripeapi.Span{}); err != nil {
			return err
		}
	}
	period, known := mapping.PaidPeriod(invoice)
	if !known {
		return nil
	}
	const margin = 24 * 60 * 60 // Stripe can make an invoice or a proration some time after it is due
	span := stripeapi.Span{From: min(period.Start, invoice.Created) - margin, To: period.End + margin}
	facts.InvoiceItems, facts.ItemsDenied, err = readItems(ctx, a.api.InvoiceItems(customer.ID), span)
	return err
}
