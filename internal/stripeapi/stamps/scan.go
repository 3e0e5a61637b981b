// Package stamps reads back from Stripe the refunds and cancellations that carry
// one of our idempotency keys.
package stamps

import (
	"context"
	"encoding/json"
	"iter"
	"time"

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
	p, err := read(ctx, api, stripeapi.Span{From: part.From, To: part.To, After: part.After})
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
	older := Part{Events: part.Events, From: part.From, To: part.To - min(left/2, pagesPerPart*pageTime) - 1}
	part.From = older.To + 1
	return p.effects, []Part{part, older}, nil
}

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

func (s *Scan) readEvents(ctx context.Context, api *stripeapi.Client, span stripeapi.Span) (page, error) {
	// Which of a refund's events an account sends depends on its API version.
	p, err := api.Events(updated, deleted, "charge.refund.updated", "refund.updated", "refund.failed").Page(ctx, span)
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

// Since yields, a page at a time, the stamps of a whole sweep.
func Since(ctx context.Context, api *stripeapi.Client, since time.Time) iter.Seq2[[]contract.Effect, error] {
	return func(yield func([]contract.Effect, error) bool) {
		for s := NewScan(since.Unix(), true); len(s.Parts) > 0; {
			effects, rest, err := s.Read(ctx, api, s.Parts[0], false)
			if !yield(effects, err) || err != nil {
				return
			}
			s.Parts = append(rest, s.Parts[1:]...)
		}
	}
}
