package explain

import (
	"slices"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/idem"
	"stripe-provider/mapping"
)

// FollowUpsDue returns r's follow-ups, unless they were only planned.
func FollowUpsDue(r idem.Record) []idem.FollowUp {
	if r.ProcessorRef == "" || r.State == idem.Refused {
		return nil
	}
	return r.FollowUps
}

// tellFollowUp adds a bookkeeping write to a story that is otherwise told.
func (t *teller) tellFollowUp(f idem.FollowUp) {
	r := t.Record
	work, done := "Voiding the overdue invoice "+f.Invoice, "The overdue invoice "+f.Invoice+" was voided."
	if f.Kind == idem.CreditNote {
		work, done = "A credit note on invoice "+f.Invoice, "Invoice "+f.Invoice+" got the credit note "+f.Ref+"."
	}
	own, made := t.ownRefund(t.claim())
	cameBack := t.isRefund() && made && own.failed()
	switch {
	case cameBack && t.Verdict == Yes:
	case cameBack && f.Ref != "":
		t.afterwards = append(t.afterwards, "Credit note "+f.Ref+" still shows it as refunded on invoice "+f.Invoice+".")
	case cameBack && f.Tries > 0: // A try whose answer was lost may have made one.
		t.afterwards = append(t.afterwards, "Check invoice "+f.Invoice+" for a credit note of this refund, which no longer holds.")
	case f.State == idem.FollowUpDone:
		t.Happened += " " + done
	case f.State == idem.FollowUpFailed && t.showsDone(f):
		t.Happened += " " + work + " failed, and someone has done it since."
		t.Followed = true // a credit note can be voided
	case f.State == idem.FollowUpFailed:
		t.Happened += " " + work + " failed (" + f.Note + ")."
		t.needs(FollowUpFailed, time.Time{}, work+" failed.", t.followUpStep(f, work))
	case f.State != idem.FollowUpWaiting, t.Verdict == No:
	case f.Note != "":
		t.Happened += " " + work + " is still being tried (" + f.Note + ")."
	default:
		t.Happened += " " + work + " is still to come."
	}
	if f.State == idem.FollowUpWaiting && r.State == idem.Succeeded {
		// Giving a follow-up up changes neither Stripe nor the ledger's lists.
		t.Followed = true
		t.recheckBy(t.Facts.Now.Add(max(time.Minute, t.Facts.Now.Sub(r.UpdatedAt)/4)))
	}
}

func (t *teller) followUpStep(f idem.FollowUp, work string) string {
	switch {
	case t.invoiceStatus(f.Invoice) == stripe.InvoiceStatusPaid:
		return "The customer has paid invoice " + f.Invoice + ". Decide whether to refund that payment. " + closeAfterwards
	case f.Kind == idem.CreditNote:
		return work + " is left to you, in Stripe's Dashboard. Link it to refund " + t.Record.ProcessorRef + ": a credit note that refunds or credits the customer would pay them twice."
	default:
		return work + " is left to you, in Stripe's Dashboard."
	}
}

func (t *teller) showsDone(f idem.FollowUp) bool {
	if charge := t.charge(); charge != nil {
		return slices.ContainsFunc(charge.CreditNotes, func(note *stripe.CreditNote) bool {
			linked := note.Refund != nil && note.Refund.ID == t.Record.ProcessorRef
			same := note.Refund == nil && mapping.MinorUnits(note.Amount, note.Currency) == t.Record.Request.Amount && note.Created >= t.Record.ReceivedAt.Unix()
			return note.Status != stripe.CreditNoteStatusVoid && (linked || same)
		})
	}
	return t.invoiceStatus(f.Invoice) == stripe.InvoiceStatusVoid
}

// invoiceStatus is empty unless the invoice was read with its subscription.
func (t *teller) invoiceStatus(id string) stripe.InvoiceStatus {
	if t.Target != nil && t.Target.Subscription != nil {
		for _, invoice := range t.Target.Subscription.Invoices {
			if invoice.ID == id {
				return invoice.Status
			}
		}
	}
	return ""
}
