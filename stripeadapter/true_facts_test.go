package stripeadapter

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/stripesim"
)

func TestCustomerWithTheMerchantsOwnID(t *testing.T) {
	t.Parallel()
	w := newWorld(t, groupingGuests)
	for _, id := range []string{"Xq7TfLm2aBcD9", "ann.lee", "sessions", "sub_7", "a:b"} {
		email := strings.ReplaceAll(id, ":", "") + "@example.com"
		w.Sim.AddCustomer(stripesim.Customer{ID: id, Email: "Bo Li <" + email + ">", Created: w.Ago(day)})
		charge := w.Sim.AddCharge(stripesim.Charge{Customer: id})
		w.wantFound(customerQuery(map[string]string{"email": email}), id)
		w.wantFound(customerQuery(map[string]string{"customer_ref": id, "transaction_ref": charge}), id)
		wantField(t, "emails", as[contract.Customer](w.getCustomer(id)).Emails, []string{email})
		wantField(t, "owner", w.soleTransaction(charge).CustomerRef, id)
		w.refund("k"+id, charge, 100).want("succeeded")
		subscription := w.Sim.AddSubscription(stripesim.Subscription{Customer: id})
		w.soleSubscription(subscription, id)
		w.cancel("c"+id, subscription, true).want("succeeded")
	}
	if strings.Contains(w.logged(), `"target":"ann.lee"`) {
		t.Errorf("an id that may be a name was logged:\n%s", w.logged())
	}
}

func TestCustomerWhoseIDIsAnotherPathOrAGuestsNameIsHidden(t *testing.T) {
	t.Parallel()
	w := newWorld(t, groupingGuests)
	guests := w.Sim.AddGuestOrder("gus@example.com", stripesim.Charge{})
	for i, id := range []string{"guest." + guests, "search", ".."} {
		w.Sim.AddCustomer(stripesim.Customer{ID: id, Email: "imposter@example.com"})
		charge := w.Sim.AddCharge(stripesim.Charge{Customer: id, Last4: "1881", Metadata: orderIs(fmt.Sprint("o", i))})
		w.getTransaction(charge).want("not_found")
		w.getSubscription(w.Sim.AddSubscription(stripesim.Subscription{Customer: id})).want("not_found")
		w.refund("", charge, 100).want("not_found")
		for field, value := range map[string]string{"email": "imposter@example.com", "transaction_ref": charge, "order_ref": fmt.Sprint("o", i), "card_last4": "1881"} {
			w.wantFound(customerQuery(map[string]string{field: value}))
		}
	}
	wantField(t, "the guest's emails", as[contract.Customer](w.getCustomer("guest."+guests)).Emails, []string{"gus@example.com"})
}

// It runs alone. Beside others, under the race detector, its long lists outlast a read's deadline.
func TestSearchDoesNotMixUpIDsThatDifferInCapitals(t *testing.T) {
	w := newWorld(t)
	ann, other := w.Sim.AddCustomer(stripesim.Customer{ID: "ann"}), w.Sim.AddCustomer(stripesim.Customer{ID: "ANN"})
	paid := w.Sim.AddCharge(stripesim.Charge{Customer: ann, Created: w.Ago(9 * day)})
	for range 150 {
		w.Sim.AddCharge(stripesim.Charge{Customer: ann, Created: w.Ago(day), Status: "failed"})
	}
	w.Sim.AddRefund(stripesim.Refund{Charge: w.Sim.AddCharge(stripesim.Charge{Customer: other, Created: w.Ago(day)}), Created: w.Ago(day)})
	wantField(t, "prior_refunds", len(as[contract.Customer](w.getCustomer(ann)).PriorRefunds), 0)
	wantField(t, "the payment is listed", slices.Contains(refsOf(as[contract.Transactions](w.listTransactions(ann)).Transactions), paid), true)
}

// It runs alone. Beside others, under the race detector, its long lists outlast a read's deadline.
func TestNewestPaymentsAreListedInEitherOrderOfSearch(t *testing.T) {
	w := newWorld(t)
	customer := w.Sim.AddCustomer(stripesim.Customer{})
	var paid []string
	for i := range 130 {
		paid = append(paid, w.Sim.AddCharge(stripesim.Charge{
			Customer: customer, Created: w.Ago(time.Duration(i+2) * day), Presentment: stripesim.Money{Amount: 100, Currency: "eur"},
		}))
		w.Sim.AddCharge(stripesim.Charge{Customer: customer, Created: w.Ago(day), Status: "failed"})
	}
	for _, oldestFirst := range []bool{false, true} {
		w.Sim.SetSearchOldestFirst(oldestFirst)
		listed := as[contract.Transactions](w.listTransactions(customer)).Transactions
		wantField(t, fmt.Sprint("oldest first: ", oldestFirst), refsOf(listed), paid[:contract.MaxListed])
		wantField(t, "a hit", listed[0], as[contract.Transaction](w.getTransaction(paid[0])))
	}
}

func TestOnlyStripesOwnWordsMeanThatThereIsNoSearch(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Sim.Intercept(func(r stripesim.Request) stripesim.Fault {
		if strings.HasSuffix(r.Path, "/search") {
			return stripesim.Fault{Reject: &stripesim.Error{Status: http.StatusBadRequest, Message: "We were unable to parse your search query."}}
		}
		return stripesim.Fault{}
	})
	for _, query := range []string{`{"email":"ann@example.com"}`, `{"order_ref":"7"}`, `{"card_last4":"4242"}`, `{"phone":"+12025550100"}`} {
		w.find(query).want("unavailable")
	}
}

func TestPresentmentIsTheSameInEveryRead(t *testing.T) {
	t.Parallel()
	w := newWorld(t, groupingGuests)
	seen := stripesim.Charge{Presentment: stripesim.Money{Amount: 690000, Currency: "isk"}}
	for _, charge := range []string{w.customersCharge(seen), w.Sim.AddCharge(seen), w.Sim.AddGuestOrder("gus@example.com", seen)} {
		got := w.soleTransaction(charge).Attributes
		wantField(t, "what the buyer saw", []contract.Attribute{got["presentment_amount_minor"], got["presentment_currency"]},
			[]contract.Attribute{contract.Number(6900), contract.Text("ISK")})
	}
	_, shown := w.soleTransaction(w.charge(100)).Attributes["presentment_currency"]
	wantField(t, "shown without Adaptive Pricing", shown, false)
}

func TestRefundAfterAPartialCaptureIsNotItsRelease(t *testing.T) {
	t.Parallel()
	w := newWorld(t, groupingGuests)
	for noRelease, refunds := range map[bool]int{true: 1, false: 0} {
		held := stripesim.Charge{Amount: 5000, Capture: stripesim.Uncaptured, NoReleaseRefund: noRelease, Created: w.Ago(3 * day)}
		for _, charge := range []string{w.customersCharge(held), w.Sim.AddGuestOrder(fmt.Sprint(noRelease, "@example.com"), held)} {
			w.Sim.CaptureCharge(charge, 4000)
			w.Advance(2 * day)
			if noRelease {
				w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 1000})
				w.refund("", charge, 1000).want("x_refunded_meanwhile")
				w.refund("", charge, 3001).want("amount_exceeds_refundable")
			} else {
				w.refund("", charge, 4000).want("would_succeed")
			}
			wantField(t, "refunds", len(w.soleTransaction(charge).Refunds), refunds)
		}
	}
}

func TestFirstPaymentAtALaterAnchorIsNoRenewal(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	created, anchor := w.Ago(45*day), w.Ago(35*day)
	for start, renewals := range map[string]int{"no invoice": 0, "a free invoice": 0, "a proration": 1} {
		id := w.customersSubscription(stripesim.Subscription{Created: created, Anchor: anchor})
		if start != "no invoice" {
			w.Sim.AddInvoice(stripesim.Invoice{Subscription: id, BillingReason: "subscription_create", Created: created, Amount: 600, Free: renewals == 0})
		}
		for cycle := range 2 {
			charge := w.Sim.Invoice(w.Sim.AddInvoice(stripesim.Invoice{Subscription: id, Created: anchor.AddDate(0, cycle, 0)})).Charge
			got := w.readSubscription(t, id)
			wantField(t, start+": renewal_count", got.RenewalCount, renewals+cycle)
			wantField(t, start+": trial_end", got.TrialEnd, 0)
			wantField(t, start+": a renewal", as[contract.Transaction](w.getTransaction(charge)).ChargeType != nil, renewals+cycle > 0)
		}
	}
}

func TestLiveSubscriptionsAreListedBeforeEndedOnes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	customer := w.Sim.AddCustomer(stripesim.Customer{})
	live := w.Sim.AddSubscription(stripesim.Subscription{Customer: customer, Created: w.Ago(300 * day)})
	w.Sim.AddRenewals(live, 3)
	for i := range 160 {
		w.Sim.AddSubscription(stripesim.Subscription{Customer: customer, Created: w.Ago(time.Duration(i) * day), Status: []string{"canceled", "incomplete_expired"}[i%2]})
	}
	listed := as[contract.Transactions](w.listTransactions(customer)).Subscriptions
	wantField(t, "listed", len(listed), contract.MaxListed)
	wantField(t, "the first", listed[0], as[contract.Subscription](w.getSubscription(live)))
	wantField(t, "the second's date", listed[1].CreatedAt, contract.TimeOf(w.Now()))
}

func TestMerchantsOwnFacts(t *testing.T) {
	t.Parallel()
	answers := map[string]http.HandlerFunc{}
	merchant := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := answers[r.URL.Query().Get("customer")]
		if answer == nil || r.Header.Get("Authorization") != "Bearer hunter2" || r.URL.Query().Get("shop") != "eu" {
			http.NotFound(w, r)
			return
		}
		answer(w, r)
	}))
	t.Cleanup(merchant.Close)
	address, _ := url.Parse(merchant.URL + "/facts?shop=eu")
	w := newWorld(t, func(s *settings) { s.adapter.CustomerFacts = FactsEndpoint{URL: address, Token: "hunter2"} })
	says := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(body)) }
	}
	many := `"n0":0`
	for i := range 15 {
		many += fmt.Sprintf(`,"n%d":0`, i+1)
	}
	answers["heavy"], answers["new"] = says(`{"attributes":{"tokens":250000000,"on_hold":true}}`), says(`{"attributes":{}}`)
	failures := map[string]string{"unknown": "answered 404", "moved": "answered 302", "page": "JSON", "bare": "JSON", "large": "64 KiB", "many": "than fit", "slow": "within 2s"}
	answers["moved"] = http.RedirectHandler("/facts?shop=eu&customer=heavy", http.StatusFound).ServeHTTP
	answers["page"], answers["bare"], answers["many"] = says("<html>hunter2"), says(`{"tokens":1}`), says(`{"attributes":{`+many+`}}`)
	answers["large"] = says(`{"attributes":{}}` + strings.Repeat(" ", 64<<10))
	answers["slow"] = func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

	read := func(id string) reply { return w.getCustomer(w.Sim.AddCustomer(stripesim.Customer{ID: id})) }
	want := as[contract.Customer](read("new")).Attributes
	want["tokens"] = contract.Number(250_000_000)
	wantField(t, "attributes", as[contract.Customer](read("heavy")).Attributes, want)
	for id, cause := range failures {
		if got := read(id).want("unavailable"); !strings.Contains(string(got.Body), cause) {
			t.Errorf("%s: %s does not say %q", id, got.Body, cause)
		}
	}
	w.getCustomer("cus_none").want("not_found")
	if strings.Contains(w.logged(), "hunter2") {
		t.Errorf("the token or the answer was logged:\n%s", w.logged())
	}
}
