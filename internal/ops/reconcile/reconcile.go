// Package reconcile compares what Chargeless believes, what the ledger answered
// and what Stripe did. It only ever reads from Stripe.
package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/stamps"
)

// inFlight is how long the three may differ because work is under way.
const inFlight = time.Minute

// Config says what to compare.
type Config struct {
	Stripe  *stripeapi.Client
	Machine *idem.Machine // for its ledger, and for a repair
	Inbox   *inbox.Inbox
	Notes   *audit.Log

	Since, Now time.Time
	// ConnectionID is ours among Chargeless's payment connections. Without it,
	// an action is ours if its target looks like one of Stripe's ids.
	ConnectionID string
	// Repair brings the ledger into line with Stripe's stamps where it can.
	Repair bool
	// Progress, if set, is called with how many of something have been read so far.
	Progress func(what string, count int)
}

// Run compares everything since cfg.Since, and every open key of any age. It
// fails rather than give a partial report.
func Run(ctx context.Context, cfg Config) (Report, error) {
	if cfg.Progress == nil {
		cfg.Progress = func(string, int) {}
	}
	ctx = stripeapi.WithRetries(ctx)
	j, err := gather(ctx, cfg)
	if err != nil {
		return Report{}, err
	}
	r := Report{
		Since: cfg.Since.UTC(), At: cfg.Now.UTC(), Findings: []Finding{}, Totals: []Total{},
		Actions: j.actions, Skipped: len(j.skipped), Records: j.records, Stamps: j.stamps,
	}
	for _, w := range j.all {
		verdicts, err := cfg.check(ctx, w)
		if err != nil {
			return Report{}, err
		}
		r.add(w, verdicts...)
		r.count(w)
	}
	for _, a := range j.skipped {
		if ours := j.byRef[a.ProviderOperationID]; a.ProviderOperationID != "" && len(ours) > 0 && len(ours[0].actions) == 0 {
			r.add(ours[0], otherConnection.because("Its event names the connection %q.", a.ConnectionID))
		}
	}

	order := []Severity{Drift, Repaired, Notice}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int {
		return cmp.Or(slices.Index(order, a.Severity)-slices.Index(order, b.Severity), cmp.Compare(a.Kind, b.Kind))
	})
	slices.SortFunc(r.Totals, func(a, b Total) int { return cmp.Compare(a.Currency, b.Currency) })
	return r, nil
}

// check returns what there is to report of w, after any repair.
func (c Config) check(ctx context.Context, w *work) ([]verdict, error) {
	if err := c.rereadIfInconsistent(ctx, w); err != nil {
		return nil, err
	}
	record, err := c.checkRecord(ctx, w)
	if err != nil {
		return nil, err
	}
	timing := c.compareTime(w)
	if timing.kind == lateSuccess {
		noted, err := c.Notes.AcknowledgedSince(ctx, w.record.Key, w.record.UpdatedAt)
		if err != nil {
			return nil, err
		}
		if noted {
			timing = verdict{}
		}
	}
	return []verdict{record, c.compareActions(w), c.comparePayment(w), timing}, nil
}

// rereadIfInconsistent reads w again if the parties seem to disagree on it. A run
// reads them minutes apart, and a refund can settle in between.
func (c Config) rereadIfInconsistent(ctx context.Context, w *work) error {
	verdicts := []verdict{c.compareRecord(w), c.compareActions(w), c.comparePayment(w), c.compareTime(w)}
	if !slices.ContainsFunc(verdicts, func(v verdict) bool { return v.severity == Drift || v.kind == returned }) {
		return nil
	}
	// The ledger follows Stripe, so read first it cannot seem to be ahead.
	if key := w.key(); key != "" {
		records, err := c.Machine.Ledger().Lookup(ctx, []string{key})
		if err != nil {
			return err
		}
		// Stripe cannot explain a missing record, and after a wipe all are missing.
		w.record = records[0]
		if w.record.State == "" {
			return nil
		}
	}
	if w.kind != contract.KindRefund || w.effect == nil {
		return nil
	}
	e, err := stamps.Refund(ctx, c.Stripe, w.ref)
	if err != nil {
		return fmt.Errorf("reading Stripe: %w", err)
	}
	w.effect = &e
	return nil
}

// checkRecord is compareRecord, with the repair if one is asked for and can help.
func (c Config) checkRecord(ctx context.Context, w *work) (verdict, error) {
	found := c.compareRecord(w)
	if !c.Repair || !slices.Contains([]kind{missingRecord, staleRecord, justSettled}, found.kind) {
		return found, nil
	}
	e := *w.effect
	e.Key = w.key() // the record's, if the stamp has been edited away
	repaired, err := c.Machine.Observe(ctx, e)
	if err != nil {
		return found, err
	}
	w.record = repaired[0]
	if still := c.compareRecord(w); still != (verdict{}) {
		return still, nil
	}
	found.severity, found.nextStep = Repaired, "The record is now "+string(w.record.State)+". See any notice about the same key."
	return found, nil
}

// add adds each verdict that finds something, with all of w's ids.
func (r *Report) add(w *work, verdicts ...verdict) {
	f, asked := Finding{Key: w.key()}, w.record.Request
	if w.effect != nil {
		asked = w.effect.Request
	}
	f.TargetRef = asked.TargetRef
	if asked.Amount.AmountMinor > 0 {
		f.Amount = &asked.Amount
	}
	if len(w.actions) > 0 {
		a := w.actions[0]
		f.ActionID, f.CaseNumber, f.TargetRef, f.Amount = a.ID, a.CaseNumber, a.ProviderID, cmp.Or(a.Amount, f.Amount)
	}
	if w.kind == contract.KindRefund {
		f.RefundRef = w.ref
	}
	for _, v := range verdicts {
		if v == (verdict{}) {
			continue
		}
		f.Severity, f.Kind, f.Detail, f.NextStep = v.severity, v.name, v.detail, cmp.Or(v.nextStep, r.nextStep(w))
		r.Findings = append(r.Findings, f)
		if v.severity == Drift {
			r.Drift++
		}
	}
}

// nextStep is explain's, for a finding about the operation itself. A run reads one
// refund and not its charge, so the step never says to pay.
func (r *Report) nextStep(w *work) string {
	facts := explain.Facts{Record: w.record, Now: r.At}
	switch {
	case w.atStripe(contract.StatusPending) && w.recorded(idem.Succeeded):
		facts.Past.AwaitsCustomer = true
	case w.record.State == "", w.recorded(idem.Succeeded), w.atStripe(contract.StatusFailed) && w.recorded(idem.Pending):
		return explain.CheckBeforePaying // the ledger has not heard of the failure
	}
	return explain.Operation(facts).NextStep
}

// count adds a refund to each party's total, or to none: the day that Stripe
// made it decides, so that the columns cover the same refunds.
func (r *Report) count(w *work) {
	if w.kind != contract.KindRefund || w.effect != nil && w.effect.CreatedAt < contract.TimeOf(r.Since) {
		return
	}
	total := func(amount contract.Money) *Total {
		i := slices.IndexFunc(r.Totals, func(t Total) bool { return t.Currency == amount.Currency })
		if i < 0 {
			i, r.Totals = len(r.Totals), append(r.Totals, Total{Currency: amount.Currency})
		}
		return &r.Totals[i]
	}
	for _, a := range w.actions {
		if a.Amount != nil && a.ReversedAt.IsZero() {
			total(*a.Amount).Chargeless += a.Amount.AmountMinor
		}
	}
	if amount := w.record.Request.Amount; w.recorded(idem.Succeeded) {
		total(amount).Ledger += amount.AmountMinor
	}
	switch {
	case w.atStripe(contract.StatusSucceeded):
		total(w.effect.Request.Amount).Stripe += w.effect.Request.Amount.AmountMinor
	case w.atStripe(contract.StatusPending):
		total(w.effect.Request.Amount).Pending += w.effect.Request.Amount.AmountMinor
	}
}
