package idem

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stripe-provider/contract"
)

func TestRecordsAfter_PagesOldestFirstAndSplitsNoMillisecond(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	var want []string
	for i := range pageSize + 3 {
		want = append(want, fmt.Sprintf("key %03d", i))
		s.add(want[i], Refused)
		if i != pageSize-1 {
			s.advance(time.Millisecond)
		}
	}
	s.redis.HSet(t.Context(), s.recordKey(want[1]), "format", "2")
	var pages [][]string
	for from, to := epoch.Add(-time.Millisecond), s.Now().Add(-2*time.Millisecond); len(pages) < 3; {
		records, reached, err := s.RecordsAfter(t.Context(), Refused, from, to)
		s.must(err)
		var keys []string
		for _, r := range records {
			keys = append(keys, r.Key)
		}
		if reached.Equal(from) != (keys == nil) {
			t.Errorf("%d records reach from %v to %v", len(keys), from, reached)
		}
		pages, from = append(pages, keys), reached
	}
	if diff := cmp.Diff([][]string{slices.Concat(want[:1], want[2:pageSize+1]), want[pageSize+1 : pageSize+2], nil}, pages); diff != "" {
		t.Error(diff)
	}
	for _, part := range []string{"hgetall", "[zrangebyscore"} {
		heal := s.failing(part)
		_, _, err := s.RecordsAfter(t.Context(), Refused, epoch, s.Now())
		wantError(t, err, ErrStore)
		heal()
	}
}

func TestKeep_ExtendsOnlyAnExpiryThatIsThere(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("open", Sent)
	s.add("settled", Refused)
	s.redis.Expire(t.Context(), s.recordKey("settled"), time.Hour)
	s.must(s.Keep(t.Context(), []string{"open", "settled", "none"}))
	ttl := func(key string) time.Duration { return s.redis.PTTL(t.Context(), s.recordKey(key)).Val() }
	if ttl("open") != -1 || ttl("settled").Round(time.Hour) != retention {
		t.Errorf("they expire in %v and %v", ttl("open"), ttl("settled"))
	}
	s.failing("retention")
	wantError(t, s.Keep(t.Context(), []string{"settled"}), ErrStore)
}

func TestSetPausedIfUnchanged(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	pausedAt := func() time.Time {
		status, err := s.Status(t.Context())
		s.must(err)
		return status.PausedAt
	}
	s.must(s.SetPausedIfUnchanged(t.Context(), true, time.Time{}))
	first := pausedAt()
	wantError(t, s.SetPausedIfUnchanged(t.Context(), true, time.Time{}), ErrPauseChanged)
	s.must(s.SetPausedIfUnchanged(t.Context(), false, first))
	s.must(s.SetPaused(t.Context(), true)) // in the same millisecond
	wantError(t, s.SetPausedIfUnchanged(t.Context(), false, first), ErrPauseChanged)
	if !first.Equal(epoch) || !pausedAt().After(first) {
		t.Errorf("the pauses began at %v and %v", first, pausedAt())
	}
	s.failing("seen")
	wantError(t, s.SetPausedIfUnchanged(t.Context(), false, first), ErrStore)
}

func TestRecord_TellsItsPast(t *testing.T) {
	t.Parallel()
	hold, other := &contract.Refusal{Code: contract.MerchantHold}, &contract.Refusal{Code: contract.DisputeOpen}
	steps := func(first State, succeededAfter time.Duration) []Step {
		return []Step{{State: first, At: epoch.Add(succeededAfter)}, {State: Succeeded, At: epoch.Add(succeededAfter)}}
	}
	for name, tc := range map[string]struct {
		record                 Record
		paused, restored, late bool
	}{
		"refused in a pause":        {Record{arrivedPaused: true, Refusal: hold}, true, false, false},
		"on hold":                   {Record{Refusal: hold}, false, false, false},
		"guarded in a pause":        {Record{arrivedPaused: true, Refusal: other}, false, false, false},
		"open in a pause":           {Record{arrivedPaused: true}, false, false, false},
		"an unreadable request":     {Record{Steps: []Step{{State: Refused}}}, false, false, false},
		"with no steps":             {Record{ProcessorRef: "re_1"}, false, false, false},
		"at the last poll":          {Record{ProcessorRef: "re_1", Steps: steps(Claimed, contract.PollingPeriod)}, false, false, false},
		"after the last poll":       {Record{ProcessorRef: "re_1", Steps: steps(Claimed, contract.PollingPeriod+1)}, false, false, true},
		"restored as succeeded":     {Record{ProcessorRef: "re_1", Steps: steps(Succeeded, retention)}, false, true, false},
		"restored as pending":       {Record{ProcessorRef: "re_1", Steps: steps(Pending, retention)}, false, true, true},
		"restored as having failed": {Record{ProcessorRef: "re_1", Steps: []Step{{State: Refused}}}, false, true, false},
	} {
		r := tc.record
		r.ReceivedAt = epoch
		if r.RefusedForPause() != tc.paused || r.Restored() != tc.restored || r.SucceededLate() != tc.late {
			t.Errorf("%s: paused %t, restored %t, late %t", name, r.RefusedForPause(), r.Restored(), r.SucceededLate())
		}
	}
}
