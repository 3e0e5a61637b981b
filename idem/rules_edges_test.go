package idem

import (
	"fmt"
	"testing"
	"time"

	"stripe-provider/contract"
)

func TestStored500_OfACancellationIsResentOnceInAnAttemptAndOnlyAfterARead(t *testing.T) {
	t.Parallel()
	for calls, findings := range map[string][]Finding{"check send check send check": {passes}, "check send check": {passes, {}}} {
		s := newScript(t)
		s.findings, s.replies = findings, []Reply{{Outcome: Indeterminate, Replayed: true, Err: errOutage}}
		_, _ = s.machine.Execute(t.Context(), "K", contract.Mutation{Kind: contract.KindCancel, TargetRef: "sub_1", AtPeriodEnd: true}, "")
		r := s.want(Sent, calls)

		r.stoppedBy, r.keyNumber, r.fences = contract.MerchantHold, 0, maxFences
		if s.machine.mayFence(r) {
			t.Error("it may be fenced with no tries left")
		}
		r.keyNumber = 1
		if ended := r.refused(refusalLate, s.Now(), ""); ended.stoppedBy != "" || ended.keyNumber != 0 {
			t.Errorf("its doubt outlasts it: %+v", ended)
		}
	}
}

func TestFence_IsNotSentUnderAnApprovalRule(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	s.redis.HSet(t.Context(), s.controlKey(), "approval:"+s.apiKey, "1")
	s.advance(window)
	s.must(s.machine.review(t.Context(), "K"))
	if r := s.want(Sent, "check", Stuck); r.Situation() != AwaitingApproval {
		t.Errorf("it is %s", r.Situation())
	}
}

func TestObserve_ARefundThatFailed(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	e := effectOf("K", contract.StatusFailed)
	e.HadSucceeded = true
	_, err := s.machine.Observe(t.Context(), e)
	s.must(err)
	s.want(Reversed, "")

	s.add("pending", Pending)
	s.failing("never-set") // whether the ledger is catching up
	_, err = s.machine.Observe(t.Context(), effectOf("pending", contract.StatusFailed))
	wantError(t, err, ErrStore)
}

func TestOtherKeys_ThatCannotBeRead(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("damaged", Succeeded)
	s.redis.HSet(t.Context(), s.recordKey("damaged"), "format", "2")
	s.findings = []Finding{{Plan: passes.Plan, OtherKeys: []string{"damaged"}, Customer: "cus_1"}}
	heal := s.failing("hgetall")
	wantError(t, s.execute(), ErrStore)
	heal()
	s.want(Claimed, "check")
	_ = s.execute()
	if r := s.want(Refused, "check send check"); r.Customer != "cus_1" {
		t.Errorf("its customer is %q", r.Customer)
	}
}

func TestKeep_GoesPastAPage(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Refused)
	s.redis.Expire(t.Context(), s.recordKey("K"), time.Minute)
	var keys []string
	for i := range pageSize {
		keys = append(keys, fmt.Sprint(i))
	}
	s.must(s.Keep(t.Context(), append(keys, "K")))
	if ttl := s.redis.TTL(t.Context(), s.recordKey("K")).Val(); ttl < time.Hour {
		t.Errorf("it expires in %s", ttl)
	}
}
