package watcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/internal/stripeapi/ratelimit"
	"stripe-provider/internal/stripeapi/stamps"
)

const (
	// SweepEvery makes an idle account's three calls a sweep, the tasks' included, 6,480
	// in 30 days. Stripe allots a small account 10,000 reads a month in all.
	SweepEvery = 20 * time.Minute
	// sweepOverlap covers clock skew and events that are listed late.
	sweepOverlap = stamps.EventLag
	// rebuildReach is the contract's 30 days, and a day to spare.
	rebuildReach = 31 * 24 * time.Hour
	// LateSends is when a send that was on its way during a loss has landed.
	LateSends = 25 * time.Second
	// slowestRetry bounds the wait after a failure, while requests wait too.
	slowestRetry = 5 * time.Minute
	// maxParts bounds the pages that are read, and held in memory, at a time.
	maxParts = 8
)

// progress is the watcher's memory. It is kept in Redis, and lost with it. Other
// versions share it during an upgrade, and drop the fields that they do not know.
type progress struct {
	Reviewed time.Time `json:"reviewed"`
	// Scan is a rebuild or a sweep.
	Scan      *stamps.Scan `json:"scan,omitempty"`
	ScanBegan time.Time    `json:"scan_began"`
	// NextSweep is also when a scan that has failed goes on.
	NextSweep time.Time `json:"next_sweep"`

	// ScanRedisID is the Redis that Scan began on. Only a scan that began after a
	// restart can show what the restart lost.
	ScanRedisID  string    `json:"scan_redis_id,omitempty"`
	FailingSince time.Time `json:"failing_since,omitzero"`
	// Reviews are the latest of each open state. Without one, the next starts at Reviewed.
	Reviews map[idem.State]*idem.Review `json:"reviews,omitempty"`
}

// readProgress takes progress that cannot be read for none, which only costs
// doing the work again.
func readProgress(stored []byte) progress {
	var p progress
	if json.Unmarshal(stored, &p) != nil {
		return progress{}
	}
	return p
}

func (p progress) encode() []byte {
	encoded, _ := json.Marshal(p) // its times came from JSON or the clock, so it cannot fail
	return encoded
}

// requestsWaiting reports whether requests are waiting for the scan.
func (t *turn) requestsWaiting() bool { return !t.watch.Complete || t.watch.CatchingUp }

// planScan begins the scan that is due, if any.
func (t *turn) planScan() {
	p := &t.progress
	resumable := p.Scan != nil && p.ScanRedisID == t.watch.RedisID && p.Scan.Sweep == t.watch.Complete
	switch {
	case resumable:
	case !t.watch.Complete:
		t.begin(stamps.NewScan(t.now.Add(-rebuildReach).Unix(), false))
	case p.Scan != nil || t.watch.CatchingUp || !t.now.Before(p.NextSweep):
		t.beginSweep()
	}
}

// beginSweep starts from the last sweep that ended.
func (t *turn) beginSweep() {
	since := t.progress.ScanBegan.Add(-sweepOverlap).Unix()
	if unfinished := t.progress.Scan; unfinished != nil {
		since = unfinished.Since
	}
	t.begin(stamps.NewScan(max(since, t.now.Add(-rebuildReach).Unix()), true))
}

func (t *turn) begin(scan *stamps.Scan) {
	t.progress = progress{Reviewed: t.progress.Reviewed, Reviews: t.progress.Reviews, Scan: scan, ScanBegan: t.now, ScanRedisID: t.watch.RedisID}
}

// scan reads rounds of pages until the scan ends, fails or runs out of time.
func (t *turn) scan(ctx context.Context) (unfinished bool, err error) {
	p, began := &t.progress, t.cfg.Now()
	if t.requestsWaiting() { // or their retries would starve what they wait for
		ctx, _ = stripeapi.WithPriority(ctx, ratelimit.Mutation)
	}
	for p.Scan != nil && !t.now.Before(p.NextSweep) {
		if t.cfg.Now().Sub(began) > scanBudget {
			return true, nil
		}
		if err := t.readRound(ctx); err != nil {
			t.backOff()
			return false, err
		}
		p.FailingSince = (time.Time{})
		if len(p.Scan.Parts) == 0 {
			return false, t.finishScan(ctx)
		}
		if err := t.save(ctx, false); err != nil {
			return false, err
		}
		if t.requestsWaiting() && !slices.ContainsFunc(p.Scan.Parts, t.hasTodaysRefunds) {
			if err := t.watch.TrustTotal(ctx); err != nil {
				return false, err
			}
		}
	}
	return false, nil
}

func (t *turn) hasTodaysRefunds(part stamps.Part) bool {
	midnight := t.now.Truncate(24 * time.Hour).Unix()
	return !part.Events && (part.To == 0 || part.To >= midnight)
}

// readRound reads a page of several parts side by side, and stores their stamps.
// Today's refunds come before all else, since the daily limit waits for them.
func (t *turn) readRound(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reviewBudget)
	defer cancel()
	scan := t.progress.Scan
	todayFirst := slices.ContainsFunc(scan.Parts, t.hasTodaysRefunds)
	var chosen, waiting []stamps.Part
	for _, part := range scan.Parts {
		if len(chosen) < maxParts && (!todayFirst || t.hasTodaysRefunds(part)) {
			chosen = append(chosen, part)
		} else {
			waiting = append(waiting, part)
		}
	}

	left, errs := make([][]stamps.Part, len(chosen)), make([]error, len(chosen))
	if err := parallel.ForEach(ctx, chosen, func(ctx context.Context, i int, part stamps.Part) error {
		effects, rest, readErr := scan.Read(ctx, t.cfg.Stripe, part, len(chosen) < maxParts)
		// What was read is stored even if the turn's time has just run out.
		if _, err := t.cfg.Machine.Observe(context.WithoutCancel(ctx), effects...); err != nil && !errors.Is(err, idem.ErrUnreadable) {
			rest, readErr = []stamps.Part{part}, err
		}
		left[i], errs[i] = rest, readErr
		return nil // one part's failure does not stop the others
	}); err != nil {
		return err
	}
	scan.Parts = append(slices.Concat(left...), waiting...)
	return cmp.Or(errs...)
}

// backOff makes a scan that keeps failing wait twice as long each time. Tried at
// every turn, it would use up a month's reads in a day.
func (t *turn) backOff() {
	p, longest := &t.progress, SweepEvery
	if t.requestsWaiting() {
		longest = slowestRetry
	}
	if p.FailingSince.IsZero() {
		p.FailingSince = t.now
	}
	p.NextSweep = t.now.Add(min(t.now.Sub(p.FailingSince), longest))
}

func (t *turn) finishScan(ctx context.Context) error {
	p, next := &t.progress, SweepEvery
	if t.requestsWaiting() {
		next = LateSends
	}
	p.Scan, p.NextSweep = nil, p.ScanBegan.Add(next)
	if err := t.save(ctx, t.requestsWaiting()); err != nil || !t.requestsWaiting() {
		return err
	}
	t.wasComplete.Store(true)
	t.cfg.Log.InfoContext(ctx, "the ledger is complete", "took", t.cfg.Now().Sub(p.ScanBegan).Round(time.Millisecond).String())
	return nil
}
