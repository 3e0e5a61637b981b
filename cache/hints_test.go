package cache

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"stripe-provider/internal/testkit/redistest"
)

func TestHints(t *testing.T) {
	t.Parallel()
	ctx, client, now := t.Context(), redistest.Start(t).Client(), time.Unix(1_800_000_000, 0)
	hints := NewHints(client, "{t}")
	hints.most = 3
	turn, err := hints.Take(ctx, "work")
	if err != nil {
		t.Fatal(err)
	}
	store := func(wantFull bool, added ...Hint) {
		t.Helper()
		if full, err := turn.Store(ctx, added, "so far", now); err != nil || full != wantFull {
			t.Fatalf("full: %t, %v", full, err)
		}
	}
	want := func(text string, ids ...string) {
		t.Helper()
		if got, cursor, err := hints.Lookup(ctx, text, "work"); err != nil || cursor != "so far" || !slices.Equal(got, ids) {
			t.Errorf("%s leads to %v with the cursor %q (%v), want %v", text, got, cursor, err, ids)
		}
	}
	ago := func(days int) time.Time { return now.AddDate(0, 0, -days) }

	store(false, Hint{"ann@example.com", "Ann", "1", ago(5)}, Hint{"ann@example.com", "ANN", "2", ago(9)}, Hint{"ann@example.com", "Ann", "3", ago(1)}, Hint{"expired", "", "4", ago(366)})
	want("ann@example.com", "3", "2")
	want("expired")
	if stored := fmt.Sprint(client.HGetAll(ctx, hints.ids).Val()); strings.Contains(strings.ToLower(stored), "ann") {
		t.Errorf("an address is stored: %s", stored)
	}

	var ids []string
	for i := range maxIDs + 2 {
		ids = append(ids, fmt.Sprint(i))
		store(false, Hint{"common", ids[i], ids[i], ago(2 + i)})
	}
	want("common", ids[:maxIDs]...)

	store(true, Hint{"old", "", "5", ago(3)}, Hint{"new", "", "6", now})
	want("old")
	want("new", "6")
	store(false, Hint{"newer than one", "", "7", now.Add(-time.Hour)})
	want("common")
	for _, had := range []bool{true, false} {
		if dropped, err := hints.Drop(ctx, "new"); err != nil || dropped != had {
			t.Errorf("dropped: %t, %v", dropped, err)
		}
	}
	store(false, Hint{"old", "", "5", ago(3)})

	if _, err := hints.Take(ctx, "work"); !errors.Is(err, ErrNoLease) {
		t.Errorf("a second turn: %v", err)
	}
	client.FlushAll(ctx)
	if _, err := turn.Store(ctx, nil, "done", now); !errors.Is(err, ErrNoLease) {
		t.Errorf("a cursor from before a wipe: %v", err)
	}
}
