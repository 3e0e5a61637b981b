package explain

import (
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/idem"
	"stripe-provider/mapping"
)

// tellCancellation goes by the subscription, which anyone may have cancelled or
// resumed since, and by the ledger where that was not read.
func (t *teller) tellCancellation() {
	r := t.Record
	var sub *Subscription
	if t.Target != nil {
		sub = t.Target.Subscription
	}
	switch {
	case sub != nil && t.hasEnd(sub):
		t.tellEnd(sub)
		return
	case r.State == idem.Refused:
		t.stand(No, "This request did not cancel it, and never will.")
		t.tellRefusedCancellation()
	case r.State != idem.Succeeded:
		t.tellOpen()
	case t.Target == nil:
		t.stand(Yes, "It does not renew.")
	case sub == nil:
		t.stand(Unknown, "", checkAccount)
	default:
		t.stand(No, "It was resumed afterwards.", "None, if the customer resumed it. Otherwise cancel it by hand in Stripe's Dashboard.")
		t.SafeByHand = true
	}
	switch {
	case t.Target == nil:
	case sub == nil:
		t.Explanation.Now = strings.TrimSpace(t.Explanation.Now + " Stripe shows no such subscription.")
	case sub.EndsAt.IsZero():
		t.Explanation.Now += " Stripe shows it as " + Words(sub.Status) + ", with no end date." + stillBills(sub)
	default:
		t.Explanation.Now += " Stripe shows that it runs until " + When(sub.EndsAt) + "." + stillBills(sub)
	}
}

// hasEnd reports whether the customer has their cancellation. An end date that is
// further off than they asked counts only if it was set since: someone then chose it.
func (t *teller) hasEnd(sub *Subscription) bool {
	r, first := t.Record, t.Past.FirstEnd
	asAsked := r.Request.AtPeriodEnd && !sub.EndsAt.After(sub.PeriodEnd)
	setSince := !sub.EndGivenAt.Before(r.ReceivedAt.Truncate(time.Second)) || first != nil && !first.Equal(sub.EndsAt)
	return sub.Ended || !sub.EndsAt.IsZero() && (asAsked || setSince)
}

func (t *teller) tellEnd(sub *Subscription) {
	now := "Stripe shows that it ends on " + When(sub.EndsAt) + "."
	switch {
	case sub.Ended:
		now = "Stripe shows that it ended on " + When(sub.EndsAt) + "."
	case sub.EndsAt.After(sub.PeriodEnd) || !t.Record.Request.AtPeriodEnd:
		t.Headline, t.Badge = "The subscription ends on "+sub.EndsAt.Format("2 Jan 2006"), "Ends later"
	}
	if t.Record.State == idem.Refused {
		now += " It was cancelled in another way."
		t.Followed = t.makesTask(t.claim()) // the end date can be removed
	}
	t.stand(Yes, now+stillBills(sub))
	t.tellSettledAtStripe("The subscription needs nothing more.")
}

func (t *teller) tellRefusedCancellation() {
	r, advice := t.Record, AdviceOf(t.Record)
	step := "Cancel it by hand in Stripe's Dashboard."
	switch {
	case advice.Instead != "":
		step = advice.Instead
	case advice.Judgement, t.Target != nil && t.Target.Held:
		step = "If it should still be cancelled, do that by hand in Stripe's Dashboard."
	}
	steps := advice.around(step)
	if !t.makesTask(t.claim()) {
		t.steps, t.SafeByHand = steps, true
		return
	}
	t.needs(Guarded, r.UpdatedAt, advice.Cause+".", steps...).safeByHand = true
}

// stillBills says what the customer will yet be charged, after a space.
func stillBills(sub *Subscription) (text string) {
	if !sub.Ended && !sub.PeriodEnd.IsZero() && (sub.EndsAt.IsZero() || sub.EndsAt.After(sub.PeriodEnd)) && sub.Status != string(stripe.SubscriptionStatusPaused) {
		text = " It still renews on " + When(sub.PeriodEnd) + "."
	}
	for _, invoice := range sub.Invoices {
		if invoice.Status == stripe.InvoiceStatusOpen {
			text += " Invoice " + invoice.ID + " is still open, for " + mapping.FormatMoney(mapping.MinorUnits(invoice.AmountRemaining, invoice.Currency)) + "."
		}
	}
	return text
}
