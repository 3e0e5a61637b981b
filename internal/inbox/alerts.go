package inbox

import (
	"fmt"
	"strings"
	"time"

	"stripe-provider/internal/alert"
)

// alert returns what a person should be told of e, given the states that it
// leads to. An event that cannot be processed leads to none, and is still told.
func (e event) alert(states []state) (a alert.Alert, needed bool) {
	var now state
	if len(states) > 0 {
		now = states[0]
	}
	var text string
	switch e.eventType {
	case handoffRequested, ticketHandedToTeam:
		text = fmt.Sprintf("Chargeless handed %s to your team: %s.", e.place(), e.code)
	case actionFailed:
		text = fmt.Sprintf("An action failed on %s: %s.", e.place(), e.code)
		if now.Action.Execution.set() {
			text += " It has since succeeded: do not repeat it by hand."
		}
	case actionExecuted:
		if len(e.facts) > 0 && e.facts[0].Action.RevisedFromFailed {
			text = fmt.Sprintf("An action reported as failed on %s has succeeded after all. Check that nobody repeated it by hand.", e.place())
		}
	case refundReversed:
		text = fmt.Sprintf("A refund on %s was reversed: the customer does not have the money.", e.place())
	case paymentAlertOpened:
		if !now.PaymentAlert.When.Final { // Otherwise its resolution has told the whole story.
			text = fmt.Sprintf("A payment alert opened: %s.", e.code)
		}
	case paymentAlertResolved:
		text = fmt.Sprintf("A payment alert on %s was resolved: %s.", e.code, now.PaymentAlert.Value.Resolution)
	}
	return alert.Alert{
		ID:   "event:" + e.when.EventID,
		Text: text + " See: stripe-provider events show " + e.when.EventID,
		// For as long as the inbox is sure to know the event itself again.
		Repeat: MinRetention,
	}, text != ""
}

// place says where in Chargeless's panel to look.
func (e event) place() string {
	if numbers := numbers(e.caseNumber, e.ticketNumber); numbers != "" {
		return numbers
	}
	return "a case"
}

func numbers(caseNumber, ticketNumber int64) string {
	var parts []string
	if caseNumber > 0 {
		parts = append(parts, fmt.Sprintf("case %d", caseNumber))
	}
	if ticketNumber > 0 {
		parts = append(parts, fmt.Sprintf("ticket %d", ticketNumber))
	}
	return strings.Join(parts, ", ")
}

func unprocessableAlert(eventID string, problem error) alert.Alert {
	return alert.Alert{
		ID:     "events:unprocessable",
		Text:   fmt.Sprintf("Chargeless's event %s cannot be processed: %v. The log names any others.", eventID, problem),
		Repeat: time.Hour,
	}
}
