package stripesim

import (
	"slices"
	"time"
)

// The values of proration_behavior.
const (
	prorateLater = "create_prorations"
	prorateNow   = "always_invoice"
	prorateNever = "none"
)

// ChangePlan moves a subscription's first item to another price. That leaves two
// pending prorations: a credit for the rest of the period at the old price, and a
// charge for it at the new one.
//
// A price of another interval begins a new period now, which Stripe invoices at
// once, less that credit. The simulator allows it only with a single item.
func (s *Sim) ChangePlan(id, priceID string) { s.changePlan(id, priceID, prorateLater) }

// ChangePlanAndInvoice is [Sim.ChangePlan] with every pending item invoiced and
// collected now. A negative total goes to the customer's balance. It returns the
// invoice's id, or "" if there was nothing to invoice, as during a trial.
func (s *Sim) ChangePlanAndInvoice(id, priceID string) string {
	return s.changePlan(id, priceID, prorateNow)
}

func (s *Sim) changePlan(id, priceID, proration string) (invoiceID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.main
	sub, to := a.mustBeLive(id), a.prices.must(priceID)
	mustSucceed(sub.checkNewPrice(to))
	var draft *invoice
	a.update(sub, a.clock(), func() { draft = a.changePrice(sub, to, proration) })
	if draft == nil {
		return ""
	}
	a.finalizeNow(draft)
	return draft.id
}

func (s *subscription) checkNewPrice(to *price) *Error {
	if len(s.items) > 1 && !to.sameInterval(s.items[0].price) {
		return invalid("", "items[0][price]", "The simulator does not model a change of interval with several items.")
	}
	return nil
}

// changePrice returns the draft that the change invoices at once, or nil.
func (a *account) changePrice(sub *subscription, to *price, proration string) *invoice {
	first, now := sub.items[0], a.clock()
	restarts := !to.sameInterval(first.price) && sub.Status != statusTrialing
	if proration != prorateNever {
		a.prorate(sub, first, -first.amount())
	}
	first.price, sub.Price = to, to.id
	sub.Items = slices.Clone(sub.Items)
	sub.Items[0].Price = to.id

	if restarts {
		usage, previousStart := sub.takeUsage(now), sub.PeriodStart
		sub.restarted, sub.PeriodStart, sub.PeriodEnd = now, now, to.shift(now, 1)
		if sub.CancelAtPeriodEnd {
			sub.CancelAt = sub.PeriodEnd
		}
		return a.draftInvoice(sub, reasonUpdate, append(sub.aheadLines(previousStart), usage...), now)
	}
	if proration != prorateNever {
		a.prorate(sub, first, first.amount())
	}
	if proration == prorateNow && len(sub.pendingItems()) > 0 {
		return a.draftInvoice(sub, reasonUpdate, nil, now)
	}
	return nil
}

// finalizeNow finalizes and collects a draft that was just made.
func (a *account) finalizeNow(draft *invoice) { a.finalize(draft, draft.Created, draft.Created) }

// Prebill bills now every period after the current one that ends by until, and
// returns the invoice's id. Those periods still begin one at a time, and their
// renewals charge nothing for the plan.
func (s *Sim) Prebill(id string, until time.Time) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.main
	sub := a.mustBeLive(id)
	var draft *invoice
	a.update(sub, a.clock(), func() { draft = a.prebill(sub, a.orNow(until)) })
	a.finalizeNow(draft)
	return draft.id
}

func (a *account) prebill(sub *subscription, until time.Time) *invoice {
	var lines []periodLine
	from := slices.MaxFunc([]time.Time{sub.PeriodEnd, sub.BilledUntil}, time.Time.Compare)
	for _, i := range sub.items {
		for start, end := i.price.periodAt(sub.anchor(), from); !i.price.Metered && !end.After(until); {
			if !start.Before(from) {
				lines = append(lines, i.line(i.amount(), start, end))
			}
			start, end = i.price.periodAt(sub.anchor(), end)
		}
	}
	sub.BilledUntil, _ = sub.plan().periodAt(sub.anchor(), until)
	return a.draftInvoice(sub, reasonUpdate, lines, a.clock())
}
