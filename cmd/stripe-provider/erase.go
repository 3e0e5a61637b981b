package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"stripe-provider/internal/inbox"
	"stripe-provider/internal/printable"
	"stripe-provider/internal/server"
	"stripe-provider/mapping"
)

// erasure is what erase did.
type erasure struct {
	inbox.Erasure
	Masked      int  `json:"texts_masked"`
	HintDropped bool `json:"hint_dropped"`
}

func eraseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase EMAIL",
		Short: "Erase a customer's email address and messages from Redis",
		Long: "Delete each of Chargeless's events that this address requested, mask the address in notes and reasons, and\n" +
			"drop its hint from the Checkout index. Refunds and cancellations stay on record, and nothing changes at\n" +
			"Stripe or Chargeless. It cannot be undone. It exits with 1 if an event still waits to be deleted.",
		Example: "  stripe-provider erase ann@example.com",
		Args:    cobra.ExactArgs(1),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, args []string) error {
		var problem error
		emails := mapping.Emails(strings.TrimPrefix(strings.TrimSpace(args[0]), "mailto:"))
		if len(emails) != 1 {
			problem = usagef("give one email address, such as ann@example.com")
		}
		p, err := s.build(server.Config{Inbox: s.inbox()}, problem)
		if err != nil {
			return err
		}
		var done erasure
		ctx := cmd.Context()
		if done.Erasure, err = p.Inbox.Erase(ctx, emails[0]); err == nil {
			done.Masked, err = p.Actions.MaskEmail(ctx, emails[0])
		}
		if err == nil {
			done.HintDropped, err = p.Adapter.CheckoutIndex().Forget(ctx, emails[0])
		}
		switch {
		case err != nil:
			return fmt.Errorf("the erasure did not finish, and can be run again: %w", err)
		case *asJSON:
			err = printable.WriteJSON(cmd.OutOrStdout(), done)
		default:
			done.write(cmd.OutOrStdout(), int(p.Inbox.Retention()/day))
		}
		if err == nil && done.Waiting > 0 {
			return errReported
		}
		return err
	})
	return cmd
}

func (e erasure) write(w io.Writer, retentionDays int) {
	fmt.Fprintf(w, "Events deleted: %d\nNotes and reasons masked: %d\n", e.Deleted, e.Masked)
	if e.HintDropped {
		fmt.Fprintln(w, "Its hint in the Checkout index was dropped.")
	}
	if e.Waiting > 0 {
		fmt.Fprintf(w, "Events not processed yet: %d. A running server deletes each as soon as it has processed it. Run this again to confirm that.\n", e.Waiting)
	}
	if len(e.Mentions) > 0 {
		fmt.Fprintf(w, "These events mention the address, but it is not their requester's, so they stay until they expire: %s\n", printable.Line(strings.Join(e.Mentions, ", ")))
	}
	fmt.Fprintf(w, "The erased bytes can stay in Redis's files until EVENTS_RETENTION (%d days) has passed and Redis has then rewritten them (BGREWRITEAOF).\n"+
		"They stay in your backups for as long as you keep those. Stripe and Chargeless keep their own copies.\n", retentionDays)
}
