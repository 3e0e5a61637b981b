package stripeadapter

import (
	"context"
	"slices"
)

// climb is the oldest part of a range of a list, which Stripe gives newest first.
type climb[T any] struct {
	items []*T
	// through is the last second of which items has everything.
	through int64
	// oldestBy is set if time ran out before the oldest item was found, and says
	// when it was created at the latest.
	oldestBy int64
}

// ascend reads from the start of [from, to] until it has about want items, or
// has made some progress and is hurried.
func (l list[T]) ascend(ctx context.Context, from, to int64, want int, hurried func() bool) (climb[T], error) {
	// ending_before pages upwards, given an object to stand on.
	below, err := l.page(ctx, span{to: from - 1, limit: 1})
	if err != nil {
		return climb[T]{}, err
	}
	c, footing := climb[T]{through: from - 1}, below.Data
	if len(footing) == 0 {
		if c, err = l.findOldest(ctx, from, to, hurried); err != nil || len(c.items) == 0 {
			return c, err
		}
		footing = c.items
	}
	// The items of the first second may all have been given already.
	fresh := 0
	for c.through < to && (c.through < from || fresh <= want && !hurried()) {
		id, _ := l.identify(footing[0])
		p, err := l.page(ctx, span{to: to, before: id})
		if err != nil {
			return climb[T]{}, err
		}
		c.items, c.through, footing = slices.Concat(p.Data, c.items), to, p.Data
		if p.HasMore {
			_, newest := l.identify(p.Data[0])
			c.through = newest - 1
		}
		fresh = 0
		for _, item := range c.items {
			if _, created := l.identify(item); from < created && created <= c.through {
				fresh++
			}
		}
	}
	return c, nil
}

// findOldest halves [from, to], below which the list is empty, until its start
// fits in one page.
func (l list[T]) findOldest(ctx context.Context, from, to int64, hurried func() bool) (climb[T], error) {
	low, high := from, to
	for probe := to; ; probe = low + (high-low)/2 {
		p, err := l.page(ctx, span{from: low, to: probe})
		switch {
		case err != nil:
			return climb[T]{}, err
		case !p.HasMore && (len(p.Data) > 0 || probe == high):
			return climb[T]{items: p.Data, through: probe}, nil
		case !p.HasMore:
			low = probe + 1
		case probe == low: // more than a page in one second
			items, err := l.all(ctx, span{from: low, to: low})
			return climb[T]{items: items, through: low}, err
		default:
			_, high = l.identify(p.oldest())
		}
		// The first probe gains only a page. Stopping there would make a slow
		// Stripe a walk through the whole account, a page for each request.
		if probe < to && hurried() {
			return climb[T]{through: low - 1, oldestBy: high}, nil
		}
	}
}
