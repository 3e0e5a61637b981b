package reconcile

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/printable"
	"stripe-provider/mapping"
)

// WriteTable writes r for a terminal.
func (r Report) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, f := range r.Findings {
		fmt.Fprintf(table, "%s\t%s: %s\n", strings.ToUpper(string(f.Severity)), f.Kind, printable.Line(f.Detail))
		amount := ""
		if f.Amount != nil {
			amount = mapping.FormatMoney(*f.Amount)
		}
		for _, row := range [][2]string{
			{"target", f.TargetRef}, {"refund", f.RefundRef}, {"amount", amount}, {"key", f.Key},
			{"action", f.ActionID}, {"case", number(f.CaseNumber)}, {"next", f.NextStep},
		} {
			if row[1] != "" {
				fmt.Fprintf(table, "  %s\t%s\n", row[0], printable.Line(row[1]))
			}
		}
		fmt.Fprintln(table)
	}
	if len(r.Totals) > 0 {
		fmt.Fprintln(table, "CHARGELESS\tLEDGER\tSTRIPE\tPENDING AT STRIPE")
		for _, t := range r.Totals {
			money := func(minor int64) string {
				return printable.Line(mapping.FormatMoney(contract.Money{AmountMinor: minor, Currency: t.Currency}))
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", money(t.Chargeless), money(t.Ledger), money(t.Stripe), money(t.Pending))
		}
		fmt.Fprintln(table)
	}
	fmt.Fprintf(table, "Since %s: %d actions (%d others skipped), %d records, %d stamps. ",
		r.Since.Format(time.RFC3339), r.Actions, r.Skipped, r.Records, r.Stamps)
	if r.Drift == 0 {
		fmt.Fprintln(table, "No drift.")
	} else {
		fmt.Fprintf(table, "Drift: %d.\n", r.Drift)
	}
	return table.Flush()
}

// WriteCSV writes a row for each finding, then four for each currency's totals.
func (r Report) WriteCSV(w io.Writer) error {
	rows := [][]string{{
		"severity", "kind", "amount_minor", "currency", "target_ref", "refund_ref",
		"idempotency_key", "action_id", "case_number", "detail", "next_step",
	}}
	for _, f := range r.Findings {
		var amount contract.Money
		if f.Amount != nil {
			amount = *f.Amount
		}
		rows = append(rows, []string{
			string(f.Severity), f.Kind, number(amount.AmountMinor), printable.Cell(amount.Currency), printable.Cell(f.TargetRef), printable.Cell(f.RefundRef),
			printable.Cell(f.Key), printable.Cell(f.ActionID), number(f.CaseNumber), printable.Cell(f.Detail), f.NextStep,
		})
	}
	for _, t := range r.Totals {
		total := func(party string, minor int64) []string {
			return []string{"total", party, strconv.FormatInt(minor, 10), printable.Cell(t.Currency), "", "", "", "", "", "", ""}
		}
		rows = append(rows, total("chargeless", t.Chargeless), total("ledger", t.Ledger), total("stripe", t.Stripe), total("pending", t.Pending))
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func number(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}
