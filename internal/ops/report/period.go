package report

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"stripe-provider/internal/ops/timespan"
)

// Period is a span of time, and the zone in which it is shown.
type Period struct {
	Since, Until time.Time // Since is included, and Until is not
	Zone         *time.Location
}

// Query is a period as a person gives it. With no dates it is the present month.
type Query struct {
	Month string // as 2026-11
	// Since and Until are dates, both included, or times or ages. Until defaults to now.
	Since, Until string
	Zone         string // an IANA name; the default is UTC
}

// Period reads q. Its errors are for the person who typed it.
func (q Query) Period(now time.Time) (Period, error) {
	month, since, until := strings.TrimSpace(q.Month), strings.TrimSpace(q.Since), strings.TrimSpace(q.Until)
	zone, err := loadZone(cmp.Or(strings.TrimSpace(q.Zone), "UTC"))
	if err != nil {
		return Period{}, err
	}
	p := Period{Zone: zone, Until: now.Truncate(time.Second).Add(time.Second)}
	switch {
	case month != "" && since+until != "":
		return Period{}, errors.New("give a month, or dates, but not both")
	case since+until == "":
		first, err := time.Parse("2006-1", cmp.Or(month, now.In(zone).Format("2006-1")))
		if err != nil {
			return Period{}, fmt.Errorf("the month %q cannot be read: write it as 2026-11", month)
		}
		p.Since, p.Until = timespan.StartOfDay(first, zone), timespan.StartOfDay(first.AddDate(0, 1, 0), zone)
	case since == "":
		return Period{}, errors.New("give the first day of the period too")
	default:
		first, sinceErr := timespan.Parse(since, now.In(zone))
		last, untilErr := timespan.Parse(cmp.Or(until, p.Until.Format(time.RFC3339)), now.In(zone))
		if err := cmp.Or(sinceErr, untilErr); err != nil {
			return Period{}, err
		}
		p.Since, p.Until = first.Start.Truncate(time.Second), last.End.Truncate(time.Second) // Stripe's times are whole seconds
	}
	switch {
	case p.Since.Year() < 2010 || p.Since.After(now):
		return Period{}, errors.New("the period must begin between 2010 and now")
	case !p.Since.Before(p.Until):
		return Period{}, errors.New("the period ends before it begins")
	}
	p.Since, p.Until = p.Since.In(zone), p.Until.In(zone)
	return p, nil
}

func (p Period) holds(t time.Time) bool { return !t.Before(p.Since) && t.Before(p.Until) }

// Last is the last second of p.
func (p Period) Last() time.Time { return p.Until.Add(-time.Second) }

func (p Period) String() string {
	const layout = "2 Jan 2006 15:04"
	return fmt.Sprintf("%s to %s (%s)", p.Since.Format(layout), p.Last().Format(layout), p.Zone)
}
