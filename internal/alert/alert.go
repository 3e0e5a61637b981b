// Package alert posts alerts to the webhook of a chat room. They are queued in
// Redis, so that only one replica sends each, and neither a restart nor an
// outage of the webhook loses it.
package alert

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"stripe-provider/internal/parallel"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/redis/go-redis/v9"
)

const (
	// maxRaised bounds the alerts held in memory while Redis is down.
	maxRaised = 1000
	// pollInterval is how soon a retry, or another replica's alert, is noticed.
	pollInterval = time.Second
	// finalWriteTimeout is how long a write may go on after its context has ended.
	finalWriteTimeout = 2 * time.Second
	// never is the Repeat of an alert that has none.
	never = 100 * 365 * 24 * time.Hour
)

// Alert is one thing that needs a person.
type Alert struct {
	// ID names the occurrence. Alerts that share one are sent once.
	ID string
	// Text goes to the log and to a chat room: no personal data, no secret.
	Text string
	// Page is the console's page to link to, from OperationPage or SearchPage.
	// Empty is the overview.
	Page string
	// Repeat is how long further alerts with this ID are suppressed. Zero is for ever.
	Repeat time.Duration
	// Kind, if set, names alerts like this one. A flood of one kind becomes a summary.
	Kind string
	// Routine means that Chargeless's panel shows it too. It waits for all other alerts.
	Routine bool
}

func (a Alert) suppressedUntil(now time.Time) time.Time { return now.Add(cmp.Or(a.Repeat, never)) }

// Config configures a Sender.
type Config struct {
	Redis     redis.UniversalClient
	Namespace string
	// URL is the webhook, and a secret. Without it alerts are only logged, and
	// Redis is not used.
	URL string
	// ConsoleURL, if set, starts the link that ends each alert.
	ConsoleURL *url.URL
	Log        *slog.Logger     // nil discards
	Now        func() time.Time // nil is time.Now
}

// Sender queues alerts and delivers them. It is safe for concurrent use.
type Sender struct {
	queue      queue
	webhook    webhook
	consoleURL *url.URL
	log        *slog.Logger
	now        func() time.Time

	wakeStore, wakeDeliver chan struct{}

	mu      sync.Mutex
	raised  map[string]Alert // by ID, so that a flood of one leaves room for the others
	dropped int
	logged  *simplelru.LRU[string, time.Time] // ID to when it may be logged again
}

// New returns a Sender. Nothing is delivered until Run or Flush is called.
func New(c Config) *Sender {
	if c.Now == nil {
		c.Now = time.Now
	}
	logged, _ := simplelru.NewLRU[string, time.Time](maxRaised, nil) // Fails only for a size below 1.
	return &Sender{
		queue: newQueue(c.Redis, c.Namespace),
		webhook: webhook{
			url:    c.URL,
			source: strings.Trim(c.Namespace, "{}"),
			client: &http.Client{
				Timeout:       postTimeout,
				CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			},
		},
		consoleURL:  c.ConsoleURL,
		log:         cmp.Or(c.Log, slog.New(slog.DiscardHandler)),
		now:         c.Now,
		wakeStore:   make(chan struct{}, 1),
		wakeDeliver: make(chan struct{}, 1),
		raised:      map[string]Alert{},
		logged:      logged,
	}
}

// Raise hands a to Run or Flush and returns at once, without any I/O. Until
// one of them has stored it, a crash loses it.
func (s *Sender) Raise(a Alert) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, held := s.raised[a.ID]; !held && len(s.raised) >= maxRaised {
		s.dropped++
		return
	}
	s.raised[a.ID] = a
	signal(s.wakeStore)
}

// Enqueue logs a and stores it for delivery, unless its ID is suppressed. After an
// error it is safe to call again.
func (s *Sender) Enqueue(ctx context.Context, a Alert) error {
	s.logOnce(ctx, a)
	if s.webhook.url == "" {
		return nil
	}
	displaced, err := s.queue.add(ctx, a, s.link(a), s.link(Alert{}), s.now())
	if err != nil {
		return err
	}
	if displaced != "" {
		s.log.ErrorContext(ctx, "alert given up", "alert_id", displaced, "cause", "the queue is full")
	}
	signal(s.wakeDeliver)
	return nil
}

// PostNow logs a and posts it once, without Redis, for a test or an alert about Redis
// itself. Nothing suppresses or retries it: that is left to the caller.
func (s *Sender) PostNow(ctx context.Context, a Alert) (Answer, error) {
	s.logOnce(ctx, a)
	if s.webhook.url == "" {
		return Answer{}, nil
	}
	return s.webhook.post(ctx, message{Text: a.Text, Link: s.link(a)})
}

func (s *Sender) logOnce(ctx context.Context, a Alert) {
	now := s.now()
	s.mu.Lock()
	until, _ := s.logged.Get(a.ID)
	fresh := !now.Before(until)
	if fresh {
		s.logged.Add(a.ID, a.suppressedUntil(now))
	}
	s.mu.Unlock()
	if fresh {
		s.log.WarnContext(ctx, "alert", "alert_id", a.ID, "text", a.Text, "link", s.link(a))
	}
}

// Run stores and delivers alerts until ctx ends, and then stores what was
// raised last. End it after whatever calls Raise.
func (s *Sender) Run(ctx context.Context) {
	// Two loops, so that a slow webhook keeps no alert waiting in memory.
	var loops sync.WaitGroup
	for _, loop := range []parallel.Loop{
		{Name: "alerts cannot be stored", Log: s.log, Every: pollInterval, Wake: s.wakeStore, Step: parallel.Whole(s.storeRaised)},
		{Name: "alerts cannot be delivered", Log: s.log, Every: pollInterval, Wake: s.wakeDeliver, Step: parallel.Whole(s.deliverDue)},
	} {
		loops.Go(func() { loop.Run(ctx) })
	}
	loops.Wait()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalWriteTimeout)
	defer cancel()
	if err := s.storeRaised(ctx); err != nil {
		s.log.ErrorContext(ctx, "alerts lost at shutdown", "cause", err)
	}
}

// Flush stores what was raised and tries what is due, stopping at the first
// failure. What it could not deliver stays queued for any replica's Run.
func (s *Sender) Flush(ctx context.Context) error {
	return errors.Join(s.storeRaised(ctx), s.deliverDue(ctx))
}

func (s *Sender) storeRaised(ctx context.Context) error {
	s.mu.Lock()
	raised := slices.SortedFunc(maps.Values(s.raised), func(a, b Alert) int { return cmp.Compare(a.ID, b.ID) })
	dropped := s.dropped
	s.dropped = 0
	s.mu.Unlock()
	if dropped > 0 {
		s.log.ErrorContext(ctx, "alerts dropped: too many wait to be stored", "count", dropped)
	}

	// All are logged first: with Redis down, the log is their only record.
	for _, a := range raised {
		s.logOnce(ctx, a)
	}
	for _, a := range raised {
		if err := s.Enqueue(ctx, a); err != nil {
			return err
		}
		s.mu.Lock()
		delete(s.raised, a.ID)
		s.mu.Unlock()
	}
	return nil
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
