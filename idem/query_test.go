package idem

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func (f *fixture) list(state State, from, to time.Time, visit func(Record)) (keys []string) {
	f.t.Helper()
	for r, err := range f.Records(f.t.Context(), state, from, to) {
		f.must(err)
		keys = append(keys, r.Key)
		if visit != nil {
			visit(r)
		}
	}
	return keys
}

func TestRecords_PagesAcrossTiesWhileKeysLeave(t *testing.T) {
	t.Parallel()
	f := setup(t)
	var want []string
	for _, tied := range []int{3, 2*pageSize + 10, 1, 5} {
		f.advance(time.Millisecond)
		for range tied {
			want = append(want, f.add(fmt.Sprintf("K%03d", len(want)), Pending).Key)
		}
	}
	slices.Reverse(want)

	if got := f.list(Pending, epoch, f.Now(), nil); !slices.Equal(got, want) {
		t.Errorf("listed %d keys of %d: %q", len(got), len(want), got)
	}
	settle := func(r Record) { f.move(r, Succeeded, write{}) }
	if got := f.list(Pending, epoch, f.Now(), settle); !slices.Equal(got, want) {
		t.Errorf("while settling them, listed %d keys of %d: %q", len(got), len(want), got)
	}
}

func TestRecords_ByReceiptWhileOpenAndByLastChangeAfter(t *testing.T) {
	t.Parallel()
	f := setup(t)
	open, settled := f.add("open", Claimed), f.add("settled", Claimed)
	f.advance(time.Hour)
	f.move(open, Sent, write{})
	f.move(settled, Succeeded, write{})
	later := f.Now()

	for _, tc := range []struct {
		state    State
		from, to time.Time
		want     []string
	}{
		{Claimed, epoch, later, nil},
		{Sent, epoch, epoch, []string{"open"}},
		{Sent, epoch.Add(time.Millisecond), later, nil},
		{Succeeded, later, later, []string{"settled"}},
		{Succeeded, epoch, later.Add(-time.Millisecond), nil},
	} {
		got := f.list(tc.state, tc.from, tc.to, func(r Record) {
			if !r.Since().Equal(tc.from) {
				t.Errorf("%s is listed since %v, want %v", r.Key, r.Since(), tc.from)
			}
		})
		if !slices.Equal(got, tc.want) {
			t.Errorf("%s from %v to %v: got %q, want %q", tc.state, tc.from, tc.to, got, tc.want)
		}
	}
}

func TestRecords_GoesOnPastUnreadableAndExpiredRecords(t *testing.T) {
	t.Parallel()
	f := setup(t)
	for _, key := range []string{"expired", "sound", "unreadable"} {
		f.add(key, Succeeded)
	}
	f.must(f.redis.Del(t.Context(), f.recordKey("expired")).Err())
	f.must(f.redis.HSet(t.Context(), f.recordKey("unreadable"), "format", "2").Err())

	var got []string
	for r, err := range f.Records(t.Context(), Succeeded, epoch, epoch) {
		got = append(got, fmt.Sprintf("%q %t", r.Key, errors.Is(err, ErrUnreadable)))
	}
	if want := []string{`"" true`, `"sound" false`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStatus(t *testing.T) {
	t.Parallel()
	f := setup(t)
	wantStatus := func(want Status) {
		t.Helper()
		if got, err := f.Status(t.Context()); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	wantStatus(Status{Open: []Backlog{{State: Claimed}, {State: Sent}, {State: Pending}}})

	first := f.add("first", Claimed)
	f.advance(time.Minute)
	f.add("second", Sent)
	f.move(first, Sent, write{})
	f.add("pending", Pending)
	f.add("done", Succeeded)
	f.must(f.SetPaused(t.Context(), true))
	watch, err := f.TakeWatch(t.Context(), time.Minute)
	f.must(err)
	f.must(watch.Save(t.Context(), nil, true))
	wantStatus(Status{Complete: true, Paused: true, PausedAt: f.Now(), RebuiltAt: f.Now(), Open: []Backlog{{State: Claimed}, {Sent, 2, epoch}, {Pending, 1, epoch.Add(time.Minute)}}})
}

func TestWhyOpen_IsTheSameFromGetAndFromAList(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.add("sent long ago", Sent)
	f.advance(keyLifetime)
	f.add("claimed late", Claimed)
	f.add("sent late", Sent)
	f.advance(window)
	f.move(Record{Key: "halted", halted: true}, Sent, write{})
	f.move(Record{Key: "leased"}, Sent, write{lease: leaseTerm})
	for _, state := range []State{Claimed, Sent, Pending, Succeeded} {
		f.add(string(state), state)
	}

	for key, want := range map[string]string{
		"claimed": "", "claimed late": "late", "sent": "unanswered", "sent late": "awaiting_fence late", "sent long ago": "out_of_tries late",
		"halted": "other_parameters", "leased": "leased", "pending": "", "succeeded": "",
	} {
		got, err := f.Get(t.Context(), key)
		f.must(err)
		listed, err := f.Lookup(t.Context(), []string{key})
		f.must(err)
		for _, r := range []Record{got, listed[0]} {
			stands := string(r.Situation())
			if r.State.runnable() && r.WindowClosed() {
				stands += " late"
			}
			if r.Leased() {
				stands = "leased"
			}
			if strings.TrimSpace(stands) != want {
				t.Errorf("%s: got %q, want %q", key, stands, want)
			}
		}
	}
}

func TestRecords_StopsWhenRedisFailsOrTheCallerDoes(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	for i := range pageSize + 1 {
		s.add(fmt.Sprint(i), Pending)
	}
	s.redis.HSet(t.Context(), s.recordKey("99"), "format", "2")
	for _, err := range s.Records(t.Context(), Pending, epoch, epoch) {
		wantError(t, err, ErrUnreadable)
		break // the runtime panics if another is yielded
	}

	s.failing("hgetall")
	yielded := 0
	for _, err := range s.Records(t.Context(), Pending, epoch, epoch) {
		wantError(t, err, ErrStore)
		yielded++
	}
	if yielded != 1 {
		t.Errorf("it yielded %d errors", yielded)
	}
}
