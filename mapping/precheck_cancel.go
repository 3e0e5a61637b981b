package mapping

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

// CancelFacts is what a cancellation is decided on. The subscription is read
// with its customer expanded.
type CancelFacts struct {
	Subscription *stripe.Subscription
	// OpenInvoices are the subscription's, with their PaymentIntents expanded.
	OpenInvoices []*stripe.Invoice
	// Drafts are the subscription's. A renewal's need not be its latest invoice.
	Drafts []*stripe.Invoice
	// PendingItems include all of the customer's that are on no invoice yet.
	PendingItems []*stripe.InvoiceItem
	// ChangedSinceReceipt means that an event shows a resumption or a new plan.
	ChangedSinceReceipt bool
	Now                 time.Time
	Retry               *Retry
}

// CheckCancel is where a cancellation is refused, or its requests to Stripe are built.
func (o Options) CheckCancel(f CancelFacts, key string, request contract.Mutation) Precheck {
	s := f.Subscription
	p := Precheck{Snapshot: periodAndItems(s)}
	p.refuseIf(ended(s), contract.AlreadyCanceled, "This subscription has already ended.")
	if ended(s) {
		return p
	}
	p.refuseIf(request.AtPeriodEnd && ending(s), contract.AlreadyCanceled, "This subscription is already set to end within its current period.")
	p.refuseIf(request.AtPeriodEnd && s.Status == stripe.SubscriptionStatusIncomplete, contract.PaymentPending,
		"This subscription's first payment has not been made, and still may be. Cancel it at once in Stripe.")
	p.checkCustomer(s.Customer)
	p.refuseIf(f.changed(), contract.SubscriptionChanged,
		"This subscription renewed, changed plan or was resumed while this request was waiting. Ask the customer again, and cancel it by hand.")
	if request.AtPeriodEnd {
		o.checkPeriodEnd(&p, f, key, request)
	} else {
		o.checkAtOnce(&p, f, key, request)
	}
	return p
}

// periodAndItems names what the customer asked to cancel.
func periodAndItems(s *stripe.Subscription) string {
	var prices []string
	for _, item := range items(s) {
		if item.Price != nil {
			prices = append(prices, fmt.Sprint(item.Price.ID, "*", item.Quantity))
		}
	}
	slices.Sort(prices)
	return fmt.Sprintf("%d:%.8x", s.CurrentPeriodEnd, sha256.Sum256(fmt.Append(nil, prices)))
}

func (f CancelFacts) changed() bool {
	switch {
	case f.Retry == nil:
		return false
	case f.ChangedSinceReceipt:
		return true
	case f.Retry.Snapshot != "":
		return f.Retry.Snapshot != periodAndItems(f.Subscription)
	default:
		return f.Subscription.CurrentPeriodStart > f.Retry.ReceivedAt.Unix()
	}
}

func (o Options) checkAtOnce(p *Precheck, f CancelFacts, key string, request contract.Mutation) {
	s := f.Subscription
	prorated := slices.ContainsFunc(f.PendingItems, func(item *stripe.InvoiceItem) bool {
		return item.Proration && item.Amount != 0 && item.Subscription != nil && item.Subscription.ID == s.ID
	})
	undecided := o.MeteredCancel != InvoiceUsage && o.MeteredCancel != ForgiveUsage
	const advice = " Cancel it by hand, or set METERED_CANCEL to invoice or forgive."
	p.refuseIf(undecided && metered(s), contract.UnbilledUsage, "This subscription may have unbilled usage, which cancelling at once would drop."+advice)
	p.refuseIf(undecided && prorated, contract.UnbilledUsage, "This subscription has a pending proration, which cancelling at once would delete."+advice)
	// Stripe's own sources disagree on the defaults, so both flags are explicit.
	p.Writes = []Write{newWrite(http.MethodDelete, "/v1/subscriptions/"+s.ID, key, &stripe.SubscriptionCancelParams{
		Prorate:             new(false),
		InvoiceNow:          new((metered(s) || prorated) && o.MeteredCancel == InvoiceUsage),
		CancellationDetails: &stripe.SubscriptionCancelCancellationDetailsParams{Comment: new(stampedComment(s, key, request))},
	})}
}

func (o Options) checkPeriodEnd(p *Precheck, f CancelFacts, key string, request contract.Mutation) {
	s := f.Subscription
	p.refuseIf(mixedIntervals(s), contract.MixedIntervals,
		"This subscription's items renew at different intervals, and Stripe would end them all with the shortest. Set its end date by hand.")
	p.refuseIf(s.Schedule != nil && !o.ReleaseSchedules, contract.ManagedBySchedule,
		"A subscription schedule manages this subscription. Cancel it by hand, or set SCHEDULED_SUBSCRIPTIONS=release.")
	for _, invoice := range f.OpenInvoices {
		switch {
		case !overdue(invoice, s, f.Now), o.OpenInvoices == KeepOpenInvoices:
		case o.OpenInvoices == VoidOpenInvoices:
			p.FollowUps = append(p.FollowUps, invoice.ID)
		default:
			p.refuseIf(true, contract.OpenInvoice, "Stripe would go on collecting this subscription's overdue invoice "+invoice.ID+
				" after the cancellation. Void or collect it and cancel by hand, or set OPEN_INVOICES to void or keep.")
		}
	}
	for _, invoice := range f.Drafts {
		// Stripe lets nobody void or delete a subscription's draft.
		p.refuseIf(o.OpenInvoices != KeepOpenInvoices && aboutToBeCharged(invoice), contract.OpenInvoice,
			"This subscription has just renewed, and Stripe is about to charge invoice "+invoice.ID+
				" even if it is cancelled. Cancel it at once by hand, or set OPEN_INVOICES=keep.")
	}

	if s.Schedule != nil {
		p.Writes = append(p.Writes, newWrite(http.MethodPost, "/v1/subscription_schedules/"+s.Schedule.ID+"/release", derivedKey("release", key),
			&stripe.SubscriptionScheduleReleaseParams{PreserveCancelDate: new(true)}))
	}
	p.Writes = append(p.Writes, newWrite(http.MethodPost, "/v1/subscriptions/"+s.ID, key, &stripe.SubscriptionParams{
		CancelAtPeriodEnd:   new(true),
		ProrationBehavior:   new("none"),
		Metadata:            stampMetadata(key, request),
		CancellationDetails: &stripe.SubscriptionCancellationDetailsParams{Comment: new(stampedComment(s, key, request))},
	}))
}

// overdue reports whether an open invoice of s is late and still being collected.
func overdue(invoice *stripe.Invoice, s *stripe.Subscription, now time.Time) bool {
	switch {
	case invoice.Status != stripe.InvoiceStatusOpen, PaymentProcessing(invoice):
		return false
	case invoice.CollectionMethod == stripe.InvoiceCollectionMethodSendInvoice:
		return invoice.DueDate != 0 && invoice.DueDate < now.Unix()
	default:
		collected := invoice.AutoAdvance || invoice.NextPaymentAttempt != 0 || s.Status == stripe.SubscriptionStatusPastDue
		return collected && (invoice.Attempted || invoice.AttemptCount > 0)
	}
}

// aboutToBeCharged holds in the hour for which a renewal's invoice is a draft.
func aboutToBeCharged(invoice *stripe.Invoice) bool {
	return invoice.Status == stripe.InvoiceStatusDraft && invoice.AutoAdvance && invoice.AmountDue > 0 &&
		invoice.CollectionMethod == stripe.InvoiceCollectionMethodChargeAutomatically
}

// PaymentProcessing reports whether a payment of an invoice, read with its
// PaymentIntent expanded, is on its way.
func PaymentProcessing(invoice *stripe.Invoice) bool {
	return invoice.PaymentIntent != nil && invoice.PaymentIntent.Status == stripe.PaymentIntentStatusProcessing
}
