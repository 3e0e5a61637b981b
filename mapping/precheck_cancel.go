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

// CancelFacts is what a cancellation is decided on. The subscription is read with
// its customer expanded and, to cancel at once, with its latest invoice.
type CancelFacts struct {
	Subscription *stripe.Subscription
	// OpenInvoices are the subscription's, with their PaymentIntents expanded. To
	// cancel at once, they are all of the customer's.
	OpenInvoices []*stripe.Invoice
	// Drafts are the subscription's. A renewal's need not be its latest invoice.
	Drafts []*stripe.Invoice
	// PendingItems are the customer's that are on no invoice yet. ItemsDenied means
	// that the API key may not read them.
	PendingItems []*stripe.InvoiceItem
	ItemsDenied  bool
	// ChangedSinceReceipt means that an event shows a resumption or a new plan.
	ChangedSinceReceipt bool
	// LookBackFrom is the time since which Chargeless may not have seen a change.
	LookBackFrom, Now time.Time
	Retry             *Retry
}

// CheckCancel is where a cancellation is refused, or its requests to Stripe are built.
func (o Options) CheckCancel(f CancelFacts, key string, request contract.Mutation) Precheck {
	s := f.Subscription
	p := Precheck{Snapshot: periodAndItems(s)}
	p.refuseIf(Ended(s), contract.AlreadyCanceled, "This subscription has already ended.")
	if Ended(s) {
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
	p.refuseIf(renewedSince(s, f.LookBackFrom), contract.SubscriptionChanged,
		"This subscription has just renewed, and Chargeless may have decided before that. Ask the customer again, and cancel it by hand.")
	p.refuseIf(!request.AtPeriodEnd && paidLateSince(s.LatestInvoice, f.LookBackFrom), contract.SubscriptionChanged,
		"The customer has just paid this subscription's overdue invoice, and Chargeless may have decided before that. Ask them again, and cancel it by hand.")
	return p
}

func renewedSince(s *stripe.Subscription, from time.Time) bool {
	return s.CurrentPeriodStart > s.Created && inLookBack(s.CurrentPeriodStart, from)
}

// paidLateSince leaves out a payment within a day, which is part of its renewal.
func paidLateSince(invoice *stripe.Invoice, from time.Time) bool {
	if invoice == nil || invoice.StatusTransitions == nil {
		return false
	}
	paidAt := invoice.StatusTransitions.PaidAt
	return inLookBack(paidAt, from) && paidAt-invoice.Created > int64(day.Seconds())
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
	unbilled := slices.ContainsFunc(f.PendingItems, func(item *stripe.InvoiceItem) bool { return item.Amount != 0 && ofSubscription(item, s) })
	undecided := o.MeteredCancel != InvoiceUsage && o.MeteredCancel != ForgiveUsage
	const advice = " Cancel it by hand, or set METERED_CANCEL to invoice or forgive."
	p.refuseIf(undecided && metered(s), contract.UnbilledUsage, "This subscription may have unbilled usage, which cancelling at once would drop."+advice)
	p.refuseIf(undecided && unbilled, contract.UnbilledUsage,
		"This subscription has a pending proration or invoice item, which cancelling at once would delete or leave unbilled."+advice)
	p.refuseIf(undecided && f.ItemsDenied, contract.UnbilledUsage, "This subscription may have something that is not billed yet. "+lacksItems)
	for _, invoice := range f.OpenInvoices {
		another := invoice.Subscription == nil || invoice.Subscription.ID != s.ID
		p.refuseIf(another && chargedAutomatically(invoice) && o.OpenInvoices != KeepOpenInvoices, contract.OpenInvoice,
			"Cancelling at once may stop Stripe from collecting this customer's other invoice "+invoice.ID+
				". Cancel it by hand and check that invoice afterwards, or set OPEN_INVOICES=keep.")
	}
	// Stripe's own sources disagree on the defaults, so both flags are explicit.
	p.Writes = []Write{newWrite(http.MethodDelete, "/v1/subscriptions/"+s.ID, key, &stripe.SubscriptionCancelParams{
		Prorate:             new(false),
		InvoiceNow:          new((metered(s) || unbilled || f.ItemsDenied) && o.MeteredCancel == InvoiceUsage),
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
			p.refuseIf(UnpaidTime(invoice, s, f.Now) > maxUnpaidTime, contract.OpenInvoice, "Voiding this subscription's overdue invoice "+invoice.ID+
				" would give away more than 31 days of service. Collect it, or void it and cancel at once by hand.")
			p.FollowUps = append(p.FollowUps, invoice.ID)
		default:
			p.refuseIf(true, contract.OpenInvoice, "Stripe would go on collecting this subscription's overdue invoice "+invoice.ID+
				" after the cancellation. Void or collect it and cancel by hand, or set OPEN_INVOICES to void or keep.")
		}
	}
	for _, invoice := range slices.Concat(f.Drafts, f.OpenInvoices) {
		// Stripe lets nobody void a subscription's draft, and a void could race its first charge.
		p.refuseIf(o.OpenInvoices != KeepOpenInvoices && aboutToBeCharged(invoice), contract.OpenInvoice,
			"This subscription has just renewed, and Stripe is about to charge invoice "+invoice.ID+
				" even if it is cancelled. Cancel it at once by hand, or set OPEN_INVOICES=keep.")
	}
	p.refuseIf(prepaid(s), contract.Prepaid,
		"This subscription is billed beyond its current period, and Stripe would end it with that period. Set its end date by hand.")
	p.refuseIf(s.Status == stripe.SubscriptionStatusPaused, contract.SubscriptionPaused,
		"Stripe cannot cancel a paused subscription at the end of its period. Cancel it at once by hand.")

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
