package survey

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/mapping"
)

// Limit is a suggested daily refund limit, and what it comes from.
type Limit struct {
	Suggested      contract.Money `json:"suggested"`
	LargestPayment contract.Money `json:"largest_payment"`
	PaidPerDay     contract.Money `json:"paid_per_day"` // at the pace of the sample
}

// limitRule describes limits to the reader.
const limitRule = "the larger of twice the largest payment and 5% of a day's payments, rounded up"

// limits covers the plain prices of subscriptions too, since a currency that is not listed is refused.
func (s sample) limits(now time.Time) []Limit {
	options := mapping.Options{GuestCharges: true}
	total, largest := map[string]int64{}, map[string]int64{}
	span := time.Hour // a shorter one says little about a day
	for _, p := range s.payments {
		if t, err := options.Transaction(p, nil); err == nil {
			total[t.Amount.Currency] += t.Amount.AmountMinor
			largest[t.Amount.Currency] = max(largest[t.Amount.Currency], t.Amount.AmountMinor)
			span = max(span, now.Sub(time.Unix(p.Charge.Created, 0)))
		}
	}
	for _, sub := range s.subscriptions {
		if shown, err := options.Subscription(sub, nil, ""); err == nil && shown.Price != nil {
			largest[shown.Price.Currency] = max(largest[shown.Price.Currency], shown.Price.AmountMinor)
		}
	}

	limits := []Limit{}
	for _, currency := range mapping.Currencies() {
		if largest[currency] == 0 {
			continue
		}
		money := func(amount int64) contract.Money { return contract.Money{AmountMinor: amount, Currency: currency} }
		perDay := total[currency] * 24 / int64(span.Round(time.Hour)/time.Hour)
		limits = append(limits, Limit{money(roundUp(max(2*largest[currency], perDay/20))), money(largest[currency]), money(perDay)})
	}
	return limits
}

// unpriced returns the currencies of subscriptions that have no limit, present or
// suggested, since nothing in the sample shows an amount in them.
func (s sample) unpriced(limits map[string]int64) (currencies []string) {
	for _, currency := range mapping.Currencies() {
		billed := func(sub *stripe.Subscription) bool { return strings.EqualFold(string(sub.Currency), currency) }
		if _, limited := limits[currency]; len(limits) > 0 && !limited && slices.ContainsFunc(s.subscriptions, billed) {
			currencies = append(currencies, currency)
		}
	}
	return currencies
}

// roundUp leaves one digit that is not 0.
func roundUp(n int64) int64 {
	step := int64(1)
	for n > 10*step {
		step *= 10
	}
	return (n + step - 1) / step * step
}

// withLimits gives a limit to each currency that has none. The merchant's own stay.
func withLimits(present Settings, suggested []Limit) (_ Settings, lines []string) {
	limits := map[string]int64{}
	for _, l := range suggested {
		limits[l.Suggested.Currency] = l.Suggested.AmountMinor
	}
	maps.Copy(limits, present.DailyLimits)
	if len(limits) == len(present.DailyLimits) {
		return present, nil
	}
	var entries []string
	for _, currency := range slices.Sorted(maps.Keys(limits)) {
		entries = append(entries, fmt.Sprintf("%s:%d", currency, limits[currency]))
	}
	present.DailyLimits = limits
	return present, []string{"REFUND_DAILY_LIMIT=" + strings.Join(entries, ",")}
}
