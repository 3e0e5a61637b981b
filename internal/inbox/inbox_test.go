package inbox

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"stripe-provider/contract"
	"stripe-provider/internal/alert"
	"stripe-provider/internal/testkit"
	"stripe-provider/internal/testkit/redistest"
)

func TestMain(m *testing.M) {
	// A fixed seed, unless RAPID_SEED or -rapid.seed gives another.
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	os.Exit(m.Run())
}

const (
	secret    = "srwh_test"
	namespace = "{shop:test}"
)

// alertRecorder keeps the first alert of each ID, as a Sender would.
type alertRecorder struct {
	mu    sync.Mutex
	seen  map[string]bool
	texts []string
	pages []string
	err   error
}

func (p *alertRecorder) Raise(a alert.Alert) { _ = p.Enqueue(context.Background(), a) }

func (p *alertRecorder) Enqueue(_ context.Context, a alert.Alert) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err == nil && !p.seen[a.ID] {
		p.seen[a.ID], p.texts = true, append(p.texts, a.Text)
		p.pages = append(p.pages, a.Page)
	}
	return p.err
}

type fixture struct {
	*Inbox
	t      *testing.T
	server *redistest.Server
	alerts *alertRecorder
	log    *bytes.Buffer
	labels []string
	clock  testkit.Clock
}

func setup(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	return setupOn(t, redistest.Start(t))
}

func setupOn(t *testing.T, server *redistest.Server) *fixture {
	f := &fixture{t: t, server: server, alerts: &alertRecorder{seen: map[string]bool{}}, log: &bytes.Buffer{}, clock: testkit.Clock{Runs: true}}
	f.Inbox = New(Config{
		Redis: server.Client(), Namespace: namespace, Secrets: []string{secret}, Alerts: f.alerts,
		Log:        slog.New(slog.NewTextHandler(f.log, nil)),
		Now:        f.clock.Now,
		OnDelivery: func(eventType string, result Result) { f.labels = append(f.labels, eventType+" "+string(result)) },
	})
	return f
}

func (f *fixture) request(body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/webhooks/chargeless", strings.NewReader(body))
	contract.SignEvent(r.Header, []byte(body), secret, f.config.Now())
	return r
}

func (f *fixture) serve(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	f.ServeHTTP(w, r)
	return w
}

func (f *fixture) deliver(bodies ...string) {
	f.t.Helper()
	for _, body := range bodies {
		if w := f.serve(f.request(body)); w.Code != http.StatusOK {
			f.t.Fatalf("%d %s for %.200s", w.Code, w.Body, body)
		}
	}
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) drain() {
	f.t.Helper()
	for more := true; more; {
		var err error
		more, err = f.process(f.t.Context())
		f.check(err)
	}
}

func (f *fixture) stats() Stats {
	f.t.Helper()
	stats, err := f.Stats(f.t.Context())
	f.check(err)
	return stats
}

func (f *fixture) actions(since time.Time) (all []Action) {
	f.t.Helper()
	_, err := f.Actions(f.t.Context(), since, func(a Action) error {
		all = append(all, a)
		return nil
	})
	f.check(err)
	return all
}

// open returns each open item as "id status reason".
func (f *fixture) open() (lines []string) {
	f.t.Helper()
	open, err := f.Open(f.t.Context())
	f.check(err)
	for _, item := range open.Items {
		lines = append(lines, item.ID+" "+item.Status+" "+item.Reason)
	}
	return lines
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// at is so many seconds into the day on which the test events happen.
func at(second int) time.Time { return time.Date(2026, 3, 2, 0, 0, second, 0, time.UTC) }

func envelope(id string, t eventType, second int, data string, args ...any) string {
	for i, arg := range args {
		if when, ok := arg.(time.Time); ok {
			args[i] = when.Format(time.RFC3339)
		}
	}
	return fmt.Sprintf(`{"id":%q,"type":%q,"tenant_id":"w1","created_at":%q,"data":{%s}}`,
		id, t, at(second).Format(time.RFC3339), fmt.Sprintf(data, args...))
}

// Every piece of personal data in the test events has "private" in it.
const personal = `"ticket":{"number":31,"subject":"private subject","requester_email":"private@example.com"},` +
	`"thread_excerpt":[{"author":"customer","text":"private \u001b[2J` + "\u202e\u009b" + `\nwords"}]`

const outcome = `"action_id":%q,"action_type":"refund","amount":{"amount_minor":1250,"currency":"GBP"},"connection_id":"c1",` +
	`"target":{"provider_id":"ch_1"},"provider_operation_id":"re_1","case":{"number":9},"executed_at":%q,`

func executed(id, action string, second int, revised bool) string {
	return envelope(id, actionExecuted, second+1, outcome+`"revised_from_failed":%t`, action, at(second), revised)
}

func reversed(id, action string, second int) string {
	return envelope(id, refundReversed, second+1, outcome+`"reversed_at":%q`, action, at(0), at(second))
}

func actionHandoff(id string, t eventType, action, ticket string, second int) string {
	return envelope(id, t, second, `"action":{"id":%q,"type":"refund","amount":{"amount_minor":500,"currency":"JPY"},`+
		`"failure":"The card of\nprivate@example.com is closed."},"decision":{"reasons":[{"code":"over_limit","text":"Over the limit."},{"code":"second"}]},"ticket_id":%q,`+personal, action, ticket)
}

func handed(id, ticket string, second int) string {
	return envelope(id, ticketHandedToTeam, second, `"ticket_id":%q,"reason":"out_of_scope",`+personal, ticket)
}

// The envelopes of these three are built at one time, so only their own can order them.

func changed(id, ticket, to string, second int) string {
	return envelope(id, ticketStatusChanged, 500, `"ticket":{"id":%q,"number":31},"to":%q,"changed_at":%q`, ticket, to, at(second))
}

func decided(id, action, outcome string, second int) string {
	return envelope(id, requestDecided, 500, `"action_id":%q,"action_type":"refund","outcome":%q,"decided_at":%q`, action, outcome, at(second))
}

func monitored(id string, t eventType, alertID string, second int) string {
	return envelope(id, t, 500, `"alert_id":%q,"monitor":"dispute_rate","resolution":"recovered","opened_at":%q,"resolved_at":%q`,
		alertID, at(second), at(second))
}

func oneOfEach() []string {
	return []string{
		actionHandoff("e1", handoffRequested, "a1", "t1", 1),
		actionHandoff("e2", actionFailed, "a2", "t2", 2),
		handed("e3", "t3", 3),
		envelope("e4", ticketMessageReceived, 4, personal),
		executed("e5", "a5", 5, false),
		reversed("e6", "a5", 6),
		decided("e7", "a7", "denied", 7),
		changed("e8", "t3", "on_hold", 8),
		monitored("e9", paymentAlertOpened, "p1", 9),
		monitored("e10", paymentAlertResolved, "p2", 10),
		envelope("e11", ping, 11, ""),
	}
}
