package mapping

import (
	"encoding/json"
	"time"

	"github.com/stripe/stripe-go/v79"
)

// What Stripe has billed of a subscription, and what it will do with an invoice that is not paid.

const (
	day = 24 * time.Hour
	// maxUnpaidTime is the most service that a void may give away: the longest month.
	maxUnpaidTime = 31 * day
)

// overdue reports whether an open invoice of s is late and still being collected.
func overdue(invoice *stripe.Invoice, s *stripe.Subscription, now time.Time) bool {
	switch {
	case invoice.Status != stripe.InvoiceStatusOpen, PaymentProcessing(invoice):
		return false
	case invoice.CollectionMethod == stripe.InvoiceCollectionMethodSendInvoice:
		return invoice.DueDate != 0 && invoice.DueDate < now.Unix()
	default:
		collected := invoice.AutoAdvance || invoice.NextPaymentAttempt != 0 || s.Status == stripe.SubscriptionStatusPastDue
		return collected && tried(invoice)
	}
}

func tried(invoice *stripe.Invoice) bool { return invoice.Attempted || invoice.AttemptCount > 0 }

// chargedAutomatically reports whether Stripe will try to collect a draft or an open invoice.
func chargedAutomatically(invoice *stripe.Invoice) bool {
	return invoice.CollectionMethod == stripe.InvoiceCollectionMethodChargeAutomatically && invoice.AmountDue > 0 &&
		(invoice.AutoAdvance || invoice.Status == stripe.InvoiceStatusOpen && invoice.NextPaymentAttempt != 0)
}

// aboutToBeCharged holds from a renewal until Stripe first tries to collect its invoice.
func aboutToBeCharged(invoice *stripe.Invoice) bool {
	return chargedAutomatically(invoice) && !tried(invoice) && !PaymentProcessing(invoice)
}

// PaymentProcessing reports whether a payment of an invoice, read with its
// PaymentIntent expanded, is on its way.
func PaymentProcessing(invoice *stripe.Invoice) bool {
	return invoice.PaymentIntent != nil && invoice.PaymentIntent.Status == stripe.PaymentIntentStatusProcessing
}

// UnpaidTime is how much of the time that an invoice of s pays for is still to come.
func UnpaidTime(invoice *stripe.Invoice, s *stripe.Subscription, now time.Time) time.Duration {
	period, _ := PaidPeriod(invoice)
	if invoice.Lines == nil || invoice.Lines.HasMore { // the subscription's own lines come last
		period.End = s.CurrentPeriodEnd
	}
	return max(time.Unix(period.End, 0).Sub(now), 0)
}

// prepaid reports whether s is billed beyond its period. stripe-go knows nothing of
// prebilling, and Stripe may show only one of the two fields at this API version.
func prepaid(s *stripe.Subscription) bool {
	var raw struct {
		Items struct {
			Data []struct {
				BilledUntil int64 `json:"billed_until"`
			}
		}
		Schedules []struct {
			BillUntil struct {
				Computed int64 `json:"computed_timestamp"`
			} `json:"bill_until"`
		} `json:"billing_schedules"`
	}
	if s.LastResponse == nil {
		return false
	}
	beyond := json.Unmarshal(s.LastResponse.RawJSON, &raw) != nil // a shape that we do not know
	for _, item := range raw.Items.Data {
		beyond = beyond || item.BilledUntil > s.CurrentPeriodEnd
	}
	for _, schedule := range raw.Schedules {
		beyond = beyond || schedule.BillUntil.Computed == 0 || schedule.BillUntil.Computed > s.CurrentPeriodEnd
	}
	return beyond
}
