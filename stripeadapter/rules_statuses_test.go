package stripeadapter

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
)

// The rules of docs/guarantees.md and docs/refusals.md, in each of Stripe's
// statuses that they cover.

func TestStatuses_OfACharge(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	type charge = stripesim.Charge
	for want, charges := range map[string][]charge{
		"succeeded":         {{}, {Amount: 5000, AmountCaptured: 100}},
		"x_payment_pending": {{Method: "sepa_debit", Status: "pending"}, {Capture: stripesim.Uncaptured}, {Capture: stripesim.Uncaptured, Legacy: true}},
		"not_refundable": {
			{Status: "failed"}, {Capture: stripesim.Released}, {Capture: stripesim.Expired},
			{Capture: stripesim.Released, NoReleaseRefund: true}, {Capture: stripesim.Released, Legacy: true},
			{Method: "oxxo"}, {Method: "boleto"}, {Method: "interac_present"}, {Method: "stripe_account"},
		},
	} {
		for _, spec := range charges {
			t.Logf("%+v", spec)
			id := w.customersCharge(spec)
			w.refundAndDryRun(id, id, 100, want)
		}
	}
	w.wantStripeWrites(2)
}

func TestStatuses_OfADispute(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for status, want := range map[string]string{
		"warning_needs_response": "succeeded", "warning_under_review": "succeeded", "warning_closed": "succeeded", "won": "succeeded",
		"needs_response": "x_dispute_open", "under_review": "x_dispute_open", "one_that_is_new": "x_dispute_open", "lost": "not_refundable",
	} {
		t.Log(status)
		charge := w.charge(5000)
		w.Sim.AddDispute(stripesim.Dispute{Charge: charge, Status: status})
		w.refundAndDryRun(status, charge, 100, want)
	}
	w.wantStripeWrites(4)
}

func TestStatuses_OfAnEarlierRefund(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ours := map[string]string{"chargeless_key": "earlier"}
	for name, tc := range map[string]struct {
		earlier            stripesim.Refund
		age                time.Duration
		asked              int64
		pending, succeeded string
	}{
		"made by hand":        {stripesim.Refund{Amount: 3000}, 2 * time.Hour, 2000, "x_refund_pending", "would_succeed"},
		"24 hours old":        {stripesim.Refund{Amount: 3000, Metadata: ours}, day, 2000, "would_succeed", "would_succeed"},
		"over 24 hours old":   {stripesim.Refund{Amount: 3000, Metadata: ours}, day + time.Second, 2000, "x_refund_pending", "would_succeed"},
		"takes up the amount": {stripesim.Refund{Amount: 3000, Metadata: ours}, 2 * time.Hour, 2001, "x_refund_pending", "amount_exceeds_refundable"},
		"takes up the charge": {stripesim.Refund{Amount: 5000, Metadata: ours}, 2 * time.Hour, 1, "x_refund_pending", "already_refunded"},
	} {
		for status, want := range map[string]string{"pending": tc.pending, "requires_action": tc.pending, "succeeded": tc.succeeded} {
			t.Log(name, status)
			r := tc.earlier
			r.Charge, r.Status, r.Created = w.customersCharge(stripesim.Charge{Amount: 5000, Created: w.Ago(2 * day)}), status, w.Ago(tc.age)
			w.Sim.AddRefund(r)
			w.refund("", r.Charge, tc.asked).want(want)
		}
	}
}

func TestStatuses_OfTheRefundThatAStampShows(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for status, want := range map[string]sendOutcome{
		"succeeded": {"succeeded", idem.Succeeded},
		"pending":   {"pending", idem.Pending}, "requires_action": {"pending", idem.Pending},
		"failed": {"x_refund_failed", idem.Refused}, "canceled": {"x_refund_failed", idem.Refused},
	} {
		t.Log(status)
		charge := w.charge(10000)
		w.Sim.SetNextRefundStatus(charge, status)
		w.leaveUnstored(status, charge)
		w.refund(status, charge, 3000).want(want.says)
		w.wantLedgerState(status, want.state)
	}
	w.wantStripeWrites(5)
}

func TestStatuses_ThatOurRefundMovesBetween(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		from, to    string
		want        idem.State
		room, notes int
	}{
		{"pending", "requires_action", idem.Pending, 0, 0},
		{"pending", "succeeded", idem.Succeeded, 0, 1},
		{"pending", "failed", idem.Refused, 3000, 0},
		{"pending", "canceled", idem.Refused, 3000, 0},
		{"requires_action", "pending", idem.Pending, 0, 0},
		{"requires_action", "succeeded", idem.Succeeded, 0, 1},
		{"requires_action", "failed", idem.Refused, 3000, 0},
		{"requires_action", "canceled", idem.Refused, 3000, 0},
		{"succeeded", "pending", idem.Succeeded, 0, 1},
		{"succeeded", "requires_action", idem.Succeeded, 0, 1},
		{"succeeded", "failed", idem.Reversed, 0, 1},
		{"succeeded", "canceled", idem.Reversed, 0, 1},
	} {
		t.Run(tc.from+" to "+tc.to, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, makingFollowUps, withDailyUSD(3000))
			charge, invoice := w.invoicedCharge()
			w.Sim.SetNextRefundStatus(charge, tc.from)
			first := w.refund("K", charge, 3000)
			w.Sim.SetRefundStatus(w.refundMadeBy("K").ID, tc.to)

			w.getOperation("K")
			w.wantLedgerState("K", tc.want)
			if tc.from == "succeeded" {
				w.refund("K", charge, 3000).wantReplayOf(first)
			}
			w.Advance(time.Hour)
			w.watch()
			w.wantDailyRoom(int64(tc.room))
			wantField(t, "credit notes", len(w.Sim.CreditNotes(invoice)), tc.notes)
		})
	}
}

func TestStatuses_OfASubscription(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const succeeded, already = "succeeded", "already_canceled"
	for status, want := range map[string]map[bool]string{ // by whether the period's end is asked
		"trialing":           {false: succeeded, true: succeeded},
		"active":             {false: succeeded, true: succeeded},
		"past_due":           {false: succeeded, true: succeeded},
		"unpaid":             {false: succeeded, true: succeeded},
		"paused":             {false: succeeded},
		"incomplete":         {false: succeeded, true: "x_payment_pending"},
		"canceled":           {false: already, true: already},
		"incomplete_expired": {false: already, true: already},
	} {
		for atPeriodEnd, want := range want {
			key := fmt.Sprint(status, ":", atPeriodEnd)
			t.Log(key)
			id := w.customersSubscription(stripesim.Subscription{Status: status})
			w.Sim.ResetRequests()
			first := w.cancelAndDryRun(key, id, atPeriodEnd, want)
			if want != succeeded {
				w.wantStripeWrites(0)
				continue
			}
			w.cancelAndDryRun(key+" again", id, atPeriodEnd, already)
			w.WipeRedis()
			w.cancel(key, id, atPeriodEnd).wantReplayOf(first)
			w.wantStripeWrites(1)
			w.watch()
		}
	}
}

func TestStatuses_InWhichSomeoneElseHasEndedASubscription(t *testing.T) {
	t.Parallel()
	for from, ended := range map[string]string{"active": "canceled", "incomplete": "incomplete_expired"} {
		w := newWorld(t)
		id := w.customersSubscription(stripesim.Subscription{Status: from})
		w.leaveCancellationInDoubt(id, false)
		w.Sim.UpdateSubscription(id, func(s *stripesim.Subscription) { s.Status, s.EndedAt = ended, w.Now() })
		w.Advance(time.Hour)
		w.Sim.ResetRequests()

		w.pollToTheEnd("K").wantFailedWith("already_canceled")
		w.wantStripeWrites(0)
	}
}

func TestStatuses_OfAnInvoiceThatIsToBeVoided(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		method, status string // of the read before the void, or of the void's answer
		want           idem.FollowUpState
	}{
		{http.MethodGet, "draft", idem.FollowUpSkipped},
		{http.MethodGet, "uncollectible", idem.FollowUpSkipped},
		{http.MethodGet, "paid", idem.FollowUpFailed},
		{http.MethodGet, "void", idem.FollowUpDone},
		{http.MethodPost, "draft", idem.FollowUpWaiting},
		{http.MethodPost, "open", idem.FollowUpWaiting},
		{http.MethodPost, "uncollectible", idem.FollowUpWaiting},
		{http.MethodPost, "paid", idem.FollowUpWaiting},
	} {
		t.Run(tc.method+" "+tc.status, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, makingFollowUps)
			subscription, invoice := w.overdueSubscription()
			w.Sim.FailNext(1, tc.method, "/v1/invoices/", answering(`{"id":%q,"status":%q}`, invoice, tc.status))
			w.cancel("K", subscription, true).want("succeeded")
			w.wantFollowUp(idem.Succeeded, tc.want)
			wantField(t, "a void was sent", len(w.Sim.RequestsTo(http.MethodPost, "/v1/invoices/")) > 0, tc.method == http.MethodPost)
		})
	}
}
