package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/tasks"
	"stripe-provider/internal/printable"
	"stripe-provider/internal/server"
)

func tasksListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the operations that need a person, oldest first",
		Long: "List the open tasks, oldest first, with the money that is owed. Each one shown is checked at Stripe\n" +
			"first, which may close it. Nothing is written to Stripe.",
		Example: "  stripe-provider tasks list\n  stripe-provider tasks list --kind unpaid --json",
		Args:    cobra.NoArgs,
	}
	kind := cmd.Flags().String("kind", "", "only stuck, paid_twice, unpaid, refused or follow_up")
	code := cmd.Flags().String("code", "", "only those refused with this code, such as x_daily_limit")
	pause := cmd.Flags().Bool("pause", false, "only those that a pause refused")
	limit := cmd.Flags().Uint("limit", 100, "the most tasks to list; 0 is all")
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, _ []string) error {
		filter, err := tasks.ParseFilter(*kind, *code, *pause)
		if err != nil {
			err = usageError{err}
		}
		p, err := s.build(server.Config{Account: s.account(), Inbox: s.inbox()}, err)
		if err != nil {
			return err
		}
		catchingUp, cancel := context.WithTimeout(cmd.Context(), indexBudget)
		_ = p.Tasks.CatchUp(catchingUp, nil) // the list says if it is behind
		cancel()

		list, err := p.Finder.Tasks(cmd.Context(), filter, int(min(*limit, math.MaxInt32)))
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printable.WriteJSON(cmd.OutOrStdout(), list)
		default:
			return list.WriteText(cmd.OutOrStdout())
		}
	})
	return cmd
}

func tasksCloseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "close KEY…",
		Short: "Close tasks that Stripe cannot show to be done",
		Long: "Close tasks as done, or as not owed, with your name and the time. A task that you finish in Stripe\n" +
			"closes by itself. A stuck task is resolved, not closed. A key that fails does not stop the others.",
		Example: "  stripe-provider tasks close 0199a3c1-…:refund:0199e2c4-… --outcome done --reason 'Paid by bank transfer'",
		Args:    cobra.MinimumNArgs(1),
	}
	by, reason := actorFlag(cmd), reasonFlag(cmd)
	outcomeText := cmd.Flags().String("outcome", "", "done, or not-owed")
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, keys []string) error {
		outcome, outcomeErr := tasks.ParseOutcome(*outcomeText)
		if outcomeErr != nil {
			outcomeErr = usagef("--outcome: %w", outcomeErr)
		}
		_, reasonErr := audit.Required(*reason)
		if reasonErr != nil {
			reasonErr = usagef("--reason: %w", reasonErr)
		}
		p, err := s.build(server.Config{}, outcomeErr, reasonErr)
		if err != nil {
			return err
		}
		var failures []error
		for _, key := range keys {
			closed, err := p.Tasks.Close(cmd.Context(), by(), tasks.Closing{Key: strings.TrimSpace(key), Outcome: outcome, Reason: *reason})
			if errors.Is(err, tasks.ErrStuck) {
				err = fmt.Errorf("%w: see operations resolve", err)
			}
			if err != nil {
				failures = append(failures, fmt.Errorf("%s: not closed: %w", key, err))
				continue
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Closed the %s task of %s as %s. %s\n", closed.Kind(), printable.Line(closed.Key), outcome, printable.Line(closed.Problem))
		}
		return errors.Join(failures...)
	})
	return cmd
}
