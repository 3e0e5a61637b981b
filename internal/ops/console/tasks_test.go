package console

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"sync"
	"testing"
	"time"

	"stripe-provider/internal/alert"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/lookup"
	"stripe-provider/internal/ops/reconcile"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/shoptest"
)

var hiddenField = regexp.MustCompile(`type="hidden" name="([^"]+)" value="([^"]*)"`)

// filled is the hidden fields of a page's form, followed by what a person typed.
func filled(page, typed string) (form string) {
	for _, field := range hiddenField.FindAllStringSubmatch(page, -1) {
		form += field[1] + "=" + url.QueryEscape(html.UnescapeString(field[2])) + "&"
	}
	return form + typed
}

func (s site) guarded(key string, amount int64) (charge string) {
	s.Advance(time.Minute)
	charge = s.Charge(stripesim.Charge{Amount: amount, Transfer: true})
	s.Refund(key, charge, amount)
	return charge
}

func (s site) actionsOn(key string) []audit.Entry {
	entries, err := s.Actions.Of(s.t.Context(), key)
	s.Must(err)
	return entries
}

func TestTasks_FilterSumAndCloseASelection(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), nil)
	s.get("/tasks", http.StatusOK, "No open task<")
	s.guarded("large", 123456789)
	byHand := s.guarded("small", 100)
	s.RefundInDoubt("stuck", s.Charge(stripesim.Charge{}), 100, stripesim.WorkNone)
	s.Must(s.Ledger.SetPaused(t.Context(), true))
	s.Refund("paused", s.Charge(stripesim.Charge{Currency: "eur"}), 250)
	s.Must(s.Ledger.SetPaused(t.Context(), false))
	s.Sweep()

	s.Sim.ResetRequests()
	s.get("/", http.StatusOK, "All open tasks: 4", "not Nothing needs")
	s.get("/tasks", http.StatusOK, "2.50 EUR</b>", "1,234,568.89 USD</b>", "Refund 1,234,567.89 USD", "Stuck <span>1<", "not by hand")
	s.get("/tasks?pause=1", http.StatusOK, "were paused", "not /operations/large", "not USD")
	s.get("/tasks?code=x_connect_transfer", http.StatusOK, "/operations/large", "not /operations/paused")
	s.get("/tasks?kind=Paid-Twice", http.StatusOK, "matches this filter")
	s.get("/tasks?kind=late", http.StatusBadRequest, "is not a kind of task")
	if calls := s.Sim.Requests(); len(calls) > 0 {
		t.Errorf("the lists asked Stripe: %+v", calls)
	}

	const list = "?list=%2Ftasks%3Fkind%3Drefused"
	page := s.send(http.MethodPost, "/tasks/select"+list, "key=large&key=small&key=stuck", http.StatusOK, "Close 2 tasks?", `action="/tasks/close`+list).Body.String()
	s.Sim.AddRefund(stripesim.Refund{Charge: byHand})
	s.get("/operations/small", http.StatusOK, "Paid by hand", "was refunded by hand", "not Close the task", "not did not get")
	s.send(http.MethodPost, "/tasks/close", filled(page, "reason=x"), http.StatusBadRequest, "the outcome must be")
	for range 2 {
		s.post("/tasks/close"+list, filled(page, "outcome=not-owed&reason=a+test+order"), "Tasks closed: 1.", "since you chose them: 1.", "/operations/paused", "not /operations/stuck")
	}
	s.get("/operations/large", http.StatusOK, "olga closed the task as not owed", "a test order", "not Refund 1,234,567.89 USD by hand")
	s.send(http.MethodPost, "/operations/stuck/close", "outcome=done&reason=x", http.StatusConflict, "resolved, not closed")
	if got := s.actionsOn("large"); len(got) != 1 {
		t.Errorf("got %+v", got)
	}

	s.user = users[1]
	s.get("/tasks", http.StatusOK, "ask olga", "not checkbox")
	s.get("/operations/paused", http.StatusOK, "ask olga", "not /close")
	s.send(http.MethodPost, "/tasks/close", "key=paused&outcome=done&reason=x", http.StatusForbidden, "ask olga")
}

func TestTasks_ArePaged(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), nil)
	s.Must(s.Ledger.SetPaused(t.Context(), true))
	for i := range tasksPerPage + 1 {
		s.Advance(time.Second)
		s.Refund(fmt.Sprintf("k%03d", i), s.Charge(stripesim.Charge{}), 100)
	}
	s.Follow()
	s.get("/tasks", http.StatusOK, "/k000", "/k099", "not /k100", `href="/tasks?page=2"`, "101.00 USD")
	s.get("/tasks?page=9", http.StatusOK, "/k100", "not /k099", "not Newer")
}

func TestForms_ActOnThePauseThatTheyShowed(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), nil)
	first, second := s.get("/pause", http.StatusOK), s.get("/pause", http.StatusOK)
	s.post("/pause", filled(first, "reason=bad+policy"), "bad policy")
	s.send(http.MethodPost, "/pause", filled(second, "reason=me+too"), http.StatusConflict, "bad policy", "that pause stays")
	for _, path := range []string{"/tasks", "/operations", "/report", "/search?q=ch_none", "/drift", "/handoffs"} {
		s.get(path, http.StatusOK, "<b>Paused.</b>", "bad policy")
	}
	s.get("/", http.StatusOK, "not Nothing needs")

	stale := s.get("/resume", http.StatusOK)
	s.post("/resume", "reason=by+a+script", "Running")
	s.post("/pause", "reason=fraud", "Paused")
	again := s.send(http.MethodPost, "/resume", filled(stale, "reason=typed+with+care"), http.StatusConflict, "<b>olga</b>", "fraud", "typed with care").Body.String()
	if !s.paused() {
		t.Fatal("the stale form lifted the newer pause")
	}
	s.post("/resume", filled(again, "reason=typed+with+care"), "Running")
	s.post("/pause", filled(first, "reason=bad+policy"), "Running") // sent again much later
}

func TestForms_ActOnce(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), nil)
	s.RefundInDoubt("k", s.Charge(stripesim.Charge{}), 100, stripesim.WorkNone)
	page := s.get("/operations/k/note", http.StatusOK)
	var taps sync.WaitGroup
	for range 4 {
		taps.Go(func() { s.post("/operations/k/note", filled(page, "text=seen"), "The note was added") })
	}
	taps.Wait()
	s.post("/operations/k/note", filled(page, "text=after+the+Back+button"))
	if got := s.actionsOn("k"); len(got) != 2 {
		t.Errorf("got %+v", got)
	}

	page = s.get("/operations/k/resolve", http.StatusOK, "It can be resolved from ")
	s.send(http.MethodPost, "/operations/k/resolve", filled(page, "reason=x"), http.StatusConflict, "Not done")
	s.Advance(25 * time.Hour)
	s.get("/operations/k/resolve", http.StatusOK, "not It can be resolved from")
	for range 2 {
		s.post("/operations/k/resolve", filled(page, "reason=x"), "Resolved as not executed", "Refund 1.00 USD by hand")
	}
	s.get("/operations/k/resolve", http.StatusOK, "nothing to resolve", "not <textarea")
}

func TestResolve_OfARefundThatRanAndFailed(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), nil)
	charge := s.Charge(stripesim.Charge{})
	s.RefundInDoubt("k", charge, 100, stripesim.WorkLate)
	s.Advance(25 * time.Hour)
	s.Sim.RunLate()
	s.Sim.SetRefundStatus(s.Sim.Refunds(charge)[0].ID, "failed")
	s.post("/operations/k/resolve", "reason=x", "The customer was not paid", "did not get this refund", "not Do not repeat")
}

func TestOverview_LeadsWithWhatStopsRefunds(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), nil)
	s.get("/", http.StatusOK, "Running", "Nothing needs", "not What stops", "Refunds by hand are not counted")
	s.Advance(2 * time.Hour)
	s.get("/", http.StatusOK, "may be missing or out of date", "not Nothing needs")
	s.Follow()
	s.Must(finderOf(s.Shop).Publish(t.Context(), lookup.Blockers{KeyRefused: "401", WrongAccount: true}))
	s.get("/", http.StatusOK, "Stripe refuses our API key", "wrong Stripe account", "not Running", "not Nothing needs")
	s.WipeRedis()
	s.get("/", http.StatusOK, "being rebuilt", "not Running", "not Nothing needs")
}

func TestOverview_LeadsToDriftAndHandoffs(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), nil)
	s.get("/drift", http.StatusOK, "Nothing has been compared")
	s.Deliver("ticket.handed_to_team", `{"ticket_id":"t1","ticket":{"number":412},"reason":"customer_requested"}`)
	s.Deliver("action.executed", `{"action_id":"a","action_type":"refund","amount":{"amount_minor":150000,"currency":"USD"},"target":{"provider_id":"ch_gone"},"provider_operation_id":"re_gone"}`)
	s.ProcessEvents()
	s.Advance(time.Hour)
	report, err := reconcile.Run(t.Context(), reconcile.Config{Stripe: s.Account.Client(), Machine: s.Machine, Inbox: s.Inbox, Notes: s.Actions, Since: s.Ago(day), Now: s.Now()})
	s.Must(err)
	s.Must(report.Publish(t.Context(), s.Ledger.Config().Redis, "{shop}", alert.New(alert.Config{})))
	s.get("/", http.StatusOK, `class="row" href="/drift"`, `class="row" href="/handoffs"`)
	s.get("/drift", http.StatusOK, "Not at stripe", "1,500.00 USD on ch_gone", "/search?q=ch_gone")
	s.get("/handoffs", http.StatusOK, "Ticket 412", "Customer requested")
}

func TestOperations_ShowTheCustomerAndKeepTheirFilter(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), nil)
	s.Refund("k", s.Charge(stripesim.Charge{Customer: s.Sim.AddCustomer(stripesim.Customer{Email: "ann@example.com"})}), 100)
	const list = "?list=%2Foperations%3Fstate%3Dsucceeded"
	s.get("/operations?state=succeeded", http.StatusOK, "ann@example.com", "/operations/k"+list)
	s.get("/operations/k"+list, http.StatusOK, `href="/operations?state=succeeded"`, "/operations/k/note"+list)
	s.post("/operations/k/note"+list, "text=seen", `href="/operations?state=succeeded"`, "The note was added")
	s.get("/operations/k?list=//example.com/operations", http.StatusOK, "not Back to the list")
	s.get("/operations?state=succeeded&from=never", http.StatusBadRequest, `name="state" value="succeeded"`)
}

func TestReport_AMonthKeepsTheZoneThatWasTyped(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), nil)
	year, month, _ := s.Now().Date()
	s.Set(time.Date(year, month+1, 15, 0, 0, 0, 0, time.UTC))
	s.Refund("k", s.Charge(stripesim.Charge{Amount: 250000}), 250000)
	s.Advance(100 * day)
	s.Wipe()
	query := "?timezone=europe/berlin&since=2020-01-01&until=2020-01-02&pick=" + s.Ago(100*day).Format("2006-01")
	s.get("/report"+query, http.StatusOK, "(Europe/Berlin)", "Refund 2,500.00 USD", `<option value="Asia/Tokyo">`, "not /operations/k")
	s.get("/report.csv"+query, http.StatusOK, ",2500.00,USD,")
}
