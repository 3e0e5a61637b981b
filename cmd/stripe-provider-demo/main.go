// Command stripe-provider-demo runs the real server on a simulated Stripe and an
// embedded Redis, walks through a refund and a cancellation, and keeps serving,
// with the console on a month of a sample shop. It needs no key, and nothing leaves the machine.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http/httptest"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/kelseyhightower/envconfig"

	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/ops/console"
	"stripe-provider/internal/server"
	"stripe-provider/internal/server/redisconn"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

//nolint:gosec // Made up, and good only for this process's simulator and server.
const (
	apiKey        = "sk_test_demo"
	signingSecret = "srmps_demo"
	eventsSecret  = "srwh_demo"

	consoleName     = "demo"
	consolePassword = "demo-console-password"
)

// dailyLimits is REFUND_DAILY_LIMIT, in minor units.
var dailyLimits = map[string]int64{"USD": 50000, "EUR": 40000, "JPY": 60000}

func main() {
	flag.Usage = func() {
		fmt.Fprint(flag.CommandLine.Output(), "Runs stripe-provider on a simulated Stripe and an embedded Redis, on loopback.\n\n"+
			"Example:\n  LISTEN_ADDR=127.0.0.1:8081 ADMIN_ADDR=127.0.0.1:9091 CONSOLE_ADDR=127.0.0.1:8091 go run ./cmd/stripe-provider-demo\n")
	}
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "stripe-provider-demo:", err)
		os.Exit(1)
	}
}

// loopback keeps an address that names no host off the network, since the
// demo's secret is public.
func loopback(addr, otherwise string) string {
	addr = cmp.Or(strings.TrimSpace(addr), otherwise)
	if strings.LastIndex(addr, ":") <= 0 {
		return "127.0.0.1:" + strings.TrimPrefix(addr, ":")
	}
	return addr
}

func run(ctx context.Context, out io.Writer) error {
	var env struct {
		ListenAddr  string `envconfig:"LISTEN_ADDR"`
		AdminAddr   string `envconfig:"ADMIN_ADDR"`
		ConsoleAddr string `envconfig:"CONSOLE_ADDR"`
	}
	if err := envconfig.Process("", &env); err != nil {
		return err
	}

	consolePort := "8090"
	if env.ListenAddr != "" {
		consolePort = "0" // another server may have the default ports
	}

	clock, logLevel := &clock{}, &slog.LevelVar{}
	logLevel.Set(slog.LevelError)
	clock.setBack((historyDays + 1) * day)
	sim := stripesim.New(stripesim.Options{Now: clock.now, Key: apiKey, NoRequestLog: true})
	stripe := httptest.NewServer(sim)
	defer stripe.Close()
	embedded, err := miniredis.Run()
	if err != nil {
		return err
	}
	defer embedded.Close()
	redisURL := "redis://" + embedded.Addr()
	client, err := redisconn.Open(redisURL, redisconn.Standalone, nil)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()

	namespace := redisconn.Namespace("stripe-provider", false, "")
	// What differs from the defaults here is also in the line that invite prints.
	cfg := server.Config{
		ListenAddr: loopback(env.ListenAddr, "8080"), AdminAddr: loopback(env.AdminAddr, "9090"),
		Log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: logLevel})),
		Account: stripeadapter.AccountConfig{
			APIKey: apiKey, BaseURL: stripe.URL,
			Mapping: mapping.Options{OrderRefKeys: []string{"order_id"}, AttributeKeys: []string{"segment"}},
		},
		Ledger: idem.Config{
			Redis: client, Namespace: namespace, SendWindow: 15 * time.Minute, Retention: 90 * day, DailyLimits: dailyLimits, Now: clock.now,
		},
		Adapter: stripeadapter.Config{SigningSecrets: []string{signingSecret}, Currencies: slices.Sorted(maps.Keys(dailyLimits))},
		Inbox:   inbox.Config{Secrets: []string{eventsSecret}, MaxBytes: 128 << 20},
		Console: console.Config{
			Addr:  loopback(env.ConsoleAddr, consolePort),
			Users: []console.User{{Name: consoleName, Password: consolePassword, Operator: true}},
		},
	}
	d := &demo{out: out, cfg: cfg, sim: sim, clock: clock, logLevel: logLevel, redisURL: redisURL}
	running, err := server.Start(ctx, cfg)
	if err != nil {
		return err
	}
	d.parts = running.Parts
	d.chargeless = caller.Client{BaseURL: "http://" + running.Addr.String(), Secret: signingSecret}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	d.quietly(func(h history) { h.playMonth(ctx) })
	d.shop = openShop(sim)
	d.tell(ctx)
	d.quietly(func(h history) { h.playOpen(ctx) })
	d.err = cmp.Or(d.err, d.parts.Tasks.CatchUp(ctx, d.parts.Alerts))
	if d.err != nil {
		stop()
	} else {
		d.invite(running)
	}
	return cmp.Or(d.err, running.Wait(ctx))
}
