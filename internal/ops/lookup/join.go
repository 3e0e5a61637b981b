package lookup

import (
	"context"
	"slices"
	"strings"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
)

// No event holds an idempotency key, so events and records are joined by what they share.

// recordsNear returns the records that share an id with one of the newest events.
func (s *search) recordsNear(ctx context.Context, events []inbox.Summary) ([]idem.Record, error) {
	var ids []string
	for _, e := range events[:min(len(events), maxEvents)] {
		ids = append(ids, e.ProviderOperationID, e.ProviderID, e.TicketID, e.ActionID)
	}
	return s.records(ctx, termsOf(ids...))
}

// eventsOf returns the events about r, newest first.
func (s *search) eventsOf(ctx context.Context, r idem.Record) ([]inbox.Summary, error) {
	events, err := s.events(ctx, termsOf(r.ProcessorRef, r.Request.TargetRef, contract.TicketOfKey(r.Key), contract.ActionOfKey(r.Key)))
	knowsAction := slices.ContainsFunc(events, func(e inbox.Summary) bool { return sameAction(e, r) })
	return slices.DeleteFunc(events, func(e inbox.Summary) bool {
		if knowsAction && e.ActionID != "" {
			return !sameAction(e, r)
		}
		return !concerns(e, r)
	}), err
}

func sameAction(e inbox.Summary, r idem.Record) bool {
	return e.ActionID != "" && strings.EqualFold(e.ActionID, contract.ActionOfKey(r.Key))
}

// subjectsOf returns those of records that e is about.
func subjectsOf(e inbox.Summary, records []idem.Record) []idem.Record {
	if i := slices.IndexFunc(records, func(r idem.Record) bool { return sameAction(e, r) }); i >= 0 {
		return records[i : i+1]
	}
	return slices.DeleteFunc(slices.Clone(records), func(r idem.Record) bool { return !concerns(e, r) })
}

// concerns reports whether e can be about r. An event that reports an outcome names
// the refund, or else the target. Any other has only the ticket in common with a key.
func concerns(e inbox.Summary, r idem.Record) bool {
	switch {
	case e.ProviderID == "":
		return e.TicketID != "" && strings.EqualFold(e.TicketID, contract.TicketOfKey(r.Key))
	case e.ActionType == string(contract.KindRefund) && e.ProviderOperationID != "":
		return e.ProviderOperationID == r.ProcessorRef
	default:
		// Only work begun shortly before will do: a subscription can be cancelled twice.
		return e.ProviderID == r.Request.TargetRef && r.ProcessorRef != "" && e.ActionType == string(r.Request.Kind) &&
			occurred(e).Sub(r.ReceivedAt).Abs() <= inbox.ReportSpan
	}
}

// targetOf returns the charge or subscription of e's action, or "" if that is not
// certain. Where only the ticket joins them, the action must have failed, and the
// ticket must have one target on which such a request did not go through.
func targetOf(e inbox.Summary, records []idem.Record) string {
	var targets []string
	for _, r := range subjectsOf(e, records) {
		alike := e.ActionType == string(r.Request.Kind) && (e.Amount == nil || *e.Amount == r.Request.Amount)
		failed := e.Type == "action.failed" && alike && (r.State != idem.Succeeded || r.SucceededLate())
		if (sameAction(e, r) || failed) && !slices.Contains(targets, r.Request.TargetRef) {
			targets = append(targets, r.Request.TargetRef)
		}
	}
	if len(targets) != 1 {
		return ""
	}
	return targets[0]
}
