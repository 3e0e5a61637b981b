package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"stripe-provider/internal/printable"
	"stripe-provider/internal/setup/survey"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

func surveyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "survey",
		Short: "Show what these settings would serve, hide and refuse on this Stripe account",
		Long: "Make dry runs on the newest 100 paid charges and 100 live subscriptions. For each cause of a hidden\n" +
			"or refused one, name the setting that would change it. Look for 30 payers as they would ask, size the\n" +
			"daily limit from the last 90 days' refunds, and end with the lines to paste.\n\n" +
			"It only reads, within STRIPE_RATE_LIMIT, and needs neither Redis nor a signing secret. It prints no\n" +
			"personal data, and exits with 0 whatever it finds.",
		Example: "  STRIPE_API_KEY=rk_live_… stripe-provider survey",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, _ []string) error {
		account := s.account()
		cfg := s.survey(stripeadapter.NewAccount(account), account.Mapping) // it needs no Redis, and so no other part
		if err := s.check(); err != nil {
			return err
		}
		cfg.Charges, cfg.Subscriptions, cfg.Progress = 100, 100, progress(cmd.ErrOrStderr(), time.Now)
		fmt.Fprintf(cmd.ErrOrStderr(), "Reading the account in %s mode. Nothing is changed.\n", s.mode())
		report, err := survey.Run(cmd.Context(), cfg)
		switch {
		case err != nil:
			return fmt.Errorf("%w. `stripe-provider doctor` checks the key and its permissions", err)
		case *asJSON:
			return printable.WriteJSON(cmd.OutOrStdout(), report)
		default:
			return report.WriteText(cmd.OutOrStdout())
		}
	})
	return cmd
}

func (s *settings) survey(account *stripeadapter.Account, options mapping.Options) survey.Config {
	return survey.Config{Account: account, Settings: survey.Settings{
		Mapping: options, Currencies: s.namedCurrencies(), DailyLimits: s.dailyLimits(),
	}}
}
