// Package report lists the refunds and cancellations that we made in a period.
// Refunds come from Stripe, so they outlast the ledger; cancellations come from
// the ledger, since Stripe keeps no list of them.
package report

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/ops/tasks"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

const day = 24 * time.Hour

// Config says where to read.
type Config struct {
	Ledger  *idem.Ledger
	Tasks   *tasks.Book
	Stripe  *stripeapi.Client
	Mapping mapping.Options
	// Progress, if set, is told how many of something have been read so far.
	Progress func(what string, count int)
}

// Status is where a row stands now.
type Status string

// The statuses. A cancellation has always Succeeded.
const (
	Succeeded Status = "succeeded"
	Pending   Status = "pending"
	Failed    Status = "failed"
	// Reversed is a failed refund that the ledger saw succeed first.
	Reversed Status = "reversed"
	// CameBack is a refund of an earlier period that was reversed in this one.
	CameBack Status = "came_back"
	// ByHand is a refund that staff made, and that finished a task.
	ByHand Status = "by_hand"
)

// Row is one refund or cancellation.
type Row struct {
	Time         time.Time     `json:"time"` // a refund's creation or, if it CameBack, its reversal; a cancellation's receipt
	Operation    contract.Kind `json:"operation"`
	Customer     string        `json:"customer,omitempty"`
	Charge       string        `json:"charge,omitempty"`
	Refund       string        `json:"refund,omitempty"`
	Subscription string        `json:"subscription,omitempty"`
	Order        string        `json:"order,omitempty"`
	Amount       string        `json:"amount,omitempty"` // in major units, as "34.99"
	AmountMinor  int64         `json:"amount_minor,omitempty"`
	Currency     string        `json:"currency,omitempty"`
	Reason       string        `json:"reason,omitempty"`
	Status       Status        `json:"status"`
	ReversedAt   time.Time     `json:"reversed_at,omitzero"`
	Key          string        `json:"idempotency_key"`
	Invoice      string        `json:"invoice,omitempty"`
	CreditNote   string        `json:"credit_note,omitempty"`

	// credited means that the invoice has a credit note, which may be this refund's.
	credited bool
}

// Sum is some refunds in one currency.
type Sum struct {
	Count       int    `json:"count"`
	Amount      string `json:"amount"` // in major units
	AmountMinor int64  `json:"amount_minor"`
}

// Total is one currency's refunds by status. Only Succeeded and ByHand have left the account for good.
type Total struct {
	Currency  string `json:"currency"`
	Succeeded Sum    `json:"succeeded"`
	Pending   Sum    `json:"pending"`
	Failed    Sum    `json:"failed"`
	Reversed  Sum    `json:"reversed"`
	CameBack  Sum    `json:"came_back"`
	ByHand    Sum    `json:"by_hand"`
}

// Report is a period's work.
type Report struct {
	Period   Period    `json:"-"`
	Since    time.Time `json:"since"`
	Until    time.Time `json:"until"`
	Timezone string    `json:"timezone"`

	Rows   []Row   `json:"rows"` // oldest first
	Totals []Total `json:"totals"`
	// Cancellations is how many rows are, and CancellationsSince how far back the
	// ledger holds them. That is zero if the ledger could not be read.
	Cancellations      int       `json:"cancellations"`
	CancellationsSince time.Time `json:"cancellations_since,omitzero"`
	// LedgerIncomplete means that the ledger is not known to hold all of them yet.
	LedgerIncomplete bool `json:"ledger_incomplete"`
	// Gaps says what could not be read. RefundsRead is false if that is the refunds.
	Gaps        []string `json:"gaps"`
	RefundsRead bool     `json:"refunds_read"`
}

// builder is the work of one Report.
type builder struct {
	Config
	Report
	// refunds is what the ledger knows, by the refund's id.
	refunds map[string]recorded
	gapsMu  sync.Mutex
}

// Build reads the ledger and Stripe. What it cannot read is among the Gaps.
func Build(ctx context.Context, cfg Config, p Period, now time.Time) Report {
	if cfg.Progress == nil {
		cfg.Progress = func(string, int) {}
	}
	ctx = stripeapi.WithRetries(ctx) // one failed page would cost a long listing
	b := &builder{Config: cfg, refunds: map[string]recorded{}, Report: Report{
		Period: p, Since: p.Since, Until: p.Until, Timezone: p.Zone.String(), Rows: []Row{}, Totals: []Total{}, Gaps: []string{},
	}}
	cancellations, err := b.readLedger(ctx, now)
	if err != nil {
		b.lacks("The ledger could not be read, so cancellations are missing, as are earlier refunds that came back, and a reversed refund may show as failed.")
	}
	refunds, err := b.readRefunds(ctx)
	b.RefundsRead = err == nil
	if err != nil {
		refunds = nil
		b.lacks("Stripe could not be read (" + mapping.Classify(err).Cause + "), so refunds and their totals are missing.")
	} else if err := b.nameCustomers(ctx, cancellations); err != nil {
		b.lacks("Stripe could not be read (" + mapping.Classify(err).Cause + "), so some cancellations lack their customer.")
	}

	slices.Reverse(refunds) // Stripe's order within a second is kept
	b.Rows, b.Cancellations = append(append(b.Rows, refunds...), cancellations...), len(cancellations)
	slices.SortStableFunc(b.Rows, func(x, y Row) int { return x.Time.Compare(y.Time) })
	b.Totals = totals(refunds)
	return b.Report
}

func (b *builder) lacks(gap string) {
	b.gapsMu.Lock()
	defer b.gapsMu.Unlock()
	if !slices.Contains(b.Gaps, gap) {
		b.Gaps = append(b.Gaps, gap)
	}
}

// readLedger returns the period's cancellations, and notes its refunds. A record
// is listed by its last change, which a reversal or a rebuild can put at any
// time after the period.
func (b *builder) readLedger(ctx context.Context, now time.Time) (cancellations []Row, _ error) {
	// Status fails on a Redis that takes no writes, whose records can still be read.
	status, err := b.Ledger.Status(ctx)
	b.LedgerIncomplete = err != nil || !status.Complete || status.CatchingUp
	read, oldestChange := 0, now
	for _, state := range []idem.State{idem.Pending, idem.Succeeded, idem.Reversed} {
		// A pending key is listed by its receipt, which comes before its refund.
		for r, err := range b.Ledger.Records(ctx, state, b.Since.Add(-day), now.AddDate(1, 0, 0)) {
			read++
			b.Progress("records in the ledger", read)
			if err == nil && r.UpdatedAt.Before(oldestChange) {
				oldestChange = r.UpdatedAt
			}
			switch {
			case errors.Is(err, idem.ErrUnreadable):
				b.lacks("Some records cannot be read by this release, so cancellations may be missing.")
			case err != nil:
				return nil, err
			case !r.ReceivedAt.Before(b.Until):
			case r.Request.Kind == contract.KindRefund:
				b.refunds[r.ProcessorRef] = recordedOf(r)
			case b.Period.holds(r.ReceivedAt):
				cancellations = append(cancellations, Row{
					Time: r.ReceivedAt.Truncate(time.Second).In(b.Period.Zone), Operation: contract.KindCancel,
					Customer: r.Customer, Subscription: r.Request.TargetRef, Reason: r.Request.Reason, Status: Succeeded, Key: r.Key,
				})
			}
		}
	}
	reach := now.Add(-b.Ledger.Config().Retention)
	if err == nil && !status.Complete {
		status.RebuiltAt = now // it is about to be
	} else if status.RebuiltAt.IsZero() {
		// Version 0.1.0 did not record its rebuilds. None is newer than a record.
		status.RebuiltAt = oldestChange
	}
	if restored := status.RebuiltAt.Add(-stripeapi.EventsKept); restored.After(reach) {
		reach = restored
	}
	b.CancellationsSince = reach.Truncate(time.Second).In(b.Period.Zone)
	return cancellations, nil
}

// nameCustomers costs one call for each row whose record does not know its customer.
func (b *builder) nameCustomers(ctx context.Context, cancellations []Row) error {
	for done := 0; done < len(cancellations); done += stripeapi.PageSize {
		rows := cancellations[done:min(done+stripeapi.PageSize, len(cancellations))]
		err := parallel.ForEach(ctx, rows, func(ctx context.Context, i int, row Row) error {
			if row.Customer != "" {
				return nil
			}
			s, err := stripeapi.Retrieve(ctx, b.Stripe, stripeapi.Subscription, row.Subscription)
			if err == nil && s.Customer != nil {
				rows[i].Customer = s.Customer.ID
			}
			return stripeapi.IgnoreNotFound(err)
		})
		if err != nil {
			return err
		}
		b.Progress("subscriptions at Stripe", done+len(rows))
	}
	return nil
}

func totals(refunds []Row) []Total {
	sums := map[string]map[Status]Sum{}
	for _, row := range refunds {
		if sums[row.Currency] == nil {
			sums[row.Currency] = map[Status]Sum{}
		}
		sum := sums[row.Currency][row.Status]
		sums[row.Currency][row.Status] = Sum{Count: sum.Count + 1, AmountMinor: sum.AmountMinor + row.AmountMinor}
	}
	all := []Total{}
	for currency, byStatus := range sums {
		sum := func(status Status) Sum {
			s := byStatus[status]
			s.Amount = major(contract.Money{AmountMinor: s.AmountMinor, Currency: currency})
			return s
		}
		all = append(all, Total{currency, sum(Succeeded), sum(Pending), sum(Failed), sum(Reversed), sum(CameBack), sum(ByHand)})
	}
	slices.SortFunc(all, func(a, b Total) int { return cmp.Compare(a.Currency, b.Currency) })
	return all
}
