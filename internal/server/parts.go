package server

import (
	"cmp"
	"log/slog"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/alert"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/console"
	"stripe-provider/internal/ops/lookup"
	"stripe-provider/internal/ops/report"
	"stripe-provider/internal/ops/tasks"
	"stripe-provider/stripeadapter"
)

// Config holds each part's own settings. Build fills in what joins the parts:
// Redis, which it takes from Ledger, the log, and the hooks for metrics and alerts.
// A command sets only the parts that it uses.
type Config struct {
	ListenAddr string
	AdminAddr  string
	Log        *slog.Logger // nil discards
	AlertURL   string
	Dashboard  lookup.Dashboard
	// ReconcileEvery is how often a server reconciles, or 0 for never. ConnectionID is as in reconcile.Config.
	ReconcileEvery time.Duration
	ConnectionID   string

	Account stripeadapter.AccountConfig
	Ledger  idem.Config
	Adapter stripeadapter.Config
	Inbox   inbox.Config   // its route is served if it has Secrets
	Console console.Config // it is served if it is On
}

// Parts is each part of the product, built once, for serving or for a command.
type Parts struct {
	Account *stripeadapter.Account
	Ledger  *idem.Ledger
	Adapter *stripeadapter.Adapter
	Machine *idem.Machine
	Inbox   *inbox.Inbox
	Alerts  *alert.Sender
	Actions *audit.Log
	Tasks   *tasks.Book
	Finder  *lookup.Finder

	cfg        Config
	metrics    *metrics
	refusals   keyRefusals
	overload   overload
	traffic    traffic
	rejections rejections
}

// Build joins the parts. It starts nothing, and connects to nothing.
func Build(cfg Config) *Parts {
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	redis, namespace := cfg.Ledger.Redis, cfg.Ledger.Namespace
	p := &Parts{metrics: newMetrics()}
	p.Alerts = alert.New(alert.Config{Redis: redis, Namespace: namespace, URL: cfg.AlertURL, ConsoleURL: cfg.Console.URL, Log: cfg.Log, Now: cfg.Ledger.Now})
	cfg.Account.OnCall, cfg.Account.OnDenied = p.onCall, p.onDenied
	cfg.Ledger.Notify, cfg.Ledger.OnIncident = p.onChange, p.onIncident
	p.Ledger = idem.NewLedger(cfg.Ledger)

	cfg.Inbox.Redis, cfg.Inbox.Namespace, cfg.Inbox.Log = redis, namespace, cfg.Log
	cfg.Inbox.Alerts, cfg.Inbox.OnDelivery, cfg.Inbox.OnWrongSignature = p.Alerts, p.metrics.delivery, p.rejections.add
	p.Inbox = inbox.New(cfg.Inbox)
	if cfg.receivesEvents() {
		cfg.Adapter.Events = p.Inbox
	}

	cfg.Adapter.Account, cfg.Adapter.Ledger = stripeadapter.NewAccount(cfg.Account), p.Ledger
	cfg.Adapter.Log, cfg.Adapter.OnRequest, cfg.Adapter.OnWrongSignature = cfg.Log, p.onRequest, p.rejections.add
	p.Adapter = stripeadapter.New(cfg.Adapter)
	p.Account, p.Machine, p.Actions = p.Adapter.Account(), p.Adapter.Machine(), audit.New(p.Ledger)
	p.Tasks = tasks.New(tasks.Config{Ledger: p.Ledger, Account: p.Account, Mapping: cfg.Account.Mapping, Inbox: p.Inbox, Actions: p.Actions})
	p.Finder = lookup.New(lookup.Config{
		Ledger: p.Ledger, Inbox: p.Inbox, Actions: p.Actions, Tasks: p.Tasks,
		Account: p.Account, Mapping: cfg.Account.Mapping, Dashboard: cfg.Dashboard,
	})
	p.cfg = cfg
	return p
}

func (cfg Config) receivesEvents() bool { return len(cfg.Inbox.Secrets) > 0 }

// Reports says where a report reads.
func (p *Parts) Reports() report.Config {
	return report.Config{Ledger: p.Ledger, Tasks: p.Tasks, Stripe: p.Account.Client(), Mapping: p.cfg.Account.Mapping}
}
