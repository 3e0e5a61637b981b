package lookup

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/stripesim"
)

func TestStory(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	card := func() string { return s.Charge(stripesim.Charge{}) }
	subscription := func() string {
		return s.Sim.AddSubscription(stripesim.Subscription{Customer: s.Sim.AddCustomer(stripesim.Customer{})})
	}
	for key, c := range map[string]struct {
		play    func(key string)
		verdict Verdict
		says    string
	}{
		"paid": {func(key string) { s.Refund(key, card(), 1500) }, Yes, "15.00 USD was sent back"},
		"pending": {func(key string) {
			s.Refund(key, s.Charge(stripesim.Charge{RefundStatus: "pending"}), 100)
		}, NotYet, "Do not refund it again"},
		"waiting for the customer": {func(key string) {
			s.Sim.SetRefundStatus(s.Refund(key, card(), 100).ProcessorRef, "requires_action")
		}, NotYet, "waiting for the customer"},
		"failed before the ledger knows": {func(key string) {
			s.Sim.SetRefundStatus(s.Refund(key, card(), 100).ProcessorRef, "failed")
		}, No, "pay the customer another way"},
		"reversed": {func(key string) {
			s.Sim.SetRefundStatus(s.Refund(key, card(), 100).ProcessorRef, "failed")
			s.Poll(key)
		}, No, "It failed later"},
		"refused, and paid by hand": {func(key string) {
			charge := card()
			s.Sim.AddRefund(stripesim.Refund{Charge: charge})
			s.Refund(key, charge, 100)
		}, No, "Other refunds of this charge: 49.99 USD"},
		"refused by a guard": {func(key string) { s.Refund(key, s.Charge(stripesim.Charge{Transfer: true}), 100) }, No, "Related setting: CONNECT_REFUNDS"},
		"in doubt": {func(key string) {
			s.RefundInDoubt(key, card(), 100, stripesim.WorkNone)
			s.Advance(2 * day)
		}, Unknown, "resolve the operation"},
		"in doubt, and made since": {func(key string) {
			s.RefundInDoubt(key, card(), 100, stripesim.WorkLate)
			s.Sim.RunLate()
		}, Yes, "1.00 USD was sent back"},
		"waiting for approval": {func(key string) {
			s.Sim.FailNext(1, http.MethodPost, "/v1/refunds", stripesim.ApprovalRequired(http.StatusBadRequest))
			s.Refund(key, card(), 100)
		}, NotYet, "Approve the request"},
		"cancelled": {func(key string) { s.Cancel(key, subscription()) }, Yes, "it ends on"},
		"resumed": {func(key string) {
			s.Sim.ResumeSubscription(s.Cancel(key, subscription()).ProcessorRef)
		}, No, "resumed afterwards"},
		"cancelled already": {func(key string) {
			sub := subscription()
			s.Sim.CancelSubscription(sub, false)
			s.Cancel(key, sub)
		}, Yes, "cancelled in another way"},
		"no such subscription": {func(key string) { s.Cancel(key, "sub_none") }, Unknown, "Stripe shows no such subscription"},
	} {
		c.play(key)
		s.Sim.ResetRequests()
		if got := s.wantKeys(key, key).Operations; len(got) == 1 && got[0].Verdict != c.verdict {
			t.Errorf("%s: the verdict is %s, want %s", key, got[0].Verdict, c.verdict)
		}
		if got := s.printed(key); !strings.Contains(got, c.says) || !strings.Contains(got, "https://dashboard.stripe.com/test/") {
			t.Errorf("%s: want %q and a link in:\n%s", key, c.says, got)
		}
		for _, call := range s.Sim.Requests() {
			if call.Method != http.MethodGet {
				t.Errorf("%s: finding it sent %s %s", key, call.Method, call.Path)
			}
		}
	}
}

func TestStory_TakesNoReleaseOfAHoldForARefund(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	s.Refund("partial", s.Charge(stripesim.Charge{Amount: 5000, AmountCaptured: 3000}), 100)
	s.Refund("released", s.Charge(stripesim.Charge{Capture: stripesim.Released}), 100)
	for key, want := range map[string]Verdict{"partial": Yes, "released": No} {
		if got := s.find(key).Operations[0]; got.Verdict != want || !got.Checked || strings.Contains(got.Now, "Other refunds") {
			t.Errorf("got %+v", got)
		}
	}
}

func TestStory_ACancellationAtOnceIsMetOnlyByAnEnd(t *testing.T) {
	t.Parallel()
	r := idem.Record{State: idem.Refused, Request: contract.Mutation{Kind: contract.KindCancel}, Refusal: &contract.Refusal{Code: "x_unbilled_usage"}}
	sub := &stripe.Subscription{Status: stripe.SubscriptionStatusActive, CancelAtPeriodEnd: true, CurrentPeriodEnd: 1793512800}
	tell := func() Story { return New(Config{}).tell(r, target{read: true, subscription: sub}) }
	if s := tell(); s.Verdict != No || !strings.Contains(s.Now, "runs until 1 Nov 2026") || !strings.HasPrefix(s.NextStep, AdviceFor(r.Refusal.Code).NextStep) {
		t.Errorf("while it runs out: %+v", s)
	}
	sub.Status, sub.EndedAt = stripe.SubscriptionStatusCanceled, sub.CurrentPeriodEnd
	if s := tell(); s.Verdict != Yes || s.NextStep != "None." {
		t.Errorf("once it has ended: %+v", s)
	}
}

func TestStory_WithStripeDownSaysThatItIsByOurRecords(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	s.Refund("k", s.Charge(stripesim.Charge{}), 100)
	s.Sim.Intercept(func(stripesim.Request) stripesim.Fault { return stripesim.BadGateway() })
	got := s.find("k")
	if story := got.Operations[0]; story.Verdict != Yes || story.Checked || !strings.Contains(story.Now, "by our records") || len(got.Gaps) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestStory_TellsOfFollowUps(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct {
		state idem.State
		up    idem.FollowUp
	}{
		"got the credit note cn_1. | None.":       {idem.Succeeded, idem.FollowUp{State: idem.FollowUpDone, Ref: "cn_1"}},
		"is still to come. | Wait":                {idem.Pending, idem.FollowUp{State: idem.FollowUpWaiting}},
		"failed (denied). | A credit note on":     {idem.Succeeded, idem.FollowUp{State: idem.FollowUpFailed, Note: "denied"}},
		"Check invoice in_1 for a credit note of": {idem.Reversed, idem.FollowUp{State: idem.FollowUpDone, Ref: "cn_1"}},
	} {
		c.up.Kind, c.up.Invoice = idem.CreditNote, "in_1"
		r := idem.Record{State: c.state, Request: contract.Mutation{Kind: contract.KindRefund}, ProcessorRef: "re_1", FollowUps: []idem.FollowUp{c.up}}
		if s := New(Config{}).tell(r, target{}); !strings.Contains(s.Happened+" | "+s.NextStep, want) || s.Links[0].Label != "Invoice" {
			t.Errorf("want %q in %+v", want, s)
		}
	}
}

func TestStory_PrintsANoteAsText(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	s.Refund("k", s.Charge(stripesim.Charge{}), 100)
	if err := s.actions.Note(t.Context(), audit.Actor{Name: "ann"}, "k", "\x1b[2Jseen\nThe customer"); err != nil {
		t.Fatal(err)
	}
	if got := s.printed("k"); !strings.Contains(got, `\u001b[2Jseen\nThe customer`) || !strings.Contains(got, "ann added a note at ") {
		t.Errorf("got:\n%s", got)
	}
}

func TestAdvice_CoversEveryCodeInTheManual(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../docs/refusals.md")
	codes := regexp.MustCompile("`(x_[a-z_]+)`").FindAllStringSubmatch(string(page), -1)
	if len(codes) < 10 {
		t.Fatalf("the manual has %d codes, %v", len(codes), err)
	}
	for _, code := range codes {
		if _, known := advice[contract.Code(code[1])]; !known && !strings.HasPrefix(code[1], "x_stripe_") {
			t.Errorf("%s has no advice", code[1])
		}
	}
}

func TestDashboard_Link(t *testing.T) {
	t.Parallel()
	d := Dashboard{Live: true, Account: "acct_1"}
	for id, want := range map[string]string{
		"py_1": "https://dashboard.stripe.com/acct_1/payments/py_1", "cus_a/../b": "https://dashboard.stripe.com/acct_1/customers/cus_a%2F..%2Fb",
		"re_1": "", "ch_": "", "": "",
	} {
		if got := d.Link(id).URL; got != want {
			t.Errorf("%s: got %q, want %q", id, got, want)
		}
	}
}
