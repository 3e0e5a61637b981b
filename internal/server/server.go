// Package server wires the adapter, the ledger, the inbox, alerts, metrics and
// the console into one process, and starts and stops them in order.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/net/netutil"

	"stripe-provider/idem"
	"stripe-provider/internal/alert"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/ops/console"
	"stripe-provider/internal/ops/lookup"
	"stripe-provider/stripeadapter"
)

const (
	// drainTime is the longest that /readyz fails before the listener closes.
	drainTime = 5 * time.Second
	// shutdownGrace outlasts a mutation, which answers within 18 s.
	shutdownGrace = 20 * time.Second
	// maxConsoleConnections leaves the process's files to the contract's callers.
	maxConsoleConnections = 256
)

// Config holds each part's own settings. Start fills in what joins the parts:
// Redis, the log, and the hooks for metrics and alerts.
type Config struct {
	ListenAddr string
	AdminAddr  string
	Redis      redis.UniversalClient
	Namespace  string
	Log        *slog.Logger
	AlertURL   string
	Dashboard  lookup.Dashboard

	Account stripeadapter.AccountConfig
	Ledger  idem.Config
	Adapter stripeadapter.Config
	Inbox   inbox.Config   // its route is served if it has Secrets
	Console console.Config // it is served if it has Users
}

// Server is a running stripe-provider.
type Server struct {
	Addr, AdminAddr net.Addr
	ConsoleAddr     net.Addr // nil if the console is off

	adapter       *stripeadapter.Adapter
	inflight      *inflightLimiter
	public, admin *http.Server
	console       *http.Server // nil if it is off
	failed        chan error
	// Alerts stop after the workers, which raise them.
	workers, alerts group
}

// Start listens and begins to serve. It needs neither Redis nor Stripe to be up.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	l, err := listen(ctx, cfg)
	if err != nil {
		return nil, err
	}
	s := &Server{Addr: l.public.Addr(), AdminAddr: l.admin.Addr(), failed: make(chan error, 3)}

	alerts := alert.New(alert.Config{Redis: cfg.Redis, Namespace: cfg.Namespace, URL: cfg.AlertURL, ConsoleURL: cfg.Console.URL, Log: cfg.Log})
	m := newMetrics()
	cfg.Account.OnCall = m.stripeCall
	cfg.connectAlerts(alerts, m)
	cfg.Ledger.Redis, cfg.Ledger.Namespace = cfg.Redis, cfg.Namespace
	ledger := idem.NewLedger(cfg.Ledger)
	stored := storedMetrics{cfg: cfg, ledger: ledger}

	var work []func(context.Context)
	if len(cfg.Inbox.Secrets) > 0 {
		cfg.Inbox.Redis, cfg.Inbox.Namespace, cfg.Inbox.Log = cfg.Redis, cfg.Namespace, cfg.Log
		cfg.Inbox.Alerts, cfg.Inbox.OnDelivery = alerts, m.delivery
		stored.inbox = inbox.New(cfg.Inbox)
		cfg.Adapter.Events = stored.inbox
		work = append(work, stored.inbox.Run)
	}
	cfg.Adapter.Account, cfg.Adapter.Ledger = stripeadapter.NewAccount(cfg.Account), ledger
	cfg.Adapter.Log, cfg.Adapter.OnRequest = cfg.Log, m.request
	s.adapter = stripeadapter.New(cfg.Adapter)
	s.inflight = newInflightLimiter(s.adapter)
	finding := lookup.Config{
		Ledger: cfg.Ledger, EventsRetention: cfg.Inbox.Retention,
		Stripe: cfg.Adapter.Account.Client(), Mapping: cfg.Account.Mapping, Dashboard: cfg.Dashboard,
	}
	// The index also serves the find command, so it is kept without a console too.
	work = append(work, func(ctx context.Context) { lookup.New(finding).Run(ctx, cfg.Log) })

	s.alerts.start(ctx, alerts.Run, (&redisMonitor{ledger: ledger, alerts: alerts}).run)
	s.workers.start(ctx, append(work, s.adapter.Watch)...)
	s.public, s.admin = newHTTPServer(s.inflight, cfg.Log), newHTTPServer(m.handler(stored), cfg.Log)
	s.public.ConnState = s.inflight.countConnection
	s.serve(s.public, netutil.LimitListener(l.public, maxConnections))
	s.serve(s.admin, l.admin)
	if l.console != nil {
		services := console.Services{Lookup: finding, Machine: idem.NewMachine(ledger, cfg.Adapter.Account), Log: cfg.Log}
		s.console, s.ConsoleAddr = newConsoleServer(ctx, console.New(cfg.Console, services), cfg.Log), l.console.Addr()
		s.serve(s.console, netutil.LimitListener(l.console, maxConsoleConnections))
	}
	return s, nil
}

type listeners struct{ public, admin, console net.Listener }

// listen opens every listener, or none.
func listen(ctx context.Context, cfg Config) (l listeners, err error) {
	var opened []net.Listener
	open := func(setting, addr string) (listener net.Listener) {
		if err != nil {
			return nil
		}
		if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", addr); err != nil {
			err = fmt.Errorf("%s: %w; choose another address", setting, err)
			for _, other := range opened {
				_ = other.Close()
			}
		}
		opened = append(opened, listener)
		return listener
	}
	l.public, l.admin = open("LISTEN_ADDR", cfg.ListenAddr), open("ADMIN_ADDR", cfg.AdminAddr)
	if len(cfg.Console.Users) > 0 {
		l.console = open("CONSOLE_ADDR", cfg.Console.Addr)
	}
	return l, err
}

func (s *Server) serve(server *http.Server, l net.Listener) {
	go func() { s.failed <- server.Serve(l) }()
}

// newConsoleServer allows for a long report, and ends one at shutdown.
func newConsoleServer(ctx context.Context, h http.Handler, log *slog.Logger) *http.Server {
	server := newHTTPServer(h, log)
	server.ReadHeaderTimeout, server.ReadTimeout, server.WriteTimeout = 10*time.Second, 20*time.Second, console.ReportBudget+time.Minute
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	server.BaseContext = func(net.Listener) context.Context { return ctx }
	server.RegisterOnShutdown(cancel)
	return server
}

func newHTTPServer(h http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler: h,
		// Chargeless sends a request at once, and waits 5 s for a read.
		ReadHeaderTimeout: 3 * time.Second,
		ReadTimeout:       5 * time.Second,
		WriteTimeout:      5*time.Second + shutdownGrace,
		IdleTimeout:       75 * time.Second, // over a proxy's usual 60 s, so that the proxy closes first
		MaxHeaderBytes:    16 << 10,
		// "OPTIONS *" is verified like any other request.
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
}

// Wait serves until ctx ends, then lets every attempt finish and store its
// outcome. That takes at most drainTime and shutdownGrace together.
func (s *Server) Wait(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
	case err = <-s.failed:
	}
	s.adapter.Drain()
	s.public.SetKeepAlivesEnabled(false)
	s.inflight.awaitIdle(drainTime)

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	unfinished := s.public.Shutdown(grace)
	if unfinished == nil {
		s.adapter.Wait()
	}
	if s.console != nil {
		unfinished = cmp.Or(unfinished, s.console.Shutdown(grace))
	}
	s.workers.stop()
	s.alerts.stop()
	return errors.Join(err, unfinished, s.admin.Close())
}

// group is goroutines that run until they are stopped together.
type group struct {
	cancel context.CancelFunc
	wg     sync.WaitGroup
}

func (g *group) start(ctx context.Context, jobs ...func(context.Context)) {
	ctx, g.cancel = context.WithCancel(context.WithoutCancel(ctx))
	for _, job := range jobs {
		g.wg.Go(func() { job(ctx) })
	}
}

func (g *group) stop() {
	g.cancel()
	g.wg.Wait()
}
