package inbox

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"strconv"
	"time"

	"stripe-provider/contract"
)

// ErrNotFound is Show's answer for an event that the inbox does not hold.
var ErrNotFound = errors.New("the inbox holds no such event: it never arrived, has expired, or was erased")

// Filter selects events. The zero Filter selects all.
type Filter struct {
	Types []string
	// Since is inclusive and Until is not. Both are times of arrival.
	Since, Until time.Time
	// Limit keeps only so many of the newest.
	Limit int
}

// Summary is an event without its personal data.
type Summary struct {
	ID           string    `json:"id"`
	Type         string    `json:"type"`
	ReceivedAt   time.Time `json:"received_at"`
	OccurredAt   time.Time `json:"occurred_at,omitzero"`
	CaseNumber   int64     `json:"case_number,omitzero"`
	TicketNumber int64     `json:"ticket_number,omitzero"`
	ActionType   string    `json:"action_type,omitzero"`
	Code         string    `json:"code,omitzero"`    // its reason, status, outcome or monitor
	Problem      string    `json:"problem,omitzero"` // why it cannot be processed

	ActionID            string          `json:"action_id,omitzero"`
	TicketID            string          `json:"ticket_id,omitzero"`
	ExternalTicket      string          `json:"external_ticket,omitzero"`       // its id in the merchant's helpdesk
	PublicRefs          []string        `json:"public_refs,omitzero"`           // PAY-… and SUB-…
	ProviderID          string          `json:"provider_id,omitzero"`           // the charge or subscription
	ProviderOperationID string          `json:"provider_operation_id,omitzero"` // the refund
	Amount              *contract.Money `json:"amount,omitzero"`
	// TargetRef is the one of PublicRefs that the action is on.
	TargetRef string `json:"target_public_ref,omitzero"`
	// Cause is the code of why a case was handed off, and CustomersReason of why they asked.
	Cause           string `json:"cause,omitzero"`
	CustomersReason string `json:"customers_reason,omitzero"`
	// Failure is why an action failed.
	Failure string `json:"failure,omitzero"`
	// Actor is who changed a ticket's status: staff, customer or system.
	Actor string `json:"actor,omitzero"`
}

func summarize(stored entry, e event) Summary {
	s := Summary{
		ID: stored.eventID, Type: string(e.eventType), ReceivedAt: stored.receivedAt(), OccurredAt: e.when.At,
		CaseNumber: e.caseNumber, TicketNumber: e.ticketNumber, ActionType: string(e.actionType), Code: string(e.code),
		ActionID: string(e.actionID), TicketID: string(e.ticketID), ExternalTicket: string(e.externalTicket),
		ProviderID: string(e.providerID), ProviderOperationID: string(e.providerOperationID), Amount: e.amount,
	}
	s.TargetRef, s.Actor = string(e.targetRef), string(e.actor)
	s.Cause, s.CustomersReason = string(e.why), string(e.customersReason)
	if e.eventType == actionFailed {
		s.Failure = string(e.cause)
	}
	for _, r := range e.publicRefs {
		if r != "" && !slices.Contains(s.PublicRefs, string(r)) {
			s.PublicRefs = append(s.PublicRefs, string(r))
		}
	}
	if e.problem != nil {
		s.Problem = e.problem.Error()
	}
	return s
}

// Listing is events, newest first.
type Listing struct {
	Events []Summary `json:"events"`
	// More is set if the Limit left some out.
	More bool `json:"more"`
}

// List returns the events that f selects, processed or not.
func (in *Inbox) List(ctx context.Context, f Filter) (Listing, error) {
	to := time.UnixMilli(math.MaxInt64)
	if !f.Until.IsZero() {
		to = f.Until.Add(-time.Millisecond)
	}
	listing := Listing{Events: []Summary{}}
	for e, err := range in.Events(ctx, f.Since, to) {
		if err != nil {
			return Listing{}, err
		}
		if len(f.Types) > 0 && !slices.Contains(f.Types, e.Type) {
			continue
		}
		listing.More = f.Limit > 0 && len(listing.Events) == f.Limit
		if listing.More {
			break
		}
		listing.Events = append(listing.Events, e)
	}
	return listing, nil
}

// Events yields the events that arrived between from and to, both included to
// the millisecond, newest first. It stops after an error.
func (in *Inbox) Events(ctx context.Context, from, to time.Time) iter.Seq2[Summary, error] {
	entryID := func(t time.Time) string { return strconv.FormatInt(max(t.UnixMilli(), 0), 10) }
	return func(yield func(Summary, error) bool) {
		for newest := entryID(to); ; {
			page, err := in.store.redis.XRevRangeN(ctx, in.store.stream, newest, entryID(from), entriesAtOnce).Result()
			if err != nil {
				yield(Summary{}, err)
				return
			}
			for _, m := range page {
				if stored := entryOf(m); !yield(summarize(stored, stored.read()), nil) {
					return
				}
			}
			if len(page) < entriesAtOnce {
				return
			}
			newest = "(" + page[len(page)-1].ID
		}
	}
}

// EventsAfter returns a page of the events that arrived after a cursor, oldest first,
// and the cursor of its last. The empty cursor is before all.
func (in *Inbox) EventsAfter(ctx context.Context, cursor string) (events []Summary, last string, err error) {
	page, err := in.store.redis.XRangeN(ctx, in.store.stream, "("+cmp.Or(cursor, "0-0"), "+", entriesAtOnce).Result()
	for _, m := range page {
		stored := entryOf(m)
		events, last = append(events, summarize(stored, stored.read())), m.ID
	}
	return events, last, err
}

// Detail is one event in full. Its Body can hold personal data.
type Detail struct {
	Summary
	// Current is where the event's subjects stand now.
	Current []Item `json:"current"`
	Body    string `json:"-"`
}

// Show returns the event with the given id, or ErrNotFound.
func (in *Inbox) Show(ctx context.Context, id string) (Detail, error) {
	stored, err := in.store.entryOfEvent(ctx, id)
	if err != nil {
		return Detail{}, err
	}
	if stored.id == "" {
		return Detail{}, ErrNotFound
	}
	e := stored.read()
	states, err := in.store.apply(ctx, e.facts)
	if errors.Is(err, errUnreadableState) {
		e.problem = err
	} else if err != nil {
		return Detail{}, err
	}
	d := Detail{Summary: summarize(stored, e), Current: []Item{}, Body: stored.body}
	for _, s := range states {
		d.Current = append(d.Current, s.item())
	}
	return d, nil
}
