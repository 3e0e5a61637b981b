package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"stripe-provider/internal/alert"
	"stripe-provider/internal/printable"
)

func alertsTestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "test",
		Short:   "Post one alert to ALERT_WEBHOOK_URL, and say what the webhook answered",
		Example: "  stripe-provider alerts test",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, _ []string) error {
		cfg := alert.Config{URL: s.alertURL(), ConsoleURL: s.consoleURL(), Namespace: s.RedisPrefix.value}
		s.require(cfg.URL != "", s.AlertWebhookURL, "is not set", "Use the address of an incoming webhook of your team's chat room.")
		if s.StripeAPIKey.value != "" {
			cfg.Namespace = s.namespace()
		}
		if err := s.check(); err != nil {
			return err
		}
		answer, err := alert.New(cfg).PostNow(cmd.Context(), alert.Alert{ID: "test", Text: "This is a test. Alerts that need a person will arrive here."})
		switch out := cmd.OutOrStdout(); {
		case answer.Status == 0:
			return err
		case *asJSON:
			if err := printable.WriteJSON(out, answer); err != nil {
				return err
			}
		case err == nil:
			fmt.Fprintf(out, "The webhook answered %d %s\nSee that the alert has arrived where your team will read it.\n", answer.Status, printable.Line(answer.Body))
		default:
			fmt.Fprintf(out, "The webhook answered %d %s\nThe alert was not accepted. Check ALERT_WEBHOOK_URL.\n", answer.Status, printable.Line(answer.Body))
		}
		if err != nil {
			return errReported
		}
		return nil
	})
	return cmd
}
