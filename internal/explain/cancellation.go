package explain

import "stripe-provider/idem"

// tellSubscription corrects the story by the subscription, which anyone may have
// cancelled or resumed since.
func (t *teller) tellSubscription() {
	r, sub := t.Record, t.Target.Subscription
	switch {
	case sub == nil && r.Stuck():
		t.Explanation.Now = "Stripe shows no such subscription."
	case sub == nil:
		t.stand(Unknown, "Stripe shows no such subscription.", checkAccount)
	case sub.EndsAt.IsZero() && r.State == idem.Succeeded:
		t.owed("It was resumed afterwards, and Stripe shows it as "+Words(sub.Status)+".",
			"None, if the customer resumed it. Otherwise cancel it by hand in Stripe's Dashboard.")
	case sub.EndsAt.IsZero():
		t.Explanation.Now += " Stripe shows it as " + Words(sub.Status) + "."
	case !sub.Ended && !r.Request.AtPeriodEnd:
		t.Explanation.Now += " It was to end at once, but Stripe shows that it runs until " + When(sub.EndsAt) + "."
	default:
		t.tellEnd(sub)
	}
}

func (t *teller) tellEnd(sub *Subscription) {
	now := "Stripe shows that it ends on " + When(sub.EndsAt) + "."
	if sub.Ended {
		now = "Stripe shows that it ended on " + When(sub.EndsAt) + "."
	}
	switch problem := t.Problem; {
	case t.Record.State == idem.Refused:
		t.stand(Yes, now+" It was cancelled in another way.")
	case t.Record.Stuck():
		t.stand(Yes, now, "The subscription needs nothing more. Resolve the operation, to close it.")
		t.Problem = problem
	default:
		t.stand(Yes, now)
	}
}
