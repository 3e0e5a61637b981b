package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	reports "stripe-provider/internal/ops/report"
	"stripe-provider/internal/printable"
	"stripe-provider/internal/server"
)

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report",
		Short: "List the refunds and cancellations of a month or a period",
		Long: "List the refunds and cancellations that stripe-provider made, with totals by currency. Refunds are read\n" +
			"from Stripe, so any period will do. Cancellations are read from the ledger, and the report says how far\n" +
			"back they reach. With --csv the totals go to standard error. The exit status is 1 if a part is missing.",
		Example: "  stripe-provider report --month 2026-11 --timezone Europe/Berlin --csv > november.csv\n" +
			"  stripe-provider report --since 2026-10-01 --until 2026-12-31",
		Args: cobra.NoArgs,
	}
	var query reports.Query
	cmd.Flags().StringVar(&query.Month, "month", "", "a month, such as 2026-11 (default this month)")
	cmd.Flags().StringVar(&query.Since, "since", "", "the first day, a time, or an age such as 7d")
	cmd.Flags().StringVar(&query.Until, "until", "", "the last day, which is included; or a time or an age (default now)")
	cmd.Flags().StringVar(&query.Zone, "timezone", "UTC", "the time zone of the dates, such as America/New_York")
	asJSON, asCSV := jsonFlag(cmd), cmd.Flags().Bool("csv", false, "write CSV")
	cmd.MarkFlagsMutuallyExclusive("json", "csv")
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, _ []string) error {
		now := time.Now()
		period, err := query.Period(now)
		if err != nil {
			err = usageError{err}
		}
		p, err := s.build(server.Config{Account: s.account()}, err)
		if err != nil {
			return err
		}

		cfg := p.Reports()
		cfg.Progress = progress(cmd.ErrOrStderr(), time.Now)
		built := reports.Build(cmd.Context(), cfg, period, now)
		switch out := cmd.OutOrStdout(); {
		case *asJSON:
			err = printable.WriteJSON(out, built)
		case *asCSV:
			err = errors.Join(built.WriteCSV(out), built.WriteSummary(cmd.ErrOrStderr()))
		default:
			err = built.WriteTable(out)
		}
		if err == nil && len(built.Gaps) > 0 {
			return errReported
		}
		return err
	})
	return cmd
}
