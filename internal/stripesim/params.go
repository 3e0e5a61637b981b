package stripesim

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	maxTextLength          = 5000
	maxMetadataKeys        = 50
	maxMetadataKeyLength   = 40
	maxMetadataValueLength = 500
)

// call is a request as an endpoint reads it. Each accessor consumes its parameter
// and keeps the first error, so an endpoint reads straight through and whatever
// is left over is an unknown parameter.
type call struct {
	path   string
	id     string // the {id} of the path
	expand expansion
	unread url.Values
	err    *Error
}

func (c *call) reject(err *Error) {
	if c.err == nil {
		c.err = err
	}
}

// validate must follow the last accessor.
func (c *call) validate() *Error {
	if len(c.unread) > 0 {
		name := slices.Min(slices.Collect(maps.Keys(c.unread)))
		return invalid("parameter_unknown", name, "Received unknown parameter: %s", name)
	}
	return c.err
}

func (c *call) has(name string) bool { return c.unread.Has(name) }

func (c *call) require(names ...string) {
	for _, name := range names {
		if !c.has(name) {
			c.reject(invalid("parameter_missing", name, "Missing required param: %s.", name))
		}
	}
}

// clearable reads a parameter that an empty value unsets. It is nil when absent.
func (c *call) clearable(name string, maxLength int) *string {
	values := c.unread[name]
	if len(values) == 0 {
		return nil
	}
	delete(c.unread, name)
	value := values[len(values)-1]
	if utf8.RuneCountInString(value) > maxLength {
		c.reject(invalid("", name, "Invalid string: must be at most %d characters", maxLength))
	}
	return &value
}

func (c *call) textUpTo(name string, maxLength int) string {
	value := c.clearable(name, maxLength)
	if value == nil {
		return ""
	}
	if *value == "" {
		c.reject(invalid("parameter_invalid_empty", name, "You passed an empty string for '%s', which cannot be unset.", name))
	}
	return *value
}

func (c *call) text(name string) string { return c.textUpTo(name, maxTextLength) }

func (c *call) enum(name string, allowed ...string) string {
	value := c.text(name)
	if value != "" && !slices.Contains(allowed, value) {
		c.reject(invalid("", name, "Invalid %s: must be one of %s", name, strings.Join(allowed, ", ")))
	}
	return value
}

func (c *call) integer(name string, least int64) (n int64, given bool) {
	value := c.text(name)
	if value == "" {
		return 0, false
	}
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		c.reject(invalid("parameter_invalid_integer", name, "Invalid integer: %s", value))
	} else if n < least {
		c.reject(invalid("parameter_invalid_integer", name, "This value must be greater than or equal to %d.", least))
	}
	return n, true
}

func (c *call) boolean(name string) (value, given bool) {
	word := c.enum(name, "true", "false")
	return word == "true", word != ""
}

// flag reads a boolean that defaults to false.
func (c *call) flag(name string) bool {
	value, _ := c.boolean(name)
	return value
}

// array reads both name[]=a&name[]=b and name[0]=a&name[1]=b. Stripe's spec does
// not allow the name= that stripe-go sends for an empty slice.
func (c *call) array(name string) []string {
	values := slices.Clone(c.unread[name+"[]"])
	delete(c.unread, name+"[]")
	for i := 0; ; i++ {
		key := name + "[" + strconv.Itoa(i) + "]"
		if !c.has(key) {
			return values
		}
		values = append(values, c.text(key))
	}
}

// metadata returns the changes asked for, in the form that merged takes.
func (c *call) metadata() map[string]string {
	changes := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(c.unread)) {
		key, ok := strings.CutPrefix(name, "metadata[")
		if !ok {
			continue
		}
		key, closed := strings.CutSuffix(key, "]")
		if !closed || key == "" || strings.ContainsAny(key, "[]") || utf8.RuneCountInString(key) > maxMetadataKeyLength {
			c.reject(invalid("", "metadata", "Metadata keys can have up to %d characters and no square brackets.", maxMetadataKeyLength))
		}
		changes[key] = *c.clearable(name, maxMetadataValueLength)
	}
	if err := checkMetadataSize(merged(nil, changes)); err != nil {
		c.reject(err)
	}
	return changes
}

func checkMetadataSize(metadata map[string]string) *Error {
	if len(metadata) > maxMetadataKeys {
		return invalid("", "metadata", "Metadata can have up to %d keys, but you've set %d.", maxMetadataKeys, len(metadata))
	}
	return nil
}
