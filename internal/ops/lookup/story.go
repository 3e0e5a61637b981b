package lookup

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/ops/audit"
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

const payAnotherWay = "Unless a note or a later refund shows that it was done, pay the customer another way. Then add a note."

// Story is an operation in plain words.
type Story struct {
	Summary
	TicketID string `json:"ticket_id,omitempty"`

	Asked    string  `json:"asked"`
	Happened string  `json:"happened"`
	Verdict  Verdict `json:"verdict"`
	// Now is where the customer stands, by Stripe if Checked and else by the ledger.
	Now      string `json:"now"`
	Checked  bool   `json:"checked_at_stripe"`
	NextStep string `json:"next_step"`

	Links     []Link          `json:"links"`
	Actions   []audit.Entry   `json:"actions"` // notes too, oldest first
	FollowUps []idem.FollowUp `json:"follow_ups,omitempty"`
	Steps     []idem.Step     `json:"steps"`
}

// Summary is a record as the commands print it. Its JSON is a promise.
type Summary struct {
	Key            string            `json:"idempotency_key"`
	State          idem.State        `json:"state"`
	Operation      contract.Kind     `json:"operation"`
	TargetRef      string            `json:"target_ref"`
	Amount         contract.Money    `json:"amount,omitzero"`
	AtPeriodEnd    bool              `json:"at_period_end,omitempty"`
	Reason         string            `json:"reason,omitempty"`
	StripeID       string            `json:"stripe_id,omitempty"`
	Refusal        *contract.Refusal `json:"refusal,omitempty"`
	ReceivedAt     time.Time         `json:"received_at"`
	UpdatedAt      time.Time         `json:"updated_at"`
	EffectiveAt    contract.Time     `json:"effective_at,omitempty"`
	ReversedAt     contract.Time     `json:"reversed_at,omitempty"`
	ExternalTicket string            `json:"external_ticket,omitempty"`
}

// Summarize returns r's Summary.
func Summarize(r idem.Record) Summary {
	return Summary{
		Key: r.Key, State: r.State, Operation: r.Request.Kind, TargetRef: r.Request.TargetRef,
		Amount: r.Request.Amount, AtPeriodEnd: r.Request.AtPeriodEnd, Reason: r.Request.Reason,
		StripeID: r.ProcessorRef, Refusal: r.Refusal, ReceivedAt: r.ReceivedAt, UpdatedAt: r.UpdatedAt,
		EffectiveAt: r.EffectiveAt, ReversedAt: r.ReversedAt, ExternalTicket: r.ExternalTicket,
	}
}

// Request says in a few words what was asked, as in "refund 15.00 USD".
func (s Summary) Request() string {
	switch {
	case s.Amount.AmountMinor > 0:
		return "refund " + mapping.FormatMoney(s.Amount)
	case s.AtPeriodEnd:
		return "cancel at period end"
	case s.Operation == contract.KindRefund:
		return "refund" // of a body that could not be read
	default:
		return "cancel now"
	}
}

// Headline is the Verdict as a sentence.
func (s Story) Headline() string {
	if s.Operation == contract.KindRefund {
		return map[Verdict]string{
			Yes: "The customer was refunded", No: "The customer did not get this refund",
			NotYet: "The customer does not have the money yet", Unknown: "It is not known whether the customer was refunded",
		}[s.Verdict]
	}
	return map[Verdict]string{
		Yes: "The subscription is cancelled", No: "The subscription is not cancelled",
		NotYet: "The subscription is not cancelled yet", Unknown: "It is not known whether the subscription is cancelled",
	}[s.Verdict]
}

// When writes a time for a person.
func When(t time.Time) string { return t.UTC().Format("2 Jan 2006 15:04 UTC") }

// tell writes r's story. at is what Stripe holds now, as far as it could be read.
func (f *Finder) tell(r idem.Record, at target) Story {
	s := Story{Summary: Summarize(r), TicketID: TicketID(r.Key), Checked: at.read, Steps: r.Steps, Actions: []audit.Entry{}}
	s.Asked = fmt.Sprintf("On %s, to %s (%s).", When(r.ReceivedAt), s.Request(), r.Request.TargetRef)
	if r.Request.Reason != "" {
		s.Asked += " Reason: " + Words(r.Request.Reason) + "."
	}
	f.tellLedger(&s, r)
	switch {
	case !at.read && r.ProcessorRef != "":
		s.Now += " This is by our records: Stripe could not be asked whether that has changed."
	case !at.read:
	case r.Request.Kind == contract.KindRefund:
		tellRefunds(&s, at.refunds)
	default:
		tellSubscription(&s, at.subscription)
	}

	var lastRequest string
	for _, step := range r.Steps {
		if step.RequestID != "" {
			lastRequest = step.RequestID
		}
	}
	s.Links = f.cfg.Dashboard.links(r.Request.TargetRef, at.customer, lastRequest)
	for _, followUp := range r.FollowUps {
		f.tellFollowUp(&s, followUp)
	}
	return s
}

// tellLedger fills in what the ledger alone knows.
func (f *Finder) tellLedger(s *Story, r idem.Record) {
	const doNotRepeat = "Do not repeat it by hand while it is open."
	refund := r.Request.Kind == contract.KindRefund
	whyOpen := strings.ReplaceAll(f.ledger.WhyOpen(r), "the processor", "Stripe")
	switch r.State {
	case idem.Claimed:
		s.Happened, s.Verdict, s.Now = whyOpen, NotYet, "Nothing has changed at Stripe for this request."
		s.NextStep = "Wait: it ends by itself. " + doNotRepeat
	case idem.Sent:
		s.Happened, s.Verdict, s.Now = whyOpen, Unknown, "Stripe has not said whether it ran."
		switch {
		case r.AwaitsApproval:
			s.Verdict, s.Now = NotYet, "It waits for approval at Stripe, or may."
			s.NextStep = "Approve the request in Stripe's Dashboard, or reject it there and then resolve the operation. " + doNotRepeat
		case f.ledger.Stuck(r):
			s.NextStep = "Read the request in Stripe's log. If it never ran, resolve the operation. " + doNotRepeat
		default:
			s.NextStep = "Wait: it is being checked. " + doNotRepeat
		}
	case idem.Pending:
		s.Happened = "Stripe accepted refund " + r.ProcessorRef + " as pending."
		s.onItsWay("It is on its way.")
	case idem.Refused:
		a := AdviceFor(r.Refusal.Code)
		s.Happened = fmt.Sprintf("It was refused on %s (%s). %s", When(r.UpdatedAt), r.Refusal.Code, r.Refusal.Message)
		s.Verdict, s.Now, s.NextStep = No, "This request did not cancel it, and never will.", a.NextStep
		if refund {
			s.Now = "This request paid nothing, and never will."
		}
		if a.Setting != "" {
			s.NextStep += " Related setting: " + a.Setting + "."
		}
	case idem.Reversed:
		s.Happened = fmt.Sprintf("Stripe made refund %s on %s. It failed later, on %s.", r.ProcessorRef, When(r.EffectiveAt.UTC()), When(r.ReversedAt.UTC()))
		s.notPaid(r.FailureReason)
	case idem.Succeeded:
		if refund {
			s.Happened = fmt.Sprintf("Stripe made refund %s, which succeeded on %s.", r.ProcessorRef, When(r.EffectiveAt.UTC()))
			s.paid()
			return
		}
		s.Happened, s.Verdict, s.NextStep = "Stripe cancelled it, with effect from "+When(r.EffectiveAt.UTC())+".", Yes, "None."
		s.Now = "It does not renew."
	}
}

// tellFollowUp adds a bookkeeping write to a story that is otherwise told.
func (f *Finder) tellFollowUp(s *Story, up idem.FollowUp) {
	if s.StripeID == "" || s.State == idem.Refused {
		return // it was planned, and is not due
	}
	work, done := "Voiding the overdue invoice "+up.Invoice, "The overdue invoice "+up.Invoice+" was voided."
	if up.Kind == idem.CreditNote {
		work, done = "A credit note on invoice "+up.Invoice, "Invoice "+up.Invoice+" got the credit note "+up.Ref+"."
	}
	todo := func(step string) { s.NextStep = strings.TrimPrefix(s.NextStep+" "+step, "None. ") }
	s.FollowUps, s.Links = append(s.FollowUps, up), append(s.Links, f.cfg.Dashboard.links(up.Invoice)...)
	switch {
	case s.Operation == contract.KindRefund && s.Verdict == No && (up.Ref != "" || up.Tries > 0):
		todo("Check invoice " + up.Invoice + " for a credit note of this refund, which no longer holds.")
	case up.State == idem.FollowUpDone:
		s.Happened += " " + done
	case up.State == idem.FollowUpFailed:
		s.Happened += " " + work + " failed (" + up.Note + ")."
		todo(work + " is left to you, in Stripe's Dashboard.")
	case up.State == idem.FollowUpWaiting && s.Verdict != No:
		s.Happened += " " + work + " is still to come."
	}
}

func (s *Story) paid() {
	s.Verdict, s.NextStep = Yes, "None."
	s.Now = mapping.FormatMoney(s.Amount) + " was sent back to the original payment method. A bank can take 5 to 10 business days to show it."
}

func (s *Story) onItsWay(how string) {
	s.Verdict, s.Now, s.NextStep = NotYet, how, "Wait for Stripe to settle it. Do not refund it again by hand."
}

func (s *Story) notPaid(reason string) {
	s.Verdict, s.Now, s.NextStep = No, "The refund failed, and the money is back in your Stripe balance.", payAnotherWay
	if reason != "" {
		s.Now += " Stripe's reason: " + Words(reason) + "."
	}
}

// tellRefunds corrects the story by the charge's refunds: the ledger learns of a
// change at Stripe only some minutes later.
func tellRefunds(s *Story, refunds []*stripe.Refund) {
	i := slices.IndexFunc(refunds, func(r *stripe.Refund) bool {
		return r.ID == s.StripeID || s.StripeID == "" && mapping.StampedKey(r.Metadata) == s.Key
	})
	switch {
	case i >= 0:
		tellRefund(s, refunds[i])
	case s.StripeID != "":
		s.Verdict, s.Now, s.NextStep = Unknown, "Stripe shows no such refund.", AdviceFor(idem.CodeNotFound).NextStep
	case s.State == idem.Sent && s.Verdict == Unknown:
		s.Now = "Stripe shows no refund for this request so far, and one may still appear."
	}

	// The customer may have been paid by another refund, by hand perhaps.
	var others []string
	for j, r := range refunds {
		if e, ok := mapping.RefundEffect(r); ok && j != i && e.Status != contract.StatusFailed {
			others = append(others, fmt.Sprintf("%s on %s (%s)", mapping.FormatMoney(e.Request.Amount), When(e.CreatedAt.UTC()), e.Status))
		}
	}
	const most = 5
	if len(others) > most {
		others = append(others[:most], fmt.Sprintf("and %d more", len(others)-most))
	}
	if len(others) > 0 {
		s.Now += " Other refunds of this charge: " + strings.Join(others, ", ") + "."
	}
}

func tellRefund(s *Story, r *stripe.Refund) {
	switch r.Status {
	case stripe.RefundStatusSucceeded:
		s.paid()
		if d := r.DestinationDetails; d != nil && d.Card != nil && d.Card.Reference != "" {
			s.Now += " The bank can trace it by the reference " + d.Card.Reference + "."
		}
	case stripe.RefundStatusFailed, stripe.RefundStatusCanceled:
		s.notPaid(string(r.FailureReason))
	case stripe.RefundStatusRequiresAction:
		s.onItsWay("Stripe is waiting for the customer, usually for their bank details.")
		s.NextStep = "Ask the customer to answer Stripe's email. Do not refund it again by hand."
	default:
		s.onItsWay("Stripe shows the refund as pending.")
	}
}

// tellSubscription corrects the story by the subscription, which anyone may have
// cancelled or resumed since.
func tellSubscription(s *Story, sub *stripe.Subscription) {
	switch {
	case sub == nil:
		s.Verdict, s.Now, s.NextStep = Unknown, "Stripe shows no such subscription.", AdviceFor(idem.CodeNotFound).NextStep
	case mapping.Canceled(sub) && !mapping.Ended(sub) && !s.AtPeriodEnd:
		s.Now += " It was to end at once, but Stripe shows that it runs until " + When(time.Unix(endOf(sub), 0)) + "."
	case mapping.Canceled(sub):
		if s.Now = "Stripe shows that it ends on " + When(time.Unix(endOf(sub), 0)) + "."; sub.EndedAt != 0 {
			s.Now = "Stripe shows that it ended on " + When(time.Unix(sub.EndedAt, 0)) + "."
		}
		if s.Verdict = Yes; s.State == idem.Refused {
			s.Now, s.NextStep = s.Now+" It was cancelled in another way.", "None."
		}
	case s.State == idem.Succeeded:
		s.Verdict, s.Now = No, "It was resumed afterwards, and Stripe shows it as "+Words(string(sub.Status))+"."
		s.NextStep = "None, if the customer resumed it. Otherwise cancel it by hand in Stripe's Dashboard."
	default:
		s.Now += " Stripe shows it as " + Words(string(sub.Status)) + "."
	}
}

func endOf(sub *stripe.Subscription) int64 {
	if sub.CancelAt != 0 {
		return sub.CancelAt
	}
	return sub.CurrentPeriodEnd
}
