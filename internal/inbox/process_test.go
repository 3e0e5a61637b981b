package inbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestProcess_AlertsForWhatNeedsAPerson(t *testing.T) {
	f := setup(t)
	f.deliver(oneOfEach()...)
	f.deliver(
		monitored("e12", paymentAlertOpened, "p2", 1),
		executed("e13", "a13", 2, true),
		actionHandoff("e14", actionFailed, "a13", "", 1),
		envelope("e15", ticketHandedToTeam, 1, `"ticket_id":"t15","reason":"Ask private@example.com"`),
		envelope("e16", actionFailed, 1, `"action":{"id":"a16","type":"cancel_subscription","failure":{"code":"merchant_hold","message":"Finance hold."}}`),
		envelope("e17", ticketHandedToTeam, 1, `"ticket_id":"t17","reason":"a_new_reason"`),
	)
	f.drain()
	const see = " See: stripe-provider events show "
	equal(t, "alerts", f.alerts.texts, []string{
		"Chargeless handed ticket 31 to your team (refund of 500 JPY): Over the limit (over_limit)." + see + "e1",
		"An action failed on ticket 31 (refund of 500 JPY): The card of **** is closed." + see + "e2",
		"Chargeless handed ticket 31 to your team: the request is not one that it handles (out_of_scope)." + see + "e3",
		"A refund of 12.50 GBP on case 9 was reversed: the customer does not have the money." + see + "e6",
		"A payment alert opened: too many payments are disputed (dispute_rate)." + see + "e9",
		"A payment alert on dispute_rate was resolved: recovered." + see + "e10",
		"An action reported as failed on case 9 (refund of 12.50 GBP) has succeeded after all. Check that nobody repeated it by hand." + see + "e13",
		"An action failed on ticket 31 (refund of 500 JPY): The card of **** is closed. It has since succeeded: do not repeat it by hand." + see + "e14",
		"Chargeless handed a case to your team: unspecified." + see + "e15",
		"An action failed on a case (cancel subscription): Finance hold." + see + "e16",
		"Chargeless handed a case to your team: a new reason." + see + "e17",
	})
	const search = "/search?q="
	equal(t, "pages", f.alerts.pages, []string{
		search + "t1", search + "t2", search + "t3", search + "re_1", "", "", search + "re_1", search + "31", search + "t15", "", search + "t17",
	})
}

func TestProcess_KeepsAnEventUntilItsAlertIsStored(t *testing.T) {
	f := setup(t)
	f.deliver(handed("e1", "t1", 1))
	f.alerts.err = errors.New("down")
	if _, err := f.process(t.Context()); !errors.Is(err, f.alerts.err) {
		t.Fatalf("got %v", err)
	}
	equal(t, "backlog", f.stats().Backlog, 1)
	f.alerts.err = nil
	f.drain()
	equal(t, "alerts", len(f.alerts.texts), 1)
}

func TestProcess_PassesOverWhatItCannotProcess(t *testing.T) {
	f := setup(t)
	ctx, client := t.Context(), f.store.redis
	f.deliver(
		handed("nameless", "", 1),
		executed("deleted", "a1", 1, false),
		executed("damaged", "a2", 1, false),
		executed("sound", "a3", 1, false),
	)
	f.check(client.XDel(ctx, f.store.stream, client.HGet(ctx, f.store.ids, "deleted").Val()).Err())
	f.check(client.HSet(ctx, f.store.states, "action:a2", `{"v":2}`).Err())
	f.drain()

	equal(t, "unprocessable", f.stats().Unprocessable, 3)
	equal(t, "logged", strings.Count(f.log.String(), "event cannot be processed"), 3)
	if actions := f.actions(time.Time{}); len(actions) != 1 || actions[0].ID != "a3" {
		t.Errorf("actions: %+v", actions)
	}
	if texts := f.alerts.texts; len(texts) != 2 || !strings.Contains(texts[0], "handed ticket 31") || !strings.Contains(texts[1], "nameless cannot be processed") {
		t.Errorf("alerts: %q", texts)
	}
}

func TestProcess_AReplicaThatFellBehindWritesNothing(t *testing.T) {
	f := setup(t)
	ctx := t.Context()
	f.deliver(handed("e1", "t1", 1), changed("e2", "t1", "closed", 2))
	first, _, err := f.store.backlog(ctx, 1)
	f.check(err)
	stored, err := f.store.entry(ctx, first[0].entryID())
	f.check(err)
	f.drain()
	f.deliver(envelope("e3", ping, 3, ""))
	before := f.stats()

	advanced, err := f.store.advanceIfFirst(ctx, first[0], true, stored.read().facts)
	f.check(err)
	equal(t, "advanced", advanced, false)
	equal(t, "open", f.open(), nil)
	equal(t, "stats", f.stats(), before)
}

func TestRun_OnSeveralReplicasAndAcrossAWipe(t *testing.T) {
	f := setup(t)
	ctx, stop := context.WithCancel(t.Context())
	var replicas sync.WaitGroup
	defer replicas.Wait()
	defer stop()
	for _, replica := range []*Inbox{f.Inbox, New(f.config), New(f.config)} {
		replicas.Go(func() { replica.Run(ctx) })
	}
	const events = pageSize + 20
	for _, round := range []string{"before", "after"} {
		f.check(f.store.redis.FlushAll(ctx).Err())
		for i := range events {
			f.deliver(reversed(fmt.Sprint(round, i), fmt.Sprint("a", i), i))
		}
		for f.stats().Backlog > 0 {
			time.Sleep(5 * time.Millisecond)
		}
		equal(t, "actions", len(f.actions(time.Time{})), events)
		equal(t, "handled", f.store.redis.LLen(ctx, f.store.handled).Val(), events)
	}
	stop()
	replicas.Wait()
	equal(t, "alerts", len(f.alerts.texts), 2*events)
}
