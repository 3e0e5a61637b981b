package moneycheck

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/tasks"
	"stripe-provider/internal/stripesim"
	"stripe-provider/internal/testkit/redistest"
)

func TestConversations_AboutARefund(t *testing.T) {
	t.Parallel()
	search(t, checkRefundConversation, "succeeded", "pending", "x_refunded_meanwhile", "x_refund_pending", "x_earlier_refund_failed",
		"staff paid in Stripe", "staff paid another way", "refunded and disputed")
}

func TestConversations_AboutACancellation(t *testing.T) {
	t.Parallel()
	search(t, checkCancelConversation, "succeeded", "x_subscription_changed", "finished after a 500")
}

// conversation is one request for a refund, under however many keys it takes.
type conversation struct {
	*trial
	asked   refund
	earlier []stripesim.Refund // of the charge, before the request
	keys    []string
	askedAt time.Time // of the latest key
	// mayRun means that Stripe has stored a 500, and will yet do the work.
	mayRun   bool
	outside  int64 // what staff paid outside Stripe
	disputed bool
	// succeededAt is when a refund succeeded, if that may be too lately for Chargeless to have seen it.
	succeededAt map[string]time.Time
}

// checkRefundConversation asks for at most half of what is left, so that Stripe
// itself would let the request be paid twice.
func checkRefundConversation(tr *trial) {
	tr.addHistory(3)
	settleDebits(tr.account)
	if len(tr.charges("succeeded")) == 0 {
		tr.sim.AddCharge(stripesim.Charge{Customer: tr.customer, Currency: tr.currency})
	}
	charge := tr.charges("succeeded")[0]
	cancelFirst := tr.oneIn(4)
	if cancelFirst {
		tr.ask(cancellation{tr.subscription, tr.oneIn(2)}, "cancel")
	}
	tr.wait(5 * time.Minute)
	before := tr.moneyOf(charge)
	left := before.charged - before.refunded - before.pending - before.credited - before.prorated - before.chargedBack
	if left < 2 || before.pending > 0 || tr.clock.Now().Sub(charge.Created) > 100*day {
		return
	}
	c := &conversation{trial: tr, asked: refund{charge.ID, tr.partOf(left / 2), charge.Currency}, earlier: tr.sim.Refunds(charge.ID), succeededAt: map[string]time.Time{}}
	pick(tr.account, c.askUnderNewKey, c.askUnderNewKey, c.askDuringOutage, c.askAndMeetA500)()
	for range 10 {
		tr.wait(pick(tr.account, 30*time.Second, time.Hour, 26*time.Hour))
		pick(tr.account, c.askAgain, c.askAgain, c.poll, c.settle, c.settle, c.followAdvice, c.followAdvice, c.runLate, c.dispute)()
		if c.paid() > c.asked.amount {
			tr.fault("a request was paid twice")
			return
		}
	}
	c.checkTasks()
	if m := tr.moneyOf(charge); m.overpaid() && !c.disputed {
		tr.fault("more went back than was paid")
	}
	if !cancelFirst && !c.disputed {
		tr.sim.ResetRequests()
		tr.cancelAndCheck(cancellation{tr.subscription, tr.oneIn(2)})
		if tr.moneyOf(charge).overpaid() {
			tr.fault("more went back than was paid, once the subscription had ended")
		}
	}
}

// refunds are those made for the request that have one of statuses.
func (c *conversation) refunds(statuses ...string) []stripesim.Refund {
	return where(c.sim.Refunds(c.asked.charge), func(r stripesim.Refund) bool {
		return slices.Contains(statuses, r.Status) && !slices.ContainsFunc(c.earlier, func(e stripesim.Refund) bool { return e.ID == r.ID })
	})
}

func (c *conversation) paid() int64 {
	paid := c.outside
	for _, r := range c.refunds("succeeded", "pending") {
		paid += r.Amount
	}
	return paid
}

func (c *conversation) newKey() string {
	c.keys, c.askedAt = append(c.keys, fmt.Sprint("refund-", len(c.keys))), c.clock.Now()
	c.sim.SetNextRefundStatus(c.asked.charge, pick(c.account, "succeeded", "pending"))
	c.sim.ResetRequests()
	return c.keys[len(c.keys)-1]
}

func (c *conversation) askUnderNewKey() { c.ask(c.asked, c.newKey()) }

// askDuringOutage is a request that stored nothing. Chargeless hears unknown, and sends it again.
func (c *conversation) askDuringOutage() {
	c.provider.watch()
	key := c.newKey()
	c.wait(pick(c.account, time.Minute, 5*time.Hour))
	if c.oneIn(2) {
		c.sim.AddRefund(stripesim.Refund{Charge: c.asked.charge, Amount: c.asked.amount})
		c.note("staff refund it by hand during our outage")
	}
	c.wait(pick(c.account, time.Minute, 17*time.Hour))
	if c.provider.poll(key) != "unknown" {
		c.fault("a key that was never stored is not unknown")
	}
	c.record(c.provider.send(c.asked, key))
}

func (c *conversation) askAndMeetA500() {
	work := pick(c.account, stripesim.WorkNone, stripesim.WorkLate)
	c.sim.FailNext(1, http.MethodPost, "/v1/refunds", stripesim.ServerError(work))
	c.record(c.provider.send(c.asked, c.newKey()))
	c.sim.Heal()
	c.mayRun = work == stripesim.WorkLate
}

func (tr *trial) record(what string) {
	tr.answers = append(tr.answers, what)
	tr.note("%s", what)
}

// askAgain is Chargeless once it has stopped following the last key, if its reads of
// a minute ago show no refund.
func (c *conversation) askAgain() {
	visible := slices.ContainsFunc(c.refunds("succeeded"), func(r stripesim.Refund) bool { return c.clock.Now().Sub(c.succeededAt[r.ID]) > time.Minute })
	following := c.clock.Now().Sub(c.askedAt) < day && slices.Contains([]string{"pending", "succeeded"}, c.provider.poll(c.keys[len(c.keys)-1]))
	if !visible && !following {
		c.askUnderNewKey()
	}
}

func (c *conversation) poll() {
	for _, key := range c.keys {
		c.provider.poll(key)
	}
	c.provider.watch()
}

func (c *conversation) settle() {
	for _, r := range c.refunds("succeeded", "pending") {
		status := pick(c.account, "succeeded", "failed")
		if r.Status == "pending" && r.IdempotencyKey != "" {
			c.succeededAt[r.ID] = c.clock.Now()
		}
		c.sim.SetRefundStatus(r.ID, status)
		c.note("a refund that was %s is %s", r.Status, status)
	}
}

func (c *conversation) runLate() {
	if c.mayRun {
		c.sim.RunLate()
		c.mayRun = false
		c.note("Stripe finishes the work behind its 500")
	}
}

func (c *conversation) dispute() {
	if len(c.disputes[c.asked.charge]) == 0 && c.oneIn(3) {
		d := stripesim.Dispute{Charge: c.asked.charge, Amount: c.sim.Charge(c.asked.charge).Amount, Status: "needs_response"}
		c.sim.AddDispute(d)
		c.disputes[d.Charge], c.disputed = append(c.disputes[d.Charge], d), true
		c.note("the customer disputes the charge")
	}
}

func (c *conversation) told() []tasks.Told {
	records, err := c.provider.machine.Ledger().Lookup(c.provider.t.Context(), c.keys)
	if err != nil {
		c.provider.t.Fatal(err)
	}
	return c.provider.tasks.Check(c.provider.t.Context(), records, time.Minute)
}

// followAdvice has staff open one of the request's operations, and pay if it says to, without a condition.
func (c *conversation) followAdvice() {
	ctx, told := c.provider.t.Context(), pick(c.account, c.told()...)
	c.note("staff read of %s: %s", told.Record.Key, told.NextStep)
	switch {
	case told.Kind == explain.Stuck && !c.mayRun: // Stripe's support says so
		_, _ = c.provider.machine.Resolve(ctx, told.Record.Key, false) // it may be too early
	case !told.SafeByHand:
	case strings.Contains(told.NextStep, "another way"):
		c.outside += told.Owed.AmountMinor
		c.record("staff paid another way")
		if _, err := c.provider.tasks.Close(ctx, audit.Actor{}, tasks.Closing{Key: told.Record.Key, Outcome: explain.Done, Reason: "paid"}); err != nil {
			c.provider.t.Fatal(err)
		}
	default:
		id := c.sim.AddRefund(stripesim.Refund{Charge: c.asked.charge, Amount: told.Owed.AmountMinor, Status: pick(c.account, "succeeded", "pending")})
		c.succeededAt[id] = c.clock.Now()
		c.record("staff paid in Stripe")
	}
}

func (c *conversation) checkTasks() {
	told := c.told()
	inSight := slices.ContainsFunc(told, func(t tasks.Told) bool {
		return t.NeedsPerson() || t.Record.State.Open() || t.Record.Refusal != nil && t.Record.Refusal.Code.IsStateRefusal()
	})
	if c.paid() < c.asked.amount && !inSight && !c.disputed {
		c.fault("a customer is owed money, and nobody is told")
	}
	for _, t := range told {
		ours := slices.ContainsFunc(c.refunds("succeeded", "pending"), func(r stripesim.Refund) bool { return r.IdempotencyKey == t.Record.Key })
		if !ours || !c.disputed || t.Record.State == idem.Sent {
			continue
		}
		c.record("refunded and disputed")
		if t.Kind != explain.PaidTwice {
			c.fault("a refund was also disputed, and nobody is told")
		}
	}
}

// checkCancelConversation holds a cancellation up, often across a renewal. It must
// then be carried out as it was meant, or not at all.
func checkCancelConversation(tr *trial) {
	tr.addHistory(3)
	tr.wait(max(tr.sub().PeriodEnd.Sub(tr.clock.Now())-pick(tr.account, 2*time.Hour, 3*day), 5*time.Minute))
	tr.provider.watch()
	asked, before := cancellation{tr.subscription, !tr.oneIn(3)}, tr.standing()
	var answer string
	if tr.oneIn(2) {
		tr.wait(pick(tr.account, time.Minute, 5*time.Hour, 20*time.Hour))
		tr.note("after our outage, Chargeless hears %s", tr.provider.poll("cancel"))
		answer = tr.provider.send(asked, "cancel")
	} else {
		tr.sim.FailNext(1, map[bool]string{true: http.MethodPost, false: http.MethodDelete}[asked.atPeriodEnd], "/v1/subscriptions/", stripesim.ServerError(stripesim.WorkNone))
		answer = tr.provider.send(asked, "cancel")
		for i := 0; i < 3 && (answer == "unavailable" || answer == "pending"); i++ {
			tr.wait(pick(tr.account, 30*time.Second, 5*time.Hour))
			if answer = tr.provider.poll("cancel"); answer == "succeeded" {
				tr.record("finished after a 500")
			}
		}
		tr.sim.Heal()
	}
	tr.record(answer)
	if answer != "succeeded" {
		return
	}
	if renewed := tr.sub().PeriodStart.After(before.sub.PeriodStart); renewed {
		tr.fault("a cancellation that was decided before a renewal was carried out after it")
	}
	tr.wait(800 * day)
	if ended := tr.sub().EndedAt; ended.IsZero() || asked.atPeriodEnd && !ended.Equal(before.paidUntil) {
		tr.fault("the subscription did not end when its paid time did")
	}
}

// About one random account in 1,000 has this, too few for the default search.
func TestConversation_APendingRefundThatWasResentAfterAnOutage(t *testing.T) {
	t.Parallel()
	a := newAccount(1)
	a.settings = settings{}
	asked := refund{a.sim.AddCharge(stripesim.Charge{Customer: a.customer, Currency: a.currency, RefundStatus: "pending"}), 100, a.currency}
	p := startProvider(t, a, redistest.StartReal(t).Client(), "{resent}")
	defer p.stop()
	p.watch()
	got := []string{p.poll("first"), p.send(asked, "first")}
	a.clock.Advance(time.Hour) // Chargeless's day may be over
	if got = append(got, p.send(asked, "second")); !slices.Equal(got, []string{"unknown", "pending", "x_refunded_meanwhile"}) {
		t.Errorf("got %q", got)
	}
}
