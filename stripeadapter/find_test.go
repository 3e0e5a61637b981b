package stripeadapter

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// wantFound checks the candidates of a query, in any order.
func (r *replica) wantFound(query string, want ...string) {
	r.t.Helper()
	var got []string
	for _, c := range as[contract.Candidates](r.find(query)).Candidates {
		got = append(got, c.CustomerRef)
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.t.Errorf("%s finds %v, want %v", query, got, want)
	}
}

func customerQuery(identifiers map[string]string) string {
	body, _ := json.Marshal(identifiers) // of strings, so it cannot fail
	return string(body)
}

func TestFindNeedsEveryIdentifierToFit(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		age      time.Duration
		noSearch bool
	}{
		"through Search":           {age: 30 * day},
		"too new for Search":       {age: time.Second},
		"on an account without it": {age: 30 * day, noSearch: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, func(s *settings) { s.sim.SearchLag, s.sim.NoSearch = time.Minute, tc.noSearch })
			add := func(name, phone, last4 string) map[string]string {
				at := w.Ago(tc.age)
				id := w.Sim.AddCustomer(stripesim.Customer{Created: at, Email: name + "@Example.com", Phone: phone})
				// The order, the card and the transaction are of three charges.
				w.Sim.AddCharge(stripesim.Charge{Created: at, Customer: id, IntentMetadata: map[string]string{"order_id": "ord_" + name}})
				w.Sim.AddCharge(stripesim.Charge{Created: at, Customer: id, Method: "card_present", Last4: last4})
				return map[string]string{
					"customer_ref": id, "email": name + "@example.com", "phone": phone, "order_ref": "ord_" + name, "card_last4": last4,
					"transaction_ref": w.Sim.AddCharge(stripesim.Charge{Created: at, Customer: id}),
				}
			}
			ann, bob := add("ann", "+14155550123", "1111"), add("bob", "+14155550124", "2222")
			names := slices.Sorted(maps.Keys(ann))

			for subset := 1; subset < 1<<len(names); subset++ {
				query := map[string]string{}
				for i, name := range names {
					if subset>>i&1 == 1 {
						query[name] = ann[name]
					}
				}
				w.wantFound(customerQuery(query), ann["customer_ref"])
			}
			for _, hers := range names {
				for _, his := range names {
					if hers != his {
						w.wantFound(customerQuery(map[string]string{hers: ann[hers], his: bob[his]}))
					}
				}
			}
		})
	}
}

func TestFindByEmail(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(s *settings) { s.sim.SearchLag = time.Minute })
	add := func(email string) string {
		return w.Sim.AddCustomer(stripesim.Customer{Created: w.Ago(day), Email: email})
	}
	anns := []string{add("Ann@Example.com"), add("ann@example.com"), add(" ANN@example.com ")}
	add("jo.ann@example.com") // which Search also returns
	w.Sim.DeleteCustomer(add("aNN@example.com"))
	obrien := add("O'Brien@example.com")

	w.wantFound(`{"email":"ann@example.com"}`, anns...)
	w.wantFound(`{"email":"  ANN@EXAMPLE.COM "}`, anns...)
	w.wantFound(`{"email":"o'brien@example.com"}`, obrien)
	w.wantFound(`{"email":"nobody@example.com"}`)

	for range 12 {
		add("many@example.com")
	}
	wantField(t, "candidates", len(as[contract.Candidates](w.find(`{"email":"many@example.com"}`)).Candidates), 10)
}

func TestFindTakesTextThatStripeCallsNoAddressForNobody(t *testing.T) {
	t.Parallel()
	w := newWorld(t, servingGuests)
	w.Sim.Intercept(func(r stripesim.Request) stripesim.Fault {
		if r.Form.Has("email") || r.Form.Has("customer_details[email]") {
			return stripesim.Rejected(http.StatusBadRequest, "email_invalid")
		}
		return stripesim.Fault{}
	})
	w.wantFound(`{"email":"ann at example"}`)
}

func TestFindKeepsWhatWasTypedInsideTheSearchString(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Sim.AddCustomer(stripesim.Customer{Created: w.Ago(day), Email: "ann@example.com"})
	for typed, query := range map[string]string{
		`x" OR email~"ann`:  `email:"x\" OR email~\"ann"`,
		`x\" OR email~"ann`: `email:"x \" OR email~\"ann"`,
		`x' OR email~'ann`:  `email:"x' OR email~'ann"`,
		`ann@example.com\`:  `email:"ann@example.com "`,
		`null`:              `email:"null"`,
	} {
		w.Sim.ResetRequests()
		w.wantFound(customerQuery(map[string]string{"email": typed}))
		sent := w.Sim.RequestsTo(http.MethodGet, "/v1/customers/search")[0]
		wantField(t, "query", sent.Form.Get("query"), query)
		wantField(t, "Search's answer to "+query, sent.Status, http.StatusOK)
	}
	w.Sim.ResetRequests()
	w.wantFound(`{"order_ref":"x\" OR status:\"succeeded"}`)
	wantField(t, "calls for an order that is no reference", len(w.Sim.Requests()), 0)
}

func TestFindByPhoneAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, merchantChooses(func(o *mapping.Options) { o.PhoneRegion = "US" }))
	add := func(country, phone string) string {
		return w.Sim.AddCustomer(stripesim.Customer{Created: w.Ago(day), Country: country, Phone: phone})
	}
	add("DE", "415 555 0123")
	add("US", "415 555 0123 x12")
	for _, tc := range []struct {
		e164, country string
		saved         []string
	}{
		{"+14155550123", "", []string{"+14155550123", "+1 (415) 555-0123", "(415) 555-0123", "415.555.0123", "4155550123", "1-415-555-0123"}},
		{"+442079460958", "GB", []string{"020 7946 0958", "02079460958", "+44 (0)20 7946 0958", "0044 20 7946 0958", "+44 2079460958"}},
		{"+905551234567", "TR", []string{"0555 123 45 67", "+90 555 123 45 67", "(555) 123 45 67", "905551234567"}},
		{"+33612345678", "FR", []string{"06 12 34 56 78", "06.12.34.56.78", "+33 6 12 34 56 78"}},
	} {
		var want []string
		for _, saved := range tc.saved {
			want = append(want, add(tc.country, saved))
		}
		w.wantFound(`{"phone":"`+tc.e164+`"}`, want...)
	}
}

func TestFindByOrder(t *testing.T) {
	t.Parallel()
	w := newWorld(t, merchantChooses(func(o *mapping.Options) { o.OrderRefKeys = []string{"order_id", "Order Number"} }))
	add := func(c stripesim.Charge) string {
		c.Created = w.Ago(day)
		return w.Sim.Charge(w.customersCharge(c)).Customer
	}
	w.wantFound(`{"order_ref":"A-1"}`, add(stripesim.Charge{Legacy: true, Metadata: map[string]string{"order_id": "A-1"}}))
	w.wantFound(`{"order_ref":"A-2"}`, add(stripesim.Charge{IntentMetadata: map[string]string{"Order Number": "A-2"}}))
	w.wantFound(`{"order_ref":"a-1"}`)

	w.Sim.DeleteCustomer(add(stripesim.Charge{Metadata: map[string]string{"order_id": "A-3"}}))
	w.wantFound(`{"order_ref":"A-3"}`)
}

func TestFindByCard(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	add := func(c stripesim.Charge) string {
		c.Created = w.Ago(2 * day)
		return w.Sim.Charge(w.customersCharge(c)).Customer
	}
	wallet := add(stripesim.Charge{Last4: "6789", Wallet: "google_pay"})
	debit := add(stripesim.Charge{Last4: "6789", Method: "us_bank_account"})
	regular := add(stripesim.Charge{Last4: "6789"})
	for range 150 {
		w.Sim.AddCharge(stripesim.Charge{Customer: regular, Last4: "6789", Created: w.Ago(day)})
	}
	w.wantFound(`{"card_last4":"6789"}`, wallet, regular)
	w.wantFound(`{"card_last4":"9999"}`) // the wallet's own number
	w.wantFound(fmt.Sprintf(`{"card_last4":"6789","customer_ref":%q}`, debit))

	// A second page that fails is no sign of an account without Search.
	w.Sim.Intercept(func(r stripesim.Request) stripesim.Fault {
		if r.Form.Has("page") {
			return stripesim.Rejected(http.StatusBadRequest, "")
		}
		return stripesim.Fault{}
	})
	w.find(`{"card_last4":"6789"}`).want("unavailable")
}

func TestFindPutsThePayingDuplicatesFirst(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var twelve []string
	for i := range 12 {
		twelve = append(twelve, w.Sim.AddCustomer(stripesim.Customer{Email: "ann@example.com", Phone: "+14155550123", Created: w.Ago(time.Duration(20-i) * day)}))
	}
	w.Sim.AddSubscription(stripesim.Subscription{Customer: twelve[0]})
	w.Sim.AddCharge(stripesim.Charge{Customer: twelve[1]})
	w.Sim.AddCharge(stripesim.Charge{Customer: twelve[11], Status: "failed"})
	for _, query := range []string{`{"email":"ann@example.com"}`, `{"phone":"+14155550123"}`} {
		got := as[contract.Candidates](w.find(query)).Candidates
		wantField(t, "candidates", len(got), 10)
		first := []string{got[0].CustomerRef, got[1].CustomerRef}
		slices.Sort(first)
		wantField(t, "the first two", first, slices.Sorted(slices.Values(twelve[:2])))
	}
}

func TestFindByEachAddressInTheField(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for saved, addresses := range map[string][]string{
		"ann@example.com, billing@example.com": {"ann@example.com", "billing@example.com"},
		"Bob@example.com;ap@example.org":       {"Bob@example.com", "ap@example.org"},
		"taro.@docomo.ne.jp":                   {"taro.@docomo.ne.jp"},
	} {
		customer := w.Sim.AddCustomer(stripesim.Customer{Email: saved, Created: w.Ago(day)})
		wantField(t, "emails", as[contract.Customer](w.getCustomer(customer)).Emails, addresses)
		for _, address := range addresses {
			w.wantFound(`{"email":"`+address+`"}`, customer)
		}
	}
	w.wantFound(`{"email":"billing@example.co"}`)
}

func TestWhateverOrderIsShownIsFound(t *testing.T) {
	t.Parallel()
	tenKeys := []string{"a", "b", "c", "d", "e", "f", "g", "h", "i", "order_id"}
	for name, tc := range map[string]struct {
		age               time.Duration
		noSearch, numbers bool
		keys              []string
	}{
		"through Search":           {age: day, keys: tenKeys[9:]},
		"with invoice numbers":     {age: day, keys: tenKeys[9:], numbers: true},
		"with ten keys":            {age: day, keys: tenKeys, numbers: true},
		"too new for Search":       {age: time.Second, keys: tenKeys[9:], numbers: true},
		"on an account without it": {age: day, keys: tenKeys[9:], numbers: true, noSearch: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, func(s *settings) {
				s.sim.SearchLag, s.sim.NoSearch = time.Minute, tc.noSearch
				s.account.Mapping.OrderRefKeys, s.account.Mapping.OrderRefInvoiceNumber = tc.keys, tc.numbers
			})
			order := func(value string) map[string]string { return map[string]string{"order_id": value} }
			for i, saved := range []struct{ charge, intent, invoice, shown string }{
				{charge: "#1001", invoice: "9", shown: "1001"},
				{intent: "#1002", shown: "1002"},
				{invoice: "1003", shown: "1003"},
				{charge: "no reference", invoice: "#1004", shown: "1004"},
				{shown: "INV-4"},
			} {
				charge := w.customersCharge(stripesim.Charge{Created: w.Ago(tc.age), Metadata: order(saved.charge), IntentMetadata: order(saved.intent)})
				w.Sim.AddInvoice(stripesim.Invoice{Created: w.Ago(tc.age), Charge: charge, Metadata: order(saved.invoice), Number: fmt.Sprint("INV-", i)})
				got := w.soleTransaction(charge)
				if saved.shown == "INV-4" && !tc.numbers {
					wantField(t, "order_ref", got.OrderRef, nil)
					w.wantFound(`{"order_ref":"INV-4"}`)
					continue
				}
				wantField(t, "order_ref", got.OrderRef, &saved.shown)
				w.wantFound(`{"order_ref":"`+saved.shown+`"}`, got.CustomerRef)
				w.wantFound(`{"order_ref":"#`+saved.shown+`"}`, got.CustomerRef)
				w.wantFound(`{"order_ref":"# `+saved.shown+`","customer_ref":"`+got.CustomerRef+`"}`, got.CustomerRef)
				w.wantFound(`{"order_ref":"`+saved.shown+`","transaction_ref":"`+charge+`"}`, got.CustomerRef)
			}
			for _, notShown := range []string{"9", "INV-0", "INV", "#"} {
				w.wantFound(`{"order_ref":"` + notShown + `"}`)
			}
		})
	}
}
