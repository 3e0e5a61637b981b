package console

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"stripe-provider/contract"
	"stripe-provider/internal/explain"
	"stripe-provider/internal/ops/lookup"
	"stripe-provider/internal/ops/tasks"
)

const tasksPerPage = 100

type tasksPage struct {
	Filter tasks.Filter
	// Kinds and Causes narrow the list.
	Kinds, Causes []tab
	Tasks         []tasks.Task
	Total         int64
	Owed          []contract.Money
	Repeats       int64
	Behind        bool
	Older, Newer  string // links to other pages, if there are any
}

func tasksPath(f tasks.Filter, page int) string {
	query := url.Values{"kind": {string(f.Kind)}, "code": {string(f.Code)}}
	if f.Paused {
		query.Set("pause", "1")
	}
	if page > 1 {
		query.Set("page", strconv.Itoa(page))
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	if len(query) == 0 {
		return "/tasks"
	}
	return "/tasks?" + query.Encode()
}

// tasks reads only Redis, so its rows give no next step: the operation's page does.
func (c *console) tasks(r *http.Request) reply {
	query := r.URL.Query()
	v := view{template: "tasks", Title: "Tasks", Section: "tasks"}
	filter, err := tasks.ParseFilter(query.Get("kind"), query.Get("code"), query.Has("pause"))
	if err != nil {
		v.status, v.Warnings, filter = http.StatusBadRequest, []string{capital(err.Error()) + ". These are all the tasks."}, tasks.Filter{}
	}
	summary, err := c.Tasks.Summarize(r.Context(), 1)
	if err != nil {
		return c.unavailable(r, err)
	}
	open, err := c.Tasks.Open(r.Context())
	if err != nil {
		return c.unavailable(r, err)
	}
	p := tasksPage{Filter: filter, Behind: summary.Behind, Kinds: c.kindTabs(open, filter), Causes: c.causeTabs(open, filter)}
	if p.Behind {
		v.Warnings = append(v.Warnings, lookup.GapBehind)
	}
	open = slices.DeleteFunc(open, func(t tasks.Task) bool { return !filter.Selects(t) })
	p.Total, p.Owed, p.Repeats = int64(len(open)), tasks.Owed(open), count(open, func(t tasks.Task) bool { return t.Repeat })

	page, _ := strconv.Atoi(query.Get("page"))
	last := max(1, (len(open)+tasksPerPage-1)/tasksPerPage)
	page = min(max(page, 1), last)
	p.Tasks = open[(page-1)*tasksPerPage : min(page*tasksPerPage, len(open))]
	if page > 1 {
		p.Older = c.base + tasksPath(filter, page-1)
	}
	if page < last {
		p.Newer = c.base + tasksPath(filter, page+1)
	}
	closed, _ := strconv.Atoi(query.Get("closed"))
	v.confirm(r, "close", closed > 0, fmt.Sprintf("Tasks closed: %d.", closed))
	if left, _ := strconv.Atoi(query.Get("left")); left > 0 {
		v.Warnings = append(v.Warnings, fmt.Sprintf("Tasks left as they were, because they had changed since you chose them: %d.", left))
	}
	v.Data, v.List = p, tasksPath(filter, page)
	return v
}

func count(all []tasks.Task, counts func(tasks.Task) bool) (n int64) {
	for _, t := range all {
		if counts(t) {
			n++
		}
	}
	return n
}

func (c *console) tasksTab(name string, open []tasks.Task, f, current tasks.Filter) tab {
	return tab{Name: name, Link: c.base + tasksPath(f, 1), Count: count(open, f.Selects), Current: f == current}
}

func (c *console) kindTabs(open []tasks.Task, current tasks.Filter) []tab {
	tabs := []tab{c.tasksTab("All", open, tasks.Filter{}, current)}
	for _, kind := range explain.Kinds() {
		tabs = append(tabs, c.tasksTab(kindName(kind), open, tasks.Filter{Kind: kind}, current))
	}
	return tabs
}

// causeTabs has the pause, and each code that a refused task has.
func (c *console) causeTabs(open []tasks.Task, current tasks.Filter) (tabs []tab) {
	if pause := c.tasksTab("During a pause", open, tasks.Filter{Paused: true}, current); pause.Count > 0 || pause.Current {
		tabs = append(tabs, pause)
	}
	codes := map[contract.Code]bool{}
	for _, t := range open {
		if t.Kind() == explain.Refused && !t.Paused || t.Code != "" && t.Code == current.Code {
			codes[t.Code] = true
		}
	}
	for _, code := range slices.Sorted(maps.Keys(codes)) {
		tabs = append(tabs, c.tasksTab(string(code), open, tasks.Filter{Code: code}, current))
	}
	return tabs
}
