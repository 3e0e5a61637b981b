package mapping

import (
	"fmt"
	"math"
	"strings"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

// Currencies lists what Stripe takes, with the retired codes that old charges
// still carry. stripe-go's constants lack the three-decimal ones.
func Currencies() []string {
	return strings.Fields(`
		AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL
		BSD BWP BYN BZD CAD CDF CHF CLP CNY COP CRC CVE CZK DJF DKK DOP DZD EEK EGP ETB
		EUR FJD FKP GBP GEL GIP GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR ISK JMD
		JOD JPY KES KGS KHR KMF KRW KWD KYD KZT LAK LBP LKR LRD LSL LTL LVL MAD MDL MGA
		MKD MMK MNT MOP MRO MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN
		PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SEK SGD SHP SLE SLL SOS SRD
		STD SVC SZL THB TJS TND TOP TRY TTD TWD TZS UAH UGX USD UYU UZS VEF VND VUV WST
		XAF XCD XCG XOF XPF YER ZAR ZMW`)
}

// unit relates Stripe's amounts in a currency to ISO 4217 minor units.
type unit struct {
	stripe, iso int64 // this many of Stripe's units are this many of ISO's
	step        int64 // Stripe refunds only multiples of this many of its units
}

func unitOf(currency string) unit {
	switch currency {
	case "ISK", "UGX":
		return unit{stripe: 100, iso: 1, step: 1}
	case "MGA":
		return unit{stripe: 1, iso: 100, step: 1}
	case "BHD", "JOD", "KWD", "OMR", "TND":
		return unit{stripe: 1, iso: 1, step: 10}
	default:
		return unit{stripe: 1, iso: 1, step: 1}
	}
}

func isoCode(currency stripe.Currency) string { return strings.ToUpper(string(currency)) }

// money converts one of Stripe's amounts, or fails: it never rounds. ISK
// charges from before April 2023 can hold a fraction of a króna.
func money(amount int64, currency stripe.Currency) (contract.Money, error) {
	code := isoCode(currency)
	u := unitOf(code)
	if len(code) != 3 || amount < 0 || amount%u.stripe != 0 || amount > math.MaxInt64/u.iso {
		return contract.Money{}, contract.Errorf(contract.InternalError,
			"Stripe holds an amount (%d %.8s, in its own unit) that whole minor units cannot express.", amount, code)
	}
	return contract.Money{AmountMinor: amount / u.stripe * u.iso, Currency: code}, nil
}

// optionalMoney is money for a field that may be unknown.
func optionalMoney(amount int64, currency stripe.Currency) *contract.Money {
	m, err := money(amount, currency)
	if err != nil {
		return nil
	}
	return &m
}

// stripeAmount converts an amount to refund, and reports whether Stripe can
// refund exactly that.
func stripeAmount(m contract.Money) (int64, bool) {
	u := unitOf(m.Currency)
	if m.AmountMinor%u.iso != 0 || m.AmountMinor > math.MaxInt64/u.stripe {
		return 0, false
	}
	amount := m.AmountMinor / u.iso * u.stripe
	return amount, amount%u.step == 0
}

// FormatMoney writes m for a person, as in "34.99 USD".
func FormatMoney(m contract.Money) string {
	switch m.Currency {
	case "BIF", "CLP", "DJF", "GNF", "ISK", "JPY", "KMF", "KRW", "PYG", "RWF", "UGX", "VND", "VUV", "XAF", "XOF", "XPF":
		return fmt.Sprintf("%d %s", m.AmountMinor, m.Currency)
	case "BHD", "JOD", "KWD", "OMR", "TND":
		return fmt.Sprintf("%d.%03d %s", m.AmountMinor/1000, m.AmountMinor%1000, m.Currency)
	default:
		return fmt.Sprintf("%d.%02d %s", m.AmountMinor/100, m.AmountMinor%100, m.Currency)
	}
}
