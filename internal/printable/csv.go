package printable

import (
	"encoding/csv"
	"io"
	"regexp"
	"strings"
)

// Dialect is the form of a CSV file.
type Dialect int

// The dialects. Programs read both, so neither may change.
const (
	// Plain ends its lines with LF.
	Plain Dialect = iota
	// Excel starts with a byte order mark, without which Excel does not read UTF-8,
	// and ends its lines with CR LF. It also marks text that Excel would rewrite.
	Excel
)

// Column is one column of a CSV file.
type Column struct {
	Name string
	// Text means that its cells are someone else's text, and are marked with an
	// apostrophe where a spreadsheet would run them.
	Text bool
}

// WriteCSV writes a header, and rows that have a cell for each column.
func WriteCSV(w io.Writer, dialect Dialect, columns []Column, rows [][]string) error {
	lines := make([][]string, len(rows)+1)
	for i, column := range columns {
		lines[0] = append(lines[0], column.Name)
		for j, row := range rows {
			lines[j+1] = append(lines[j+1], dialect.cell(column, row[i]))
		}
	}
	out := csv.NewWriter(w)
	if dialect == Excel {
		out.UseCRLF = true
		if _, err := io.WriteString(w, "\ufeff"); err != nil {
			return err
		}
	}
	return out.WriteAll(lines)
}

var (
	// A spreadsheet reads these as numbers, dates, times or truth values: 007, 1E5, 11-3, MAR1.
	convertible = regexp.MustCompile(`(?i)^\s*(?:[\d\s.,:/%$()-]*\d[\d\s.,:/%$()-]*(?:e[+-]?\d+|[ap]m)?|true|false|` +
		`[\d\s/-]*(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\s/-]*\d[\d\s/-]*|\d+[\s/-]*(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)\s*$`)
	// These it shows as they are written.
	plainNumber = regexp.MustCompile(`^[1-9]\d{0,10}$`)
)

func (d Dialect) cell(column Column, value string) string {
	if !column.Text {
		return value
	}
	// Where the list separator is a semicolon, one of those would start a new cell.
	parts := strings.Split(Line(value), ";")
	for i, part := range parts {
		if strings.IndexAny(strings.TrimLeft(part, ` "`), "=+-@") == 0 {
			parts[i] = "'" + part
		}
	}
	cell := strings.Join(parts, ";")
	if d == Excel && convertible.MatchString(cell) && !plainNumber.MatchString(cell) {
		return "'" + cell
	}
	return cell
}
