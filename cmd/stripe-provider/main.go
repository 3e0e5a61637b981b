// Command stripe-provider serves Chargeless's merchant-provider/v1 contract on a
// Stripe account, and holds the tools for running it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // The image has no zone files, and report takes --timezone.

	"github.com/spf13/cobra"

	"stripe-provider/internal/printable"
	"stripe-provider/internal/server/redisconn"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	// go-redis would print its own failures, which every caller reports anyway.
	redisconn.LogTo(slog.New(slog.DiscardHandler))
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// errReported ends a command with status 1 once it has printed its findings.
var errReported = errors.New("reported")

// usageError ends a command with status 2: a wrong argument, flag or setting.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// failure is any other error from a command's own work. What is neither came
// from cobra's reading of the command line.
type failure struct{ error }

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := rootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if errors.Is(err, errReported) {
		return 1
	}
	fmt.Fprintln(stderr, "stripe-provider:", printable.Lines(err.Error()))
	if _, failed := errors.AsType[failure](err); failed {
		return 1
	}
	fmt.Fprintf(stderr, "See '%s --help'.\n", cmd.CommandPath())
	return 2
}

func rootCommand() *cobra.Command {
	root := serveCommand()
	root.Use, root.Short = "stripe-provider", "Chargeless's merchant-provider/v1 endpoint for a merchant on Stripe"
	root.Long = root.Short + ".\n\nWithout a command it serves. Settings come from the environment; docs/settings.md lists them.\n" +
		"The exit status is 0 for success, 1 for a finding or a failure, and 2 for wrong usage or settings."
	root.Args = nil // so that a mistyped command gets cobra's suggestion
	root.Version = buildInfo().Version
	root.SilenceErrors, root.SilenceUsage = true, true
	root.AddCommand(
		serveCommand(), callCommand(), checkCommand(), doctorCommand(), surveyCommand(), reconcileCommand(), versionCommand(), completionCommand(),
		findCommand(), reportCommand(), pauseCommand(), resumeCommand(), eraseCommand(),
		parent("alerts", "Try the webhook that alerts are posted to", alertsTestCommand()),
		parent("operations", "Inspect the ledger of refunds and cancellations", operationsListCommand(), operationsShowCommand(), operationsNoteCommand(), operationsResolveCommand()),
		parent("tasks", "List and close what needs a person", tasksListCommand(), tasksCloseCommand()),
		parent("events", "Inspect the events received from Chargeless", eventsListCommand(), eventsShowCommand()),
		parent("sandbox", "Prepare a Stripe sandbox", sandboxSeedCommand()),
	)
	return root
}

func parent(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Example: children[0].Example, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return usagef("%s needs a subcommand", name) },
	}
	cmd.AddCommand(children...)
	return cmd
}

// action gives a command the settings, and closes what it opened through them. It
// prints the warnings that the command has not reported in its own way.
func action(do func(cmd *cobra.Command, s *settings, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s := readSettings()
		defer s.close()
		err := do(cmd, s, args)
		for _, warning := range s.warnings {
			fmt.Fprintln(cmd.ErrOrStderr(), "stripe-provider: warning:", warning)
		}
		if _, usage := errors.AsType[usageError](err); err == nil || usage || errors.Is(err, errReported) {
			return err
		}
		return failure{err}
	}
}

func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "write JSON") }
