package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/mapping"
)

const (
	// failedForDispute is why Stripe fails a pending refund when its charge is disputed.
	failedForDispute = "charge_for_pending_refund_disputed"
	paidOutside      = "It may have been paid outside Stripe: find that out first."
)

// tellUnpaid is for a request whose own refund has not reached the customer: it
// was refused, or failed, or is held up. They may have the money by another route.
func (t *teller) tellUnpaid(own Refund) {
	cause, since := t.unpaidBecause(t.claim())
	end, ended := t.ended(cause, since, t.Facts.Now)
	n := need{Task: Task{Owed: t.Record.Request.Amount}, steps: []string{CheckBeforePaying}}
	t.Followed = cause != ""
	switch charge := t.charge(); {
	case charge != nil:
		debts, d := t.allocate(charge)
		t.counted = d.paidBy
		if d.task {
			t.PaidByHand = slices.DeleteFunc(slices.Clone(d.paidBy), func(e Refund) bool { return !e.byHand() })
		}
		if t.tellHasIt(charge, d, own) {
			return
		}
		n = t.advise(charge, d, own, t.mayBeRepeat(charge, debts, d), ended || cause == "")
	case t.Target != nil:
		t.Explanation.Now += " Stripe shows no such charge."
		n.steps = []string{cmp.Or(t.advice().Instead, checkAccount)}
	}

	problem := t.advice().Cause + "."
	switch {
	case cause == AwaitsCustomer:
		problem, n.steps = "Stripe is waiting for the customer's bank details.", []string{"Ask the customer to answer Stripe's email.", doNotRefundAgain}
	case cause == Slow:
		problem, n.steps = "The refund has been pending for longer than usual.", []string{"Ask Stripe's support why it has not settled.", doNotRefundAgain}
	case cause == Failed && t.Record.State != idem.Refused:
		problem = "The refund came back. The customer does not have the money."
	}
	if t.mayHaveBeenPaidOutside() {
		n.steps = append([]string{paidOutside}, n.steps...)
	}
	if cause != "" {
		task := t.needs(cause, since, problem, n.steps...)
		task.Owed, task.Repeat, task.Waiting, task.safeByHand = n.Owed, n.Repeat, n.Waiting, n.safeByHand
	}
	switch {
	case own.Status == contract.StatusPending: // it may still arrive, whatever was closed
	case end.outcome == Done:
		t.Verdict, t.Headline = Yes, "The customer was paid another way"
	case end.outcome == "":
		t.steps = n.steps
	}
}

// advice is that of the refusal, or of a failed refund.
func (t *teller) advice() Advice {
	if t.Record.Refusal == nil {
		return AdviceFor(contract.RefundFailed)
	}
	return AdviceOf(t.Record)
}

// mayHaveBeenPaidOutside is for a task of which any trace that someone saw to it is gone.
func (t *teller) mayHaveBeenPaidOutside() bool {
	r := t.Record
	old := r.ProcessorRef != "" && (r.State == idem.Reversed || r.State == idem.Refused) && r.UpdatedAt.Before(t.TasksBegan.Add(-oldestListed))
	return old || r.Restored() && r.Steps[0].State != idem.Succeeded
}

// tellHasIt says so if the customer has the money by another route than own.
func (t *teller) tellHasIt(charge *Charge, d *debt, own Refund) bool {
	asked, paid := t.Record.Request.Amount, d.paid()
	inCurrency := asked.AmountMinor > 0 && asked.Currency == charge.Currency
	var routes []string
	for _, e := range d.paidBy {
		route := "under a later request"
		if e.byHand() {
			route = "by hand"
		}
		routes = append(routes, fmt.Sprintf("%s was refunded %s on %s (%s).", mapping.FormatMoney(e.Request.Amount), route, When(e.CreatedAt.UTC()), e.Ref))
	}
	if charge.Lost > 0 {
		routes = append(routes, "A dispute gave them "+charge.format(charge.Lost)+".")
	}
	switch {
	case charge.State == contract.StateFailed:
		t.Headline, t.Badge = "The customer was not charged", "Not charged"
		routes = []string{"The payment failed or was released, so nothing is owed."}
	case inCurrency && paid >= asked.AmountMinor:
		if slices.ContainsFunc(d.paidBy, Refund.byHand) {
			t.Headline, t.Badge = "The customer was refunded by hand", "Paid by hand"
		}
	case charge.Lost > 0 && (inCurrency && paid+d.chargedBack >= asked.AmountMinor || charge.unpaid() <= charge.Lost):
		t.Headline, t.Badge = "The customer has the money, through a dispute", "Charged back"
	case charge.State == contract.StateSucceeded && charge.unpaid() == 0:
		routes = append(routes, "The whole charge has been refunded.")
	default:
		t.Explanation.Now = strings.Join(append([]string{t.Explanation.Now}, routes...), " ")
		return false
	}
	t.stand(Yes, strings.Join(routes, " "))
	if own.Status == contract.StatusPending {
		t.Explanation.Now += " This request's own refund is still pending, and would pay them again."
		t.steps = []string{"Cancel refund " + own.Ref + " in Stripe's Dashboard, if Stripe allows that."}
	}
	return true
}

// unpaid is what no succeeded refund has given back.
func (c *Charge) unpaid() int64 {
	left := c.Left
	for _, e := range c.Refunds {
		if e.Status == contract.StatusPending {
			left += e.Request.Amount.AmountMinor
		}
	}
	return left
}

func (c *Charge) format(amount int64) string {
	return mapping.FormatMoney(contract.Money{AmountMinor: amount, Currency: c.Currency})
}

// advise says what is still owed and how to pay it. noTask means that there is no
// open task to close.
func (t *teller) advise(charge *Charge, d *debt, own Refund, repeat, noTask bool) need {
	asked, advice := t.Record.Request.Amount, t.advice()
	owed := max(0, min(d.lacks()-d.chargedBack, charge.unpaid()-charge.Lost-charge.Credit))
	n := need{Task: Task{Repeat: repeat}}
	if !repeat && owed > 0 && asked.Currency == charge.Currency {
		n.Owed = contract.Money{AmountMinor: owed, Currency: asked.Currency}
	}
	outside := own.Ref != "" || !charge.Refundable
	if wait := t.reasonToWait(charge, own, outside); wait != "" {
		n.Waiting, n.steps = true, []string{wait, "Do not pay anything meanwhile."}
		return n
	}

	doubts := t.doubts(charge, repeat)
	sure := len(doubts) == 0 && !noTask && !advice.Judgement && !t.mayHaveBeenPaidOutside()
	pay := "refund " + charge.format(owed) + " by hand in Stripe's Dashboard."
	if outside {
		pay = "pay the customer " + charge.format(owed) + " another way."
	}
	switch {
	case asked.Currency != charge.Currency && asked.AmountMinor > 0:
		pay = "The charge is in " + charge.Currency + ". If anything is owed, ask again from Chargeless's panel."
	case owed == 0 && charge.Credit > 0:
		pay = "Credit has given back " + charge.format(charge.Credit) + ", which leaves nothing to refund. If the customer should get money instead, take that credit back first."
	case advice.Instead != "":
		pay = advice.Instead
	case sure && outside:
		pay, n.safeByHand = capital(pay)+" "+closeAfterwards, true
	case sure:
		pay, n.safeByHand = capital(pay), true
	case noTask:
		pay = "Only if it is still owed, " + pay
	case outside:
		pay = "Only if it is still owed, " + pay + " Either way, then close the task."
	default:
		pay = "Only if it is still owed, " + pay + " If nothing is owed, close the task."
	}
	n.steps = slices.Concat(doubts, advice.around(pay))
	return n
}

func capital(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// reasonToWait is what must end before anyone is told to pay.
func (t *teller) reasonToWait(charge *Charge, own Refund, outside bool) string {
	// Stripe takes a refund during an inquiry, and that refund ends it.
	open := func(d *stripe.Dispute) bool { return isOpen(d) && (outside || !isInquiry(d) || !d.IsChargeRefundable) }
	inDoubt := func(c Claim) bool { _, made := t.ownRefund(c); return c.Record.State == idem.Sent && !made }
	switch {
	case charge.State == contract.StatePending:
		return "Wait until the payment succeeds or fails, or cancel it in Stripe's Dashboard if it is only authorised."
	case slices.ContainsFunc(charge.Disputes, open), own.FailureReason == failedForDispute && len(charge.Disputes) == 0:
		return "A dispute is open, and may give the customer this money. Accept or answer it in Stripe's Dashboard, and wait until it ends."
	case slices.ContainsFunc(charge.Refunds, func(e Refund) bool { return e.Status == contract.StatusPending }):
		return "Wait until the charge's pending refund has settled."
	case slices.ContainsFunc(t.Others, inDoubt):
		return "Another request to refund this charge may still run. Wait until it has settled."
	default:
		return ""
	}
}

// doubts are what a person must look into before they pay.
func (t *teller) doubts(charge *Charge, repeat bool) (doubts []string) {
	add := func(holds bool, doubt string) {
		if holds {
			doubts = append(doubts, doubt)
		}
	}
	add(repeat, "It may be a repeat of another request or refund on this charge: find that out first.")
	from := t.Record.LookBackFrom()
	add(!repeat && slices.ContainsFunc(charge.Refunds, func(e Refund) bool { return !e.failed() && e.madeSince(from) && !slices.Contains(t.counted, e) }),
		"The charge has had another refund since, which may have been meant for this: find that out first.")
	add(slices.ContainsFunc(charge.CreditNotes, func(n *stripe.CreditNote) bool {
		return n.Refund == nil && n.Status != stripe.CreditNoteStatusVoid && n.Created >= from.Unix()
	}), "The invoice has had a credit note since, which may have been given instead: find that out first.")
	add(t.saidDone, "An earlier task of this request was closed as done: read its reason first.")
	add(t.Target.Held && !t.advice().Judgement, "The customer is on hold or restricted now: find out why first.")
	add(charge.CreditUnknown, "The API key may not read Invoice items, so check whether a change of plan has given some of it back.")
	return doubts
}
