package survey

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/mapping"
)

// OrderRefs says how many charges a customer could name by an order number.
type OrderRefs struct {
	Shown Share `json:"shown"` // under the present settings
	// Keys are metadata keys that look like order numbers, and would add to that.
	Keys []OrderKey `json:"keys"`
	// InvoiceNumbers is the charges that would still have none, but for their invoice's number.
	InvoiceNumbers Share `json:"invoice_numbers"`
}

// OrderKey is a metadata key, and the charges that have an order number under it.
type OrderKey struct {
	Key string `json:"key"`
	Share
}

// maxOrderKeys is the most that ORDER_REF_KEYS takes.
const maxOrderKeys = 10

var (
	// A key is printed and pasted, so it must be plain. This also rules out one that is an email.
	plainKey   = regexp.MustCompile(`^[A-Za-z_][\w .-]{0,37}( ?#)?$`)
	orderKey   = regexp.MustCompile(`(?i)order|purchase|booking|reservation|receipt|confirmation|bestell|commande|pedido|reference|(^|[_ .-])ref$`)
	orderValue = regexp.MustCompile(`(?i)^(#\d|ord)`)
	otherKey   = regexp.MustCompile(`(?i)total|amount|price|tax|date|time|count$|phone|mail|zip|post|customer|user|token|secret|key$|_at$`)
)

func (s sample) orderRefs(present mapping.Options) OrderRefs {
	var missing []*stripe.Charge
	names := map[string]bool{}
	for _, p := range s.payments {
		if present.OrderRef(p.Charge) == "" {
			missing = append(missing, p.Charge)
			for _, name := range orderLikeKeys(p.Charge) {
				names[name] = true
			}
		}
	}
	refs := OrderRefs{Shown: shareOf(len(s.payments)-len(missing), len(s.payments)), Keys: []OrderKey{}}

	for _, name := range slices.Sorted(maps.Keys(names)) {
		if count := s.countOrderNumbers(name); count > 0 {
			refs.Keys = append(refs.Keys, OrderKey{name, shareOf(count, len(s.payments))})
		}
	}
	slices.SortStableFunc(refs.Keys, func(a, b OrderKey) int { return cmp.Compare(b.Count, a.Count) })

	byKey, byNumber := mapping.Options{OrderRefKeys: refs.keysToUse(present)}, mapping.Options{OrderRefInvoiceNumber: true}
	byInvoice := 0
	for _, c := range missing {
		if byKey.OrderRef(c) == "" && byNumber.OrderRef(c) != "" {
			byInvoice++
		}
	}
	refs.InvoiceNumbers = shareOf(byInvoice, len(s.payments))
	return refs
}

func orderLikeKeys(c *stripe.Charge) []string {
	sources := []map[string]string{c.Metadata}
	if c.PaymentIntent != nil {
		sources = append(sources, c.PaymentIntent.Metadata)
	}
	if c.Invoice != nil {
		sources = append(sources, c.Invoice.Metadata)
	}
	var names []string
	for _, metadata := range sources {
		for name, value := range metadata {
			if plainKey.MatchString(name) && !otherKey.MatchString(name) && (orderKey.MatchString(name) || orderValue.MatchString(value)) {
				names = append(names, name)
			}
		}
	}
	return names
}

// countOrderNumbers counts the references that the mapping would show under a key. It is 0
// if they do not look like order numbers, which have a digit and seldom repeat.
func (s sample) countOrderNumbers(key string) int {
	only := mapping.Options{OrderRefKeys: []string{key}}
	count, distinct := 0, map[string]bool{}
	for _, p := range s.payments {
		if ref := only.OrderRef(p.Charge); ref != "" {
			count++
			if strings.ContainsAny(ref, "0123456789") {
				distinct[ref] = true
			}
		}
	}
	if 2*len(distinct) <= count {
		return 0
	}
	return count
}

// keysToUse puts the present keys first, so that no reference that is shown now changes.
func (r OrderRefs) keysToUse(present mapping.Options) []string {
	keys := slices.Clone(present.OrderRefKeys)
	for _, k := range r.Keys {
		if len(keys) < maxOrderKeys && !slices.Contains(keys, k.Key) {
			keys = append(keys, k.Key)
		}
	}
	return keys
}

func (r OrderRefs) lines(present mapping.Options) (lines []string) {
	if keys := r.keysToUse(present); len(keys) > len(present.OrderRefKeys) {
		lines = append(lines, "ORDER_REF_KEYS="+shellQuote(strings.Join(keys, ",")))
	}
	if r.InvoiceNumbers.Count > 0 {
		lines = append(lines, "ORDER_REF_INVOICE_NUMBER=true")
	}
	return lines
}

var needsQuotes = regexp.MustCompile(`[^\w.,-]`)

// shellQuote suits an env file too: the settings drop the quotes that one keeps.
func shellQuote(value string) string {
	if !needsQuotes.MatchString(value) {
		return value
	}
	return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
}
