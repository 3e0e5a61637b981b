package report

import (
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/shoptest"
	"stripe-provider/mapping"
)

func build(t *testing.T, s *shoptest.Shop, since, until time.Time) Report {
	t.Helper()
	p := Period{since.Truncate(time.Second).UTC(), until.Truncate(time.Second).UTC(), time.UTC}
	return Build(t.Context(), Config{Ledger: s.Ledger, Tasks: s.Tasks, Stripe: s.Account.Client(), Mapping: s.Mapping}, p, s.Now())
}

func wantRows(t *testing.T, r Report, want ...string) {
	t.Helper()
	var got []string
	for _, row := range r.Rows {
		got = append(got, strings.Join(strings.Fields(fmt.Sprintln(row.Key, row.Amount, row.Currency, row.Status)), " "))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s\ngaps: %q", diff, r.Gaps)
	}
}

// month plays a period with a refund in every state, between work that is not its.
func month(t *testing.T) (s *shoptest.Shop, since, until time.Time, customer string) {
	t.Helper()
	s = shoptest.Open(t)
	customer = s.Sim.AddCustomer(stripesim.Customer{})
	refund := func(key string, amount int64, c stripesim.Charge) string {
		s.Advance(time.Minute)
		c.Customer = customer
		return s.Refund(key, s.Charge(c), amount).ProcessorRef
	}
	refund("before", 1, stripesim.Charge{})
	s.Advance(time.Hour)
	since = s.Now()
	refund("paid", 1550, stripesim.Charge{IntentMetadata: map[string]string{"order_id": "ord_7"}})
	refund("yen", 1200, stripesim.Charge{Currency: "jpy"})
	refund("dinar", 1250, stripesim.Charge{Currency: "kwd", Amount: 5000})
	refund("refused", 9999, stripesim.Charge{})
	refund("pending", 300, stripesim.Charge{RefundStatus: "pending"})
	failing := []string{refund("failed", 400, stripesim.Charge{RefundStatus: "pending"}), refund("reversed", 500, stripesim.Charge{})}
	s.Sim.SetRefundMetadata(refund("edited", 7, stripesim.Charge{}), map[string]string{"chargeless_key": ""})
	s.Sim.AddRefund(stripesim.Refund{Charge: s.Charge(stripesim.Charge{})}) // by hand
	s.Advance(time.Minute)
	s.Cancel("cancelled", s.Sim.AddSubscription(stripesim.Subscription{Customer: customer}))
	s.Advance(time.Hour)
	until = s.Now()
	refund("after", 1, stripesim.Charge{})
	s.Cancel("cancelled after", s.Sim.AddSubscription(stripesim.Subscription{Customer: customer}))
	s.Advance(3 * day)
	for _, id := range failing {
		s.Sim.SetRefundStatus(id, "failed")
	}
	return s, since, until, customer
}

func TestBuild(t *testing.T) {
	t.Parallel()
	s, since, until, customer := month(t)
	s.Sim.AllowOnly("charge_read", "subscription_read", "customer_read", "invoice_read", "payment_intent_read", "balance_read") // none that the release did not need
	r := build(t, s, since, until)
	wantRows(t, r, "paid 15.50 USD succeeded", "yen 1200 JPY succeeded", "dinar 1.250 KWD succeeded", "pending 3.00 USD pending",
		"failed 4.00 USD failed", "reversed 5.00 USD reversed", "edited 0.07 USD succeeded", "cancelled succeeded")
	if t.Failed() {
		return
	}
	if row := r.Rows[0]; row.Customer != customer || row.Order != "ord_7" || row.Reason != "service_issue" || row.Refund != s.Sim.Refunds(row.Charge)[0].ID {
		t.Errorf("the refund's row is %+v", row)
	}
	if r.Rows[7].Customer != customer || !r.Rows[5].ReversedAt.After(until) || len(r.Gaps) > 0 {
		t.Errorf("got %+v", r)
	}
	usd := Total{"USD", Sum{2, "15.57", 1557}, Sum{1, "3.00", 300}, Sum{1, "4.00", 400}, Sum{1, "5.00", 500}, Sum{Amount: "0.00"}, Sum{Amount: "0.00"}}
	if len(r.Totals) != 3 || r.Totals[2] != usd {
		t.Errorf("the totals are %+v", r.Totals)
	}
	var table strings.Builder
	if err := r.WriteTable(&table); err != nil || !strings.Contains(table.String(), "15.57 (2)") || !strings.Contains(table.String(), "Refunds: 7. Cancellations: 1.") {
		t.Errorf("%v:\n%s", err, table.String())
	}
}

func TestBuild_AfterAWipeAndPastRetention(t *testing.T) {
	t.Parallel()
	s, since, until, _ := month(t)
	refunds := []string{"paid 15.50 USD succeeded", "yen 1200 JPY succeeded", "dinar 1.250 KWD succeeded", "pending 3.00 USD pending", "failed 4.00 USD failed", "reversed 5.00 USD failed"}
	s.Ledger.Config().Redis.FlushAll(t.Context())
	r := build(t, s, since, until)
	wantRows(t, r, refunds...)
	if len(r.Gaps) > 0 || !strings.Contains(r.Reach(), "yet to be rebuilt") {
		t.Error(r.Gaps, r.Reach())
	}

	s.Wipe()
	r = build(t, s, since, until)
	wantRows(t, r, slices.Concat(refunds[:5], []string{"reversed 5.00 USD reversed", "cancelled succeeded"})...)
	if strings.Contains(r.Reach(), "missing") {
		t.Error(r.Reach())
	}

	s.Advance(s.Ledger.Config().Retention)
	s.Wipe()
	r = build(t, s, since, until)
	wantRows(t, r, refunds...)
	if age := s.Now().Sub(r.CancellationsSince); age.Round(day) != stripeapi.EventsKept || !strings.Contains(r.Reach(), "Earlier ones of this period may be missing") {
		t.Errorf("cancellations reach back %s: %s", age, r.Reach())
	}
}

func TestBuild_BoundsAnUnrecordedRebuildByTheOldestRecord(t *testing.T) {
	t.Parallel()
	s := shoptest.Open(t)
	s.Cancel("cancelled", s.Sim.AddSubscription(stripesim.Subscription{Customer: s.Sim.AddCustomer(stripesim.Customer{})}))
	if n, err := s.Ledger.Config().Redis.HDel(t.Context(), "{shop}:control", "rebuilt_at").Result(); n != 1 {
		t.Fatal("no time of a rebuild to remove", err)
	}
	s.Advance(10 * day)
	r := build(t, s, s.Now().Add(-60*day), s.Now())
	if age := s.Now().Sub(r.CancellationsSince); age.Round(day) != 10*day+stripeapi.EventsKept || !strings.Contains(r.Reach(), "may be missing") {
		t.Errorf("cancellations reach back %s: %s", age, r.Reach())
	}
}

func TestBuild_NamesAGuest(t *testing.T) {
	t.Parallel()
	s := shoptest.Open(t)
	s.Refund("k", s.Sim.AddGuestOrder("ann@example.com", stripesim.Charge{}), 100)
	if r := build(t, s, s.Now().Add(-day), s.Now().Add(day)); len(r.Rows) != 1 || r.Rows[0].Customer != "guest" {
		t.Errorf("got %+v", r.Rows)
	}
}

func TestBuild_ReadsEveryPage(t *testing.T) {
	t.Parallel()
	s := shoptest.Open(t)
	charge := s.Charge(stripesim.Charge{})
	for i := range 230 {
		s.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 1, Metadata: map[string]string{"chargeless_key": fmt.Sprint(i)}})
	}
	if r := build(t, s, s.Now().Add(-day), s.Now().Add(day)); len(r.Rows) != 230 || r.Rows[0].Key != "0" || r.Totals[0].Succeeded.Amount != "2.30" {
		t.Errorf("%d rows, %+v", len(r.Rows), r.Totals)
	}
}

func TestBuild_SaysWhatItCouldNotRead(t *testing.T) {
	t.Parallel()
	s, since, until, _ := month(t)
	s.Sim.RevokeKey()
	r := build(t, s, since, until)
	wantRows(t, r, "cancelled succeeded")
	if len(r.Totals) > 0 || len(r.Gaps) != 1 || !errors.Is(r.WriteCSV(&strings.Builder{}), ErrNoRefunds) {
		t.Errorf("without Stripe: %+v", r)
	}
	s.Sim.RestoreKey()
	s.Redis().Kill()
	r = build(t, s, since, until)
	if len(r.Rows) != 6 || len(r.Gaps) != 2 || !strings.Contains(r.Gaps[0], "cancellations are missing") || r.Reach() != "" {
		t.Errorf("without Redis: %+v", r)
	}
}

func TestQuery_Period(t *testing.T) {
	t.Parallel()
	now := time.Date(2026, 11, 30, 20, 0, 0, 5, time.UTC)
	for q, want := range map[Query]string{
		{}:                   "2026-11-01T00:00:00Z 2026-12-01T00:00:00Z",
		{Zone: "Asia/Tokyo"}: "2026-12-01T00:00:00+09:00 2027-01-01T00:00:00+09:00",
		{Month: " 2026-11", Zone: "America/New_York"}:                        "2026-11-01T00:00:00-04:00 2026-12-01T00:00:00-05:00",
		{Month: "2026-3", Zone: "utc"}:                                       "2026-03-01T00:00:00Z 2026-04-01T00:00:00Z",
		{Since: "2026-11-03", Until: "2026-11-03"}:                           "2026-11-03T00:00:00Z 2026-11-04T00:00:00Z",
		{Since: "2026-11-03 09:30", Zone: "Europe/Berlin"}:                   "2026-11-03T09:30:00+01:00 2026-11-30T21:00:01+01:00",
		{Since: "2026-11-03T00:00:00+02:00", Until: "2026-11-04T00:00:00Z"}:  "2026-11-02T22:00:00Z 2026-11-04T00:00:00Z",
		{Since: "2026-09-06", Until: "2026-09-06", Zone: "America/Santiago"}: "2026-09-06T01:00:00-03:00 2026-09-07T00:00:00-03:00",
		{Month: "November"}:                        "write it as 2026-11",
		{Month: "2027-01"}:                         "between 2010 and now",
		{Month: "2026-11", Since: "2026-11-01"}:    "not both",
		{Until: "2026-11-01"}:                      "the first day",
		{Since: "03/11/2026"}:                      `"03/11/2026" cannot be read`,
		{Since: "2026-11-05", Until: "2026-11-03"}: "ends before it begins",
		{Zone: "../etc/passwd"}:                    "is not known",
	} {
		p, err := q.Period(now)
		got := p.Since.Format(time.RFC3339) + " " + p.Until.Format(time.RFC3339)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%+v: got %s, want %s", q, got, want)
		}
	}
}

func TestWriteCSV_KeepsTextAsText(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{
		"ord_1042": "ord_1042", "1042": "1042", "größe, \"L\"": "größe, \"L\"", "marketing": "marketing", "0199a3c1-0a0b:refund:1": "0199a3c1-0a0b:refund:1",
		"=1+1": "'=1+1", " @SUM(A1)": "' @SUM(A1)", "-2": "'-2", "a;=b": "a;'=b", "a\r\n=b": `a\r\n=b`,
		"007": "'007", "123456789012": "'123456789012", "1E5": "'1E5", "2026-11": "'2026-11", "1.10": "'1.10", "12:30": "'12:30", "MAR1": "'MAR1", "1-Dec": "'1-Dec", "true": "'true",
	} {
		var file strings.Builder
		if err := (Report{RefundsRead: true, Rows: []Row{{Order: given, Reason: given, Key: given, Amount: "15.50"}}}).WriteCSV(&file); err != nil {
			t.Fatal(err)
		}
		body, marked := strings.CutPrefix(file.String(), "\ufeff")
		rows, err := csv.NewReader(strings.NewReader(body)).ReadAll()
		if err != nil || !marked || len(rows) != 2 || !strings.HasSuffix(body, "\r\n") {
			t.Fatalf("%q, %v", file.String(), err)
		}
		if row := rows[1]; row[7] != want || row[10] != want || row[13] != want || row[8] != "15.50" {
			t.Errorf("%q: got %q, want %q", given, row, want)
		}
	}
}

func TestBuild_ListsWhatCameBackAndWhatWasPaidByHand(t *testing.T) {
	t.Parallel()
	s := shoptest.OpenOn(t, nil, func(o *mapping.Options) { o.CreditNotes = true })
	earlier := s.Refund("earlier", s.Charge(stripesim.Charge{}), 700)
	s.Advance(10 * day)
	since := s.Ago(time.Hour)
	s.Sim.SetRefundStatus(earlier.ProcessorRef, "failed")
	s.Poll("earlier")
	s.Advance(time.Hour)
	s.Sim.AddRefund(stripesim.Refund{Charge: earlier.Request.TargetRef, Amount: 700})
	s.Sim.AddRefund(stripesim.Refund{Charge: s.Charge(stripesim.Charge{})}) // for no task
	s.Advance(time.Hour)
	renewal := s.Sim.AddRenewals(s.Sim.AddSubscription(stripesim.Subscription{Customer: s.Sim.AddCustomer(stripesim.Customer{}), Created: s.Ago(40 * day)}), 1)[0]
	invoice := s.Sim.Charge(renewal).Invoice
	s.Refund("credited", renewal, 100)
	s.Sweep()

	r := build(t, s, since, s.Now())
	wantRows(t, r, "earlier 7.00 USD came_back", "earlier 7.00 USD by_hand", "credited 1.00 USD succeeded")
	if total := r.Totals[0]; total.CameBack.AmountMinor != 700 || total.ByHand.AmountMinor != 700 || total.Succeeded.AmountMinor != 100 || total.Reversed.Count > 0 {
		t.Errorf("the totals are %+v", total)
	}
	wantRows(t, build(t, s, since.Add(-20*day), since), "earlier 7.00 USD reversed")
	wantRows(t, build(t, s, since.Add(-20*day), s.Now()), "earlier 7.00 USD reversed", "earlier 7.00 USD by_hand", "credited 1.00 USD succeeded")

	for range 2 { // from the ledger, and then from Stripe
		var file strings.Builder
		s.Must(build(t, s, since, s.Now()).WriteCSV(&file))
		if want := ",credited," + invoice + "," + s.Sim.CreditNotes(invoice)[0].ID + "\r\n"; !strings.HasSuffix(file.String(), want) {
			t.Errorf("want %q at the end of:\n%s", want, &file)
		}
		s.Wipe()
	}
}

func TestZones_AreReadInAnyCapitals(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"Europe/Berlin", "America/Port-au-Prince", "America/New_York", "UTC"} {
		typed := strings.ReplaceAll(strings.ToLower(name), "_", " ")
		if p, err := (Query{Zone: typed}).Period(time.Now()); err != nil || p.Zone.String() != name || !slices.Contains(Zones(), name) {
			t.Errorf("%s: got %v, %v", typed, p.Zone, err)
		}
	}
}
