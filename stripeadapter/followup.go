package stripeadapter

import (
	"context"
	"errors"
	"fmt"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/idem"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// FollowUp implements idem.Processor.
func (a *Account) FollowUp(ctx context.Context, r idem.Record, f idem.FollowUp, inTime func() bool) (_ idem.FollowUp, err error) {
	f.State, f.Note = idem.FollowUpDone, ""
	switch f.Kind {
	case idem.CreditNote:
		f.Ref, err = a.makeCreditNote(ctx, r, f.Invoice, inTime)
	case idem.VoidInvoice:
		f, err = a.voidInvoice(ctx, r, f, inTime)
	default:
		err = fmt.Errorf("this release does not know the follow-up %q", f.Kind)
	}
	switch {
	case stripeapi.HasVerdict(err, mapping.ApprovalRequired):
		return f, idem.ErrAwaitsApproval
	case stripeapi.HasVerdict(err, mapping.Rejected) && mapping.Classify(err).Replayed:
		// A first rejection may be of work that an earlier try has just done. This
		// one came after a fresh look for that, and Stripe will only repeat it.
		f.State, f.Note = idem.FollowUpFailed, err.Error()
		return f, nil
	default:
		return f, err
	}
}

func (a *Account) makeCreditNote(ctx context.Context, r idem.Record, invoice string, inTime func() bool) (id string, err error) {
	notes, err := a.api.CreditNotes(invoice).All(ctx, stripeapi.Span{})
	if err != nil {
		return "", err
	}
	for _, note := range notes {
		if note.Refund != nil && note.Refund.ID == r.ProcessorRef {
			return note.ID, nil
		}
	}
	var note stripe.CreditNote
	err = a.write(ctx, mapping.CreditNoteWrite(r.Key, invoice, r.ProcessorRef, r.Request.Amount), inTime, &note)
	if err == nil && note.ID == "" {
		err = stripeapi.ErrUnexpectedAnswer
	}
	return note.ID, err
}

var errPaymentProcessing = errors.New("a payment of the invoice is processing")

func (a *Account) voidInvoice(ctx context.Context, r idem.Record, f idem.FollowUp, inTime func() bool) (idem.FollowUp, error) {
	var (
		invoice *stripe.Invoice
		s       *stripe.Subscription
	)
	err := parallel.All(
		func() (err error) {
			invoice, err = stripeapi.Retrieve(ctx, a.api, stripeapi.Invoice, f.Invoice, "payment_intent")
			return err
		},
		func() (err error) {
			s, err = stripeapi.Retrieve(ctx, a.api, stripeapi.Subscription, r.Request.TargetRef)
			return err
		},
	)
	switch {
	case err != nil, invoice.Status == stripe.InvoiceStatusVoid:
	case !mapping.Canceled(s):
		f.State, f.Note = idem.FollowUpSkipped, "the subscription was resumed"
	case invoice.Status == stripe.InvoiceStatusPaid:
		f.State, f.Note = idem.FollowUpFailed, "the invoice was paid before it could be voided"
	case invoice.Status != stripe.InvoiceStatusOpen:
		f.State, f.Note = idem.FollowUpSkipped, "the invoice is no longer being collected"
	case mapping.PaymentProcessing(invoice):
		err = errPaymentProcessing
	default:
		var voided stripe.Invoice
		err = a.write(ctx, mapping.VoidWrite(r.Key, f.Invoice), inTime, &voided)
		if err == nil && voided.Status != stripe.InvoiceStatusVoid {
			err = stripeapi.ErrUnexpectedAnswer
		}
	}
	return f, err
}
