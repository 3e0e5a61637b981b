package lookup

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"stripe-provider/internal/explain"
	"stripe-provider/internal/printable"
)

// WriteText writes r for a terminal.
func (r Result) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(name, text string) { fmt.Fprintf(table, "  %s\t%s\n", name, printable.Line(text)) }
	for _, s := range r.Operations {
		fmt.Fprintf(table, "%s.\n", s.Headline())
		row("Asked", s.Asked)
		row("Happened", s.Happened)
		row("Now", s.Now)
		row("Next step", s.NextStep)
		for _, a := range s.Actions {
			row("Operator", a.String())
		}
		for _, link := range s.Links {
			row(link.Label, link.URL)
		}
		row("Key", s.Key)
		fmt.Fprintln(table)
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
