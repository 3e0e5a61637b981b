package explain

import (
	"maps"
	"slices"
	"strings"

	"stripe-provider/contract"
)

// Advice is what a refusal's code means to the merchant's team.
type Advice struct {
	Cause string
	// Setting governs the refusal. It is empty if none does.
	Setting  string
	NextStep string
	// NotByHand means that doing it by hand at once could pay the customer twice.
	NotByHand bool
}

const (
	byHand       = "If it is owed, do it by hand in Stripe's Dashboard."
	toldAlready  = "None, unless the customer disagrees: then check it in Stripe's Dashboard."
	checkAccount = "Check that the API key is of the right Stripe account and mode."
)

var advice = map[contract.Code]Advice{
	contract.AlreadyRefunded:         {Cause: "Nothing was left to refund", NextStep: toldAlready, NotByHand: true},
	contract.AmountExceedsRefundable: {Cause: "More was asked than was left", NextStep: "If what is left is owed, refund it by hand in Stripe's Dashboard."},
	contract.NotRefundable:           {Cause: "The charge cannot be refunded", NextStep: "If money is owed and no dispute has returned it, pay it another way.", NotByHand: true},
	contract.CurrencyMismatch:        {Cause: "The charge is in another currency", NextStep: byHand},
	contract.AlreadyCanceled:         {Cause: "The subscription was cancelled already", NextStep: toldAlready},
	contract.SubscriptionNotActive:   {Cause: "The subscription was not active", NextStep: toldAlready},

	contract.AccountRestricted: {
		Cause: "The customer is restricted", Setting: "chargeless_restricted",
		NextStep: "Find out why the customer is restricted. " + byHand,
	},
	contract.AlreadyCredited: {
		Cause:    "A credit note or a change of plan has already given some of it back",
		NextStep: "Check the invoice's credit notes and the subscription's prorations, so that nothing is paid back twice. " + byHand, NotByHand: true,
	},
	contract.AmountNotRepresentable: {
		Cause:    "Stripe cannot refund exactly that amount in this currency",
		NextStep: "Refund a rounded amount by hand in Stripe's Dashboard.",
	},
	contract.ConnectTransfer: {
		Cause: "The charge has a Connect transfer or fee, and nothing says who pays for the refund", Setting: "CONNECT_REFUNDS",
		NextStep: "Decide who pays. " + byHand,
	},
	contract.DailyLimit: {Cause: "The refund is over the daily limit", Setting: "REFUND_DAILY_LIMIT", NextStep: byHand},
	contract.DisputeOpen: {
		Cause:    "An open dispute stops Stripe from refunding the charge",
		NextStep: "Accept or answer the dispute in Stripe's Dashboard. Do not pay the customer another way meanwhile.", NotByHand: true,
	},
	contract.EarlierRefundFailed: {
		Cause:    "An earlier refund of the charge failed or was canceled",
		NextStep: "Find out whether someone has paid the customer another way, or stopped that refund on purpose. " + byHand, NotByHand: true,
	},
	contract.Prepaid: {
		Cause:    "The subscription is paid beyond its current period",
		NextStep: "In Stripe's Dashboard, set it to end when the paid time does.",
	},
	contract.SubscriptionPaused: {
		Cause:    "Stripe cannot cancel a paused subscription at the end of its period",
		NextStep: "Cancel it at once by hand in Stripe's Dashboard. It has no paid time left.",
	},
	contract.ManagedBySchedule: {
		Cause: "A subscription schedule manages the subscription", Setting: "SCHEDULED_SUBSCRIPTIONS",
		NextStep: "Cancel it by hand through its schedule in Stripe's Dashboard.",
	},
	contract.MerchantHold: {
		Cause: "There was a pause, or the customer is on hold", Setting: "PAUSED, pause, chargeless_hold",
		NextStep: "Find out why there was a pause or a hold. The request is not tried again when it ends. " + byHand,
	},
	contract.MixedIntervals: {
		Cause:    "The items have different intervals, and Stripe would end all of them with the shortest",
		NextStep: "Choose the end date, and cancel by hand in Stripe's Dashboard.",
	},
	contract.NotExecuted: {Cause: "It was not sent in time, or an operator closed it", Setting: "SEND_WINDOW", NextStep: byHand},
	contract.OpenInvoice: {
		Cause: "An invoice is still to be collected", Setting: "OPEN_INVOICES",
		NextStep: "Void or collect the invoice, then cancel by hand in Stripe's Dashboard.",
	},
	contract.PaymentPending: {Cause: "The payment had not completed", NextStep: "Wait until the payment succeeds or fails. " + byHand, NotByHand: true},
	contract.RefundFailed:   {Cause: "The refund failed at Stripe", NextStep: payAnotherWay},
	contract.RefundPending:  {Cause: "Another refund of the charge was pending", NextStep: "Wait until the other refund has settled. " + byHand, NotByHand: true},
	contract.RefundedMeanwhile: {
		Cause:    "The charge got another refund that Chargeless may not have seen",
		NextStep: "Check that the other refund covers what was asked.", NotByHand: true,
	},
	contract.SubscriptionChanged: {
		Cause:    "The subscription changed after the customer asked",
		NextStep: "If the customer still wants to cancel, do it by hand in Stripe's Dashboard.",
	},
	contract.TargetNotFound: {Cause: "Stripe has no such charge or subscription", Setting: "STRIPE_API_KEY, STRIPE_ACCOUNT", NextStep: checkAccount},
	contract.UnbilledUsage: {
		Cause: "The subscription has usage or an invoice item that is not billed yet", Setting: "METERED_CANCEL",
		NextStep: "Decide what becomes of the unbilled amount, then cancel by hand in Stripe's Dashboard.",
	},
	contract.UnreadableRequest: {Cause: "The request could not be read", NextStep: "Tell Chargeless's support. " + byHand},
}

// Codes lists the codes that have advice of their own.
func Codes() []contract.Code { return slices.Sorted(maps.Keys(advice)) }

// AdviceFor has an answer for any code, a later release's too.
func AdviceFor(code contract.Code) Advice {
	if a, known := advice[code]; known {
		return a
	}
	if stripeCode, found := code.StripeCode(); found {
		return Advice{Cause: "Stripe turned it down: " + Words(stripeCode), NextStep: "Read the request in Stripe's log. " + byHand}
	}
	return Advice{Cause: Words(strings.TrimPrefix(string(code), "x_")), NextStep: byHand}
}
