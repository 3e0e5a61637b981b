package console

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"stripe-provider/internal/ops/report"
)

const (
	// ReportBudget is how long a report may take. A longer one needs the command.
	ReportBudget = 5 * time.Minute
	shownRows    = 500
	shownMonths  = 3
)

type reportPage struct {
	*report.Report // nil if the form is wrong
	Form           report.Query
	Months         []monthButton
	Shown          []report.Row
	Download       string
	Zones          []string
	// Recorded says which of the shown keys have a page.
	Recorded map[string]bool
}

type monthButton struct {
	Name, Value string
	Current     bool
}

func (c *console) buildReport(r *http.Request) (view, *reportPage) {
	query, now := r.URL.Query(), c.Finder.Now()
	p := &reportPage{Form: report.Query{Month: query.Get("month"), Since: query.Get("since"), Until: query.Get("until"), Zone: query.Get("timezone")}}
	if p.Zones = report.Zones(); query.Has("pick") { // a month's button sends the whole form, for its time zone
		p.Form = report.Query{Month: query.Get("pick"), Zone: p.Form.Zone}
	}
	v := view{template: "report", Title: "Report", Section: "report", Data: p}
	period, err := p.Form.Period(now)
	if err != nil {
		v.status, v.Warnings = http.StatusBadRequest, []string{capital(err.Error()) + "."}
		return v, p
	}
	ctx, cancel := context.WithTimeout(r.Context(), ReportBudget)
	defer cancel()
	c.logView(r, strings.TrimPrefix(r.URL.Path, "/"), "since", period.Since, "until", period.Until)
	built := report.Build(ctx, c.Reports, period, now)
	p.Report, v.Warnings = &built, built.Gaps
	return v, p
}

func (c *console) report(r *http.Request) reply {
	v, p := c.buildReport(r)
	if p.Report == nil {
		return v
	}
	p.Shown, p.Download = p.Rows[:min(len(p.Rows), shownRows)], c.base+"/report.csv?"+r.URL.Query().Encode()
	keys := make([]string, len(p.Shown))
	for i, row := range p.Shown {
		keys[i] = row.Key
	}
	p.Recorded = c.recorded(r, keys)
	p.Form = report.Query{Since: p.Since.Format(time.DateOnly), Until: p.Period.Last().Format(time.DateOnly), Zone: p.Timezone}
	year, month, _ := c.Finder.Now().In(p.Period.Zone).Date()
	for back := range time.Month(shownMonths) {
		first := time.Date(year, month-back, 1, 0, 0, 0, 0, time.UTC)
		p.Months = append(p.Months, monthButton{
			Name:    first.Format("Jan 2006"),
			Value:   first.Format("2006-01"),
			Current: p.Form.Since == first.Format(time.DateOnly) && p.Form.Until == first.AddDate(0, 1, -1).Format(time.DateOnly),
		})
	}
	return v
}

// reportFile gives only a whole report, since a file cannot say what it lacks.
func (c *console) reportFile(r *http.Request) reply {
	v, p := c.buildReport(r)
	switch {
	case p.Report == nil:
		return v
	case len(p.Gaps) > 0:
		return problemView(http.StatusServiceUnavailable, "The file would be incomplete", strings.Join(p.Gaps, " "))
	default:
		return download{p.Report}
	}
}

type download struct{ *report.Report }

func (d download) write(_ *console, w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="stripe-provider_%s_%s.csv"`,
		d.Since.Format(time.DateOnly), d.Period.Last().Format(time.DateOnly)))
	_ = d.WriteCSV(w) // only the connection can fail
}
