package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/lookup"
	"stripe-provider/internal/printable"
	"stripe-provider/internal/server"
)

// operation is a record as show and resolve print it. Its JSON is a promise.
type operation struct {
	lookup.Summary
	WhyOpen   string        `json:"why_open,omitempty"`
	NextStep  string        `json:"next_step"`
	Dashboard string        `json:"dashboard_url,omitempty"`
	Steps     []idem.Step   `json:"steps,omitempty"`
	Actions   []audit.Entry `json:"actions,omitempty"`
}

func showOperation(cmd *cobra.Command, p *server.Parts, r idem.Record, asJSON bool) error {
	actions, err := p.Actions.Of(cmd.Context(), r.Key)
	e, pastErr := p.Tasks.Recall(cmd.Context(), r)
	op := operation{Summary: lookup.Summarize(r), NextStep: e.NextStep, Dashboard: p.Finder.Dashboard().Target(r.Request).URL, Steps: r.Steps, Actions: actions}
	if r.State.Open() {
		op.WhyOpen = e.Happened
	}
	return errors.Join(writeOperation(cmd.OutOrStdout(), op, asJSON), cmp.Or(err, pastErr))
}

func writeOperations(w io.Writer, records []idem.Record, more bool, now time.Time, asJSON bool) error {
	operations := make([]lookup.Summary, len(records))
	for i, r := range records {
		operations[i] = lookup.Summarize(r)
	}
	if asJSON {
		return printable.WriteJSON(w, struct {
			Operations []lookup.Summary `json:"operations"`
			More       bool             `json:"more"`
		}{operations, more})
	}
	if len(records) == 0 {
		fmt.Fprintln(w, "No keys match.")
		return nil
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "AGE\tSTATE\tASKED\tTARGET\tKEY")
	for i, op := range operations {
		state := string(op.State)
		if op.Refusal != nil {
			state += " (" + string(op.Refusal.Code) + ")"
		}
		age := max(0, now.Sub(lookup.Date(records[i]))).Round(time.Second)
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", age, state, op.Request(), printable.Line(op.TargetRef), printable.Line(op.Key))
	}
	if more {
		fmt.Fprintln(table, "There are more: raise --limit, or narrow the list.")
	}
	return table.Flush()
}

func writeOperation(w io.Writer, op operation, asJSON bool) error {
	if asJSON {
		return printable.WriteJSON(w, op)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(name, value string, known bool) {
		if known && value != "" {
			fmt.Fprintf(table, "%s\t%s\n", name, printable.Line(value))
		}
	}
	row("Key", op.Key, true)
	row("Asked", op.Request(), true)
	row("Target", op.TargetRef, true)
	row("Reason", op.Reason, true)
	row("Received", op.ReceivedAt.Format(time.RFC3339), true)
	row("State", string(op.State), true)
	row("Still open", op.WhyOpen, true)
	if op.Refusal != nil {
		row("Refusal", string(op.Refusal.Code)+": "+op.Refusal.Message, true)
	}
	row("Refund", op.StripeID, op.Operation == contract.KindRefund)
	row("Effective", op.EffectiveAt.UTC().Format(time.RFC3339), op.EffectiveAt != 0)
	row("Reversed", op.ReversedAt.UTC().Format(time.RFC3339), op.ReversedAt != 0)
	row("Next step", op.NextStep, true)
	row("Dashboard", op.Dashboard, true)
	for _, a := range op.Actions {
		row("Operator", a.String(), true)
	}

	fmt.Fprintln(table, "\nTIME\tSTATE\tSTRIPE REQUEST\tSTEP")
	for _, step := range op.Steps {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", step.At.Format("2006-01-02T15:04:05.000Z"), step.State, printable.Line(step.RequestID), printable.Line(step.Note))
	}
	return table.Flush()
}
