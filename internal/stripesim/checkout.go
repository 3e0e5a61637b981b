package stripesim

import (
	"cmp"
	"time"
)

// CheckoutSession describes a Checkout Session. It is in payment mode unless its
// charge paid a subscription's invoice. It then names those two, and no PaymentIntent.
type CheckoutSession struct {
	ID      string
	Created time.Time // defaults to the charge's
	// Charge is the payment that completed the session. Without one it is still open.
	Charge string
	// Expired is a session that ran out with no payment.
	Expired bool
	// Email is what the payer typed. It defaults to the charge's BillingEmail.
	Email             string
	ClientReferenceID string
	Metadata          map[string]string
}

type session struct {
	record
	CheckoutSession
	intent  *intent
	invoice *invoice // only in subscription mode
}

// AddCheckoutSession adds a Checkout Session and returns its id.
func (s *Sim) AddCheckoutSession(spec CheckoutSession) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main.addSession(spec).id
}

// AddGuestOrder adds a charge with no customer, and the Checkout Session that it
// completed, in which the payer typed email. It returns the charge's id.
func (s *Sim) AddGuestOrder(email string, c Charge) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.BillingEmail = cmp.Or(c.BillingEmail, email)
	id := s.main.addCharge(c).id
	s.main.addSession(CheckoutSession{Charge: id, Email: email})
	return id
}

func (a *account) addSession(spec CheckoutSession) *session {
	cs := &session{CheckoutSession: spec}
	if c := a.charges.optional(spec.Charge); c != nil {
		cs.intent = a.intents.must(c.PaymentIntent)
		if c.invoice != nil && c.invoice.subscription != nil {
			cs.invoice = c.invoice
		}
		cs.Created, cs.Email = cmp.Or(cs.Created, c.Created), cmp.Or(cs.Email, c.BillingEmail)
	}
	cs.Metadata = merged(nil, spec.Metadata)
	cs.record = a.newRecord("cs", spec.ID, a.orNow(cs.Created))
	a.sessions.insert(cs)
	a.sessionsByEmail.add(cs.Email, cs)
	if cs.intent != nil && cs.invoice == nil {
		cs.intent.sessions.add(cs)
	}
	if cs.status() == statusComplete {
		emit(a, "checkout.session.completed", cs, cs.intent.charge.Created, nil)
	}
	return cs
}

const statusComplete = "complete"

func (s *session) status() string {
	switch {
	case s.Expired:
		return "expired"
	case s.intent == nil:
		return statusOpen
	default:
		return statusComplete
	}
}

func (a *account) listSessions(c *call) action {
	q, email, intentID := c.listQuery(), c.text("customer_details[email]"), c.text("payment_intent")
	status, subscriptionID := c.enum("status", statusComplete, "expired", statusOpen), c.text("subscription")
	customerID := c.text("customer")
	return func() (object, *Error) {
		payment, err := a.intents.named("payment_intent", intentID)
		if err != nil {
			return nil, err
		}
		owner, err := a.customers.named("customer", customerID)
		if err != nil {
			return nil, err
		}
		source := &a.sessions.timeline
		if payment != nil {
			source = &payment.sessions
		} else if email != "" {
			source = a.sessionsByEmail[email]
		}
		return a.sessions.list(q, func(s *session) bool {
			if subscriptionID != "" && (s.invoice == nil || s.invoice.Subscription != subscriptionID) {
				return false
			}
			if owner != nil && (s.intent == nil || s.intent.charge.customer != owner) {
				return false
			}
			return (email == "" || s.Email == email) && (status == "" || s.status() == status)
		}, source)
	}
}

type wireSession struct {
	wireHeader
	AmountTotal       *int64            `json:"amount_total"`
	ClientReferenceID *string           `json:"client_reference_id"`
	Currency          *string           `json:"currency"`
	Customer          expandable        `json:"customer"`
	CustomerDetails   wireContact       `json:"customer_details"`
	Invoice           expandable        `json:"invoice"`
	Livemode          bool              `json:"livemode"`
	Metadata          map[string]string `json:"metadata"`
	Mode              string            `json:"mode"`
	PaymentIntent     expandable        `json:"payment_intent"`
	PaymentStatus     string            `json:"payment_status"`
	Status            string            `json:"status"`
	Subscription      expandable        `json:"subscription"`
}

func (s *session) wire(e expansion) object {
	w := wireSession{
		wireHeader:        s.header(kindSession),
		ClientReferenceID: orNull(s.ClientReferenceID),
		CustomerDetails:   wireContact{Email: orNull(s.Email)},
		Livemode:          s.live,
		Metadata:          s.Metadata,
		Mode:              "payment",
		PaymentIntent:     link(s.intent, e, "payment_intent"),
		PaymentStatus:     "unpaid",
		Status:            s.status(),
	}
	if s.intent != nil {
		c := s.intent.charge
		w.AmountTotal, w.Currency, w.Customer = new(c.Amount), new(c.Currency), link(c.customer, e, "customer")
		if s.intent.status() == statusSucceeded {
			w.PaymentStatus = statusPaid
		}
	}
	if in := s.invoice; in != nil {
		w.Mode, w.PaymentIntent = "subscription", nil
		w.Invoice, w.Subscription = link(in, e, "invoice"), link(in.subscription, e, "subscription")
	}
	return w
}
