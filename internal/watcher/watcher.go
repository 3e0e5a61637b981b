// Package watcher does the background work on the ledger: it rebuilds one that is
// not complete, follows open keys, makes follow-ups, and sweeps Stripe for
// reversals. It also keeps the Checkout index. It never sends a refund or a cancellation that could execute.
package watcher

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
)

const (
	// Every is the wait between turns, which cost only Redis calls while nothing is due.
	Every = 10 * time.Second
	// A turn's work stops before its term does, so that two never overlap.
	turnBudget, turnTerm = 22 * time.Second, 25 * time.Second
	// Each job has a share of the turn, so that none can keep the others waiting.
	scanBudget, reviewBudget = 8 * time.Second, 7 * time.Second
	// longAbsence is a time without any turn that an old backup could explain.
	longAbsence = time.Minute
)

// Config sets up a Watcher. Every field is required.
type Config struct {
	Machine *idem.Machine
	Stripe  *stripeapi.Client
	Log     *slog.Logger
	Now     func() time.Time
}

// Watcher is one replica's share of the work. One replica works at a time.
type Watcher struct {
	cfg Config
	// What this replica last saw, which survives a loss in Redis.
	wasComplete  atomic.Bool
	lastTurn     atomic.Int64
	lastLedgerID atomic.Value // a string
	// These last until the catch-up is stored.
	owesCatchUp, sawLoss atomic.Bool
}

// New returns a Watcher.
func New(cfg Config) *Watcher {
	return &Watcher{cfg: cfg}
}

// Run works until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	parallel.Loop{Name: "watcher", Log: w.cfg.Log, Every: Every, Wake: w.cfg.Machine.Ledger().RebuildWanted(), Step: w.RunOnce}.Run(ctx)
}

// RunOnce takes one turn, and reports whether its scan ran out of time.
func (w *Watcher) RunOnce(ctx context.Context) (unfinished bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, turnBudget)
	defer cancel()
	before := w.lastTurn.Load()
	watch, err := w.cfg.Machine.TakeWatch(ctx, turnTerm)
	if err != nil {
		return false, ignoreLostLease(err)
	}
	defer watch.End(ctx)

	t := &turn{Watcher: w, watch: watch, progress: readProgress(watch.Progress), now: w.cfg.Now()}
	if err := t.noticeLoss(ctx, before); err != nil {
		return false, ignoreLostLease(err)
	}
	t.planScan()
	unfinished, scanErr := t.scan(ctx) // first, since requests may be waiting for it
	if errors.Is(scanErr, idem.ErrNotWatcher) {
		return false, nil
	}

	reviewErr := t.review(ctx)
	if err := t.save(ctx, false); err != nil {
		return false, ignoreLostLease(err)
	}
	return unfinished, cmp.Or(scanErr, reviewErr, w.cfg.Machine.RunFollowUps(ctx))
}

// turn is one replica's work under the watch.
type turn struct {
	*Watcher
	watch    *idem.Watch
	progress progress
	now      time.Time
}

func (t *turn) save(ctx context.Context, complete bool) error {
	return t.watch.Save(context.WithoutCancel(ctx), t.progress.encode(), complete)
}

// review checks the open keys that are due, or goes on where the last turn stopped. Each
// state has a review of its own, so that no backlog keeps a stuck key from its alert.
func (t *turn) review(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reviewBudget)
	defer cancel()
	p, reviews := &t.progress, map[idem.State]*idem.Review{}
	first := t.cfg.Machine.Ledger().IndexDoubts(ctx)
	for _, state := range []idem.State{idem.Sent, idem.Claimed, idem.Pending} {
		v := cmp.Or(p.Reviews[state], &idem.Review{Now: p.Reviewed, Done: true})
		if v.Done {
			v = &idem.Review{Last: v.Now, Now: t.now}
		}
		reviews[state], first = v, cmp.Or(first, t.cfg.Machine.ContinueReview(ctx, state, v))
	}
	p.Reviews, p.Reviewed = reviews, t.now
	return first
}

// noticeLoss compares the ledger with what this replica saw of it before. That
// finds what Redis's own identity does not show: a wipe, or a backup loaded into
// a running Redis.
func (t *turn) noticeLoss(ctx context.Context, lastTurn int64) error {
	t.lastTurn.Store(t.watch.Number)
	wentBack, wasComplete := t.watch.Number <= lastTurn, t.wasComplete.Swap(t.watch.Complete)
	replaced := t.lastLedgerID.Swap(t.watch.LedgerID) != t.watch.LedgerID
	// To be incomplete is not enough: another API key can start an empty ledger
	// afresh, which loses nothing.
	switch {
	case wasComplete && (replaced || wentBack && !t.watch.Complete):
		t.watch.Report(idem.LedgerLost)
	case wentBack && t.watch.Complete:
		t.watch.Report(idem.WritesLost)
	}

	mayBeOld := wentBack || lastTurn == 0 && t.now.Sub(t.progress.Reviewed) >= longAbsence
	if !t.watch.Complete || !mayBeOld && !t.owesCatchUp.Load() {
		return nil
	}
	t.beginSweep()
	loss := wentBack || t.sawLoss.Load()
	err := t.watch.CatchUp(ctx, t.progress.encode(), !loss)
	t.owesCatchUp.Store(err != nil)
	t.sawLoss.Store(err != nil && loss)
	return err
}

func ignoreLostLease(err error) error {
	if errors.Is(err, idem.ErrNotWatcher) {
		return nil
	}
	return err
}
