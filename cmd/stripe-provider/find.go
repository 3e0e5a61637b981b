package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"stripe-provider/internal/printable"
	"stripe-provider/internal/server"
)

// indexBudget is how long find works on the index if no server has. The next run
// goes on from there.
const indexBudget = 10 * time.Second

func findCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "find TEXT",
		Short: "Tell what became of a customer's refund or cancellation",
		Long: "Tell what was asked, what Stripe did, whether the customer has the money now, and what to do next.\n" +
			"TEXT is an email, a ticket's number, id or helpdesk id, a case or order number, a PAY- or SUB- reference,\n" +
			"the id of a charge, refund, subscription or customer, or an idempotency key. The exit status is 1 if\n" +
			"nothing is found.",
		Example: "  stripe-provider find ann@example.com\n  stripe-provider find PAY-7K3F9QS --json",
		Args:    cobra.MinimumNArgs(1),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, args []string) error {
		p, err := s.build(server.Config{Account: s.account(), Inbox: s.inbox()})
		if err != nil {
			return err
		}
		indexing, cancel := context.WithTimeout(cmd.Context(), indexBudget)
		_ = p.Finder.Index(indexing) // the answer says what the index lacks
		cancel()

		result, err := p.Finder.Find(cmd.Context(), strings.Join(args, " "))
		switch {
		case err != nil:
			return usageError{err}
		case *asJSON:
			err = printable.WriteJSON(cmd.OutOrStdout(), result)
		default:
			err = result.WriteText(cmd.OutOrStdout())
		}
		if err == nil && result.Empty() {
			return errReported
		}
		return err
	})
	return cmd
}
