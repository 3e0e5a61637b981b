package console

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"stripe-provider/idem"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/audit"
	"stripe-provider/internal/ops/lookup"
	"stripe-provider/internal/ops/timespan"
)

const pageSize = 50

type searchPage struct {
	lookup.Result
	Searched bool
	Help     string
}

func (c *console) search(r *http.Request) reply {
	v := view{template: "search", Title: "Search", Query: strings.TrimSpace(r.URL.Query().Get("q"))}
	result, err := c.Finder.Find(r.Context(), v.Query)
	if err == nil {
		keys := []string{}
		for _, s := range result.Operations {
			keys = append(keys, s.Key)
		}
		c.logView(r, "search", "keys", keys)
	}
	v.Data, v.Warnings = searchPage{result, err == nil, lookup.Searchable}, result.Gaps
	return v
}

type listPage struct {
	State, From, To string // as the form holds them
	Tabs            []tab
	Records         []idem.Record
	Emails          map[string]string // by customer
	Newest, Older   string            // links to other pages, if there are any
}

type tab struct {
	Name, Link string
	Count      int64
	Current    bool
}

func (c *console) operations(r *http.Request) reply {
	query := r.URL.Query()
	p := listPage{State: query.Get("state"), From: query.Get("from"), To: query.Get("to")}
	v := view{template: "operations", Title: "Operations", Section: "operations", Data: &p}
	filter, err := p.filter(c.Finder.Now())
	if filter.States == nil {
		p.State = "" // or the form would send the wrong one again
	}
	if err != nil {
		v.status, v.Warnings = http.StatusBadRequest, []string{capital(err.Error()) + "."}
		return v
	}
	// The page keeps its filter, so that it can be tried again.
	unavailable := func(err error) reply {
		v.status, v.Warnings, p.Tabs = http.StatusServiceUnavailable, []string{c.explain(r, err)}, nil
		return v
	}
	counts, err := c.Finder.Count(r.Context(), filter.From, filter.To)
	if err != nil {
		return unavailable(err)
	}
	if len(query) > 0 {
		v.List = "/operations?" + query.Encode()
	}
	link := func(state string, more url.Values) string {
		for name, value := range map[string]string{"state": state, "from": p.From, "to": p.To} {
			if value != "" {
				more.Set(name, value)
			}
		}
		return c.base + "/operations?" + more.Encode()
	}
	p.Tabs = []tab{{Name: "All", Link: link("", url.Values{}), Current: p.State == ""}}
	for _, state := range idem.States() {
		p.Tabs[0].Count += counts[state]
		p.Tabs = append(p.Tabs, tab{stateName(state), link(string(state), url.Values{}), counts[state], p.State == string(state)})
	}

	if before, err := strconv.ParseInt(query.Get("before"), 10, 64); err == nil {
		filter.To, filter.After, p.Newest = time.UnixMilli(before), query.Get("key"), link(p.State, url.Values{})
	}
	var more bool
	p.Records, more, err = c.Finder.List(r.Context(), filter)
	if errors.Is(err, idem.ErrUnreadable) {
		v.Warnings = []string{c.explain(r, err)}
	} else if err != nil {
		return unavailable(err)
	}
	c.logView(r, "operations")
	p.Emails = c.Finder.Emails(r.Context(), p.Records)
	if more {
		last := p.Records[len(p.Records)-1]
		p.Older = link(p.State, url.Values{"before": {strconv.FormatInt(last.Since().UnixMilli(), 10)}, "key": {last.Key}})
	}
	return v
}

func (p listPage) filter(now time.Time) (f lookup.Filter, err error) {
	f = lookup.Filter{States: idem.States(), Limit: pageSize}
	if p.State != "" {
		if f.States, err = lookup.ParseStates(p.State); err != nil {
			return f, err
		}
	}
	var first, last timespan.Span
	if p.From != "" {
		first, err = timespan.Parse(p.From, now)
		f.From = first.Start
	}
	if p.To != "" && err == nil {
		last, err = timespan.Parse(p.To, now)
		f.To = last.End.Add(-time.Millisecond)
	}
	if err == nil && p.To != "" && f.To.Before(f.From) {
		return f, errors.New("the last day is before the first")
	}
	return f, err
}

type operationPage struct {
	lookup.Story
	Events   []lookup.Event
	Timeline []moment
}

// moment is a step of the ledger's, or an action of an operator's.
type moment struct {
	At              time.Time
	Class           string
	Title, Detail   string
	StripeRequestID string
}

func timeline(s lookup.Story) []moment {
	var moments []moment
	for _, step := range s.Steps {
		m := moment{At: step.At, Class: string(step.State), Title: capital(explain.Step(step)), StripeRequestID: step.RequestID}
		switch {
		case step.State == idem.Refused:
			m.Title, m.Detail = "Refused", step.Note
		case step.State == idem.Pending:
			m.Detail = "The refund is pending."
		case step.Note == idem.NoteSending:
			m.Class = string(idem.Claimed) // not yet a cause for worry
		}
		moments = append(moments, m)
	}
	for _, a := range s.Actions {
		moments = append(moments, moment{At: a.At, Class: "person", Title: a.Name + " " + a.Verb()})
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return a.At.Compare(b.At) })
	return moments
}

func (c *console) operation(r *http.Request) reply {
	result, err := c.Finder.Operation(r.Context(), r.PathValue("key"))
	if err != nil {
		return c.unavailable(r, err)
	}
	if len(result.Operations) == 0 {
		return c.noSuchOperation()
	}
	s := result.Operations[0]
	c.logView(r, "operation", "key", s.Key)
	v := view{
		template: "operation", Title: groupAmounts(capital(s.Request())), Section: "operations", Warnings: result.Gaps,
		Data: operationPage{s, result.Events, timeline(s)},
	}
	did := func(action audit.Action) bool {
		return slices.ContainsFunc(s.Actions, func(a audit.Entry) bool { return a.Action == action })
	}
	v.confirm(r, "note", did(audit.Noted), "The note was added.")
	v.confirm(r, "resolve", did(audit.Resolved) && s.State == idem.Refused, "Resolved as not executed.")
	v.confirm(r, "resolve", did(audit.Resolved) && s.StripeID != "", "It did run: Stripe holds its stamp, and the ledger now says so. Do not repeat it by hand.")
	v.confirm(r, "resolve", did(audit.Resolved) && s.StripeID != "" && (s.State == idem.Refused || s.State == idem.Reversed),
		"It did run, and its refund failed. The customer was not paid by it.")
	v.confirm(r, "close", did(audit.Closed), "The task was closed.")
	return v
}
