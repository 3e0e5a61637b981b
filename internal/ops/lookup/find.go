package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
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
var ErrQuery = fmt.Errorf("give an email, a ticket, case or order number, a PAY- reference, a Stripe id or an idempotency key, of up to %d characters", maxQuery)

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
	// Customers are those whom Stripe has by the text, whether or not they have operations.
	Customers []string `json:"customers,omitempty"`
	// Links are the Dashboard's pages for the Stripe id or the email itself.
	Links []Link `json:"links"`
}

// Empty reports whether nothing was found.
func (r Result) Empty() bool { return len(r.Operations) == 0 && len(r.Events) == 0 }

// Group is the operations that a search found for one reason.
type Group struct {
	Matched    string
	Operations []Story
}

// Groups keeps apart what a text names in different ways, such as case 57 and ticket 57.
func (r Result) Groups() (groups []Group) {
	for _, s := range r.Operations {
		i := slices.IndexFunc(groups, func(g Group) bool { return g.Matched == s.Matched })
		if i < 0 {
			i, groups = len(groups), append(groups, Group{Matched: s.Matched})
		}
		groups[i].Operations = append(groups[i].Operations, s)
	}
	return groups
}

// Find returns the operations and events that text names. What it cannot ask is
// among the Result's Gaps, so it fails only with ErrQuery.
func (f *Finder) Find(ctx context.Context, text string) (Result, error) {
	text = strings.TrimFunc(text, invisible)
	if termOf(text) == "" || len(text) > maxQuery {
		return Result{}, ErrQuery
	}
	s, q := f.newSearch(), parseQuery(text)
	found := findings{matched: map[string][]string{}}
	if err := s.gather(ctx, text, q, &found); err != nil {
		s.lacks(gapRedis)
	}
	records, events := newestRecords(found.records), newestEvents(found.events)
	result := Result{
		Operations: s.stories(ctx, records[:min(len(records), maxStories)], stripeBudget),
		Events:     describeEvents(events[:min(len(events), maxEvents)]),
		More:       s.more || len(records) > maxStories || len(events) > maxEvents,
		Customers:  found.customers,
		Links:      slices.Compact(f.cfg.Dashboard.links(append(slices.Clone(found.customers), q.bare)...)),
	}
	for i, story := range result.Operations {
		result.Operations[i].Matched = strings.Join(found.matched[story.Key], " and ")
	}
	result.Gaps = append([]string{}, s.gaps...)
	if result.Empty() && len(s.gaps) == 0 {
		result.Reach = s.reach(q.bare, len(found.customers) > 0)
	}
	return result, nil
}

// findings are what a search has found so far.
type findings struct {
	records   []idem.Record
	events    []inbox.Summary
	customers []string
	matched   map[string][]string // why, by idempotency key
}

func (f *findings) add(why string, records []idem.Record, events []inbox.Summary) {
	f.records, f.events = append(f.records, records...), append(f.events, events...)
	for _, r := range records {
		if !slices.Contains(f.matched[r.Key], why) {
			f.matched[r.Key] = append(f.matched[r.Key], why)
		}
	}
}

// lead is one thing that a text may name.
type lead struct {
	why   string
	terms []term
}

// gather follows each reading of a text by itself, so that every result can say why it matched.
func (s *search) gather(ctx context.Context, text string, q query, found *findings) error {
	records, err := s.ledger.Lookup(ctx, []string{text, q.bare, strings.ToLower(q.bare)})
	if errors.Is(err, idem.ErrUnreadable) {
		s.lacks(gapUnreadable)
	} else if err != nil {
		found.customers, _ = s.leads(ctx, q) // Stripe may still have the customer
		return err
	}
	status, err := s.ledger.Status(ctx)
	s.rebuiltAt = status.RebuiltAt
	if err != nil {
		s.lacks(gapNoWrites)
	} else if !status.Complete || status.CatchingUp {
		s.lacks(gapRebuilding)
	}
	records = newestRecords(records)
	found.add("its idempotency key", records, nil)
	if len(records) > 0 && strings.Contains(records[0].Key, ":") {
		// Nothing else is spelled like one of Chargeless's keys.
		found.events, err = s.eventsOf(ctx, records[0])
		return err
	}
	if publicRef.MatchString(q.bare) && q.label != "order" {
		if err := s.followPublicRef(ctx, strings.ToUpper(q.bare), found); err != nil || len(found.events) > 0 {
			return err
		}
	}
	var leads []lead
	found.customers, leads = s.leads(ctx, q)
	for _, l := range leads {
		records, events, err := s.follow(ctx, l.terms)
		if found.add(l.why, records, events); err != nil {
			return err
		}
	}
	return nil
}

func (s *search) leads(ctx context.Context, q query) (customers []string, leads []lead) {
	ctx, cancel := context.WithTimeout(ctx, stripeBudget)
	defer cancel()
	customers, targets := s.askStripe(ctx, q.bare)
	_, guest := s.cfg.Mapping.GuestCharge(q.bare)
	if strings.Contains(q.bare, "@") || stripeID.MatchString(q.bare) || guest {
		return customers, []lead{{q.bare, termsOf(append(targets, q.bare)...)}}
	}
	if q.may("case") {
		leads = append(leads, lead{"case " + q.bare, termsOf("case" + q.bare)})
	}
	if q.may("ticket") { // Chargeless's number or id, or the helpdesk's
		number := strings.TrimPrefix(string(termOf(q.bare)), "ticket")
		leads = append(leads, lead{"ticket " + q.bare, termsOf("ticket" + number)}, lead{whyID(q.bare), termsOf(q.bare, number)})
	}
	if q.may("order") && contract.ValidRef(q.bare) {
		leads = append(leads, lead{"order " + q.bare, termsOf(s.chargesOfOrder(ctx, q.bare)...)})
	}
	if q.label == "" && s.isCustomer(ctx, q.bare) {
		customers = []string{q.bare}
		leads = append(leads, lead{"customer " + q.bare, termsOf(s.targetsOf(ctx, customers)...)})
	}
	return customers, leads
}

func whyID(id string) string {
	if _, err := strconv.ParseUint(id, 10, 64); err == nil {
		return "helpdesk ticket " + id
	}
	return id
}

// follow returns the records and the events that have one of terms, and the records
// that those events speak of.
func (s *search) follow(ctx context.Context, terms []term) (records []idem.Record, events []inbox.Summary, err error) {
	if events, err = s.events(ctx, terms); err != nil {
		return nil, nil, err
	}
	if records, err = s.records(ctx, terms); err != nil {
		return nil, events, err
	}
	near, err := s.recordsNear(ctx, events)
	for _, e := range events {
		records = append(records, subjectsOf(e, near)...)
	}
	return records, events, err
}

// followPublicRef finds every operation of the payment or subscription that Chargeless
// calls ref. Only an event says which that is, and one ticket can be about several.
func (s *search) followPublicRef(ctx context.Context, ref string, found *findings) error {
	events, err := s.events(ctx, termsOf(ref))
	if err != nil {
		return err
	}
	near, err := s.recordsNear(ctx, events)
	if err != nil {
		return err
	}
	kind := map[string]contract.Kind{"PAY": contract.KindRefund, "SUB": contract.KindCancel}[ref[:3]]
	var targets []string
	for _, e := range events {
		// An action that names no target is on its case's.
		if e.ActionType != string(kind) || e.TargetRef != "" && !strings.EqualFold(e.TargetRef, ref) {
			continue
		}
		targets = append(targets, cmp.Or(e.ProviderID, targetOf(e, near)))
	}
	records, err := s.records(ctx, termsOf(targets...))
	found.add(ref, slices.DeleteFunc(records, func(r idem.Record) bool { return !slices.Contains(targets, r.Request.TargetRef) }), events)
	return err
}

func (s *search) records(ctx context.Context, terms []term) ([]idem.Record, error) {
	items, err := s.match(ctx, recordSources, terms)
	records := make([]idem.Record, len(items))
	for i, it := range items {
		records[i] = it.record
	}
	return newestRecords(records), err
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
	return newestEvents(events), err
}

func newestEvents(events []inbox.Summary) []inbox.Summary {
	slices.SortFunc(events, func(a, b inbox.Summary) int {
		return cmp.Or(occurred(b).Compare(occurred(a)), cmp.Compare(a.ID, b.ID))
	})
	return slices.CompactFunc(events, func(a, b inbox.Summary) bool { return a.ID == b.ID })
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
	stories := s.stories(ctx, []idem.Record{r}, stripeBudget)
	return Result{Operations: stories, Events: describeEvents(events), More: s.more, Gaps: s.gaps}, nil
}
