package stripesim

import (
	"fmt"
	"time"
)

// FinalizeInvoice finalizes a draft now, and does not try to collect it yet.
// [Sim.RunBilling] makes the first attempt an hour later.
func (s *Sim) FinalizeInvoice(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.finalizeEarly(s.main.invoiceIn(statusDraft, id))
}

// PayInvoice pays what is owed on an open invoice now, as the customer does on its
// page, and returns the charge's id.
func (s *Sim) PayInvoice(id string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	in := s.main.invoiceIn(statusOpen, id)
	s.main.chargeInvoice(in, statusSucceeded, s.main.clock())
	s.main.markPaid(in, s.main.clock())
	return in.Charge
}

// PayInvoicePart pays an amount of an open invoice by a charge of its own, and
// returns the charge's id. The invoice stays open while something is owed.
func (s *Sim) PayInvoicePart(id string, amount int64) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	in := s.main.invoiceIn(statusOpen, id)
	payment := s.main.addCharge(Charge{Customer: in.Customer, Amount: amount, Currency: in.Currency})
	mustSucceed(s.main.applyPart(in, payment))
	return payment.id
}

// VoidInvoice voids an invoice as staff do in the Dashboard. It panics if Stripe would refuse.
func (s *Sim) VoidInvoice(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	mustSucceed(s.main.voidIfAllowed(s.main.invoices.must(id)))
}

func (a *account) invoiceIn(status, id string) *invoice {
	in := a.invoices.must(id)
	if in.Status != status {
		panic(fmt.Sprintf("stripesim: invoice %q is %s, not %s", id, in.Status, status))
	}
	return in
}

func (a *account) finalizeEarly(in *invoice) { a.finalize(in, a.clock(), a.clock().Add(draftLifetime)) }

// updateInvoice applies change, and emits invoice.updated and then the named events.
func (a *account) updateInvoice(in *invoice, at time.Time, change func(), events ...string) {
	before := in.wire(nil)
	change()
	emit(a, "invoice.updated", in, at, before)
	for _, name := range events {
		emit(a, name, in, at, nil)
	}
}

// applyPart counts a payment that was made apart from an invoice towards it.
func (a *account) applyPart(in *invoice, payment *charge) *Error {
	if in.Status != statusOpen || payment.Status != statusSucceeded || payment.invoice != nil || payment.Amount > in.amountRemaining() {
		return invalid("", "payment_intent", "The payment cannot be applied to invoice %s.", in.id)
	}
	in.attach(payment)
	a.updateInvoice(in, a.clock(), func() { in.paidInPart += payment.Amount })
	if in.amountRemaining() == 0 {
		a.markPaid(in, a.clock())
	}
	return nil
}
