package idem

import (
	"slices"
	"testing"
	"time"

	"stripe-provider/contract"
)

func TestObserve_WhatShowsLostWrites(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	observe := func(key string, made time.Time) error {
		e := effectOf(key, contract.StatusSucceeded)
		e.CreatedAt = contract.TimeOf(made)
		_, err := s.Observe(t.Context(), e)
		return err
	}
	s.must(observe("Redis has not restarted", epoch))
	s.redis.HSet(t.Context(), s.controlKey(), "complete_on", "another Redis")
	s.must(observe("older than the rebuild", epoch.Add(-time.Second)))
	s.advance(31 * 24 * time.Hour)
	s.must(observe("older than a rebuild reaches", epoch))

	heal := s.failing(":never-set")
	wantError(t, observe("K", s.Now()), ErrStore)
	heal()
	if len(s.incidents) != 0 {
		t.Fatalf("the incidents are %v", s.incidents)
	}
	s.must(observe("K", s.Now()))

	watch, err := s.TakeWatch(t.Context(), time.Minute)
	s.must(err)
	s.must(watch.Save(t.Context(), nil, true))
	s.must(observe("listed late", s.Now()))
	s.must(observe("made since", s.Now().Add(time.Second)))
	if !slices.Equal(s.incidents, []Incident{WritesLost, WritesLost}) {
		t.Errorf("the incidents are %v", s.incidents)
	}
}

func TestObserve_StampThatIsNotTheRecordsOwn(t *testing.T) {
	t.Parallel()
	elsewhere := effectOf("K", contract.StatusSucceeded)
	elsewhere.Request.TargetRef, elsewhere.Ref = "ch_2", "re_2"
	otherKind, failed := effectOf("K", contract.StatusSucceeded), elsewhere
	otherKind.Request.Kind, failed.Status = contract.KindCancel, contract.StatusFailed
	waiting := []FollowUp{{State: FollowUpWaiting}}
	for name, tc := range map[string]struct {
		record  Record
		effect  contract.Effect
		want    State
		changes []Change
	}{
		"of another kind":            {Record{}, otherKind, Sent, []Change{Contradicted}},
		"that failed":                {Record{}, failed, Sent, nil},
		"while awaiting approval":    {Record{halted: true, awaitsApproval: true}, elsewhere, Sent, []Change{Contradicted}},
		"after a fence":              {Record{halted: true, fences: 1}, elsewhere, Sent, []Change{Contradicted}},
		"after the processor's word": {Record{halted: true, FollowUps: waiting}, elsewhere, Succeeded, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScript(t)
			tc.record.Key = "K"
			s.move(tc.record, Sent, write{})
			_, err := s.Observe(t.Context(), tc.effect)
			s.must(err)
			if r := s.want(tc.want, "", tc.changes...); r.State == Succeeded && r.FollowUps != nil {
				t.Errorf("it kept the follow-ups of another request: %+v", r.FollowUps)
			}
		})
	}
}

func TestObserve_ReversalWithNoDateIsDatedNow(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Succeeded)
	failed := effectOf("K", contract.StatusFailed)
	failed.FailureReason = "declined"
	_, err := s.Observe(t.Context(), failed)
	s.must(err)
	if r := s.want(Reversed, ""); r.ReversedAt != contract.TimeOf(epoch) || r.FailureReason != "declined" {
		t.Errorf("got %+v", r)
	}
}

func TestObserve_RebuildShowsNoLostWrites(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	watch, err := s.TakeWatch(t.Context(), time.Minute)
	s.must(err)
	s.must(watch.Save(t.Context(), nil, true))
	s.redis.HDel(t.Context(), s.controlKey(), "complete") // as when another API key takes the ledger over
	if _, err := s.Observe(t.Context(), effectOf("K", contract.StatusSucceeded)); err != nil || len(s.incidents) != 0 {
		t.Errorf("got %v, and the incidents %v", err, s.incidents)
	}
}

func TestObserve_KeepsTheReasonThatWasSent(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	s.add("K", Sent)
	edited := effectOf("K", contract.StatusSucceeded)
	edited.Request.Reason = "fraudulent"
	_, err := s.Observe(t.Context(), edited)
	s.must(err)
	if r := s.want(Succeeded, ""); r.Request != refund || r.Steps[len(r.Steps)-1].Note != "found its stamp" {
		t.Errorf("got %+v", r)
	}
}
