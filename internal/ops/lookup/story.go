package lookup

import (
	"cmp"
	"context"
	"strings"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/tasks"
)

// Story is an operation in plain words, with all that belongs to it.
type Story struct {
	Summary
	tasks.Party
	TicketID     string `json:"ticket_id,omitempty"`
	CaseNumber   int64  `json:"case_number,omitempty"`
	TicketNumber int64  `json:"ticket_number,omitempty"`
	// Matched says why a search found it, as in "ticket 57".
	Matched string `json:"matched,omitempty"`
	explain.Explanation
	Checked bool `json:"checked_at_stripe"`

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
	return explain.Request(contract.Mutation{Kind: s.Operation, Amount: s.Amount, AtPeriodEnd: s.AtPeriodEnd})
}

// Date is when r arrived while it is open, and when it ended afterwards. The ledger
// lists a restored record by its rebuild, which is no date of the operation's own.
func Date(r idem.Record) time.Time {
	switch {
	case !r.Restored() || r.State.Open():
		return r.Since()
	case r.State == idem.Reversed:
		return r.ReversedAt.UTC()
	case len(r.Steps) == 1:
		return r.ReceivedAt
	default:
		return r.UpdatedAt
	}
}

// About names the order, the case and the ticket, as far as they are known.
func (s Story) About() string {
	var parts []string
	if s.Order != "" {
		parts = append(parts, "order "+s.Order)
	}
	parts = append(parts, numbers(s.CaseNumber, s.TicketNumber)...)
	if s.ExternalTicket != "" {
		parts = append(parts, "helpdesk ticket "+s.ExternalTicket)
	}
	return strings.Join(parts, ", ")
}

// Who names the customer. It is empty if they are not known.
func (s Story) Who() string { return cmp.Or(s.Email, s.Customer) }

// stories tells each record's story from the present facts.
func (s *search) stories(ctx context.Context, records []idem.Record, budget time.Duration) []Story {
	stories := make([]Story, len(records))
	for i, told := range s.cfg.Tasks.Check(ctx, records, budget) {
		if told.StripeErr != nil {
			s.lacksStripe("the present state of a charge or subscription", told.StripeErr)
		}
		actions, err := s.actions.Of(ctx, told.Record.Key)
		if err != nil || told.StoreErr != nil {
			s.lacks("Notes and closed tasks could not be read.")
		}
		stories[i] = s.tell(told, actions)
		events, err := s.eventsOf(ctx, told.Record)
		if err != nil {
			s.lacks(gapRedis)
		}
		for _, e := range events {
			stories[i].CaseNumber, stories[i].TicketNumber = cmp.Or(stories[i].CaseNumber, e.CaseNumber), cmp.Or(stories[i].TicketNumber, e.TicketNumber)
		}
	}
	return stories
}

func (f *Finder) tell(told tasks.Told, actions []audit.Entry) Story {
	r := told.Record
	s := Story{
		Summary: Summarize(r), Party: told.Party, TicketID: contract.TicketOfKey(r.Key), Explanation: told.Explanation, Checked: told.Checked,
		Actions: append([]audit.Entry{}, actions...), FollowUps: explain.FollowUpsDue(r), Steps: r.Steps,
	}
	if !s.Checked && (r.ProcessorRef != "" || r.State == idem.Refused) {
		s.Now += " This is by our records: Stripe could not be asked whether that has changed."
	}
	var lastRequest string
	for _, step := range r.Steps {
		lastRequest = cmp.Or(step.RequestID, lastRequest)
	}
	s.Links = f.cfg.Dashboard.links(r.Request.TargetRef, s.Customer, lastRequest)
	for _, followUp := range s.FollowUps {
		s.Links = append(s.Links, f.cfg.Dashboard.links(followUp.Invoice)...)
	}
	return s
}
