package mapping

import (
	"cmp"
	"slices"

	"github.com/stripe/stripe-go/v79"
)

// What a customer has had back of a charge's invoice without a refund of the charge.

// noteCredit is what credit notes gave back other than by refunding this charge.
func (f RefundFacts) noteCredit() int64 {
	if f.Charge.Invoice == nil {
		return 0
	}
	var listed, refunded int64
	for _, note := range f.CreditNotes {
		if note.Status == stripe.CreditNoteStatusVoid {
			continue
		}
		// Of a mixed note, only the invoice says how much came after the payment.
		if note.Type == stripe.CreditNoteTypePostPayment {
			listed += note.Amount
		}
		if i := slices.IndexFunc(f.Refunds, func(r *stripe.Refund) bool { return note.Refund != nil && r.ID == note.Refund.ID }); i >= 0 {
			refunded += min(f.Refunds[i].Amount, note.Amount)
		}
	}
	// The list was read later than the invoice, so it can hold more.
	return max(max(listed, f.Charge.Invoice.PostPaymentCreditNotesAmount)-refunded, 0)
}

// prorationCredit is what changes of plan gave back of the time that the charge paid for.
func (f RefundFacts) prorationCredit() (credit int64) {
	own := f.Charge.Invoice
	paid, _ := PaidPeriod(own)
	sums := map[string]int64{} // by invoice; the pending items have none
	for _, item := range f.InvoiceItems {
		if !item.Proration || !ofSubscription(item, own.Subscription) || item.Period == nil || item.Period.Start < paid.Start || item.Period.Start >= paid.End {
			continue
		}
		var invoice string
		if item.Invoice != nil {
			invoice = item.Invoice.ID
		}
		sums[invoice] += item.Amount
	}
	for invoice, sum := range sums {
		if invoice != own.ID { // the charge is already less by what is on its own invoice
			credit += max(-sum, 0)
		}
	}
	return credit
}

func ofSubscription(item *stripe.InvoiceItem, s *stripe.Subscription) bool {
	return item.Subscription != nil && item.Subscription.ID == s.ID
}

// PaidPeriod is the time of a subscription that an invoice's lines pay for in
// advance. The invoice's own period looks back, as a metered line's does, and as
// do the prorations that a renewal carries over.
func PaidPeriod(invoice *stripe.Invoice) (period stripe.Period, known bool) {
	if invoice == nil || invoice.Subscription == nil || invoice.Lines == nil {
		return period, false
	}
	for _, prorations := range []bool{false, true} {
		for _, line := range invoice.Lines.Data {
			ahead := line.Type == stripe.InvoiceLineItemTypeSubscription && !isMetered(line.Price)
			if line.Period == nil || line.Proration != prorations || !line.Proration && !ahead {
				continue
			}
			period.Start, period.End = min(cmp.Or(period.Start, line.Period.Start), line.Period.Start), max(period.End, line.Period.End)
		}
		if period.End != 0 {
			return period, true
		}
	}
	return period, false
}
