package moneycheck

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"stripe-provider/internal/stripesim"
)

type refund struct {
	charge   string
	amount   int64
	currency string
}

func (r refund) String() string { return fmt.Sprintf("refund %d", r.amount) }

func (r refund) request(dryRun bool) (path, body string) {
	return "/v1/refunds", fmt.Sprintf(
		`{"transaction_ref":%q,"amount":{"amount_minor":%d,"currency":%q},"reason":"service_issue","dry_run":%t}`,
		r.charge, r.amount, strings.ToUpper(r.currency), dryRun)
}

// money is what was paid with a charge, and what has gone back since.
type money struct {
	charged     int64
	fromBalance int64 // the rest of the charge's invoice
	refunded    int64
	pending     int64
	credited    int64 // by credit notes that were not refunds
	// prorated is what changes of plan gave back, less what they charged.
	prorated    int64
	chargedBack int64
}

func (m money) overpaid() bool {
	return m.refunded+m.pending+m.credited+m.prorated+m.chargedBack > m.charged+m.fromBalance
}

func (a *account) moneyOf(c stripesim.Charge) money {
	m := money{charged: c.Amount}
	for _, r := range a.sim.Refunds(c.ID) {
		switch r.Status {
		case "succeeded":
			m.refunded += r.Amount
		case "pending":
			m.pending += r.Amount
		}
	}
	for _, d := range a.disputes[c.ID] {
		if slices.Contains([]string{"needs_response", "under_review", "lost"}, d.Status) {
			m.chargedBack += d.Amount
		}
	}
	if c.Invoice != "" {
		m.fromBalance = max(a.sim.Invoice(c.Invoice).CreditApplied, 0)
		for _, note := range a.sim.CreditNotes(c.Invoice) {
			m.credited += note.CreditAmount + note.OutOfBandAmount
		}
		for _, item := range a.sim.InvoiceItems(a.customer) {
			if a.paysFor[item.ID] == c.Invoice {
				m.prorated -= item.Amount
			}
		}
		m.prorated = max(m.prorated, 0)
	}
	return m
}

// checkRefunds asks for up to three refunds of one charge, while staff and the
// customer's bank pay it back in other ways.
func checkRefunds(tr *trial) {
	tr.addHistory(3)
	settleDebits(tr.account)
	if len(tr.charges("succeeded")) == 0 || tr.oneIn(10) {
		tr.sim.AddCharge(stripesim.Charge{Customer: tr.customer, Currency: tr.currency})
	}
	c := pick(tr.account, tr.charges("succeeded")...)
	tr.sim.SetNextRefundStatus(c.ID, pick(tr.account, "succeeded", "succeeded", "pending"))
	if tr.clock.Now().Sub(c.Created) > 170*day && c.Method != "card" {
		return // Only Stripe knows that a debit is too old to refund, so no dry run can.
	}
	tr.note("take a charge of %+v, of an invoice: %t", tr.moneyOf(c), c.Invoice != "")

	var keys []string
	for i := range 1 + tr.random.IntN(3) {
		for range tr.random.IntN(3) {
			pick(tr.account, chargeEvents...)(tr.account, tr.sim.Charge(c.ID))
		}
		tr.wait(pick(tr.account, time.Minute, time.Hour, time.Hour))
		if key := fmt.Sprint("refund-", i); tr.checkRefund(c, key) {
			keys = append(keys, key)
		}
	}

	// Staff may have paid back too much after the provider did, which it could not prevent.
	overpaid := tr.moneyOf(c).overpaid()
	tr.wait(time.Hour)
	for _, key := range keys {
		tr.checkSettled(c, key)
	}
	tr.wait(31 * day)
	if !overpaid && tr.moneyOf(c).overpaid() {
		tr.fault("more went back than was paid, once the refunds had settled")
	}
}

func (tr *trial) checkRefund(c stripesim.Charge, key string) (accepted bool) {
	before := tr.moneyOf(c)
	amount := tr.partOf(c.Amount)
	if left := before.charged - before.refunded - before.pending - before.credited - before.prorated; left > 0 {
		amount = pick(tr.account, amount, tr.partOf(left), left+1)
	}
	answer, accepted := tr.ask(refund{c.ID, amount, c.Currency}, key)
	after := tr.moneyOf(c)
	switch {
	case !accepted:
		if !tr.refundRefusalIsTrue(c, answer, before, amount) {
			tr.fault("a refund was refused as " + answer + " without that cause")
		}
	case after.overpaid():
		tr.fault("more went back than was paid")
	case after.refunded+after.pending != before.refunded+before.pending+amount, after.credited != before.credited:
		tr.fault("another amount went back than was asked for")
	case answer == "succeeded" && after.refunded == before.refunded:
		tr.fault("a refund that is still pending was reported as succeeded")
	}
	return accepted
}

// refundRefusalIsTrue holds a state refusal to a lasting fact: a pending refund
// may yet fail, and an open dispute may be won.
func (tr *trial) refundRefusalIsTrue(c stripesim.Charge, code string, m money, amount int64) bool {
	switch code {
	case "already_refunded":
		return m.refunded == m.charged
	case "amount_exceeds_refundable":
		return m.refunded+amount > m.charged
	case "not_refundable":
		return slices.ContainsFunc(tr.disputes[c.ID], func(d stripesim.Dispute) bool { return d.Status == "lost" })
	case "x_dispute_open":
		return m.chargedBack > 0
	case "x_refund_pending":
		return m.pending > 0
	case "x_already_credited":
		for _, item := range tr.sim.InvoiceItems(tr.customer) { // A later upgrade does not take a credit back.
			if item.Proration && item.Amount < 0 && c.Invoice != "" && item.Invoice != c.Invoice {
				m.credited -= item.Amount
			}
		}
		unreadable := tr.settings.fewPermissions && c.Invoice != ""
		return unreadable || m.credited > 0 && m.refunded+m.pending+m.credited+amount > m.charged
	case "x_earlier_refund_failed":
		return slices.ContainsFunc(tr.sim.Refunds(c.ID), func(r stripesim.Refund) bool { return r.Status == "failed" })
	case "x_refunded_meanwhile":
		return slices.ContainsFunc(tr.sim.Refunds(c.ID), func(r stripesim.Refund) bool {
			return r.IdempotencyKey == "" && r.Status != "failed" && tr.clock.Now().Sub(r.Created) <= 2*time.Minute
		})
	default:
		return false
	}
}

// checkSettled lets a key's refund succeed, and checks its credit note.
func (tr *trial) checkSettled(c stripesim.Charge, key string) {
	made := where(tr.sim.Refunds(c.ID), func(r stripesim.Refund) bool { return r.IdempotencyKey == key })
	if len(made) != 1 {
		tr.fault("an accepted key does not have exactly one refund")
		return
	}
	r := made[0]
	if r.Status == "failed" {
		return
	}
	tr.sim.SetRefundStatus(r.ID, "succeeded")
	if tr.provider.poll(key) != "succeeded" {
		tr.fault("a refund that has succeeded is not reported so")
	}
	tr.provider.watch()
	switch notes := len(tr.creditNotesOf(c, r)); {
	case notes > 0 && !tr.settings.creditNotes:
		tr.fault("a credit note was issued against the setting")
	case notes == 0 && tr.settings.creditNotes && r.Amount <= tr.creditLeft(c):
		tr.fault("a refunded invoice has no credit note")
	}
}
