package server

import (
	"testing"
	"time"
)

func TestOverload_IsSustainedOnlyWithoutAGap(t *testing.T) {
	t.Parallel()
	for gap, want := range map[time.Duration]int{10 * time.Second: 1, 20 * time.Second: 0} {
		var o overload
		sustained := 0
		for at := time.Duration(0); at < 110*time.Second; at += gap {
			if o.turnedAway(time.Unix(1e9, 0).Add(at)) {
				sustained++
			}
		}
		if sustained != want {
			t.Errorf("with a 429 every %s, it was sustained %d times", gap, sustained)
		}
	}
}
