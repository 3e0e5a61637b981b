package stripesim

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const minSubstringLength = 3

// SetSearchLag sets how far the Search index is behind: it misses objects younger
// than d, does not know of a charge's refunds and disputes of that time, and still
// holds customers deleted in it.
func (s *Sim) SetSearchLag(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.searchLag = d
}

// SetSearchOldestFirst turns the order of Search's results round. Stripe promises none.
func (s *Sim) SetSearchOldestFirst(oldestFirst bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.searchOldestFirst = oldestFirst
}

// searchable says how Search sees one kind of object. An empty string is null.
type searchable[T resource] struct {
	tokens   map[string]func(T) string // match as a whole
	texts    map[string]func(T) string // match by words
	numbers  map[string]func(T) int64
	metadata func(T) map[string]string
}

var customerFields = searchable[*customer]{
	texts: map[string]func(*customer) string{
		"email": func(c *customer) string { return c.Email },
		"name":  func(c *customer) string { return c.Name },
		"phone": func(c *customer) string { return c.Phone },
	},
	numbers:  map[string]func(*customer) int64{"created": func(c *customer) int64 { return c.created }},
	metadata: func(c *customer) map[string]string { return c.Metadata },
}

var intentFields = searchable[*intent]{
	tokens: map[string]func(*intent) string{
		"currency": func(p *intent) string { return p.charge.Currency },
		"customer": func(p *intent) string { return p.charge.Customer },
		"status":   (*intent).status,
	},
	numbers: map[string]func(*intent) int64{
		"amount":  func(p *intent) int64 { return p.charge.Amount },
		"created": func(p *intent) int64 { return p.created },
	},
	metadata: func(p *intent) map[string]string { return p.charge.IntentMetadata },
}

var invoiceFields = searchable[*invoice]{
	tokens: map[string]func(*invoice) string{
		"currency":     func(in *invoice) string { return in.Currency },
		"customer":     func(in *invoice) string { return in.Customer },
		"status":       func(in *invoice) string { return in.Status },
		"subscription": func(in *invoice) string { return in.Subscription },
	},
	texts: map[string]func(*invoice) string{"number": func(in *invoice) string { return in.Number }},
	numbers: map[string]func(*invoice) int64{
		"created": func(in *invoice) int64 { return in.created },
		"total":   func(in *invoice) int64 { return in.Amount },
	},
	metadata: func(in *invoice) map[string]string { return in.Metadata },
}

var subscriptionFields = searchable[*subscription]{
	tokens:   map[string]func(*subscription) string{"status": func(s *subscription) string { return s.Status }},
	numbers:  map[string]func(*subscription) int64{"created": func(s *subscription) int64 { return s.created }},
	metadata: func(s *subscription) map[string]string { return s.Metadata },
}

// chargeFields is a charge as the index last saw it.
func (a *account) chargeFields() searchable[*charge] {
	return searchable[*charge]{
		tokens: withCardFields(map[string]func(*charge) string{
			"currency": func(c *charge) string { return c.Currency },
			"customer": func(c *charge) string { return c.Customer },
			"disputed": func(c *charge) string {
				return strconv.FormatBool(c.disputed() && c.disputes.all()[0].created <= a.indexedUntil())
			},
			"status":   func(c *charge) string { return c.Status },
			"refunded": a.indexedRefunded,
		}),
		numbers: map[string]func(*charge) int64{
			"amount":  func(c *charge) int64 { return c.Amount },
			"created": func(c *charge) int64 { return c.created },
		},
		metadata: func(c *charge) map[string]string { return c.Metadata },
	}
}

func (a *account) indexedUntil() int64 { return a.now().Add(-a.searchLag).Unix() }

// indexedRefunded is true for a full refund, false for a partial one, and null for none.
func (a *account) indexedRefunded(c *charge) string {
	var refunded int64
	for _, r := range c.refunds.items {
		if until := a.indexedUntil(); r.created <= until && (!failedOrCanceled(r.Status) || r.FailedAt.Unix() > until) {
			refunded += r.Amount
		}
	}
	if refunded == 0 {
		return ""
	}
	return strconv.FormatBool(refunded-c.released >= c.AmountCaptured)
}

func withCardFields(fields map[string]func(*charge) string) map[string]func(*charge) string {
	for name, m := range methods {
		if !m.card {
			continue
		}
		only := func(c *charge, value string) string {
			if c.Method != name {
				return ""
			}
			return value
		}
		fields["payment_method_details."+name+".last4"] = func(c *charge) string { return only(c, c.Last4) }
		fields["payment_method_details."+name+".brand"] = func(c *charge) string { return only(c, c.Brand) }
		fields["payment_method_details."+name+".fingerprint"] = func(c *charge) string { return only(c, c.Fingerprint) }
	}
	return fields
}

func (a *account) searchCharges(c *call) action {
	return search(a, c, &a.charges, a.chargeFields(), nil, (*charge).wire)
}

func (a *account) searchInvoices(c *call) action {
	return search(a, c, &a.invoices, invoiceFields, nil, (*invoice).wire)
}

func (a *account) searchSubscriptions(c *call) action {
	return search(a, c, &a.subscriptions, subscriptionFields, nil, (*subscription).wire)
}

func (a *account) searchIntents(c *call) action {
	return search(a, c, &a.intents, intentFields, nil, (*intent).wire)
}

func (a *account) searchCustomers(c *call) action {
	indexed := func(c *customer) bool { return c.deleted.IsZero() || a.now().Sub(c.deleted) < a.searchLag }
	return search(a, c, &a.customers, customerFields, indexed, func(c *customer, _ expansion) object { return c.wireUndeleted() })
}

type wireSearchResult struct {
	Object   string   `json:"object"`
	Data     []object `json:"data"`
	HasMore  bool     `json:"has_more"`
	NextPage *string  `json:"next_page"`
	URL      string   `json:"url"`
}

const pagePrefix = "page_"

// search is a Search endpoint. indexed, if not nil, says which objects the index holds.
func search[T resource](a *account, c *call, t *table[T], fields searchable[T], indexed func(T) bool, render func(T, expansion) object) action {
	c.require("query")
	q := listQuery{limit: c.limit(), after: strings.TrimPrefix(c.text("page"), pagePrefix)}
	matches, err := fields.compile(c.text("query"))
	if err != nil {
		c.reject(invalid("", "query", "We were unable to parse your search query: %v.", err))
	}
	return func() (object, *Error) {
		if a.noSearch {
			return nil, &Error{Status: http.StatusBadRequest, Message: "The search feature is temporarily unavailable in your region."}
		}
		cursor, ok := t.byID[q.after]
		if !ok && q.after != "" {
			return nil, invalid("", "page", "Invalid page: use the next_page of an earlier response.")
		}
		q.to = a.indexedUntil()
		keep := func(item T) bool { return (indexed == nil || indexed(item)) && matches(item) }
		var (
			hits []T
			more bool
		)
		if a.searchOldestFirst {
			hits = slices.DeleteFunc(slices.Clone(window(listQuery{to: q.to, before: q.after}, cursor, t.all())), func(item T) bool { return !keep(item) })
			hits, more = hits[:min(len(hits), q.limit)], len(hits) > q.limit
		} else {
			hits, more = page(q, cursor, keep, []*timeline[T]{&t.timeline})
		}
		result := wireSearchResult{Object: "search_result", Data: make([]object, len(hits)), HasMore: more, URL: c.path}
		for i, hit := range hits {
			result.Data[i] = render(hit, c.expand["data"])
		}
		if more {
			result.NextPage = new(pagePrefix + hits[len(hits)-1].identity().id)
		}
		return result, nil
	}
}

func (s searchable[T]) compile(text string) (func(T) bool, error) {
	q, err := parseQuery(text)
	if err != nil {
		return nil, err
	}
	tests := make([]func(T) bool, len(q.clauses))
	for i, c := range q.clauses {
		if tests[i], err = s.compileClause(c); err != nil {
			return nil, err
		}
	}
	return func(item T) bool {
		// One true clause decides an OR, and one false clause an AND.
		for i, test := range tests {
			if holds := test(item) != q.clauses[i].negated; holds == q.or {
				return holds
			}
		}
		return !q.or
	}, nil
}

func (s searchable[T]) compileClause(c clause) (func(T) bool, error) {
	if number, ok := s.numbers[c.field]; ok {
		test, err := numberTest(c)
		return func(item T) bool { return test(number(item)) }, err
	}
	field, byWords := s.texts[c.field]
	switch {
	case byWords:
	case c.field == "metadata":
		field = func(item T) string { return s.metadata(item)[c.key] }
	case s.tokens[c.field] != nil:
		field = s.tokens[c.field]
	default:
		return nil, fmt.Errorf("%s is not a searchable field", c.field)
	}
	test, err := stringTest(c, byWords)
	return func(item T) bool { return test(field(item)) }, err
}

func numberTest(c clause) (func(int64) bool, error) {
	want, err := strconv.ParseInt(c.value, 10, 64)
	if err != nil || c.operator == "~" {
		return nil, fmt.Errorf("%s must be compared with a number", c.field)
	}
	below, above := strings.Contains(c.operator, "<"), strings.Contains(c.operator, ">")
	equal := strings.ContainsAny(c.operator, ":=")
	return func(n int64) bool { return (below && n < want) || (equal && n == want) || (above && n > want) }, nil
}

func stringTest(c clause, byWords bool) (func(string) bool, error) {
	switch {
	case c.operator == ":" && c.isNull():
		return func(s string) bool { return s == "" }, nil
	case !c.quoted && (c.value == "" || strings.Trim(c.value, "0123456789") != ""):
		return nil, fmt.Errorf("the value of %s must be quoted", c.field)
	case c.operator == ":" && byWords:
		words := strings.FieldsFunc(c.value, isSeparator)
		return func(s string) bool { return containsWords(s, words) }, nil
	case c.operator == ":":
		return func(s string) bool { return s != "" && strings.EqualFold(s, c.value) }, nil
	case c.operator != "~" || !byWords:
		return nil, fmt.Errorf("%s does not support the operator %s", c.field, c.operator)
	case utf8.RuneCountInString(c.value) < minSubstringLength:
		return nil, fmt.Errorf("a substring needs at least %d characters", minSubstringLength)
	default:
		part := strings.ToLower(c.value)
		return func(s string) bool { return strings.Contains(strings.ToLower(s), part) }, nil
	}
}

// containsWords reports whether text has the words in order, whatever else it has.
// So ann@example.com also finds jo.ann@example.com.au.
func containsWords(text string, words []string) bool {
	if len(words) == 0 {
		return false
	}
	for word := range strings.FieldsFuncSeq(text, isSeparator) {
		if strings.EqualFold(word, words[0]) {
			words = words[1:]
			if len(words) == 0 {
				return true
			}
		}
	}
	return false
}
