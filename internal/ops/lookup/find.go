package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
)

const (
	// maxStories bounds the calls to Stripe for one answer.
	maxStories = 20
	maxEvents  = 50
	// maxQuery is well over the longest key or email address.
	maxQuery = 500
)

// ErrQuery means that the text cannot name anything.
var ErrQuery = fmt.Errorf("give an email, a ticket or case number, a PAY- reference, a Stripe id or an idempotency key, of up to %d characters", maxQuery)

// Result is what a text names.
type Result struct {
	Operations []Story `json:"operations"` // newest first
	Events     []Event `json:"events"`     // newest first
	// More means that only the newest matches are here.
	More bool `json:"more"`
	// Gaps says which sources could not be asked or have not caught up. Only with
	// none does an empty Result mean that there is nothing within Reach.
	Gaps []string `json:"gaps"`
	// Reach says, of an empty Result with no Gaps, what the sources do not hold.
	Reach []string `json:"reach,omitempty"`
	// Links are the Dashboard's pages for the Stripe id or the email itself.
	Links []Link `json:"links"`
}

// Empty reports whether nothing was found.
func (r Result) Empty() bool { return len(r.Operations) == 0 && len(r.Events) == 0 }

// Find returns the operations and events that text names. What it cannot ask is
// among the Result's Gaps, so it fails only with ErrQuery.
func (f *Finder) Find(ctx context.Context, text string) (Result, error) {
	text = strings.TrimFunc(text, invisible)
	if termOf(text) == "" || len(text) > maxQuery {
		return Result{}, ErrQuery
	}
	s, bare := f.newSearch(), bareText(text)
	customers, targets := s.askStripe(ctx, bare)
	terms := append(queryTerms(bare), termsOf(targets...)...)
	records, events, err := s.gather(ctx, []string{text, bare, strings.ToLower(bare)}, terms)
	if err != nil {
		s.lacks(gapRedis)
	}
	result := Result{
		Operations: s.stories(ctx, records[:min(len(records), maxStories)]),
		Events:     describeEvents(events[:min(len(events), maxEvents)]),
		More:       s.more || len(records) > maxStories || len(events) > maxEvents,
		Links:      f.cfg.Dashboard.links(append(customers, bare)...),
	}
	result.Gaps = append([]string{}, s.gaps...)
	if result.Empty() && len(s.gaps) == 0 {
		result.Reach = s.reach(bare)
	}
	return result, nil
}

// bareText undoes what copying adds: line breaks, quotes, and the wrapping of an address.
func bareText(text string) string {
	if _, address, found := strings.Cut(text, "<"); found && strings.Contains(address, "@") {
		text = address
	}
	text = strings.Join(strings.FieldsFunc(text, invisible), "")
	return strings.TrimPrefix(strings.Trim(text, "<>\"'`.,;"), "mailto:")
}

// queryTerms reads a bare number as a case's, a ticket's or a helpdesk's, and
// "ticket 57" as either kind of ticket.
func queryTerms(bare string) []term {
	t := string(termOf(bare))
	return termsOf(t, "case"+t, "ticket"+t, strings.TrimPrefix(t, "ticket"))
}

// gather returns the records and the events that have one of keys or terms, and
// the records that those events speak of.
func (s *search) gather(ctx context.Context, keys []string, terms []term) ([]idem.Record, []inbox.Summary, error) {
	records, err := s.ledger.Lookup(ctx, keys)
	if errors.Is(err, idem.ErrUnreadable) {
		s.lacks(gapUnreadable)
	} else if err != nil {
		return nil, nil, err
	}
	status, err := s.ledger.Status(ctx)
	s.rebuiltAt = status.RebuiltAt
	if err != nil {
		s.lacks(gapNoWrites)
	} else if !status.Complete || status.CatchingUp {
		s.lacks(gapRebuilding)
	}
	records = newestRecords(records)
	if len(records) > 0 && strings.Contains(records[0].Key, ":") {
		// Nothing else is spelled like one of Chargeless's keys.
		events, err := s.eventsOf(ctx, records[0])
		return records, events, err
	}

	events, err := s.events(ctx, terms)
	if err != nil {
		return records, nil, err
	}
	var mentioned []string
	for _, e := range events[:min(len(events), maxEvents)] {
		mentioned = append(mentioned, e.ProviderOperationID, e.ProviderID, e.TicketID)
	}
	items, err := s.match(ctx, recordSources, append(termsOf(mentioned...), terms...))
	for _, it := range items {
		named := slices.ContainsFunc(it.terms, func(t term) bool { return slices.Contains(terms, t) })
		if named || slices.ContainsFunc(events, func(e inbox.Summary) bool { return concerns(e, it.record) }) {
			records = append(records, it.record)
		}
	}
	return newestRecords(records), events, err
}

// newestRecords orders records, and keeps the latest reading of each key.
func newestRecords(records []idem.Record) []idem.Record {
	records = slices.DeleteFunc(records, func(r idem.Record) bool { return r.State == "" })
	slices.SortFunc(records, func(a, b idem.Record) int {
		return cmp.Or(b.ReceivedAt.Compare(a.ReceivedAt), cmp.Compare(a.Key, b.Key), b.UpdatedAt.Compare(a.UpdatedAt))
	})
	return slices.CompactFunc(records, func(a, b idem.Record) bool { return a.Key == b.Key })
}

// events returns those that have any of terms, newest first.
func (s *search) events(ctx context.Context, terms []term) ([]inbox.Summary, error) {
	items, err := s.match(ctx, eventSources, terms)
	events := make([]inbox.Summary, len(items))
	for i, it := range items {
		events[i] = it.event
	}
	slices.SortFunc(events, func(a, b inbox.Summary) int {
		return cmp.Or(occurred(b).Compare(occurred(a)), cmp.Compare(a.ID, b.ID))
	})
	return slices.CompactFunc(events, func(a, b inbox.Summary) bool { return a.ID == b.ID }), err
}

func (s *search) eventsOf(ctx context.Context, r idem.Record) ([]inbox.Summary, error) {
	events, err := s.events(ctx, termsOf(r.ProcessorRef, r.Request.TargetRef, TicketID(r.Key)))
	return slices.DeleteFunc(events, func(e inbox.Summary) bool { return !concerns(e, r) }), err
}

// concerns reports whether e is about r. An event that reports an outcome names
// the refund, or else the target. Any other, such as a failed action, has only
// the ticket in common with a key.
func concerns(e inbox.Summary, r idem.Record) bool {
	switch {
	case e.ProviderID == "":
		return e.TicketID != "" && strings.EqualFold(e.TicketID, TicketID(r.Key))
	case e.ActionType == string(contract.KindRefund) && e.ProviderOperationID != "":
		return e.ProviderOperationID == r.ProcessorRef
	default:
		// Only work begun shortly before will do: a subscription can be cancelled twice.
		return e.ProviderID == r.Request.TargetRef && r.ProcessorRef != "" && e.ActionType == string(r.Request.Kind) &&
			occurred(e).Sub(r.ReceivedAt).Abs() <= inbox.ReportSpan
	}
}

// Operation returns the Result for exactly one key. Its Operations are empty if
// the ledger has no such key. Unlike the contract's get_operation, it never takes
// an open key up.
func (f *Finder) Operation(ctx context.Context, key string) (Result, error) {
	r, err := f.ledger.Get(ctx, key)
	if err != nil || r.State == "" {
		return Result{}, err
	}
	s := f.newSearch()
	events, err := s.eventsOf(ctx, r)
	if err != nil {
		s.lacks(gapRedis)
	}
	stories := s.stories(ctx, []idem.Record{r})
	return Result{Operations: stories, Events: describeEvents(events), More: s.more, Gaps: s.gaps}, nil
}
