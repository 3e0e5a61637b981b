package stripeadapter

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gorilla/mux"
	"github.com/stripe/stripe-mock/embedded"
	"github.com/stripe/stripe-mock/server"

	"stripe-provider/contract"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// stripeMock checks requests against Stripe's OpenAPI description.
type stripeMock struct{ *httptest.Server }

func startStripeMock(t *testing.T) stripeMock {
	t.Helper()
	if testing.Short() {
		t.Skip("it loads stripe-mock")
	}
	spec, err := server.LoadSpec(embedded.OpenAPISpec, "")
	if err != nil {
		t.Fatal(err)
	}
	fixtures, err := server.LoadFixtures(embedded.OpenAPIFixtures, "")
	if err != nil {
		t.Fatal(err)
	}
	stub, err := server.NewStubServer(fixtures, spec, false, false)
	if err != nil {
		t.Fatal(err)
	}
	m := stripeMock{httptest.NewServer(http.HandlerFunc(stub.HandleRequest))}
	t.Cleanup(m.Close)
	return m
}

// objection is empty if stripe-mock answers 200.
func (m stripeMock) objection(method, target, body string) string {
	r, err := http.NewRequest(method, m.URL+target, strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	r.Header.Set("Authorization", "Bearer sk_test_mock")
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	answer, err := m.Client().Do(r)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = answer.Body.Close() }()
	if said, _ := io.ReadAll(answer.Body); answer.StatusCode != http.StatusOK {
		return answer.Status + " " + string(said)
	}
	return ""
}

// stripe-mock keeps no state, so its answers would end most flows at their
// first call. The simulator answers instead, and stripe-mock judges a copy. Its
// specification is one revision after the one that stripe-go was built from.
// Later ones drop fields that our API version has.
func TestEveryRequestPassesStripeMock(t *testing.T) {
	t.Parallel()
	mock := startStripeMock(t)
	for _, method := range []string{http.MethodPost, http.MethodDelete} {
		if mock.objection(method, "/v1/subscriptions/sub_1", "unheard_of=1") == "" {
			t.Fatalf("stripe-mock does not read the body of a %s", method)
		}
	}
	w := newWorld(t, groupingGuests, servingAttempts)
	type copied struct{ method, target, body string }
	var copies sync.Map
	recorder := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		copies.Store(copied{r.Method, r.URL.RequestURI(), string(body)}, nil)
		r.Body = io.NopCloser(bytes.NewReader(body))
		w.Sim.ServeHTTP(answer, r)
	}))
	t.Cleanup(recorder.Close)
	w.StripeURL = recorder.URL
	r := w.newReplica(t, merchantChooses(func(o *mapping.Options) {
		o.ConnectRefunds, o.MeteredCancel, o.ReleaseSchedules = mapping.ReverseTransferAndFee, mapping.InvoiceUsage, true
		o.CreditNotes, o.OpenInvoices = true, mapping.VoidOpenInvoices
	}))

	reads := w.stockForReads()
	as[json.RawMessage](reads["list_transactions"](r)) // before a product's name is cached
	for _, read := range reads {
		as[json.RawMessage](read(r))
	}
	as[json.RawMessage](r.find(`{"card_last4":"4242"}`)) // a second page of Search

	for _, c := range []stripesim.Charge{{}, {Transfer: true}, {ApplicationFee: 100}, {Transfer: true, ApplicationFee: 100}} {
		charge := w.customersCharge(c)
		r.refund(charge, charge, 100).want("succeeded")
	}
	duplicate := w.charge(100)
	r.call("refund", http.MethodPost, "/v1/refunds", "duplicate",
		`{"transaction_ref":"`+duplicate+`","amount":{"amount_minor":100,"currency":"USD"},"reason":"duplicate","dry_run":false}`).want("succeeded")
	for _, s := range []stripesim.Subscription{{}, {Scheduled: true}, {Price: w.Sim.AddPrice(stripesim.Price{Metered: true})}} {
		id := w.customersSubscription(s)
		r.cancel(id+":later", id, true).want("succeeded")
		r.cancel(id+":now", id, false).want("succeeded")
	}

	invoiced, _ := w.invoicedCharge()
	r.refund("with a credit note", invoiced, 100).want("succeeded")
	r.refund("after a credit note", invoiced, 100).want("succeeded")
	r.refund("labelled", w.customersCharge(stripesim.Charge{TransferGroup: "order_1"}), 100).want("succeeded")
	overdue, _ := w.overdueSubscription()
	w.Sim.FailNext(1, http.MethodPost, "/v1/subscriptions/", stripesim.Fault{Drop: stripesim.DropBefore})
	r.cancel("with a void", overdue, true).want("unavailable")
	r.cancel("with a void", overdue, true).want("succeeded")
	for _, target := range []contract.Mutation{{Kind: contract.KindRefund, TargetRef: invoiced}, {Kind: contract.KindCancel, TargetRef: overdue}} {
		r.adapter.account.Fence(t.Context(), "fence of "+target.TargetRef, target, func() bool { return true })
	}
	if _, err := r.adapter.account.api.InvoiceLines(w.Sim.Charge(invoiced).Invoice).All(t.Context(), stripeapi.Span{}); err != nil {
		t.Error(err)
	}

	account := r.adapter.account
	if _, err := stripeapi.Retrieve(t.Context(), account.api, stripeapi.PaymentIntent, w.Sim.Charge(duplicate).PaymentIntent); err != nil {
		t.Error(err)
	}
	if _, err := account.Refund(t.Context(), w.Sim.Refunds(duplicate)[0].ID); err != nil {
		t.Error(err)
	}
	shop := w.newReplica(t, keepingOrders(mapping.FromCheckout, mapping.FromReceiptNumber))
	buyer := w.Sim.AddCustomer(stripesim.Customer{})
	w.checkout(stripesim.Charge{Customer: buyer}, "A")
	w.checkout(stripesim.Charge{Customer: buyer}, "B")
	subscribed := w.subscribeInCheckout(buyer, "C", "")
	w.subscribeInCheckout(buyer, "", "D")
	shop.keepIndex()
	shop.wantFound(`{"order_ref":"A"}`, buyer)
	shop.wantFound(`{"order_ref":"D"}`, buyer)
	as[json.RawMessage](shop.listTransactions(buyer))
	as[json.RawMessage](shop.getTransaction(subscribed))
	for _, probe := range account.Survey(t.Context()).Probes {
		if probe.Failure != nil {
			t.Errorf("probing %s: %v", probe.For, probe.Failure)
		}
	}
	w.Sim.Deny("plan_read") // doctor then makes its other probes
	account.Survey(t.Context())
	w.Sim.Allow("plan_read")
	w.Advance(day)
	r.watch()
	w.WipeRedis()
	r.watch()

	for key := range copies.Range {
		c := key.(copied)
		if objection := mock.objection(c.method, c.target, c.body); objection != "" {
			t.Errorf("%s %s %s: %s", c.method, c.target, c.body, objection)
		}
	}
	sent := w.Sim.Requests()
	for _, path := range stripePathsInSource(t, r.adapter.router) {
		if !slices.ContainsFunc(sent, func(r stripesim.Request) bool {
			rest, ok := strings.CutPrefix(r.Path, path)
			return ok && (rest == "" || strings.HasSuffix(path, "/") && rest != "search")
		}) {
			t.Errorf("no request to %s was checked", path)
		}
	}
	for _, parameter := range []string{"starting_after", "ending_before", "page", "created[gte]", "created[lte]", "refund_application_fee"} {
		if !slices.ContainsFunc(sent, func(r stripesim.Request) bool { return r.Form.Has(parameter) }) {
			t.Errorf("no request with %s was checked", parameter)
		}
	}
}

// stripePathsInSource finds the paths that the code names, less those that it
// serves. One that ends in a slash is followed by an id.
func stripePathsInSource(t *testing.T, served *mux.Router) []string {
	t.Helper()
	here, _ := filepath.Glob("*.go") // the patterns are well formed
	planned, _ := filepath.Glob("../mapping/*.go")
	read, _ := filepath.Glob("../internal/stripeapi/*.go")
	literal := regexp.MustCompile(`"(/v1/[a-z_/]+)"`)
	var paths []string
	for _, file := range slices.Concat(here, planned, read) {
		if strings.HasSuffix(file, "_test.go") {
			continue
		}
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range literal.FindAllSubmatch(source, -1) {
			paths = append(paths, string(match[1]))
		}
	}
	// Some paths are both ours and Stripe's, so each route excuses one mention.
	_ = served.Walk(func(route *mux.Route, _ *mux.Router, _ []*mux.Route) error {
		template, _ := route.GetPathTemplate()
		if i := slices.Index(paths, template); i >= 0 {
			paths = slices.Delete(paths, i, i+1)
		}
		return nil
	})
	if len(paths) == 0 {
		t.Fatal("the source names no path")
	}
	return paths
}
