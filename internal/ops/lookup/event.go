package lookup

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/inbox"
	"stripe-provider/mapping"
)

// Event is one of Chargeless's events, without its personal data.
type Event struct {
	inbox.Summary
	Text     string `json:"text"`
	NextStep string `json:"next_step,omitempty"`
}

// At is when the event happened, or else when it arrived.
func (e Event) At() time.Time { return occurred(e.Summary) }

func occurred(e inbox.Summary) time.Time {
	if e.OccurredAt.IsZero() {
		return e.ReceivedAt
	}
	return e.OccurredAt
}

// About names the event's case, ticket and references, as Chargeless's panel does.
func (e Event) About() string {
	return strings.Join(append(numbers(e.CaseNumber, e.TicketNumber), e.PublicRefs...), ", ")
}

func numbers(caseNumber, ticketNumber int64) (parts []string) {
	if caseNumber != 0 {
		parts = append(parts, fmt.Sprintf("case %d", caseNumber))
	}
	if ticketNumber != 0 {
		parts = append(parts, fmt.Sprintf("ticket %d", ticketNumber))
	}
	return parts
}

func describeEvents(summaries []inbox.Summary) []Event {
	events := make([]Event, len(summaries))
	for i, e := range summaries {
		events[i] = describeEvent(e)
	}
	return events
}

func describeEvent(e inbox.Summary) Event {
	const withTeam = "Your team takes it from here: open it in Chargeless's panel."
	action, code := "the request", explain.Words(cmp.Or(e.Code, "no reason given"))
	cause := explain.Words(cmp.Or(e.Cause, "no reason given"))
	switch contract.Kind(e.ActionType) {
	case contract.KindRefund:
		action = "the refund"
		if e.Amount != nil {
			action += " of " + mapping.FormatMoney(*e.Amount)
		}
	case contract.KindCancel:
		action = "the cancellation"
	}
	switch e.Type {
	case "action.executed":
		return Event{e, "Chargeless recorded " + action + " as done.", ""}
	case "refund.reversed":
		return Event{e, "Chargeless recorded that " + action + " came back.", explain.CheckBeforePaying}
	case "action.failed":
		text := "Chargeless could not carry out " + action + ": " + cmp.Or(e.Failure, "it gave no cause") + "."
		if e.CustomersReason != "" {
			text += " The customer's reason for asking: " + explain.Words(e.CustomersReason) + "."
		}
		return Event{e, text, withTeam}
	case "handoff.requested":
		return Event{e, "Chargeless handed " + action + " to your team (" + cause + ").", withTeam}
	case "ticket.handed_to_team":
		return Event{e, "Chargeless handed the ticket to your team (" + cause + ").", withTeam}
	case "ticket.status_changed":
		return Event{e, "The ticket's status became: " + code + ".", ""}
	case "customer_request.decided":
		return Event{e, "Chargeless decided on " + action + ": " + code + ".", ""}
	default:
		return Event{e, "Chargeless sent the event " + e.Type + ".", ""}
	}
}
