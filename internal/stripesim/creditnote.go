package stripesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// CreditNote describes a credit note. On an open invoice it needs only an Amount,
// by which it lowers what is due. On a paid one it needs one or more of Refund,
// RefundAmount, CreditAmount and OutOfBandAmount, and Amount defaults to their sum.
// After [Sim.PayInvoicePart] an Amount above what is still owed makes a mixed one,
// and those four must add up to the excess.
type CreditNote struct {
	ID      string
	Created time.Time
	Invoice string
	Amount  int64
	// Refund links an existing refund, and RefundAmount makes a new one.
	// [Sim.CreditNotes] fills in both.
	Refund       string
	RefundAmount int64
	// CreditAmount goes to the customer's balance.
	CreditAmount int64
	// OutOfBandAmount was paid back outside Stripe.
	OutOfBandAmount int64
	Memo            string
	Reason          string
	Metadata        map[string]string

	// Voided is filled in by [Sim.CreditNotes].
	Voided bool
	// These record the call that made the credit note, if the API did.
	IdempotencyKey string
	EmailType      string
}

type creditNote struct {
	record
	CreditNote
	invoice    *invoice
	refund     *refund
	number     string
	prePayment int64 // the part of Amount that lowered what was owed
	voided     time.Time
}

// AddCreditNote adds a credit note as staff do in the Dashboard, and returns its
// id. It panics on one that Stripe would refuse.
func (s *Sim) AddCreditNote(spec CreditNote) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if linked := s.main.refunds.optional(spec.Refund); spec.Amount == 0 {
		spec.Amount = spec.RefundAmount + spec.CreditAmount + spec.OutOfBandAmount
		if linked != nil {
			spec.Amount += linked.Amount
		}
	}
	note, err := s.main.addCreditNote(spec)
	mustSucceed(err)
	return note.id
}

// VoidCreditNote voids a credit note. It panics unless the invoice is open, since
// Stripe voids no other.
func (s *Sim) VoidCreditNote(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	mustSucceed(s.main.voidNote(s.main.creditNotes.must(id)))
}

// CreditNotes returns an invoice's credit notes, oldest first, voided ones included.
func (s *Sim) CreditNotes(invoiceID string) []CreditNote {
	s.mu.Lock()
	defer s.mu.Unlock()
	return describeAll(&s.main.invoices.must(invoiceID).creditNotes, func(note *creditNote) CreditNote {
		described := note.CreditNote
		described.Metadata = maps.Clone(note.Metadata)
		return described
	})
}

func (a *account) addCreditNote(spec CreditNote) (*creditNote, *Error) {
	in, err := a.invoices.named("invoice", spec.Invoice)
	if err != nil {
		return nil, err
	}
	linked, err := a.refunds.named("refund", spec.Refund)
	if err != nil {
		return nil, err
	}
	note := &creditNote{CreditNote: spec, invoice: in, refund: linked, prePayment: min(spec.Amount, in.amountRemaining())}
	if err := cmp.Or(note.checkLink(), note.checkAmounts()); err != nil {
		return nil, err
	}
	note.Created, note.Metadata = a.orNow(spec.Created), merged(nil, spec.Metadata)
	if spec.RefundAmount > 0 {
		if note.refund, err = a.refundPayment(in.charge, Refund{Amount: spec.RefundAmount, Created: note.Created}, ""); err != nil {
			return nil, err
		}
	}
	if note.refund != nil {
		note.Refund, note.RefundAmount = note.refund.id, note.refund.Amount
	}
	note.record = a.newRecord("cn", spec.ID, note.Created)
	note.ID, note.number = note.id, fmt.Sprintf("%s-CN-%02d", in.Number, len(in.creditNotes.items)+1)
	a.creditNotes.insert(note)
	emit(a, "credit_note.created", note, note.Created, nil)
	a.updateInvoice(in, note.Created, func() { in.creditNotes.add(note) })
	a.addToBalance(in.customer, -note.CreditAmount, note.Created)
	if note.prePayment > 0 && in.amountRemaining() == 0 {
		a.markPaid(in, note.Created)
	}
	return note, nil
}

// checkLink applies the rules for the refund of a new credit note.
func (n *creditNote) checkLink() *Error {
	switch r := n.refund; {
	case n.RefundAmount > 0 && r != nil:
		return &Error{Code: "parameters_exclusive", Message: "You may only specify one of these parameters: refund, refund_amount.", early: true}
	case n.RefundAmount > 0 && n.invoice.charge == nil:
		return invalid("", "refund_amount", "Invoice %s has no charge to refund.", n.invoice.id)
	case r == nil:
		return nil
	case r.charge != n.invoice.charge:
		return invalid("", "refund", "Refund %s is not of the charge of invoice %s.", r.id, n.invoice.id)
	case failedOrCanceled(r.Status):
		return invalid("", "refund", "Refund %s cannot be linked because its status is %s.", r.id, r.Status)
	case slices.ContainsFunc(n.invoice.creditNotes.items, func(other *creditNote) bool { return other.refund == r }):
		return invalid("", "refund", "Refund %s is already linked to a credit note.", r.id)
	default:
		return nil
	}
}

// checkAmounts applies the rules for the amounts of a new credit note. Refunds
// without a credit note do not count towards its limit.
func (n *creditNote) checkAmounts() *Error {
	in := n.invoice
	parts := n.RefundAmount + n.CreditAmount + n.OutOfBandAmount
	if n.refund != nil {
		parts += n.refund.Amount
	}
	before, after := in.credited()
	limit := in.Amount - before - after
	if in.Status != statusPaid {
		limit = in.amountRemaining() + in.paidInPart - after
	}
	switch {
	case in.Status == statusDraft || in.Status == statusVoid:
		return invalid("", "invoice", "You cannot issue a credit note for an invoice whose status is %s.", in.Status)
	case n.Amount < 1 || n.Amount > limit:
		return invalid("", "amount", "The credit note amount (%d) must be positive, and at most what is left to credit on the invoice (%d).", n.Amount, limit)
	case parts != n.postPayment():
		return invalid("", "", "The sum of the refund, credit and out of band amounts (%d) must equal the post-payment amount (%d).", parts, n.postPayment())
	default:
		return nil
	}
}

func (n *creditNote) postPayment() int64 { return n.Amount - n.prePayment }

// credited returns the totals of the credit notes issued before and after payment.
// A credit note goes on counting when its refund fails.
func (in *invoice) credited() (before, after int64) {
	for _, note := range in.creditNotes.items {
		if !note.Voided {
			before, after = before+note.prePayment, after+note.postPayment()
		}
	}
	return before, after
}

func (a *account) createCreditNote(c *call) action {
	c.require("invoice", "amount")
	spec := CreditNote{
		Invoice:   c.text("invoice"),
		Refund:    c.text("refund"),
		Memo:      c.text("memo"),
		Reason:    c.enum("reason", "duplicate", "fraudulent", "order_change", "product_unsatisfactory"),
		EmailType: cmp.Or(c.enum("email_type", "credit_note", "none"), "credit_note"),
		Metadata:  c.metadata(),
	}
	spec.Amount, _ = c.integer("amount", 1)
	spec.RefundAmount, _ = c.integer("refund_amount", 0)
	spec.CreditAmount, _ = c.integer("credit_amount", 0)
	spec.OutOfBandAmount, _ = c.integer("out_of_band_amount", 0)
	return func() (object, *Error) {
		spec.IdempotencyKey = a.cause.key()
		note, err := a.addCreditNote(spec)
		if err != nil {
			return nil, err
		}
		return note.wire(c.expand), nil
	}
}

func (a *account) voidCreditNote(c *call) action { return a.creditNotes.with(c, a.voidNote) }

func (a *account) voidNote(note *creditNote) *Error {
	if note.Voided || note.invoice.Status != statusOpen {
		return invalid("", "", "Only an issued credit note of an open invoice can be voided.")
	}
	a.updateInvoice(note.invoice, a.clock(), func() { note.Voided, note.voided = true, a.clock() })
	emit(a, "credit_note.voided", note, a.clock(), nil)
	return nil
}

func (a *account) listCreditNotes(c *call) action {
	q, customerID, invoiceID := c.listQuery(), c.text("customer"), c.text("invoice")
	return func() (object, *Error) {
		owner, err := a.customers.named("customer", customerID)
		if err != nil {
			return nil, err
		}
		in, err := a.invoices.named("invoice", invoiceID)
		if err != nil {
			return nil, err
		}
		source := &a.creditNotes.timeline
		if in != nil {
			source = &in.creditNotes
		}
		return a.creditNotes.list(q, func(n *creditNote) bool { return owner == nil || n.invoice.customer == owner }, source)
	}
}

type wireCreditNote struct {
	wireHeader
	wireMoney
	Customer                   expandable        `json:"customer"`
	CustomerBalanceTransaction *string           `json:"customer_balance_transaction"`
	Invoice                    expandable        `json:"invoice"`
	Livemode                   bool              `json:"livemode"`
	Memo                       *string           `json:"memo"`
	Metadata                   map[string]string `json:"metadata"`
	Number                     string            `json:"number"`
	OutOfBandAmount            *int64            `json:"out_of_band_amount"`
	PostPaymentAmount          int64             `json:"post_payment_amount"`
	PrePaymentAmount           int64             `json:"pre_payment_amount"`
	Reason                     *string           `json:"reason"`
	Refund                     expandable        `json:"refund"`
	Status                     string            `json:"status"`
	Subtotal                   int64             `json:"subtotal"`
	Total                      int64             `json:"total"`
	Type                       string            `json:"type"`
	VoidedAt                   *int64            `json:"voided_at"`
}

func (n *creditNote) wire(e expansion) object {
	w := wireCreditNote{
		wireHeader:        n.header(kindCreditNote),
		wireMoney:         wireMoney{n.Amount, n.invoice.Currency},
		Customer:          link(n.invoice.customer, e, "customer"),
		Invoice:           link(n.invoice, e, "invoice"),
		Livemode:          n.live,
		Memo:              orNull(n.Memo),
		Metadata:          n.Metadata,
		Number:            n.number,
		OutOfBandAmount:   orNull(n.OutOfBandAmount),
		PostPaymentAmount: n.postPayment(),
		PrePaymentAmount:  n.prePayment,
		Reason:            orNull(n.Reason),
		Refund:            link(n.refund, e, "refund"),
		Status:            "issued",
		Subtotal:          n.Amount,
		Total:             n.Amount,
		Type:              "mixed",
		VoidedAt:          unixOrNull(n.voided),
	}
	if n.CreditAmount > 0 {
		w.CustomerBalanceTransaction = new(n.relatedID("cbtxn"))
	}
	switch n.prePayment {
	case 0:
		w.Type = "post_payment"
	case n.Amount:
		w.Type = "pre_payment"
	}
	if n.Voided {
		w.Status = statusVoid
	}
	return w
}
