package idem

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
)

var (
	errOutage = errors.New("an outage")
	errNoSuch = contract.Errorf(contract.NotFound, "No such refund.")

	passes   = Finding{Plan: json.RawMessage(`[]`)}
	missing  = Finding{Refusal: &contract.Refusal{Code: CodeNotFound}}
	onHold   = Finding{Refusal: &contract.Refusal{Code: contract.MerchantHold}}
	rejected = Reply{Outcome: Rejected, Refusal: contract.Refusal{Code: "x_rejected"}, Err: errOutage}
	replayed = Reply{Outcome: Rejected, Replayed: true, Refusal: rejected.Refusal, Err: errOutage}
)

func effectOf(key string, status contract.Status) contract.Effect {
	return contract.Effect{Key: key, Request: refund, Ref: "re_1", Status: status, CreatedAt: contract.TimeOf(epoch)}
}

// script is an ExtendedProcessor that gives its findings and replies in order,
// and repeats the last of each. It records its calls, and what the ledger reports.
type script struct {
	*fixture
	machine *Machine

	apiKey    string
	findings  []Finding
	replies   []Reply
	refundErr error
	followUp  func(FollowUp) (FollowUp, error)
	during    func(call string)

	mu        sync.Mutex
	calls     []string
	changes   []Change
	incidents []Incident
}

func newScript(t *testing.T) *script {
	t.Helper()
	s := &script{fixture: setup(t), apiKey: "first", findings: []Finding{passes}, replies: []Reply{rejected}, during: func(string) {}}
	s.cfg.Notify = func(c Change, _ Record) {
		if c != Moved {
			s.changes = append(s.changes, c)
		}
	}
	s.cfg.OnIncident = func(i Incident) { s.incidents = append(s.incidents, i) }
	s.machine = NewMachine(s.Ledger, s)
	watch, err := s.machine.ledger.TakeWatch(t.Context(), time.Minute)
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

func (s *script) APIKeyDigest() string { return s.apiKey }

func (s *script) Look(ctx context.Context, _ string, _ contract.Mutation) (Finding, error) {
	return s.Check(ctx, Check{})
}

// Check fails on a zero Finding.
func (s *script) Check(context.Context, Check) (Finding, error) {
	found := next(s, "check", &s.findings)
	if found.Plan == nil && found.Refusal == nil && found.Effect == nil {
		return found, errOutage
	}
	return found, nil
}

func (s *script) Send(context.Context, string, contract.Mutation, json.RawMessage, func() bool) Reply {
	return next(s, "send", &s.replies)
}

func (s *script) KeysToFence(json.RawMessage) []string { return []string{"K"} }

func (s *script) Fence(context.Context, string, func() bool) Reply {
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
	_, err := s.machine.Execute(s.t.Context(), "K", refund)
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

type failingHook struct{ part string }

func (h *failingHook) fails(cmd redis.Cmder) bool {
	return h.part != "" && strings.Contains(fmt.Sprint(cmd.Args()), h.part)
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

func TestAttempt_AfterARejection(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		from      State
		thenFinds Finding
		want      State
		calls     string
	}{
		"the target has gone":                 {Claimed, missing, Refused, "check send check"},
		"in doubt, the target has gone":       {Sent, missing, Sent, "check send check"},
		"in doubt, a guard has appeared":      {Sent, onHold, Sent, "check send check"},
		"in doubt, nothing stands in the way": {Sent, passes, Sent, "check send check send check"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScript(t)
			s.add("K", tc.from)
			s.findings = []Finding{passes, tc.thenFinds}
			_ = s.execute()
			if r := s.want(tc.want, tc.calls); r.State == Refused && r.Refusal.Code != "x_rejected" {
				t.Errorf("it was refused as %s", r.Refusal.Code)
			}
		})
	}
}

func TestAttempt_FollowUpsOutliveAStateRefusalInDoubt(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.move(Record{Key: "K", FollowUps: []FollowUp{{State: FollowUpWaiting}}}, Sent, write{})
	s.findings = []Finding{{Refusal: &contract.Refusal{Code: contract.AlreadyRefunded}}}
	s.replies = []Reply{{Outcome: Executed, Effect: effectOf("K", contract.StatusPending)}}
	s.must(s.execute())
	if r := s.want(Pending, "check send"); len(r.FollowUps) != 1 {
		t.Errorf("its follow-ups are %+v", r.FollowUps)
	}
}

func TestAttempt_WaitsForTodaysTotal(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.machine.ledger.cfg.DailyLimits = map[string]int64{"USD": 3000}
	restoreWhenAsked := func() {
		s.redis.HDel(t.Context(), s.controlKey(), "complete", "total_on", "watcher_until")
		watch, err := s.machine.ledger.TakeWatch(t.Context(), time.Minute)
		s.must(err)
		go func() { <-s.RebuildWanted(); _ = watch.TrustTotal(t.Context()) }()
	}
	restoreWhenAsked()
	_, err := s.machine.DryRun(t.Context(), refund)
	s.must(err)
	restoreWhenAsked()
	_ = s.execute()
	s.want(Refused, "check check send check")

	s.redis.HDel(t.Context(), s.controlKey(), "total_on")
	_, err = s.machine.DryRun(t.Context(), contract.Mutation{Kind: contract.KindCancel})
	s.must(err)
}

func TestOtherKeyInDoubt(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("damaged", Sent)
	s.redis.HSet(t.Context(), s.recordKey("damaged"), "format", "2")
	heal := s.failing("zrevrangebyscore")
	wantError(t, s.execute(), ErrStore)
	s.want(Claimed, "check")

	// It is asked only before a send of a refund.
	_, err := s.machine.DryRun(t.Context(), contract.Mutation{Kind: contract.KindCancel})
	s.must(err)
	heal()
	s.during = func(call string) {
		if call == "send" {
			s.failing("zrevrangebyscore")
		}
	}
	_ = s.execute()
	s.want(Refused, "check check send check")
}

func TestOtherKeyInDoubt_StopsAResendThatAStateRefusalWouldNot(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("lost sight of", Sent)
	s.advance(window)
	s.add("K", Sent)
	s.findings, s.replies = []Finding{{Refusal: &contract.Refusal{Code: contract.AlreadyRefunded}}}, []Reply{replayed}
	_ = s.execute()
	if r := s.want(Refused, "check fence"); r.Refusal.Code != codeRefundPending {
		t.Errorf("it was refused as %s", r.Refusal.Code)
	}
}

func TestFence_IsStoredBeforeItLeavesAndHoldsTheLease(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	s.advance(window)
	heal := s.failing("field.fences 1")
	wantError(t, s.machine.review(t.Context(), "K"), ErrStore)
	_, err := s.machine.Resolve(t.Context(), "K")
	wantError(t, err, ErrStore)
	s.want(Sent, "check check", Stuck)
	heal()

	s.during = func(string) { s.touch() }
	s.must(s.machine.review(t.Context(), "K"))
	s.redis.HSet(t.Context(), s.recordKey("K"), "version", "first")
	_, err = s.machine.Resolve(t.Context(), "K")
	wantError(t, err, errStale)
	s.want(Sent, "check check")

	s.during = func(call string) {
		if r, _ := s.Get(t.Context(), "K"); call == "fence" && (!r.leased() || r.fences != 1) {
			t.Errorf("while fencing the record is %+v", r)
		}
	}
	s.must(s.machine.review(t.Context(), "K"))
	if s.want(Sent, "check fence fence", Stuck).leased() {
		t.Error("the lease was kept")
	}
}

func TestFence_LeavesALeasedKeyToItsWorker(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	r := s.add("K", Sent)
	s.advance(window)
	r.sentAt = s.now()
	s.move(r, Sent, write{lease: leaseTerm})
	s.must(s.machine.review(t.Context(), "K"))
	if _, err := s.machine.Resolve(t.Context(), "K"); err == nil {
		t.Error("it was resolved")
	}
	s.want(Sent, "check")
}

func TestFence_ThatMeetsAnApprovalRuleIsTheLast(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	s.advance(window)
	s.replies = []Reply{{Outcome: ApprovalRequired, Replayed: true}}
	_ = s.execute()
	s.want(Sent, "check fence", Stuck)
	_ = s.execute()
	s.want(Sent, "check", Stuck)
}

func TestFence_AfterASendThatCameFirstSaysSo(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	s.findings, s.replies = []Finding{onHold, {}, passes}, []Reply{{Outcome: KeyMismatch}}
	wantError(t, s.execute(), errSendBeatFence)
	s.want(Sent, "check fence check", Stuck)
	wantError(t, s.execute(), errSendBeatFence)
	if why := s.WhyOpen(s.want(Sent, "check", Stuck)); !strings.Contains(why, "request log") {
		t.Error(why)
	}
}

func TestStuckAndWhyOpen(t *testing.T) {
	t.Parallel()
	f, cancel := setup(t), contract.Mutation{Kind: contract.KindCancel}
	for name, tc := range map[string]struct {
		record Record
		age    time.Duration
		stuck  bool
		why    string
	}{
		"in its window":           {Record{}, window - 1, false, "same key again"},
		"halted in its window":    {Record{halted: true}, 0, true, "other parameters"},
		"awaiting approval":       {Record{halted: true, AwaitsApproval: true}, 0, true, "approval"},
		"past its window":         {Record{}, window, true, "once a fence"},
		"out of fences":           {Record{fences: maxFences}, window, true, "stays in doubt"},
		"a cancellation, early":   {Record{Request: cancel}, 0, false, "same key again"},
		"a cancellation":          {Record{Request: cancel}, window, false, "cancellation again"},
		"one that was resent":     {Record{Request: cancel, sentAt: epoch.Add(window)}, window, true, "cancellation again"},
		"one that was not polled": {Record{Request: cancel}, window + resendGrace, true, "cancellation again"},
		"one of yesterday":        {Record{Request: cancel}, keyLifetime, true, "stays in doubt"},
	} {
		r := tc.record
		r.State, r.ReceivedAt, r.readAt = Sent, epoch, epoch.Add(tc.age)
		if f.Stuck(r) != tc.stuck || !strings.Contains(f.WhyOpen(r), tc.why) {
			t.Errorf("%s: stuck %t, %s", name, f.Stuck(r), f.WhyOpen(r))
		}
		if r.State = Claimed; f.Stuck(r) {
			t.Errorf("%s: it is stuck though nothing was sent", name)
		}
	}
}

func TestReview_SettlesNothingWithoutARead(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Claimed)
	s.advance(window)
	s.findings = []Finding{{}, {Effect: new(effectOf("K", contract.StatusPending))}}
	wantError(t, s.machine.review(t.Context(), "K"), errOutage)
	s.want(Claimed, "check")
	s.must(s.machine.review(t.Context(), "K"))
	s.want(Pending, "check")

	s.refundErr = errOutage
	wantError(t, s.machine.review(t.Context(), "K"), errOutage)
	s.want(Pending, "refund")
	s.refundErr = nil
	heal := s.failing("state succeeded")
	if op, err := s.machine.Operation(t.Context(), "K"); err != nil || op.Status != contract.StatusPending {
		t.Errorf("with the news unstored, got %+v, %v", op, err)
	}
	heal()
	s.must(s.machine.review(t.Context(), "K"))
	s.must(s.machine.review(t.Context(), "K"))
	s.want(Succeeded, "refund refund")
}

func TestContinueReview_GoesOnWhereItsTimeRanOut(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	for i, state := range []State{Claimed, Sent, Sent, Sent, Sent, Pending} {
		s.add(fmt.Sprint("key ", i), state)
		s.advance(time.Duration(i%2) * time.Second) // some share a time
	}
	s.advance(keyLifetime)
	review, turns := &Review{Last: epoch, Now: s.now()}, 0
	s.findings = []Finding{{}}
	for done := false; !done && turns < 10; turns++ {
		turn, outOfTime := context.WithCancel(t.Context())
		began := len(s.calls)
		s.during = func(string) {
			if len(s.calls) == began+2 {
				outOfTime() // during its second key, which is left for the next turn
			}
		}
		done, _ = s.machine.ContinueReview(turn, review)
		outOfTime()
	}
	if turns != 6 || len(s.calls) != 11 || len(s.changes) != 4 {
		t.Errorf("six keys took %d turns and the calls %v, with the alerts %v", turns, s.calls, s.changes)
	}
}

func TestResolve_NeedsTheTarget(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	s.advance(resolveAfter)
	s.findings = []Finding{missing}
	if _, err := s.machine.Resolve(t.Context(), "K"); err == nil || !strings.Contains(err.Error(), "cannot be found") {
		t.Errorf("got %v", err)
	}
	s.want(Sent, "check")
}

func TestResume_DoesNothingWithoutTheLease(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	r := s.add("K", Claimed)
	s.redis.Del(t.Context(), s.recordKey("K"))
	if after := s.machine.resume(t.Context(), r); after.State != Claimed {
		t.Errorf("a key that was lost meanwhile is reported as %q", after.State)
	}
	s.want("", "")
}

func TestFollowUps_OfOneKeyEndApart(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	var followUps []FollowUp
	for _, invoice := range []string{"approval", "outage", "fine"} {
		followUps = append(followUps, FollowUp{Invoice: invoice, State: FollowUpWaiting})
	}
	r := s.move(Record{Key: "K", FollowUps: followUps}, Succeeded, write{lease: leaseTerm})
	s.followUp = func(f FollowUp) (FollowUp, error) {
		f.State = FollowUpDone
		return f, map[string]error{"approval": ErrAwaitsApproval, "outage": errOutage}[f.Invoice]
	}
	s.must(s.machine.RunFollowUps(t.Context()))
	r.leaseUntil = epoch
	nearlySpent, cancel := context.WithTimeout(t.Context(), sendMargin/2)
	defer cancel()
	s.must(s.machine.followUp(nearlySpent, r))
	s.want(Succeeded, "")

	s.advance(leaseTerm)
	s.must(s.machine.RunFollowUps(t.Context()))
	s.want(Succeeded, "approval outage fine", FollowUpFailing)
	if !s.redis.HExists(t.Context(), s.controlKey(), "approval:first").Val() {
		t.Error("the approval rule was forgotten")
	}
	s.advance(firstRetry)
	s.must(s.machine.RunFollowUps(t.Context()))
	r = s.want(Succeeded, "outage")

	s.advance(2 * firstRetry)
	s.during = func(string) { s.touch() }
	s.must(s.machine.RunFollowUps(t.Context()))
	s.advance(time.Hour)
	heal := s.failing(s.recordKey("K"))
	wantError(t, s.machine.RunFollowUps(t.Context()), ErrStore)
	heal()
	wantDue := func(want int64) {
		t.Helper()
		if due := s.redis.ZCard(t.Context(), s.followUpsKey()).Val(); due != want {
			t.Fatalf("%d keys have a follow-up due", due)
		}
	}
	wantDue(1)

	// The first release can reverse the refund, and leaves the index alone.
	s.redis.HSet(t.Context(), s.recordKey(r.Key), "state", string(Reversed))
	s.must(s.machine.RunFollowUps(t.Context()))
	s.want(Reversed, "outage")
	wantDue(0)
}

func TestVerifyAccount(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	for i := range 2 * samplesPerState {
		s.add(fmt.Sprint("executed ", i), Succeeded)
	}
	s.add("damaged", Succeeded)
	s.redis.HSet(t.Context(), s.recordKey("damaged"), "format", "2")
	s.apiKey = "second"
	s.machine = NewMachine(s.Ledger, s)

	heal := s.failing("zrevrangebyscore")
	wantError(t, s.execute(), ErrStore)
	heal()
	s.refundErr = contract.Errorf(contract.Unavailable, "Not now.")
	wantError(t, s.execute(), s.refundErr)
	s.want("", "refund")

	s.refundErr = errNoSuch
	wantError(t, s.execute(), ErrWrongAccount)
	wantError(t, s.execute(), ErrWrongAccount)
	s.want("", "refund refund refund")

	s.refundErr = nil
	s.advance(wrongAccountFor)
	_ = s.execute()
	s.want(Refused, "refund check send check")
}

func TestVerifyAccount_FailedReadOfASubscriptionProvesNothing(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	e := effectOf("cancelled", contract.StatusSucceeded)
	e.Request = contract.Mutation{Kind: contract.KindCancel, TargetRef: "sub_1"}
	_, err := s.Observe(t.Context(), e)
	s.must(err)
	s.findings = []Finding{{}}
	if seen, err := s.machine.ledger.seesSample(t.Context()); seen || !errors.Is(err, errOutage) {
		t.Errorf("got %t, %v", seen, err)
	}
}

func TestAddAPIKey_TakesOverOnlyALedgerInWhichNothingRan(t *testing.T) {
	t.Parallel()
	for _, state := range []State{Pending, Succeeded, Reversed} {
		s := newScript(t)
		s.apiKey = "second"
		s.machine = NewMachine(s.Ledger, s)
		// The key executes once the newcomer has found nothing to read.
		s.add("executed", state)
		s.redis.Del(t.Context(), s.recordKey("executed"))
		wantError(t, s.execute(), ErrRebuilding)
		if status, err := s.Status(t.Context()); err != nil || !status.Complete {
			t.Errorf("beside a %s key the status is %+v, %v", state, status, err)
		}
	}
}

func TestObserve_WhatShowsLostWrites(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	observe := func(key string, made time.Time) error {
		e := effectOf(key, contract.StatusSucceeded)
		e.CreatedAt = contract.TimeOf(made)
		_, err := s.Observe(t.Context(), e)
		return err
	}
	s.must(observe("Redis has not restarted", epoch))
	s.redis.HSet(t.Context(), s.controlKey(), "complete_on", "another Redis")
	s.must(observe("older than the rebuild", epoch.Add(-time.Second)))
	s.advance(31 * 24 * time.Hour)
	s.must(observe("older than a rebuild reaches", epoch))

	heal := s.failing(":never-set")
	wantError(t, observe("K", s.now()), ErrStore)
	heal()
	if len(s.incidents) != 0 {
		t.Fatalf("the incidents are %v", s.incidents)
	}
	s.must(observe("K", s.now()))

	watch, err := s.TakeWatch(t.Context(), time.Minute)
	s.must(err)
	s.must(watch.Save(t.Context(), nil, true))
	s.must(observe("listed late", s.now()))
	s.must(observe("made since", s.now().Add(time.Second)))
	if !slices.Equal(s.incidents, []Incident{WritesLost, WritesLost}) {
		t.Errorf("the incidents are %v", s.incidents)
	}
}

func TestObserve_StampThatIsNotTheRecordsOwn(t *testing.T) {
	t.Parallel()
	elsewhere := effectOf("K", contract.StatusSucceeded)
	elsewhere.Request.TargetRef, elsewhere.Ref = "ch_2", "re_2"
	otherKind, failed := effectOf("K", contract.StatusSucceeded), elsewhere
	otherKind.Request.Kind, failed.Status = contract.KindCancel, contract.StatusFailed
	waiting := []FollowUp{{State: FollowUpWaiting}}
	for name, tc := range map[string]struct {
		record  Record
		effect  contract.Effect
		want    State
		changes []Change
	}{
		"of another kind":            {Record{}, otherKind, Sent, []Change{Contradicted}},
		"that failed":                {Record{}, failed, Sent, nil},
		"while awaiting approval":    {Record{halted: true, AwaitsApproval: true}, elsewhere, Sent, []Change{Contradicted}},
		"after a fence":              {Record{halted: true, fences: 1}, elsewhere, Sent, []Change{Contradicted}},
		"after the processor's word": {Record{halted: true, FollowUps: waiting}, elsewhere, Succeeded, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScript(t)
			tc.record.Key = "K"
			s.move(tc.record, Sent, write{})
			_, err := s.Observe(t.Context(), tc.effect)
			s.must(err)
			if r := s.want(tc.want, "", tc.changes...); r.State == Succeeded && r.FollowUps != nil {
				t.Errorf("it kept the follow-ups of another request: %+v", r.FollowUps)
			}
		})
	}
}

func TestObserve_ReversalWithNoDateIsDatedNow(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Succeeded)
	failed := effectOf("K", contract.StatusFailed)
	failed.FailureReason = "declined"
	_, err := s.Observe(t.Context(), failed)
	s.must(err)
	if r := s.want(Reversed, ""); r.ReversedAt != contract.TimeOf(epoch) || r.FailureReason != "declined" {
		t.Errorf("got %+v", r)
	}
}

func TestSettledRecordKeepsNothingOfItsDoubt(t *testing.T) {
	t.Parallel()
	f := setup(t)
	r := f.move(Record{Key: "K", sendWindow: window, snapshot: "s", sentWith: "k", fences: 1, sendBeatFence: true, AwaitsApproval: true}, Sent, write{})
	f.move(r, Succeeded, write{})
	if fields := f.redis.HKeys(t.Context(), f.recordKey("K")).Val(); len(fields) != 8 {
		t.Errorf("it has the fields %q", fields)
	}

	// The first release settles a record and leaves these.
	f.redis.HSet(t.Context(), f.recordKey("K"), "awaits_approval", "1")
	if r, err := f.Get(t.Context(), "K"); err != nil || r.AwaitsApproval {
		t.Errorf("got %+v, %v", r, err)
	}
	f.redis.HSet(t.Context(), f.recordKey("K"), "follow_ups", "[")
	_, err := f.Get(t.Context(), "K")
	wantError(t, err, ErrUnreadable)
}

func TestCounts(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	for i := range 3 {
		s.add(fmt.Sprint(i), Succeeded)
		s.advance(time.Hour)
	}
	edges := []time.Time{epoch, epoch.Add(2 * time.Hour), epoch.Add(3 * time.Hour)}
	if got, err := s.Counts(t.Context(), Succeeded, edges...); err != nil || !slices.Equal(got, []int64{2, 1}) {
		t.Errorf("got %v, %v", got, err)
	}
	s.failing(":state:")
	_, err := s.Counts(t.Context(), Succeeded, edges...)
	wantError(t, err, ErrStore)
	_, err = s.Status(t.Context())
	wantError(t, err, ErrStore)
}
