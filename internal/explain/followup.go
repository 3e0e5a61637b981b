package explain

import (
	"cmp"

	"stripe-provider/idem"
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
	work, done := "Voiding the overdue invoice "+f.Invoice, "The overdue invoice "+f.Invoice+" was voided."
	if f.Kind == idem.CreditNote {
		work, done = "A credit note on invoice "+f.Invoice, "Invoice "+f.Invoice+" got the credit note "+f.Ref+"."
	}
	cameBack := t.isRefund() && t.Verdict == No
	switch {
	case cameBack && f.Ref != "":
		t.steps = append(t.steps, "Credit note "+f.Ref+" still shows it as refunded on invoice "+f.Invoice+".")
	case cameBack && f.Tries > 0: // A try whose answer was lost may have made one.
		t.steps = append(t.steps, "Check invoice "+f.Invoice+" for a credit note of this refund, which no longer holds.")
	case f.State == idem.FollowUpDone:
		t.Happened += " " + done
	case f.State == idem.FollowUpFailed:
		t.Happened += " " + work + " failed (" + f.Note + ")."
		t.steps = append(t.steps, work+" is left to you, in Stripe's Dashboard.")
		t.Problem = cmp.Or(t.Problem, work+" failed.")
	case f.State != idem.FollowUpWaiting, t.Verdict == No:
	case f.Note != "":
		t.Happened += " " + work + " is still being tried (" + f.Note + ")."
	default:
		t.Happened += " " + work + " is still to come."
	}
}
