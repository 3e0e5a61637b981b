package stripesim

import (
	"cmp"
	"fmt"
	"net/http"
	"time"
)

func (a *account) listSubscriptions(c *call) action {
	q, customerID := c.listQuery(), c.text("customer")
	status := c.enum("status", "all", "ended", statusActive, statusCanceled, statusIncomplete,
		statusIncompleteExpired, statusPastDue, statusPaused, statusTrialing, statusUnpaid)
	keep := func(sub *subscription) bool {
		switch status {
		case "all":
			return true
		case "ended":
			return sub.ended()
		case "":
			return sub.Status != statusCanceled
		default:
			return sub.Status == status
		}
	}
	return func() (object, *Error) {
		owner, err := a.customers.named("customer", customerID)
		if err != nil {
			return nil, err
		}
		if owner != nil {
			return a.subscriptions.list(q, keep, &owner.subscriptions)
		}
		return a.subscriptions.list(q, keep, &a.subscriptions.timeline)
	}
}

func (a *account) createSubscription(c *call) action {
	c.require("customer", "items[0][price]")
	spec := Subscription{Customer: c.text("customer"), Metadata: c.metadata()}
	for i := 0; c.has(fmt.Sprintf("items[%d][price]", i)); i++ {
		quantity, _ := c.integer(fmt.Sprintf("items[%d][quantity]", i), 1)
		spec.Items = append(spec.Items, Item{Price: c.text(fmt.Sprintf("items[%d][price]", i)), Quantity: quantity})
	}
	trialDays, _ := c.integer("trial_period_days", 0)
	pauses := c.enum("trial_settings[end_behavior][missing_payment_method]", "create_invoice", "pause") == "pause"
	spec.SendInvoice = c.enum("collection_method", "charge_automatically", "send_invoice") == "send_invoice"
	if spec.SendInvoice {
		c.require("days_until_due")
		c.enum("days_until_due", "30") // the only terms that the simulator has
	}
	behavior := c.enum("payment_behavior", "allow_incomplete", "default_incomplete", "error_if_incomplete")

	return func() (object, *Error) {
		owner, err := a.payer(spec.Customer)
		if err != nil {
			return nil, err
		}
		for i, item := range spec.Items {
			if _, err := a.prices.named(fmt.Sprintf("items[%d][price]", i), item.Price); err != nil {
				return nil, err
			}
		}
		first := Invoice{BillingReason: reasonCreate}
		declines := testCards[owner.defaultMethod].Status == statusFailed
		switch {
		case trialDays > 0:
			spec.TrialEnd, first.Free = a.clock().Add(time.Duration(trialDays)*day), true
		case spec.SendInvoice:
			first.Status = statusDraft
		case declines && behavior == "error_if_incomplete":
			return nil, &Error{Status: http.StatusPaymentRequired, Type: "card_error", Code: "card_declined", Message: "Your card was declined."}
		case declines || behavior == "default_incomplete":
			spec.Status, first.Status = statusIncomplete, statusOpen
		case owner.defaultMethod == "":
			return nil, invalid("resource_missing", "", "This customer has no attached payment source or default payment method.")
		}
		sub := a.addSubscription(spec)
		first.Subscription, sub.pausesWithoutCard = sub.id, pauses
		a.addInvoice(first)
		return sub.wire(c.expand), nil
	}
}

// cancellationDetails reads that parameter, and returns the function that applies it.
func (c *call) cancellationDetails() func(*subscription) {
	comment := c.clearable("cancellation_details[comment]", maxTextLength)
	feedback := c.enum("cancellation_details[feedback]", "customer_service", "low_quality", "missing_features",
		"other", "switched_service", "too_complex", "too_expensive", "unused")
	return func(sub *subscription) {
		if comment != nil {
			sub.Comment = *comment
		}
		sub.Feedback = cmp.Or(feedback, sub.Feedback)
	}
}

// trialEnd reads that parameter, which is a date or the word now.
func (c *call) trialEnd() (date time.Time, now bool) {
	if c.unread.Get("trial_end") == "now" {
		return time.Time{}, c.text("trial_end") != ""
	}
	if seconds, given := c.integer("trial_end", 1); given {
		date = time.Unix(seconds, 0).UTC()
	}
	return date, false
}

// newPrice returns the price that an update asks for, or nil. Only the first item can change.
func (a *account) newPrice(sub *subscription, itemID, priceID string) (*price, *Error) {
	to, err := a.prices.named("items[0][price]", priceID)
	switch {
	case to == nil:
		return nil, err
	case itemID != sub.items[0].id:
		return nil, missing(http.StatusBadRequest, kindItem, itemID, "items[0][id]")
	default:
		return to, sub.checkNewPrice(to)
	}
}

func (a *account) updateSubscription(c *call) action {
	cancel, cancelGiven := c.boolean("cancel_at_period_end")
	proration := c.enum("proration_behavior", prorateNow, prorateLater, prorateNever)
	changes, setDetails := c.metadata(), c.cancellationDetails()
	itemID, priceID := c.text("items[0][id]"), c.text("items[0][price]")
	trialEnd, endsTrial := c.trialEnd()
	c.enum("billing_schedules[0][bill_until][type]", "timestamp")
	billUntil, prebills := c.integer("billing_schedules[0][bill_until][timestamp]", 1)

	return a.subscriptions.with(c, func(sub *subscription) *Error {
		metadata := merged(sub.Metadata, changes)
		newPrice, err := a.newPrice(sub, itemID, priceID)
		switch {
		case err != nil:
			return err
		case sub.ended() && (cancelGiven || proration != "" || newPrice != nil || prebills || endsTrial || !trialEnd.IsZero()):
			return invalid("invalid_canceled_subscription_fields", "", "A canceled subscription can only update its cancellation_details and metadata.")
		case sub.Status == statusIncomplete && cancelGiven:
			return invalid("", "", "You cannot update a subscription in `incomplete` status in this way.")
		case sub.Status == statusPaused && cancel:
			return invalid("", "", "You cannot set `cancel_at_period_end` on a subscription whose status is `paused`.")
		case sub.schedule != nil && cancelGiven:
			return invalid("", "", "The subscription is managed by the subscription schedule `%s`, and updating any cancelation behavior directly is not allowed.", sub.schedule.id)
		}
		if err := checkMetadataSize(metadata); err != nil {
			return err
		}
		if endsTrial && sub.Status == statusTrialing {
			a.endTrial(sub)
		}
		var drafts []*invoice
		a.update(sub, a.clock(), func() {
			if newPrice != nil {
				drafts = append(drafts, a.changePrice(sub, newPrice, proration))
			}
			if prebills {
				drafts = append(drafts, a.prebill(sub, time.Unix(billUntil, 0).UTC()))
			}
			if !trialEnd.IsZero() {
				a.startTrial(sub, trialEnd)
			}
			if cancel {
				sub.endWithPeriod(a.clock())
			} else if cancelGiven {
				sub.resume()
			}
			setDetails(sub)
			sub.Metadata = metadata
		})
		for _, draft := range drafts {
			if draft != nil {
				a.finalizeNow(draft)
			}
		}
		return nil
	})
}

func (a *account) deleteSubscription(c *call) action {
	setDetails, invoiceNow, prorate := c.cancellationDetails(), c.flag("invoice_now"), c.flag("prorate")
	return a.subscriptions.with(c, func(sub *subscription) *Error {
		if sub.ended() {
			return missing(http.StatusNotFound, kindSubscription, c.id, "id")
		}
		setDetails(sub)
		a.cancelNow(sub, finalBill{invoiceNow, prorate})
		return nil
	})
}
