package inbox

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"stripe-provider/contract"
)

func TestState_OfOneEventOfEachType(t *testing.T) {
	f := setup(t)
	f.deliver(oneOfEach()...)
	f.drain()
	equal(t, "types", int64(len(Types())), f.stats().Entries)
	equal(t, "unprocessable", f.stats().Unprocessable, 0)
	equal(t, "actions", f.actions(time.Time{}), []Action{
		{ID: "a1", Type: "refund", Status: "handoff", UpdatedAt: at(1)},
		{ID: "a2", Type: "refund", Status: "failed", UpdatedAt: at(2)},
		{
			ID: "a5", Type: "refund", Status: "executed", CaseNumber: 9, UpdatedAt: at(6),
			ConnectionID: "c1", ProviderID: "ch_1", ProviderOperationID: "re_1",
			Amount: &contract.Money{AmountMinor: 1250, Currency: "GBP"}, ExecutedAt: at(5), ReversedAt: at(6),
		},
		{ID: "a7", Type: "refund", Status: "denied", UpdatedAt: at(7)},
	})
	equal(t, "actions since the reversal", len(f.actions(at(6))), 2)
	equal(t, "open", f.open(), []string{
		"t1 handed_off over_limit", "t2 handed_off action_failed", "t3 on_hold out_of_scope", "p1 open dispute_rate",
	})
}

func TestState_FollowsTheEventsOwnTime(t *testing.T) {
	f := setup(t)
	for name, c := range map[string]struct {
		events []string
		status string
		open   int
	}{
		"reversed":                  {[]string{executed("e1", "a", 1, false), reversed("e2", "a", 2)}, "reversed", 0},
		"reversed, never executed":  {[]string{reversed("e1", "a", 2)}, "reversed", 0},
		"revised from failed":       {[]string{actionHandoff("e1", actionFailed, "a", "", 9), executed("e2", "a", 1, true)}, "executed", 0},
		"decided twice":             {[]string{decided("e2", "a", "identity_required", 1), decided("e1", "a", "pending", 2)}, "pending", 0},
		"closed":                    {[]string{handed("e1", "t", 1), changed("e3", "t", "new", 1), changed("e2", "t", "closed", 2)}, "closed", 0},
		"solved is not yet closed":  {[]string{handed("e1", "t", 1), changed("e2", "t", "solved", 2)}, "solved", 1},
		"reopened":                  {[]string{handed("e1", "t", 1), changed("e3", "t", "closed", 2), changed("e2", "t", "open", 3)}, "open", 1},
		"handed off after closing":  {[]string{changed("e2", "t", "closed", 1), handed("e1", "t", 2)}, "handed_off", 1},
		"never handed off":          {[]string{changed("e1", "t", "open", 1)}, "open", 0},
		"a new status":              {[]string{handed("e1", "t", 1), changed("e2", "t", "snoozed", 2)}, "snoozed", 1},
		"resolved within a second":  {[]string{monitored("e2", paymentAlertOpened, "p", 1), monitored("e1", paymentAlertResolved, "p", 1)}, "resolved", 0},
		"resolved, with no opening": {[]string{monitored("e1", paymentAlertResolved, "p", 1)}, "resolved", 0},
	} {
		for range 2 {
			f.check(f.store.redis.FlushAll(t.Context()).Err())
			f.deliver(c.events...)
			f.drain()
			shown, err := f.Show(t.Context(), "e1")
			f.check(err)
			equal(t, name+": status", shown.Current[0].Status, c.status)
			equal(t, name+": open", len(f.open()), c.open)
			slices.Reverse(c.events)
		}
	}
}

func TestState_KeepsWhatIsReadableOfAnOddEvent(t *testing.T) {
	f := setup(t)
	f.deliver(envelope("e1", actionExecuted, 3, `"case":"nine","executed_at":17,"amount":{"amount_minor":12.5,"currency":"GBP"},`+
		`"revised_from_failed":"no","action_type":"gift_card","connection_id":[],"action_id":"a1","provider_operation_id":"re_1"`))
	f.drain()
	equal(t, "actions", f.actions(time.Time{}), []Action{
		{ID: "a1", Type: "gift_card", Status: "executed", UpdatedAt: at(3), ExecutedAt: at(3), ProviderOperationID: "re_1"},
	})
}

// anyEvent draws from so few subjects and seconds that ties are the rule.
func anyEvent(t *rapid.T, id string) string {
	subject := rapid.SampledFrom([]string{"x", "y"}).Draw(t, "subject")
	second := rapid.IntRange(0, 3).Draw(t, "second")
	return rapid.SampledFrom([]string{
		executed(id, subject, second, false),
		executed(id, subject, second, true),
		reversed(id, subject, second),
		actionHandoff(id, handoffRequested, subject, subject, second),
		actionHandoff(id, actionFailed, subject, "", second),
		decided(id, subject, "pending", second),
		decided(id, subject, "denied", second),
		handed(id, subject, second),
		changed(id, subject, "open", second),
		changed(id, subject, "closed", second),
		monitored(id, paymentAlertOpened, subject, second),
		monitored(id, paymentAlertResolved, subject, second),
	}).Draw(t, "event")
}

func TestState_IsTheSameHoweverEventsAreShuffledAndRepeated(t *testing.T) {
	f := setup(t)
	type view struct {
		Actions []Action
		Open    []string
		Stored  map[string]string
	}
	// The queries are made with some events still unprocessed.
	receive := func(deliveries []string, processed int) view {
		f.check(f.store.redis.FlushAll(t.Context()).Err())
		f.deliver(deliveries[:processed]...)
		f.drain()
		f.deliver(deliveries[processed:]...)
		v := view{Actions: f.actions(time.Time{}), Open: f.open()}
		slices.SortFunc(v.Actions, func(a, b Action) int { return strings.Compare(a.ID, b.ID) })
		slices.Sort(v.Open)
		f.drain()
		v.Stored = f.store.redis.HGetAll(t.Context(), f.store.states).Val()
		return v
	}
	rapid.Check(t, func(t *rapid.T) {
		events := make([]string, rapid.IntRange(2, 8).Draw(t, "events"))
		for i := range events {
			events[i] = anyEvent(t, fmt.Sprint("e", i))
		}
		repeats := rapid.SliceOfN(rapid.SampledFrom(events), 0, 3).Draw(t, "repeats")
		shuffled := rapid.Permutation(slices.Concat(events, repeats)).Draw(t, "shuffled")
		processed := rapid.IntRange(0, len(shuffled)).Draw(t, "processed")
		if diff := cmp.Diff(receive(events, len(events)), receive(shuffled, processed)); diff != "" {
			t.Fatalf("(-in order +shuffled):\n%s", diff)
		}
	})
}

// Later releases must go on reading this.
func TestState_ReadsFormat1(t *testing.T) {
	t.Parallel()
	s := state{subject: subject{kindAction, "a1"}}
	if err := s.decode(`{"v":1,"action":{"type":"refund","case":9,"execution":{"when":{"final":true,"at":"2026-03-02T00:00:01Z","event":"e1"},` +
		`"value":{"connection":"c1","target":"ch_1","operation":"re_1","amount":{"amount_minor":5,"currency":"GBP"},"executed_at":"2026-03-02T00:00:01Z"}},` +
		`"reversed_at":"2026-03-02T00:00:02Z","revised":true,"updated_at":"2026-03-02T00:00:02Z"}}`); err != nil {
		t.Fatal(err)
	}
	equal(t, "action", s.action(), Action{
		ID: "a1", Type: "refund", Status: "executed", CaseNumber: 9, UpdatedAt: at(2), ConnectionID: "c1", ProviderID: "ch_1", ProviderOperationID: "re_1",
		Amount: &contract.Money{AmountMinor: 5, Currency: "GBP"}, ExecutedAt: at(1), ReversedAt: at(2), RevisedFromFailed: true,
	})
}
