package idem

import (
	"errors"
	"testing"
	"time"
)

func TestWatch_PassesWithItsProgressToOneReplicaAtATime(t *testing.T) {
	t.Parallel()
	f, ctx := setup(t), t.Context()
	wantHeld := func() {
		t.Helper()
		if _, err := f.TakeWatch(ctx, time.Minute); !errors.Is(err, ErrNotWatcher) {
			t.Fatalf("taking a held watch gave %v", err)
		}
	}
	first, err := f.TakeWatch(ctx, time.Minute)
	f.must(err)
	f.must(first.Save(ctx, []byte("page 2"), false))
	wantHeld()

	f.advance(time.Minute)
	second, err := f.TakeWatch(ctx, time.Minute)
	f.must(err)
	if string(second.Progress) != "page 2" || second.Complete {
		t.Errorf("the successor got %+v", second)
	}
	if err := first.Save(ctx, nil, true); !errors.Is(err, ErrNotWatcher) {
		t.Errorf("the deposed watcher's save gave %v", err)
	}
	first.End(ctx)
	wantHeld()

	second.End(ctx)
	_, err = f.TakeWatch(ctx, time.Minute)
	f.must(err)
}

func TestWatch_CannotMarkCompleteWhatWasWipedUnderIt(t *testing.T) {
	t.Parallel()
	f, ctx := setup(t), t.Context()
	watch, err := f.TakeWatch(ctx, time.Minute)
	f.must(err)
	f.must(f.redis.FlushAll(ctx).Err())

	if err := watch.Save(ctx, nil, true); !errors.Is(err, ErrNotWatcher) {
		t.Errorf("the save gave %v", err)
	}
	if _, err := f.Get(ctx, "K"); !errors.Is(err, ErrRebuilding) {
		t.Errorf("a missing key gave %v", err)
	}
}

func TestTakeWatch_RepeatedByTheClientKeepsTheTurn(t *testing.T) {
	t.Parallel()
	f := setup(t)
	for range 2 {
		if reply, err := f.run(t.Context(), takeWatch, []string{f.controlKey()}, "token", "mine", "term", 60_000); err != nil || reply[0] != "ok" {
			t.Fatalf("got %q, %v", reply, err)
		}
	}
}

func TestAwait_GivesUpOnWhatNeverHolds(t *testing.T) {
	t.Parallel()
	if setup(t).await(t.Context(), 300*time.Millisecond, func(control) bool { return false }) {
		t.Error("it held")
	}
}
