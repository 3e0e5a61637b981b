package mapping

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

var (
	// An address, or a phone number: seven digits after a plus sign, or nine
	// without one. A date has eight.
	contactLike = regexp.MustCompile(`\S@\S|\+(?:[ .()\p{Pd}]*\p{Nd}){7}|\p{Nd}(?:[ ./_()\p{Pd}]{0,3}\p{Nd}){8}`)
	// A UUID or a time has as many, and is neither.
	harmless = regexp.MustCompile(`^(?:[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|\d{4}-\d\d-\d\d[ T]\d\d:\d\d(?::\d\d)?(?:Z|[+-]\d\d:\d\d)?)$`)
	// ParseFloat alone would also take "NaN", "Inf" and hexadecimal.
	decimal = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$`)

	// An attribute's name is also a name in a policy's rules.
	attributeName = regexp.MustCompile(`^[A-Za-z][\w.-]{0,39}$`)
	contactName   = regexp.MustCompile(`(?i)(e[_-]?mail|phone|(phone|mobile|card)[_.-]?(number|no)|address|last_?4|iban|(^|[_.-])(pan|mobile))$`)
)

// maxDigits is one fewer than the shortest card number has.
const maxDigits = 12

// ValidAttributeName reports whether a policy's rules could use name.
func ValidAttributeName(name string) bool { return attributeName.MatchString(name) }

// NamesContactData reports whether name is that of contact or card data, which the contract forbids in attributes.
func NamesContactData(name string) bool { return contactName.MatchString(name) }

// attributes adds the merchant's chosen metadata to our own, less those of ours
// that are empty. The first source that has a key gives its value.
func (o Options) attributes(own contract.Attributes, sources ...map[string]string) contract.Attributes {
	all := contract.Attributes{}
	for name, value := range own {
		if value != contract.Text("") {
			all[name] = value
		}
	}
	for _, typedKey := range o.AttributeKeys {
		key, kind := splitAttributeKey(typedKey)
		_, ours := own[key]
		if value := metadataAttribute(firstValue(key, sources), kind); value != nil && !ours && len(all) < contract.MaxAttributes {
			all[key] = value
		}
	}
	return all
}

// addIfFree adds a built-in attribute that gives way to the merchant's keys, both
// in its name and in the room that it takes. A nil value is left out.
func (o Options) addIfFree(all contract.Attributes, name string, value contract.Attribute) {
	if value != nil && !o.isAttributeKey(name) && len(all) < contract.MaxAttributes {
		all[name] = value
	}
}

func (o Options) isAttributeKey(name string) bool {
	return slices.ContainsFunc(o.AttributeKeys, func(typedKey string) bool {
		key, _ := splitAttributeKey(typedKey)
		return key == name
	})
}

func splitAttributeKey(typedKey string) (key, kind string) {
	for _, kind := range []string{"number", "boolean"} {
		if key, typed := strings.CutSuffix(typedKey, ":"+kind); typed {
			return key, kind
		}
	}
	return typedKey, "text"
}

// metadataAttribute is nil for a value that is empty, private or of another kind.
func metadataAttribute(value, kind string) contract.Attribute {
	value = oneLine(value)
	if kind == "number" {
		return numberAttribute(value)
	}
	if value == "" || contactLike.MatchString(value) && !harmless.MatchString(value) {
		return nil
	}
	switch kind {
	case "boolean":
		switch strings.ToLower(value) {
		case "true", "yes", "on", "1":
			return contract.Flag(true)
		case "false", "no", "off", "0":
			return contract.Flag(false)
		}
	default:
		return contract.Text(clip(value, contract.MaxTextLength))
	}
	return nil
}

// numberAttribute takes the merchant's word that many digits are no phone number, unless
// they follow a plus sign.
func numberAttribute(value string) contract.Attribute {
	n, err := strconv.ParseFloat(value, 64)
	parts := decimal.FindStringSubmatch(value)
	if err != nil || parts == nil || value[0] == '+' && contactLike.MatchString(value) {
		return nil
	}
	if digits := strings.Replace(strings.TrimLeft(parts[1], "0."), ".", "", 1); len(digits) > maxDigits {
		return nil
	}
	return contract.Number(n)
}

// amountAttribute is an amount in the contract's unit, or nil if that unit cannot express it.
func amountAttribute(amount int64, currency stripe.Currency) contract.Attribute {
	u := unitOf(isoCode(currency))
	if amount%u.stripe != 0 {
		return nil
	}
	return contract.Number(amount / u.stripe * u.iso)
}

func firstValue(key string, sources []map[string]string) string {
	for _, metadata := range sources {
		if value := strings.TrimSpace(metadata[key]); value != "" {
			return value
		}
	}
	return ""
}
