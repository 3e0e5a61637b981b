package contract

import (
	"encoding/json"
	"strings"
	"time"
)

// Bounds that the contract sets on an answer.
const (
	MaxCandidates = 10
	MaxListed     = 50 // transactions, subscriptions, prior refunds, prior chargebacks
	MaxAttributes = 20
)

// Money is an amount in the ISO 4217 minor unit of an upper-case currency.
type Money struct {
	AmountMinor int64  `json:"amount_minor"`
	Currency    string `json:"currency"`
}

// Time is an instant in whole Unix seconds, written as RFC 3339 in UTC. The
// zero Time is unknown, and is written as null.
type Time int64

// TimeOf drops t's fraction of a second.
func TimeOf(t time.Time) Time { return Time(t.Unix()) }

// UTC returns t as a time.Time.
func (t Time) UTC() time.Time { return time.Unix(int64(t), 0).UTC() }

// MarshalJSON implements json.Marshaler.
func (t Time) MarshalJSON() ([]byte, error) {
	if t == 0 {
		return []byte("null"), nil
	}
	return t.UTC().MarshalJSON()
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *Time) UnmarshalJSON(data []byte) error {
	var parsed *time.Time
	if err := json.Unmarshal(data, &parsed); err != nil {
		return err
	}
	*t = 0
	if parsed != nil {
		*t = TimeOf(*parsed)
	}
	return nil
}

// Attributes are the facts, beyond the contract's own, that a policy can read.
type Attributes map[string]Attribute

// Attribute is a Text, a Flag or a Number.
type Attribute interface{ attribute() }

type (
	// Text is a string attribute.
	Text string
	// Flag is a boolean attribute.
	Flag bool
	// Number is a numeric attribute.
	Number float64
)

func (Text) attribute()   {}
func (Flag) attribute()   {}
func (Number) attribute() {}

// UnmarshalJSON implements json.Unmarshaler.
func (a *Attributes) UnmarshalJSON(data []byte) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(data, &members); err != nil {
		return err
	}
	*a = make(Attributes, len(members))
	for name, raw := range members {
		var flag Flag
		if json.Unmarshal(raw, &flag) == nil {
			(*a)[name] = flag
			continue
		}
		var number Number
		if json.Unmarshal(raw, &number) == nil {
			(*a)[name] = number
			continue
		}
		var text Text
		if err := json.Unmarshal(raw, &text); err != nil {
			return err
		}
		(*a)[name] = text
	}
	return nil
}

// ValidRef reports whether s follows the contract's rule for references: 1 to
// 128 letters, digits, '.', '_', ':' and '-', with no run of 13 digits. (The
// rule's exception, a canonical UUID, has no run longer than 12.)
func ValidRef(s string) bool {
	if s == "" || len(s) > 128 {
		return false
	}
	digits := 0
	for _, c := range []byte(s) {
		switch {
		case '0' <= c && c <= '9':
			digits++
			if digits == 13 {
				return false
			}
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', c == '.', c == '_', c == ':', c == '-':
			digits = 0
		default:
			return false
		}
	}
	return true
}

// ValidKey reports whether s can be an idempotency key: 1 to 255 printable
// ASCII characters that an HTTP header carries unchanged.
func ValidKey(s string) bool {
	if s == "" || len(s) > 255 || s[0] == ' ' || s[len(s)-1] == ' ' {
		return false
	}
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' {
			return false
		}
	}
	return true
}

// TicketOfKey returns the id of the ticket inside an idempotency key, or "" if it has none.
func TicketOfKey(key string) string {
	_, rest, _ := strings.Cut(key, ":ticket:")
	id, _, _ := strings.Cut(rest, ":")
	return id
}

// ActionOfKey returns the last part of an idempotency key, which is the action's id in
// the contract's examples. It is "" for a key of one part.
func ActionOfKey(key string) string {
	if i := strings.LastIndexByte(key, ':'); i >= 0 {
		return key[i+1:]
	}
	return ""
}
