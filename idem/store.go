package idem

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed" // for the scripts
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
)

var (
	//go:embed prelude.lua
	preludeLua string
	//go:embed put.lua
	putLua string

	putScript = ledgerScript(putLua)
)

func ledgerScript(body string) *redis.Script {
	return redis.NewScript(preludeLua + "return run(function()\n" + body + "\nend)")
}

// storeTimeout bounds one call to Redis, the client's retries included.
const storeTimeout = 2500 * time.Millisecond

// The reasons why a write did not apply.
var (
	errStale     = errors.New("another worker changed the record")
	errLate      = errors.New("the send window has closed")
	errPaused    = errors.New("refunds and cancellations are paused")
	errLimit     = errors.New("the daily limit is reached")
	errApprovals = errors.New("approval rules apply to the API key, so an earlier send may be waiting for approval")
)

// write is how to store a record.
type write struct {
	lease time.Duration // to take; zero releases, and keepLease leaves it as it is
	// sendWithin, unless zero, makes the write depend on the key being younger
	// than that, and on the daily limit.
	sendWithin time.Duration
	// unlessPaused and unlessApprovals make it fail during a pause, and once the
	// API key has met an approval rule.
	unlessPaused, unlessApprovals bool
	// metApproval records that the API key has met an approval rule.
	metApproval bool
	// happened dates work that was done before the ledger knew of it.
	happened contract.Time
}

const keepLease = -time.Millisecond

// putIfUnchanged stores next, a changed copy of prev, unless someone has
// written since prev was read. Unless Redis fails, it returns what is stored.
// Every change of a key's state goes through it.
func (m *Machine) putIfUnchanged(ctx context.Context, prev, next Record, w write) (Record, error) {
	l := m.ledger
	// A counter would repeat after a loss of data, and let a stale worker write.
	next.version = rand.Text()
	doc, err := encode(next)
	if err != nil || !next.consistent() {
		return prev, fmt.Errorf("idem: refusing to store an inconsistent %s record", next.State)
	}
	amount := next.Request.Amount
	delay, waiting := next.followUpDelay()
	args := []any{
		"key", next.Key, "expected_version", prev.version, "version", next.version,
		"format", format, "state", string(next.State), "document", doc,
		"currency", amount.Currency, "amount", amount.AmountMinor,
		"lease", w.lease.Milliseconds(), "retention", l.cfg.Retention.Milliseconds(),
		"happened", digitsIf(w.happened != 0, w.happened.UTC().UnixMilli()),
		"window", digitsIf(w.sendWithin > 0, w.sendWithin.Milliseconds()),
		"limit", digitsIf(w.sendWithin > 0 && l.cfg.DailyLimits != nil, l.cfg.DailyLimits[amount.Currency]),
		"paused", l.cfg.Paused, "unless_paused", w.unlessPaused,
		"met_approval", w.metApproval, "unless_approvals", w.unlessApprovals,
		"look_back", lookBack.Milliseconds(), "polling_period", contract.PollingPeriod.Milliseconds(),
		"doubt_entry", doubtEntry(cmp.Or(prev.Request.TargetRef, next.Request.TargetRef), next.Key),
		"follow_up_in", digitsIf(waiting, delay.Milliseconds()),
	}
	for _, field := range optionalFields(next) {
		args = append(args, "field."+field.name, field.value)
	}
	stored, _, err := l.runPut(ctx, m.runVerified, next.Key, args...)
	if err == nil && next.State != prev.State {
		l.cfg.Notify(Moved, stored)
	}
	return stored, err
}

// runPut runs put.lua, which changes no record unless it is given a version. With no
// record, complete says whether that proves that the key never executed.
func (l *Ledger) runPut(ctx context.Context, run runner, key string, args ...any) (r Record, complete bool, err error) {
	keys := []string{l.controlKey(), l.recordKey(key), l.totalsKey(), l.followUpsKey()}
	for _, s := range States() {
		keys = append(keys, l.indexKey(s))
	}
	keys = append(keys, l.unknownKey(key), l.doubtsKey())
	reply, err := run(ctx, putScript, keys, args...)
	if err != nil {
		return Record{Key: key}, false, err
	}
	verdict, now, trust := reply[0], reply[1], reply[2]
	if r, err = l.read(key, fieldsOf(reply[3:]), millis(now)); err != nil {
		return r, false, err
	}
	return r, trust == trustComplete, verdictError(verdict)
}

func verdictError(verdict string) error {
	switch verdict {
	case "ok":
		return nil
	case "late":
		return errLate
	case "paused":
		return errPaused
	case "limit":
		return errLimit
	case "approvals":
		return errApprovals
	case "incomplete":
		return ErrRebuilding
	default:
		return errStale
	}
}

// A runner runs a script that begins with prelude.lua.
type runner func(ctx context.Context, script *redis.Script, keys []string, args ...any) ([]string, error)

// run is the runner for what needs no API key.
func (l *Ledger) run(ctx context.Context, script *redis.Script, keys []string, args ...any) ([]string, error) {
	return l.runAs(ctx, "", script, keys, args)
}

// runVerified is the runner that does nothing until the API key has shown that it opens
// the ledger's account.
func (m *Machine) runVerified(ctx context.Context, script *redis.Script, keys []string, args ...any) ([]string, error) {
	for verified := false; ; verified = true {
		reply, err := m.ledger.runAs(ctx, m.apiKey, script, keys, args)
		switch {
		case err != nil || reply[0] != "unverified":
			return reply, err
		case verified: // and at once another API key took the empty ledger over
			return nil, ErrRebuilding
		}
		if err := m.verifyAccount(ctx); err != nil {
			return nil, err
		}
	}
}

func (l *Ledger) runAs(ctx context.Context, apiKey string, script *redis.Script, keys []string, args []any) ([]string, error) {
	ctx, cancel := withStoreTimeout(ctx)
	defer cancel()
	clock := digitsIf(l.cfg.Now != nil, l.Now().UnixMilli())
	sawPause := l.sawPause.Load()
	reply, err := script.Run(ctx, l.cfg.Redis, keys, append([]any{clock, "api_key", apiKey, "saw_pause", sawPause}, args...)...).StringSlice()
	if err != nil {
		return nil, storeError(ctx, err)
	}
	last := len(reply) - 1
	pausedAt, _ := strconv.ParseInt(reply[last], 10, 64) // 0 if there is no pause
	l.sawPause.CompareAndSwap(sawPause, pausedAt)        // unless a later reply has come first
	return reply[:last], nil
}

var errSlowStore = errors.New("the ledger took too long")

func withStoreTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, storeTimeout, errSlowStore)
}

// outOfTime is an ErrStore that is no fault of Redis's.
type outOfTime struct{}

func (outOfTime) Error() string   { return ErrOutOfTime.Error() }
func (outOfTime) Unwrap() []error { return []error{ErrOutOfTime, ErrStore} }

// storeError is for a call that was made under ctx.
func storeError(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil && !errors.Is(context.Cause(ctx), errSlowStore):
		return outOfTime{}
	default:
		return fmt.Errorf("%w: %w", ErrStore, err)
	}
}

// fieldsOf reads HGETALL's pairs of a name and a value.
func fieldsOf(pairs []string) map[string]string {
	fields := make(map[string]string, len(pairs)/2)
	for i := 0; i+1 < len(pairs); i += 2 {
		fields[pairs[i]] = pairs[i+1]
	}
	return fields
}

// digitsIf writes a number that may be absent, as the scripts take it.
func digitsIf(present bool, n int64) string {
	if !present {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

// millis reads a time that we stored. One that is absent is the zero time.
func millis(digits string) time.Time {
	ms, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}
