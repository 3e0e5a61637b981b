package explain

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/mapping"
)

// bankRefundTime is how long a refund to anything but a card may be pending.
const bankRefundTime = 14 * 24 * time.Hour

// PendingLimit is how long after its receipt a pending refund needs a person.
func PendingLimit(r idem.Record) time.Duration {
	// Stripe gives these prefixes to every payment method but cards.
	if strings.HasPrefix(r.ProcessorRef, "pyr_") || strings.HasPrefix(r.Request.TargetRef, "py_") {
		return bankRefundTime
	}
	return contract.PollingPeriod
}

func (t *teller) paid() {
	t.stand(Yes, mapping.FormatMoney(t.Record.Request.Amount)+" was sent back to the original payment method. A bank can take 5 to 10 business days to show it.")
}

const doNotRefundAgain = "Do not refund it again by hand."

func (t *teller) onItsWay(how string) {
	t.stand(NotYet, how, "Wait for Stripe to settle it.", doNotRefundAgain)
	if due := t.Record.ReceivedAt.Add(PendingLimit(t.Record)); t.Facts.Now.After(due) {
		t.steps[0] = "Ask Stripe's support why it has not settled."
		t.needsPerson("The refund has been pending for longer than usual.", due)
	}
}

func (t *teller) awaitsCustomer() {
	t.stand(NotYet, "Stripe is waiting for the customer. It usually needs the customer's bank details (requires_action).",
		"Ask the customer to answer Stripe's email.", doNotRefundAgain)
	t.Problem = "Stripe is waiting for the customer's bank details."
}

func (t *teller) notPaid(reason string) {
	now := "The refund failed, and the money is back in your Stripe balance."
	if reason != "" {
		now += " Stripe's reason: " + Words(reason) + "."
	}
	t.owed(now, payAnotherWay)
	if t.Record.State == idem.Refused {
		t.needsPerson("The refund failed at Stripe. The customer was not paid.", t.Record.UpdatedAt)
	} else {
		t.needsPerson("The refund came back. The customer does not have the money.", t.Record.UpdatedAt)
	}
}

// tellRefunds corrects the story by the charge's refunds: the ledger learns of a
// change at Stripe only some minutes later.
func (t *teller) tellRefunds() {
	r, refunds := t.Record, t.Target.Refunds
	own := slices.IndexFunc(refunds, func(e Refund) bool { return e.Ref == r.ProcessorRef || r.ProcessorRef == "" && e.Key == r.Key })
	switch {
	case own >= 0:
		t.tellOwnRefund(refunds[own])
	case r.ProcessorRef != "":
		t.stand(Unknown, "Stripe shows no such refund.", checkAccount)
	case r.State == idem.Sent && t.Verdict == Unknown:
		t.Explanation.Now = "Stripe shows no refund for this request so far, and one may still appear."
	}

	// The customer may have been paid by another refund, by hand perhaps.
	var others []string
	for i, e := range refunds {
		if i != own && e.Status != contract.StatusFailed {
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

func (t *teller) tellOwnRefund(e Refund) {
	switch {
	case e.Status == contract.StatusSucceeded:
		t.paid()
		if e.BankReference != "" {
			t.Explanation.Now += " The bank can trace it by the reference " + e.BankReference + "."
		}
	case e.Status == contract.StatusFailed:
		t.notPaid(e.FailureReason)
	case e.ActionRequired:
		t.awaitsCustomer()
	default:
		t.onItsWay("Stripe shows the refund as pending.")
	}
}
