package main

import (
	"cmp"
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/stripe/stripe-go/v79"

	"stripe-provider/internal/printable"
)

// release is the newest in CHANGELOG.md.
const release = "0.3.0"

// An image's build can set these with -ldflags -X, since it has no git history.
var version, commit string

type build struct {
	Version    string `json:"version"`
	Commit     string `json:"commit"`
	APIVersion string `json:"stripe_api_version"`
}

func buildInfo() build {
	b := build{Version: cmp.Or(version, release), Commit: commit, APIVersion: stripe.APIVersion}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				b.Commit = cmp.Or(b.Commit, setting.Value)
			}
		}
	}
	b.Commit = cmp.Or(b.Commit, "unknown")
	return b
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version, the commit and the Stripe API version",
		Example: "  stripe-provider version --json",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, _ *settings, _ []string) error {
		b := buildInfo()
		if *asJSON {
			return printable.WriteJSON(cmd.OutOrStdout(), b)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "stripe-provider %s, commit %s, Stripe API %s\n", b.Version, b.Commit, b.APIVersion)
		return nil
	})
	return cmd
}
