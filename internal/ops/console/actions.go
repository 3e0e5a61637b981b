package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/lookup"
)

const (
	// actionBudget outlasts a resolve's calls to Stripe.
	actionBudget = 18 * time.Second
	maxFormBytes = 64 << 10
)

// An action is something that an operator does, after a page that says what will follow.
type action struct {
	Title, Button string
	Consequences  []string
	Field, Label  string // of the form's one text
	Dangerous     bool
	name          audit.Action
	do            func(ctx context.Context, by audit.Actor, r *http.Request, text string) error
}

func (c *console) pause() action {
	return action{
		name: audit.Paused, Title: "Pause refunds and cancellations?", Button: "Pause", Field: "reason", Label: "Why are you pausing?", Dangerous: true,
		Consequences: []string{
			"Every replica stops writing to Stripe at once.",
			"Each new refund or cancellation is refused for good, and its case goes to your team. It is not tried again when you resume.",
			"Refunds that Stripe has already accepted go on. Chargeless can still read customers and charges.",
		},
		do: func(ctx context.Context, by audit.Actor, _ *http.Request, reason string) error {
			_, err := c.Actions.SetPaused(ctx, by, true, reason)
			return err
		},
	}
}

func (c *console) resume() action {
	a := action{
		name: audit.Resumed, Title: "Resume refunds and cancellations?", Button: "Resume", Field: "reason", Label: "Why is it safe to resume?",
		Consequences: []string{
			"Every replica carries out new refunds and cancellations again.",
			"An operation that was open before the pause may still be sent. Those that were refused during the pause stay refused.",
		},
		do: func(ctx context.Context, by audit.Actor, _ *http.Request, reason string) error {
			_, err := c.Actions.SetPaused(ctx, by, false, reason)
			return err
		},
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
			"It says that someone has seen to this: a failed, reversed or slow refund leaves the overview, and a late success is no longer reported as drift.",
			"Nothing is sent to Stripe or to Chargeless.",
		},
		do: func(ctx context.Context, by audit.Actor, r *http.Request, text string) error {
			return c.Actions.Note(ctx, by, r.PathValue("key"), text)
		},
	}
}

func (c *console) resolve() action {
	return action{
		name: audit.Resolved, Title: "Resolve as not executed?", Button: "Resolve", Field: "reason", Label: "What did Stripe's request log show?", Dangerous: true,
		Consequences: []string{
			"Stripe is checked once more. If the operation did run, it is recorded as done instead.",
			"Otherwise it is refused for good, and Chargeless is told so when it next asks. This cannot be undone.",
			"No money moves. If the customer is still owed something, do it by hand afterwards.",
			"It works only once the last request to Stripe can no longer run. That takes 24 hours, unless Stripe confirms it sooner.",
		},
		do: func(ctx context.Context, by audit.Actor, r *http.Request, reason string) error {
			_, err := c.Actions.Resolve(ctx, by, c.Machine, audit.Resolution{
				Key: r.PathValue("key"), Reason: reason, ApprovalClosed: r.PostFormValue("approval_closed") != "",
			})
			return err
		},
	}
}

type confirmPage struct {
	action
	Operation   *lookup.Summary // nil for a pause or a resume
	AskApproval bool
	Text        string
	MaxText     int
	Back        string
}

// back is the page that an action begins and ends on.
func (c *console) back(r *http.Request) string {
	if key := r.PathValue("key"); key != "" {
		return c.operationPath(key)
	}
	return c.base + "/"
}

// form is a's page, holding text. Even without Redis it keeps what was typed.
func (c *console) form(r *http.Request, a action, text string) view {
	p := &confirmPage{action: a, Text: text, MaxText: audit.MaxText, Back: c.back(r)}
	v := view{template: "confirm", Title: a.Title, Section: "overview", Data: p}
	if key := r.PathValue("key"); key != "" {
		switch record, err := c.ledger.Get(r.Context(), key); {
		case err != nil:
			v.status, v.Warnings = http.StatusServiceUnavailable, []string{c.explain(r, err)}
		case record.State == "":
			return c.noSuchOperation()
		default:
			p.Operation, p.AskApproval = new(lookup.Summarize(record)), a.name == audit.Resolved && record.Situation() == idem.AwaitingApproval
		}
		v.Section = "operations"
	}
	return v
}

func (c *console) confirm(a action) http.Handler {
	return c.page(func(r *http.Request) reply { return c.form(r, a, "") })
}

func (c *console) carryOut(a action) http.Handler {
	return http.MaxBytesHandler(c.page(func(r *http.Request) reply {
		text := r.PostFormValue(a.Field)
		again := func(status int, problem string) reply {
			v := c.form(r, a, text)
			if v.status != http.StatusNotFound {
				v.status, v.Warnings = status, []string{problem}
			}
			return v
		}
		if strings.TrimSpace(text) == "" {
			return again(http.StatusBadRequest, fmt.Sprintf("Nothing was done. Write a few words in the box, up to %d characters.", audit.MaxText))
		}
		// An action and its record both finish, even if the phone loses its signal.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), actionBudget)
		defer cancel()
		by := audit.Actor{Name: visitorOf(r).Name, Via: "console"}
		done, err := string(a.name), a.do(ctx, by, r, text)
		switch {
		case err == nil:
			c.Log.InfoContext(ctx, "console action", "action", done, "by", by.Name, "key", r.PathValue("key"))
			return redirect(c.back(r) + "?done=" + done)
		case errors.Is(err, audit.ErrNotRecorded):
			c.Log.ErrorContext(ctx, "console action", "action", done, "by", by.Name, "key", r.PathValue("key"), "cause", err.Error())
			return problemView(http.StatusServiceUnavailable, "Done, but not recorded", capital(audit.ErrNotRecorded.Error())+". The server's log has your name.")
		case errors.Is(err, idem.ErrStore):
			c.Log.WarnContext(ctx, "console", "route", r.Pattern, "cause", err.Error())
			return again(http.StatusServiceUnavailable, "Redis did not confirm this, so it may not have been done. Check the overview, then try again.")
		case errors.Is(err, audit.ErrLongText):
			return again(http.StatusBadRequest, "Nothing was done: "+err.Error()+".")
		default: // the ledger's and Stripe's failures are worded by us, and hold nothing private
			return again(http.StatusConflict, "Not done: "+err.Error()+".")
		}
	}), maxFormBytes)
}
