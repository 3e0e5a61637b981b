package stripesim

import (
	"cmp"
	"time"
)

// CheckoutSession describes a Checkout Session in payment mode.
type CheckoutSession struct {
	ID      string
	Created time.Time // defaults to the charge's
	// Charge is the payment that completed the session. Without one it is still open.
	Charge string
	// Email is what the payer typed. It defaults to the charge's BillingEmail.
	Email             string
	ClientReferenceID string
	Metadata          map[string]string
}

type session struct {
	record
	CheckoutSession
	intent *intent
}

// AddCheckoutSession adds a Checkout Session and returns its id.
func (s *Sim) AddCheckoutSession(spec CheckoutSession) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.main
	cs := &session{CheckoutSession: spec}
	if c := a.charges.optional(spec.Charge); c != nil {
		cs.intent = a.intents.must(c.PaymentIntent)
		cs.Created, cs.Email = cmp.Or(cs.Created, c.Created), cmp.Or(cs.Email, c.BillingEmail)
	}
	cs.Metadata = merged(nil, spec.Metadata)
	cs.record = a.newRecord("cs", spec.ID, a.orNow(cs.Created))
	a.sessions.insert(cs)
	a.sessionsByEmail.add(cs.Email, cs)
	return cs.id
}

func (s *session) status() string {
	if s.intent == nil {
		return statusOpen
	}
	return "complete"
}

func (a *account) listSessions(c *call) action {
	q, email, intentID := c.listQuery(), c.text("customer_details[email]"), c.text("payment_intent")
	status := c.enum("status", "complete", "expired", statusOpen)
	return func() (object, *Error) {
		payment, err := a.intents.named("payment_intent", intentID)
		if err != nil {
			return nil, err
		}
		source := &a.sessions.timeline
		if email != "" {
			source = a.sessionsByEmail[email]
		}
		return a.sessions.list(q, func(s *session) bool {
			return (payment == nil || s.intent == payment) && (status == "" || s.status() == status)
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
	Livemode          bool              `json:"livemode"`
	Metadata          map[string]string `json:"metadata"`
	Mode              string            `json:"mode"`
	PaymentIntent     expandable        `json:"payment_intent"`
	PaymentStatus     string            `json:"payment_status"`
	Status            string            `json:"status"`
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
	return w
}
