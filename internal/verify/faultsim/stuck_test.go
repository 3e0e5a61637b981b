package faultsim

import (
	"slices"
	"time"

	"stripe-provider/contract"
)

var (
	unendable = eventGroup("Keys stuck in a doubt that the protocol cannot end")

	stuckOn500        = unendable("a refund's stored 500")
	stuckOn500Guarded = rare(unendable("a cancellation's stored 500, and a guard stopped the resend"))
	stuckOutOfKeys    = rare(unendable("a cancellation's stored 500, and its tries ended: Stripe stored an error under each key that it was sent under"))
	stuckOnError      = rare(unendable("stored error that was never read"))
	stuckHalfway      = rare(unendable("a schedule was released, and its cancellation was rejected or could not be sent"))
	stuckAfterLoss    = rare(unendable("Redis lost the answer to the doubt, or the record of its fence"))
	stuckWithNoFence  = rare(unendable("Stripe does not store a fence"))

	// A resend is forbidden here, and a DELETE cannot be fenced.
	stuck = eventGroup("Keys stuck in doubt, since the subscription changed meanwhile")

	stuckResumed     = rare(stuck("it was resumed"))
	stuckPlanChanged = rare(stuck("its plan was changed"))
)

// stuckKeys counts those that the protocol has no excuse for.
func (t tally) stuckKeys() int { return t[stuckResumed] + t[stuckPlanChanged] }

// whyStuck returns the reason, if there is one, for which k may stay in doubt
// for good. It goes by what the network saw, not by the ledger's word.
func (w *world) whyStuck(k *key) (cause event, excused bool) {
	refund, rejected, t := k.kind == contract.KindRefund, !k.storedErrorAt.IsZero(), k.target
	since := func(changes []time.Time) bool {
		return slices.ContainsFunc(changes, k.receipts[0].Add(-time.Minute-time.Second).Before) // a minute for clocks, and Stripe's times are whole seconds
	}
	changed := since(t.resumed) || since(t.planChanged)
	switch {
	case len(k.effects) > 0:
		return cause, false
	case k.stored500 && refund:
		return stuckOn500, true
	case k.stored500 && (k.spent > maxResendKeys || rejected && !w.stripe.Subscription(t.id).EndedAt.IsZero()):
		return stuckOutOfKeys, true
	case k.stored500 && changed:
		return stuckOn500Guarded, true
	case refund && rejected && !k.couldReadError():
		return stuckOnError, true
	case k.twoWrites && rejected, k.released && changed:
		return stuckHalfway, true
	case k.loss.refusal(), k.loss.any() && len(k.fences) > 0 && k.fences[0].call.began.Before(w.lostAt):
		return stuckAfterLoss, true
	case refund, changed && len(k.fences) > 0 && !w.storesFence:
		return stuckWithNoFence, !w.storesFence
	case since(t.resumed):
		return stuckResumed, true
	default:
		return stuckPlanChanged, since(t.planChanged)
	}
}

// couldReadError reports whether a call that met no fault was told k's stored
// error, or a poll had all that it needs to ask for it: time left in the window,
// no guard, no fault, and the key to itself.
func (k *key) couldReadError() bool {
	sound := func(c *call) bool { return !c.faulted && !c.cutOff && !c.replica.dead() }
	fairPoll := func(c *call) bool {
		inWindow := c.began.After(k.receipts[0]) && c.lastActed.Before(k.receipts[0].Add(sendWindow-leaseTerm))
		crowded := slices.ContainsFunc(k.calls, func(other *call) bool {
			return other != c && !other.began.After(c.lastActed) && !other.lastActed.Add(leaseTerm).Before(c.began)
		})
		return c.poll && inWindow && sound(c) && !crowded && c.began.After(k.storedErrorAt)
	}
	return !k.loss.any() && (slices.ContainsFunc(k.toldReplay, sound) || k.target.undisturbed() && slices.ContainsFunc(k.calls, fairPoll))
}
