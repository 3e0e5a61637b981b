package survey

import (
	"cmp"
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
	// LargestPrice is of the active prices, and BusiestDay the most refunded on a day of the last 90.
	LargestPrice contract.Money `json:"largest_price"`
	BusiestDay   contract.Money `json:"busiest_refund_day"`
}

const (
	day        = 24 * time.Hour
	refundSpan = 90 * day
	// limitRule describes limits to the reader.
	limitRule = "twice the busiest day's refunds of the last 90 days, plus five times the largest price or payment, rounded up"
)

// limits covers the currencies of subscriptions and refunds too, since one that is not listed is refused.
func (s sample) limits(now time.Time) []Limit {
	total, payment, price, busiest := map[string]int64{}, map[string]int64{}, map[string]int64{}, map[string]int64{}
	span := time.Hour // a shorter one says little about a day
	for _, p := range s.payments {
		paid := mapping.MinorUnits(cmp.Or(p.Charge.AmountCaptured, p.Charge.Amount), p.Charge.Currency)
		total[paid.Currency] += paid.AmountMinor
		payment[paid.Currency] = max(payment[paid.Currency], paid.AmountMinor)
		span = max(span, now.Sub(time.Unix(p.Charge.Created, 0)))
	}
	for on, refunded := range s.refunded {
		busiest[on.currency] = max(busiest[on.currency], refunded)
	}
	for _, p := range s.prices {
		amount := mapping.MinorUnits(p.UnitAmount, p.Currency)
		if p.Active && (payment[amount.Currency] > 0 || busiest[amount.Currency] > 0 || s.billsIn(amount.Currency)) {
			price[amount.Currency] = max(price[amount.Currency], amount.AmountMinor)
		}
	}
	for _, sub := range s.subscriptions { // whose price may no longer be active
		if shown, err := (mapping.Options{}).Subscription(sub, nil, ""); err == nil && shown.Price != nil {
			price[shown.Price.Currency] = max(price[shown.Price.Currency], shown.Price.AmountMinor)
		}
	}

	limits := []Limit{}
	for _, currency := range mapping.Currencies() {
		money := func(amount int64) contract.Money { return contract.Money{AmountMinor: amount, Currency: currency} }
		if limit := 2*busiest[currency] + 5*max(payment[currency], price[currency]); limit > 0 {
			perDay := total[currency] * 24 / int64(span.Round(time.Hour)/time.Hour)
			limits = append(limits, Limit{money(roundUp(limit)), money(payment[currency]), money(perDay), money(price[currency]), money(busiest[currency])})
		}
	}
	return limits
}

func (s sample) billsIn(currency string) bool {
	return slices.ContainsFunc(s.subscriptions, func(sub *stripe.Subscription) bool { return strings.EqualFold(string(sub.Currency), currency) })
}

// unpriced returns the currencies of subscriptions that have no limit, present or
// suggested, since nothing in the sample shows an amount in them.
func (s sample) unpriced(limits map[string]int64) (currencies []string) {
	for _, currency := range mapping.Currencies() {
		if _, limited := limits[currency]; len(limits) > 0 && !limited && s.billsIn(currency) {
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
