package idem

import (
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestInDoubtOn(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	indexed := 0
	s.before("zrange ", func() { indexed++ })
	want := func(target string, indexes int, keys ...string) {
		t.Helper()
		indexed = 0
		records, err := s.InDoubtOn(t.Context(), target)
		var got []string
		for _, r := range records {
			got = append(got, r.Key)
		}
		if err != nil || !slices.Equal(got, keys) || indexed != 2*indexes {
			t.Errorf("got %q, %v, after reading %d whole lists", got, err, indexed)
		}
	}
	s.add("ours", Sent)
	s.add("unsent", Claimed)
	want(refund.TargetRef, 0, "ours")
	_ = s.execute() // in doubt only while it is sent
	want(refund.TargetRef, 0, "ours")
	want("ch_other", 0)

	// Version 0.2.0 adds keys, and settles them, without the list by target.
	s.add("released", Sent)
	s.add("damaged", Sent)
	s.redis.HSet(t.Context(), s.recordKey("damaged"), "format", "2")
	s.redis.Del(t.Context(), s.doubtsKey())
	want(refund.TargetRef, 1, "ours", "released")
	want(refund.TargetRef, 0, "ours", "released")
	s.redis.HSet(t.Context(), s.recordKey("ours"), "format", "2")
	want(refund.TargetRef, 0, "released")
	s.redis.ZRem(t.Context(), s.indexKey(Sent), "ours")
	want(refund.TargetRef, 1, "released")
	want(refund.TargetRef, 0, "released")

	for _, command := range []string{"zrange ", "hgetall", "eval"} {
		s.redis.Del(t.Context(), s.doubtsKey())
		heal := s.failing(command)
		_, err := s.InDoubtOn(t.Context(), refund.TargetRef)
		wantError(t, err, ErrStore)
		heal()
	}
	s.must(s.IndexDoubts(t.Context()))

	s.redis.ZAdd(t.Context(), s.indexKey(Sent), redis.Z{Member: "unlisted"})
	heal := s.failing("zrange ")
	_, err := s.InDoubtOn(t.Context(), refund.TargetRef)
	wantError(t, err, ErrStore) // and not the keys that were listed
	heal()
	s.redis.ZRem(t.Context(), s.indexKey(Sent), "unlisted")

	s.failing("hgetall")
	_, err = s.InDoubtOn(t.Context(), refund.TargetRef)
	wantError(t, err, ErrStore)
}
