package inbox

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"stripe-provider/internal/testkit/redistest"
)

func TestExpire(t *testing.T) {
	f := setup(t)
	expireAfter := func(d time.Duration) Stats {
		f.clock.Set(time.Now().Add(d))
		f.check(f.expire(t.Context()))
		return f.stats()
	}
	f.deliver(oneOfEach()...)
	f.deliver("not JSON")
	for i := range expireBatch {
		f.deliver(executed(fmt.Sprint("bulk", i), fmt.Sprint("b", i), i, false))
	}
	f.drain()
	full := f.stats()
	equal(t, "within the retention", expireAfter(defaultRetention-time.Minute), full)
	f.deliver(oneOfEach()...)
	equal(t, "after duplicates", f.stats(), full)

	f.deliver(changed("late", "t3", "solved", 20))
	equal(t, "entries, one being unprocessed", expireAfter(2*defaultRetention).Entries, 1)
	f.drain()
	equal(t, "its ticket", f.open()[2], "t3 solved out_of_scope")

	equal(t, "at last", expireAfter(2*defaultRetention), Stats{Bytes: fixedBytes})
	if keys := f.store.redis.Keys(t.Context(), "*").Val(); len(keys) > 2 {
		t.Errorf("want only the empty stream and the counter, got %q", keys)
	}
}

func TestExpire_SurvivesAReaderTrimmingTheStream(t *testing.T) {
	f := setup(t)
	f.deliver(oneOfEach()...)
	f.drain()
	f.check(f.store.redis.XTrimMaxLen(t.Context(), f.store.stream, 0).Err())
	f.clock.Set(time.Now().Add(2 * defaultRetention))
	f.check(f.expire(t.Context()))
	equal(t, "stats", f.stats(), Stats{Bytes: fixedBytes})
}

func TestMaxBytes_BoundsMemoryUsage(t *testing.T) {
	t.Parallel()
	long := func(n, i int) string { return fmt.Sprintf("%0*d", n, i) }
	for name, body := range map[string]func(i int) string{
		"tiny":    func(i int) string { return fmt.Sprint(i) },
		"typical": func(i int) string { return executed(long(36, i), long(36, i), i, false) },
		"longest ids": func(i int) string {
			return strings.NewReplacer("over_limit", strings.Repeat("r", 64), "refund", strings.Repeat("t", 64)).
				Replace(actionHandoff(long(64, i), actionFailed, long(128, i), long(128, i), i))
		},
		"just past a size class": func(i int) string { return long(16<<10, i) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := setupOn(t, redistest.StartReal(t))
			f.config.MaxBytes = 512 << 10
			measure := func() (used int64) {
				for _, key := range f.store.redis.Keys(t.Context(), "*").Val() {
					n, err := f.store.redis.MemoryUsage(t.Context(), key, 0).Result()
					f.check(err)
					used += n
					if !strings.HasPrefix(key, namespace+":events:") {
						t.Errorf("stray key %s", key)
					}
				}
				if counted := f.stats().Bytes; used > counted || counted > f.config.MaxBytes {
					t.Fatalf("%d bytes used, %d counted, %d allowed", used, counted, f.config.MaxBytes)
				}
				return used
			}
			// Processing frees what was held for it, so fill until nothing more fits.
			for n, before := 0, -1; n > before; {
				for before = n; f.serve(f.request(body(n))).Code == http.StatusOK; {
					n++
				}
				measure()
				f.drain()
			}
			used := measure()
			t.Logf("%d events use %d of %d bytes", f.stats().Entries, used, f.config.MaxBytes)
			if used < f.config.MaxBytes/4 {
				t.Errorf("full at %d of %d bytes", used, f.config.MaxBytes)
			}
		})
	}
}
