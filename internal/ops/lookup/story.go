package lookup

import (
	"cmp"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/audit"
)

// Story is an operation in plain words, with all that belongs to it.
type Story struct {
	Summary
	TicketID string `json:"ticket_id,omitempty"`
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

// Headline is the verdict as a sentence.
func (s Story) Headline() string { return explain.Headline(s.Operation, s.Verdict) }

// tell writes r's story. at is what Stripe holds now, as far as it could be read.
func (f *Finder) tell(r idem.Record, at target, actions []audit.Entry) Story {
	s := Story{
		Summary: Summarize(r), TicketID: TicketID(r.Key), Checked: at.Target != nil,
		Explanation: explain.Operation(explain.Facts{Record: r, Target: at.Target, NotedAt: audit.LastNote(actions), Now: f.Now()}),
		Actions:     append([]audit.Entry{}, actions...), FollowUps: explain.FollowUpsDue(r), Steps: r.Steps,
	}
	if !s.Checked && r.ProcessorRef != "" {
		s.Now += " This is by our records: Stripe could not be asked whether that has changed."
	}
	var lastRequest string
	for _, step := range r.Steps {
		lastRequest = cmp.Or(step.RequestID, lastRequest)
	}
	s.Links = f.cfg.Dashboard.links(r.Request.TargetRef, at.customer, lastRequest)
	for _, followUp := range s.FollowUps {
		s.Links = append(s.Links, f.cfg.Dashboard.links(followUp.Invoice)...)
	}
	return s
}
