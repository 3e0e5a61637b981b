package stripesim

import (
	"net/http"
	"time"
)

const (
	maxEmailLength = 512
	maxPhoneLength = 20
)

// Customer describes a customer. Every field is optional.
type Customer struct {
	ID         string
	Created    time.Time
	Email      string
	Name       string
	Phone      string
	Country    string // of the address; without it there is none
	Currency   string
	Locales    []string
	Delinquent bool
	// Balance is added to the next invoice, so credit is negative.
	Balance  int64
	Metadata map[string]string
	// TestClock is the id of a test clock, which keeps the customer out of lists.
	TestClock string
}

type customer struct {
	record
	Customer
	description   string
	defaultMethod string // a key of testCards
	paymentStatus string // see Sim.SetPaymentStatus
	invoiceNumber int    // of the last invoice finalized
	deleted       time.Time
	charges       timeline[*charge]
	subscriptions timeline[*subscription]
	invoices      timeline[*invoice]
	invoiceItems  timeline[*invoiceItem]
}

// AddCustomer adds a customer and returns its id.
func (s *Sim) AddCustomer(c Customer) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main.addCustomer(c).id
}

// CustomerBalance returns a customer's balance as it is now. Credit is negative.
func (s *Sim) CustomerBalance(id string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main.customers.must(id).Balance
}

// DeleteCustomer deletes a customer and cancels its subscriptions. Search goes on
// returning the customer as it was for as long as [Sim.SetSearchLag] says.
func (s *Sim) DeleteCustomer(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.main.removeCustomer(s.main.customers.must(id))
}

// SetCustomerMetadata sets the given keys; an empty value removes its key.
func (s *Sim) SetCustomerMetadata(id string, changes map[string]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.main.customers.must(id)
	c.Metadata = merged(c.Metadata, changes)
}

func (a *account) addCustomer(spec Customer) *customer {
	spec.Created = a.orNow(spec.Created)
	spec.Metadata = merged(nil, spec.Metadata)
	spec.Locales = append([]string{}, spec.Locales...)
	c := &customer{record: a.newRecord("cus", spec.ID, spec.Created), Customer: spec}
	c.ID = c.id
	a.customers.insert(c)
	a.customersByEmail.add(c.Email, c)
	return c
}

func (a *account) addToBalance(c *customer, amount int64, at time.Time) {
	before := c.wire(nil)
	c.Balance += amount
	emit(a, "customer.updated", c, at, before)
}

func (a *account) removeCustomer(c *customer) {
	c.deleted = a.clock()
	for _, sub := range c.subscriptions.all() {
		if !sub.ended() {
			a.cancelNow(sub, finalBill{})
		}
	}
}

// payer looks up the customer parameter of a call that creates something.
func (a *account) payer(id string) (*customer, *Error) {
	c, err := a.customers.named("customer", id)
	if c != nil && !c.deleted.IsZero() {
		return nil, missing(http.StatusBadRequest, kindCustomer, id, "customer")
	}
	return c, err
}

func (a *account) createCustomer(c *call) action {
	spec := Customer{
		Email:    c.textUpTo("email", maxEmailLength),
		Name:     c.text("name"),
		Phone:    c.textUpTo("phone", maxPhoneLength),
		Country:  c.text("address[country]"),
		Metadata: c.metadata(),
	}
	description := c.text("description")
	attached, preferred := c.testCard("payment_method"), c.testCard("invoice_settings[default_payment_method]")
	return func() (object, *Error) {
		if preferred != "" && preferred != attached {
			return nil, invalid("", "invoice_settings[default_payment_method]", "The payment method must be attached to the customer.")
		}
		created := a.addCustomer(spec)
		created.description, created.defaultMethod = description, preferred
		return created.wire(c.expand), nil
	}
}

func (a *account) deleteCustomer(c *call) action {
	return a.customers.with(c, func(target *customer) *Error {
		if !target.deleted.IsZero() {
			return missing(http.StatusNotFound, kindCustomer, c.id, "id")
		}
		a.removeCustomer(target)
		return nil
	})
}

func (a *account) listCustomers(c *call) action {
	q, email, clock := c.listQuery(), c.textUpTo("email", maxEmailLength), c.text("test_clock")
	return func() (object, *Error) {
		source := &a.customers.timeline
		if email != "" {
			source = a.customersByEmail[email]
		}
		return a.customers.list(q, func(c *customer) bool { return c.deleted.IsZero() && c.TestClock == clock }, source)
	}
}

type wireCustomer struct {
	wireHeader
	Address          *wireAddress      `json:"address"`
	Balance          int64             `json:"balance"`
	Currency         *string           `json:"currency"`
	Delinquent       bool              `json:"delinquent"`
	Description      *string           `json:"description"`
	Email            *string           `json:"email"`
	Livemode         bool              `json:"livemode"`
	Metadata         map[string]string `json:"metadata"`
	Name             *string           `json:"name"`
	Phone            *string           `json:"phone"`
	PreferredLocales []string          `json:"preferred_locales"`
	TestClock        *string           `json:"test_clock"`
}

type wireDeleted struct {
	ID      string `json:"id"`
	Object  kind   `json:"object"`
	Deleted bool   `json:"deleted"`
}

func (c *customer) wire(expansion) object {
	if !c.deleted.IsZero() {
		return wireDeleted{ID: c.id, Object: kindCustomer, Deleted: true}
	}
	return c.wireUndeleted()
}

func (c *customer) wireUndeleted() wireCustomer {
	w := wireCustomer{
		wireHeader:       c.header(kindCustomer),
		Balance:          c.Balance,
		Currency:         orNull(c.Currency),
		Delinquent:       c.Delinquent,
		Description:      orNull(c.description),
		Email:            orNull(c.Email),
		Livemode:         c.live,
		Metadata:         c.Metadata,
		Name:             orNull(c.Name),
		Phone:            orNull(c.Phone),
		PreferredLocales: c.Locales,
		TestClock:        orNull(c.TestClock),
	}
	if c.Country != "" {
		w.Address = &wireAddress{Country: new(c.Country)}
	}
	return w
}
