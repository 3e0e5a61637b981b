package stripeadapter

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"stripe-provider/idem"
)

func TestLastCheckBeforeASend_NeedsBothTheLeaseAndTheWindow(t *testing.T) {
	t.Parallel()
	const lease = 25 * time.Second
	for state, leave := range map[idem.State]func(w *world, key, charge string){idem.Claimed: (*world).leaveClaimed, idem.Sent: (*world).leaveInDoubt} {
		for _, tc := range []struct {
			windowLeft, frozen time.Duration
			sent               bool
		}{
			{5 * time.Second, 4 * time.Second, true},
			{5 * time.Second, 5 * time.Second, false},
			{time.Minute, lease - time.Second, true},
			{time.Minute, lease, false},
		} {
			t.Run(fmt.Sprintf("%s, frozen for %v of the last %v", state, tc.frozen, tc.windowLeft), func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				charge, f, windowEnd := w.charge(10000), w.newFragileReplica(), w.Now().Add(15*time.Minute)
				leave(w, "K", charge)
				w.Set(windowEnd.Add(-tc.windowLeft))

				answer := f.freezeAfter(sentWrite).duringCall(func() reply { return f.refund("K", charge, 3000) }, func() { w.Advance(tc.frozen) })
				if tc.sent {
					answer.want("succeeded")
					w.wantRefunds(charge, 3000)
					return
				}
				answer.want("unavailable")
				w.wantLedgerState("K", state)
				w.wantRefunds(charge)
			})
		}
	}
}

func TestSweep_AfterALongOutageReadsNoFurtherBackThanARebuild(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Advance(60 * day)
	w.watch()
	wantField(t, "it reads from", w.Sim.RequestsTo(http.MethodGet, "/v1/events")[0].Form.Get("created[gte]"), fmt.Sprint(w.Ago(31*day).Unix()))
}
