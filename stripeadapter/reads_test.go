package stripeadapter

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stripe-provider/contract"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// merchantChooses changes the mapping's options.
func merchantChooses(choose func(*mapping.Options)) func(*settings) {
	return func(s *settings) { choose(&s.account.Mapping) }
}

func servingGuests(s *settings)   { s.account.Mapping.GuestCharges = true }
func servingAttempts(s *settings) { s.adapter.PaymentAttempts = true }

func usdMinor(amount int64) contract.Money {
	return contract.Money{AmountMinor: amount, Currency: "USD"}
}

func wantField[T any](t *testing.T, name string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

// stockForReads fills the account so that the reads it returns, which are of
// every kind, need second pages and second rounds. They want guests and payment
// attempts served.
func (w *world) stockForReads() map[string]func(*replica) reply {
	customer := w.Sim.AddCustomer(stripesim.Customer{Email: "Ann@example.com", Phone: "+14155550123", Created: w.Ago(900 * day)})
	for i := range 101 {
		w.Sim.AddCharge(stripesim.Charge{Customer: customer, Created: w.Ago(time.Duration(40+i) * day), Legacy: true})
	}
	charge := w.Sim.AddCharge(stripesim.Charge{
		Customer: customer, Created: w.Ago(2 * day), Last4: "1881", IntentMetadata: map[string]string{"order_id": "ord_1"},
	})
	for range 101 {
		w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 1, Created: w.Ago(10 * time.Minute)})
	}
	w.Sim.AddDispute(stripesim.Dispute{Charge: charge, Status: "won"})
	subscription := w.Sim.AddSubscription(stripesim.Subscription{Customer: customer})
	for i := range 101 {
		w.Sim.AddInvoice(stripesim.Invoice{Subscription: subscription, Created: w.Ago(time.Duration(i) * day), Free: true})
	}
	guest := w.Sim.AddCharge(stripesim.Charge{Created: w.Ago(3 * day), BillingEmail: "gus@example.com"})
	w.Sim.AddCheckoutSession(stripesim.CheckoutSession{Charge: guest})
	w.Sim.AddDispute(stripesim.Dispute{Charge: guest})

	w.Sim.AddInvoice(stripesim.Invoice{Customer: customer, Created: w.Ago(3 * day), Metadata: map[string]string{"order_id": "ord_2"}})

	// Search finds what this one has beyond a page of declines, and the lists what is new.
	long := w.Sim.AddCustomer(stripesim.Customer{})
	old := w.Sim.AddCharge(stripesim.Charge{Customer: long, Created: w.Ago(30 * day), Last4: "5556"})
	w.Sim.AddDispute(stripesim.Dispute{Charge: old})
	for range 100 {
		w.Sim.AddCharge(stripesim.Charge{Customer: long, Created: w.Ago(20 * day), Status: "failed", Legacy: true})
	}
	for range 2 {
		w.Sim.AddCustomer(stripesim.Customer{Email: "twins@example.com"})
	}

	finding := func(query string) func(*replica) reply { return func(r *replica) reply { return r.find(query) } }
	attempts := func(since time.Time) func(*replica) reply {
		return func(r *replica) reply { return r.attemptsPage(sinceQuery(since, 5)) }
	}
	return map[string]func(*replica) reply{
		"get_customer":                     func(r *replica) reply { return r.getCustomer(customer) },
		"get_customer with a long history": func(r *replica) reply { return r.getCustomer(long) },
		"list_transactions past declines":  func(r *replica) reply { return r.listTransactions(long) },
		"find by customer and an old card": finding(`{"customer_ref":"` + long + `","card_last4":"5556"}`),
		"find by an invoice's order":       finding(`{"order_ref":"ord_2"}`),
		"find duplicates":                  finding(`{"email":"twins@example.com"}`),
		"get_customer of a guest":          func(r *replica) reply { return r.getCustomer("guest." + guest) },
		"list_transactions":                func(r *replica) reply { return r.listTransactions(customer) },
		"list_transactions of a guest":     func(r *replica) reply { return r.listTransactions("guest." + guest) },
		"get_transaction":                  func(r *replica) reply { return r.getTransaction(charge) },
		"get_subscription":                 func(r *replica) reply { return r.getSubscription(subscription) },
		"a dry refund":                     func(r *replica) reply { return r.refund("", charge, 1) },
		"a dry cancellation":               func(r *replica) reply { return r.cancel("", subscription, true) },
		"find by email":                    finding(`{"email":"ANN@example.com"}`),
		"find a guest by email":            finding(`{"email":"gus@example.com"}`),
		"find by phone":                    finding(`{"phone":"+14155550123"}`),
		"find by order":                    finding(`{"order_ref":"ord_1"}`),
		"find by card":                     finding(`{"card_last4":"1881"}`),
		"find by transaction":              finding(`{"transaction_ref":"` + charge + `"}`),
		"find by customer and order":       finding(`{"customer_ref":"` + customer + `","order_ref":"ord_1"}`),
		"the oldest payment attempts":      attempts(w.Ago(1000 * day)),
		"recent payment attempts":          attempts(w.Ago(10 * day)),
	}
}

func TestReadFailsWhenAnyOfItsCallsDoes(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it repeats each read once for each of its calls")
	}
	answering := func(body string) stripesim.Fault {
		return stripesim.Fault{Reject: &stripesim.Error{Status: http.StatusOK, Body: body}}
	}
	faults := map[string]stripesim.Fault{
		"a 500":             stripesim.ServerError(stripesim.WorkNone),
		"a proxy's 502":     stripesim.BadGateway(),
		"a 429":             stripesim.RateLimited(),
		"a 403":             stripesim.Rejected(http.StatusForbidden, ""),
		"a 400":             stripesim.Rejected(http.StatusBadRequest, ""),
		"a lost connection": {Drop: stripesim.DropBefore},
		"an empty 200":      stripesim.EmptyOK(),
		"half of a 200":     answering(`{"object":"list","has_more":false,"data":[`),
	}
	identity := func(r stripesim.Request) string { return r.Path + "?" + r.Form.Encode() }

	w := newWorld(t, groupingGuests, servingAttempts)
	// Each try has a new replica, which has nothing cached and is not backing
	// off. Its API key tells the simulator which call to fail, and how.
	type failure struct{ call, fault string }
	var failures sync.Map
	w.Sim.Intercept(func(r stripesim.Request) stripesim.Fault {
		if set, ok := failures.Load(r.Header.Get("Authorization")); ok && set.(failure).call == identity(r) {
			return faults[set.(failure).fault]
		}
		return stripesim.Fault{}
	})
	keyed := func(t *testing.T) (r *replica, authorization string) {
		key := "sk_test_" + rand.Text()
		return w.newReplica(t, func(s *settings) { s.account.APIKey = key }), "Bearer " + key
	}
	for name, read := range w.stockForReads() {
		t.Run(name, func(t *testing.T) {
			if !strings.HasPrefix(name, "a dry") { // each new API key takes the empty ledger over
				t.Parallel()
			}
			healthy, ours := keyed(t)
			as[json.RawMessage](read(healthy))
			calls := slices.DeleteFunc(w.Sim.Requests(), func(r stripesim.Request) bool { return r.Header.Get("Authorization") != ours })
			if len(calls) == 0 {
				t.Fatal("the read made no call")
			}
			for i, call := range calls {
				seen := slices.ContainsFunc(calls[:i], func(r stripesim.Request) bool { return r.Path == call.Path })
				var tries sync.WaitGroup
				for fault := range faults {
					switch {
					case fault == "a 400" && strings.HasSuffix(call.Path, "/search"):
						continue // that is how Stripe says that an account has no Search
					case seen && !slices.Contains([]string{"a 500", "a 400", "an empty 200"}, fault):
						continue // after an endpoint's first call these stand for the rest, to save time
					}
					r, authorization := keyed(t)
					failures.Store(authorization, failure{identity(call), fault})
					tries.Go(func() {
						if got := read(r); got.says() != "unavailable" && got.says() != "rate_limited" {
							t.Errorf("%s from %s: got %d %.200s, want a retryable error", fault, identity(call), got.Status, got.Body)
						}
					})
				}
				tries.Wait()
			}
		})
	}
}

func TestConnectedAccountIsNamedOnEveryCall(t *testing.T) {
	t.Parallel()
	const seller = "acct_seller"
	w := newWorld(t, servingGuests, servingAttempts, func(s *settings) { s.sim.Account, s.account.Connected = seller, seller })
	for _, read := range w.stockForReads() {
		as[json.RawMessage](read(w.replica))
	}
	charge := w.charge(1000)
	w.refund("refund", charge, 400).want("succeeded")
	w.wantRefunds(charge, 400)
	w.cancel("cancel", w.subscription(), false).want("succeeded")
	for _, r := range w.Sim.Requests() {
		wantField(t, "Stripe-Account of "+r.Path, r.Header.Get("Stripe-Account"), seller)
	}

	platform := w.newReplica(t, func(s *settings) { s.account.Connected = "" })
	platform.getTransaction(charge).want("not_found")
}

func TestMissingPermissionIsNamedAndTheKeyIsNot(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) { s.account.APIKey = "rk_test_51Hq7Zx9Wv" })
	charge := w.charge(1000)
	w.Sim.FailNext(1, http.MethodGet, "/v1/charges/", stripesim.Fault{Reject: &stripesim.Error{
		Status:  http.StatusForbidden,
		Message: "Key rk_test_51****x9Wv of acct_1Merchant needs rak_charge_read for this.",
	}})

	got := w.getTransaction(charge).want("unavailable")
	if !strings.Contains(w.logged(), "rak_charge_read") {
		t.Errorf("the log does not name the permission:\n%s", w.logged())
	}
	for _, secret := range []string{"rk_test", "x9Wv", "acct_1Merchant"} {
		if told := string(got.Body) + w.logged(); strings.Contains(told, secret) {
			t.Errorf("%s was let out:\n%s", secret, told)
		}
	}
}

func TestReferenceOfTheWrongKindIsNotFoundWithoutACall(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, ref := range []string{"search", "...", "guest.ch_1", "guest.x", "ch_1234567890123", "a%2Fb", "a%3Fb"} {
		for _, read := range []func(string) reply{w.getCustomer, w.listTransactions, w.getTransaction, w.getSubscription} {
			read(ref).want("not_found")
		}
	}
	for _, ref := range []string{"pi_1", "re_1"} { // which could be a customer's id
		w.getTransaction(ref).want("not_found")
		w.getSubscription(ref).want("not_found")
	}
	wantField(t, "calls", len(w.Sim.Requests()), 0)

	w.getCustomer("cus_none").want("not_found")
	w.listTransactions("cus_none").want("not_found")
	w.getTransaction("py_none").want("not_found")
	w.getSubscription("sub_none").want("not_found")
}

func TestShedding_Answers429ToReadsAndNeverToAReplay(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(5000)
	w.refund("k", charge, 100).want("succeeded")
	w.Sim.ResetRequests()

	busy := w.newReplica(t, func(s *settings) { s.account.RateLimit = 1 })
	ctx, _ := stripeapi.WithPriority(t.Context(), ratelimit.Read)
	if _, err := busy.adapter.account.api.Admit(ctx, ratelimit.Work{Calls: 10}); err != nil {
		t.Fatal(err)
	}
	if got := busy.getTransaction(charge).want("rate_limited"); got.Header.Get("Retry-After") != "8" {
		t.Errorf("Retry-After: %q", got.Header.Get("Retry-After"))
	}
	busy.refund("k", charge, 100).want("succeeded")
	if got := busy.call("describe", http.MethodGet, "/v1/describe", "", ""); got.Status != http.StatusOK || len(w.Sim.Requests()) > 0 {
		t.Errorf("describe answered %d; Stripe saw %v", got.Status, w.Sim.Requests())
	}
}
