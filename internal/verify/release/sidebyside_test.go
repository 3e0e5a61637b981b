package release_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
)

const succeeded = `"status":"succeeded"`

// sideBySide runs test twice: each build begins once, and the other follows.
func sideBySide(t *testing.T, test func(t *testing.T, m *merchant, first, second *replica), settings ...string) {
	t.Helper()
	t.Parallel()
	old, ours := released(t), current(t)
	for _, builds := range [][2]build{{old, ours}, {ours, old}} {
		t.Run(builds[0].name+" then "+builds[1].name, func(t *testing.T) {
			t.Parallel()
			m := newMerchant(t, settings...)
			test(t, m, m.serve(builds[0]).awaitLedger(), m.serve(builds[1]).awaitLedger())
		})
	}
}

func TestSideBySide_ReplaysSettledKeys(t *testing.T) {
	sideBySide(t, func(t *testing.T, m *merchant, first, second *replica) {
		charge := m.charge()
		for _, c := range []struct {
			request caller.Request
			status  int
			text    string
		}{
			{refund("refunded", charge, 100), http.StatusOK, succeeded},
			{refund("refused", charge, 9999), http.StatusUnprocessableEntity, "amount_exceeds_refundable"},
			{refund("not-found", "ch_none", 100), http.StatusNotFound, "not_found"},
			{refund("invalid", charge, -1), http.StatusBadRequest, "invalid_request"},
			{cancel("canceled-now", m.subscription(), false), http.StatusOK, succeeded},
			{cancel("canceled-later", m.subscription(), true), http.StatusOK, succeeded},
		} {
			answer := first.expect(c.request, c.status, c.text)
			operation := first.expect(poll(c.request.Key), http.StatusOK, "")
			m.stripe.RevokeKey() // so that only the ledger can answer
			second.expect(c.request, c.status, answer)
			second.expect(poll(c.request.Key), http.StatusOK, operation)
			m.stripe.RestoreKey()
			m.mustCommand(second.build, "operations show "+c.request.Key)
		}
		second.expect(refund("refunded", charge, 200), http.StatusConflict, "idempotency_conflict")
		if writes := m.stripeWrites(second); writes != 0 || len(m.stripe.Refunds(charge)) != 1 {
			t.Errorf("the replays made %d writes, and Stripe holds %+v", writes, m.stripe.Refunds(charge))
		}
		m.mustCommand(second.build, "reconcile")
	})
}

func (m *merchant) stripeWrites(r *replica) int {
	return len(slices.DeleteFunc(m.stripe.Requests(), func(sent stripesim.Request) bool {
		return sent.Method == http.MethodGet || sent.Header.Get(buildHeader) != r.name
	}))
}

func TestSideBySide_FinishesOpenKeys(t *testing.T) {
	sideBySide(t, func(t *testing.T, m *merchant, first, second *replica) {
		// The first replica's write meets the fault, and its reads then fail, so
		// it cannot finish the key itself.
		leaveOpen := func(request caller.Request, fault stripesim.Fault) {
			t.Helper()
			var written atomic.Bool
			m.stripe.Intercept(func(r stripesim.Request) stripesim.Fault {
				switch {
				case r.Header.Get(buildHeader) != first.name:
					return stripesim.Fault{}
				case written.Load():
					return stripesim.BadGateway()
				case r.Method != http.MethodGet:
					written.Store(true)
					return fault
				}
				return stripesim.Fault{}
			})
			first.expect(request, http.StatusServiceUnavailable, "unavailable")
			second.awaitOperation(request.Key, succeeded)
			first.expect(request, http.StatusOK, second.expect(request, http.StatusOK, succeeded))
		}

		for name, fault := range map[string]stripesim.Fault{
			"rejected":     stripesim.Rejected(http.StatusForbidden, "forbidden"), // leaves the key claimed
			"request-lost": {Drop: stripesim.DropBefore},
			"answer-lost":  {Drop: stripesim.DropAfter},
		} {
			charge, now, later := m.charge(), m.subscription(), m.subscription()
			leaveOpen(refund(name+":refund", charge, 100), fault)
			leaveOpen(cancel(name+":now", now, false), fault)
			leaveOpen(cancel(name+":later", later, true), fault)
			if got := m.stripe.Refunds(charge); len(got) != 1 || got[0].Amount != 100 {
				t.Errorf("%s: Stripe holds %+v", name, got)
			}
			if now, later := m.stripe.Subscription(now), m.stripe.Subscription(later); now.Status != "canceled" || !later.CancelAtPeriodEnd {
				t.Errorf("%s: Stripe holds %+v and %+v", name, now, later)
			}
		}
	})
}

// The release knows neither a fence nor an approval, and must not undo them.
func TestSideBySide_TheReleaseSendsNoKeyThatWeHaveStopped(t *testing.T) {
	t.Parallel()
	m := newMerchant(t)
	old, ours := m.serve(released(t)).awaitLedger(), m.serve(current(t))

	held := m.charge()
	m.stripe.FailNext(1, http.MethodPost, "/v1/refunds", stripesim.Fault{Drop: stripesim.DropBefore})
	old.expect(refund("fenced", held, 100), http.StatusServiceUnavailable, "unavailable")
	customer := m.stripe.Charge(held).Customer
	m.stripe.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": "true"})
	ours.awaitOperation("fenced", "merchant_hold")
	m.stripe.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": ""})

	unapproved := refund("unapproved", m.charge(), 100)
	m.stripe.FailNext(1, http.MethodPost, "/v1/refunds", stripesim.ApprovalRequired(http.StatusBadRequest))
	ours.expect(unapproved, http.StatusOK, `"status":"pending"`)

	m.stripe.ResetRequests()
	old.expect(refund("fenced", held, 100), http.StatusUnprocessableEntity, "merchant_hold")
	old.call(unapproved)
	old.expect(poll("unapproved"), http.StatusOK, `"status":"pending"`)
	if writes := m.stripeWrites(old); writes != 0 || len(m.stripe.AllRefunds()) != 0 {
		t.Errorf("the release made %d writes, and Stripe holds %+v", writes, m.stripe.AllRefunds())
	}
	m.stripe.Approve()
	old.awaitOperation("unapproved", succeeded)
}

func TestSideBySide_FollowsAPendingRefundToItsReversal(t *testing.T) {
	sideBySide(t, func(_ *testing.T, m *merchant, first, second *replica) {
		charge := m.charge()
		m.stripe.SetNextRefundStatus(charge, "pending")
		first.expect(refund("slow", charge, 100), http.StatusOK, `"status":"pending"`)
		id := m.stripe.Refunds(charge)[0].ID
		m.stripe.SetRefundStatus(id, "succeeded")
		second.awaitOperation("slow", succeeded)
		m.stripe.SetRefundStatus(id, "failed")
		first.awaitOperation("slow", `"reversed_at"`)
		second.expect(poll("slow"), http.StatusOK, first.expect(poll("slow"), http.StatusOK, `"status":"failed"`))
	})
}

func TestSideBySide_SharesTheLimitThePauseAndTheEvents(t *testing.T) {
	sideBySide(t, func(t *testing.T, m *merchant, first, second *replica) {
		first.expect(refund("within", m.charge(), 600), http.StatusOK, succeeded)
		second.expect(refund("over", m.charge(), 600), http.StatusUnprocessableEntity, "x_daily_limit")

		m.mustCommand(first.build, "pause")
		second.expect(refund("paused", m.charge(), 100), http.StatusUnprocessableEntity, "merchant_hold")
		m.mustCommand(second.build, "resume")
		first.expect(refund("resumed", m.charge(), 100), http.StatusOK, succeeded)

		first.deliver("event-1", "ticket.handed_to_team", handoffEvent)
		second.deliver("event-1", "ticket.handed_to_team", handoffEvent)
		if listed := m.mustCommand(second.build, "events list"); strings.Count(listed, "event-1") != 1 {
			t.Errorf("an event delivered to both is listed as:\n%s", listed)
		}
		if open := m.mustCommand(second.build, "events list --open"); !strings.Contains(open, "customer_requested") {
			t.Errorf("the handoff is not open:\n%s", open)
		}
	}, "REFUND_DAILY_LIMIT=USD:1000")
}
