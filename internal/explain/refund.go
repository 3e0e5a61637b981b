package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/mapping"
)

// bankRefundTime is how long a refund to anything but a card may be pending.
const bankRefundTime = 14 * day

// PendingLimit is how long after its receipt a pending refund needs a person.
func PendingLimit(r idem.Record) time.Duration {
	// Stripe gives these prefixes to every payment method but cards.
	if strings.HasPrefix(r.ProcessorRef, "pyr_") || strings.HasPrefix(r.Request.TargetRef, "py_") {
		return bankRefundTime
	}
	return contract.PollingPeriod
}

const doNotRefundAgain = "Do not refund it again by hand."

// charge is nil unless Stripe was read, and has it.
func (f Facts) charge() *Charge {
	if f.Target == nil {
		return nil
	}
	return f.Target.Charge
}

// ownRefund is the refund that c's key made, if it made one. Stripe's word comes
// first, since the ledger learns of a change only some minutes later.
func (f Facts) ownRefund(c Claim) (own Refund, made bool) {
	r := c.Record
	if charge := f.charge(); charge != nil {
		if i := slices.IndexFunc(charge.Refunds, func(e Refund) bool { return e.Ref == r.ProcessorRef || r.ProcessorRef == "" && e.Key == r.Key }); i >= 0 {
			return charge.Refunds[i], true
		}
	}
	own.Ref, own.FailureReason, own.Status = r.ProcessorRef, r.FailureReason, contract.StatusFailed
	switch {
	case r.State == idem.Pending, r.State == idem.Succeeded && c.Past.AwaitsCustomer:
		own.Status, own.ActionRequired = contract.StatusPending, c.Past.AwaitsCustomer
	case r.State == idem.Succeeded:
		own.Status = contract.StatusSucceeded
	}
	return own, r.ProcessorRef != ""
}

// unpaidBecause returns why c's own refund has not reached the customer, if that
// needs a person, and since when.
func (f Facts) unpaidBecause(c Claim) (Cause, time.Time) {
	r := c.Record
	own, made := f.ownRefund(c)
	switch due := r.ReceivedAt.Add(PendingLimit(r)); {
	case !made && f.makesTask(c):
		return Guarded, r.UpdatedAt
	case !made, own.Status == contract.StatusSucceeded:
		return "", time.Time{}
	case own.failed() && r.State == idem.Reversed:
		return Failed, r.ReversedAt.UTC()
	case own.failed() && r.State == idem.Refused:
		return Failed, r.UpdatedAt
	case own.failed():
		return Failed, f.Now // the ledger has not heard yet
	case own.ActionRequired:
		return AwaitsCustomer, time.Time{}
	case f.Now.After(due):
		return Slow, due
	default:
		return "", time.Time{}
	}
}

func (t *teller) tellRefund() {
	r, charge := t.Record, t.charge()
	own, made := t.ownRefund(t.claim())
	switch {
	case !made && r.State != idem.Refused:
		t.tellOpen()
		if charge != nil && t.Verdict == Unknown {
			t.Explanation.Now = "Stripe shows no refund for this request so far, and one may still appear."
		}
	case !made:
		t.stand(No, "This request paid nothing, and never will.")
		t.tellUnpaid(own)
	case own.failed():
		t.stand(No, failure(own))
		t.tellUnpaid(own)
	case own.Status == contract.StatusPending:
		t.tellPending(own)
	default:
		t.tellPaid(own)
	}
	if made {
		t.tellSettledAtStripe("Stripe shows its refund.")
	}
	if made && !own.failed() {
		t.tellDisputes()
	}
	if lost := t.Target != nil && made && (charge == nil || !slices.Contains(charge.Refunds, own)); lost {
		t.stand(Unknown, "Stripe shows no such refund.", checkAccount)
	}
	t.listOtherRefunds(own)
}

func failure(own Refund) string {
	text := "The refund failed, and the money is back in your Stripe balance."
	if own.FailureReason == failedForDispute {
		text = "The refund failed, because the customer disputed the charge while it was pending."
	}
	if own.FailureReason != "" {
		text += " Stripe's reason: " + Words(own.FailureReason) + "."
	}
	return text
}

func (t *teller) tellPaid(own Refund) {
	r := t.Record
	t.stand(Yes, mapping.FormatMoney(r.Request.Amount)+" was sent back to the original payment method. A bank can take 5 to 10 business days to show it.")
	if own.BankReference != "" {
		t.Explanation.Now += " The bank can trace it by the reference " + own.BankReference + "."
	}
	at := succeededAt(r, t.Facts.Now)
	late := at.After(r.FollowedUntil()) || t.Past.Awaited
	t.Followed = late
	byHand := func(e Refund) bool { return e.byHand() && !e.failed() && e.madeSince(r.ReceivedAt) }
	if charge := t.charge(); late && charge != nil && slices.ContainsFunc(charge.Refunds, byHand) {
		t.needs(LateSuccess, at, "The refund succeeded late, and the charge was also refunded by hand.",
			"Check whether the refund by hand was for this request. If it was, ask the customer to pay one of them back.", closeAfterwards)
	}
}

// succeededAt is now for a success that the ledger has not heard of.
func succeededAt(r idem.Record, now time.Time) time.Time {
	if r.State.Open() {
		return now
	}
	return r.SucceededAt()
}

func (t *teller) tellPending(own Refund) {
	how := "It is on its way."
	if t.Target != nil {
		how = "Stripe shows the refund as pending."
	}
	if own.ActionRequired {
		how = "Stripe is waiting for the customer. It usually needs the customer's bank details (requires_action)."
	}
	t.stand(NotYet, how, "Wait for Stripe to settle it.", doNotRefundAgain)
	if cause, _ := t.unpaidBecause(t.claim()); cause != "" {
		t.tellUnpaid(own)
	}
}

// tellDisputes is for a refund that has not failed. A bank debit can be disputed after it was refunded.
func (t *teller) tellDisputes() {
	charge := t.charge()
	if charge == nil {
		return
	}
	t.Followed = t.Followed || len(charge.Disputes) > 0
	i := slices.IndexFunc(charge.Disputes, holdsMoney)
	if i < 0 {
		return
	}
	d := charge.Disputes[i]
	t.Explanation.Now += fmt.Sprintf(" The customer disputed %s of the charge on %s (%s).",
		mapping.FormatMoney(mapping.MinorUnits(d.Amount, d.Currency)), When(unix(d.Created)), Words(string(d.Status)))
	step := "Answer the dispute in Stripe's Dashboard, with this refund as evidence."
	switch d.Status {
	case stripe.DisputeStatusLost:
		step = "The dispute can no longer be answered. Check whether it was for the money that was refunded. If so, ask the customer to pay that back. " + closeAfterwards
	case stripe.DisputeStatusUnderReview:
		step = "The dispute has been answered. Wait for the bank's decision."
	}
	t.needs(Disputed, unix(d.Created), "The charge was refunded, and also disputed.", step, "Do not pay anything more.")
}

// tellContradiction is for a stamp that the record does not account for.
func (t *teller) tellContradiction() {
	r := t.Record
	var live, failed int
	if charge := t.charge(); charge != nil {
		for _, e := range charge.Refunds {
			switch {
			case e.Key != r.Key:
			case e.failed():
				failed++
			default:
				live++
			}
		}
	}
	shown := live > 1 || live == 1 && r.State == idem.Refused && r.ProcessorRef == ""
	if !shown && (!t.Past.Contradicted || failed > 0) {
		return
	}
	t.Happened += fmt.Sprintf(" Stripe holds work that the ledger does not account for under this idempotency key, which is %s.", r.State)
	if _, ended := t.ended(Contradiction, time.Time{}, t.Facts.Now); !ended && live == 0 {
		t.stand(Unknown, "It may have been done twice.")
	}
	t.needs(Contradiction, time.Time{}, "It may have been done twice.", CheckForRepeat, closeAfterwards)
}

func (t *teller) listOtherRefunds(own Refund) {
	charge := t.charge()
	if charge == nil {
		return
	}
	var others []string
	for _, e := range slices.Backward(charge.Refunds) {
		if e.Ref != own.Ref && !e.failed() && !slices.Contains(t.counted, e) {
			others = append(others, fmt.Sprintf("%s on %s (%s)", mapping.FormatMoney(e.Request.Amount), When(e.CreatedAt.UTC()), e.Status))
		}
	}
	const most = 5
	if len(others) > most {
		others = append(others[:most], fmt.Sprintf("and %d more", len(others)-most))
	}
	if len(others) > 0 {
		t.Explanation.Now += " Other refunds of this charge: " + strings.Join(others, ", ") + "."
	}
}
