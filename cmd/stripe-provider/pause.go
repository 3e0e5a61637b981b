package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"

	"github.com/spf13/cobra"

	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/server"
)

func pauseCommand() *cobra.Command {
	return setPaused(true, "Paused", &cobra.Command{
		Use:   "pause",
		Short: "Stop every replica from writing to Stripe",
		Long: "Stop every replica from writing to Stripe. A new key is refused for good (merchant_hold), and an\n" +
			"open one is only checked. Reads and replays go on. The pause is kept in Redis; set PAUSED=true\n" +
			"for one that outlasts a loss of Redis.",
		Example: "  stripe-provider pause --reason 'Too many refunds since the 14:00 policy change'",
	})
}

func resumeCommand() *cobra.Command {
	return setPaused(false, "Resumed", &cobra.Command{
		Use:     "resume",
		Short:   "End a pause",
		Example: "  stripe-provider resume --reason 'The policy is rolled back'",
	})
}

func setPaused(paused bool, done string, cmd *cobra.Command) *cobra.Command {
	by, reason := actorFlag(cmd), reasonFlag(cmd)
	cmd.Args = cobra.NoArgs
	cmd.RunE = action(func(cmd *cobra.Command, s *settings, _ []string) error {
		p, err := s.build(server.Config{})
		if err != nil {
			return err
		}
		status, err := p.Actions.SetPaused(cmd.Context(), by(), paused, *reason)
		if err != nil {
			return textUsage(err)
		}
		fmt.Fprintln(cmd.OutOrStdout(), done, p.Ledger.Config().Namespace)
		if !status.Complete {
			fmt.Fprintln(cmd.ErrOrStderr(), "No server has finished setting this ledger up. Check that the servers use this Redis, prefix, mode and account.")
		}
		if status.Paused && !paused {
			fmt.Fprintln(cmd.ErrOrStderr(), "PAUSED is set here. A replica that has it stays paused until it is restarted without it.")
		}
		return nil
	})
	return cmd
}

func reasonFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("reason", "", "why; it is recorded with who and when")
}

// actorFlag adds --by, since in a container everyone is the same user.
func actorFlag(cmd *cobra.Command) func() audit.Actor {
	name := cmd.Flags().String("by", "", "your name, for the record (default user@host)")
	return func() audit.Actor {
		return audit.Actor{Name: cmp.Or(strings.TrimSpace(*name), userAtHost()), Via: "command"}
	}
}

func userAtHost() string {
	name := fmt.Sprint("uid ", os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname() // the name alone will do
	return strings.TrimSuffix(cmp.Or(os.Getenv("SUDO_USER"), name)+"@"+host, "@")
}

// textUsage makes an empty or overlong text a usage error.
func textUsage(err error) error {
	if errors.Is(err, audit.ErrNoText) || errors.Is(err, audit.ErrLongText) {
		return usageError{err}
	}
	return err
}
