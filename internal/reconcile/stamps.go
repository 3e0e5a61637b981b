package reconcile

import (
	"context"
	"fmt"
	"slices"

	"stripe-provider/contract"
	"stripe-provider/idem"
)

// checkStamps holds each of our refunds and cancellations at Stripe against the ledger.
func (r *run) checkStamps(ctx context.Context) error {
	seen := map[[2]string]bool{}
	for page, err := range r.Account.Stamps(ctx, r.Since) {
		if err != nil {
			return fmt.Errorf("reading Stripe: %w", err)
		}
		// Every later event of a subscription shows its stamp again.
		page = slices.DeleteFunc(page, func(e idem.Effect) bool {
			again := seen[[2]string{e.Key, e.Ref}]
			seen[[2]string{e.Key, e.Ref}] = true
			return again
		})
		keys := make([]string, len(page))
		for i, e := range page {
			keys[i] = e.Key
		}
		records, err := r.Ledger.Lookup(ctx, keys)
		if err != nil {
			return err
		}
		for i, e := range page {
			if err := r.checkStamp(ctx, e, records[i]); err != nil {
				return err
			}
		}
		r.report.Stamps += len(page)
		r.Progress("stamps at Stripe", r.report.Stamps)
	}
	return nil
}

func (r *run) checkStamp(ctx context.Context, e idem.Effect, record idem.Record) error {
	r.stamps[e.Ref], r.records[e.Ref] = e, record
	if amount := e.Request.Amount; e.Request.Kind == contract.KindRefund {
		switch e.Status {
		case contract.StatusSucceeded:
			r.total(amount.Currency).Stripe += amount.AmountMinor
		case contract.StatusPending:
			r.total(amount.Currency).Pending += amount.AmountMinor
		}
	}

	before, detail := r.compare(e, record)
	if before == nil {
		return nil
	}
	found := *before
	if r.Repair && found != contradictedRecord {
		repaired, err := r.Ledger.Observe(ctx, e)
		if err != nil {
			return err
		}
		r.records[e.Ref] = repaired[0]
		if after, still := r.compare(e, repaired[0]); after != nil {
			found, detail = *after, still
		} else {
			found.severity, found.nextStep = Repaired, "None: the record is now "+string(repaired[0].State)+"."
		}
	}
	r.find(found, about(e.Key, e.Request, e.Ref), "%s", detail)
	return nil
}

// compare returns how record disagrees with e, if it does.
func (r *run) compare(e idem.Effect, record idem.Record) (*kind, string) {
	asked := record.Request
	asked.Reason = e.Request.Reason // it can be edited in the Dashboard
	switch failed := e.Status == contract.StatusFailed; {
	case record.State == "" && r.Now.Sub(e.CreatedAt.UTC()) > r.Retention:
		return nil, ""
	case record.State == "":
		return &missingRecord, "Stripe holds this stamp, and the ledger has no record of its key."
	case record.State == idem.Claimed, record.State == idem.Sent:
		if r.Now.Sub(record.ReceivedAt) < inFlight {
			return nil, ""
		}
		return &staleRecord, fmt.Sprintf("It is %s at Stripe, and still %s in the ledger.", e.Status, record.State)
	case record.ProcessorRef != e.Ref && failed:
		return nil, ""
	case record.State == idem.Refused && record.ProcessorRef != e.Ref:
		return &contradictedRecord, fmt.Sprintf("The key was refused (%s), yet it ran at Stripe.", record.Refusal.Code)
	case record.ProcessorRef != e.Ref:
		return &contradictedRecord, "The key's record is of " + record.ProcessorRef + ", so its stamp is on two objects."
	case asked != e.Request:
		return &contradictedRecord, "The key's record has other parameters than its stamp."
	case record.State == idem.Succeeded && failed:
		return &staleRecord, "It has failed at Stripe, and still shows as succeeded in the ledger."
	case record.State == idem.Pending && e.Status != contract.StatusPending && r.Now.Sub(record.ReceivedAt) > inFlight:
		return &staleRecord, fmt.Sprintf("It has %s at Stripe, and is still pending in the ledger.", e.Status)
	default:
		return nil, ""
	}
}
