package idem

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
)

var (
	errOutage = errors.New("an outage")
	errBusy   = errors.New("no room")
	errNoSuch = contract.Errorf(contract.NotFound, "No such refund.")

	passes   = Finding{Plan: json.RawMessage(`[]`)}
	missing  = Finding{Refusal: &contract.Refusal{Code: contract.TargetNotFound}}
	onHold   = Finding{Refusal: &contract.Refusal{Code: contract.MerchantHold}}
	rejected = Reply{Outcome: Rejected, Refusal: contract.Refusal{Code: "x_rejected"}, Err: errOutage}
	replayed = Reply{Outcome: Rejected, Replayed: true, Refusal: rejected.Refusal, Err: errOutage}
)

func effectOf(key string, status contract.Status) contract.Effect {
	return contract.Effect{Key: key, Request: refund, Ref: "re_1", Status: status, CreatedAt: contract.TimeOf(epoch)}
}

// script is a Processor that gives its findings and replies in order,
// and repeats the last of each. It records its calls, and what the ledger reports.
type script struct {
	*fixture
	machine *Machine

	apiKey    string
	toFence   []string
	findings  []Finding
	replies   []Reply
	refundErr error
	followUp  func(FollowUp) (FollowUp, error)
	during    func(call string)
	// room, if set, turns attempts away, and admits one that waits for each value.
	room     chan struct{}
	admitted atomic.Int64 // and not yet released

	mu        sync.Mutex
	calls     []string
	changes   []Change
	incidents []Incident
}

func newScript(t *testing.T) *script {
	t.Helper()
	s := &script{fixture: setup(t), apiKey: "first", toFence: []string{"K"}, findings: []Finding{passes}, replies: []Reply{rejected}, during: func(string) {}}
	s.cfg.Notify = func(c Change, _ Record) {
		if c != Moved {
			s.changes = append(s.changes, c)
		}
	}
	s.cfg.OnIncident = func(i Incident) { s.incidents = append(s.incidents, i) }
	s.machine = NewMachine(s.Ledger, s)
	watch, err := s.machine.TakeWatch(t.Context(), time.Minute)
	s.must(err)
	s.must(watch.Save(t.Context(), nil, true))
	watch.End(t.Context())
	return s
}

func next[T any](s *script, call string, queue *[]T) T {
	s.called(call)
	first := (*queue)[0]
	if len(*queue) > 1 {
		*queue = (*queue)[1:]
	}
	return first
}

func (s *script) called(call string) {
	s.mu.Lock()
	s.calls = append(s.calls, call)
	s.mu.Unlock()
	s.during(call)
}

func (s *script) Admit(ctx context.Context, _ contract.Kind, wait bool) (func(), error) {
	if s.room != nil && !wait {
		return nil, errBusy
	}
	if s.room != nil {
		select {
		case <-s.room:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	s.admitted.Add(1)
	return func() { s.admitted.Add(-1) }, nil
}

func (s *script) APIKeyDigest() string { return s.apiKey }

// Check fails on a zero Finding.
func (s *script) Check(context.Context, Check) (Finding, error) {
	found := next(s, "check", &s.findings)
	if found.Plan == nil && found.Refusal == nil && found.Effect == nil {
		return found, errOutage
	}
	return found, nil
}

func (s *script) Send(context.Context, string, contract.Mutation, json.RawMessage, int, func() bool) Reply {
	return next(s, "send", &s.replies)
}

func (s *script) KeysToFence(json.RawMessage) []string { return s.toFence }

func (s *script) Fence(context.Context, string, contract.Mutation, func() bool) Reply {
	return next(s, "fence", &s.replies)
}

func (s *script) Refund(context.Context, string) (contract.Effect, error) {
	s.called("refund")
	return effectOf("", contract.StatusSucceeded), s.refundErr
}

func (s *script) FollowUp(_ context.Context, _ Record, f FollowUp, _ func() bool) (FollowUp, error) {
	s.called(f.Invoice)
	return s.followUp(f)
}

// want checks K's state, and the calls and changes since the last check.
func (s *script) want(state State, calls string, changes ...Change) Record {
	s.t.Helper()
	records, err := s.Lookup(s.t.Context(), []string{"K"})
	s.must(err)
	if got := strings.Join(s.calls, " "); records[0].State != state || got != calls || !slices.Equal(slices.Compact(s.changes), changes) {
		s.t.Fatalf("K is %q after %q and the changes %v; want %q after %q and %v", records[0].State, got, s.changes, state, calls, changes)
	}
	s.calls, s.changes = nil, nil
	return records[0]
}

func (s *script) execute() error {
	_, err := s.machine.Execute(s.t.Context(), "K", refund, "")
	return err
}

// touch changes K's record, as another worker would.
func (s *script) touch() { s.redis.HSet(s.t.Context(), s.recordKey("K"), "version", "another") }

// failing makes each Redis command fail whose text holds part, until it is called.
func (s *script) failing(part string) (heal func()) {
	hook := &failingHook{part: part}
	s.redis.AddHook(hook)
	return func() { hook.part = "" }
}

// before runs do ahead of each Redis command whose text holds part.
func (s *script) before(part string, do func()) {
	s.redis.AddHook(&failingHook{part: part, do: do})
}

type failingHook struct {
	part string
	do   func()
}

func (h *failingHook) fails(cmd redis.Cmder) bool {
	matches := h.part != "" && strings.Contains(fmt.Sprint(cmd.Args()), h.part)
	if matches && h.do != nil {
		h.do()
		return false
	}
	return matches
}

func (h *failingHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h *failingHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if h.fails(cmd) {
			return errOutage
		}
		return next(ctx, cmd)
	}
}

func (h *failingHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if slices.ContainsFunc(cmds, h.fails) {
			return errOutage
		}
		return next(ctx, cmds)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}
