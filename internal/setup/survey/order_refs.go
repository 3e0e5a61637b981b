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
	// It is 0 if that number would take the place of a better one on other charges.
	InvoiceNumbers Share `json:"invoice_numbers"`
	// Checkout is the charges whose order number is only in their Checkout Session's metadata.
	Checkout Share `json:"checkout"`
	// ReceiptNumbers is those that would still have none, but for their receipt's number.
	ReceiptNumbers Share `json:"receipt_numbers"`
	// SessionsDenied means that the API key may not read Checkout Sessions.
	SessionsDenied bool `json:"sessions_denied,omitempty"`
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

// orderRefs also returns the present options with what it suggests. It never suggests
// client_reference_id, which a buyer can set, and which is often a user's id.
func (s sample) orderRefs(present mapping.Options) (OrderRefs, mapping.Options) {
	refs := OrderRefs{Shown: shareOf(s.gained(mapping.Options{}, present), len(s.payments)), Keys: []OrderKey{}, SessionsDenied: s.sessionsDenied}
	names := map[string]bool{}
	for _, p := range s.payments {
		if present.OrderRef(p.Charge, s.sessions) == "" {
			for _, name := range s.orderLikeKeys(p.Charge) {
				names[name] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if count := s.countOrderNumbers(name); count > 0 {
			refs.Keys = append(refs.Keys, OrderKey{name, shareOf(count, len(s.payments))})
		}
	}
	slices.SortStableFunc(refs.Keys, func(a, b OrderKey) int { return cmp.Compare(b.Count, a.Count) })

	best := present
	best.OrderRefKeys = refs.keysToUse(present)
	// try keeps a change that gives some charges an order number, and takes none away.
	try := func(changed mapping.Options) Share {
		gained := s.gained(best, changed)
		if gained == 0 || slices.ContainsFunc(s.payments, func(p mapping.Payment) bool {
			ref := best.OrderRef(p.Charge, s.sessions)
			return ref != "" && ref != changed.OrderRef(p.Charge, s.sessions)
		}) {
			return Share{}
		}
		best = changed
		return shareOf(gained, len(s.payments))
	}
	refs.Checkout = try(withSource(best, mapping.FromCheckout))
	numbered := best
	numbered.OrderRefInvoiceNumber = true
	refs.InvoiceNumbers = try(numbered)
	refs.ReceiptNumbers = try(withSource(best, mapping.FromReceiptNumber))
	return refs, best
}

func withSource(o mapping.Options, source mapping.OrderSource) mapping.Options {
	o.OrderRefSources = append(slices.Clone(o.OrderRefSources), source)
	return o
}

// gained counts the charges that have an order number only after a change of options.
func (s sample) gained(before, after mapping.Options) (count int) {
	for _, p := range s.payments {
		if before.OrderRef(p.Charge, s.sessions) == "" && after.OrderRef(p.Charge, s.sessions) != "" {
			count++
		}
	}
	return count
}

// under is the options that show what one metadata key holds, wherever it is.
func under(key string) mapping.Options {
	return mapping.Options{OrderRefKeys: []string{key}, OrderRefSources: []mapping.OrderSource{mapping.FromCheckout}}
}

func (s sample) orderLikeKeys(c *stripe.Charge) (names []string) {
	for _, metadata := range mapping.OrderMetadata(c, s.sessions.Of(c)) {
		for name, value := range metadata {
			if plainKey.MatchString(name) && !otherKey.MatchString(name) && (orderKey.MatchString(name) || orderValue.MatchString(value)) {
				names = append(names, name)
			}
		}
	}
	return names
}

// countOrderNumbers counts the references that the mapping would show under a key. It is 0
// if they do not look like order numbers, which have a digit and seldom repeat, except on
// the charges of one subscription.
func (s sample) countOrderNumbers(key string) int {
	count, orders, distinct := 0, map[string]bool{}, map[string]bool{}
	for _, p := range s.payments {
		if ref := under(key).OrderRef(p.Charge, s.sessions); ref != "" {
			count++
			if invoice := p.Charge.Invoice; invoice != nil && invoice.Subscription != nil {
				orders[invoice.Subscription.ID] = true
			} else {
				orders[p.Charge.ID] = true
			}
			if strings.ContainsAny(ref, "0123456789") {
				distinct[ref] = true
			}
		}
	}
	if 2*len(distinct) <= len(orders) {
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

func orderLines(present, suggested mapping.Options) (lines []string) {
	if keys := suggested.OrderRefKeys; len(keys) > len(present.OrderRefKeys) {
		lines = append(lines, "ORDER_REF_KEYS="+shellQuote(strings.Join(keys, ",")))
	}
	if suggested.OrderRefInvoiceNumber != present.OrderRefInvoiceNumber {
		lines = append(lines, "ORDER_REF_INVOICE_NUMBER=true")
	}
	if len(suggested.OrderRefSources) > len(present.OrderRefSources) {
		var names []string
		for _, source := range suggested.OrderRefSources {
			names = append(names, string(source))
		}
		lines = append(lines, "ORDER_REF_SOURCES="+strings.Join(names, ","))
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
