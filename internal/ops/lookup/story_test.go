package lookup

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/tasks"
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
		verdict explain.Verdict
		says    string
	}{
		"paid": {func(key string) { s.Refund(key, card(), 1500) }, explain.Yes, "15.00 USD was sent back"},
		"pending": {func(key string) {
			s.Refund(key, s.Charge(stripesim.Charge{RefundStatus: "pending"}), 100)
		}, explain.NotYet, "Do not refund it again"},
		"waiting for the customer": {func(key string) {
			s.Sim.SetRefundStatus(s.Refund(key, card(), 100).ProcessorRef, "requires_action")
		}, explain.NotYet, "waiting for the customer"},
		"failed before the ledger knows": {func(key string) {
			s.Sim.SetRefundStatus(s.Refund(key, card(), 100).ProcessorRef, "failed")
		}, explain.No, "Pay the customer 1.00 USD another way"},
		"reversed": {func(key string) {
			s.Sim.SetRefundStatus(s.Refund(key, card(), 100).ProcessorRef, "failed")
			s.Poll(key)
		}, explain.No, "It was reversed on"},
		"refused, and paid by hand": {func(key string) {
			charge := card()
			s.Sim.AddRefund(stripesim.Refund{Charge: charge})
			s.Refund(key, charge, 100)
		}, explain.Yes, "49.99 USD was refunded by hand on"},
		"refused by a guard": {func(key string) { s.Refund(key, s.Charge(stripesim.Charge{Transfer: true}), 100) }, explain.No, "Related setting: CONNECT_REFUNDS"},
		"in doubt": {func(key string) {
			s.RefundInDoubt(key, card(), 100, stripesim.WorkNone)
			s.Advance(2 * day)
		}, explain.Unknown, "resolve the operation"},
		"in doubt, and made since": {func(key string) {
			s.RefundInDoubt(key, card(), 100, stripesim.WorkLate)
			s.Sim.RunLate()
		}, explain.Yes, "1.00 USD was sent back"},
		"waiting for approval": {func(key string) {
			s.Sim.FailNext(1, http.MethodPost, "/v1/refunds", stripesim.ApprovalRequired(http.StatusBadRequest))
			s.Refund(key, card(), 100)
		}, explain.NotYet, "Approve the request"},
		"cancelled": {func(key string) { s.Cancel(key, subscription()) }, explain.Yes, "it ends on"},
		"resumed": {func(key string) {
			s.Sim.ResumeSubscription(s.Cancel(key, subscription()).ProcessorRef)
		}, explain.No, "resumed afterwards"},
		"cancelled already": {func(key string) {
			sub := subscription()
			s.Sim.CancelSubscription(sub, false)
			s.Cancel(key, sub)
		}, explain.Yes, "cancelled in another way"},
		"no such subscription": {func(key string) { s.Cancel(key, "sub_none") }, explain.No, "Stripe shows no such subscription"},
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
	for key, want := range map[string]explain.Verdict{"partial": explain.Yes, "released": explain.Yes} {
		if got := s.find(key).Operations[0]; got.Verdict != want || !got.Checked || strings.Contains(got.Now, "Other refunds") {
			t.Errorf("got %+v", got)
		}
	}
}

func TestStory_WithStripeDownSaysThatItIsByOurRecords(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	s.Refund("k", s.Charge(stripesim.Charge{}), 100)
	s.Sim.Intercept(func(stripesim.Request) stripesim.Fault { return stripesim.BadGateway() })
	got := s.find("k")
	if story := got.Operations[0]; story.Verdict != explain.Yes || story.Checked || !strings.Contains(story.Now, "by our records") || !strings.Contains(fmt.Sprint(got.Gaps), "the present state of a charge") {
		t.Errorf("got %+v", got)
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

func TestStory_LinksTheInvoiceOfAFollowUp(t *testing.T) {
	t.Parallel()
	r := idem.Record{State: idem.Succeeded, ProcessorRef: "re_1", FollowUps: []idem.FollowUp{{Kind: idem.CreditNote, Invoice: "in_1"}}}
	if s := openShop(t).tell(tasks.Told{Record: r}, nil); len(s.FollowUps) != 1 || s.Links[0].Label != "Invoice" {
		t.Errorf("got %+v", s)
	}
}
