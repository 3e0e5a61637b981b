package stripesim

import (
	"cmp"
	"time"
)

// InvoiceItem describes an amount that waits for the customer's next invoice. It
// needs a Subscription or a Customer, and an Amount, which is negative for a credit.
type InvoiceItem struct {
	ID           string
	Created      time.Time
	Customer     string
	Subscription string
	Amount       int64
	Currency     string // defaults to the subscription's, else to the customer's
	Proration    bool
	// PeriodStart and PeriodEnd default to Created, but a proration ends with its
	// subscription's current period.
	PeriodStart time.Time
	PeriodEnd   time.Time
	// Invoice is the invoice that billed the item, and whose Amount includes it.
	// Without one the item is pending.
	Invoice string
}

type invoiceItem struct {
	record
	InvoiceItem
	customer     *customer
	subscription *subscription
	invoice      *invoice
	deleted      bool
	// source and price are what a proration is for.
	source *item
	price  *price
}

// AddInvoiceItem adds an invoice item and returns its id.
func (s *Sim) AddInvoiceItem(item InvoiceItem) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main.addInvoiceItem(item, nil).id
}

// InvoiceItems returns a customer's invoice items, oldest first, without those
// that Stripe has deleted.
func (s *Sim) InvoiceItems(customerID string) []InvoiceItem {
	s.mu.Lock()
	defer s.mu.Unlock()
	var items []InvoiceItem
	for _, item := range s.main.customers.must(customerID).invoiceItems.all() {
		if !item.deleted {
			items = append(items, item.InvoiceItem)
		}
	}
	return items
}

func (a *account) addInvoiceItem(spec InvoiceItem, source *item) *invoiceItem {
	item := &invoiceItem{InvoiceItem: spec, subscription: a.subscriptions.optional(spec.Subscription), invoice: a.invoices.optional(spec.Invoice)}
	if sub := item.subscription; sub != nil {
		item.Customer, item.Currency = sub.Customer, cmp.Or(item.Currency, sub.Currency)
	}
	item.customer = a.customers.must(item.Customer)
	item.Created, item.Currency = a.orNow(item.Created), cmp.Or(item.Currency, item.customer.Currency, defaultCurrency)
	item.PeriodStart = cmp.Or(item.PeriodStart, item.Created)
	if sub := item.subscription; sub != nil && item.Proration {
		item.source = cmp.Or(source, sub.planItem())
		item.price, item.PeriodEnd = item.source.price, cmp.Or(item.PeriodEnd, sub.PeriodEnd)
	}
	item.PeriodEnd = cmp.Or(item.PeriodEnd, item.PeriodStart)
	item.record = a.newRecord("ii", item.ID, item.Created)
	item.ID = item.id
	a.invoiceItems.insert(item)
	item.customer.invoiceItems.add(item)
	if item.invoice != nil {
		item.invoice.items.add(item)
	}
	emit(a, "invoiceitem.created", item, item.Created, nil)
	return item
}

// prorate adds a pending item for the share of amount that the rest of the period is.
func (a *account) prorate(sub *subscription, source *item, amount int64) {
	left, whole := sub.PeriodEnd.Unix()-a.clock().Unix(), sub.PeriodEnd.Unix()-sub.PeriodStart.Unix()
	if sub.Status != statusTrialing && left > 0 && amount != 0 {
		share := amount * left / whole
		a.addInvoiceItem(InvoiceItem{Subscription: sub.id, Amount: share - share%amountStep(sub.Currency), Proration: true}, source)
	}
}

// pendingItems are those that the subscription's next invoice takes: its own, and
// the customer's that name no subscription.
func (s *subscription) pendingItems() []*invoiceItem {
	var pending []*invoiceItem
	for _, item := range s.customer.invoiceItems.all() {
		if !item.deleted && item.invoice == nil && item.Currency == s.Currency && (item.subscription == nil || item.subscription == s) {
			pending = append(pending, item)
		}
	}
	return pending
}

func (a *account) listInvoiceItems(c *call) action {
	q, customerID, invoiceID := c.listQuery(), c.text("customer"), c.text("invoice")
	pending, pendingGiven := c.boolean("pending")
	return func() (object, *Error) {
		owner, err := a.customers.named("customer", customerID)
		if err != nil {
			return nil, err
		}
		in, err := a.invoices.named("invoice", invoiceID)
		if err != nil {
			return nil, err
		}
		source := &a.invoiceItems.timeline
		if owner != nil {
			source = &owner.invoiceItems
		}
		return a.invoiceItems.list(q, func(item *invoiceItem) bool {
			return !item.deleted && (in == nil || item.invoice == in) && (!pendingGiven || pending == (item.invoice == nil))
		}, source)
	}
}

// wireInvoiceItem has a date where other objects have created.
type wireInvoiceItem struct {
	ID     string `json:"id"`
	Object kind   `json:"object"`
	wireMoney
	Customer         expandable `json:"customer"`
	Date             int64      `json:"date"`
	Invoice          expandable `json:"invoice"`
	Livemode         bool       `json:"livemode"`
	Metadata         struct{}   `json:"metadata"`
	Period           wirePeriod `json:"period"`
	Price            object     `json:"price"`
	Proration        bool       `json:"proration"`
	Quantity         int64      `json:"quantity"`
	Subscription     expandable `json:"subscription"`
	SubscriptionItem string     `json:"subscription_item,omitempty"`
}

func (i *invoiceItem) wireSource() (subscriptionItem string, price object) {
	if i.source == nil {
		return "", nil
	}
	return i.source.id, i.price.wire(nil)
}

func (i *invoiceItem) wire(e expansion) object {
	subscriptionItem, price := i.wireSource()
	return wireInvoiceItem{
		ID:               i.id,
		Object:           kindInvoiceItem,
		wireMoney:        wireMoney{i.Amount, i.Currency},
		Customer:         link(i.customer, e, "customer"),
		Date:             i.created,
		Invoice:          link(i.invoice, e, "invoice"),
		Livemode:         i.live,
		Period:           wirePeriod{i.PeriodStart.Unix(), i.PeriodEnd.Unix()},
		Price:            price,
		Proration:        i.Proration,
		Quantity:         1,
		Subscription:     link(i.subscription, e, "subscription"),
		SubscriptionItem: subscriptionItem,
	}
}
