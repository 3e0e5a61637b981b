package stripeadapter

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

// The guards that look beyond the charge or the subscription itself.

// invoicedCharge adds a renewal of 4999 that was paid.
func (w *world) invoicedCharge() (charge, invoice string) {
	customer := w.Sim.AddCustomer(stripesim.Customer{})
	subscription := w.Sim.AddSubscription(stripesim.Subscription{Customer: customer, Price: w.Sim.AddPrice(stripesim.Price{Amount: 4999})})
	charge = w.Sim.AddRenewals(subscription, 1)[0]
	return charge, w.Sim.Charge(charge).Invoice
}

// overdueSubscription adds one whose renewal was declined, and is being retried.
func (w *world) overdueSubscription() (subscription, invoice string) {
	subscription = w.subscription()
	return subscription, w.Sim.AddUnpaidRenewal(subscription, stripesim.Declined)
}

// refundAndDryRun checks that both give one answer, and returns the real one's.
func (r *replica) refundAndDryRun(key, charge string, amount int64, want string) reply {
	r.t.Helper()
	return r.withDryRun(func(key string) reply { return r.refund(key, charge, amount) }, key, want)
}

func (r *replica) cancelAndDryRun(key, subscription string, atPeriodEnd bool, want string) reply {
	r.t.Helper()
	return r.withDryRun(func(key string) reply { return r.cancel(key, subscription, atPeriodEnd) }, key, want)
}

func (r *replica) withDryRun(ask func(key string) reply, key, want string) reply {
	r.t.Helper()
	dryRun, answer := ask(""), ask(key).want(want)
	if answer.Status == http.StatusOK {
		dryRun.want("would_succeed")
	} else {
		dryRun.wantReplayOf(answer)
	}
	return answer
}

func (a reply) wantNaming(text string) {
	a.t.Helper()
	if !strings.Contains(string(a.Body), text) {
		a.t.Errorf("%s does not name %s", a.Body, text)
	}
}

func (r *replica) wantNoDenials() {
	r.t.Helper()
	r.locked(func() { wantField(r.t, "denials", r.denials, nil) })
}

func TestAlreadyCredited(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		note                    stripesim.CreditNote
		left, withoutPermission int64
	}{
		"to the balance":         {stripesim.CreditNote{CreditAmount: 4999}, 0, 0},
		"outside Stripe":         {stripesim.CreditNote{OutOfBandAmount: 1000}, 3999, 3999},
		"as a refund":            {stripesim.CreditNote{RefundAmount: 1000}, 3999, 2999},
		"as a refund and credit": {stripesim.CreditNote{RefundAmount: 1000, CreditAmount: 500}, 3499, 2499},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			charge, invoice := w.invoicedCharge()
			tc.note.Invoice = invoice
			w.Sim.AddCreditNote(tc.note)
			w.Advance(time.Hour)
			wantLeft := func(left int64) {
				t.Helper()
				if left > 0 {
					w.refund("", charge, left).want("would_succeed")
				}
				want := "x_already_credited"
				if left == 4999-tc.note.RefundAmount {
					want = "amount_exceeds_refundable"
				}
				w.refundAndDryRun(w.Now().String(), charge, left+1, want)
				w.Advance(time.Second)
			}
			wantLeft(tc.left)
			w.Sim.Deny("credit_note_read")
			wantLeft(tc.withoutPermission)
			w.wantNoDenials()
			w.wantStripeWrites(0)
		})
	}
}

func TestOptionalReadThatFailsIsNoAnswer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	credited, invoice := w.invoicedCharge()
	w.Sim.AddCreditNote(stripesim.CreditNote{Invoice: invoice, CreditAmount: 1})
	labelled := w.customersCharge(stripesim.Charge{TransferGroup: "order_1"})
	for _, path := range []string{"/v1/credit_notes", "/v1/transfers", "/v1/invoiceitems", "/v1/invoices"} {
		w.failStripeReads(path)
	}
	w.refund("credited", credited, 100).want("unavailable")
	w.refund("labelled", labelled, 100).want("unavailable")
	w.cancel("at once", w.subscription(), false).want("unavailable")
	w.cancel("later", w.subscription(), true).want("unavailable")
	w.wantStripeWrites(0)
}

func TestTransferGroupThatCannotBeReadIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Sim.Deny("transfer_read")
	w.refundAndDryRun("K", w.customersCharge(stripesim.Charge{TransferGroup: "order_1"}), 100, "x_connect_transfer").wantNaming("CONNECT_REFUNDS=platform_pays")
	w.wantNoDenials()
}

func TestRefundPending_BesideAKeyThatChargelessHasLostSightOf(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	stuck, slow, other := w.charge(10000), w.charge(10000), w.charge(10000)
	w.failRefundSends(stripesim.ServerError(stripesim.WorkLate))
	w.refund("A", stuck, 1000).want("unavailable")
	w.leavePending("slow", slow)
	w.refundAndDryRun("while Chargeless follows A", stuck, 500, "succeeded")

	w.Advance(pastWindow)
	w.refundAndDryRun("B", stuck, 1000, "x_refund_pending")
	w.refundAndDryRun("too much", stuck, 10000, "amount_exceeds_refundable")
	w.refundAndDryRun("another charge", other, 1000, "succeeded")
	w.refundAndDryRun("beside a pending one", slow, 1000, "succeeded")
	w.Sim.RunLate()
	w.wantRefunds(stuck, 500, 1000)

	w.Advance(day)
	w.refundAndDryRun("a day later", slow, 1000, "x_refund_pending")
	w.watch()
	w.Advance(time.Hour)
	w.refundAndDryRun("once A has settled", stuck, 1000, "succeeded")
}

func TestRefundPending_OfTheWholeChargeIsNoDenial(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.charge(3000)
	refund := w.leavePending("first", charge)
	w.refundAndDryRun("second", charge, 3000, "x_refund_pending")
	w.Sim.SetRefundStatus(refund, "succeeded")
	w.refundAndDryRun("third", charge, 3000, "already_refunded")
}

func TestRefundedMeanwhile(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		before, after string // the status of a refund by hand
		wait          time.Duration
		want          contract.Code
	}{
		"later":                        {"", "succeeded", time.Minute, "x_refunded_meanwhile"},
		"in the same second":           {"", "succeeded", 0, "x_refunded_meanwhile"},
		"before its look-back":         {"succeeded", "", 0, ""},
		"before and after":             {"succeeded", "succeeded", 0, "x_refunded_meanwhile"},
		"later, but that refund fails": {"", "failed", time.Minute, "x_earlier_refund_failed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			charge := w.charge(10000)
			byHand := func(status string) {
				if status != "" {
					w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 1000, Status: status})
				}
			}
			byHand(tc.before)
			w.Advance(2*time.Minute + time.Second)
			w.failRefundSends(stripesim.LockTimeout())
			w.refund("K", charge, 1000).want("rate_limited")
			w.Advance(tc.wait)
			w.refund("another key", charge, 500).want("succeeded")
			byHand(tc.after)

			if answer := w.pollToTheEnd("K"); tc.want == "" {
				answer.want("succeeded")
			} else {
				answer.wantFailedWith(tc.want)
			}
		})
	}
}

func TestStripesRejectionIsADenialOnlyIfOurReadAgrees(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.failRefundSends(stripesim.Fault{Reject: &stripesim.Error{Param: "amount"}})
	w.refund("fits", w.charge(5000), 1000).want("x_stripe_error")

	charge := w.charge(5000)
	w.failRefundSends(stripesim.Fault{Before: func() { w.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 4500}) }})
	w.refund("no longer fits", charge, 1000).want("amount_exceeds_refundable")
}

func TestPaymentsThatAreNotRefunded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	copied := w.customersCharge(stripesim.Charge{Method: "stripe_account"})
	wantField(t, "refund_route", w.soleTransaction(copied).RefundRoute, "unsupported")
	w.refundAndDryRun("a destination charge's copy", copied, 100, "not_refundable")
	w.refundAndDryRun("declined", w.customersCharge(stripesim.Charge{Status: "failed"}), 100, "not_refundable")
	w.refundAndDryRun("processing", w.customersCharge(stripesim.Charge{Method: "sepa_debit", Status: "pending"}), 100, "x_payment_pending")

	inquired := w.charge(3000)
	w.Sim.AddDispute(stripesim.Dispute{Charge: inquired, Status: "warning_closed"})
	w.leavePending("all of it", inquired)
	w.refundAndDryRun("after an inquiry", inquired, 100, "x_refund_pending")
}

func TestOpenInvoice(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const refused = "x_open_invoice"
	choices := [3]mapping.OpenInvoices{"refuse", mapping.VoidOpenInvoices, mapping.KeepOpenInvoices}
	for name, tc := range map[string]struct {
		why  stripesim.Unpaid
		want [3]string // the refusal, or the invoice's status afterwards
	}{
		"declined":              {stripesim.Declined, [3]string{refused, "void", "open"}},
		"sent, and late":        {stripesim.SentAndDue, [3]string{refused, "void", "open"}},
		"about to be charged":   {stripesim.Drafted, [3]string{refused, refused, "draft"}},
		"finalised":             {stripesim.Finalized, [3]string{refused, refused, "open"}},
		"processing":            {stripesim.Processing, [3]string{"open", "open", "open"}},
		"sent, and not yet due": {stripesim.Sent, [3]string{"open", "open", "open"}},
		"no longer collected":   {stripesim.GivenUp, [3]string{"open", "open", "open"}},
	} {
		for i, choice := range choices {
			t.Run(name+" with "+string(choice), func(t *testing.T) {
				t.Parallel()
				r := w.newReplica(t, merchantChooses(func(o *mapping.Options) { o.OpenInvoices = choice }))
				subscription := w.subscription()
				invoice := w.Sim.AddUnpaidRenewal(subscription, tc.why)
				if tc.want[i] == refused {
					r.cancelAndDryRun(subscription, subscription, true, refused).wantNaming("OPEN_INVOICES")
					r.cancelAndDryRun(subscription+" at once", subscription, false, "succeeded")
					return
				}
				r.cancelAndDryRun(subscription, subscription, true, "succeeded")
				wantField(t, "the invoice", w.Sim.Invoice(invoice).Status, tc.want[i])
			})
		}
	}
}

func TestMixedIntervals(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	with := func(prices ...stripesim.Price) string {
		var s stripesim.Subscription
		for _, price := range prices {
			s.Items = append(s.Items, stripesim.Item{Price: w.Sim.AddPrice(price)})
		}
		return w.customersSubscription(s)
	}
	yearly := stripesim.Price{Interval: "year"}
	mixed := with(yearly, stripesim.Price{Interval: "month"})
	w.cancelAndDryRun("mixed", mixed, true, "x_mixed_intervals")
	w.cancelAndDryRun("at once", mixed, false, "succeeded")
	w.cancelAndDryRun("one length", with(yearly, stripesim.Price{Interval: "month", IntervalCount: 12}), true, "succeeded")
}

func TestPendingProrations(t *testing.T) {
	t.Parallel()
	for name, busy := range map[string]bool{"a quiet account": false, "an account with pages of pending items": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			with := func(item stripesim.InvoiceItem) string {
				item.Subscription = w.subscription()
				w.Sim.AddInvoiceItem(item)
				return item.Subscription
			}
			upgrade := stripesim.InvoiceItem{Amount: 18000, Proration: true}
			upgraded, downgraded := with(upgrade), with(stripesim.InvoiceItem{Amount: -500, Proration: true})
			billed, forgiven, fee := with(upgrade), with(upgrade), with(stripesim.InvoiceItem{Amount: 700})
			for i, crowded := 0, w.subscription(); busy && i <= 100; i++ {
				w.Sim.AddInvoiceItem(stripesim.InvoiceItem{Subscription: crowded, Amount: 1, Proration: true})
			}

			w.cancelAndDryRun("upgraded", upgraded, false, "x_unbilled_usage").wantNaming("METERED_CANCEL")
			w.cancelAndDryRun("downgraded", downgraded, false, "x_unbilled_usage")
			w.cancelAndDryRun("at the period's end", downgraded, true, "succeeded")
			w.cancelAndDryRun("no proration", fee, false, "x_unbilled_usage")
			for subscription, tc := range map[string]struct {
				choice mapping.MeteredCancel
				bills  string
			}{billed: {mapping.InvoiceUsage, "true"}, forgiven: {mapping.ForgiveUsage, "false"}} {
				w.newReplica(t, merchantChooses(func(o *mapping.Options) { o.MeteredCancel = tc.choice })).cancel(subscription, subscription, false).want("succeeded")
				wantField(t, "invoice_now", w.Sim.RequestsTo(http.MethodDelete, "/v1/subscriptions/"+subscription)[0].Form.Get("invoice_now"), tc.bills)
			}

			w.Sim.Deny("invoice_item_read")
			w.cancelAndDryRun("without the permission", w.subscription(), false, "x_unbilled_usage").wantNaming("Invoice items")
			w.wantNoDenials()
		})
	}
}

func TestSubscriptionThatChangedWhileItsKeyWaited(t *testing.T) {
	t.Parallel()
	w := newWorld(t, merchantChooses(func(o *mapping.Options) { o.MeteredCancel = mapping.InvoiceUsage }))
	subscription := w.subscription()
	w.Sim.FailNext(1, http.MethodDelete, "/v1/subscriptions", stripesim.LockTimeout())
	w.cancel("K", subscription, false).want("rate_limited")

	// The stored request would delete this upgrade's proration.
	w.Sim.ChangePlan(subscription, w.Sim.AddPrice(stripesim.Price{Amount: 90000}))
	w.cancel("K", subscription, false).want("x_subscription_changed")
	w.wantCancellation(subscription, "active", false)
}

func TestSubscriptionThatChangedBeforeItsKeyWasEverRead(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	subscription := w.subscription()
	w.Sim.FailNext(1, http.MethodGet, "/v1/subscriptions/", stripesim.BadGateway())
	w.cancel("K", subscription, true).want("unavailable")
	w.Sim.CancelSubscription(subscription, true)
	w.Sim.ResumeSubscription(subscription)
	w.cancel("K", subscription, true).want("x_subscription_changed")
}

func TestApprovalRequired_IsPendingUnderAnyStatus(t *testing.T) {
	t.Parallel()
	for _, status := range []int{200, 202, 400, 402, 403, 409, 429, 500} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			charge := w.charge(10000)
			w.failRefundSends(stripesim.ApprovalRequired(status))
			w.refund("K", charge, 3000).want("pending")
			w.wantNotified(idem.Stuck, "K")
			w.wantNoDenials()

			w.refund("K", charge, 3000).want("pending")
			w.Advance(pastWindow)
			w.watch()
			w.pollToTheEnd("K").want("pending")
			w.Sim.Approve()
			w.pollToTheEnd("K").want("succeeded")
			w.wantStripeWrites(1)
			w.wantRefunds(charge, 3000)
		})
	}
}

func TestApprovalRequired_OfACancellation(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"/v1/subscription_schedules/", "/v1/subscriptions/"} {
		w, subscription := newScheduledWorld(t)
		w.Sim.FailNext(1, http.MethodPost, path, stripesim.ApprovalRequired(403))
		w.cancel("K", subscription, true).want("pending")
		w.Sim.ResetRequests()
		w.Advance(time.Hour)
		w.pollToTheEnd("K").want("pending")
		w.wantStripeWrites(0)
	}
}

func TestApprovalRequired_StopsEveryFenceAndResendUnderThatAPIKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.leaveSucceeded("earlier", w.charge(10000))
	w.leaveInDoubt("in doubt", w.charge(10000))
	w.failRefundSends(stripesim.ApprovalRequired(403))
	w.refund("K", w.charge(10000), 3000).want("pending")
	w.Sim.ResetRequests()

	rotated := w.newReplica(t, func(s *settings) { s.account.APIKey = "sk_test_rotated" })
	for range 2 { // inside the window, and after it
		w.pollToTheEnd("in doubt").want("pending")
		rotated.getOperation("in doubt").want("pending")
		rotated.adapter.Wait()
		w.Advance(pastWindow)
	}
	w.wantStripeWrites(0)
	w.wantNotified(idem.Stuck, "in doubt")

	charge := w.charge(10000)
	w.failRefundSends(stripesim.Fault{Drop: stripesim.DropBefore})
	rotated.refund("under the new API key", charge, 3000).want("unavailable")
	rotated.refund("under the new API key", charge, 3000).want("succeeded")
}

func TestApprovalRequired_IsResolvedOnlyOnTheOperatorsWord(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.failRefundSends(stripesim.ApprovalRequired(403))
	w.refund("K", w.charge(10000), 3000).want("pending")
	w.leaveInDoubt("whose answer was lost", w.charge(10000))
	w.Advance(2 * day)

	for _, key := range []string{"K", "whose answer was lost"} {
		if r, err := w.adapter.machine.Resolve(t.Context(), key, false); !errors.Is(err, idem.ErrAwaitsApproval) || r.Situation() != idem.AwaitingApproval {
			t.Fatalf("resolving %q gave %v", key, err)
		}
		if r, err := w.adapter.machine.Resolve(t.Context(), key, true); err != nil || r.State != idem.Refused {
			t.Fatalf("got %s, %v", r.State, err)
		}
	}
	w.wantStripeWrites(2)
}
