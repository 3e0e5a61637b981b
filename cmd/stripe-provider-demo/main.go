// Command stripe-provider-demo runs the real server on a simulated Stripe and an
// embedded Redis, walks through a refund and a cancellation, and keeps serving.
// It needs no key, and nothing leaves the machine.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/kelseyhightower/envconfig"

	"stripe-provider/idem"
	"stripe-provider/internal/caller"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/redisconn"
	"stripe-provider/internal/server"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

//nolint:gosec // Made up, and good only for this process's simulator and server.
const (
	apiKey        = "sk_test_demo"
	signingSecret = "srmps_demo"
	eventsSecret  = "srwh_demo"
)

func main() {
	flag.Usage = func() {
		fmt.Fprint(flag.CommandLine.Output(), "Runs stripe-provider on a simulated Stripe and an embedded Redis, on loopback.\n\n"+
			"Example:\n  LISTEN_ADDR=127.0.0.1:8081 ADMIN_ADDR=127.0.0.1:9091 go run ./cmd/stripe-provider-demo\n")
	}
	if flag.Parse(); flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout)
	if stop(); err != nil {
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
		ListenAddr string `envconfig:"LISTEN_ADDR"`
		AdminAddr  string `envconfig:"ADMIN_ADDR"`
	}
	if err := envconfig.Process("", &env); err != nil {
		return err
	}

	sim := stripesim.New(stripesim.Options{Key: apiKey, NoRequestLog: true})
	stripe := httptest.NewServer(sim)
	defer stripe.Close()
	embedded, err := miniredis.Run()
	if err != nil {
		return err
	}
	defer embedded.Close()
	redisURL := "redis://" + embedded.Addr()
	client, err := redisconn.Open(redisURL, redisconn.Standalone)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()

	cfg := server.Config{
		ListenAddr: loopback(env.ListenAddr, "8080"), AdminAddr: loopback(env.AdminAddr, "9090"),
		Redis: client, Namespace: redisconn.Namespace("stripe-provider", false, ""),
		Log: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
		Account: stripeadapter.AccountConfig{
			APIKey: apiKey, BaseURL: stripe.URL,
			Mapping: mapping.Options{OrderRefKeys: []string{"order_id"}, AttributeKeys: []string{"segment"}},
		},
		Ledger:  idem.Config{SendWindow: 15 * time.Minute, Retention: 90 * day},
		Adapter: stripeadapter.Config{SigningSecrets: []string{signingSecret}, Currencies: []string{"USD", "EUR", "JPY"}},
		Inbox:   inbox.Config{Secrets: []string{eventsSecret}, MaxBytes: 16 << 20},
	}
	d := &demo{out: out, cfg: cfg, sim: sim, shop: openShop(sim), redisURL: redisURL}
	running, err := server.Start(ctx, cfg)
	if err != nil {
		return err
	}
	d.chargeless = caller.Client{BaseURL: "http://" + running.Addr.String(), Secret: signingSecret}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if d.tell(ctx); d.err != nil {
		stop()
	} else {
		d.invite(running.AdminAddr.String())
	}
	return cmp.Or(d.err, running.Wait(ctx))
}
