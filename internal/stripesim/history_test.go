package stripesim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/internal/stripesim"
)

// story lists the events whose type has this prefix, oldest first, each with its
// object's status and the status before, if the event gives one.
func (s *shop) story(t *testing.T, prefix string) (story []string) {
	t.Helper()
	for _, e := range slices.Backward(s.events(t)) {
		name, matches := strings.CutPrefix(string(e.Type), prefix)
		if !matches {
			continue
		}
		entry := name + " " + e.GetObjectValue("status")
		if before := e.GetPreviousValue("status"); before != "" {
			entry += " from " + before
		}
		story = append(story, entry)
	}
	return story
}

func TestInvoice_FinalizedThenDeclinedThenPaidLate(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	sub := s.subscribe(stripesim.Subscription{})
	id := s.AddUnpaidRenewal(sub, stripesim.Finalized)
	in := s.invoice(t, id)
	equal(t, "attempted", in.Attempted, false)
	equal(t, "first attempt", in.NextPaymentAttempt, epoch.Add(time.Hour).Unix())

	s.SetPaymentStatus(in.Customer.ID, "failed")
	s.RunBilling(epoch.Add(time.Hour))
	s.advance(2 * day)
	s.PayInvoice(id)
	equal(t, "paid_at", s.invoice(t, id).StatusTransitions.PaidAt, epoch.Add(2*day).Unix())
	equal(t, "invoice", s.story(t, "invoice."), []string{
		"updated open from draft", "finalized open", "updated open", "payment_failed open", "updated paid from open", "paid paid", "payment_succeeded paid",
	})
	equal(t, "subscription", s.story(t, "customer.subscription."), []string{"updated past_due from active", "updated active from past_due"})
}

func TestInvoice_OneOffCreditedAndVoidedByHand(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	id := s.AddInvoice(stripesim.Invoice{Customer: s.AddCustomer(stripesim.Customer{Currency: "jpy"}), Status: "draft", Amount: 5000})
	s.FinalizeInvoice(id)
	in := s.invoice(t, id)
	equal(t, "invoice", fmt.Sprintf("%s %s %s", in.BillingReason, in.Currency, collection(in)), "manual jpy open attempts=0 auto_advance=true retry=true")
	equal(t, "lines", s.lines(t, id), []string{"invoiceitem 5000 days 0-0 proration=false"})

	s.VoidCreditNote(s.AddCreditNote(stripesim.CreditNote{Invoice: id, Amount: 500}))
	equal(t, "credit note", s.story(t, "credit_note."), []string{"created issued", "voided void"})
	equal(t, "due before the note was voided", s.events(t, "invoice.updated")[0].GetPreviousValue("amount_due"), "4500")
	s.VoidInvoice(id)
	equal(t, "the last events", s.story(t, "invoice.")[4:], []string{"updated void from open", "voided void"})
}

func TestRefund_EndsWithAChosenReason(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{RefundEvents: []string{"charge.refund.updated", "refund.created", "refund.failed"}})
	charge := s.AddCharge(stripesim.Charge{Amount: 5000, Currency: "jpy"})
	failed := s.AddRefund(stripesim.Refund{Charge: charge, Amount: 1000})
	canceled := s.AddRefund(stripesim.Refund{Charge: charge, Amount: 2000})
	equal(t, "refunded before the second", s.events(t, "charge.refunded")[0].GetPreviousValue("amount_refunded"), "1000")
	s.FailRefund(failed, "charge_for_pending_refund_disputed")
	s.SetRefundStatus(canceled, "requires_action")
	s.CancelRefund(canceled, "")

	equal(t, "reasons", each([]string{failed, canceled}, func(id string) stripe.RefundFailureReason {
		return try(s.api.Refunds.Get(id, nil)).must(t).FailureReason
	}), []stripe.RefundFailureReason{"charge_for_pending_refund_disputed", "merchant_request"})
	equal(t, "refunded", s.Charge(charge).AmountRefunded, 0)
	equal(t, "older events", s.story(t, "charge.refund."), []string{
		"updated failed from succeeded", "updated requires_action from succeeded", "updated canceled from requires_action",
	})
	equal(t, "newer events", s.story(t, "refund."), []string{"created succeeded", "created succeeded", "failed failed"})
}

func TestDispute_Events(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ statuses, want []string }{
		"Won": {[]string{"", "under_review", "won"}, []string{
			"created needs_response", "funds_withdrawn needs_response", "updated under_review from needs_response", "closed won", "funds_reinstated won",
		}},
		"AddedAsLost":   {[]string{"lost"}, []string{"created needs_response", "funds_withdrawn needs_response", "closed lost"}},
		"InquiryClosed": {[]string{"warning_needs_response", "warning_closed"}, []string{"created warning_needs_response", "closed warning_closed"}},
		"InquiryEscalated": {[]string{"warning_needs_response", "needs_response"}, []string{
			"created warning_needs_response", "updated needs_response from warning_needs_response", "funds_withdrawn needs_response",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, stripesim.Options{})
			charge := s.AddCharge(stripesim.Charge{Method: "sepa_debit"})
			s.AddRefund(stripesim.Refund{Charge: charge})
			id := s.AddDispute(stripesim.Dispute{Charge: charge, Status: tc.statuses[0]})
			for _, status := range tc.statuses[1:] {
				s.SetDisputeStatus(id, status)
			}
			equal(t, "events", s.story(t, "charge.dispute."), tc.want)
		})
	}
}

func TestDispute_ListedByChargeAndDate(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	charge := s.AddCharge(stripesim.Charge{})
	s.AddDispute(stripesim.Dispute{Charge: charge, Created: epoch.Add(-day)})
	s.AddDispute(stripesim.Dispute{Charge: s.AddCharge(stripesim.Charge{})})
	want := s.AddDispute(stripesim.Dispute{Charge: charge})
	found := drain[stripe.Dispute](s.api.Disputes.List(&stripe.DisputeListParams{
		Charge: &charge, CreatedRange: &stripe.RangeQueryParams{GreaterThanOrEqual: epoch.Unix()},
	})).must(t)
	equal(t, "disputes", each(found, func(d *stripe.Dispute) string { return d.ID }), []string{want})
}

func TestSim_SettleCharge_EmitsItsOutcome(t *testing.T) {
	t.Parallel()
	for _, outcome := range []string{"succeeded", "failed"} {
		s := newShop(t, stripesim.Options{})
		s.SettleCharge(s.AddCharge(stripesim.Charge{Method: "sepa_debit", Status: "pending"}), outcome)
		equal(t, "events", s.story(t, "charge."), []string{"pending pending", outcome + " " + outcome})
	}
}

func TestSim_SetEndDate(t *testing.T) {
	t.Parallel()
	end := epoch.AddDate(0, 3, 0)
	for scheduled, behaviors := range map[bool][]string{false: nil, true: {"release", "cancel"}} {
		s := newShop(t, stripesim.Options{})
		id := s.subscribe(stripesim.Subscription{Scheduled: scheduled})
		s.SetEndDate(id, end)
		sub := try(s.api.Subscriptions.Get(id, nil)).must(t)
		equal(t, "cancel_at and canceled_at", []int64{sub.CancelAt, sub.CanceledAt}, []int64{end.Unix(), epoch.Unix()})
		equal(t, "flag", sub.CancelAtPeriodEnd, false)

		s.ResumeSubscription(id)
		equal(t, "cancel_at once removed", s.Subscription(id).CancelAt, time.Time{})
		equal[any](t, "cancel_at before that", s.events(t, "customer.subscription.updated")[0].Data.PreviousAttributes["cancel_at"], float64(end.Unix()))
		equal(t, "the schedule's end_behavior, newest first", each(s.events(t, "subscription_schedule.updated"), func(e *stripe.Event) string {
			return e.GetObjectValue("end_behavior")
		}), behaviors)
	}
}

func TestSim_PauseSubscription(t *testing.T) {
	t.Parallel()
	s := newShop(t, stripesim.Options{})
	id := s.subscribe(stripesim.Subscription{Status: "trialing"})
	s.advance(day)
	s.PauseSubscription(id)
	equal(t, "trial's end", s.Subscription(id).TrialEnd, epoch.Add(day))
	equal(t, "events", s.story(t, "customer.subscription."), []string{"updated paused from trialing", "paused paused"})
}
