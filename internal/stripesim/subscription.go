package stripesim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	statusActive            = "active"
	statusTrialing          = "trialing"
	statusPastDue           = "past_due"
	statusUnpaid            = "unpaid"
	statusPaused            = "paused"
	statusIncomplete        = "incomplete"
	statusIncompleteExpired = "incomplete_expired"

	reasonRequested = "cancellation_requested"
	defaultTrial    = 14 * day
)

// Subscription describes a subscription. Only Customer is required: the rest
// defaults to an active one at a new default [Price], begun now.
type Subscription struct {
	ID       string
	Created  time.Time
	Customer string
	// Status is any of Stripe's. It defaults to trialing while TrialEnd is ahead.
	Status string
	// Price is short for one item with a quantity of 1.
	Price string
	// Items may have different intervals. The shortest is then the billing period.
	Items []Item
	// Currency defaults to that of the first price. Another one stands for a
	// price with currency_options.
	Currency string
	// PeriodStart and PeriodEnd default to the billing period that holds the
	// present, or the end if there was one.
	PeriodStart time.Time
	PeriodEnd   time.Time
	TrialEnd    time.Time
	// Anchor is a billing_cycle_anchor later than the start.
	Anchor time.Time
	// TrialStart is set only for free days given later; see [Sim.GiveFreeDays].
	TrialStart time.Time
	// ClassicBilling keeps trial_start at the first trial. Flexible billing mode
	// moves it to the latest.
	ClassicBilling bool
	// SendInvoice has the customer pay each invoice, instead of being charged.
	SendInvoice bool
	// PauseCollection is keep_as_draft, mark_uncollectible or void.
	PauseCollection string
	// BilledUntil is the end of what was prebilled; see [Sim.Prebill].
	BilledUntil time.Time
	// HideBilledUntil leaves billed_until off the items, so that only billing_schedules
	// shows prebilling. Nobody has confirmed which of them reaches this API version.
	HideBilledUntil bool

	CancelAtPeriodEnd bool
	CancelAt          time.Time
	CanceledAt        time.Time // when the cancellation was asked for
	EndedAt           time.Time
	// Comment, Feedback and CancelReason are the cancellation_details.
	Comment      string
	Feedback     string
	CancelReason string

	// Scheduled puts a subscription schedule in charge. [Sim.Subscription] gives
	// its id as Schedule.
	Scheduled bool
	Schedule  string
	Metadata  map[string]string
}

// Item is one price of a subscription.
type Item struct {
	Price    string
	Quantity int64 // default 1
}

type subscription struct {
	record
	Subscription
	customer *customer
	items    []*item
	schedule *schedule
	invoices timeline[*invoice]
	usage    int64 // not yet billed
	// restarted is when a change of interval began the billing periods anew.
	restarted time.Time
	// pausesWithoutCard makes a trial end in the status paused if there is no card to charge.
	pausesWithoutCard bool
}

type item struct {
	record
	price    *price
	quantity int64
}

// AddSubscription adds a subscription, with no invoices, and returns its id.
// See [Sim.AddInvoice] and [Sim.AddRenewals].
func (s *Sim) AddSubscription(sub Subscription) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.main.addSubscription(sub).id
}

// Subscription returns a subscription as it is now.
func (s *Sim) Subscription(id string) Subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	sub := s.main.subscriptions.must(id).Subscription
	sub.Items, sub.Metadata = slices.Clone(sub.Items), maps.Clone(sub.Metadata)
	return sub
}

func (a *account) mustBeLive(id string) *subscription {
	sub := a.subscriptions.must(id)
	if sub.ended() {
		panic(fmt.Sprintf("stripesim: subscription %q has ended", id))
	}
	return sub
}

func (s *subscription) ended() bool {
	return s.Status == statusCanceled || s.Status == statusIncompleteExpired
}

func (a *account) addSubscription(spec Subscription) *subscription {
	sub := &subscription{Subscription: spec, customer: a.customers.must(spec.Customer)}
	sub.Created = a.orNow(cmp.Or(spec.Created, a.earliest(spec.PeriodStart, spec.CanceledAt, spec.EndedAt, spec.TrialEnd.Add(-defaultTrial))))
	sub.record = a.newRecord("sub", spec.ID, sub.Created)
	sub.ID = sub.id
	sub.Metadata = merged(nil, spec.Metadata)
	if sub.Status == "" && sub.TrialEnd.After(a.now()) {
		sub.Status = statusTrialing
	}
	sub.Status = cmp.Or(sub.Status, statusActive)
	a.addItems(sub)
	a.fillPeriod(sub)
	a.subscriptions.insert(sub)
	sub.customer.subscriptions.add(sub)
	if spec.Scheduled || spec.Schedule != "" {
		a.addSchedule(sub)
	}
	a.completeCancellation(sub)
	return sub
}

// earliest returns the first of the present and the times that are set.
func (a *account) earliest(times ...time.Time) time.Time {
	first := a.clock()
	for _, t := range times {
		if t.Unix() > 0 && t.Before(first) {
			first = t
		}
	}
	return first
}

func (a *account) addItems(sub *subscription) {
	sub.Items = slices.Clone(sub.Items)
	if len(sub.Items) == 0 {
		sub.Items = []Item{{Price: sub.Price}}
	}
	for i, spec := range sub.Items {
		p := a.prices.optional(spec.Price)
		if p == nil {
			p = a.addPrice(Price{Currency: sub.Currency})
		}
		sub.Items[i] = Item{Price: p.id, Quantity: cmp.Or(spec.Quantity, 1)}
		sub.items = append(sub.items, &item{
			record: a.newRecord("si", "", sub.Created), price: p, quantity: sub.Items[i].Quantity,
		})
	}
	sub.Price, sub.Currency = sub.Items[0].Price, cmp.Or(sub.Currency, sub.items[0].price.Currency)
}

// plan is the price that sets the billing period: the one with the shortest interval.
func (s *subscription) plan() *price { return s.planItem().price }

func (s *subscription) planItem() *item {
	return slices.MinFunc(s.items, func(a, b *item) int {
		return a.price.shift(s.Created, 1).Compare(b.price.shift(s.Created, 1))
	})
}

// anchor is the start of the first full billing period.
func (s *subscription) anchor() time.Time {
	return cmp.Or(s.restarted, s.TrialEnd, s.Anchor, s.Created)
}

func (a *account) fillPeriod(sub *subscription) {
	switch {
	case sub.Status == statusTrialing:
		sub.TrialEnd = cmp.Or(sub.TrialEnd, sub.PeriodEnd, a.clock().Add(defaultTrial))
		sub.PeriodStart, sub.PeriodEnd = cmp.Or(sub.PeriodStart, sub.TrialStart, sub.Created), cmp.Or(sub.PeriodEnd, sub.TrialEnd)
	case !sub.PeriodStart.IsZero():
		sub.PeriodEnd = cmp.Or(sub.PeriodEnd, sub.plan().shift(sub.PeriodStart, 1))
	case !sub.PeriodEnd.IsZero():
		sub.PeriodStart = sub.plan().shift(sub.PeriodEnd, -1)
	default:
		sub.PeriodStart, sub.PeriodEnd = sub.plan().periodAt(sub.anchor(), a.orNow(sub.EndedAt))
	}
}

// completeCancellation completes a subscription added as ended or ending, and emits
// the event that it would have.
func (a *account) completeCancellation(sub *subscription) {
	if sub.CancelAtPeriodEnd {
		sub.CancelAt = sub.PeriodEnd
	}
	if !sub.ended() && sub.CancelAt.IsZero() {
		return
	}
	if sub.Status != statusIncompleteExpired {
		sub.CanceledAt = a.orNow(cmp.Or(sub.CanceledAt, sub.EndedAt))
		sub.CancelReason = cmp.Or(sub.CancelReason, reasonRequested)
	}
	if sub.ended() {
		a.end(sub, sub.Status, a.orNow(cmp.Or(sub.EndedAt, sub.CanceledAt)))
		return
	}
	ending := sub.Subscription
	sub.resume()
	a.update(sub, ending.CanceledAt, func() { sub.Subscription = ending })
}

// update applies change and emits the event for it, if anything changed.
func (a *account) update(sub *subscription, at time.Time, change func()) {
	before := sub.wire(nil)
	change()
	emit(a, "customer.subscription.updated", sub, at, before)
}

func (s *subscription) endWithPeriod(now time.Time) {
	s.CancelAtPeriodEnd, s.CancelAt, s.CanceledAt, s.CancelReason = true, s.PeriodEnd, now, reasonRequested
}

func (s *subscription) resume() {
	s.CancelAtPeriodEnd, s.CancelAt, s.CanceledAt = false, time.Time{}, time.Time{}
	s.Comment, s.Feedback, s.CancelReason = "", "", ""
}

// finalBill holds the two flags of an immediate cancellation.
type finalBill struct {
	invoiceNow bool // bill usage and pending items
	prorate    bool // add a credit for the rest of the period
}

// cancelNow deletes the subscription's pending prorations unless a flag is set.
func (a *account) cancelNow(sub *subscription, bill finalBill) {
	var metered bool
	for _, i := range sub.items {
		if i.price.Metered {
			metered = true
		} else if bill.prorate {
			a.prorate(sub, i, -i.amount())
		}
	}
	pending := sub.pendingItems()
	for _, item := range pending {
		item.deleted = item.Proration && !bill.invoiceNow && !bill.prorate
		if item.deleted {
			emit(a, "invoiceitem.deleted", item, a.clock(), nil)
		}
	}

	status := statusCanceled
	if sub.Status == statusIncomplete {
		status = statusIncompleteExpired
	}
	// An earlier request to end the subscription keeps its canceled_at. Only ended_at dates this one.
	sub.CanceledAt = cmp.Or(sub.CanceledAt, a.clock())
	sub.CancelAtPeriodEnd, sub.CancelAt, sub.CancelReason = false, time.Time{}, reasonRequested
	a.end(sub, status, a.clock())
	if a.cancelStopsAll {
		for _, in := range sub.customer.invoices.items {
			in.NoAutoAdvance = in.NoAutoAdvance || in.Status == statusOpen
		}
	}
	if bill.invoiceNow && (metered || len(pending) > 0) {
		a.draftInvoice(sub, reasonCycle, sub.takeUsage(sub.EndedAt), sub.EndedAt)
	}
}

func (a *account) end(sub *subscription, status string, at time.Time) {
	sub.Status, sub.EndedAt = status, at
	if sub.schedule != nil {
		sub.schedule.status = statusCanceled
	}
	if first := sub.invoices.newest(); status == statusIncompleteExpired && first != nil && first.Status == statusOpen {
		a.markVoid(first, at)
	}
	for _, in := range sub.invoices.items {
		in.NoAutoAdvance = true
	}
	emit(a, "customer.subscription.deleted", sub, a.earliest(at), nil)
}
