package server

import (
	"context"
	"fmt"
	"time"

	"stripe-provider/internal/ops/reconcile"
	"stripe-provider/internal/parallel"
)

// reconcileBudget ends a run. It is also how soon one that failed, or died with its replica, is tried again.
const reconcileBudget = time.Hour

// Reconciliation says what to compare, from one time up to another.
func (p *Parts) Reconciliation(since, now time.Time) reconcile.Config {
	return reconcile.Config{
		Stripe: p.Account.Client(), Machine: p.Machine, Inbox: p.Inbox, Notes: p.Actions, Since: since, Now: now, ConnectionID: p.cfg.ConnectionID,
	}
}

// keepReconciling looks once a minute whether a run is due. It first waits one, since a replica has enough to do at its start.
func (p *Parts) keepReconciling(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(time.Minute):
		parallel.Loop{Name: "reconciling", Log: p.cfg.Log, Every: time.Minute, Step: parallel.Whole(p.reconcileIfDue)}.Run(ctx)
	}
}

// reconcileIfDue does what a plain reconcile does, at background priority. It never repairs,
// which would hide that Redis loses writes.
func (p *Parts) reconcileIfDue(ctx context.Context) error {
	client, namespace, every := p.cfg.Ledger.Redis, p.cfg.Ledger.Namespace, p.cfg.ReconcileEvery
	now := p.Ledger.Now().Truncate(time.Second)
	isDue := func() (bool, error) {
		last, err := reconcile.LastRun(ctx, client, namespace)
		return err == nil && (!last.Wide() || now.Sub(last.At) >= every), err
	}
	if due, err := isDue(); !due {
		return err
	}
	// Until the ledger is whole, each record that it lacks would count as drift.
	if status, err := p.Ledger.Status(ctx); err != nil || !status.Complete || status.CatchingUp {
		return err
	}
	lease := namespace + ":reconciling"
	if ours, err := client.SetNX(ctx, lease, "1", reconcileBudget).Result(); !ours {
		return err
	}
	// Another replica may have finished between the first look and the lease.
	due, err := isDue()
	if due {
		err = p.reconcileOnce(ctx, now)
	}
	if after := context.WithoutCancel(ctx); err == nil || ctx.Err() != nil {
		client.Del(after, lease)
	} else {
		client.Expire(after, lease, min(every, reconcileBudget))
	}
	return err
}

func (p *Parts) reconcileOnce(ctx context.Context, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, reconcileBudget-time.Minute)
	defer cancel()
	report, err := reconcile.Run(ctx, p.Reconciliation(now.Add(-reconcile.DefaultSpan), now))
	if err != nil {
		return fmt.Errorf("no report: %w", err)
	}
	p.cfg.Log.InfoContext(ctx, "reconciled", "drift", report.Drift, "took", p.Ledger.Now().Sub(now).Round(time.Second).String())
	return report.Publish(ctx, p.cfg.Ledger.Redis, p.cfg.Ledger.Namespace, p.Alerts)
}
