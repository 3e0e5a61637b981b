package reconcile

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
	"stripe-provider/mapping"
)

func (r *run) readActions(ctx context.Context) error {
	unread, err := r.Inbox.Actions(ctx, r.Since, func(a inbox.Action) error {
		switch {
		case a.ExecutedAt.IsZero():
		case r.ours(a):
			r.actions = append(r.actions, a)
			r.Progress("actions from Chargeless", len(r.actions))
		default:
			r.report.Skipped++
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("reading the events inbox: %w", err)
	}
	if unread > 0 {
		return fmt.Errorf("%d events are not processed yet: let `serve` catch up, then run this again", unread)
	}
	r.report.Actions = len(r.actions)
	return nil
}

// ours leaves out dispute actions, and those of other payment connections.
func (r *run) ours(a inbox.Action) bool {
	if kind := contract.Kind(a.Type); kind != contract.KindRefund && kind != contract.KindCancel {
		return false
	}
	if r.ConnectionID != "" {
		return strings.EqualFold(a.ConnectionID, r.ConnectionID)
	}
	return slices.ContainsFunc([]string{"ch_", "py_", "sub_"}, func(prefix string) bool { return strings.HasPrefix(a.ProviderID, prefix) })
}

// checkActions holds each action that Chargeless believes executed against Stripe.
func (r *run) checkActions(ctx context.Context) error {
	for i, a := range r.actions {
		subject := Finding{ActionID: a.ID, CaseNumber: a.CaseNumber, TargetRef: a.ProviderID, Amount: a.Amount}
		check := r.checkCancellation
		if contract.Kind(a.Type) == contract.KindRefund {
			check = r.checkRefund
		}
		if err := check(ctx, a, &subject); err != nil {
			return fmt.Errorf("reading Stripe: %w", err)
		}
		if a.RevisedFromFailed {
			r.find(revisedFromFailed, subject, "Chargeless recorded this as failed, and later as executed.")
		}
		r.Progress("actions compared", i+1)
	}
	return nil
}

func (r *run) checkCancellation(ctx context.Context, a inbox.Action, subject *Finding) error {
	r.announced[a.ProviderID] = true
	if e, ok := r.stamps[a.ProviderID]; ok {
		subject.Key = e.Key
		return nil
	}
	stamps, canceled, err := r.Account.Cancellations(ctx, a.ProviderID)
	switch {
	case missing(err):
		r.find(notAtStripe, *subject, "Stripe has no such subscription.")
	case err != nil:
		return err
	case len(stamps) == 0 && !canceled:
		r.find(notAtStripe, *subject, "The subscription is running, and shows no cancellation of ours.")
	}
	return nil
}

func (r *run) checkRefund(ctx context.Context, a inbox.Action, subject *Finding) error {
	if a.Amount != nil && a.ReversedAt.IsZero() {
		r.total(a.Amount.Currency).Chargeless += a.Amount.AmountMinor
	}
	subject.RefundRef = r.refundRef(a)
	r.announced[subject.RefundRef] = true
	e, err := r.refund(ctx, subject.RefundRef)
	if missing(err) {
		r.find(notAtStripe, *subject, "Stripe has no such refund.")
		return nil
	}
	if err != nil {
		return err
	}
	subject.Key = e.Key

	record := r.records[e.Ref]
	switch {
	case e.Request.TargetRef != a.ProviderID:
		r.find(notAtStripe, *subject, "At Stripe this refund is of another charge, %s.", e.Request.TargetRef)
	case a.Amount != nil && *a.Amount != e.Request.Amount:
		r.find(amountDiffers, *subject, "Stripe refunded %s.", mapping.FormatMoney(e.Request.Amount))
	case record.State == idem.Pending && e.Status == contract.StatusPending:
		r.find(notAtStripe, *subject, "The refund has not taken effect: it is still pending.")
	case record.State == idem.Refused && !record.Unwitnessed && e.Status == contract.StatusFailed && a.ReversedAt.IsZero():
		r.find(notAtStripe, *subject, "The refund failed without ever taking effect.")
	case e.Status == contract.StatusFailed:
		r.find(reversal, *subject, "The refund succeeded, and failed later.")
	case !a.ReversedAt.IsZero():
		r.find(reversal, *subject, "Chargeless reports a reversal; Stripe shows the refund as %s.", e.Status)
	}
	return nil
}

// refundRef falls back on the charge and the amount when an event has no
// provider_operation_id.
func (r *run) refundRef(a inbox.Action) string {
	if a.ProviderOperationID != "" || a.Amount == nil {
		return a.ProviderOperationID
	}
	for ref, e := range r.stamps {
		if e.Request.TargetRef == a.ProviderID && e.Request.Amount == *a.Amount && !r.announced[ref] {
			return ref
		}
	}
	return ""
}

// refund reads a refund afresh if it is older than Since, or has lost its stamp.
func (r *run) refund(ctx context.Context, ref string) (idem.Effect, error) {
	if e, ok := r.stamps[ref]; ok {
		return e, nil
	}
	return r.Account.Refund(ctx, ref)
}
