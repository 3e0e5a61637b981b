package release_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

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
			request request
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
			operation := first.expect(poll(c.request.key), http.StatusOK, "")
			m.stripe.RevokeKey() // so that only the ledger can answer
			second.expect(c.request, c.status, answer)
			second.expect(poll(c.request.key), http.StatusOK, operation)
			m.stripe.RestoreKey()
			m.mustCommand(second.build, "operations show "+c.request.key)
		}
		m.mustCommand(first.build, "operations note refunded Checked-by-ann")
		if found := m.mustCommand(second.build, "find "+charge); !strings.Contains(found, "Checked-by-ann") {
			t.Errorf("the note is not found:\n%s", found)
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

// interruptions are the ways in which a write to Stripe leaves its key open.
var interruptions = map[string]stripesim.Fault{
	"rejected":     stripesim.Rejected(http.StatusForbidden, "forbidden"), // leaves the key claimed
	"request-lost": {Drop: stripesim.DropBefore},
	"answer-lost":  {Drop: stripesim.DropAfter},
}

// leaveOpen has r's write meet the fault. Its reads then fail, so it cannot
// finish the key itself.
func (m *merchant) leaveOpen(r *replica, req request, fault stripesim.Fault) {
	m.t.Helper()
	var written atomic.Bool
	m.stripe.Intercept(func(sent stripesim.Request) stripesim.Fault {
		switch {
		case sent.Header.Get(buildHeader) != r.name:
			return stripesim.Fault{}
		case written.Load():
			return stripesim.BadGateway()
		case sent.Method != http.MethodGet:
			written.Store(true)
			return fault
		}
		return stripesim.Fault{}
	})
	r.expect(req, http.StatusServiceUnavailable, "unavailable")
}

func TestSideBySide_FinishesOpenKeys(t *testing.T) {
	sideBySide(t, func(t *testing.T, m *merchant, first, second *replica) {
		for name, fault := range interruptions {
			charge, now, later := m.charge(), m.subscription(), m.subscription()
			for _, req := range []request{refund(name+":refund", charge, 100), cancel(name+":now", now, false), cancel(name+":later", later, true)} {
				m.leaveOpen(first, req, fault)
				second.awaitOperation(req.key, succeeded)
				first.expect(req, http.StatusOK, second.expect(req, http.StatusOK, succeeded))
			}
			if got := m.stripe.Refunds(charge); len(got) != 1 || got[0].Amount != 100 {
				t.Errorf("%s: Stripe holds %+v", name, got)
			}
			if now, later := m.stripe.Subscription(now), m.stripe.Subscription(later); now.Status != "canceled" || !later.CancelAtPeriodEnd {
				t.Errorf("%s: Stripe holds %+v and %+v", name, now, later)
			}
		}
	})
}

// Whether a fence ends the doubt is up to Stripe, so the key may be refused, run
// or stay open. Either way, what the builds say must be what Stripe did.
func TestSideBySide_AgreesOnAKeyInDoubtThatMetAGuard(t *testing.T) {
	sideBySide(t, func(t *testing.T, m *merchant, first, second *replica) {
		charge := m.charge()
		held, customer := refund("held", charge, 100), m.stripe.Charge(charge).Customer
		m.leaveOpen(first, held, stripesim.Fault{Drop: stripesim.DropBefore})
		m.stripe.Intercept(nil)
		m.stripe.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": "true"})
		refused := second.call(held).status == http.StatusUnprocessableEntity
		first.call(held)
		if got := m.stripe.Refunds(charge); len(got) != 0 {
			t.Fatalf("past the guard, Stripe holds %+v", got)
		}

		m.stripe.SetCustomerMetadata(customer, map[string]string{"chargeless_hold": ""})
		if refused {
			first.expect(held, http.StatusUnprocessableEntity, "merchant_hold")
		}
		first.call(held)
		second.call(held)
		for _, r := range []*replica{first, second} {
			said, made := r.expect(poll(held.key), http.StatusOK, ""), m.stripe.Refunds(charge)
			if len(made) > 1 || strings.Contains(said, succeeded) != (len(made) == 1) || strings.Contains(said, `"status":"unknown"`) {
				t.Errorf("the %s build says %s, and Stripe holds %+v", r.name, said, made)
			}
		}
	})
}

func TestSideBySide_SendsNoKeyThatWaitsForApproval(t *testing.T) {
	sideBySide(t, func(t *testing.T, m *merchant, first, second *replica) {
		unapproved := refund("unapproved", m.charge(), 100)
		m.stripe.FailNext(1, http.MethodPost, "/v1/refunds", stripesim.ApprovalRequired(http.StatusBadRequest))
		first.expect(unapproved, http.StatusOK, `"status":"pending"`)

		second.expect(unapproved, http.StatusOK, `"status":"pending"`)
		second.expect(poll("unapproved"), http.StatusOK, `"status":"pending"`)
		if writes := m.stripeWrites(second); writes != 0 || len(m.stripe.AllRefunds()) != 0 {
			t.Errorf("the %s build made %d writes, and Stripe holds %+v", second.name, writes, m.stripe.AllRefunds())
		}
		m.stripe.Approve()
		second.awaitOperation("unapproved", succeeded)
	})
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
