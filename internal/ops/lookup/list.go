package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"stripe-provider/idem"
)

// Filter selects records by state, and by idem.Record.Since.
type Filter struct {
	States []idem.State
	// From and To are included. A zero one is no bound.
	From, To time.Time
	// After continues a list: it is the last key listed, and To is then its time.
	After string
	Limit int // 0 is all
}

// ParseStates reads the names of states, where "open" stands for three. No
// names are all the states.
func ParseStates(names ...string) ([]idem.State, error) {
	wanted := map[idem.State]bool{}
	for _, name := range names {
		state := idem.State(strings.ToLower(strings.TrimSpace(name)))
		wanted[state] = true
		if state != "open" && !slices.Contains(idem.States(), state) {
			return nil, fmt.Errorf("%q is not a state: use open, or one of %v", name, idem.States())
		}
	}
	return slices.DeleteFunc(idem.States(), func(s idem.State) bool {
		return len(names) > 0 && !wanted[s] && (!wanted["open"] || !s.Open())
	}), nil
}

// List returns the records that filter selects, newest first, and whether there
// are more. Beside idem.ErrUnreadable it still returns those that it could read.
func (f *Finder) List(ctx context.Context, filter Filter) (records []idem.Record, more bool, unreadable error) {
	if filter.To.IsZero() {
		filter.To = f.endOfTime()
	}
	for _, state := range filter.States {
		n := 0
		for r, err := range f.ledger.Records(ctx, state, filter.From, filter.To) {
			switch {
			case errors.Is(err, idem.ErrUnreadable):
				unreadable = err
			case err != nil:
				return nil, false, err
			case filter.After == "" || r.Since().Before(filter.To) || r.Key < filter.After:
				records, n = append(records, r), n+1
			}
			if filter.Limit > 0 && n > filter.Limit { // one more shows that there are more
				break
			}
		}
	}
	// Redis's own order, so that a list can go on from any key.
	slices.SortFunc(records, func(a, b idem.Record) int { return cmp.Or(b.Since().Compare(a.Since()), cmp.Compare(b.Key, a.Key)) })
	more = filter.Limit > 0 && len(records) > filter.Limit
	if more {
		records = records[:filter.Limit]
	}
	return records, more, unreadable
}

// Count returns how many keys of each state are between from and to, as in Filter.
func (f *Finder) Count(ctx context.Context, from, to time.Time) (map[idem.State]int64, error) {
	if to.IsZero() {
		to = f.endOfTime()
	}
	counts := map[idem.State]int64{}
	for _, state := range idem.States() {
		n, err := f.ledger.Counts(ctx, state, from, to.Add(time.Millisecond))
		if err != nil {
			return nil, err
		}
		counts[state] = n[0]
	}
	return counts, nil
}
