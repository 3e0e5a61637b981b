package alert

import (
	"fmt"
	"testing"
	"time"
)

func TestFlood_BecomesASummaryBehindWhatMatters(t *testing.T) {
	r := setup(t)
	r.Set(time.Date(2026, 1, 5, 9, 0, 0, 0, time.UTC))
	s, want := r.replica(), []string{"reversed"}
	for i := range 1200 {
		text := fmt.Sprintf("failed %04d", i)
		r.enqueue(s, Alert{ID: text, Text: text, Kind: "action.failed", Routine: true})
		if i < floodAfter {
			want = append(want, text)
		}
	}
	r.Advance(time.Second)
	r.enqueue(s, Alert{ID: "reversed", Text: "reversed", Kind: "reversed"})
	r.flush(s, want...)
	r.Advance(summaryEvery)
	r.flush(s, `1180 more alerts of the kind "action failed" have come since 09:00 UTC, too many to post one by one. The log has each of them.`)
	r.Advance(floodPeriod)
	r.enqueue(s, Alert{ID: "later", Text: "later", Kind: "action.failed", Routine: true})
	r.flush(s, "later")
}

func TestFullQueue_DropsOnlyWhatIsRoutine(t *testing.T) {
	r := setup(t)
	s := r.replica()
	s.queue.maxQueued = 2
	for _, a := range []Alert{{ID: "routine", Routine: true}, {ID: "first"}, {ID: "second"}, {ID: "routine too", Routine: true}} {
		a.Text = a.ID
		r.enqueue(s, a)
		r.Advance(time.Second)
	}
	r.flush(s, "first", "second")
}
