package lookup

import (
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// query is a text without what copying adds to it.
type query struct {
	// label is "ticket", "case" or "order" if the text said which it names.
	label string
	bare  string
}

var (
	labelled  = regexp.MustCompile(`(?i)^(ticket|case|order|payment|charge|refund|subscription|customer|e-?mail|from|to|ref|reference|key|id)(?:\s+(?:number|no|nr|id|ref|reference)\b\.?)?[\s:#]+(\S.*)$`)
	publicRef = regexp.MustCompile(`(?i)^(pay|sub)-[a-z0-9]+$`)
	stripeID  = regexp.MustCompile(`^(ch|py|pi|re|pyr|sub|cus|in)_`)
)

// wrapping is what text is pasted or written between.
const wrapping = " <>()[]{}\"'`“”‘’„«»*.,;:!?"

// parseQuery undoes line breaks, quotes, brackets, a label, a typographer's dashes,
// wide letters and the wrapping of an address.
func parseQuery(text string) (q query) {
	text = strings.Map(func(r rune) rune {
		switch {
		case unicode.Is(unicode.Pd, r), r == '−':
			return '-'
		case unicode.IsSpace(r):
			return ' '
		case invisible(r):
			return -1
		default:
			return r
		}
	}, norm.NFKC.String(text))
	if _, address, found := strings.Cut(text, "<"); found && strings.Contains(address, "@") {
		text, _, _ = strings.Cut(address, ">")
	}
	text = strings.Trim(text, wrapping)
	if parts := labelled.FindStringSubmatch(text); parts != nil {
		text = parts[2]
		if label := strings.ToLower(parts[1]); label == "ticket" || label == "case" || label == "order" {
			q.label = label
		}
	}
	q.bare = strings.TrimPrefix(strings.Trim(strings.ReplaceAll(text, " ", ""), wrapping+"#"), "mailto:")
	return q
}

// may reports whether q may name a ticket, a case or an order.
func (q query) may(label string) bool { return q.label == "" || q.label == label }
