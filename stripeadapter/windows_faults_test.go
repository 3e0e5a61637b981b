package stripeadapter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripesim"
)

const (
	// pastLease and pastWindow are long enough for each to have run out.
	pastLease  = 30 * time.Second
	pastWindow = 16 * time.Minute
	// pastPruning is long enough for Stripe to have forgotten a key.
	pastPruning = 25 * time.Hour
)

// ledgerWrite names one of the writes that an attempt makes to its record.
type ledgerWrite int

const (
	claimWrite ledgerWrite = iota + 1
	sentWrite
	outcomeWrite
)

// ledgerWriteOf recognises the arguments of put.lua, and is zero for any other command.
func ledgerWriteOf(cmd redis.Cmder) ledgerWrite {
	const head = 3 + 12 + 1 // EVALSHA, the digest, the number of keys; the keys; the clock
	named := map[any]any{}
	for args := cmd.Args()[min(head, len(cmd.Args())):]; len(args) >= 2; args = args[2:] {
		if name, ok := args[0].(string); ok {
			named[name] = args[1]
		}
	}
	switch expected, state := named["expected_version"], named["state"]; {
	case state == nil:
		return 0
	case named["window"] != "":
		return sentWrite
	case state != string(idem.Claimed) && state != string(idem.Sent):
		return outcomeWrite
	case expected == "":
		return claimWrite
	default:
		return 0
	}
}

var errReplicaKilled = errors.New("the replica was killed")

// fragileReplica is a replica to which one thing happens at a chosen write. Once
// killed it is cut off from Redis and from Stripe, as a dead process is.
type fragileReplica struct {
	*replica
	network   stripeapi.Network
	trap      atomic.Pointer[ledgerTrap]
	killed    atomic.Bool
	loseReply atomic.Bool
}

type ledgerTrap struct {
	at     ledgerWrite
	spring func(apply func() error) error
}

func (w *world) newFragileReplica() *fragileReplica {
	w.t.Helper()
	f := &fragileReplica{network: stripeapi.NewNetwork()}
	f.replica = w.newReplica(w.t, func(s *settings) {
		s.ledger.Redis.AddHook(f)
		s.network = f
	})
	// Loading the script now makes each later write one command.
	if _, err := f.ledger.Get(w.t.Context(), "any"); err != nil && !errors.Is(err, idem.ErrRebuilding) {
		w.t.Fatal(err)
	}
	return f
}

func (f *fragileReplica) killBefore(at ledgerWrite) *fragileReplica {
	f.trap.Store(&ledgerTrap{at, func(func() error) error {
		f.killed.Store(true)
		return errReplicaKilled
	}})
	return f
}

func (f *fragileReplica) killAfter(at ledgerWrite) *fragileReplica {
	f.trap.Store(&ledgerTrap{at, func(apply func() error) error {
		f.killed.Store(true)
		return errors.Join(apply(), errReplicaKilled)
	}})
	return f
}

// loseReplyTo cuts the connection once Redis has answered, so that the client
// makes its own retry.
func (f *fragileReplica) loseReplyTo(at ledgerWrite) *fragileReplica {
	f.trap.Store(&ledgerTrap{at, func(apply func() error) error {
		f.loseReply.Store(true)
		return apply()
	}})
	return f
}

func (f *fragileReplica) freezeBefore(at ledgerWrite) *standstill {
	s := newStandstill(f.t)
	f.trap.Store(&ledgerTrap{at, func(apply func() error) error {
		s.stand()
		return apply()
	}})
	return s
}

func (f *fragileReplica) freezeAfter(at ledgerWrite) *standstill {
	s := newStandstill(f.t)
	f.trap.Store(&ledgerTrap{at, func(apply func() error) error {
		defer s.stand()
		return apply()
	}})
	return s
}

func (f *fragileReplica) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if f.killed.Load() {
			return errReplicaKilled
		}
		if trap := f.trap.Load(); trap != nil && trap.at == ledgerWriteOf(cmd) && f.trap.CompareAndSwap(trap, nil) {
			// However long a slow machine takes over a freeze, the write is made.
			return trap.spring(func() error { return next(context.WithoutCancel(ctx), cmd) })
		}
		return next(ctx, cmd)
	}
}

func (f *fragileReplica) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next // the ledger only reads through a pipeline
}

func (f *fragileReplica) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := next(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &replyLosingConn{Conn: conn, armed: &f.loseReply}, nil
	}
}

func (f *fragileReplica) RoundTrip(r *http.Request) (*http.Response, error) {
	if f.killed.Load() {
		return nil, errReplicaKilled
	}
	return f.network.RoundTrip(r)
}

type replyLosingConn struct {
	net.Conn
	armed  *atomic.Bool
	losing bool
}

func (c *replyLosingConn) Write(p []byte) (int, error) {
	c.losing = c.armed.CompareAndSwap(true, false)
	return c.Conn.Write(p)
}

func (c *replyLosingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.losing {
		_ = c.Close()
		return 0, io.EOF
	}
	return n, err
}

// standstill holds one goroutine at a chosen point while the test acts.
type standstill struct {
	t                 *testing.T
	reached, released chan struct{}
}

func newStandstill(t *testing.T) *standstill {
	return &standstill{t: t, reached: make(chan struct{}), released: make(chan struct{})}
}

func (s *standstill) stand() {
	close(s.reached)
	select {
	case <-s.released:
	case <-s.t.Context().Done():
	}
}

// during starts work, calls meanwhile once work stands still, and lets it finish.
func (s *standstill) during(work, meanwhile func()) {
	s.t.Helper()
	done := make(chan struct{})
	go func() { defer close(done); work() }()
	release := sync.OnceFunc(func() { close(s.released); <-done })
	defer release()
	select {
	case <-s.reached:
		meanwhile()
	case <-done:
		s.t.Fatal("the work ended without coming to its standstill")
	}
}

// duringCall is during for a request, whose answer it returns.
func (s *standstill) duringCall(call func() reply, meanwhile func()) (answer reply) {
	s.t.Helper()
	s.during(func() { answer = call() }, meanwhile)
	return answer
}

// freezeStripeBefore holds the next such request just ahead of its endpoint.
func (w *world) freezeStripeBefore(method, path string) *standstill {
	s := newStandstill(w.t)
	w.Sim.FailNext(1, method, path, stripesim.Fault{Before: s.stand})
	return s
}

// freezeStripeAfter holds the answer to the next such request.
func (w *world) freezeStripeAfter(method, path string) *standstill {
	s := newStandstill(w.t)
	w.Sim.FailNext(1, method, path, stripesim.Fault{After: s.stand})
	return s
}

// failRefundSends gives each fault to one POST /v1/refunds, in order.
func (w *world) failRefundSends(faults ...stripesim.Fault) {
	for _, fault := range faults {
		w.Sim.FailNext(1, http.MethodPost, "/v1/refunds", fault)
	}
}

// failStripeReads makes every read under path a 502 until the simulator is healed.
func (w *world) failStripeReads(path string) {
	w.Sim.FailNext(1<<20, http.MethodGet, path, stripesim.BadGateway())
}

// leaveClaimed leaves a refund of 3000 as a worker killed after its claim does.
func (w *world) leaveClaimed(key, charge string) {
	w.t.Helper()
	w.newFragileReplica().killAfter(claimWrite).refund(key, charge, 3000).want("unavailable")
	w.Advance(pastLease)
	w.wantLedgerState(key, idem.Claimed)
}

// leaveInDoubt leaves a refund of 3000 whose one send never reached Stripe.
func (w *world) leaveInDoubt(key, charge string) {
	w.t.Helper()
	w.failRefundSends(stripesim.Fault{Drop: stripesim.DropBefore})
	w.refund(key, charge, 3000).want("unavailable")
	w.wantLedgerState(key, idem.Sent)
}

// leaveUnstored leaves a refund of 3000 that ran at Stripe and is sent in the ledger.
func (w *world) leaveUnstored(key, charge string) (refund string) {
	w.t.Helper()
	w.newFragileReplica().killBefore(outcomeWrite).refund(key, charge, 3000).want("unavailable")
	w.Advance(pastLease)
	w.wantLedgerState(key, idem.Sent)
	return w.refundMadeBy(key).ID
}

// leavePending leaves a refund of 3000 that Stripe has not settled.
func (w *world) leavePending(key, charge string) (refund string) {
	w.t.Helper()
	w.Sim.SetNextRefundStatus(charge, "pending")
	w.refund(key, charge, 3000).want("pending")
	w.Sim.SetNextRefundStatus(charge, "")
	return w.refundMadeBy(key).ID
}

// leaveSucceeded leaves a refund of 3000 that took effect.
func (w *world) leaveSucceeded(key, charge string) (refund string) {
	w.t.Helper()
	w.refund(key, charge, 3000).want("succeeded")
	return w.refundMadeBy(key).ID
}

// refundMadeBy is the one refund at Stripe that key made.
func (w *world) refundMadeBy(key string) stripesim.Refund {
	w.t.Helper()
	made := slices.DeleteFunc(w.Sim.AllRefunds(), func(r stripesim.Refund) bool { return r.IdempotencyKey != key })
	if len(made) != 1 {
		w.t.Fatalf("key %q made %d refunds, want 1", key, len(made))
	}
	return made[0]
}

// wantLedgerState reads the record without moving it on, as get_operation would.
func (w *world) wantLedgerState(key string, want idem.State) idem.Record {
	w.t.Helper()
	records, err := w.ledger.Lookup(w.t.Context(), []string{key})
	if err != nil {
		w.t.Fatal(err)
	}
	if got := records[0]; got.State != want {
		w.t.Fatalf("key %q is %q, want %q; its steps: %+v", key, got.State, want, got.Steps)
	}
	return records[0]
}

// wantStripeWrites checks how many requests other than reads have reached Stripe.
func (w *world) wantStripeWrites(want int) []stripesim.Request {
	w.t.Helper()
	writes := slices.DeleteFunc(w.Sim.Requests(), func(r stripesim.Request) bool { return r.Method == http.MethodGet })
	if len(writes) != want {
		w.t.Fatalf("Stripe was sent %d writes, want %d: %+v", len(writes), want, writes)
	}
	return writes
}

func isFence(r stripesim.Request) bool {
	return len(r.Form) == 0 && (r.Is(http.MethodPost, "/v1/charges/") || r.Is(http.MethodPost, "/v1/subscriptions/"))
}

// wantOnlyFences checks that Stripe was sent that many fences, and no other write.
func (w *world) wantOnlyFences(want int) {
	w.t.Helper()
	for _, write := range w.wantStripeWrites(want) {
		if !isFence(write) {
			w.t.Fatalf("Stripe was sent %s %s %v", write.Method, write.Path, write.Form)
		}
	}
}

// wantIncidents checks the kinds of incident that were reported, in order.
func (r *replica) wantIncidents(want ...idem.Incident) {
	r.t.Helper()
	r.locked(func() {
		if got := slices.Compact(slices.Clone(r.incidents)); !slices.Equal(got, want) {
			r.t.Errorf("the incidents are %v, want %v", got, want)
		}
	})
}

// wantCancellation checks a subscription at Stripe.
func (w *world) wantCancellation(id, status string, atPeriodEnd bool) stripesim.Subscription {
	w.t.Helper()
	s := w.Sim.Subscription(id)
	if s.Status != status || s.CancelAtPeriodEnd != atPeriodEnd {
		w.t.Fatalf("the subscription is %s with cancel_at_period_end=%t, want %s and %t", s.Status, s.CancelAtPeriodEnd, status, atPeriodEnd)
	}
	return s
}

// pollToTheEnd is get_operation, asked again if the attempt that it started
// settled the key too late for its answer, as on a slow machine.
func (w *world) pollToTheEnd(key string) reply {
	w.t.Helper()
	answer := w.getOperation(key)
	w.adapter.Wait()
	if answer.says() == "pending" {
		if r, err := w.ledger.Get(w.t.Context(), key); err == nil && !r.State.Open() {
			return w.getOperation(key)
		}
	}
	return answer
}

// refundBodyOf is a real refund whose amount is written as given.
func refundBodyOf(charge, amount, reason string) string {
	return fmt.Sprintf(`{"transaction_ref":%q,"amount":{"amount_minor":%s,"currency":"USD"},"reason":%q,"dry_run":false}`, charge, amount, reason)
}

func (r *replica) postRefundBody(key, body string) reply {
	r.t.Helper()
	return r.call("refund", http.MethodPost, "/v1/refunds", key, body)
}

// polledRefund is the answer to get_operation for a refund.
type polledRefund struct {
	Key        string `json:"idempotency_key"`
	Result     *contract.RefundResult
	Refusal    *contract.Refusal
	ReversedAt contract.Time `json:"reversed_at"`
}

// wantFailedWith checks that get_operation reports a refusal, and no result.
func (a reply) wantFailedWith(code contract.Code) {
	a.t.Helper()
	if op := as[polledRefund](a.want("failed")); op.Refusal == nil || op.Refusal.Code != code || op.Result != nil {
		a.t.Fatalf("got %s, want the refusal %s", a.Body, code)
	}
}

// wantReversedAt checks that get_operation reports a reversal.
func (a reply) wantReversedAt(at time.Time) {
	a.t.Helper()
	op := as[polledRefund](a.want("failed"))
	if op.Refusal != nil || op.Result == nil || op.Result.Status != contract.StatusSucceeded || op.ReversedAt != contract.TimeOf(at) {
		a.t.Fatalf("got %s, want the original result, reversed at %v", a.Body, at)
	}
}

// wantReplayOf checks that a is first again, byte for byte.
func (a reply) wantReplayOf(first reply) {
	a.t.Helper()
	if a.Status != first.Status || string(a.Body) != string(first.Body) {
		a.t.Fatalf("got %d %s, want %d %s again", a.Status, a.Body, first.Status, first.Body)
	}
}

func (r *replica) wantNotified(what idem.Change, key string) {
	r.t.Helper()
	if !r.notified(what, key) {
		r.t.Fatalf("change %d of key %q was not notified", what, key)
	}
}
