package stripesim_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/internal/stripesim"
)

// tenDaysIn is a shop ten days into a paid period of 31, with the id of the subscription and of its customer.
func tenDaysIn(t *testing.T, price stripesim.Price) (s *shop, sub, customer string) {
	t.Helper()
	s = newShop(t, stripesim.Options{})
	sub = s.subscribe(stripesim.Subscription{Price: s.AddPrice(price)})
	s.AddInvoice(stripesim.Invoice{Subscription: sub, BillingReason: "subscription_create"})
	s.advance(10 * day)
	return s, sub, s.Subscription(sub).Customer
}

func days(p *stripe.Period) string {
	return fmt.Sprintf("days %d-%d", time.Unix(p.Start, 0).Sub(epoch)/day, time.Unix(p.End, 0).Sub(epoch)/day)
}

func describeLine(line *stripe.InvoiceLineItem) string {
	return fmt.Sprintf("%s %d %s proration=%t", line.Type, line.Amount, days(line.Period), line.Proration)
}

func (s *shop) lines(t *testing.T, invoice string) []string {
	t.Helper()
	return each(s.invoice(t, invoice).Lines.Data, describeLine)
}

func (s *shop) latestInvoice(t *testing.T, sub string) string {
	t.Helper()
	return try(s.api.Subscriptions.Get(sub, nil)).must(t).LatestInvoice.ID
}

func (s *shop) items(t *testing.T, params stripe.InvoiceItemListParams) []string {
	t.Helper()
	params.Limit = new(int64(1))
	return each(drain[stripe.InvoiceItem](s.api.InvoiceItems.List(&params)).must(t), func(item *stripe.InvoiceItem) string {
		return fmt.Sprintf("%d %s %s proration=%t", item.Amount, item.Currency, days(item.Period), item.Proration)
	})
}

func TestSim_ChangePlan_LeavesProrationsForTheNextRenewal(t *testing.T) {
	t.Parallel()
	s, sub, customer := tenDaysIn(t, stripesim.Price{Amount: 3100, Currency: "jpy"})
	first := s.latestInvoice(t, sub)
	s.ChangePlan(sub, s.AddPrice(stripesim.Price{Amount: 310, Currency: "jpy"}))
	s.advance(day)
	s.AddInvoiceItem(stripesim.InvoiceItem{Subscription: sub, Amount: 5000})
	s.AddInvoiceItem(stripesim.InvoiceItem{Customer: s.AddCustomer(stripesim.Customer{}), Amount: 1})

	pending := stripe.InvoiceItemListParams{Customer: &customer, Pending: new(true)}
	all := []string{"5000 jpy days 11-11 proration=false", "210 jpy days 10-31 proration=true", "-2100 jpy days 10-31 proration=true"}
	equal(t, "pending", s.items(t, pending), all)
	equal(t, "by date", s.items(t, stripe.InvoiceItemListParams{CreatedRange: &stripe.RangeQueryParams{LesserThan: epoch.Add(11 * day).Unix()}}), all[1:])
	equal(t, "balance", s.CustomerBalance(customer), 0)
	equal(t, "the first invoice", s.lines(t, first), []string{"subscription 3100 days 0-31 proration=false"})
	equal(t, "its price", s.invoice(t, first).Lines.Data[0].Price.UnitAmount, 3100)

	s.RunBilling(epoch.Add(32 * day))
	renewal := s.invoice(t, s.latestInvoice(t, sub))
	equal(t, "pending after the renewal", s.items(t, pending), nil)
	equal(t, "billed", s.items(t, stripe.InvoiceItemListParams{Invoice: &renewal.ID}), all)
	equal(t, "lines", s.lines(t, renewal.ID), []string{
		"invoiceitem 5000 days 11-11 proration=false", "invoiceitem 210 days 10-31 proration=true",
		"invoiceitem -2100 days 10-31 proration=true", "subscription 310 days 31-61 proration=false",
	})
	equal(t, "the invoice's own period", days(&stripe.Period{Start: renewal.PeriodStart, End: renewal.PeriodEnd}), "days 0-31")
	equal(t, "subscription, subscription item, invoice item", each(renewal.Lines.Data, func(line *stripe.InvoiceLineItem) string {
		return fmt.Sprint(line.Subscription.ID == sub, line.SubscriptionItem != nil, line.InvoiceItem != nil)
	}), []string{"true false true", "true true true", "true true true", "true true false"})
	charge := s.Charge(renewal.Charge.ID)
	equal(t, "charged", stripesim.Money{Amount: charge.Amount, Currency: charge.Currency}, stripesim.Money{Amount: 3420, Currency: "jpy"})
}

func TestSim_ChangePlanAndInvoice(t *testing.T) {
	t.Parallel()
	const credit = "invoiceitem -2100 days 10-31 proration=true"
	for name, tc := range map[string]struct {
		price   stripesim.Price
		lines   []string
		balance int64
		charges []string // after the first, by day 32
	}{
		"Up": {
			price: stripesim.Price{Amount: 6200}, lines: []string{"invoiceitem 4200 days 10-31 proration=true", credit},
			charges: []string{"day 10: 2100 succeeded", "day 31: 6200 succeeded"},
		},
		"Down": {
			price: stripesim.Price{Amount: 1550}, lines: []string{"invoiceitem 1050 days 10-31 proration=true", credit},
			balance: -1050, charges: []string{"day 31: 500 succeeded"},
		},
		"ToYearly": {
			price: stripesim.Price{Amount: 30000, Interval: "year"}, lines: []string{credit, "subscription 30000 days 10-375 proration=false"},
			charges: []string{"day 10: 27900 succeeded"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, sub, customer := tenDaysIn(t, stripesim.Price{Amount: 3100})
			first := s.latestInvoice(t, sub)
			id := s.ChangePlanAndInvoice(sub, s.AddPrice(tc.price))
			equal(t, "invoice", s.Invoice(id).BillingReason+" "+s.Invoice(id).Status, "subscription_update paid")
			equal(t, "lines", s.lines(t, id), tc.lines)
			equal(t, "balance", s.CustomerBalance(customer), tc.balance)
			equal(t, "events of the balance", len(s.events(t, "customer.updated")) > 0, tc.balance != 0)
			event := s.events(t, "customer.subscription.updated")[0]
			equal(t, "previous invoice", event.GetPreviousValue("latest_invoice"), first)
			equal(t, "previous price", event.GetPreviousValue("items", "data", "0", "price", "unit_amount"), "3100")
			s.RunBilling(epoch.Add(32 * day))
			equal(t, "charges", s.charges(sub)[1:], tc.charges)
		})
	}
}

func TestProration_KeepsToTheCurrencysStep(t *testing.T) {
	t.Parallel()
	s, sub, customer := tenDaysIn(t, stripesim.Price{Amount: 100000, Currency: "isk"})
	s.ChangePlan(sub, s.AddPrice(stripesim.Price{Free: true, Currency: "isk"}))
	equal(t, "items", s.items(t, stripe.InvoiceItemListParams{Customer: &customer}), []string{"-67700 isk days 10-31 proration=true"})
}

func TestInvoice_Lines(t *testing.T) {
	t.Parallel()
	t.Run("BeyondTheFirstPage", func(t *testing.T) {
		t.Parallel()
		s, sub, _ := tenDaysIn(t, stripesim.Price{Amount: 3100})
		for range 11 {
			s.AddInvoiceItem(stripesim.InvoiceItem{Subscription: sub, Amount: 1})
		}
		s.RunBilling(epoch.Add(31 * day))
		in := s.invoice(t, s.latestInvoice(t, sub))
		equal(t, "embedded, has_more", fmt.Sprint(len(in.Lines.Data), in.Lines.HasMore), "10 true")
		all := drain[stripe.InvoiceLineItem](s.api.Invoices.ListLines(&stripe.InvoiceListLinesParams{Invoice: &in.ID})).must(t)
		equal(t, "the last lines", each(all[10:], describeLine), []string{"invoiceitem 1 days 10-10 proration=false", "subscription 3100 days 31-61 proration=false"})
	})
	t.Run("UsageLooksBack", func(t *testing.T) {
		t.Parallel()
		s, sub, _ := tenDaysIn(t, stripesim.Price{Metered: true})
		s.AddUsage(sub, 700)
		s.RunBilling(epoch.Add(31 * day))
		equal(t, "lines", s.lines(t, s.latestInvoice(t, sub)), []string{"subscription 700 days 0-31 proration=false"})
	})
	t.Run("ItemsAddedToAFinishedInvoice", func(t *testing.T) {
		t.Parallel()
		s, sub, _ := tenDaysIn(t, stripesim.Price{})
		id := s.AddInvoice(stripesim.Invoice{Subscription: sub, BillingReason: "subscription_update", Amount: 500})
		s.AddInvoiceItem(stripesim.InvoiceItem{Subscription: sub, Invoice: id, Amount: 500, Proration: true})
		equal(t, "lines", s.lines(t, id), []string{"invoiceitem 500 days 10-31 proration=true"})
	})
}

func TestSim_Prebill(t *testing.T) {
	t.Parallel()
	s, sub, _ := tenDaysIn(t, stripesim.Price{Amount: 1000})
	raw := func() string { return string(try(s.api.Subscriptions.Get(sub, nil)).must(t).LastResponse.RawJSON) }
	until := epoch.AddDate(0, 3, 0)
	seconds := strconv.FormatInt(until.Unix(), 10)
	equal(t, "lines", s.lines(t, s.Prebill(sub, until)), []string{"subscription 1000 days 31-61 proration=false", "subscription 1000 days 61-92 proration=false"})
	contains(t, raw(), `"billed_until":`+seconds)
	contains(t, rawField(t, []byte(raw()), "billing_schedules"), `"computed_timestamp":`+seconds)
	s.RunBilling(until.Add(time.Hour))
	equal(t, "charges", s.charges(sub), []string{"day 0: 1000 succeeded", "day 10: 2000 succeeded", "day 92: 1000 succeeded"})

	s.UpdateSubscription(sub, func(sub *stripesim.Subscription) { sub.HideBilledUntil = true })
	equal(t, "billed_until is shown", strings.Contains(raw(), "billed_until"), false)
}
