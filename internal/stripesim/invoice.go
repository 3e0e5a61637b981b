package stripesim

import (
	"cmp"
	"fmt"
	"time"
)

const (
	statusDraft = "draft"
	statusOpen  = "open"
	statusPaid  = "paid"

	reasonCreate = "subscription_create"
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
	Amount   int64
	Currency string
	Number   string
	// Charge is an existing charge, to be the latest attempt.
	Charge string
	// Free is a total of 0, and OutOfBand a payment outside Stripe. Neither has a charge.
	Free      bool
	OutOfBand bool
}

type invoice struct {
	record
	Invoice
	customer     *customer
	subscription *subscription
	charge       *charge
}

// AddInvoice adds an invoice and returns its id.
func (s *Sim) AddInvoice(in Invoice) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main.addInvoice(in).id
}

// Invoice returns an invoice as it is now, with the id of its charge.
func (s *Sim) Invoice(id string) Invoice {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main.invoices.must(id).Invoice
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
	if !sub.TrialEnd.IsZero() {
		sub.TrialEnd = sub.plan().shift(sub.PeriodStart, 1-n)
		start = sub.TrialEnd.Add(-defaultTrial)
	}
	if start.Before(sub.Created) {
		sub.Created, sub.created = start, start.Unix()
		a.subscriptions.unsort()
		sub.customer.subscriptions.unsort()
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
		in.defaultTo(attempt.Customer, attempt.Amount, attempt.Currency)
	}
	if sub := in.subscription; sub != nil {
		in.BillingReason = cmp.Or(in.BillingReason, reasonCycle)
		in.defaultTo(sub.Customer, sub.periodAmount(), sub.Currency)
	} else {
		in.BillingReason = cmp.Or(in.BillingReason, "manual")
		in.defaultTo("", defaultAmount, defaultCurrency)
	}
	if in.Free {
		in.Amount = 0
	}
	in.customer = a.customers.must(in.Customer)
	in.Created = a.orNow(in.Created)
	in.Status = cmp.Or(in.Status, statusPaid)
	in.record = a.newRecord("in", in.ID, in.Created)
	in.ID = in.id
	if in.Status != statusDraft {
		in.Number = cmp.Or(in.Number, fmt.Sprintf("SIM%X-%04d", uint64(in.customer.seq), len(in.customer.invoices.items)+1))
	}

	a.invoices.insert(in)
	in.customer.invoices.add(in)
	if in.subscription != nil {
		in.subscription.invoices.add(in)
	}
	if attempt != nil {
		in.attach(attempt)
	} else if in.Status == statusPaid && in.Amount > 0 && !in.OutOfBand {
		payment := testCards[in.customer.defaultMethod]
		payment.Invoice, payment.Created, payment.Description = in.id, in.Created, in.chargeDescription()
		a.addCharge(payment)
	}
	return in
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
		unit := max(i.price.DivideBy, 1)
		total += i.price.Amount * ((i.quantity + unit - 1) / unit)
	}
	return total
}

func (a *account) listInvoices(c *call) action {
	q, customerID, subscriptionID := c.listQuery(), c.text("customer"), c.text("subscription")
	status := c.enum("status", statusDraft, statusOpen, statusPaid, "uncollectible", "void")
	return func() (object, *Error) {
		owner, err := a.customers.named("customer", customerID)
		if err != nil {
			return nil, err
		}
		sub, err := a.subscriptions.named("subscription", subscriptionID)
		if err != nil {
			return nil, err
		}
		source := &a.invoices.timeline
		if sub != nil {
			source = &sub.invoices
		} else if owner != nil {
			source = &owner.invoices
		}
		return a.invoices.list(q, func(in *invoice) bool {
			return (owner == nil || in.customer == owner) && (status == "" || in.Status == status)
		}, source)
	}
}

type wireInvoice struct {
	wireHeader
	AmountDue         int64           `json:"amount_due"`
	AmountPaid        int64           `json:"amount_paid"`
	AmountRemaining   int64           `json:"amount_remaining"`
	BillingReason     string          `json:"billing_reason"`
	Charge            expandable      `json:"charge"`
	Currency          string          `json:"currency"`
	Customer          expandable      `json:"customer"`
	Lines             *wireList       `json:"lines"`
	Livemode          bool            `json:"livemode"`
	Metadata          struct{}        `json:"metadata"`
	Number            *string         `json:"number"`
	Paid              bool            `json:"paid"`
	PaidOutOfBand     bool            `json:"paid_out_of_band"`
	PaymentIntent     expandable      `json:"payment_intent"`
	PeriodEnd         int64           `json:"period_end"`
	PeriodStart       int64           `json:"period_start"`
	Status            string          `json:"status"`
	StatusTransitions wireTransitions `json:"status_transitions"`
	Subscription      expandable      `json:"subscription"`
	Total             int64           `json:"total"`
}

type wireTransitions struct {
	FinalizedAt *int64 `json:"finalized_at"`
	PaidAt      *int64 `json:"paid_at"`
}

type wireLine struct {
	ID     string `json:"id"`
	Object string `json:"object"`
	wireMoney
	Period       wirePeriod `json:"period"`
	Price        object     `json:"price"`
	Subscription *string    `json:"subscription"`
	Type         string     `json:"type"`
}

func (in *invoice) wire(e expansion) object {
	w := wireInvoice{
		wireHeader:      in.header(kindInvoice),
		AmountDue:       in.Amount,
		AmountRemaining: in.Amount,
		BillingReason:   in.BillingReason,
		Charge:          link(in.charge, e, "charge"),
		Currency:        in.Currency,
		Customer:        link(in.customer, e, "customer"),
		Lines:           embeddedList("/v1/invoices/"+in.id+"/lines", []object{in.wireLine()}, 1),
		Livemode:        in.live,
		Number:          orNull(in.Number),
		PaidOutOfBand:   in.OutOfBand,
		PeriodEnd:       in.created,
		PeriodStart:     in.created,
		Status:          in.Status,
		Subscription:    link(in.subscription, e, "subscription"),
		Total:           in.Amount,
	}
	if in.Status != statusDraft {
		w.StatusTransitions.FinalizedAt = new(in.created)
	}
	if in.Status == statusPaid {
		w.Paid, w.AmountPaid, w.AmountRemaining, w.StatusTransitions.PaidAt = true, in.Amount, 0, new(in.created)
	}
	if in.charge != nil {
		w.PaymentIntent = link(in.charge.intent, e, "payment_intent")
	}
	// A renewal's own period is the one just ended; its line has the one paid for.
	if sub := in.subscription; sub != nil && in.BillingReason == reasonCycle {
		w.PeriodStart = max(sub.created, sub.plan().shift(in.Created, -1).Unix())
		w.PeriodStart = min(w.PeriodStart, in.created)
	}
	return w
}

func (in *invoice) wireLine() wireLine {
	line := wireLine{
		ID:        in.relatedID("il"),
		Object:    "line_item",
		wireMoney: wireMoney{in.Amount, in.Currency},
		Period:    wirePeriod{in.created, in.created},
		Type:      "invoiceitem",
	}
	if sub := in.subscription; sub != nil {
		line.Period.End = sub.plan().shift(in.Created, 1).Unix()
		line.Price, line.Subscription, line.Type = sub.plan().wire(nil), new(sub.id), "subscription"
	}
	return line
}
