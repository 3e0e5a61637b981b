package explain

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v79"

	"stripe-provider/contract"
	"stripe-provider/idem"
)

func TestOperation_ACancellationAtOnceIsMetOnlyByAnEnd(t *testing.T) {
	t.Parallel()
	r := idem.Record{State: idem.Refused, ReceivedAt: time.Unix(1792000000, 0), Request: contract.Mutation{Kind: contract.KindCancel}, Refusal: &contract.Refusal{Code: contract.UnbilledUsage}}
	sub := &stripe.Subscription{Status: stripe.SubscriptionStatusActive, CancelAtPeriodEnd: true, CanceledAt: 1791000000, CurrentPeriodEnd: 1793512800}
	tell := func() Explanation { return Operation(Facts{Record: r, Target: SubscriptionTarget(sub)}) }
	if e := tell(); e.Verdict != No || !strings.Contains(e.Now, "runs until 1 Nov 2026") || !strings.HasPrefix(e.NextStep, AdviceFor(r.Refusal.Code).First) {
		t.Errorf("while it runs out: %+v", e)
	}
	sub.Status, sub.EndedAt = stripe.SubscriptionStatusCanceled, sub.CurrentPeriodEnd
	if e := tell(); e.Verdict != Yes || e.NextStep != "None." {
		t.Errorf("once it has ended: %+v", e)
	}
}

func TestOperation_TellsOfFollowUps(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct {
		state idem.State
		up    idem.FollowUp
	}{
		"got the credit note cn_1. | None.":           {idem.Succeeded, idem.FollowUp{State: idem.FollowUpDone, Ref: "cn_1"}},
		"is still to come. | Wait":                    {idem.Pending, idem.FollowUp{State: idem.FollowUpWaiting}},
		"failed (denied). | A credit note on":         {idem.Succeeded, idem.FollowUp{State: idem.FollowUpFailed, Note: "denied"}},
		"Credit note cn_1 still shows it as refunded": {idem.Reversed, idem.FollowUp{State: idem.FollowUpDone, Ref: "cn_1"}},
		"Check invoice in_1 for a credit note of":     {idem.Reversed, idem.FollowUp{State: idem.FollowUpWaiting, Tries: 1}},
	} {
		c.up.Kind, c.up.Invoice = idem.CreditNote, "in_1"
		r := idem.Record{State: c.state, Request: contract.Mutation{Kind: contract.KindRefund}, ProcessorRef: "re_1", FollowUps: []idem.FollowUp{c.up}}
		if e := Operation(Facts{Record: r}); !strings.Contains(e.Happened+" | "+e.NextStep, want) {
			t.Errorf("want %q in %+v", want, e)
		}
	}
}

func TestAdvice_CoversEveryCodeInTheManual(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/refusals.md")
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

func TestSituations_EachHasWordsAndAStepIfItNeedsAPerson(t *testing.T) {
	t.Parallel()
	for _, s := range idem.Situations() {
		if words := situations[s]; words.happened == "" || (words.step != "") != s.NeedsPerson() {
			t.Errorf("%s has %+v", s, words)
		}
	}
}
