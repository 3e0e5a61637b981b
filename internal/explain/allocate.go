package explain

import (
	"cmp"
	"slices"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
)

// debt is a request whose own refund has not reached the customer.
type debt struct {
	Claim
	// task means that it needs a person, or did.
	task   bool
	end    ending
	paidBy []Refund
	// chargedBack is its share of what lost disputes gave back.
	chargedBack int64
}

func (d *debt) paid() (sum int64) {
	for _, e := range d.paidBy {
		sum += e.Request.Amount.AmountMinor
	}
	return sum
}

func (d *debt) lacks() int64 { return d.Record.Request.Amount.AmountMinor - d.paid() }
func (d *debt) met() bool    { return d.lacks() <= 0 }

// allocate gives each of the charge's succeeded refunds to one debt at most. It
// returns the debts, oldest first, and the operation's own among them.
func (f Facts) allocate(charge *Charge) (debts []*debt, own *debt) {
	for i, c := range append([]Claim{f.claim()}, f.Others...) {
		cause, since := f.unpaidBecause(c)
		d := &debt{Claim: c, task: cause != ""}
		d.end, _ = c.ended(cause, since, f.Now)
		if i == 0 {
			own = d
		}
		if i == 0 || d.task {
			debts = append(debts, d)
		}
	}
	slices.SortFunc(debts, func(a, b *debt) int { return compareAge(a.Record, b.Record) })
	for _, e := range charge.Refunds {
		takes := func(d *debt) bool { return !d.met() && f.counts(e, d) }
		wasOpen := func(d *debt) bool {
			return takes(d) && d.task && (d.end.at.IsZero() || e.CreatedAt <= contract.TimeOf(d.end.at))
		}
		// A refund of exactly what a task lacks was made for that task, though another is older.
		exact := func(d *debt) bool { return wasOpen(d) && d.lacks() == e.Request.Amount.AmountMinor }
		for _, fits := range []func(*debt) bool{exact, wasOpen, takes} {
			if i := slices.IndexFunc(debts, fits); i >= 0 {
				debts[i].paidBy = append(debts[i].paidBy, e)
				break
			}
		}
	}
	lost := charge.Lost
	for _, d := range debts {
		if d == own || d.end.at.IsZero() {
			d.chargedBack = max(0, min(lost, d.lacks()))
			lost -= d.chargedBack
		}
	}
	return debts, own
}

func compareAge(a, b idem.Record) int {
	return cmp.Or(a.ReceivedAt.Compare(b.ReceivedAt), cmp.Compare(a.Key, b.Key))
}

// counts reports whether e can have been made in place of d's own refund: by hand
// since its look-back began, or by a later key for the same amount.
func (f Facts) counts(e Refund, d *debt) bool {
	r := d.Record
	switch {
	case e.Status != contract.StatusSucceeded, e.Request.Amount.Currency != r.Request.Amount.Currency:
		return false
	case e.byHand():
		return e.madeSince(r.LookBackFrom())
	}
	earlier := slices.ContainsFunc(append([]Claim{{Record: f.Record}}, f.Others...), func(c Claim) bool {
		return c.Record.Key == e.Key && c.Record.ReceivedAt.Before(r.ReceivedAt)
	})
	return !earlier && e.Request.Amount == r.Request.Amount && e.madeSince(r.ReceivedAt)
}

// mayBeRepeat reports whether another request or refund on the charge may be for
// the same money as own.
func (f Facts) mayBeRepeat(charge *Charge, debts []*debt, own *debt) bool {
	r := own.Record
	from := r.LookBackFrom()
	for _, d := range debts {
		metBefore := d.met() && len(d.paidBy) > 0 && !d.paidBy[len(d.paidBy)-1].madeSince(from)
		paidOutside := !d.end.at.IsZero() && !d.met()
		if d != own && d.end.outcome != NotOwed && (paidOutside || compareAge(d.Record, r) < 0 && !metBefore) {
			return true
		}
	}
	// Chargeless may not have seen a refund that was still on its way when it decided.
	unseenCode := r.Refusal != nil && (r.Refusal.Code == contract.RefundPending || r.Refusal.Code == contract.RefundedMeanwhile)
	return slices.ContainsFunc(charge.Refunds, func(e Refund) bool {
		unseen := slices.ContainsFunc(f.Others, func(c Claim) bool { return c.Record.Key == e.Key && settledLateSince(c.Record, from, f.Now) })
		return e.Key != r.Key && !e.failed() && !slices.Contains(own.paidBy, e) && (unseenCode || unseen)
	})
}

// settledLateSince reports whether r succeeded, or may yet, since a time at which
// Chargeless had stopped following it.
func settledLateSince(r idem.Record, from, now time.Time) bool {
	at := succeededAt(r, now)
	return at.After(r.FollowedUntil()) && !at.Before(from)
}
