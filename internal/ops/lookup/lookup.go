// Package lookup finds operations and events by what a person has in hand, and
// tells each operation's story in plain words. It reads the ledger, the events
// and Stripe, and itself writes only its index.
package lookup

import (
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/tasks"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

const day = 24 * time.Hour

// Config says where to look.
type Config struct {
	Ledger    *idem.Ledger
	Inbox     *inbox.Inbox
	Actions   *audit.Log
	Tasks     *tasks.Book
	Account   *stripeadapter.Account
	Mapping   mapping.Options
	Dashboard Dashboard
}

// Finder answers questions about operations. It is safe for concurrent use.
type Finder struct {
	cfg       Config
	ledgerCfg idem.Config
	redis     redis.UniversalClient
	ledger    *idem.Ledger
	inbox     *inbox.Inbox
	actions   *audit.Log
	stripe    *stripeapi.Client
}

// New returns a Finder. It does not connect.
func New(cfg Config) *Finder {
	ledgerCfg := cfg.Ledger.Config()
	return &Finder{cfg: cfg, ledgerCfg: ledgerCfg, redis: ledgerCfg.Redis, ledger: cfg.Ledger, inbox: cfg.Inbox, actions: cfg.Actions, stripe: cfg.Account.Client()}
}

// Now is the time by the ledger's clock.
func (f *Finder) Now() time.Time { return f.ledger.Now().UTC() }

// Dashboard makes links into Stripe's Dashboard.
func (f *Finder) Dashboard() Dashboard { return f.cfg.Dashboard }

// endOfTime bounds a listing that has no end: Redis's clock may be ahead of ours.
func (f *Finder) endOfTime() time.Time { return f.Now().AddDate(1, 0, 0) }

var startOfTime = time.UnixMilli(0)
