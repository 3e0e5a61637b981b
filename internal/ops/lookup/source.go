package lookup

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
)

// A term is an id or a number in the one spelling that is indexed and compared.
type term string

// termOf drops capitals, spaces, invisible characters and the # of a number.
func termOf(text string) term {
	return term(strings.Map(func(r rune) rune {
		if invisible(r) || r == '#' {
			return -1
		}
		return unicode.ToLower(r)
	}, text))
}

func invisible(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

// termsOf leaves out the empty and the repeated.
func termsOf(texts ...string) []term {
	var terms []term
	for _, text := range texts {
		if t := termOf(text); t != "" && !slices.Contains(terms, t) {
			terms = append(terms, t)
		}
	}
	return terms
}

// item is a record or an event.
type item struct {
	at     time.Time // by which its source lists it
	terms  []term
	record idem.Record
	event  inbox.Summary
}

func recordItem(r idem.Record) item {
	// A chat's key has only its action in common with an event.
	joinsEvents := cmp.Or(contract.TicketOfKey(r.Key), contract.ActionOfKey(r.Key))
	return item{at: r.Since(), record: r, terms: termsOf(r.ProcessorRef, r.Request.TargetRef, joinsEvents, r.ExternalTicket)}
}

func eventItem(e inbox.Summary) item {
	ids := []string{
		numbered("case", e.CaseNumber), numbered("ticket", e.TicketNumber),
		e.TicketID, e.ExternalTicket, e.ProviderID, e.ProviderOperationID, e.ActionID,
	}
	return item{at: e.ReceivedAt, event: e, terms: termsOf(append(ids, e.PublicRefs...)...)}
}

func numbered(what string, n int64) string {
	if n == 0 {
		return ""
	}
	return what + strconv.FormatInt(n, 10)
}

// A source lists items by time: it is the keys in one state, or the events.
// Items join at the newest end, except in an open state, which a key can enter
// long after the receipt by which it is listed.
type source struct {
	state idem.State // empty for the events
	// group is stored in the index. The open states share one, since a key keeps
	// its time as it moves between them.
	group byte
}

var (
	// In the order in which keys move, so that reading them in turn misses none.
	recordSources = []source{
		{idem.Claimed, 'o'}, {idem.Sent, 'o'}, {idem.Pending, 'o'},
		{idem.Succeeded, 's'}, {idem.Refused, 'f'}, {idem.Reversed, 'r'},
	}
	eventSources = []source{{group: 'e'}}
)

// name is that of s's cursor. Its number rises when items get a new term, so that
// the old ones are indexed again, and an earlier release keeps its own cursor.
func (s source) name() string { return cmp.Or(string(s.state), "events") + ":2" }

// items yields the items of s between from and to, both included, newest first.
// It goes on past idem.ErrUnreadable, and stops at any other error.
func (f *Finder) items(ctx context.Context, s source, from, to time.Time) iter.Seq2[item, error] {
	if s.state == "" {
		return itemsOf(f.inbox.Events(ctx, from, to), eventItem)
	}
	return itemsOf(f.ledger.Records(ctx, s.state, from, to), recordItem)
}

func itemsOf[T any](values iter.Seq2[T, error], toItem func(T) item) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		for value, err := range values {
			if !yield(toItem(value), err) {
				return
			}
		}
	}
}
