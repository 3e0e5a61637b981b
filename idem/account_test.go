package idem

import (
	"errors"
	"fmt"
	"testing"

	"stripe-provider/contract"
)

func TestVerifyAccount(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	for i := range 2 * samplesPerState {
		s.add(fmt.Sprint("executed ", i), Succeeded)
	}
	s.add("damaged", Succeeded)
	s.redis.HSet(t.Context(), s.recordKey("damaged"), "format", "2")
	s.apiKey = "second"
	s.machine = NewMachine(s.Ledger, s)

	heal := s.failing("zrevrangebyscore")
	wantError(t, s.execute(), ErrStore)
	heal()
	s.refundErr = contract.Errorf(contract.Unavailable, "Not now.")
	wantError(t, s.execute(), s.refundErr)
	s.want("", "refund")

	s.refundErr = errNoSuch
	wantError(t, s.execute(), ErrWrongAccount)
	wantError(t, s.execute(), ErrWrongAccount)
	s.want("", "refund refund refund")
	wrong := s.machine.OnWrongAccount()

	s.refundErr = nil
	s.advance(wrongAccountFor)
	_ = s.execute()
	s.want(Refused, "refund check send check")
	if !wrong || s.machine.OnWrongAccount() {
		t.Errorf("on the wrong account: %t at first, and then %t", wrong, s.machine.OnWrongAccount())
	}
}

func TestVerifyAccount_FailedReadOfASubscriptionProvesNothing(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	e := effectOf("cancelled", contract.StatusSucceeded)
	e.Request = contract.Mutation{Kind: contract.KindCancel, TargetRef: "sub_1"}
	_, err := s.Observe(t.Context(), e)
	s.must(err)
	s.findings = []Finding{{}}
	if seen, err := s.machine.seesSample(t.Context()); seen || !errors.Is(err, errOutage) {
		t.Errorf("got %t, %v", seen, err)
	}
}

func TestAddAPIKey_TakesOverOnlyALedgerInWhichNothingRan(t *testing.T) {
	t.Parallel()
	for _, state := range []State{Pending, Succeeded, Reversed} {
		s := newScript(t)
		s.apiKey = "second"
		s.machine = NewMachine(s.Ledger, s)
		// The key executes once the newcomer has found nothing to read.
		s.add("executed", state)
		s.redis.Del(t.Context(), s.recordKey("executed"))
		wantError(t, s.execute(), ErrRebuilding)
		if status, err := s.Status(t.Context()); err != nil || !status.Complete {
			t.Errorf("beside a %s key the status is %+v, %v", state, status, err)
		}
	}
}

func TestAddAPIKey_ThatAnotherReplicaHasAddedKeepsTheLedger(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.must(s.machine.verifyAccount(t.Context()))
	if status, err := s.Status(t.Context()); err != nil || !status.Complete {
		t.Errorf("the status is %+v, %v", status, err)
	}
}
