package conformance

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"stripe-provider/contract"
)

// A shape returns the first fault of the valid JSON value raw, found at the
// given path. Shapes read the raw text because JSON Schema cannot tell 4999
// from 4999.0, and unmarshalling cannot tell null from missing.
type shape func(at string, raw json.RawMessage) error

func wrong(at string, raw json.RawMessage, want string) error {
	got := string(raw)
	switch {
	case raw[0] == '{':
		got = "an object"
	case raw[0] == '[':
		got = "an array"
	case utf8.RuneCountInString(got) > 60:
		got = fmt.Sprintf("%.60s…", got)
	}
	if at == "" {
		at = "the body"
	}
	return fmt.Errorf("%s is %s, expected %s", at, got, want)
}

func join(at, name string) string {
	if at == "" {
		return name
	}
	return at + "." + name
}

func isNull(raw json.RawMessage) bool { return string(raw) == "null" }

func nullable(s shape) shape {
	return func(at string, raw json.RawMessage) error {
		if isNull(raw) {
			return nil
		}
		return s(at, raw)
	}
}

func boolean(at string, raw json.RawMessage) error {
	if s := string(raw); s != "true" && s != "false" {
		return wrong(at, raw, "true or false")
	}
	return nil
}

func integerFrom(least int64) shape {
	return func(at string, raw json.RawMessage) error {
		if n, err := strconv.ParseInt(string(raw), 10, 64); err != nil || n < least {
			return wrong(at, raw, fmt.Sprintf("an integer of at least %d, with no fraction or quotes", least))
		}
		return nil
	}
}

func textThat(want string, ok func(string) bool) shape {
	return func(at string, raw json.RawMessage) error {
		var s string
		if isNull(raw) || json.Unmarshal(raw, &s) != nil || !ok(s) {
			return wrong(at, raw, want)
		}
		return nil
	}
}

func matching(want, pattern string) shape {
	return textThat(want, regexp.MustCompile(pattern).MatchString)
}

func oneOf[T ~string](values ...T) shape {
	return textThat(alternatives(values), func(s string) bool { return slices.Contains(values, T(s)) })
}

func alternatives[T ~string](values []T) string {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = string(value)
	}
	return strings.Join(words, " or ")
}

var (
	text      = textThat("a string", func(string) bool { return true })
	word      = textThat("a string that is not empty", func(s string) bool { return s != "" })
	reference = textThat("a reference: 1 to 128 of A-Z a-z 0-9 . _ : - with no run of 13 digits", contract.ValidRef)
	instant   = textThat("an RFC 3339 time", func(s string) bool {
		return new(time.Time).UnmarshalText([]byte(s)) == nil
	})
)

const unbounded = -1

func list(most int, item shape) shape {
	return func(at string, raw json.RawMessage) error {
		var items []json.RawMessage
		if isNull(raw) || json.Unmarshal(raw, &items) != nil {
			return wrong(at, raw, "an array")
		}
		if most != unbounded && len(items) > most {
			return fmt.Errorf("%s has %d items, expected at most %d", at, len(items), most)
		}
		for i, value := range items {
			if err := item(fmt.Sprintf("%s[%d]", at, i), value); err != nil {
				return err
			}
		}
		return nil
	}
}

type member struct {
	name     string
	shape    shape
	optional bool
}

func must(name string, s shape) member { return member{name: name, shape: s} }
func may(name string, s shape) member  { return member{name: name, shape: s, optional: true} }

func membersOf(at string, raw json.RawMessage) (map[string]json.RawMessage, error) {
	var members map[string]json.RawMessage
	if isNull(raw) || json.Unmarshal(raw, &members) != nil {
		return nil, wrong(at, raw, "an object")
	}
	return members, nil
}

// object allows members that it does not name, since revisions add them.
func object(members ...member) shape {
	return func(at string, raw json.RawMessage) error {
		found, err := membersOf(at, raw)
		if err != nil {
			return err
		}
		for _, m := range members {
			value, present := found[m.name]
			if !present && !m.optional {
				return fmt.Errorf("%s is missing", join(at, m.name))
			}
			if present {
				if err := m.shape(join(at, m.name), value); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// where adds a rule that relates the members of a value which has shape s.
func where[T any](s shape, rule func(at string, value T) error) shape {
	return func(at string, raw json.RawMessage) error {
		if err := s(at, raw); err != nil {
			return err
		}
		var value T
		if err := json.Unmarshal(raw, &value); err != nil {
			return err
		}
		return rule(at, value)
	}
}
