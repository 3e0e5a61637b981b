package mapping

import (
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bojanz/currency"
	"github.com/stripe/stripe-go/v79"
	"pgregory.net/rapid"

	"stripe-provider/contract"
)

func listed(codes, code string) bool { return slices.Contains(strings.Fields(codes), code) }

// isoDigits is ISO 4217's exponent. The library has only current codes.
func isoDigits(t rapid.TB, code string) int {
	if digits, ok := currency.GetDigits(code); ok {
		return int(digits)
	}
	if !listed("ANG BGN EEK HRK LTL LVL MRO SLL STD VEF", code) {
		t.Fatalf("%s is neither current nor known to be retired", code)
	}
	return 2
}

// stripeDigits is the exponent that Stripe's documentation gives.
func stripeDigits(code string) int {
	switch {
	case listed("BIF CLP DJF GNF JPY KMF KRW MGA PYG RWF VND VUV XAF XOF XPF", code):
		return 0
	case listed("BHD JOD KWD OMR TND", code):
		return 3
	default:
		return 2
	}
}

// shifted is amount × 10^digits, and whether that is whole and fits.
func shifted(amount int64, digits int) (int64, bool) {
	value, _ := new(big.Rat).SetString(strconv.FormatInt(amount, 10) + "e" + strconv.Itoa(digits))
	return value.Num().Int64(), value.IsInt() && value.Num().IsInt64()
}

var amounts = rapid.OneOf(
	rapid.Int64Range(0, 99_999_999),
	rapid.Map(rapid.Int64Range(0, 999_999), func(n int64) int64 { return n * 100 }),
	rapid.Int64Range(math.MaxInt64/200, math.MaxInt64),
)

func TestAmountFromStripeIsExactOrFails(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		amount := amounts.Draw(t, "amount")
		for _, code := range Currencies() {
			want, exact := shifted(amount, isoDigits(t, code)-stripeDigits(code))
			got, err := money(amount, stripe.Currency(strings.ToLower(code)))
			if (err == nil) != exact || exact && got != (contract.Money{AmountMinor: want, Currency: code}) {
				t.Fatalf("%d %s: got %v, %v; want %d, exact %t", amount, code, got, err, want, exact)
			}
		}
	})
}

func TestAmountToStripeIsExactOrRefused(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		amount := amounts.Draw(t, "amount")
		for _, code := range Currencies() {
			want, exact := shifted(amount, stripeDigits(code)-isoDigits(t, code))
			exact = exact && (stripeDigits(code) < 3 || want%10 == 0)
			got, ok := stripeAmount(contract.Money{AmountMinor: amount, Currency: code})
			if ok != exact || exact && got != want {
				t.Fatalf("%d %s: got %d, %t; want %d, %t", amount, code, got, ok, want, exact)
			}
		}
	})
}

func TestFormatMoneyUsesTheISOExponent(t *testing.T) {
	t.Parallel()
	for _, code := range Currencies() {
		want := map[int]string{0: "12005", 2: "120.05", 3: "12.005"}[isoDigits(t, code)] + " " + code
		wantEqual(t, code, FormatMoney(contract.Money{AmountMinor: 12005, Currency: code}), want)
	}
}
