package survey

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"stripe-provider/internal/printable"
	"stripe-provider/mapping"
)

func (s Share) String() string { return fmt.Sprintf("%d (%d%%)", s.Count, s.Percent) }

// Title names the operation for a person.
func (o Operation) Title() string {
	switch o {
	case Refund:
		return "Refunds"
	case CancelAtPeriodEnd:
		return "Cancellations at the period's end"
	default:
		return "Cancellations at once"
	}
}

// WriteText writes the report for a person. It ends with the lines to paste.
func (r Report) WriteText(w io.Writer) error {
	var b strings.Builder
	if charges, subscriptions := r.Tallies[0].Total, r.Tallies[1].Total; charges+subscriptions == 0 {
		b.WriteString("This account has no paid charge and no live subscription. To survey real customers, use a live API key: survey only reads.\n")
	} else {
		fmt.Fprintf(&b, "Dry runs on the newest paid charges (%d) and live subscriptions (%d), with the present settings:\n\n", charges, subscriptions)
		writeTallies(&b, r.Tallies)
		b.WriteString("\nHidden: Chargeless cannot see it. Refused: your team must do it. Nothing to do: refunded, charged back or ending.\n")
		r.writeCauses(&b)
		if v := r.Voids; v.Subscriptions > 0 {
			fmt.Fprintf(&b, "\nUnpaid time\n\n  With OPEN_INVOICES=void, %d of these subscriptions would keep %d days of service in all without paying, and at most %d each.\n",
				v.Subscriptions, v.Days, v.MostDays)
		}
		r.writeOrderRefs(&b)
		r.writeFindings(&b)
		if r.Taxed.Count > 0 {
			fmt.Fprintf(&b, "\nTax\n\n  %s of the charges paid an invoice with tax. A refund alone leaves the invoice and its tax as they are.\n"+
				"  CREDIT_NOTES=true gives each such refund its credit note. The API key needs Write on Credit notes.\n", r.Taxed)
		}
		r.writeLimits(&b)
		if len(r.Unpriced) > 0 {
			fmt.Fprintf(&b, "\nAdd %s to REFUND_DAILY_LIMIT yourself, or those refunds are refused: the subscriptions show no plain price to go by.\n", strings.Join(r.Unpriced, ", "))
		}
		r.writeLines(&b)
	}
	_, err := io.WriteString(w, printable.Lines(b.String()))
	return err
}

func writeTallies(b *strings.Builder, tallies []Tally) {
	table := tabwriter.NewWriter(b, 0, 0, 3, ' ', 0)
	anyUnchecked := slices.ContainsFunc(tallies, func(t Tally) bool { return t.Unchecked.Count > 0 })
	row := func(cells ...string) {
		if !anyUnchecked {
			cells = cells[:len(cells)-1]
		}
		fmt.Fprintln(table, "  "+strings.Join(cells, "\t"))
	}
	row("", "Served", "Hidden", "Refused", "Nothing to do", "Unchecked")
	for _, t := range tallies {
		if t.Total > 0 {
			row(t.Operation.Title(), t.Served.String(), t.Hidden.String(), t.Refused.String(), t.NothingToDo.String(), t.Unchecked.String())
		}
	}
	_ = table.Flush() // a Builder does not fail
}

func (r Report) writeCauses(b *strings.Builder) {
	var operation Operation
	for _, c := range r.Causes {
		if c.Outcome == NothingToDo {
			continue
		}
		if c.Operation != operation {
			operation = c.Operation
			fmt.Fprintf(b, "\n%s that would not be served\n", operation.Title())
		}
		switch {
		case c.Later == 0:
			fmt.Fprintf(b, "\n  %s %s", c.Share, c.Outcome)
		case c.Count == 0:
			fmt.Fprintf(b, "\n  %d %s after the other changes", c.Later, c.Outcome)
		default:
			fmt.Fprintf(b, "\n  %s %s, and %d more after the other changes", c.Share, c.Outcome, c.Later)
		}
		fmt.Fprintf(b, ", such as %s\n", c.Example)
		writeField(b, "Why:", c.Reason)
		switch {
		case c.Setting != "":
			writeField(b, "Setting:", c.Setting)
			writeField(b, "You accept:", c.Accepts)
		case c.Outcome != Unchecked:
			writeField(b, "Setting:", "None changes this.")
		}
	}
}

// writeField wraps text to the right of its label.
func writeField(b *strings.Builder, label, text string) {
	const width = 100
	line := fmt.Sprintf("    %-11s", label)
	indent := strings.Repeat(" ", len(line))
	for word := range strings.FieldsSeq(text) {
		if len(line)+1+len(word) > width {
			b.WriteString(line + "\n")
			line = indent
		}
		line += " " + word
	}
	b.WriteString(line + "\n")
}

func (r Report) writeOrderRefs(b *strings.Builder) {
	if r.Tallies[0].Total == 0 {
		return
	}
	refs := r.OrderRefs
	fmt.Fprintf(b, "\nOrder numbers\n\n  %s of the charges show an order number.\n", refs.Shown)
	for _, k := range refs.Keys {
		fmt.Fprintf(b, "  %s have what looks like one under the metadata key %q. Is it what customers quote?\n", k.Share, k.Key)
	}
	if refs.Checkout.Count > 0 {
		fmt.Fprintf(b, "  %s have one only in their Checkout Session, which ORDER_REF_SOURCES=checkout would use.\n", refs.Checkout)
	}
	if refs.InvoiceNumbers.Count > 0 {
		fmt.Fprintf(b, "  %s have only an invoice number, which ORDER_REF_INVOICE_NUMBER would use.\n", refs.InvoiceNumbers)
	}
	if refs.ReceiptNumbers.Count > 0 {
		fmt.Fprintf(b, "  %s have no other number than their receipt's, which ORDER_REF_SOURCES=receipt_number would use.\n", refs.ReceiptNumbers)
	}
	if refs.SessionsDenied {
		b.WriteString("  The API key may not read Checkout Sessions, so an order number that is kept there is not counted.\n")
	} else if refs.Checkout.Count+refs.ReceiptNumbers.Count > 0 {
		b.WriteString("  With ORDER_REF_SOURCES, the API key needs Read on Checkout Sessions.\n")
	}
}

func (r Report) writeFindings(b *strings.Builder) {
	if len(r.Findings) == 0 {
		return
	}
	fmt.Fprintf(b, "\nFinding customers\n\n  The newest payers (%d) were looked for as they would ask, by one thing at a time.\n\n", r.Findings[0].Payers)
	table := tabwriter.NewWriter(b, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "  Gives\tPayers\tMissed now\tMissed with the lines below")
	unchecked := 0
	for _, f := range r.Findings {
		gives, example := strings.ReplaceAll(string(f.By), "_", " "), ""
		if f.By == ByEmail {
			gives += ", in lower case"
		}
		if f.Example != "" {
			example = ", such as " + f.Example
		}
		fmt.Fprintf(table, "  Their %s\t%d\t%s\t%s%s\n", gives, f.Payers, f.Missed, f.MissedWithLines, example)
		unchecked += f.Unchecked
	}
	_ = table.Flush() // a Builder does not fail
	if slices.ContainsFunc(r.Findings[1:], func(f Finding) bool { return f.MissedWithLines.Count > 0 }) {
		b.WriteString("\n  A payment is found by only one of its numbers. Outside Checkout, a receipt number needs the email too.\n")
	}
	if unchecked > 0 {
		fmt.Fprintf(b, "\n  %d searches failed at Stripe, and count as missed. With those lines set, `stripe-provider doctor` names a missing permission.\n", unchecked)
	}
}

func (r Report) writeLimits(b *strings.Builder) {
	if len(r.Limits) == 0 {
		return
	}
	b.WriteString("\nDaily refund limit\n\n")
	table := tabwriter.NewWriter(b, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "  Suggested\tBusiest day's refunds\tLargest price\tLargest payment\tPaid in a day")
	for _, l := range r.Limits {
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s\n", mapping.FormatMoney(l.Suggested), mapping.FormatMoney(l.BusiestDay), mapping.FormatMoney(l.LargestPrice),
			mapping.FormatMoney(l.LargestPayment), mapping.FormatMoney(l.PaidPerDay))
	}
	_ = table.Flush() // a Builder does not fail
	b.WriteString("\n  Each is " + limitRule + ".\n" +
		"  A limit that you have set is kept. Add any other currency that you take: one that is not listed is refused.\n")
}

func (r Report) writeLines(b *strings.Builder) {
	if len(r.Lines) == 0 {
		b.WriteString("\nThere is no setting to suggest.\n")
		return
	}
	if !slices.Equal(r.Tallies, r.WithLines) {
		b.WriteString("\nWith the lines below:\n\n")
		writeTallies(b, r.WithLines)
	}
	b.WriteString("\nLines to paste into your settings. Leave out any whose effect you do not accept.\n\n" + strings.Join(r.Lines, "\n") + "\n")
}
