package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/tasks"
)

// An action is something that an operator does, after a page that says what will follow.
type action struct {
	Title, Button string
	Consequences  []string
	Field, Label  string // of the form's one text
	Dangerous     bool
	name          audit.Action
	do            func(context.Context, submission) error
}

// submission is an action's form, as it was sent.
type submission struct {
	by audit.Actor
	*http.Request
	text string
	// result is the query of the page that follows.
	result url.Values
}

func (c *console) pause() action {
	return action{
		name: audit.Paused, Title: "Pause refunds and cancellations?", Button: "Pause", Field: "reason", Label: "Why are you pausing?", Dangerous: true,
		Consequences: []string{
			"Every replica stops writing to Stripe at once.",
			"Each new refund or cancellation is refused for good, and becomes a task for your team. It is not tried again when you resume.",
			"Refunds that Stripe has already accepted go on. Chargeless can still read customers and charges.",
		},
		do: func(ctx context.Context, s submission) error { return c.setPaused(ctx, s, true) },
	}
}

func (c *console) resume() action {
	a := action{
		name: audit.Resumed, Title: "Resume refunds and cancellations?", Button: "Resume", Field: "reason", Label: "Why is it safe to resume?",
		Consequences: []string{
			"Every replica carries out new refunds and cancellations again.",
			"An operation that was open before the pause may still be sent. Those that were refused during the pause stay refused.",
		},
		do: func(ctx context.Context, s submission) error { return c.setPaused(ctx, s, false) },
	}
	if c.ledger.Config().Paused {
		a.Consequences = append(a.Consequences, "This replica has PAUSED set, and stays paused until it is restarted without it.")
	}
	return a
}

func (c *console) note() action {
	return action{
		name: audit.Noted, Title: "Add a note", Button: "Add note", Field: "text", Label: "What did you find, or do?",
		Consequences: []string{
			"Everyone who can open the console sees the note. It cannot be changed or removed, so leave out the customer's personal data.",
			"It closes no task. After a late success, it stops that from being reported as drift.",
			"Nothing is sent to Stripe or to Chargeless.",
		},
		do: func(ctx context.Context, s submission) error {
			return c.Actions.Note(ctx, s.by, s.PathValue("key"), s.text)
		},
	}
}

func (c *console) resolve() action {
	return action{
		name: audit.Resolved, Title: "Resolve as not executed?", Button: "Resolve", Field: "reason", Label: "What did Stripe's request log show?", Dangerous: true,
		Consequences: []string{
			"Stripe is checked once more. If the operation did run, it is recorded as done instead.",
			"Otherwise it is refused for good, and Chargeless is told so when it next asks. This cannot be undone.",
			"No money moves. If the customer is still owed something, that becomes a task.",
		},
		do: func(ctx context.Context, s submission) error {
			_, err := c.Actions.Resolve(ctx, s.by, c.Machine, audit.Resolution{
				Key: s.PathValue("key"), Reason: s.text, ApprovalClosed: s.PostFormValue("approval_closed") != "",
			})
			return err
		},
	}
}

func (c *console) close() action {
	return action{
		name: audit.Closed, Title: "Close the task?", Button: "Close", Field: "reason", Label: "What was done, or why is nothing owed?",
		Consequences: []string{
			"It leaves the list for good, and its money is no longer counted as owed. If the operation needs a person for another reason later, it comes back.",
			"Nothing is sent to Stripe or to Chargeless, and no money moves.",
			"A task that you finish in Stripe's Dashboard closes by itself.",
		},
		do: func(ctx context.Context, s submission) error {
			outcome, err := tasks.ParseOutcome(s.PostFormValue("outcome"))
			if err != nil {
				return err
			}
			keys, saw := selection(s.Request)
			closed, failure := 0, tasks.ErrNoTask
			for _, key := range keys {
				switch _, err := c.Tasks.Close(ctx, s.by, tasks.Closing{Key: key, Outcome: outcome, Reason: s.text, Saw: saw[key]}); {
				case err == nil:
					closed++
				case errors.Is(err, idem.ErrStore):
					return err
				default:
					failure = err
				}
			}
			if closed == 0 {
				return failure
			}
			if s.PathValue("key") == "" {
				s.result.Set("closed", strconv.Itoa(closed))
				s.result.Set("left", strconv.Itoa(len(keys)-closed))
			}
			return nil
		},
	}
}

// setPaused acts on the pause that the form showed, if it came from a page.
func (c *console) setPaused(ctx context.Context, s submission, paused bool) (err error) {
	if !s.PostForm.Has("paused_at") {
		_, err = c.Actions.SetPaused(ctx, s.by, paused, s.text)
		return err
	}
	var seen time.Time
	if at, err := strconv.ParseInt(s.PostFormValue("paused_at"), 10, 64); err == nil {
		seen = time.UnixMilli(at)
	}
	_, err = c.Actions.SetPausedIfUnchanged(ctx, s.by, paused, s.text, seen)
	return err
}
