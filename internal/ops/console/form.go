package console

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/lookup"
	"stripe-provider/internal/ops/tasks"
)

// A form acts on the state that it showed, which it carries in hidden fields, and
// once. A script's request has no such fields, and acts on the state that it finds.

const (
	// actionBudget outlasts a resolve's calls to Stripe.
	actionBudget = 18 * time.Second
	maxFormBytes = 64 << 10
)

type confirmPage struct {
	action
	Action, Back string // where the form is sent, and the page that it came from
	Once         string
	Text         string
	MaxText      int
	// Obstacle says why it cannot be done. The page then has no form.
	Obstacle string
	// Notice says what to know before typing.
	Notice string

	Operation   *lookup.Summary // nil unless it is about one
	AskApproval bool
	PausedAt    string // the pause that it shows, in Unix milliseconds
	Tasks       []tasks.Task
	Outcome     string
}

// ShowsPause reports whether the form acts on the pause.
func (p *confirmPage) ShowsPause() bool { return p.name == audit.Paused || p.name == audit.Resumed }

// back is the page that an action begins and ends on.
func (c *console) back(r *http.Request, a action) string {
	switch key, list := r.PathValue("key"), listOf(r); {
	case key != "":
		return c.operationPath(key) + keeping(list)
	case a.name != audit.Closed:
		return c.base + "/"
	case list != "":
		return c.base + list
	default:
		return c.base + "/tasks"
	}
}

// form is a's page, holding text. Even without Redis it keeps what was typed.
func (c *console) form(r *http.Request, a action, text string) view {
	p := &confirmPage{
		action: a, Action: c.base + strings.Replace(r.URL.EscapedPath(), "/tasks/select", "/tasks/close", 1) + keeping(listOf(r)),
		Back: c.back(r, a), Once: rand.Text(), Text: text, MaxText: audit.MaxText, Outcome: r.PostFormValue("outcome"),
	}
	v := view{template: "confirm", Title: a.Title, Section: "overview", Data: p, Pause: c.readPause(r)}
	var err error
	switch a.name {
	case audit.Paused, audit.Resumed:
		p.showPause(v.Pause, r.PostFormValue("paused_at"))
	case audit.Closed:
		v.Section, err = "tasks", c.showTasks(r, p)
	default:
		v.Section, err = "operations", c.showOperation(r, p)
	}
	if errors.Is(err, audit.ErrNoKey) {
		return c.noSuchOperation()
	}
	if err != nil {
		v.status, v.Warnings = http.StatusServiceUnavailable, []string{c.explain(r, err)}
	}
	return v
}

// showPause keeps the pause that was seen before if none shows now, as when Redis is down.
func (p *confirmPage) showPause(now *pause, seen string) {
	stored := now != nil && !now.At.IsZero()
	switch {
	case stored && p.name == audit.Paused:
		p.Obstacle = "Refunds and cancellations are paused already, and that pause stays."
	case stored:
		p.PausedAt = strconv.FormatInt(now.At.UnixMilli(), 10)
	case p.name == audit.Resumed && seen == "":
		p.Obstacle = "No pause shows that could be ended here."
	default:
		p.PausedAt = seen
	}
}

func (c *console) showOperation(r *http.Request, p *confirmPage) error {
	record, err := c.ledger.Get(r.Context(), r.PathValue("key"))
	if err != nil {
		return err
	}
	if record.State == "" {
		return audit.ErrNoKey
	}
	p.Operation = new(lookup.Summarize(record))
	switch from := record.ResolvableAt(); {
	case p.name != audit.Resolved:
	case record.State != idem.Sent:
		p.Obstacle = "This operation is not in doubt, so there is nothing to resolve."
	case c.Finder.Now().Before(from):
		p.Notice = "It can be resolved from " + explain.When(from) + ", when its last request to Stripe can no longer run. " +
			"Before then, this works only if Stripe shows that it ran, or confirms that it never can."
	}
	p.AskApproval = p.name == audit.Resolved && record.Situation() == idem.AwaitingApproval
	return nil
}

// selection is the keys of the tasks to close, and the cause that was shown for each.
func selection(r *http.Request) (keys []string, saw map[string]explain.Cause) {
	_ = r.ParseForm() // a form that cannot be read selects nothing
	keys, saw = r.PostForm["key"], map[string]explain.Cause{}
	if key := r.PathValue("key"); key != "" {
		keys = []string{key}
	}
	for i, cause := range r.PostForm["saw"] {
		if i < len(keys) {
			saw[keys[i]] = explain.Cause(cause)
		}
	}
	return keys, saw
}

func (c *console) showTasks(r *http.Request, p *confirmPage) error {
	keys, saw := selection(r)
	open, err := c.Tasks.Of(r.Context(), keys...)
	if err != nil {
		for _, key := range keys {
			p.Tasks = append(p.Tasks, tasks.Task{Key: key, Request: key, Cause: saw[key]})
		}
		return err
	}
	for _, t := range open {
		if t.Kind() != explain.Stuck {
			p.Tasks = append(p.Tasks, t)
		}
	}
	switch {
	case len(keys) == 0:
		p.Obstacle = "No task was chosen."
	case len(open) == 0:
		p.Obstacle = "There is no open task to close. Someone may have been quicker."
	case len(p.Tasks) == 0:
		p.Obstacle = capital(tasks.ErrStuck.Error()) + "."
	}
	return nil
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
		result, err := c.once(ctx, r, func() (string, error) {
			result := url.Values{"done": {string(a.name)}}
			err := a.do(ctx, submission{by, r, text, result})
			if err == nil {
				c.Log.InfoContext(ctx, "console action", "action", string(a.name), "by", by.Name, "key", r.PathValue("key"))
			}
			return result.Encode(), err
		})
		switch back := c.back(r, a); {
		case err == nil && strings.Contains(back, "?"):
			return redirect(back + "&" + result)
		case err == nil:
			return redirect(back + "?" + result)
		case errors.Is(err, audit.ErrNotRecorded):
			c.Log.ErrorContext(ctx, "console action", "action", string(a.name), "by", by.Name, "key", r.PathValue("key"), "cause", err.Error())
			return problemView(http.StatusServiceUnavailable, "Done, but not recorded", capital(audit.ErrNotRecorded.Error())+". The server's log has your name.")
		case errors.Is(err, idem.ErrStore):
			c.Log.WarnContext(ctx, "console", "route", r.Pattern, "cause", err.Error())
			return again(http.StatusServiceUnavailable, "Redis did not confirm this, so it may not have been done. Check the overview, then try again.")
		case errors.Is(err, audit.ErrLongText), errors.Is(err, tasks.ErrOutcome):
			return again(http.StatusBadRequest, "Nothing was done: "+err.Error()+".")
		default: // the ledger's and Stripe's failures are worded by us, and hold nothing private
			return again(http.StatusConflict, "Not done: "+err.Error()+".")
		}
	}), maxFormBytes)
}

// once gives a form that is sent again its first result. One that was edited
// meanwhile, after the Back button, is a new form.
func (c *console) once(ctx context.Context, r *http.Request, do func() (string, error)) (string, error) {
	if r.PostFormValue("once") == "" {
		return do()
	}
	return c.Actions.Once(ctx, visitorOf(r).Name+" "+r.URL.Path+" "+r.PostForm.Encode(), do)
}
