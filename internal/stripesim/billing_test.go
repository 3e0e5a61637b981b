package stripesim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/internal/stripesim"
)

// charges lists a subscription's customer's charges, each with its day counted from the epoch.
func (s *shop) charges(subscription string) []string {
	return each(s.Charges(s.Subscription(subscription).Customer), func(c stripesim.Charge) string {
		return fmt.Sprintf("day %d: %d %s", c.Created.Sub(epoch)/day, c.Amount, c.Status)
	})
}

func (s *shop) invoice(t *testing.T, id string) *stripe.Invoice {
	t.Helper()
	return try(s.api.Invoices.Get(id, nil)).must(t)
}

func TestSim_RunBilling(t *testing.T) {
	t.Parallel()
	type subscription = stripesim.Subscription
	for name, tc := range map[string]struct {
		sub     subscription
		arrange func(s *shop, id, customer string)
		charges []string // by day 45
		status  string
	}{
		"Renews":       {charges: []string{"day 31: 1999 succeeded"}, status: "active"},
		"EndsATrial":   {sub: subscription{TrialEnd: epoch.Add(20 * day)}, charges: []string{"day 20: 1999 succeeded"}, status: "active"},
		"Ends":         {sub: subscription{CancelAtPeriodEnd: true}, status: "canceled"},
		"Incomplete":   {sub: subscription{Status: "incomplete"}, status: "incomplete_expired"},
		"Paused":       {sub: subscription{Status: "paused"}, status: "paused"},
		"KeptAsDraft":  {sub: subscription{PauseCollection: "keep_as_draft"}, status: "active"},
		"PausedByVoid": {sub: subscription{PauseCollection: "void"}, status: "active"},
		"SendsInvoice": {sub: subscription{SendInvoice: true}, status: "active"},
		"GivesUp": {
			arrange: func(s *shop, _, customer string) { s.SetPaymentStatus(customer, "failed") },
			charges: []string{"day 31: 1999 failed", "day 34: 1999 failed", "day 37: 1999 failed", "day 40: 1999 failed"}, status: "unpaid",
		},
		"UsesCreditFirst": {
			arrange: func(s *shop, id, _ string) {
				s.AddCreditNote(stripesim.CreditNote{Invoice: s.AddInvoice(stripesim.Invoice{Subscription: id}), CreditAmount: 999})
			},
			charges: []string{"day 0: 1999 succeeded", "day 31: 1000 succeeded"}, status: "active",
		},
		"BillsProrationsAndUsageAtTheEnd": {
			arrange: func(s *shop, id, _ string) {
				s.ChangePlan(id, s.AddPrice(stripesim.Price{Amount: 2999}))
				s.AddUsage(id, 50)
				s.CancelSubscription(id, true)
			},
			charges: []string{"day 31: 1050 succeeded"}, status: "canceled",
		},
		"FreeDaysPutOffTheRenewal": {
			arrange: func(s *shop, id, _ string) { s.GiveFreeDays(id, epoch.Add(40*day)) },
			charges: []string{"day 40: 1999 succeeded"}, status: "active",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, stripesim.Options{})
			id := s.subscribe(tc.sub)
			if tc.arrange != nil {
				tc.arrange(s, id, s.Subscription(id).Customer)
			}
			s.RunBilling(epoch.Add(45 * day))
			equal(t, "charges", s.charges(id), tc.charges)
			equal(t, "status", s.Subscription(id).Status, tc.status)
		})
	}
}

func TestSim_AddUnpaidRenewal(t *testing.T) {
	t.Parallel()
	for why, want := range map[stripesim.Unpaid][]string{
		stripesim.Drafted:    {"active", "draft attempts=0 auto_advance=true retry=true", "active", "paid"},
		stripesim.Finalized:  {"active", "open attempts=0 auto_advance=true retry=true", "active", "paid"},
		stripesim.Declined:   {"past_due", "open attempts=1 auto_advance=true retry=true", "active", "paid"},
		stripesim.Processing: {"active", "open attempts=1 auto_advance=true retry=false", "active", "open"},
		stripesim.GivenUp:    {"unpaid", "open attempts=4 auto_advance=false retry=false", "unpaid", "open"},
		stripesim.Sent:       {"active", "open attempts=0 auto_advance=true retry=false", "past_due", "open"},
		stripesim.SentAndDue: {"past_due", "open attempts=0 auto_advance=true retry=false", "past_due", "open"},
	} {
		s := newShop(t, stripesim.Options{})
		sub := s.subscribe(stripesim.Subscription{})
		id := s.AddUnpaidRenewal(sub, why)
		before := []string{s.Subscription(sub).Status, collection(try(s.api.Invoices.Get(id, nil)).must(t))}
		s.RunBilling(epoch.Add(30 * day))
		equal(t, "now, and after 30 days", append(before, s.Subscription(sub).Status, s.Invoice(id).Status), want)
	}
}

func TestInvoice_WhileItsPaymentIsProcessing(t *testing.T) {
	t.Parallel()
	for outcome, want := range map[string]string{"succeeded": "paid active", "failed": "open past_due"} {
		s := newShop(t, stripesim.Options{})
		sub := s.subscribe(stripesim.Subscription{})
		id := s.AddUnpaidRenewal(sub, stripesim.Processing)
		in := drain[stripe.Invoice](s.api.Invoices.List(&stripe.InvoiceListParams{
			Subscription: &sub, Status: new("open"), Expand: []*string{new("data.payment_intent"), new("data.charge")},
		})).must(t)[0]
		equal(t, "payment", fmt.Sprintf("%s %s", in.PaymentIntent.Status, in.Charge.Status), "processing pending")
		try(s.api.Invoices.VoidInvoice(id, nil)).fails(t, 400, "")
		s.SettleCharge(in.Charge.ID, outcome)
		equal(t, "invoice and subscription", s.Invoice(id).Status+" "+s.Subscription(sub).Status, want)
	}
}

func TestInvoice_DraftShowsTheCustomersCredit(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	sub := s.AddSubscription(stripesim.Subscription{Customer: s.AddCustomer(stripesim.Customer{Balance: -999})})
	in := try(s.api.Invoices.Get(s.AddUnpaidRenewal(sub, stripesim.Drafted), nil)).must(t)
	equal(t, "total, starting balance, due", []int64{in.Total, in.StartingBalance, in.AmountDue}, []int64{1999, -999, 1000})
}

func TestInvoice_CreditedBeforePayment(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	sub := s.subscribe(stripesim.Subscription{})
	id := s.AddUnpaidRenewal(sub, stripesim.Declined)
	s.VoidCreditNote(s.AddCreditNote(stripesim.CreditNote{Invoice: id, Amount: 500}))
	s.AddCreditNote(stripesim.CreditNote{Invoice: id, Amount: 999})
	equal(t, "charged", s.Charge(s.PayInvoice(id)).Amount, 1000)
	in := try(s.api.Invoices.Get(id, nil)).must(t)
	equal(t, "paid, credited before and after", []int64{in.AmountPaid, in.PrePaymentCreditNotesAmount, in.PostPaymentCreditNotesAmount}, []int64{1000, 999, 0})
	equal(t, "subscription", s.Subscription(sub).Status, "active")
}

func TestCreditNote_Mixed(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	id := s.AddInvoice(stripesim.Invoice{Customer: s.AddCustomer(stripesim.Customer{}), Amount: 9000, Status: "open"})
	charge := s.PayInvoicePart(id, 4000)
	amounts := func() string {
		in := s.invoice(t, id)
		return fmt.Sprintf("%s due=%d paid=%d remaining=%d credited=%d+%d",
			in.Status, in.AmountDue, in.AmountPaid, in.AmountRemaining, in.PrePaymentCreditNotesAmount, in.PostPaymentCreditNotesAmount)
	}
	equal(t, "paid in part", amounts(), "open due=9000 paid=4000 remaining=5000 credited=0+0")
	try(s.api.CreditNotes.New(&stripe.CreditNoteParams{Invoice: &id, Amount: new(int64(6000))})).fails(t, 400, "")

	note := s.AddCreditNote(stripesim.CreditNote{Invoice: id, Amount: 6000, RefundAmount: 1000})
	raw := try(s.api.CreditNotes.Get(note, nil)).must(t).LastResponse.RawJSON
	equal(t, "credit note", each([]string{"type", "total", "pre_payment_amount", "post_payment_amount"}, func(field string) string {
		return rawField(t, raw, field)
	}), []string{`"mixed"`, "6000", "5000", "1000"})
	equal(t, "credited", amounts(), "paid due=4000 paid=4000 remaining=0 credited=5000+1000")
	equal(t, "refunded", s.Charge(charge).AmountRefunded, 1000)
}

func TestInvoice_PaidInTwoParts(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	id := s.AddInvoice(stripesim.Invoice{Customer: s.AddCustomer(stripesim.Customer{}), Amount: 9000, Status: "open"})
	first, second := s.Charge(s.PayInvoicePart(id, 4000)), s.Charge(s.PayInvoice(id))
	equal(t, "the rest", second.Amount, 5000)
	equal(t, "one PaymentIntent", first.PaymentIntent == second.PaymentIntent, false)
	equal(t, "paid", s.invoice(t, id).AmountPaid, 9000)
}

func TestSubscription_MixedIntervals(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	id := s.subscribe(stripesim.Subscription{Items: []stripesim.Item{
		{Price: s.AddPrice(stripesim.Price{Interval: "year", Amount: 36500})}, {Price: s.AddPrice(stripesim.Price{Amount: 500})},
	}})
	equal(t, "period's end", s.Subscription(id).PeriodEnd, epoch.AddDate(0, 1, 0))
	s.RunBilling(epoch.AddDate(1, 0, 0).Add(time.Hour))
	equal(t, "last two charges", s.charges(id)[10:], []string{"day 337: 500 succeeded", "day 365: 37000 succeeded"})
}
