package reconcile

import (
	"fmt"
	"slices"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/mapping"
)

// verdict is a finding before its ids are added. The zero verdict finds nothing.
type verdict struct {
	kind
	detail string
}

func (k kind) because(format string, args ...any) verdict {
	return verdict{k, fmt.Sprintf(format, args...)}
}

func (w *work) atStripe(status contract.Status) bool {
	return w.effect != nil && w.effect.Status == status
}

// recorded reports whether the key's record is of this work, in one of states.
func (w *work) recorded(states ...idem.State) bool {
	return w.record.ProcessorRef == w.ref && slices.Contains(states, w.record.State)
}

// compareRecord compares the ledger with Stripe.
func (c Config) compareRecord(w *work) verdict {
	record, e := w.record, w.effect
	if e == nil {
		if w.recorded(idem.Pending, idem.Succeeded) && len(w.actions) == 0 && (w.kind == contract.KindRefund || w.missing) {
			return notAtStripe.because("The ledger answered %s, and Stripe has no such object.", record.State)
		}
		return verdict{}
	}
	asked := record.Request
	asked.Reason = e.Request.Reason // it can be edited in the Dashboard
	switch {
	case record.State == "" && (e.Key == "" || c.Now.Sub(e.CreatedAt.UTC()) > c.Machine.Ledger().Config().Retention):
	case record.State == "":
		return missingRecord.because("Stripe holds this stamp, and the ledger has no record of its key.")
	case record.State == idem.Claimed, record.State == idem.Sent:
		if c.Now.Sub(record.ReceivedAt) > inFlight {
			return staleRecord.because("It is %s at Stripe, and still %s in the ledger.", e.Status, record.State)
		}
	case record.ProcessorRef != e.Ref && e.Status == contract.StatusFailed:
	case record.ProcessorRef != e.Ref && record.State == idem.Refused:
		return contradictedRecord.because("The key was refused (%s), yet it ran at Stripe.", record.Refusal.Code)
	case record.ProcessorRef != e.Ref:
		return contradictedRecord.because("The key's record is of %s, so its stamp is on two objects.", record.ProcessorRef)
	case asked != e.Request:
		return contradictedRecord.because("The key's record has other parameters than its stamp.")
	case record.State == idem.Succeeded && e.Status == contract.StatusFailed:
		return staleRecord.because("It has failed at Stripe, and still shows as succeeded in the ledger.")
	case record.State == idem.Pending && e.Status != contract.StatusPending:
		return justSettled.because("It has %s at Stripe, and is still pending in the ledger.", e.Status)
	}
	return verdict{}
}

// compareActions compares Chargeless's actions with Stripe.
func (Config) compareActions(w *work) verdict {
	if len(w.actions) == 0 {
		return verdict{}
	}
	a, e := w.actions[0], w.effect
	switch {
	case w.missing:
		return notAtStripe.because("Stripe has no such subscription.")
	case w.running:
		return notAtStripe.because("The subscription is running, and shows no cancellation of ours from that time.")
	case w.kind == contract.KindCancel:
	case e == nil:
		return notAtStripe.because("Stripe has no such refund.")
	case e.Request.TargetRef != a.ProviderID:
		return notAtStripe.because("At Stripe this refund is of another charge, %s.", e.Request.TargetRef)
	case len(w.actions) > 1:
		return notAtStripe.because("Action %s names the same refund, which was paid once.", w.actions[1].ID)
	case a.Amount != nil && *a.Amount != e.Request.Amount:
		return amountDiffers.because("Stripe refunded %s.", mapping.FormatMoney(e.Request.Amount))
	case w.recorded(idem.Pending) && w.atStripe(contract.StatusPending):
		return notAtStripe.because("The refund has not taken effect: it is still pending.")
	case w.neverPaid() && a.ReversedAt.IsZero():
		return notAtStripe.because("The refund failed without ever taking effect.")
	}
	return verdict{}
}

func (w *work) neverPaid() bool {
	return w.atStripe(contract.StatusFailed) && w.recorded(idem.Pending, idem.Refused) && !w.record.Unwitnessed
}

// comparePayment reports a refund that the customer does not have.
func (Config) comparePayment(w *work) verdict {
	hasAction := len(w.actions) > 0
	switch {
	case w.atStripe(contract.StatusFailed) && !w.neverPaid() && (hasAction || w.recorded(idem.Succeeded, idem.Reversed)):
		return reversal.because("The refund succeeded, and failed later. The customer does not have the money.")
	case hasAction && !w.actions[0].ReversedAt.IsZero() && w.effect != nil:
		return reversal.because("Chargeless reports a reversal; Stripe shows the refund as %s.", w.effect.Status)
	case w.atStripe(contract.StatusFailed) && !hasAction && w.recorded(idem.Pending, idem.Refused):
		return refundFailed.because("The refund failed at Stripe. The customer was not paid.")
	case w.atStripe(contract.StatusPending) && w.recorded(idem.Succeeded):
		return returned.because("The refund succeeded, and Stripe shows it as waiting again.")
	default:
		return verdict{}
	}
}

// compareTime reports an answer that came late, or has not come.
func (c Config) compareTime(w *work) verdict {
	record := w.record
	age, took := c.Now.Sub(record.ReceivedAt), record.SucceededAt().Sub(record.ReceivedAt)
	switch {
	case w.recorded(idem.Pending) && w.effect != nil && !w.atStripe(contract.StatusPending): // just settled
	case w.recorded(idem.Pending) && age > contract.PollingPeriod && age <= explain.PendingLimit(record):
		return bankPending.because("It was received %s ago, and is not a card refund, so it can take days. Chargeless has given the case to your team.", age.Round(time.Minute))
	case w.recorded(idem.Pending) && age > contract.PollingPeriod, w.recorded(idem.Sent) && record.Stuck(),
		w.recorded(idem.Claimed) && age > c.Machine.Ledger().Config().SendWindow+inFlight: // the watcher should have refused it
		return openTooLong.because("It was received %s ago, and is still %s.", age.Round(time.Minute), record.State)
	case len(w.actions) > 0 && w.actions[0].RevisedFromFailed:
		return revisedFromFailed.because("Chargeless recorded this as failed, and later as executed.")
	case len(w.actions) > 0 || !w.recorded(idem.Succeeded):
	case record.SucceededLate() && !record.SucceededAt().Before(c.Since):
		return lateSuccess.because("It succeeded %s after it was received.", took.Round(time.Minute))
	case age > inFlight && !record.ReceivedAt.Before(c.Since):
		return noEvent.because("It succeeded, and no action.executed has come.")
	}
	return verdict{}
}
