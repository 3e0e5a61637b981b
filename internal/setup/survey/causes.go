package survey

import (
	"cmp"
	"slices"

	"stripe-provider/contract"
	"stripe-provider/mapping"
)

// The causes that are not a refusal's code, or that divide one.
const (
	codeGuest         = "guest"
	codeCustomerID    = "customer_id"
	codeUnreadable    = "unreadable"
	codeUnsupported   = "unsupported"
	codeConnect       = "x_connect_transfer"
	codeTransferGroup = "transfer_group"
	codeUndeclared    = "currency_not_declared"
	codeNoLimit       = "currency_without_limit"
	codeOverLimit     = "x_daily_limit"
	codeReadFailed    = "read_failed"
)

// explanation describes a cause for all the objects that it applies to. A cause
// that has none is described by its first refusal's message.
type explanation struct {
	code, reason     string
	setting, accepts string
	// apply makes the setting, unless the merchant has already chosen another value.
	apply func(*mapping.Options) (changed bool)
}

// Of two remedies for one setting, the earlier is suggested.
var explanations = []explanation{
	{
		code: codeGuest, reason: "The charge has no Stripe Customer, as with a guest in Checkout or a Payment Link.",
		setting: "GUEST_CHARGES=by_email",
		accepts: "The proof of identity goes to the email that the payer typed, and a guest who changes email and card has no refund history. " +
			"The key needs Read on Checkout Sessions.",
		apply: func(o *mapping.Options) bool { return choose(&o.GuestCharges, true) && choose(&o.GuestsByEmail, true) },
	},
	{
		code: codeConnect, reason: "The charge has a Connect transfer or an application fee, and nothing says who pays for the refund.",
		setting: "CONNECT_REFUNDS=reverse_transfer",
		accepts: "The connected account pays for the refund, and you keep your fee. With reverse_transfer_and_fee you return the fee too. " +
			"With platform_pays nothing is taken back.",
		apply: func(o *mapping.Options) bool { return choose(&o.ConnectRefunds, mapping.ReverseTransfer, "refuse") },
	},
	{
		code: codeTransferGroup, reason: "The charge's transfer group holds a transfer, which a refund cannot reverse, or the key may not read Transfers to find out.",
		setting: "CONNECT_REFUNDS=platform_pays",
		accepts: "No refund of any Connect charge reverses a transfer or a fee: you pay, and the connected accounts keep their money.",
		apply:   func(o *mapping.Options) bool { return choose(&o.ConnectRefunds, mapping.PlatformPays, "refuse") },
	},
	{
		code: "x_managed_by_schedule", reason: "A subscription schedule manages the subscription.",
		setting: "SCHEDULED_SUBSCRIPTIONS=release", accepts: "The schedule's future phases are dropped, with any fixed term that they hold.",
		apply: func(o *mapping.Options) bool { return choose(&o.ReleaseSchedules, true) },
	},
	{
		code: "x_open_invoice", reason: "An overdue invoice, or a renewal of the last hour, would still be collected after the customer cancelled.",
		setting: "OPEN_INVOICES=void",
		accepts: "An overdue invoice is voided for good, and you give up that money. The key needs Write on Invoices. With keep, Stripe goes on collecting it.",
		apply:   func(o *mapping.Options) bool { return choose(&o.OpenInvoices, mapping.VoidOpenInvoices, "refuse") },
	},
	{
		code: "x_unbilled_usage", reason: "The subscription has metered usage or a pending proration that is not billed yet.",
		setting: "METERED_CANCEL=invoice", accepts: "The customer gets a last invoice for it as they cancel. With forgive, it is dropped.",
		apply: func(o *mapping.Options) bool { return choose(&o.MeteredCancel, mapping.InvoiceUsage, "refuse") },
	},
	{
		code: codeUndeclared, reason: "CURRENCIES lacks the charge's currency.",
		setting: "CURRENCIES", accepts: "Add the currency, or unset it, and Chargeless may refund in that currency too.",
	},
	{
		code: codeNoLimit, reason: "The daily limit does not list the charge's currency.",
		setting: "REFUND_DAILY_LIMIT", accepts: "That much more can be refunded unattended each day.",
	},
	{
		code: codeOverLimit, reason: "The refund alone is over the daily limit of its currency.",
		setting: "REFUND_DAILY_LIMIT", accepts: "Raise it, and that much more can be refunded unattended each day.",
	},
	{code: codeCustomerID, reason: "The customer's id is one that the contract does not allow, as an imported customer's can be."},
	{code: codeUnsupported, reason: "Stripe's API cannot refund the buyer: a cash voucher, Interac, or a connected account's copy of a platform's charge."},
	{code: "x_already_credited", reason: "A credit note has already paid back some of the invoice, so a full refund would pay it twice."},
	{code: "x_dispute_open", reason: "An open dispute stops Stripe from refunding the charge."},
	{code: "x_refund_pending", reason: "Another refund of the charge is still pending."},
	{code: "x_mixed_intervals", reason: "The items have different intervals, so Stripe would end all of them with the shortest, and paid time would be lost."},
	{code: "x_amount_not_representable", reason: "Stripe cannot refund exactly this amount in this currency."},
	{code: string(contract.AlreadyRefunded), reason: "The charge is already refunded in full."},
}

// choose sets an option that is at its zero value or at another spelling of its default.
func choose[T comparable](option *T, value T, defaults ...T) bool {
	var zero T
	if *option != zero && !slices.Contains(defaults, *option) {
		return false
	}
	*option = value
	return true
}

func explain(code string) explanation {
	if i := slices.IndexFunc(explanations, func(e explanation) bool { return e.code == code }); i >= 0 {
		return explanations[i]
	}
	return explanation{}
}

func describe(t *trial, r result) Cause {
	e := explain(r.code)
	return Cause{
		Operation: t.operation, Outcome: r.outcome, Code: r.code, Example: t.id,
		Reason: cmp.Or(e.reason, r.message), Setting: e.setting, Accepts: e.accepts,
	}
}

// applyRemedies changes options for the causes that the trials last met, and returns the lines that do the same.
func applyRemedies(options *mapping.Options, trials []*trial) (lines []string) {
	for _, e := range explanations {
		met := slices.ContainsFunc(trials, func(t *trial) bool { return t.latest().code == e.code })
		if met && e.apply != nil && e.apply(options) {
			lines = append(lines, e.setting)
		}
	}
	return lines
}

// worthRetrying reports whether the suggested settings address the trial's last cause.
// Each cause is retried once, so that the rounds end.
func (t *trial) worthRetrying(lines []string) bool {
	code := t.latest().code
	retried := slices.ContainsFunc(t.results[:len(t.results)-1], func(r result) bool { return r.code == code })
	return !retried && (code == codeNoLimit || slices.Contains(lines, explain(code).setting))
}
