package mapping

import (
	"strings"
	"testing"

	"github.com/stripe/stripe-go/v79"
)

func TestPhoneIsCertainOrLeftOut(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ saved, country, region, want string }{
		"punctuated":                     {"+1 (415) 555-0123", "", "", "+14155550123"},
		"with a trunk prefix":            {"+44 (0)20 7946 0958", "US", "", "+442079460958"},
		"dialled with 00":                {"0044 20 7946 0958", "", "", "+442079460958"},
		"pasted with direction marks":    {"\u202a+1 415 555 0123\u202c", "", "", "+14155550123"},
		"after a label":                  {"Tel. +49 30 901820", "", "", "+4930901820"},
		"national, with an address":      {"020 7946 0958", "gb", "US", "+442079460958"},
		"national, in the region":        {"415 555 0123", "", "US", "+14155550123"},
		"national, from nowhere":         {"415 555 0123", "", "", ""},
		"not of the region":              {"020 7946 0958", "", "US", ""},
		"without its area code":          {"+1 555 0123", "", "", ""},
		"with an extension":              {"+1 415 555 0123 x12", "", "", ""},
		"with a word that spells digits": {"+49 30 901820 work", "", "", ""},
		"with no plus sign":              {"4915123456789", "DE", "", "+4915123456789"},
		"another country's, or ours":     {"41791234567", "DE", "", ""},
		"national, with no trunk prefix": {"7911 123456", "GB", "", "+447911123456"},
		"no number":                      {"n/a", "US", "", ""},
	} {
		got := Options{PhoneRegion: tc.region}.phones(&stripe.Customer{Phone: tc.saved, Address: &stripe.Address{Country: tc.country}})
		wantEqual(t, name, strings.Join(got, ","), tc.want)
	}
}

func TestEmailsAreTheBareAddressesInTheField(t *testing.T) {
	t.Parallel()
	for saved, want := range map[string]string{
		" Ann+shop@Example.com\n": "Ann+shop@Example.com",
		"o'brien@example.com":     "o'brien@example.com",
		"Ann <ann@example.com>":   "ann@example.com",
		`"Li, Bo" <bo@example.com>, Zoë Ó'Neil <zoe@example.com>`: "bo@example.com,zoe@example.com",
		"Li, Bo<bo@example.com>; ann@example.com":                 "bo@example.com,ann@example.com",
		`"ann@example.com" <bo@example.com>`:                      "bo@example.com",
		"<bo@example.com>":                                        "bo@example.com",
		"Bo <ann,lee@example.com>":                                "",
		"Bo <bo@example.com":                                      "",
		"ann@example.com, bob@example.com":                        "ann@example.com,bob@example.com",
		"ann@example.com;bob@example.com ANN@example.com,":        "ann@example.com,bob@example.com",
		"n/a, ann@example.com":                                    "ann@example.com",
		"taro.@docomo.ne.jp":                                      "taro.@docomo.ne.jp",
		"ta..ro@ezweb.ne.jp":                                      "ta..ro@ezweb.ne.jp",
		"zoë@bücher.example":                                      "zoë@bücher.example",
		"ann,lee@example.com":                                     "",
		"ann lee@example.com":                                     "",
		"ann@example,com":                                         "",
		"@example.com":                                            "",
		"ann@exam\u200bple.com":                                   "",
		"none":                                                    "",
	} {
		wantEqual(t, saved, strings.Join(Emails(saved), ","), want)
	}
}
