package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"stripe-provider/idem"
)

func pauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pause",
		Short: "Stop every replica from writing to Stripe",
		Long: "Stop every replica from writing to Stripe. A new key is refused for good (merchant_hold), and an\n" +
			"open one is only looked up. Reads and replays go on. The pause is kept in Redis; set PAUSED=true\n" +
			"for one that outlasts a loss of Redis.",
		Example: "  stripe-provider pause",
		Args:    cobra.NoArgs,
		RunE:    setPaused(true, "Paused"),
	}
}

func resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "resume",
		Short:   "End a pause",
		Example: "  stripe-provider resume",
		Args:    cobra.NoArgs,
		RunE:    setPaused(false, "Resumed"),
	}
}

func setPaused(paused bool, done string) func(*cobra.Command, []string) error {
	return action(func(cmd *cobra.Command, s *settings, _ []string) error {
		cfg := s.ledger()
		if err := s.check(); err != nil {
			return err
		}
		ledger := idem.NewLedger(cfg)
		if err := ledger.SetPaused(cmd.Context(), paused); err != nil {
			return err
		}
		status, err := ledger.Status(cmd.Context())
		if err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), done, cfg.Namespace)
		if !status.Complete {
			fmt.Fprintln(cmd.ErrOrStderr(), "No server has finished setting this ledger up. Check that the servers use this Redis, prefix, mode and account.")
		}
		if status.Paused && !paused {
			fmt.Fprintln(cmd.ErrOrStderr(), "PAUSED is set here. A replica that has it stays paused until it is restarted without it.")
		}
		return nil
	})
}
