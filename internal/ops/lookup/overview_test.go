package lookup

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stripe-provider/idem"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/tasks"
	"stripe-provider/internal/stripesim"
)

func (s shop) overview() Overview {
	s.t.Helper()
	o, err := s.Overview(s.t.Context())
	if err != nil {
		s.t.Fatal(err)
	}
	return o
}

// toNoon keeps a test's steps inside one UTC day.
func (s shop) toNoon() { s.Advance(s.Shop.Now().Truncate(day).Add(36 * time.Hour).Sub(s.Shop.Now())) }

func TestOverview_ListsWhatNeedsAPersonWhateverNotesItHas(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	slow := stripesim.Charge{RefundStatus: "pending"}
	s.Refund("paid", s.Charge(stripesim.Charge{}), 100)
	s.Refund("too much", s.Charge(stripesim.Charge{}), 9999)
	s.Refund("slow card", s.Charge(slow), 100)
	s.Refund("bank", s.Charge(stripesim.Charge{Method: "sepa_debit", Currency: "eur", RefundStatus: "pending"}), 100)
	s.RefundInDoubt("stuck", s.Charge(stripesim.Charge{}), 100, stripesim.WorkNone)
	failing := []idem.Record{s.Refund("reversed", s.Charge(stripesim.Charge{}), 100), s.Refund("failed", s.Charge(slow), 100)}
	s.Advance(2 * day)
	for _, r := range failing {
		s.Advance(time.Minute)
		s.Sim.SetRefundStatus(r.ProcessorRef, "failed")
		s.Poll(r.Key)
	}
	s.Advance(time.Minute)
	s.RefundInDoubt("just sent", s.Charge(stripesim.Charge{}), 100, stripesim.WorkNone)
	want := func(keys ...string) {
		t.Helper()
		s.Follow()
		var got []string
		for _, task := range s.overview().Tasks.Pressing {
			got = append(got, task.Key)
		}
		if !slices.Equal(got, keys) {
			t.Errorf("got %q, want %q", got, keys)
		}
	}
	want("stuck", "slow card", "reversed", "failed")
	for _, key := range []string{"stuck", "reversed", "slow card", "failed"} {
		s.Must(s.actions.Note(t.Context(), audit.Actor{}, key, "looking into it"))
	}
	s.Advance(40 * day)
	want("stuck", "just sent", "slow card", "reversed", "failed", "bank")
}

func TestTasks_ChecksWhatItShowsAtStripe(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	var charges []string
	for i := range 4 {
		s.Advance(time.Minute)
		charges = append(charges, s.Charge(stripesim.Charge{Transfer: true}))
		s.Refund(fmt.Sprint("k", i), charges[i], 100)
	}
	s.Follow()
	s.Sim.AddRefund(stripesim.Refund{Charge: charges[0], Amount: 100})
	s.Sim.AddRefund(stripesim.Refund{Charge: charges[1], Amount: 30})
	list, err := s.Finder.Tasks(t.Context(), tasks.Filter{}, 2)
	s.Must(err)
	var text strings.Builder
	s.Must(list.WriteText(&text))
	if len(list.Tasks) != 2 || list.Tasks[0].Key != "k1" || list.Tasks[1].Key != "k2" || len(list.Gaps) > 0 {
		t.Errorf("got %+v", list)
	}
	for _, want := range []string{"Refund 0.70 USD by hand", "the oldest 2 of 3 open tasks", "Owed: 2.70 USD"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("want %q in:\n%s", want, &text)
		}
	}
}

func TestDate_OfARestoredRecordIsItsOwn(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	made := s.Refund("k", s.Charge(stripesim.Charge{}), 100).UpdatedAt
	s.Advance(5 * day)
	s.Wipe()
	if got := Date(s.Poll("k")); got.Sub(made).Abs() > time.Minute {
		t.Errorf("it is dated %s, and was made at %s", got, made)
	}
}

func TestOverview_CountsTodayAndTheRefusals(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	s.toNoon()
	s.ledgerCfg.DailyLimits = map[string]int64{"USD": 5000, "EUR": 100}
	s.Refund("paid", s.Charge(stripesim.Charge{}), 1500)
	s.Refund("much", s.Charge(stripesim.Charge{}), 9999)
	for i := range 2 {
		s.Refund(fmt.Sprint("connect", i), s.Charge(stripesim.Charge{Transfer: true}), 100)
	}
	var got []string
	o := s.overview()
	for _, total := range o.Today {
		got = append(got, fmt.Sprint(total.Refunded, *total.Limit))
	}
	for _, r := range o.Refusals {
		got = append(got, fmt.Sprint(r.Code, " ", r.Count, " ", r.Setting))
	}
	if diff := cmp.Diff([]string{"{0 EUR} {100 EUR}", "{1500 USD} {5000 USD}", "x_connect_transfer 2 CONNECT_REFUNDS", "amount_exceeds_refundable 1 "}, got); diff != "" {
		t.Error(diff)
	}
}

func TestOverview_KeepsEachSuccessOnItsDayAfterARebuild(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	s.toNoon()
	charge := s.Charge(stripesim.Charge{})
	s.Refund("a", charge, 1)
	s.Refund("b", charge, 1)
	s.Refund("refused", charge, 9999)
	s.Advance(2 * day)
	s.Refund("c", charge, 1)
	want := func(days string) {
		t.Helper()
		got := ""
		for _, d := range s.overview().Days[chartDays-3:] {
			got += fmt.Sprintf("%d/%d ", d.Succeeded, d.Refused)
		}
		if got != days {
			t.Errorf("got %s, want %s", got, days)
		}
	}
	want("2/1 0/0 1/0 ")
	s.Wipe()
	s.index()
	s.index() // counts nothing twice
	want("2/0 0/0 1/0 ")
}

func TestList_PagesThroughEveryKeyOnce(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	s.Runs = false
	s.Set(time.Now())
	s.bury(5) // in one millisecond
	s.Runs = true
	s.Set(time.Now())
	for i := range 4 {
		s.Refund(fmt.Sprint("k", i), s.Charge(stripesim.Charge{}), int64(1+i%2*9999))
	}
	all, _, err := s.List(t.Context(), Filter{States: idem.States()})
	if err != nil || len(all) != 9 {
		t.Fatal(len(all), err)
	}
	var paged []idem.Record
	for filter, more := (Filter{States: idem.States(), Limit: 2}), true; more; {
		var page []idem.Record
		page, more, err = s.List(t.Context(), filter)
		if err != nil || len(paged) > len(all) {
			t.Fatal(len(paged), err)
		}
		last := page[len(page)-1]
		paged, filter.To, filter.After = append(paged, page...), last.Since(), last.Key
	}
	if !slices.EqualFunc(all, paged, func(a, b idem.Record) bool { return a.Key == b.Key }) {
		t.Errorf("paging gave %d of %d keys, or another order", len(paged), len(all))
	}
}
