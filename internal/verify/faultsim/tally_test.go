package faultsim

import (
	"fmt"
	"slices"
	"strings"
)

// event is something that the simulation counts.
type event struct {
	group, name string
	rare        bool // a quick batch need not meet it
}

func (e event) String() string { return e.group + ": " + e.name }

const (
	violationsGroup = "Violations"
	excusedGroup    = "Excused by a loss in Redis"
)

// allEvents is every event, in the order of declaration.
var allEvents []event

// eventGroup returns the function that declares the events of a group. A batch
// fails unless it meets every one of them, but for violations and what is excused.
func eventGroup(group string) func(name string) event {
	return func(name string) event {
		allEvents = append(allEvents, event{group: group, name: name})
		return allEvents[len(allEvents)-1]
	}
}

// rare marks an event that has just been declared.
func rare(e event) event {
	i := slices.Index(allEvents, e)
	allEvents[i].rare = true
	return allEvents[i]
}

type tally map[event]int

func (t tally) add(other tally) {
	for e, n := range other {
		t[e] += n
	}
}

func (t tally) missing(long bool) []event {
	return slices.DeleteFunc(slices.Clone(allEvents), func(e event) bool {
		return t[e] > 0 || e.rare && !long || e.group == violationsGroup || e.group == excusedGroup
	})
}

func (t tally) String() string {
	events := slices.Clone(allEvents)
	slices.SortStableFunc(events, func(a, b event) int { return strings.Compare(a.group, b.group) })
	var out strings.Builder
	for i, e := range events {
		if i == 0 || e.group != events[i-1].group {
			fmt.Fprintln(&out, e.group)
		}
		fmt.Fprintf(&out, "%9d  %s\n", t[e], e.name)
	}
	return out.String()
}
