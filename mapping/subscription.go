package mapping

import (
	"slices"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

// Subscription maps s, given all of its paid invoices, newest first, and the name
// of its Product. Their charges must be expanded as far as the first that is Paid.
func (o Options) Subscription(s *stripe.Subscription, paid []*stripe.Invoice, productName string) (contract.Subscription, error) {
	if s.Customer == nil || !ValidCustomerID(s.Customer.ID) {
		// As with a charge: an imported customer can have any id.
		return contract.Subscription{}, contract.Errorf(contract.NotFound, "This subscription's customer has an id that the contract does not allow.")
	}
	phase := phaseOf(s)
	if phase == contract.PhaseTrial && hadFreeDays(s, paid) {
		phase = contract.PhaseActive
	}
	if phase == "" {
		return contract.Subscription{}, contract.Errorf(contract.InternalError, "Stripe gave a subscription in a status that this release does not know.")
	}
	last, err := lastCharge(paid)
	if err != nil {
		return contract.Subscription{}, err
	}
	renewalCount, trialEnd := renewals(s, paid)
	out := contract.Subscription{
		SubscriptionRef:   s.ID,
		CustomerRef:       s.Customer.ID,
		Phase:             phase,
		CancelAtPeriodEnd: ending(s),
		TrialEnd:          contract.Time(trialEnd),
		RenewalCount:      renewalCount,
		CreatedAt:         contract.Time(s.Created),
		LastCharge:        last,
		CanceledAt:        contract.Time(s.CanceledAt),
		EndedAt:           contract.Time(s.EndedAt),
		Price:             plainPrice(s),
		PlanName:          displayText(productName),
		Attributes: o.attributes(contract.Attributes{
			"stripe_status": contract.Text(s.Status),
			"scheduled":     contract.Flag(s.Schedule != nil),
			"metered":       contract.Flag(metered(s)),
			"multi_item":    contract.Flag(len(items(s)) > 1),
		}, s.Metadata),
	}
	o.addIfFree(out.Attributes, "mixed_intervals", contract.Flag(mixedIntervals(s)))
	if item := planItem(s); item != nil && !isMetered(item.Price) { // a metered item has no quantity
		o.addIfFree(out.Attributes, "quantity", contract.Number(item.Quantity))
	}
	if s.CancelAt != 0 {
		o.addIfFree(out.Attributes, "ends_at", contract.Text(time.Unix(s.CancelAt, 0).UTC().Format(time.RFC3339)))
	}
	if !Ended(s) {
		out.CurrentPeriodEnd = contract.Time(s.CurrentPeriodEnd)
	}
	if price := plan(s); price != nil {
		out.PlanRef = optionalRef(price.ID) // a legacy plan's id is the merchant's text
		if r := price.Recurring; r != nil {
			out.BillingInterval = &contract.Interval{Unit: string(r.Interval), Count: r.IntervalCount}
		}
	}
	return out, nil
}

// Product returns the product of s's plan, or nil.
func Product(s *stripe.Subscription) *stripe.Product {
	if price := plan(s); price != nil {
		return price.Product
	}
	return nil
}

func items(s *stripe.Subscription) []*stripe.SubscriptionItem {
	if s.Items == nil {
		return nil
	}
	return s.Items.Data
}

// planItem is the first item that is not metered, or else the first. Others are taken for add-ons.
func planItem(s *stripe.Subscription) *stripe.SubscriptionItem {
	if len(items(s)) == 0 {
		return nil
	}
	return items(s)[max(0, slices.IndexFunc(items(s), func(item *stripe.SubscriptionItem) bool { return !isMetered(item.Price) }))]
}

func plan(s *stripe.Subscription) *stripe.Price {
	if item := planItem(s); item != nil {
		return item.Price
	}
	return nil
}

// metered also holds when there are items that Stripe did not show.
func metered(s *stripe.Subscription) bool {
	return s.Items != nil && s.Items.HasMore || slices.ContainsFunc(items(s), func(item *stripe.SubscriptionItem) bool { return isMetered(item.Price) })
}

func isMetered(price *stripe.Price) bool {
	return price != nil && price.Recurring != nil && price.Recurring.UsageType == stripe.PriceRecurringUsageTypeMetered
}

// mixedIntervals reports whether s's items renew at different intervals.
func mixedIntervals(s *stripe.Subscription) bool {
	lengths := map[contract.Interval]bool{}
	for _, item := range items(s) {
		if item.Price == nil || item.Price.Recurring == nil {
			continue
		}
		length := contract.Interval{Unit: string(item.Price.Recurring.Interval), Count: item.Price.Recurring.IntervalCount}
		switch length.Unit { // 12 months are a year, and 7 days a week
		case "year":
			length = contract.Interval{Unit: "month", Count: 12 * length.Count}
		case "week":
			length = contract.Interval{Unit: "day", Count: 7 * length.Count}
		}
		lengths[length] = true
	}
	return len(lengths) > 1
}

// plainPrice is nil unless unit_amount is the whole price. That field is null
// for tiered and sub-cent prices.
func plainPrice(s *stripe.Subscription) *contract.Money {
	price := plan(s)
	if price == nil || len(items(s)) != 1 || items(s)[0].Quantity != 1 || metered(s) ||
		price.UnitAmount == 0 || price.TransformQuantity != nil || price.Currency != s.Currency {
		return nil
	}
	return optionalMoney(price.UnitAmount, price.Currency)
}

func phaseOf(s *stripe.Subscription) contract.Phase {
	// Pausing collection leaves the status as it was.
	if s.PauseCollection != nil && !Ended(s) {
		return contract.PhasePaused
	}
	switch s.Status {
	case stripe.SubscriptionStatusTrialing:
		return contract.PhaseTrial
	case stripe.SubscriptionStatusActive:
		return contract.PhaseActive
	case stripe.SubscriptionStatusIncomplete, stripe.SubscriptionStatusPastDue, stripe.SubscriptionStatusUnpaid:
		return contract.PhasePastDue
	case stripe.SubscriptionStatusPaused:
		return contract.PhasePaused
	case stripe.SubscriptionStatusCanceled:
		return contract.PhaseCanceled
	case stripe.SubscriptionStatusIncompleteExpired:
		return contract.PhaseExpired
	default:
		return ""
	}
}

// Ended reports whether s is over for good.
func Ended(s *stripe.Subscription) bool {
	return s.Status == stripe.SubscriptionStatusCanceled || s.Status == stripe.SubscriptionStatusIncompleteExpired
}

// ending reports whether s will not renew. The customer portal can set
// cancel_at and leave the flag alone.
func ending(s *stripe.Subscription) bool {
	return !Ended(s) && (s.CancelAtPeriodEnd || 0 < s.CancelAt && s.CancelAt <= s.CurrentPeriodEnd)
}

// lastCharge passes over an invoice that no charge paid: a free one, or one
// marked paid by hand after its charge failed.
func lastCharge(paid []*stripe.Invoice) (*contract.LastCharge, error) {
	for _, invoice := range paid {
		if c := invoice.Charge; c != nil && Paid(c) {
			amount, err := money(charged(c), c.Currency)
			return &contract.LastCharge{TransactionRef: c.ID, At: contract.Time(c.Created), Amount: amount}, err
		}
	}
	return nil, nil
}
