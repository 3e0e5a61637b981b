// Package lookup finds operations and events by what a person has in hand, and
// tells each operation's story in plain words. It reads the ledger, the events
// and Stripe, and writes only its own index.
package lookup

import (
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/idem"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

const day = 24 * time.Hour

// Config says where to look.
type Config struct {
	Ledger          idem.Config
	EventsRetention time.Duration
	Stripe          *stripeapi.Client
	Mapping         mapping.Options
	Dashboard       Dashboard
}

// Finder answers questions about operations. It is safe for concurrent use.
type Finder struct {
	cfg     Config
	redis   redis.UniversalClient
	ledger  *idem.Ledger
	inbox   *inbox.Inbox
	actions *audit.Log
}

// New returns a Finder. It does not connect.
func New(cfg Config) *Finder {
	return &Finder{
		cfg: cfg, redis: cfg.Ledger.Redis, ledger: idem.NewLedger(cfg.Ledger), actions: audit.New(cfg.Ledger),
		inbox: inbox.New(inbox.Config{Redis: cfg.Ledger.Redis, Namespace: cfg.Ledger.Namespace}),
	}
}

// Now is the time by the ledger's Config.
func (f *Finder) Now() time.Time {
	if f.cfg.Ledger.Now != nil {
		return f.cfg.Ledger.Now().UTC()
	}
	return time.Now().UTC()
}

// endOfTime bounds a listing that has no end: Redis's clock may be ahead of ours.
func (f *Finder) endOfTime() time.Time { return f.Now().AddDate(1, 0, 0) }

var startOfTime = time.UnixMilli(0)
