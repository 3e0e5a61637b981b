package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"stripe-provider/internal/ops/console"
	"stripe-provider/internal/ops/reconcile"
	"stripe-provider/internal/printable"
	"stripe-provider/internal/server"
)

func reconcileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reconcile",
		Short: "Compare Chargeless's events, the ledger and Stripe",
		Long:  "Compare Chargeless's events, the ledger and Stripe, and exit with 1 on drift. It never moves money.\nA server does this by itself every RECONCILE_EVERY.",
		Example: "  stripe-provider reconcile --since 7d\n" +
			"  stripe-provider reconcile --since 2026-10-01 --csv > october.csv",
		Args: cobra.NoArgs,
	}
	since := cmd.Flags().String("since", "30d", "how far back to compare: an age or a UTC date")
	repair := cmd.Flags().Bool("repair", false, "restore the ledger's missing and stale records from Stripe")
	asJSON, asCSV := jsonFlag(cmd), cmd.Flags().Bool("csv", false, "write CSV")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, _ []string) error {
		now := time.Now().Truncate(time.Second)
		from, err := parseTime("since", *since, now)
		if err == nil && (from.After(now) || from.Year() < 2010) {
			err = usagef("--since must be between 2010 and now")
		}
		p, err := s.build(server.Config{Account: s.account(), AlertURL: s.alertURL(), Console: console.Config{URL: s.consoleURL()}, ConnectionID: s.ChargelessConnectionID.value}, err)
		if err != nil {
			return err
		}

		ctx, out, cfg := cmd.Context(), cmd.OutOrStdout(), p.Reconciliation(from, now)
		cfg.Repair, cfg.Progress = *repair, progress(cmd.ErrOrStderr(), time.Now)
		report, err := reconcile.Run(ctx, cfg)
		switch {
		case err != nil:
			return err
		case *asJSON:
			err = printable.WriteJSON(out, report)
		case *asCSV:
			err = report.WriteCSV(out)
		default:
			err = report.WriteTable(out)
		}
		// No server will see a change that a repair has already stored, so its alerts go from here.
		ledger := p.Ledger.Config()
		if err := errors.Join(report.Publish(ctx, ledger.Redis, ledger.Namespace, p.Alerts), p.Alerts.Flush(ctx), p.Tasks.Flush(ctx)); err != nil {
			fmt.Fprintln(cmd.ErrOrStderr(), "The report is complete, but its metric or its alert did not go out:", printable.Line(err.Error()))
		}
		if err == nil && report.Drift > 0 {
			return errReported
		}
		return err
	})
	return cmd
}

// progress writes a line every two seconds, and so nothing in a short run.
func progress(w io.Writer, now func() time.Time) func(what string, count int) {
	last := now()
	return func(what string, count int) {
		if now().Sub(last) >= 2*time.Second {
			last = now()
			fmt.Fprintf(w, "%d %s so far\n", count, what)
		}
	}
}
