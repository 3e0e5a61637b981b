// Package stamps reads back from Stripe the refunds and cancellations that carry
// one of our idempotency keys.
package stamps

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/internal/stripeapi"
	"stripe-provider/mapping"
)

// Scan is a search of Stripe for the stamps made since a time. It is stored
// between pages, so that any replica can finish it.
type Scan struct {
	Since int64 `json:"since"`
	// Sweep adds news of refunds made before Since. A rebuild needs only their reversals.
	Sweep bool `json:"updates,omitempty"`
	// Parts is what is left to read.
	Parts []Part `json:"parts,omitempty"`
}

// Part is a range of the refunds, or of the events, that is read newest first.
type Part struct {
	Events bool  `json:"events,omitempty"`
	From   int64 `json:"from"`
	// To is zero before the first page. It is then when After was created, to go
	// on from if that cursor expires.
	To    int64  `json:"to,omitempty"`
	After string `json:"after,omitempty"`
	// Rejected is the last cursor that Stripe would not take.
	Rejected string `json:"rejected,omitempty"`
}

// NewScan returns a scan that has read nothing yet.
func NewScan(since int64, sweep bool) *Scan {
	return &Scan{Since: since, Sweep: sweep, Parts: []Part{{From: since}, {Events: true, From: since}}}
}

// Read reads one page of a part of s, and returns what is left of the part: with
// split, in two ranges where that would be quicker. Beside an error it still
// returns what it did read, and what is left after that.
func (s *Scan) Read(ctx context.Context, api *stripeapi.Client, part Part, split bool) ([]contract.Effect, []Part, error) {
	read := s.readRefunds
	if part.Events {
		read = s.readEvents
	}
	p, err := read(ctx, api, part.span())
	cursorRejected := part.After != "" && p.lastID == "" && (stripeapi.HasVerdict(err, mapping.Missing) || stripeapi.HasVerdict(err, mapping.Rejected))
	switch {
	case cursorRejected && part.After != part.Rejected: // as when its event has expired
		part.After, part.Rejected = "", part.After
		return nil, []Part{part}, nil
	case cursorRejected, err == nil && p.more && p.lastID == part.After:
		return nil, []Part{part}, stripeapi.ErrNoProgress
	case err == nil && !p.more:
		return p.effects, nil, nil
	case p.lastID != "":
		part.After, part.To = p.lastID, p.oldest
	}
	// The page shows how much time 100 items take. A range of several pages wastes
	// few calls, and is itself split if it turns out to be long.
	const pagesPerPart = 8
	pageTime, left := p.newest-p.oldest, part.To-part.From
	if err != nil || !split || pageTime == 0 || left < 2*pageTime {
		return p.effects, []Part{part}, err
	}
	ranges := part.span().Cut(min(left/2, pagesPerPart*pageTime)+1, 2)
	part.From = ranges[0].From
	return p.effects, []Part{part, {Events: part.Events, From: ranges[1].From, To: ranges[1].To}}, nil
}

func (p Part) span() stripeapi.Span { return stripeapi.Span{From: p.From, To: p.To, After: p.After} }

// page is the stamps in the part of a page that was read.
type page struct {
	effects        []contract.Effect
	newest, oldest int64
	lastID         string
	more           bool
}

func (s *Scan) readRefunds(ctx context.Context, api *stripeapi.Client, span stripeapi.Span) (page, error) {
	var expand []string
	if s.Sweep { // a rebuild learns of a reversal from its event
		expand = []string{stripeapi.ExpandFailure}
	}
	p, err := api.Refunds("", expand...).Page(ctx, span)
	if err != nil || len(p.Data) == 0 {
		return page{}, err
	}
	return page{mapping.RefundEffects(p.Data), p.Data[0].Created, p.Oldest().Created, p.Oldest().ID, p.HasMore}, nil
}

// stampEvents has all of a refund's, since which an account sends depends on its API version.
func stampEvents(api *stripeapi.Client) stripeapi.List[stripeapi.Event] {
	return api.Events(updated, deleted, "charge.refund.updated", "refund.updated", "refund.failed")
}

func (s *Scan) readEvents(ctx context.Context, api *stripeapi.Client, span stripeapi.Span) (page, error) {
	p, err := stampEvents(api).Page(ctx, span)
	if err != nil {
		return page{}, err
	}
	read := page{more: p.HasMore}
	for _, e := range p.Data {
		found, err := s.effectsOf(ctx, api, e)
		if err != nil {
			return read, err
		}
		read.effects, read.newest, read.oldest, read.lastID = append(read.effects, found...), p.Data[0].Created, e.Created, e.ID
	}
	return read, nil
}

func (s *Scan) effectsOf(ctx context.Context, api *stripeapi.Client, e *stripeapi.Event) ([]contract.Effect, error) {
	var o Object
	switch {
	case json.Unmarshal(e.Data.Object, &o) != nil:
		return nil, stripeapi.ErrUnexpectedAnswer
	case o.Object != "refund":
		// It is not read afresh, since a later cancellation can overwrite its stamp.
		return cancellationBy(e, o), nil
	case hadSucceeded(e), s.Sweep && o.Created < s.Since:
		return RefundOfEvent(ctx, api, e, o)
	default:
		return nil, nil // the list of refunds shows all that is needed
	}
}

// Since returns the stamps of a whole sweep: those in the list of refunds, and then those
// in events, each newest first. progress is told how many there are so far.
func Since(ctx context.Context, api *stripeapi.Client, since time.Time, progress func(int)) ([]contract.Effect, error) {
	var (
		mu      sync.Mutex
		effects []contract.Effect
	)
	add := func(found []contract.Effect) {
		mu.Lock()
		defer mu.Unlock()
		effects = append(effects, found...)
		progress(len(effects))
	}
	s, span := NewScan(since.Unix(), true), stripeapi.Span{From: since.Unix()}
	err := api.Refunds("", stripeapi.ExpandFailure).Scan(ctx, span, func(refunds []*stripe.Refund) error {
		add(mapping.RefundEffects(refunds))
		return nil
	})
	if err != nil {
		return nil, err
	}
	listed := len(effects)
	err = stampEvents(api).Scan(ctx, span, func(events []*stripeapi.Event) error {
		for _, e := range events {
			found, err := s.effectsOf(ctx, api, e)
			if err != nil {
				return err
			}
			add(found)
		}
		return nil
	})
	for _, part := range [][]contract.Effect{effects[:listed], effects[listed:]} {
		slices.SortStableFunc(part, func(a, b contract.Effect) int { return cmp.Compare(b.CreatedAt, a.CreatedAt) })
	}
	return effects, err
}
