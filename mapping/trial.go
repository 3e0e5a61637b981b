package mapping

import (
	"slices"

	"github.com/stripe/stripe-go/v79"
)

// Stripe also calls it a trial when a running subscription is given free days
// through trial_end, and then overwrites the end of any real one. Flexible billing
// mode overwrites its start too; classic mode keeps the first trial_start.

const (
	// startSlack is how far apart Stripe may date the parts of a subscription's start.
	startSlack = 60
	// halfDay is later than Stripe invoices, and sooner than a daily plan renews.
	halfDay = 12 * 60 * 60
)

// atStart reports whether a time is no later than the start of s.
func atStart(s *stripe.Subscription, at int64) bool {
	return at <= max(s.Created, s.StartDate)+startSlack
}

// trialBeganLater reports whether the trial that Stripe shows came after s began.
func trialBeganLater(s *stripe.Subscription) bool { return !atStart(s, s.TrialStart) }

// hadFreeDays reports whether the trial_end of s is that of free days.
func hadFreeDays(s *stripe.Subscription, paid []*stripe.Invoice) bool {
	return trialBeganLater(s) || slices.ContainsFunc(paid, func(invoice *stripe.Invoice) bool { return cycleBeforeTrialEnd(s, invoice) })
}

// No cycle is invoiced during a real trial.
func cycleBeforeTrialEnd(s *stripe.Subscription, invoice *stripe.Invoice) bool {
	return isCycle(invoice) && invoice.Created < s.TrialEnd-startSlack
}

func cycleAtTrialEnd(s *stripe.Subscription, invoice *stripe.Invoice) bool {
	late := invoice.Created - s.TrialEnd
	return isCycle(invoice) && s.TrialEnd != 0 && (invoice.PeriodEnd == s.TrialEnd || 0 <= late && late < halfDay)
}

func isCycle(invoice *stripe.Invoice) bool {
	return invoice.BillingReason == stripe.InvoiceBillingReasonSubscriptionCycle
}

// NeedsEarlierInvoices reports whether only the earlier invoices of a subscription
// can tell if this invoice of it, read with the subscription expanded, was its first payment.
func NeedsEarlierInvoices(invoice *stripe.Invoice) bool {
	if invoice == nil || invoice.Subscription == nil {
		return false
	}
	s := invoice.Subscription
	if trialBeganLater(s) {
		return mayEndOverwrittenTrial(s, invoice)
	}
	return mayEndFreeStart(s, invoice) || cycleAtTrialEnd(s, invoice) && !closesFirstPeriod(s, invoice)
}

// mayEndFreeStart holds of the first cycle of a subscription with no trial and a later billing
// anchor, which can be free until then. One that was backdated has been paid for elsewhere.
func mayEndFreeStart(s *stripe.Subscription, invoice *stripe.Invoice) bool {
	backdated := s.StartDate != 0 && s.StartDate < s.Created-startSlack
	return s.TrialEnd == 0 && closesFirstPeriod(s, invoice) && !atStart(s, s.BillingCycleAnchor) && !backdated && !isMetered(plan(s))
}

// A cycle's own period is the one just ended.
func closesFirstPeriod(s *stripe.Subscription, invoice *stripe.Invoice) bool {
	return isCycle(invoice) && atStart(s, invoice.PeriodStart)
}

// A metered plan begins with an invoice of 0 whether or not it has a trial.
func mayEndOverwrittenTrial(s *stripe.Subscription, invoice *stripe.Invoice) bool {
	return closesFirstPeriod(s, invoice) && invoice.Total > 0 && !metered(s)
}

// endsTrial reports whether invoice is the first payment after a trial, or other free time,
// that s began with. paid, newest first, is read only if NeedsEarlierInvoices.
func endsTrial(s *stripe.Subscription, invoice *stripe.Invoice, paid []*stripe.Invoice) bool {
	switch {
	case mayEndFreeStart(s, invoice):
		return !slices.ContainsFunc(paid, func(earlier *stripe.Invoice) bool {
			return earlier.Created < invoice.Created && (earlier.Subtotal != 0 || earlier.Total != 0)
		})
	case trialBeganLater(s):
		if !mayEndOverwrittenTrial(s, invoice) || len(paid) == 0 {
			return false
		}
		first := paid[len(paid)-1] // a coupon would leave it a subtotal
		return first.BillingReason == stripe.InvoiceBillingReasonSubscriptionCreate && first.Subtotal == 0 && first.Total == 0
	case closesFirstPeriod(s, invoice):
		return cycleAtTrialEnd(s, invoice) || cycleBeforeTrialEnd(s, invoice)
	default: // it may end a trial that was extended
		return cycleAtTrialEnd(s, invoice) && !hadFreeDays(s, paid)
	}
}

// renewals counts paid cycles, free ones too, less the one that ended a trial.
// It also returns the end of the trial that s began with, or 0.
func renewals(s *stripe.Subscription, paid []*stripe.Invoice) (count int, trialEnd int64) {
	var firstPayment *stripe.Invoice
	for _, invoice := range paid {
		if isCycle(invoice) {
			count++
		}
		if endsTrial(s, invoice, paid) {
			firstPayment = invoice
		}
	}
	if firstPayment != nil {
		count--
		trialEnd = firstPayment.PeriodEnd
	}
	if !hadFreeDays(s, paid) {
		trialEnd = s.TrialEnd
	}
	return count, trialEnd
}

// isRenewal reports whether p paid for a cycle that counts in renewals.
func (p Payment) isRenewal() bool {
	invoice := p.Charge.Invoice
	return invoice != nil && isCycle(invoice) && (invoice.Subscription == nil || !endsTrial(invoice.Subscription, invoice, p.EarlierInvoices))
}
