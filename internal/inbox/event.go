package inbox

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"stripe-provider/contract"
)

type eventType string

const (
	handoffRequested      eventType = "handoff.requested"
	actionFailed          eventType = "action.failed"
	ticketHandedToTeam    eventType = "ticket.handed_to_team"
	ticketMessageReceived eventType = "ticket.message_received"
	actionExecuted        eventType = "action.executed"
	refundReversed        eventType = "refund.reversed"
	requestDecided        eventType = "customer_request.decided"
	ticketStatusChanged   eventType = "ticket.status_changed"
	paymentAlertOpened    eventType = "payment_alert.opened"
	paymentAlertResolved  eventType = "payment_alert.resolved"
	ping                  eventType = "ping"
)

// readers has every known type, and what fills in an event from its data.
var readers = map[eventType]func(*event, json.RawMessage){
	handoffRequested:      readActionHandoff,
	actionFailed:          readActionHandoff,
	ticketHandedToTeam:    readTicketHandoff,
	ticketMessageReceived: readMessage,
	actionExecuted:        readOutcome,
	refundReversed:        readOutcome,
	requestDecided:        readDecision,
	ticketStatusChanged:   readStatusChange,
	paymentAlertOpened:    readPaymentAlert,
	paymentAlertResolved:  readPaymentAlert,
	ping:                  func(*event, json.RawMessage) {},
}

// Types returns the known event types, sorted.
func Types() []string {
	var names []string
	for _, t := range slices.Sorted(maps.Keys(readers)) {
		names = append(names, string(t))
	}
	return names
}

func (t eventType) label() string {
	if readers[t] == nil {
		return "other"
	}
	return string(t)
}

// identify returns the id and type that a body is stored under. One with no usable id gets one
// from its bytes, which are the same on every retry.
func identify(body []byte) (id string, t eventType) {
	const maxID = 64
	envelope, _ := contract.ParseEvent(body)
	id = envelope.ID
	if len(id) > maxID || !refPattern.MatchString(id) {
		sum := sha256.Sum256(body)
		id = fmt.Sprintf("sha256-%x", sum[:16])
	}
	if codePattern.MatchString(envelope.Type) {
		t = eventType(envelope.Type)
	}
	return id, t
}

// event is what we understand of an entry.
type event struct {
	eventType eventType
	when      eventOrder

	caseNumber, ticketNumber int64
	actionType               code
	code                     code // its reason, status, outcome or monitor
	// why is the code of a handoff's or an alert's cause. The reason_code of a refund or a
	// cancellation is not that, but the customer's reason for asking.
	why, customersReason code

	amount *contract.Money
	cause  sentence // Chargeless's own words for a handoff or a failure

	actionID, ticketID, externalTicket ref
	providerID, providerOperationID    ref
	publicRefs                         []ref
	targetRef                          ref  // the one of publicRefs that the action is on
	actor                              code // the kind of who changed a status

	// facts are the states that its subjects would be in, were it their only event.
	facts []state
	// problem is why it cannot be processed. It never quotes the body.
	problem error
}

func (e entry) read() event {
	ev := event{eventType: e.eventType, when: eventOrder{EventID: e.eventID}}
	switch {
	case e.id == "":
		ev.problem = errors.New("it was deleted from the stream")
	case e.format != entryFormat:
		ev.problem = errors.New("its entry is in a format that this release does not know")
	default:
		ev.readBody([]byte(e.body))
	}
	return ev
}

func (e *event) readBody(body []byte) {
	envelope, err := contract.ParseEvent(body)
	if err != nil {
		e.problem = err
		return
	}
	e.when.CreatedAt = validTime(envelope.CreatedAt)
	e.when.At = e.when.CreatedAt
	if read := readers[e.eventType]; read != nil {
		read(e, envelope.Data)
	}
	switch {
	case slices.ContainsFunc(e.facts, func(s state) bool { return s.subject.id == "" }):
		e.facts, e.problem = nil, errors.New("it does not name its action, ticket or payment alert")
	case len(e.facts) > 0 && e.when.At.IsZero():
		e.facts, e.problem = nil, errors.New("it has no readable time")
	}
}

// decodeLeniently decodes what it can: past a value of the wrong type, encoding/json
// carries on with the others.
func decodeLeniently(data json.RawMessage, into any) { _ = json.Unmarshal(data, into) }

func readActionHandoff(e *event, data json.RawMessage) {
	var d struct {
		Action struct {
			ID         ref      `json:"id"`
			Type       code     `json:"type"`
			Amount     amount   `json:"amount"`
			ReasonCode code     `json:"reason_code"`
			Failure    sentence `json:"failure"`
			PublicRef  ref      `json:"target_public_ref"`
		} `json:"action"`
		Decision struct {
			Reasons [1]struct {
				Code code     `json:"code"`
				Text sentence `json:"text"`
			} `json:"reasons"`
		} `json:"decision"`
		Case struct {
			Number          int64 `json:"number"`
			TransactionRef  ref   `json:"transaction_public_ref"`
			SubscriptionRef ref   `json:"subscription_public_ref"`
		} `json:"case"`
		TicketID ref    `json:"ticket_id"`
		Ticket   ticket `json:"ticket"`
	}
	decodeLeniently(data, &d)
	// The action's created_at is when it was asked for, not when it was handed
	// off or failed, so the envelope's time stands.
	e.caseNumber, e.actionType = d.Case.Number, d.Action.Type
	e.setTicket(d.TicketID, d.Ticket)
	e.targetRef, e.publicRefs = d.Action.PublicRef, []ref{d.Action.PublicRef, d.Case.TransactionRef, d.Case.SubscriptionRef}
	e.code = cmp.Or(d.Action.ReasonCode, d.Decision.Reasons[0].Code)
	e.amount, e.cause = d.Action.Amount.money, d.Decision.Reasons[0].Text
	e.why = e.code
	if kind := contract.Kind(e.actionType); kind == contract.KindRefund || kind == contract.KindCancel {
		e.why, e.customersReason = d.Decision.Reasons[0].Code, d.Action.ReasonCode
	}
	status := code("handoff")
	if e.eventType == actionFailed {
		// The decision's reasons say why the action was allowed, not why it failed.
		status, e.cause, e.why = "failed", d.Action.Failure, "action_failed"
	}
	// A ticket still reaches the team if the action's id is unreadable.
	if d.Action.ID != "" || d.TicketID == "" {
		e.aboutAction(d.Action.ID, actionState{Status: dated[code]{e.when, status}})
	}
	if d.TicketID != "" {
		e.aboutTicket(d.TicketID, ticketState{Handoff: dated[code]{e.when, e.why}})
	}
}

func readTicketHandoff(e *event, data json.RawMessage) {
	var d struct {
		TicketID ref    `json:"ticket_id"`
		Ticket   ticket `json:"ticket"`
		Reason   code   `json:"reason"`
	}
	decodeLeniently(data, &d)
	e.setTicket(d.TicketID, d.Ticket)
	e.code, e.why = d.Reason, d.Reason
	e.aboutTicket(d.TicketID, ticketState{Handoff: dated[code]{e.when, d.Reason}})
}

// A message changes no state: if it reopens its ticket, a status change says so.
func readMessage(e *event, data json.RawMessage) {
	var d struct {
		TicketID ref    `json:"ticket_id"`
		Ticket   ticket `json:"ticket"`
	}
	decodeLeniently(data, &d)
	e.setTicket(d.TicketID, d.Ticket)
}

func readOutcome(e *event, data json.RawMessage) {
	var d struct {
		ActionID     ref    `json:"action_id"`
		ActionType   code   `json:"action_type"`
		Amount       amount `json:"amount"`
		ConnectionID ref    `json:"connection_id"`
		Target       struct {
			ProviderID ref `json:"provider_id"`
			PublicRef  ref `json:"public_ref"`
		} `json:"target"`
		ProviderOperationID ref `json:"provider_operation_id"`
		Case                struct {
			Number int64 `json:"number"`
		} `json:"case"`
		TicketID          ref       `json:"ticket_id"`
		ExecutedAt        eventTime `json:"executed_at"`
		ReversedAt        eventTime `json:"reversed_at"`
		RevisedFromFailed bool      `json:"revised_from_failed"`
	}
	decodeLeniently(data, &d)
	e.caseNumber, e.actionType = d.Case.Number, d.ActionType
	e.amount, e.ticketID, e.publicRefs = d.Amount.money, d.TicketID, []ref{d.Target.PublicRef}
	e.targetRef, e.providerID, e.providerOperationID = d.Target.PublicRef, d.Target.ProviderID, d.ProviderOperationID
	fact := actionState{RevisedFromFailed: d.RevisedFromFailed}
	if e.eventType == refundReversed {
		e.when.At = d.ReversedAt.or(e.when.At)
		fact.ReversedAt = e.when.At
	} else {
		e.when.At, e.when.Final = d.ExecutedAt.or(e.when.At), true
	}
	fact.Execution = dated[execution]{e.when, execution{
		ConnectionID:        d.ConnectionID,
		ProviderID:          d.Target.ProviderID,
		ProviderOperationID: d.ProviderOperationID,
		Amount:              d.Amount.money,
		ExecutedAt:          d.ExecutedAt.or(e.when.At),
	}}
	e.aboutAction(d.ActionID, fact)
}

func readDecision(e *event, data json.RawMessage) {
	var d struct {
		Ticket     ticket    `json:"ticket"`
		ActionID   ref       `json:"action_id"`
		ActionType code      `json:"action_type"`
		Outcome    code      `json:"outcome"`
		DecidedAt  eventTime `json:"decided_at"`
	}
	decodeLeniently(data, &d)
	e.setTicket("", d.Ticket)
	e.actionType, e.code = d.ActionType, d.Outcome
	e.when.At = d.DecidedAt.or(e.when.At)
	if d.ActionID != "" { // A request can be decided without an action.
		e.aboutAction(d.ActionID, actionState{Status: dated[code]{e.when, d.Outcome}})
	}
}

func readStatusChange(e *event, data json.RawMessage) {
	var d struct {
		Ticket    ticket    `json:"ticket"`
		To        code      `json:"to"`
		ChangedAt eventTime `json:"changed_at"`
		Actor     struct {
			Kind code `json:"kind"`
		} `json:"actor"`
	}
	decodeLeniently(data, &d)
	e.setTicket("", d.Ticket)
	e.code, e.actor = d.To, d.Actor.Kind
	e.when.At = d.ChangedAt.or(e.when.At)
	e.aboutTicket(d.Ticket.ID, ticketState{Status: dated[code]{e.when, d.To}})
}

func readPaymentAlert(e *event, data json.RawMessage) {
	var d struct {
		AlertID    ref       `json:"alert_id"`
		Monitor    code      `json:"monitor"`
		Resolution code      `json:"resolution"`
		OpenedAt   eventTime `json:"opened_at"`
		ResolvedAt eventTime `json:"resolved_at"`
	}
	decodeLeniently(data, &d)
	e.code, e.why = d.Monitor, d.Monitor
	if e.eventType == paymentAlertResolved {
		e.when.At, e.when.Final = d.ResolvedAt.or(e.when.At), true
	} else {
		e.when.At = d.OpenedAt.or(e.when.At)
	}
	fact := dated[paymentAlert]{e.when, paymentAlert{d.Monitor, d.Resolution}}
	e.facts = append(e.facts, state{subject: subject{kindPaymentAlert, d.AlertID}, PaymentAlert: fact})
}

// setTicket takes the id from beside the ticket or from inside it: types differ.
func (e *event) setTicket(id ref, t ticket) {
	e.ticketID, e.ticketNumber = cmp.Or(id, t.ID), t.Number
	e.externalTicket = cmp.Or(t.External.TicketID, t.External.ExternalID, t.External.ID)
}

func (e *event) aboutAction(id ref, fact actionState) {
	e.actionID = id
	fact.Type, fact.CaseNumber, fact.UpdatedAt = e.actionType, e.caseNumber, e.when.At
	e.facts = append(e.facts, state{subject: subject{kindAction, id}, Action: fact})
}

func (e *event) aboutTicket(id ref, fact ticketState) {
	fact.Number = e.ticketNumber
	e.facts = append(e.facts, state{subject: subject{kindTicket, id}, Ticket: fact})
}
