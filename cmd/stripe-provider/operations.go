package main

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stripe-provider/idem"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/lookup"
	"stripe-provider/internal/server"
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
		states, stateErr := lookup.ParseStates(*names...)
		if stateErr != nil {
			stateErr = usagef("--state %w", stateErr)
		}
		from, fromErr := parseTime("since", *since, now)
		to, toErr := parseTime("older-than", *olderThan, now)
		p, err := s.build(server.Config{}, stateErr, fromErr, toErr)
		if err != nil {
			return err
		}
		records, more, err := p.Finder.List(cmd.Context(), lookup.Filter{
			States: states, From: from, To: to, Limit: int(min(*limit, math.MaxInt32)),
		})
		if err != nil && !errors.Is(err, idem.ErrUnreadable) {
			return err
		}
		return errors.Join(writeOperations(cmd.OutOrStdout(), records, more, now, *asJSON), err)
	})
	return cmd
}

func operationsShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show KEY",
		Short:   "Show what a key asked for, each step taken, its notes, and why it is still open",
		Example: "  stripe-provider operations show 0199a3c1-…:refund:0199e2c4-…",
		Args:    cobra.ExactArgs(1),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, args []string) error {
		p, err := s.build(server.Config{})
		if err != nil {
			return err
		}
		r, err := p.Ledger.Get(cmd.Context(), strings.TrimSpace(args[0]))
		if err != nil {
			return err
		}
		if r.State == "" {
			return fmt.Errorf("the ledger %s has no such key", p.Ledger.Config().Namespace)
		}
		return showOperation(cmd, p, r, *asJSON)
	})
	return cmd
}

func operationsNoteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "note KEY TEXT",
		Short: "Add a note to a key",
		Long: "Add a note to a key, with your name and the time. It cannot be changed or removed. It closes no task:\n" +
			"use tasks close for that. After a late success, it stops reconcile from reporting that.",
		Example: "  stripe-provider operations note 0199a3c1-…:refund:0199e2c4-… 'Asked the customer for their bank details'",
		Args:    cobra.MinimumNArgs(2),
	}
	by := actorFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, args []string) error {
		p, err := s.build(server.Config{})
		if err != nil {
			return err
		}
		if err := p.Actions.Note(cmd.Context(), by(), strings.TrimSpace(args[0]), strings.Join(args[1:], " ")); err != nil {
			return textUsage(err)
		}
		fmt.Fprintln(cmd.OutOrStdout(), "Noted")
		return nil
	})
	return cmd
}

func operationsResolveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resolve KEY…",
		Short: "Close keys that are stuck in doubt as not executed",
		Long: "Close keys in doubt as not executed. Check Stripe's request log first. This works only once a key's\n" +
			"last send can no longer run, which can take 24 hours, and only if Stripe shows no stamp of the key.\n" +
			"If it shows one, the key is recorded as executed instead. It never refunds or cancels anything.\n" +
			"A key that fails does not stop the others. With --json, each resolved key is one object.",
		Example: "  stripe-provider operations resolve 0199a3c1-…:refund:0199e2c4-… --reason 'Not in the request log'",
		Args:    cobra.MinimumNArgs(1),
	}
	asJSON, by, reason := jsonFlag(cmd), actorFlag(cmd), reasonFlag(cmd)
	approvalClosed := cmd.Flags().Bool("approval-closed", false, "your word that the key's approval request at Stripe was rejected or has expired")
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, keys []string) error {
		p, err := s.build(server.Config{Account: s.account()})
		if err != nil {
			return err
		}
		resolve := func(key string) error {
			r, err := p.Actions.Resolve(cmd.Context(), by(), p.Machine, audit.Resolution{Key: key, Reason: *reason, ApprovalClosed: *approvalClosed})
			if errors.Is(err, idem.ErrAwaitsApproval) {
				err = fmt.Errorf("%w. Reject it in Stripe's Dashboard, then add --approval-closed", err)
			}
			if err != nil && !errors.Is(err, audit.ErrNotRecorded) {
				return fmt.Errorf("not resolved: %w", err)
			}
			switch {
			case r.ProcessorRef == "":
			case r.State == idem.Refused, r.State == idem.Reversed:
				err = errors.Join(errors.New("the key did execute, and its refund failed. The customer was not paid: run find to see what is owed"), err)
			default:
				err = errors.Join(errors.New("the key did execute: Stripe holds its stamp, and the ledger now says so. Do not repeat it by hand"), err)
			}
			return errors.Join(err, showOperation(cmd, p, r, *asJSON))
		}
		defer func() { _ = p.Tasks.Flush(cmd.Context()) }() // or a server follows the ledger within seconds
		var failures []error
		for i, key := range keys {
			if i > 0 && !*asJSON {
				fmt.Fprintln(cmd.OutOrStdout())
			}
			if err := resolve(strings.TrimSpace(key)); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", key, err))
			}
		}
		return textUsage(errors.Join(failures...))
	})
	return cmd
}
