package tasks_test

import (
	"testing"
	"time"

	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/tasks"
	"stripe-provider/internal/stripesim"
)

func TestAdvice_IsInDoubtAfterALaterKeyOfAnotherAmount(t *testing.T) {
	s := openShop(t)
	charge := s.card()
	s.refuse("k", charge, 1500)
	s.byHand(charge, 500)
	s.Advance(time.Hour)
	s.Refund("the rest", charge, 1000)
	s.says("k", explain.No, "has had another refund since", "Only if it is still owed, refund 10.00 USD")
}

func TestAllocation_ARefundOfExactlyWhatATaskLacksIsForThatTask(t *testing.T) {
	s := openShop(t)
	charge := s.card()
	s.refuse("older", charge, 1000)
	s.refuse("newer", charge, 1500)
	s.byHand(charge, 1500)
	s.want("older refused")
	s.says("older", explain.No, "Only if it is still owed, refund 10.00 USD")
}

func TestAllocation_APartialDisputeIsSharedOut(t *testing.T) {
	s := openShop(t)
	charge := s.card()
	s.refuse("older", charge, 1000)
	s.refuse("newer", charge, 800)
	s.Sim.AddDispute(stripesim.Dispute{Charge: charge, Amount: 1000, Status: "lost"})
	s.want("newer refused")
}

func TestRepeat_EndsWhenTheOtherTaskWasNotOwed(t *testing.T) {
	s := openShop(t)
	charge := s.card()
	s.refuse("older", charge, 1000)
	s.refuse("newer", charge, 1000)
	s.Must(s.close("older", explain.NotOwed))
	s.want("newer refused")
	if owed := tasks.Owed(s.open()); len(owed) != 1 || owed[0].AmountMinor != 1000 {
		t.Errorf("owed: %v", owed)
	}
}

func TestClose_AsDoneDoesNotOutlastTheRefundThatItMeant(t *testing.T) {
	s := openShop(t)
	charge := s.card()
	s.refuse("k", charge, 1000)
	s.want("k refused")
	refund := s.byHand(charge, 1000)
	s.Must(s.close("k", explain.Done))
	s.Advance(day)
	s.Sim.SetRefundStatus(refund, "failed")
	s.want("k refused")
	s.says("k", explain.No, "was closed as done", "Only if it is still owed")
	s.Must(s.close("k", explain.Done))
	s.want()
}

func TestEviction_LosesNeitherACloseNorAnOldTask(t *testing.T) {
	s := openShop(t)
	closed := s.card()
	s.reverse("closed", closed, "")
	s.refuse("old", s.card(), 100)
	s.Must(s.close("closed", explain.Done))
	s.Advance(8 * day)
	s.want("old refused")
	s.Must(s.Ledger.Config().Redis.Del(t.Context(), "{shop}:tasks:progress", "{shop}:tasks:of:refund:"+closed).Err())
	s.want("old refused")
	s.want("old refused")
	s.says("closed", explain.Yes, "Next step: None.")
}

func TestPaidTwice_ARefundThatWaitedForTheCustomer(t *testing.T) {
	s := openShop(t)
	r := s.Refund("k", s.card(), 100)
	s.Sim.SetRefundStatus(r.ProcessorRef, "requires_action")
	s.want("k unpaid")
	s.byHand(r.Request.TargetRef, 100)
	s.want()
	s.Sim.SetRefundStatus(r.ProcessorRef, "succeeded")
	s.has(s.want("k paid_twice"), "may have been paid twice")
}

func TestJudgement_HasItsWholeTimeAgainWhenItsTicketReopens(t *testing.T) {
	s := openShop(t)
	const key = "t:ticket:t1:refund:a1"
	s.hold(key, s.card(), 100)
	s.setTicket("t1", "solved", "staff")
	s.Advance(40 * day)
	s.want()
	s.says(key, explain.No, "solved its ticket", "not lapsed")
	s.setTicket("t1", "open", "customer")
	s.want(key + " refused")
	s.Advance(14 * day)
	s.want()
}

func TestOutageOfStripe_APageSaysWhatStripeLastShowed(t *testing.T) {
	s := openShop(t)
	paid, disputed := s.card(), s.card()
	s.refuse("paid", paid, 100)
	s.byHand(paid, 100)
	s.Refund("disputed", disputed, 100)
	s.Sim.AddDispute(stripesim.Dispute{Charge: disputed})
	s.want("disputed paid_twice")
	s.Sim.Intercept(func(stripesim.Request) stripesim.Fault { return stripesim.BadGateway() })
	s.says("paid", explain.Yes, "When Stripe was last read", "Next step: None.")
	s.says("disputed", explain.Yes, "may have been paid twice", "also disputed", "not Next step: None.")
}
