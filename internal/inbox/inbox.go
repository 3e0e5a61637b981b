// Package inbox receives Chargeless's events/v1 webhooks, keeps them in a Redis
// Stream that others may read too, and works out from them the current state
// of each action, ticket and payment alert. docs/events.md gives the format.
//
// Handoffs carry personal data. No type in this package decodes it: it stays in
// the stored body, which only Show returns, or is dropped by Config.Redact.
package inbox

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/contract"
	"stripe-provider/internal/alert"
)

const (
	// MinRetention is how long Chargeless asks a receiver to remember an id.
	MinRetention = 7 * 24 * time.Hour

	defaultRetention = 30 * 24 * time.Hour
	defaultMaxBytes  = 128 << 20
)

// Alerter is the part of *alert.Sender that the inbox uses.
type Alerter interface {
	Raise(alert.Alert)
	Enqueue(context.Context, alert.Alert) error
}

// Config configures an Inbox. One that is only queried needs just Redis and
// Namespace.
type Config struct {
	Redis     redis.UniversalClient
	Namespace string
	// Secrets are the endpoint's signing secrets; any of them will do.
	Secrets []string
	// Retention counts from an event's arrival. Zero is 30 days, and less than
	// MinRetention is MinRetention.
	Retention time.Duration
	// MaxBytes bounds all that the inbox keeps in Redis. Zero is 128 MiB.
	MaxBytes int64
	// Redact drops the requester's name and address, the subject and the
	// messages from an event before it is stored.
	Redact bool
	// Alerts is required by ServeHTTP and Run.
	Alerts Alerter
	// OnDelivery, if set, is called for each request. eventType is one of the
	// eleven known types or "other", so both arguments can label a metric.
	OnDelivery func(eventType string, result Result)
	// OnWrongSignature, if set, is called for a delivery that is rejected though its timestamp is fresh.
	OnWrongSignature func(settings string)
	Log              *slog.Logger     // nil discards
	Now              func() time.Time // nil is time.Now
}

// Inbox is the handler of POST /webhooks/chargeless, the processor behind it,
// and the queries over both. It is safe for concurrent use.
type Inbox struct {
	config Config
	store  store
	wake   chan struct{}
}

// New returns an Inbox. Events are stored but not processed until some replica
// calls Run.
func New(c Config) *Inbox {
	c.Retention = max(cmp.Or(c.Retention, defaultRetention), MinRetention)
	c.MaxBytes = cmp.Or(c.MaxBytes, defaultMaxBytes)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	if c.Now == nil {
		c.Now = time.Now
	}
	return &Inbox{config: c, store: newStore(c.Redis, c.Namespace), wake: make(chan struct{}, 1)}
}

// ReportSpan is how long after a key's receipt Chargeless can report its outcome.
const ReportSpan = contract.PollingPeriod + time.Hour

// Retention is how long an event is kept.
func (in *Inbox) Retention() time.Duration { return in.config.Retention }
