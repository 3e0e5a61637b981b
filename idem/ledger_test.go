package idem

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
	"stripe-provider/internal/testkit"
	"stripe-provider/internal/testkit/redistest"
)

const (
	window    = 15 * time.Minute
	retention = 90 * 24 * time.Hour
)

var (
	epoch  = testkit.Epoch
	refund = contract.Mutation{
		Kind: contract.KindRefund, TargetRef: "ch_1", Amount: contract.Money{AmountMinor: 3000, Currency: "USD"}, Reason: "duplicate",
	}
	cancellation = contract.Mutation{Kind: contract.KindCancel, TargetRef: "sub_1"}
)

// fixture is a ledger on a Redis of its own, with a clock that stands still.
type fixture struct {
	*Ledger
	*Machine // of a processor with no API key, so it checks no account
	t        *testing.T
	server   *redistest.Server
	redis    redis.UniversalClient
	clock    testkit.Clock
}

func setup(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, server: redistest.Start(t)}
	f.redis = f.server.Client()
	f.Ledger = NewLedger(Config{
		Redis: f.redis, Namespace: "{test}", SendWindow: window, Retention: retention,
		Now: f.clock.Now,
	})
	f.Machine = NewMachine(f.Ledger, stubProcessor{})
	return f
}

func (f *fixture) advance(d time.Duration) { f.clock.Advance(d) }

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// move stores r in state, with whatever that state needs.
func (f *fixture) move(r Record, state State, w write) Record {
	f.t.Helper()
	next := r
	next.Request, next.plan = refund, json.RawMessage(`[]`)
	next = next.moved(state, f.Now(), "", "")
	switch {
	case state == Refused:
		next.Refusal = &refusalLate
	case !state.runnable():
		next.ProcessorRef = "re_1"
	}
	stored, err := f.putIfUnchanged(f.t.Context(), r, next, w)
	f.must(err)
	return stored
}

func (f *fixture) add(key string, state State) Record {
	f.t.Helper()
	return f.move(Record{Key: key}, state, write{})
}

func TestPutIfUnchanged_StaleWriterGetsWhatIsStored(t *testing.T) {
	t.Parallel()
	f := setup(t)
	claimed := f.add("K", Claimed)
	f.move(claimed, Sent, write{})

	for _, prev := range []Record{{Key: "K"}, claimed} {
		got, err := f.putIfUnchanged(t.Context(), prev, claimed.refused(refusalLate, epoch, ""), write{})
		if !errors.Is(err, errStale) || got.State != Sent {
			t.Errorf("from %q: got %s, %v", prev.State, got.State, err)
		}
	}
}

func TestPutIfUnchanged_VersionDoesNotRepeatAfterAWipe(t *testing.T) {
	t.Parallel()
	f := setup(t)
	before := f.add("K", Claimed)
	f.must(f.redis.FlushAll(t.Context()).Err())
	f.add("K", Claimed)

	if _, err := f.putIfUnchanged(t.Context(), before, before, write{}); !errors.Is(err, errStale) {
		t.Errorf("a worker from before the wipe got %v", err)
	}
}

func TestPutIfUnchanged_StoresNothingInconsistent(t *testing.T) {
	t.Parallel()
	f := setup(t)
	for _, state := range []State{"", Sent, Pending, Succeeded, Refused, Reversed} {
		if _, err := f.putIfUnchanged(t.Context(), Record{Key: "K"}, Record{Key: "K", Request: refund, State: state}, write{}); err == nil {
			t.Errorf("a bare %q record was accepted", state)
		}
	}
	if keys := f.redis.Keys(t.Context(), "*").Val(); len(keys) != 0 {
		t.Errorf("Redis holds %q", keys)
	}
}

func TestPutIfUnchanged_WindowCountsFromFirstReceipt(t *testing.T) {
	t.Parallel()
	f := setup(t)
	r := f.add("K", Claimed)
	f.advance(window - time.Millisecond)
	r = f.move(r, Sent, write{sendWithin: window})

	f.advance(time.Millisecond)
	if _, err := f.putIfUnchanged(t.Context(), r, r, write{sendWithin: window}); !errors.Is(err, errLate) {
		t.Errorf("a send at the window's end got %v", err)
	}
}

func TestPutIfUnchanged_UsesRedisClockByDefault(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.cfg.Now = nil
	before := f.redis.Time(t.Context()).Val().Truncate(time.Millisecond)
	r := f.move(Record{Key: "K"}, Claimed, write{lease: leaseTerm})
	after := f.redis.Time(t.Context()).Val()

	if r.ReceivedAt.Before(before) || r.ReceivedAt.After(after) || r.leaseUntil.Sub(r.ReceivedAt) != leaseTerm {
		t.Errorf("received at %v and leased until %v, between %v and %v", r.ReceivedAt, r.leaseUntil, before, after)
	}
}

func TestRetention_OnlySettledRecordsExpire(t *testing.T) {
	t.Parallel()
	f := setup(t)
	ttl := func(key string) time.Duration { return f.redis.PTTL(t.Context(), key).Val() }
	for _, state := range States() {
		f.add(string(state), state)
		got := ttl(f.recordKey(string(state)))
		if state.Open() && got != -1 || !state.Open() && got.Round(time.Hour) != retention {
			t.Errorf("a %s record has the TTL %v", state, got)
		}
	}

	// Retention counts from the last change.
	r := f.add("K", Succeeded)
	f.must(f.redis.Expire(t.Context(), f.recordKey("K"), time.Hour).Err())
	f.move(r, Reversed, write{})
	if got := ttl(f.recordKey("K")); got.Round(time.Hour) != retention {
		t.Errorf("after a reversal the TTL is %v", got)
	}
}

func TestRetention_IndexesDropWhatHasExpired(t *testing.T) {
	t.Parallel()
	f := setup(t)
	for _, state := range []State{Pending, Succeeded} {
		f.add("old "+string(state), state)
		f.advance(retention + time.Millisecond)
		f.add("new "+string(state), state)
	}
	for state, want := range map[State]int64{Pending: 2, Succeeded: 1} {
		if got := f.redis.ZCard(t.Context(), f.indexKey(state)).Val(); got != want {
			t.Errorf("the %s index has %d keys, want %d", state, got, want)
		}
	}
}

func TestRetention_ExpiredRecordIsNotRestoredByARead(t *testing.T) {
	t.Parallel()
	f := setup(t)
	effect := func(key string, age time.Duration) contract.Effect {
		return contract.Effect{Key: key, Request: refund, Ref: "re_" + key, Status: contract.StatusSucceeded, CreatedAt: contract.TimeOf(epoch.Add(-age))}
	}
	records, err := f.Observe(t.Context(), effect("old", retention+time.Second), effect("recent", retention))
	f.must(err)
	if records[0].State != "" || records[1].State != Succeeded || !records[1].ReceivedAt.Equal(epoch.Add(-retention)) {
		t.Errorf("got %+v", records)
	}
}

func TestLedger_RedisDownIsNeverAnEmptyAnswer(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.server.Kill()
	ctx := t.Context()
	errOf := func(_ any, err error) error { return err }
	errs := map[string]error{
		"Get": errOf(f.Get(ctx, "K")), "Lookup": errOf(f.Lookup(ctx, []string{"K"})), "Status": errOf(f.Status(ctx)),
		"Observe": errOf(f.Observe(ctx, contract.Effect{Key: "K"})), "TakeWatch": errOf(f.TakeWatch(ctx, time.Minute)),
		"SetPaused": f.SetPaused(ctx, true), "Records": nil,
	}
	for _, err := range f.Records(ctx, Sent, epoch, epoch) {
		errs["Records"] = err
	}
	for name, err := range errs {
		if !errors.Is(err, ErrStore) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestRecord_LongHistoryKeepsItsTwoEnds(t *testing.T) {
	t.Parallel()
	var r Record
	for i := range 100 {
		r = r.moved(Sent, epoch.Add(time.Duration(i)*time.Second), "", "")
	}
	if first, last := r.Steps[0].At, r.Steps[len(r.Steps)-1].At; len(r.Steps) != maxSteps || !first.Equal(epoch) || last.Sub(first) != 99*time.Second {
		t.Errorf("got %+v", r.Steps)
	}
}

func TestNewLedger_KeepsRecordsForTheRetentionGiven(t *testing.T) {
	t.Parallel()
	f := setup(t)
	f.Machine = NewMachine(NewLedger(Config{Redis: f.redis, Namespace: "{test}", Retention: 2 * retention}), stubProcessor{})
	f.add("K", Refused)
	if ttl := f.redis.TTL(t.Context(), f.recordKey("K")).Val(); ttl <= retention {
		t.Errorf("it expires in %v", ttl)
	}
}
