// Package doctor examines a deployment and says how to fix what it finds. It
// changes nothing.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/explain"
)

// Level is how much a finding matters.
type Level string

// The levels. Only Fail fails a run.
const (
	OK   Level = "ok"
	Note Level = "note" // something that cannot be checked from here
	Warn Level = "warn"
	Fail Level = "fail"
)

// Finding is the result of one check.
type Finding struct {
	Level   Level  `json:"level"`
	Check   string `json:"check"`
	Message string `json:"message"`
	Fix     string `json:"mend,omitempty"`
}

// Failed reports whether any finding fails a run.
func Failed(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Level == Fail })
}

// Account checks that the API key opens the Stripe account that the ledger was built from.
func Account(ctx context.Context, machine *idem.Machine) Finding {
	switch err := machine.CheckAccount(ctx); {
	case errors.Is(err, idem.ErrWrongAccount):
		return Finding{
			Fail, "ledger", "The ledger belongs to another Stripe account: this API key cannot see its refunds and cancellations, so nothing is sent or answered",
			"Use an API key of the account that the ledger was built from. For a new account, or a sandbox whose data was deleted, set a new REDIS_PREFIX.",
		}
	case err != nil:
		return Finding{Warn, "ledger", "The ledger's Stripe account could not be checked: " + err.Error(), "Run doctor again."}
	default:
		return Finding{OK, "ledger", "The API key may use this ledger", ""}
	}
}

// Ledger reports a rebuild, a pause, and stuck keys.
func Ledger(ctx context.Context, ledger *idem.Ledger) []Finding {
	status, err := ledger.Status(ctx)
	if err == nil {
		// Reading a missing key runs the ledger's script, and needs a Redis that takes writes.
		_, err = ledger.Get(ctx, "doctor:no-such-key")
	}
	if err != nil && !errors.Is(err, idem.ErrRebuilding) {
		return []Finding{{Fail, "ledger", err.Error(), "See that this Redis takes writes, and that its user may run scripts on every Redis key under REDIS_PREFIX."}}
	}
	findings := []Finding{{OK, "ledger", "The ledger is complete", ""}}
	if status.CatchingUp {
		findings[0] = Finding{
			Warn, "ledger", "The ledger is being checked for lost writes, as after a restart of Redis or an eviction: get_operation answers 503 for an idempotency key that it lacks",
			"This takes seconds, or after repeated evictions an hour, while `stripe-provider serve` is running. If it lasts, read the watcher's lines in its log.",
		}
	} else if !status.Complete {
		findings[0] = Finding{
			Warn, "ledger", "The ledger is new or still rebuilding: get_operation answers 503 for an idempotency key that it lacks",
			"Start `stripe-provider serve`, which rebuilds it from Stripe. If that is running, read the watcher's lines in its log.",
		}
	}
	if status.Paused {
		findings = append(findings, Finding{Warn, "ledger", "Refunds and cancellations are paused", "Run `stripe-provider resume`, and unset PAUSED."})
	}
	stuck, err := ledger.InDoubt(ctx)
	if err != nil {
		return append(findings, Finding{Warn, "ledger", "The operations in doubt could not be read: " + err.Error(), "Run doctor again."})
	}
	stuck = slices.DeleteFunc(stuck, func(r idem.Record) bool { return !r.Stuck() })
	if len(stuck) > 0 {
		oldest := stuck[len(stuck)-1]
		e := explain.Operation(explain.Facts{Record: oldest, Now: ledger.Now()})
		findings = append(findings, Finding{
			Warn, "ledger", fmt.Sprintf("Operations that are stuck: %d. The oldest, %s, has been in doubt since %s. %s",
				len(stuck), oldest.Key, oldest.ReceivedAt.Format(time.RFC3339), e.Problem),
			e.NextStep + " `stripe-provider tasks list --kind stuck` shows the others.",
		})
	}
	return findings
}
