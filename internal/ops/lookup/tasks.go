package lookup

import (
	"context"
	"errors"
	"slices"
	"time"

	"stripe-provider/contract"
	"stripe-provider/idem"
	"stripe-provider/internal/ops/tasks"
	"stripe-provider/internal/parallel"
)

// GapBehind is for tasks.Summary.Behind.
const GapBehind = "Tasks may be missing or out of date: they have not lately been checked against the ledger and Stripe. A running server does that by itself."

// TaskList is open tasks with their stories, oldest first.
type TaskList struct {
	Tasks []Story `json:"tasks"`
	// Total and Owed are of all that the filter selects. More means that the limit left some out.
	Total int              `json:"total"`
	Owed  []contract.Money `json:"owed"`
	More  bool             `json:"more"`
	Gaps  []string         `json:"gaps"`
}

// Tasks checks at Stripe the oldest tasks that filter selects, until it has limit
// that are still open. A limit of 0 is all.
func (f *Finder) Tasks(ctx context.Context, filter tasks.Filter, limit int) (TaskList, error) {
	const budget = 30 * time.Second // for each few, at background priority
	s, told := f.newSearch(), map[string]Story{}
	for {
		open, err := f.cfg.Tasks.Open(ctx)
		if err != nil {
			return TaskList{}, err
		}
		open = slices.DeleteFunc(open, func(t tasks.Task) bool {
			story, checked := told[t.Key]
			return !filter.Selects(t) || checked && !story.NeedsPerson() // Redis may take no writes
		})
		list := TaskList{Tasks: []Story{}, Total: len(open), Owed: tasks.Owed(open), More: limit > 0 && len(open) > limit}
		if list.More {
			open = open[:limit]
		}
		var unchecked []string
		for _, t := range open {
			if story, checked := told[t.Key]; checked {
				list.Tasks = append(list.Tasks, story)
			} else {
				unchecked = append(unchecked, t.Key)
				told[t.Key] = storyWithoutRecord(t)
			}
		}
		if len(unchecked) == 0 {
			summary, err := f.cfg.Tasks.Summarize(ctx, 1)
			if summary.Behind {
				s.lacks(GapBehind)
			}
			list.Gaps = append([]string{}, s.gaps...)
			return list, err
		}
		for keys := range slices.Chunk(unchecked, 2*parallel.Limit) {
			records, err := f.ledger.Lookup(ctx, keys)
			if err != nil && !errors.Is(err, idem.ErrUnreadable) {
				return TaskList{}, err
			}
			for _, story := range s.stories(ctx, newestRecords(records), budget) {
				told[story.Key] = story
			}
		}
	}
}

// storyWithoutRecord keeps a task in sight whose record Redis has lost.
func storyWithoutRecord(t tasks.Task) (s Story) {
	s.Key, s.TargetRef, s.Customer, s.Kind, s.Problem, s.Owed = t.Key, t.Target(), t.Customer, t.Kind(), t.Problem, t.Owed
	s.Asked, s.Verdict, s.Headline = "To "+t.Request+" ("+t.Target()+").", "unknown", "The ledger no longer holds this operation"
	s.NextStep = "Check the charge or subscription in Stripe's Dashboard. Then close the task."
	return s
}
