package mapping

import (
	"net/http"
	"slices"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
)

// RefundFacts is what a refund is decided on. The charge is read with its
// customer and its invoice expanded.
type RefundFacts struct {
	Payment
	// CreditNotes are the invoice's. They are nil if they could not be read.
	CreditNotes []*stripe.CreditNote
	// EmptyTransferGroup means that the charge's transfer group is known to hold
	// no transfer, and so is only a label.
	EmptyTransferGroup bool
	// InvoiceItems are the customer's from about the time of PaidPeriod. ItemsDenied
	// means that the API key may not read them.
	InvoiceItems []*stripe.InvoiceItem
	ItemsDenied  bool
	// LookBackFrom is the time since which Chargeless may not have seen a change.
	LookBackFrom, Now time.Time
	Retry             *Retry
}

// CheckRefund is where a refund is refused, or its request to Stripe is built. A
// state refusal is only for a lasting fact: anything that may pass is a guard.
func (o Options) CheckRefund(f RefundFacts, key string, request contract.Mutation) Precheck {
	var p Precheck
	c := f.Charge
	p.checkCharge(f.Payment, request.Amount)
	p.checkOtherRefunds(f, request.Amount)
	p.checkCustomer(c.Customer)
	amount, exact := stripeAmount(request.Amount)
	p.refuseIf(!exact, contract.AmountNotRepresentable,
		"Stripe cannot refund exactly "+FormatMoney(request.Amount)+", and it will not be rounded. Refund a rounded amount by hand.")

	params := &stripe.RefundParams{
		Charge:   &c.ID,
		Amount:   &amount,
		Reason:   stripe.String(string(stripe.RefundReasonRequestedByCustomer)),
		Metadata: stampMetadata(key, request),
	}
	// Never Stripe's "fraudulent", which puts the card on the block list.
	if request.Reason == string(stripe.RefundReasonDuplicate) {
		params.Reason = &request.Reason
	}
	p.checkConnect(o.ConnectRefunds, f, params)
	p.checkPaidAnotherWay(f, request.Amount)
	p.Writes = []Write{newWrite(http.MethodPost, "/v1/refunds", key, params)}
	if o.CreditNotes && c.Invoice != nil {
		p.FollowUps = []string{c.Invoice.ID}
	}
	return p
}

func (p *Precheck) checkCharge(payment Payment, asked contract.Money) {
	c := payment.Charge
	blocking := func(d *stripe.Dispute) bool { return !d.IsChargeRefundable }
	lost := func(d *stripe.Dispute) bool { return blocking(d) && d.Status == stripe.DisputeStatusLost }
	p.refuseIf(isoCode(c.Currency) != asked.Currency, contract.CurrencyMismatch, "This charge is in "+isoCode(c.Currency)+".")
	p.refuseIf(state(c) == contract.StateFailed, contract.NotRefundable, "This charge was not paid: it failed, or its authorisation was released.")
	p.refuseIf(!methodOf(c).refundable(), contract.NotRefundable, "Stripe's API cannot refund this payment method to the buyer.")
	p.refuseIf(slices.ContainsFunc(payment.Disputes, lost), contract.NotRefundable, "This charge was charged back.")
	// Refunding any part of an uncaptured charge would release the whole hold.
	p.refuseIf(state(c) == contract.StatePending, contract.PaymentPending,
		"This charge is still processing, or is only authorised. Refund it once it is paid, or cancel the payment in Stripe.")
	// Any dispute says that a charge with nothing left is not refundable.
	disputed := c.Disputed && (len(payment.Disputes) == 0 || slices.ContainsFunc(payment.Disputes, blocking))
	p.refuseIf(disputed && payment.remainder() > 0 && !slices.ContainsFunc(payment.Disputes, lost), contract.DisputeOpen,
		"This charge has a dispute that stops Stripe from refunding it for now. Accept or answer the dispute in Stripe.")
}

// checkOtherRefunds is about all that the customer has had back, or may yet.
func (p *Precheck) checkOtherRefunds(f RefundFacts, asked contract.Money) {
	var pending int64
	var unseen bool // by Chargeless, whose reads list no pending refund
	for _, r := range f.realRefunds() {
		if refundStatus(r) == contract.StatusPending {
			pending += r.Amount
			unseen = unseen || refundKey(r) == "" || f.Now.Sub(time.Unix(r.Created, 0)) > contract.PollingPeriod
		}
	}
	fits := func(amount int64) bool { return fits(asked, amount) }
	left, credit := f.remainder(), f.noteCredit()

	p.refuseIf(f.Retry != nil && f.refundedByHandSince(f.Retry.ReceivedAt), contract.RefundedMeanwhile,
		"Someone refunded this charge in Stripe while this request was waiting. Check whether the customer is still owed anything.")
	p.refuseIf(unseen, contract.RefundPending,
		"A refund that Chargeless cannot see is still pending on this charge. Wait until it settles, then check what is still owed.")
	p.refuseIf(!fits(left) && fits(left+pending), contract.RefundPending,
		"This amount fits only if a pending refund of this charge fails. Wait until it settles, then check what is still owed.")
	p.refuseIf(left+pending <= 0, contract.AlreadyRefunded, "Nothing is left to refund on this charge.")
	p.refuseIf(!fits(left+pending), contract.AmountExceedsRefundable, "Only "+FormatMoney(inMinorUnits(left, asked.Currency))+" is left to refund on this charge.")
	p.refuseIfCredited("A credit note", credit, left, asked)
}

// checkPaidAnotherWay comes last, so that it stops only what would otherwise be sent.
func (p *Precheck) checkPaidAnotherWay(f RefundFacts, asked contract.Money) {
	failed := slices.ContainsFunc(f.realRefunds(), func(r *stripe.Refund) bool { return refundStatus(r) == contract.StatusFailed })
	p.refuseIf(f.refundedByHandSince(f.LookBackFrom), contract.RefundedMeanwhile,
		"Someone refunded this charge in Stripe, and Chargeless may have decided before that. Check whether the customer is still owed anything.")
	p.refuseIf(failed, contract.EarlierRefundFailed,
		"An earlier refund of this charge failed or was canceled. Someone may be paying the customer another way: find out before you refund by hand.")
	p.refuseIfCredited("A change of plan", f.prorationCredit(), f.remainder()-f.noteCredit(), asked)
	p.refuseIf(f.ItemsDenied, contract.AlreadyCredited, "A change of plan may have given some of this charge back. "+lacksItems)
}

func (p *Precheck) refuseIfCredited(source string, credit, left int64, asked contract.Money) {
	p.refuseIf(credit > 0 && !fits(asked, left-credit), contract.AlreadyCredited,
		source+" has already given back "+FormatMoney(inMinorUnits(credit, asked.Currency))+" of this charge's invoice, which leaves "+
			FormatMoney(inMinorUnits(left-credit, asked.Currency))+". To refund more, take that credit back first, then refund by hand.")
}

// inMinorUnits rounds one of Stripe's amounts down, and never below 0.
func inMinorUnits(amount int64, currency string) contract.Money {
	u := unitOf(currency)
	return contract.Money{AmountMinor: max(amount, 0) / u.stripe * u.iso, Currency: currency}
}

func fits(asked contract.Money, left int64) bool {
	return asked.AmountMinor <= inMinorUnits(left, asked.Currency).AmountMinor
}

// refundedByHandSince reports whether a refund without our stamp was made since a
// time, and has not failed.
func (f RefundFacts) refundedByHandSince(from time.Time) bool {
	return slices.ContainsFunc(f.realRefunds(), func(r *stripe.Refund) bool {
		return refundKey(r) == "" && refundStatus(r) != contract.StatusFailed && inLookBack(r.Created, from)
	})
}

// InSeparateTransferGroup reports whether transfers that a refund cannot reverse
// may have been made for c.
func InSeparateTransferGroup(c *stripe.Charge) bool {
	return c.TransferGroup != "" && c.Transfer == nil && c.TransferData == nil
}

// checkConnect sets only the flags that apply: Stripe rejects the others.
func (p *Precheck) checkConnect(choice ConnectRefunds, f RefundFacts, params *stripe.RefundParams) {
	if choice == PlatformPays {
		return
	}
	c := f.Charge
	transfer := c.Transfer != nil || c.TransferData != nil
	fee := c.ApplicationFee != nil || c.ApplicationFeeAmount > 0
	p.refuseIf(InSeparateTransferGroup(c) && !f.EmptyTransferGroup, contract.ConnectTransfer,
		"This charge's transfer group may hold transfers, which a refund cannot reverse. Refund it by hand, or set CONNECT_REFUNDS=platform_pays.")
	p.refuseIf((transfer || fee) && choice != ReverseTransfer && choice != ReverseTransferAndFee, contract.ConnectTransfer,
		"This charge has a Connect transfer or fee. Refund it by hand, or set CONNECT_REFUNDS to say who pays.")
	if transfer {
		params.ReverseTransfer = new(true)
	}
	if fee && choice == ReverseTransferAndFee {
		params.RefundApplicationFee = new(true)
	}
}
