package release_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"stripe-provider/internal/setup/caller"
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
	r := m.serve(b).awaitLedger()
	r.client.Header = http.Header{"X-Sr-External-Ticket": {"4711"}}
	g.addReads(m, r)
	g.addMutations(m, r)
	g.addWebhooksAndProbes(m, r)
	g.addCommandOutputs(m, r)

	page := string(r.send(http.MethodGet, r.adminURL+"/metrics", nil, nil).Body)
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

	r.stop()
	for line := range strings.Lines(r.log()) {
		var entry struct{ Msg string }
		must(m.t, json.Unmarshal([]byte(line), &entry))
		switch entry.Msg { // The other messages are prose.
		case "serving", "request", "chargeless event", "alert":
			g.addJSON("logs", entry.Msg+": ", []byte(line))
		}
	}
}

// addAnswer records a route's status and the fields of its answer.
func (g goldenLists) addAnswer(r *replica, request caller.Request) {
	answer := r.call(request)
	route := fmt.Sprint(request.Method, " ", stripeID.ReplaceAllString(request.Path, "REF"), " ", answer.Status)
	g.add("routes", "%s", route)
	g.addJSON("json", route+": ", answer.Body)
}

func (g goldenLists) addReads(m *merchant, r *replica) {
	hourAgo := time.Now().Add(-time.Hour)
	customer := m.stripe.AddCustomer(stripesim.Customer{Email: "ada@example.com", Phone: "+14155550123", Country: "US", Currency: "usd", Locales: []string{"en"}})
	charge := m.stripe.AddCharge(stripesim.Charge{
		Customer: customer, Created: hourAgo, Description: "Beans", Metadata: map[string]string{"order_id": "1001"},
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

	for _, request := range []caller.Request{
		get("/v1/describe"), get("/v1/customers/" + customer), get("/v1/customers/" + customer + "/transactions"),
		get("/v1/transactions/" + charge), get("/v1/subscriptions/" + subscription), get("/v1/no-such-route"),
		{Method: http.MethodPost, Path: "/v1/customers/search", Body: []byte(`{"email":"ada@example.com"}`)},
		{Method: http.MethodPost, Path: "/v1/payment-attempts/list", Body: fmt.Appendf(nil, `{"updated_since":%q}`, hourAgo.Add(-time.Hour).Format(time.RFC3339))},
	} {
		g.addAnswer(r, request)
	}
}

func (g goldenLists) addMutations(m *merchant, r *replica) {
	charge, dryRun := m.charge(), refund("", m.charge(), 100)
	dryRun.Body = bytes.Replace(dryRun.Body, []byte("false"), []byte("true"), 1)
	for _, request := range []caller.Request{
		dryRun, refund("refunded", charge, 100), refund("refunded", charge, 200), refund("refused", charge, 9999),
		cancel("canceled", m.subscription(), true),
		poll("refunded"), poll("refused"), poll("reversed"), poll("canceled"), poll("never-sent"),
	} {
		g.addAnswer(r, request)
	}
	m.stripe.FailNext(1, http.MethodPost, "/v1/refunds", stripesim.ServerError(stripesim.WorkNone))
	g.addAnswer(r, refund("in-doubt", m.charge(), 100))
}

func (g goldenLists) addWebhooksAndProbes(m *merchant, r *replica) {
	// The refund that this reports does not exist, which is drift for reconcile.
	executed := fmt.Sprintf(`{"action_id":"action-1","action_type":"refund","amount":{"amount_minor":100,"currency":"USD"},`+
		`"target":{"provider_id":%q},"provider_operation_id":"re_none","case":{"number":482}}`, m.charge())
	g.add("routes", "POST /webhooks/chargeless %d", r.deliver("event-1", "action.executed", executed).Status)
	r.deliver("event-2", "ticket.handed_to_team", handoffEvent)
	r.deliver("event-3", "ticket.status_changed", `{}`) // cannot be processed
	eventually(m.t, "the handoff's alert is logged", func() bool { return strings.Contains(r.log(), `"msg":"alert"`) })

	hook := m.stripe.Webhook(stripesim.Webhook{Secret: stripeWebhookSecret, Type: "charge.refund.updated", Object: m.stripe.AllRefunds()[0].ID})
	answer := r.send(http.MethodPost, r.client.BaseURL+"/webhooks/stripe", http.Header{"Stripe-Signature": {hook.Signature}}, hook.Body)
	g.add("routes", "POST /webhooks/stripe %d", answer.Status)
	for _, path := range []string{"/healthz", "/readyz", "/v1/describe"} {
		g.add("routes", "GET %s unsigned %d", path, r.send(http.MethodGet, r.client.BaseURL+path, nil, nil).Status)
	}
}

func (g goldenLists) addCommandOutputs(m *merchant, r *replica) {
	addCommand := func(line, flags string) {
		out := m.command(r.build, line+" --json "+flags)
		g.add("json", "%s exits with %d", line, out.status)
		g.addJSON("json", line+": ", []byte(out.stdout))
	}
	m.stripe.AddRefund(stripesim.Refund{Charge: m.charge(), Metadata: map[string]string{"chargeless_key": "forgotten"}})
	for _, line := range []string{
		"version", "doctor", "reconcile", "sandbox seed",
		"operations list", "operations show in-doubt", "operations show refunded",
		"events list", "events list --open", "events show event-2",
	} {
		addCommand(line, "")
	}
	addCommand("check", "--url "+r.client.BaseURL)
	header, _, _ := strings.Cut(m.command(r.build, "reconcile --csv").stdout, "\n")
	for i, column := range strings.Split(header, ",") {
		g.add("json", "reconcile --csv: column %02d is %s", i+1, column)
	}
}
