package conformance

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Verdict is what became of a rule.
type Verdict string

// The verdicts. Only Fail fails a run.
const (
	Pass Verdict = "pass"
	Fail Verdict = "fail"
	Skip Verdict = "skip" // not tried; the detail says what it needs
	Warn Verdict = "warn" // not proven, or not as the contract page prefers
)

// Line is the verdict on one rule.
type Line struct {
	Rule    string  `json:"rule"`
	Verdict Verdict `json:"verdict"`
	Expects string  `json:"expects"`          // the rule, in a sentence
	Detail  string  `json:"detail,omitempty"` // why it did not pass; one line, safe to print
}

// String renders l for a terminal, without a newline.
func (l Line) String() string {
	detail := l.Detail
	if l.Verdict == Pass {
		detail = l.Expects
	}
	return fmt.Sprintf("%s  %-24s %s", strings.ToUpper(string(l.Verdict)), l.Rule, detail)
}

// Report is a whole run.
type Report struct {
	Lines   []Line `json:"lines"`
	Passed  int    `json:"passed"`
	Failed  int    `json:"failed"`
	Warned  int    `json:"warned"`
	Skipped int    `json:"skipped"`
}

// OK reports whether no rule failed.
func (r Report) OK() bool { return r.Failed == 0 }

// Summary counts the verdicts, without a newline.
func (r Report) Summary() string {
	return fmt.Sprintf("%d passed, %d failed, %d warned, %d skipped", r.Passed, r.Failed, r.Warned, r.Skipped)
}

// String renders every line, then the summary.
func (r Report) String() string {
	var b strings.Builder
	for _, line := range r.Lines {
		fmt.Fprintln(&b, line)
	}
	return b.String() + "\n" + r.Summary()
}

func (r *Report) add(l Line) {
	r.Lines = append(r.Lines, l)
	switch l.Verdict {
	case Pass:
		r.Passed++
	case Fail:
		r.Failed++
	case Warn:
		r.Warned++
	case Skip:
		r.Skipped++
	}
}

// softError ends a rule without failing the run.
type softError struct {
	verdict Verdict
	detail  string
}

func (e *softError) Error() string { return e.detail }

func skipf(format string, args ...any) error { return &softError{Skip, fmt.Sprintf(format, args...)} }
func warnf(format string, args ...any) error { return &softError{Warn, fmt.Sprintf(format, args...)} }

func verdictOf(err error) Verdict {
	if err == nil {
		return Pass
	}
	if soft, ok := errors.AsType[*softError](err); ok {
		return soft.verdict
	}
	return Fail
}

// printable escapes whatever a terminal would obey rather than show: control
// characters, line breaks and changes of direction.
func printable(s string) string {
	var b strings.Builder
	for _, c := range s {
		if unicode.IsPrint(c) {
			b.WriteRune(c)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		}
	}
	return b.String()
}
