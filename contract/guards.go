package contract

import "strings"

// The guards that are this provider's own. docs/refusals.md says when each is given.
const (
	AlreadyCredited        Code = "x_already_credited"
	AmountNotRepresentable Code = "x_amount_not_representable"
	ConnectTransfer        Code = "x_connect_transfer"
	DailyLimit             Code = "x_daily_limit"
	DisputeOpen            Code = "x_dispute_open"
	EarlierRefundFailed    Code = "x_earlier_refund_failed"
	ManagedBySchedule      Code = "x_managed_by_schedule"
	MixedIntervals         Code = "x_mixed_intervals"
	NotExecuted            Code = "x_not_executed"
	OpenInvoice            Code = "x_open_invoice"
	PaymentPending         Code = "x_payment_pending"
	Prepaid                Code = "x_prepaid"
	RefundFailed           Code = "x_refund_failed"
	RefundPending          Code = "x_refund_pending"
	RefundedMeanwhile      Code = "x_refunded_meanwhile"
	SubscriptionChanged    Code = "x_subscription_changed"
	SubscriptionPaused     Code = "x_subscription_paused"
	UnbilledUsage          Code = "x_unbilled_usage"

	// TargetNotFound and UnreadableRequest are how get_operation shows a key that
	// was answered 404 or 400.
	TargetNotFound    Code = "x_not_found"
	UnreadableRequest Code = "x_invalid_request"
)

const stripePrefix = "x_stripe_"

// StripeRejection is the guard for a request that Stripe rejected with an error code.
func StripeRejection(stripeCode string) Code { return Code(stripePrefix + stripeCode) }

// StripeCode returns Stripe's error code if c is a StripeRejection.
func (c Code) StripeCode() (string, bool) { return strings.CutPrefix(string(c), stripePrefix) }
