// Package explain says what an operation means to the merchant's staff: whether
// the customer has what they asked for, what happened, and what to do next. Alerts,
// commands and the console all print its sentences, so they cannot disagree. It
// reads nothing itself.
package explain

import (
	"fmt"
	"strings"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/mapping"
)

// Verdict says whether the customer has what was asked for: the money of a
// refund, or the end of a subscription.
type Verdict string

// The verdicts.
const (
	Yes     Verdict = "yes"
	No      Verdict = "no"
	NotYet  Verdict = "not_yet"
	Unknown Verdict = "unknown"
)

// Facts is what is known of an operation.
type Facts struct {
	Record idem.Record
	// Target is the charge or the subscription as Stripe shows it now. It is nil
	// if Stripe was not read, and the next step then never says to pay.
	Target *Target
	// News is what the ledger has just noticed, if its record does not show it.
	News idem.Change
	// NotedAt is when an operator last added a note.
	NotedAt time.Time
	Now     time.Time
}

// Explanation is an operation in plain words.
type Explanation struct {
	Asked    string  `json:"asked"`
	Happened string  `json:"happened"`
	Verdict  Verdict `json:"verdict"`
	// Now is where the customer stands, by Stripe if it was read and else by the ledger.
	Now      string `json:"now"`
	NextStep string `json:"next_step"`
	// Problem says in one sentence why a person is needed. It is empty if nobody is.
	Problem string `json:"problem,omitempty"`
	// SafeByHand means that doing what was asked by hand cannot make it happen twice.
	SafeByHand bool `json:"safe_by_hand"`
}

// NeedsPerson reports whether the operation waits for the merchant's staff.
func (e Explanation) NeedsPerson() bool { return e.Problem != "" }

// The steps that several explanations share.
const (
	nothingToDo = "None."
	// CheckBeforePaying is the step for a customer who seems to be owed money, when
	// Stripe has not been read.
	CheckBeforePaying = "Before you pay anything, open the operation, or run find. That checks at Stripe whether the customer is still owed the money."
	payAnotherWay     = "Unless a note or a later refund shows that it was done, pay the customer another way. Then add a note."
	doNotRepeat       = "Do not repeat it by hand while it is open."
)

// Operation explains an operation.
func Operation(f Facts) Explanation {
	r := f.Record
	t := teller{Facts: f}
	t.Asked = fmt.Sprintf("On %s, to %s (%s).", When(r.ReceivedAt), Request(r.Request), r.Request.TargetRef)
	if r.Request.Reason != "" {
		t.Asked += " Reason: " + Words(r.Request.Reason) + "."
	}
	t.tellLedger()
	switch {
	case f.Target == nil:
	case t.isRefund():
		t.tellRefunds()
	default:
		t.tellSubscription()
	}
	t.tellNews()
	for _, followUp := range FollowUpsDue(r) {
		t.tellFollowUp(followUp)
	}
	return t.finish()
}

// teller is the work of one Explanation. Each of its steps may correct the last.
type teller struct {
	Facts
	Explanation
	// steps are the sentences of the next step. There are none if nothing is left to do.
	steps []string
}

func (t *teller) isRefund() bool { return t.Record.Request.Kind == contract.KindRefund }

// stand replaces where the customer stands, and with it all advice.
func (t *teller) stand(verdict Verdict, now string, steps ...string) {
	t.Verdict, t.Explanation.Now, t.steps, t.Problem, t.SafeByHand = verdict, now, steps, "", false
}

// needsPerson gives a problem that a note since a time shows to be in someone's hands.
func (t *teller) needsPerson(problem string, since time.Time) {
	if t.NotedAt.IsZero() || t.NotedAt.Before(since) {
		t.Problem = problem
	}
}

// owed is for a customer who may be owed what they asked for. Only a read of Stripe
// can show that nobody has paid them since.
func (t *teller) owed(now string, steps ...string) {
	if t.isRefund() && t.Target == nil {
		t.stand(No, now, CheckBeforePaying)
		return
	}
	t.stand(No, now, steps...)
	t.SafeByHand = true
}

func (t *teller) finish() Explanation {
	t.NextStep = strings.Join(t.steps, " ")
	if len(t.steps) == 0 {
		t.NextStep = nothingToDo
	}
	return t.Explanation
}

// tellLedger fills in what the ledger alone knows.
func (t *teller) tellLedger() {
	switch r := t.Record; r.State {
	case idem.Claimed:
		t.tellUnsent()
	case idem.Sent:
		t.tellDoubt()
	case idem.Pending:
		t.Happened = "Stripe accepted refund " + r.ProcessorRef + " as pending."
		t.onItsWay("It is on its way.")
	case idem.Refused:
		t.tellRefusal()
	case idem.Reversed:
		t.Happened = fmt.Sprintf("Stripe made refund %s on %s. It was reversed on %s.", r.ProcessorRef, When(r.EffectiveAt.UTC()), When(r.ReversedAt.UTC()))
		if r.Restored() {
			t.Happened += " Its record was restored from Stripe, so the customer may already have been paid another way."
		}
		t.notPaid(r.FailureReason)
	case idem.Succeeded:
		if t.isRefund() {
			t.Happened = fmt.Sprintf("Stripe made refund %s, which succeeded on %s.", r.ProcessorRef, When(r.EffectiveAt.UTC()))
			t.paid()
			return
		}
		t.Happened = "Stripe cancelled it, with effect from " + When(r.EffectiveAt.UTC()) + "."
		t.stand(Yes, "It does not renew.")
	}
}

func (t *teller) tellRefusal() {
	r := t.Record
	t.Happened = fmt.Sprintf("It was refused on %s (%s). %s", When(r.UpdatedAt), r.Refusal.Code, r.Refusal.Message)
	if r.ProcessorRef != "" {
		t.notPaid(r.FailureReason)
		return
	}
	advice := AdviceFor(r.Refusal.Code)
	steps := []string{advice.NextStep}
	if advice.Setting != "" {
		steps = append(steps, "Related setting: "+advice.Setting+".")
	}
	if t.isRefund() {
		t.owed("This request paid nothing, and never will.", steps...)
	} else {
		t.owed("This request did not cancel it, and never will.", steps...)
	}
	t.SafeByHand = t.SafeByHand && !advice.NotByHand
}

func (t *teller) tellNews() {
	switch t.News {
	case idem.Contradicted:
		t.Happened += fmt.Sprintf(" Stripe holds work that the ledger does not account for under this idempotency key, which is %s.", t.Record.State)
		t.stand(Unknown, "It may have been done twice.", CheckForRepeat)
		t.Problem = "It may have been done twice."
	case idem.ActionRequired:
		t.awaitsCustomer()
	case idem.Moved, idem.Stuck, idem.FollowUpFailing: // the record shows these
	}
}

// CheckForRepeat is the step for work that the ledger does not account for.
const CheckForRepeat = "Check the charge or subscription in Stripe's Dashboard for work that was done twice."

// Headline is a verdict as a sentence.
func Headline(kind contract.Kind, v Verdict) string {
	if kind == contract.KindRefund {
		return map[Verdict]string{
			Yes: "The customer was refunded", No: "The customer did not get this refund",
			NotYet: "The customer does not have the money yet", Unknown: "It is not known whether the customer was refunded",
		}[v]
	}
	return map[Verdict]string{
		Yes: "The subscription is cancelled", No: "The subscription is not cancelled",
		NotYet: "The subscription is not cancelled yet", Unknown: "It is not known whether the subscription is cancelled",
	}[v]
}

// Request says in a few words what was asked, as in "refund 15.00 USD".
func Request(m contract.Mutation) string {
	switch {
	case m.Amount.AmountMinor > 0:
		return "refund " + mapping.FormatMoney(m.Amount)
	case m.AtPeriodEnd:
		return "cancel at period end"
	case m.Kind == contract.KindRefund:
		return "refund" // of a body that could not be read
	default:
		return "cancel now"
	}
}

// When writes a time for a person.
func When(t time.Time) string { return t.UTC().Format("2 Jan 2006 15:04 UTC") }

// Words writes a code such as service_issue as words.
func Words(code string) string { return strings.ReplaceAll(code, "_", " ") }
