package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/reconcile"
	"stripe-provider/internal/ops/tasks"
)

const (
	chartDays = 30
	// RefusalSample is how many of the newest refusals an Overview counts.
	RefusalSample = 500
	shownTasks    = 8
)

// Overview is the ledger at a glance.
type Overview struct {
	Status idem.Status
	// NoWrites means that Redis answers reads only. Status is then not known.
	NoWrites bool
	Blockers Blockers
	// OverLimit is how many refunds the daily limit has refused today.
	OverLimit int

	Tasks tasks.Summary
	// Reconciled is the last reconciliation.
	Reconciled reconcile.Summary
	// OpenTickets are with the merchant's team; PaymentAlerts are unresolved.
	OpenTickets, PaymentAlerts int64

	Today    []DailyTotal
	Days     []Day // oldest first, ending today
	Refusals []RefusalCount
	Refused  int // how many were counted
	Actions  []audit.Entry
}

// DailyTotal is what counts against a currency's daily limit.
type DailyTotal struct {
	Refunded contract.Money
	Limit    *contract.Money // nil if there is none
}

// Spent reports whether the limit allows no more today.
func (t DailyTotal) Spent() bool {
	return t.Limit != nil && t.Refunded.AmountMinor > 0 && t.Refunded.AmountMinor >= t.Limit.AmountMinor
}

// Day is the outcomes of one UTC day.
type Day struct {
	Start                        time.Time
	Succeeded, Refused, Reversed int64
}

// RefusalCount is how often one cause was given.
type RefusalCount struct {
	Code  contract.Code
	Count int
	explain.Advice
}

// Overview reads only Redis.
func (f *Finder) Overview(ctx context.Context) (o Overview, err error) {
	refused, _, err := f.List(ctx, Filter{States: []idem.State{idem.Refused}, Limit: RefusalSample})
	if err != nil && !errors.Is(err, idem.ErrUnreadable) {
		return o, err
	}
	o.Status, err = f.ledger.Status(ctx)
	o.NoWrites = err != nil // or Redis has just gone, and the next read fails
	o.Refusals, o.Refused = countRefusals(refused), len(refused)
	for _, r := range refused {
		if r.Refusal.Code == contract.DailyLimit && dayNumber(r.UpdatedAt) == dayNumber(f.Now()) {
			o.OverLimit++
		}
	}
	if o.Blockers, err = f.blockers(ctx); err != nil {
		return o, err
	}
	if o.Tasks, err = f.cfg.Tasks.Summarize(ctx, shownTasks); err != nil {
		return o, err
	}
	if o.Reconciled, err = reconcile.LastRun(ctx, f.redis, f.ledgerCfg.Namespace); err != nil {
		return o, err
	}
	if o.OpenTickets, o.PaymentAlerts, err = f.inbox.OpenCounts(ctx); err != nil {
		return o, err
	}
	if o.Today, err = f.today(ctx); err != nil {
		return o, err
	}
	if o.Days, err = f.days(ctx); err != nil {
		return o, err
	}
	o.Actions, err = f.actions.Recent(ctx, 5)
	return o, err
}

func countRefusals(refused []idem.Record) (commonest []RefusalCount) {
	for _, r := range refused {
		advice := explain.AdviceOf(r)
		i := slices.IndexFunc(commonest, func(c RefusalCount) bool { return c.Code == r.Refusal.Code && c.Advice == advice })
		if i < 0 {
			i, commonest = len(commonest), append(commonest, RefusalCount{Code: r.Refusal.Code, Advice: advice})
		}
		commonest[i].Count++
	}
	slices.SortStableFunc(commonest, func(a, b RefusalCount) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Code, b.Code)) })
	return commonest
}

func (f *Finder) today(ctx context.Context) ([]DailyTotal, error) {
	refunded, err := f.ledger.RefundedToday(ctx)
	limits := f.ledgerCfg.DailyLimits
	currencies := slices.AppendSeq(slices.Collect(maps.Keys(refunded)), maps.Keys(limits))
	slices.Sort(currencies)
	var totals []DailyTotal
	for _, currency := range slices.Compact(currencies) {
		total := DailyTotal{Refunded: contract.Money{AmountMinor: refunded[currency], Currency: currency}}
		if limits != nil {
			total.Limit = &contract.Money{AmountMinor: limits[currency], Currency: currency}
		}
		totals = append(totals, total)
	}
	return totals, err
}

func dayNumber(t time.Time) int64 { return t.Unix() / int64(day.Seconds()) }

// restoredCount names the count that r belongs to if the ledger lists it under
// the day of a rebuild, and it succeeded on an earlier one. The index keeps those
// counts, so that the chart can put each success back on its own day.
func restoredCount(r idem.Record) string {
	listed, happened := dayNumber(r.UpdatedAt), dayNumber(r.ReceivedAt)
	if r.State != idem.Succeeded || len(r.Steps) == 0 || r.Steps[0].State != idem.Succeeded || listed == happened {
		return ""
	}
	return fmt.Sprint(listed, happened)
}

func (f *Finder) days(ctx context.Context) ([]Day, error) {
	first := f.Now().Truncate(day).Add(-(chartDays - 1) * day)
	edges := make([]time.Time, chartDays+1)
	for i := range edges {
		edges[i] = first.Add(time.Duration(i) * day)
	}
	counts := map[idem.State][]int64{}
	for _, state := range []idem.State{idem.Succeeded, idem.Refused, idem.Reversed} {
		var err error
		if counts[state], err = f.ledger.Counts(ctx, state, edges...); err != nil {
			return nil, err
		}
	}
	restored, err := f.redis.HGetAll(ctx, f.restoredKey()).Result()
	if err != nil {
		return nil, err
	}
	moved := map[int64]int64{}
	for name, count := range restored {
		var listed, happened int64
		if _, err := fmt.Sscan(name, &listed, &happened); err == nil {
			n, _ := strconv.ParseInt(count, 10, 64)
			moved[listed] -= n
			moved[happened] += n
		}
	}
	days := make([]Day, chartDays)
	for i := range days {
		succeeded := max(0, counts[idem.Succeeded][i]+moved[dayNumber(edges[i])])
		days[i] = Day{edges[i], succeeded, counts[idem.Refused][i], counts[idem.Reversed][i]}
	}
	return days, nil
}
