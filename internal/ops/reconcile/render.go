package reconcile

import (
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
	columns := []printable.Column{
		{Name: "severity"}, {Name: "kind"}, {Name: "amount_minor"}, {Name: "currency", Text: true},
		{Name: "target_ref", Text: true}, {Name: "refund_ref", Text: true}, {Name: "idempotency_key", Text: true}, {Name: "action_id", Text: true},
		{Name: "case_number"}, {Name: "detail", Text: true}, {Name: "next_step", Text: true},
	}
	var rows [][]string
	for _, f := range r.Findings {
		var amount contract.Money
		if f.Amount != nil {
			amount = *f.Amount
		}
		rows = append(rows, []string{
			string(f.Severity), f.Kind, number(amount.AmountMinor), amount.Currency, f.TargetRef, f.RefundRef,
			f.Key, f.ActionID, number(f.CaseNumber), f.Detail, f.NextStep,
		})
	}
	for _, t := range r.Totals {
		total := func(party string, minor int64) []string {
			return []string{"total", party, strconv.FormatInt(minor, 10), t.Currency, "", "", "", "", "", "", ""}
		}
		rows = append(rows, total("chargeless", t.Chargeless), total("ledger", t.Ledger), total("stripe", t.Stripe), total("pending", t.Pending))
	}
	return printable.WriteCSV(w, printable.Plain, columns, rows)
}

func number(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}
