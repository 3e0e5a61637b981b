// Package mapping turns Stripe's objects and errors into the contract's values
// and outcomes, and a mutation into Stripe's parameters. It does no I/O.
// docs/mapping.md gives each field's source, and docs/refusals.md each refusal's cause.
package mapping

// Options are the merchant's choices. The zero value refuses wherever there is
// a choice.
type Options struct {
	OrderRefKeys []string // metadata keys that hold the order reference, best first
	// OrderRefInvoiceNumber makes the invoice's number the order reference of a
	// charge that has no other.
	OrderRefInvoiceNumber bool
	// OrderRefSources are where else to look for an order reference, best first.
	OrderRefSources []OrderSource
	ProductTypeKey  string // the metadata key that holds product_type
	// AttributeKeys are the metadata keys passed on as attributes. Each is text
	// unless it ends in ":number" or ":boolean".
	AttributeKeys []string
	PhoneRegion   string // for a number with no country code, of a customer with no address
	GuestCharges  bool   // whether a charge with no customer is served, as its own customer
	// GuestsByEmail, with GuestCharges, makes one customer of the guest charges
	// whose completed Checkout Sessions have the same email.
	GuestsByEmail bool

	ConnectRefunds ConnectRefunds
	MeteredCancel  MeteredCancel
	// ReleaseSchedules allows a period-end cancellation to release the
	// subscription's schedule, which drops its future phases.
	ReleaseSchedules bool
	OpenInvoices     OpenInvoices
	// CreditNotes gives each succeeded refund of an invoice its credit note.
	CreditNotes bool
}

// ConnectRefunds is who pays for refunding a charge with a transfer or a fee.
type ConnectRefunds string

// Any other value refuses such a refund.
const (
	ReverseTransfer       ConnectRefunds = "reverse_transfer"
	ReverseTransferAndFee ConnectRefunds = "reverse_transfer_and_fee"
	PlatformPays          ConnectRefunds = "platform_pays"
)

// MeteredCancel is what becomes of unbilled usage and pending prorations when a
// subscription is cancelled at once.
type MeteredCancel string

// Any other value refuses such a cancellation.
const (
	InvoiceUsage MeteredCancel = "invoice"
	ForgiveUsage MeteredCancel = "forgive"
)

// OpenInvoices is what becomes of an overdue invoice when its subscription is
// cancelled at the period's end.
type OpenInvoices string

// Any other value refuses such a cancellation.
const (
	VoidOpenInvoices OpenInvoices = "void"
	KeepOpenInvoices OpenInvoices = "keep"
)
