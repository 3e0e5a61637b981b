// Package server builds each part of the product once, for serving and for the
// commands, and starts and stops the parts in order.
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

	"golang.org/x/net/netutil"
)

const (
	// drainTime is the longest that /readyz fails before the listener closes.
	drainTime = 5 * time.Second
	// shutdownGrace outlasts a mutation, which answers within 18 s.
	shutdownGrace = 20 * time.Second
)

// Server is a running stripe-provider.
type Server struct {
	*Parts
	Addr, AdminAddr net.Addr
	ConsoleAddr     net.Addr // nil if the console is off

	inflight      *inflightLimiter
	public, admin *http.Server
	console       *http.Server // nil unless it has a listener of its own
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
	p := Build(cfg)
	cfg = p.cfg
	s := &Server{Parts: p, Addr: l.public.Addr(), AdminAddr: l.admin.Addr(), inflight: newInflightLimiter(p.Adapter), failed: make(chan error, 3)}

	// The index also serves the find command, so it is kept without a console too.
	work := []func(context.Context){
		p.Adapter.Watch, p.publishBlockers, p.monitorConditions,
		p.Inbox.Run, // even without a secret, so that events from before still expire
		func(ctx context.Context) { p.Finder.Run(ctx, cfg.Log) },
		func(ctx context.Context) { p.Tasks.Run(ctx, p.Alerts, cfg.Log) },
	}
	if cfg.ReconcileEvery > 0 {
		work = append(work, p.keepReconciling)
	}
	s.alerts.start(ctx, p.Alerts.Run, (&redisMonitor{ledger: p.Ledger, alerts: p.Alerts, log: cfg.Log}).run)
	s.workers.start(ctx, work...)
	s.public, s.admin = newHTTPServer(s.inflight, cfg.Log), newHTTPServer(p.metrics.handler(storedMetrics{p}), cfg.Log)
	s.public.ConnState = s.inflight.countConnection
	stopping, stopPages := context.WithCancel(context.WithoutCancel(ctx))
	s.public.RegisterOnShutdown(stopPages)
	switch {
	case l.console != nil:
		s.console, s.ConsoleAddr = newConsoleServer(stopping, p.consoleHandler(), cfg.Log), l.console.Addr()
		s.serve(s.console, netutil.LimitListener(l.console, maxConsoleConnections))
	case cfg.Console.On():
		s.ConsoleAddr, s.public.Handler = s.Addr, &sharedPort{
			contract: s.inflight, console: p.consoleHandler(), adapter: p.Adapter, cfg: cfg.Console, stopping: stopping,
			places: make(chan struct{}, maxConsoleConnections),
		}
	}
	s.serve(s.public, netutil.LimitListener(l.public, maxConnections))
	s.serve(s.admin, l.admin)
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
	if cfg.Console.On() && cfg.Console.Path == "" {
		l.console = open("CONSOLE_ADDR", cfg.Console.Addr)
	}
	return l, err
}

func (s *Server) serve(server *http.Server, l net.Listener) {
	go func() { s.failed <- server.Serve(l) }()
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
	s.Adapter.Drain()
	s.public.SetKeepAlivesEnabled(false)
	s.inflight.awaitIdle(drainTime)

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	unfinished := s.public.Shutdown(grace)
	if unfinished == nil {
		s.Adapter.Wait()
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
