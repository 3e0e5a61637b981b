package stripesim

import (
	"cmp"
	"fmt"
	"maps"
	"time"
)

// Statuses that charges and refunds share.
const (
	statusSucceeded = "succeeded"
	statusPending   = "pending"
	statusFailed    = "failed"
)

const (
	defaultAmount   = 4999
	defaultCurrency = "usd"
)

// Capture says what became of a successful charge's authorisation.
type Capture int

// The last three were never captured.
const (
	Captured   Capture = iota
	Uncaptured         // the hold stands
	Released           // the merchant cancelled the hold
	Expired            // the hold ran out
)

// Money is an amount in Stripe's unit for the currency.
type Money struct {
	Amount   int64
	Currency string
}

// Charge describes a charge. The zero value is a guest's payment of 49.99 USD by
// Visa 4242, made and captured now under a PaymentIntent.
type Charge struct {
	ID       string
	Created  time.Time
	Customer string // empty for a guest
	Invoice  string // makes the charge that invoice's latest attempt
	Amount   int64
	Currency string
	// Status is succeeded, pending or failed.
	Status      string
	FailureCode string // default card_declined

	// Method is the type in payment_method_details: card, card_present,
	// interac_present, link, us_bank_account, sepa_debit, oxxo and so on.
	// stripe_account is a connected account's copy of a destination charge.
	Method string
	// Brand link is a Link payment shown as a card, whose Last4 is 0000.
	Brand string
	// Last4 is the card's or the bank account's. As with Stripe's test cards, a
	// refund to 7726 starts pending and one to 5126 fails; see [Sim.RunLate].
	Last4  string
	Wallet string // such as apple_pay; its device number ends in 9999
	// Fingerprint identifies a card number. By default a customer's charges with
	// the same Last4 share one, and each guest charge has its own.
	Fingerprint string

	Capture Capture
	// AmountCaptured makes a partial capture when it is below Amount.
	AmountCaptured int64
	// NoReleaseRefund gives a partial capture or a released hold the shape of API
	// 2025-03-31 and later, without a Refund object for the released part.
	NoReleaseRefund bool
	// Legacy makes a charge with no PaymentIntent.
	Legacy bool

	Description  string
	BillingEmail string
	BillingName  string
	BillingPhone string
	ReceiptEmail string
	// ReceiptNumber is empty until a receipt is sent; see [Sim.SendReceipt].
	ReceiptNumber  string
	Metadata       map[string]string
	IntentMetadata map[string]string

	// Transfer makes a destination charge.
	Transfer       bool
	ApplicationFee int64
	// TransferGroup ties the charge to transfers that are made separately.
	TransferGroup string
	// Settlement is what reached the balance, when in another currency.
	Settlement Money
	// Presentment is what the buyer saw under Adaptive Pricing.
	Presentment Money
	// NoBalanceTransaction is a charge whose asynchronous capture has not reached the balance yet.
	NoBalanceTransaction bool

	// RefundStatus is the first value of [Sim.SetNextRefundStatus].
	RefundStatus string

	// PaymentIntent defaults to a new one. That of an earlier charge makes this
	// charge its next attempt.
	PaymentIntent string
	// AmountRefunded is filled in by [Sim.Charge].
	AmountRefunded int64
}

type charge struct {
	record
	Charge
	customer    *customer
	invoice     *invoice
	intent      *intent
	transaction *transaction
	refunds     timeline[*refund]
	disputes    timeline[*dispute]
	// released is the part of AmountRefunded that was never captured.
	released int64
}

// AddCharge adds a charge and returns its id.
func (s *Sim) AddCharge(c Charge) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main.addCharge(c).id
}

// Charge returns a charge as it is now.
func (s *Sim) Charge(id string) Charge {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main.charges.must(id).describe()
}

// Charges returns a customer's charges as they are now, oldest first.
func (s *Sim) Charges(customerID string) []Charge {
	s.mu.Lock()
	defer s.mu.Unlock()
	return describeAll(&s.main.customers.must(customerID).charges, (*charge).describe)
}

func (c *charge) describe() Charge {
	described := c.Charge
	described.Metadata, described.IntentMetadata = maps.Clone(c.Metadata), maps.Clone(c.IntentMetadata)
	return described
}

// SendReceipt gives a charge its receipt number. No event is known to tell of that.
func (s *Sim) SendReceipt(id, number string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.charges.must(id).ReceiptNumber = number
}

// SettleCharge ends a pending charge with the status succeeded or failed. Its
// invoice, if open, is then paid or retried.
func (s *Sim) SettleCharge(id, status string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.main.charges.must(id)
	if c.Status != statusPending {
		panic(fmt.Sprintf("stripesim: charge %q is not pending", id))
	}
	c.Status = status
	s.main.applyStatus(c, s.main.clock())
	if in := c.invoice; in != nil && in.Status == statusOpen && in.charge == c {
		s.main.applyPayment(in, s.main.clock())
	}
}

// CaptureCharge captures amount of an uncaptured charge, or all of it for 0.
func (s *Sim) CaptureCharge(id string, amount int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.capture(s.main.mustBeHeld(id), amount, s.main.clock())
}

// ReleaseCharge cancels the hold of an uncaptured charge.
func (s *Sim) ReleaseCharge(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.release(s.main.mustBeHeld(id), Released, s.main.clock())
}

// ExpireCharge lets the hold of an uncaptured charge run out.
func (s *Sim) ExpireCharge(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.release(s.main.mustBeHeld(id), Expired, s.main.clock())
}

func (a *account) mustBeHeld(id string) *charge {
	c := a.charges.must(id)
	if !c.held() {
		panic(fmt.Sprintf("stripesim: charge %q is not awaiting capture", id))
	}
	return c
}

func (c *charge) held() bool { return c.Status == statusSucceeded && c.Capture == Uncaptured }

// captured is true of a pending debit too: it needs no further step from the merchant.
func (c *charge) captured() bool { return c.Status != statusFailed && c.Capture == Captured }

// remainder is what can still be refunded. Pending refunds count as spent.
func (c *charge) remainder() int64 { return c.AmountCaptured - (c.AmountRefunded - c.released) }

func (c *charge) fullyRefunded() bool { return c.AmountRefunded > 0 && c.remainder() <= 0 }

func (a *account) addCharge(spec Charge) *charge {
	c := &charge{Charge: spec, invoice: a.invoices.optional(spec.Invoice)}
	if c.invoice != nil {
		c.Customer = cmp.Or(c.Customer, c.invoice.Customer)
		c.Amount = cmp.Or(c.Amount, c.invoice.amountDue()-c.invoice.paidInPart)
		c.Currency = cmp.Or(c.Currency, c.invoice.Currency)
	}
	c.customer = a.customers.optional(c.Customer)
	c.Created = a.orNow(c.Created)
	c.Amount = cmp.Or(c.Amount, defaultAmount)
	c.Currency = cmp.Or(c.Currency, defaultCurrency)
	c.Status = cmp.Or(c.Status, statusSucceeded)
	c.defaultMethod()
	c.Metadata, c.IntentMetadata = merged(nil, c.Metadata), merged(nil, c.IntentMetadata)
	c.AmountCaptured, c.AmountRefunded = 0, 0

	c.record = a.newRecord(c.method().chargePrefix(), c.ID, c.Created)
	c.ID = c.id
	c.Fingerprint = cmp.Or(c.Fingerprint, fingerprint(cmp.Or(c.Customer, c.id)+c.Last4))
	a.charges.insert(c)
	if c.customer != nil {
		c.customer.charges.add(c)
	}
	if c.invoice != nil {
		c.invoice.attach(c)
	}
	if !c.Legacy {
		a.addAttempt(c)
	}

	// Go through each step of the payment, so that it leaves the refunds and events it would have.
	partial := spec.AmountCaptured > 0 && spec.AmountCaptured < c.Amount
	if partial || spec.Capture != Captured {
		c.Capture = Uncaptured
	}
	a.applyStatus(c, c.Created)
	switch {
	case !c.held():
	case partial:
		a.capture(c, spec.AmountCaptured, c.Created)
	case spec.Capture != Uncaptured:
		a.release(c, spec.Capture, c.Created)
	}
	return c
}

// applyStatus applies the consequences of the charge's status.
func (a *account) applyStatus(c *charge, at time.Time) {
	switch {
	case c.Status == statusFailed:
		c.FailureCode = cmp.Or(c.FailureCode, "card_declined")
		c.AmountCaptured, c.transaction = 0, nil
	case c.Capture == Captured:
		c.AmountCaptured = c.Amount
		if c.Status == statusSucceeded {
			a.bookCharge(c, at)
		}
	}
	emit(a, "charge."+c.Status, c, at, nil)
}

func (a *account) capture(c *charge, amount int64, at time.Time) {
	c.Capture, c.AmountCaptured = Captured, cmp.Or(amount, c.Amount)
	a.bookCharge(c, at)
	a.refundUncaptured(c, "", at)
	emit(a, "charge.captured", c, at, nil)
}

func (a *account) release(c *charge, how Capture, at time.Time) {
	c.Capture = how
	if how == Expired {
		a.refundUncaptured(c, "expired_uncaptured_charge", at)
		emit(a, "charge.expired", c, at, nil)
	} else if a.refundUncaptured(c, "", at) {
		emit(a, "charge.refunded", c, at, nil)
	}
	if c.intent != nil {
		emit(a, "payment_intent.canceled", c.intent, at, nil)
	}
}

// refundUncaptured makes the Refund object that stands for the released part of
// a hold, and reports whether there is one. No field tells it from a real refund.
func (a *account) refundUncaptured(c *charge, reason string, at time.Time) bool {
	if c.NoReleaseRefund || c.AmountCaptured == c.Amount {
		return false
	}
	c.released = c.Amount - c.AmountCaptured
	a.insertRefund(c, Refund{Amount: c.released, Reason: reason, Status: statusSucceeded, Created: at})
	return true
}

func (a *account) listCharges(c *call) action {
	q, customerID, intentID := c.listQuery(), c.text("customer"), c.text("payment_intent")
	return func() (object, *Error) {
		owner, err := a.customers.named("customer", customerID)
		if err != nil {
			return nil, err
		}
		payment, err := a.intents.named("payment_intent", intentID)
		if err != nil {
			return nil, err
		}
		source := &a.charges.timeline
		if payment != nil {
			source = &payment.attempts
		} else if owner != nil {
			source = &owner.charges
		}
		return a.charges.list(q, func(c *charge) bool { return owner == nil || c.customer == owner }, source)
	}
}

func (a *account) updateCharge(c *call) action {
	changes := c.metadata()
	return a.charges.with(c, func(target *charge) *Error {
		metadata := merged(target.Metadata, changes)
		if err := checkMetadataSize(metadata); err != nil {
			return err
		}
		before := target.wire(nil)
		target.Metadata = metadata
		emit(a, "charge.updated", target, a.clock(), before)
		return nil
	})
}

// filterCharge reads the two parameters that name a charge. The function that it
// returns finds that charge, or nil when neither was given.
func (a *account) filterCharge(c *call) func() (*charge, *Error) {
	chargeID, intentID := c.text("charge"), c.text("payment_intent")
	return func() (*charge, *Error) {
		if chargeID != "" {
			return a.charges.find(chargeID)
		}
		payment, err := a.intents.named("payment_intent", intentID)
		if payment == nil {
			return nil, err
		}
		return payment.charge, nil
	}
}
