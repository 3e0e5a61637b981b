package audit_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/shoptest"
)

var ann = audit.Actor{Name: "ann", Via: "console"}

func TestNote(t *testing.T) {
	t.Parallel()
	s := shoptest.Open(t)
	log, r := audit.New(s.Ledger), s.Refund("k", s.Charge(stripesim.Charge{}), 100)
	for _, c := range []struct {
		key, text string
		want      error
	}{
		{"k", " \r\n", audit.ErrNoText},
		{"k", strings.Repeat("é", audit.MaxText+1), audit.ErrLongText},
		{"other", "seen", audit.ErrNoKey},
		{"k", " Paid\r\nby hand ", nil},
		{"k", "Paid\nby hand", nil},
	} {
		if err := log.Note(t.Context(), ann, c.key, c.text); !errors.Is(err, c.want) {
			t.Errorf("%.20q on %s: got %v, want %v", c.text, c.key, err, c.want)
		}
	}
	notes, err := log.Of(t.Context(), "k")
	if err != nil || len(notes) != 2 || notes[0].Text != "Paid\nby hand" || notes[0].Actor != ann {
		t.Fatalf("got %+v, %v", notes, err)
	}
	for since, want := range map[time.Time]bool{r.UpdatedAt: true, s.Now().Add(time.Second): false} {
		if got, err := log.AcknowledgedSince(t.Context(), "k", since); got != want || err != nil {
			t.Errorf("since %s: got %t, %v", since, got, err)
		}
	}
}

func TestPauseOf_NamesNobodyForAPauseThatWasNotRecorded(t *testing.T) {
	t.Parallel()
	s := shoptest.Open(t)
	log, ledger := audit.New(s.Ledger), s.Ledger
	status, err := log.SetPaused(t.Context(), ann, true, "a bad policy")
	if err != nil || !status.Paused {
		t.Fatal(status, err)
	}
	if e, err := log.PauseOf(t.Context(), status); err != nil || e == nil || e.Name != "ann" || e.Text != "a bad policy" {
		t.Errorf("got %v, %v", e, err)
	}

	// As the released commands do it.
	s.Advance(time.Minute)
	if err := errors.Join(ledger.SetPaused(t.Context(), false), ledger.SetPaused(t.Context(), true)); err != nil {
		t.Fatal(err)
	}
	status, _ = ledger.Status(t.Context())
	if e, err := log.PauseOf(t.Context(), status); err != nil || e != nil {
		t.Errorf("got %v, %v", e, err)
	}
}

func TestPrune_KeepsOnlyWhatStillHasARecordOrIsRecent(t *testing.T) {
	t.Parallel()
	s := shoptest.Open(t)
	log := audit.New(s.Ledger)
	s.Refund("expired", s.Charge(stripesim.Charge{}), 100)
	s.RefundInDoubt("open", s.Charge(stripesim.Charge{}), 100, stripesim.WorkNone)
	_, err := log.SetPaused(t.Context(), ann, true, "in force")
	if err := errors.Join(err, log.Note(t.Context(), ann, "expired", "gone"), log.Note(t.Context(), ann, "open", "kept")); err != nil {
		t.Fatal(err)
	}
	s.Ledger.Config().Redis.Del(t.Context(), s.Ledger.Config().Namespace+":op:expired")
	want := func(texts string) {
		t.Helper()
		err := log.Prune(t.Context())
		entries, _ := log.Recent(t.Context(), 10)
		var got []string
		for _, e := range entries {
			got = append(got, e.Text)
		}
		if strings.Join(got, ",") != texts || err != nil {
			t.Errorf("got %q, %v; want %s", got, err, texts)
		}
	}
	want("kept,gone,in force")
	s.Advance(s.Ledger.Config().Retention + time.Minute)
	want("kept,in force")
	if _, err := log.SetPaused(t.Context(), ann, false, "resumed"); err != nil {
		t.Fatal(err)
	}
	want("resumed,kept")
	if notes, _ := log.Of(t.Context(), "expired"); len(notes) > 0 {
		t.Errorf("an expired key still has %v", notes)
	}
}
