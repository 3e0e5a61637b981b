package explain

import (
	"fmt"
	"slices"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
)

// Kind is the kind of a task, which is an operation that needs a person.
type Kind string

// The kinds of task.
const (
	Stuck     Kind = "stuck"
	PaidTwice Kind = "paid_twice"
	Unpaid    Kind = "unpaid"
	Refused   Kind = "refused"
	FollowUp  Kind = "follow_up"
)

// Kinds lists the kinds, the most pressing first.
func Kinds() []Kind { return []Kind{Stuck, PaidTwice, Unpaid, Refused, FollowUp} }

// Compare puts the more pressing kind first.
func (k Kind) Compare(other Kind) int { return slices.Index(Kinds(), k) - slices.Index(Kinds(), other) }

// Cause is why an operation needs a person. Causes are stored, so their words never change.
type Cause string

// The causes.
const (
	InDoubt        Cause = "doubt"
	Contradiction  Cause = "contradiction"
	LateSuccess    Cause = "late_success"
	Disputed       Cause = "dispute"
	Failed         Cause = "failed"
	AwaitsCustomer Cause = "awaits_customer"
	Slow           Cause = "slow"
	Guarded        Cause = "guard"
	FollowUpFailed Cause = "follow_up"
)

var kindOfCause = map[Cause]Kind{
	InDoubt: Stuck, Contradiction: PaidTwice, LateSuccess: PaidTwice, Disputed: PaidTwice,
	Failed: Unpaid, AwaitsCustomer: Unpaid, Slow: Unpaid, Guarded: Refused, FollowUpFailed: FollowUp,
}

// Kind is the kind of task that c opens.
func (c Cause) Kind() Kind { return kindOfCause[c] }

const (
	day = 24 * time.Hour
	// LapseAfter is how long a judgement waits for a person.
	LapseAfter = 14 * day
	// Before tasks began, a guard was left to the helpdesk, and a failed refund left
	// the overview after 30 days.
	oldestGuard, oldestListed = 7 * day, 30 * day
)

// Outcome is an operator's word on a task that they close.
type Outcome string

// The outcomes.
const (
	Done    Outcome = "done"
	NotOwed Outcome = "not-owed"
)

// Closure is an operator's close of a task. It covers only the cause that they saw.
type Closure struct {
	Cause   Cause
	Outcome Outcome
	By      string
	At      time.Time
}

// Past is what neither an operation's record nor Stripe shows. It is stored as its
// JSON, so only add optional fields.
type Past struct {
	// AwaitsCustomer is what the ledger last heard of the refund. A read of Stripe replaces it.
	AwaitsCustomer bool `json:"awaits_customer,omitempty"`
	// Awaited means that it did so at some time, so its money came late.
	Awaited      bool `json:"awaited,omitempty"`
	Contradicted bool `json:"contradicted,omitempty"`
	// FirstEnd is the subscription's end date when Stripe was first read, which is
	// zero if it had none. Stripe does not always say when a date was set.
	FirstEnd *time.Time `json:"first_end,omitempty"`

	// The rest is kept elsewhere. Adopted means that it is followed already, whatever its age.
	Adopted  bool      `json:"-"`
	Closures []Closure `json:"-"`
	// SolvedAt is when staff last solved the ticket, and ReopenedAt when it was last reopened.
	SolvedAt, ReopenedAt time.Time `json:"-"`
	// SeenToAt is the time of the last note from a release in which a note took a
	// refund off the overview.
	SeenToAt time.Time `json:"-"`
}

// With returns p once the ledger has told of a change.
func (p Past) With(change idem.Change) Past {
	p.Contradicted = p.Contradicted || change == idem.Contradicted
	p.AwaitsCustomer = p.AwaitsCustomer || change == idem.ActionRequired
	return p
}

// Task is why an operation needs a person now. It is zero if it needs nobody.
type Task struct {
	Kind  Kind  `json:"kind,omitempty"`
	Cause Cause `json:"-"`
	// Problem says the cause in a sentence.
	Problem string `json:"problem,omitempty"`
	// Since is when the task arose, if that is known.
	Since time.Time `json:"-"`
	// Owed is what the customer should still get. It is zero for a Repeat.
	Owed contract.Money `json:"owed,omitzero"`
	// Repeat means that another request on the charge may be for the same money.
	Repeat bool `json:"may_be_repeat,omitempty"`
	// Waiting means that nothing may be paid until a payment, a dispute or a refund ends.
	Waiting bool `json:"waiting,omitempty"`
}

// need is a reason for a person, and what they should do about it.
type need struct {
	Task
	steps []string
	// safeByHand is as in Explanation.
	safeByHand bool
}

func (t *teller) needs(cause Cause, since time.Time, problem string, steps ...string) *need {
	n := &need{Task: Task{Kind: cause.Kind(), Cause: cause, Problem: problem, Since: since}, steps: steps}
	t.all = append(t.all, n)
	return n
}

// ending is how a need came to an end, other than by Stripe showing it done.
type ending struct {
	at      time.Time
	how     string
	outcome Outcome // empty unless an operator closed it
	lapsed  bool
}

// ended returns the end of c's need for a cause, if it has had one.
func (c Claim) ended(cause Cause, since, now time.Time) (ending, bool) {
	r, past := c.Record, c.Past
	if i := slices.IndexFunc(past.Closures, func(c Closure) bool { return c.Cause == cause }); i >= 0 && cause != InDoubt {
		closed := past.Closures[i]
		how := fmt.Sprintf("%s closed the task as %s on %s.", closed.By, map[Outcome]string{Done: "done", NotOwed: "not owed"}[closed.Outcome], When(closed.At))
		return ending{at: closed.At, how: how, outcome: closed.Outcome}, true
	}
	judgement, lapse := cause == Guarded && AdviceOf(r).Judgement, c.lapsesAt()
	switch {
	case judgement && c.wasSolved() && past.SolvedAt.After(past.ReopenedAt): // in a tie, the task stays
		return ending{at: past.SolvedAt, how: "Your team solved its ticket on " + When(past.SolvedAt) + ", which closed the task."}, true
	case judgement && !now.Before(lapse):
		return ending{at: lapse, how: "Nobody took the task up, and it lapsed on " + When(lapse) + ".", lapsed: true}, true
	case (cause == Failed || cause == Slow || cause == LateSuccess) && !past.SeenToAt.Before(since) && !past.SeenToAt.Before(r.UpdatedAt):
		return ending{at: past.SeenToAt, how: "A note of " + When(past.SeenToAt) + " says that someone has seen to it."}, true
	default:
		return ending{}, false
	}
}

func (c Claim) wasSolved() bool {
	return !c.Past.SolvedAt.Before(c.Record.UpdatedAt.Truncate(time.Second))
}

// lapsesAt gives a judgement its whole time again when its ticket is reopened.
func (c Claim) lapsesAt() time.Time {
	if c.wasSolved() && c.Past.ReopenedAt.After(c.Record.UpdatedAt) {
		return c.Past.ReopenedAt.Add(LapseAfter)
	}
	return c.Record.UpdatedAt.Add(LapseAfter)
}

// withoutFailedClosures drops the word "done" where it may have meant a refund by
// hand that has failed since.
func (c Claim) withoutFailedClosures(charge *Charge) Claim {
	c.Past.Closures = slices.DeleteFunc(slices.Clone(c.Past.Closures), func(closed Closure) bool {
		return closed.Outcome == Done && (closed.Cause.Kind() == Refused || closed.Cause.Kind() == Unpaid) && slices.ContainsFunc(charge.Refunds, func(e Refund) bool {
			return e.byHand() && e.madeSince(c.Record.LookBackFrom()) && e.CreatedAt <= contract.TimeOf(closed.At) && e.FailedAt > contract.TimeOf(closed.At)
		})
	})
	return c
}

// makesTask reports whether c was refused by a guard that someone should still see to.
func (f Facts) makesTask(c Claim) bool {
	r := c.Record
	return r.Refusal != nil && !r.Refusal.Code.IsStateRefusal() && (c.Past.Adopted || !r.UpdatedAt.Before(f.TasksBegan.Add(-oldestGuard)))
}

// chooseTask makes the most pressing need that has not ended the task.
func (t *teller) chooseTask() {
	slices.SortStableFunc(t.all, func(a, b *need) int { return a.Kind.Compare(b.Kind) })
	for _, n := range t.all {
		t.Followed = true
		switch end, ended := t.ended(n.Cause, n.Since, t.Facts.Now); {
		case ended:
			t.Explanation.Now += " " + end.how
			t.Lapsed = t.Lapsed || end.lapsed
		case !t.NeedsPerson():
			t.Task, t.steps, t.SafeByHand = n.Task, n.steps, n.safeByHand
		}
	}
	if t.Cause == Guarded && AdviceOf(t.Record).Judgement {
		t.recheckBy(t.claim().lapsesAt())
	}
}

func (t *teller) recheckBy(at time.Time) {
	if t.RecheckAt.IsZero() || at.Before(t.RecheckAt) {
		t.RecheckAt = at
	}
}
