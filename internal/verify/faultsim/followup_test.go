package faultsim

import (
	"slices"
	"strings"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/stripesim"
)

var (
	followUpEnd = eventGroup("Follow-ups of keys that succeeded")

	noteMade        = followUpEnd("credit note made")
	invoiceClosed   = followUpEnd("invoice voided, or paid")
	voidNotWanted   = rare(followUpEnd("invoice left, since the subscription was resumed"))
	followUpAlerted = rare(followUpEnd("not done, with an alert"))
)

// checkFollowUpWrite checks a credit note or a void as it leaves. Stripe would
// reject a second one, so to send it without looking is the fault.
func (w *world) checkFollowUpWrite(s write) {
	i := slices.IndexFunc(w.targets, func(t *target) bool {
		return t.invoice != "" && (t.invoice == s.form.Get("invoice") || strings.Contains(s.path, t.invoice))
	})
	if i < 0 {
		w.violate(s.call.name, badFollowUp, "%s of no target's invoice", s.path)
		return
	}
	t, before := w.targets[i], s.call.began.Add(-time.Second) // Stripe's times are whole seconds
	if s.call.key == nil {
		w.count(s.call.name, followUpsRetried)
	}
	if s.kind == writeVoid {
		w.count(s.call.name, voidSent)
		sub := w.stripe.Subscription(t.id)
		var resumedSince bool
		w.locked(func() { resumedSince = slices.ContainsFunc(t.resumed, before.Before) })
		if !sub.CancelAtPeriodEnd && sub.EndedAt.IsZero() && !resumedSince {
			w.violate(s.call.name, badFollowUp, "a void, though %s goes on", t.id)
		}
		return
	}
	w.count(s.call.name, creditNoteSent)
	refund := w.stripe.Refund(s.form.Get("refund"))
	if refund.Charge != t.id || refund.Status == "pending" || w.byName[refund.Metadata["chargeless_key"]] == nil {
		w.violate(s.call.name, badFollowUp, "a credit note for %+v", refund)
	}
	if slices.ContainsFunc(w.notesOf(t, refund.ID), func(n stripesim.CreditNote) bool { return n.Created.Before(before) }) {
		w.violate(s.call.name, followUpRepeated, "%s has its credit note", refund.ID)
	}
}

func (w *world) notesOf(t *target, refund string) []stripesim.CreditNote {
	return slices.DeleteFunc(w.stripe.CreditNotes(t.invoice), func(n stripesim.CreditNote) bool { return n.Refund != refund })
}

// checkFollowUp checks the invoice of a key that ended as succeeded.
func (w *world) checkFollowUp(k *key, last answer) {
	t := k.target
	if t.invoice == "" || k.kind == contract.KindCancel && !last.result.AtPeriodEnd {
		return
	}
	var notes []stripesim.CreditNote
	if k.kind == contract.KindRefund {
		notes = w.notesOf(t, last.ref)
	}
	switch {
	case len(notes) > 1:
		w.violate(k.name, followUpRepeated, "%+v", notes)
	case len(notes) == 1:
		w.count(k.name, noteMade)
	case k.kind == contract.KindCancel && w.stripe.Invoice(t.invoice).Status != "open":
		w.count(k.name, invoiceClosed)
	case len(t.resumed) > 0:
		w.count(k.name, voidNotWanted)
	case k.alerts[idem.FollowUpFailing]:
		w.count(k.name, followUpAlerted)
	case k.loss.send():
		w.count(k.name, excusedFollowUp)
	default:
		w.violate(k.name, followUpDropped, "invoice %s", t.invoice)
	}
}
