package stripeadapter

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
)

func TestAscendGivesAllOfARangeOldestPartFirst(t *testing.T) {
	t.Parallel()
	for name, gap := range listSpacings() {
		for _, hurried := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, hurried %t", name, hurried), func(t *testing.T) {
				t.Parallel()
				r := rand.New(rand.NewPCG(3, 4))
				for range 30 {
					items := datedItems(r, 1+r.IntN(2000), gap)
					l := memoryList(items, new(atomic.Int64))
					from, to := int64(beforeStripe), items[r.IntN(len(items))].created+r.Int64N(2)
					if r.IntN(2) == 0 {
						from = min(to, items[r.IntN(len(items))].created)
					}
					want := slices.DeleteFunc(slices.Clone(items), func(item *datedItem) bool { return item.created < from || item.created > to })

					var got []*datedItem
					// A search for the oldest at least halves the years each time.
					for until, searches := int64(0), 0; from <= to; {
						c, err := l.ascend(t.Context(), from, cmp.Or(until, to), 1+r.IntN(300), func() bool { return hurried })
						if c.oldestBy != 0 {
							searches++
						}
						if err != nil || searches > 30 || c.oldestBy == 0 && c.through < from {
							t.Fatalf("stuck at %d after %d searches (%v)", from, searches, err)
						}
						got = append(slices.DeleteFunc(c.items, func(item *datedItem) bool { return item.created > c.through }), got...)
						from, until = c.through+1, c.oldestBy
					}
					if !slices.Equal(got, want) {
						t.Fatalf("got %d items or another order, want %d", len(got), len(want))
					}
				}
			})
		}
	}
}
