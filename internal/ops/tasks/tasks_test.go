package tasks_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/tasks"
	"stripe-provider/internal/stripesim"
	"stripe-provider/mapping"
)

func TestRefused_ClosesWhenRefundsByHandAddUpAndReopensWhenOneFails(t *testing.T) {
	s := openShop(t)
	charge := s.card()
	s.byHand(charge, 1000) // before the look-back
	s.refuse("k", charge, 1500)
	s.Refund("state refusal", s.card(), 9999)
	s.want("k refused")
	s.says("k", explain.No, "were paused", "not on hold", "Refund 15.00 USD by hand")

	first := s.byHand(charge, 500)
	s.want("k refused")
	s.says("k", explain.No, "Refund 10.00 USD by hand")
	if owed := tasks.Owed(s.open()); len(owed) != 1 || owed[0].AmountMinor != 1000 {
		t.Errorf("owed: %v", owed)
	}
	s.byHand(charge, 1000)
	s.want()
	s.says("k", explain.Yes, "The customer was refunded by hand", "Next step: None.")

	s.Sim.SetRefundStatus(first, "failed")
	s.has(s.want("k refused"), "needs a person again", "Refund 5.00 USD by hand")
	s.has(s.want("k refused"), "not needs a person")
}

func TestRefused_OneRefundFinishesOnlyTheOldestTask(t *testing.T) {
	s := openShop(t)
	charge := s.card()
	s.refuse("first", charge, 1000)
	s.refuse("second", charge, 1000)
	s.want("first refused", "second refused")
	if owed := tasks.Owed(s.open()); owed[0].AmountMinor != 1000 {
		t.Errorf("owed: %v", owed)
	}
	s.Refund("asked again", charge, 1000)
	s.want("second refused")
	s.says("first", explain.Yes, "under a later request")
	s.says("second", explain.No, "may be a repeat", "Only if it is still owed")
	s.Must(s.close("second", explain.NotOwed))

	s.refuse("another", charge, 700)
	s.byHand(charge, 700) // and not for the one that was closed
	s.want()
}

func TestRefused_SaysToWaitUntilThePaymentOrTheDisputeEnds(t *testing.T) {
	s := openShop(t)
	debit := func() string {
		return s.Charge(stripesim.Charge{Method: "sepa_debit", Currency: "eur", Status: "pending"})
	}
	settles, fails, won, lost := debit(), debit(), s.card(), s.card()
	disputes := []string{s.Sim.AddDispute(stripesim.Dispute{Charge: won}), s.Sim.AddDispute(stripesim.Dispute{Charge: lost})}
	for i, charge := range []string{settles, fails, won, lost} {
		s.Advance(time.Second)
		s.Refund(fmt.Sprint("t:ticket:t1:refund:", i), charge, 100)
		s.says(fmt.Sprint("t:ticket:t1:refund:", i), explain.No, "Do not pay anything meanwhile", "not by hand")
	}
	s.setTicket("t1", "solved", "staff") // these are no judgements
	s.Advance(20 * day)
	s.has(s.want("t:ticket:t1:refund:0 refused", "t:ticket:t1:refund:1 refused", "t:ticket:t1:refund:2 refused", "t:ticket:t1:refund:3 refused"), "not can now be done")

	s.Sim.SettleCharge(settles, "succeeded")
	s.Sim.SettleCharge(fails, "failed")
	s.Sim.SetDisputeStatus(disputes[0], "won")
	s.Sim.SetDisputeStatus(disputes[1], "lost")
	if alerts := s.want("t:ticket:t1:refund:0 refused", "t:ticket:t1:refund:2 refused"); strings.Count(alerts, "can now be done") != 2 {
		t.Errorf("the alerts are: %s", alerts)
	}
	s.says("t:ticket:t1:refund:0", explain.No, "Refund 1.00 EUR by hand", "not Wait", "not wait")
	s.says("t:ticket:t1:refund:1", explain.Yes, "was not charged")
	s.says("t:ticket:t1:refund:3", explain.Yes, "through a dispute", "Next step: None.")
	s.has(strings.Join(s.Sweep(), ""), "not can now be done")
}

func TestRefused_NobodyIsToldToPayWhileAnotherRefundMayArrive(t *testing.T) {
	s := openShop(t)
	pending, inDoubt := s.card(), s.card()
	s.refuse("pending", pending, 100)
	s.Sim.AddRefund(stripesim.Refund{Charge: pending, Amount: 100, Status: "pending"})
	s.says("pending", explain.No, "pending refund has settled", "not by hand")
	s.refuse("in doubt", inDoubt, 100)
	s.RefundInDoubt("other", inDoubt, 100, stripesim.WorkLate)
	s.says("in doubt", explain.No, "may still run", "not by hand")
}

func TestRefused_NamesOnlyWhatCreditHasLeft(t *testing.T) {
	s := openShop(t)
	charge := s.renewal()
	s.refuse("k", charge.ID, charge.Amount)
	s.want("k refused")
	s.Sim.AddCreditNote(stripesim.CreditNote{Invoice: charge.Invoice, Amount: charge.Amount - 300, CreditAmount: charge.Amount - 300})
	s.want("k refused")
	if owed := s.open()[0].Owed; owed.AmountMinor != 300 {
		t.Errorf("owed: %v", owed)
	}
	s.says("k", explain.No, "has had a credit note since", "Only if it is still owed, refund 3.00 USD by hand")
}

func TestJudgement_EndsWithItsTicketOrLapses(t *testing.T) {
	s := openShop(t)
	const key, chat = "t:ticket:T1:refund:a1", "t:chat:c1:refund:a2"
	s.setTicket("T1", "solved", "staff") // before the refusal
	s.Advance(time.Minute)
	s.hold(key, s.card(), 100)
	s.Advance(time.Minute)
	s.hold(chat, s.card(), 100)
	s.setTicket("T1", "solved", "system")
	s.want(key+" refused", chat+" refused")
	s.says(key, explain.No, "was on hold", "not paused", "Only if it is still owed")

	s.setTicket("T1", "solved", "staff")
	s.setTicket("T1", "closed", "system")
	s.setTicket("T2", "solved", "staff") // before the event that joins it to its key
	s.want(chat + " refused")
	s.Deliver("action.failed", `{"action":{"id":"a2","type":"refund"},"ticket_id":"T2"}`)
	s.want()
	s.setTicket("T1", "open", "customer")
	s.want(key + " refused")

	s.Advance(13 * day)
	s.want(key + " refused")
	s.Advance(day)
	s.want()
	s.says(key, explain.No, "lapsed on")
	if got, err := s.Actions.Of(t.Context(), key); err != nil || len(got) != 1 || got[0].Action != audit.Lapsed {
		t.Errorf("the actions are %+v, %v", got, err)
	}
}

func TestJudgement_OfAMissingTargetLapsesToo(t *testing.T) {
	s := openShop(t)
	s.Cancel("k", "sub_none")
	s.want("k refused")
	s.Advance(15 * day)
	s.want()
}

func TestUnpaid_StaysUntilItIsClosed(t *testing.T) {
	s := openShop(t)
	s.reverse("k", s.card(), "expired_or_canceled_card")
	s.Must(s.Actions.Note(t.Context(), ann, "k", "looking into it"))
	s.has(s.want("k unpaid"), "not over two days")
	s.says("k", explain.No, "Pay the customer 1.00 USD another way. Then close the task.")
	s.Advance(2 * day)
	s.has(s.want("k unpaid"), "over two days: 1.")
	s.has(s.want("k unpaid"), "not over two days")

	client := s.Ledger.Config().Redis
	names := []string{"{shop}:op:k", "{shop}:tasks:of:refund:" + s.open()[0].Target()}
	for _, name := range names {
		s.Must(client.Expire(t.Context(), name, time.Hour).Err())
	}
	s.Advance(day)
	s.Restart()
	s.has(s.want("k unpaid"), "over two days: 1.")
	for _, name := range names {
		if ttl := client.TTL(t.Context(), name).Val(); ttl < 89*day {
			t.Errorf("%s expires in %s", name, ttl)
		}
	}

	s.Must(s.close("k", explain.Done))
	s.want()
	s.says("k", explain.Yes, "paid another way", "ann closed the task as done", "Next step: None.")
	if err := s.close("k", explain.Done); !errors.Is(err, tasks.ErrNoTask) {
		t.Errorf("a second close: %v", err)
	}
}

func TestUnpaid_ADisputeThatFailedTheRefundHasTheMoney(t *testing.T) {
	s := openShop(t)
	charge := s.Charge(stripesim.Charge{RefundStatus: "pending"})
	s.reverse("k", charge, "charge_for_pending_refund_disputed")
	s.says("k", explain.No, "Do not pay", "not another way") // even before Stripe lists the dispute
	dispute := s.Sim.AddDispute(stripesim.Dispute{Charge: charge})
	s.want("k unpaid")
	s.says("k", explain.No, "Do not pay", "not another way")
	s.Sim.SetDisputeStatus(dispute, "won")
	s.has(s.want("k unpaid"), "can now be done", "Pay the customer 1.00 USD another way")
}

func TestUnpaid_AwaitsTheCustomerOrIsSlow(t *testing.T) {
	s := openShop(t)
	returned, slow := s.Refund("returned", s.card(), 100), s.Refund("slow", s.Charge(stripesim.Charge{RefundStatus: "pending"}), 100)
	s.want()
	s.Sim.SetRefundStatus(returned.ProcessorRef, "requires_action")
	s.want("returned unpaid")
	s.Advance(day)
	s.has(s.want("returned unpaid", "slow unpaid"), "Ask Stripe's support")
	s.Sim.SetRefundStatus(returned.ProcessorRef, "succeeded")
	s.Must(s.close("slow", explain.NotOwed))
	s.want()
	s.Sim.SetRefundStatus(slow.ProcessorRef, "failed") // the close was not of this
	s.want("slow unpaid")
}

func TestPaidTwice_ADisputeAfterARefund(t *testing.T) {
	s := openShop(t)
	var refunds, disputes []string
	for i, status := range []string{"needs_response", "needs_response", "warning_needs_response"} {
		r := s.Refund(fmt.Sprint("k", i), s.Charge(stripesim.Charge{Method: "sepa_debit", Currency: "eur"}), 100)
		s.Advance(time.Minute)
		refunds, disputes = append(refunds, r.ProcessorRef), append(disputes, s.Sim.AddDispute(stripesim.Dispute{Charge: r.Request.TargetRef, Status: status}))
	}
	s.Sim.AddDispute(stripesim.Dispute{Charge: s.card()}) // of no refund
	s.has(s.want("k0 paid_twice", "k1 paid_twice"), "may have been paid twice", "Answer the dispute in Stripe's Dashboard, with this refund")
	s.Sim.SetDisputeStatus(disputes[0], "won")
	s.Sim.SetRefundStatus(refunds[1], "failed")
	s.Sim.SetDisputeStatus(disputes[2], "needs_response")
	s.want("k2 paid_twice", "k1 unpaid")
	if _, err := s.Tasks.Close(t.Context(), ann, tasks.Closing{Key: "k1", Outcome: explain.Done, Reason: "x", Saw: explain.Disputed}); !errors.Is(err, tasks.ErrChanged) {
		t.Errorf("closing the kind that it was: %v", err)
	}
}

func TestPaidTwice_ALateSuccessBesideARefundByHand(t *testing.T) {
	s := openShop(t)
	charge := s.card()
	s.RefundInDoubt("k", charge, 100, stripesim.WorkLate)
	s.Advance(2 * day)
	s.want("k stuck")
	if err := s.close("k", explain.Done); !errors.Is(err, tasks.ErrStuck) {
		t.Errorf("closing a stuck task: %v", err)
	}
	s.Sim.RunLate()
	succeeded := s.Poll("k")
	s.want()
	byHand := s.byHand(charge, 100)
	s.has(s.want("k paid_twice"), "was for this request")
	s.Sim.SetRefundStatus(byHand, "failed")
	s.want()
	s.byHand(charge, 100)
	s.want("k paid_twice")
	s.Must(s.close("k", explain.Done))
	s.want()
	if acknowledged, err := s.Actions.AcknowledgedSince(t.Context(), "k", succeeded.UpdatedAt); !acknowledged {
		t.Error("the close did not acknowledge the late success", err)
	}
}

func TestPaidTwice_AContradiction(t *testing.T) {
	s := openShop(t)
	charge := s.card()
	s.Refund("k", charge, 100)
	second := s.Sim.AddRefund(stripesim.Refund{Charge: charge, Amount: 100, Metadata: map[string]string{"chargeless_key": "k"}})
	s.Wipe()
	s.want("k paid_twice")
	s.Sim.SetRefundStatus(second, "failed")
	s.want()
}

func TestStuck_BecomesAnotherKindWhenItSettles(t *testing.T) {
	s := openShop(t)
	s.RefundInDoubt("k", s.card(), 100, stripesim.WorkNone)
	s.Follow()
	if open := s.open(); len(open) > 0 {
		t.Fatalf("inside its window: %+v", open)
	}
	s.Advance(2 * day)
	s.want("k stuck")
	_, err := s.Machine.Resolve(t.Context(), "k", false)
	s.Must(err)
	s.Restart()
	s.want("k refused")
}

func TestCancellation_ClosesWithAnEndDateAndReopensWithoutIt(t *testing.T) {
	s := openShop(t)
	sub := s.subscription(stripesim.Subscription{Scheduled: true})
	s.Sim.SetEndDate(sub, s.Now().Add(300*day)) // before they asked
	s.Advance(time.Hour)
	s.Cancel("k", sub)
	s.want("k refused")
	s.says("k", explain.No, "runs until", "It still renews on", "through its schedule")
	end := s.Now().Add(90 * day)
	s.Sim.SetEndDate(sub, end)
	s.want()
	s.says("k", explain.Yes, "The subscription ends on "+end.UTC().Format("2 Jan 2006"), "It still renews on", "Next step: None.")
	s.Sim.ResumeSubscription(sub)
	s.has(s.want("k refused"), "needs a person again")
}

func TestFollowUp_ClosesWhenStripeShowsItDone(t *testing.T) {
	s := openShop(t, func(o *mapping.Options) { o.CreditNotes, o.OpenInvoices = true, mapping.VoidOpenInvoices })
	paid := s.renewal()
	overdue := s.subscription(stripesim.Subscription{Created: s.Ago(40 * day)})
	unpaid := s.Sim.AddUnpaidRenewal(overdue, stripesim.Declined)
	s.Sim.FailNext(1, http.MethodPost, "/v1/credit_notes", stripesim.ApprovalRequired(http.StatusBadRequest))
	refund := s.Refund("note", paid.ID, 100).ProcessorRef
	s.want("note follow_up")
	s.Sim.FailNext(1, http.MethodPost, "/v1/invoices/", stripesim.ApprovalRequired(http.StatusBadRequest))
	s.Cancel("void", overdue)
	s.Restart() // as if an earlier release had made it
	s.want("note follow_up", "void follow_up")
	s.says("note", explain.Yes, "Link it to refund "+refund)
	s.says("void", explain.Yes, "Invoice "+unpaid+" is still open")
	s.Sim.AddCreditNote(stripesim.CreditNote{Invoice: paid.Invoice, Amount: 100, Refund: refund})
	s.Sim.VoidInvoice(unpaid)
	s.want()
}

func TestUpgrade_AdoptsWhatTheReleaseWrote(t *testing.T) {
	s := openShop(t)
	s.reverse("old", s.card(), "")
	s.refuse("old guard", s.card(), 100)
	s.Advance(31 * day)
	s.reverse("noted", s.card(), "")
	s.Advance(time.Minute)
	client, at := s.Ledger.Config().Redis, s.Now()
	note := fmt.Sprintf(`{"id":"x","at":%q,"action":"note","by":"ann","via":"command","idempotency_key":"noted","text":"paid by transfer"}`, at.Format(time.RFC3339Nano))
	s.Must(client.ZAdd(t.Context(), "{shop}:actions:noted", redis.Z{Score: float64(at.UnixMicro()), Member: note}).Err())
	s.reverse("recent", s.card(), "")
	s.refuse("guard", s.card(), 100)
	s.Restart()
	s.Must(client.Del(t.Context(), client.Keys(t.Context(), "{shop}:tasks:*").Val()...).Err())

	s.want("old unpaid", "recent unpaid", "guard refused")
	s.says("old", explain.No, "Next step: It may have been paid outside Stripe", "Only if it is still owed")
	s.says("recent", explain.No, "Next step: Pay the customer")
	s.says("noted", explain.No, "someone has seen to it", "Only if it is still owed")
}

func TestWipe_BringsBackWhatStripeShows(t *testing.T) {
	s := openShop(t)
	s.reverse("reversed", s.card(), "")
	paid := s.card()
	s.reverse("paid by hand", paid, "")
	s.byHand(paid, 100)
	disputed := s.Refund("disputed", s.card(), 100)
	s.Sim.AddDispute(stripesim.Dispute{Charge: disputed.Request.TargetRef})
	s.refuse("guard", s.card(), 100)
	s.Advance(5 * day)
	s.Wipe()
	s.Restart()
	s.want("reversed unpaid", "disputed paid_twice")
	s.says("reversed", explain.No, "Next step: It may have been paid outside Stripe")
}

func TestSweep_CostFollowsEventsAndNotOpenTasks(t *testing.T) {
	s := openShop(t)
	var charge string
	for i := range 30 {
		charge = s.card()
		s.refuse(fmt.Sprint("k", i), charge, 100)
	}
	s.Sweep()
	s.Sweep()
	s.Advance(3 * day)
	s.Sim.ResetRequests()
	s.byHand(charge, 100)
	s.Sweep()
	if calls := s.Sim.Requests(); len(calls) != 3 || len(s.open()) != 29 {
		t.Errorf("%d tasks are open, after %d calls", len(s.open()), len(calls))
	}

	charge = s.open()[0].Target()
	s.byHand(charge, 100)
	s.Advance(40 * day) // and Stripe has forgotten its event
	s.Sweep()
	s.Sweep()
	if n := len(s.open()); n != 28 {
		t.Errorf("%d tasks are open", n)
	}
}

func TestOutageOfStripe_OpensTasksAndClosesNone(t *testing.T) {
	s := openShop(t)
	charge := s.card()
	s.refuse("k", charge, 100)
	s.Sim.Intercept(func(stripesim.Request) stripesim.Fault { return stripesim.BadGateway() })
	if err := s.Tasks.CatchUp(t.Context(), nil); err == nil || len(s.open()) != 1 {
		t.Fatalf("the tasks are %+v, after %v", s.open(), err)
	}
	s.says("k", explain.No, explain.CheckBeforePaying)
	s.Sim.Heal()
	s.byHand(charge, 100)
	s.want()
}

func TestLostRecord_KeepsItsTaskUntilItIsClosed(t *testing.T) {
	s := openShop(t)
	s.refuse("k", s.card(), 100)
	s.want("k refused")
	s.Must(s.Ledger.Config().Redis.Del(t.Context(), "{shop}:op:k", "{shop}:tasks:of:refund:"+s.open()[0].Target()).Err())
	s.Advance(day)
	s.want("k refused")
	s.Must(s.close("k", explain.Done))
	s.want()
	if err := s.close("never", explain.Done); !errors.Is(err, audit.ErrNoKey) || errors.Is(err, idem.ErrStore) {
		t.Error(err)
	}
}
