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

// Guest stands in for the customer that a guest's charge lacks.
func Guest(c *stripe.Charge) *stripe.Customer {
	guest := &stripe.Customer{ID: guestPrefix + c.ID, Created: c.Created, Email: c.ReceiptEmail}
	if c.BillingDetails != nil && strings.TrimSpace(c.BillingDetails.Email) != "" {
		guest.Email = c.BillingDetails.Email
	}
	return guest
}

// Customer maps c, given every payment that it ever made: a recent refund or
// chargeback can be on a charge of any age.
func (o Options) Customer(c *stripe.Customer, payments []Payment, witnessed Witnessed, now time.Time) (contract.Customer, error) {
	since := now.Add(-historySpan).Unix()
	refunds, chargebacks := []contract.Refund{}, []contract.Chargeback{}
	for _, p := range payments {
		effective, err := p.effectiveRefunds(since, witnessed)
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
	return contract.Customer{
		CustomerRef:      c.ID,
		Emails:           emails(c.Email),
		Phones:           o.phones(c),
		AccountStatus:    contract.AccountActive,
		AccountCreatedAt: contract.Time(c.Created),
		PriorRefunds:     newest(refunds, func(r contract.Refund) contract.Time { return r.At }),
		PriorChargebacks: newest(chargebacks, func(c contract.Chargeback) contract.Time { return c.At }),
		Attributes: o.attributes(contract.Attributes{
			"guest":      contract.Flag(strings.HasPrefix(c.ID, guestPrefix)),
			"delinquent": contract.Flag(c.Delinquent),
		}, c.Metadata),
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
// holds. The others are its charges' to fit.
func (o Options) Fits(c *stripe.Customer, q contract.CustomerQuery) bool {
	return !c.Deleted &&
		(q.CustomerRef == "" || q.CustomerRef == c.ID) &&
		(q.Email == "" || strings.EqualFold(q.Email, strings.TrimSpace(c.Email))) &&
		(q.Phone == "" || slices.Contains(o.phones(c), q.Phone))
}
