package stripeadapter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"stripe-provider/idem"
)

const (
	// watchEvery costs only Redis calls while nothing is due.
	watchEvery = 10 * time.Second
	// A turn's work stops before its term does, so that two never overlap.
	watchBudget, watchTerm = 20 * time.Second, 25 * time.Second
	// sweepEvery makes an idle account's two calls a sweep 4,320 in 30 days.
	// Stripe allots a small account 10,000 reads a month in all.
	sweepEvery = 20 * time.Minute
	// sweepOverlap covers clock skew and events that are listed late.
	sweepOverlap = 5 * time.Minute
	// rebuildReach is the contract's 30 days, and a day to spare.
	rebuildReach = 31 * 24 * time.Hour
	// lateSends is when a send that was on its way during a wipe has landed.
	lateSends = 25 * time.Second
)

// progress is the watcher's memory. It is kept in Redis, and lost with it.
type progress struct {
	Reviewed  time.Time `json:"reviewed"`
	Scan      *scan     `json:"scan,omitempty"`
	ScanBegan time.Time `json:"scan_began"`
	NextSweep time.Time `json:"next_sweep"`
}

// Watch does the background work until ctx ends: it rebuilds a ledger that is
// not complete, follows open keys, and sweeps Stripe for reversals. It only
// ever reads from Stripe. Every replica calls it, and one works at a time.
func (a *Adapter) Watch(ctx context.Context) {
	for ctx.Err() == nil {
		var unfinished bool
		err := contained(func() (err error) { unfinished, err = a.watchOnce(ctx); return err })
		if err != nil && ctx.Err() == nil {
			a.cfg.Log.WarnContext(ctx, "watcher", "cause", err.Error())
		}
		if unfinished {
			continue
		}
		select {
		case <-ctx.Done():
		case <-a.cfg.Ledger.RebuildWanted():
		case <-time.After(watchEvery):
		}
	}
}

// watchOnce takes one turn, and reports whether it ran out of time.
func (a *Adapter) watchOnce(ctx context.Context) (unfinished bool, err error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, watchBudget)
	defer cancel()
	w, err := a.cfg.Ledger.TakeWatch(ctx, watchTerm)
	if err != nil {
		return false, unlessDeposed(err)
	}
	defer w.End(ctx)
	if a.wasComplete.Swap(w.Complete) && !w.Complete && a.cfg.OnLedgerLost != nil {
		a.cfg.OnLedgerLost()
	}

	// Progress that cannot be read only costs doing the work again.
	var p progress
	if json.Unmarshal(w.Progress, &p) != nil {
		p = progress{}
	}
	save := func(complete bool) error {
		encoded, err := json.Marshal(p)
		return cmp.Or(err, w.Save(context.WithoutCancel(ctx), encoded, complete))
	}

	now := a.cfg.Now()
	review, cancelReview := context.WithTimeout(ctx, watchBudget/2)
	reviewErr := a.machine.ReviewOpen(review, p.Reviewed, now)
	cancelReview()
	p.Reviewed = now
	p.plan(now, w.Complete)
	if err := save(false); err != nil {
		return false, unlessDeposed(err)
	}

	for p.due(now) {
		if time.Since(began) > watchBudget*3/4 {
			return true, reviewErr
		}
		rebuilt, err := a.advance(ctx, &p)
		if err != nil {
			p.postpone(now)
		}
		if err := cmp.Or(err, save(rebuilt)); err != nil {
			return false, unlessDeposed(err)
		}
		if rebuilt {
			a.wasComplete.Store(true)
			a.cfg.Log.InfoContext(ctx, "the ledger is complete", "took", a.cfg.Now().Sub(p.ScanBegan).Round(time.Millisecond).String())
		}
	}
	return false, reviewErr
}

// plan begins the scan that is due, if any. One without Updates is a rebuild.
func (p *progress) plan(now time.Time, complete bool) {
	oldest := now.Add(-rebuildReach).Unix()
	switch {
	case !complete && (p.Scan == nil || p.Scan.Updates):
		p.Scan, p.ScanBegan = &scan{Since: oldest}, now
	case p.Scan == nil && !now.Before(p.NextSweep):
		p.Scan = &scan{Since: max(p.ScanBegan.Add(-sweepOverlap).Unix(), oldest), Updates: true}
		p.ScanBegan = now
	}
}

// due reports whether there is a scan to work on. A rebuild never waits, since
// requests are waiting for it.
func (p *progress) due(now time.Time) bool {
	return p.Scan != nil && (!p.Scan.Updates || !now.Before(p.NextSweep))
}

// postpone makes a sweep that keeps failing wait twice as long each time. At
// every turn it would use up a month's reads in a day.
func (p *progress) postpone(now time.Time) {
	p.NextSweep = now.Add(min(now.Sub(p.ScanBegan), sweepEvery))
}

// advance takes the scan one page on, and reports whether that ended a rebuild.
func (a *Adapter) advance(ctx context.Context, p *progress) (rebuilt bool, err error) {
	effects, rest, err := a.account.step(ctx, *p.Scan)
	if err != nil {
		return false, err
	}
	// What was read is stored even if the turn's time has just run out.
	if _, err := a.cfg.Ledger.Observe(context.WithoutCancel(ctx), effects...); err != nil && !errors.Is(err, idem.ErrUnreadable) {
		return false, err
	}
	switch {
	case !rest.Done:
		p.Scan = &rest
	case rest.Updates:
		p.Scan, p.NextSweep = nil, p.ScanBegan.Add(sweepEvery)
	default:
		p.Scan, p.NextSweep = nil, p.ScanBegan.Add(lateSends)
	}
	return rest.Done && !rest.Updates, nil
}

func unlessDeposed(err error) error {
	if errors.Is(err, idem.ErrNotWatcher) {
		return nil
	}
	return err
}
