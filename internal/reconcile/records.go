package reconcile

import (
	"context"
	"fmt"
	"slices"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
)

// checkRecords looks for what only the ledger can show.
func (r *run) checkRecords(ctx context.Context) error {
	for _, state := range []idem.State{idem.Claimed, idem.Sent, idem.Pending, idem.Succeeded, idem.Reversed} {
		from := r.Since
		if state.Open() {
			from = time.UnixMilli(0)
		}
		// Up to beyond now, since a repair has just changed some.
		for record, err := range r.Ledger.Records(ctx, state, from, r.Now.AddDate(1, 0, 0)) {
			if err != nil {
				return err
			}
			if err := r.checkRecord(ctx, record); err != nil {
				return fmt.Errorf("reading Stripe: %w", err)
			}
			r.report.Records++
			r.Progress("records in the ledger", r.report.Records)
		}
	}
	return nil
}

func (r *run) checkRecord(ctx context.Context, record idem.Record) error {
	subject, age := about(record.Key, record.Request, record.ProcessorRef), r.Now.Sub(record.ReceivedAt)
	announced := r.announced[record.ProcessorRef]
	switch record.State {
	case idem.Claimed, idem.Sent, idem.Pending:
		if age > askingSpan || record.State != idem.Pending && age > r.SendWindow+inFlight {
			r.find(openTooLong, subject, "It was received %s ago, and is still %s.", age.Round(time.Minute), record.State)
		}
		return nil
	case idem.Reversed:
		if !announced {
			r.find(reversal, subject, "The refund succeeded, and failed on %s.", record.ReversedAt.UTC().Format(time.DateOnly))
		}
		return nil
	}

	// A record restored lately can be of work from before Since.
	recent := !record.ReceivedAt.Before(r.Since)
	if amount := record.Request.Amount; record.Request.Kind == contract.KindRefund && recent {
		r.total(amount.Currency).Ledger += amount.AmountMinor
	}
	switch took := succeededAt(record).Sub(record.ReceivedAt); {
	case announced:
		return nil
	case took > askingSpan:
		r.find(lateSuccess, subject, "It succeeded %s after it was received.", took.Round(time.Minute))
	case recent && age > inFlight:
		r.find(noEvent, subject, "It succeeded, and no action.executed has come.")
	}
	if record.Request.Kind != contract.KindRefund {
		return nil
	}
	_, err := r.refund(ctx, record.ProcessorRef)
	if missing(err) {
		r.find(notAtStripe, subject, "The ledger answered succeeded, and Stripe has no such refund.")
		return nil
	}
	return err
}

// succeededAt is when Chargeless could first have been told of the success. A
// restored record that begins as succeeded does not know, and assumes at once.
func succeededAt(record idem.Record) time.Time {
	if i := slices.IndexFunc(record.Steps, func(s idem.Step) bool { return s.State == idem.Succeeded }); i > 0 {
		return record.Steps[i].At
	}
	return record.ReceivedAt
}
