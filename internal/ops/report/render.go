package report

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/printable"
	"stripe-provider/mapping"
)

// ErrNoRefunds is WriteCSV's answer when Stripe could not be read: a file cannot
// say that its refunds are missing.
var ErrNoRefunds = errors.New("the refunds could not be read from Stripe, so no file was made")

func major(m contract.Money) string {
	return strings.TrimSuffix(mapping.FormatMoney(m), " "+m.Currency)
}

// Reach says how far back the cancellations go, or nothing if they were not read.
func (r Report) Reach() string {
	if r.CancellationsSince.IsZero() {
		return ""
	}
	text := "Cancellations come from the ledger, which reaches back to at least " + r.CancellationsSince.Format("2 Jan 2006 15:04") +
		". So do the refunds that came back or were made by hand."
	if r.CancellationsSince.After(r.Since) {
		text += " Earlier ones of this period may be missing."
	}
	if r.LedgerIncomplete {
		text += " The ledger has yet to be rebuilt or checked against Stripe, so any of them may be missing."
	}
	return text
}

// WriteTable writes the rows and the summary for a terminal.
func (r Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if len(r.Rows) > 0 {
		fmt.Fprintln(table, "TIME\tCUSTOMER\tCHARGE OR SUBSCRIPTION\tREFUND\tORDER\tAMOUNT\tCURRENCY\tREASON\tSTATUS\tKEY")
		for _, row := range r.Rows {
			cells := []string{
				row.Time.Format(time.DateTime), row.Customer, row.Charge + row.Subscription, cmp.Or(row.Refund, "(cancellation)"),
				row.Order, row.Amount, row.Currency, row.Reason, string(row.Status), row.Key,
			}
			for i, cell := range cells {
				cells[i] = cmp.Or(printable.Line(cell), "-")
			}
			fmt.Fprintln(table, strings.Join(cells, "\t"))
		}
		fmt.Fprintln(table)
	}
	return cmp.Or(table.Flush(), r.WriteSummary(w))
}

// WriteSummary writes the totals, and what the report lacks.
func (r Report) WriteSummary(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if len(r.Totals) > 0 {
		fmt.Fprintln(table, "CURRENCY\tREFUNDED\tPENDING\tFAILED\tREVERSED\tCAME BACK\tBY HAND")
		for _, t := range r.Totals {
			fmt.Fprint(table, printable.Line(t.Currency))
			for _, sum := range t.Sums() {
				fmt.Fprintf(table, "\t%s (%d)", sum.Amount, sum.Count)
			}
			fmt.Fprintln(table)
		}
		fmt.Fprintln(table)
	}
	fmt.Fprintf(table, "%s.", r.Period)
	if r.RefundsRead {
		fmt.Fprintf(table, " Refunds: %d.", len(r.Rows)-r.Cancellations)
	}
	if !r.CancellationsSince.IsZero() {
		fmt.Fprintf(table, " Cancellations: %d.\n%s", r.Cancellations, r.Reach())
	}
	fmt.Fprintln(table)
	for _, gap := range r.Gaps {
		fmt.Fprintln(table, printable.Line(gap))
	}
	return table.Flush()
}

// Sums returns the sums in the order of their fields.
func (t Total) Sums() []Sum {
	return []Sum{t.Succeeded, t.Pending, t.Failed, t.Reversed, t.CameBack, t.ByHand}
}

// WriteCSV writes a header and the rows. It has no totals, so that the rows of one status can be summed.
func (r Report) WriteCSV(w io.Writer) error {
	if !r.RefundsRead {
		return ErrNoRefunds
	}
	columns := []printable.Column{
		{Name: "time"}, {Name: "timezone"}, {Name: "operation"}, {Name: "customer", Text: true},
		{Name: "charge", Text: true}, {Name: "refund", Text: true}, {Name: "subscription", Text: true}, {Name: "order", Text: true},
		{Name: "amount"}, {Name: "currency", Text: true}, {Name: "reason", Text: true}, {Name: "status"},
		{Name: "reversed_at"}, {Name: "idempotency_key", Text: true}, {Name: "invoice", Text: true}, {Name: "credit_note", Text: true},
	}
	var rows [][]string
	for _, row := range r.Rows {
		var reversedAt string
		if !row.ReversedAt.IsZero() {
			reversedAt = row.ReversedAt.Format(time.DateTime)
		}
		rows = append(rows, []string{
			row.Time.Format(time.DateTime), r.Timezone, string(row.Operation), row.Customer, row.Charge, row.Refund,
			row.Subscription, row.Order, row.Amount, row.Currency, row.Reason, string(row.Status), reversedAt, row.Key,
			row.Invoice, row.CreditNote,
		})
	}
	return printable.WriteCSV(w, printable.Excel, columns, rows)
}
