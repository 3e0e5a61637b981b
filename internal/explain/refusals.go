package explain

import (
	"maps"
	"slices"
	"strings"

	"stripe-provider/contract"
	"stripe-provider/idem"
)

// Advice is what a refusal's code means to the merchant's team.
type Advice struct {
	Cause string
	// Setting governs the refusal. It is empty if none does.
	Setting string
	// Judgement means that nothing may be owed, which only a person can tell.
	Judgement bool
	// First is what to do before the refund or the cancellation is made by hand.
	First string
	// Instead replaces the step that says to make it by hand.
	Instead string
}

// around returns the sentences of a next step that ends in step.
func (a Advice) around(step string) []string {
	steps := []string{step}
	if a.First != "" {
		steps = []string{a.First, step}
	}
	if a.Setting != "" {
		steps = append(steps, "Related setting: "+a.Setting+".")
	}
	return steps
}

const toldAlready = "None, unless the customer disagrees: then check it in Stripe's Dashboard."

// paused has the code of a customer's hold.
var paused = Advice{Cause: "Refunds and cancellations were paused", Setting: "PAUSED, pause", First: "A resume does not try it again. If the pause is still in force, ask whoever paused first."}

var advice = map[contract.Code]Advice{
	contract.AlreadyRefunded:         {Cause: "Nothing was left to refund"},
	contract.AmountExceedsRefundable: {Cause: "More was asked than was left"},
	contract.NotRefundable:           {Cause: "The charge cannot be refunded"},
	contract.CurrencyMismatch:        {Cause: "The charge is in another currency"},
	contract.AlreadyCanceled:         {Cause: "The subscription was cancelled already", Instead: toldAlready},
	contract.SubscriptionNotActive:   {Cause: "The subscription was not active", Instead: toldAlready},

	contract.AccountRestricted: {Cause: "The customer was restricted", Setting: "chargeless_restricted", Judgement: true, First: "Find out why the customer was restricted."},
	contract.MerchantHold:      {Cause: "The customer was on hold", Setting: "chargeless_hold", Judgement: true, First: "Find out why the customer was on hold."},
	contract.AlreadyCredited: {
		Cause: "A credit note or a change of plan had already given some of it back", Judgement: true,
		First: "Check the invoice's credit notes and the subscription's prorations, so that nothing is paid back twice.",
	},
	contract.EarlierRefundFailed: {
		Cause: "An earlier refund of the charge failed or was canceled", Judgement: true,
		First: "Find out whether someone has paid the customer another way, or stopped that refund on purpose.",
	},
	contract.RefundedMeanwhile: {
		Cause: "The charge got another refund that Chargeless may not have seen", Judgement: true,
		First: "Find out whether the other refund was meant to settle this request.",
	},
	contract.SubscriptionChanged: {
		Cause: "The subscription renewed, changed or was resumed after the customer asked", Judgement: true,
		First: "Ask the customer whether they still want to cancel.",
	},
	contract.TargetNotFound: {
		Cause: "Stripe had no such charge or subscription", Setting: "STRIPE_API_KEY, STRIPE_ACCOUNT", Judgement: true, Instead: checkAccount,
	},
	contract.UnreadableRequest: {
		Cause: "The request could not be read", Judgement: true,
		Instead: "Tell Chargeless's support, and read the ticket to see what the customer asked for.",
	},

	contract.AmountNotRepresentable: {
		Cause:   "Stripe cannot refund exactly that amount in this currency",
		Instead: "Unless the charge's refunds show that it was done, refund a rounded amount by hand in Stripe's Dashboard. " + closeAfterwards,
	},
	contract.ConnectTransfer: {
		Cause: "The charge has a Connect transfer or fee, and nothing says who pays for the refund", Setting: "CONNECT_REFUNDS", First: "Decide who pays.",
	},
	contract.DailyLimit:     {Cause: "The refund was over the daily limit", Setting: "REFUND_DAILY_LIMIT"},
	contract.DisputeOpen:    {Cause: "An open dispute stopped Stripe from refunding the charge"},
	contract.NotExecuted:    {Cause: "It was not sent in time, or an operator resolved it as not executed", Setting: "SEND_WINDOW"},
	contract.PaymentPending: {Cause: "The payment had not completed"},
	contract.RefundFailed:   {Cause: "The refund failed at Stripe"},
	contract.RefundPending:  {Cause: "Another refund of the charge was pending or in doubt"},

	contract.Prepaid: {Cause: "The subscription is paid beyond its current period", Instead: "In Stripe's Dashboard, set it to end when the paid time does."},
	contract.SubscriptionPaused: {
		Cause:   "Stripe cannot cancel a paused subscription at the end of its period",
		Instead: "Cancel it at once by hand in Stripe's Dashboard. It has no paid time left.",
	},
	contract.ManagedBySchedule: {
		Cause: "A subscription schedule manages the subscription", Setting: "SCHEDULED_SUBSCRIPTIONS",
		Instead: "Cancel it by hand through its schedule in Stripe's Dashboard.",
	},
	contract.MixedIntervals: {Cause: "The items have different intervals, and Stripe would end all of them with the shortest", First: "Choose the end date."},
	contract.OpenInvoice:    {Cause: "An invoice was still to be collected", Setting: "OPEN_INVOICES", First: "Void or collect the invoice, if it is still open."},
	contract.UnbilledUsage: {
		Cause: "The subscription had usage or an invoice item that was not billed yet", Setting: "METERED_CANCEL", First: "Decide what becomes of the unbilled amount.",
	},
}

// Codes lists the codes that have advice of their own.
func Codes() []contract.Code { return slices.Sorted(maps.Keys(advice)) }

// AdviceOf is the advice for a record that was refused.
func AdviceOf(r idem.Record) Advice {
	if r.RefusedForPause() {
		return paused
	}
	return AdviceFor(r.Refusal.Code)
}

// AdviceFor has an answer for any code, a later release's too.
func AdviceFor(code contract.Code) Advice {
	if a, known := advice[code]; known {
		return a
	}
	if stripeCode, found := code.StripeCode(); found {
		return Advice{Cause: "Stripe turned it down: " + Words(stripeCode), First: "Read the request in Stripe's log."}
	}
	return Advice{Cause: Words(strings.TrimPrefix(string(code), "x_"))}
}
