package inbox

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"stripe-provider/internal/printable"
)

// WriteJSON writes l as one JSON object.
func (l Listing) WriteJSON(w io.Writer) error { return printable.WriteJSON(w, l) }

// WriteText writes l as a table.
func (l Listing) WriteText(w io.Writer) error {
	var p page
	if len(l.Events) == 0 {
		p.line("No events.")
	} else {
		p.row("RECEIVED", "ID", "TYPE", "ABOUT", "DETAIL")
	}
	for _, e := range l.Events {
		detail := strings.TrimSpace(e.ActionType + " " + cmp.Or(e.Cause, e.Code))
		if e.Problem != "" {
			detail = "not processed: " + e.Problem
		}
		p.row(timestamp(e.ReceivedAt), e.ID, e.Type, numbers(e.CaseNumber, e.TicketNumber), detail)
	}
	if l.More {
		p.line("There are older events than these %d.", len(l.Events))
	}
	return p.writeTo(w)
}

// WriteJSON writes o as one JSON object.
func (o OpenItems) WriteJSON(w io.Writer) error { return printable.WriteJSON(w, o) }

// WriteText writes o as a table.
func (o OpenItems) WriteText(w io.Writer) error {
	var p page
	if len(o.Items) == 0 {
		p.line("Nothing is open.")
	}
	p.items(o.Items)
	if o.Unread > 0 {
		p.line("%d unprocessed events are not counted. Is the server running?", o.Unread)
	}
	return p.writeTo(w)
}

// WriteJSON writes d as one JSON object, whose "body" is the event, or a string
// if that is not JSON.
func (d Detail) WriteJSON(w io.Writer) error {
	body := json.RawMessage(d.Body)
	if !json.Valid(body) {
		body, _ = json.Marshal(d.Body) // A string always can be.
	}
	return printable.WriteJSON(w, struct {
		Detail
		Body json.RawMessage `json:"body"`
	}{d, body})
}

// WriteText writes d for a terminal. The body stays JSON, so that no line of a
// customer's can pass for one of ours.
func (d Detail) WriteText(w io.Writer) error {
	var p page
	p.row("Event", d.ID)
	p.row("Type", d.Type)
	p.row("Occurred", timestamp(d.OccurredAt))
	p.row("Received", timestamp(d.ReceivedAt))
	if d.Problem != "" {
		p.row("Not processed", d.Problem)
	}
	if len(d.Current) > 0 {
		p.line("\nNow:")
		p.items(d.Current)
	}
	var indented bytes.Buffer
	if json.Indent(&indented, bytes.TrimSpace([]byte(d.Body)), "", "  ") == nil {
		p.line("\n%s", printable.Lines(indented.String()))
	} else {
		p.line("\n%s", printable.Line(d.Body))
	}
	return p.writeTo(w)
}

// page is text with tables in it.
type page struct{ text bytes.Buffer }

func (p *page) line(format string, args ...any) { fmt.Fprintf(&p.text, format+"\n", args...) }

func (p *page) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(printable.Line(cell), "-")
	}
	p.line("%s", strings.Join(cells, "\t"))
}

func (p *page) items(items []Item) {
	if len(items) > 0 {
		p.row("SINCE", "KIND", "NUMBER", "STATUS", "REASON", "EVENT")
	}
	for _, item := range items {
		var number string
		if item.Number > 0 {
			number = strconv.FormatInt(item.Number, 10)
		}
		p.row(timestamp(item.Since), item.Kind, number, item.Status, item.Reason, item.EventID)
	}
}

func (p *page) writeTo(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := p.text.WriteTo(table); err != nil {
		return err
	}
	return table.Flush()
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339)
}
