package explain

import (
	"cmp"
	"strings"

	"stripe-provider/idem"
)

func whyUnsent(r idem.Record) string {
	switch {
	case r.Leased():
		return "An attempt is running."
	case r.WindowClosed():
		return "Nothing was sent, and the send window has closed. It will be refused when it is next checked."
	default:
		return "Nothing was sent yet. Chargeless's next retry or poll runs it, unless there is a pause."
	}
}

const (
	mayHaveRun = "A send may have run, and no stamp was found. "
	readTheLog = "Read the request in Stripe's log. If it never ran, resolve the operation."
	safeByHand = "It is safe to finish by hand in Stripe's Dashboard, since a cancellation cannot happen twice."
)

// situations words each situation of a key in doubt. One that needs a person has a step.
var situations = map[idem.Situation]struct{ happened, step string }{
	idem.Unanswered:     {"A send may have run. Chargeless's next retry or poll looks for its stamp, then sends the same key again.", ""},
	idem.RefundGuarded:  {mayHaveRun + "A guard stops another send. It is refused once a fence proves that it cannot run.", ""},
	idem.FenceMayHold:   {"Stripe knows this idempotency key with other parameters, which may be those of our fence. Another fence will show that.", ""},
	idem.AwaitingResend: {mayHaveRun + "Chargeless's next poll sends the cancellation again, unless a guard stops it.", ""},

	idem.AwaitingFence:    {mayHaveRun + "The send window has closed. It is refused once a fence proves that it cannot run.", readTheLog},
	idem.ResendUnanswered: {mayHaveRun + "Each of Chargeless's polls sends the cancellation again, and none has settled it.", "Cancel the subscription."},
	idem.CancellationGuarded: {
		mayHaveRun + "A guard stops the cancellation from being sent again.", "Decide whether the subscription should still be cancelled.",
	},
	idem.CancellationCameFirst: {"A send reached Stripe, and no stamp shows. Its result is in Stripe's request log.", "Cancel the subscription."},
	idem.SendCameFirst:         {"A send reached Stripe, and no stamp shows. Its result is in Stripe's request log.", readTheLog},
	idem.TargetMissing:         {"A send may have run, and Stripe no longer shows its charge or subscription.", checkAccount},
	idem.OtherParameters:       {"Stripe knows this idempotency key with other parameters, so it is not sent again.", readTheLog},
	idem.AwaitingApproval: {
		"Stripe may be holding this for approval. It is not sent again, and an approved request runs by itself.",
		"Approve the request in Stripe's Dashboard, or reject it there and then resolve the operation.",
	},
	idem.OutOfTries: {"A send may have run, no stamp was found, and the send window has closed. It stays in doubt until a stamp appears or a person resolves it.", readTheLog},
}

// tellOpen is for a key that is claimed or in doubt, and of which Stripe shows nothing.
func (t *teller) tellOpen() {
	const unsaid = "Stripe has not said whether this ran."
	r := t.Record
	step := situations[r.Situation()].step
	switch {
	case r.State == idem.Claimed:
		t.stand(NotYet, "Nothing has changed at Stripe for this request.", "Wait: it ends by itself.", doNotRepeat)
	case !r.Stuck():
		t.stand(Unknown, unsaid, "Wait: it is being checked.", doNotRepeat)
	case r.Situation() == idem.AwaitingApproval:
		t.stand(NotYet, "Stripe may be holding this for approval.")
		n := t.needs(InDoubt, r.ReceivedAt, t.Explanation.Now, step, doNotRepeat)
		if r.Request.AtPeriodEnd {
			n.steps = append(n.steps, "If what you approve is the release of a schedule, then cancel the subscription afterwards.")
		}
	case t.isRefund():
		t.stand(Unknown, unsaid)
		t.needs(InDoubt, r.ReceivedAt, unsaid, step, doNotRepeat)
	default:
		t.stand(Unknown, unsaid)
		t.needs(InDoubt, r.ReceivedAt, unsaid, step, safeByHand).safeByHand = true
	}
}

// tellSettledAtStripe is for a stuck key whose end Stripe shows, and the ledger does not yet.
func (t *teller) tellSettledAtStripe(first string) {
	if t.Record.Stuck() {
		t.needs(InDoubt, t.Record.ReceivedAt, "The ledger has not settled this operation.", first, "Resolve the operation, to close it.")
	}
}

// cause is why the last attempt at a key in doubt did not settle it.
func cause(r idem.Record) string {
	switch last := len(r.Steps) - 1; {
	case r.Guard() != "":
		return string(r.Guard())
	case last < 0 || r.Steps[last].Note == idem.NoteSending || r.Steps[last].Note == idem.NoteFencing:
		return "no answer from Stripe was recorded"
	default:
		return strings.ReplaceAll(strings.TrimSuffix(r.Steps[last].Note, "."), "the processor", "Stripe")
	}
}

// stepTitles words the steps that every key takes.
var stepTitles = map[string]string{
	idem.NoteReceived:   "Received from Chargeless",
	idem.NoteSending:    "Sent to Stripe",
	idem.NoteExecuted:   "Stripe carried it out",
	idem.NoteFencing:    "Asked Stripe to rule out the earlier request (a fence)",
	idem.NoteFenced:     "Stripe confirmed that the earlier request can never run",
	idem.NoteSettled:    "The refund settled",
	idem.NoteFoundStamp: "Found at Stripe by its stamp",
	idem.NoteReversed:   "The refund failed after it had succeeded",
}

// Step words one step of a key's history. A failure is shown as it is stored.
func Step(step idem.Step) string { return cmp.Or(stepTitles[step.Note], step.Note) }
