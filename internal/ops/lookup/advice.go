package lookup

import (
	"strings"

	"stripe-provider/contract"
)

// Advice is what a refusal's code means to the merchant's team.
type Advice struct {
	Cause string
	// Setting governs the refusal. It is empty if none does.
	Setting  string
	NextStep string
}

const (
	byHand      = "If it is owed, do it by hand in Stripe's Dashboard."
	toldAlready = "None, unless the customer disagrees: then check it in Stripe's Dashboard."
)

var advice = map[contract.Code]Advice{
	contract.AlreadyRefunded:         {"Nothing was left to refund", "", toldAlready},
	contract.AmountExceedsRefundable: {"More was asked than was left", "", "If what is left is owed, refund it by hand in Stripe's Dashboard."},
	contract.NotRefundable:           {"The charge cannot be refunded", "", "If money is owed and no dispute has returned it, pay it another way."},
	contract.CurrencyMismatch:        {"The charge is in another currency", "", byHand},
	contract.AlreadyCanceled:         {"The subscription was cancelled already", "", toldAlready},
	contract.SubscriptionNotActive:   {"The subscription was not active", "", toldAlready},
	contract.MerchantHold: {"A pause, or a customer on hold", "PAUSED, pause, chargeless_hold",
		"Find out why there was a pause or a hold. The request is not tried again when it ends. " + byHand},
	contract.AccountRestricted: {"The customer is restricted", "chargeless_restricted", "Find out why the customer is restricted. " + byHand},

	"x_daily_limit":              {"Over the daily limit", "REFUND_DAILY_LIMIT", byHand},
	"x_not_executed":             {"Not sent in time, or closed by an operator", "SEND_WINDOW", byHand},
	"x_connect_transfer":         {"The charge has a Connect transfer or fee", "CONNECT_REFUNDS", "Decide who pays. " + byHand},
	"x_unbilled_usage":           {"Unbilled usage or prorations", "METERED_CANCEL", "Decide what becomes of the unbilled amount, then cancel by hand in Stripe's Dashboard."},
	"x_managed_by_schedule":      {"A schedule manages the subscription", "SCHEDULED_SUBSCRIPTIONS", "Cancel it by hand through its schedule in Stripe's Dashboard."},
	"x_open_invoice":             {"An overdue invoice is being collected", "OPEN_INVOICES", "Void or collect the invoice, then cancel by hand in Stripe's Dashboard."},
	"x_mixed_intervals":          {"The items are billed at different intervals", "", "Choose the end date, and cancel by hand in Stripe's Dashboard."},
	"x_already_credited":         {"The invoice was credited already", "", "Check the invoice's credit notes, so that nothing is paid back twice. " + byHand},
	"x_refund_pending":           {"Another refund of the charge was pending", "", "Wait until the other refund has settled. " + byHand},
	"x_refunded_meanwhile":       {"Someone refunded the charge meanwhile", "", "Check that the other refund covers what was asked."},
	"x_payment_pending":          {"The payment had not completed", "", "Wait until the payment succeeds or fails. " + byHand},
	"x_dispute_open":             {"The charge has an open dispute", "", "Accept or answer the dispute in Stripe's Dashboard. Do not pay the customer another way meanwhile."},
	"x_subscription_changed":     {"The subscription changed while the request waited", "", "If the customer still wants to cancel, do it by hand in Stripe's Dashboard."},
	"x_refund_failed":            {"The refund failed at Stripe", "", payAnotherWay},
	"x_amount_not_representable": {"Stripe cannot refund exactly that amount", "", "Refund a rounded amount by hand in Stripe's Dashboard."},
	"x_not_found":                {"Stripe has no such charge or subscription", "STRIPE_API_KEY, STRIPE_ACCOUNT", "Check that the API key is of the right Stripe account and mode."},
	"x_invalid_request":          {"The request could not be read", "", "Tell Chargeless's support. " + byHand},
}

// AdviceFor has an answer for any code, a later release's too.
func AdviceFor(code contract.Code) Advice {
	if a, known := advice[code]; known {
		return a
	}
	if stripeCode, found := strings.CutPrefix(string(code), "x_stripe_"); found {
		return Advice{"Stripe turned it down: " + Words(stripeCode), "", "Read the request in Stripe's log. " + byHand}
	}
	return Advice{Words(strings.TrimPrefix(string(code), "x_")), "", byHand}
}
