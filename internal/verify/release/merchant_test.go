package release_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
)

const (
	signingSecret       = "srmps_1"
	eventsSecret        = "srwh_1"
	stripeWebhookSecret = "whsec_1"

	// buildHeader tells a fault at Stripe which build is calling.
	buildHeader = "X-Build"
)

// merchant is a simulated Stripe account, a Redis, and the settings that every
// replica and command shares.
type merchant struct {
	t        *testing.T
	stripe   *stripesim.Sim
	redis    *redistest.Server
	settings []string
	started  []*replica
}

func newMerchant(t *testing.T, settings ...string) *merchant {
	t.Helper()
	m := &merchant{t: t, stripe: stripesim.New(stripesim.Options{}), redis: startRedis(t)}
	m.settings = append([]string{
		"STRIPE_API_KEY=sk_test_1", "STRIPE_RATE_LIMIT=0", "REDIS_URL=" + m.redis.URL(),
		"SIGNING_SECRET=" + signingSecret, "EVENTS_SECRET=" + eventsSecret, "STRIPE_WEBHOOK_SECRET=" + stripeWebhookSecret,
	}, settings...)
	return m
}

// startRedis uses the configuration that the manual gives.
func startRedis(t *testing.T) *redistest.Server {
	t.Helper()
	config, err := os.ReadFile(repository + "/deploy/redis.conf")
	must(t, err)
	return redistest.StartReal(t, string(config), "repl-diskless-sync-delay 0") // a backup would otherwise wait 5 s
}

// environment is the settings, with an address of Stripe for this build.
func (m *merchant) environment(b build) []string {
	stripe := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set(buildHeader, b.name)
		m.stripe.ServeHTTP(w, r)
	}))
	m.t.Cleanup(stripe.Close)
	return append(slices.Clone(m.settings), "STRIPE_API_BASE="+stripe.URL)
}

func (m *merchant) charge() string {
	return m.stripe.AddCharge(stripesim.Charge{Customer: m.stripe.AddCustomer(stripesim.Customer{})})
}

func (m *merchant) subscription() string {
	return m.stripe.AddSubscription(stripesim.Subscription{Customer: m.stripe.AddCustomer(stripesim.Customer{})})
}

// output is what a command printed, and its exit status.
type output struct {
	stdout, stderr string
	status         int
}

// command runs a command line that has no quoted spaces.
func (m *merchant) command(b build, line string, settings ...string) output {
	m.t.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.Command(b.binary, strings.Fields(line)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(m.environment(b), settings...), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		m.t.Fatal(err)
	}
	return output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// mustCommand is command for one that must exit with 0.
func (m *merchant) mustCommand(b build, line string) string {
	m.t.Helper()
	out := m.command(b, line)
	if out.status != 0 {
		m.t.Fatalf("the %s build's %q exited with %d:\n%s%s", b.name, line, out.status, out.stdout, out.stderr)
	}
	return out.stdout
}

// replica is a running server.
type replica struct {
	build
	t        *testing.T
	process  *exec.Cmd
	logPath  string
	client   caller.Client
	adminURL string
}

// serve starts a replica, and waits until it listens.
func (m *merchant) serve(b build) *replica {
	m.t.Helper()
	r := &replica{build: b, t: m.t, process: exec.Command(b.binary, "serve"), logPath: filepath.Join(m.t.TempDir(), "log")}
	log, err := os.Create(r.logPath)
	must(m.t, err)
	defer func() { _ = log.Close() }()
	r.process.Env, r.process.Stderr = append(m.environment(b), "LISTEN_ADDR=127.0.0.1:0", "ADMIN_ADDR=127.0.0.1:0"), log
	must(m.t, r.process.Start())
	m.started = append(m.started, r)
	m.t.Cleanup(func() {
		r.kill()
		if m.t.Failed() {
			lines := strings.SplitAfter(r.log(), "\n")
			m.t.Logf("the end of the %s build's log:\n%s", b.name, strings.Join(lines[max(0, len(lines)-8):], ""))
		}
	})
	eventually(m.t, "the server logs its address", func() bool {
		for line := range strings.Lines(r.log()) {
			var serving struct {
				Addr      string `json:"addr"`
				AdminAddr string `json:"admin_addr"`
			}
			if json.Unmarshal([]byte(line), &serving) == nil && serving.AdminAddr != "" {
				r.client = caller.Client{BaseURL: "http://" + serving.Addr, Secret: signingSecret}
				r.adminURL = "http://" + serving.AdminAddr
				return true
			}
		}
		return false
	})
	return r
}

// awaitLedger waits until the replica can say that a key is new.
func (r *replica) awaitLedger() *replica {
	r.t.Helper()
	eventually(r.t, "the ledger is complete", func() bool { return r.call(poll("never-sent")).Status == http.StatusOK })
	return r
}

func (r *replica) log() string {
	text, _ := os.ReadFile(r.logPath)
	return string(text)
}

// stop ends the replica as a deployment does.
func (r *replica) stop() {
	r.t.Helper()
	must(r.t, r.process.Process.Signal(syscall.SIGTERM))
	must(r.t, r.process.Wait())
}

func (r *replica) kill() {
	_ = r.process.Process.Kill()
	_ = r.process.Wait()
}

func (r *replica) call(request caller.Request) caller.Answer {
	r.t.Helper()
	answer, err := r.client.Do(r.t.Context(), request)
	must(r.t, err)
	return answer
}

// expect returns the body of an answer that has this status and holds this text.
func (r *replica) expect(request caller.Request, status int, text string) string {
	r.t.Helper()
	answer := r.call(request)
	if answer.Status != status || !bytes.Contains(answer.Body, []byte(text)) {
		r.t.Fatalf("the %s build answered %s %s with %d %s; want %d and %s", r.name, request.Path, request.Key, answer.Status, answer.Body, status, text)
	}
	return string(answer.Body)
}

// awaitOperation polls a key until its answer holds this text.
func (r *replica) awaitOperation(key, text string) {
	r.t.Helper()
	eventually(r.t, fmt.Sprintf("the %s build reports %s of %s", r.name, text, key), func() bool {
		return bytes.Contains(r.call(poll(key)).Body, []byte(text))
	})
}

// deliver sends one of Chargeless's events.
func (r *replica) deliver(id, eventType, data string) caller.Answer {
	r.t.Helper()
	body := fmt.Appendf(nil, `{"id":%q,"type":%q,"created_at":%q,"data":%s}`, id, eventType, time.Now().Format(time.RFC3339), data)
	header := http.Header{}
	contract.SignEvent(header, body, eventsSecret, time.Now())
	return r.send(http.MethodPost, r.client.BaseURL+"/webhooks/chargeless", header, body)
}

// send makes a request without the contract's signature.
func (r *replica) send(method, url string, header http.Header, body []byte) caller.Answer {
	r.t.Helper()
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	must(r.t, err)
	request.Header = header
	answer, err := r.client.Send(request)
	must(r.t, err)
	return answer
}

func refund(key, charge string, amount int) caller.Request {
	return caller.Request{Method: http.MethodPost, Path: "/v1/refunds", Key: key, Body: fmt.Appendf(nil,
		`{"transaction_ref":%q,"amount":{"amount_minor":%d,"currency":"USD"},"reason":"other","dry_run":false}`, charge, amount)}
}

func cancel(key, subscription string, atPeriodEnd bool) caller.Request {
	return caller.Request{Method: http.MethodPost, Path: "/v1/subscriptions/" + subscription + "/cancel", Key: key,
		Body: fmt.Appendf(nil, `{"at_period_end":%t,"reason":"other","dry_run":false}`, atPeriodEnd)}
}

func get(path string) caller.Request { return caller.Request{Method: http.MethodGet, Path: path} }

func poll(key string) caller.Request { return get("/v1/operations/" + key) }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
