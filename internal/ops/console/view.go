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
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"stripe-provider/idem"
	"stripe-provider/internal/explain"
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
		"advice":    explain.AdviceFor,
		"money":     mapping.FormatMoney,
		"text":      printable.Lines, // a note cannot reverse the direction of the page's own text
		"count":     humanize.Comma,
		"stateName": stateName,
		"capital":   capital,
	}).ParseFS(files, "templates/layout.html", "templates/parts.html"))

	v := views{}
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
}

// confirm shows the confirmation that the address names, if it still holds: an
// address can be reloaded, or passed on.
func (v *view) confirm(r *http.Request, done string, holds bool, text string) {
	if holds && r.URL.Query().Get("done") == done {
		v.Done = text
	}
}

func (v view) write(c *console, w http.ResponseWriter, r *http.Request) {
	v.Visitor = visitorOf(r)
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
