package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"stripe-provider/contract"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/setup/caller"
	"stripe-provider/internal/stripesim"
)

// historyDays is more than the console's chart shows.
const historyDays = 32

// clock is the simulator's and the ledger's. It is set back while the shop's past is played.
type clock struct{ behind atomic.Int64 }

func (c *clock) now() time.Time           { return time.Now().Add(-time.Duration(c.behind.Load())) }
func (c *clock) setBack(by time.Duration) { c.behind.Store(int64(by)) }

// history gives the console something to show. It sends the server real requests,
// quietly, with the clock set back.
type history struct {
	*demo
	cases int // so far
}

var (
	buyers  = strings.Fields("maya jonas priya tomas chloe kenji amara lucas ingrid omar sofia")
	reasons = strings.Fields("service_issue duplicate service_issue other unrecognized_charge")
	prices  = []int64{1850, 4999, 2400, 3200, 1490, 7400, 2150}
)

// quietly does part of the history, and then sets the clock right.
func (d *demo) quietly(play func(history)) {
	out, level := d.out, d.logLevel.Level()
	d.out = io.Discard
	d.logLevel.Set(level + 1) // the 500 is part of the play
	play(history{demo: d})
	d.clock.setBack(0)
	d.logLevel.Set(level)
	d.out = out
}

// playMonth ends over a day ago, so that the story's reconciliation is of the story alone.
func (h history) playMonth(ctx context.Context) {
	for ago := historyDays; ago >= 2; ago-- {
		for i := range 1 + (ago*ago+ago/3)%5 {
			h.clock.setBack(time.Duration(ago)*day - time.Duration(i*97+ago*7)*time.Minute)
			h.cases++
			h.playCase(ctx)
		}
	}
	h.clock.setBack(day + 9*time.Hour)
	h.cases++
	h.playReversal(ctx)
}

func (h history) playCase(ctx context.Context) {
	usd := contract.Money{AmountMinor: prices[h.cases%len(prices)], Currency: "USD"}
	charge := stripesim.Charge{Amount: usd.AmountMinor}
	switch n := h.cases; {
	case n%7 == 3:
		sub := h.sim.AddSubscription(stripesim.Subscription{Customer: h.buyer(), Created: h.clock.now().Add(-4 * day)})
		h.call(ctx, http.MethodPost, "/v1/subscriptions/"+sub+"/cancel", h.key(contract.KindCancel), cancelBody, http.StatusOK)
		h.announce(ctx, "action.executed", outcome{kind: contract.KindCancel, target: sub, number: h.number()})
	case n%9 == 4:
		id := h.order(charge)
		h.sim.AddRefund(stripesim.Refund{Charge: id})
		h.refund(ctx, id, usd, http.StatusUnprocessableEntity)
	case n%17 == 14:
		charge.Transfer = true
		h.playGuard(ctx, h.order(charge), usd)
	case n%31 == 8:
		large := contract.Money{AmountMinor: dailyLimits["USD"] + 8000, Currency: "USD"}
		h.playGuard(ctx, h.order(stripesim.Charge{Amount: large.AmountMinor}), large)
	case n%8 == 1:
		charge.Currency = "eur"
		h.refund(ctx, h.order(charge), contract.Money{AmountMinor: usd.AmountMinor, Currency: "EUR"}, http.StatusOK)
	default:
		h.refund(ctx, h.order(charge), usd, http.StatusOK)
	}
}

// playGuard has a guard refuse a refund. Staff have since made all but the latest by hand.
func (h history) playGuard(ctx context.Context, charge string, amount contract.Money) {
	h.refund(ctx, charge, amount, http.StatusUnprocessableEntity)
	if time.Since(h.clock.now()) > 13*day && h.err == nil {
		h.sim.AddRefund(stripesim.Refund{Charge: charge})
		h.err = h.parts.Tasks.CatchUp(ctx, h.parts.Alerts)
	}
}

// playReversal has a bank send a refund back, and Chargeless's poll find that out.
func (h history) playReversal(ctx context.Context) {
	amount := contract.Money{AmountMinor: 3200, Currency: "USD"}
	key, done := h.refund(ctx, h.order(stripesim.Charge{Amount: amount.AmountMinor}), amount, http.StatusOK)
	if h.err != nil {
		return
	}
	h.clock.setBack(day + 5*time.Hour)
	h.sim.SetRefundStatus(done.refund, "failed")
	h.call(ctx, http.MethodGet, "/v1/operations/"+key, "", "", http.StatusOK)
	h.announce(ctx, "refund.reversed", done)
}

// playOpen leaves a refund on its way to a bank, and one that Stripe answered with
// a 500, old enough to be resolved.
func (h history) playOpen(ctx context.Context) {
	h.cases = 150
	h.clock.setBack(6 * time.Hour)
	bank := h.order(stripesim.Charge{Amount: 8600, Currency: "eur", Method: "sepa_debit", RefundStatus: "pending"})
	h.refund(ctx, bank, contract.Money{AmountMinor: 8600, Currency: "EUR"}, http.StatusOK)

	h.cases++
	h.clock.setBack(day + 2*time.Hour)
	amount := contract.Money{AmountMinor: 7400, Currency: "USD"}
	h.sim.FailNext(1, http.MethodPost, "/v1/refunds", stripesim.ServerError(stripesim.WorkNone))
	key, _ := h.refund(ctx, h.order(stripesim.Charge{Amount: amount.AmountMinor}), amount, http.StatusServiceUnavailable)
	h.clock.setBack(3 * time.Hour)
	if h.err == nil {
		h.err = h.parts.Actions.Note(ctx, audit.Actor{Name: consoleName, Via: "console"}, key, "Asked Stripe's support whether this request ran.")
	}
}

func (h history) number() int { return 200 + h.cases }

func (h history) buyer() string {
	email := fmt.Sprintf("%s%d@example.com", buyers[h.cases%len(buyers)], h.cases)
	return h.sim.AddCustomer(stripesim.Customer{Email: email, Created: h.clock.now().Add(-20 * day)})
}

func (h history) order(c stripesim.Charge) string {
	c.Customer, c.Created, c.Metadata = h.buyer(), h.clock.now().Add(-3*day), map[string]string{"order_id": fmt.Sprintf("ord_%04d", 700+h.cases)}
	return h.sim.AddCharge(c)
}

// key has the form of Chargeless's.
func (history) key(kind contract.Kind) string {
	return fmt.Sprintf("0199a3c1-0a0b-7c0d-8e0f-101112131415:ticket:%s:%s:%s", caller.NewID(), kind, caller.NewID())
}

func (h history) refund(ctx context.Context, charge string, amount contract.Money, want int) (key string, done outcome) {
	key = h.key(contract.KindRefund)
	h.call(ctx, http.MethodPost, "/v1/refunds", key, refundBodyOf(charge, amount, reasons[h.cases%len(reasons)]), want)
	for _, r := range h.sim.Refunds(charge) {
		if r.IdempotencyKey == key && r.Status == "succeeded" {
			done = outcome{contract.KindRefund, charge, r.ID, &amount, h.number(), caller.NewID(), "PAY-" + rand.Text()[:7]}
			h.announce(ctx, "action.executed", done)
		}
	}
	return key, done
}
