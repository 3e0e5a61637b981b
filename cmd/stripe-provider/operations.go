package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stripe-provider/idem"
	"stripe-provider/stripeadapter"
)

func operationsListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List keys by state and age, newest first",
		Long:  "List keys, newest first. An open key's age counts from its receipt, and a settled one's from its last change.",
		Example: "  stripe-provider operations list --state open --older-than 15m\n" +
			"  stripe-provider operations list --state refused,reversed --since 7d --json",
		Args: cobra.NoArgs,
	}
	names := cmd.Flags().StringSlice("state", nil, "claimed, sent, pending, succeeded, refused, reversed, or open for the first three (default all)")
	olderThan := cmd.Flags().String("older-than", "", "only keys at least this old, such as 15m or 2d")
	since := cmd.Flags().String("since", "", "only keys newer than this age or date")
	limit := cmd.Flags().Uint("limit", 100, "the most keys to list; 0 is all")
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, _ []string) error {
		now := time.Now()
		states, stateErr := parseStates(*names)
		from, to, timeErr := parseSpan("since", *since, "older-than", *olderThan, now)
		cfg := s.ledger()
		if err := errors.Join(stateErr, timeErr, s.check()); err != nil {
			return err
		}
		if to.IsZero() {
			to = now.AddDate(1, 0, 0) // Redis's clock may be ahead of this one
		}

		var (
			records    []idem.Record
			unreadable error
		)
		for _, state := range states {
			var n uint
			for r, err := range idem.NewLedger(cfg).Records(cmd.Context(), state, from, to) {
				if errors.Is(err, idem.ErrUnreadable) {
					unreadable = err
					continue
				}
				if err != nil {
					return err
				}
				// One more than the limit shows that there are more.
				if records, n = append(records, r), n+1; *limit > 0 && n > *limit {
					break
				}
			}
		}
		slices.SortStableFunc(records, func(a, b idem.Record) int { return b.Since().Compare(a.Since()) })
		more := *limit > 0 && uint(len(records)) > *limit
		if more {
			records = records[:*limit]
		}
		return errors.Join(writeOperations(cmd.OutOrStdout(), records, more, now, *asJSON), unreadable)
	})
	return cmd
}

func parseStates(names []string) ([]idem.State, error) {
	wanted := map[idem.State]bool{}
	for _, name := range names {
		state := idem.State(strings.ToLower(strings.TrimSpace(name)))
		if wanted[state] = true; state != "open" && !slices.Contains(idem.States(), state) {
			return nil, usagef("--state %q: use open, or one of %v", name, idem.States())
		}
	}
	return slices.DeleteFunc(idem.States(), func(s idem.State) bool {
		return len(names) > 0 && !wanted[s] && (!wanted["open"] || !s.Open())
	}), nil
}

// parseSpan reads two time flags. One that is not given is the zero time.
func parseSpan(fromFlag, fromText, toFlag, toText string, now time.Time) (from, to time.Time, err error) {
	if fromText != "" {
		from, err = parseTime(fromFlag, fromText, now)
	}
	if toText != "" && err == nil {
		to, err = parseTime(toFlag, toText, now)
	}
	return from, to, err
}

func operationsShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show KEY",
		Short:   "Show what a key asked for, each step taken, and why it is still open",
		Example: "  stripe-provider operations show 0199a3c1-…:refund:0199e2c4-…",
		Args:    cobra.ExactArgs(1),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, args []string) error {
		cfg := s.ledger()
		if err := s.check(); err != nil {
			return err
		}
		ledger := idem.NewLedger(cfg)
		r, err := ledger.Get(cmd.Context(), strings.TrimSpace(args[0]))
		if err != nil {
			return err
		}
		if r.State == "" {
			return fmt.Errorf("the ledger %s has no such key", cfg.Namespace)
		}
		return writeOperation(cmd.OutOrStdout(), s.detail(ledger, r), *asJSON)
	})
	return cmd
}

func operationsResolveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resolve KEY",
		Short: "Close a key that is stuck in doubt as not executed",
		Long: "Close a key in doubt as not executed. Check Stripe's request log first. This works only 24 hours\n" +
			"after the key's last send, and only if a fresh look at Stripe finds no stamp. If it finds one, the\n" +
			"key is recorded as executed instead. It never writes to Stripe.",
		Example: "  stripe-provider operations resolve 0199a3c1-…:refund:0199e2c4-…",
		Args:    cobra.ExactArgs(1),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, args []string) error {
		cfg, account := s.ledger(), s.account()
		if err := s.check(); err != nil {
			return err
		}
		ledger := idem.NewLedger(cfg)
		r, err := idem.NewMachine(ledger, stripeadapter.NewAccount(account)).Resolve(cmd.Context(), strings.TrimSpace(args[0]))
		if err != nil {
			return fmt.Errorf("not resolved: %w", err)
		}
		if err := writeOperation(cmd.OutOrStdout(), s.detail(ledger, r), *asJSON); err != nil || r.State == idem.Refused {
			return err
		}
		return errors.New("the key did execute: Stripe holds its stamp, and the ledger now says so. Do not repeat it by hand")
	})
	return cmd
}
