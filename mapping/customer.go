package mapping

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

// historySpan is how far back prior refunds and chargebacks reach.
const historySpan = 365 * 24 * time.Hour

// creditBalance is the one built-in attribute of a customer that can be absent.
const creditBalance = "credit_balance_minor"

// ValidCustomerID reports whether a Customer's id, which can be the merchant's own, may be a
// customer_ref. Stripe reads "search" and dots alone as other paths.
func ValidCustomerID(id string) bool {
	return contract.ValidRef(id) && id != "search" && strings.Trim(id, ".") != "" && !strings.HasPrefix(id, guestPrefix)
}

// Customer maps c, given every payment of its that has a refund or a dispute: a
// recent one can be on a charge of any age.
func (o Options) Customer(c *stripe.Customer, payments []Payment, ledger Witnessed, now time.Time) (contract.Customer, error) {
	since := now.Add(-historySpan).Unix()
	refunds, chargebacks := []contract.Refund{}, []contract.Chargeback{}
	for _, p := range payments {
		effective, err := p.effectiveRefunds(since, ledger)
		if err != nil {
			return contract.Customer{}, err
		}
		refunds = append(refunds, effective...)
		for _, d := range p.Disputes {
			status, isChargeback := chargebackStatus(d.Status)
			if !isChargeback || d.Created < since {
				continue
			}
			amount, err := money(d.Amount, d.Currency)
			if err != nil {
				return contract.Customer{}, err
			}
			chargebacks = append(chargebacks, contract.Chargeback{At: contract.Time(d.Created), Amount: amount, Status: status})
		}
	}
	attributes := o.attributes(contract.Attributes{
		"guest":      contract.Flag(strings.HasPrefix(c.ID, guestPrefix)),
		"delinquent": contract.Flag(c.Delinquent),
	}, c.Metadata)
	o.addIfFree(attributes, "on_hold", contract.Flag(switchedOn(c.Metadata, "chargeless_hold")))
	o.addIfFree(attributes, "restricted", contract.Flag(switchedOn(c.Metadata, "chargeless_restricted")))
	o.addIfFree(attributes, creditBalance, amountAttribute(max(0, -c.Balance), c.Currency))
	return contract.Customer{
		CustomerRef:      c.ID,
		Emails:           Emails(c.Email),
		Phones:           o.phones(c),
		AccountStatus:    contract.AccountActive,
		AccountCreatedAt: contract.Time(c.Created),
		PriorRefunds:     newest(refunds, func(r contract.Refund) contract.Time { return r.At }),
		PriorChargebacks: newest(chargebacks, func(c contract.Chargeback) contract.Time { return c.At }),
		Attributes:       attributes,
	}, nil
}

func newest[T any](entries []T, at func(T) contract.Time) []T {
	slices.SortStableFunc(entries, func(a, b T) int { return cmp.Compare(at(b), at(a)) })
	return entries[:min(len(entries), contract.MaxListed)]
}

// chargebackStatus is false for an inquiry, and for a dispute that ended before
// it became a chargeback.
func chargebackStatus(s stripe.DisputeStatus) (contract.ChargebackStatus, bool) {
	switch {
	case strings.HasPrefix(string(s), "warning_"), s == "prevented", s == "charge_refunded":
		return "", false
	case s == stripe.DisputeStatusWon:
		return contract.ChargebackWon, true
	case s == stripe.DisputeStatusLost:
		return contract.ChargebackLost, true
	default:
		return contract.ChargebackOpen, true
	}
}

// Fits reports whether c fits the identifiers of q that a customer itself
// holds. The others must be checked on its charges.
func (o Options) Fits(c *stripe.Customer, q contract.CustomerQuery) bool {
	return !c.Deleted &&
		(q.CustomerRef == "" || q.CustomerRef == c.ID) &&
		(q.Email == "" || containsFold(append(Emails(c.Email), strings.TrimSpace(c.Email)), q.Email)) &&
		(q.Phone == "" || slices.Contains(o.phones(c), q.Phone))
}
