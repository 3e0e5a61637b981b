package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"stripe-provider/internal/printable"
	"stripe-provider/internal/setup/conformance"
	"stripe-provider/internal/setup/sandbox"
	"stripe-provider/stripeadapter"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check any merchant-provider/v1 URL against the contract, from outside",
		Long: "Check a provider from outside, a line for each rule. Without --sandbox nothing is changed.\n" +
			"This does not replace Chargeless's providercheck or the check in its panel.",
		Example: "  stripe-provider check --url https://billing.example.com --customer cus_… --transaction ch_… --subscription sub_…\n" +
			"  STRIPE_API_KEY=sk_test_… stripe-provider check --sandbox --seed",
		Args: cobra.NoArgs,
	}
	var cfg conformance.Config
	to, asJSON := targetFlags(cmd), jsonFlag(cmd)
	cmd.Flags().StringVar(&cfg.Customer, "customer", "", "a customer_ref")
	cmd.Flags().StringVar(&cfg.Transaction, "transaction", "", "a refundable charge of that customer")
	cmd.Flags().StringVar(&cfg.Subscription, "subscription", "", "a running subscription of that customer")
	cmd.Flags().BoolVar(&cfg.Sandbox, "sandbox", false, "really refund the charge and cancel the subscription; needs an srmps_ secret")
	cmd.Flags().StringVar(&cfg.SchemaDir, "schemas", "", "a folder of Chargeless's JSON Schemas to validate the answers against")
	seedFirst := cmd.Flags().Bool("seed", false, "with --sandbox, first create the three objects as 'sandbox seed' does")
	for _, ref := range []string{"customer", "transaction", "subscription"} {
		cmd.MarkFlagsMutuallyExclusive("seed", ref)
	}
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, _ []string) (err error) {
		if cfg.Client, err = to.client(s); err != nil {
			return err
		}
		if *seedFirst {
			if !cfg.Sandbox || !strings.HasPrefix(cfg.Client.Secret, "srmps_") {
				return usagef("--seed needs --sandbox and an srmps_ secret")
			}
			made, err := seed(cmd.Context(), s)
			if err != nil {
				return err
			}
			cfg.Customer, cfg.Transaction, cfg.Subscription = made.CustomerRef, made.TransactionRef, made.SubscriptionRef
		}
		out := cmd.OutOrStdout()
		report, err := conformance.Run(cmd.Context(), cfg, func(line conformance.Line) {
			if !*asJSON {
				fmt.Fprintln(out, line)
			}
		})
		switch {
		case err != nil && cmd.Context().Err() == nil:
			return usageError{err}
		case err != nil:
			return err
		case *asJSON:
			err = printable.WriteJSON(out, report)
		default:
			fmt.Fprintln(out, report.Summary())
		}
		if err == nil && !report.OK() {
			return errReported
		}
		return err
	})
	return cmd
}

func sandboxSeedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "seed",
		Short: "Create the customer, charge and subscription that a conformance run uses up",
		Long: "Create a customer, a charge and a subscription in a Stripe sandbox. It needs a test key that\n" +
			"may create them, such as the sandbox's secret key; the server's restricted key may not.",
		Example: "  STRIPE_API_KEY=sk_test_… stripe-provider sandbox seed",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, _ []string) error {
		made, err := seed(cmd.Context(), s)
		if err != nil {
			return err
		}
		if *asJSON {
			return printable.WriteJSON(cmd.OutOrStdout(), made)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Created %s with a charge and a subscription. Now run:\n\n"+
			"  stripe-provider check --sandbox --customer %s --transaction %s --subscription %s\n",
			made.Email, made.CustomerRef, made.TransactionRef, made.SubscriptionRef)
		return nil
	})
	return cmd
}

func seed(ctx context.Context, s *settings) (sandbox.Fixtures, error) {
	s.require(!s.live(), s.StripeAPIKey, "is a live key, and seeding makes payments", "Use a test key.")
	account := s.account()
	if err := s.check(); err != nil {
		return sandbox.Fixtures{}, err
	}
	return sandbox.Seed(ctx, stripeadapter.NewAccount(account).Client().Backend(), account.APIKey, account.Connected)
}
