package console

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/lookup"
	"stripe-provider/internal/printable"
	"stripe-provider/mapping"
)

// views is each page's template, with the layout, by the name of its file.
type views map[string]*template.Template

func (c *console) parseViews() views {
	layout := template.Must(template.New("layout.html").Funcs(template.FuncMap{
		"base":      func() string { return c.base },
		"operation": c.operationPath,
		"dashboard": func(id string) string { return c.Finder.Dashboard().Link(id).URL },
		"live":      func() bool { return c.Finder.Dashboard().Live },
		"ago":       func(t time.Time) string { return humanize.RelTime(t, c.Finder.Now(), "ago", "from now") },
		"when":      explain.When,
		"words":     explain.Words,
		"summary":   lookup.Summarize,
		"advice":    explain.AdviceOf,
		"date":      lookup.Date,
		"money":     func(m contract.Money) string { return groupAmounts(mapping.FormatMoney(m)) },
		"grouped":   groupThousands,
		"prose":     func(sentences string) string { return groupAmounts(printable.Lines(sentences)) },
		"whoCanAct": c.whoCanAct,
		"keeping":   keeping,
		"kindName":  kindName,
		"text":      printable.Lines, // a note cannot reverse the direction of the page's own text
		"count":     humanize.Comma,
		"stateName": stateName,
		"capital":   capital,
	}).ParseFS(files, "templates/layout.html", "templates/parts.html"))

	v := views{"gate": template.Must(template.Must(layout.Clone()).ParseFS(files, "templates/gate.html")).Lookup("gate.html")}
	pages, _ := fs.Glob(files, "templates/page-*.html") // the pattern is valid
	for _, file := range pages {
		name := strings.TrimSuffix(strings.TrimPrefix(path.Base(file), "page-"), ".html")
		v[name] = template.Must(template.Must(layout.Clone()).ParseFS(files, file))
	}
	return v
}

// stateName is a state for someone who has not read the manual.
func stateName(s idem.State) string {
	switch s {
	case idem.Claimed:
		return "Not sent"
	case idem.Sent:
		return "In doubt"
	default:
		return capital(string(s))
	}
}

func kindName(k explain.Kind) string {
	return map[explain.Kind]string{
		explain.Stuck: "Stuck", explain.PaidTwice: "Paid twice?", explain.Unpaid: "Unpaid", explain.Refused: "Refused", explain.FollowUp: "Follow-up",
	}[k]
}

var amountPattern = regexp.MustCompile(`\b\d{4,}(\.\d{2,3})? [A-Z]{3}\b`)

// groupAmounts groups the thousands of each amount in a text of ours.
func groupAmounts(text string) string {
	return amountPattern.ReplaceAllStringFunc(text, groupThousands)
}

// groupThousands groups those of the number that text starts with.
func groupThousands(text string) string {
	rest := strings.TrimLeft(text, "0123456789")
	n, err := strconv.ParseInt(strings.TrimSuffix(text, rest), 10, 64)
	if err != nil {
		return text
	}
	return humanize.Comma(n) + rest
}

func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

// A reply is what a request is answered with.
type reply interface {
	write(c *console, w http.ResponseWriter, r *http.Request)
}

func (c *console) page(answer func(*http.Request) reply) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { answer(r).write(c, w, r) })
}

// redirect leads to a path, after a POST.
type redirect string

func (to redirect) write(_ *console, w http.ResponseWriter, r *http.Request) {
	http.Redirect(w, r, string(to), http.StatusSeeOther)
}

// view is a page. Data is what its template shows.
type view struct {
	template string
	status   int // the default is 200
	Title    string
	Section  string // the entry of the menu that it belongs to
	Query    string // what the search box holds
	// Warnings say what the page cannot show, or what is wrong with a form.
	Warnings []string
	Done     string // confirms the action that led here
	Data     any
	Visitor  visitor
	// List is the filtered list that led here, if one did.
	List  string
	Pause *pause // nil if there is none
}

// pause is the one in force.
type pause struct {
	At        time.Time    // zero unless it is stored in Redis
	Entry     *audit.Entry // nil unless it was recorded
	BySetting bool
}

// readPause knows only this replica's setting if Redis does not answer.
func (c *console) readPause(r *http.Request) *pause {
	p := &pause{BySetting: c.ledger.Config().Paused}
	status, err := c.ledger.Status(r.Context())
	if err == nil && status.Paused {
		p.At = status.PausedAt
		p.Entry, _ = c.Actions.PauseOf(r.Context(), status) // the pause is shown even without its reason
	}
	if !p.BySetting && p.At.IsZero() {
		return nil
	}
	return p
}

// confirm shows the confirmation that the address names, if it still holds: an
// address can be reloaded, or passed on.
func (v *view) confirm(r *http.Request, done string, holds bool, text string) {
	if holds && r.URL.Query().Get("done") == done {
		v.Done = text
	}
}

func (v view) write(c *console, w http.ResponseWriter, r *http.Request) {
	v.Visitor, v.List = visitorOf(r), cmp.Or(v.List, listOf(r))
	if v.Pause == nil {
		v.Pause = c.readPause(r)
	}
	var page bytes.Buffer
	if err := c.views[v.template].Execute(&page, v); err != nil {
		c.Log.ErrorContext(r.Context(), "console", "cause", err.Error())
		http.Error(w, "This page could not be made. The server's log says why.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(cmp.Or(v.status, http.StatusOK))
	_, _ = page.WriteTo(w)
}

func problemView(status int, title, text string) view {
	return view{template: "problem", status: status, Title: title, Data: text}
}

func (c *console) problem(status int, title, text string) http.Handler {
	return c.page(func(*http.Request) reply { return problemView(status, title, text) })
}

// explain says why the ledger gave no answer. The error itself, which can name
// hosts, goes only to the log.
func (c *console) explain(r *http.Request, err error) string {
	c.Log.WarnContext(r.Context(), "console", "route", r.Pattern, "cause", err.Error())
	switch {
	case errors.Is(err, idem.ErrRebuilding):
		return "The ledger is being rebuilt from Stripe, and has no record of this yet. Try again in a minute."
	case errors.Is(err, idem.ErrUnreadable):
		return "A record cannot be read by this release. A newer one may have written it."
	default:
		return "Redis cannot be reached or takes no writes, so the ledger cannot be shown. Refunds and cancellations wait until it is back."
	}
}

func (c *console) unavailable(r *http.Request, err error) view {
	return problemView(http.StatusServiceUnavailable, "The ledger cannot answer", c.explain(r, err))
}

func (c *console) noSuchOperation() view {
	return problemView(http.StatusNotFound, "No such operation",
		fmt.Sprintf("The ledger has no record of this key. It keeps a finished operation for %d days.", c.retentionDays()))
}

func (c *console) retentionDays() int { return int(c.ledger.Config().Retention / day) }

const day = 24 * time.Hour

// IsForm reports whether the page is an action's own.
func (v view) IsForm() bool { return v.template == "confirm" }
