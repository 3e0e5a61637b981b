package console

import (
	"fmt"
	"net/http"
	"time"

	"stripe-provider/internal/ops/lookup"
)

const (
	shownTasks    = 8
	shownRefusals = 6
)

type overviewPage struct {
	lookup.Overview
	Known           bool // whether Redis answered
	PausedBySetting bool
	HiddenTasks     int
	Chart           chart
}

// Calm reports whether nothing needs a person.
func (p overviewPage) Calm() bool {
	return len(p.Tasks) == 0 && !p.MoreTasks && p.Status.Complete && !p.Status.CatchingUp && p.Reconciled.Drift == 0 && p.OpenTickets == 0 && p.PaymentAlerts == 0
}

func (c *console) overview(r *http.Request) reply {
	v := view{template: "overview", Title: "Overview", Section: "overview"}
	o, err := c.Finder.Overview(r.Context())
	p := overviewPage{Known: err == nil, PausedBySetting: c.ledger.Config().Paused}
	if err != nil {
		v.Warnings = []string{c.explain(r, err)}
	} else {
		p.Overview, p.Chart = o, newChart(o.Days, o.Status.RebuiltAt)
		v.confirm(r, "pause", o.Status.Paused, "Paused. Nothing is sent to Stripe until someone resumes.")
		v.confirm(r, "resume", !o.Status.Paused && !o.NoWrites, "Resumed.")
		p.Refusals = o.Refusals[:min(len(o.Refusals), shownRefusals)]
		if !r.URL.Query().Has("all") && len(o.Tasks) > shownTasks {
			p.Tasks, p.HiddenTasks = o.Tasks[:shownTasks], len(o.Tasks)-shownTasks
		}
	}
	v.Data = p
	return v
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
