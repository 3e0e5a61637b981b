package stripeadapter

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/internal/stripesim"
)

// slowStripe is an adapter at the live rate limit, on a Stripe with the slow
// profile. In a synctest bubble only those two take time.
type slowStripe struct {
	t       *testing.T
	sim     *stripesim.Sim
	adapter *Adapter
}

func onSlowStripe(t *testing.T, options stripesim.Options, test func(slowStripe)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		options.Slow = true
		sim := stripesim.New(options)
		account := accountInBubble(sim, 20)
		account.opts.OrderRefKeys = []string{"order_id"}
		test(slowStripe{t, sim, New(Config{Account: account, Ledger: ledgerInBubble})})
	})
}

func ago(d time.Duration) time.Time { return time.Now().Add(-d) }

// addCharges adds n charges so far apart, and returns them newest first.
func (s slowStripe) addCharges(customer string, n int, apart time.Duration) []string {
	ids := make([]string, n)
	for i := n - 1; i >= 0; i-- {
		ids[i] = s.sim.AddCharge(stripesim.Charge{Customer: customer, Created: ago(day + time.Duration(i)*apart), Legacy: true, NoBalanceTransaction: true})
	}
	return ids
}

// within checks that a read succeeds in its time with at most so many calls.
func within[Q, T any](s slowStripe, calls int, read func(context.Context, Q) (T, error), query Q) T {
	s.t.Helper()
	s.sim.ResetRequests()
	ctx, _ := stripeapi.WithPriority(s.t.Context(), ratelimit.Read)
	began := time.Now()
	value, err := read(ctx, query)
	made := len(s.sim.Requests())
	s.t.Logf("%v, %d calls", time.Since(began), made)
	if err != nil || made > calls {
		s.t.Fatalf("%d calls (want at most %d), error %v", made, calls, err)
	}
	return value
}

func TestSlow_CustomerWith20000Charges(t *testing.T) {
	t.Parallel()
	onSlowStripe(t, stripesim.Options{SearchLag: time.Hour}, func(s slowStripe) {
		customer := s.sim.AddCustomer(stripesim.Customer{Email: "ann@example.com", Created: ago(1000 * day)})
		s.sim.AddCharge(stripesim.Charge{Customer: customer, Created: ago(900 * day), Last4: "1881", Metadata: map[string]string{"order_id": "#7"}})
		charges := s.addCharges(customer, 20_000, time.Hour)
		var want []contract.Refund
		for i := range 30 { // the first six are too new for Search
			at := ago(time.Duration(i) * 11 * time.Minute)
			s.sim.AddRefund(stripesim.Refund{Charge: charges[i*600+599], Amount: int64(i + 1), Created: at})
			want = append(want, contract.Refund{At: contract.TimeOf(at), Amount: usdMinor(int64(i + 1))})
		}
		s.sim.AddDispute(stripesim.Dispute{Charge: charges[7000], Created: ago(9 * day)})
		s.sim.AddDispute(stripesim.Dispute{Charge: charges[9000]})
		stranger := s.sim.AddCharge(stripesim.Charge{Customer: s.sim.AddCustomer(stripesim.Customer{}), Created: ago(day), Last4: "5556", Metadata: map[string]string{"order_id": "8"}})
		s.sim.AddRefund(stripesim.Refund{Charge: stranger})
		s.sim.AddDispute(stripesim.Dispute{Charge: stranger})

		for _, calls := range []int{12, 8} { // the second read knows that the history is long
			got := within(s, calls, s.adapter.getCustomer, customer)
			wantField(s.t, "prior_refunds", got.PriorRefunds, want)
			wantField(s.t, "prior_chargebacks", len(got.PriorChargebacks), 2)
		}
		for query, found := range map[contract.CustomerQuery]int{
			{CardLast4: "1881"}: 1, {CardLast4: "5556"}: 0, {OrderRef: "7"}: 1, {OrderRef: "8"}: 0,
		} {
			query.Email = "ann@example.com"
			wantField(s.t, fmt.Sprint("candidates for ", query), len(within(s, 8, s.adapter.findCustomers, query).Candidates), found)
		}
	})
}

func TestSlow_LongHistoryOfAnyShape(t *testing.T) {
	t.Parallel()
	for name, apart := range map[string]time.Duration{"in one second": 0, "a second apart": time.Second, "daily": day} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onSlowStripe(t, stripesim.Options{}, func(s slowStripe) {
				customer := s.sim.AddCustomer(stripesim.Customer{})
				charges := s.addCharges(customer, 1000, apart)
				for _, charge := range charges[970:] {
					s.sim.AddRefund(stripesim.Refund{Charge: charge})
				}
				s.sim.AddDispute(stripesim.Dispute{Charge: charges[500]})
				got := within(s, 11, s.adapter.getCustomer, customer)
				wantField(s.t, "refunds and chargebacks", [2]int{len(got.PriorRefunds), len(got.PriorChargebacks)}, [2]int{30, 1})
			})
		})
	}
}

// Search does not show a charge whose only refund failed, so only a listing finds this one.
func TestSlow_HistoryThatTwoRoundsCanListNeedsNoSearch(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]stripesim.Options{"with Search": {}, "without": {NoSearch: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onSlowStripe(t, options, func(s slowStripe) {
				customer := s.sim.AddCustomer(stripesim.Customer{})
				charges := s.addCharges(customer, 370, day)
				s.sim.AddRefund(stripesim.Refund{Charge: charges[369], Status: "failed", Created: ago(day)})
				wantField(s.t, "prior_refunds", len(within(s, 6, s.adapter.getCustomer, customer).PriorRefunds), 1)
			})
		})
	}
}

func TestSlow_LongHistoryWithoutSearchFailsRatherThanEndShort(t *testing.T) {
	t.Parallel()
	onSlowStripe(t, stripesim.Options{NoSearch: true}, func(s slowStripe) {
		customer := s.sim.AddCustomer(stripesim.Customer{})
		s.sim.AddRefund(stripesim.Refund{Charge: s.addCharges(customer, stripeapi.MaxHistory+1, time.Hour)[2000]})
		ctx, _ := stripeapi.WithPriority(s.t.Context(), ratelimit.Read)
		if got, err := s.adapter.getCustomer(ctx, customer); err == nil {
			s.t.Errorf("got %+v", got)
		}

		s.sim.SetSlow(false)
		time.Sleep(time.Minute)
		for _, name := range []string{"listed", "remembered"} {
			s.sim.ResetRequests()
			_, err := s.adapter.getCustomer(ctx, customer)
			if calls := len(s.sim.Requests()); !errors.Is(err, stripeapi.ErrTooLong) || (calls == 0) != (name == "remembered") {
				s.t.Errorf("%s: %v after %d calls", name, err, calls)
			}
		}
	})
}

func TestSlow_LongHistoryOnABusyAccount(t *testing.T) {
	t.Parallel()
	onSlowStripe(t, stripesim.Options{SearchLag: time.Hour}, func(s slowStripe) {
		customer := s.sim.AddCustomer(stripesim.Customer{})
		s.sim.AddRefund(stripesim.Refund{Charge: s.addCharges(customer, 1000, time.Hour)[999], Created: ago(50 * time.Minute)})
		for i := range 300 {
			s.sim.AddRefund(stripesim.Refund{Charge: s.sim.AddCharge(stripesim.Charge{Created: ago(day)}), Created: ago(time.Duration(i) * time.Second)})
		}
		ctx, _ := stripeapi.WithPriority(s.t.Context(), ratelimit.Read)
		if got, err := s.adapter.getCustomer(ctx, customer); err == nil {
			s.t.Fatalf("the first read had time for %+v", got)
		}
		wantField(s.t, "prior_refunds at the next try", len(within(s, 22, s.adapter.getCustomer, customer).PriorRefunds), 1)
	})
}

func TestSlow_ManySubscriptionsOfManyMonths(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name                 string
		subscriptions, calls int
		apart                time.Duration
	}{
		{"20 that renew together", 20, 15, 0},
		{"20 that renew through the month", 20, 15, day},
		{"20 that ended a quarter apart", 20, 35, 91 * day},
		{"50", 50, 45, 12 * time.Hour},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			onSlowStripe(t, stripesim.Options{}, func(s slowStripe) {
				customer, price := s.sim.AddCustomer(stripesim.Customer{}), s.sim.AddPrice(stripesim.Price{})
				want, got := map[string]string{}, map[string]string{}
				for i := range tc.subscriptions {
					id := s.sim.AddSubscription(stripesim.Subscription{Customer: customer, Price: price, PeriodStart: ago(day + time.Duration(i)*tc.apart)})
					want[id] = fmt.Sprint(48, " ", s.sim.AddRenewals(id, 48)[47])
				}
				for _, sub := range within(s, tc.calls, s.adapter.listTransactions, customer).Subscriptions {
					got[sub.SubscriptionRef] = fmt.Sprint(sub.RenewalCount, " ", sub.LastCharge.TransactionRef)
				}
				wantField(s.t, "renewal_count and last_charge", got, want)
			})
		})
	}
}

func TestSlow_PayerAmongDuplicates(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name, currency string
		duplicates     int
	}{{"twelve", "", 12}, {"eighty, of whom Stripe has billed one", "usd", 80}} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			onSlowStripe(t, stripesim.Options{}, func(s slowStripe) {
				payer := s.sim.AddCustomer(stripesim.Customer{Email: "ann@example.com", Created: ago(9 * day), Currency: tc.currency})
				s.sim.AddSubscription(stripesim.Subscription{Customer: payer})
				for range tc.duplicates - 1 {
					s.sim.AddCustomer(stripesim.Customer{Email: "ann@example.com", Created: ago(day)})
				}
				got := within(s, 70, s.adapter.findCustomers, contract.CustomerQuery{Email: "ann@example.com"})
				wantField(s.t, "first candidate", got.Candidates[0].CustomerRef, payer)
			})
		})
	}
}

func TestSlow_SearchStepsOverThousandsOfDeclines(t *testing.T) {
	t.Parallel()
	onSlowStripe(t, stripesim.Options{}, func(s slowStripe) {
		customer := s.sim.AddCustomer(stripesim.Customer{})
		payment := s.sim.AddCharge(stripesim.Charge{Customer: customer, Created: ago(9 * day)})
		for range 2000 {
			s.sim.AddCharge(stripesim.Charge{Customer: customer, Created: ago(day), Status: "failed", Legacy: true})
		}
		listed := within(s, 5, s.adapter.listTransactions, customer).Transactions
		wantField(s.t, "the last of fifty", listed[49].TransactionRef, payment)
		if slices.ContainsFunc(s.sim.RequestsTo(http.MethodGet, "/v1/charges"), func(r stripesim.Request) bool { return r.Form.Has("starting_after") }) {
			s.t.Error("the declines were listed")
		}
	})
}
