package mapping

import (
	"slices"
	"strconv"
	"strings"

	"github.com/nyaruka/phonenumbers"
)

// Queries for Stripe's Search. It matches loosely and lags, so its hits are
// only leads, to be checked on fresh objects.

// EmailSearch finds customers by an address in any case.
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

// OrderSearch finds charges, or PaymentIntents, by an order reference.
func (o Options) OrderSearch(orderRef string) string {
	clauses := make([]string, len(o.OrderRefKeys))
	for i, key := range o.OrderRefKeys {
		clauses[i] = "metadata[" + quote(key) + "]:" + quote(orderRef)
	}
	return strings.Join(clauses, " OR ")
}

// CardSearch finds charges by the last four digits of a card.
func CardSearch(last4 string) string {
	clauses := []string{"card", "card_present", "interac_present"}
	for i, kind := range clauses {
		clauses[i] = "payment_method_details." + kind + ".last4:" + quote(last4)
	}
	return strings.Join(clauses, " OR ")
}

// Stripe documents no escape for the backslash itself, and one at the end
// would swallow the closing quote. A space parts the same words.
var searchEscaper = strings.NewReplacer(`"`, `\"`, `\`, ` `)

func quote(s string) string { return `"` + searchEscaper.Replace(s) + `"` }
