package console

import (
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/lookup"
	"stripe-provider/internal/ops/report"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
	"stripe-provider/internal/testkit/shoptest"
)

var users = []User{{"olga", "operator-password", true}, {"vic", "the-viewer-password", false}}

// site is the console of a shop, as one user sees it.
type site struct {
	*shoptest.Shop
	t       testing.TB
	handler http.Handler
	user    User
	header  http.Header
}

func openSite(t testing.TB, s *shoptest.Shop, consoleURL *url.URL) site {
	s.Follow()
	return site{Shop: s, t: t, user: users[0], handler: New(Config{URL: consoleURL, Users: users}, servicesOf(s, slog.New(slog.DiscardHandler)))}
}

func servicesOf(s *shoptest.Shop, log *slog.Logger) Services {
	return Services{
		Finder:  finderOf(s),
		Reports: report.Config{Ledger: s.Ledger, Tasks: s.Tasks, Stripe: s.Account.Client(), Mapping: s.Mapping},
		Tasks:   s.Tasks, Inbox: s.Inbox, Actions: s.Actions, Machine: s.Machine, Log: log,
	}
}

func finderOf(s *shoptest.Shop) *lookup.Finder {
	return lookup.New(lookup.Config{Ledger: s.Ledger, Inbox: s.Inbox, Actions: s.Actions, Tasks: s.Tasks, Account: s.Account, Mapping: s.Mapping})
}

func (s site) send(method, path, form string, status int, shows ...string) *httptest.ResponseRecorder {
	s.t.Helper()
	request := httptest.NewRequest(method, path, strings.NewReader(form))
	for name, values := range s.header {
		request.Header[name] = values
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if s.user.Name != "" {
		request.SetBasicAuth(s.user.Name, s.user.Password)
	}
	answer := httptest.NewRecorder()
	s.handler.ServeHTTP(answer, request)
	page := html.UnescapeString(answer.Body.String())
	if answer.Code != status {
		s.t.Fatalf("%s %s answered %d, want %d:\n%s", method, path, answer.Code, status, page)
	}
	for _, text := range shows {
		if absent, not := strings.CutPrefix(text, "not "); strings.Contains(page, absent) == not {
			s.t.Errorf("%s %s should show %q:\n%s", method, path, text, page)
		}
	}
	return answer
}

// get checks a page's status and texts. One that starts with "not " must be absent.
func (s site) get(path string, status int, shows ...string) string {
	s.t.Helper()
	return s.send(http.MethodGet, path, "", status, shows...).Body.String()
}

// post sends a form that must succeed, and checks the page that it leads to.
func (s site) post(path, form string, shows ...string) {
	s.t.Helper()
	s.get(s.send(http.MethodPost, path, form, http.StatusSeeOther).Header().Get("Location"), http.StatusOK, shows...)
}

func (s site) paused() bool {
	status, _ := s.Ledger.Status(s.t.Context())
	return status.Paused
}

var links = regexp.MustCompile(`(href|src|action)="([^"#]+)"`)

// Following every link also shows that no page writes, leaks or loads from elsewhere.
func TestPages_UnderAPathPrefix(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), &url.URL{Scheme: "https", Host: "ops.example.com", Path: "/money tools/"})
	const base, oddKey = "/money%20tools", `a/b?c#d%2F <script>"x"&//../e`
	charge := s.Charge(stripesim.Charge{Customer: s.Sim.AddCustomer(stripesim.Customer{Email: "ann@example.com"})})
	s.Refund(oddKey, charge, 100)
	s.Refund("refused", charge, 9999)
	sub := s.Sim.AddSubscription(stripesim.Subscription{Customer: s.Sim.Charge(charge).Customer, Comment: "PRIVATE words"})
	s.Cancel("t:ticket:t1:cancel_subscription:1", sub)
	s.Deliver("action.failed", `{"action":{"id":"a","type":"refund"},"ticket_id":"t1","thread_excerpt":[{"author":"customer","text":"PRIVATE words"}],
		"ticket":{"number":57,"subject":"PRIVATE","requester_name":"PRIVATE","requester_email":"PRIVATE@example.com"}}`)
	s.Sim.FailNext(1, http.MethodPost, "/v1/refunds", stripesim.RateLimited())
	s.Refund("claimed", charge, 100)
	s.RefundInDoubt("sent", charge, 100, stripesim.WorkNone)
	s.Advance(time.Minute) // past the leases, and inside the send window
	s.Refund("guarded", s.Charge(stripesim.Charge{Transfer: true}), 100)
	s.ProcessEvents()
	s.Follow()
	s.Sim.ResetRequests()

	seen := map[string]bool{}
	for queue := []string{base, base + "/search?q=ann@example.com", base + "/search?q=57", base + "/search"}; len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		if seen[path] {
			continue
		}
		seen[path] = true
		answer := s.send(http.MethodGet, path, "", http.StatusOK, "not PRIVATE", "not hunter2", "not -password")
		if h := answer.Header(); h.Get("Cache-Control") != "no-store" || !strings.HasPrefix(h.Get("Content-Security-Policy"), "default-src 'none'; style-src 'self';") {
			t.Errorf("%s has the headers %v", path, h)
		}
		if strings.Contains(answer.Body.String(), "<script") && !strings.Contains(path, ".csv") {
			t.Errorf("%s has a script", path)
		}
		for _, link := range links.FindAllStringSubmatch(answer.Body.String(), -1) {
			if to := html.UnescapeString(link[2]); strings.HasPrefix(to, base+"/tasks/select") { // it takes only a POST
				continue
			} else if strings.HasPrefix(to, base+"/") {
				queue = append(queue, to)
			} else if link[1] != "href" || !strings.HasPrefix(to, "https://dashboard.stripe.com/test/") {
				t.Errorf("%s links to %s", path, to)
			}
		}
	}
	for _, path := range []string{"/operations/" + url.PathEscape(oddKey) + "/note", "/operations/sent/resolve", "/operations/claimed", "/operations/guarded/close", "/tasks?kind=refused", "/handoffs", "/pause", "/static/console.css", "/report.csv?"} {
		if !seen[base+path] {
			t.Errorf("no link led to %s", path)
		}
	}
	for _, call := range s.Sim.Requests() {
		if call.Method != http.MethodGet {
			t.Errorf("a page sent %s %s to Stripe", call.Method, call.Path)
		}
	}
	s.get("/operations/"+url.PathEscape(oddKey), http.StatusOK, oddKey) // as a proxy that strips the prefix asks
	s.post(base+"/operations/"+url.PathEscape(oddKey)+"/note", "text=seen", "The note was added")
}

func TestActions_AreRecordedWithWhoAndWhy(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), nil)
	s.RefundInDoubt("lost", s.Charge(stripesim.Charge{}), 100, stripesim.WorkNone)
	s.RefundInDoubt("late", s.Charge(stripesim.Charge{}), 100, stripesim.WorkLate)
	s.Refund("paid", s.Charge(stripesim.Charge{}), 100)

	s.get("/pause", http.StatusOK, "refused for good")
	s.send(http.MethodPost, "/pause", "reason=+", http.StatusBadRequest, "Nothing was done")
	s.send(http.MethodPost, "/pause", "reason="+strings.Repeat("x", audit.MaxText+1), http.StatusBadRequest, "longer than")
	s.get("/?done=pause", http.StatusOK, "Running", "not Paused")
	s.post("/pause", "reason=bad+policy", "Paused", "<b>olga</b>", "bad policy")
	if !s.paused() {
		t.Error("it is not paused")
	}
	s.post("/resume", "reason=rolled+back", "Running", "rolled back")

	s.send(http.MethodPost, "/operations/none/note", "text=x", http.StatusNotFound, "No such operation")
	s.send(http.MethodPost, "/operations/paid/resolve", "reason=typed+with+care", http.StatusConflict, "only a key in doubt", "typed with care")
	s.send(http.MethodPost, "/operations/lost/resolve", "reason=x", http.StatusConflict, "Not done")
	s.Advance(25 * time.Hour)
	s.Sim.RunLate()
	s.post("/operations/lost/resolve", "reason=never+ran", "Resolved as not executed", "olga resolved it", "never ran")
	s.post("/operations/late/resolve", "reason=x", "It did run", "The customer was refunded")
	if n := len(s.Sim.AllRefunds()); n != 2 {
		t.Errorf("Stripe holds %d refunds, want the paid and the late one", n)
	}
}

func TestActions_AreOnlyForAnOperatorOnThisSite(t *testing.T) {
	t.Parallel()
	operator := openSite(t, shoptest.Open(t), &url.URL{Scheme: "https", Host: "ops.example.com"})
	operator.RefundInDoubt("k", operator.Charge(stripesim.Charge{}), 100, stripesim.WorkNone)
	operator.Advance(25 * time.Hour)
	viewer, anonymous, crossSite, oldBrowser := operator, operator, operator, operator
	viewer.user, anonymous.user = users[1], User{}
	crossSite.header, oldBrowser.header = http.Header{"Sec-Fetch-Site": {"same-site"}}, http.Header{"Origin": {"https://other.example.com"}}

	for _, path := range []string{"/pause", "/resume", "/operations/k/note", "/operations/k/resolve"} {
		viewer.get(path, http.StatusForbidden, "Only an operator")
		viewer.send(http.MethodPost, path, "reason=x&text=x", http.StatusForbidden)
		anonymous.send(http.MethodPost, path, "reason=x&text=x", http.StatusUnauthorized)
		crossSite.send(http.MethodPost, path, "reason=x&text=x", http.StatusForbidden, "another site")
		oldBrowser.send(http.MethodPost, path, "reason=x&text=x", http.StatusForbidden)
	}
	if done, err := audit.New(operator.Ledger).Recent(t.Context(), 1); len(done) > 0 || err != nil || operator.paused() {
		t.Errorf("something was done: %v, %v", done, err)
	}
	viewer.get("/", http.StatusOK, "not /pause")
	viewer.get("/operations/k", http.StatusOK, "In doubt", "not /resolve", "not /note")
	anonymous.get("/static/console.css", http.StatusUnauthorized)

	operator.header = http.Header{"Origin": {"https://ops.example.com"}} // behind a proxy that changes the Host
	operator.post("/pause", "reason=x", "Paused")
}

func TestOperations_FilterAndPage(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), nil)
	s.get("/operations", http.StatusOK, "will be listed here")
	charge := s.Charge(stripesim.Charge{})
	first := s.Refund("refused", charge, 9999).Since().Format(time.DateOnly)
	s.Advance(2 * day)
	for i := range pageSize + 1 {
		s.Advance(time.Second)
		s.Refund(fmt.Sprintf("k%02d", i), charge, 1)
	}
	page := s.get("/operations?state=succeeded", http.StatusOK, "/k50", "/k01", "not /k00", "Succeeded <span>51<")
	older := html.UnescapeString(regexp.MustCompile(`rel="next" href="([^"]+)"`).FindStringSubmatch(page)[1])
	s.get(older, http.StatusOK, "/k00", "not /k01", "not /operations/refused", "Newest", "not Older")
	s.get("/operations?from="+first+"&to="+first, http.StatusOK, "/operations/refused", "not /k50", "All <span>1<")
	s.get("/operations?state=open", http.StatusOK, "None matches")
	s.get("/operations?state=done", http.StatusBadRequest, "is not a state")
	s.get("/operations?from=yesterday", http.StatusBadRequest, "2026-11-30")
	s.get("/operations?from=2026-11-02&to=2026-11-01", http.StatusBadRequest, "before the first")
	s.get("/nowhere", http.StatusNotFound, "No such page")
}

func TestReport_PageAndDownload(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), nil)
	r := s.Refund("k", s.Charge(stripesim.Charge{}), 1550)
	query := "?timezone=Asia/Tokyo&since=" + s.Now().Add(-day).UTC().Format(time.DateOnly)
	s.get("/report"+query, http.StatusOK, "Refund 15.50 USD", "(Asia/Tokyo)", r.ProcessorRef)
	file := s.send(http.MethodGet, "/report.csv"+query, "", http.StatusOK, ",15.50,USD,service_issue,succeeded,,k,,\r\n")
	if got := file.Header().Get("Content-Disposition"); !strings.HasPrefix(got, "attachment;") {
		t.Error(got)
	}
	s.get("/report?month=2020-01", http.StatusOK, "No refund was made", "may be missing")
	s.get("/report?timezone=Berlin", http.StatusBadRequest, "Europe/Berlin")
}

func TestPages_ShowWhatTheyCanInAnOutage(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), nil)
	charge := s.Charge(stripesim.Charge{})
	s.Refund("k", charge, 1550)
	report := "?since=" + s.Now().Add(-day).UTC().Format(time.DateOnly)

	s.Sim.RevokeKey()
	s.get("/", http.StatusOK, `not role="alert"`) // it asks nothing of Stripe
	s.get("/operations/k", http.StatusOK, "Stripe could not be asked", "by our records")
	s.get("/search?q=ann@example.com", http.StatusOK, "incomplete", "not Nothing found")
	s.get("/report"+report, http.StatusOK, "Refunds cannot be shown", "not No refund was made", "not Download")
	s.get("/report.csv"+report, http.StatusServiceUnavailable, "would be incomplete")
	s.Sim.RestoreKey()

	s.Redis().Kill()
	hidden := "not " + s.Redis().Addr
	s.get("/", http.StatusOK, "Redis cannot be reached", "not Running", "not Nothing needs", hidden)
	s.get("/search?q="+charge, http.StatusOK, "incomplete", "payments/"+charge, hidden)
	s.get("/operations", http.StatusServiceUnavailable, "Redis cannot be reached", hidden)
	s.get("/operations/k", http.StatusServiceUnavailable, "not No such operation", hidden)
	s.get("/report"+report, http.StatusOK, "Refund 15.50 USD", "cancellations are missing", hidden)
	s.send(http.MethodPost, "/pause", "reason=typed+with+care", http.StatusServiceUnavailable, "did not confirm", "typed with care", hidden)
}

func TestPages_ReadARedisThatTakesNoWrites(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.OpenOn(t, redistest.StartReal(t)), nil)
	charge := s.Charge(stripesim.Charge{})
	s.Refund("k", charge, 1550)
	if err := s.Ledger.Config().Redis.ConfigSet(t.Context(), "maxmemory", "1").Err(); err != nil {
		t.Fatal(err)
	}
	s.get("/", http.StatusOK, "Redis takes no writes", "<b>1</b> succeeded", "not Running", "not Nothing needs")
	s.get("/search?q="+charge, http.StatusOK, "Redis takes no writes", "The customer was refunded")
	s.get("/operations/k", http.StatusOK, "The customer was refunded")
}

func TestResolve_OfAKeyThatAwaitsApprovalNeedsTheOperatorsWord(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), nil)
	s.Sim.FailNext(1, http.MethodPost, "/v1/refunds", stripesim.ApprovalRequired(http.StatusBadRequest))
	s.Refund("k", s.Charge(stripesim.Charge{}), 100)
	s.Advance(25 * time.Hour)
	s.Follow()
	s.get("/", http.StatusOK, "holding this for approval")
	s.get("/operations/k/note", http.StatusOK, "not approval_closed")
	s.send(http.MethodPost, "/operations/k/resolve", "reason=x", http.StatusConflict, "waits for approval", `name="approval_closed"`)
	s.post("/operations/k/resolve", "reason=x&approval_closed=on", "Resolved as not executed", "with its approval request closed")
}

func TestOverview_MarksARebuildOnlyInsideTheChart(t *testing.T) {
	t.Parallel()
	s := openSite(t, shoptest.Open(t), nil)
	s.get("/", http.StatusOK, `class="rebuild"`, "there are none before it", "Nothing needs a person")
	s.Advance(31 * day)
	s.get("/", http.StatusOK, `not class="rebuild"`)
}

func TestRoundUp(t *testing.T) {
	t.Parallel()
	for n, want := range map[int64]int64{0: 2, 5: 6, 19: 20, 21: 30, 199: 200, 11234: 12000} {
		if got := roundUp(n); got != want {
			t.Errorf("%d: got %d, want %d", n, got, want)
		}
	}
}
