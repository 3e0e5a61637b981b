package inbox

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"
)

// ErrNotFound is Show's answer for an event that the inbox does not hold.
var ErrNotFound = errors.New("the inbox holds no such event: it never arrived, or it has expired")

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
}

func summarize(stored entry, e event) Summary {
	s := Summary{
		ID: stored.eventID, Type: string(e.eventType), ReceivedAt: stored.receivedAt(), OccurredAt: e.when.At,
		CaseNumber: e.caseNumber, TicketNumber: e.ticketNumber, ActionType: string(e.actionType), Code: string(e.code),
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
	oldest, newest := "-", "+"
	if f.Since.UnixMilli() > 0 {
		oldest = strconv.FormatInt(f.Since.UnixMilli(), 10) + "-0"
	}
	if !f.Until.IsZero() {
		newest = "(" + strconv.FormatInt(max(f.Until.UnixMilli(), 1), 10) + "-0"
	}
	listing := Listing{Events: []Summary{}}
	for {
		page, err := in.store.redis.XRevRangeN(ctx, in.store.stream, newest, oldest, pageSize).Result()
		if err != nil {
			return Listing{}, err
		}
		for _, m := range page {
			stored := entryOf(m)
			if len(f.Types) > 0 && !slices.Contains(f.Types, string(stored.eventType)) {
				continue
			}
			if listing.More = f.Limit > 0 && len(listing.Events) == f.Limit; listing.More {
				return listing, nil
			}
			listing.Events = append(listing.Events, summarize(stored, stored.read()))
		}
		if len(page) < pageSize {
			return listing, nil
		}
		newest = "(" + page[len(page)-1].ID
	}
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
