package idem

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"stripe-provider/contract"
)

// format1 is records as they lie in merchants' Redis. Add to them, and never
// edit one: every later release must read them all.
func format1() map[string]struct {
	hash map[string]string
	want Record
} {
	const asked = `"operation":"refund","target_ref":"ch_1","amount_minor":3000,"currency":"USD","reason":"duplicate"`
	hash := func(state, document string, more ...string) map[string]string {
		h := map[string]string{
			"format": "1", "version": "V", "state": state, "document": document,
			"received_at": "1792054800000", "updated_at": "1792054801500", "lease_until": "0", "share": "",
		}
		for i := 0; i < len(more); i += 2 {
			h[more[i]] = more[i+1]
		}
		return h
	}
	return map[string]struct {
		hash map[string]string
		want Record
	}{
		"claimed during a pause": {
			hash("claimed", `{`+asked+`,"steps":[{"at":"2026-10-15T09:00:00Z","state":"claimed","note":"received"}]}`, "lease_until", "1792054825000", "held", "1"),
			Record{State: Claimed, Request: refund, Steps: []Step{{At: epoch, State: Claimed, Note: "received"}}, arrivedPaused: true, leaseUntil: epoch.Add(25 * time.Second)},
		},
		"sent and halted": {
			hash("sent", `{`+asked+`,"plan":[{"method":"POST"}],"sent_at":"2026-10-15T09:00:01Z","halted":true,"steps":null}`, "share", "20741:USD:3000"),
			Record{State: Sent, Request: refund, plan: json.RawMessage(`[{"method":"POST"}]`), sentAt: epoch.Add(time.Second), halted: true},
		},
		"sent, with every optional field": {
			hash("sent", `{`+asked+`,"plan":[],"halted":true,"steps":null}`, "share", "20741:USD:3000",
				"external_ticket", "zd-77", "send_window", "900000", "snapshot", "re_0", "sent_with", "d1", "fences", "2", "key_used", "1",
				"awaits_approval", "1", "stopped_by", "merchant_hold", "key_number", "1", "customer", "cus_1", "failure_reason", "declined",
				"follow_ups", `[{"kind":"credit_note","invoice":"in_1","state":"failed","ref":"cn_1","note":"No.","tries":3}]`),
			Record{
				State: Sent, Request: refund, plan: json.RawMessage(`[]`), halted: true,
				ExternalTicket: "zd-77", sendWindow: window, snapshot: "re_0", sentWith: "d1", fences: 2, sendBeatFence: true,
				awaitsApproval: true, stoppedBy: contract.MerchantHold, keyNumber: 1, Customer: "cus_1", FailureReason: "declined", FollowUps: []FollowUp{{CreditNote, "in_1", FollowUpFailed, "cn_1", "No.", 3}},
			},
		},
		"pending": {
			hash("pending", `{`+asked+`,"ref":"re_1","steps":[{"at":"2026-10-15T09:00:00Z","state":"pending","note":"executed","request_id":"req_1"}]}`, "share", "20741:USD:3000"),
			Record{State: Pending, Request: refund, ProcessorRef: "re_1", Steps: []Step{{epoch, Pending, "executed", "req_1"}}},
		},
		"succeeded": {
			hash("succeeded", `{`+asked+`,"ref":"re_1","effective_at":1792054801,"steps":null}`, "share", "20741:USD:3000"),
			Record{State: Succeeded, Request: refund, ProcessorRef: "re_1", EffectiveAt: 1792054801},
		},
		"succeeded cancellation": {
			hash("succeeded", `{"operation":"cancel_subscription","target_ref":"sub_1","at_period_end":true,"reason":"other","ref":"sub_1","effective_at":1794733200,"steps":null}`),
			Record{
				State: Succeeded, Request: contract.Mutation{Kind: contract.KindCancel, TargetRef: "sub_1", AtPeriodEnd: true, Reason: "other"},
				ProcessorRef: "sub_1", EffectiveAt: 1794733200,
			},
		},
		"refused": {
			hash("refused", `{"operation":"refund","target_ref":"ch_1","code":"x_invalid_request","message":"No.","steps":null}`),
			Record{State: Refused, Request: contract.Mutation{Kind: contract.KindRefund, TargetRef: "ch_1"}, Refusal: &contract.Refusal{Code: contract.UnreadableRequest, Message: "No."}},
		},
		"refused when restored": {
			hash("refused", `{`+asked+`,"unwitnessed":true,"ref":"re_1","code":"x_refund_failed","message":"No.","steps":null}`),
			Record{State: Refused, Request: refund, Unwitnessed: true, ProcessorRef: "re_1", Refusal: &contract.Refusal{Code: contract.RefundFailed, Message: "No."}},
		},
		"reversed": {
			hash("reversed", `{`+asked+`,"ref":"re_1","effective_at":1792054801,"reversed_at":1792659600,"steps":null}`, "share", "20741:USD:3000"),
			Record{State: Reversed, Request: refund, ProcessorRef: "re_1", EffectiveAt: 1792054801, ReversedAt: 1792659600},
		},
	}
}

func TestFormat1_IsReadAndWritten(t *testing.T) {
	t.Parallel()
	f := setup(t)
	for key, tc := range format1() {
		f.must(f.redis.HSet(t.Context(), "{test}:op:"+key, tc.hash).Err())
		want := tc.want
		want.Key, want.version, want.ReceivedAt, want.UpdatedAt, want.readAt = key, "V", epoch, epoch.Add(1500*time.Millisecond), epoch
		want.windowEnd = epoch.Add(cmp.Or(want.sendWindow, window))
		if want.leaseUntil.IsZero() {
			want.leaseUntil = time.Unix(0, 0).UTC()
		}
		got, err := f.Get(t.Context(), key)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s:\ngot  %+v, %v\nwant %+v", key, got, err, want)
		}

		// What this release writes, the one before it must read during a deploy.
		_, err = f.putIfUnchanged(t.Context(), got, got, write{lease: keepLease})
		f.must(err)
		written := f.redis.HGetAll(t.Context(), "{test}:op:"+key).Val()
		written["version"] = "V"
		if !maps.Equal(written, tc.hash) {
			t.Errorf("%s:\nwrote %v\nwant  %v", key, written, tc.hash)
		}
	}
}

func TestFormat1_IgnoresFieldsThatItDoesNotKnow(t *testing.T) {
	t.Parallel()
	hash := format1()["succeeded"].hash
	hash["later"], hash["document"] = "1", strings.Replace(hash["document"], "{", `{"later":[1],`, 1)
	if r, err := decode("K", hash); err != nil || r.State != Succeeded {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestFormat_UnreadableRecordIsReportedAndLeftAlone(t *testing.T) {
	t.Parallel()
	f := setup(t)
	for key, damage := range map[string][2]string{
		"newer format":           {"format", "2"},
		"no format":              {"format", ""},
		"no version":             {"version", ""},
		"unknown state":          {"state", "done"},
		"sent without a plan":    {"state", "sent"},
		"refused without a code": {"state", "refused"},
		"cut short":              {"document", `{"operation":"ref`},
		"unknown operation":      {"document", `{"operation":"payout","target_ref":"ch_1","ref":"po_1"}`},
		"no target":              {"document", `{"operation":"refund","ref":"re_1"}`},
		"no refund":              {"document", `{"operation":"refund","target_ref":"ch_1"}`},
		"no time":                {"received_at", "yesterday"},
	} {
		hash := format1()["succeeded"].hash
		hash[damage[0]] = damage[1]
		f.must(f.redis.HSet(t.Context(), f.recordKey(key), hash).Err())

		if r, err := f.Get(t.Context(), key); !errors.Is(err, ErrUnreadable) {
			t.Errorf("%s: Get gave %+v, %v", key, r, err)
		}
		effect := contract.Effect{Key: key, Request: refund, Ref: "re_2", Status: contract.StatusSucceeded, CreatedAt: contract.TimeOf(epoch)}
		other := effect
		other.Key += ", and a sound one"
		if records, err := f.Observe(t.Context(), effect, other); !errors.Is(err, ErrUnreadable) || len(records) != 2 || records[1].State != Succeeded {
			t.Errorf("%s: Observe gave %+v, %v", key, records, err)
		}
		if after := f.redis.HGetAll(t.Context(), f.recordKey(key)).Val(); !maps.Equal(after, hash) {
			t.Errorf("%s: it was overwritten with %v", key, after)
		}
	}
}
