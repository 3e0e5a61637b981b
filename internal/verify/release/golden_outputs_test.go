package release_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"time"

	"stripe-provider/internal/stripesim"
)

const handoffEvent = `{"ticket_id":"ticket-1","reason":"customer_requested","ticket":{"number":57}}`

var (
	stripeID    = regexp.MustCompile(`\b(cus|ch|sub)_\w+`)
	metricType  = regexp.MustCompile(`(?m)^# TYPE (stripe_provider_.*)$`)
	metricValue = regexp.MustCompile(`(?m)^(stripe_provider_\w+)(\{.*\})? \S+$`)
	labelValue  = regexp.MustCompile(`="[^"]*"`)
)

// addOutputs uses every route and every command that prints JSON, on an account
// that fills each optional field. It then reads the metrics and the log.
func (g goldenLists) addOutputs(m *merchant, b build) {
	alerts := m.receiveAlerts()
	r := m.serve(b).awaitLedger()
	g.addReads(m, r)
	g.addMutations(m, r)
	g.addWebhooksAndProbes(m, r)
	g.addEventStream(m)
	g.addConsole(r)
	g.addCommandOutputs(m, r)
	eventually(m.t, "an alert is posted", func() bool { return len(alerts) > 0 })
	walkJSON("", []byte(<-alerts), func(path, kind, _ string) {
		if path == ".text" { // The manual shows no other field.
			g.add("json", "ALERT_WEBHOOK_URL: %s %s", path, kind)
		}
	})
	g.addMetrics(r)
	r.stop()
	g.addLogs(r)
	g.addResolve(m, b)
}

// receiveAlerts sets ALERT_WEBHOOK_URL, and gives the first body posted to it.
func (m *merchant) receiveAlerts() <-chan string {
	first := make(chan string, 1)
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a part of one is not JSON, which the list shows
		select {
		case first <- string(body):
		default:
		}
	}))
	m.t.Cleanup(webhook.Close)
	m.settings = append(m.settings, "ALERT_WEBHOOK_URL="+webhook.URL)
	return first
}

func (g goldenLists) addMetrics(r *replica) {
	page := r.metrics()
	for _, family := range metricType.FindAllStringSubmatch(page, -1) {
		g.add("metrics", "%s", family[1])
	}
	for _, series := range metricValue.FindAllStringSubmatch(page, -1) {
		name, labels := series[1], series[2]
		// Which calls go to Stripe, and how long anything takes, is no promise.
		if strings.Contains(name, "_stripe_call") || strings.Contains(name, "_duration_") {
			labels = labelValue.ReplaceAllString(labels, "")
		}
		if labels != `{operation="get_operation",status="503"}` { // only if awaitLedger had to wait
			g.add("metrics", "%s%s", name, labels)
		}
	}
}

func (g goldenLists) addLogs(r *replica) {
	for line := range strings.Lines(r.log()) {
		var entry struct{ Msg string }
		must(r.t, json.Unmarshal([]byte(line), &entry))
		switch entry.Msg { // The other messages are prose.
		case "serving", "request", "chargeless event", "alert", "console action":
			g.addJSON("logs", entry.Msg+": ", line)
		}
	}
}

// addAnswer records a route's status and the fields of its answer.
func (g goldenLists) addAnswer(r *replica, req request) {
	answer := r.call(req)
	route := fmt.Sprint(req.method, " ", stripeID.ReplaceAllString(req.path, "REF"), " ", answer.status)
	g.add("routes", "%s", route)
	g.addJSON("json", route+": ", answer.body)
}

func (g goldenLists) addReads(m *merchant, r *replica) {
	hourAgo := time.Now().Add(-time.Hour)
	customer := m.stripe.AddCustomer(stripesim.Customer{Email: "ada@example.com", Phone: "+14155550123", Country: "US", Currency: "usd", Locales: []string{"en"}})
	charge := m.stripe.AddCharge(stripesim.Charge{
		Customer: customer, Created: hourAgo, Description: "Beans", Metadata: map[string]string{"order_id": "1001"}, Wallet: "apple_pay",
		Settlement: stripesim.Money{Amount: 4200, Currency: "eur"},
	})
	m.stripe.AddCharge(stripesim.Charge{Customer: customer, Created: hourAgo, Status: "failed"})
	m.stripe.AddDispute(stripesim.Dispute{Charge: m.stripe.AddCharge(stripesim.Charge{Customer: customer})})
	r.expect(refund("reversed", charge, 100), http.StatusOK, succeeded)
	m.stripe.SetRefundStatus(m.stripe.Refunds(charge)[0].ID, "failed")
	subscription := m.stripe.AddSubscription(stripesim.Subscription{Customer: customer})
	m.stripe.AddRenewals(subscription, 1)
	m.stripe.CancelSubscription(subscription, false)
	m.stripe.AddSubscription(stripesim.Subscription{Customer: customer, TrialEnd: time.Now().AddDate(0, 0, 7)})

	for _, req := range []request{
		get("/v1/describe"), get("/v1/customers/" + customer), get("/v1/customers/" + customer + "/transactions"),
		get("/v1/transactions/" + charge), get("/v1/subscriptions/" + subscription), get("/v1/no-such-route"),
		{method: http.MethodPost, path: "/v1/customers/search", body: `{"email":"ada@example.com"}`},
		{method: http.MethodPost, path: "/v1/payment-attempts/list", body: fmt.Sprintf(`{"updated_since":%q}`, hourAgo.Add(-time.Hour).Format(time.RFC3339))},
	} {
		g.addAnswer(r, req)
	}
}

func (g goldenLists) addMutations(m *merchant, r *replica) {
	charge, dryRun := m.charge(), refund("", m.charge(), 100)
	dryRun.body = strings.Replace(dryRun.body, "false", "true", 1)
	slow, invoice := m.charge(), m.stripe.AddInvoice(stripesim.Invoice{Customer: m.stripe.AddCustomer(stripesim.Customer{})})
	m.stripe.SetNextRefundStatus(slow, "pending")
	for _, req := range []request{
		dryRun, refund("refunded", charge, 100), refund("refunded", charge, 200), refund("refused", charge, 9999),
		refund("slow", slow, 100), refund("credited", m.stripe.Invoice(invoice).Charge, 100), cancel("canceled", m.subscription(), true),
		poll("refunded"), poll("refused"), poll("reversed"), poll("slow"), poll("canceled"), poll("never-sent"),
	} {
		g.addAnswer(r, req)
	}
	m.stripe.FailNext(1, http.MethodPost, "/v1/refunds", stripesim.ServerError(stripesim.WorkNone))
	g.addAnswer(r, refund("in-doubt", m.charge(), 100))
}

func (g goldenLists) addWebhooksAndProbes(m *merchant, r *replica) {
	// The refund that this reports does not exist, which is drift for reconcile.
	executed := fmt.Sprintf(`{"action_id":"action-1","action_type":"refund","amount":{"amount_minor":100,"currency":"USD"},"ticket_id":"ticket-1",`+
		`"target":{"provider_id":%q,"public_ref":"PAY-7K3F9QS"},"provider_operation_id":"re_none","case":{"number":482}}`, m.charge())
	for range 2 { // The second is a duplicate.
		g.add("routes", "POST /webhooks/chargeless %d", r.deliver("event-1", "action.executed", executed).status)
	}
	g.add("routes", "POST /webhooks/chargeless unsigned %d", r.send(http.MethodPost, "http://"+r.addr+"/webhooks/chargeless", nil, "{}").status)
	r.deliver("event-2", "ticket.handed_to_team", handoffEvent)
	r.deliver("event-3", "ticket.status_changed", `{}`) // cannot be processed
	r.awaitEvents()

	hook := m.stripe.Webhook(stripesim.Webhook{Secret: stripeWebhookSecret, Type: "charge.refund.updated", Object: m.stripe.AllRefunds()[0].ID})
	answer := r.send(http.MethodPost, "http://"+r.addr+"/webhooks/stripe", http.Header{"Stripe-Signature": {hook.Signature}}, string(hook.Body))
	g.add("routes", "POST /webhooks/stripe %d", answer.status)
	for _, path := range []string{"/healthz", "/readyz", "/v1/describe"} {
		g.add("routes", "GET %s unsigned %d", path, r.send(http.MethodGet, "http://"+r.addr+path, nil, "").status)
	}
}

// addEventStream reads the stream as a merchant's own consumer does.
func (g goldenLists) addEventStream(m *merchant) {
	const stream = "{stripe-provider:test}:events:stream"
	entries, err := m.redis.Client().XRange(m.t.Context(), stream, "-", "+").Result()
	must(m.t, err)
	for _, entry := range entries {
		for _, field := range []string{"v", "id", "type", "body"} {
			if _, found := entry.Values[field]; found {
				g.add("json", "%s of format %s has %s", stream, entry.Values["v"], field)
			}
		}
	}
}

func (g goldenLists) addCommandOutputs(m *merchant, r *replica) {
	addCommand := func(line, flags string) string {
		out := m.command(r.build, line+" --json "+flags)
		g.add("json", "%s exits with %d", line, out.status)
		g.addJSON("json", line+": ", out.stdout)
		return out.stdout
	}
	m.stripe.AddRefund(stripesim.Refund{Charge: m.charge(), Metadata: map[string]string{"chargeless_key": "forgotten"}})
	// These give survey a cause, and a metadata key to suggest.
	m.stripe.AddCharge(stripesim.Charge{})
	m.stripe.AddCharge(stripesim.Charge{Customer: m.stripe.AddCustomer(stripesim.Customer{}), Metadata: map[string]string{"order_number": "1002"}})
	for _, line := range []string{
		"version", "doctor", "survey", "reconcile", "report", "sandbox seed",
		"operations list", "operations show in-doubt", "operations show refunded",
		"events list", "events list --open", "events show event-2",
		"find ada@example.com", "find refunded", "find refused", "find credited", "find canceled", "find 482", "find nobody@example.com",
	} {
		addCommand(line, "")
	}
	for _, line := range []string{"reconcile --csv", "report --csv"} {
		g.addColumns(line, m.command(r.build, line).stdout)
	}

	url := "--url http://" + r.addr
	var checked struct{ Lines []struct{ Rule string } }
	must(m.t, json.Unmarshal([]byte(addCommand("check", url)), &checked))
	for _, line := range checked.Lines {
		g.add("json", "check has the rule %s", line.Rule)
	}
	g.add("commands", "stripe-provider call GET /v1/describe exits with %d", m.command(r.build, "call GET /v1/describe "+url).status)
	for _, line := range []string{
		"completion bash", "completion zsh", "completion fish", "completion powershell", "no-such-command",
		"pause --reason Checking --by ann", "resume", "operations note refused Checked",
		"operations list --state open --older-than 15m", "operations list --state refused --since 24h --limit 0",
		"report --month 2026-11 --timezone Europe/Berlin", "report --since 2026-10-01 --until 2026-12-31", "report --since 24h",
	} {
		g.add("commands", "stripe-provider %s exits with %d", line, m.command(r.build, line).status)
	}
}

// addResolve resolves a key that did run, which needs neither a fence nor a day's
// wait. The replica is stopped, since it could settle the key first.
func (g goldenLists) addResolve(m *merchant, b build) {
	r := m.serve(b).awaitLedger()
	m.leaveOpen(r, refund("ran", m.charge(), 100), stripesim.Fault{Drop: stripesim.DropAfter})
	r.stop()
	m.stripe.Intercept(nil)
	out := m.command(b, "operations resolve ran --json --reason Checked")
	g.add("json", "operations resolve of a key that ran exits with %d", out.status)
	g.addJSON("json", "operations resolve: ", out.stdout)
}
