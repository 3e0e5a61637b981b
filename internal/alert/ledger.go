package alert

import (
	"fmt"
	"time"

	"stripe-provider/idem"
	"stripe-provider/mapping"
)

// OfChange says what a person must hear of a change in the ledger, if anything.
func OfChange(change idem.Change, r idem.Record) (Alert, bool) {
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
	case r.State == idem.Refused && r.ProcessorRef != "" && !r.Unwitnessed && r.UpdatedAt.Sub(r.ReceivedAt) > 23*time.Hour:
		// Any sooner, and Chargeless hears of it and hands the case over itself.
		id, text = "failed", "The %s was pending, and has now failed at Stripe. The customer was not paid."
	default:
		return Alert{}, false
	}
	return Alert{ID: id + ":" + r.Key, Text: fmt.Sprintf(text, subject) + " See: stripe-provider operations show " + r.Key}, true
}
