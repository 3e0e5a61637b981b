package stripeadapter

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stripe/stripe-go/v79"
	"golang.org/x/sync/errgroup"

	"stripe-provider/contract"
)

const (
	pageSize = 100 // Stripe's most
	// maxHistory is about what the default live rate limit lets one read list
	// in its time.
	maxHistory = 5000
	// maxParallel bounds the calls that one step of a read makes side by side.
	maxParallel = 10
)

var errTooLong = contract.Errorf(contract.Unavailable,
	"This needs more than %d records from Stripe, too many to read in time. A person must handle it.", maxHistory)

// page is one page of a list, newest first, or of a search. stripe-go's
// iterators are not used: they show a failed page as the end of the list.
type page[T any] struct {
	stripe.APIResource
	Data     []*T   `json:"data"`
	HasMore  bool   `json:"has_more"`
	NextPage string `json:"next_page"`
}

func (p page[T]) oldest() *T { return p.Data[len(p.Data)-1] }

func fetchPage[T any](a *Account, path string, params stripe.ParamsContainer) (page[T], error) {
	var p page[T]
	if err := a.get(path, params, &p); err != nil {
		return p, err
	}
	if p.Data == nil || slices.Contains(p.Data, nil) || p.HasMore && len(p.Data) == 0 {
		return p, errGarbled
	}
	return p, nil
}

// span picks a page of a list. Its zero fields do not narrow it.
type span struct {
	from, to int64  // of created, both included
	after    string // the page just older than this object
	before   string // the page just newer
	limit    int64
}

func (s span) params(ctx context.Context, expand []string) (stripe.ListParams, *stripe.RangeQueryParams) {
	p := stripe.ListParams{Context: ctx, Limit: new(int64(pageSize)), Expand: givenAll(expand)}
	if s.limit != 0 {
		p.Limit = &s.limit
	}
	p.StartingAfter, p.EndingBefore = given(s.after), given(s.before)
	return p, &stripe.RangeQueryParams{GreaterThanOrEqual: s.from, LesserThanOrEqual: s.to}
}

// given leaves an empty parameter out of a request.
func given(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// givenAll leaves an empty array out of a request. stripe-go would send it as
// "name=", which Stripe's specification allows only for what can be unset.
func givenAll(values []string) []*string {
	if len(values) == 0 {
		return nil
	}
	return stripe.StringSlice(values)
}

// list is one of Stripe's lists, with its filter and expansions chosen.
type list[T any] struct {
	page     func(context.Context, span) (page[T], error)
	identify func(*T) (id string, created int64)
}

// all reads s page by page to its end.
func (l list[T]) all(ctx context.Context, s span) ([]*T, error) {
	items, more, err := l.upTo(ctx, s, maxHistory)
	if more {
		return nil, errTooLong
	}
	return items, err
}

// upTo reads pages of s until it has n items, and reports whether more remain.
func (l list[T]) upTo(ctx context.Context, s span, n int) (items []*T, more bool, err error) {
	for len(items) < n {
		p, err := l.page(ctx, s)
		if err != nil {
			return nil, false, err
		}
		if items = append(items, p.Data...); !p.HasMore {
			return items, false, nil
		}
		s.after, _ = l.identify(p.oldest())
	}
	return items, true, nil
}

// history reads the whole list, newest first, in few rounds. A page says how
// much time 100 items cover, so the ranges of created that follow it can be cut
// to about a page each and read side by side. The last range takes all that is
// left, which steps over any gap, and one that overflows is cut in turn.
func (l list[T]) history(ctx context.Context) ([]*T, error) {
	return l.historyIn(ctx, span{}, cut{}, new(atomic.Int64))
}

// cut is how a range came to be.
type cut struct {
	rounds int   // that came before it
	step   int64 // the seconds in each range of its round
}

func (l list[T]) historyIn(ctx context.Context, s span, was cut, read *atomic.Int64) ([]*T, error) {
	p, err := l.page(ctx, s)
	switch {
	case err != nil:
		return nil, err
	case read.Add(int64(len(p.Data))) > maxHistory:
		return nil, errTooLong
	case !p.HasMore:
		return p.Data, nil
	}

	last, oldest := l.identify(p.oldest())
	_, newest := l.identify(p.Data[0])
	// Short of a full page, since an overflow costs a round.
	step := max(1, (cmp.Or(s.to, newest)-oldest)*85/100)
	if s.from == 0 {
		step = max(step, was.step) // this page may be a burst, and empty ranges waste calls
	}
	most := min(3*(was.rounds+1), maxParallel) // few at first, since most histories end soon
	ranges := []span{{to: oldest, after: last}}
	for to := oldest - step; len(ranges) < most && to >= max(s.from, 1); to -= step {
		ranges[len(ranges)-1].from = to + 1
		ranges = append(ranges, span{to: to})
	}
	ranges[len(ranges)-1].from = s.from

	parts := make([][]*T, len(ranges))
	err = forEach(ctx, ranges, func(ctx context.Context, i int, r span) (err error) {
		parts[i], err = l.historyIn(ctx, r, cut{was.rounds + 1, step}, read)
		return err
	})
	if err != nil {
		return nil, err
	}
	return append(p.Data, slices.Concat(parts...)...), nil
}

// forEach does the items side by side, and stops at the first error.
func forEach[T any](ctx context.Context, items []T, do func(ctx context.Context, i int, item T) error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(maxParallel)
	for i, item := range items {
		g.Go(func() error { return contained(func() error { return do(ctx, i, item) }) })
	}
	return g.Wait()
}

// together makes the calls of one round side by side, and returns the first
// error in the order given: when an object is missing, its lists fail too.
func together(first func() error, others ...func() error) error {
	errs := make([]error, len(others))
	var wg sync.WaitGroup
	for i, call := range others {
		wg.Go(func() { errs[i] = contained(call) })
	}
	err := first()
	wg.Wait()
	for _, other := range errs {
		if err == nil {
			err = other
		}
	}
	return err
}
