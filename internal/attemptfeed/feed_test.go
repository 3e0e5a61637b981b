package attemptfeed

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/stripesim"
)

// attemptLine sorts as the feed does.
func attemptLine(at time.Time, ref string, state contract.State) string {
	return fmt.Sprint(at.UTC().Format(time.RFC3339), " ", ref, " ", state)
}

// attemptsFeed reads to the last page, from each replica in turn.
func attemptsFeed(t *testing.T, since time.Time, limit int, replicas ...replica) []string {
	t.Helper()
	var lines []string
	for i, query := 0, sinceQuery(since, limit); i < 200; i++ {
		p := replicas[i%len(replicas)].page(query)
		if len(p.Attempts) > limit || p.HasMore != (p.NextCursor != nil) {
			t.Fatalf("page %d has %d attempts, has_more %t and cursor %v", i, len(p.Attempts), p.HasMore, p.NextCursor)
		}
		for _, a := range p.Attempts {
			lines = append(lines, attemptLine(a.UpdatedAt.UTC(), a.AttemptRef, a.State))
		}
		if !p.HasMore {
			return lines
		}
		query = cursorQuery(*p.NextCursor, limit)
	}
	t.Fatal("the feed does not end")
	return nil
}

func TestAttemptTellsOfADeclineAndNotOfTheCard(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	charge := w.customersCharge(stripesim.Charge{Created: w.Ago(time.Hour), Status: "failed", Description: "4242424242424242"})
	at := contract.TimeOf(w.Ago(time.Hour))
	wantField(t, "attempts", w.page(sinceQuery(w.Ago(day), 10)).Attempts, []contract.PaymentAttempt{{
		AttemptRef: charge, UpdatedAt: at, CreatedAt: at, State: "failed", Amount: &contract.Money{AmountMinor: 4999, Currency: "USD"}, CustomerRef: new(w.Sim.Charge(charge).Customer),
		PaymentMethod: new("card"), CardBrand: new("visa"), CardCountry: new("US"), FailureCode: new("card_declined"), DeclineCode: new("generic_decline"),
	}})
}

func TestAttemptsPageThroughTiesOnAnyReplica(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var want []string
	for i, crowd := range []struct {
		ago time.Duration
		n   int
	}{{40 * day, 230}, {40*day - time.Second, 1}, {day, 3}, {day - time.Second, 210}, {time.Minute, 2}} {
		for j := range crowd.n {
			state := []contract.State{"succeeded", "failed", "pending"}[j%3]
			// Stripe's order within a second is not that of the ids.
			id := fmt.Sprintf("ch_%03dx%d", j*389%1000, i)
			w.Sim.AddCharge(stripesim.Charge{ID: id, Created: w.Ago(crowd.ago), Status: string(state), Legacy: true})
			want = append(want, attemptLine(w.Ago(crowd.ago), id, state))
		}
	}
	slices.Sort(want)
	other := w.newReplica(t)
	for _, limit := range []int{115, 500} {
		wantField(t, fmt.Sprint("pages of ", limit), attemptsFeed(t, w.Ago(400*day), limit, w.replica, other), want)
	}
	wantField(t, "from a second itself", attemptsFeed(t, w.Ago(day), 500, other), want[231:])
	wantField(t, "from within that second", attemptsFeed(t, w.Ago(day-time.Millisecond), 500, other), want[234:])
}

func TestAttemptsRunAMinuteBehind(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	made, charge := w.Now(), w.customersCharge(stripesim.Charge{Status: "pending"})
	w.Advance(59 * time.Second)
	wantField(t, "within the minute", attemptsFeed(t, made, 1, w.replica), nil)
	w.Sim.SettleCharge(charge, "succeeded")
	w.Advance(time.Hour)
	wantField(t, "after it", attemptsFeed(t, made, 1, w.replica), []string{attemptLine(made, charge, "succeeded")})
}

func TestPendingAttemptIsReportedAgainWhenItSettles(t *testing.T) {
	t.Parallel()
	debit, hold := stripesim.Charge{Method: "sepa_debit", Status: "pending"}, stripesim.Charge{Capture: stripesim.Uncaptured}
	for name, tc := range map[string]struct {
		charge stripesim.Charge
		settle func(*stripesim.Sim, string)
		want   contract.State
	}{
		"a debit clears":                    {debit, func(s *stripesim.Sim, id string) { s.SettleCharge(id, "succeeded") }, "succeeded"},
		"a debit bounces":                   {debit, func(s *stripesim.Sim, id string) { s.SettleCharge(id, "failed") }, "failed"},
		"a hold is part taken":              {hold, func(s *stripesim.Sim, id string) { s.CaptureCharge(id, 100) }, "succeeded"},
		"a hold is released":                {hold, (*stripesim.Sim).ReleaseCharge, "failed"},
		"a hold is released with no refund": {stripesim.Charge{Capture: stripesim.Uncaptured, NoReleaseRefund: true}, (*stripesim.Sim).ReleaseCharge, "failed"},
		"a hold runs out":                   {hold, (*stripesim.Sim).ExpireCharge, "failed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			made, charge := w.Now(), w.customersCharge(tc.charge)
			w.Advance(4 * day)
			wantField(t, "at first", attemptsFeed(t, made, 10, w.replica), []string{attemptLine(made, charge, "pending")})

			tc.settle(w.Sim, charge)
			settled := []string{attemptLine(w.Now(), charge, tc.want)}
			w.Advance(day)
			if tc.want == contract.StateSucceeded {
				w.Sim.AddRefund(stripesim.Refund{Charge: charge}) // which is no news of the attempt
			}
			w.Advance(day)
			wantField(t, "afterwards", attemptsFeed(t, made.Add(time.Second), 10, w.replica), settled)
			wantField(t, "with both in one page", attemptsFeed(t, made, 10, w.replica), settled)

			w.Advance(30 * day)
			wantField(t, "once the event has expired", attemptsFeed(t, made, 10, w.replica), []string{attemptLine(made, charge, tc.want)})
		})
	}
}

func TestManyReleasesAreSpreadOverPages(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var holds, want []string
	for range 30 {
		holds = append(holds, w.customersCharge(stripesim.Charge{Capture: stripesim.Uncaptured, NoReleaseRefund: true}))
	}
	w.Advance(day)
	since := w.Now()
	for _, hold := range holds {
		w.Sim.ReleaseCharge(hold)
		want = append(want, attemptLine(w.Now(), hold, "failed"))
		w.Advance(time.Second)
	}
	w.Advance(day)
	wantField(t, "the feed", attemptsFeed(t, since, 200, w.replica), want)
	wantField(t, "charges read", len(w.Sim.RequestsTo("GET", "/v1/charges/")), len(holds))
}

func TestSettlementsPageAmongNewCharges(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	since := w.Now()
	var want []string
	for i := range 330 {
		debit := w.Sim.AddCharge(stripesim.Charge{Created: since.Add(-3 * day), Method: "sepa_debit", Status: "pending", Legacy: true})
		if i > 220 { // the rest settle in one second, as a bank's batch does
			w.Advance(time.Second)
		}
		w.Sim.SettleCharge(debit, "succeeded")
		want = append(want, attemptLine(w.Now(), debit, "succeeded"))
		if i%10 == 0 {
			want = append(want, attemptLine(w.Now(), w.customersCharge(stripesim.Charge{}), "succeeded"))
		}
	}
	w.Advance(time.Minute)
	slices.Sort(want)
	wantField(t, "feed", attemptsFeed(t, since, 45, w.replica), want)
}

func TestAttemptsOfAHundredThousandCharges(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it lists 100,000 charges")
	}
	const total, limit = 100_000, 200
	w := newWorld(t)
	first := w.Ago(total*15*time.Minute + time.Hour)
	at := func(i int) time.Time { return first.Add(time.Duration(i) * 15 * time.Minute) }
	ids := make([]string, total)
	for i := range ids {
		ids[i] = w.Sim.AddCharge(stripesim.Charge{Created: at(i), Legacy: true, NoBalanceTransaction: true})
	}
	// read checks that a page goes on from the charge at index from.
	read := func(query string, from int) (p contract.PaymentAttempts, calls int) {
		w.Sim.ResetRequests()
		p = w.page(query)
		for i, a := range p.Attempts {
			if a.AttemptRef != ids[from+i] {
				t.Fatalf("attempt %d is %s, want %s", from+i, a.AttemptRef, ids[from+i])
			}
		}
		return p, len(w.Sim.Requests())
	}

	for _, tc := range []struct {
		name  string
		since time.Time
		from  int
		calls [2]int // of two pages
	}{
		{"before the first charge", time.Unix(0, 0), 0, [2]int{16, 4}},
		{"years ago", at(total / 4), total / 4, [2]int{4, 4}},
		{"within reach of events", at(total - 1000), total - 1000, [2]int{8, 8}},
	} {
		one, firstCalls := read(sinceQuery(tc.since, limit), tc.from)
		two, secondCalls := read(cursorQuery(*one.NextCursor, limit), tc.from+limit)
		wantField(t, "attempts from "+tc.name, len(one.Attempts)+len(two.Attempts), 2*limit)
		wantField(t, "calls from "+tc.name, [2]int{firstCalls, secondCalls}, tc.calls)
	}

	// When each call takes a second, the search for the oldest charge outlasts a
	// request, and goes on from the cursor.
	w.Sim.Intercept(func(stripesim.Request) stripesim.Fault { w.Advance(time.Second); return stripesim.Fault{} })
	query := sinceQuery(time.Unix(0, 0), limit)
	for empty, given := 0, 0; given < limit; {
		p, calls := read(query, given)
		given += len(p.Attempts)
		if given == 0 {
			empty++
		}
		if !p.HasMore || empty > 15 || time.Duration(calls)*time.Second > budget {
			t.Fatalf("after %d empty pages: has_more %t, %d calls", empty, p.HasMore, calls)
		}
		query = cursorQuery(*p.NextCursor, limit)
	}
}

func TestPage_RefusesACursorThatWasNotGiven(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	good := *position{At: w.Ago(time.Hour).Unix(), Ref: "ch_1"}.cursor()
	for _, bad := range []string{"", "x", "not a cursor", "bnVsbA", good[:len(good)-2], good + "AA", good[:12] + "A" + good[13:], *position{At: -1}.cursor()} {
		_, err := w.ask(cursorQuery(bad, 10))
		if e, ok := errors.AsType[*contract.Error](err); !ok || e.Code != contract.InvalidRequest {
			t.Errorf("cursor %q gave %v", bad, err)
		}
	}
	if calls := w.Sim.Requests(); len(calls) != 0 {
		t.Errorf("Stripe was sent %+v", calls)
	}
	w.page(cursorQuery(good, 10))
}
