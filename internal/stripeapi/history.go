package stripeapi

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/stripe/stripe-go/v79"
	"golang.org/x/sync/errgroup"

	"stripe-provider/internal/parallel"
)

// Scan reads all of s in few rounds. A page says how much time 100 items cover, so
// the ranges of created that follow it can be cut to under a page each and read
// side by side. The last range takes all that is left, which steps over any gap, and
// one that overflows is cut in turn.
//
// visit is called with each page, side by side too. Items of one second reach it in
// Stripe's order, and others in none.
func (l List[T]) Scan(ctx context.Context, s Span, visit func([]*T) error) error {
	return l.newScan(visit).read(ctx, s, split{})
}

// History reads the whole list, newest first, or fails with ErrTooLong.
func (l List[T]) History(ctx context.Context) ([]*T, error) {
	return l.collect(func(*T) bool { return true }, func(sc *scan[T]) error { return sc.read(ctx, Span{}, split{}) })
}

// Rest is History for a caller that has read the first page. If the list is
// expected to begin at a time, the second round is spread back to it; 0 is unknown.
func (l List[T]) Rest(ctx context.Context, first Page[T], begins int64) ([]*T, error) {
	return l.collect(func(*T) bool { return true }, func(sc *scan[T]) error {
		if err := sc.visit(first.Data); err != nil {
			return err
		}
		return sc.readAll(ctx, sc.plan(Span{}, first, split{begins: begins}))
	})
}

// collect returns the items of a scan that are to be kept, newest first.
func (l List[T]) collect(keep func(*T) bool, run func(*scan[T]) error) (items []*T, _ error) {
	var (
		mu   sync.Mutex
		read int
	)
	if err := run(l.newScan(func(page []*T) error {
		mu.Lock()
		defer mu.Unlock()
		for _, item := range page {
			if keep(item) {
				items = append(items, item)
			}
		}
		if read += len(page); read > MaxHistory {
			return ErrTooLong
		}
		return nil
	})); err != nil {
		return nil, err
	}
	slices.SortStableFunc(items, func(a, b *T) int {
		_, createdA := l.identify(a)
		_, createdB := l.identify(b)
		return cmp.Compare(createdB, createdA)
	})
	return items, nil
}

// errOverflow ends a round as soon as one of its ranges has more than a page.
var errOverflow = errors.New("a range has more than a page")

// OneMoreRound returns the whole list if one round after its first page, which
// must have more, reaches the end.
func (l List[T]) OneMoreRound(ctx context.Context, first Page[T]) (items []*T, whole bool, err error) {
	step := l.step(Span{}, first)
	if step == 1 {
		return nil, false, nil // a batch, which ranges of whole seconds cannot split
	}
	ranges := l.rangesAfter(first, 0, step, firstRanges+1)
	// A short page comes back sooner, and so leaves a long list's caller more time.
	ranges[len(ranges)-1].Limit = PageSize / 4
	rest, err := parallel.Concat(ctx, ranges, func(ctx context.Context, r Span) ([]*T, error) {
		p, err := l.Page(ctx, r)
		if err == nil && p.HasMore {
			err = errOverflow
		}
		return p.Data, err
	})
	if errors.Is(err, errOverflow) {
		return nil, false, nil
	}
	return slices.Concat(first.Data, rest), err == nil, err
}

const (
	// firstRanges is few, since most histories end soon. Each round has as many more.
	firstRanges = 3
	// maxRanges bounds the pages that one scan reads, and holds in memory, at a time.
	maxRanges = 16
)

// split is how a range was made.
type split struct {
	rounds int   // that came before it
	step   int64 // the seconds in each range of its round
	begins int64 // see Rest
}

// round is ranges that are read side by side.
type round struct {
	ranges []Span
	split
}

type scan[T any] struct {
	List[T]
	visit func([]*T) error
	room  chan struct{}
}

func (l List[T]) newScan(visit func([]*T) error) *scan[T] {
	return &scan[T]{l, visit, make(chan struct{}, maxRanges)}
}

func (sc *scan[T]) read(ctx context.Context, s Span, parent split) error {
	next, err := sc.readPage(ctx, s, parent)
	if err != nil {
		return err
	}
	return sc.readAll(ctx, next)
}

// readPage visits the first page of s, and returns the rest.
func (sc *scan[T]) readPage(ctx context.Context, s Span, parent split) (round, error) {
	sc.room <- struct{}{}
	defer func() { <-sc.room }()
	p, err := sc.Page(ctx, s)
	if err != nil {
		return round{}, err
	}
	next := sc.plan(s, p, parent)
	if p.HasMore && next.ranges[0].After == s.After {
		return round{}, ErrNoProgress
	}
	return next, sc.visit(p.Data)
}

func (sc *scan[T]) readAll(ctx context.Context, r round) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range r.ranges {
		group.Go(func() error { return parallel.RecoverPanic(func() error { return sc.read(ctx, s, r.split) }) })
	}
	return group.Wait()
}

// plan cuts up the rest of s, whose first page is p.
func (l List[T]) plan(s Span, p Page[T], parent split) round {
	if !p.HasMore {
		return round{}
	}
	step, most := l.step(s, p), min(firstRanges*(parent.rounds+1), parallel.Limit)
	if s.From == 0 {
		step = max(step, parent.step) // this page may be a burst, and empty ranges waste calls
	} else if step > 1 { // its end is known, so no range is wasted on the time before that
		step, most = step*5/6, maxRanges
	}
	if _, oldest := l.identify(p.Oldest()); 0 < parent.begins && parent.begins < oldest {
		left := oldest - parent.begins
		step = max(step, left/parallel.Limit+1)
		most = int(left/step) + 1
	}
	return round{l.rangesAfter(p, s.From, step, most), split{rounds: parent.rounds + 1, step: step}}
}

// step is the seconds that should hold a little under a page, going by page p of
// s. An overflow costs a round.
func (l List[T]) step(s Span, p Page[T]) int64 {
	_, oldest := l.identify(p.Oldest())
	_, newest := l.identify(p.Data[0])
	return max(1, (cmp.Or(s.To, newest)-oldest)*85/100)
}

// rangesAfter cuts what follows p, back to from, into at most so many ranges.
func (l List[T]) rangesAfter(p Page[T], from, step int64, most int) []Span {
	last, oldest := l.identify(p.Oldest())
	return Span{From: from, To: oldest, After: last}.Cut(step, most)
}

// Cut divides s, newest first, into at most so many ranges of step seconds, which can be
// read side by side. The last takes all that is left.
func (s Span) Cut(step int64, most int) []Span {
	ranges := []Span{{To: s.To, After: s.After}}
	for to := s.To - step; len(ranges) < most && to >= max(s.From, 1); to -= step {
		ranges[len(ranges)-1].From = to + 1
		ranges = append(ranges, Span{To: to})
	}
	ranges[len(ranges)-1].From = s.From
	return ranges
}

// RefundsSince returns a customer's refunds since a time, with their charges.
func (c *Client) RefundsSince(ctx context.Context, customer string, since int64) ([]*stripe.Refund, error) {
	return ofCustomer(ctx, c.Refunds("", "data.charge.balance_transaction", ExpandFailure), customer, since, func(r *stripe.Refund) *stripe.Charge { return r.Charge })
}

// DisputesSince returns a customer's disputes since a time, with their charges.
func (c *Client) DisputesSince(ctx context.Context, customer string, since int64) ([]*stripe.Dispute, error) {
	return ofCustomer(ctx, c.Disputes("", "data.charge"), customer, since, func(d *stripe.Dispute) *stripe.Charge { return d.Charge })
}

// ofCustomer reads a list of the whole account, which Stripe cannot filter by
// customer. Other people's charges are let go page by page, to save memory.
func ofCustomer[T any](ctx context.Context, all List[T], customer string, since int64, chargeOf func(*T) *stripe.Charge) ([]*T, error) {
	own := func(item *T) bool {
		c := chargeOf(item)
		return c != nil && c.Customer != nil && c.Customer.ID == customer
	}
	return all.collect(own, func(sc *scan[T]) error { return sc.read(ctx, Span{From: since}, split{}) })
}
