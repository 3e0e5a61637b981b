package stripeapi

import (
	"context"
	"slices"
)

// AscendingPage is the oldest part of a range of a list, which Stripe gives newest first.
type AscendingPage[T any] struct {
	Items []*T
	// Through is the last second of which Items has everything.
	Through int64
	// OldestBy is set if time ran out before the oldest item was found, and says
	// when it was created at the latest.
	OldestBy int64
}

// Ascending reads from the start of [from, to] until it has about want items, or
// has made some progress and is out of time.
func (l List[T]) Ascending(ctx context.Context, from, to int64, want int, outOfTime func() bool) (AscendingPage[T], error) {
	// ending_before pages upwards, given an object to start from.
	below, err := l.Page(ctx, Span{To: from - 1, Limit: 1})
	if err != nil {
		return AscendingPage[T]{}, err
	}
	c, anchor := AscendingPage[T]{Through: from - 1}, below.Data
	if len(anchor) == 0 {
		c, err = l.findOldest(ctx, from, to, outOfTime)
		if err != nil || len(c.Items) == 0 {
			return c, err
		}
		anchor = c.Items
	}
	// The items of the first second may all have been given already.
	fresh := 0
	for c.Through < to && (c.Through < from || fresh <= want && !outOfTime()) {
		id, _ := l.identify(anchor[0])
		p, err := l.Page(ctx, Span{To: to, Before: id})
		if err != nil {
			return AscendingPage[T]{}, err
		}
		c.Items, c.Through, anchor = slices.Concat(p.Data, c.Items), to, p.Data
		if p.HasMore {
			_, newest := l.identify(p.Data[0])
			c.Through = newest - 1
		}
		fresh = 0
		for _, item := range c.Items {
			if _, created := l.identify(item); from < created && created <= c.Through {
				fresh++
			}
		}
	}
	return c, nil
}

// findOldest halves [from, to], below which the list is empty, until its start
// fits in one page.
func (l List[T]) findOldest(ctx context.Context, from, to int64, outOfTime func() bool) (AscendingPage[T], error) {
	low, high := from, to
	for probe := to; ; probe = low + (high-low)/2 {
		p, err := l.Page(ctx, Span{From: low, To: probe})
		switch {
		case err != nil:
			return AscendingPage[T]{}, err
		case !p.HasMore && (len(p.Data) > 0 || probe == high):
			return AscendingPage[T]{Items: p.Data, Through: probe}, nil
		case !p.HasMore:
			low = probe + 1
		case probe == low: // more than a page in one second
			items, err := l.All(ctx, Span{From: low, To: low})
			return AscendingPage[T]{Items: items, Through: low}, err
		default:
			_, high = l.identify(p.Oldest())
		}
		// The first probe gains only a page. Stopping there would make a slow
		// Stripe a walk through the whole account, a page for each request.
		if probe < to && outOfTime() {
			return AscendingPage[T]{Through: low - 1, OldestBy: high}, nil
		}
	}
}
