package main

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/printable"
	"stripe-provider/mapping"
)

// operation is a record as the commands print it. Its JSON is a promise.
type operation struct {
	Key         string            `json:"idempotency_key"`
	State       idem.State        `json:"state"`
	Operation   contract.Kind     `json:"operation"`
	TargetRef   string            `json:"target_ref"`
	Amount      contract.Money    `json:"amount,omitzero"`
	AtPeriodEnd bool              `json:"at_period_end,omitempty"`
	Reason      string            `json:"reason,omitempty"`
	StripeID    string            `json:"stripe_id,omitempty"`
	Refusal     *contract.Refusal `json:"refusal,omitempty"`
	ReceivedAt  time.Time         `json:"received_at"`
	UpdatedAt   time.Time         `json:"updated_at"`
	EffectiveAt contract.Time     `json:"effective_at,omitempty"`
	ReversedAt  contract.Time     `json:"reversed_at,omitempty"`

	// Only in show and resolve.
	WhyOpen   string      `json:"why_open,omitempty"`
	Dashboard string      `json:"dashboard_url,omitempty"`
	Steps     []idem.Step `json:"steps,omitempty"`
}

func summary(r idem.Record) operation {
	return operation{
		Key: r.Key, State: r.State, Operation: r.Request.Kind, TargetRef: r.Request.TargetRef,
		Amount: r.Request.Amount, AtPeriodEnd: r.Request.AtPeriodEnd, Reason: r.Request.Reason,
		StripeID: r.ProcessorRef, Refusal: r.Refusal, ReceivedAt: r.ReceivedAt, UpdatedAt: r.UpdatedAt,
		EffectiveAt: r.EffectiveAt, ReversedAt: r.ReversedAt,
	}
}

func (s *settings) detail(ledger *idem.Ledger, r idem.Record) operation {
	op := summary(r)
	op.WhyOpen, op.Steps, op.Dashboard = ledger.WhyOpen(r), r.Steps, "https://dashboard.stripe.com/"
	if account := s.connectedAccount(); account != "" {
		op.Dashboard += account + "/"
	}
	if !s.live() {
		op.Dashboard += "test/"
	}
	if op.Operation == contract.KindRefund {
		op.Dashboard += "payments/" + op.TargetRef
	} else {
		op.Dashboard += "subscriptions/" + op.TargetRef
	}
	return op
}

func (op operation) asked() string {
	switch {
	case op.Amount.AmountMinor > 0:
		return "refund " + mapping.FormatMoney(op.Amount)
	case op.AtPeriodEnd:
		return "cancel at period end"
	case op.Operation == contract.KindRefund:
		return "refund" // of a body that could not be read
	default:
		return "cancel now"
	}
}

func writeOperations(w io.Writer, records []idem.Record, more bool, now time.Time, asJSON bool) error {
	operations := make([]operation, len(records))
	for i, r := range records {
		operations[i] = summary(r)
	}
	if asJSON {
		return printable.WriteJSON(w, struct {
			Operations []operation `json:"operations"`
			More       bool        `json:"more"`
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
		age := max(0, now.Sub(records[i].Since())).Round(time.Second)
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", age, state, op.asked(), printable.Line(op.TargetRef), printable.Line(op.Key))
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
	row("Asked", op.asked(), true)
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
	row("Dashboard", op.Dashboard, true)

	fmt.Fprintln(table, "\nTIME\tSTATE\tSTRIPE REQUEST\tSTEP")
	for _, step := range op.Steps {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", step.At.Format("2006-01-02T15:04:05.000Z"), step.State, printable.Line(step.RequestID), printable.Line(step.Note))
	}
	return table.Flush()
}
