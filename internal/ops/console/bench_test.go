package console

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
	"stripe-provider/internal/testkit/shoptest"

	"github.com/redis/go-redis/v9"
)

var benchKeys = flag.Int("keys", 1_000_000, "how many keys the benchmark's ledger holds")

// benchKey has the form and the 124 characters of Chargeless's keys.
func benchKey(n int) string {
	return fmt.Sprintf("0199a3c1-0a0b-7c0d-8e0f-101112131415:ticket:%s:refund:0199e2c4-7777-7c8d-9e0f-%012d", benchTicket(n), n)
}

func benchTicket(n int) string { return fmt.Sprintf("0199e2c4-5b6a-7c8d-9e0f-%012d", n) }

// fillLedger copies real records, each with ids of its own, evenly over 89 days.
// Of 1,000, 888 succeeded, 100 were refused, 2 are pending, 1 is in doubt and 9 were
// reversed, which makes a task of over 1 in 100. Every one has a ticket and a helpdesk's id, which costs the index most.
func fillLedger(b *testing.B, s *shoptest.Shop, keys int) {
	b.Helper()
	card := func() string { return s.Charge(stripesim.Charge{}) }
	s.Sim.SetRefundStatus(s.Refund("reversed", card(), 1500).ProcessorRef, "failed")
	shares := map[int]idem.Record{
		888: s.Refund("succeeded", card(), 1500), 988: s.Refund("refused", card(), 9999),
		990: s.Refund("pending", s.Charge(stripesim.Charge{RefundStatus: "pending"}), 1500),
		991: s.RefundInDoubt("sent", card(), 1500, stripesim.WorkNone), 1000: s.Poll("reversed"),
	}
	ctx, client, stored := b.Context(), s.Ledger.Config().Redis, map[string]map[string]string{}
	for _, r := range shares {
		stored[r.Key] = client.HGetAll(ctx, "{shop}:op:"+r.Key).Val()
	}
	pipe, now, bounds := client.Pipeline(), s.Now(), []int{888, 988, 990, 991, 1000}
	for n := range keys {
		r := shares[bounds[slices.IndexFunc(bounds, func(bound int) bool { return n%1000 < bound })]]
		at := now.Add(-89 * day / time.Duration(keys) * time.Duration(keys-n)).UnixMilli()
		document := strings.ReplaceAll(stored[r.Key]["document"], r.Request.TargetRef, fmt.Sprintf("ch_%024d", n))
		if r.ProcessorRef != "" {
			document = strings.ReplaceAll(document, r.ProcessorRef, fmt.Sprintf("re_%024d", n))
		}
		name := "{shop}:op:" + benchKey(n)
		pipe.HSet(ctx, name, stored[r.Key])
		pipe.HSet(ctx, name, "document", document, "received_at", at, "updated_at", at, "external_ticket", fmt.Sprint("ZD-", n))
		pipe.ZAdd(ctx, "{shop}:state:"+string(r.State), redis.Z{Score: float64(at), Member: benchKey(n)})
		if !r.State.Open() {
			pipe.Expire(ctx, name, s.Ledger.Config().Retention)
		}
		if n%200 == 199 || n == keys-1 {
			if _, err := pipe.Exec(ctx); err != nil {
				b.Fatal(err)
			}
		}
	}
}

// BenchmarkPages times each page on a large ledger, with Stripe at no delay, and
// weighs the records and their index.
func BenchmarkPages(b *testing.B) {
	s, keys := shoptest.OpenOn(b, redistest.StartReal(b)), *benchKeys
	used := func() float64 {
		bytes, _ := strconv.ParseFloat(s.Ledger.Config().Redis.InfoMap(b.Context()).Item("Memory", "used_memory"), 64)
		return bytes
	}
	// The customer's refunds are older than all the others.
	s.Advance(-89*day - time.Hour)
	ann := s.Sim.AddCustomer(stripesim.Customer{Email: "ann@example.com"})
	for i := range 20 {
		s.Advance(time.Minute)
		s.Refund(fmt.Sprint("ann", i), s.Charge(stripesim.Charge{Customer: ann}), 100)
	}
	s.Advance(89*day + 40*time.Minute)

	empty := used()
	fillLedger(b, s, keys)
	filled, began := used(), time.Now()
	finder := finderOf(s)
	if err := finder.Index(b.Context()); err != nil {
		b.Fatal(err)
	}
	indexed, took := used(), time.Since(began)
	b.Run("index", func(b *testing.B) { // each pass after the first
		for b.Loop() {
			if err := finder.Index(b.Context()); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric((filled-empty)/float64(keys), "record-B/key")
		b.ReportMetric((indexed-filled)/float64(keys), "index-B/key")
		b.ReportMetric(took.Seconds(), "first-pass-s")
	})

	for n := range keys / 50 {
		s.Deliver("action.executed", `{"action_id":"a%d","action_type":"refund","target":{"provider_id":"ch_%024[1]d","public_ref":"PAY-%[1]d"},`+
			`"provider_operation_id":"re_%024[1]d","case":{"number":%[1]d},"ticket_id":%q}`, n, benchTicket(n))
	}
	if err := finder.Index(b.Context()); err != nil {
		b.Fatal(err)
	}
	began = time.Now()
	s.Follow()
	adopted := time.Since(began)
	open, err := s.Tasks.Summarize(b.Context(), 1)
	s.Must(err)
	b.Run("tasks", func(b *testing.B) { // each turn after the first
		for b.Loop() {
			s.Follow()
		}
		b.ReportMetric(float64(open.Total), "open-tasks")
		b.ReportMetric(adopted.Seconds(), "first-pass-s")
	})
	middle, old := s.Now().Add(-45*day), benchKey(7)
	for _, page := range []struct{ name, path, shows string }{
		{"overview", "/", "Of the newest"},
		{"tasks-all", "/tasks", "Newer"},
		{"tasks-filtered", "/tasks?kind=unpaid&page=5", "Older"},
		{"list", "/operations", "Older"},
		{"list-by-date", "/operations?state=refused&to=" + middle.Format(time.DateOnly), "Older"},
		{"list-deep", fmt.Sprint("/operations?key=x&before=", middle.UnixMilli()), "Newest"},
		{"operation", "/operations/" + old, "PAY-7"},
		{"search-key", "/search?q=" + old, old},
		{"search-charge", fmt.Sprintf("/search?q=ch_%024d", 7), old},
		{"search-ticket", "/search?q=ZD-7", old},
		{"search-case", "/search?q=case+7", old},
		{"search-email", "/search?q=ann@example.com", "/operations/ann0"},
		{"search-nothing", "/search?q=ch_none", "Nothing found"},
	} {
		b.Run(page.name, func(b *testing.B) {
			site := openSite(b, s, nil)
			var times []time.Duration
			for b.Loop() {
				began := time.Now()
				site.get(page.path, http.StatusOK, page.shows, `not role="alert"`)
				times = append(times, time.Since(began))
			}
			slices.Sort(times)
			b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(times[len(times)-1].Seconds()*1000, "slowest-ms")
		})
	}
}
