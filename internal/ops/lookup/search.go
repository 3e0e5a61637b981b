package lookup

import (
	"context"
	"errors"
	"slices"
	"time"

	"stripe-provider/idem"
)

const (
	// directRead is how many of a source's newest items a search reads itself,
	// which covers the time since the index's last pass. With the one that shows
	// that there are more, it is one page of the ledger.
	directRead = 199
	// searchCatchUp is how many items a search indexes when the index is behind.
	searchCatchUp = 500
	// maxHints bounds the items that one search reads through the index.
	maxHints = 60
)

// What an answer can lack.
const (
	gapRedis      = "Redis cannot be reached, so the ledger and Chargeless's events could not be asked."
	gapRebuilding = "The ledger is being rebuilt or checked against Stripe, so operations may be missing."
	gapNoWrites   = "Redis takes no writes, so the ledger may be out of date."
	gapIndex      = "The search index has not caught up, so older operations and events may be missing. A running server catches up by itself."
	gapUnreadable = "Some records cannot be read by this release, and were left out."
)

// search is the work of one question. It reads the newest items of a source
// once, however many rounds of terms the question takes.
type search struct {
	*Finder
	newest map[source]newest
	gaps   []string
	more   bool // some matches were left out
	// rebuiltAt is the ledger's, once gather has read it.
	rebuiltAt time.Time
}

type newest struct {
	items []item
	all   bool
}

func (f *Finder) newSearch() *search { return &search{Finder: f, newest: map[source]newest{}} }

func (s *search) lacks(gap string) {
	if !slices.Contains(s.gaps, gap) {
		s.gaps = append(s.gaps, gap)
	}
}

// match returns the items of sources that have any of terms. One can come twice.
func (s *search) match(ctx context.Context, sources []source, terms []term) ([]item, error) {
	if len(terms) == 0 {
		return nil, nil
	}
	var (
		candidates []item
		all        = true
	)
	for _, from := range sources {
		n, err := s.readNewest(ctx, from)
		if err != nil {
			return nil, err
		}
		candidates, all = append(candidates, n.items...), all && n.all
	}
	if !all {
		indexed, err := s.readIndexed(ctx, sources, terms)
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, indexed...)
	}
	return slices.DeleteFunc(candidates, func(it item) bool {
		return !slices.ContainsFunc(it.terms, func(t term) bool { return slices.Contains(terms, t) })
	}), nil
}

// readNewest also sees to it that the index covers the rest, or notes the gap.
func (s *search) readNewest(ctx context.Context, from source) (newest, error) {
	if n, known := s.newest[from]; known {
		return n, nil
	}
	items, err := s.read(ctx, from, startOfTime, s.endOfTime())
	if err != nil {
		return newest{}, err
	}
	n := newest{items, len(items) <= directRead}
	s.newest[from] = n
	if n.all {
		return n, nil
	}
	c, _, err := s.cursor(ctx, from)
	if err != nil {
		return newest{}, err
	}
	if reached := items[len(items)-1].at; time.UnixMilli(c.done).Before(reached) {
		// A Redis that takes no writes can still be searched as far as it is indexed.
		if done, _ := s.catchUp(ctx, from, searchCatchUp); done.Before(reached) {
			s.lacks(gapIndex)
		}
	}
	return n, nil
}

func (s *search) readIndexed(ctx context.Context, sources []source, terms []term) ([]item, error) {
	hints, more, err := s.hints(ctx, terms)
	if err != nil {
		return nil, err
	}
	hints = slices.DeleteFunc(hints, func(h hint) bool {
		return !slices.ContainsFunc(sources, func(from source) bool { return from.group == h.group })
	})
	s.more = s.more || more || len(hints) > maxHints
	var items []item
	for _, h := range hints[:min(len(hints), maxHints)] {
		for _, from := range sources {
			if from.group != h.group {
				continue
			}
			found, err := s.read(ctx, from, time.UnixMilli(h.at), time.UnixMilli(h.at))
			if err != nil {
				return nil, err
			}
			items, s.more = append(items, found...), s.more || len(found) > directRead
		}
	}
	return items, nil
}

// read returns the newest items between two times, and at most one more than directRead.
func (s *search) read(ctx context.Context, from source, oldest, newest time.Time) ([]item, error) {
	var items []item
	for it, err := range s.items(ctx, from, oldest, newest) {
		if errors.Is(err, idem.ErrUnreadable) {
			s.lacks(gapUnreadable)
			continue
		}
		if err != nil {
			return nil, err
		}
		items = append(items, it)
		if len(items) > directRead {
			break
		}
	}
	return items, nil
}
