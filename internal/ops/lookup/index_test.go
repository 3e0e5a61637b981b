package lookup

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
)

func (s shop) index() {
	s.t.Helper()
	if err := s.Index(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
}

func TestIndex_CatchesUpAcrossSearchesAndSaysSoMeanwhile(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	charge := s.Charge(stripesim.Charge{})
	s.Refund("old", charge, 100)
	s.bury(searchCatchUp + 2*indexBatch)
	if got := s.find(charge); !slices.Equal(got.Gaps, []string{gapIndex}) || !got.Empty() {
		t.Errorf("the first search gave %+v", got)
	}
	s.wantKeys(charge, "old")
}

func TestIndex_FollowsKeysThatMove(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	pending := s.Refund("settles", s.Charge(stripesim.Charge{RefundStatus: "pending"}), 100)
	s.index()
	s.Advance(day)
	s.Sim.SetRefundStatus(pending.ProcessorRef, "succeeded")
	s.Poll("settles")
	s.index()

	// Redis's clock steps back, as it may in a failover.
	s.Advance(-time.Minute)
	early := s.Refund("early", s.Charge(stripesim.Charge{}), 100)
	s.index()
	s.Advance(time.Hour)
	s.bury(directRead + overlap)
	s.index()
	s.wantKeys(early.ProcessorRef, "early")
	if got := s.wantKeys(pending.ProcessorRef, "settles").Operations; len(got) == 1 && got[0].State != idem.Succeeded {
		t.Errorf("it is %s", got[0].State)
	}
}

func TestIndex_ReachesAnOpenKeyOfAnyAge(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	old := s.RefundInDoubt("old", s.Charge(stripesim.Charge{}), 100, stripesim.WorkLate)
	s.Advance(time.Minute)
	slow := s.Charge(stripesim.Charge{RefundStatus: "pending"})
	for i := range directRead + 1 {
		s.Refund(fmt.Sprint("pending", i), slow, 1)
	}
	s.index()

	// It joins the pending keys behind all the others, and outlives the retention.
	s.Sim.SetNextRefundStatus(old.Request.TargetRef, "pending")
	s.Sim.RunLate()
	old = s.Poll("old")
	s.Advance(s.Ledger.Config().Retention + day)
	s.index()
	s.wantKeys(old.ProcessorRef, "old")
	if old.State != idem.Pending {
		t.Errorf("it is %s", old.State)
	}
}

func TestIndex_ExpiresWithItsRecordsAndHoldsNoText(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	charge := s.Charge(stripesim.Charge{})
	s.Refund("first", charge, 100, "ann.example")
	s.index()
	buckets := s.redis.Keys(t.Context(), "{shop}:index:????").Val()
	if len(buckets) < 2 {
		t.Fatalf("three terms are in %q", buckets)
	}
	for _, bucket := range buckets {
		ttl, entries := s.redis.TTL(t.Context(), bucket).Val(), s.redis.ZRange(t.Context(), bucket, 0, -1).Val()
		if ttl < s.Ledger.Config().Retention || ttl > s.Ledger.Config().Retention+time.Hour || len(entries[0]) != 15 || strings.Contains(entries[0], "ann.") {
			t.Errorf("%s holds %q for %s", bucket, entries, ttl)
		}
	}

	s.Advance(s.Ledger.Config().Retention + 2*time.Hour)
	second := s.Refund("second", charge, 100)
	s.index()
	if hints, _, err := s.hints(t.Context(), termsOf(charge)); err != nil || len(hints) != 1 || hints[0].at != second.Since().UnixMilli() {
		t.Errorf("got %v, %v", hints, err)
	}
}

func TestIndex_StoresNoProgressAfterRedisHasLostWhatItCovers(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	s.bury(1)
	s.index()
	succeeded := source{idem.Succeeded, 's'}
	c, stored, _ := s.cursor(t.Context(), succeeded)
	s.redis.FlushAll(t.Context())
	if err := s.store(t.Context(), succeeded, stored, cursor{done: c.done + 1}, nil); !errors.Is(err, errCursorMoved) {
		t.Errorf("got %v", err)
	}
}
