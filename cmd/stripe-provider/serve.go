package main

import (
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"stripe-provider/internal/server"
	"stripe-provider/internal/setup/doctor"
)

func serveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Serve the contract (the default)",
		Long: "Serve the contract on LISTEN_ADDR, metrics on ADMIN_ADDR and, if it has users, the console on\n" +
			"CONSOLE_ADDR or under CONSOLE_PATH. Reconcile every RECONCILE_EVERY. Log to standard error.\n" +
			"On SIGTERM or SIGINT, finish the requests in progress and exit.",
		Example: "  STRIPE_API_KEY=rk_test_… SIGNING_SECRET=srmps_… REDIS_URL=redis://127.0.0.1:6379 stripe-provider serve",
		Args:    cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, s *settings, _ []string) error {
			ctx, cfg := cmd.Context(), s.server(cmd.ErrOrStderr())
			if err := s.check(); err != nil {
				return err
			}
			if os.Getenv("GOGC") == "" {
				// A server mostly waits for Stripe, so it trades processor time for memory.
				debug.SetGCPercent(50)
			}
			running, err := server.Start(ctx, cfg)
			if err != nil {
				return err
			}
			cfg.Log.Info("serving", "addr", running.Addr.String(), "admin_addr", running.AdminAddr.String(),
				"mode", s.mode(), "ledger", cfg.Ledger.Namespace, "version", buildInfo().Version)
			if running.ConsoleAddr != nil {
				cfg.Log.Info("serving the console", "console_addr", running.ConsoleAddr.String(), "console_path", cfg.Console.Path)
			}

			// A problem with Redis is only logged: reads work without it.
			redis, _ := checkRedis(ctx, cfg)
			for _, f := range append(s.takeFindings(), redis...) {
				if f.Level != doctor.OK && ctx.Err() == nil {
					cfg.Log.Warn(f.Message, "mend", f.Fix)
				}
			}

			err = running.Wait(ctx)
			cfg.Log.Info("stopped")
			return err
		}),
	}
}
