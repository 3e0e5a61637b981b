package alert

import (
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/explain"
)

func TestOfChange_ReportsAFailedRefundOnlyOnceChargelessHasStoppedPolling(t *testing.T) {
	t.Parallel()
	received := time.Date(2026, 10, 15, 9, 0, 0, 0, time.UTC)
	for after, want := range map[time.Duration]bool{time.Hour: false, 72 * time.Hour: true} {
		r := idem.Record{
			Key: "k", State: idem.Refused, Request: contract.Mutation{Kind: contract.KindRefund}, Refusal: &contract.Refusal{Code: contract.RefundFailed},
			ProcessorRef: "pyr_1", ReceivedAt: received, UpdatedAt: received.Add(after),
		}
		if a, got := OfChange(idem.Moved, r, time.Time{}); got != want || got && !strings.Contains(a.Text, "did not get this refund") {
			t.Errorf("after %s: %+v, %t", after, a, got)
		}
	}
}

func TestOfChange_GivesTheAmountTheCauseAndThePage(t *testing.T) {
	t.Parallel()
	note := func(f idem.FollowUp) []idem.FollowUp {
		f.Kind, f.Invoice = idem.CreditNote, "in_1"
		return []idem.FollowUp{f}
	}
	ids := map[string]bool{}
	for _, c := range []struct {
		change idem.Change
		record idem.Record
		want   string
	}{
		{idem.Stuck, idem.Record{State: idem.Sent, Steps: []idem.Step{{Note: "Stripe answered 500"}}}, "Cause: Stripe answered 500."},
		{idem.Contradicted, idem.Record{State: idem.Refused, Refusal: &contract.Refusal{}}, "which is refused"},
		{idem.ActionRequired, idem.Record{State: idem.Succeeded}, "needs the customer's bank details"},
		{idem.FollowUpFailing, idem.Record{State: idem.Succeeded, FollowUps: note(idem.FollowUp{State: idem.FollowUpWaiting, Note: "slow"})}, "invoice in_1 is still being tried (slow)"},
		{idem.FollowUpFailing, idem.Record{State: idem.Succeeded, FollowUps: note(idem.FollowUp{State: idem.FollowUpFailed, Note: "no"})}, "invoice in_1 failed (no)"},
		{
			idem.Moved, idem.Record{State: idem.Reversed, FailureReason: "lost_or_stolen_card", FollowUps: note(idem.FollowUp{Ref: "cn_1"})},
			"reason: lost or stolen card. Next step: " + explain.CheckBeforePaying + " Credit note cn_1",
		},
	} {
		c.record.Key, c.record.ProcessorRef = "a/b", "re_1"
		c.record.Request = contract.Mutation{Kind: contract.KindRefund, TargetRef: "ch_1", Amount: contract.Money{AmountMinor: 1250, Currency: "EUR"}}
		a, needed := OfChange(c.change, c.record, time.Time{})
		if !needed || !strings.Contains(a.Text, c.want) || !strings.Contains(a.Text, "12.50 EUR on ch_1") || a.Page != "/operations/a%2Fb" || ids[a.ID] {
			t.Errorf("want %q under an ID of its own, got %+v", c.want, a)
		}
		ids[a.ID] = true
	}

	for want, r := range map[string]idem.Record{
		"Check invoice in_1 for a credit note": {State: idem.Reversed, FollowUps: note(idem.FollowUp{Tries: 1})},
		"the money. See":                       {State: idem.Reversed, FollowUps: note(idem.FollowUp{})},
	} {
		r.Request.Kind, r.ProcessorRef = contract.KindRefund, "re_1"
		if a, _ := OfChange(idem.Moved, r, time.Time{}); !strings.Contains(a.Text, want) {
			t.Errorf("want %q, got %s", want, a.Text)
		}
	}
}
