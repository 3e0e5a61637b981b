package stripesim

import (
	"math"
	"slices"
	"sort"
)

const (
	defaultPageSize = 10
	maxPageSize     = 100
)

// listQuery holds the parameters that every list takes.
type listQuery struct {
	url           string
	limit         int
	after, before string // starting_after, ending_before
	from, to      int64  // bounds on created, both included
	expand        expansion
}

func (c *call) limit() int {
	limit, given := c.integer("limit", 1)
	if !given {
		return defaultPageSize
	}
	if limit > maxPageSize {
		c.reject(invalid("parameter_invalid_integer", "limit", "This value must be less than or equal to %d.", maxPageSize))
	}
	return int(limit)
}

func (c *call) listQuery() listQuery {
	q := listQuery{
		url:    c.path,
		limit:  c.limit(),
		after:  c.text("starting_after"),
		before: c.text("ending_before"),
		to:     math.MaxInt64,
		expand: c.expand["data"],
	}
	if q.after != "" && q.before != "" {
		c.reject(invalid("parameters_exclusive", "", "You may only specify one of these parameters: ending_before, starting_after."))
	}
	if t, ok := c.integer("created", 0); ok {
		q.from, q.to = t, t
	}
	if t, ok := c.integer("created[gte]", 0); ok {
		q.from = max(q.from, t)
	}
	if t, ok := c.integer("created[gt]", 0); ok {
		q.from = max(q.from, t+1)
	}
	if t, ok := c.integer("created[lte]", 0); ok {
		q.to = min(q.to, t)
	}
	if t, ok := c.integer("created[lt]", 0); ok {
		q.to = min(q.to, t-1)
	}
	return q
}

// listAll is a list endpoint with no filter of its own.
func (t *table[T]) listAll(c *call) action {
	q := c.listQuery()
	return func() (object, *Error) { return t.list(q, nil, &t.timeline) }
}

// list answers with a page of the objects in sources that keep, if not nil, accepts.
func (t *table[T]) list(q listQuery, keep func(T) bool, sources ...*timeline[T]) (object, *Error) {
	param, id := "starting_after", q.after
	if q.before != "" {
		param, id = "ending_before", q.before
	}
	cursor, err := t.named(param, id)
	if err != nil {
		return nil, err
	}
	items, more := page(q, cursor, keep, sources)
	return wireList{Object: "list", Data: wireAll(items, q.expand), HasMore: more, URL: q.url}, nil
}

// page returns, newest first, the q.limit objects nearest to the cursor, and
// whether more lie beyond them.
func page[T resource](q listQuery, cursor T, keep func(T) bool, sources []*timeline[T]) (items []T, more bool) {
	for _, source := range sources {
		span := window(q, cursor, source.all())
		walk := slices.Backward(span)
		if q.before != "" {
			walk = slices.All(span)
		}
		enough := len(items) + q.limit + 1
		for _, item := range walk {
			if keep == nil || keep(item) {
				items = append(items, item)
			}
			if len(items) == enough {
				break
			}
		}
	}
	slices.SortFunc(items, func(a, b T) int { return byAge(b, a) })
	switch {
	case len(items) <= q.limit:
		return items, false
	case q.before != "":
		return items[len(items)-q.limit:], true
	default:
		return items[:q.limit], true
	}
}

// window narrows items, oldest first, to the dates and the side of the cursor asked for.
func window[T resource](q listQuery, cursor T, items []T) []T {
	start := sort.Search(len(items), func(i int) bool {
		return items[i].identity().created >= q.from && (q.before == "" || byAge(items[i], cursor) > 0)
	})
	end := sort.Search(len(items), func(i int) bool {
		return items[i].identity().created > q.to || (q.after != "" && byAge(items[i], cursor) >= 0)
	})
	return items[start:max(start, end)]
}

func wireAll[T resource](items []T, e expansion) []object {
	data := make([]object, len(items))
	for i, item := range items {
		data[i] = item.wire(e)
	}
	return data
}
