package survey

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

func configOn(t *testing.T, sim *stripesim.Sim, settings Settings) Config {
	t.Helper()
	stripe := httptest.NewServer(sim)
	t.Cleanup(stripe.Close)
	settings.Mapping.OrderRefKeys = []string{"order_id"}
	account := stripeadapter.NewAccount(stripeadapter.AccountConfig{APIKey: "rk_test_1", BaseURL: stripe.URL, Mapping: settings.Mapping})
	return Config{Account: account, Settings: settings, Charges: 100, Subscriptions: 100}
}

func run(t *testing.T, sim *stripesim.Sim, settings Settings) Report {
	t.Helper()
	report, err := Run(t.Context(), configOn(t, sim, settings))
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func want[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func causesOf(r Report) []string {
	var lines []string
	for _, c := range r.Causes {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %s %d+%d %s", c.Operation, c.Outcome, c.Code, c.Count, c.Later, c.Setting)))
	}
	return lines
}

// variedAccount has 25 paid charges and 10 live subscriptions, and "secret" in all personal data.
func variedAccount() *stripesim.Sim {
	sim := stripesim.New(stripesim.Options{})
	customer := func(metadata map[string]string) string {
		return sim.AddCustomer(stripesim.Customer{Email: "secret@example.com", Name: "Secret Name", Metadata: metadata})
	}
	payer, hour := customer(nil), 0
	charges := func(n int, c stripesim.Charge) (id string) {
		for range n {
			hour += 4
			c.Created, c.BillingEmail = time.Now().Add(-time.Duration(hour)*time.Hour), "secret@example.com"
			c.Metadata = map[string]string{"shop_order": fmt.Sprint("secret-", hour), "order_email": "secret1@example.com", "secret@order.example": fmt.Sprint(hour)}
			id = sim.AddCharge(c)
		}
		return id
	}
	charges(3, stripesim.Charge{Customer: payer, Status: "failed"})
	charges(7, stripesim.Charge{Customer: payer})
	sim.AddRefund(stripesim.Refund{Charge: charges(1, stripesim.Charge{Customer: payer}), Amount: 1000})
	charges(1, stripesim.Charge{Customer: payer, Currency: "jpy", Amount: 9800})
	charges(5, stripesim.Charge{})
	charges(2, stripesim.Charge{Transfer: true})
	charges(3, stripesim.Charge{Customer: payer, Transfer: true})
	sim.AddTransfer(stripesim.Transfer{Group: "split"})
	charges(1, stripesim.Charge{Customer: payer, TransferGroup: "split"})
	charges(1, stripesim.Charge{Customer: payer, Method: "oxxo"})
	charges(1, stripesim.Charge{Customer: customer(map[string]string{"chargeless_hold": "true"})})
	sim.AddRefund(stripesim.Refund{Charge: charges(1, stripesim.Charge{Customer: payer})})
	sim.AddRefund(stripesim.Refund{Charge: charges(1, stripesim.Charge{Customer: payer}), Amount: 100, Status: "pending"})
	sim.AddDispute(stripesim.Dispute{Charge: charges(1, stripesim.Charge{Customer: payer}), Status: "lost"})

	subscriptions := func(n int, s stripesim.Subscription) {
		for range n {
			s.Customer = customer(nil)
			sim.AddSubscription(s)
		}
	}
	subscriptions(4, stripesim.Subscription{})
	subscriptions(3, stripesim.Subscription{Scheduled: true})
	subscriptions(2, stripesim.Subscription{Price: sim.AddPrice(stripesim.Price{Metered: true})})
	subscriptions(1, stripesim.Subscription{CancelAtPeriodEnd: true})
	subscriptions(1, stripesim.Subscription{Status: "canceled"})
	subscriptions(1, stripesim.Subscription{Status: "incomplete"})
	return sim
}

func TestRun_OnAVariedAccount(t *testing.T) {
	t.Parallel()
	sim := variedAccount()
	report := run(t, sim, Settings{})
	want(t, report.Tallies, []Tally{
		{Operation: Refund, Total: 25, Served: Share{9, 36}, Hidden: Share{7, 28}, Refused: Share{7, 28}, NothingToDo: Share{2, 8}},
		{Operation: CancelAtPeriodEnd, Total: 10, Served: Share{6, 60}, Refused: Share{3, 30}, NothingToDo: Share{1, 10}},
		{Operation: CancelAtOnce, Total: 10, Served: Share{8, 80}, Refused: Share{2, 20}},
	})
	want(t, causesOf(report), []string{
		"refund hidden guest 7+0 GUEST_CHARGES=by_email",
		"refund refused x_connect_transfer 3+0 CONNECT_REFUNDS=reverse_transfer",
		"refund refused transfer_group 1+0 CONNECT_REFUNDS=platform_pays",
		"refund refused unsupported 1+0",
		"refund refused merchant_hold 1+0",
		"refund nothing_to_do already_refunded 1+0",
		"refund refused x_refund_pending 1+0",
		"refund nothing_to_do not_refundable 1+0",
		"cancel_at_period_end refused x_managed_by_schedule 3+0 SCHEDULED_SUBSCRIPTIONS=release",
		"cancel_at_period_end nothing_to_do already_canceled 1+0",
		"cancel_at_once refused x_unbilled_usage 2+0 METERED_CANCEL=invoice",
	})
	want(t, report.Lines, []string{
		"GUEST_CHARGES=by_email", "CONNECT_REFUNDS=reverse_transfer", "SCHEDULED_SUBSCRIPTIONS=release", "METERED_CANCEL=invoice",
		"ORDER_REF_KEYS=order_id,shop_order", "REFUND_DAILY_LIMIT=JPY:50000,USD:40000",
	})
	want(t, []Share{report.WithLines[0].Served, report.WithLines[1].Served, report.WithLines[2].Served}, []Share{{19, 76}, {9, 90}, {10, 100}})

	var text strings.Builder
	if err := report.WriteText(&text); err != nil || !strings.HasSuffix(text.String(), "\n\n"+strings.Join(report.Lines, "\n")+"\n") {
		t.Errorf("%v: the text does not end with the lines:\n%s", err, &text)
	}
	asJSON, _ := json.Marshal(report)
	if all := strings.ToLower(text.String() + string(asJSON)); strings.Contains(all, "secret") || strings.Contains(all, "cus_") {
		t.Errorf("personal data in:\n%s", all)
	}
	if reads, all := sim.RequestsTo("GET", "/"), sim.Requests(); len(reads) != len(all) {
		t.Errorf("only %d of %d calls were reads", len(reads), len(all))
	}
}

func TestRun_NamesTheGuardsOnBilling(t *testing.T) {
	t.Parallel()
	sim := stripesim.New(stripesim.Options{})
	payer := sim.AddCustomer(stripesim.Customer{})
	subscribe := func(items ...stripesim.Item) string {
		return sim.AddSubscription(stripesim.Subscription{Customer: sim.AddCustomer(stripesim.Customer{}), Items: items})
	}
	sim.AddCharge(stripesim.Charge{Customer: payer, TransferGroup: "only-a-label"})
	sim.AddDispute(stripesim.Dispute{Charge: sim.AddCharge(stripesim.Charge{Customer: payer})})
	credited := sim.AddInvoice(stripesim.Invoice{Customer: payer, Charge: sim.AddCharge(stripesim.Charge{Customer: payer})})
	sim.AddCreditNote(stripesim.CreditNote{Invoice: credited, CreditAmount: 1000})
	sim.AddUnpaidRenewal(subscribe(), stripesim.Declined)
	sim.AddUnpaidRenewal(subscribe(), stripesim.Drafted)
	sim.AddInvoiceItem(stripesim.InvoiceItem{Subscription: subscribe(), Amount: 18000, Proration: true})
	subscribe(stripesim.Item{Price: sim.AddPrice(stripesim.Price{Interval: "year"})}, stripesim.Item{Price: sim.AddPrice(stripesim.Price{})})

	report := run(t, sim, Settings{})
	want(t, causesOf(report), []string{
		"refund refused x_already_credited 1+0",
		"refund refused x_dispute_open 1+0",
		"cancel_at_period_end refused x_open_invoice 2+0 OPEN_INVOICES=void",
		"cancel_at_period_end refused x_mixed_intervals 1+0",
		"cancel_at_once refused x_unbilled_usage 1+0 METERED_CANCEL=invoice",
	})
	// A draft cannot be voided, so that subscription is still refused.
	want(t, []Share{report.WithLines[0].Served, report.WithLines[1].Served, report.WithLines[2].Served}, []Share{{1, 33}, {2, 50}, {4, 100}})
}

func TestRun_NamesEachGuardThatLooksBeyondTheTarget(t *testing.T) {
	t.Parallel()
	sim := stripesim.New(stripesim.Options{})
	subscribe := func(interval string, age time.Duration) string {
		return sim.AddSubscription(stripesim.Subscription{
			Customer: sim.AddCustomer(stripesim.Customer{}), Price: sim.AddPrice(stripesim.Price{Interval: interval}), Created: time.Now().Add(-age),
		})
	}
	downgraded := subscribe("month", 0)
	sim.AddRenewals(downgraded, 1)
	sim.ChangePlanAndInvoice(downgraded, sim.AddPrice(stripesim.Price{Amount: 100}))
	sim.AddRefund(stripesim.Refund{Charge: sim.AddCharge(stripesim.Charge{Customer: sim.AddCustomer(stripesim.Customer{})}), Status: "failed"})
	sim.UpdateSubscription(subscribe("month", 0), func(s *stripesim.Subscription) { s.BilledUntil = time.Now().AddDate(1, 0, 0) })
	sim.PauseSubscription(subscribe("month", 0))
	sim.AddInvoice(stripesim.Invoice{Customer: sim.Subscription(subscribe("month", 0)).Customer, Status: "open", Amount: 100})
	for _, overdue := range []string{subscribe("year", 0), subscribe("week", 8*24*time.Hour), subscribe("week", 11*24*time.Hour)} {
		sim.AddUnpaidRenewal(overdue, stripesim.Declined)
	}

	report := run(t, sim, Settings{})
	want(t, slices.Sorted(slices.Values(causesOf(report))), []string{
		"cancel_at_once refused x_open_invoice 1+0 OPEN_INVOICES=keep",
		"cancel_at_period_end refused x_open_invoice 3+0 OPEN_INVOICES=void",
		"cancel_at_period_end refused x_prepaid 1+0",
		"cancel_at_period_end refused x_subscription_paused 1+0",
		"refund refused x_already_credited 1+0",
		"refund refused x_earlier_refund_failed 1+0",
	})
	want(t, report.Voids, Voids{Subscriptions: 2, Days: 9, MostDays: 6})
	var text strings.Builder
	if err := report.WriteText(&text); err != nil || !strings.Contains(text.String(), "would keep 9 days of service") || slices.Contains(report.Lines, "OPEN_INVOICES=keep") {
		t.Errorf("%v:\n%s", err, &text)
	}
}

func TestRun_FindsOneCauseBehindAnother(t *testing.T) {
	t.Parallel()
	sim := stripesim.New(stripesim.Options{})
	sim.AddCharge(stripesim.Charge{Transfer: true})
	report := run(t, sim, Settings{})
	want(t, causesOf(report), []string{"refund hidden guest 1+0 GUEST_CHARGES=by_email", "refund refused x_connect_transfer 0+1 CONNECT_REFUNDS=reverse_transfer"})
	want(t, report.WithLines[0].Served, Share{1, 100})
}

func TestRun_LeavesTheMerchantsChoices(t *testing.T) {
	t.Parallel()
	sim := stripesim.New(stripesim.Options{})
	payer := sim.AddCustomer(stripesim.Customer{})
	sim.AddTransfer(stripesim.Transfer{Group: "split"})
	for _, c := range []stripesim.Charge{{Currency: "gbp"}, {Currency: "eur"}, {Amount: 9000}, {TransferGroup: "split"}} {
		c.Customer, c.Created = payer, time.Now().Add(-48*time.Hour)
		sim.AddCharge(c)
	}
	report := run(t, sim, Settings{
		Mapping: mapping.Options{ConnectRefunds: mapping.ReverseTransfer}, Currencies: []string{"USD", "EUR"}, DailyLimits: map[string]int64{"USD": 5000},
	})
	want(t, causesOf(report), []string{
		"refund refused transfer_group 1+0 CONNECT_REFUNDS=platform_pays",
		"refund refused x_daily_limit 1+0 REFUND_DAILY_LIMIT",
		"refund refused currency_without_limit 1+0 REFUND_DAILY_LIMIT",
		"refund refused currency_not_declared 1+0 CURRENCIES",
	})
	want(t, report.Lines, []string{"REFUND_DAILY_LIMIT=EUR:30000,GBP:30000,USD:5000"})
	want(t, report.WithLines[0].Served, Share{1, 25})
}

func TestRun_NamesTheKeysThatLookLikeOrderNumbers(t *testing.T) {
	t.Parallel()
	sim := stripesim.New(stripesim.Options{})
	for i := range 10 {
		number := fmt.Sprint(1000 + i)
		c := stripesim.Charge{Metadata: map[string]string{
			"order_total": number, "order_type": "b2c", "order_phone": "202555" + number, "user_ref": number, "session": number, "order_note": "gift",
		}}
		switch {
		case i < 2:
			c.Metadata["order_id"] = number
		case i < 7:
			c.IntentMetadata = map[string]string{"Order #": number}
		case i < 9:
			c.Metadata["name"] = "ORD-" + number
		}
		if id := sim.AddCharge(c); i == 9 {
			sim.AddInvoice(stripesim.Invoice{Customer: sim.AddCustomer(stripesim.Customer{}), Charge: id, Number: "A1-0001"})
		}
	}
	report := run(t, sim, Settings{Mapping: mapping.Options{GuestCharges: true}})
	want(t, report.OrderRefs, OrderRefs{Shown: Share{2, 20}, Keys: []OrderKey{{"Order #", Share{5, 50}}, {"name", Share{2, 20}}}, InvoiceNumbers: Share{1, 10}})
	want(t, report.Lines[:2], []string{"ORDER_REF_KEYS='order_id,Order #,name'", "ORDER_REF_INVOICE_NUMBER=true"})
}

func TestRun_SuggestsALimitFromRefundsAndTheLargestPrice(t *testing.T) {
	t.Parallel()
	sim := stripesim.New(stripesim.Options{})
	refund := func(n, daysAgo int, status string) {
		at := time.Now().Truncate(day).Add(-time.Duration(daysAgo) * day)
		for range n {
			sim.AddRefund(stripesim.Refund{Charge: sim.AddCharge(stripesim.Charge{Amount: 700000, Currency: "isk", Created: at}), Created: at, Status: status})
		}
	}
	refund(4, 80, "succeeded")
	refund(3, 2, "succeeded")
	refund(9, 2, "failed")
	refund(20, 100, "succeeded")
	sim.AddPrice(stripesim.Price{Amount: 9900, Currency: "eur", Interval: "year"})
	sim.AddPrice(stripesim.Price{Amount: 9900, Currency: "gbp"}) // nobody pays in it
	sim.AddSubscription(stripesim.Subscription{Customer: sim.AddCustomer(stripesim.Customer{}), Price: sim.AddPrice(stripesim.Price{Amount: 1200, Currency: "eur"})})
	// Stripe counts hundredths of a króna, and the limit whole ones: 2 × 4 × 7,000 + 5 × 7,000 is 91,000.
	lines := run(t, sim, Settings{}).Lines
	want(t, lines[len(lines)-1], "REFUND_DAILY_LIMIT=EUR:50000,ISK:100000")
}

func TestRun_NamesACurrencyThatItCannotSuggestALimitFor(t *testing.T) {
	t.Parallel()
	sim := stripesim.New(stripesim.Options{})
	sim.AddCharge(stripesim.Charge{})
	for _, currency := range []string{"usd", "eur"} {
		sim.AddSubscription(stripesim.Subscription{Customer: sim.AddCustomer(stripesim.Customer{}), Price: sim.AddPrice(stripesim.Price{Tiered: true, Currency: currency})})
	}
	var text strings.Builder
	if err := run(t, sim, Settings{}).WriteText(&text); err != nil || !strings.Contains(text.String(), "Add EUR to REFUND_DAILY_LIMIT") {
		t.Errorf("%v:\n%s", err, text.String())
	}
	want(t, run(t, sim, Settings{DailyLimits: map[string]int64{"EUR": 100}}).Unpriced, nil)
}

func TestCount_TakesTheNewestPaidChargesBehindDeclines(t *testing.T) {
	t.Parallel()
	sim := stripesim.New(stripesim.Options{})
	payer := sim.AddCustomer(stripesim.Customer{})
	sim.AddCharge(stripesim.Charge{Created: time.Now().Add(-time.Hour)})
	for i := range 20 {
		if i < 3 {
			sim.AddCharge(stripesim.Charge{Customer: payer})
		}
		sim.AddCharge(stripesim.Charge{Status: "failed"})
	}
	cfg := configOn(t, sim, Settings{})
	cfg.Charges = 3
	tallies, err := Count(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	want(t, tallies[0], Tally{Operation: Refund, Total: 3, Served: Share{3, 100}})
}

func TestRun_AFailedReadIsNeverCountedAsServed(t *testing.T) {
	t.Parallel()
	sim := stripesim.New(stripesim.Options{})
	sim.AddCharge(stripesim.Charge{Customer: sim.AddCustomer(stripesim.Customer{})})
	sim.FailNext(1, http.MethodGet, "/v1/refunds", stripesim.BadGateway())
	want(t, run(t, sim, Settings{}).Tallies[0].Served, Share{1, 100})
	sim.FailNext(2, http.MethodGet, "/v1/refunds", stripesim.BadGateway())
	want(t, run(t, sim, Settings{}).Tallies[0], Tally{Operation: Refund, Total: 1, Unchecked: Share{1, 100}})
}
