package release_test

import (
	"cmp"
	"encoding/json"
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

	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
)

const (
	signingSecret       = "srmps_1"
	eventsSecret        = "srwh_1"
	stripeWebhookSecret = "whsec_1"
	externalTicket      = "4711"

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
	t       *testing.T
	process *exec.Cmd
	logPath string

	addr, adminAddr, consoleAddr string
}

// serve starts a replica, and waits until it listens.
func (m *merchant) serve(b build) *replica {
	m.t.Helper()
	r := &replica{build: b, t: m.t, process: exec.Command(b.binary, "serve"), logPath: filepath.Join(m.t.TempDir(), "log")}
	log, err := os.Create(r.logPath)
	must(m.t, err)
	defer func() { _ = log.Close() }()
	r.process.Env, r.process.Stderr = append(m.environment(b), "LISTEN_ADDR=127.0.0.1:0", "ADMIN_ADDR=127.0.0.1:0", "CONSOLE_ADDR=127.0.0.1:0"), log
	must(m.t, r.process.Start())
	m.started = append(m.started, r)
	m.t.Cleanup(func() {
		r.kill()
		if m.t.Failed() {
			lines := strings.SplitAfter(r.log(), "\n")
			m.t.Logf("the end of the %s build's log:\n%s", b.name, strings.Join(lines[max(0, len(lines)-8):], ""))
		}
	})
	eventually(m.t, "the server logs its address", func() bool { r.readAddresses(); return r.addr != "" })
	return r
}

// readAddresses takes from the log the addresses that the replica has so far.
func (r *replica) readAddresses() {
	for line := range strings.Lines(r.log()) {
		var logged struct {
			Addr        string `json:"addr"`
			AdminAddr   string `json:"admin_addr"`
			ConsoleAddr string `json:"console_addr"`
		}
		_ = json.Unmarshal([]byte(line), &logged) // the last line may be half written
		r.addr, r.adminAddr, r.consoleAddr = cmp.Or(r.addr, logged.Addr), cmp.Or(r.adminAddr, logged.AdminAddr), cmp.Or(r.consoleAddr, logged.ConsoleAddr)
	}
}

// awaitLedger waits until the replica can say that a key is new.
func (r *replica) awaitLedger() *replica {
	r.t.Helper()
	eventually(r.t, "the ledger is complete", func() bool { return r.call(poll("never-sent")).status == http.StatusOK })
	return r
}

// awaitEvents waits until every event that was delivered has been processed.
func (r *replica) awaitEvents() {
	r.t.Helper()
	eventually(r.t, "the events are processed", func() bool { return strings.Contains(r.metrics(), "\nstripe_provider_events_backlog 0\n") })
}

func (r *replica) metrics() string {
	r.t.Helper()
	return r.send(http.MethodGet, "http://"+r.adminAddr+"/metrics", nil, "").body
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

func (r *replica) alerted(text string) bool {
	for line := range strings.Lines(r.log()) {
		if strings.Contains(line, `"msg":"alert"`) && strings.Contains(line, text) {
			return true
		}
	}
	return false
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
