package mapping

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/stripe/stripe-go/v79"
	"github.com/stripe/stripe-go/v79/form"

	"stripe-provider/contract"
)

// Write is one request to Stripe, whole, so that it can be stored and sent
// again unchanged by a release or a setting that would now build it otherwise.
// Every later release must read its JSON.
type Write struct {
	Method         string     `json:"method"`
	Path           string     `json:"path"`
	IdempotencyKey string     `json:"idempotency_key"`
	Form           url.Values `json:"form"`
}

func newWrite(method, path, key string, params stripe.ParamsContainer) Write {
	values := &form.Values{}
	form.AppendTo(values, params)
	return Write{Method: method, Path: path, IdempotencyKey: key, Form: values.ToValues()}
}

func refusal(code contract.Code, message string) *contract.Refusal {
	return &contract.Refusal{Code: code, Message: message}
}

// PlanRefund returns the write that refunds p, or why it must not be made. The
// charge is read with its customer expanded.
func (o Options) PlanRefund(p Payment, key string, request contract.Mutation) ([]Write, *contract.Refusal) {
	if r := refundState(p, request.Amount); r != nil {
		return nil, r
	}
	if r := guards(p.Charge.Customer); r != nil {
		return nil, r
	}
	amount, exact := stripeAmount(request.Amount)
	if !exact {
		return nil, refusal("x_amount_not_representable", "Stripe cannot refund exactly "+FormatMoney(request.Amount)+", and it will not be rounded.")
	}
	params := &stripe.RefundParams{
		Charge:   &p.Charge.ID,
		Amount:   &amount,
		Reason:   stripe.String(string(stripe.RefundReasonRequestedByCustomer)),
		Metadata: stampMetadata(key, request),
	}
	// Never Stripe's "fraudulent", which puts the card on the block list.
	if request.Reason == string(stripe.RefundReasonDuplicate) {
		params.Reason = &request.Reason
	}
	if r := o.shareWithConnect(p.Charge, params); r != nil {
		return nil, r
	}
	return []Write{newWrite(http.MethodPost, "/v1/refunds", key, params)}, nil
}

// refundState is why the charge's own state rules the refund out, if it does.
func refundState(p Payment, asked contract.Money) *contract.Refusal {
	c := p.Charge
	u := unitOf(asked.Currency)
	left := contract.Money{AmountMinor: p.remainder() / u.stripe * u.iso, Currency: asked.Currency}
	blocking := func(d *stripe.Dispute) bool { return !d.IsChargeRefundable }
	unseen := func(r *stripe.Refund) bool { return refundStatus(r) == contract.StatusPending && refundKey(r) == "" }
	switch {
	case isoCode(c.Currency) != asked.Currency:
		return refusal(contract.CurrencyMismatch, "This charge is in "+isoCode(c.Currency)+".")
	case state(c) != contract.StateSucceeded:
		// Refunding any part of an uncaptured charge would release the whole hold.
		return refusal(contract.NotRefundable, "This charge has not been paid: it failed, is still processing or was only authorised.")
	case !methodOf(c).refundable():
		return refusal(contract.NotRefundable, "Stripe's API cannot refund this payment method.")
	case c.Disputed && (len(p.Disputes) == 0 || slices.ContainsFunc(p.Disputes, blocking)):
		return refusal(contract.NotRefundable, "This charge is disputed.")
	case slices.ContainsFunc(p.realRefunds(), unseen):
		return refusal("x_refund_pending", "A refund made outside Chargeless is still pending on this charge.")
	case p.remainder() <= 0:
		return refusal(contract.AlreadyRefunded, "Nothing is left to refund on this charge.")
	case asked.AmountMinor > left.AmountMinor:
		return refusal(contract.AmountExceedsRefundable, "Only "+FormatMoney(left)+" is left to refund on this charge.")
	default:
		return nil
	}
}

// shareWithConnect sets only the flags that apply: Stripe rejects the others.
func (o Options) shareWithConnect(c *stripe.Charge, params *stripe.RefundParams) *contract.Refusal {
	transfer := c.Transfer != nil || c.TransferData != nil
	fee := c.ApplicationFee != nil || c.ApplicationFeeAmount > 0
	separate := !transfer && c.TransferGroup != ""
	switch {
	case o.ConnectRefunds == PlatformPays, !transfer && !fee && !separate:
		return nil
	case separate:
		return refusal("x_connect_transfer", "This charge is in a transfer group, whose transfers a refund cannot reverse.")
	case o.ConnectRefunds != ReverseTransfer && o.ConnectRefunds != ReverseTransferAndFee:
		return refusal("x_connect_transfer", "This charge has a Connect transfer or fee, and CONNECT_REFUNDS does not say who pays.")
	}
	if transfer {
		params.ReverseTransfer = new(true)
	}
	if fee && o.ConnectRefunds == ReverseTransferAndFee {
		params.RefundApplicationFee = new(true)
	}
	return nil
}

// PlanCancel returns the writes that cancel s, in order, or why they must not be
// made. The subscription is read with its customer expanded.
func (o Options) PlanCancel(s *stripe.Subscription, key string, request contract.Mutation) ([]Write, *contract.Refusal) {
	switch {
	case ended(s):
		return nil, refusal(contract.AlreadyCanceled, "This subscription has already ended.")
	case request.AtPeriodEnd && ending(s):
		return nil, refusal(contract.AlreadyCanceled, "This subscription is already set to end within its current period.")
	case request.AtPeriodEnd && s.Status == stripe.SubscriptionStatusIncomplete:
		return nil, refusal(contract.SubscriptionNotActive, "This subscription's first payment was never made, so it has no period to finish.")
	}
	if r := guards(s.Customer); r != nil {
		return nil, r
	}
	if request.AtPeriodEnd {
		return o.planPeriodEnd(s, key, request)
	}
	if metered(s) && o.MeteredCancel != InvoiceUsage && o.MeteredCancel != ForgiveUsage {
		return nil, refusal("x_unbilled_usage", "This subscription may have unbilled usage, and METERED_CANCEL does not say what becomes of it.")
	}
	// Stripe's own sources disagree on the defaults, so both flags are explicit.
	return []Write{newWrite(http.MethodDelete, "/v1/subscriptions/"+s.ID, key, &stripe.SubscriptionCancelParams{
		Prorate:             new(false),
		InvoiceNow:          new(metered(s) && o.MeteredCancel == InvoiceUsage),
		CancellationDetails: &stripe.SubscriptionCancelCancellationDetailsParams{Comment: new(stampedComment(s, key, request))},
	})}, nil
}

func (o Options) planPeriodEnd(s *stripe.Subscription, key string, request contract.Mutation) ([]Write, *contract.Refusal) {
	cancel := newWrite(http.MethodPost, "/v1/subscriptions/"+s.ID, key, &stripe.SubscriptionParams{
		CancelAtPeriodEnd:   new(true),
		ProrationBehavior:   new("none"),
		Metadata:            stampMetadata(key, request),
		CancellationDetails: &stripe.SubscriptionCancellationDetailsParams{Comment: new(stampedComment(s, key, request))},
	})
	switch {
	case s.Schedule == nil:
		return []Write{cancel}, nil
	case !o.ReleaseSchedules:
		return nil, refusal("x_managed_by_schedule", "A subscription schedule manages this subscription, and SCHEDULED_SUBSCRIPTIONS does not allow releasing it.")
	}
	// A digest, because a suffix could take the key past Stripe's 255 characters.
	releaseKey := fmt.Sprintf("chargeless-release:%x", sha256.Sum256([]byte(key)))
	release := newWrite(http.MethodPost, "/v1/subscription_schedules/"+s.Schedule.ID+"/release", releaseKey,
		&stripe.SubscriptionScheduleReleaseParams{PreserveCancelDate: new(true)})
	return []Write{release, cancel}, nil
}

// guards are the two that finance sets on a customer in the Dashboard.
func guards(c *stripe.Customer) *contract.Refusal {
	switch {
	case c == nil:
		return nil
	case switchedOn(c.Metadata, "chargeless_hold"):
		return refusal(contract.MerchantHold, "This customer is on hold (chargeless_hold in Stripe).")
	case switchedOn(c.Metadata, "chargeless_restricted"):
		return refusal(contract.AccountRestricted, "This customer is restricted (chargeless_restricted in Stripe).")
	default:
		return nil
	}
}

// switchedOn reads what a person typed, so anything but a clear no is a yes.
func switchedOn(metadata map[string]string, name string) bool {
	for key, value := range metadata {
		off := slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(strings.TrimSpace(value)))
		if !off && strings.EqualFold(strings.TrimSpace(key), name) {
			return true
		}
	}
	return false
}
