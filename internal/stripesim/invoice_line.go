package stripesim

import (
	"net/http"
	"slices"
	"strconv"
	"time"
)

// periodLine bills one item of a subscription for one period, at the price it had then.
type periodLine struct {
	item       *item
	price      *price
	amount     int64
	start, end time.Time
}

func (i *item) line(amount int64, start, end time.Time) periodLine {
	return periodLine{item: i, price: i.price, amount: amount, start: start, end: end}
}

// seededLines are the lines of an invoice that a Go method described only by its total.
func (s *subscription) seededLines(in *invoice) []periodLine {
	start, end := in.Created, s.plan().shift(in.Created, 1)
	if !start.Before(s.PeriodStart) && start.Before(s.PeriodEnd) {
		end = s.PeriodEnd
		if in.BillingReason != reasonUpdate {
			start = s.PeriodStart
		}
	}
	if in.Amount != s.periodAmount() {
		return []periodLine{s.planItem().line(in.Amount, start, end)}
	}
	var lines []periodLine
	for _, i := range s.items {
		if i.price.sameInterval(s.plan()) {
			lines = append(lines, i.line(i.amount(), start, end))
		} else {
			lines = append(lines, i.line(i.amount(), start, i.price.shift(start, 1)))
		}
	}
	return lines
}

// aheadLines bill the period that has just begun, unless it was prebilled.
func (s *subscription) aheadLines(previousStart time.Time) (lines []periodLine) {
	for _, i := range s.items {
		start, end := i.price.periodAt(s.anchor(), s.PeriodStart)
		switch {
		case i.price.Metered || !s.BilledUntil.Before(s.PeriodEnd):
		case i.price.sameInterval(s.plan()):
			lines = append(lines, i.line(i.amount(), s.PeriodStart, s.PeriodEnd))
		case start.After(previousStart): // A longer interval is billed only when its own period ends.
			lines = append(lines, i.line(i.amount(), start, end))
		}
	}
	return lines
}

// takeUsage returns the line for the usage so far, which looks back, and starts the count again.
func (s *subscription) takeUsage(until time.Time) []periodLine {
	metered := slices.IndexFunc(s.items, func(i *item) bool { return i.price.Metered })
	if metered < 0 && s.usage == 0 {
		return nil
	}
	line := s.items[max(metered, 0)].line(s.usage, s.PeriodStart, until)
	s.usage = 0
	return []periodLine{line}
}

type wireLine struct {
	ID     string `json:"id"`
	Object kind   `json:"object"`
	wireMoney
	Invoice          string     `json:"invoice"`
	InvoiceItem      string     `json:"invoice_item,omitempty"`
	Period           wirePeriod `json:"period"`
	Price            object     `json:"price"`
	Proration        bool       `json:"proration"`
	Subscription     *string    `json:"subscription"`
	SubscriptionItem string     `json:"subscription_item,omitempty"`
	Type             string     `json:"type"`
}

// wireLines are in Stripe's order: invoice items, newest first, and then the subscription's own.
func (in *invoice) wireLines() []wireLine {
	var lines []wireLine
	rest := in.Amount
	for _, item := range slices.Backward(in.items.all()) {
		line := in.newLine(item.relatedID("il"), item.Amount, item.PeriodStart, item.PeriodEnd)
		line.InvoiceItem, line.Proration, line.Subscription = item.id, item.Proration, orNull(item.Subscription)
		line.SubscriptionItem, line.Price = item.wireSource()
		lines, rest = append(lines, line), rest-item.Amount
	}
	for _, billed := range in.lines {
		rest -= billed.amount
	}
	for n, billed := range in.lines {
		// An item that a Go method put on a finished invoice comes out of its first line.
		amount, reduced := billed.amount+rest, rest != 0
		rest = 0
		if reduced && amount == 0 {
			continue
		}
		line := in.newLine(in.relatedID("il")+"x"+strconv.Itoa(n), amount, billed.start, billed.end)
		line.Price, line.Subscription, line.SubscriptionItem = billed.price.wire(nil), new(in.Subscription), billed.item.id
		line.Type = "subscription"
		lines = append(lines, line)
	}
	if rest != 0 {
		line := in.newLine(in.relatedID("il"), rest, in.Created, in.Created)
		line.InvoiceItem = in.relatedID("ii")
		lines = append(lines, line)
	}
	return lines
}

func (in *invoice) newLine(id string, amount int64, start, end time.Time) wireLine {
	return wireLine{
		ID:        id,
		Object:    kindLine,
		wireMoney: wireMoney{amount, in.Currency},
		Invoice:   in.id,
		Period:    wirePeriod{start.Unix(), end.Unix()},
		Type:      "invoiceitem",
	}
}

func firstLines(lines []wireLine, limit int) []object {
	data := make([]object, min(limit, len(lines)))
	for i := range data {
		data[i] = lines[i]
	}
	return data
}

// listLines serves the lines beyond the first page, which is all that an invoice embeds.
func (a *account) listLines(c *call) action {
	limit, after := c.limit(), c.text("starting_after")
	return func() (object, *Error) {
		in, err := a.invoices.find(c.id)
		if err != nil {
			return nil, err
		}
		lines := in.wireLines()
		cursor := slices.IndexFunc(lines, func(line wireLine) bool { return line.ID == after })
		if cursor < 0 && after != "" {
			return nil, missing(http.StatusBadRequest, kindLine, after, "starting_after")
		}
		lines = lines[cursor+1:]
		return wireList{Object: "list", Data: firstLines(lines, limit), HasMore: len(lines) > limit, URL: c.path}, nil
	}
}
