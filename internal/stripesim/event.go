package stripesim

import (
	"bytes"
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"time"
)

const (
	eventLifetime = 30 * day
	maxEventTypes = 20
)

type event struct {
	record
	name     string
	snapshot object
	previous json.RawMessage
	cause    eventRequest
}

type eventRequest struct {
	ID             *string `json:"id"`
	IdempotencyKey *string `json:"idempotency_key"`
}

func (r eventRequest) key() string {
	if r.IdempotencyKey == nil {
		return ""
	}
	return *r.IdempotencyKey
}

// SetKeyOnDeleteEvents says whether the events of a DELETE carry its
// request.idempotency_key, as those of a POST do. They do at first. Stripe's docs
// leave this open.
func (s *Sim) SetKeyOnDeleteEvents(carried bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noKeyOnDeleteEvents = !carried
}

// emit records an event about subject as it is now. With before, an earlier
// snapshot, the event is an update and is left out if nothing changed.
func emit[T resource](a *account, name string, subject T, at time.Time, before object) {
	// Nothing could list it, and most of a large seeded account is this old.
	if at.Unix() < a.oldestEvent() {
		return
	}
	e := &event{name: name, snapshot: subject.wire(nil), cause: a.cause}
	if before != nil {
		e.previous = previousAttributes(encode(before), encode(e.snapshot))
		if e.previous == nil {
			return
		}
	}
	e.record = a.newRecord("evt", "", at)
	a.events.insert(e)
	a.eventsByType.add(name, e)
}

func (a *account) oldestEvent() int64 { return a.now().Add(-eventLifetime).Unix() }

// previousAttributes returns the old values of what differs between two JSON
// values, or nil. Objects are compared key by key, and an added key was null.
func previousAttributes(before, after json.RawMessage) json.RawMessage {
	if bytes.Equal(before, after) {
		return nil
	}
	var old, current map[string]json.RawMessage
	if json.Unmarshal(before, &old) != nil || json.Unmarshal(after, &current) != nil || old == nil || current == nil {
		return before
	}
	changed := map[string]json.RawMessage{}
	for key, value := range old {
		if previous := previousAttributes(value, current[key]); previous != nil {
			changed[key] = previous
		}
	}
	for key := range current {
		if _, existed := old[key]; !existed {
			changed[key] = json.RawMessage("null")
		}
	}
	return encode(changed)
}

func (a *account) listEvents(c *call) action {
	q, pattern, names := c.listQuery(), c.text("type"), c.array("types")
	if pattern != "" && len(names) > 0 {
		c.reject(invalid("parameters_exclusive", "", "You may only specify one of these parameters: type, types."))
	}
	if len(names) > maxEventTypes {
		c.reject(invalid("", "types", "You may only specify up to %d types.", maxEventTypes))
	}
	return func() (object, *Error) {
		oldest := a.oldestEvent()
		q.from = max(q.from, oldest)
		for param, id := range map[string]string{"starting_after": q.after, "ending_before": q.before} {
			if cursor, ok := a.events.byID[id]; ok && cursor.created < oldest {
				return nil, missing(http.StatusBadRequest, kindEvent, id, param)
			}
		}
		if pattern == "" && len(names) == 0 {
			return a.events.list(q, nil, &a.events.timeline)
		}
		var sources []*timeline[*event]
		for name, source := range a.eventsByType {
			// A malformed pattern matches nothing.
			if matched, _ := path.Match(pattern, name); matched || slices.Contains(names, name) {
				sources = append(sources, source)
			}
		}
		return a.events.list(q, nil, sources...)
	}
}

type wireEvent struct {
	wireHeader
	Account    string        `json:"account,omitempty"`
	APIVersion string        `json:"api_version"`
	Data       wireEventData `json:"data"`
	Livemode   bool          `json:"livemode"`
	Request    eventRequest  `json:"request"`
	Type       string        `json:"type"`
}

type wireEventData struct {
	Object             object          `json:"object"`
	PreviousAttributes json.RawMessage `json:"previous_attributes,omitempty"`
}

func (e *event) wire(expansion) object {
	return wireEvent{
		wireHeader: e.header(kindEvent),
		APIVersion: APIVersion,
		Data:       wireEventData{Object: e.snapshot, PreviousAttributes: e.previous},
		Livemode:   e.live,
		Request:    e.cause,
		Type:       e.name,
	}
}
