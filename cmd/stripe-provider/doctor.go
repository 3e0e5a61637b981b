package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"stripe-provider/internal/printable"
	"stripe-provider/internal/server"
	"stripe-provider/internal/setup/doctor"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Check the settings, the Stripe key's permissions and Redis; change nothing",
		Example: "  stripe-provider doctor",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, _ []string) error {
		cfg := s.server(io.Discard)
		findings := s.takeFindings()
		// Wrong settings could send the key somewhere that it should not go.
		if len(s.invalid) == 0 {
			findings = append(findings, examine(cmd.Context(), s, cfg)...)
		}
		ok := !doctor.Failed(findings)
		if err := writeFindings(cmd.OutOrStdout(), findings, ok, *asJSON); err != nil || ok {
			return err
		}
		return errReported
	})
	return cmd
}

// examine skips the checks that need Stripe or Redis once that one has failed.
func examine(ctx context.Context, s *settings, cfg server.Config) []doctor.Finding {
	findings := []doctor.Finding{{
		Level: doctor.OK, Check: "settings", Message: "The settings are valid, in " + s.mode() + " mode, with the ledger at " + cfg.Ledger.Namespace,
	}}
	p := server.Build(cfg)
	sample := s.survey(p.Account, cfg.Account.Mapping)
	findings = append(findings, doctor.Stripe(ctx, sample.Account)...)
	stripeWorks := !doctor.Failed(findings)
	if stripeWorks {
		findings = append(findings, doctor.Sample(ctx, sample)...)
	}
	findings = append(findings, doctor.Facts(ctx, cfg.Adapter.CustomerFacts, p.Account.Client(), cfg.Account.Mapping)...)
	findings = append(findings, doctor.Alerts(cfg.AlertURL))
	if sso := cfg.Console.SingleSignOn; sso != nil {
		findings = append(findings, doctor.SingleSignOn(ctx, sso, cfg.Console.URL))
	}
	redis, reachable := checkRedis(ctx, cfg)
	findings = append(findings, redis...)
	if !reachable {
		return findings
	}
	findings = append(findings, doctor.RedisCommands(ctx, cfg.Ledger.Redis, cfg.Ledger.Namespace))
	findings = append(findings, doctor.Ledger(ctx, p.Ledger)...)
	if stripeWorks {
		findings = append(findings, doctor.Account(ctx, p.Machine))
	}
	return findings
}

func checkRedis(ctx context.Context, cfg server.Config) (findings []doctor.Finding, reachable bool) {
	if len(cfg.Inbox.Secrets) == 0 {
		cfg.Inbox.MaxBytes = 0
	}
	return doctor.Redis(ctx, cfg.Ledger.Redis, cfg.Ledger.Namespace, cfg.Inbox.MaxBytes)
}

func writeFindings(w io.Writer, findings []doctor.Finding, ok, asJSON bool) error {
	if asJSON {
		return printable.WriteJSON(w, struct {
			OK       bool             `json:"ok"`
			Findings []doctor.Finding `json:"findings"`
		}{ok, findings})
	}
	for _, f := range findings {
		fmt.Fprintf(w, "%-4s  %-8s  %s\n", f.Level, f.Check, printable.Line(f.Message))
		if f.Fix != "" {
			fmt.Fprintf(w, "%16s→ %s\n", "", f.Fix)
		}
	}
	return nil
}

func (s *settings) mode() string {
	if s.live() {
		return "live"
	}
	return "test"
}

// takeFindings hands the warnings over, so that they are not printed twice.
func (s *settings) takeFindings() []doctor.Finding {
	var findings []doctor.Finding
	for _, r := range s.invalid {
		findings = append(findings, doctor.Finding{Level: doctor.Fail, Check: "settings", Message: r.problem, Fix: r.fix})
	}
	for _, r := range s.warnings {
		findings = append(findings, doctor.Finding{Level: doctor.Warn, Check: "settings", Message: r.problem, Fix: r.fix})
	}
	s.warnings = nil
	return findings
}
