package console

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"stripe-provider/internal/inbox"
	"stripe-provider/internal/ops/lookup"
	"stripe-provider/internal/ops/reconcile"
)

const shownRefusals = 6

type overviewPage struct {
	lookup.Overview
	Known bool // whether Redis answered
	Chart chart
}

// Rebuilding reports whether requests may be waiting for the ledger.
func (p overviewPage) Rebuilding() bool {
	return !p.NoWrites && (!p.Status.Complete || p.Status.CatchingUp)
}

// Limited reports whether the daily limit is refusing refunds.
func (p overviewPage) Limited() bool {
	return p.OverLimit > 0 || slices.ContainsFunc(p.Today, lookup.DailyTotal.Spent)
}

// Failing reports whether something stops refunds that nobody chose.
func (p overviewPage) Failing() bool { return p.NoWrites || p.Blockers != (lookup.Blockers{}) }

// Blocked reports whether anything but a pause stops refunds, or some of them.
func (p overviewPage) Blocked() bool { return p.Failing() || p.Rebuilding() || p.Limited() }

// Waiting reports whether any work is listed for a person.
func (p overviewPage) Waiting() bool {
	return p.Tasks.Total > 0 || p.Tasks.Behind || p.Reconciled.Drift > 0 || p.OpenTickets > 0 || p.PaymentAlerts > 0
}

func (c *console) overview(r *http.Request) reply {
	v := view{template: "overview", Title: "Overview", Section: "overview"}
	o, err := c.Finder.Overview(r.Context())
	p := overviewPage{Known: err == nil}
	if err != nil {
		v.Warnings = []string{c.explain(r, err)}
	} else {
		p.Overview, p.Chart = o, newChart(o.Days, o.Status.RebuiltAt)
		v.confirm(r, "pause", o.Status.Paused, "Paused. Nothing is sent to Stripe until someone resumes.")
		v.confirm(r, "resume", !o.Status.Paused && !o.NoWrites, "Resumed.")
		p.Refusals = o.Refusals[:min(len(o.Refusals), shownRefusals)]
	}
	v.Data = p
	return v
}

type driftPage struct {
	reconcile.Summary
	Shown []reconcile.Finding
	// Recorded says which of their keys have a page.
	Recorded map[string]bool
}

func (c *console) drift(r *http.Request) reply {
	var (
		p      driftPage
		err    error
		ledger = c.ledger.Config()
	)
	if p.Summary, err = reconcile.LastRun(r.Context(), ledger.Redis, ledger.Namespace); err == nil {
		p.Shown, err = p.Findings(r.Context(), ledger.Redis, ledger.Namespace)
	}
	if err != nil {
		return c.unavailable(r, err)
	}
	var keys []string
	for _, f := range p.Shown {
		keys = append(keys, f.Key)
	}
	p.Recorded = c.recorded(r, keys)
	return view{template: "drift", Title: "Drift", Section: "overview", Data: p}
}

// recorded returns those of keys that the ledger is known to hold.
func (c *console) recorded(r *http.Request, keys []string) map[string]bool {
	records, _ := c.ledger.Lookup(r.Context(), keys) // a row is of use without its link
	held := map[string]bool{}
	for _, record := range records {
		held[record.Key] = record.State != ""
	}
	return held
}

type handoffsPage struct {
	Items  []inbox.Item
	Hidden int
}

func (c *console) handoffs(r *http.Request) reply {
	open, err := c.Inbox.Open(r.Context())
	if err != nil {
		return c.unavailable(r, err)
	}
	shown := open.Items[:min(len(open.Items), shownRows)]
	return view{template: "handoffs", Title: "Handoffs and payment alerts", Section: "overview", Data: handoffsPage{shown, len(open.Items) - len(shown)}}
}

// chart is stacked bars, in percentages of the plot so that it fits any width.
type chart struct {
	Top   int64 // the count at the top edge
	Bars  []bar
	Total lookup.Day
	// RebuildX is where the last rebuild is marked, if it is in these days.
	RebuildX  percent
	RebuiltAt time.Time
}

type bar struct {
	lookup.Day
	X, Width percent
	Segments []segment
}

type segment struct {
	Class     string
	Y, Height percent
}

type percent float64

func (p percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

func newChart(days []lookup.Day, rebuiltAt time.Time) chart {
	var c chart
	for _, d := range days {
		c.Top = max(c.Top, d.Succeeded+d.Refused+d.Reversed)
		c.Total.Succeeded += d.Succeeded
		c.Total.Refused += d.Refused
		c.Total.Reversed += d.Reversed
	}
	c.Top = roundUp(c.Top)
	slot := 100 / percent(len(days))
	for i, d := range days {
		b, y := bar{Day: d, X: slot * (percent(i) + 0.15), Width: slot * 0.7}, percent(100)
		stack := func(class string, n int64) {
			if n > 0 {
				height := 100 * percent(n) / percent(c.Top)
				y -= height
				b.Segments = append(b.Segments, segment{class, y, height})
			}
		}
		stack("succeeded", d.Succeeded)
		stack("refused", d.Refused)
		stack("reversed", d.Reversed)
		c.Bars = append(c.Bars, b)
		if rebuiltAt.Truncate(day).Equal(d.Start) {
			c.RebuildX, c.RebuiltAt = slot*percent(i), rebuiltAt
		}
	}
	return c
}

// Half is the count at the middle line.
func (c chart) Half() int64 { return c.Top / 2 }

// Ticks are the days that are named under the plot: the first, the middle and the last.
func (c chart) Ticks() []bar { return []bar{c.Bars[0], c.Bars[len(c.Bars)/2], c.Bars[len(c.Bars)-1]} }

// roundUp returns a round, even number of at least n.
func roundUp(n int64) int64 {
	step := int64(2)
	for unit := int64(10); 2*unit <= n; unit *= 10 {
		step = unit
	}
	return max(2, (n+step-1)/step*step)
}
