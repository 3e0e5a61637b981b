// Package timespan reads the times and durations that people type, in settings,
// flags and forms.
package timespan

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Duration reads a number and a unit, as Go does, or whole days, as in 30d.
func Duration(text string) (time.Duration, error) {
	text = strings.ReplaceAll(strings.ToLower(text), " ", "")
	if days, found := strings.CutSuffix(text, "d"); found {
		n, err := strconv.ParseUint(days, 10, 16)
		return time.Duration(n) * 24 * time.Hour, err
	}
	return time.ParseDuration(text)
}

// Span is the time that a text names. A date is a whole day, and End is the start
// of the next. For any other text, Start and End are the same instant.
type Span struct{ Start, End time.Time }

// Parse reads an age, a date or a time. One that names no zone is in now's.
func Parse(text string, now time.Time) (Span, error) {
	text = strings.TrimSpace(text)
	if age, err := Duration(text); err == nil && age >= 0 {
		return Span{now.Add(-age), now.Add(-age)}, nil
	}
	if date, err := time.Parse("2006-1-2", text); err == nil {
		return Span{StartOfDay(date, now.Location()), StartOfDay(date.AddDate(0, 0, 1), now.Location())}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04"} {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return Span{t, t}, nil
		}
	}
	return Span{}, fmt.Errorf("the date %q cannot be read: write it as 2026-11-30, as an RFC 3339 time, or as an age such as 36h or 7d", text)
}

// StartOfDay is the first instant in zone of a date.
func StartOfDay(date time.Time, zone *time.Location) time.Time {
	t := time.Date(date.Year(), date.Month(), date.Day(), 0, 0, 0, 0, zone)
	if t.Day() != date.Day() { // clocks went forward at midnight, so the day has no 00:00
		_, t = t.ZoneBounds()
	}
	return t
}
