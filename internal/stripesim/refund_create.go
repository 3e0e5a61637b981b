package stripesim

import "cmp"

func (a *account) createRefund(c *call) action {
	if !c.has("payment_intent") {
		c.require("charge")
	}
	findCharge := a.filterCharge(c)
	spec := Refund{
		Reason:               c.enum("reason", "duplicate", "fraudulent", "requested_by_customer"),
		Metadata:             c.metadata(),
		ReverseTransfer:      c.flag("reverse_transfer"),
		RefundApplicationFee: c.flag("refund_application_fee"),
	}
	spec.Amount, _ = c.integer("amount", 1)
	email := c.text("instructions_email")

	return func() (object, *Error) {
		target, err := findCharge()
		if err != nil {
			return nil, err
		}
		spec.IdempotencyKey = a.cause.key()
		var made *refund
		if target.held() {
			made, err = a.refundHold(target, spec)
		} else {
			made, err = a.refundPayment(target, spec, email)
		}
		if err != nil {
			return nil, err
		}
		return made.wire(c.expand), nil
	}
}

// refundHold refunds an uncaptured charge, which at best releases all of it.
func (a *account) refundHold(c *charge, spec Refund) (*refund, *Error) {
	if c.intent != nil {
		return nil, invalid("", "", "This uncaptured Charge was created by a PaymentIntent (%s). You must cancel the PaymentIntent to reverse the authorization.", c.intent.id)
	}
	if spec.Amount != 0 && spec.Amount != c.Amount {
		return nil, invalid("", "amount", "You cannot partially refund an uncaptured charge.")
	}
	c.Capture, c.released = Released, c.Amount
	spec.Amount, spec.Status = c.Amount, statusSucceeded
	r := a.insertRefund(c, spec)
	emit(a, "charge.refunded", c, r.Created, nil)
	return r, nil
}

func (a *account) refundPayment(c *charge, spec Refund, email string) (*refund, *Error) {
	if err := cmp.Or(a.checkRefundable(c), checkRefundAmount(c, spec.Amount), a.checkRefundRoute(c, spec, email)); err != nil {
		return nil, err
	}
	first, later := a.refundStatuses(c)
	spec.Status = first
	r := a.addRefund(c, spec)
	if later != "" {
		a.late = append(a.late, func() {
			if r.Status == first {
				a.moveRefund(r, later, a.clock())
			}
		})
	}
	return r, nil
}

// checkRefundable refuses a charge of which no refund at all is possible.
func (a *account) checkRefundable(c *charge) *Error {
	switch m := c.method(); {
	case c.Status != statusSucceeded:
		return invalid("", "", "Charge %s cannot be refunded because its status is %s.", c.id, c.Status)
	case c.Capture == Expired:
		return invalid("charge_expired_for_capture", "", "The authorization of charge %s has expired.", c.id)
	case c.remainder() <= 0:
		return invalid("charge_already_refunded", "", "Charge %s has already been refunded.", c.id)
	case c.chargedBack() && m.card:
		return invalid("charge_disputed", "", "Charge %s has been charged back; cannot issue a refund.", c.id)
	case c.chargedBack():
		return invalid("refund_disputed_payment", "", "Payment %s is disputed and cannot be refunded.", c.id)
	case m.unrefundable:
		return invalid("charge_not_refundable", "", "Payments made with %s cannot be refunded through the API.", c.Method)
	case m.window > 0 && a.now().Sub(c.Created) > m.window:
		return invalid("charge_not_refundable", "", "Payments made with %s can only be refunded for %d days.", c.Method, m.window/day)
	default:
		return nil
	}
}

// checkRefundAmount passes 0, which stands for the whole remainder.
func checkRefundAmount(c *charge, amount int64) *Error {
	if err := checkAmount(amount, c.Currency); err != nil {
		return err
	}
	if amount > c.remainder() {
		return invalid("", "amount", "Refund amount (%d) is greater than unrefunded amount on charge (%d)", amount, c.remainder())
	}
	return nil
}

// amountStep is the number that every amount in a currency is a multiple of.
func amountStep(currency string) int64 {
	switch currency {
	case "bhd", "jod", "kwd", "omr", "tnd":
		return 10
	case "isk", "ugx":
		return 100
	default:
		return 1
	}
}

// checkAmount applies the rules that a currency sets for any amount.
func checkAmount(amount int64, currency string) *Error {
	step, limit := amountStep(currency), int64(99_999_999)
	if currency == "cop" || currency == "idr" {
		limit = 999_999_999_999
	}
	if amount > limit {
		return invalid("amount_too_large", "amount", "Amount must be no more than %d in %s.", limit, currency)
	}
	if amount%step != 0 {
		return invalid("", "amount", "Amounts in %s must be evenly divisible by %d.", currency, step)
	}
	return nil
}

// checkRefundRoute refuses a refund whose money has nowhere to come from or go to.
func (a *account) checkRefundRoute(c *charge, spec Refund, email string) *Error {
	if c.customer != nil {
		email = cmp.Or(email, c.customer.Email)
	}
	switch {
	case spec.ReverseTransfer && !c.Transfer:
		return invalid("", "reverse_transfer", "Cannot reverse transfer on charge %s because it does not have an associated transfer.", c.id)
	case spec.RefundApplicationFee && c.ApplicationFee == 0 && !c.Transfer:
		return invalid("", "refund_application_fee", "Attempting to refund_application_fee on %s, but it has no application fee.", c.id)
	case c.Method == "customer_balance" && cmp.Or(email, c.BillingEmail) == "":
		return invalid("", "instructions_email", "An email address is needed to send the customer refund instructions.")
	case a.lowBalance && !c.method().card:
		return invalid("balance_insufficient", "", "Your balance is too low to issue this refund.")
	default:
		return nil
	}
}

// refundStatuses returns the status in which a refund starts, and the one that
// RunLate moves it to, if any.
func (a *account) refundStatuses(c *charge) (first, later string) {
	switch m := c.method(); {
	case c.RefundStatus != "":
		return c.RefundStatus, ""
	case m.instructions:
		return statusRequiresAction, ""
	case c.Method == methodStripeAccount:
		return statusSucceeded, ""
	case !m.card || a.lowBalance:
		return statusPending, ""
	case c.Last4 == last4PendingRefund:
		return statusPending, statusSucceeded
	case c.Last4 == last4FailingRefund:
		return statusSucceeded, statusFailed
	default:
		return statusSucceeded, ""
	}
}
