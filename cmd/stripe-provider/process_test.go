package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
)

// These tests run the built binary as real processes.

var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "stripe-provider"); err != nil {
		panic(err)
	}
	status := m.Run()
	_ = os.RemoveAll(binDir)
	os.Exit(status)
}

var binary = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binDir, "stripe-provider")
	if out, err := exec.Command("go", "build", "-o", path, ".").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return path, nil
})

// fleet is replicas of the binary on one simulated Stripe.
type fleet struct {
	t         testing.TB
	stripeAPI *httptest.Server
	sim       *stripesim.Sim
	env       []string
	replicas  []atomic.Pointer[process]
}

type process struct {
	*exec.Cmd
	caller.Client
	logPath, adminAddr string
}

func (p *process) log() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

func startFleet(t testing.TB, replicas int, env ...string) *fleet {
	t.Helper()
	return startFleetOn(t, stripesim.New(stripesim.Options{}), replicas, env...)
}

func startFleetOn(t testing.TB, sim *stripesim.Sim, replicas int, env ...string) *fleet {
	t.Helper()
	if testing.Short() {
		t.Skip("it builds and runs the binary")
	}
	f := &fleet{t: t, sim: sim, replicas: make([]atomic.Pointer[process], replicas)}
	stripe := httptest.NewServer(f.sim)
	t.Cleanup(stripe.Close)
	f.stripeAPI = stripe
	f.env = append([]string{
		"STRIPE_API_KEY=sk_test_1", "SIGNING_SECRET=srmps_1", "STRIPE_API_BASE=" + stripe.URL,
		"STRIPE_RATE_LIMIT=0",
	}, env...)
	for i := range replicas {
		f.start(i)
	}
	return f
}

func (f *fleet) command(args ...string) *exec.Cmd {
	f.t.Helper()
	path, err := binary()
	if err != nil {
		f.t.Fatal(err)
	}
	cmd := exec.Command(path, args...)
	cmd.Env, cmd.Dir = f.env, f.t.TempDir()
	return cmd
}

func (f *fleet) start(i int) *process {
	f.t.Helper()
	// The address is chosen here, since a quiet log would not tell it.
	addr := func() string { return fmt.Sprint("127.0.0.1:", redistest.FreePort(f.t)) }
	p := &process{Cmd: f.command("serve"), adminAddr: addr()}
	listenAddr := addr()
	p.Env = append(slices.Clone(p.Env), "LISTEN_ADDR="+listenAddr, "ADMIN_ADDR="+p.adminAddr)
	p.Client = caller.Client{BaseURL: "http://" + listenAddr, Secret: "srmps_1"}
	p.logPath = filepath.Join(p.Dir, "log")
	log, err := os.Create(p.logPath)
	if err != nil {
		f.t.Fatal(err)
	}
	defer func() { _ = log.Close() }()
	p.Stderr = log
	if p.Start() != nil {
		f.t.Fatal("the binary did not start")
	}
	f.t.Cleanup(p.kill)
	taken := false
	eventually(f.t, "the server listens", func() bool {
		_, err := p.Do(f.t.Context(), caller.Request{Method: "GET", Path: "/healthz"})
		taken = strings.Contains(p.log(), "address already in use")
		return err == nil || taken
	})
	if taken {
		return f.start(i)
	}
	f.replicas[i].Store(p)
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

func (f *fleet) charge() string {
	return f.sim.AddCharge(stripesim.Charge{Customer: f.sim.AddCustomer(stripesim.Customer{})})
}

func refundRequest(key, charge string) caller.Request {
	return caller.Request{Method: "POST", Path: "/v1/refunds", Key: key, Body: []byte(refundOf(charge, 100))}
}

// settle plays Chargeless for one key: three attempts, then only polls, with a
// resend after "unknown". It returns the refund's id once told of success.
func (f *fleet) settle(n int, charge string) string {
	refund := refundRequest("key-"+charge, charge)
	poll := caller.Request{Method: "GET", Path: "/v1/operations/" + refund.Key}
	attempts := 3
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		request := poll
		if attempts > 0 {
			request, attempts = refund, attempts-1
		}
		n++
		answer, err := f.replicas[n%len(f.replicas)].Load().Do(f.t.Context(), request)
		var body struct {
			Status    string
			RefundRef string `json:"refund_ref"`
			Result    struct {
				RefundRef string `json:"refund_ref"`
			}
			Error struct{ Retryable bool }
		}
		switch {
		case err != nil: // the replica was killed
		case json.Unmarshal(answer.Body, &body) == nil && body.Status == "succeeded":
			return body.RefundRef + body.Result.RefundRef
		case body.Status == "unknown":
			attempts = 3
		case body.Status != "pending" && !body.Error.Retryable:
			f.t.Errorf("%s: %d %s", refund.Key, answer.Status, answer.Body)
			return ""
		}
	}
	f.t.Errorf("%s never settled", refund.Key)
	return ""
}

// refundDuring refunds part of each of many charges, so that Stripe's own cap
// would not stop a second refund. Each time that Stripe is about to run the
// every-th refund, it calls upset, with that refund and others in flight.
func (f *fleet) refundDuring(charges, every int, upset func(nth int)) {
	f.t.Helper()
	var sends atomic.Int64
	due := make(chan chan struct{})
	f.sim.SetLatency(10 * time.Millisecond)
	f.sim.Intercept(func(r stripesim.Request) stripesim.Fault {
		if !r.Is("POST", "/v1/refunds") {
			return stripesim.Fault{}
		}
		if n := int(sends.Add(1)); n%every == 0 && n < charges {
			done := make(chan struct{})
			due <- done
			<-done
		}
		return stripesim.Fault{}
	})

	var wg sync.WaitGroup
	finished := make(chan struct{})
	wg.Go(func() {
		for n := range charges {
			charge := f.charge()
			wg.Go(func() {
				ref := f.settle(n, charge)
				if got := f.sim.Refunds(charge); len(got) != 1 || got[0].ID != ref {
					f.t.Errorf("%s was answered with %q, and Stripe holds %+v", charge, ref, got)
				}
			})
			time.Sleep(10 * time.Millisecond)
		}
	})
	go func() { wg.Wait(); close(finished) }()
	for nth := 0; ; nth++ {
		select {
		case done := <-due:
			upset(nth)
			close(done)
		case <-finished:
			if got := len(f.sim.AllRefunds()); got != charges || nth == 0 {
				f.t.Errorf("%d refunds of %d charges, after %d upsets", got, charges, nth)
			}
			return
		}
	}
}

func TestBinary_RefundsOnceAndReplaysAfterARestart(t *testing.T) {
	t.Parallel()
	redis := redistest.StartReal(t, "appendonly yes", "appendfsync always")
	f := startFleet(t, 1, "REDIS_URL="+redis.URL())
	charge := f.charge()
	first, err := f.replicas[0].Load().Do(t.Context(), refundRequest("k", charge))
	if err != nil || first.Status != http.StatusOK {
		t.Fatalf("%d %s, %v", first.Status, first.Body, err)
	}

	f.replicas[0].Load().kill()
	redis.Kill()
	redis.Restart()
	f.sim.RevokeKey() // so that only the ledger can answer
	again, err := f.start(0).Do(t.Context(), refundRequest("k", charge))
	if err != nil || string(again.Body) != string(first.Body) || len(f.sim.Refunds(charge)) != 1 {
		t.Fatalf("first %s, then %s, %v; Stripe holds %+v", first.Body, again.Body, err, f.sim.Refunds(charge))
	}
}

func TestBinary_SIGTERMFinishesTheRefundInHand(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 1, "REDIS_URL="+redistest.StartReal(t).URL())
	p, charge := f.replicas[0].Load(), f.charge()
	eventually(t, "serve warns of Redis", func() bool { return strings.Contains(p.log(), "Redis is not append-only") })

	arrived, proceed := make(chan struct{}), make(chan struct{})
	f.sim.FailNext(1, "POST", "/v1/refunds", stripesim.Fault{Before: func() { close(arrived); <-proceed }})
	impatient := p.Client
	impatient.HTTP = &http.Client{Timeout: time.Second}
	hungUp := make(chan error)
	go func() { _, err := impatient.Do(t.Context(), refundRequest("k", charge)); hungUp <- err }()
	<-arrived
	if <-hungUp == nil {
		t.Fatal("the caller was answered before Stripe was")
	}

	if err := p.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	eventually(t, "/readyz fails", func() bool {
		answer, err := p.Do(t.Context(), caller.Request{Method: "GET", Path: "/readyz"})
		return err != nil || answer.Status == http.StatusServiceUnavailable
	})
	close(proceed)
	if err := p.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, p.log())
	}
	if out, err := f.command("operations", "show", "k", "--json").Output(); err != nil || !strings.Contains(string(out), `"stripe_id": "`+f.sim.Refunds(charge)[0].ID) {
		t.Fatalf("the outcome was not stored: %s, %v", out, err)
	}
}

func TestBinary_SIGKILLNeverDoublesOrLosesARefund(t *testing.T) {
	t.Parallel()
	f := startFleet(t, 3, "REDIS_URL="+redistest.StartReal(t, "appendonly yes", "appendfsync always").URL())
	f.refundDuring(300, 40, func(nth int) {
		f.replicas[nth%3].Load().kill()
		f.start(nth % 3)
	})
}

func TestBinary_LinksNeitherTheSimulatorNorTheEmbeddedRedis(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(out), "stripe-provider/idem") || regexp.MustCompile(`stripesim|miniredis|stripe-mock`).Match(out) {
		t.Errorf("%v\n%s", err, out)
	}
}
