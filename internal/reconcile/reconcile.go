// Package reconcile compares what Chargeless believes, what the ledger answered
// and what Stripe did. It only ever reads from Stripe.
package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
	"stripe-provider/stripeadapter"
)

const (
	// askingSpan is how long Chargeless polls before it gives a case to a person.
	askingSpan = 24 * time.Hour
	// inFlight is how long the three may differ because work is under way.
	inFlight = time.Minute
)

// Config says what to compare.
type Config struct {
	Account *stripeadapter.Account
	Ledger  *idem.Ledger
	Inbox   *inbox.Inbox

	Since, Now time.Time
	// ConnectionID is ours among Chargeless's payment connections. Without it,
	// an action is ours if its target looks like one of Stripe's ids.
	ConnectionID string
	SendWindow   time.Duration
	Retention    time.Duration
	// Repair brings the ledger into line with Stripe's stamps where it can.
	Repair bool
	// Progress, if set, is told how many of something have been read so far.
	Progress func(what string, count int)
}

// run is one reconciliation. Each party is read after the one that hears later,
// so that nothing which happens during the run looks like drift.
type run struct {
	Config
	report Report
	totals map[string]*Total

	actions []inbox.Action
	// Both are by the refund's id or, for cancellations, by the subscription's.
	stamps  map[string]idem.Effect
	records map[string]idem.Record
	// announced holds the same ids, of the work that an event told of.
	announced map[string]bool
}

// Run compares everything since cfg.Since, and every open key of any age. It
// fails rather than give a partial report.
func Run(ctx context.Context, cfg Config) (Report, error) {
	if cfg.Progress == nil {
		cfg.Progress = func(string, int) {}
	}
	r := &run{
		Config: cfg, report: Report{Since: cfg.Since.UTC(), At: cfg.Now.UTC(), Findings: []Finding{}, Totals: []Total{}},
		totals: map[string]*Total{}, stamps: map[string]idem.Effect{}, records: map[string]idem.Record{}, announced: map[string]bool{},
	}
	for _, step := range []func(context.Context) error{r.readActions, r.checkStamps, r.checkActions, r.checkRecords} {
		if err := step(ctx); err != nil {
			return Report{}, err
		}
	}

	order := []Severity{Drift, Repaired, Notice}
	slices.SortStableFunc(r.report.Findings, func(a, b Finding) int {
		return cmp.Or(slices.Index(order, a.Severity)-slices.Index(order, b.Severity), cmp.Compare(a.Kind, b.Kind))
	})
	for _, currency := range slices.Sorted(maps.Keys(r.totals)) {
		r.report.Totals = append(r.report.Totals, *r.totals[currency])
	}
	return r.report, nil
}

// find adds a finding about subject, which holds its ids.
func (r *run) find(k kind, subject Finding, format string, args ...any) {
	subject.Severity, subject.Kind, subject.NextStep = k.severity, k.name, k.nextStep
	subject.Detail = fmt.Sprintf(format, args...)
	r.report.Findings = append(r.report.Findings, subject)
	if k.severity == Drift {
		r.report.Drift++
	}
}

func about(key string, request contract.Mutation, ref string) Finding {
	f := Finding{Key: key, TargetRef: request.TargetRef}
	if request.Kind == contract.KindRefund {
		f.RefundRef, f.Amount = ref, &request.Amount
	}
	return f
}

func (r *run) total(currency string) *Total {
	if r.totals[currency] == nil {
		r.totals[currency] = &Total{Currency: currency}
	}
	return r.totals[currency]
}

func missing(err error) bool {
	e, ok := errors.AsType[*contract.Error](err)
	return ok && e.Code == contract.NotFound
}
