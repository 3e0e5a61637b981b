package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stripe-provider/internal/inbox"
	"stripe-provider/internal/server"
)

// rendered is what the inbox's queries return.
type rendered interface {
	WriteText(io.Writer) error
	WriteJSON(io.Writer) error
}

// inboxCommand makes cmd print what query returns.
func inboxCommand(cmd *cobra.Command, query func(in *inbox.Inbox, args []string) (rendered, error)) *cobra.Command {
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, args []string) error {
		p, err := s.build(server.Config{})
		if err != nil {
			return err
		}
		result, err := query(p.Inbox, args)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return result.WriteJSON(cmd.OutOrStdout())
		default:
			return result.WriteText(cmd.OutOrStdout())
		}
	})
	return cmd
}

func eventsListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List events by type and time of arrival, or what is still open",
		Long:  "List events, newest first, without their personal data. The known types are:\n  " + strings.Join(inbox.Types(), "\n  "),
		Example: "  stripe-provider events list --type action.executed --since 24h\n" +
			"  stripe-provider events list --open",
		Args: cobra.NoArgs,
	}
	var filter inbox.Filter
	cmd.Flags().StringSliceVar(&filter.Types, "type", nil, "only these types")
	cmd.Flags().IntVar(&filter.Limit, "limit", 100, "the most events to list; 0 is all")
	since := cmd.Flags().String("since", "", "only events newer than this age or date, such as 24h or 2026-10-01")
	until := cmd.Flags().String("until", "", "only events older than this age or date")
	open := cmd.Flags().Bool("open", false, "list unresolved payment alerts, and handed-off tickets not yet closed")
	for _, narrowing := range []string{"type", "limit", "since", "until"} {
		cmd.MarkFlagsMutuallyExclusive("open", narrowing)
	}
	return inboxCommand(cmd, func(in *inbox.Inbox, _ []string) (rendered, error) {
		if *open {
			return in.Open(cmd.Context())
		}
		var sinceErr, untilErr error
		filter.Since, sinceErr = parseTime("since", *since, time.Now())
		filter.Until, untilErr = parseTime("until", *until, time.Now())
		if err := errors.Join(sinceErr, untilErr); err != nil {
			return nil, err
		}
		if filter.Limit < 0 {
			return nil, usageError{errors.New("--limit cannot be negative")}
		}
		for i, name := range filter.Types {
			filter.Types[i] = strings.ToLower(strings.TrimSpace(name))
			if !slices.Contains(inbox.Types(), filter.Types[i]) {
				// Not an error, since events of a new type are stored too.
				fmt.Fprintf(cmd.ErrOrStderr(), "%q is not a type that this release knows; --help lists them.\n", name)
			}
		}
		return in.List(cmd.Context(), filter)
	})
}

func eventsShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show ID",
		Short:   "Show one event in full; a handoff can hold personal data",
		Example: "  stripe-provider events show 019a3410-2b00-7c11-8d22-3e4f5a6b7c01",
		Args:    cobra.ExactArgs(1),
	}
	return inboxCommand(cmd, func(in *inbox.Inbox, args []string) (rendered, error) {
		return in.Show(cmd.Context(), strings.TrimSpace(args[0]))
	})
}
