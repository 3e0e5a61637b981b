// Package tasks follows each operation that needs a person until the customer has
// what they are owed. The rules are in the package explain. This package feeds them
// from the ledger, Stripe and Chargeless's events, and keeps the result in Redis.
// It writes nothing to Stripe, and changes no record.
package tasks

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/inbox"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/mapping"
	"stripe-provider/stripeadapter"
)

const day = 24 * time.Hour

// Config says where tasks come from.
type Config struct {
	Ledger  *idem.Ledger
	Account *stripeadapter.Account
	Mapping mapping.Options
	Inbox   *inbox.Inbox
	Actions *audit.Log
}

// Book holds the tasks. It is safe for concurrent use, and by many processes.
type Book struct {
	cfg       Config
	ledger    *idem.Ledger
	redis     redis.UniversalClient
	prefix    string
	retention time.Duration

	wake     chan struct{}
	hasSwept atomic.Bool // in this process

	mu   sync.Mutex
	news map[string]news // by idempotency key
}

// New returns a Book. It does not connect.
func New(cfg Config) *Book {
	ledger := cfg.Ledger.Config()
	return &Book{
		cfg: cfg, ledger: cfg.Ledger, redis: ledger.Redis, prefix: ledger.Namespace + ":tasks:", retention: ledger.Retention,
		wake: make(chan struct{}, 1), news: map[string]news{},
	}
}

func (b *Book) now() time.Time { return b.ledger.Now().UTC() }

// The keys in Redis. docs/architecture.md says what each holds.
func (b *Book) fileKey(s subject) string         { return b.prefix + "of:" + string(s) }
func (b *Book) aboutKey(id string) string        { return b.prefix + "about:" + id }
func (b *Book) openKey(kind explain.Kind) string { return b.prefix + "open:" + string(kind) }
func (b *Book) ticketOfKey(action string) string { return b.prefix + "ticket-of:" + action }
func (b *Book) rowsKey() string                  { return b.prefix + "rows" }
func (b *Book) dueKey() string                   { return b.prefix + "due" }
func (b *Book) solvedKey() string                { return b.prefix + "solved" }
func (b *Book) reopenedKey() string              { return b.prefix + "reopened" }
func (b *Book) progressKey() string              { return b.prefix + "progress" }
func (b *Book) leaseKey() string                 { return b.prefix + "lease" }

func score(t time.Time) float64 { return float64(t.UnixMilli()) }

func storeError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", idem.ErrStore, err)
}
