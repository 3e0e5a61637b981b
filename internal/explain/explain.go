// Package explain says what an operation means to the merchant's staff: whether
// the customer has what they asked for, what happened, and what to do next. Alerts,
// commands and the console all print its sentences, so they cannot disagree. It
// reads nothing itself.
package explain

import (
	"cmp"
	"fmt"
	"slices"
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

// Claim is a customer's request, and what has been done about it.
type Claim struct {
	Record idem.Record
	Past   Past
}

// Facts is what is known of an operation.
type Facts struct {
	Record idem.Record
	Past   Past
	// Others are the other requests on the same charge.
	Others []Claim
	// Target is the charge or the subscription as Stripe shows it now. It is nil
	// if Stripe was not read, and the next step then never says to pay.
	Target *Target
	// TasksBegan is when this ledger first had tasks. Zero is long ago.
	TasksBegan time.Time
	Now        time.Time
}

// Explanation is an operation in plain words.
type Explanation struct {
	Asked    string  `json:"asked"`
	Happened string  `json:"happened"`
	Verdict  Verdict `json:"verdict"`
	// Headline is the verdict as a sentence, and Badge in a word or two.
	Headline string `json:"headline"`
	Badge    string `json:"-"`
	// Now is where the customer stands, by Stripe if it was read and else by the ledger.
	Now      string `json:"now"`
	NextStep string `json:"next_step"`
	// SafeByHand means that doing what the next step says cannot make anything happen twice.
	SafeByHand bool `json:"safe_by_hand"`
	Task

	// Followed means that it is a task, was one, or may become one without a change
	// in the ledger.
	Followed bool `json:"-"`
	// RecheckAt is when that may change although Stripe sends no event.
	RecheckAt time.Time `json:"-"`
	// Lapsed means that its task was a judgement that nobody took up.
	Lapsed bool `json:"-"`
	// PaidByHand are the refunds by hand that count toward its task.
	PaidByHand []Refund `json:"-"`
}

// NeedsPerson reports whether the operation waits for the merchant's staff.
func (e Explanation) NeedsPerson() bool { return e.Kind != "" }

// The steps that several explanations share.
const (
	nothingToDo = "None."
	// CheckBeforePaying is the step for a customer who seems to be owed money, when
	// Stripe has not been read.
	CheckBeforePaying = "Before you pay anything, open the operation, or run find. That checks at Stripe whether the customer is still owed the money."
	// CheckForRepeat is the step for work that the ledger does not account for.
	CheckForRepeat  = "Check the charge or subscription in Stripe's Dashboard for work that was done twice."
	closeAfterwards = "Then close the task."
	doNotRepeat     = "Do not repeat it by hand while it is open."
	checkAccount    = "Check that the API key is of the right Stripe account and mode."
)

// Operation explains an operation.
func Operation(f Facts) Explanation {
	r := f.Record
	t := teller{Facts: f}
	t.saidDone = slices.ContainsFunc(f.Past.Closures, func(c Closure) bool { return c.Outcome == Done && c.Cause.Kind() != FollowUp })
	if charge := f.charge(); charge != nil {
		t.Past, t.Others = f.claim().withoutFailedClosures(charge).Past, nil
		for _, other := range f.Others {
			t.Others = append(t.Others, other.withoutFailedClosures(charge))
		}
	}
	t.Asked = fmt.Sprintf("On %s, to %s (%s).", When(r.ReceivedAt), Request(r.Request), r.Request.TargetRef)
	if r.Request.Reason != "" {
		t.Asked += " Reason: " + Words(r.Request.Reason) + "."
	}
	t.Happened = happened(r)
	if t.isRefund() {
		t.tellRefund()
	} else {
		t.tellCancellation()
	}
	t.tellContradiction()
	for _, followUp := range FollowUpsDue(r) {
		t.tellFollowUp(followUp)
	}
	t.chooseTask()
	t.entitle()
	t.NextStep = cmp.Or(strings.Join(append(t.steps, t.afterwards...), " "), nothingToDo)
	return t.Explanation
}

// AsLastChecked corrects e, which is by the ledger alone, with the task that the last
// read of Stripe left. That task is zero if Stripe showed the work done.
func (e Explanation) AsLastChecked(kind contract.Kind, last Task) Explanation {
	if last.Cause == e.Cause {
		return e
	}
	t := teller{Explanation: e, Facts: Facts{Record: idem.Record{Request: contract.Mutation{Kind: kind}}}}
	t.Task, t.SafeByHand, t.Headline, t.Badge = last, false, "", ""
	t.Explanation.Now, t.NextStep = "When Stripe was last read, it showed this: "+last.Problem, "Open the operation, or run find, once Stripe answers. Pay nothing before that."
	switch last.Kind {
	case "":
		t.Explanation.Now, t.NextStep, t.Verdict = "When Stripe was last read, nothing was left to do.", nothingToDo, Yes
		t.Headline, t.Badge = "The customer has what they asked for", "Done"
	case Unpaid:
		t.Verdict = No
	}
	t.entitle()
	return t.Explanation
}

// teller is the work of one Explanation.
type teller struct {
	Facts
	Explanation
	// all is every reason for a person, ended or not.
	all []*need
	// saidDone means that an operator has closed some task of the request as done.
	saidDone bool
	// counted are the other refunds that count toward the request.
	counted []Refund
	// steps are the sentences of the next step, and afterwards those that follow any.
	steps, afterwards []string
}

func (t *teller) isRefund() bool { return t.Record.Request.Kind == contract.KindRefund }

func (t *teller) ended(cause Cause, since, now time.Time) (ending, bool) {
	return t.claim().ended(cause, since, now)
}

func (f Facts) claim() Claim { return Claim{f.Record, f.Past} }

// stand says where the customer stands, and the steps unless there is a task.
func (t *teller) stand(verdict Verdict, now string, steps ...string) {
	t.Verdict, t.Explanation.Now, t.steps = verdict, now, steps
}

// happened is what the ledger alone knows.
func happened(r idem.Record) string {
	switch {
	case r.State == idem.Claimed:
		return whyUnsent(r)
	case r.State == idem.Sent:
		return situations[r.Situation()].happened + " Cause: " + cause(r) + "."
	case r.State == idem.Pending:
		return "Stripe accepted refund " + r.ProcessorRef + " as pending."
	case r.RefusedForPause():
		return fmt.Sprintf("It was refused on %s (%s), because refunds and cancellations were paused.", When(r.UpdatedAt), r.Refusal.Code)
	case r.State == idem.Refused && r.Restored():
		return "Stripe made refund " + r.ProcessorRef + ", which failed."
	case r.State == idem.Refused && r.Refusal.Code.IsStateRefusal():
		return fmt.Sprintf("It was refused on %s (%s). %s", When(r.UpdatedAt), r.Refusal.Code, r.Refusal.Message)
	case r.State == idem.Refused: // A guard's message gives advice, which may no longer hold.
		return fmt.Sprintf("It was refused on %s (%s). %s.", When(r.UpdatedAt), r.Refusal.Code, AdviceOf(r).Cause)
	case r.State == idem.Reversed:
		return fmt.Sprintf("Stripe made refund %s on %s. It was reversed on %s.", r.ProcessorRef, When(r.EffectiveAt.UTC()), When(r.ReversedAt.UTC()))
	case r.Request.Kind == contract.KindRefund:
		return fmt.Sprintf("Stripe made refund %s, which succeeded on %s.", r.ProcessorRef, When(r.EffectiveAt.UTC()))
	default:
		return "Stripe cancelled it, with effect from " + When(r.EffectiveAt.UTC()) + "."
	}
}

// titles are a headline and a badge for each verdict.
var titles = map[contract.Kind]map[Verdict][2]string{
	contract.KindRefund: {
		Yes: {"The customer was refunded", "Paid"}, No: {"The customer did not get this refund", "Not paid"},
		NotYet: {"The customer does not have the money yet", "Not paid yet"}, Unknown: {"It is not known whether the customer was refunded", "In doubt"},
	},
	contract.KindCancel: {
		Yes: {"The subscription is cancelled", "Cancelled"}, No: {"The subscription is not cancelled", "Not cancelled"},
		NotYet: {"The subscription is not cancelled yet", "Not cancelled yet"}, Unknown: {"It is not known whether the subscription is cancelled", "In doubt"},
	},
}

// entitle gives the verdict's headline and badge, unless a more exact one was given.
func (t *teller) entitle() {
	if t.Kind == PaidTwice && t.isRefund() {
		t.Headline, t.Badge = "The customer may have been paid twice", "Paid twice?"
	}
	title := titles[t.Record.Request.Kind][t.Verdict]
	t.Headline, t.Badge = cmp.Or(t.Headline, title[0]), cmp.Or(t.Badge, title[1])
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
