package faultsim

import (
	"slices"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
)

var (
	rule = eventGroup(violationsGroup)

	executedTwice    = rule("a key executed twice")
	refusalBroken    = rule("a refused key executed")
	unmatched        = rule("an answer has nothing at Stripe to match it")
	takenBack        = rule("an answer was taken back")
	forgotten        = rule("unknown after an answer")
	boundTwice       = rule("a key was not bound to one request")
	sentLate         = rule("a send left after the window, or a cancellation in doubt after 23 hours")
	sentPastGuard    = rule("a send left despite a guard")
	wrongKey         = rule("a send left under another key, and it was no cancellation whose error had been replayed")
	badFence         = rule("a fence left too late, or with no read that showed no stamp")
	executedUnknown  = rule("an executed key was unknown")
	limitPassed      = rule("the daily limit was passed")
	lossUnreported   = rule("lost writes raised no alert")
	falseAlert       = rule("an alert about the ledger had no cause")
	forgedRecord     = rule("a typed stamp made a record")
	badFollowUp      = rule("a follow-up was sent that was not due")
	followUpRepeated = rule("a follow-up was repeated")
	followUpDropped  = rule("a follow-up was not done, and raised no alert")
	backgroundSend   = rule("background work sent what could execute")
	unsettled        = rule("a key did not settle")
	unnoticed        = rule("the watcher left a record behind Stripe")
	unreported       = rule("a stuck key raised no alert")
	contradicted     = rule("the ledger reported a contradiction wrongly, or missed one")
	unstamped        = rule("a refund has no stamp")
	badAnswer        = rule("an answer that no fault explains")
	redisError       = rule("Redis answered with an error")

	outcome = eventGroup("Keys settled")

	endedFullRefund    = outcome("succeeded: full refund")
	endedPartialRefund = outcome("succeeded: partial refund")
	endedAtOnce        = outcome("succeeded: canceled at once")
	endedAtPeriodEnd   = outcome("succeeded: canceled at the period's end")
	endedReversed      = outcome("succeeded, then reversed")
	endedFailed        = outcome("refused: the refund failed")
	endedLate          = outcome("refused: the window closed with nothing sent")
	endedFenced        = outcome("refused: fenced after the window")
	endedFencedByGuard = outcome("refused: fenced, with a guard")
	endedOverLimit     = outcome("refused: the daily limit")
	endedMissing       = outcome("refused: no such target")
	endedDeclined      = outcome("refused: by a pre-check or by Stripe")
	endedForgotten     = outcome("unknown: it never executed, and Redis lost its record")
)

var flagSetTwice = rare(eventGroup("Cancellations at the period's end")("Stripe finished a stored 500 after another key had set the flag"))

const codeRefundFailed contract.Code = "x_refund_failed"

// check runs long after the last fault, when nothing is on its way any more.
func (w *world) check() {
	w.audit()
	for i, record := range w.records() {
		k := w.keys[i]
		w.noteReceipt(k, record.ReceivedAt)
		last := w.poll(k, "last poll")
		w.checkAnswers(k)
		w.checkSettled(k, record.State, last)
	}
	for _, k := range w.keys {
		if len(k.effects) > 1 && k.spent > 0 && k.effects[1].did.AtPeriodEnd {
			w.count(k.name, flagSetTwice)
		} else if len(k.effects) > 1 {
			w.violate(k.name, executedTwice, "%+v", k.effects)
		}
		w.checkWrites(k)
	}
	if w.dailyLimit > 0 {
		w.checkDailyLimit()
	}
	w.checkLossAlert()
}

func (w *world) checkAnswers(k *key) {
	excuses := map[event]bool{}
	for i, a := range k.answers {
		excuses[w.checkTruth(k, a)] = true
		for _, earlier := range k.answers[:i] {
			switch broken := brokenOrder(earlier, a); {
			case broken == noFault:
			case w.incident.kind != noFault && foundReversal(earlier, a):
			case k.loss.any() && (w.mayBeLost(earlier) || w.mayBeLost(a)) && a.at.After(w.lostAt):
				excuses[excusedTakenBack] = true
			default:
				w.violate(k.name, broken, "%s, then %s", earlier, a)
			}
		}
	}
	delete(excuses, noFault)
	for e := range excuses {
		w.count(k.name, e)
	}
	// The operator must learn of a refused key that has moved money, and of no other.
	stands := slices.ContainsFunc(k.effects, func(e effect) bool { return e.failed.IsZero() })
	if told := k.alerts[idem.Contradicted]; told != excuses[excusedLostDoubt] && (told || stands) {
		w.violate(k.name, contradicted, "reported: %t, and Stripe has %+v", told, k.effects)
	}
}

// checkTruth compares an answer with what Stripe did, before it and since. It
// returns the excuse, if the answer needs one and has one.
func (w *world) checkTruth(k *key, a answer) (excuse event) {
	byThen := func(t time.Time) bool { return !t.IsZero() && !t.After(a.at) }
	matches := func(e effect) bool {
		shown := e.did == a.result && e.ref == a.ref && (a.call.poll || e.did == a.asked)
		switch a.stage {
		case stagePending:
			return shown && byThen(e.created)
		case stageSucceeded:
			return shown && byThen(e.succeeded)
		case stageReversed:
			return shown && byThen(e.succeeded) && byThen(e.failed)
		default:
			return byThen(e.failed)
		}
	}
	landedLate := len(k.effects) > 0 && w.landedLate(k, k.effects[0])
	switch {
	case a.stage == stageUnknown && len(k.effects) > 0 && k.effects[0].created.Add(time.Second).Before(a.call.began):
		if landedLate {
			return excusedUnknown
		}
		w.violate(k.name, executedUnknown, "%s, and Stripe has %+v", a, k.effects)
	case a.stage == stageRefused && a.code != codeRefundFailed && (len(k.effects) > 0 || k.released):
		switch {
		case k.loss.refusal() && w.mayBeLost(a) && !w.executedBeforeLoss(k):
			return excusedLostRefusal
		case landedLate, len(k.effects) == 0 && k.loss.send(): // a release leaves no stamp
			return excusedLostDoubt
		}
		w.violate(k.name, refusalBroken, "%s, and Stripe has %+v", a, k.effects)
	case a.stage == stageRefused && a.code != codeRefundFailed:
	case a.stage >= stagePending && a.stage != stageConflict && !slices.ContainsFunc(k.effects, matches):
		w.violate(k.name, unmatched, "%s, and Stripe has %+v", a, k.effects)
	}
	return noFault
}

// foundReversal reports whether two answers are of a refund that was restored as
// failed, and whose events then showed that it had succeeded.
func foundReversal(earlier, later answer) bool {
	return earlier.code == codeRefundFailed && (later.stage == stageReversed || later.stage == stageSucceeded && !later.call.poll)
}

// brokenOrder returns the rule, if any, that two answers break. a was given
// first, and if their requests overlapped, either may show the older state.
func brokenOrder(a, b answer) event {
	overlapped := !a.at.Before(b.call.began)
	bothMutations := !a.call.poll && !b.call.poll
	conflictA, conflictB := a.stage == stageConflict, b.stage == stageConflict
	switch {
	case b.stage == stageUnknown:
		if a.stage != stageUnknown && !overlapped {
			return forgotten
		}
	case bothMutations && (a.asked == b.asked) != (conflictA == conflictB):
		return boundTwice
	case conflictA, conflictB:
	case !b.follows(a) && (!overlapped || !a.follows(b)):
		return takenBack
	}
	return noFault
}

// follows reports whether a key can be in a's state after it was in earlier's.
func (a answer) follows(earlier answer) bool {
	switch {
	case earlier.stage == stageRefused:
		return a.stage == stageRefused && a.code == earlier.code
	case a.stage == stageRefused:
		return earlier.stage < stageSucceeded
	case earlier.stage == stageReversed && !a.call.poll:
		return a.stage == stageSucceeded // a mutation replays its original result
	default:
		return a.stage >= earlier.stage
	}
}

// checkSettled is given the state in which the watcher left k, and the answer to
// a poll after that.
func (w *world) checkSettled(k *key, stored idem.State, last answer) {
	want := map[stage]idem.State{
		stageOpen: idem.Sent, stageSucceeded: idem.Succeeded, stageReversed: idem.Reversed, stageRefused: idem.Refused,
	}[last.stage]
	returned := slices.ContainsFunc(k.effects, func(e effect) bool { return !e.failed.IsZero() })
	cause, excused := w.whyStuck(k)
	switch {
	case last.stage == stageUnknown && k.loss.record() && len(k.effects) == 0:
		w.count(k.name, endedForgotten)
	case want == "", last.stage == stageSucceeded && returned, last.stage == stageOpen && !excused:
		w.violate(k.name, unsettled, "it is %s and answers %s, and Stripe has %+v", stored, last.stage, k.effects)
	case stored != want:
		w.violate(k.name, unnoticed, "it was %s, and a poll found %s", stored, last)
	case last.stage != stageOpen:
		w.count(k.name, k.outcome(last))
	case !k.alerts[idem.Stuck]:
		w.violate(k.name, unreported, "%s", cause.name)
	default:
		w.count(k.name, cause)
	}
	if last.stage == stageSucceeded {
		w.checkFollowUp(k, last)
	}
	if last.stage.final() && w.executedBeforeLoss(k) {
		w.count(k.name, keyRestored)
	}
}

func (k *key) outcome(a answer) event {
	switch {
	case a.stage == stageReversed:
		return endedReversed
	case a.code == codeRefundFailed:
		return endedFailed
	case a.code == "x_not_executed" && len(k.fences) > 0:
		return endedFenced
	case a.code == "x_not_executed":
		return endedLate
	case a.stage == stageRefused && len(k.fences) > 0:
		return endedFencedByGuard
	case a.code == "x_daily_limit":
		return endedOverLimit
	case a.code == contract.TargetNotFound:
		return endedMissing
	case a.stage == stageRefused:
		return endedDeclined
	case a.result.AtPeriodEnd:
		return endedAtPeriodEnd
	case a.result.Kind == contract.KindCancel:
		return endedAtOnce
	case a.result.Amount.AmountMinor == chargeAmount:
		return endedFullRefund
	default:
		return endedPartialRefund
	}
}
