package stripeapi

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

const (
	// PageSize is the most that Stripe lists at once.
	PageSize = 100
	// MaxHistory bounds the items that one read holds. A slow Stripe runs a read
	// out of time before that.
	MaxHistory = 5000
)

// ErrTooLong means that a list has more than MaxHistory items.
var ErrTooLong = contract.Errorf(contract.Unavailable,
	"This needs more than %d records from Stripe, too many to read in time. A person must handle it.", MaxHistory)

// Page is one page of a list, newest first, or of a search. stripe-go's
// iterators are not used: they show a failed page as the end of the list.
type Page[T any] struct {
	stripe.APIResource
	Data     []*T   `json:"data"`
	HasMore  bool   `json:"has_more"`
	NextPage string `json:"next_page"`
}

// Oldest is the last item of a page that has one.
func (p Page[T]) Oldest() *T { return p.Data[len(p.Data)-1] }

func fetchPage[T any](c *Client, path string, params stripe.ParamsContainer) (Page[T], error) {
	var p Page[T]
	err := c.get(path, params, &p)
	for list, ok := params.(stripe.ListParamsContainer); ok && errors.Is(err, errLargeAnswer) && *list.GetListParams().Limit > 1; {
		list.GetListParams().Limit = new((*list.GetListParams().Limit + 3) / 4)
		err = c.get(path, params, &p)
	}
	if err != nil {
		return p, err
	}
	if p.Data == nil || slices.Contains(p.Data, nil) || p.HasMore && len(p.Data) == 0 {
		return p, ErrUnexpectedAnswer
	}
	return p, nil
}

// Span picks a page of a list. Its zero fields do not narrow it.
type Span struct {
	From, To int64  // of created, both included
	After    string // the page just older than this object
	Before   string // the page just newer
	Limit    int64
}

func (s Span) params(ctx context.Context, expand []string) (stripe.ListParams, *stripe.RangeQueryParams) {
	p := stripe.ListParams{Context: ctx, Limit: new(int64(PageSize)), Expand: givenAll(expand)}
	if s.Limit != 0 {
		p.Limit = &s.Limit
	}
	p.StartingAfter, p.EndingBefore = given(s.After), given(s.Before)
	return p, &stripe.RangeQueryParams{GreaterThanOrEqual: s.From, LesserThanOrEqual: s.To}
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

// List is one of Stripe's lists, with its filter and expansions chosen.
type List[T any] struct {
	Page     func(context.Context, Span) (Page[T], error)
	identify func(*T) (id string, created int64)
}

// All reads s page by page to its end.
func (l List[T]) All(ctx context.Context, s Span) ([]*T, error) {
	items, more, err := l.UpTo(ctx, s, MaxHistory)
	if more {
		return nil, ErrTooLong
	}
	return items, err
}

// UpTo reads pages of s until it has n items, and reports whether more remain.
func (l List[T]) UpTo(ctx context.Context, s Span, n int) (items []*T, more bool, err error) {
	for p, err := range l.Pages(ctx, s) {
		if err != nil {
			return nil, false, err
		}
		items, more = append(items, p.Data...), p.HasMore
		if len(items) >= n {
			break
		}
	}
	return items, more, nil
}

// ErrNoProgress ends a list that would never end.
var ErrNoProgress = errors.New("a list from Stripe keeps coming back to the same page")

// Pages yields the pages of s, newest first. It stops after an error.
func (l List[T]) Pages(ctx context.Context, s Span) iter.Seq2[Page[T], error] {
	return func(yield func(Page[T], error) bool) {
		for {
			p, err := l.Page(ctx, s)
			if !yield(p, err) || err != nil || !p.HasMore {
				return
			}
			oldest, _ := l.identify(p.Oldest())
			if oldest == s.After {
				yield(Page[T]{}, ErrNoProgress)
				return
			}
			s.After = oldest
		}
	}
}
