package lookup

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"stripe-provider/internal/explain"
	"stripe-provider/internal/printable"
	"stripe-provider/mapping"
)

// WriteText writes r for a terminal.
func (r Result) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(name, text string) { writeRow(table, name, text) }
	for _, group := range r.Groups() {
		fmt.Fprintf(table, "Found by %s:\n\n", printable.Line(group.Matched))
		for _, s := range group.Operations {
			s.write(table)
		}
	}
	if len(r.Events) > 0 {
		fmt.Fprintln(table, "Events from Chargeless:")
		for _, e := range r.Events {
			row(explain.When(e.At()), joinWords(e.Text, e.NextStep, bracketed(e.About())))
		}
		fmt.Fprintln(table)
	}
	switch {
	case r.More && !r.Empty():
		fmt.Fprintln(table, "Only the newest matches are shown. Search for a charge or a ticket to see others.")
	case r.Empty() && len(r.Gaps) == 0 && !r.More:
		fmt.Fprintln(table, "Nothing found.")
	case r.Empty():
		fmt.Fprintln(table, "No match so far, but the search is incomplete.")
	}
	for _, line := range slices.Concat(r.Gaps, r.Reach) {
		fmt.Fprintln(table, printable.Line(line))
	}
	if r.Empty() {
		for _, link := range r.Links {
			row(link.Label, link.URL)
		}
	}
	return table.Flush()
}

func writeRow(table io.Writer, name, text string) {
	if text != "" {
		fmt.Fprintf(table, "  %s\t%s\n", name, printable.Line(text))
	}
}

func (s Story) write(table io.Writer) {
	fmt.Fprintf(table, "%s.\n", s.Headline)
	writeRow(table, "Customer", s.Who())
	writeRow(table, "About", s.About())
	writeRow(table, "Asked", s.Asked)
	writeRow(table, "Happened", s.Happened)
	writeRow(table, "Now", s.Now)
	if s.NeedsPerson() {
		writeRow(table, "Task", string(s.Kind)+": "+s.Problem)
	}
	writeRow(table, "Next step", s.NextStep)
	for _, a := range s.Actions {
		writeRow(table, "Operator", a.String())
	}
	for _, link := range s.Links {
		writeRow(table, link.Label, link.URL)
	}
	writeRow(table, "Key", s.Key)
	fmt.Fprintln(table)
}

// WriteText writes l for a terminal.
func (l TaskList) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, s := range l.Tasks {
		s.write(table)
	}
	switch {
	case l.Total == 0 && len(l.Gaps) > 0:
		fmt.Fprintln(table, "No open task matches so far, but the list is incomplete.")
	case l.Total == 0:
		fmt.Fprintln(table, "No open task matches.")
	case l.More:
		fmt.Fprintf(table, "These are the oldest %d of %d open tasks. Raise --limit, or narrow the list.\n", len(l.Tasks), l.Total)
	default:
		fmt.Fprintf(table, "Open tasks: %d.\n", l.Total)
	}
	for _, owed := range l.Owed {
		fmt.Fprintf(table, "Owed: %s\n", printable.Line(mapping.FormatMoney(owed)))
	}
	for _, gap := range l.Gaps {
		fmt.Fprintln(table, printable.Line(gap))
	}
	return table.Flush()
}

func bracketed(text string) string {
	if text == "" {
		return ""
	}
	return "[" + text + "]"
}

func joinWords(first string, others ...string) string {
	for _, text := range others {
		if text != "" {
			first += " " + text
		}
	}
	return first
}
