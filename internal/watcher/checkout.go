package watcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/cache"
	"stripe-provider/idem"
	"stripe-provider/internal/parallel"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

const (
	// receiptWait is how long a missing receipt number is looked for.
	receiptWait = 24 * time.Hour
	// hintBudget is all that a search loses to a Redis that does not answer.
	hintBudget = 250 * time.Millisecond
)

// CheckoutIndex keeps hints about Checkout Sessions, which Stripe cannot search. A hint may be
// stale, lost or wrong, so whoever follows one reads its session afresh.
type CheckoutIndex struct {
	hints *cache.Hints
	api   *stripeapi.Client
	opts  mapping.Options
	now   func() time.Time
	// cursorName changes with the settings that decide the hints, which begins a new first pass.
	cursorName string
}

// NewCheckoutIndex returns the index that is kept beside a ledger. It does not connect.
func NewCheckoutIndex(ledger *idem.Ledger, api *stripeapi.Client, opts mapping.Options) *CheckoutIndex {
	cfg := ledger.Config()
	return &CheckoutIndex{
		hints: cache.NewHints(cfg.Redis, cfg.Namespace+":checkout"), api: api, opts: opts, now: ledger.Now,
		cursorName: fmt.Sprint(opts.GuestCharges, opts.OrderRefSources, opts.OrderRefKeys),
	}
}

// indexProgress is the index's cursor. Its zero value has read nothing.
type indexProgress struct {
	// Followed is when the last pass over events began, and at first when the first pass did.
	Followed time.Time `json:"followed"`
	// After is the oldest session that the first pass has read.
	After     string `json:"after,omitempty"`
	FirstDone bool   `json:"first_done,omitempty"`
	// ReceiptsFrom is when the oldest session was made whose receipt number is awaited.
	ReceiptsFrom int64 `json:"receipts_from,omitempty"`

	FailingSince time.Time `json:"failing_since,omitzero"`
	NextTry      time.Time `json:"next_try,omitzero"`
}

// readIndexProgress takes progress that cannot be read, or whose events Stripe no longer lists, for none.
func readIndexProgress(stored string, now time.Time) indexProgress {
	var p indexProgress
	if json.Unmarshal([]byte(stored), &p) != nil || now.Sub(p.Followed) > stripeapi.EventsKept-time.Hour {
		return indexProgress{}
	}
	return p
}

// Run keeps the index until ctx ends. Every replica runs it, and one works at a time.
func (x *CheckoutIndex) Run(ctx context.Context, log *slog.Logger) {
	if x.opts.UsesCheckoutIndex() {
		parallel.Loop{Name: "keeping the Checkout index", Log: log, Every: Every, Step: x.Step}.Run(ctx)
	}
}

// Step makes the pass over events if it is due, and otherwise reads a page of the first pass.
func (x *CheckoutIndex) Step(ctx context.Context) (more bool, err error) {
	lease, err := x.hints.Take(ctx, x.cursorName)
	if err != nil {
		return false, ignoreNoLease(err)
	}
	defer lease.End(ctx)
	t := &indexTurn{CheckoutIndex: x, lease: lease, began: x.now()}
	t.indexProgress = readIndexProgress(lease.Cursor, t.began)
	t.Followed = cmp.Or(t.Followed, t.began)
	switch {
	case t.began.Before(t.NextTry):
		return false, nil
	case t.began.Sub(t.Followed) >= SweepEvery:
		err = t.follow(ctx)
	case !t.FirstDone:
		err = t.readOlder(ctx)
	default:
		return false, nil
	}
	if err == nil {
		t.FailingSince = time.Time{}
	} else { // as for a scan, each wait is twice the last
		t.FailingSince = cmp.Or(t.FailingSince, t.began)
		t.NextTry = t.began.Add(min(t.began.Sub(t.FailingSince), SweepEvery))
	}
	cursor, _ := json.Marshal(t.indexProgress) // its times came from JSON or the clock
	_, storeErr := lease.Store(ctx, nil, string(cursor), t.began)
	err = cmp.Or(err, storeErr)
	return err == nil && !t.FirstDone, ignoreNoLease(err)
}

func ignoreNoLease(err error) error {
	if errors.Is(err, cache.ErrNoLease) {
		return nil
	}
	return err
}

// indexTurn is one step's work under the lease.
type indexTurn struct {
	*CheckoutIndex
	lease *cache.Turn
	began time.Time

	mu sync.Mutex // pages are stored side by side
	indexProgress
}

func (t *indexTurn) readOlder(ctx context.Context) error {
	page, err := t.sessions().Page(ctx, stripeapi.Span{From: t.began.Add(-cache.MaxHintAge).Unix(), After: t.After})
	if err != nil {
		return err
	}
	full, err := t.store(ctx, t.opts, page.Data)
	if err != nil {
		return err
	}
	if t.FirstDone = full || !page.HasMore; !t.FirstDone {
		t.After = page.Oldest().ID
	}
	return nil
}

// follow goes by events, since a session can be completed a day after it was made.
func (t *indexTurn) follow(ctx context.Context) error {
	err := t.completions().Scan(ctx, stripeapi.Span{From: t.Followed.Add(-sweepOverlap).Unix()}, func(events []*stripeapi.Event) error {
		_, err := t.store(ctx, t.opts, sessionsOf(events))
		return err
	})
	if from := t.ReceiptsFrom; err == nil && from != 0 { // no event tells of a receipt
		t.ReceiptsFrom = 0
		ordersOnly := t.opts
		ordersOnly.GuestCharges = false // or an email's hint would come back after an erasure
		err = t.sessions().Scan(ctx, stripeapi.Span{From: from}, func(sessions []*stripe.CheckoutSession) error {
			_, err := t.store(ctx, ordersOnly, sessions)
			return err
		})
		if err != nil {
			t.ReceiptsFrom = from
		}
	}
	if err == nil {
		t.Followed = t.began
	}
	return err
}

func (t *indexTurn) store(ctx context.Context, opts mapping.Options, sessions []*stripe.CheckoutSession) (full bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var hints []cache.Hint
	for _, s := range sessions {
		made := time.Unix(s.Created, 0)
		for hint, variant := range opts.Hints(s) {
			hints = append(hints, cache.Hint{Text: string(hint), Variant: variant, ID: s.ID, At: made})
		}
		// An event does not show the charge, so its session is read once whatever its age.
		charge := mapping.ChargeOfSession(s)
		unseen := charge == nil && !expanded(s)
		if opts.AwaitsReceipt(s) && (unseen || charge != nil && t.began.Sub(time.Unix(charge.Created, 0)) < receiptWait) {
			t.ReceiptsFrom = min(cmp.Or(t.ReceiptsFrom, s.Created), s.Created)
		}
	}
	return t.lease.Store(ctx, hints, "", t.began)
}

// expanded reports whether a session shows more of its payment than an id.
func expanded(s *stripe.CheckoutSession) bool {
	return s.PaymentIntent != nil && s.PaymentIntent.Created != 0 || s.Invoice != nil && s.Invoice.Created != 0
}

// sessions expands nothing that no hint needs, which would double a page's time.
func (x *CheckoutIndex) sessions() stripeapi.List[stripe.CheckoutSession] {
	if slices.Contains(x.opts.OrderRefSources, mapping.FromReceiptNumber) {
		return x.api.CompletedSessions("", "data.payment_intent.latest_charge", "data.invoice.charge")
	}
	return x.api.CompletedSessions("")
}

func (x *CheckoutIndex) completions() stripeapi.List[stripeapi.Event] {
	return x.api.Events("checkout.session.completed")
}

// sessionsOf reads of each event's session only what every API version has.
func sessionsOf(events []*stripeapi.Event) (sessions []*stripe.CheckoutSession) {
	for _, e := range events {
		var o struct {
			ID                string
			Created           int64
			Metadata          map[string]string
			ClientReferenceID string `json:"client_reference_id"`
			Customer          *stripe.Customer
			Details           struct{ Email string } `json:"customer_details"`
			Intent            *stripe.PaymentIntent  `json:"payment_intent"`
			Invoice           *stripe.Invoice
		}
		if json.Unmarshal(e.Data.Object, &o) == nil {
			sessions = append(sessions, &stripe.CheckoutSession{
				ID: o.ID, Created: cmp.Or(o.Created, e.Created), Status: stripe.CheckoutSessionStatusComplete, Metadata: o.Metadata,
				ClientReferenceID: o.ClientReferenceID, Customer: o.Customer, PaymentIntent: o.Intent, Invoice: o.Invoice,
				CustomerDetails: &stripe.CheckoutSessionCustomerDetails{Email: o.Details.Email},
			})
		}
	}
	return sessions
}

// Sessions returns the ids of the sessions that may have a hint: those that the index holds, and
// those in one page of the events since its last pass. Without Redis it returns none.
func (x *CheckoutIndex) Sessions(ctx context.Context, hint mapping.Hint) ([]string, error) {
	asking, cancel := context.WithTimeout(ctx, hintBudget)
	defer cancel()
	ids, cursor, _ := x.hints.Lookup(asking, string(hint), x.cursorName)
	followed := readIndexProgress(cursor, x.now()).Followed
	if followed.IsZero() {
		return ids, nil
	}
	events, err := x.completions().Page(ctx, stripeapi.Span{From: followed.Add(-sweepOverlap).Unix()})
	if err != nil {
		return nil, err
	}
	return append(ids, slices.DeleteFunc(x.opts.Hinted(sessionsOf(events.Data), hint), func(id string) bool { return slices.Contains(ids, id) })...), nil
}

// Forget drops the hint of an email, and reports whether there was one.
func (x *CheckoutIndex) Forget(ctx context.Context, email string) (bool, error) {
	return x.hints.Drop(ctx, string(mapping.EmailHint(email)))
}
