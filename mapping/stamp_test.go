package mapping

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stripe/stripe-go/v79"
	"pgregory.net/rapid"

	"stripe-provider/contract"
)

// Redis and Stripe hold these formats for months, so a change to the text in
// this file needs a reader for the old text too.

func TestStoredWrites(t *testing.T) {
	t.Parallel()
	o := Options{ReleaseSchedules: true}
	p := Payment{Charge: &stripe.Charge{ID: "ch_1", Amount: 500, Currency: "usd", Captured: true, Status: "succeeded"}}
	s := &stripe.Subscription{ID: "sub_1", Status: "active", Schedule: &stripe.SubscriptionSchedule{ID: "sub_sched_1"}}
	refund := o.CheckRefund(RefundFacts{Payment: p}, "abc", contract.Mutation{Amount: contract.Money{AmountMinor: 200, Currency: "USD"}, Reason: "duplicate"}).Writes
	atOnce := o.CheckCancel(CancelFacts{Subscription: s}, "abc", contract.Mutation{Reason: "100% sure"}).Writes
	atPeriodEnd := o.CheckCancel(CancelFacts{Subscription: s}, "abc", contract.Mutation{AtPeriodEnd: true, Reason: "unused"}).Writes

	for stored, writes := range map[string][]Write{
		`[{"method":"POST","path":"/v1/refunds","idempotency_key":"abc","form":{"amount":["200"],"charge":["ch_1"],` +
			`"metadata[chargeless_key]":["abc"],"metadata[chargeless_reason]":["duplicate"],"reason":["duplicate"]}}]`: refund,

		`[{"method":"DELETE","path":"/v1/subscriptions/sub_1","idempotency_key":"abc","form":{` +
			`"cancellation_details[comment]":["chargeless:abc 100%25%20sure"],"invoice_now":["false"],"prorate":["false"]}}]`: atOnce,

		`[{"method":"POST","path":"/v1/subscription_schedules/sub_sched_1/release",` +
			`"idempotency_key":"chargeless-release:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",` +
			`"form":{"preserve_cancel_date":["true"]}},` +
			`{"method":"POST","path":"/v1/subscriptions/sub_1","idempotency_key":"abc","form":{"cancel_at_period_end":["true"],` +
			`"cancellation_details[comment]":["chargeless:abc unused"],"metadata[chargeless_key]":["abc"],` +
			`"metadata[chargeless_reason]":["unused"],"proration_behavior":["none"]}}]`: atPeriodEnd,
	} {
		wantEqual(t, "written", string(encode(t, writes)), stored)
		var read []Write
		if err := json.Unmarshal([]byte(stored), &read); err != nil {
			t.Fatal(err)
		}
		wantEqual(t, "read", read, writes)
	}
}

func TestStoredRefundStamps(t *testing.T) {
	t.Parallel()
	refund := func(id string, metadata map[string]string) *stripe.Refund {
		return &stripe.Refund{ID: id, Charge: &stripe.Charge{ID: "ch_1"}, Amount: 100000, Currency: "ugx", Created: 50, Status: "succeeded", Metadata: metadata}
	}
	request := contract.Mutation{Kind: contract.KindRefund, TargetRef: "ch_1", Amount: contract.Money{AmountMinor: 1000, Currency: "UGX"}, Reason: "duplicate"}
	wantEqual(t, "effects", RefundEffects([]*stripe.Refund{
		refund("re_3", nil),
		refund("re_2", map[string]string{"chargeless_key": "not\na key"}),
		refund("re_1", map[string]string{"chargeless_key": "abc", "chargeless_reason": "duplicate"}),
	}), []contract.Effect{{Key: "abc", Request: request, Ref: "re_1", Status: "succeeded", CreatedAt: 50, EffectiveAt: 50}})
}

func TestStoredCancellationStamps(t *testing.T) {
	t.Parallel()
	stamped := map[string]string{"chargeless_key": "k1", "chargeless_reason": "unused"}
	for name, tc := range map[string]struct {
		status   stripe.SubscriptionStatus
		flag     bool
		comment  string
		metadata map[string]string
		want     string
	}{
		"a customer's words":              {"canceled", false, "Too dear.", nil, ""},
		"at once":                         {"canceled", false, "chargeless:k1 unused\nToo dear.", nil, "[k1, unused, at once]"},
		"escaped":                         {"canceled", false, "chargeless:k%201 100%25%20sure", nil, "[k 1, 100% sure, at once]"},
		"at the period's end":             {"active", true, "chargeless:k1 unused", stamped, "[k1, unused, later]"},
		"resumed, which clears a comment": {"active", false, "", stamped, "[k1, unused, later]"},
		"run out, its metadata removed":   {"canceled", true, "chargeless:k1 unused", nil, "[k1, unused, later]"},
		"then at once by staff":           {"canceled", false, "chargeless:k1 unused", stamped, "[k1, unused, later]"},
		"then at once by us":              {"canceled", false, "chargeless:k2 moved\nchargeless:k1 unused", stamped, "[k1, unused, later][k2, moved, at once]"},
	} {
		var got strings.Builder
		for _, e := range CancelEffects(&stripe.Subscription{
			Status: tc.status, CancelAtPeriodEnd: tc.flag, Metadata: tc.metadata,
			CancellationDetails: &stripe.SubscriptionCancellationDetails{Comment: tc.comment},
		}) {
			fmt.Fprintf(&got, "[%s, %s, %s]", e.Key, e.Request.Reason, map[bool]string{false: "at once", true: "later"}[e.Request.AtPeriodEnd])
		}
		wantEqual(t, name, got.String(), tc.want)
	}
}

func TestCommentGivesBackAnyKeyAndReason(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.StringMatching(`[!-~]([ -~]{0,253}[!-~])?`).Draw(t, "key")
		reason := rapid.StringMatching(`[a-z_%é]([ -~]|%20|%25|\x{a0}|\x{2003}){0,80}`).Draw(t, "reason")
		words := rapid.OneOf(rapid.Just(""), rapid.String(), rapid.Just(strings.Repeat("é", 5000))).Draw(t, "comment")
		request := contract.Mutation{Kind: contract.KindCancel, TargetRef: "sub_1", Reason: reason}

		s := &stripe.Subscription{ID: "sub_1", Status: "canceled", CancellationDetails: &stripe.SubscriptionCancellationDetails{Comment: words}}
		s.CancellationDetails.Comment = stampedComment(s, key, request)
		got := CancelEffects(s)
		if len(got) != 1 || got[0].Key != key || got[0].Request != request || utf8.RuneCountInString(comment(s)) > 5000 {
			t.Fatalf("%q gives %+v", comment(s), got)
		}
	})
}

func TestEndingBeforeThePeriodDoesIsAtOnceWhateverTheFlag(t *testing.T) {
	t.Parallel()
	for endedAt, atPeriodEnd := range map[int64]bool{1500: false, 2000: true} {
		effects := CancelEffects(&stripe.Subscription{
			Status: stripe.SubscriptionStatusCanceled, CancelAtPeriodEnd: true, CurrentPeriodEnd: 2000, EndedAt: endedAt,
			CancellationDetails: &stripe.SubscriptionCancellationDetails{Comment: "chargeless:k other"},
		})
		wantEqual(t, "at_period_end", effects[0].Request.AtPeriodEnd, atPeriodEnd)
	}
}

func TestOnlyTheNewestStampOfAnEndedSubscriptionIsAtOnce(t *testing.T) {
	t.Parallel()
	for status, want := range map[stripe.SubscriptionStatus][2]bool{"canceled": {false, true}, "active": {true, true}} {
		effects := CancelEffects(&stripe.Subscription{
			Status: status, CancellationDetails: &stripe.SubscriptionCancellationDetails{Comment: "chargeless:new other\nchargeless:old other"},
		})
		wantEqual(t, "at_period_end", [2]bool{effects[0].Request.AtPeriodEnd, effects[1].Request.AtPeriodEnd}, want)
	}
}

func TestRefundEffects_LeaveOutWhatWeCouldNotHaveMade(t *testing.T) {
	t.Parallel()
	stamp := map[string]string{keyField: "K"}
	wantEqual(t, "effects", RefundEffects([]*stripe.Refund{
		{Amount: 1, Currency: "usd", Metadata: stamp},
		{Amount: 1, Currency: "ugx", Metadata: stamp, Charge: &stripe.Charge{ID: "ch_1"}},
	}), nil)
}
