package mapping

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"stripe-provider/contract"
)

var (
	// Thirteen digits or more, however they are grouped.
	cardLike = regexp.MustCompile(`\p{Nd}(?:[ ./_\p{Pd}]{0,3}\p{Nd}){12,}`)
	// What can only be an email address or a phone number.
	contactInProse = regexp.MustCompile(`\S+@\S+\.\pL{2,}|\+(?:[ .()\p{Pd}]*\p{Nd}){7,}`)
	// An address, or a phone number: seven digits after a plus sign, or nine
	// without one. A date has eight.
	contactLike = regexp.MustCompile(`\S@\S|\+(?:[ .()\p{Pd}]*\p{Nd}){7}|\p{Nd}(?:[ ./_()\p{Pd}]{0,3}\p{Nd}){8}`)
	// A UUID or a time has as many, and is neither.
	harmless = regexp.MustCompile(`^(?:[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|\d{4}-\d\d-\d\d[ T]\d\d:\d\d(?::\d\d)?(?:Z|[+-]\d\d:\d\d)?)$`)
)

// oneLine drops what cannot be seen, which could also hide a card number.
func oneLine(s string) string {
	return strings.Join(strings.Fields(strings.Map(func(r rune) rune {
		switch {
		case unicode.IsControl(r):
			return ' '
		case unicode.Is(unicode.Cf, r):
			return -1
		default:
			return r
		}
	}, s)), " ")
}

func clip(s string, characters int) string { return fmt.Sprintf("%.*s", characters, s) }

// displayText is the merchant's text made fit to show, or nil if there is none.
func displayText(s string) *string {
	const mask = "****"
	s = cardLike.ReplaceAllLiteralString(oneLine(s), mask)
	return optional(clip(contactInProse.ReplaceAllLiteralString(s, mask), contract.MaxTextLength))
}

// optionalRef is nil for text that breaks the contract's rule for references.
func optionalRef(s string) *string {
	if !contract.ValidRef(s) {
		return nil
	}
	return &s
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// attributes adds the merchant's chosen metadata to our own, less those of ours
// that are empty. The first source that has a key gives its value.
func (o Options) attributes(own contract.Attributes, sources ...map[string]string) contract.Attributes {
	all := contract.Attributes{}
	for name, value := range own {
		if value != contract.Text("") {
			all[name] = value
		}
	}
	for _, key := range o.AttributeKeys {
		value := oneLine(firstValue(key, sources))
		_, ours := own[key]
		private := contactLike.MatchString(value) && !harmless.MatchString(value)
		if !ours && value != "" && !private && len(all) < contract.MaxAttributes {
			all[key] = contract.Text(clip(value, contract.MaxTextLength))
		}
	}
	return all
}

func firstValue(key string, sources []map[string]string) string {
	for _, metadata := range sources {
		if value := strings.TrimSpace(metadata[key]); value != "" {
			return value
		}
	}
	return ""
}
