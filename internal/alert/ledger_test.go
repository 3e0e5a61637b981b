package alert

import (
	"strings"
	"testing"
	"time"

	"stripe-provider/idem"
)

func TestOfChange_TellsOfAFailedRefundOnlyOnceChargelessHasStoppedAsking(t *testing.T) {
	t.Parallel()
	received := time.Date(2026, 10, 15, 9, 0, 0, 0, time.UTC)
	for after, want := range map[time.Duration]bool{time.Hour: false, 72 * time.Hour: true} {
		r := idem.Record{Key: "k", State: idem.Refused, ProcessorRef: "pyr_1", ReceivedAt: received, UpdatedAt: received.Add(after)}
		if a, got := OfChange(idem.Moved, r); got != want || got && !strings.Contains(a.Text, "was not paid") {
			t.Errorf("after %s: %+v, %t", after, a, got)
		}
	}
}
