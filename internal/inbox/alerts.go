package inbox

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"stripe-provider/internal/alert"
	"stripe-provider/mapping"
)

// meanings explains the handoff reasons and payment monitors whose codes do
// not explain themselves.
var meanings = map[code]string{
	"customer_requested":        "the customer asked for a person",
	"out_of_scope":              "the request is not one that it handles",
	"needs_identity":            "the customer has not proved who they are",
	"sender_unverified":         "the email's sender could not be verified, and got no reply",
	"automation_stalled":        "the customer has had no answer for an hour",
	"request_disowned":          "the address's owner says that the request was not theirs",
	"identity_not_on_file":      "the confirmed address belongs to no customer",
	"provider_unavailable":      "the payment system did not answer",
	"target_not_found":          "the payment or subscription was not found",
	"ownership_not_established": "the payment or subscription may be someone else's",
	"ambiguous_customer":        "several customers match",
	"ambiguous_target":          "several payments or subscriptions match",

	"auth_rate_drop":         "fewer payments than usual are authorised",
	"failure_category_spike": "one kind of payment failure has risen",
	"fraud_warning_rate":     "too many payments get a fraud warning",
	"dispute_rate":           "too many payments are disputed",
	"network_programme":      "a card network's monitoring threshold is near or passed",
}

// alert returns the alert for e, given the states that it leads to. An event
// that cannot be processed leads to none, and still gets its alert.
func (e event) alert(states []state) (a alert.Alert, needed bool) {
	var now state
	if len(states) > 0 {
		now = states[0]
	}
	var text string
	where := cmp.Or(numbers(e.caseNumber, e.ticketNumber), "a case")
	switch e.eventType {
	case handoffRequested, ticketHandedToTeam:
		text = fmt.Sprintf("Chargeless handed %s to your team%s: %s.", where, e.describeAction(), e.describeCause())
	case actionFailed:
		text = fmt.Sprintf("An action failed on %s%s: %s.", where, e.describeAction(), cmp.Or(string(e.cause), "no cause was given"))
		if e.customersReason != "" {
			text += " The customer's reason for asking: " + e.customersReason.words() + "."
		}
		if now.Action.Execution.set() {
			text += " It has since succeeded: do not repeat it by hand."
		}
	case actionExecuted:
		if len(e.facts) > 0 && e.facts[0].Action.RevisedFromFailed {
			text = fmt.Sprintf("An action reported as failed on %s%s has succeeded after all. Check that nobody repeated it by hand.", where, e.describeAction())
		}
	case refundReversed:
		text = fmt.Sprintf("A refund%s on %s was reversed: the customer does not have the money.", e.ofAmount(), where)
	case paymentAlertOpened:
		if !now.PaymentAlert.When.Final { // Otherwise its resolution came first, and was alerted.
			text = fmt.Sprintf("A payment alert opened: %s.", e.describeCause())
		}
	case paymentAlertResolved:
		text = fmt.Sprintf("A payment alert on %s was resolved: %s.", e.code, now.PaymentAlert.Value.Resolution.words())
	}
	return alert.Alert{
		ID:   "event:" + e.when.EventID,
		Text: text + " See: stripe-provider events show " + e.when.EventID,
		Page: e.consolePage(),
		Kind: string(e.eventType), Routine: e.eventType != refundReversed && e.eventType != actionExecuted,
		// For as long as the inbox is sure to recognise a repeat of the event.
		Repeat: MinRetention,
	}, text != ""
}

// describeAction is, for example, " (refund of 12.50 GBP)".
func (e event) describeAction() string {
	if e.actionType == "" || e.actionType == "handoff" {
		return ""
	}
	return " (" + e.actionType.words() + e.ofAmount() + ")"
}

func (e event) ofAmount() string {
	if e.amount == nil {
		return ""
	}
	return " of " + mapping.FormatMoney(*e.amount)
}

func (e event) describeCause() string {
	switch cause := cmp.Or(string(e.cause), meanings[e.why]); {
	case cause == "":
		return e.why.words()
	case e.why == "":
		return cause
	default:
		return fmt.Sprintf("%s (%s)", cause, e.why)
	}
}

func (c code) words() string { return strings.ReplaceAll(c.String(), "_", " ") }

// consolePage is a search, since no event holds an idempotency key.
func (e event) consolePage() string {
	switch id, number := cmp.Or(e.providerOperationID, e.providerID, e.ticketID), cmp.Or(e.caseNumber, e.ticketNumber); {
	case id != "":
		return alert.SearchPage(string(id))
	case number > 0:
		return alert.SearchPage(strconv.FormatInt(number, 10))
	default:
		return ""
	}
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
