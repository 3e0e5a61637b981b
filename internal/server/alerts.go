package server

import (
	"fmt"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/alert"
	"stripe-provider/mapping"
)

var lostAlert = alert.Alert{
	ID:     "ledger-lost",
	Text:   "Redis has lost the ledger. What executed is being restored from Stripe; refusals, keys in doubt and any pause are gone.",
	Repeat: time.Hour,
}

func deniedAlert(cause string) alert.Alert {
	return alert.Alert{
		ID:     "stripe-denied:" + cause,
		Text:   "Stripe refuses our API key (" + cause + "). Calls that need it answer 503. Run: stripe-provider doctor",
		Repeat: time.Hour,
	}
}

// ledgerAlert says what a person must hear of a change, if anything.
func ledgerAlert(change idem.Change, r idem.Record) (alert.Alert, bool) {
	subject := "cancellation of " + r.Request.TargetRef
	if amount := r.Request.Amount; amount.AmountMinor > 0 {
		subject = "refund of " + mapping.FormatMoney(amount) + " on " + r.Request.TargetRef
	}
	var id, text string
	switch {
	case change == idem.Stuck:
		id, text = "stuck", "A key is stuck: the %s may or may not have run. Do not repeat it by hand yet."
	case change == idem.Contradicted:
		id, text = "contradicted", "Stripe holds work that the ledger does not account for, under the key of the %s."
	case r.State == idem.Reversed:
		id, text = "reversed", "The %s was reversed at Stripe. The customer does not have the money."
	default:
		return alert.Alert{}, false
	}
	return alert.Alert{ID: id + ":" + r.Key, Text: fmt.Sprintf(text, subject) + " See: stripe-provider operations show " + r.Key}, true
}
