package stripesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	statusDraft         = "draft"
	statusOpen          = "open"
	statusPaid          = "paid"
	statusUncollectible = "uncollectible"
	statusVoid          = "void"

	reasonCreate = "subscription_create"
	reasonUpdate = "subscription_update"
	reasonCycle  = "subscription_cycle"
)

// Invoice describes an invoice. It needs a Subscription, a Customer or a Charge,
// and defaults to one paid now by a new charge.
type Invoice struct {
	ID           string
	Created      time.Time
	Customer     string
	Subscription string
	// Status is paid, draft, open, uncollectible or void.
	Status string
	// BillingReason defaults to subscription_cycle with a subscription, else to manual.
	BillingReason string
	// Amount and Currency default to the charge's, else to the subscription's.
	// With neither, Currency defaults to the customer's.
	Amount   int64
	Currency string
	Number   string
	// Charge is an existing charge, to be the latest attempt.
	Charge string
	// Free is a total of 0, and OutOfBand a payment outside Stripe. Neither has a charge.
	Free      bool
	OutOfBand bool
	// CreditApplied is the part of Amount that the customer's balance paid.
	CreditApplied int64
	// Tax is the part of Amount that is tax.
	Tax      int64
	Metadata map[string]string

	// AttemptCount defaults to 1 once Stripe would have tried to collect.
	AttemptCount int64
	// NextAttempt is when [Sim.RunBilling] retries an open invoice. It defaults to
	// three days from now, if Stripe would retry.
	NextAttempt time.Time
	// NoAutoAdvance stops Stripe from finalizing and collecting the invoice.
	NoAutoAdvance bool
	// DueDate makes an invoice that is sent to the customer, and never charged.
	DueDate time.Time
}

type invoice struct {
	record
	Invoice
	customer     *customer
	subscription *subscription
	charge       *charge
	creditNotes  timeline[*creditNote]
	lines        []periodLine
	items        timeline[*invoiceItem]

	finalized, paid, voided time.Time
	startingBalance         int64
	paidInPart              int64             // by payments that left it open
	subscriptionMetadata    map[string]string // as it was at finalization
}

// AddInvoice adds an invoice and returns its id. Only its charge emits an event.
func (s *Sim) AddInvoice(in Invoice) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main.addInvoice(in).id
}

// Invoice returns an invoice as it is now, with the id of its charge.
func (s *Sim) Invoice(id string) Invoice {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main.invoices.must(id).describe()
}

// Invoices returns a customer's invoices as they are now, oldest first.
func (s *Sim) Invoices(customerID string) []Invoice {
	s.mu.Lock()
	defer s.mu.Unlock()
	return describeAll(&s.main.customers.must(customerID).invoices, (*invoice).describe)
}

func (in *invoice) describe() Invoice {
	described := in.Invoice
	described.Metadata, described.NextAttempt = maps.Clone(in.Metadata), in.nextAttempt()
	return described
}

// AddRenewals adds n paid subscription_cycle invoices, a period apart, the last at
// the start of the current period. It returns the ids of their charges, oldest first.
//
// A subscription too young for that history is backdated to one period before it.
// One with a trial is redated so that the first of the n is the invoice that ended
// the trial. The subscription_create invoice is left to [Sim.AddInvoice].
func (s *Sim) AddRenewals(subscriptionID string, n int) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.main
	sub := a.subscriptions.must(subscriptionID)
	if n <= 0 {
		return nil
	}
	start := sub.plan().shift(sub.PeriodStart, -n)
	if !sub.TrialEnd.IsZero() && sub.TrialStart.IsZero() {
		sub.TrialEnd = sub.plan().shift(sub.PeriodStart, 1-n)
		start = sub.TrialEnd.Add(-defaultTrial)
	}
	if start.Before(sub.Created) {
		sub.Created, sub.created = start, start.Unix()
		a.subscriptions.markUnsorted()
		sub.customer.subscriptions.markUnsorted()
	}
	charges := make([]string, n)
	for i := range charges {
		charges[i] = a.addInvoice(Invoice{Subscription: sub.id, Created: sub.plan().shift(sub.PeriodStart, i+1-n)}).Charge
	}
	return charges
}

func (a *account) addInvoice(spec Invoice) *invoice {
	in := &invoice{Invoice: spec, subscription: a.subscriptions.optional(spec.Subscription)}
	attempt := a.charges.optional(spec.Charge)
	if attempt != nil {
		in.Created = cmp.Or(in.Created, attempt.Created)
		in.defaultTo(attempt.Customer, attempt.Amount+in.CreditApplied, attempt.Currency)
	}
	if sub := in.subscription; sub != nil {
		in.BillingReason = cmp.Or(in.BillingReason, reasonCycle)
		in.defaultTo(sub.Customer, sub.periodAmount(), sub.Currency)
		in.subscriptionMetadata = sub.Metadata
	} else {
		in.BillingReason = cmp.Or(in.BillingReason, "manual")
		in.defaultTo("", defaultAmount, cmp.Or(a.customers.must(in.Customer).Currency, defaultCurrency))
	}
	if in.Free {
		in.Amount = 0
	}
	in.customer = a.customers.must(in.Customer)
	in.Created = a.orNow(in.Created)
	in.Status = cmp.Or(in.Status, statusPaid)
	in.record = a.newRecord("in", in.ID, in.Created)
	in.ID = in.id
	in.Metadata, in.startingBalance = merged(nil, spec.Metadata), -in.CreditApplied
	a.fillCollection(in)

	a.invoices.insert(in)
	in.customer.invoices.add(in)
	if in.subscription != nil {
		in.subscription.invoices.add(in)
		in.lines = in.subscription.seededLines(in)
	}
	if attempt != nil {
		in.attach(attempt)
	} else if in.Status == statusPaid && in.amountDue() > 0 && !in.OutOfBand {
		a.chargeInvoice(in, "", in.Created)
	}
	return in
}

// fillCollection gives a new invoice the dates and attempts that its status implies.
func (a *account) fillCollection(in *invoice) {
	sub := in.subscription
	if sub != nil && (sub.ended() || sub.Status == statusIncomplete || sub.Status == statusUnpaid) {
		in.NoAutoAdvance = true
	}
	if in.Status == statusDraft {
		return
	}
	in.finalized = in.Created
	in.assignNumber()
	if sub != nil && sub.SendInvoice && in.DueDate.IsZero() {
		in.DueDate = in.Created.Add(paymentTerms)
	}
	if !in.sent() && !in.OutOfBand && in.amountDue() > 0 {
		in.AttemptCount = cmp.Or(in.AttemptCount, 1)
	}
	switch {
	case in.Status == statusPaid:
		in.paid = in.Created
	case in.Status == statusVoid:
		in.voided = in.Created
	case in.AttemptCount < maxAttempts:
		in.NextAttempt = cmp.Or(in.NextAttempt, a.clock().Add(retryInterval))
	}
}

func (in *invoice) assignNumber() {
	in.customer.invoiceNumber++
	in.Number = cmp.Or(in.Number, fmt.Sprintf("SIM%X-%04d", uint64(in.customer.seq), in.customer.invoiceNumber))
}

func (in *invoice) amountDue() int64 {
	credited, _ := in.credited()
	return max(in.Amount-in.CreditApplied-credited, 0)
}

func (in *invoice) amountRemaining() int64 {
	if in.Status == statusPaid {
		return 0
	}
	return in.amountDue() - in.paidInPart
}

// sent reports whether the customer is asked to pay, instead of being charged.
func (in *invoice) sent() bool {
	return !in.DueDate.IsZero() || (in.Status == statusDraft && in.subscription != nil && in.subscription.SendInvoice)
}

func (in *invoice) processing() bool { return in.charge != nil && in.charge.Status == statusPending }

// nextAttempt is when Stripe will charge an open invoice again, or zero for never.
func (in *invoice) nextAttempt() time.Time {
	if in.Status != statusOpen || in.NoAutoAdvance || in.sent() || in.processing() {
		return time.Time{}
	}
	return in.NextAttempt
}

// latestFinalized returns the invoice that decides a subscription's status, or nil.
func (s *subscription) latestFinalized() *invoice {
	for _, in := range slices.Backward(s.invoices.all()) {
		if in.Status != statusDraft && in.Status != statusVoid {
			return in
		}
	}
	return nil
}

func (in *invoice) defaultTo(customerID string, amount int64, currency string) {
	in.Customer, in.Amount, in.Currency = cmp.Or(in.Customer, customerID), cmp.Or(in.Amount, amount), cmp.Or(in.Currency, currency)
}

func (in *invoice) attach(c *charge) {
	in.charge, in.Charge = c, c.id
	c.invoice, c.Invoice = in, in.id
}

func (in *invoice) chargeDescription() string {
	switch {
	case in.subscription == nil:
		return "Payment for Invoice"
	case in.BillingReason == reasonCreate:
		return "Subscription creation"
	default:
		return "Subscription update"
	}
}

// periodAmount bills every price as a flat one: tiers and usage are not worked out.
func (s *subscription) periodAmount() (total int64) {
	for _, i := range s.items {
		total += i.amount()
	}
	return total
}

func (i *item) amount() int64 {
	unit := max(i.price.DivideBy, 1)
	return i.price.Amount * ((i.quantity + unit - 1) / unit)
}
