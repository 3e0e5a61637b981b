package alert

import (
	"fmt"
	"strings"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/mapping"
)

// lastPollMargin allows for a failure that comes after Chargeless's last poll.
const lastPollMargin = time.Hour

// OfChange returns the alert for a change in the ledger, if it needs one.
func OfChange(change idem.Change, r idem.Record, now time.Time) (Alert, bool) {
	var a Alert
	switch {
	case change == idem.Stuck && r.Situation() == idem.AwaitingApproval:
		a.ID = "approval"
	case change == idem.Stuck:
		a.ID = "stuck"
	case change == idem.Contradicted:
		a.ID = "contradicted"
	case change == idem.FollowUpFailing:
		// One that was alerted while it was being tried is alerted again when it is given up.
		a.ID = "follow-up"
		for _, f := range r.FollowUps {
			a.ID += ":" + string(f.State)
		}
	case change == idem.ActionRequired:
		a.ID, a.Repeat = "returned", 7*24*time.Hour // It can be sent back more than once.
	case r.State == idem.Reversed:
		a.ID = "reversed"
	case r.State == idem.Refused && r.ProcessorRef != "" && (!r.Unwitnessed || !r.Restored()) && r.UpdatedAt.Sub(r.ReceivedAt) > contract.PollingPeriod-lastPollMargin:
		// Any sooner, and Chargeless is still polling and hands the case over itself.
		a.ID = "failed"
	default:
		return Alert{}, false
	}

	e := explain.Operation(explain.Facts{Record: r, Past: explain.Past{}.With(change), Now: now})
	opening, news := "The", "is not finished"
	switch {
	case change == idem.Stuck:
		opening, news = "A key is stuck: the", "needs a person"
	case change == idem.Moved && r.State == idem.Reversed:
		news = "was reversed, and needs a person"
	case e.NeedsPerson():
		news = "needs a person"
	}
	told := OfOperation(a.ID, opening, news, r, e)
	told.Repeat = a.Repeat
	return told, true
}

// OfOperation words an alert about an operation, which is sent once for each id. Its
// first sentence is the opening, the operation and the news.
func OfOperation(id, opening, news string, r idem.Record, e explain.Explanation) Alert {
	subject := "cancellation of " + r.Request.TargetRef
	if amount := r.Request.Amount; amount.AmountMinor > 0 {
		subject = "refund of " + mapping.FormatMoney(amount) + " on " + r.Request.TargetRef
	}
	return Alert{
		ID: id + ":" + r.Key, Kind: strings.Split(id, ":")[0], Page: OperationPage(r.Key),
		Text: fmt.Sprintf("%s %s %s. %s. %s %s Next step: %s See: stripe-provider find %s",
			opening, subject, news, e.Headline, e.Happened, e.Now, e.NextStep, r.Key),
	}
}
