package mapping

import (
	"net/mail"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/nyaruka/phonenumbers"
	"github.com/stripe/stripe-go/v79"
)

// The parser dials letters as a keypad would, so that a note such as "work"
// after a number makes it another number.
var trailingWord = regexp.MustCompile(`\p{Nd}.*\pL`)

// listSeparator is a comma or a semicolon that cannot be a typing mistake inside an address.
var listSeparator = regexp.MustCompile(`[,;]\s`)

// namedAddress is the form Bo Li <bo@example.com>.
var namedAddress = regexp.MustCompile(`(?:"[^"]*"|[^"<>,;@])*<([^<>\s]+)>`)

// Emails is the bare addresses in a saved field. They receive identity proofs,
// so "ann,lee@example.com" gives none: its second half is someone else's.
func Emails(saved string) []string {
	found := []string{}
	for _, part := range listSeparator.Split(namedAddress.ReplaceAllString(saved, " $1 "), -1) {
		words := strings.FieldsFunc(part, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })
		if slices.ContainsFunc(words, func(word string) bool { return !isAddress(word) }) {
			continue
		}
		for _, address := range words {
			if !containsFold(found, address) {
				found = append(found, address)
			}
		}
	}
	return found
}

// isAddress allows dots anywhere before the @, as Japanese mobile carriers did.
func isAddress(s string) bool {
	local, domain, _ := strings.Cut(s, "@")
	standard := strings.ReplaceAll(local, ".", "x") + "@" + domain
	parsed, err := mail.ParseAddress(standard)
	return err == nil && parsed.Address == standard && len(s) <= 254 && s == oneLine(s)
}

func containsFold(all []string, s string) bool {
	return slices.ContainsFunc(all, func(one string) bool { return strings.EqualFold(one, s) })
}

// phones is the customer's number in E.164. It receives identity proofs, so a
// number that could be someone else's is left out.
func (o Options) phones(c *stripe.Customer) []string {
	saved := oneLine(c.Phone)
	region := o.PhoneRegion
	if c.Address != nil && c.Address.Country != "" {
		region = strings.ToUpper(c.Address.Country)
	}
	if rest, dialled := strings.CutPrefix(saved, "00"); dialled && region == "" {
		saved = "+" + rest
	}
	saved, certain := withCountryCode(saved, region)
	number, err := phonenumbers.Parse(saved, region)
	if err != nil || !certain || number.GetExtension() != "" || trailingWord.MatchString(saved) {
		return []string{}
	}
	// A number is believed if it states its country and has a possible length.
	// Where the country is our guess, it must also be in a range in use there.
	stated := strings.Contains(saved, "+") && phonenumbers.IsPossibleNumberWithReason(number) == phonenumbers.IS_POSSIBLE
	e164 := phonenumbers.Format(number, phonenumbers.E164)
	if (!stated && !phonenumbers.IsValidNumber(number)) || len(e164) < 8 || len(e164) > 16 {
		return []string{}
	}
	return []string{e164}
}

// withCountryCode puts back the plus sign of a number saved as "4915123456789".
// Where numbers vary in length, such digits also pass for a national number, and
// only the missing trunk prefix tells. It is false if they could be either.
func withCountryCode(saved, region string) (string, bool) {
	digits := phonenumbers.NormalizeDigitsOnly(saved)
	whole, err := phonenumbers.Parse("+"+digits, "")
	switch {
	case strings.Contains(saved, "+") || err != nil || !phonenumbers.IsValidNumber(whole):
		return saved, true
	case int(whole.GetCountryCode()) == phonenumbers.GetCountryCodeForRegion(region) && phonenumbers.GetNddPrefixForRegion(region, true) == "0":
		return "+" + saved, true
	default:
		return saved, phonenumbers.GetNddPrefixForRegion(region, true) != "0"
	}
}
