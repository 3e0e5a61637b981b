package contract

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// MaxBodyBytes bounds a request's body. A real one is under 1 KiB.
const MaxBodyBytes = 64 << 10

const refRule = "must be 1 to 128 letters, digits, '.', '_', ':' or '-', with no run of 13 digits"

var (
	currencyCode = regexp.MustCompile(`^[A-Z]{3}$`)
	e164         = regexp.MustCompile(`^\+[1-9][0-9]{6,14}$`)
	fourDigits   = regexp.MustCompile(`^[0-9]{4}$`)
)

// Mutation is the parameters of a refund or a cancellation: what a key is
// bound to. Two requests are the same exactly when their Mutations are equal.
type Mutation struct {
	Kind        Kind
	TargetRef   string
	Amount      Money // of a refund
	AtPeriodEnd bool  // of a cancellation
	Reason      string
}

// MutationRequest is the body of refund or cancel_subscription.
type MutationRequest struct {
	Mutation
	DryRun bool
}

// ParseRefund reads the body of refund. Beside an error it still returns the
// Kind, and the TargetRef and DryRun where they could be read, so that the
// refusal can be recorded. Members that it does not know are ignored.
func ParseRefund(body []byte) (MutationRequest, error) {
	o := parseBody(body)
	r := MutationRequest{Mutation: Mutation{Kind: KindRefund}}
	if ref := o.text("transaction_ref"); o.require(ValidRef(ref), "transaction_ref", refRule) {
		r.TargetRef = ref
	}
	amount := o.object("amount")
	r.Amount = Money{AmountMinor: amount.count("amount_minor"), Currency: amount.text("currency")}
	amount.require(currencyCode.MatchString(r.Amount.Currency), "currency", "must be an upper-case ISO 4217 code")
	r.Reason, r.DryRun = reason(o), o.flag("dry_run")
	return r, o.fault.first
}

// ParseCancel is ParseRefund for cancel_subscription, whose target is in the path.
func ParseCancel(subscriptionRef string, body []byte) (MutationRequest, error) {
	o := parseBody(body)
	r := MutationRequest{Mutation: Mutation{Kind: KindCancel}}
	if o.require(ValidRef(subscriptionRef), "subscription_ref", refRule) {
		r.TargetRef = subscriptionRef
	}
	r.AtPeriodEnd = o.flag("at_period_end")
	r.Reason, r.DryRun = reason(o), o.flag("dry_run")
	return r, o.fault.first
}

// reason takes any text, since Chargeless may add reasons.
func reason(o object) string {
	s := o.text("reason")
	ok := strings.TrimSpace(s) != "" && utf8.RuneCountInString(s) <= maxReasonLength
	o.require(ok && !strings.ContainsFunc(s, unicode.IsControl), "reason", "must be 1 to 255 characters on one line")
	return s
}

// CustomerQuery is the body of find_customers. An empty field was not given.
type CustomerQuery struct {
	Email          string
	Phone          string // E.164
	CustomerRef    string
	TransactionRef string
	OrderRef       string
	CardLast4      string
}

// ParseCustomerQuery reads the body of find_customers. The values are what a
// customer wrote, so the space around them and a phone's punctuation are dropped.
func ParseCustomerQuery(body []byte) (CustomerQuery, error) {
	o := parseBody(body)
	var q CustomerQuery
	identifiers := map[string]*string{
		"email": &q.Email, "phone": &q.Phone, "customer_ref": &q.CustomerRef,
		"transaction_ref": &q.TransactionRef, "order_ref": &q.OrderRef, "card_last4": &q.CardLast4,
	}
	for _, name := range slices.Sorted(maps.Keys(o.members)) {
		// Ignoring an identifier would return customers who do not fit it.
		field, known := identifiers[name]
		if o.require(known, printable(name), "is not a known identifier") && o.has(name) {
			*field = strings.TrimSpace(o.text(name))
			ok := *field != "" && len(*field) <= 512 && !strings.ContainsFunc(*field, unicode.IsControl)
			o.require(ok, name, "must be 1 to 512 bytes on one line")
		}
	}
	if q.Phone != "" {
		q.Phone = strings.NewReplacer(" ", "", "-", "", ".", "", "(", "", ")", "").Replace(q.Phone)
		o.require(e164.MatchString(q.Phone), "phone", "must be in E.164 form: a plus sign, the country code and the number")
	}
	o.require(q.CardLast4 == "" || fourDigits.MatchString(q.CardLast4), "card_last4", "must be four digits")
	o.require(q != CustomerQuery{}, "The query", "has no identifier")
	return q, o.fault.first
}

// AttemptsQuery is the body of list_payment_attempts. A Cursor takes the place
// of UpdatedSince, and a zero Limit was not given.
type AttemptsQuery struct {
	UpdatedSince time.Time
	Cursor       string
	Limit        int64
}

// ParseAttemptsQuery reads the body of list_payment_attempts.
func ParseAttemptsQuery(body []byte) (AttemptsQuery, error) {
	o := parseBody(body)
	var q AttemptsQuery
	if o.has("cursor") {
		q.Cursor = o.text("cursor")
		o.require(q.Cursor != "", "cursor", "is empty")
	}
	if q.Cursor == "" || o.has("updated_since") {
		var err error
		q.UpdatedSince, err = time.Parse(time.RFC3339, o.text("updated_since"))
		o.require(err == nil, "updated_since", "must be an RFC 3339 time")
	}
	if o.has("limit") {
		q.Limit = o.count("limit")
	}
	return q, o.fault.first
}
