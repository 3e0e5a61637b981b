package stripeadapter

import (
	"net/http"
	"testing"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

func makingFollowUps(s *settings) {
	s.account.Mapping.CreditNotes, s.account.Mapping.OpenInvoices = true, mapping.VoidOpenInvoices
}

// followUpCase is a key K with a follow-up of one kind.
type followUpCase struct {
	*world
	path string // of the follow-up's write
	ask  func(*replica) reply
	made func() int
}

// forEachFollowUp runs test on a credit note, and on a void.
func forEachFollowUp(t *testing.T, test func(*testing.T, followUpCase)) {
	t.Helper()
	t.Run("credit note", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t, makingFollowUps)
		charge, invoice := w.invoicedCharge()
		test(t, followUpCase{w, "/v1/credit_notes",
			func(r *replica) reply { return r.refund("K", charge, 3000) },
			func() int { return len(w.Sim.CreditNotes(invoice)) },
		})
	})
	t.Run("void", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t, makingFollowUps)
		subscription, invoice := w.overdueSubscription()
		test(t, followUpCase{w, "/v1/invoices/",
			func(r *replica) reply { return r.cancel("K", subscription, true) },
			func() int { return map[string]int{"void": 1}[w.Sim.Invoice(invoice).Status] },
		})
	})
}

func (w *world) wantFollowUp(state idem.State, want idem.FollowUpState) idem.FollowUp {
	w.t.Helper()
	followUps := w.wantLedgerState("K", state).FollowUps
	if len(followUps) != 1 || followUps[0].State != want {
		w.t.Fatalf("the follow-ups are %+v, want one that is %s", followUps, want)
	}
	return followUps[0]
}

// wantDoneAfter checks that the follow-up was made once, by that many requests.
func (c followUpCase) wantDoneAfter(requests int) {
	c.t.Helper()
	c.wantFollowUp(idem.Succeeded, idem.FollowUpDone)
	wantField(c.t, "made", c.made(), 1)
	wantField(c.t, "requests", len(c.Sim.RequestsTo(http.MethodPost, c.path)), requests)
	wantField(c.t, "keys with a follow-up due", c.Redis().Client().ZCard(c.t.Context(), testNamespace+":follow-ups").Val(), 0)
}

func TestFollowUp_IsMadeBeforeTheAnswerAndNotOnAReplay(t *testing.T) {
	t.Parallel()
	forEachFollowUp(t, func(_ *testing.T, c followUpCase) {
		first := c.ask(c.replica).want("succeeded")
		c.wantDoneAfter(1)
		c.Advance(pastPruning)
		c.ask(c.replica).wantReplayOf(first)
		c.watch()
		c.wantDoneAfter(1)
	})
}

func TestFollowUp_LostAnswerIsFoundAfterStripeForgetsItsKey(t *testing.T) {
	t.Parallel()
	forEachFollowUp(t, func(_ *testing.T, c followUpCase) {
		c.Sim.FailNext(1, http.MethodPost, c.path, stripesim.Fault{Drop: stripesim.DropAfter})
		c.ask(c.replica).want("succeeded")
		c.wantFollowUp(idem.Succeeded, idem.FollowUpWaiting)
		c.Advance(pastPruning)
		c.watch()
		c.wantDoneAfter(1)
	})
}

func TestFollowUp_LostRequestIsSentAgainUnderTheSameKey(t *testing.T) {
	t.Parallel()
	forEachFollowUp(t, func(t *testing.T, c followUpCase) {
		c.Sim.FailNext(1, http.MethodPost, c.path, stripesim.Fault{Drop: stripesim.DropBefore})
		c.ask(c.replica).want("succeeded")
		c.watch() // too soon
		c.wantFollowUp(idem.Succeeded, idem.FollowUpWaiting)
		c.Advance(pastLease)
		c.watch()
		c.wantDoneAfter(2)
		if sent := c.Sim.RequestsTo(http.MethodPost, c.path); sent[0].IdempotencyKey != sent[1].IdempotencyKey || sent[0].IdempotencyKey == "K" {
			t.Errorf("its keys were %q and %q", sent[0].IdempotencyKey, sent[1].IdempotencyKey)
		}
	})
}

func TestFollowUp_OutlivesAKillAndAChangeOfSettings(t *testing.T) {
	t.Parallel()
	forEachFollowUp(t, func(t *testing.T, c followUpCase) {
		c.ask(c.newFragileReplica().killBefore(outcomeWrite).replica).want("unavailable")
		c.Advance(time.Minute)
		c.newReplica(t, merchantChooses(func(o *mapping.Options) { *o = mapping.Options{} })).watch()
		c.wantDoneAfter(1)
	})
}

func TestFollowUp_WaitsDuringAPause(t *testing.T) {
	t.Parallel()
	forEachFollowUp(t, func(t *testing.T, c followUpCase) {
		setPaused := func(paused bool) {
			if err := c.ledger.SetPaused(t.Context(), paused); err != nil {
				t.Error(err)
			}
		}
		f := c.newFragileReplica()
		f.freezeAfter(outcomeWrite).duringCall(func() reply { return c.ask(f.replica) }, func() { setPaused(true) }).want("succeeded")
		c.Advance(time.Hour)
		c.watch()
		wantField(t, "tries", c.wantFollowUp(idem.Succeeded, idem.FollowUpWaiting).Tries, 0)
		setPaused(false)
		c.watch()
		c.wantDoneAfter(1)
	})
}

func TestFollowUp_ThatCannotBeFinishedAlertsAndLeavesTheAnswer(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		fault    stripesim.Fault
		requests int
	}{
		"rejected":          {stripesim.Refused("nope"), 2},
		"awaiting approval": {stripesim.ApprovalRequired(403), 1},
		"an outage":         {stripesim.BadGateway(), 14},
		"a stored 500":      {stripesim.ServerError(stripesim.WorkNone), 14},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			forEachFollowUp(t, func(t *testing.T, c followUpCase) {
				c.Sim.FailNext(100, http.MethodPost, c.path, tc.fault)
				first := c.ask(c.replica).want("succeeded")
				for turn := range 16 {
					c.Advance(min(time.Minute<<turn, 6*time.Hour))
					c.watch()
					if turn == 3 {
						c.wantNotified(idem.FollowUpFailing, "K")
					}
				}
				if f := c.wantFollowUp(idem.Succeeded, idem.FollowUpFailed); f.Note == "" {
					t.Error("it does not say why")
				}
				wantField(t, "requests", len(c.Sim.RequestsTo(http.MethodPost, c.path)), tc.requests)
				c.ask(c.replica).wantReplayOf(first)
			})
		})
	}
}

func TestFollowUp_IsNotMadeForARecordRebuiltFromItsStamp(t *testing.T) {
	t.Parallel()
	forEachFollowUp(t, func(t *testing.T, c followUpCase) {
		c.ask(c.newFragileReplica().killBefore(outcomeWrite).replica).want("unavailable")
		c.WipeRedis()
		c.ask(c.replica).want("succeeded")
		c.Advance(time.Hour)
		c.watch()
		wantField(t, "made", c.made(), 0)
	})
}

func TestCreditNote_LinksTheRefundAndCountsOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, makingFollowUps)
	charge, invoice := w.invoicedCharge()
	refund := w.leaveSucceeded("K", charge)
	sent := w.Sim.RequestsTo(http.MethodPost, "/v1/credit_notes")[0].Form
	wantField(t, "sent", sent.Encode(), "amount=3000&email_type=none&invoice="+invoice+"&metadata%5Bchargeless_key%5D=K&refund="+refund)

	w.refund("the rest", charge, 1999).want("succeeded")
	w.wantRefunds(charge, 3000, 1999)
	notes := w.Sim.CreditNotes(invoice)
	wantField(t, "credit notes", len(notes), 2)

	w.Sim.SetRefundStatus(refund, "failed")
	w.getOperation("K").want("failed")
	wantField(t, "the note that a reversal names", w.wantFollowUp(idem.Reversed, idem.FollowUpDone).Ref, notes[0].ID)

	w.refund("of no invoice", w.charge(100), 100).want("succeeded")
	wantField(t, "follow-ups", w.wantLedgerState("of no invoice", idem.Succeeded).FollowUps, nil)
}

func TestCreditNote_WaitsForAPendingRefund(t *testing.T) {
	t.Parallel()
	for outcome, want := range map[string]int{"succeeded": 1, "failed": 0} {
		w := newWorld(t, makingFollowUps)
		charge, invoice := w.invoicedCharge()
		refund := w.leavePending("K", charge)
		w.Advance(3 * day)
		w.watch()
		wantField(t, "while pending", len(w.Sim.CreditNotes(invoice)), 0)

		w.Sim.SetRefundStatus(refund, outcome)
		w.getOperation("K")
		w.watch()
		wantField(t, "once it has "+outcome, len(w.Sim.CreditNotes(invoice)), want)
		wantField(t, "keys with a follow-up due", w.Redis().Client().ZCard(t.Context(), testNamespace+":follow-ups").Val(), 0)
	}
}

func TestVoid_OnlyWhatIsStillOverdueAndStillCancelled(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		meanwhile func(w *world, subscription, invoice string)
		want      idem.FollowUpState
		status    string
	}{
		"resumed": {func(w *world, s, _ string) { w.Sim.ResumeSubscription(s) }, idem.FollowUpSkipped, "open"},
		"paid":    {func(w *world, _, i string) { w.Sim.PayInvoice(i) }, idem.FollowUpFailed, "paid"},
		"being paid": {func(w *world, s, _ string) {
			w.Sim.SetPaymentStatus(w.Sim.Subscription(s).Customer, "pending")
			w.Sim.RunBilling(w.Ago(-10 * day))
		}, idem.FollowUpWaiting, "open"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, makingFollowUps)
			subscription, invoice := w.overdueSubscription()
			w.Sim.SetPaymentStatus(w.Sim.Subscription(subscription).Customer, "")
			w.newFragileReplica().killAfter(outcomeWrite).cancel("K", subscription, true)
			tc.meanwhile(w, subscription, invoice)
			w.watch()

			w.wantFollowUp(idem.Succeeded, tc.want)
			wantField(t, "the invoice", w.Sim.Invoice(invoice).Status, tc.status)
			wantField(t, "alerted", w.notified(idem.FollowUpFailing, "K"), tc.want == idem.FollowUpFailed)
			wantField(t, "voids sent", len(w.Sim.RequestsTo(http.MethodPost, "/v1/invoices/")), 0)
		})
	}
}
