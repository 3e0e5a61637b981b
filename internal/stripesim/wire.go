package stripesim

import (
	"maps"
	"time"
)

// object is one of the wire structs, ready for encoding/json.
type object any

// expandable is a reference on the wire: nil, an id, or an object.
type expandable any

// link renders the reference held in field.
func link[T resource](to T, e expansion, field string) expandable {
	var none T
	if to == none {
		return nil
	}
	if inner, ok := e[field]; ok {
		return to.wire(inner)
	}
	return to.identity().id
}

type wireHeader struct {
	ID      string `json:"id"`
	Object  kind   `json:"object"`
	Created int64  `json:"created"`
}

func (r *record) header(k kind) wireHeader {
	return wireHeader{ID: r.id, Object: k, Created: r.created}
}

type wireList struct {
	Object     string   `json:"object"`
	Data       []object `json:"data"`
	HasMore    bool     `json:"has_more"`
	TotalCount *int     `json:"total_count,omitempty"`
	URL        string   `json:"url"`
}

// embeddedList is a list inside another object, which also tells its full length.
func embeddedList(url string, data []object, total int) *wireList {
	return &wireList{Object: "list", Data: data, HasMore: total > len(data), TotalCount: &total, URL: url}
}

type wireAddress struct {
	City       *string `json:"city"`
	Country    *string `json:"country"`
	Line1      *string `json:"line1"`
	Line2      *string `json:"line2"`
	PostalCode *string `json:"postal_code"`
	State      *string `json:"state"`
}

type wireContact struct {
	Address wireAddress `json:"address"`
	Email   *string     `json:"email"`
	Name    *string     `json:"name"`
	Phone   *string     `json:"phone"`
}

type wirePeriod struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// orNull makes the zero value a JSON null.
func orNull[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

func unixOrNull(t time.Time) *int64 {
	if t.IsZero() {
		return nil
	}
	return new(t.Unix())
}

// merged returns metadata with changes applied; an empty value removes its key.
// Stored metadata is only ever replaced this way, never edited, so snapshots can
// share it. The result is never nil: Stripe sends {}.
func merged(metadata, changes map[string]string) map[string]string {
	out := make(map[string]string, len(metadata)+len(changes))
	maps.Copy(out, metadata)
	for key, value := range changes {
		if value == "" {
			delete(out, key)
		} else {
			out[key] = value
		}
	}
	return out
}
