package release_test

import (
	"net/http"
	"strings"
	"testing"
)

// afterEachRelease gives test a replica of each release, to write data with.
func afterEachRelease(t *testing.T, test func(t *testing.T, m *merchant, old *replica), settings ...string) {
	t.Helper()
	t.Parallel()
	for _, r := range releases {
		t.Run(r.version, func(t *testing.T) {
			t.Parallel()
			m := newMerchant(t, settings...)
			test(t, m, m.serve(r.build(t)).awaitLedger())
		})
	}
}

// values lists each value of a JSON document, after its path.
func values(document string) map[string]bool {
	found := map[string]bool{}
	walkJSON("", []byte(document), func(path, kind, text string) {
		if kind != "array" {
			found[path+" = "+text] = true
		}
	})
	return found
}

func TestStoredData_SettledRecordsAndEventsAreReadWhole(t *testing.T) {
	afterEachRelease(t, func(t *testing.T, m *merchant, old *replica) {
		charge := m.charge()
		requests := []request{
			refund("reversed", charge, 100), refund("refunded", charge, 200), refund("refused", charge, 9999),
			refund("not-found", "ch_none", 100), refund("invalid", charge, -1),
			cancel("canceled-now", m.subscription(), false), cancel("canceled-later", m.subscription(), true),
		}
		old.expect(requests[0], http.StatusOK, succeeded)
		m.stripe.SetRefundStatus(m.stripe.Refunds(charge)[0].ID, "failed")
		old.awaitOperation("reversed", `"reversed_at"`)
		old.deliver("event-1", "ticket.handed_to_team", handoffEvent)
		old.awaitEvents()

		answers, commands := map[request]answer{}, []string{"events show event-1 --json", "events list --open --json"}
		for _, req := range requests {
			answers[req] = old.call(req)
			answers[poll(req.key)] = old.call(poll(req.key))
			commands = append(commands, "operations show "+req.key+" --json")
		}
		if old.name != releases[0].version { // which has no notes
			m.mustCommand(old.build, "operations note reversed Paid by transfer")
		}
		old.stop()
		printed := map[string]string{}
		for _, command := range commands {
			printed[command] = m.mustCommand(old.build, command)
		}

		ours := m.serve(current(t)).awaitLedger()
		m.mustCommand(ours.build, "reconcile")
		m.stripe.RevokeKey() // so that only the ledger can answer
		for req, want := range answers {
			ours.expect(req, want.status, want.body)
		}
		ours.expect(refund("refunded", charge, 300), http.StatusConflict, "idempotency_conflict")
		for command, before := range printed {
			now := values(m.mustCommand(ours.build, command))
			for value := range values(before) {
				if !now[value] {
					t.Errorf("%s has lost %s", command, value)
				}
			}
		}
	})
}

func TestStoredData_OpenKeysThePauseAndTheLimitCarryOn(t *testing.T) {
	afterEachRelease(t, func(t *testing.T, m *merchant, old *replica) {
		var keys, charges, subscriptions []string
		for name, fault := range interruptions {
			charge, subscription := m.charge(), m.subscription()
			for _, req := range []request{refund(name+":refund", charge, 100), cancel(name+":cancel", subscription, true)} {
				m.leaveOpen(old, req, fault)
				keys = append(keys, req.key)
			}
			charges, subscriptions = append(charges, charge), append(subscriptions, subscription)
		}
		m.stripe.Intercept(nil)
		slow := m.charge()
		m.stripe.SetNextRefundStatus(slow, "pending")
		old.expect(refund("slow", slow, 100), http.StatusOK, `"status":"pending"`)
		m.mustCommand(old.build, "pause")
		old.stop()

		ours := m.serve(current(t)).awaitLedger()
		ours.expect(refund("paused", m.charge(), 100), http.StatusUnprocessableEntity, "merchant_hold")
		m.mustCommand(ours.build, "resume")
		m.stripe.SetRefundStatus(m.stripe.Refunds(slow)[0].ID, "succeeded")
		for _, key := range append(keys, "slow") {
			ours.awaitOperation(key, succeeded)
		}
		for i, charge := range charges {
			refunds, subscription := m.stripe.Refunds(charge), m.stripe.Subscription(subscriptions[i])
			if len(refunds) != 1 || refunds[0].Amount != 100 || !subscription.CancelAtPeriodEnd {
				t.Errorf("Stripe holds %+v and %+v", refunds, subscription)
			}
		}
		// The four refunds above count once each.
		ours.expect(refund("over", m.charge(), 101), http.StatusUnprocessableEntity, "x_daily_limit")
		ours.expect(refund("within", m.charge(), 100), http.StatusOK, succeeded)
	}, "REFUND_DAILY_LIMIT=USD:500")
}

func TestStoredData_StampsRebuildTheLedger(t *testing.T) {
	afterEachRelease(t, func(t *testing.T, m *merchant, old *replica) {
		charge := m.charge()
		requests := []request{
			refund("refunded", charge, 100), cancel("canceled-now", m.subscription(), false), cancel("canceled-later", m.subscription(), true),
		}
		for _, req := range requests {
			old.expect(req, http.StatusOK, succeeded)
		}
		old.stop()
		must(t, m.redis.Client().FlushAll(t.Context()).Err())

		ours := m.serve(current(t)).awaitLedger()
		for _, req := range requests {
			ours.expect(poll(req.key), http.StatusOK, succeeded)
			ours.expect(req, http.StatusOK, succeeded)
			req.body = strings.Replace(req.body, `"other"`, `"duplicate"`, 1)
			ours.expect(req, http.StatusConflict, "idempotency_conflict")
		}
		ours.expect(poll("refunded"), http.StatusOK, m.stripe.Refunds(charge)[0].ID)
		if writes := m.stripeWrites(ours); writes != 0 {
			t.Errorf("the replays made %d writes", writes)
		}
	})
}
