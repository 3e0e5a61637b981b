package survey

import (
	"cmp"
	"slices"

	"stripe-provider/contract"
	"stripe-provider/internal/explain"
	"stripe-provider/mapping"
)

// The causes that are not a refusal's code, or that divide one.
const (
	codeGuest         = "guest"
	codeCustomerID    = "customer_id"
	codeUnreadable    = "unreadable"
	codeUnsupported   = "unsupported"
	codeConnect       = string(contract.ConnectTransfer)
	codeTransferGroup = "transfer_group"
	codeUndeclared    = "currency_not_declared"
	codeNoLimit       = "currency_without_limit"
	codeOverLimit     = string(contract.DailyLimit)
	codeReadFailed    = "read_failed"
)

// remedy is what can be done about a cause. Only a cause that is not a refusal's
// code has a reason of its own.
type remedy struct {
	code, reason     string
	only             Operation // if the remedy is for one operation
	setting, accepts string
	// apply makes the setting, unless the merchant has already chosen another value.
	apply func(*mapping.Options) (changed bool)
}

// Of two remedies for one setting, the earlier is suggested.
var remedies = []remedy{
	{
		code: codeGuest, reason: "The charge has no Stripe Customer, as with a guest in Checkout or a Payment Link.",
		setting: "GUEST_CHARGES=by_email",
		accepts: "The proof of identity goes to the email that the payer typed, and a guest who changes email and card has no refund history. " +
			"The API key needs Read on Checkout Sessions.",
		apply: func(o *mapping.Options) bool { return choose(&o.GuestCharges, true) && choose(&o.GuestsByEmail, true) },
	},
	{
		code:    codeConnect,
		setting: "CONNECT_REFUNDS=reverse_transfer",
		accepts: "The connected account pays for the refund, and you keep your fee. With reverse_transfer_and_fee you return the fee too. " +
			"With platform_pays nothing is taken back.",
		apply: func(o *mapping.Options) bool { return choose(&o.ConnectRefunds, mapping.ReverseTransfer, "refuse") },
	},
	{
		code: codeTransferGroup, reason: "The charge's transfer group holds a transfer, which a refund cannot reverse, or the API key may not read Transfers to find out.",
		setting: "CONNECT_REFUNDS=platform_pays",
		accepts: "No refund of any Connect charge reverses a transfer or a fee: you pay, and the connected accounts keep their money.",
		apply:   func(o *mapping.Options) bool { return choose(&o.ConnectRefunds, mapping.PlatformPays, "refuse") },
	},
	{
		code:    string(contract.ManagedBySchedule),
		setting: "SCHEDULED_SUBSCRIPTIONS=release", accepts: "The schedule's future phases are dropped, with any fixed term that they hold.",
		apply: func(o *mapping.Options) bool { return choose(&o.ReleaseSchedules, true) },
	},
	{
		code: string(contract.OpenInvoice), only: CancelAtOnce,
		reason:  "The customer has another open invoice, which Stripe may stop collecting when a subscription is cancelled at once.",
		setting: "OPEN_INVOICES=keep", accepts: "Stripe may stop collecting that invoice. After a cancellation at the period's end, it goes on collecting the subscription's own.",
	},
	{
		code:    string(contract.OpenInvoice),
		setting: "OPEN_INVOICES=void",
		accepts: "An overdue invoice is voided for good, and you give up that money. The customer keeps the rest of the period, if that is at most 31 days. The API key needs Write on Invoices. With keep, Stripe goes on collecting it.",
		apply:   func(o *mapping.Options) bool { return choose(&o.OpenInvoices, mapping.VoidOpenInvoices, "refuse") },
	},
	{
		code:    string(contract.UnbilledUsage),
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
		code:    codeOverLimit,
		setting: "REFUND_DAILY_LIMIT", accepts: "Raise it, and that much more can be refunded unattended each day.",
	},
	{code: codeCustomerID, reason: "The customer's id is one that the contract does not allow, or that could be taken for a guest's, as an imported customer's can be."},
	{code: codeUnsupported, reason: "Stripe's API cannot refund the buyer: a cash voucher, Interac, or a connected account's copy of a platform's charge."},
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

func remedyFor(operation Operation, code string) remedy {
	if i := slices.IndexFunc(remedies, func(e remedy) bool { return e.code == code && cmp.Or(e.only, operation) == operation }); i >= 0 {
		return remedies[i]
	}
	return remedy{}
}

func describe(t *trial, r result) Cause {
	e := remedyFor(t.operation, r.code)
	if code := contract.Code(r.code); e.reason == "" && slices.Contains(explain.Codes(), code) {
		e.reason = explain.AdviceFor(code).Cause + "."
	}
	return Cause{
		Operation: t.operation, Outcome: r.outcome, Code: r.code, Example: t.id,
		Reason: cmp.Or(e.reason, r.message), Setting: e.setting, Accepts: e.accepts,
	}
}

// applyRemedies changes options for the causes that the trials last met, and returns the lines that do the same.
func applyRemedies(options *mapping.Options, trials []*trial) (lines []string) {
	for _, e := range remedies {
		met := slices.ContainsFunc(trials, func(t *trial) bool { return remedyFor(t.operation, t.latest().code).setting == e.setting })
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
	return !retried && (code == codeNoLimit || slices.Contains(lines, remedyFor(t.operation, code).setting))
}
