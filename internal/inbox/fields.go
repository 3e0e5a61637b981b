package inbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"stripe-provider/contract"
)

// The fields of an event's data. One that holds anything unexpected reads as
// zero and affects no other. All but a sentence are bounded in length and
// alphabet, which bounds a state's size and keeps free text out of lists.

var (
	refPattern      = regexp.MustCompile(`^[A-Za-z0-9._:-]{1,128}$`)
	codePattern     = regexp.MustCompile(`^[a-z][a-z0-9_.]{0,63}$`)
	currencyPattern = regexp.MustCompile(`^[A-Z]{3}$`)
	emailPattern    = regexp.MustCompile(`\S+@\S+\.\pL{2,}`)
)

// ref is an id, Chargeless's or a provider's.
type ref string

func (r *ref) UnmarshalJSON(data []byte) error {
	*r = ref(matching(refPattern, data))
	return nil
}

// code is a value of an enumeration that may grow.
type code string

func (c *code) UnmarshalJSON(data []byte) error {
	*c = code(matching(codePattern, data))
	return nil
}

func (c code) String() string {
	if c == "" {
		return "unspecified"
	}
	return string(c)
}

// sentence is an explanation by Chargeless, made fit for an alert: one short
// line with no email address. Chargeless masks card numbers itself.
type sentence string

func (s *sentence) UnmarshalJSON(data []byte) error {
	const maxRunes = 300
	// The guide does not say whether a failure is a string or an error object.
	var (
		text   string
		object struct{ Code, Message string }
	)
	decodeLeniently(data, &text)
	decodeLeniently(data, &object)
	text = strings.Join(strings.Fields(cmp.Or(text, object.Message, object.Code)), " ")
	text = emailPattern.ReplaceAllLiteralString(text, "****")
	*s = sentence(strings.TrimRight(fmt.Sprintf("%.*s", maxRunes, text), ". "))
	return nil
}

func matching(pattern *regexp.Regexp, data []byte) string {
	var s string
	if json.Unmarshal(data, &s) != nil || !pattern.MatchString(s) {
		return ""
	}
	return s
}

// eventTime is an RFC 3339 time.
type eventTime time.Time

func (i *eventTime) UnmarshalJSON(data []byte) error {
	var t time.Time
	_ = json.Unmarshal(data, &t)
	*i = eventTime(validTime(t))
	return nil
}

func (i eventTime) or(fallback time.Time) time.Time {
	if t := time.Time(i); !t.IsZero() {
		return t
	}
	return fallback
}

// validTime returns t in UTC, or zero if it could not be written there.
func validTime(t time.Time) time.Time {
	t = t.UTC()
	if t.Year() < 1970 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

// amount is nil unless it is whole: half of one would read as a wrong sum.
type amount struct{ money *contract.Money }

func (a *amount) UnmarshalJSON(data []byte) error {
	m := contract.Money{AmountMinor: -1}
	if json.Unmarshal(data, &m) == nil && m.AmountMinor >= 0 && currencyPattern.MatchString(m.Currency) {
		a.money = &m
	}
	return nil
}

// ticket is a ticket, with the number that the panel shows.
type ticket struct {
	ID     ref   `json:"id"`
	Number int64 `json:"number"`
	// The guide does not name the member that holds the helpdesk's own id.
	External struct {
		ID         ref `json:"id"`
		TicketID   ref `json:"ticket_id"`
		ExternalID ref `json:"external_id"`
	} `json:"external_ref"`
}
