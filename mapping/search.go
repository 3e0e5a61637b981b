package mapping

import (
	"slices"
	"strconv"
	"strings"

	"github.com/nyaruka/phonenumbers"
	"github.com/stripe/stripe-go/v79"
)

// Queries for Stripe's Search. It matches loosely and lags, so its hits must
// be checked on fresh objects.

// MaxClauses is the most that one query can have.
const MaxClauses = 10

// EmailSearch finds customers by an address whatever its capitals.
func EmailSearch(email string) string { return "email:" + quote(email) }

// PhoneSearch finds customers by the usual spellings of an E.164 number.
func PhoneSearch(e164 string) string {
	spellings := []string{e164, e164[1:], "00" + e164[1:]}
	national := e164[1:]
	if number, err := phonenumbers.Parse(e164, ""); err == nil {
		national = phonenumbers.GetNationalSignificantNumber(number)
		local := phonenumbers.Format(number, phonenumbers.NATIONAL)
		international := phonenumbers.Format(number, phonenumbers.INTERNATIONAL)
		country := "+" + strconv.Itoa(int(number.GetCountryCode())) + " "
		groups := strings.FieldsFunc(strings.TrimPrefix(international, country), func(r rune) bool { return r < '0' || r > '9' })
		spellings = append(spellings, international, local, phonenumbers.NormalizeDigitsOnly(local),
			strings.Join(groups, " "), strings.Join(groups, "-"), strings.Join(groups, "."))
	}
	// Nine spellings and this one make the ten clauses that Search allows.
	clauses := []string{"phone~" + quote(national)}
	for _, spelling := range spellings {
		if clause := "phone:" + quote(spelling); !slices.Contains(clauses, clause) {
			clauses = append(clauses, clause)
		}
	}
	return strings.Join(clauses, " OR ")
}

// OrderSearches together find charges, PaymentIntents or subscriptions by an order reference.
func (o Options) OrderSearches(orderRef string) []string {
	return AnyOf(o.orderClauses(orderRef, "#"+orderRef))
}

// InvoiceSearches together find invoices by an order reference.
func (o Options) InvoiceSearches(orderRef string) []string {
	clauses := o.orderClauses(orderRef, "#"+orderRef)
	if o.OrderRefInvoiceNumber {
		clauses = append(clauses, "number:"+quote(orderRef))
	}
	return AnyOf(clauses)
}

func (o Options) orderClauses(spellings ...string) []string {
	var clauses []string
	for _, key := range o.OrderRefKeys {
		for _, spelling := range spellings {
			clauses = append(clauses, "metadata["+quote(key)+"]:"+quote(spelling))
		}
	}
	return clauses
}

// AnyOf joins clauses with OR, in as few queries as Search allows.
func AnyOf(clauses []string) []string {
	var queries []string
	for chunk := range slices.Chunk(clauses, MaxClauses) {
		queries = append(queries, strings.Join(chunk, " OR "))
	}
	return queries
}

// CardSearch finds charges by the last four digits of a card.
func CardSearch(last4 string) string { return strings.Join(CardClauses(last4), " OR ") }

// CardClauses are those of CardSearch, one for each kind of card. A query that
// has an AND can have no OR.
func CardClauses(last4 string) []string {
	clauses := []string{"card", "card_present", "interac_present"}
	for i, kind := range clauses {
		clauses[i] = "payment_method_details." + kind + ".last4:" + quote(last4)
	}
	return clauses
}

// CustomerClause finds a customer's charges.
func CustomerClause(customer string) string { return "customer:" + quote(customer) }

// SameCardClause finds the charges on the card that paid c. It is "" if no card did.
func SameCardClause(c *stripe.Charge) string {
	m := methodOf(c)
	if m.fingerprint == "" {
		return ""
	}
	return "payment_method_details." + m.kind + ".fingerprint:" + quote(m.fingerprint)
}

// Stripe documents no escape for the backslash itself, and one at the end
// would swallow the closing quote. A space separates the same words.
var searchEscaper = strings.NewReplacer(`"`, `\"`, `\`, ` `)

func quote(s string) string { return `"` + searchEscaper.Replace(s) + `"` }
